/* Compares what is on disk with the live release, and keeps the record of a refused candidate. */
#include "records/comparison.h"

#include <assert.h>
#include <inttypes.h>
#include <limits.h>

#include "base/value.h"

static void refusal_clear(Refusal *refusal) {
        free(refusal->reason);
        *refusal = (Refusal){ 0 };
}

static void refusal_read(const char *records, Refusal *refusal) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        Error unused;
        if (record_read(records, &record_refusal, &text, &unused) < 0)
                return;
        CLEANUP(freep) char *lines = buffer_steal(&text);
        char *reason = lines;
        const char *number = strsep(&reason, "\n");
        uint64_t fingerprint = 0;
        if (reason && *reason && parse_number(number, &fingerprint) >= 0 &&
            (refusal->reason = strdup(reason)))
                refusal->fingerprint = (uint32_t) fingerprint;
}

int releases_read(Releases *releases, Error *error) {
        if (!releases->records)
                return error_set(error, -ENOENT, "there is no state folder");
        refusal_read(releases->records, &releases->refusal);
        return release_read(releases->records, &record_release, &releases->live, error);
}

void releases_clear(Releases *releases) {
        release_clear(&releases->live);
        refusal_clear(&releases->refusal);
}

int releases_refuse(Releases *releases, uint32_t fingerprint, const char *reason, Error *error) {
        /* What cannot be captured is found anew each time. It must not displace a refused candidate, which
         * undoing the mistake would then set free. */
        if (fingerprint == 0 && releases->refusal.fingerprint != 0)
                return 0;

        CLEANUP(buffer_release) Buffer text = { 0 };
        buffer_printf(&text, "%" PRIu32 "\n%s", fingerprint, reason);
        Refusal refusal = { fingerprint, strdup(reason) };
        if (!refusal.reason || buffer_error(&text) < 0) {
                refusal_clear(&refusal);
                return error_set(error, -ENOMEM, "%m");
        }
        refusal_clear(&releases->refusal);
        releases->refusal = refusal;
        if (!releases->records)
                return 0;
        return record_write(releases->records, &record_refusal, buffer_data(&text), error);
}

void releases_forget_refusal(Releases *releases) {
        if (releases->refusal.reason && releases->records)
                (void) record_remove(releases->records, &record_refusal);
        refusal_clear(&releases->refusal);
}

bool releases_have_staged(const Releases *releases, const Release *candidate) {
        CLEANUP(release_clear) Release staged = { 0 };
        Error unused;
        return releases->records &&
               release_read(releases->records, &record_candidate, &staged, &unused) >= 0 &&
               release_equal(&staged, candidate);
}

/* A folder that the candidate gives this app, and that the app does not have in the live release; or NULL. */
static const char *find_new_folder(const Release *candidate, const Release *live, const AppConfig *app) {
        const Config *config = candidate->config;
        const AppConfig *before = config_find_app(live->config, app->name);
        if (!before)
                return app->working_directory ? app->working_directory : "its code";

        if (config->server.release_link && candidate->folder &&
            !release_has_folder(live, candidate->folder) &&
            !app_config_uses_folder(live->config, before, candidate->folder))
                return candidate->folder;
        for (char **folder = candidate->pins.folders.items; folder && *folder; folder++)
                if (app_config_uses_folder(config, app, *folder) &&
                    !app_config_uses_folder(live->config, before, *folder))
                        return *folder;
        if (app->working_directory && !app_config_uses_folder(live->config, before, app->working_directory))
                return app->working_directory;
        for (const RouteConfig *route = config->routes; route < config->routes + config->n_routes; route++)
                if (route->app == app && route_holds_code(route) &&
                    !app_config_uses_folder(live->config, before, route->root))
                        return route->root;
        return NULL;
}

static bool needs_deploy(const Releases *releases, const Release *disk, Error *reason) {
        const Config *config = disk->config;
        for (const AppConfig *app = config->apps; app < config->apps + config->n_apps; app++) {
                const char *folder = app->exec_deploy ? find_new_folder(disk, &releases->live, app) : NULL;
                if (folder) {
                        error_format(reason, 0,
                                     "%s waits for a reload: ExecDeploy= of app %s has not passed there",
                                     folder, app->name);
                        return !releases_have_staged(releases, disk);
                }
        }
        return false;
}

static Difference comparison_judge(Comparison *comparison, const Releases *releases, const Capture *capture) {
        Release *disk = &comparison->disk;
        int r = release_capture(capture, disk, &comparison->error);
        comparison->lacks_file = r < 0 && r != -EINVAL;
        if (r < 0)
                return DISK_BROKEN;
        if (release_equal(disk, &releases->live))
                return DISK_SAME;
        if (releases->refusal.fingerprint == release_fingerprint(disk))
                return DISK_REFUSED;
        if (needs_deploy(releases, disk, &comparison->error))
                return DISK_NEEDS_DEPLOY;
        return DISK_CHANGED;
}

static void comparison_fill(Comparison *comparison, const Releases *releases, const Capture *capture) {
        assert(release_exists(&releases->live));
        comparison->disk = (Release){ 0 };
        comparison->difference = comparison_judge(comparison, releases, capture);

        /* A change that follows a refusal is no cure until it has passed. */
        if (comparison->difference == DISK_SAME)
                comparison->degraded = NULL;
        else if (comparison->difference == DISK_CHANGED || comparison->difference == DISK_REFUSED)
                comparison->degraded = releases->refusal.reason;
        else
                comparison->degraded = comparison->error.text;
}

void comparison_make(Comparison *comparison, const Releases *releases, Buffer *warnings) {
        comparison_fill(comparison, releases, &(Capture){ releases->config_path, .warnings = warnings });
        if (comparison->difference == DISK_CHANGED && releases->refusal.fingerprint == 0)
                comparison->degraded = NULL;
}

void comparison_make_outside(Comparison *comparison, const Releases *releases) {
        comparison_fill(comparison, releases, &(Capture){ .config_path = releases->config_path });
        if (comparison->lacks_file)
                comparison_fill(comparison, releases,
                                &(Capture){ releases->config_path, .is_tolerant = true });
}

void comparison_clear(Comparison *comparison) {
        release_clear(&comparison->disk);
}

static bool link_leads_to(const char *link, const char *folder) {
        char real[PATH_MAX];
        return folder && realpath(link, real) && streq(real, folder);
}

bool releases_have_moved_link(const Releases *releases) {
        const Release *live = &releases->live;
        for (size_t i = 0; i < live->pins.links.count; i++)
                if (!link_leads_to(live->pins.links.items[i], live->pins.folders.items[i]))
                        return true;
        const char *link = live->config->server.release_link;
        return link && !link_leads_to(link, live->folder);
}

/* The files are read in the live folders, as the command runs there. If they cannot be, the live variables
 * stay. */
static int take_new_variables(Releases *releases, Error *error) {
        CLEANUP(release_clear) Release disk = { 0 };
        Capture capture = { releases->config_path, &releases->live, .keeps_folders = true };
        if (release_capture(&capture, &disk, error) < 0)
                return 0;

        Config *config = releases->live.config;
        for (AppConfig *app = config->apps; app < config->apps + config->n_apps; app++) {
                CLEANUP(strings_release) Strings variables = { 0 };
                const AppConfig *changed = config_find_app(disk.config, app->name);
                if (changed && (environment_put_all(&variables, changed->environment) < 0 ||
                                app_config_set_environment(app, &variables) < 0))
                        return error_set(error, -ENOMEM, "%m");
        }
        return 0;
}

int releases_config_for_command(Releases *releases, Config **config, Error *remark, Error *error) {
        remark->text[0] = '\0';
        int r = releases_read(releases, error);
        if (r < 0) {
                r = release_capture(&(Capture){ .config_path = releases->config_path }, &releases->live,
                                    error);
        } else {
                CLEANUP(comparison_clear) Comparison comparison;
                comparison_make(&comparison, releases, NULL);
                if (comparison.difference > DISK_CHANGED)
                        error_format(remark, 0,
                                     "the service is degraded, so this runs in its last good release");
                if (comparison.difference == DISK_CHANGED &&
                    !presence_exists(releases->records, PRESENCE_APP))
                        r = take_new_variables(releases, error);
        }
        if (r >= 0)
                *config = config_ref(releases->live.config);
        return r;
}
