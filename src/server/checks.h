/* What a candidate must pass besides its proof. Every candidate is checked here, whatever has brought it. */
#pragma once

#include "records/release.h"

/* Without this, a release may not serve at all. */
int listeners_check_access(const Config *config, Error *error);

/* Before anything of the candidate runs. */
int release_check_settings(const Release *candidate, const Release *live, Error *error);

/* What a probe cannot show: that its folders hold what its routes are to serve. */
int release_check_folders(const Release *candidate, const Release *live, Error *error);
