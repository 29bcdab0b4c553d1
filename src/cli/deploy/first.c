/* Renders a service again with its first release in view, and lets the activation deploy that. */
#include "cli/deploy/first.h"

#include "cli/common/terminal.h"
#include "cli/service/installed.h"
#include "cli/service/verify.h"

static int undo(Activation *activation, int failure, Error *error) {
        Error second;
        int r = installation_undo(activation->installation, &second);
        if (r >= 0)
                r = activation_undo(activation, &second);
        if (r < 0)
                return error_set(error, failure, "%s\nThe service's files could not be put back: %s",
                                 error->text, second.text);
        return failure;
}

static int fit_and_deploy(Installation *installation, Deployer *deployer, Error *error) {
        Plan *plan = installation->plan;
        Activation activation = { .installation = installation, .has_new_app = true, .deployer = deployer };
        int r = plan_decide(plan, error);
        if (r >= 0)
                r = plan_verify(plan, installation->bus, error);
        if (r < 0)
                return r;

        r = installation_write(installation, WRITE_UPDATE, error);
        if (r >= 0)
                r = activate(&activation, error);
        if (r < 0 && !deployer->is_live)
                return undo(&activation, r, error);

        installation_finish(installation);
        (void) print_buffer(&installation->report);
        if (r < 0)
                return error_set(error, r, "the release is live, but: %s", error->text);
        if (activation.flaw)
                report_warning("%s", activation.flaw);
        return 0;
}

int first_release_deploy(const Target *target, const char *folder, Deployer *deployer, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        Layout layout = { .pool = &pool, .name = target->name, .user = target->user };
        CLEANUP(folder_unlock) FolderLock lock = FOLDER_UNLOCKED;
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        int r = layout_resolve(&layout, error);
        if (r >= 0)
                r = layout_lock(&layout, &lock, error);
        if (r >= 0)
                r = manager_connect(target->user, &bus, error);
        if (r < 0)
                return r;

        CLEANUP(plan_release) Plan plan = plan_init(&layout);
        CLEANUP(installation_release) Installation installation = { .plan = &plan, .bus = bus, .prefix = "" };
        Error not_from_new;
        if (installed_load(&plan, &installation.rendered, &not_from_new) < 0 || plan.lacks_app ||
            !plan.awaits_release)
                return 0;
        plan.first_release = folder;
        return fit_and_deploy(&installation, deployer, error);
}
