/* Sorts a site's .htaccess files as the server would, and recognises the usual layouts of its links. */
#include "cli/site/scan.h"

#include <fcntl.h>

#include "backend/closed-folders.h"
#include "base/filesystem.h"
#include "cli/site/walk.h"
#include "proto/target.h"

#define PACKAGED_FOLDER "/usr/share"

enum {
        CLOSED_NAMED_MAX = 20,
};

typedef struct Scanner {
        SiteScan *scan;
        Pool *pool;
        Root root;
        const char *real_root;
        Package package;
        const char *denied; /* the last folder that is denied, or NULL */
        size_t n_closed;
} Scanner;

static void scanner_release(Scanner *scanner) {
        root_close(&scanner->root);
        package_release(&scanner->package);
}

static void admit_links(Scanner *scanner, const char *folder) {
        Strings *folders = &scanner->scan->link_folders;
        if (!strings_contain(folders, folder))
                scanner->pool->failed |= strings_add(folders, folder) < 0;
}

/* The folder above the root may as well be /var/www or a home, so it takes a sign to call it the project. */
static void admit_project(Scanner *scanner) {
        static const char *const manifests[] = { "artisan", "composer.json", "package.json" };
        Pool *pool = scanner->pool;
        const char *parent = pool_parent(pool, scanner->real_root);
        for (size_t i = 0; i < ELEMENTS(manifests); i++)
                if (faccessat(AT_FDCWD, pool_printf(pool, "%s/%s", parent, manifests[i]), F_OK, AT_EACCESS) ==
                    0)
                        admit_links(scanner, "..");
        if (streq(filename_base(scanner->real_root), "public") &&
            folder_check(pool_printf(pool, "%s/storage", parent)) == 0)
                admit_links(scanner, "..");
}

/* Deployer, Capistrano and Envoyer keep what outlasts a release beside the folder of releases. */
static void admit_shared_folders(Scanner *scanner) {
        static const char *const names[] = { "shared", "storage" };
        const char *root = scanner->real_root;
        for (const char *at = root; (at = strstr(at, "/releases/")); at++)
                for (size_t i = 0; i < ELEMENTS(names); i++) {
                        const char *folder =
                                pool_printf(scanner->pool, "%.*s/%s", (int) (at - root), root, names[i]);
                        if (folder_check(folder) == 0)
                                admit_links(scanner, folder);
                }
}

/* A packaged site shares libraries with other packages, and has what changes in /var/lib under its own name.
 */
static void take_link(Scanner *scanner, const SiteEntry *link) {
        CLEANUP(freep) char *target = realpath(link->disk_path, NULL);
        if (!target || path_after_prefix(target, scanner->real_root))
                return;
        if (path_after_prefix(target, PACKAGED_FOLDER))
                admit_links(scanner, PACKAGED_FOLDER);
        if (!scanner->package.name)
                return;
        const char *data = pool_printf(scanner->pool, "/var/lib/%s", scanner->package.name);
        if (path_after_prefix(target, data))
                admit_links(scanner, data);
}

static bool entry_is_in(const SiteEntry *entry, const Strings *folders) {
        CLEANUP(freep) char *real = folders->count > 0 ? realpath(entry->disk_path, NULL) : NULL;
        for (size_t i = 0; real && i < folders->count; i++)
                if (path_after_prefix(real, folders->items[i]))
                        return true;
        return false;
}

/* Unless one of them covers it. */
static void add_path(Scanner *scanner, Strings *paths, const char *path) {
        for (size_t i = 0; i < paths->count; i++)
                if (path_after_prefix(path, paths->items[i]))
                        return;
        scanner->pool->failed |= strings_add(paths, path) < 0;
}

/* The walk finds those that links lead to, but not one that the app is yet to make. */
static void add_paths_below_root(Scanner *scanner, Strings *paths, const Strings *folders) {
        for (size_t i = 0; i < folders->count; i++) {
                const char *path = path_after_prefix(folders->items[i], scanner->real_root);
                if (path && path[0] && !path_is_hidden(path))
                        add_path(scanner, paths, path);
        }
}

static void take_package(Scanner *scanner, const char *root) {
        SiteScan *scan = scanner->scan;
        Pool *pool = scanner->pool;
        const Package *package = &scanner->package;
        add_paths_below_root(scanner, &scan->denied_paths, &package->denied);
        add_paths_below_root(scanner, &scan->scriptless_paths, &package->scriptless);
        if (package->has_alias_guards)
                scan->lost_guards = pool_printf(
                        pool,
                        "%s has guards below its Alias or in a <VirtualHost>, and lull serves the site at /",
                        package->config);
        if (!package->has_other_guards)
                return;

        scan->package_config = scan->needs_apache = scan->root_rules = package->config;
        scan->admits_by_address = package->admits_by_address;
        if (!package_of_path(pool, root))
                scan->lost_guards = pool_printf(
                        pool, "%s guards files in %s, and Apache does not know them through the link %s",
                        package->config, scanner->real_root, root);

        /* Apache would serve an alias too, and there lull could not tell which file is meant. */
        for (size_t i = 0; i < package->alias_paths.count; i++)
                if (!streq(package->alias_paths.items[i], "/"))
                        add_path(scanner, &scan->denied_paths, package->alias_paths.items[i]);
}

static void note_closed(Scanner *scanner, const char *place) {
        SiteScan *scan = scanner->scan;
        if (scanner->n_closed++ <= CLOSED_NAMED_MAX)
                scan->closed = pool_printf(scanner->pool, "%s\n%s", scan->closed ? scan->closed : "",
                                           scanner->n_closed <= CLOSED_NAMED_MAX ? place : "...");
}

static void take_htaccess(Scanner *scanner, const SiteEntry *entry) {
        SiteScan *scan = scanner->scan;
        Pool *pool = scanner->pool;
        const char *folder = streq(entry->path, "/") ? "" : entry->path;
        Htaccess htaccess = { 0 };
        pool->failed |= folder_read_htaccess(&scanner->root, folder, !folder[0], &htaccess) < 0;
        if (!htaccess.needs_apache)
                return;

        const char *place = pool_printf(pool, "%s%s/.htaccess", scanner->root.path, folder);
        if (htaccess.line > 0)
                place = pool_printf(pool, "%s:%u", place, htaccess.line);
        else if (htaccess.effect == HTACCESS_RULES)
                place = pool_printf(pool, "%s (not a text file of at most 1M that the service can read)",
                                    place);
        if (!scan->needs_apache)
                scan->needs_apache = place;
        if (htaccess.effect == HTACCESS_RULES && !folder[0])
                scan->root_rules = place;
        else if (htaccess.effect == HTACCESS_RULES)
                note_closed(scanner, place);
}

static void visit(const SiteEntry *entry, void *userdata) {
        Scanner *scanner = userdata;
        if (scanner->denied && path_after_prefix(entry->path, scanner->denied))
                return;
        if (entry->kind == ENTRY_LINK) {
                take_link(scanner, entry);
        } else if (entry->kind == ENTRY_FOLDER && entry_is_in(entry, &scanner->package.denied)) {
                scanner->denied = pool_printf(scanner->pool, "%s", entry->path);
                add_path(scanner, &scanner->scan->denied_paths, entry->path);
        } else if (entry->kind == ENTRY_FOLDER) {
                if (entry_is_in(entry, &scanner->package.scriptless))
                        add_path(scanner, &scanner->scan->scriptless_paths, entry->path);
                take_htaccess(scanner, entry);
        }
}

int site_scan(SiteScan *scan, Pool *pool, const char *root, Error *error) {
        CLEANUP(scanner_release) Scanner scanner = { scan, pool, .root = ROOT_CLOSED };
        scanner.real_root = pool_real_path(pool, root);
        package_read(&scanner.package, pool, root);
        take_package(&scanner, root);
        admit_project(&scanner);
        admit_shared_folders(&scanner);

        /* What is missed here is safe: the server closes folders by itself, and logs the links that it
         * refuses. */
        if (root_open(&scanner.root, root, true) >= 0 && site_walk(root, visit, &scanner) == -ENOMEM)
                pool->failed = true;
        return pool_error(pool, error);
}

void site_scan_release(SiteScan *scan) {
        strings_release(&scan->link_folders);
        strings_release(&scan->denied_paths);
        strings_release(&scan->scriptless_paths);
}
