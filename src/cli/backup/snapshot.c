/* Copies a service while it serves, and then once more, with its apps stopped, what has changed. */
#include "cli/backup/snapshot.h"

#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <pwd.h>

#include "base/clock.h"
#include "base/filesystem.h"
#include "cli/backup/dump.h"
#include "cli/backup/files.h"
#include "cli/backup/manifest.h"
#include "cli/backup/sharers.h"
#include "cli/backup/stillness.h"
#include "cli/common/progress.h"
#include "cli/common/terminal.h"
#include "cli/host/untrusted.h"
#include "cli/service/image.h"
#include "cli/service/state.h"
#include "cli/systemd/lease-client.h"
#include "records/records.h"

/* After this long, another pass while the service serves is worth it for a shorter pause. */
#define CATCH_UP_AFTER SECOND

/* Dumps that take longer than this, or than a quarter of ResponseTimeoutSec=, are not made in the pause. */
#define QUICK_DUMPS_MAX (5 * SECOND)

typedef struct Taking {
        Snapshot *snapshot;
        const Layout *layout;
        const Config *config;
        int dumps; /* their folder */
        int lease, jobs_lock;

        Usec pass_began_at;
        Usec dumps_took;     /* 0 if there are none */
        Tally data_at_dumps; /* as the pass before them found it */
} Taking;

static void taking_release(Taking *taking) {
        closep(&taking->dumps);
        closep(&taking->lease);
        closep(&taking->jobs_lock);
}

static void tally_join(Tally *sum, const Tally *part) {
        sum->entries += part->entries;
        sum->room += part->room;
        sum->checksum += part->checksum;
}

static int prepare_copy(const Inventory *inventory, const DataFolder *folder, Copy *copy, Error *error) {
        static const char *const skipped_in_state[] = { RECORDS_SUBFOLDER, REPLACED_FOLDER, NULL };
        static const char *const skipped_elsewhere[] = { REPLACED_FOLDER, NULL };
        copy->path = folder->path;
        copy->skipped = streq(folder->kind, "state") ? skipped_in_state : skipped_elsewhere;
        copy->account = geteuid() == 0 ? inventory->plan.sandbox.account.uid : 0;
        if (inventory->first_container_id != 0) {
                copy->owners.users.range.from = copy->owners.groups.range.from =
                        inventory->first_container_id;
                copy->owners.users.range_size = copy->owners.groups.range_size = CONTAINER_IDS;
        }

        CLEANUP(place_close) Place place = PLACE_CLOSED;
        int r = place_find(&place, folder->real, error);
        if (r < 0)
                return r;
        if (place.linked)
                return error_set(error, -ESTALE, "%s has just been replaced by a link", folder->real);
        copy->from = folder_open(place.fd, ".");
        return copy->from < 0 ? error_set(error, copy->from, "cannot read %s: %m", folder->path) : 0;
}

int snapshot_prepare(Snapshot *snapshot, Pool *pool, sd_bus *bus, const char *name, bool user, Error *error) {
        const Inventory *inventory = &snapshot->inventory;
        int r = inventory_take(&snapshot->inventory, pool, bus, name, user, error);
        if (r < 0)
                return r;
        snapshot->copies = pool_allocate(pool, (inventory->n_folders + 1) * sizeof(Copy));
        if (!snapshot->copies)
                return pool_error(pool, error);

        progress_begin(0, "%s: looking at its data", name);
        snapshot->size =
                (Tally){ .entries = 4 * inventory->files.count, .room = 16 * KIB * inventory->files.count };
        for (size_t i = 0; i < inventory->n_folders && r >= 0; i++) {
                Copy *copy = &snapshot->copies[snapshot->n_copies++];
                *copy = COPY_CLOSED;
                r = prepare_copy(inventory, &inventory->folders[i], copy, error);
                if (r >= 0)
                        r = copy_measure(copy, &snapshot->size, error);

                /* A host may have more folders than a process has descriptors. */
                closep(&copy->from);
        }
        return r;
}

static int open_copies(Snapshot *snapshot, int folder, MemberSpool *spool, Error *error) {
        const Inventory *inventory = &snapshot->inventory;
        for (size_t i = 0; i < snapshot->n_copies; i++) {
                Copy *copy = &snapshot->copies[i];
                int r = prepare_copy(inventory, &inventory->folders[i], copy, error);
                if (r < 0)
                        return r;
                copy->spool = spool;
                copy->prefix = pool_printf(inventory->layout.pool, ARCHIVE_SERVICES "/%s/" PART_DATA "%s/",
                                           inventory->layout.name, copy->path);
                copy->to = folder_provide(folder,
                                          pool_printf(inventory->layout.pool, PART_DATA "%s", copy->path));
                if (copy->to < 0)
                        return error_set(error, copy->to, "cannot write the copy of %s: %m", copy->path);
        }
        return 0;
}

static int run_pass(Taking *taking, bool is_last, Error *error) {
        taking->pass_began_at = clock_now(CLOCK_MONOTONIC);
        int r = 0;
        for (size_t i = 0; i < taking->snapshot->n_copies && r >= 0; i++)
                r = copy_pass(&taking->snapshot->copies[i], is_last, error);
        return r;
}

static Tally tally_data(const Snapshot *snapshot) {
        Tally sum = { 0 };
        for (size_t i = 0; i < snapshot->n_copies; i++)
                tally_join(&sum, &snapshot->copies[i].tally);
        return sum;
}

/* Dumps. Each is consistent in itself. It fits the files if those have stayed the same since before it began,
 * and else it is made again in the pause, unless visitors would have to wait too long for that. */

static int make_dumps(Taking *taking, Error *error) {
        const Config *config = taking->config;
        Usec began_at = clock_now(CLOCK_MONOTONIC);
        taking->data_at_dumps = tally_data(taking->snapshot);
        for (const AppConfig *app = config->apps; app < config->apps + config->n_apps; app++) {
                if (!app->exec_backup)
                        continue;
                int r = dump_make(taking->layout, app->name, taking->dumps, error);
                if (r < 0)
                        return r;
                taking->dumps_took = clock_now(CLOCK_MONOTONIC) - began_at;
        }
        return 0;
}

static bool dumps_are_behind(const Taking *taking) {
        Tally now = tally_data(taking->snapshot);
        return taking->dumps_took > 0 && !tally_equal(&now, &taking->data_at_dumps);
}

static bool dumps_are_quick(const Taking *taking) {
        Usec limit = QUICK_DUMPS_MAX;
        for (size_t i = 0; i < taking->config->n_apps; i++)
                limit = MIN(limit, taking->config->apps[i].response_timeout / 4);
        return taking->dumps_took <= limit;
}

static int copy_in_pause(void *userdata, Error *error) {
        Taking *taking = userdata;
        progress_begin(0, "%s: paused, and copying what has changed", taking->layout->name);
        int r = run_pass(taking, true, error);
        if (r >= 0 && dumps_are_behind(taking) && dumps_are_quick(taking))
                r = make_dumps(taking, error);
        return r;
}

/* Without it, the database would stop with the app, and its start would be part of the pause. */
static int take_lease(Taking *taking, Error *error) {
        for (size_t i = 0; i < taking->config->n_apps; i++)
                if (taking->config->apps[i].exec_backup)
                        return lease_take_companions(taking->layout->name, taking->layout->user,
                                                     &taking->lease, error);
        return 0;
}

/* A service is paused before those that it uses, since it needs them to finish its requests. */
static int pause_and_copy(Taking *taking, sd_bus *bus, Error *error) {
        const Inventory *inventory = &taking->snapshot->inventory;
        const Strings *used = &inventory->plan.flags.values[FLAG_USES];
        Pool *pool = taking->layout->pool;
        CLEANUP(strings_release) Strings folders = { 0 }, sharers = { 0 }, writers = { 0 };
        for (size_t i = 0; i < inventory->n_folders; i++)
                pool->failed |= strings_add(&folders, inventory->folders[i].real) < 0;
        int r = sharers_find(taking->layout, bus, &folders, &sharers, error);
        if (r < 0)
                return r;

        for (size_t i = 0; i < sharers.count; i++)
                if (!strings_contain(used, sharers.items[i]))
                        pool->failed |= strings_add(&writers, sharers.items[i]) < 0;
        pool->failed |= strings_add(&writers, taking->layout->name) < 0;
        for (size_t i = 0; i < sharers.count; i++)
                if (strings_contain(used, sharers.items[i]))
                        pool->failed |= strings_add(&writers, sharers.items[i]) < 0;
        return services_hold_back(taking->layout, bus, &writers, copy_in_pause, taking, error);
}

static int copy_data(Taking *taking, sd_bus *bus, Error *error) {
        const char *name = taking->layout->name;
        progress_begin(taking->snapshot->size.room, "%s: copying", name);
        int r = run_pass(taking, false, error);
        if (r >= 0)
                r = take_lease(taking, error);
        if (r >= 0)
                r = make_dumps(taking, error);
        if (r >= 0)
                r = jobs_hold_back(taking->layout, &taking->jobs_lock, error);
        if (r >= 0 && clock_now(CLOCK_MONOTONIC) - taking->pass_began_at > CATCH_UP_AFTER) {
                progress_begin(0, "%s: catching up", name);
                r = run_pass(taking, false, error);
        }
        if (r >= 0)
                r = pause_and_copy(taking, bus, error);
        closep(&taking->jobs_lock);
        closep(&taking->lease);
        return r;
}

/* The manifest. */

/* A dynamic account's id means nothing later, and since systemd 257 its files are nobody's. */
static const char *name_id(const Inventory *inventory, uint32_t id, bool is_user) {
        bool is_dynamic = id == NOBODY_ID || (id >= FIRST_DYNAMIC_ID && id <= LAST_DYNAMIC_ID);
        if (is_dynamic && inventory->plan.format == 1 && plan_has_own_account(&inventory->plan))
                return layout_account_name(&inventory->layout);
        const struct passwd *user = is_user ? getpwuid(id) : NULL;
        const struct group *group = is_user ? NULL : getgrgid(id);
        if (user)
                return user->pw_name;
        return group ? group->gr_name : "";
}

static void note_id(Inventory *inventory, uint32_t id, bool is_user) {
        facts_add(&inventory->facts, is_user ? "user" : "group", number_word(inventory->layout.pool, id),
                  name_id(inventory, id, is_user));
}

static int note_folders(Snapshot *snapshot, Error *error) {
        Inventory *inventory = &snapshot->inventory;
        Pool *pool = inventory->layout.pool;
        for (size_t i = 0; i < snapshot->n_copies; i++) {
                Copy *copy = &snapshot->copies[i];
                int r = copy_seal(copy, error);
                if (r < 0)
                        return r;
                facts_add(&inventory->facts, "folder", copy->path, inventory->folders[i].kind,
                          number_word(pool, copy->tally.entries), number_word(pool, copy->tally.room),
                          number_word(pool, copy->tally.checksum));
                if (copy->n_special > 0)
                        facts_add(&inventory->facts, "omits",
                                  pool_printf(pool, "%" PRIu64 " device(s) or pipe(s) in %s", copy->n_special,
                                              copy->path));
                for (size_t k = 0; k < copy->owners.users.count; k++)
                        note_id(inventory, copy->owners.users.pairs[k].from, true);
                for (size_t k = 0; k < copy->owners.groups.count; k++)
                        note_id(inventory, copy->owners.groups.pairs[k].from, false);
                snapshot->has_attributes |= copy->has_attributes;
                copy_release(copy);
        }

        for (size_t i = 0; i < inventory->facts.count; i++)
                if (streq(inventory->facts.items[i].key, "parent")) {
                        note_id(inventory, (uint32_t) fact_number(&inventory->facts.items[i], 2), true);
                        note_id(inventory, (uint32_t) fact_number(&inventory->facts.items[i], 3), false);
                }
        return 0;
}

static int note_dump(Taking *taking, const AppConfig *app, Error *error) {
        Inventory *inventory = &taking->snapshot->inventory;
        Pool *pool = taking->layout->pool;
        const char *unit = plan_flag(&inventory->plan, FLAG_WITH);
        struct stat status;
        uint64_t checksum = 0;
        int r = fstatat(taking->dumps, app->name, &status, 0) < 0
                        ? negative_errno()
                        : contents_checksum(taking->dumps, app->name, S_IFREG, &checksum);
        if (r < 0)
                return error_set(error, r, "cannot read the dump of app %s: %m", app->name);

        if (status.st_size == 0 && unit && app->exec_restore)
                return error_set(
                        error, -ENODATA,
                        "ExecBackup= of app %s wrote nothing to its standard output, so the archive would "
                        "lack the data of %s",
                        app->name, unit);
        if (status.st_size == 0 && unit)
                facts_add(&inventory->facts, "omits", pool_printf(pool, "the data of %s", unit));
        if (status.st_size > 0 && !app->exec_restore)
                facts_add(&inventory->facts, "warning",
                          pool_printf(pool, "app %s has no ExecRestore=, so a restore does not load its dump",
                                      app->name));
        facts_add(&inventory->facts, "dump", app->name, number_word(pool, (uint64_t) status.st_size),
                  number_word(pool, checksum));
        tally_add(&taking->snapshot->size, "", &status, 0);
        return 0;
}

static int note_dumps(Taking *taking, Error *error) {
        const Config *config = taking->config;
        if (dumps_are_behind(taking))
                facts_add(
                        &taking->snapshot->inventory.facts, "warning",
                        pool_printf(
                                taking->layout->pool,
                                "ExecBackup= takes %s, which is too long for a pause, so some files are newer "
                                "than the dump",
                                describe_span(taking->dumps_took).text));
        int r = 0;
        for (const AppConfig *app = config->apps; app < config->apps + config->n_apps && r >= 0; app++)
                if (app->exec_backup)
                        r = note_dump(taking, app, error);
        return r;
}

static int copy_settings_file(Inventory *inventory, const char *path, int folder, Error *error) {
        Pool *pool = inventory->layout.pool;
        CLEANUP(buffer_release) Buffer contents = { 0 };
        CLEANUP(place_close) Place place = PLACE_CLOSED;
        int r = place_find(&place, path, error);
        CLEANUP(closep) int original = r < 0 ? r : place_open(&place, path, error);
        if (original < 0)
                return original;

        /* By descriptor, so that the owner and mode are those of what was read. */
        r = file_read_open(original, path, SETTINGS_SIZE_MAX, &contents, error);
        if (r < 0)
                return r;

        CLEANUP(closep) int copy = file_create(folder, pool_printf(pool, PART_FILES "%s", path), &contents);
        r = copy < 0 ? copy : metadata_write(copy, &place.status, &(Buffer){ 0 });
        if (r < 0)
                return error_set(error, r, "cannot write the copy of %s: %m", path);
        facts_add(&inventory->facts, "file", path,
                  number_word(pool, checksum_bytes(buffer_data(&contents), buffer_size(&contents))));
        note_id(inventory, place.status.st_uid, true);
        note_id(inventory, place.status.st_gid, false);
        return 0;
}

static int note_state(Inventory *inventory, sd_bus *bus, Error *error) {
        const Layout *layout = &inventory->layout;
        UnitState socket;
        int r = unit_get_state(bus, layout->name, "socket", &socket, error);
        if (r < 0)
                return r;
        facts_add(&inventory->facts, "socket",
                  layout_has(layout, layout_boot_link(layout, "socket")) ? "enabled" : "disabled",
                  unit_is_down(&socket) ? "stopped" : "started");

        CLEANUP(survey_release) Survey survey = { 0 };
        Error ignored;
        if (survey_service(&survey, bus, layout->name, layout->user, &ignored) >= 0 && survey.status.degraded)
                facts_add(
                        &inventory->facts, "warning",
                        "the service is degraded: the archive has the config and the release that are on disk, and "
                        "not those that serve");
        return 0;
}

/* The data may have been migrated for the new code. */
static int check_release(const Inventory *inventory, Error *error) {
        const char *link = inventory->config->server.release_link;
        if (inventory->release && !streq(inventory->release, pool_real_path(inventory->layout.pool, link)))
                return error_set(error, -ESTALE, "another release has been deployed meanwhile; try again");
        return 0;
}

int snapshot_take(Snapshot *snapshot, sd_bus *bus, int folder, MemberSpool *spool, Error *error) {
        Inventory *inventory = &snapshot->inventory;
        CLEANUP(taking_release)
        Taking taking = { snapshot,          &inventory->layout,
                          inventory->config, folder_provide(folder, PART_DUMPS),
                          .lease = -1,       .jobs_lock = -1 };
        if (taking.dumps < 0)
                return error_set(error, taking.dumps, "cannot make a folder for its copy: %m");

        int r = note_state(inventory, bus, error);
        for (size_t i = 0; i < inventory->files.count && r >= 0; i++)
                r = copy_settings_file(inventory, inventory->files.items[i], folder, error);
        if (r >= 0)
                r = open_copies(snapshot, folder, spool, error);
        if (r >= 0)
                r = copy_data(&taking, bus, error);
        if (r >= 0)
                r = check_release(inventory, error);
        if (r < 0)
                return r;

        snapshot->size = tally_data(snapshot);
        r = note_dumps(&taking, error);
        if (r >= 0)
                r = note_folders(snapshot, error);
        return r < 0 ? r : pool_error(inventory->layout.pool, error);
}

void snapshot_release(Snapshot *snapshot) {
        for (size_t i = 0; i < snapshot->n_copies; i++)
                copy_release(&snapshot->copies[i]);
        inventory_release(&snapshot->inventory);
}
