/* Finds code that follows ReleaseLink= by itself, as a wrapper script may. lull pins only the config, so
 * until the link is switched such code runs the old release, and its success proves nothing. */
#pragma once

#include "apps/app-info.h"
#include "records/release.h"

/* By the text of the scripts, since no process of ExecDeploy= stays to be looked at. */
int migration_check_scripts(const Release *candidate, const AppConfig *app, Error *error);

/* By where the processes of a new app stand, and what their arguments name. */
int app_check_processes(const Release *candidate, const App *app, Error *error);
