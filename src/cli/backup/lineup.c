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

static void add_once(Pool *pool, Strings *names, const char *name) {
        if (!strings_contain(names, name))
                pool->failed |= strings_add(names, name) < 0;
}

/* One that the archive lacks is asked on this host. */
static void add_used(const ArchivedService *services, size_t count, const char *name, Strings *used) {
        Layout layout = { .pool = services->layout.pool, .name = name, .user = services->layout.user };
        for (const ArchivedService *service = services; service < services + count; service++) {
                if (!streq(service->layout.name, name))
                        continue;
                FACTS_FOREACH (need, &service->section, "needs")
                        if (streq(fact_word(need, 0), "service"))
                                add_once(layout.pool, used, fact_word(need, 1));
                return;
        }

        CLEANUP(plan_release) Plan plan = plan_init(&layout);
        Error ignored;
        if (layout_resolve(&layout, &ignored) < 0 || plan_load(&plan, &ignored) < 0)
                return;
        for (size_t i = 0; i < plan.flags.values[FLAG_USES].count; i++)
                add_once(layout.pool, used, plan.flags.values[FLAG_USES].items[i]);
}

/* Of two copies of one folder, that of a state folder lacks the records, as it must. */
static bool folder_holds(const ArchivedService *holder, const Fact *folder, const char *path) {
        const char *own = folder_real_path(holder, folder);
        return streq(own, path) ? streq(fact_word(folder, FOLDER_KIND), "state") : path_is_within(path, own);
}

/* It may instead have a link there, which this host does not have yet. */
static bool copy_has_folder(const ArchivedService *holder, const Fact *folder, const char *path,
                            int archive) {
        Error ignored;
        CLEANUP(closep) int top = service_open_unpacked(holder, archive, &ignored);
        CLEANUP(closep)
        int fd = folder_open(top, pool_printf(holder->layout.pool, PART_DATA "%s%s",
                                              fact_word(folder, FOLDER_PATH),
                                              path + strlen(folder_real_path(holder, folder))));
        return fd >= 0;
}

static void service_relate(ArchivedService *service, const ArchivedService *services, size_t count,
                           int archive) {
        Pool *pool = service->layout.pool;
        add_used(services, count, service->layout.name, &service->used);
        for (size_t i = 0; i < service->used.count; i++)
                add_used(services, count, service->used.items[i], &service->used);

        FACTS_FOREACH (folder, &service->section, "folder") {
                const char *path = folder_real_path(service, folder);
                bool is_behind_link = false;
                for (const ArchivedService *other = services; other < services + count; other++)
                        FACTS_FOREACH (outer, &other->section, "folder") {
                                if (other == service || !folder_holds(other, outer, path))
                                        continue;
                                add_once(pool, &service->holders, other->layout.name);
                                is_behind_link |= !copy_has_folder(other, outer, path, archive);
                        }
                if (!is_behind_link)
                        add_once(pool, &service->folders, path);
        }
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
        for (size_t i = 0; i < sorting->count; i++) {
                const ArchivedService *other = &sorting->given[i];
                if (strings_contain(&service->used, other->layout.name) ||
                    (strings_contain(&service->holders, other->layout.name) &&
                     !strings_contain(&other->used, service->layout.name)))
                        sorting_take(sorting, i);
        }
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

int lineup_arrange(ArchivedService *services, size_t count, int archive, Error *error) {
        if (count == 0)
                return 0;
        Pool *pool = services[0].layout.pool;
        for (size_t i = 0; i < count; i++)
                service_relate(&services[i], services, count, archive);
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
        for (size_t i = 0; i < count; i++) {
                strings_release(&services[i].folders);
                strings_release(&services[i].used);
                strings_release(&services[i].holders);
        }
}

size_t lineup_find_bringer(const ArchivedService *services, size_t count, size_t owner, const Fact *folder) {
        const char *path = folder_real_path(&services[owner], folder);
        bool is_shared = false;
        for (size_t i = 0; i < count && strings_contain(&services[owner].folders, path); i++) {
                if (i == owner || !folder_overlaps_any(path, &services[i].folders))
                        continue;
                is_shared = true;
                FACTS_FOREACH (other, &services[i].section, "folder")
                        if (folder_holds(&services[i], other, path))
                                return count;
                if (i < owner && strings_contain(&services[i].folders, path) &&
                    !folder_holds(&services[owner], folder, path))
                        return count;
        }
        return is_shared ? services[owner].leader : owner;
}

int service_open_unpacked(const ArchivedService *service, int archive, Error *error) {
        int fd = folder_open(archive,
                             pool_printf(service->layout.pool, ARCHIVE_SERVICES "/%s", service->layout.name));
        return fd < 0 ? error_set(error, -EBADMSG, "the archive lacks its files") : fd;
}
