/* lull history: who has woken a service. It asks the journal, and never the service. */
#include "cli/common/terminal.h"
#include "cli/history/forms.h"
#include "cli/host/paths.h"
#include "cli/service/target.h"
#include "cli/verbs.h"

#define USUAL_SPAN (30 * DAY)

enum {
        OPTION_JSON = OPTION_LONG_ONLY,
        OPTION_SINCE,
        OPTION_USER,
};

static const char help[] =
        "Usage: lull history [NAME] [--since SPAN] [--json]\n\n"
        "Shows how often a service was woken, by whom, how long it slept, and the config lines that\n"
        "would stop crawlers and polls. It reads the journal and wakes nothing. NAME is app unless given.\n\n"
        "  --since SPAN          How far to look back, such as 12h or 1w. Default: 30d\n"
        "  --json                Print an object, with every wake\n"
        "  --user                NAME is a service of your own systemd\n";

static int report_gather(HistoryReport *report, Usec span, bool is_running, Error *error) {
        int r = history_read(&report->history, report->name, report->user, span, is_running, error);
        if (r < 0)
                return r;
        CLEANUP(config_unrefp) Config *config = NULL;
        if (report->history.n_wakes > 0 && config_load_without_roots(report->config_path, &config, error) < 0)
                report_warning("the advice does not know what the config has already:\n%s", error->text);
        r = causes_find(&report->history, config, &report->causes);
        return r < 0 ? error_set(error, r, "%m") : 0;
}

static int show_history(const Target *target, Usec span, bool as_json) {
        CLEANUP(freep) char *config_path = NULL;
        CLEANUP(buffer_release) Buffer out = { 0 };
        bool is_running = false;
        Error error;
        if (target_find_service(target, &is_running, &error) < 0 ||
            service_config_path(target->name, target->user, &config_path, &error) < 0)
                return report_failure("%s", error.text);

        HistoryReport report = { .name = target->name, .config_path = config_path, .user = target->user };
        int r = report_gather(&report, span, is_running, &error);
        if (r >= 0 && as_json)
                history_write_json(&report, &out);
        else if (r >= 0)
                history_write_text(&report, &out);
        history_release(&report.history);
        return r < 0 ? report_failure("%s", error.text) : print_buffer(&out);
}

int verb_history(int argc, char **argv) {
        static const struct option options[] = {
                { "json", no_argument, NULL, OPTION_JSON },
                { "since", required_argument, NULL, OPTION_SINCE },
                { "user", no_argument, NULL, OPTION_USER },
                { "help", no_argument, NULL, 'h' },
                { 0 },
        };
        Target target = { .name = SERVICE_DEFAULT };
        Usec span = USUAL_SPAN;
        bool as_json = false;
        for (int option; (option = option_next(argc, argv, options, help)) != OPTION_END;) {
                if (option == OPTION_WRONG)
                        return EXIT_USAGE;
                if (option == OPTION_SINCE && (parse_span(optarg, &span) < 0 || span == 0))
                        return usage_error(argv[0], "--since %s: expected a span, such as 12h or 1w", optarg);
                as_json |= option == OPTION_JSON;
                target.user |= option == OPTION_USER;
        }
        if (target_take_name(&target, argc, argv, NULL) != 0)
                return EXIT_USAGE;
        return show_history(&target, span, as_json);
}
