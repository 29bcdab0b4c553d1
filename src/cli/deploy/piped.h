/* Root's side of `lull deploy NAME -`: turns the archive on standard input into a release folder. */
#pragma once

#include "cli/service/release-store.h"
#include "cli/service/target.h"

/* Has the store's new release unpacked and built in the service's sandbox, and seals it. Returns the status
 * to exit with, after it has reported any failure and removed what was made. First it removes the folders of
 * deploys that were killed, but for the paths in `needed`. */
int piped_release_make(const Target *target, const Config *config, const Strings *needed,
                       ReleaseStore *store);
