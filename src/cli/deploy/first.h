/* A service that was made before its code is fitted to that by its first deploy, as `lull new` would have. */
#pragma once

#include "cli/service/activate.h"
#include "cli/service/target.h"

/* Has `deployer` try the release in `folder`, again after each change of a flag. If it does not go live, the
 * service's files are as before. Does nothing unless `lull new` has made the service, and it awaits a
 * release.
 */
int first_release_deploy(const Target *target, const char *folder, Deployer *deployer, Error *error);
