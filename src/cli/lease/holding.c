/* Starts, follows and stops the units of a lease.
 *
 * A unit is started only while it is at rest, so no job of someone else's is ever cancelled. It is lull's
 * from that start until it is at rest again, or until someone else asks systemd to start it. */
#include "cli/lease/holding.h"

#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/filesystem.h"
#include "base/value.h"

#define BACKOFF_FIRST SECOND
#define BACKOFF_MAX (15 * SECOND)
/* A unit that has lasted this long has a clean record. */
#define STABLE_AFTER (10 * SECOND)
/* systemd drops its connections when it executes itself anew, as it does for an upgrade. */
#define RECONNECT_PAUSE (100 * MSEC)

enum {
        RECONNECT_TRIES = 300,
        WANTED_DEPTH_MAX = 4,
};

#define UNITS_FOREACH(unit, holding) \
        for (HeldUnit *unit = (holding)->units; unit < (holding)->units + (holding)->n_units; unit++)

static int unit_changed(sd_bus_message *message, void *userdata, sd_bus_error *unused) {
        HeldUnit *unit = userdata;
        CLEANUP(unit_facts_release) UnitFacts facts = { 0 };
        unit->has_news = true;
        if (sd_bus_message_skip(message, "s") < 0 || unit_facts_read(message, &facts) < 0 || !facts.active[0])
                return 0;
        unit->is_active = streq(facts.active, "active");
        if (!unit->is_active)
                unit->idle_job = 0;
        return 0;
}

/* A signal does not tell a job's type. But only a start leaves an active unit as it is. */
static void unit_note_idle_job(HeldUnit *unit, uint32_t job) {
        const Claims *claims = &unit->holding->claims;
        Error ignored;
        CLEANUP(closep) int lock = claims_lock(claims, &ignored);
        if (claims_read(claims, unit->name).job != job)
                (void) claims_write(claims, unit->name, &(Claim){ 0 }, &ignored);
}

static int job_changed(sd_bus_message *message, void *userdata, sd_bus_error *unused) {
        Holding *holding = userdata;
        bool is_new = sd_bus_message_is_signal(message, NULL, "JobNew") > 0;
        uint32_t job = 0;
        const char *name = "";
        const char *result = "";
        if (sd_bus_message_read(message, "uos", &job, NULL, &name) < 0 ||
            (!is_new && sd_bus_message_read(message, "s", &result) < 0))
                return 0;

        UNITS_FOREACH (unit, holding) {
                if (!streq(unit->name, name))
                        continue;
                unit->has_news = true;
                if (is_new && unit->is_active)
                        unit->idle_job = job;
                else if (!is_new && unit->idle_job == job && streq(result, "done") &&
                         unit->state < HELD_STOPPING)
                        unit_note_idle_job(unit, job);
        }
        return 0;
}

static int unit_listen(HeldUnit *unit, Error *error) {
        CLEANUP(freep) char *path = NULL;
        int r = sd_bus_path_encode(SYSTEMD_PATH "/unit", unit->name, &path);
        if (r >= 0)
                r = sd_bus_match_signal(unit->holding->bus, NULL, NULL, path,
                                        "org.freedesktop.DBus.Properties", "PropertiesChanged", unit_changed,
                                        unit);
        unit->has_news = true;
        unit->is_active = true;
        unit->idle_job = 0;
        return r < 0 ? error_set(error, r, "cannot listen to systemd: %m") : 0;
}

static int holding_connect(Holding *holding, Error *error) {
        static const char *const signals[] = { "JobNew", "JobRemoved" };
        holding->bus = sd_bus_close_unref(holding->bus);
        int r = manager_connect(holding->user, &holding->bus, error);
        if (r < 0)
                return r;
        for (size_t i = 0; i < ELEMENTS(signals); i++) {
                r = sd_bus_match_signal(holding->bus, NULL, NULL, SYSTEMD_PATH, SYSTEMD_MANAGER, signals[i],
                                        job_changed, holding);
                if (r < 0)
                        return error_set(error, r, "cannot listen to systemd: %m");
        }
        r = manager_call(holding->bus, error, "Subscribe", "");
        UNITS_FOREACH (unit, holding)
                if (r >= 0)
                        r = unit_listen(unit, error);
        return r;
}

/* Does the work, and again on a new connection if systemd has dropped the old one. */
static int holding_persist(Holding *holding, int (*work)(Holding *holding, Error *error), Error *error) {
        int r = work(holding, error);
        for (int i = 0; r < 0 && sd_bus_is_open(holding->bus) <= 0 && i < RECONNECT_TRIES; i++) {
                usleep(RECONNECT_PAUSE);
                r = holding_connect(holding, error);
                if (r >= 0)
                        r = work(holding, error);
        }
        return r;
}

int holding_open(Holding *holding, bool user, Error *error) {
        *holding = (Holding){ .user = user, .claims.folder = -1 };
        int r = claims_open(&holding->claims, user, error);
        return r < 0 ? r : holding_connect(holding, error);
}

void holding_loosen(Holding *holding) {
        UNITS_FOREACH (unit, holding)
                closep(&unit->hold);
}

void holding_release(Holding *holding) {
        holding_loosen(holding);
        sd_bus_flush_close_unref(holding->bus);
        claims_release(&holding->claims);
        pool_release(&holding->pool);
}

static bool claim_is_current(const Claim *claim, const UnitFacts *facts) {
        return claim->is_lulls && streq(claim->invocation, facts->invocation);
}

/* While nobody held it, it may have been stopped, and started by hand. */
static int unit_drop_stale_claim(const HeldUnit *unit, Error *error) {
        const Holding *holding = unit->holding;
        Claim claim = claims_read(&holding->claims, unit->name);
        if (!claim.is_lulls || claims_is_held(&holding->claims, unit->name))
                return 0;
        CLEANUP(unit_facts_release) UnitFacts facts = { 0 };
        int r = unit_facts_get(holding->bus, unit->name, &facts, error);
        if (r < 0 || claim_is_current(&claim, &facts))
                return r;
        return claims_write(&holding->claims, unit->name, &(Claim){ 0 }, error);
}

static int holding_add_one(Holding *holding, const char *name, HeldUnit *whole, Error *error) {
        if (holding->n_units == HELD_UNITS_MAX)
                return error_set(error, -E2BIG, "%s is one unit too many; with their parts, a lease holds %d",
                                 name, HELD_UNITS_MAX);
        HeldUnit *unit = &holding->units[holding->n_units++];
        *unit = (HeldUnit){ holding, pool_printf(&holding->pool, "%s", name), whole, .hold = -1 };

        int r = pool_error(&holding->pool, error);
        if (r >= 0)
                r = unit_listen(unit, error);
        if (r >= 0)
                r = unit_drop_stale_claim(unit, error);
        if (r >= 0)
                r = claims_hold(&holding->claims, name, error);
        if (r < 0)
                return r;
        unit->hold = r;
        return 0;
}

int holding_add(Holding *holding, const char *unit, Error *error) {
        CLEANUP(strings_release) Strings names = { 0 };
        CLEANUP(closep) int lock = claims_lock(&holding->claims, error);
        if (lock < 0)
                return lock;
        int r = unit_list_with_parts(holding->bus, unit, &names, error);
        HeldUnit *whole = &holding->units[holding->n_units];
        for (size_t i = 0; i < names.count && r >= 0; i++)
                r = holding_add_one(holding, names.items[i], i == 0 ? NULL : whole, error);
        return r;
}

static PRINTF(2, 3) void unit_go_down(HeldUnit *unit, const char *format, ...) {
        va_list arguments;
        va_start(arguments, format);
        (void) vsnprintf(unit->problem, sizeof(unit->problem), format, arguments);
        va_end(arguments);

        Usec now = clock_now(CLOCK_MONOTONIC);
        if (unit->up_since != 0 && now - unit->up_since >= STABLE_AFTER)
                unit->backoff = 0;
        unit->backoff = MIN(MAX(2 * unit->backoff, BACKOFF_FIRST), BACKOFF_MAX);
        unit->retry_at = now + unit->backoff;
        unit->up_since = 0;
        unit->state = HELD_DOWN;
}

static void unit_note_end(HeldUnit *unit) {
        UnitWord result = unit_service_word(unit->holding->bus, unit->name, "Result");
        if (result.text[0] && !streq(result.text, "success"))
                unit_go_down(unit, "%s has failed with the result \"%s\"", unit->name, result.text);
        else if (unit->up_since != 0)
                unit_go_down(unit, "%s has stopped", unit->name);
        else
                unit_go_down(unit, "%s did not start, or did not stay", unit->name);
}

static int unit_start(HeldUnit *unit, Error *error) {
        Holding *holding = unit->holding;
        CLEANUP(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        const char *job_path = "";

        /* This also resets the count of its starts. A part has no drop-in of lull's to lift that limit. */
        (void) manager_call(holding->bus, error, "ResetFailedUnit", "s", unit->name);

        /* In the mode "fail", one of its own dependencies that is just stopping would fail the start. */
        int r = sd_bus_call_method(holding->bus, SYSTEMD, SYSTEMD_PATH, SYSTEMD_MANAGER, "StartUnit",
                                   &failure, &reply, "ss", unit->name, "replace");
        if (r >= 0)
                r = sd_bus_message_read(reply, "o", &job_path);
        if (r < 0 && sd_bus_is_open(holding->bus) <= 0)
                return error_set(error, r, "cannot start %s: %m", unit->name);
        if (r < 0) {
                unit_go_down(unit, "%s cannot start: %s", unit->name,
                             failure.message ? failure.message : strerror(-r));
                return 0;
        }

        uint64_t job = 0;
        (void) parse_number(filename_base(job_path), &job);
        unit->state = HELD_STARTING;
        return claims_write(&holding->claims, unit->name, &(Claim){ .is_lulls = true, .job = (uint32_t) job },
                            error);
}

/* A restart, by its own Restart= or after an upgrade, leaves it lull's. */
static int unit_follow_claim(const HeldUnit *unit, const UnitFacts *facts, Error *error) {
        const Claims *claims = &unit->holding->claims;
        Claim claim = claims_read(claims, unit->name);
        if (!claim.is_lulls || (claim_is_current(&claim, facts) && !unit_is_at_rest(facts)))
                return 0;
        claim.is_lulls = !unit_is_at_rest(facts);
        memcpy(claim.invocation, facts->invocation, sizeof(claim.invocation));
        return claims_write(claims, unit->name, &claim, error);
}

static bool unit_has_finished(const HeldUnit *unit, const UnitFacts *facts) {
        if (unit->state != HELD_STARTING || !streq(facts->active, "inactive"))
                return false;
        if (unit->whole && unit->backoff == 0)
                return true;
        sd_bus *bus = unit->holding->bus;
        return streq(unit_service_word(bus, unit->name, "Type").text, "oneshot") &&
               !unit_remains_after_exit(bus, unit->name);
}

static bool unit_retry_is_due(const HeldUnit *unit) {
        return unit->state == HELD_DOWN && unit->holding->restarts &&
               unit->retry_at <= clock_now(CLOCK_MONOTONIC);
}

static int unit_take_rest(HeldUnit *unit, const UnitFacts *facts, Error *error) {
        if (unit->state == HELD_NEW || unit_retry_is_due(unit))
                return unit_start(unit, error);
        if (unit_has_finished(unit, facts)) {
                unit->state = HELD_FINISHED;
                unit->problem[0] = '\0';
        } else if (unit->state != HELD_DOWN)
                unit_note_end(unit);
        return 0;
}

static void unit_take_motion(HeldUnit *unit, const UnitFacts *facts) {
        if (unit_awaits_restart(facts) && unit->state != HELD_DOWN) {
                unit_note_end(unit);
        } else if (unit->state == HELD_UP && !unit_is_up(facts)) {
                unit->state = HELD_MOVING;
                (void) snprintf(unit->problem, sizeof(unit->problem), "%s is stopping or restarting",
                                unit->name);
        } else if (unit_retry_is_due(unit))
                unit->retry_at = clock_now(CLOCK_MONOTONIC) + unit->backoff;
}

static int unit_review(HeldUnit *unit, Error *error) {
        Holding *holding = unit->holding;
        CLEANUP(unit_facts_release) UnitFacts facts = { 0 };
        CLEANUP(closep) int lock = claims_lock(&holding->claims, error);
        if (lock < 0)
                return lock;
        int r = unit_facts_get(holding->bus, unit->name, &facts, error);
        if (r < 0)
                return r;
        unit->has_news = false;

        /* If its job is gone and it runs, someone has started it again. */
        if (unit->state == HELD_STOPPING) {
                if (!facts.has_job && !streq(facts.active, "deactivating"))
                        unit->state = HELD_LET_GO;
                return 0;
        }

        r = unit_follow_claim(unit, &facts, error);
        if (r < 0)
                return r;
        if (unit_is_at_rest(&facts))
                return unit_take_rest(unit, &facts, error);
        if (!unit_is_up(&facts) || facts.has_job) {
                unit_take_motion(unit, &facts);
        } else if (unit->state != HELD_UP) {
                unit->state = HELD_UP;
                unit->up_since = clock_now(CLOCK_MONOTONIC);
                unit->problem[0] = '\0';
        }
        return 0;
}

static bool unit_wants_review(const HeldUnit *unit) {
        if (unit->state == HELD_FINISHED || unit->state == HELD_LET_GO)
                return false;
        return unit->has_news || unit_retry_is_due(unit);
}

static int holding_take_signals(Holding *holding, Error *error) {
        int r;
        while ((r = sd_bus_process(holding->bus, NULL)) > 0)
                ;
        return r < 0 ? error_set(error, r, "has lost systemd: %m") : 0;
}

/* Parts come first. If their whole started them, they would not be lull's. */
static int holding_review(Holding *holding, Error *error) {
        bool has_reviewed = true;
        int r = 0;
        while (has_reviewed && r >= 0) {
                has_reviewed = false;
                r = holding_take_signals(holding, error);
                for (size_t i = holding->n_units; i > 0 && r >= 0; i--) {
                        if (!unit_wants_review(&holding->units[i - 1]))
                                continue;
                        has_reviewed = true;
                        r = unit_review(&holding->units[i - 1], error);
                }
        }
        return r;
}

int holding_advance(Holding *holding, Error *error) {
        return holding_persist(holding, holding_review, error);
}

Usec holding_due(const Holding *holding) {
        Usec due = FOREVER;
        for (size_t i = 0; i < holding->n_units && holding->restarts; i++)
                if (holding->units[i].state == HELD_DOWN)
                        due = MIN(due, holding->units[i].retry_at);
        return due;
}

/* 1 if it runs and must go on: it is held, it is not lull's, or it is wanted by one that must go on. */
static int unit_must_stay(const Holding *holding, const char *name, unsigned depth, Error *error) {
        CLEANUP(unit_facts_release) UnitFacts facts = { 0 };
        int r = unit_facts_get(holding->bus, name, &facts, error);
        if (r < 0)
                return r;
        if (unit_is_at_rest(&facts) || (depth > 0 && streq(facts.active, "deactivating")))
                return false;
        Claim claim = claims_read(&holding->claims, name);
        bool is_lulls = depth == 0 ? claim.is_lulls : claim_is_current(&claim, &facts);
        if (!is_lulls || claims_is_held(&holding->claims, name) || depth == WANTED_DEPTH_MAX)
                return true;

        r = unit_starts_by_itself(holding->bus, &facts, error);
        for (size_t i = 0; i < facts.wanted_by.count && r == 0; i++)
                r = unit_must_stay(holding, facts.wanted_by.items[i], depth + 1, error);
        return r;
}

static int unit_stop(HeldUnit *unit, Error *error) {
        Holding *holding = unit->holding;
        int r = manager_call(holding->bus, error, "StopUnit", "ss", unit->name, "replace");
        if (r < 0 && r != -ENOENT)
                return r;
        unit->state = HELD_STOPPING;
        unit->has_news = true;
        return claims_write(&holding->claims, unit->name, &(Claim){ 0 }, error);
}

/* Whether it has nothing to stop, or its stop would take along a part that it has not started. */
static int unit_is_left_alone(const Holding *holding, const char *name, Error *error) {
        CLEANUP(unit_facts_release) UnitFacts facts = { 0 };
        int r = unit_facts_get(holding->bus, name, &facts, error);
        if (r < 0)
                return r;
        if (unit_is_at_rest(&facts))
                return true;
        for (size_t i = 0; i < facts.parts.count && r == 0; i++) {
                CLEANUP(unit_facts_release) UnitFacts part = { 0 };
                if (strings_contain(&facts.wants, facts.parts.items[i]))
                        continue;
                r = unit_facts_get(holding->bus, facts.parts.items[i], &part, error);
                if (r >= 0)
                        r = !unit_is_at_rest(&part) && !strings_contain(&facts.wanted_by, part.id);
        }
        return r;
}

/* Every decision comes before the first stop, which changes what the others would see. */
static int holding_stop_unneeded(Holding *holding, Error *error) {
        int r = holding_take_signals(holding, error);
        if (r < 0)
                return r;
        CLEANUP(closep) int lock = claims_lock(&holding->claims, error);
        if (lock < 0)
                return lock;
        holding_loosen(holding);

        UNITS_FOREACH (unit, holding) {
                r = unit_must_stay(holding, unit->name, 0, error);
                if (r > 0 && unit->whole)
                        unit->whole->state = HELD_LET_GO;
                if (r == 0)
                        r = unit_is_left_alone(holding, unit->name, error);
                if (r < 0)
                        return r;
                if (r > 0)
                        unit->state = HELD_LET_GO;
        }
        UNITS_FOREACH (unit, holding) {
                r = unit->state == HELD_LET_GO ? 0 : unit_stop(unit, error);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int holding_stop_all(Holding *holding, Error *error) {
        CLEANUP(closep) int lock = claims_lock(&holding->claims, error);
        int r = MIN(lock, 0);
        UNITS_FOREACH (unit, holding) {
                closep(&unit->hold);
                if (r >= 0)
                        r = unit_stop(unit, error);
        }
        return r;
}

int holding_let_go(Holding *holding, Error *error) {
        return holding_persist(holding, holding_stop_unneeded, error);
}

int holding_stop(Holding *holding, Error *error) {
        return holding_persist(holding, holding_stop_all, error);
}

/* The call fails for a unit that has no process. */
int holding_kill(Holding *holding, Error *error) {
        UNITS_FOREACH (unit, holding)
                (void) manager_call(holding->bus, error, "KillUnit", "ssi", unit->name, "all", SIGKILL);
        return holding_stop(holding, error);
}

bool holding_is_ready(const Holding *holding) {
        for (size_t i = 0; i < holding->n_units; i++)
                if (holding->units[i].state != HELD_UP && holding->units[i].state != HELD_FINISHED)
                        return false;
        return true;
}

bool holding_is_over(const Holding *holding) {
        for (size_t i = 0; i < holding->n_units; i++)
                if (holding->units[i].state != HELD_LET_GO)
                        return false;
        return true;
}

const HeldUnit *holding_find(const Holding *holding, HeldState state) {
        for (size_t i = 0; i < holding->n_units; i++)
                if (holding->units[i].state == state)
                        return &holding->units[i];
        return NULL;
}
