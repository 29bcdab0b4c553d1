/* Reads the entries of wake-log.h back. The app can write to its unit's journal too, so no field is trusted.
 */
#include "cli/history/wakes.h"

#include <systemd/sd-journal.h>

#include "base/clock.h"
#include "base/value.h"
#include "cli/systemd/journal.h"

/* systemd's own entries on a unit that has ended: well, and with a failure. */
#define UNIT_SUCCESS_ID "7ad2d189f7e94e70a38c781354912448"
#define UNIT_FAILURE_ID "d9b373ed55a64feb8242e02dbe79a49c"
/* journald's own, once it takes a unit's entries again. */
#define DROPPED_ID "a596d6fe7bfa4994828e72309e95d61e"

enum {
        WAKES_MAX = 100000,
        FIELD_MAX = 8 * KIB,
};

typedef struct Reading {
        History *history;
        sd_journal *journal;
        const char *dropped_from; /* the end of journald's message, if that is about this service */
        Buffer field;
        bool has_begun; /* lull's first entry has been seen */
        Activity activity;
        Usec changed_at;
        sd_id128_t boot;
} Reading;

/* Valid until the next call, and "" if the entry has no such field. */
static const char *reading_field(Reading *reading, const char *name) {
        const void *data;
        size_t size, skip = strlen(name) + 1;
        buffer_clear(&reading->field);
        if (sd_journal_get_data(reading->journal, name, &data, &size) >= 0 && size >= skip)
                wake_log_decode((const char *) data + skip, MIN(size - skip, FIELD_MAX), &reading->field);
        return buffer_data(&reading->field);
}

static const char *reading_copy(Reading *reading, const char *name) {
        return pool_adopt(&reading->history->pool, strdup(reading_field(reading, name)));
}

/* The index of the field's value, or `count`. */
static unsigned reading_choice(Reading *reading, const char *name, const char *const *choices,
                               unsigned count) {
        const char *value = reading_field(reading, name);
        unsigned i = 0;
        while (i < count && !streq(value, choices[i]))
                i++;
        return i;
}

/* The clock may have been set back, so no time is counted twice. */
static void reading_advance(Reading *reading, Usec to) {
        History *history = reading->history;
        to = MIN(to, history->until);
        Usec from = MAX(reading->changed_at, history->since);
        if (to > from)
                history->spent[reading->activity] += to - from;
        reading->changed_at = MAX(reading->changed_at, to);
}

/* The time of its last entry from anyone, or 0. */
static Usec boot_find_end(sd_id128_t boot) {
        CLEANUP(sd_journal_closep) sd_journal *journal = NULL;
        char match[sizeof("_BOOT_ID=") - 1 + SD_ID128_STRING_MAX] = "_BOOT_ID=";
        (void) sd_id128_to_string(boot, match + strlen(match));
        Usec end = 0;
        if (sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY) >= 0 &&
            sd_journal_add_match(journal, match, 0) >= 0 && sd_journal_seek_tail(journal) >= 0 &&
            sd_journal_previous(journal) > 0)
                (void) sd_journal_get_realtime_usec(journal, &end);
        return end;
}

/* What was awake when the host went down has left no last word. */
static void reading_enter_boot(Reading *reading, sd_id128_t boot) {
        if (!sd_id128_equal(boot, reading->boot) && reading->activity != ACTIVITY_ASLEEP) {
                reading_advance(reading, boot_find_end(reading->boot));
                reading->activity = ACTIVITY_ASLEEP;
        }
        reading->boot = boot;
}

static int reading_take_wake(Reading *reading, Usec at, Error *error) {
        History *history = reading->history;
        Wake wake = { .kind = reading_choice(reading, "LULL_WAKE", wake_kind_names, WAKE_KINDS) };
        if (at < history->since || wake.kind == WAKE_KINDS ||
            parse_number(reading_field(reading, "LULL_WAKE_USEC"), &wake.took) < 0)
                return 0;
        if (history->n_wakes == WAKES_MAX)
                return error_set(error, -E2BIG, "there are more than %d wakes; give a shorter --since",
                                 WAKES_MAX);

        wake.at = at - MIN(at, wake.took);
        wake.answered = streq(reading_field(reading, "LULL_WAKE_ANSWERED"), "yes");
        wake.wants_page = streq(reading_field(reading, "HTTP_WANTS_PAGE"), "yes");
        wake.app = reading_copy(reading, "LULL_APP");
        wake.from = reading_copy(reading, "HTTP_CLIENT");
        wake.method = reading_copy(reading, "HTTP_METHOD");
        wake.path = reading_copy(reading, "HTTP_PATH");
        wake.agent = reading_copy(reading, "HTTP_USER_AGENT");
        Wake *wakes = reallocarray(history->wakes, history->n_wakes + 1, sizeof(Wake));
        if (!wakes)
                return error_set(error, -ENOMEM, "%m");
        history->wakes = wakes;
        wakes[history->n_wakes++] = wake;
        return 0;
}

static void reading_take_dropped(Reading *reading) {
        const char *from = strrchr(reading_field(reading, "MESSAGE"), ' ');
        uint64_t count = 0;
        Usec at = 0;
        if (from && streq(from, reading->dropped_from) &&
            sd_journal_get_realtime_usec(reading->journal, &at) >= 0 && at >= reading->history->since &&
            parse_number(reading_field(reading, "N_DROPPED"), &count) >= 0)
                reading->history->n_dropped += count;
}

static int reading_take_entry(Reading *reading, Error *error) {
        if (streq(reading_field(reading, "MESSAGE_ID"), DROPPED_ID)) {
                reading_take_dropped(reading);
                return 0;
        }

        static const char *const ids[] = { WAKE_MESSAGE_ID, ACTIVITY_MESSAGE_ID, EARLY_REST_MESSAGE_ID };
        History *history = reading->history;
        Usec at, uptime;
        sd_id128_t boot;
        unsigned id = reading_choice(reading, "MESSAGE_ID", ids, ELEMENTS(ids));
        bool is_own = id < ELEMENTS(ids);
        if (sd_journal_get_realtime_usec(reading->journal, &at) < 0 ||
            sd_journal_get_monotonic_usec(reading->journal, &uptime, &boot) < 0 ||
            (is_own ? !streq(reading_field(reading, "LULL_RECORD"), WAKE_LOG_VERSION) : !reading->has_begun))
                return 0;

        /* Nothing is known of the time before lull's first entry. */
        if (!reading->has_begun)
                history->since = MIN(MAX(history->since, at), history->until);
        reading->has_begun = true;
        reading_enter_boot(reading, boot);
        reading_advance(reading, at);
        if (is_own && streq(ids[id], WAKE_MESSAGE_ID))
                return reading_take_wake(reading, at, error);
        if (is_own && streq(ids[id], EARLY_REST_MESSAGE_ID)) {
                history->early_rests += at >= history->since;
                return 0;
        }

        Activity activity = is_own ? reading_choice(reading, "LULL_ACTIVITY", activity_names, ACTIVITIES)
                                   : ACTIVITY_ASLEEP;
        if (activity < ACTIVITIES)
                reading->activity = activity;
        return 0;
}

/* Adds one alternative, all of whose matches must hold. Two for one field mean either. */
static int journal_add_alternative(sd_journal *journal, const char *const *matches) {
        int r = 0;
        for (; *matches && r >= 0; matches++)
                r = sd_journal_add_match(journal, *matches, 0);
        return r < 0 ? r : sd_journal_add_disjunction(journal);
}

static int journal_select(sd_journal *journal, Pool *pool, const char *name, bool user) {
        const char *scope = user ? "USER_" : "";
        const char *owner = user ? pool_printf(pool, "_UID=%u", getuid()) : NULL;
        const char *own[] = { "MESSAGE_ID=" WAKE_MESSAGE_ID,
                              "MESSAGE_ID=" ACTIVITY_MESSAGE_ID,
                              "MESSAGE_ID=" EARLY_REST_MESSAGE_ID,
                              pool_printf(pool, "_SYSTEMD_%sUNIT=%s.service", scope, name),
                              owner,
                              NULL };
        const char *managers[] = { "MESSAGE_ID=" UNIT_SUCCESS_ID, "MESSAGE_ID=" UNIT_FAILURE_ID,
                                   pool_printf(pool, "%sUNIT=%s.service", scope, name),
                                   user ? owner : "_PID=1", NULL };
        const char *dropped[] = { "MESSAGE_ID=" DROPPED_ID, "_TRANSPORT=driver", NULL };
        int r = journal_add_alternative(journal, own);
        if (r >= 0)
                r = journal_add_alternative(journal, dropped);
        return r < 0 ? r : journal_add_alternative(journal, managers);
}

int history_read(History *history, const char *name, bool user, Usec span, bool is_running, Error *error) {
        CLEANUP(sd_journal_closep) sd_journal *journal = NULL;
        int r = journal_check_access(user, error);
        if (r < 0)
                return r;
        r = sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY);
        if (r >= 0)
                r = journal_select(journal, &history->pool, name, user);
        if (r < 0)
                return error_set(error, r, "cannot open the journal: %m");

        history->until = clock_now(CLOCK_REALTIME);
        history->since = history->until - MIN(history->until, span);
        Reading reading = { .history = history, .journal = journal };
        reading.dropped_from = user ? pool_printf(&history->pool, " user@%u.service", getuid())
                                    : pool_printf(&history->pool, " %s.service", name);
        int found = 0;
        while (r >= 0 && (found = sd_journal_next(journal)) > 0)
                r = reading_take_entry(&reading, error);
        buffer_release(&reading.field);
        if (found < 0)
                return error_set(error, found, "cannot read the journal: %m");

        if (!reading.has_begun)
                history->since = history->until;
        sd_id128_t boot;
        if (sd_id128_get_boot(&boot) >= 0)
                reading_enter_boot(&reading, boot);
        if (!is_running)
                reading.activity = ACTIVITY_ASLEEP;
        reading_advance(&reading, history->until);
        return r < 0 ? r : pool_error(&history->pool, error);
}

void history_release(History *history) {
        pool_release(&history->pool);
        free(history->wakes);
}

double history_wakes_a_day(const History *history) {
        return (double) history->n_wakes * (double) DAY / (double) MAX(history->until - history->since, DAY);
}

size_t history_count(const History *history, WakeKind kind) {
        size_t count = 0;
        for (size_t i = 0; i < history->n_wakes; i++)
                count += history->wakes[i].kind == kind;
        return count;
}

static int compare_spans(const void *a, const void *b) {
        return (*(const Usec *) a > *(const Usec *) b) - (*(const Usec *) a < *(const Usec *) b);
}

Usec history_median(const History *history, WakeKind kind) {
        CLEANUP(freep) Usec *spans = calloc(history->n_wakes + 1, sizeof(Usec));
        size_t count = 0;
        for (size_t i = 0; spans && i < history->n_wakes; i++)
                if (history->wakes[i].kind == kind && history->wakes[i].answered)
                        spans[count++] = history->wakes[i].took;
        if (count == 0)
                return FOREVER;
        qsort(spans, count, sizeof(Usec), compare_spans);
        return spans[count / 2];
}
