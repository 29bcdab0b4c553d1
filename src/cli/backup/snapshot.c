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

/* The dumps in a pause may take this long in all, and at most a quarter of ResponseTimeoutSec=. */
#define QUICK_DUMPS_MAX (5 * SECOND)

typedef struct Taking {
        Snapshot *snapshot;
        const Layout *layout;
        const Config *config;
        int dumps; /* their folder */
        int lease;

        Usec pass_began_at;
        Usec dumps_took;     /* 0 if there are none */
        Tally data_at_dumps; /* as the pass before them found it */
        bool may_dump_in_pause;
} Taking;

/* The services that share folders, directly or through one another. */
typedef struct Group {
        Taking *takings;
        size_t count;
        const char *failed; /* the name of the one that an error is about */
} Group;

static void group_release(Group *group) {
        for (size_t i = 0; i < group->count; i++) {
                closep(&group->takings[i].dumps);
                closep(&group->takings[i].lease);
        }
}

static int group_each(Group *group, int (*step)(Taking *taking, Error *error), Error *error) {
        for (size_t i = 0; i < group->count; i++) {
                int r = step(&group->takings[i], error);
                if (r < 0) {
                        group->failed = group->takings[i].layout->name;
                        return r;
                }
        }
        return 0;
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
                pool->failed |= strings_add(&snapshot->folders, inventory->folders[i].real) < 0;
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

static Usec group_time_for_dumps(const Group *group) {
        Usec limit = QUICK_DUMPS_MAX;
        for (const Taking *taking = group->takings; taking < group->takings + group->count; taking++)
                for (size_t i = 0; i < taking->config->n_apps; i++)
                        limit = MIN(limit, taking->config->apps[i].response_timeout / 4);
        return limit;
}

static int copy_changes(Taking *taking, Error *error) {
        progress_begin(0, "%s: paused, and copying what has changed", taking->layout->name);
        int r = run_pass(taking, true, error);
        if (r >= 0 && dumps_are_behind(taking) && taking->may_dump_in_pause)
                r = make_dumps(taking, error);
        return r;
}

static int copy_in_pause(void *userdata, Error *error) {
        Group *group = userdata;
        Usec left = group_time_for_dumps(group);
        for (Taking *taking = group->takings; taking < group->takings + group->count; taking++) {
                taking->may_dump_in_pause = taking->dumps_took <= left;
                left -= taking->may_dump_in_pause ? taking->dumps_took : 0;
        }
        return group_each(group, copy_changes, error);
}

/* Without it, the database would stop with the app, and its start would be part of the pause. */
static int take_lease(Taking *taking, Error *error) {
        for (size_t i = 0; i < taking->config->n_apps; i++)
                if (taking->config->apps[i].exec_backup)
                        return lease_take_companions(taking->layout->name, taking->layout->user,
                                                     &taking->lease, error);
        return 0;
}

static bool group_has(const Group *group, const char *name) {
        for (size_t i = 0; i < group->count; i++)
                if (streq(group->takings[i].layout->name, name))
                        return true;
        return false;
}

/* A service is paused before those that it uses, since it needs them to finish its requests. */
static void add_after_its_users(const Group *group, const char *name, Strings *seen, Strings *writers) {
        Pool *pool = group->takings[0].layout->pool;
        if (strings_contain(seen, name) || (pool->failed |= strings_add(seen, name) < 0))
                return;
        for (const Taking *taking = group->takings; taking < group->takings + group->count; taking++)
                if (strings_contain(&taking->snapshot->inventory.plan.flags.values[FLAG_USES], name))
                        add_after_its_users(group, taking->layout->name, seen, writers);
        pool->failed |= strings_add(writers, name) < 0;
}

static int find_writers(const Group *group, sd_bus *bus, Strings *writers, Error *error) {
        CLEANUP(strings_release) Strings sharers = { 0 }, seen = { 0 };
        for (const Taking *taking = group->takings; taking < group->takings + group->count; taking++) {
                int r = sharers_find(taking->layout, bus, &taking->snapshot->folders, &sharers, error);
                if (r < 0)
                        return r;
        }
        for (size_t i = 0; i < sharers.count; i++)
                if (!group_has(group, sharers.items[i]))
                        add_after_its_users(group, sharers.items[i], &seen, writers);
        for (size_t i = 0; i < group->count; i++)
                add_after_its_users(group, group->takings[i].layout->name, &seen, writers);
        return pool_error(group->takings[0].layout->pool, error);
}

static int copy_while_serving(Taking *taking, Error *error) {
        progress_begin(taking->snapshot->size.room, "%s: copying", taking->layout->name);
        int r = run_pass(taking, false, error);
        if (r >= 0)
                r = take_lease(taking, error);
        return r < 0 ? r : make_dumps(taking, error);
}

static int catch_up(Taking *taking, Error *error) {
        if (clock_now(CLOCK_MONOTONIC) - taking->pass_began_at <= CATCH_UP_AFTER)
                return 0;
        progress_begin(0, "%s: catching up", taking->layout->name);
        return run_pass(taking, false, error);
}

/* All jobs come first, so that no visitor waits for one. */
static int copy_data(Group *group, sd_bus *bus, Error *error) {
        const Layout *layout = group->takings[0].layout;
        CLEANUP(strings_release) Strings writers = { 0 };
        CLEANUP(job_locks_release) JobLocks locks = { 0 };
        int r = group_each(group, copy_while_serving, error);
        if (r >= 0)
                r = find_writers(group, bus, &writers, error);
        if (r >= 0)
                r = services_hold_jobs(layout, &writers, &locks, error);
        if (r >= 0)
                r = group_each(group, catch_up, error);
        return r < 0 ? r : services_hold_apps(layout, bus, &writers, copy_in_pause, group, error);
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

static int taking_begin(Taking *taking, sd_bus *bus, int work, MemberSpool *spool, Error *error) {
        Inventory *inventory = &taking->snapshot->inventory;
        CLEANUP(closep)
        int folder = folder_provide(
                work, pool_printf(taking->layout->pool, ARCHIVE_SERVICES "/%s", taking->layout->name));
        taking->dumps = folder < 0 ? folder : folder_provide(folder, PART_DUMPS);
        if (taking->dumps < 0)
                return error_set(error, taking->dumps, "cannot make a folder for its copy: %m");

        int r = note_state(inventory, bus, error);
        for (size_t i = 0; i < inventory->files.count && r >= 0; i++)
                r = copy_settings_file(inventory, inventory->files.items[i], folder, error);
        return r < 0 ? r : open_copies(taking->snapshot, folder, spool, error);
}

static int taking_finish(Taking *taking, Error *error) {
        Snapshot *snapshot = taking->snapshot;
        closep(&taking->lease);
        int r = check_release(&snapshot->inventory, error);
        if (r < 0)
                return r;

        snapshot->size = tally_data(snapshot);
        r = note_dumps(taking, error);
        if (r >= 0)
                r = note_folders(snapshot, error);
        return r < 0 ? r : pool_error(taking->layout->pool, error);
}

static void group_gather(Group *group, Snapshot *member, Snapshot *all, size_t count) {
        member->is_taken = true;
        group->takings[group->count++] = (Taking){ member, &member->inventory.layout,
                                                   member->inventory.config, .dumps = -1, .lease = -1 };
        for (Snapshot *other = all; other < all + count; other++)
                if (!other->is_taken && folders_overlap(&member->folders, &other->folders))
                        group_gather(group, other, all, count);
}

static int group_take(Group *group, sd_bus *bus, int work, MemberSpool *spool, Error *error) {
        for (size_t i = group->count; i-- > 0;) {
                group->failed = group->takings[i].layout->name;
                int r = taking_begin(&group->takings[i], bus, work, spool, error);
                if (r < 0)
                        return r;
        }
        int r = copy_data(group, bus, error);
        return r < 0 ? r : group_each(group, taking_finish, error);
}

int snapshots_take(Snapshot *snapshots, size_t count, sd_bus *bus, int work, MemberSpool *spool,
                   Error *error) {
        Pool *pool = snapshots[0].inventory.layout.pool;
        Taking *takings = pool_allocate(pool, count * sizeof(Taking));
        if (!takings)
                return pool_error(pool, error);
        for (Snapshot *first = snapshots; first < snapshots + count; first++) {
                if (first->is_taken)
                        continue;
                CLEANUP(group_release) Group group = { .takings = takings };
                group_gather(&group, first, snapshots, count);
                int r = group_take(&group, bus, work, spool, error);
                if (r < 0)
                        return error_set(error, r, "%s: %s", group.failed, error->text);
        }
        return 0;
}

void snapshot_release(Snapshot *snapshot) {
        for (size_t i = 0; i < snapshot->n_copies; i++)
                copy_release(&snapshot->copies[i]);
        strings_release(&snapshot->folders);
        inventory_release(&snapshot->inventory);
}
