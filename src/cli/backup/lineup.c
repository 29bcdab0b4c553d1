/* Sorts the services of an archive by what they use and what they share. */
#include "cli/backup/lineup.h"

#include "cli/backup/files.h"
#include "cli/backup/manifest.h"
#include "cli/backup/sharers.h"
#include "cli/host/sandbox.h"
#include "cli/service/installed.h"

static const char *folder_real_path(const ArchivedService *service, const Fact *folder) {
        return pool_real_path(service->layout.pool, fact_word(folder, FOLDER_PATH));
}

static bool service_uses(const ArchivedService *service, const char *name) {
        FACTS_FOREACH (need, &service->section, "needs")
                if (streq(fact_word(need, 0), "service") && streq(fact_word(need, 1), name))
                        return true;
        return false;
}

typedef struct Sorting {
        const ArchivedService *given;
        bool *is_seen;
        size_t count;
        ArchivedService *next; /* the place to fill */
} Sorting;

static void sorting_take(Sorting *sorting, size_t index) {
        const ArchivedService *service = &sorting->given[index];
        if (sorting->is_seen[index])
                return;
        sorting->is_seen[index] = true;
        for (size_t i = 0; i < sorting->count; i++)
                if (service_uses(service, sorting->given[i].layout.name))
                        sorting_take(sorting, i);
        *sorting->next++ = *service;
}

static void join_group(ArchivedService *services, size_t count, size_t member, size_t leader) {
        services[member].leader = leader;
        for (size_t i = 0; i < count; i++)
                if (services[i].leader == count &&
                    folders_overlap(&services[member].folders, &services[i].folders))
                        join_group(services, count, i, leader);
}

static void find_groups(ArchivedService *services, size_t count) {
        for (size_t i = 0; i < count; i++)
                services[i].leader = count;
        for (size_t i = 0; i < count; i++)
                if (services[i].leader == count)
                        join_group(services, count, i, i);
}

int lineup_arrange(ArchivedService *services, size_t count, Error *error) {
        if (count == 0)
                return 0;
        Pool *pool = services[0].layout.pool;
        for (ArchivedService *service = services; service < services + count; service++)
                FACTS_FOREACH (folder, &service->section, "folder")
                        pool->failed |= strings_add(&service->folders, folder_real_path(service, folder)) < 0;
        find_groups(services, count);

        ArchivedService *given = pool_allocate(pool, count * sizeof(*given));
        Sorting sorting = { given, pool_allocate(pool, count * sizeof(bool)), count, services };
        if (!given || !sorting.is_seen)
                return pool_error(pool, error);
        memcpy(given, services, count * sizeof(*given));
        for (size_t leader = 0; leader < count; leader++)
                for (size_t i = leader; i < count; i++)
                        if (given[i].leader == leader)
                                sorting_take(&sorting, i);
        find_groups(services, count);
        return pool_error(pool, error);
}

void lineup_release(ArchivedService *services, size_t count) {
        for (size_t i = 0; i < count; i++)
                strings_release(&services[i].folders);
}

/* Of two copies of one folder, that of a state folder lacks the records, as it must. */
static bool folder_prevails(const Fact *folder, size_t owner, const Fact *other, size_t other_owner) {
        bool is_state = streq(fact_word(folder, FOLDER_KIND), "state");
        return is_state == streq(fact_word(other, FOLDER_KIND), "state") ? owner < other_owner : is_state;
}

size_t lineup_find_bringer(const ArchivedService *services, size_t count, size_t owner, const Fact *folder) {
        const char *path = folder_real_path(&services[owner], folder);
        bool is_shared = false;
        for (size_t i = 0; i < count; i++) {
                if (i == owner || !folder_overlaps_any(path, &services[i].folders))
                        continue;
                is_shared = true;
                FACTS_FOREACH (other, &services[i].section, "folder") {
                        const char *other_path = folder_real_path(&services[i], other);
                        if (streq(path, other_path) ? folder_prevails(other, i, folder, owner)
                                                    : path_is_within(path, other_path))
                                return count;
                }
        }
        return is_shared ? services[owner].leader : owner;
}

void service_list_used(const ArchivedService *service, Strings *names) {
        Pool *pool = service->layout.pool;
        FACTS_FOREACH (need, &service->section, "needs")
                if (streq(fact_word(need, 0), "service"))
                        pool->failed |= strings_add(names, fact_word(need, 1)) < 0;

        for (size_t i = 0; i < names->count; i++) {
                Layout layout = { .pool = pool, .name = names->items[i], .user = service->layout.user };
                CLEANUP(plan_release) Plan plan = plan_init(&layout);
                Error ignored;
                if (layout_resolve(&layout, &ignored) < 0 || plan_load(&plan, &ignored) < 0)
                        continue;
                const Strings *used = &plan.flags.values[FLAG_USES];
                for (size_t k = 0; k < used->count; k++)
                        if (!strings_contain(names, used->items[k]))
                                pool->failed |= strings_add(names, used->items[k]) < 0;
        }
}

int service_open_unpacked(const ArchivedService *service, int archive, Error *error) {
        int fd = folder_open(archive,
                             pool_printf(service->layout.pool, ARCHIVE_SERVICES "/%s", service->layout.name));
        return fd < 0 ? error_set(error, -EBADMSG, "the archive lacks its files") : fd;
}
