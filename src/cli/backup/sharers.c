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

typedef struct Step {
        int (*take)(Swap *swap, Error *error);
        Swap *swap;
        bool is_taken;
        int result;
        Error *error;
} Step;

static int step_take_once(void *userdata, Error *unused) {
        Step *step = userdata;
        (void) unused;
        if (!step->is_taken)
                step->result = step->take(step->swap, step->error);
        step->is_taken = true;
        return 0;
}

int sharers_await_step(Swap *swap, sd_bus *bus, int (*take)(Swap *swap, Error *error), bool insists,
                       Error *error) {
        Pool *pool = swap->layout->pool;
        CLEANUP(strings_release) Strings folders = { 0 }, names = { 0 };
        FACTS_FOREACH (folder, &swap->journal, "folder")
                pool->failed |= strings_add(&folders, fact_word(folder, 0)) < 0;

        Step step = { take, swap, .error = error };
        Error problem;
        int r = sharers_find(swap->layout, bus, &folders, &names, &problem);
        if (r >= 0)
                r = services_hold_back(swap->layout, bus, &names, step_take_once, &step, &problem);
        if (!step.is_taken && !insists)
                return error_set(error, r, "another service that writes to its folders cannot be paused: %s",
                                 problem.text);
        (void) step_take_once(&step, NULL);

        /* A folder that is mounted in a sandbox has moved away with the old data. */
        for (size_t i = 0; i < names.count; i++)
                (void) manager_call(bus, &problem, "TryRestartUnit", "ss",
                                    pool_printf(pool, "%s.service", names.items[i]), "replace");
        return step.result;
}
