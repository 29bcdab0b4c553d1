/* lull proxy: prints the proxy's part of a service again. */
#include "cli/common/terminal.h"
#include "cli/service/installed.h"
#include "cli/verbs.h"

static const char help[] = "Usage: lull proxy NAME [FLAG]...\n\n"
                           "Prints the lines that put a proxy in front of a service, as `lull new` did.\n"
                           "`lull set` changes the proxy and the domains.\n\n"
                           "  --user      A service of your own systemd\n"
                           "  --root DIR  Read the service below DIR\n";

int verb_proxy(int argc, char **argv) {
        CLEANUP(pool_release) Pool pool = { 0 };
        Layout layout = { .pool = &pool };
        int status = layout_parse_arguments(&layout, help, argc, argv);
        if (status >= 0)
                return status;

        CLEANUP(plan_release) Plan plan = plan_init(&layout);
        Error error;
        if (layout_resolve(&layout, &error) < 0 || plan_load(&plan, &error) < 0)
                return report_failure("%s", error.text);
        if (plan.format == 1)
                report_warning("an earlier version made %s, and kept no record of its --domain and --proxy.\n"
                               "Give them again with `lull set`.",
                               layout.name);

        CLEANUP(buffer_release) Buffer out = { 0 };
        plan_write_snippet(&plan, &out);
        if (pool_error(&pool, &error) < 0)
                return report_failure("%s", error.text);
        return plan_snippet(&plan)
                       ? print_buffer(&out)
                       : report_failure("%s is closed to proxies\n%s", layout.name, buffer_data(&out));
}
