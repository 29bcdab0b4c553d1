/* lull close-ports: what a unit with the host's network runs first, as root. */
#include <stdio.h>

#include "cli/common/options.h"
#include "cli/common/terminal.h"
#include "cli/host/cgroups.h"
#include "cli/host/paths.h"
#include "cli/host/ports.h"
#include "cli/verbs.h"

static const char help[] = "Usage: lull close-ports NAME\n\n"
                           "For the ExecStartPre= of a unit, as root: lets only the service NAME reach the\n"
                           "ports that this unit will open.\n";

int verb_close_ports(int argc, char **argv) {
        if (argc == 2 && (streq(argv[1], "--help") || streq(argv[1], "-h"))) {
                (void) fputs(help, stdout);
                return EXIT_SUCCESS;
        }
        if (argc != 2 || !service_name_is_valid(argv[1]))
                return usage_error("close-ports", "give the name of a service");

        const char *name = argv[1];
        Error error;
        CLEANUP(closep) int cgroup = cgroup_open_own_unit(name, &error);
        int r = cgroup < 0 ? cgroup : ports_close(cgroup, name, &error);
        if (r == -EOPNOTSUPP)
                report_warning("a port of %s would be open to others, because %s", name, error.text);
        else if (r < 0)
                return report_failure("cannot close the ports of %s: %s", name, error.text);
        return EXIT_SUCCESS;
}
