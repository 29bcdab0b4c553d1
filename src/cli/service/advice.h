/* Tells on stderr what will not work, or is not protected, as the user may think. */
#pragma once

#include "cli/service/install.h"

/* Of the files, the account and the proxy. `selinux_warnings` may be NULL. */
void advise_on_files(const Plan *plan, const char *selinux_warnings);

/* Of listeners and ports. `was_tried` is whether the app has been started, and so has shown how it listens.
 */
void advise_on_network(const Plan *plan, bool was_tried);

/* Tells in the report that the config has got a ReleaseLink=. */
void advise_on_release_link(Installation *installation);
