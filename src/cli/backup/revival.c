/* The steps of a service's restore. */
#include "cli/backup/revival.h"

#include <limits.h>

#include "base/filesystem.h"
#include "cli/backup/dump.h"
#include "cli/backup/farewell.h"
#include "cli/backup/files.h"
#include "cli/backup/gate.h"
#include "cli/backup/inventory.h"
#include "cli/backup/manifest.h"
#include "cli/backup/recovery.h"
#include "cli/backup/stillness.h"
#include "cli/backup/unpacked.h"
#include "cli/common/progress.h"
#include "cli/common/terminal.h"
#include "cli/service/activate.h"
#include "cli/service/ask.h"
#include "cli/service/edits.h"
#include "cli/service/grants.h"
#include "cli/service/installed.h"
#include "cli/service/release-store.h"
#include "cli/service/secrets.h"
#include "cli/service/uses.h"
#include "cli/service/verify.h"
#include "cli/systemd/timers.h"
#include "records/records.h"

#define PART_UNLOADED "unloaded" /* dumps from the archive for which there is no ExecRestore= */
#define USUAL_FOLDER_MODE 0755

void revival_init(Revival *revival, const ArchivedService *service, sd_bus *bus, int archive) {
        *revival = (Revival){ .service = service,
                              .layout = &service->layout,
                              .section = &service->section,
                              .bus = bus,
                              .archive = archive,
                              .unpacked = -1,
                              .swap = SWAP_CLOSED,
                              .plan = plan_init(&service->layout) };
        revival->installation =
                (Installation){ .plan = &revival->plan, .bus = bus, .builds_module = true, .prefix = "  " };
}

void revival_unlock(Revival *revival) {
        closep(&revival->unpacked);
        swap_close(&revival->swap);
        job_locks_release(&revival->sharers_jobs);
}

void revival_release(Revival *revival) {
        revival_unlock(revival);
        free(revival->parcels);
        owners_release(&revival->owners);
        strings_release(&revival->sharers);
        installation_release(&revival->installation);
        plan_release(&revival->plan);
        flags_release(&revival->given);
        config_unref(revival->config);
}

int revival_add_parcel(Revival *revival, Revival *owner, const Fact *folder, Error *error) {
        Parcel *parcels = reallocarray(revival->parcels, revival->n_parcels + 1, sizeof(Parcel));
        if (!parcels)
                return error_set(error, -ENOMEM, "%m");
        revival->parcels = parcels;
        parcels[revival->n_parcels++] = (Parcel){ owner, folder };
        return 0;
}

int revival_find_owners(Revival *revival, Error *error) {
        revival->unpacked = service_open_unpacked(revival->service, revival->archive, error);
        if (revival->unpacked < 0)
                return revival->unpacked;
        return unpacked_find_owners(revival->layout->name, revival->section, &revival->owners, error);
}

static int provide_folder(Swap *swap, const Revival *owner, const char *path, Error *error) {
        if (folder_check(path) != -ENOENT)
                return 0;
        struct stat like = { .st_mode = S_IFDIR | USUAL_FOLDER_MODE, .st_mtim.tv_nsec = UTIME_OMIT };
        const Fact *parent = facts_find(owner->section, "parent", path);
        if (parent) {
                like.st_mode = S_IFDIR | ((mode_t) strtoul(fact_word(parent, 1), NULL, 8) & ALLPERMS);
                like.st_uid = id_map_apply(&owner->owners.users, (uint32_t) fact_number(parent, 2));
                like.st_gid = id_map_apply(&owner->owners.groups, (uint32_t) fact_number(parent, 3));
        }
        int r = provide_folder(swap, owner, pool_parent(owner->layout->pool, path), error);
        return r < 0 ? r : swap_make_folder(swap, path, &like, error);
}

static int stage_folder(Swap *swap, Revival *owner, const Fact *folder, Error *error) {
        Pool *pool = owner->layout->pool;
        const char *path = fact_word(folder, FOLDER_PATH), *name = filename_base(path);
        CLEANUP(closep)
        int parent = folder_open(owner->unpacked, pool_printf(pool, PART_DATA "%s", pool_parent(pool, path)));
        CLEANUP(closep) int top = parent < 0 ? parent : folder_open(parent, name);
        if (top < 0)
                return error_set(error, top, "cannot use %s from the archive: %m", path);

        progress_begin(0, "%s: preparing its data", owner->layout->name);
        int r = geteuid() == 0 ? unpacked_adopt(top, path, &owner->owners, error) : 0;
        if (r >= 0)
                r = provide_folder(swap, owner, path, error);
        return r < 0 ? r : swap_stage_folder(swap, path, parent, name, error);
}

static bool archive_has_state(const Revival *revival) {
        FACTS_FOREACH (folder, revival->section, "folder")
                if (path_is_within(revival->layout->state_folder, fact_word(folder, FOLDER_PATH)))
                        return true;
        return false;
}

int revival_post_guard(Revival *revival, Error *error) {
        const Layout *layout = revival->layout;
        Pool *pool = layout->pool;
        CLEANUP(strings_release) Strings folders = { 0 };
        if (!archive_has_state(revival))
                pool->failed |= strings_add(&folders, pool_real_path(pool, layout->state_folder)) < 0;
        for (size_t i = 0; i < revival->n_parcels; i++) {
                const char *path = fact_word(revival->parcels[i].folder, FOLDER_PATH);
                pool->failed |= strings_add(&folders, pool_real_path(pool, path)) < 0;
        }
        int r = sharers_find(layout, revival->bus, &folders, &revival->sharers, error);
        if (r < 0)
                return r;
        return guard_post(layout, revival->bus, &revival->sharers, &revival->service->used, error);
}

/* A state folder that the archive does not have must not keep the records or the data of another time. */
int revival_stage_folders(Revival *revival, Error *error) {
        int r = swap_begin(&revival->swap, error);
        for (size_t i = 0; i < revival->n_parcels && r >= 0; i++)
                r = stage_folder(&revival->swap, revival->parcels[i].owner, revival->parcels[i].folder,
                                 error);
        if (r < 0 || archive_has_state(revival))
                return r;

        const char *state = revival->layout->state_folder;
        CLEANUP(closep) int empty = folder_provide(revival->unpacked, "empty");
        r = provide_folder(&revival->swap, revival, state, error);
        return r < 0 ? r : swap_stage_folder(&revival->swap, state, revival->unpacked, "empty", error);
}

static const char *read_listener(const Layout *layout) {
        CLEANUP(strings_release) Strings paths = { 0 };
        Buffer text = { 0 };
        Error ignored;
        units_glob(layout, pool_printf(layout->pool, "%s.socket", layout->name), &paths);
        units_glob(layout, pool_printf(layout->pool, "%s.socket.d/*.conf", layout->name), &paths);
        for (size_t i = 0; i < paths.count; i++)
                (void) file_read(paths.items[i], MIB, &text, &ignored);
        (void) file_read(layout->files[FILE_TMPFILES], MIB, &text, &ignored);
        return pool_adopt(layout->pool, buffer_steal(&text));
}

/* The gate keeps back the timers, and the locks a job that someone runs in the foreground. */
int revival_hold_sharers_jobs(Revival *revival, Error *error) {
        int r = gate_close(revival->layout, revival->bus, GATE_JOBS, error);
        return r < 0 ? r
                     : services_hold_jobs(revival->layout, &revival->sharers, &revival->sharers_jobs, error);
}

int revival_close_service(Revival *revival, Error *error) {
        const Layout *layout = revival->layout;
        CLEANUP(closep) int jobs_lock = -1;
        UnitState socket;
        int r = revival->existed ? jobs_hold_back(layout, &jobs_lock, error) : 0;
        if (r >= 0)
                r = unit_get_state(revival->bus, layout->name, "socket", &socket, error);
        if (r < 0)
                return r;
        revival->listener = read_listener(layout);
        revival->was_paused =
                revival->existed &&
                record_exists(pool_printf(layout->pool, "%s/" RECORDS_SUBFOLDER, layout->state_folder),
                              &record_pause);

        CLEANUP(strings_release) Strings paths = { 0 };
        units_glob(layout, pool_printf(layout->pool, "%s.job.*.service", layout->name), &paths);
        units_glob(layout, pool_printf(layout->pool, "%s.job.*.timer", layout->name), &paths);
        units_glob(layout, pool_printf(layout->pool, "timers.target.wants/%s.job.*", layout->name), &paths);
        for (size_t i = 0; i < paths.count && r >= 0; i++)
                r = swap_protect_file(&revival->swap, paths.items[i], error);

        const char *before = unit_is_down(&socket) ? "stopped" : "started";
        if (r >= 0)
                r = swap_note(&revival->swap, "closed", revival->existed ? before : "missing", error);
        if (r >= 0)
                r = gate_close(layout, revival->bus, GATE_OWN, error);
        CLEANUP(strings_release) Strings removed = { 0 };
        return r < 0 ? r : timers_remove(layout->name, layout->user, NULL, revival->bus, &removed, error);
}

/* Also the drop-ins that `lull remove` has left. Files that cannot be read any more go by their names. */
static int delete_former_files(Revival *revival, Error *error) {
        const Layout *layout = revival->layout;
        rendering_load(layout, &revival->former);
        Rendering written = revival->former;
        for (FileRole role = 0; role < N_FILE_ROLES; role++)
                if (layout->files[role] && !rendering_find(&written, layout->files[role]))
                        rendering_add(&written, (RenderedFile){ .path = layout->files[role] });

        CLEANUP(strings_release) Strings paths = { 0 };
        service_list_files(layout, &written, &paths);
        int r = 0;
        for (size_t i = 0; i < paths.count && r >= 0; i++) {
                if (facts_find(revival->section, "file", paths.items[i]))
                        continue;
                if (layout_is_unit(layout, paths.items[i]))
                        unit_stop(revival->bus, paths.items[i]);
                r = swap_delete_file(&revival->swap, paths.items[i], error);
        }
        return r < 0 ? r : uses_apply(layout, &written, error);
}

static int put_file(Revival *revival, const char *path, Error *error) {
        Pool *pool = revival->layout->pool;
        CLEANUP(buffer_release) Buffer contents = { 0 };
        struct stat like;
        int r = file_load(revival->unpacked, pool_printf(pool, PART_FILES "%s", path), SETTINGS_SIZE_MAX,
                          &contents, &like);
        if (r < 0)
                return error_set(error, r, "cannot use %s from the archive: %m", path);
        like.st_uid = id_map_apply(&revival->owners.users, like.st_uid);
        like.st_gid = id_map_apply(&revival->owners.groups, like.st_gid);
        r = provide_folder(&revival->swap, revival, pool_parent(pool, path), error);
        return r < 0 ? r : swap_put_file(&revival->swap, path, &contents, &like, error);
}

/* So that a later deploy prunes it. This prunes nothing, and only has the list written. */
static int list_release(Revival *revival, const char *link, const char *path, Error *error) {
        CLEANUP(release_store_close) ReleaseStore store = RELEASE_STORE_CLOSED;
        int r = release_store_open(&store, revival->layout->name, link, error);
        if (r < 0 || strings_contain(&store.kept, filename_base(path)))
                return r;

        Pool *pool = revival->layout->pool;
        CLEANUP(strings_release) Strings spared = { 0 };
        CLEANUP(buffer_release) Buffer unused = { 0 };
        for (size_t i = 0; i < store.begun.count && r >= 0; i++)
                r = strings_add(&spared, pool_printf(pool, "%s/%s", store.folder_path, store.begun.items[i]));
        if (r < 0 || strings_add(&store.kept, filename_base(path)) < 0)
                return error_set(error, -ENOMEM, "%m");
        return release_store_prune(&store, UINT_MAX, &spared, &unused, error);
}

static int put_link(Revival *revival, const char *path, const char *target, Error *error) {
        int r = provide_folder(&revival->swap, revival, pool_parent(revival->layout->pool, path), error);
        if (r >= 0)
                r = swap_put_link(&revival->swap, path, target, error);
        const Fact *folder = facts_find(revival->section, "folder", target);
        if (r >= 0 && folder && streq(fact_word(folder, FOLDER_KIND), "release"))
                r = list_release(revival, path, target, error);
        return r;
}

static int put_files(Revival *revival, Error *error) {
        const Facts *section = revival->section;
        int r = delete_former_files(revival, error);
        for (size_t i = 0; i < section->count && r >= 0; i++) {
                const Fact *fact = &section->items[i];
                if (streq(fact->key, "file"))
                        r = put_file(revival, fact_word(fact, 0), error);
                else if (streq(fact->key, "link"))
                        r = put_link(revival, fact_word(fact, 0), fact_word(fact, 1), error);
        }
        return r;
}

static int protect_rendering(Revival *revival, Error *error) {
        const Layout *layout = revival->layout;
        const Plan *plan = &revival->plan;
        Rendering wanted;
        int r = plan_render(plan, &wanted, error);
        for (size_t i = 0; r >= 0 && i < wanted.count; i++) {
                const char *path = wanted.files[i].path;
                r = swap_protect_file(&revival->swap, path, error);
                if (r >= 0 && layout_is_unit(layout, path))
                        r = swap_protect_file(&revival->swap,
                                              pool_printf(layout->pool, "%s.d/" EDITS_DROP_IN, path), error);
        }

        const char *others[] = {
                layout->copy,
                layout_boot_link(layout, "socket"),
                layout_boot_link(layout, "service"),
                plan_flag(plan, FLAG_PROXY_FILE),
                proxy_part_path(plan->proxy, layout, PROXY_PART_SHARED),
                proxy_part_path(plan->proxy, layout, PROXY_PART_SITE),
        };
        for (size_t i = 0; i < ELEMENTS(others) && r >= 0; i++)
                if (others[i])
                        r = swap_protect_file(&revival->swap, others[i], error);
        return r;
}

/* A tag may have moved on since the backup. Then the service gets a release for the image that it names now.
 */
static int choose_image(Revival *revival, Error *error) {
        const Layout *layout = revival->layout;
        CLEANUP(image_release) Image image = { 0 };
        int r = image_read(layout->pool, image_link_path(layout->pool, layout->name), &image, error);
        if (r < 0)
                return r;
        if (image_is_present(&image))
                return image_pin(layout->name, image.id, error);

        report_warning("%s: the image %.12s of the backup is not here, so it runs what %s is now",
                       layout->name, image.id, image.reference);
        revival->given.pool = layout->pool;
        flags_put(&revival->given, FLAG_IMAGE, image.reference);
        revival->installation.given = &revival->given;
        return 0;
}

/* As `lull set` does: the units are rendered from the flags, for this host and this lull. A config from which
 * no flags can be told stays with the units that it had. */
static int render_units(Revival *revival, Error *error) {
        Plan *plan = &revival->plan;
        Installation *installation = &revival->installation;
        int r = installed_load(plan, &installation->rendered, error);
        if (r >= 0 && !plan->lacks_app)
                r = plan_verify(plan, revival->bus, error);
        if (r >= 0 && plan_flag(plan, FLAG_IMAGE))
                r = choose_image(revival, error);
        if (r >= 0)
                r = protect_rendering(revival, error);
        if (r >= 0 && plan->lacks_app)
                r = manager_call(revival->bus, error, "Reload", "");
        else if (r >= 0)
                r = installation_write(installation, WRITE_UPDATE, error);
        if (r >= 0)
                grants_update(plan->layout, revival->bus, &revival->former, &installation->rendered);
        buffer_clear(&installation->report);
        installation->pending = EFFECT_NONE;
        return r < 0 ? r
                     : config_load_without_roots(revival->layout->files[FILE_CONFIG], &revival->config,
                                                 error);
}

static int keep_unloaded(Revival *revival, int dumps, const char *app, Error *error) {
        CLEANUP(closep) int folder = swap_provide_part(&revival->swap, PART_UNLOADED, error);
        if (folder < 0)
                return folder;
        if (renameat(dumps, app, folder, app) < 0)
                return error_set(error, negative_errno(), "cannot keep the dump of app %s: %m", app);
        progress_end();
        report_warning("%s: app %s has no ExecRestore=, so its dump is not loaded. It is in %s",
                       revival->layout->name, app, swap_part_path(&revival->swap, PART_UNLOADED));
        return 0;
}

/* What ExecRestore= is about to replace is dumped first. For a new service there may be nothing to dump yet.
 */
static int load_dump(Revival *revival, const Fact *dump, Error *error) {
        const Layout *layout = revival->layout;
        const AppConfig *app = config_find_app(revival->config, fact_word(dump, 0));
        CLEANUP(closep) int dumps = folder_open(revival->unpacked, PART_DUMPS);
        if (!app || !app->exec_restore)
                return fact_number(dump, 1) > 0 ? keep_unloaded(revival, dumps, fact_word(dump, 0), error)
                                                : 0;

        CLEANUP(closep) int former = swap_provide_part(&revival->swap, PART_DUMPS, error);
        if (former < 0)
                return former;
        int r = dump_make(layout, app->name, former, error);
        if (r == -EIO && !revival->existed)
                report_warning("%s: what ExecRestore= replaces is not kept, since %s", layout->name,
                               error->text);
        else if (r == -EIO)
                return error_set(error, r,
                                 "what ExecRestore= would replace cannot be kept, since %s.\n"
                                 "To restore without that, first run `lull remove%s %s`",
                                 error->text, layout_scope_flag(layout), layout->name);
        else if (r < 0 || (r = swap_note(&revival->swap, "dumped", app->name, error)) < 0)
                return r;
        return dump_load(layout, app->name, dumps, error);
}

static int protect_timers(Revival *revival, Error *error) {
        const Layout *layout = revival->layout;
        Pool *pool = layout->pool;
        int r = 0;
        for (size_t i = 0; i < revival->config->n_jobs && r >= 0; i++) {
                const char *stem = timers_stem(pool, layout->name, revival->config->jobs[i].name);
                const char *paths[] = {
                        pool_printf(pool, "%s/%s.service", layout->unit_folder, stem),
                        pool_printf(pool, "%s/%s.timer", layout->unit_folder, stem),
                        pool_printf(pool, "%s/timers.target.wants/%s.timer", layout->unit_folder, stem),
                };
                for (size_t k = 0; k < ELEMENTS(paths) && r >= 0; k++)
                        r = swap_protect_file(&revival->swap, paths[k], error);
        }
        return r;
}

static int open_gate(Revival *revival, Gate gate, Error *error) {
        CLEANUP(strings_release) Strings units = { 0 };
        int r = gate_list(revival->layout, revival->bus, gate, &units, error);
        if (r < 0 || units.count == 0)
                return r;
        r = swap_note(&revival->swap, "opened", gate == GATE_OWN ? "own" : "used", error);
        return r < 0 ? r : gate_open(revival->layout, revival->bus, gate, error);
}

static int prepare_start(Revival *revival, Error *error) {
        const Layout *layout = revival->layout;
        int r = timers_check(revival->config, error);
        if (r >= 0)
                r = protect_timers(revival, error);
        if (r >= 0 && revival->existed && !streq(revival->listener, read_listener(layout))) {
                r = swap_note(&revival->swap, "rebound", "socket", error);
                if (r >= 0)
                        unit_stop(revival->bus, layout->files[FILE_SOCKET_UNIT]);
        }
        if (r >= 0)
                r = service_refresh_secrets(layout->name, layout->user, error);
        if (r >= 0)
                r = installation_start_units(&revival->installation, error);
        if (r >= 0)
                r = open_gate(revival, GATE_USED, error);

        for (size_t i = 0; i < revival->section->count && r >= 0; i++) {
                const Fact *fact = &revival->section->items[i];
                if (streq(fact->key, "dump"))
                        r = load_dump(revival, fact, error);
        }
        return r;
}

/* A service that was turned off has been proved, and is turned off again. */
static void follow_socket_state(Revival *revival) {
        const Layout *layout = revival->layout;
        const Fact *socket = facts_find(revival->section, "socket", NULL);
        if (socket && streq(fact_word(socket, 0), "disabled")) {
                (void) unlink(layout_boot_link(layout, "socket"));
                (void) unlink(layout_boot_link(layout, "service"));
                installation_tell(&revival->installation, "It is disabled again, as it was in the backup.");
        }
        if (socket && streq(fact_word(socket, 1), "stopped")) {
                unit_stop(revival->bus, layout->files[FILE_SOCKET_UNIT]);
                installation_tell(&revival->installation, "It is stopped again, as it was in the backup.");
        }
}

static int prove(Revival *revival, Error *error) {
        const Layout *layout = revival->layout;
        Installation *installation = &revival->installation;
        Activation activation = { .installation = installation, .enable = true };
        progress_begin(0, "%s: waiting for its first answer", layout->name);
        int r = open_gate(revival, GATE_OWN, error);
        if (r >= 0)
                r = activate(&activation, error);
        progress_end();
        if (r >= 0 && activation.flaw)
                return error_set(error, -EREMOTEIO, "%s", activation.flaw);

        CLEANUP(buffer_release) Buffer changes = { 0 };
        if (r >= 0)
                r = timers_update(layout->name, layout->user, revival->config, &changes, error);
        if (r < 0)
                return r;
        for (size_t i = 0; i < revival->config->n_jobs; i++)
                installation_tell(installation, "Job %s is scheduled.", revival->config->jobs[i].name);
        installation_finish(installation);
        follow_socket_state(revival);
        return 0;
}

/* What a sharer wrote before the verdict would be taken back with the rest. */
int revival_exchange_and_prove(Revival *revival, Error *error) {
        int r = gate_close(revival->layout, revival->bus, GATE_SHARERS, error);
        if (r >= 0)
                r = gate_close(revival->layout, revival->bus, GATE_USED, error);
        progress_end();
        if (r >= 0)
                r = swap_enter_folders(&revival->swap, error);
        if (r >= 0)
                r = put_files(revival, error);
        if (r >= 0)
                r = render_units(revival, error);
        if (r >= 0)
                r = prepare_start(revival, error);
        if (r >= 0)
                r = prove(revival, error);
        return r < 0 ? r : swap_conclude(&revival->swap, SWAP_COMMITTED, error);
}

static void pause_again(Revival *revival) {
        const Layout *layout = revival->layout;
        CLEANUP(buffer_release) Buffer answer = { 0 };
        Conversation conversation = { CONTROL_PAUSE, .repeatable = true };
        Error error;
        int r = ask_service(&(Target){ .name = layout->name, .user = layout->user }, &conversation, &answer,
                            &error);
        if (r == CONTROL_OK)
                installation_tell(&revival->installation, "It is paused again, as it was before.");
        else
                report_warning("%s was paused, and may not be now: %s", layout->name,
                               r < 0 ? error.text : buffer_data(&answer));
}

static void report_revival(Revival *revival, const Strings *kept) {
        const Layout *layout = revival->layout;
        Installation *installation = &revival->installation;
        for (size_t i = 0; i < revival->sharers.count; i++)
                installation_tell(installation,
                                  "The service %s writes to one of these folders too, and finds it restored.",
                                  revival->sharers.items[i]);
        for (size_t i = 0; i < kept->count; i++)
                installation_tell(installation, "What was there before is kept in %s", kept->items[i]);
        if (plan_flag(&revival->plan, FLAG_PROXY_FILE))
                installation_tell(installation, "Now reload %s.", revival->plan.proxy->name);
        else if (!revival->existed && plan_snippet(&revival->plan))
                installation_tell(installation, "`lull proxy%s %s` prints the lines for its proxy.",
                                  layout_scope_flag(layout), layout->name);
        (void) printf("%s is restored.\n", layout->name);
        (void) print_buffer(&installation->report);
        (void) fflush(stdout);
        FACTS_FOREACH (warning, revival->section, "warning")
                report_warning("%s, when the backup was made: %s", layout->name, fact_word(warning, 0));
}

int service_refuse_existing(const Layout *layout, Error *error) {
        if (!layout_has_units(layout))
                return 0;
        return error_set(error, -EEXIST, "the service exists; --force replaces it, and keeps what it has");
}

static const char *describe_way_back(const Revival *revival) {
        if (!revival->existed)
                return "The service was not made.";
        return revival->swap.has_stranded_dump ? "The service's files are back as they were."
                                               : "The service is back as it was.";
}

int revival_finish(Revival *revival, int r, Error *error) {
        const Layout *layout = revival->layout;
        CLEANUP(strings_release) Strings kept = { 0 };
        Error second;
        if (r >= 0)
                farewell_set("%s is restored." OTHERS_STAY, layout->name);
        if (r >= 0 && revival->was_paused)
                pause_again(revival);
        if (recovery_finish(&revival->swap, revival->bus, &kept, &second) < 0)
                return error_set(
                        error, -EIO,
                        "%s\nThe way back failed too: %s\nThe service stays closed, and %s.restore.service "
                        "goes on trying.",
                        error->text, second.text, layout->name);
        if (r < 0) {
                farewell_set("%s was not restored." OTHERS_STAY, layout->name);
                return error_set(error, r, "%s\n%s%s", error->text, describe_way_back(revival),
                                 describe_kept(layout->pool, "What the restore had brought", &kept));
        }
        report_revival(revival, &kept);
        return 0;
}
