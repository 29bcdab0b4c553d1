/* lull set: changes some flags of a service, keeps the rest, and undoes a change that does not serve. */
#include <signal.h>

#include "cli/common/terminal.h"
#include "cli/common/tool.h"
#include "cli/service/activate.h"
#include "cli/service/advice.h"
#include "cli/service/arguments.h"
#include "cli/service/installed.h"
#include "cli/service/leases.h"
#include "cli/service/verify.h"
#include "cli/verbs.h"
#include "records/records.h"

static const char help[] =
        "Usage: lull set NAME [FLAG]... [APP]\n\n"
        "Changes flags of `lull new`, and keeps the others and your own edits. If the service then does not\n"
        "serve, the change is undone. A flag that may be repeated adds to its list, except for --domain.\n"
        "Even without a flag it chooses a site's server again, and renews the units and the paths in them.\n\n"
        "  --unset FLAG[=VALUE]  Take a flag away, or one of its values; may be repeated\n"
        "  --now                 Also enable and start a service that is stopped\n"
        "  --user                NAME is a service of your own systemd\n"
        "  --root DIR            Change the files below DIR, and leave systemd alone\n"
        "  --dry-run             Print the files instead of writing them\n";

static volatile sig_atomic_t interrupted;

static void note_interruption(int number) {
        interrupted = true;
}

static bool was_interrupted(void) {
        return interrupted;
}

/* Ctrl-C, or a terminal or pipe that goes away, must not leave a change that was never proved. */
static void handle_interruptions(void (*handler)(int number)) {
        static const int numbers[] = { SIGHUP, SIGINT, SIGPIPE, SIGTERM };
        for (size_t i = 0; i < ELEMENTS(numbers); i++)
                if (!signal_is_ignored(numbers[i]))
                        (void) sigaction(numbers[i], &(struct sigaction){ .sa_handler = handler }, NULL);
}

/* Returns -EDOM for wrong usage. */
static int change_flags(ServiceArguments *arguments, Plan *plan, Error *error) {
        Flags *typed = &arguments->flags;
        for (size_t i = 0; i < arguments->unset.count; i++)
                if (flags_unset(&plan->flags, arguments->unset.items[i], error) < 0)
                        return -EDOM;
        int r = flags_verify(typed, plan->layout, &plan->flags, error);
        if (r < 0)
                return r;
        flags_update(&plan->flags, typed);
        if (flags_check(&plan->flags, plan->layout->user, error) < 0)
                return -EDOM;
        if (flag_value(typed, FLAG_IDLE) && !flag_value(typed, FLAG_ALWAYS_ON) && !plan_flag(plan, FLAG_IDLE))
                return error_set(
                        error, -EDOM,
                        "--idle has no effect on a service that is --always-on; add --unset always-on");
        if (flags_app(&plan->flags) == FLAG_COMMAND && !plan_flag(plan, FLAG_CHDIR))
                flags_put(&plan->flags, FLAG_CHDIR, plan->layout->state_folder);
        return plan_decide(plan, error);
}

static int undo(Activation *activation, int failure, Error *error) {
        Installation *installation = activation->installation;
        const Layout *layout = installation->plan->layout;
        buffer_clear(&installation->report);

        /* A second Ctrl-C would end the tools that the way back needs. */
        handle_interruptions(SIG_IGN);
        Error second;
        int r = installation_undo(installation, &second);
        if (r >= 0 && installation->bus)
                r = activation_undo(activation, &second);
        if (r < 0)
                return error_set(error, failure, "%s\nThe way back failed too: %s\nAsk `lull doctor%s %s`.",
                                 error->text, second.text, layout_scope_flag(layout), layout->name);
        return error_set(error, failure, "%s\nThe change was undone.", error->text);
}

static bool is_listening(sd_bus *bus, const Layout *layout) {
        UnitState state;
        Error ignored;
        return bus && unit_get_state(bus, layout->name, "socket", &state, &ignored) >= 0 &&
               streq(state.active, "active");
}

/* No request would reach the app, so no change could be proved. */
static int refuse_if_paused(const Layout *layout, Error *error) {
        if (!record_exists(pool_printf(layout->pool, "%s/" RECORDS_SUBFOLDER, layout->state_folder),
                           &record_pause))
                return 0;
        return error_set(error, -EBUSY,
                         "%s is paused, so a change cannot be tried; first run `lull resume%s %s`",
                         layout->name, layout_scope_flag(layout), layout->name);
}

static int apply(const ServiceArguments *arguments, Installation *installation, Error *error) {
        const Plan *plan = installation->plan;
        const Layout *layout = plan->layout;
        const Flags *typed = &arguments->flags;
        const char *old_snippet = installation->rendered.snippet;
        Activation activation = {
                .installation = installation,
                .enable = arguments->now,
                .cancelled = was_interrupted,
        };

        activation.has_new_app = flags_app(typed) != N_FLAGS || arguments->now;
        for (Flag flag = 0; flag < N_FLAGS; flag++)
                if (flag_types[flag].affects_start && flag_value(typed, flag))
                        activation.has_new_app = true;

        handle_interruptions(note_interruption);
        int r = installation_write(installation, WRITE_UPDATE, error);
        if (r >= 0)
                advise_on_files(plan, installation->rendered.selinux_warnings);
        if (arguments->dry_run)
                return r;

        bool proves = arguments->now ||
                      (installation->pending > EFFECT_NONE && is_listening(installation->bus, layout));
        if (r >= 0 && proves)
                r = activate(&activation, error);
        if (r >= 0 && interrupted)
                r = error_set(error, -ECANCELED, "interrupted");
        if (r < 0)
                return installation_has_changed(installation) ? undo(&activation, r, error) : r;

        if (plan->release_link && !settings_get(&installation->first.config.all, "Server", "ReleaseLink") &&
            installation->done.count > 0)
                advise_on_release_link(installation);
        if (activation.has_new_app)
                advise_on_network(plan, proves);
        if (activation.has_new_app || flag_value(typed, FLAG_WITH))
                leases_advise(plan, installation->bus);
        installation_finish(installation);
        if (installation->pending > EFFECT_NONE)
                installation_tell(installation,
                                  "%s.socket is not listening, so the change has not been tried.",
                                  layout->name);

        const char *snippet = installation->rendered.snippet;
        if (installation->changes_proxy)
                installation_tell(installation, "Now reload %s.", plan->proxy->name);
        else if (!installation->has_proxy_file && snippet && (!old_snippet || !streq(snippet, old_snippet)))
                installation_tell(installation, "The proxy's part has changed; `lull proxy%s %s` prints it.",
                                  layout_scope_flag(layout), layout->name);
        installation_tell(installation, "%s: lull new%s %s%s",
                          installation_has_changed(installation) ? "Now" : "Unchanged",
                          layout_scope_flag(layout), layout->name, flags_describe(&plan->flags, NULL));
        if (activation.flaw)
                return error_set(error, -EINPROGRESS, "the change stays: %s", activation.flaw);
        return 0;
}

static int change_service(ServiceArguments *arguments, Installation *installation, Error *error) {
        Plan *plan = installation->plan;
        Layout *layout = &arguments->layout;
        CLEANUP(folder_unlock) FolderLock lock = FOLDER_UNLOCKED;
        int r = layout_resolve(layout, error);
        if (r >= 0 && !arguments->dry_run)
                r = layout_lock(layout, &lock, error);
        if (r < 0)
                return r;

        r = installed_load(plan, &installation->rendered, error);
        if (r >= 0 && !layout_has(layout, layout->files[FILE_CONFIG]))
                return error_set(error, -ENOENT, "%s is gone; make the service again with `lull new --force`",
                                 layout->files[FILE_CONFIG]);
        if (r >= 0 && plan->lacks_app)
                return error_set(
                        error, -ENOENT,
                        "cannot tell what %s serves: [Route /] in %s has no Root=, and names no [App] of that file with ExecStart= or Connect=",
                        layout->name, layout->files[FILE_CONFIG]);
        bool moves = plan->format == 1 && !layout->user && !plan_flag(plan, FLAG_ACCOUNT);
        if (r >= 0)
                r = change_flags(arguments, plan, error);
        if (r < 0)
                return r;

        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        r = layout->root ? 0 : manager_connect(layout->user, &bus, error);
        if (r < 0 && (arguments->now || layout_has(layout, layout->socket)) && !arguments->dry_run)
                return r;
        installation->bus = bus;
        bool is_live = !arguments->dry_run && (arguments->now || is_listening(bus, layout));
        r = is_live ? refuse_if_paused(layout, error) : 0;
        if (r >= 0)
                r = plan_verify(plan, bus, error);
        if (r >= 0 && moves && !arguments->dry_run)
                installation_tell(installation,
                                  "The service runs as %s from now on, with its data in %s itself.%s",
                                  plan->sandbox.account.name, layout->state_folder,
                                  is_live ? " It was restarted for that." : "");
        if (r >= 0)
                r = apply(arguments, installation, error);
        return r < 0 ? r : pool_error(layout->pool, error);
}

int verb_set(int argc, char **argv) {
        CLEANUP(service_arguments_release) ServiceArguments arguments = { 0 };
        int status = service_arguments_parse(&arguments, help, argc, argv);
        if (status >= 0)
                return status;

        CLEANUP(plan_release) Plan plan = plan_init(&arguments.layout);
        CLEANUP(installation_release)
        Installation installation = {
                .plan = &plan, .given = &arguments.flags, .dry_run = arguments.dry_run, .prefix = ""
        };
        Error error;
        int r = change_service(&arguments, &installation, &error);
        if (r == -EDOM)
                return usage_error("set", "%s", error.text);
        if (r >= 0 || r == -EINPROGRESS)
                status = print_buffer(&installation.report);
        return r < 0 ? report_failure("%s", error.text) : status;
}
