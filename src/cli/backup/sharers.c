/* Asks systemd who else can write to a folder, and holds those services back one within another. */
#include "cli/backup/sharers.h"

#include "cli/backup/stillness.h"
#include "cli/host/paths.h"
#include "cli/host/sandbox.h"

bool folder_overlaps_any(const char *folder, const Strings *others) {
        for (size_t i = 0; i < others->count; i++)
                if (path_is_within(folder, others->items[i]) || path_is_within(others->items[i], folder))
                        return true;
        return false;
}

bool folders_overlap(const Strings *a, const Strings *b) {
        for (size_t i = 0; i < a->count; i++)
                if (folder_overlaps_any(a->items[i], b))
                        return true;
        return false;
}

/* Returns 1 if it does. */
static int service_shares(const Layout *other, sd_bus *bus, const Strings *folders, Error *error) {
        CLEANUP(strings_release) Strings paths = { 0 };
        int r = unit_get_strings(bus, other->name, "service", "Service", "ReadWritePaths", "as", &paths,
                                 error);
        if (r < 0)
                return r;
        for (size_t i = 0; i < paths.count; i++)
                if (folder_overlaps_any(
                            pool_real_path(other->pool, paths.items[i] + strspn(paths.items[i], "-+")),
                            folders))
                        return 1;
        return folder_overlaps_any(pool_real_path(other->pool, other->state_folder), folders);
}

int sharers_find(const Layout *layout, sd_bus *bus, const Strings *folders, Strings *names, Error *error) {
        CLEANUP(strings_release) Strings all = { 0 };
        int r = service_list(layout->user, &all, error);
        for (size_t i = 0; i < all.count && r >= 0; i++) {
                CLEANUP(pool_release) Pool pool = { 0 };
                Layout other = { .pool = &pool, .name = all.items[i], .user = layout->user };
                if (streq(other.name, layout->name) || layout_resolve(&other, error) < 0 ||
                    !layout_has_units(&other))
                        continue;
                r = service_shares(&other, bus, folders, error);
                if (r > 0 && strings_add(names, other.name) < 0)
                        return error_set(error, -ENOMEM, "%m");
        }
        return MIN(r, 0);
}

static int resolve(const Layout *beside, const char *name, Layout *layout, Error *error) {
        *layout = (Layout){ .pool = beside->pool, .name = name, .user = beside->user };
        return layout_resolve(layout, error);
}

void job_locks_release(JobLocks *locks) {
        while (locks->count > 0)
                closep(&locks->fds[--locks->count]);
}

int services_hold_jobs(const Layout *beside, const Strings *names, JobLocks *locks, Error *error) {
        locks->fds = pool_allocate(beside->pool, (names->count + 1) * sizeof(int));
        int r = pool_error(beside->pool, error);
        for (size_t i = 0; i < names->count && r >= 0; i++) {
                Layout layout;
                locks->fds[locks->count++] = -1;
                r = resolve(beside, names->items[i], &layout, error);
                if (r >= 0)
                        r = jobs_hold_back(&layout, &locks->fds[i], error);
        }
        return r;
}

typedef struct Holding {
        const Layout *beside;
        char *const *names; /* of those that are not held yet */
        sd_bus *bus;
        int (*action)(void *userdata, Error *error);
        void *userdata;
} Holding;

static int hold_apps(void *userdata, Error *error) {
        Holding rest = *(const Holding *) userdata;
        if (!rest.names || !rest.names[0])
                return rest.action(rest.userdata, error);
        Layout layout;
        int r = resolve(rest.beside, *rest.names++, &layout, error);
        return r < 0 ? r : apps_hold_back(&layout, rest.bus, hold_apps, &rest, error);
}

int services_hold_apps(const Layout *beside, sd_bus *bus, const Strings *names,
                       int (*action)(void *userdata, Error *error), void *userdata, Error *error) {
        return hold_apps(&(Holding){ beside, names->items, bus, action, userdata }, error);
}
