/* Reads the end of the journal. */
#include "cli/systemd/journal.h"

#include <inttypes.h>
#include <systemd/sd-journal.h>

#include "base/clock.h"
#include "cli/common/terminal.h"

enum {
        LINES_MAX = 8,
        LINE_LENGTH_MAX = 400,
        ENTRIES_MAX = 10000,
};

typedef struct Search {
        const char *matches[2];          /* either will do */
        const char *sender;              /* a further match for the second, or NULL */
        const char *texts[2];            /* both must occur */
        bool (*wants)(const char *line); /* or NULL */
        Usec since;
} Search;

Usec journal_ago(Usec span) {
        Usec now = clock_now(CLOCK_REALTIME);
        return now - MIN(now, span);
}

Usec journal_time_of(Usec monotonic) {
        Usec now = clock_now(CLOCK_REALTIME);
        return now - (clock_now(CLOCK_MONOTONIC) - monotonic);
}

static bool is_recent(sd_journal *journal, Usec since) {
        Usec logged;
        return sd_journal_get_realtime_usec(journal, &logged) >= 0 && logged >= since;
}

static const char *search_backwards(Pool *pool, const Search *search) {
        CLEANUP(sd_journal_closep) sd_journal *journal = NULL;
        if (sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY) < 0 ||
            sd_journal_add_match(journal, search->matches[0], 0) < 0 ||
            sd_journal_add_disjunction(journal) < 0 ||
            sd_journal_add_match(journal, search->matches[1], 0) < 0 ||
            (search->sender && sd_journal_add_match(journal, search->sender, 0) < 0) ||
            sd_journal_seek_tail(journal) < 0)
                return "";

        const char *lines = "";
        for (int n_entries = 0, n_lines = 0; n_entries < ENTRIES_MAX && n_lines < LINES_MAX; n_entries++) {
                const void *field;
                size_t size, skip = strlen("MESSAGE=");
                if (sd_journal_previous(journal) <= 0 || !is_recent(journal, search->since))
                        break;
                if (sd_journal_get_data(journal, "MESSAGE", &field, &size) < 0)
                        continue;
                const char *line = pool_printf(pool, "%.*s", (int) MIN(size - skip, LINE_LENGTH_MAX),
                                               (const char *) field + skip);
                if (strstr(line, search->texts[0]) && strstr(line, search->texts[1]) &&
                    (!search->wants || search->wants(line))) {
                        lines = pool_printf(pool, "\n%s%s", line, lines);
                        n_lines++;
                }
        }
        return lines;
}

/* Any process can write UNIT=, so that counts only if systemd has sent it. */
const char *journal_tail(Pool *pool, const char *unit, bool user, Usec since) {
        const char *scope = user ? "USER_" : "";
        Search search = {
                .matches = { pool_printf(pool, "_SYSTEMD_%sUNIT=%s", scope, unit),
                             pool_printf(pool, "%sUNIT=%s", scope, unit) },
                .sender = user ? pool_printf(pool, "_UID=%u", getuid()) : "_PID=1",
                .texts = { "", "" },
                .since = since,
        };
        return search_backwards(pool, &search);
}

const char *journal_tail_of(Pool *pool, const char *unit, Usec since, bool (*wants)(const char *line)) {
        const char *match = pool_printf(pool, "_SYSTEMD_UNIT=%s", unit);
        Search search = { .matches = { match, match }, .texts = { "", "" }, .wants = wants, .since = since };
        return search_backwards(pool, &search);
}

const char *journal_kernel_tail(Pool *pool, const char *text, const char *other_text, Usec since) {
        Search search = {
                .matches = { "_TRANSPORT=audit", "_TRANSPORT=kernel" },
                .texts = { text, other_text },
                .since = since,
        };
        return search_backwards(pool, &search);
}

int journal_print_process(uint64_t pid, Usec since, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(sd_journal_closep) sd_journal *journal = NULL;
        int r = sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY);
        if (r >= 0)
                r = sd_journal_add_match(journal, pool_printf(&pool, "_PID=%" PRIu64, pid), 0);
        if (r >= 0)
                r = sd_journal_seek_realtime_usec(journal, since);
        while (r >= 0 && (r = sd_journal_next(journal)) > 0) {
                const void *field;
                size_t size;
                if (sd_journal_get_data(journal, "MESSAGE", &field, &size) < 0)
                        continue;
                CLEANUP(freep) char *message = strndup(field, size);
                if (!message)
                        return error_set(error, -ENOMEM, "%m");
                print_lines(stdout, 0, message + strlen("MESSAGE="));
        }
        return r < 0 ? error_set(error, r, "cannot read the journal: %m") : 0;
}

int journal_check_access(bool user, Error *error) {
        CLEANUP(sd_journal_closep) sd_journal *journal = NULL;
        if (sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY | (user ? 0 : SD_JOURNAL_SYSTEM)) >= 0 &&
            sd_journal_next(journal) > 0)
                return 0;
        if (geteuid() == 0)
                return error_set(error, -ENODATA, "the journal is empty; see Storage= in journald.conf(5)");
        return error_set(error, -EACCES,
                         "this user cannot read the journal; %sjoin the group systemd-journal",
                         user ? "" : "use sudo, or ");
}
