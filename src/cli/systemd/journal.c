/* Reads the end of the journal. */
#include "cli/systemd/journal.h"

#include <systemd/sd-journal.h>

#include "base/clock.h"

enum {
        LINES_MAX = 8,
        LINE_LENGTH_MAX = 400,
        ENTRIES_MAX = 10000,
};

typedef struct Search {
        const char *matches[2]; /* either will do */
        const char *texts[2];   /* both must occur */
        Usec span;
} Search;

static bool is_recent(sd_journal *journal, Usec span) {
        Usec logged;
        return sd_journal_get_realtime_usec(journal, &logged) >= 0 &&
               usec_add(logged, span) >= clock_now(CLOCK_REALTIME);
}

static const char *search_backwards(Pool *pool, const Search *search) {
        CLEANUP(sd_journal_closep) sd_journal *journal = NULL;
        if (sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY) < 0 ||
            sd_journal_add_match(journal, search->matches[0], 0) < 0 ||
            sd_journal_add_disjunction(journal) < 0 ||
            sd_journal_add_match(journal, search->matches[1], 0) < 0 || sd_journal_seek_tail(journal) < 0)
                return "";

        const char *lines = "";
        for (int n_entries = 0, n_lines = 0; n_entries < ENTRIES_MAX && n_lines < LINES_MAX; n_entries++) {
                const void *field;
                size_t size, skip = strlen("MESSAGE=");
                if (sd_journal_previous(journal) <= 0 || !is_recent(journal, search->span))
                        break;
                if (sd_journal_get_data(journal, "MESSAGE", &field, &size) < 0)
                        continue;
                const char *line = pool_printf(pool, "%.*s", (int) MIN(size - skip, LINE_LENGTH_MAX),
                                               (const char *) field + skip);
                if (strstr(line, search->texts[0]) && strstr(line, search->texts[1])) {
                        lines = pool_printf(pool, "\n%s%s", line, lines);
                        n_lines++;
                }
        }
        return lines;
}

const char *journal_tail(Pool *pool, const char *unit, bool user, Usec span) {
        const char *scope = user ? "USER_" : "";
        Search search = {
                .matches = { pool_printf(pool, "_SYSTEMD_%sUNIT=%s", scope, unit),
                             pool_printf(pool, "%sUNIT=%s", scope, unit) },
                .texts = { "", "" },
                .span = span,
        };
        return search_backwards(pool, &search);
}

const char *journal_kernel_tail(Pool *pool, const char *text, const char *other_text, Usec span) {
        Search search = {
                .matches = { "_TRANSPORT=audit", "_TRANSPORT=kernel" },
                .texts = { text, other_text },
                .span = span,
        };
        return search_backwards(pool, &search);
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
