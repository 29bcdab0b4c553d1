/* lull logs: the journal of all of a service's units as one stream, printed by journalctl.
 *
 * Entries are chosen by the name of their unit, which journald vouches for. A tag in a field of its own would
 * not do: any process can write any such field. */
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <systemd/sd-journal.h>

#include "base/clock.h"
#include "cli/common/terminal.h"
#include "cli/common/tool.h"
#include "cli/host/paths.h"
#include "cli/service/installed.h"
#include "cli/service/target.h"
#include "cli/systemd/journal.h"
#include "cli/verbs.h"

/* While following, entries gather this long, so that a busy service does not start a journalctl for each. */
#define BATCH_INTERVAL (100 * MSEC)

enum {
        BATCH_ENTRIES_MAX = 10000,
        BATCH_UNITS_MAX = 100,
        FOLLOW_LINES = 10,

        OPTION_SINCE = OPTION_LONG_ONLY,
        OPTION_USER,
};

/* What follows "NAME." in the names of a service's units. No NAME has a dot, so these match no other
 * service's. A bare "*" would take in system.slice for a service called system, or app.slice for app. */
static const char *const unit_endings[] = {
        "service",          "socket",          "env.*",           "job.*",
        "exec.*",           "build[.@]*",      "container[-.@]*", "lease[.@]*",
        "readable.service", "restore.service", "gate.service",    "*.gate.service",
};

/* The ways in which an entry names its unit, as in `journalctl --unit`. Any process can write a field without
 * a leading underscore, so those count only from the right sender. */
typedef struct UnitField {
        const char *name;
        const char *sender; /* a further match, or NULL */
} UnitField;

static const UnitField system_fields[] = {
        { "_SYSTEMD_UNIT", NULL },
        { "UNIT", "_PID=1" },
        { "COREDUMP_UNIT", "_UID=0" },
        { "OBJECT_SYSTEMD_UNIT", "_UID=0" },
        { 0 },
};

static const UnitField user_fields[] = {
        { "_SYSTEMD_USER_UNIT", NULL },
        { "USER_UNIT", NULL },
        { "COREDUMP_USER_UNIT", NULL },
        { 0 },
};

static const char help[] =
        "Usage: lull logs [NAME] [-f] [-n N] [--since TIME]\n\n"
        "Shows the journal of a service as one stream: lull, the app, its workers, jobs, builds and container,\n"
        "and its runs of `lull exec`. It wakes nothing. NAME is app unless given.\n\n"
        "  -f, --follow          Keep printing new entries\n"
        "  -n, --lines N         Only the last N entries. Default: all, or 10 with -f\n"
        "  --since TIME          A span such as 2h, or a time such as today, 14:30 or 2026-03-01\n"
        "  --user                NAME is a service of your own systemd\n";

typedef struct Logs {
        Target target;
        bool follow;
        const char *lines, *since; /* flags for journalctl, or NULL */
        const char *app_unit;      /* of --unit, or NULL */
        Pool pool;
} Logs;

/* A command line in the making. */
typedef struct Words {
        Strings strings;
        bool failed;
} Words;

static void words_release(Words *words) {
        strings_release(&words->strings);
}

static void words_add(Words *words, const char *word) {
        if (word && strings_add(&words->strings, word) < 0)
                words->failed = true;
}

static int words_run(const Words *words, Buffer *output, Error *error) {
        if (words->failed)
                return error_set(error, -ENOMEM, "%m");
        return tool_run((const char *const *) words->strings.items, output, error);
}

/* True also for a service that has been removed. */
static bool journal_knows_service(const Target *target) {
        CLEANUP(sd_journal_closep) sd_journal *journal = NULL;
        char match[sizeof("USER_UNIT=.socket") + SERVICE_NAME_MAX];
        snprintf(match, sizeof(match), "%s=%s.socket", target->user ? "USER_UNIT" : "UNIT", target->name);
        return sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY) >= 0 &&
               sd_journal_add_match(journal, match, 0) >= 0 && sd_journal_next(journal) > 0;
}

static const char *find_app_unit(Logs *logs) {
        Layout layout = { .pool = &logs->pool, .name = logs->target.name, .user = logs->target.user };
        CLEANUP(plan_release) Plan plan = plan_init(&layout);
        Error not_from_new;
        if (layout_resolve(&layout, &not_from_new) < 0 || plan_load(&plan, &not_from_new) < 0 ||
            !plan_flag(&plan, FLAG_UNIT))
                return NULL;
        return pool_printf(&logs->pool, "%s", plan_flag(&plan, FLAG_UNIT));
}

/* The past. */

static void add_units(Logs *logs, Words *command) {
        const char *flag = logs->target.user ? "--user-unit" : "--unit";
        for (size_t i = 0; i < ELEMENTS(unit_endings); i++)
                words_add(command,
                          pool_printf(&logs->pool, "%s=%s.%s", flag, logs->target.name, unit_endings[i]));
        if (logs->app_unit)
                words_add(command, pool_printf(&logs->pool, "%s=%s", flag, logs->app_unit));
        command->failed |= logs->pool.failed;
}

/* Given both --since and --lines, the journalctl of systemd 252 prints the first entries and not the last. So
 * this keeps only the flag that leaves fewer. */
static int keep_narrower_limit(Logs *logs, uint64_t lines, Error *error) {
        CLEANUP(words_release) Words command = { 0 };
        CLEANUP(buffer_release) Buffer output = { 0 };
        words_add(&command, "/bin/sh");
        words_add(&command, "-c");
        words_add(&command,
                  "journalctl --quiet --output=cat --output-fields=_BOOT_ID \"$@\" 2>/dev/null | wc -l");
        words_add(&command, "sh");
        words_add(&command, logs->since);
        words_add(&command, logs->lines);
        add_units(logs, &command);
        int r = words_run(&command, &output, error);
        if (r < 0)
                return r;

        if (strtoull(buffer_data(&output), NULL, 10) < lines)
                logs->lines = NULL;
        else
                logs->since = NULL;
        return 0;
}

static void describe_past(Logs *logs, Words *command) {
        words_add(command, "journalctl");
        words_add(command, "--quiet");
        words_add(command, logs->since);
        words_add(command, logs->lines);
        add_units(logs, command);
}

static int show_past(Logs *logs, Error *error) {
        CLEANUP(words_release) Words command = { 0 };
        describe_past(logs, &command);
        if (command.failed)
                return error_set(error, -ENOMEM, "%m");
        execvp(command.strings.items[0], command.strings.items);
        return error_set(error, negative_errno(), "cannot run journalctl: %m");
}

/* Following. `journalctl --follow` expands patterns only as it starts, so it would miss each later
 * `lull exec` and a job's first run. Instead lull watches the journal, and has journalctl print each batch of
 * new entries by their exact matches. */

typedef struct Batch {
        char *cursor; /* of the first entry */
        size_t n_entries;
        Strings units; /* the FIELD=UNIT among the matches */
        Words matches;
} Batch;

static void batch_release(Batch *batch) {
        free(batch->cursor);
        strings_release(&batch->units);
        words_release(&batch->matches);
}

/* Copies the entry's FIELD=VALUE. False if it has none that could be a unit's name. */
static bool entry_get(sd_journal *journal, const char *field, char text[static PATH_MAX]) {
        const void *data;
        size_t size;
        if (sd_journal_get_data(journal, field, &data, &size) < 0 || size >= PATH_MAX ||
            memchr(data, '\0', size))
                return false;
        memcpy(text, data, size);
        text[size] = '\0';
        return true;
}

static bool entry_has(sd_journal *journal, const char *match) {
        char field[32], text[PATH_MAX];
        snprintf(field, sizeof(field), "%.*s", (int) strcspn(match, "="), match);
        return entry_get(journal, field, text) && streq(text, match);
}

static bool is_unit_of(const char *unit, const Logs *logs) {
        if (logs->app_unit && streq(unit, logs->app_unit))
                return true;
        const char *rest = after_prefix(unit, logs->target.name);
        for (size_t i = 0; rest && rest[0] == '.' && i < ELEMENTS(unit_endings); i++)
                if (fnmatch(unit_endings[i], rest + 1, 0) == 0)
                        return true;
        return false;
}

static void batch_add_match(Batch *batch, const char *unit, const char *sender) {
        if (strings_contain(&batch->units, unit))
                return;
        if (batch->units.count > 0)
                words_add(&batch->matches, "+");
        words_add(&batch->matches, unit);
        words_add(&batch->matches, sender);
        batch->matches.failed |= strings_add(&batch->units, unit) < 0;
}

static int batch_take_entry(Batch *batch, sd_journal *journal, const Logs *logs) {
        const Target *target = &logs->target;
        char owner[32], unit[PATH_MAX];
        snprintf(owner, sizeof(owner), "_UID=%u", getuid());
        for (const UnitField *field = target->user ? user_fields : system_fields; field->name; field++) {
                const char *sender = target->user ? owner : field->sender;
                if (!entry_get(journal, field->name, unit) ||
                    !is_unit_of(unit + strlen(field->name) + 1, logs) ||
                    (sender && !entry_has(journal, sender)))
                        continue;
                batch_add_match(batch, unit, sender);
                batch->n_entries++;
                return batch->cursor ? 0 : sd_journal_get_cursor(journal, &batch->cursor);
        }
        return 0;
}

/* Takes the entries that are new, from `since` on. Returns 1 if the batch is full, else 0 or an error. */
static int batch_fill(Batch *batch, sd_journal *journal, const Logs *logs, Usec since) {
        while (batch->n_entries < BATCH_ENTRIES_MAX && batch->units.count < BATCH_UNITS_MAX) {
                int r = sd_journal_next(journal);
                if (r <= 0)
                        return r;

                Usec logged = 0;
                if (sd_journal_get_realtime_usec(journal, &logged) < 0 || logged < since)
                        continue;
                r = batch_take_entry(batch, journal, logs);
                if (r < 0)
                        return r;
        }
        return 1;
}

/* Returns journalctl's exit status, or an error. */
static int batch_print(const Batch *batch, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(words_release) Words command = { 0 };
        words_add(&command, "journalctl");
        words_add(&command, "--quiet");
        words_add(&command, "--no-pager");
        words_add(&command, pool_printf(&pool, "--cursor=%s", batch->cursor));
        words_add(&command, pool_printf(&pool, "--lines=%zu", batch->n_entries));
        for (size_t i = 0; i < batch->matches.strings.count; i++)
                words_add(&command, batch->matches.strings.items[i]);
        command.failed |= pool.failed || batch->matches.failed;
        return words_run(&command, NULL, error);
}

/* As at the end of `lull logs -f | head`. */
static bool reader_has_left(void) {
        struct pollfd output = { .fd = STDOUT_FILENO };
        return poll(&output, 1, 0) > 0;
}

static int wait_for_entries(sd_journal *journal) {
        int events = sd_journal_get_events(journal);
        if (events < 0)
                return events;
        struct pollfd entries[] = {
                { .fd = sd_journal_get_fd(journal), .events = (short) events },
                { .fd = STDOUT_FILENO },
        };
        if (poll(entries, ELEMENTS(entries), -1) < 0 && errno != EINTR)
                return negative_errno();
        usleep(BATCH_INTERVAL);
        return sd_journal_process(journal);
}

/* Returns the status to exit with, or an error. */
static int follow(Logs *logs, Error *error) {
        /* The descriptor is made before anything is read, so that no change goes unnoticed. */
        CLEANUP(sd_journal_closep) sd_journal *journal = NULL;
        int r = sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY);
        if (r >= 0)
                r = sd_journal_get_fd(journal);
        if (r >= 0)
                r = sd_journal_seek_tail(journal);
        if (r >= 0)
                r = sd_journal_previous(journal);
        if (r < 0)
                return error_set(error, r, "cannot open the journal: %m");

        Usec present = clock_now(CLOCK_REALTIME);
        CLEANUP(words_release) Words past = { 0 };
        describe_past(logs, &past);
        words_add(&past, "--no-pager");
        words_add(&past, pool_printf(&logs->pool, "--until=@%" PRIu64 ".%06" PRIu64, present / SECOND,
                                     present % SECOND));
        int status = words_run(&past, NULL, error);

        Usec since = present + 1;
        while (status == 0 && !reader_has_left()) {
                CLEANUP(batch_release) Batch batch = { 0 };
                r = batch_fill(&batch, journal, logs, since);
                since = 0; /* the clock may be set back */
                if (r >= 0 && batch.n_entries > 0)
                        status = batch_print(&batch, error);
                if (r == 0 && status == 0)
                        r = wait_for_entries(journal);
                if (r < 0)
                        return error_set(error, r, "cannot read the journal: %m");
        }
        return reader_has_left() ? EXIT_SUCCESS : status;
}

/* The command line. */

/* A span is one back from now, as in `lull history`. Anything else is for journalctl to read. */
static const char *since_flag(Pool *pool, const char *time) {
        Usec span;
        if (parse_span(time, &span) < 0)
                return pool_printf(pool, "--since=%s", time);
        Usec since = journal_ago(span);
        return pool_printf(pool, "--since=@%" PRIu64 ".%06" PRIu64, since / SECOND, since % SECOND);
}

static int run(Logs *logs, int argc, char **argv) {
        static const struct option options[] = {
                { "follow", no_argument, NULL, 'f' },
                { "lines", required_argument, NULL, 'n' },
                { "since", required_argument, NULL, OPTION_SINCE },
                { "user", no_argument, NULL, OPTION_USER },
                { "help", no_argument, NULL, 'h' },
                { 0 },
        };
        uint64_t lines = FOLLOW_LINES;
        bool has_lines = false;
        for (int option; (option = option_next(argc, argv, options, help)) != OPTION_END;)
                switch (option) {
                case 'f':
                        logs->follow = true;
                        break;
                case 'n':
                        if (parse_number(optarg, &lines) < 0 || lines > INT_MAX)
                                return usage_error(argv[0], "-n takes a number of entries, not \"%s\"",
                                                   optarg);
                        has_lines = true;
                        break;
                case OPTION_SINCE:
                        logs->since = since_flag(&logs->pool, optarg);
                        break;
                case OPTION_USER:
                        logs->target.user = true;
                        break;
                default:
                        return EXIT_USAGE;
                }
        if (target_take_name(&logs->target, argc, argv, NULL) != 0)
                return EXIT_USAGE;
        if (has_lines || (logs->follow && !logs->since))
                logs->lines = pool_printf(&logs->pool, "--lines=%" PRIu64, lines);

        Error error;
        logs->app_unit = find_app_unit(logs);
        int r = journal_knows_service(&logs->target) ? 0 : target_find_service(&logs->target, NULL, &error);
        if (r >= 0)
                r = journal_check_access(logs->target.user, &error);
        if (r >= 0 && logs->lines && logs->since && lines > 0)
                r = keep_narrower_limit(logs, lines, &error);
        if (r >= 0)
                r = logs->follow ? follow(logs, &error) : show_past(logs, &error);
        return r < 0 ? report_failure("%s", error.text) : r;
}

int verb_logs(int argc, char **argv) {
        Logs logs = { .target.name = SERVICE_DEFAULT };
        int status = run(&logs, argc, argv);
        pool_release(&logs.pool);
        return status;
}
