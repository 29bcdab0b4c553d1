/* Asks systemd who else can write to a folder, and holds those services back one within another. */
#include "cli/backup/sharers.h"

#include <signal.h>

#include "cli/backup/gate.h"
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
        bool spares_apps;
} Holding;

static int hold_apps(void *userdata, Error *error) {
        const Holding *holding = userdata;
        if (holding->count == 0 || holding->spares_apps)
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

static int hold_back(const Layout *beside, const Strings *names, Holding *holding, Error *error) {
        Layout *layouts = pool_allocate(beside->pool, (names->count + 1) * sizeof(Layout));
        int r = pool_error(beside->pool, error);
        for (size_t i = 0; i < names->count && r >= 0; i++) {
                layouts[i] = (Layout){ .pool = beside->pool, .name = names->items[i], .user = beside->user };
                r = layout_resolve(&layouts[i], error);
        }
        holding->layouts = layouts;
        holding->count = names->count;
        return r < 0 ? r : hold_jobs(holding, 0, error);
}

int services_hold_back(const Layout *beside, sd_bus *bus, const Strings *names,
                       int (*action)(void *userdata, Error *error), void *userdata, Error *error) {
        return hold_back(beside, names, &(Holding){ .bus = bus, .action = action, .userdata = userdata },
                         error);
}

/* A pause is not enough for an exchange. A folder that is mounted in a sandbox moves away with the old data,
 * and the requests that have waited in that server would write there. So each is stopped, behind a gate that
 * lasts no longer than this process. */
typedef struct Exchange {
        Swap *swap;
        sd_bus *bus;
        const Strings *names;
        int (*action)(void *userdata, Error *error);
        void *userdata;
        bool is_taken;
} Exchange;

static int close_passing_gate(const Layout *other, sd_bus *bus, const char *gate, Error *error) {
        Pool *pool = other->pool;
        /* clang-format off */
        int r = manager_call(bus, error, "StartTransientUnit", "ssa(sv)a(sa(sv))", gate, "fail", 7,
                "Description", "s", pool_printf(pool, "Gate that keeps %s from starting during a restore", other->name),
                "DefaultDependencies", "b", false,
                "CollectMode", "s", "inactive-or-failed",
                "Before", "as", 1, pool_printf(pool, "%s.service", other->name),
                "Type", "s", "oneshot",
                "SuccessExitStatus", "(aiai)", 0, 1, SIGTERM,
                "ExecStart", "a(sasb)", 1, "tail", 4, "tail", pool_printf(pool, "--pid=%d", getpid()), "-f", "/dev/null", false,
                0);
        /* clang-format on */
        return r < 0 ? r : gate_send_behind(other, bus, error);
}

static int exchange_behind_gates(Exchange *exchange, size_t index, Error *error) {
        if (index == exchange->names->count) {
                exchange->is_taken = true;
                return exchange->action(exchange->userdata, error);
        }
        const Layout *layout = exchange->swap->layout;
        Layout other = { .pool = layout->pool, .name = exchange->names->items[index], .user = layout->user };
        const char *gate = pool_printf(layout->pool, "%s.gate.%d.service", other.name, getpid());
        int r = layout_resolve(&other, error);
        if (r >= 0)
                r = close_passing_gate(&other, exchange->bus, gate, error);
        if (r >= 0)
                r = exchange_behind_gates(exchange, index + 1, error);
        Error ignored;
        (void) unit_run_job(exchange->bus, "StopUnit", gate, NULL, &ignored);
        return r;
}

static int exchange_without_jobs(void *userdata, Error *error) {
        return exchange_behind_gates(userdata, 0, error);
}

static int exchange_find(const Exchange *exchange, const Strings *spared, Strings *names, Error *error) {
        const Swap *swap = exchange->swap;
        Pool *pool = swap->layout->pool;
        CLEANUP(strings_release) Strings folders = { 0 }, all = { 0 };
        FACTS_FOREACH (folder, &swap->journal, "folder")
                pool->failed |= strings_add(&folders, fact_word(folder, 0)) < 0;
        int r = sharers_find(swap->layout, exchange->bus, &folders, &all, error);
        for (size_t i = 0; i < all.count; i++)
                if (!(spared && strings_contain(spared, all.items[i])))
                        pool->failed |= strings_add(names, all.items[i]) < 0;
        return r < 0 ? r : pool_error(pool, error);
}

static int exchange_run(Exchange *exchange, const Strings *spared, Strings *names, Error *error) {
        Holding holding = { .spares_apps = true, .action = exchange_without_jobs, .userdata = exchange };
        exchange->names = names;
        int r = exchange_find(exchange, spared, names, error);
        if (r >= 0)
                r = hold_back(exchange->swap->layout, names, &holding, error);
        if (exchange->is_taken)
                return r;
        return error_set(error, r, "another service that writes to its folders cannot be stopped: %s",
                         error->text);
}

int sharers_keep_out(Swap *swap, sd_bus *bus, const Strings *spared,
                     int (*action)(void *userdata, Error *error), void *userdata, Error *error) {
        CLEANUP(strings_release) Strings names = { 0 };
        swap->kept_out = &names;
        int r = exchange_run(&(Exchange){ swap, bus, .action = action, userdata }, spared, &names, error);
        swap->kept_out = NULL;
        return r;
}

typedef struct Step {
        Swap *swap;
        int (*take)(Swap *swap, Error *error);
} Step;

static int step_take(void *userdata, Error *error) {
        const Step *step = userdata;
        return step->take(step->swap, error);
}

int sharers_await_step(Swap *swap, sd_bus *bus, int (*take)(Swap *swap, Error *error), bool insists,
                       Error *error) {
        CLEANUP(strings_release) Strings names = { 0 };
        Exchange exchange = { swap, bus, .action = step_take, &(Step){ swap, take } };
        int r = exchange_run(&exchange, swap->kept_out, &names, error);
        if (exchange.is_taken || !insists)
                return r;

        r = take(swap, error);
        Error ignored;
        for (size_t i = 0; i < names.count; i++)
                (void) manager_call(bus, &ignored, "TryRestartUnit", "ss",
                                    pool_printf(swap->layout->pool, "%s.service", names.items[i]), "replace");
        return r;
}
