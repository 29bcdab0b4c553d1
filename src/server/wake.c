/* Keeps the apps awake on request, and says when they are. A pause ends that. */
#include "server/wake.h"

#include "server/control.h"
#include "server/pause.h"
#include "server/rollout.h"
#include "server/state.h"

static void wake_time_up(Timer *timer);

static struct {
        bool is_asked;
        Usec asked_span;
        Usec until; /* FOREVER for `--for infinity`; 0 while no span runs */
        Timer timer;
} waking = { .timer.expired = wake_time_up };

void wake_ask(Usec span) {
        waking.is_asked = true;
        waking.asked_span = MAX(waking.asked_span, span);
}

static void wake_time_up(Timer *timer) {
        waking.until = 0;
        apps_keep_awake(waking.is_asked);
}

static void wake_answer(ControlVerdict verdict, const char *text) {
        waking.is_asked = false;
        waking.asked_span = 0;
        apps_keep_awake(waking.until != 0);
        control_end_wake(verdict, text);
}

static void wake_begin_span(void) {
        waking.until = MAX(waking.until, usec_add(loop_now(), waking.asked_span));
        timer_start(&waking.timer, waking.until == FOREVER ? FOREVER : waking.until - loop_now());
}

void wake_review(void) {
        if (!wake_is_running())
                return;
        if (pause_is_set()) {
                wake_close();
                wake_answer(CONTROL_FAILED, "the service is paused; `lull resume` ends that");
                return;
        }

        /* A change that the wake has found is proved first, so that no app starts only to be replaced. */
        if (!waking.is_asked || server.stage != STAGE_SERVING || rollout_is_under_way())
                return;
        apps_keep_awake(true);
        if (!companions_are_settled())
                return;

        const char *problem = companions_problem();
        for (size_t i = 0; i < server.generation->config->n_apps; i++) {
                const App *app = server.generation->apps[i];
                Proof proof = app_proof_of_wake(app);
                if (proof == PROOF_PENDING)
                        return;
                if (proof == PROOF_FAILED && !problem)
                        problem = app_last_error(app) ? app_last_error(app) : "an app has failed";
        }
        if (problem) {
                wake_answer(CONTROL_FAILED, problem);
                return;
        }
        wake_begin_span();
        wake_answer(CONTROL_OK, "awake");
}

bool wake_is_running(void) {
        return waking.is_asked || waking.until != 0;
}

void wake_close(void) {
        timer_stop(&waking.timer);
        waking.until = 0;
}
