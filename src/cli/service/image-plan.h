/* What --image adds to `lull new` and `lull set`: checks, units, and a release that can be taken back. */
#pragma once

#include "cli/service/image.h"
#include "cli/service/release-link.h"
#include "cli/service/rendering.h"

/* Refuses a host on which no container could run. */
int image_verify(const Plan *plan, Error *error);

/* Parts of the service unit and of the config. `settings` are further lines for [App]. */
const char *image_render_network(const Plan *plan);
const char *image_render_runtime(const Plan *plan);
const char *image_render_app(const Plan *plan, const char *settings);

/* Where a --with unit has the Unix sockets that a container gets, or NULL. */
const char *image_find_socket_folder(const char *unit);

void image_render_units(const Plan *plan, Rendering *rendering);

/* The step from one image to another, or to the first. */
typedef struct ImageChange ImageChange;

/* Fetches the plan's image, and gives the plan its --port unless `has_port` says that this was typed. A dry
 * run pulls nothing. */
int image_change_new(Plan *plan, bool has_port, bool dry_run, ImageChange **result, Error *error);

/* Makes the release, and switches the link to it. Only the first call does anything. */
int image_change_apply(ImageChange *change, Error *error);

/* Both accept NULL. */
int image_change_undo(ImageChange *change, Error *error);
void image_change_keep(ImageChange *change, const Config *config);

ImageChange *image_change_free(ImageChange *change);
