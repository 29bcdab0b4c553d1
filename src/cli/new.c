/* lull new: makes a confined, socket-activated service for an app. */
#include "cli/common/terminal.h"
#include "cli/host/selinux.h"
#include "cli/service/activate.h"
#include "cli/service/advice.h"
#include "cli/service/arguments.h"
#include "cli/service/claim.h"
#include "cli/service/installed.h"
#include "cli/service/leases.h"
#include "cli/service/verify.h"
#include "cli/templates.h"
#include "cli/verbs.h"

static const char help[] =
        "Usage: lull new NAME [FLAG]... APP\n\n"
        "Writes the units and the config of a sandboxed service, and prints the lines for its proxy.\n\n"
        "  --now                 Enable it, see how the app listens, and prove it with one request\n"
        "  --user                Make it a service of your own systemd, without root\n"
        "  --root DIR            Write below DIR, for an image, and leave systemd alone\n"
        "  --dry-run             Print the files instead of writing them\n"
        "  --config FILE         Take this config, such as the one that `lull remove` saved\n"
        "  --force               Start afresh in place of an earlier `lull new`; see `lull set` too\n";

static void list_edits(Pool *pool, const char *path, const SettingsFile *before, const RenderedFile *wanted,
                       Buffer *out) {
        SettingsFile after = settings_parse(pool, wanted ? wanted->text : ""), file;
        Error ignored;
        if (settings_read(pool, path, &file, &ignored) < 0)
                return;
        SettingsFile added = settings_without(&file, before), deleted = settings_without(before, &file);
        SETTINGS_FOREACH (line, &added)
                if (!settings_find_equal(&after, line) && !streq(line->section, RECORD_SECTION))
                        buffer_printf(out, "%s: %s", path, line->text);
        SETTINGS_FOREACH (line, &deleted)
                if (settings_find_equal(&after, line) && !settings_find(&added, line->section, line->key))
                        buffer_printf(out, "%s: the absence of %s", path, line->text);
}

static void warn_of_losses(const Plan *earlier, const Rendering *before, const Plan *plan,
                           const Rendering *after) {
        CLEANUP(buffer_release) Buffer losses = { 0 };
        const char *flags = flags_describe(&earlier->flags, &plan->flags);
        if (flags[0] != '\0')
                buffer_printf(&losses, "the flags%s\n", flags);
        for (size_t i = 0; i < before->count; i++) {
                const char *path = before->files[i].path;
                SettingsFile lines = settings_parse(plan->pool, before->files[i].text);
                if (streq(path, plan->layout->files[FILE_CONFIG]))
                        SETTINGS_FOREACH (line, &before->config.flags)
                                settings_insert(&lines, lines.count, *line);
                list_edits(plan->pool, layout_on_disk(plan->layout, path), &lines,
                           rendering_find(after, path), &losses);
        }
        if (buffer_size(&losses) > 0)
                report_warning(
                        "--force drops what follows. `lull set` changes a flag and keeps the rest.\n%s",
                        buffer_data(&losses));
}

/* --force is also the way out for files that cannot be read any more, of which there is nothing to tell. */
static int prepare_replacement(Installation *installation, const Rendering *wanted, Error *error) {
        CLEANUP(plan_release) Plan earlier = plan_init(installation->plan->layout);
        if (installed_load(&earlier, &installation->rendered, error) < 0)
                return 0;
        warn_of_losses(&earlier, &installation->rendered, installation->plan, wanted);
        installation_tell(installation, "Before: lull new%s %s%s", layout_scope_flag(earlier.layout),
                          earlier.layout->name, flags_describe(&earlier.flags, NULL));
        return 0;
}

static void tell_next_step(Installation *installation, bool existed) {
        const Plan *plan = installation->plan;
        const Layout *layout = plan->layout;
        const char *scope = layout_scope_flag(layout);
        if (layout->root && plan_has_own_account(plan) && !layout_has(layout, "/etc/passwd"))
                installation_tell(installation, "On that system, first run: systemd-sysusers");
        if (layout->root && plan->selinux)
                installation_tell(installation, "On that system, first run: " SELINUX_LOADER " --install %s",
                                  selinux_module(layout->name).name);
        installation_tell(installation, "To start it: systemctl%s enable --now %s.%s", scope, layout->name,
                          plan_flag(plan, FLAG_ALWAYS_ON) ? "service" : "socket");
        if (existed)
                installation_tell(installation, "If it is running: systemctl%s restart %s.%s", scope,
                                  layout->name,
                                  installation->pending == EFFECT_REBIND ? "socket" : "service");
}

static int install(const ServiceArguments *arguments, Installation *installation, Error *error) {
        const Plan *plan = installation->plan;
        const Layout *layout = plan->layout;
        bool existed = layout_has_units(layout), starts = arguments->now && !arguments->dry_run;
        int r = installation_write(installation, arguments->force ? WRITE_REPLACE : WRITE_NEW, error);
        if (r < 0 && installation->done.count == 0) {
                buffer_clear(&installation->report);
                return r;
        }

        advise_on_files(plan, installation->rendered.selinux_warnings);
        if (plan->release_link && !arguments->config)
                advise_on_release_link(installation);
        Activation activation = { .installation = installation, .enable = true, .has_new_app = true };
        if (r >= 0 && starts) {
                /* The code may have changed even if no file has. */
                installation->pending = MAX(installation->pending, EFFECT_RESTART);
                r = activate(&activation, error);
                if (r >= 0 && activation.flaw)
                        r = error_set(error, -EREMOTEIO, "%s", activation.flaw);
        }
        advise_on_network(plan, starts && !plan->awaits_release);
        leases_advise(plan, installation->bus);
        if (!arguments->dry_run)
                installation_finish(installation);
        if (r < 0) {
                const char *scope = layout_scope_flag(layout);
                return error_set(
                        error, r,
                        "%s\nThe files stay. Add a flag with `lull set%s %s`, or after another fix ask "
                        "`lull doctor%s %s`; `lull remove` undoes it.",
                        error->text, scope, layout->name, scope, layout->name);
        }
        if (!starts && !arguments->dry_run)
                tell_next_step(installation, existed);
        return 0;
}

static int read_own_config(const char *path, Installation *installation, Error *error) {
        Plan *plan = installation->plan;
        SettingsFile config = { .pool = plan->pool };
        if (path && access(path, F_OK) < 0)
                return error_set(error, negative_errno(), "--config: cannot read %s: %m", path);
        int r = path ? settings_read(plan->pool, path, &config, error) : 0;
        if (r < 0)
                return error_set(error, r, "--config: %s", error->text);
        installation->config = path ? settings_format(&config) : NULL;
        plan->has_other_naps = config_has_other_naps(plan, &config);
        return 0;
}

static int make_service(ServiceArguments *arguments, Installation *installation, Error *error) {
        Plan *plan = installation->plan;
        Layout *layout = &arguments->layout;
        CLEANUP(folder_unlock) FolderLock lock = FOLDER_UNLOCKED;
        int r = layout_resolve(layout, error);
        if (r >= 0 && !arguments->dry_run)
                r = layout_lock(layout, &lock, error);
        if (r >= 0)
                r = flags_verify(&arguments->flags, layout, NULL, error);
        if (r < 0)
                return r;

        /* Files can be written without systemd, as in an image that is being built. */
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        r = layout->root ? 0 : manager_connect(layout->user, &bus, error);
        if (r < 0 && arguments->now && !arguments->dry_run)
                return r;
        installation->bus = bus;

        Rendering wanted;
        flags_update(&plan->flags, &arguments->flags);
        r = read_own_config(arguments->config, installation, error);
        if (r >= 0)
                r = plan_decide(plan, error);
        if (r >= 0)
                r = plan_verify(plan, bus, error);
        if (r >= 0)
                r = plan_render(plan, &wanted, error);
        if (r >= 0)
                r = claim_name(layout, bus, error);
        if (r >= 0)
                r = arguments->force ? prepare_replacement(installation, &wanted, error)
                                     : claim_files(layout, &wanted, error);
        return r < 0 ? r : install(arguments, installation, error);
}

int verb_new(int argc, char **argv) {
        CLEANUP(service_arguments_release) ServiceArguments arguments = { 0 };
        Error error;
        int status = service_arguments_parse(&arguments, help, argc, argv);
        if (status >= 0)
                return status;
        if (flags_check(&arguments.flags, arguments.layout.user, &error) < 0)
                return usage_error("new", "%s", error.text);

        /* All but the proxy's lines is a comment, so that the output can go straight into the proxy's folder.
         */
        CLEANUP(plan_release) Plan plan = plan_init(&arguments.layout);
        CLEANUP(installation_release)
        Installation installation = {
                .plan = &plan, .given = &arguments.flags, .dry_run = arguments.dry_run, .prefix = "# "
        };
        int r = make_service(&arguments, &installation, &error);

        /* Files that stay need their proxy, even if the first request failed. */
        if (buffer_size(&installation.report) > 0 && installation.has_proxy_file)
                installation_tell(&installation, "Now reload %s.", plan.proxy->name);
        else if (buffer_size(&installation.report) > 0) {
                buffer_append_text(&installation.report, "#\n");
                plan_write_snippet(&plan, &installation.report);
        }
        if (r >= 0)
                r = pool_error(&arguments.pool, &error);
        status = print_buffer(&installation.report);
        (void) fflush(stdout);
        return r < 0 ? report_failure("%s", error.text) : status;
}
