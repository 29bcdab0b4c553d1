/* lull new: makes a confined, socket-activated service for an app. */
#include "base/value.h"
#include "cli/new/plan.h"
#include "cli/new/templates.h"
#include "cli/selinux.h"
#include "cli/terminal.h"
#include "cli/verbs.h"

#define DEFAULT_IDLE (300 * SECOND)

enum {
        OPTION_ACCOUNT = OPTION_LONG_ONLY,
        OPTION_DOMAIN,
        OPTION_DRY_RUN,
        OPTION_FORCE,
        OPTION_IDLE,
        OPTION_NETWORK,
        OPTION_NOW,
        OPTION_PROXY,
        OPTION_PROXY_GROUP,
        OPTION_ROOT,
        OPTION_USER,
        OPTION_WRITABLE,

        GO_ON = -1, /* in place of an exit status */
};

static const struct option options[] = {
        { "account", required_argument, NULL, OPTION_ACCOUNT },
        { "domain", required_argument, NULL, OPTION_DOMAIN },
        { "dry-run", no_argument, NULL, OPTION_DRY_RUN },
        { "force", no_argument, NULL, OPTION_FORCE },
        { "help", no_argument, NULL, 'h' },
        { "idle", required_argument, NULL, OPTION_IDLE },
        { "network", required_argument, NULL, OPTION_NETWORK },
        { "now", no_argument, NULL, OPTION_NOW },
        { "proxy", required_argument, NULL, OPTION_PROXY },
        { "proxy-group", required_argument, NULL, OPTION_PROXY_GROUP },
        { "root", required_argument, NULL, OPTION_ROOT },
        { "user", no_argument, NULL, OPTION_USER },
        { "writable", required_argument, NULL, OPTION_WRITABLE },
        SHORTHAND_OPTIONS,
        { 0 },
};

static const char help[] =
        "Usage: lull new NAME [FLAG]... APP\n\n"
        "Writes the units and the config of a sandboxed service, and prints the lines for its proxy.\n\n"
        "  --now                 Enable it, and prove it with one request\n"
        "  --proxy KIND          Print the lines for nginx (default), apache or caddy\n"
        "  --domain HOST         The site's name in those lines (default: NAME.localhost)\n"
        "  --proxy-group GROUP   Who may connect (default: the proxy's group)\n"
        "  --account USER        Run as this user (default: an account of its own)\n"
        "  --network HOW         none (default), or outbound to let the app call out\n"
        "  --writable DIR        A folder that the app may change; may be repeated\n"
        "  --idle SPAN           Sleep after this long without a request (default: 5min)\n"
        "  --user                Make it a service of your own systemd, without root\n"
        "  --root DIR            Write below DIR, for an image, and leave systemd alone\n"
        "  --dry-run             Print the files instead of writing them\n"
        "  --force               Replace the files of an earlier `lull new`\n\n" SHORTHAND_HELP;

static int take_checked_option(Plan *plan, int option, const char *value) {
        switch (option) {
        case OPTION_DOMAIN:
                plan->domain = value;
                return domain_is_valid(value)
                               ? GO_ON
                               : usage_error("new", "--domain takes a host name, not \"%s\"", value);
        case OPTION_IDLE:
                if (parse_span(value, &plan->idle) < 0 || plan->idle == 0)
                        return usage_error("new",
                                           "--idle takes a span such as 30s, 5min or infinity, not \"%s\"",
                                           value);
                return GO_ON;
        case OPTION_NETWORK:
                plan->outbound = streq(value, "outbound");
                if (!plan->outbound && !streq(value, "none"))
                        return usage_error("new", "--network takes none or outbound, not \"%s\"", value);
                return GO_ON;
        case OPTION_PROXY:
                plan->proxy = proxy_find(value);
                return plan->proxy ? GO_ON
                                   : usage_error("new", "--proxy takes nginx, apache or caddy, not \"%s\"",
                                                 value);
        case OPTION_WRITABLE:
                if (value[0] == '\0')
                        return usage_error("new", "--writable takes a folder; write . for this one");
                return strings_add(&plan->writable, value) < 0 ? report_failure("out of memory") : GO_ON;
        default:
                return shorthand_take_option(&plan->app, option, value) ? GO_ON : EXIT_USAGE;
        }
}

static int take_option(Plan *plan, int option, const char *value) {
        switch (option) {
        case 'h':
                (void) fputs(help, stdout);
                return EXIT_SUCCESS;
        case OPTION_ACCOUNT:
                plan->account = value;
                return GO_ON;
        case OPTION_DRY_RUN:
                plan->dry_run = true;
                return GO_ON;
        case OPTION_FORCE:
                plan->force = true;
                return GO_ON;
        case OPTION_NOW:
                plan->now = true;
                return GO_ON;
        case OPTION_PROXY_GROUP:
                plan->proxy_group = value;
                return GO_ON;
        case OPTION_ROOT:
                plan->layout.root = value;
                return GO_ON;
        case OPTION_USER:
                plan->layout.user = true;
                return GO_ON;
        default:
                return take_checked_option(plan, option, value);
        }
}

static int parse_arguments(Plan *plan, int argc, char **argv) {
        argc = shorthand_take_command(&plan->app, argc, argv);
        for (int option; (option = option_next(argc, argv, options)) != OPTION_END;) {
                int status = take_option(plan, option, optarg);
                if (status != GO_ON)
                        return status;
        }

        Error error;
        if (optind == argc)
                return usage_error("new", "give the service a name");
        if (optind + 1 < argc)
                return usage_error("new", "unexpected %s; the app's command goes after --", argv[optind + 1]);
        plan->layout.name = argv[optind];
        if (service_check_name(plan->layout.name, &error) < 0 || shorthand_check(&plan->app, &error) < 0)
                return usage_error("new", "%s", error.text);
        if (plan->now && plan->layout.root)
                return usage_error("new", "--now cannot start a service below --root");
        if (plan->layout.user && (plan->account || plan->writable.count > 0))
                return usage_error(
                        "new",
                        "with --user the app runs as you and may write where you may; drop --account and --writable");
        return GO_ON;
}

/* All but the proxy's lines is a comment, so that the output can go straight into the proxy's folder. */
static void add_comment(Buffer *out, const char *text, const char *foreign_text) {
        buffer_printf(out, "# %s", text);
        buffer_append_printable(out, foreign_text, strlen(foreign_text));
        buffer_append_char(out, '\n');
}

static void describe_files(const Plan *plan, Buffer *out) {
        for (const BatchFile *file = plan->files; file < plan->files + plan->n_files; file++)
                if (plan->dry_run) {
                        add_comment(out, "---- Would write ", file->path);
                        buffer_printf(out, "%s\n", file->text);
                } else
                        add_comment(out, file->changed ? "Wrote " : "Unchanged: ", file->path);
}

static void describe_next_step(Plan *plan, bool existed, Buffer *out) {
        const Layout *layout = &plan->layout;
        if (plan->selinux && layout->root)
                buffer_printf(out, "# On that system, first run: " SELINUX_LOADER " --install %s\n",
                              selinux_module(layout->name).name);
        buffer_printf(out, "# To start it: systemctl%s enable --now %s.socket\n", layout_scope_flag(layout),
                      layout->name);
        if (existed)
                buffer_printf(out, "# If it is running: systemctl%s restart %s.%s\n",
                              layout_scope_flag(layout), layout->name,
                              plan->files[FILE_SOCKET_UNIT].changed ? "socket" : "service");
}

static int install(Plan *plan, sd_bus *bus, Buffer *out, Error *error) {
        const Layout *layout = &plan->layout;
        bool existed = layout_has_units(layout);
        int r = batch_write(&plan->pool, plan->files, plan->n_files, plan->force, error);
        if (r == -EACCES && !layout->user && !layout->root)
                return error_set(error, r, "%s\nUse sudo, or --user for a service of your own.", error->text);
        if (r < 0)
                return r;
        describe_files(plan, out);

        const char *outcome = NULL;
        if (plan->selinux && !layout->root)
                r = selinux_load(layout->name, error);
        if (r >= 0 && bus)
                r = plan->now ? plan_activate(plan, bus, &outcome, error)
                              : manager_call(bus, error, "Reload", "");
        if (r < 0)
                return error_set(
                        error, r,
                        "%s\nThe files stay. After a fix, ask `lull doctor%s %s` or repeat this with --force; `lull remove` undoes it.",
                        error->text, layout_scope_flag(layout), layout->name);
        if (outcome)
                add_comment(out, outcome, "");
        else
                describe_next_step(plan, existed, out);
        return 0;
}

static int carry_out(Plan *plan, Buffer *out, Error *error) {
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        int r = plan_resolve(plan, error);
        if (r >= 0)
                r = plan_render(plan, error);
        if (r < 0)
                return r;

        /* Files can be written without systemd, as in an image that is being built. */
        r = plan->layout.root ? 0 : manager_connect(plan->layout.user, &bus, error);
        if (r < 0 && plan->now && !plan->dry_run)
                return r;
        r = plan_claim(plan, bus, error);
        if (r < 0)
                return r;

        plan_advise(plan);
        if (!plan->dry_run)
                return install(plan, bus, out, error);
        describe_files(plan, out);
        return 0;
}

int verb_new(int argc, char **argv) {
        CLEANUP(plan_release)
        Plan plan = { .layout.pool = &plan.pool, .proxy = proxy_find("nginx"), .idle = DEFAULT_IDLE };
        int status = parse_arguments(&plan, argc, argv);
        if (status != GO_ON)
                return status;

        Error error;
        CLEANUP(buffer_release) Buffer out = { 0 };
        int r = carry_out(&plan, &out, &error);

        /* Files that stay need their proxy, even if the first request failed. */
        if (buffer_size(&out) > 0) {
                buffer_append_text(&out, "#\n");
                proxy_write_snippet(plan.proxy, &plan.layout, plan.domain, &out);
        }
        if (r >= 0)
                r = pool_error(&plan.pool, &error);
        status = print_buffer(&out);
        (void) fflush(stdout);
        return r < 0 ? report_failure("%s", error.text) : status;
}
