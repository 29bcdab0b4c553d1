/* The command's side of server/standstill.h, and of the lock that jobs look for. */
#include "cli/backup/stillness.h"

#include "base/value.h"
#include "cli/backup/files.h"
#include "cli/common/progress.h"
#include "cli/host/untrusted.h"
#include "cli/service/ask.h"
#include "records/records.h"

#define JOB_POLL (50 * MSEC)
#define JOB_TIMEOUT (3600 * SECOND)

/* The server has limits of its own, but an app that is taken over can answer in its place. */
#define ANSWER_TIMEOUT (3600 * SECOND)
#define STEPS_MAX 10

static int provide_records(const void *userdata) {
        const Place *state = userdata;
        return folder_provide(state->fd, RECORDS_SUBFOLDER);
}

/* A job shows itself before it looks for this lock, so one of the two always sees the other. */
int jobs_hold_back(const Layout *layout, int *lock, Error *error) {
        CLEANUP(place_close) Place state = PLACE_CLOSED;
        int r = place_find(&state, layout->state_folder, error);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        /* The lock is on the folder itself, whatever the app does with its name. */
        CLEANUP(closep) int records = place_act(&state, provide_records, &state);
        if (records < 0)
                return error_set(error, records, "cannot open %s/" RECORDS_SUBFOLDER ": %m",
                                 layout->state_folder);
        const char *path = pool_printf(layout->pool, "/proc/self/fd/%d", records);
        *lock = presence_begin(path, PRESENCE_BACKUP, error);
        if (*lock < 0)
                return *lock;

        for (Usec waited = 0; presence_exists(path, PRESENCE_JOB); waited += JOB_POLL) {
                if (waited == 0)
                        progress_begin(0, "%s: waiting for a job that is running", layout->name);
                if (waited >= JOB_TIMEOUT)
                        return error_set(error, -ETIMEDOUT, "a job is still running after %s",
                                         format_span(JOB_TIMEOUT).text);
                usleep(JOB_POLL);
        }
        return 0;
}

bool unit_is_down(const UnitState *state) {
        return streq(state->active, "inactive") || streq(state->active, "failed");
}

/* Returns 1 if it is. `woke_at` is when it last was not. */
static int find_whether_asleep(const Layout *layout, sd_bus *bus, uint64_t *woke_at, Error *error) {
        UnitState state;
        int r = unit_get_number(bus, layout->name, "service", "Unit", "InactiveExitTimestampMonotonic", 't',
                                woke_at, error);
        if (r >= 0)
                r = unit_get_state(bus, layout->name, "service", &state, error);
        return r < 0 ? r : unit_is_down(&state);
}

typedef struct Standstill {
        Conversation conversation;
        int (*action)(void *userdata, Error *error);
        void *userdata;
        unsigned n_steps;
} Standstill;

static int standstill_hear(Conversation *conversation, ControlVerdict verdict, const char *text,
                           Error *error) {
        Standstill *standstill = CONTAINER_OF(conversation, Standstill, conversation);
        if (++standstill->n_steps > STEPS_MAX)
                return error_set(error, -EBUSY, "its pause was interrupted %d times", STEPS_MAX);
        return verdict == CONTROL_PROVED ? standstill->action(standstill->userdata, error) : 0;
}

int apps_hold_back(const Layout *layout, sd_bus *bus, int (*action)(void *userdata, Error *error),
                   void *userdata, Error *error) {
        uint64_t woke_before = 0, woke_after = 0;
        int r = find_whether_asleep(layout, bus, &woke_before, error);
        if (r > 0) {
                int result = action(userdata, error);
                r = find_whether_asleep(layout, bus, &woke_after, error);
                if (r > 0 && woke_after == woke_before)
                        return result;
        }
        if (r < 0)
                return r;

        progress_begin(0, "%s: waiting for the apps to stop", layout->name);
        Standstill standstill = {
                .conversation = { CONTROL_STANDSTILL, .hear = standstill_hear, .repeatable = true,
                                  .timeout = ANSWER_TIMEOUT },
                .action = action,
                .userdata = userdata,
        };
        CLEANUP(buffer_release) Buffer answer = { 0 };
        r = ask_service(&(Target){ .name = layout->name, .user = layout->user }, &standstill.conversation,
                        &answer, error);
        if (r < 0 || r == CONTROL_OK)
                return r;
        return error_set(error, -EBUSY, "%s. The service serves on.", buffer_data(&answer));
}
