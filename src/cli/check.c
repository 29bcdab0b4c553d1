/* lull check: reads a configuration as the server would, and prints it on request. */
#include "cli/common/terminal.h"
#include "cli/host/paths.h"
#include "cli/service/release-link.h"
#include "cli/service/secrets.h"
#include "cli/service/target.h"
#include "cli/systemd/timers.h"
#include "cli/verbs.h"
#include "config/environment-file.h"

static const char help[] =
        "Usage: lull check [NAME | -c FILE] [--print]\n\n"
        "Checks a configuration and its drop-ins, and that its folders and programs exist.\n"
        "It wakes nothing. NAME is app unless given.\n\n"
        "  -c, --config FILE     Check this file\n"
        "  --print               Print the configuration, with every default filled in\n"
        "  --user                NAME is a service of your own systemd\n";

static int check_file(const char *path, bool print) {
        CLEANUP(config_unrefp) Config *config = NULL;
        Error error;
        if (config_check(path, &config, &error) < 0) {
                /* Without a prefix, so that an editor can jump to FILE:LINE. */
                print_lines(stderr, 0, error.text);
                if (release_link_check_made(path, &error) < 0)
                        return report_failure(
                                "%s; the first `lull deploy` makes it, and the paths through it", error.text);
                return EXIT_FAILURE;
        }
        /* A machine without systemd has nothing to ask. */
        if (timers_check(config, &error) == -EINVAL)
                return report_failure("%s: %s", path, error.text);

        CLEANUP(buffer_release) Buffer warnings = { 0 };
        environment_collect_warnings(config, &warnings);
        if (buffer_size(&warnings) > 0)
                print_lines(stderr, 0, buffer_data(&warnings));
        if (config->n_routes == 0)
                report_failure("%s has no [Route], so `lull serve` would answer every request with 404",
                               path);

        CLEANUP(buffer_release) Buffer out = { 0 };
        if (print)
                config_print(config, &out);
        else {
                buffer_append_printable(&out, path, strlen(path));
                buffer_printf(&out, ": ok, %zu route%s and %zu app%s\n", config->n_routes,
                              config->n_routes == 1 ? "" : "s", config->n_apps,
                              config->n_apps == 1 ? "" : "s");
        }
        return print_buffer(&out);
}

int verb_check(int argc, char **argv) {
        static const TargetFlags flags = {
                .path = "config", .path_letter = 'c', .toggle = "print", .help = help
        };
        Target target = { 0 };
        bool print = false;
        int status = target_parse(&target, &print, &flags, argc, argv);
        if (status >= 0)
                return status;

        CLEANUP(freep) char *path = NULL;
        Error error;
        if (!target.path &&
            service_config_path(target.name ? target.name : SERVICE_DEFAULT, target.user, &path, &error) < 0)
                return report_failure("%s", error.text);
        if (target.name && service_refresh_secrets(target.name, target.user, &error) < 0)
                return report_failure("%s", error.text);
        return check_file(target.path ? target.path : path, print);
}
