/* Decides when a wake has room, and which idle apps make room. */
#include "apps/pressure.h"

#include "apps/app-private.h"
#include "apps/companions.h"
#include "apps/idleness.h"
#include "base/log.h"
#include "base/value.h"
#include "sys/memory-board.h"

/* The kernel announces no change of MemAvailable. So an awake app looks at it, and the less often the longer
 * it would take to use up what is to spare. All look at the same instants, and so make their offers together.
 */
#define WATCH_POLL_MIN (500 * MSEC)
#define WATCH_POLL_MAX (4 * SECOND)
#define FILL_PER_SECOND (512 * MIB)
#define OFFER_POLL (200 * MSEC)
#define WAIT_POLL (50 * MSEC)

/* An app that is in regular use stays, or it would only be started again. That takes the longer, the more its
 * start costs. Only a wake that would not fit at all has it go sooner. */
#define IDLE_LEAST (10 * SECOND)
#define IDLE_PER_START 10
#define IDLE_MOST (60 * SECOND)
#define IDLE_LEAST_FOR_WAKE SECOND
/* With less than this share of the host's memory, the OOM killer is near. */
#define CRITICAL_SHARE 20

/* The second is for a wake that would fit neither into memory nor into swap. */
#define WAIT_TIMEOUT (2 * SECOND)
#define WAIT_TIMEOUT_CRITICAL (20 * SECOND)
#define CLAIM_TIMEOUT (60 * SECOND)
/* For an offer to be made good. Those of others are not counted on for longer either. */
#define YIELD_TIMEOUT (5 * SECOND)
#define OFFERS_AWAITED_MAX 12
/* For an app that has been idle for longer and has made no offer. It may only be slow. */
#define LATE_OFFER_TIMEOUT (1500 * MSEC)

/* For an app that has never been measured, and on a small host no more than this share of it. */
#define SIZE_GUESS (128 * MIB)
#define SIZE_GUESS_SHARE 8
/* Two starts of the same app may differ by the larger of these. */
#define SIZE_NOISE (16 * MIB)
#define SIZE_NOISE_SHARE 5

static MemoryAmount min_available;

/* One look at the host. */
typedef struct Room {
        HostMemory host;
        uint64_t wanted; /* MinAvailableMemory= */
        Tally claims;
        uint64_t left; /* once those have what they claim */
} Room;

void pressure_configure(MemoryAmount amount) {
        min_available = amount;
}

static bool pressure_is_on(void) {
        return min_available.bytes > 0 || min_available.permyriad > 0;
}

static uint64_t less(uint64_t a, uint64_t b) {
        return a - MIN(a, b);
}

/* The claims first: one that has ended meanwhile then shows in the host's figure. */
static bool room_read(const Pressure *pressure, Usec claims_before, Room *room) {
        if (!pressure_is_on())
                return false;
        room->claims = board_tally(pressure->board, NOTICE_CLAIM, claims_before);
        if (host_memory_read(&room->host) < 0)
                return false;
        room->wanted = min_available.bytes + room->host.total / 10000 * min_available.permyriad;
        room->left = less(room->host.available, room->claims.size);
        return true;
}

static uint64_t room_critical(const Room *room) {
        return MIN(room->wanted / 2, room->host.total / CRITICAL_SHARE);
}

static uint64_t room_guess_size(const Room *room) {
        return MIN(SIZE_GUESS, room->host.total / SIZE_GUESS_SHARE);
}

static bool app_may_ever_rest(const App *app) {
        return app_idle_span(app) != FOREVER;
}

static void pressure_enter(App *app, PressurePhase phase, Usec look_after) {
        Pressure *pressure = &app->pressure;
        pressure->phase = phase;
        pressure->entered_at = loop_now();
        pressure->is_urgent = false;
        timer_start(&pressure->timer, look_after);
        if (phase == PRESSURE_OUT)
                closep(&pressure->board);
        else if (pressure->board < 0 && pressure_is_on())
                pressure->board = board_open();
}

static Usec pressure_phase_age(const Pressure *pressure) {
        return loop_now() - pressure->entered_at;
}

static Usec time_to_next_look(uint64_t to_spare) {
        Usec period = WATCH_POLL_MIN;
        while (period < WATCH_POLL_MAX && to_spare / FILL_PER_SECOND >= 2 * period / SECOND)
                period *= 2;
        return period - loop_now() % period;
}

/* Whether it computes shows only once it is drowsy. */
static bool app_is_idle(const App *app) {
        return app->state == APP_AWAKE && !app_is_in_use(app) && !apps_are_kept_awake() &&
               !hold_is_taken(&app->children.hold);
}

static void app_post_presence(App *app) {
        Pressure *pressure = &app->pressure;
        Usec busy_at = app_is_idle(app) ? app->last_work_at : loop_now();
        if (busy_at != pressure->noticed_at)
                board_post(pressure->board, NOTICE_AWAKE, busy_at, 0);
        pressure->noticed_at = busy_at;
}

static void app_watch(App *app) {
        Pressure *pressure = &app->pressure;
        bool takes_part = pressure_is_on() && app_may_ever_rest(app);
        pressure_enter(app, PRESSURE_WATCHING, takes_part ? time_to_next_look(0) : FOREVER);
        if (!takes_part) {
                closep(&pressure->board);
                return;
        }
        pressure->noticed_at = 0;
        app_post_presence(app);
        board_withdraw(pressure->board, NOTICE_CLAIM);
        board_withdraw(pressure->board, NOTICE_OFFER);
}

/* Wakes are served in their order. One may use half of the reserve, which idle apps then make up for. */
static bool app_must_wait(App *app) {
        Pressure *pressure = &app->pressure;
        Room room;
        if (!room_read(pressure, pressure->claimed_at, &room))
                return false;
        if (pressure->claim == 0) {
                pressure->claim = pressure->start_size > 0 ? pressure->start_size : room_guess_size(&room);
                board_post(pressure->board, NOTICE_CLAIM, pressure->claimed_at, pressure->claim);
        }
        if (room.left >= pressure->claim + room.wanted / 2)
                return false;
        if (room.claims.count == 0 && board_tally(pressure->board, NOTICE_AWAKE, FOREVER).count == 0)
                return false;

        bool fits = room.left + room.host.free_swap >= pressure->claim + room_critical(&room);
        if (pressure_phase_age(pressure) < (fits ? WAIT_TIMEOUT : WAIT_TIMEOUT_CRITICAL))
                return true;
        log_warning("app %s starts although memory is short: it needs about %s, and %s is available",
                    app->config->name, format_size(pressure->claim / MIB * MIB).text,
                    format_size(room.left / MIB * MIB).text);
        return false;
}

bool pressure_allows_start(App *app) {
        Pressure *pressure = &app->pressure;
        if (pressure->phase != PRESSURE_OUT)
                return pressure->phase != PRESSURE_WAITING;

        pressure_enter(app, PRESSURE_WAITING, WAIT_POLL);
        pressure->claimed_at = loop_now();
        pressure->claim = 0;
        if (app_must_wait(app)) {
                log_info("app %s waits for memory", app->config->name);
                return false;
        }
        pressure_enter(app, PRESSURE_STARTING, OFFER_POLL);
        return true;
}

static void app_look_while_waiting(App *app) {
        if (app_must_wait(app)) {
                timer_start(&app->pressure.timer, WAIT_POLL);
                return;
        }
        pressure_enter(app, PRESSURE_STARTING, OFFER_POLL);
        task_post(&app->review);
}

/* The size goes on record, which a wake like the last should not have to write. */
static void pressure_note_size(Pressure *pressure, uint64_t size) {
        uint64_t known = pressure->start_size;
        if (known == 0 || MAX(size, known) - MIN(size, known) > MAX(known / SIZE_NOISE_SHARE, SIZE_NOISE))
                pressure->start_size = size;
}

/* The first answer ends it, since another instance may never get a request. */
static bool app_is_starting(const App *app) {
        bool is_starting = false;
        INSTANCES_FOREACH (instance, &app->queue) {
                if (instance_has_answered(instance))
                        return false;
                is_starting |= instance->state == INSTANCE_PREPARING || instance_is_starting(instance);
        }
        return is_starting;
}

static void app_look_while_starting(App *app) {
        Pressure *pressure = &app->pressure;
        if (pressure->board < 0 || pressure_phase_age(pressure) >= CLAIM_TIMEOUT) {
                app_watch(app);
                return;
        }
        uint64_t size = children_private_size(&app->children);
        if (app_is_starting(app)) {
                board_post(pressure->board, NOTICE_CLAIM, pressure->claimed_at, less(pressure->claim, size));
                timer_start(&pressure->timer, OFFER_POLL);
                return;
        }
        if (app_has_sound_instance(app)) {
                pressure->start_took = pressure_phase_age(pressure);
                pressure_note_size(pressure, size);
        }
        app_watch(app);
}

/* The last look is left to a timer, so that the app's first answer goes out before. */
static void app_follow_start(App *app) {
        if (app_is_starting(app))
                return;
        INSTANCES_FOREACH (instance, &app->queue)
                if (instance->state != INSTANCE_ASLEEP) {
                        timer_start(&app->pressure.timer, 0);
                        return;
                }
        pressure_enter(app, PRESSURE_OUT, FOREVER);
}

static bool app_is_idle_enough(const App *app, const Room *room) {
        Usec least = MIN(MAX(IDLE_LEAST, IDLE_PER_START * app->pressure.start_took), IDLE_MOST);
        if (room->claims.count > 0 && room->left < room_critical(room))
                least = IDLE_LEAST_FOR_WAKE;
        return loop_now() - app->last_work_at >= least && app_is_idle(app);
}

static void app_look_while_watching(App *app) {
        Pressure *pressure = &app->pressure;
        Room room;
        if (!room_read(pressure, FOREVER, &room)) {
                closep(&pressure->board);
                return;
        }
        app_post_presence(app);
        if (room.left >= room.wanted || !app_is_idle_enough(app, &room)) {
                timer_start(&pressure->timer, time_to_next_look(less(room.left, room.wanted)));
                return;
        }
        uint64_t size = children_private_size(&app->children);
        board_post(pressure->board, NOTICE_OFFER, app->last_work_at,
                   size > 0 ? size : room_guess_size(&room));
        pressure_enter(app, PRESSURE_OFFERING, OFFER_POLL);
}

/* It rests if those that have been idle for longer cannot make up what is missing. Their offers are read
 * first: one that has ended meanwhile then shows in the host's figure. */
static void app_look_while_offering(App *app) {
        Pressure *pressure = &app->pressure;
        Tally ahead = board_tally(pressure->board, NOTICE_OFFER, app->last_work_at);
        Room room;
        if (!room_read(pressure, FOREVER, &room) || room.left >= room.wanted ||
            app->last_work_at > pressure->entered_at || !app_is_idle_enough(app, &room)) {
                app_watch(app);
                return;
        }

        uint64_t missing = room.wanted + room.claims.size - room.host.available;
        Usec patience = 0;
        if (ahead.size >= missing)
                patience = YIELD_TIMEOUT * (1 + MIN(ahead.count, OFFERS_AWAITED_MAX));
        else if (board_tally(pressure->board, NOTICE_AWAKE, app->last_work_at).count > ahead.count)
                patience = LATE_OFFER_TIMEOUT;
        if (pressure_phase_age(pressure) < patience) {
                timer_start(&pressure->timer, OFFER_POLL);
                return;
        }
        pressure_enter(app, PRESSURE_YIELDING, YIELD_TIMEOUT);
        pressure->is_urgent = room.claims.count > 0;
        pressure->must_rest(app);
}

static void pressure_look(Timer *timer) {
        App *app = CONTAINER_OF(timer, App, pressure.timer);
        switch (app->pressure.phase) {
        case PRESSURE_WAITING:
                app_look_while_waiting(app);
                break;
        case PRESSURE_STARTING:
                app_look_while_starting(app);
                break;
        case PRESSURE_WATCHING:
                app_look_while_watching(app);
                break;
        case PRESSURE_OFFERING:
                app_look_while_offering(app);
                break;
        case PRESSURE_YIELDING:
                board_withdraw(app->pressure.board, NOTICE_OFFER);
                break;
        case PRESSURE_OUT:
                break;
        }
}

static bool app_is_giving_up_memory(const App *app) {
        if (app->state == APP_ASLEEP)
                return !children_are_gone(&app->children);
        return app->state == APP_DROWSY || app->state == APP_SETTLING || app->state == APP_PAGING_OUT;
}

void pressure_follow(App *app) {
        Pressure *pressure = &app->pressure;
        if (pressure->phase == PRESSURE_YIELDING && app_is_giving_up_memory(app))
                return;
        if (app_is_stopped(app) || app_is_in_nap(app)) {
                pressure_enter(app, PRESSURE_OUT, FOREVER);
                return;
        }

        if (app->state == APP_AWAKE)
                pressure->has_rested_early = false;
        if (pressure->phase == PRESSURE_STARTING)
                app_follow_start(app);
        if (pressure->phase != PRESSURE_YIELDING && pressure->phase != PRESSURE_OUT)
                return;

        /* It was wanted after all, or is back from a nap, or has no start, as with CGI. */
        InstanceState state = app->queue.instances->state;
        if (state != INSTANCE_ASLEEP && state != INSTANCE_STOPPING && !app_config_is_unmanaged(app->config))
                app_watch(app);
        else
                pressure_enter(app, PRESSURE_OUT, FOREVER);
}

void pressure_reconsider(App *app) {
        if (app->pressure.phase == PRESSURE_WATCHING)
                app_watch(app);
}

void pressure_end_start(App *app) {
        if (app->pressure.phase == PRESSURE_STARTING)
                app_look_while_starting(app);
}

void pressure_init(App *app, void (*must_rest)(App *app)) {
        app->pressure = (Pressure){ .must_rest = must_rest, .timer.expired = pressure_look, .board = -1 };
}

void pressure_release(App *app) {
        pressure_enter(app, PRESSURE_OUT, FOREVER);
}
