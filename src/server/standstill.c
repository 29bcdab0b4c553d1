/* Stops the apps for a backup, and cuts nothing to do so but streams, which have no end to wait for. */
#include "server/standstill.h"

#include "base/log.h"
#include "base/value.h"
#include "server/control.h"
#include "server/pause.h"
#include "server/state.h"

/* Nothing announces that a queue has grown. */
#define TICK (10 * MSEC)

static void standstill_tick(Timer *timer);

static struct {
        bool is_under_way;
        Usec began_at;
        Usec held_since; /* when requests began to wait, or 0 */
        Timer tick;
} standstill = { .tick.expired = standstill_tick };

static void standstill_begin(void) {
        log_info("pausing the apps for a backup");
        standstill.is_under_way = true;
        standstill.began_at = loop_now();
        standstill.held_since = 0;
        timer_start(&standstill.tick, TICK);
        for (size_t i = 0; i < server.generation->config->n_apps && !pause_holds_apps(); i++)
                app_pause(server.generation->apps[i], FOREVER);
}

static void standstill_end(void) {
        standstill.is_under_way = false;
        timer_stop(&standstill.tick);
        if (standstill.held_since != 0)
                log_info("the pause for a backup has ended after %s",
                         format_span((loop_now() - standstill.held_since) / MSEC * MSEC).text);
        if (!pause_holds_apps())
                generation_resume(server.generation);
}

static void standstill_note_holding(void) {
        if (standstill.held_since == 0)
                standstill.held_since = loop_now();
}

/* The last quarter of the time is left to the app's start, and half of its queue to those who come then. */
static int standstill_check_app(const App *app, Error *error) {
        const AppConfig *config = app_config(app);
        Usec drain_timeout = server_settings()->drain_timeout;
        if (!app_is_pausing(app) && loop_now() - standstill.began_at >= drain_timeout)
                return error_set(error, -ETIMEDOUT,
                                 "app %s still has a request or a hold from before, after DrainTimeoutSec=%s",
                                 config->name, format_span(drain_timeout).text);
        if (!app_is_pausing(app))
                return 0;

        standstill_note_holding();
        if (loop_now() - standstill.held_since >= config->response_timeout / 4 * 3)
                return error_set(error, -ETIMEDOUT, "the pause would outlast ResponseTimeoutSec=%s of app %s",
                                 format_span(config->response_timeout).text, config->name);
        AppStatus status;
        app_get_status(app, &status);
        if (status.queued > config->max_queue / 2)
                return error_set(error, -ENOBUFS,
                                 "more requests would wait than MaxQueue=%u of app %s allows",
                                 config->max_queue, config->name);
        return 0;
}

/* Where the user has paused the service, this keeps nobody waiting who would not wait anyway. */
static void standstill_tick(Timer *timer) {
        Error error;
        timer_start(timer, TICK);
        for (size_t i = 0; i < server.generation->config->n_apps && !pause_holds_apps(); i++)
                if (standstill_check_app(server.generation->apps[i], &error) < 0) {
                        log_warning("the backup fails: %s", error.text);
                        standstill_end();
                        control_end_standstill(CONTROL_FAILED, error.text);
                        return;
                }
}

void standstill_review(void) {
        if (stage_is_stopping(server.stage)) {
                control_end_standstill(CONTROL_STOPPING, "the server is stopping");
                return;
        }
        bool is_wanted = control_wants_standstill();
        if (standstill.is_under_way && !is_wanted)
                standstill_end();
        if (!standstill.is_under_way && is_wanted && server.stage == STAGE_SERVING)
                standstill_begin();
        if (!standstill.is_under_way || !apps_have_stopped())
                return;

        Error error;
        if (apps_check_units_stopped(&error) < 0) {
                standstill_end();
                control_end_standstill(CONTROL_FAILED, error.text);
                return;
        }
        standstill_note_holding();
        control_grant_standstill();
}

void standstill_interrupt(void) {
        if (!standstill.is_under_way)
                return;
        standstill_end();
        control_end_standstill(CONTROL_STOPPING, "a reload, a stop or another order has ended the pause");
}

void standstill_close(void) {
        timer_stop(&standstill.tick);
}

bool standstill_is_under_way(void) {
        return standstill.is_under_way;
}

bool standstill_holds_apps(void) {
        return standstill.is_under_way && standstill.held_since != 0;
}
