/* Sorts a site's .htaccess files as the server would, and recognises the usual layouts of its links. */
#include "cli/site/survey.h"

#include <fcntl.h>

#include "backend/closed-folders.h"
#include "base/filesystem.h"
#include "cli/site/walk.h"
#include "proto/target.h"

#define PACKAGED_FOLDER "/usr/share"

enum {
        CLOSED_NAMED_MAX = 20,
};

typedef struct Surveyor {
        SiteSurvey *survey;
        Pool *pool;
        Root root;
        const char *real_root;
        Package package;
        const char *denied; /* the last folder that is denied, or NULL */
        size_t n_closed;
} Surveyor;

static void surveyor_release(Surveyor *surveyor) {
        root_close(&surveyor->root);
        package_release(&surveyor->package);
}

static void admit_links(Surveyor *surveyor, const char *folder) {
        Strings *folders = &surveyor->survey->link_folders;
        if (!strings_contain(folders, folder))
                surveyor->pool->failed |= strings_add(folders, folder) < 0;
}

/* The folder above the root may as well be /var/www or a home, so it takes a sign to call it the project. */
static void admit_project(Surveyor *surveyor) {
        static const char *const manifests[] = { "artisan", "composer.json", "package.json" };
        Pool *pool = surveyor->pool;
        const char *parent = pool_parent(pool, surveyor->real_root);
        for (size_t i = 0; i < ELEMENTS(manifests); i++)
                if (faccessat(AT_FDCWD, pool_printf(pool, "%s/%s", parent, manifests[i]), F_OK, AT_EACCESS) ==
                    0)
                        admit_links(surveyor, "..");
        if (streq(filename_base(surveyor->real_root), "public") &&
            folder_check(pool_printf(pool, "%s/storage", parent)) == 0)
                admit_links(surveyor, "..");
}

/* Deployer, Capistrano and Envoyer keep what outlasts a release beside the folder of releases. */
static void admit_shared_folders(Surveyor *surveyor) {
        static const char *const names[] = { "shared", "storage" };
        const char *root = surveyor->real_root;
        for (const char *at = root; (at = strstr(at, "/releases/")); at++)
                for (size_t i = 0; i < ELEMENTS(names); i++) {
                        const char *folder =
                                pool_printf(surveyor->pool, "%.*s/%s", (int) (at - root), root, names[i]);
                        if (folder_check(folder) == 0)
                                admit_links(surveyor, folder);
                }
}

/* A packaged site shares libraries with other packages, and has what changes in /var/lib under its own name.
 */
static void take_link(Surveyor *surveyor, const SiteEntry *link) {
        CLEANUP(freep) char *target = realpath(link->disk_path, NULL);
        if (!target || path_after_prefix(target, surveyor->real_root))
                return;
        if (path_after_prefix(target, PACKAGED_FOLDER))
                admit_links(surveyor, PACKAGED_FOLDER);
        if (!surveyor->package.name)
                return;
        const char *data = pool_printf(surveyor->pool, "/var/lib/%s", surveyor->package.name);
        if (path_after_prefix(target, data))
                admit_links(surveyor, data);
}

/* Who may visit the site as a whole is for the proxy to say, whatever its package has. */
static bool package_denies(const Surveyor *surveyor, const SiteEntry *folder) {
        if (surveyor->package.denied.count == 0)
                return false;
        CLEANUP(freep) char *real = realpath(folder->disk_path, NULL);
        for (size_t i = 0; real && i < surveyor->package.denied.count; i++) {
                const char *denied = surveyor->package.denied.items[i];
                if (path_after_prefix(real, denied) && !path_after_prefix(surveyor->real_root, denied))
                        return true;
        }
        return false;
}

static void note_closed(Surveyor *surveyor, const char *place) {
        SiteSurvey *survey = surveyor->survey;
        if (surveyor->n_closed++ <= CLOSED_NAMED_MAX)
                survey->closed = pool_printf(surveyor->pool, "%s\n%s", survey->closed ? survey->closed : "",
                                             surveyor->n_closed <= CLOSED_NAMED_MAX ? place : "...");
}

static void take_htaccess(Surveyor *surveyor, const SiteEntry *entry) {
        SiteSurvey *survey = surveyor->survey;
        Pool *pool = surveyor->pool;
        const char *folder = streq(entry->path, "/") ? "" : entry->path;
        Htaccess htaccess = { 0 };
        pool->failed |= folder_read_htaccess(&surveyor->root, folder, !folder[0], &htaccess) < 0;
        if (!htaccess.needs_apache)
                return;

        const char *place = pool_printf(pool, "%s%s/.htaccess", surveyor->root.path, folder);
        if (htaccess.line > 0)
                place = pool_printf(pool, "%s:%u", place, htaccess.line);
        else if (htaccess.effect == HTACCESS_RULES)
                place = pool_printf(pool, "%s (not a text file of at most 1M that the service can read)",
                                    place);
        if (!survey->needs_apache)
                survey->needs_apache = place;
        if (htaccess.effect == HTACCESS_RULES && !folder[0])
                survey->root_rules = place;
        else if (htaccess.effect == HTACCESS_RULES)
                note_closed(surveyor, place);
}

static void visit(const SiteEntry *entry, void *userdata) {
        Surveyor *surveyor = userdata;
        if (surveyor->denied && path_after_prefix(entry->path, surveyor->denied))
                return;
        if (entry->kind == ENTRY_LINK) {
                take_link(surveyor, entry);
        } else if (entry->kind == ENTRY_FOLDER && package_denies(surveyor, entry)) {
                surveyor->denied = pool_printf(surveyor->pool, "%s", entry->path);
                surveyor->pool->failed |= strings_add(&surveyor->survey->denied_paths, entry->path) < 0;
        } else if (entry->kind == ENTRY_FOLDER) {
                take_htaccess(surveyor, entry);
        }
}

int site_survey(SiteSurvey *survey, Pool *pool, const char *root, Error *error) {
        CLEANUP(surveyor_release) Surveyor surveyor = { survey, pool, .root = ROOT_CLOSED };
        surveyor.real_root = pool_real_path(pool, root);
        package_read(&surveyor.package, pool, root);
        if (surveyor.package.has_other_guards) {
                survey->package_config = surveyor.package.config;
                survey->needs_apache = survey->root_rules = surveyor.package.config;
        }
        admit_project(&surveyor);
        admit_shared_folders(&surveyor);

        /* What is missed here is safe: the server closes folders by itself, and logs the links that it
         * refuses. */
        if (root_open(&surveyor.root, root, true) >= 0 && site_walk(root, visit, &surveyor) == -ENOMEM)
                pool->failed = true;
        return pool_error(pool, error);
}

void site_survey_release(SiteSurvey *survey) {
        strings_release(&survey->link_folders);
        strings_release(&survey->denied_paths);
}
