/* Locks the services, and takes those that share folders through the first steps of their restores together.
 */
#include "cli/backup/revivals.h"

#include "cli/backup/farewell.h"
#include "cli/backup/manifest.h"
#include "cli/backup/recovery.h"
#include "cli/backup/revival.h"
#include "cli/common/progress.h"
#include "cli/common/terminal.h"

/* The lists have the same order. */
typedef struct Revivals {
        const ArchivedService *services;
        Revival *items;
        bool *is_restored;
        size_t count;
} Revivals;

static void revivals_release(Revivals *all) {
        for (size_t i = 0; i < all->count; i++)
                revival_release(&all->items[i]);
}

static int deal_folders(Revivals *all, Error *error) {
        int r = 0;
        for (size_t owner = 0; owner < all->count; owner++)
                FACTS_FOREACH (folder, &all->services[owner].section, "folder") {
                        size_t bringer = lineup_find_bringer(all->services, all->count, owner, folder);
                        if (r >= 0 && bringer < all->count)
                                r = revival_add_parcel(&all->items[bringer], &all->items[owner], folder,
                                                       error);
                }
        return r;
}

/* All commands take the locks of swaps by name, and then that of all services. */
static int open_swaps(Revivals *all, Error *error) {
        for (const char *last = "";;) {
                Revival *next = NULL;
                for (Revival *revival = all->items; revival < all->items + all->count; revival++)
                        if (strcmp(revival->layout->name, last) > 0 &&
                            (!next || strcmp(revival->layout->name, next->layout->name) < 0))
                                next = revival;
                if (!next)
                        return 0;
                int r = recovery_run(&next->swap, next->layout, next->bus, error);
                if (r < 0)
                        return r;
                last = next->layout->name;
        }
}

static int revivals_lock(Revivals *all, bool force, FolderLock *lock, Error *error) {
        int r = open_swaps(all, error);
        if (r >= 0)
                r = layout_lock(all->items[0].layout, lock, error);
        for (Revival *revival = all->items; revival < all->items + all->count && r >= 0; revival++) {
                revival->existed = layout_has_units(revival->layout);
                if (!force && (r = service_refuse_existing(revival->layout, error)) < 0)
                        return error_set(error, r, "%s: %s", revival->layout->name, error->text);
        }
        return r;
}

typedef int (*Step)(Revival *revival, Error *error);

/* The whole group closes before its leader's exchange, so that none runs with its old data beside the new
 * that they share. All jobs come first, so that no visitor waits for one. */
static int make_group_ready(Revivals *all, size_t leader, Error *error) {
        static const Step steps[] = { revival_find_owners, revival_post_guard, revival_stage_folders,
                                      revival_hold_sharers_jobs, revival_close_service };
        for (size_t step = 0; step < ELEMENTS(steps); step++)
                for (size_t i = leader; i < all->count; i++) {
                        int r = all->services[i].leader == leader ? steps[step](&all->items[i], error) : 0;
                        if (r < 0 && i != leader)
                                return error_set(error, r, "it shares a folder with %s: %s",
                                                 all->services[i].layout.name, error->text);
                        if (r < 0)
                                return r;
                }
        return 0;
}

/* What its group has to do with a service's failure, as lines that each follow a newline. */
static const char *describe_group(const Revivals *all, size_t index) {
        const ArchivedService *service = &all->services[index];
        Pool *pool = service->layout.pool;
        const char *text = "";
        FACTS_FOREACH (folder, &service->section, "folder")
                if (all->is_restored[service->leader] &&
                    lineup_find_bringer(all->services, all->count, index, folder) != index)
                        text = pool_printf(
                                pool, "%s\nBut %s has been restored with %s, which keeps what it held.", text,
                                fact_word(folder, FOLDER_PATH), all->services[service->leader].layout.name);
        for (const ArchivedService *later = service + 1; later < all->services + all->count; later++)
                if (later->leader == service->leader && strings_contain(&service->used, later->layout.name))
                        text = pool_printf(
                                pool,
                                "%s\nIt uses %s, which was stopped meanwhile. If it needs that, restore one "
                                "at a time.",
                                text, later->layout.name);
        return text;
}

static int revive(Revivals *all, size_t index, Error *error) {
        Revival *revival = &all->items[index];
        const Layout *layout = revival->layout;
        size_t leader = revival->service->leader;
        farewell_set(
                "systemd now takes back the restore of %s; `journalctl%s -u %s.restore` tells how that ends." OTHERS_STAY,
                layout->name, layout_scope_flag(layout), layout->name);
        int r = index == leader ? make_group_ready(all, leader, error) : 0;
        if (index != leader && !all->is_restored[leader])
                r = error_set(error, -ECANCELED, "it shares a folder with %s, which was not restored",
                              all->services[leader].layout.name);
        if (r >= 0)
                r = revival_exchange_and_prove(revival, error);
        progress_end();
        r = revival_finish(revival, r, error);
        revival_unlock(revival);
        return r;
}

int services_revive(const ArchivedService *services, size_t count, sd_bus *bus, int archive, bool force,
                    Error *error) {
        if (count == 0)
                return 0;
        Pool *pool = services[0].layout.pool;
        CLEANUP(revivals_release) Revivals all = { .services = services };
        all.items = pool_allocate(pool, count * sizeof(Revival));
        all.is_restored = pool_allocate(pool, count * sizeof(bool));
        if (!all.items || !all.is_restored)
                return pool_error(pool, error);
        for (; all.count < count; all.count++)
                revival_init(&all.items[all.count], &services[all.count], bus, archive);

        CLEANUP(folder_unlock) FolderLock lock = FOLDER_UNLOCKED;
        int r = deal_folders(&all, error);
        if (r >= 0)
                r = revivals_lock(&all, force, &lock, error);
        if (r < 0)
                return r;

        int n_failed = 0;
        for (size_t i = 0; i < count; i++) {
                all.is_restored[i] = revive(&all, i, error) >= 0;
                progress_end();
                if (!all.is_restored[i]) {
                        report_failure("%s: %s%s", services[i].layout.name, error->text,
                                       describe_group(&all, i));
                        n_failed++;
                }
        }
        return n_failed;
}
