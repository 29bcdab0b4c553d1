/* Asks systemd who else can write to a folder, and holds those services back one within another. */
#include "cli/backup/sharers.h"

#include "cli/backup/stillness.h"
#include "cli/host/paths.h"
#include "cli/host/sandbox.h"

static bool overlaps_any(Pool *pool, const char *path, const Strings *folders) {
        path = pool_real_path(pool, path);
        for (size_t i = 0; i < folders->count; i++) {
                const char *folder = pool_real_path(pool, folders->items[i]);
                if (path_is_within(path, folder) || path_is_within(folder, path))
                        return true;
        }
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
                if (overlaps_any(other->pool, paths.items[i] + strspn(paths.items[i], "-+"), folders))
                        return 1;
        return overlaps_any(other->pool, other->state_folder, folders);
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

/* Those of the services that are not held yet. */
typedef struct Holding {
        const Layout *layouts;
        size_t count;
        sd_bus *bus;
        int (*action)(void *userdata, Error *error);
        void *userdata;
} Holding;

static int hold_apps(void *userdata, Error *error) {
        const Holding *holding = userdata;
        if (holding->count == 0)
                return holding->action(holding->userdata, error);
        Holding rest = *holding;
        rest.layouts++;
        rest.count--;
        return apps_hold_back(holding->layouts, holding->bus, hold_apps, &rest, error);
}

/* All jobs come first, so that no visitor waits for one. */
static int hold_jobs(Holding *holding, size_t index, Error *error) {
        if (index == holding->count)
                return hold_apps(holding, error);
        CLEANUP(closep) int lock = -1;
        int r = jobs_hold_back(&holding->layouts[index], &lock, error);
        return r < 0 ? r : hold_jobs(holding, index + 1, error);
}

int services_hold_back(const Layout *beside, sd_bus *bus, const Strings *names,
                       int (*action)(void *userdata, Error *error), void *userdata, Error *error) {
        Layout *layouts = pool_allocate(beside->pool, (names->count + 1) * sizeof(Layout));
        int r = pool_error(beside->pool, error);
        for (size_t i = 0; i < names->count && r >= 0; i++) {
                layouts[i] = (Layout){ .pool = beside->pool, .name = names->items[i], .user = beside->user };
                r = layout_resolve(&layouts[i], error);
        }
        return r < 0 ? r : hold_jobs(&(Holding){ layouts, names->count, bus, action, userdata }, 0, error);
}
