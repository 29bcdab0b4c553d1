/* What can be asked of an app, and what it remembers: its settings, its state, its last error, its Host. */
#pragma once

#include "config/config.h"
#include "proto/control.h"
#include "sys/process-tree.h"

typedef struct App App;

const AppConfig *app_config(const App *app);
Config *app_owner(const App *app); /* borrowed */

/* Records why something went wrong, with the app's last lines, for status and health; and logs it. */
void app_set_error(App *app, const char *format, ...) PRINTF(2, 3);
const char *app_last_error(const App *app); /* or NULL */

/* The last Host that it has answered with 2xx; empty if none is known. */
const char *app_good_host(const App *app);
void app_set_good_host(App *app, const char *host);
const char *app_probe_host(const App *app);

/* The strings are borrowed from the app. Its state stays "failed" after it has been given up. */
void app_get_status(const App *app, AppStatus *status);

void app_walk_processes(const App *app, ProcessVisitor visit, void *userdata);

/* The memory that it had at its first answer, which its next wake claims; 0 if that is not known. */
uint64_t app_start_size(const App *app);
void app_set_start_size(App *app, uint64_t size);

/* An earlier server has stopped it for lack of memory. */
void app_restore_early_rest(App *app);

/* An earlier server has given it up, and it counts as failed until it answers. */
void app_restore_failure(App *app, const char *last_error);

/* False from a failure or hang, also of a worker, until it recovers or is given up. An app that nobody asks
 * for any more must not keep a load balancer away, whose next request would be its next chance. */
bool app_is_healthy(const App *app);
