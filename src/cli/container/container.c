/* lull container: what the units and the server of a service with --image run. Nobody types it. */
#include "cli/container/container.h"

#include "cli/common/options.h"
#include "cli/common/terminal.h"
#include "cli/host/paths.h"
#include "cli/verbs.h"

enum {
        OPTION_OUTBOUND = OPTION_LONG_ONLY,
        OPTION_SOCKETS,
        OPTION_VOLUME,
};

static const struct option options[] = {
        { "help", no_argument, NULL, 'h' },
        { "outbound", no_argument, NULL, OPTION_OUTBOUND },
        { "sockets", required_argument, NULL, OPTION_SOCKETS },
        { "volume", required_argument, NULL, OPTION_VOLUME },
        { 0 },
};

static const char help[] =
        "Usage: lull container server|command APP RELEASE [WORD]...\n"
        "       lull container keep NAME [--outbound] [--volume PATH]... [--sockets DIR]...\n"
        "       lull container clean-up|make-network NAME\n\n"
        "A service with --image runs these by itself. To run a command in its container, use `lull exec`.\n";

static void settings_release(ContainerSettings *settings) {
        strings_release(&settings->volumes);
        strings_release(&settings->sockets);
}

static int run_step(const char *step, const ContainerSettings *settings) {
        Error error;
        int r;
        if (streq(step, "keep"))
                return keeper_run(settings);
        if (streq(step, "clean-up"))
                r = keeper_clean_up(&error);
        else if (streq(step, "make-network"))
                r = container_network_make(settings->service, &error);
        else
                return usage_error("container", "unknown step %s", step);
        return r < 0 ? report_failure("%s", error.text) : EXIT_SUCCESS;
}

int verb_container(int argc, char **argv) {
        if (argc >= 4 && (streq(argv[1], "server") || streq(argv[1], "command")))
                return stand_in_run(streq(argv[1], "server"), argv[2], argv[3], argv + 4);

        CLEANUP(settings_release) ContainerSettings settings = { 0 };
        for (int option; (option = option_next(argc, argv, options, help)) != OPTION_END;)
                switch (option) {
                case OPTION_OUTBOUND:
                        settings.is_outbound = true;
                        break;
                case OPTION_SOCKETS:
                case OPTION_VOLUME:
                        if (strings_add(option == OPTION_VOLUME ? &settings.volumes : &settings.sockets,
                                        optarg) < 0)
                                return report_failure("out of memory");
                        break;
                default:
                        return EXIT_USAGE;
                }
        if (argc - optind != 2 || !service_name_is_valid(argv[optind + 1]))
                return usage_error("container", "give a step and the name of a service");
        settings.service = argv[optind + 1];
        return run_step(argv[optind], &settings);
}
