/* Finds code that follows ReleaseLink= by itself, as a wrapper script may. lull pins only the config, so
 * until the link is switched such code runs the old release, and its success proves nothing. */
#pragma once

#include "apps/app-info.h"
#include "records/release.h"

/* Whether the link leads to another folder than the candidate's, as it does in a deploy or rollback. */
bool release_awaits_link(const Release *candidate);

/* Looks at the processes that a new app has now: where they stand, and what their arguments and variables
 * name. Of a migration, only interpreters and the old release's own programs count. */
int app_check_followers(const Release *candidate, const App *app, bool is_migration, Error *error);
