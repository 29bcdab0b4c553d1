/* Looks for files that a visitor could fetch and should not, and for those that the app is refused. The
 * server's own code says what it would serve. */
#include <fcntl.h>
#include <fnmatch.h>

#include "backend/apache-screen.h"
#include "backend/closed-folders.h"
#include "backend/files.h"
#include "backend/scripts.h"
#include "base/clock.h"
#include "base/filesystem.h"
#include "base/log.h"
#include "cli/doctor/doctor.h"
#include "cli/site/refusals.h"
#include "cli/site/walk.h"
#include "cli/systemd/journal.h"
#include "config/keys.h"
#include "proto/mime.h"
#include "proto/target.h"

#define COMPLAINT_SPAN (24 * 3600 * SECOND)

enum {
        NAMED_MAX = 20,
        ASKED_MAX = 200,
};

static const struct {
        const char *kind;
        const char *patterns[12];
} private_files[] = {
        { "a database",
          { "*.sqlite", "*.sqlite[23]", "*.sqlite*-wal", "*.db", "*.db3", "*.db-wal", "*.mdb" } },
        { "a dump", { "*.sql", "*.sql.*", "*.dump", "*.dump.*", "*.pgdump" } },
        { "a backup",
          { "*.bak", "*.old", "*.orig", "*.save", "*.swp", "*~", "*.backup", "*backup*.zip", "*backup*.tar*",
            "*backup*.tgz" } },
        { "an include file", { "*.inc", "*.phtml", "*.pht", "*.php[s3-8]", "*.php.txt" } },
};

typedef struct Listing {
        const char *text;
        size_t count;
} Listing;

typedef struct Search {
        Doctor *doctor;
        const RouteConfig *route;
        Listing private, closed;
        size_t n_asked; /* of Apache */
        bool is_incomplete;
        const char *cure; /* for the first private file */
} Search;

static const char *private_kind(const SiteEntry *file) {
        const char *name = filename_base(file->path);
        for (size_t i = 0; i < ELEMENTS(private_files); i++)
                for (const char *const *pattern = private_files[i].patterns; *pattern; pattern++)
                        if (fnmatch(*pattern, name, FNM_CASEFOLD) == 0)
                                return private_files[i].kind;
        return streq(mime_type(name), MIME_UNKNOWN) && file_is_sqlite(file->disk_path) ? private_files[0].kind
                                                                                       : NULL;
}

/* Only Apache knows what the site's rules allow. */
static bool apache_serves(Search *search, const char *address) {
        Doctor *doctor = search->doctor;
        CLEANUP(probe_release) ServiceProbe probe = doctor->probe;
        CLEANUP(buffer_release) Buffer target = { 0 };
        Error unused;
        probe.fd = -1;
        probe.status = 0;
        path_encode(address, &target);
        if (doctor->probe.status != 0 && search->n_asked++ < ASKED_MAX &&
            probe_connect(&probe, &doctor->client) >= 0)
                (void) probe_ask(&probe, buffer_data(&target), &unused);
        search->is_incomplete |= probe.status == 0;
        return probe.status == 200;
}

/* Whether a GET gives this very file. */
static bool is_served(Search *search, const char *address) {
        Config *config = search->doctor->config;
        const RouteConfig *route = search->route;
        if (config_find_route(config, address) != route)
                return false;

        /* Otherwise a refused link would pass for served, through Fallback=. */
        RouteConfig exact = *route;
        exact.fallback = NULL;
        CLEANUP(script_release) Script script = { 0 };
        CLEANUP(exchange_release)
        Exchange exchange = {
                .request = { .method = "GET", .path = address, .is_get = true },
                .config = config_ref(config),
                .response.fd = -1,
        };
        int r = files_serve(&exchange, &exact, &script);
        if (r == FILES_PASS && route_is_apaches(route) && !script.name)
                return apache_serves(search, address);
        return r == FILES_ANSWERED && exchange.response.status == 200;
}

static void listing_add(Doctor *doctor, Listing *listing, const char *address, const char *kind) {
        if (listing->count++ < NAMED_MAX)
                listing->text = doctor_text(doctor, "%s\n%s: %s", listing->text, address, kind);
        else if (listing->count == NAMED_MAX + 1)
                listing->text = doctor_text(doctor, "%s\n...", listing->text);
}

static void note_if_closed(Search *search, const char *folder) {
        const RouteConfig *route = search->route;
        const char *address =
                doctor_text(search->doctor, "%s%s", streq(route->prefix, "/") ? "" : route->prefix, folder);
        unsigned line;
        if (folder_is_closed(route, folder, &line) &&
            config_find_route(search->doctor->config, address) == route)
                listing_add(search->doctor, &search->closed, address,
                            line > 0 ? doctor_text(search->doctor, "line %u of its .htaccess", line)
                                     : "its .htaccess cannot be read as text");
}

static void visit(const SiteEntry *entry, void *userdata) {
        Search *search = userdata;
        if (entry->kind == ENTRY_FOLDER && !streq(entry->path, "/"))
                note_if_closed(search, entry->path);
        if (entry->kind != ENTRY_FILE)
                return;
        const char *kind = private_kind(entry);
        if (!kind)
                return;

        CLEANUP(buffer_release) Buffer address = { 0 };
        const char *prefix = search->route->prefix;
        buffer_printf(&address, "%s%s", streq(prefix, "/") ? "" : prefix, entry->path);
        if (!is_served(search, buffer_data(&address)))
                return;
        listing_add(search->doctor, &search->private, buffer_data(&address), kind);
        if (!search->cure) {
                Buffer rule = { 0 };
                file_rule_write(&(FileRule){ .folder = (char *) entry->path }, &rule);
                search->cure = pool_adopt(&search->doctor->pool, buffer_steal(&rule));
        }
}

static void check_route(Doctor *doctor, const RouteConfig *route) {
        Search search = { doctor, route, .private.text = "", .closed.text = "" };
        int r = site_walk(route->root, visit, &search);
        if (r < 0)
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "cannot look through all of %s: %s", route->root,
                              strerror(-r));
        if (search.is_incomplete)
                doctor_report(doctor, LEVEL_SKIPPED, NULL,
                              "Apache was not asked about every file in %s that looks private", route->root);

        if (search.closed.count > 0)
                doctor_report(doctor, LEVEL_WARNING,
                              doctor_text(doctor, "lull set %s --htaccess apache", doctor->name),
                              "these folders answer 404, as only Apache can follow their rules:%s",
                              search.closed.text);
        if (search.private.count > 0)
                doctor_report(
                        doctor, LEVEL_WARNING,
                        doctor_text(
                                doctor,
                                "move them out of the root, or add lines such as FileAccess=%s to [Route %s]",
                                search.cure, route->prefix),
                        "anyone can fetch %zu of the files in %s that look private%s", search.private.count,
                        route->root, search.private.text);
}

void check_site(Doctor *doctor) {
        if (!doctor->config) {
                doctor_report(doctor, LEVEL_SKIPPED, NULL,
                              "no site was looked through, as the config was not read");
                return;
        }

        /* What the server would log about these requests is no finding. */
        (void) log_set_level("error");
        for (size_t i = 0; i < doctor->config->n_routes; i++)
                if (doctor->config->routes[i].root && !doctor->config->routes[i].deny)
                        check_route(doctor, &doctor->config->routes[i]);
        if (!doctor_has_reported(doctor))
                doctor_report(doctor, LEVEL_OK, NULL,
                              "no database, dump, backup or include file can be fetched");
}

/* What was logged under an older config says nothing of this one. */
static Usec choose_log_start(const Doctor *doctor) {
        struct stat status;
        Usec earliest = journal_ago(COMPLAINT_SPAN);
        if (stat(doctor->config_path, &status) < 0 ||
            usec_from_timespec(status.st_mtim) > clock_now(CLOCK_REALTIME))
                return earliest;
        return MAX(usec_from_timespec(status.st_mtim), earliest);
}

void check_refusals(Doctor *doctor) {
        if (doctor->user || geteuid() != 0 || !doctor->config) {
                doctor_report(doctor, LEVEL_SKIPPED, NULL,
                              "only root can see what a system service is refused, and only with its config");
                return;
        }

        Account account;
        doctor_read_account(doctor, &account);
        const Confinement confinement = { doctor->bus, doctor->name, &account, doctor->config,
                                          choose_log_start(doctor) };
        Refusal refusals[REFUSALS_MAX];
        int count = refusals_find(&doctor->pool, &confinement, refusals);
        if (count < 0)
                doctor_report(doctor, LEVEL_SKIPPED, NULL,
                              "the service does not run, so its sandbox cannot be seen");
        if (count == 0)
                doctor_report(doctor, LEVEL_OK, NULL,
                              "no file or folder is known that the app needs and is refused");
        for (int i = 0; i < count; i++)
                doctor_report(doctor, refusals[i].is_certain ? LEVEL_FAILURE : LEVEL_WARNING, refusals[i].fix,
                              "%s", refusals[i].problem);
}
