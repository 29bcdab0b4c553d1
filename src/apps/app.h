/* An app of one generation: its instances, the queue for them, and what keeps them awake. */
#pragma once

#include "apps/app-info.h"
#include "apps/commands.h"
#include "apps/instance.h"
#include "apps/pressure.h"
#include "apps/wake-log.h"

/* How the server hears of its apps. All but the last are called from the loop. */
typedef struct AppHooks {
        void (*changed)(void); /* an app may have come to rest, failed or finished its work */

        /* Asks for ReadyPath=, and gives the result to app_take_probe_result() from the loop. */
        int (*probe)(App *app, Instance *instance);

        /* Some app is in another state. This may only post a task. */
        void (*moved)(void);

        /* An app is being stopped before its time, since memory is short. This may only post a task. */
        void (*slept_early)(void);
} AppHooks;

/* Before the first app is made. */
void apps_open(const AppHooks *new_hooks);

/* A new app does nothing until its trial or app_resume(). */
int app_new(Config *owner, const AppConfig *config, App **result);
App *app_ref(App *app);
App *app_unref(App *app); /* accepts NULL, returns NULL */

typedef enum Proof {
        PROOF_PENDING,
        PROOF_PASSED, /* for now: it can still crash. Also for an app that is not on trial */
        PROOF_FAILED, /* app_last_error() says why */
} Proof;

/* Whether a request would now have to wait for a start, or the last one has failed. A paused or replaced app
 * counts as passed, since no wake would help. */
Proof app_readiness(const App *app);

/* Wakes it for a request that is kept from it meanwhile, and probes it until its readiness is decided. */
void app_summon(App *app, const Request *request, const Peer *peer);

/* Starts every instance and probes it. app_resume() or app_retire() ends the trial. */
void app_begin_trial(App *app);
Proof app_proof(const App *app);
void app_take_probe_result(App *app, Instance *instance, int result);

/* For an app that has just gone into service. `expected` is how long a start is thought to take. */
Proof app_proof_of_workers(const App *app, Usec expected);

/* While they are kept awake, the apps start without a request, and so do the --with units. */
void apps_keep_awake(bool keep);
Proof app_proof_of_wake(const App *app);

/* For a new app that is to run commands: asks for the --with units, and says whether they have settled. */
bool app_prepare_for_commands(App *app);

/* Runs commands with the app's environment and folder, as commands_start() does. The caller keeps a reference
 * until they are done or cancelled. */
void app_run_commands(App *app, Commands *commands, const char *key, char **const *list);

/* Both stop the app once its requests and holds end, and cut them after `timeout`.
 *
 * An app that is to pause serves on while the work that it had lasts. Then it cuts its streams, and queues
 * new requests until it is resumed or retired. A retired one passes them to its successor, which may be NULL.
 */
void app_pause(App *app, Usec timeout);
void app_retire(App *app, App *successor, Usec timeout);

/* For an app that the live release no longer has. */
void app_forget_cache(App *app);

/* Like a pause, but new requests queue at once, and only for ResponseTimeoutSec. */
void app_suspend(App *app, Usec timeout);

/* With Lease=yes, its pause also stops a unit that lull has not started. app_pause() implies this. */
void app_stop_unit_in_pause(App *app);

/* Once such an app is at rest: fails if its unit may still run. */
int apps_check_units_stopped(Error *error);

/* Puts a new, proved or paused app into service. Does nothing to any other. */
void app_resume(App *app);

bool app_is_asleep(const App *app);  /* it wants no process, though some may not be gone yet */
bool app_is_pausing(const App *app); /* or paused: new requests wait for a resume */
bool app_is_at_rest(const App *app); /* no process, no request, and no idle timer running */

/* Over all apps, retired ones too. */
bool apps_have_stopped(void); /* each is at rest */
bool apps_are_at_rest(void);  /* and so are the --with units */
Activity apps_activity(void); /* of the liveliest that is not unmanaged */
bool apps_are_napping(void);  /* one is, and the others are at rest */
bool apps_are_held(void);
void apps_mark_holds(void); /* those that exist now are the earlier ones */
bool apps_have_earlier_holds(void);
void apps_end_passive_streams(void);
void apps_stop(void);
void apps_close(void);
