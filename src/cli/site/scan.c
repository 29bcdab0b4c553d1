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

/* Who may visit the site as a whole is for the proxy to say, whatever its package has. */
static bool package_denies(const Scanner *scanner, const SiteEntry *folder) {
        if (scanner->package.denied.count == 0)
                return false;
        CLEANUP(freep) char *real = realpath(folder->disk_path, NULL);
        for (size_t i = 0; real && i < scanner->package.denied.count; i++) {
                const char *denied = scanner->package.denied.items[i];
                if (path_after_prefix(real, denied) && !path_after_prefix(scanner->real_root, denied))
                        return true;
        }
        return false;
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
        } else if (entry->kind == ENTRY_FOLDER && package_denies(scanner, entry)) {
                scanner->denied = pool_printf(scanner->pool, "%s", entry->path);
                scanner->pool->failed |= strings_add(&scanner->scan->denied_paths, entry->path) < 0;
        } else if (entry->kind == ENTRY_FOLDER) {
                take_htaccess(scanner, entry);
        }
}

int site_scan(SiteScan *scan, Pool *pool, const char *root, Error *error) {
        CLEANUP(scanner_release) Scanner scanner = { scan, pool, .root = ROOT_CLOSED };
        scanner.real_root = pool_real_path(pool, root);
        package_read(&scanner.package, pool, root);
        if (scanner.package.has_other_guards) {
                scan->package_config = scanner.package.config;
                scan->needs_apache = scan->root_rules = scanner.package.config;
        }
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
}
