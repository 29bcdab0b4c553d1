/* lull doctor: finds the lock that keeps a proxy from a service, and the narrowest way to open it. */
#include "cli/common/options.h"
#include "cli/common/terminal.h"
#include "cli/doctor/checks.h"
#include "cli/verbs.h"

enum {
        OPTION_AS = OPTION_LONG_ONLY,
        OPTION_JSON,
        OPTION_USER,
};

static const struct option options[] = {
        { "as", required_argument, NULL, OPTION_AS },
        { "help", no_argument, NULL, 'h' },
        { "json", no_argument, NULL, OPTION_JSON },
        { "user", no_argument, NULL, OPTION_USER },
        { 0 },
};

static const char help[] =
        "Usage: lull doctor NAME [FLAG]...\n\n"
        "Tells why a proxy gets no answer from a service. It makes one request and changes nothing.\n\n"
        "  --as USER  Who must get through (default: the proxy's user)\n"
        "  --json     Print the findings as JSON\n"
        "  --user     A service of your own systemd\n";

/* Causes come before their consequences, so that the first failure is the one to fix. */
static const struct {
        const char *name;
        void (*run)(Exam *exam);
} checks[] = {
        { "units", check_units },       { "limits", check_limits },
        { "edits", check_edits },       { "placement", check_placement },
        { "folders", check_folders },   { "socket", check_socket },
        { "proxy", check_proxy },       { "config", check_config },
        { "files", check_files },       { "data", check_data },
        { "release", check_release },   { "allowed", check_allowed },
        { "listener", check_listener }, { "selinux", check_labels },
        { "request", check_request },   { "app", check_app },
        { "denials", check_denials },   { "exposure", check_exposure },
        { "network", check_network },   { "site", check_site },
        { "nap", check_nap },
};

static int examine(Exam *exam, const char *client, Error *error) {
        int r = manager_connect(exam->user, &exam->bus, error);
        if (r < 0)
                return r;
        exam->systemctl = exam->user ? "systemctl --user" : "systemctl";
        exam->probe = (ServiceProbe){
                .pool = &exam->pool, .bus = exam->bus, .name = exam->name, .user = exam->user, .fd = -1
        };

        exam->check = checks[0].name;
        if (exam_read_units(exam)) {
                r = exam_choose_client(exam, client, error);
                for (size_t i = 0; i < ELEMENTS(checks) && r >= 0; i++) {
                        exam->check = checks[i].name;
                        checks[i].run(exam);
                }
        }
        if (exam->error.text[0] != '\0')
                return error_set(error, -EIO, "%s", exam->error.text);
        return r < 0 ? r : pool_error(&exam->pool, error);
}

int verb_doctor(int argc, char **argv) {
        CLEANUP(exam_release) Exam exam = { .probe.fd = -1 };
        const char *client = NULL;
        bool json = false;
        for (int option; (option = option_next(argc, argv, options)) != OPTION_END;)
                switch (option) {
                case 'h':
                        (void) fputs(help, stdout);
                        return EXIT_SUCCESS;
                case OPTION_AS:
                        client = optarg;
                        break;
                case OPTION_JSON:
                        json = true;
                        break;
                case OPTION_USER:
                        exam.user = true;
                        break;
                default:
                        return EXIT_USAGE;
                }

        Error error;
        if (optind + 1 != argc)
                return usage_error("doctor", "give the name of one service");
        exam.name = argv[optind];
        if (service_check_name(exam.name, &error) < 0)
                return usage_error("doctor", "%s", error.text);
        if (examine(&exam, client, &error) < 0)
                return report_failure("%s", error.text);

        CLEANUP(buffer_release) Buffer out = { 0 };
        if (json)
                exam_write_json(&exam, &out);
        else
                exam_print(&exam);
        return print_buffer(&out) != EXIT_SUCCESS || exam_first_failure(&exam) ? EXIT_FAILURE : EXIT_SUCCESS;
}
