/* The last good release, and the refusal that keeps it serving.
 *
 * A generation follows its links and reads its environment files at each use, so that a change shows at the
 * next wake. Only once a change has failed is the generation pinned to what worked. */
#include "server/fallback.h"

#include "base/filesystem.h"
#include "base/log.h"
#include "config/environment-file.h"
#include "records/records.h"
#include "server/state.h"

static struct {
        Release good;
        Release pending; /* what is being served without having been proved */
        bool is_current; /* the present generation was loaded from the config of `good` */
        Refusal refusal;
} fallback;

static int check_listeners(const Config *config, Error *error) {
        for (size_t i = 0; i < server.sockets.n_listeners && !access_is_restricted(&config->server); i++) {
                const Address *address = &server.sockets.listeners[i].address;
                if (address_is_abstract(address))
                        return error_set(
                                error, -EINVAL,
                                "the abstract socket %s has no owner or mode, so anyone could connect; "
                                "set AllowUsers= or AllowGroups= in [Server]",
                                address_format(address).text);
        }
        return 0;
}

static int check_roots(const Config *config, Error *error) {
        for (const RouteConfig *route = config->routes; route < config->routes + config->n_routes; route++) {
                int r = route->root && !route->deny ? folder_check(route->root) : 0;
                if (r < 0)
                        return error_set(error, r, "Root=%s of [Route %s]: %m", route->root, route->prefix);
        }
        return 0;
}

/* A release may bring the config file itself. */
static int load_for_deploy(const char *folder, Config **config, Error *error) {
        CLEANUP(pins_release) Pins pins = { 0 };
        CLEANUP(freep) char *path = filename_absolute(NULL, server.config_path);
        const char *link = server_settings()->release_link;
        int r = path ? 0 : error_set(error, -ENOMEM, "%m");
        if (r >= 0 && link)
                r = pins_add(&pins, link, folder, error);
        if (r >= 0)
                r = pins_apply_to_text(&pins, &path, error);
        if (r >= 0)
                r = config_load_without_roots(path, config, error);
        if (r >= 0 && !(*config)->server.release_link)
                return error_set(error, -EINVAL, "%s has no ReleaseLink= in [Server]", path);
        return r;
}

int fallback_read_config(const char *folder, Config **result, Error *error) {
        CLEANUP(config_unrefp) Config *config = NULL;
        if (folder && !server.config_path)
                return error_set(error, -EINVAL, "the server has no config file, and so no ReleaseLink=");
        int r = folder ? load_for_deploy(folder, &config, error)
                       : config_load(server.config_path, &config, error);
        if (r >= 0)
                r = check_listeners(config, error);
        if (r < 0)
                return r;

        CLEANUP(buffer_release) Buffer warnings = { 0 };
        environment_collect_warnings(config, &warnings);
        log_lines(LOG_WARNING, buffer_data(&warnings));
        r = release_bind(config, folder, error);
        if (r >= 0 && folder)
                r = check_roots(config, error);
        if (r >= 0)
                *result = TAKE(config);
        return r;
}

static void cure(void) {
        if (!fallback.refusal.reason)
                return;
        refusal_clear(&fallback.refusal);
        if (server.state_folder)
                record_remove(server.state_folder, &record_refusal);
        log_info("no longer degraded: what is on disk serves");
}

static void log_degraded(void) {
        log_error("degraded: %s, until this is mended and reloaded:",
                  release_exists(&fallback.good) ? "the last good release serves" : "a part does not serve");
        log_lines(LOG_ERR, fallback.refusal.reason);
}

static void degrade(uint32_t fingerprint, const char *reason) {
        Error error;
        /* A mistake that does not even load is found anew at each wake. It must not displace the record of a
         * refused release, which undoing the mistake would then set free. */
        bool keeps_record = fingerprint == 0 && fallback.refusal.fingerprint != 0;
        Refusal refusal = { keeps_record ? fallback.refusal.fingerprint : fingerprint, strdup(reason) };
        if (!refusal.reason)
                return;
        refusal_clear(&fallback.refusal);
        fallback.refusal = refusal;
        log_degraded();
        if (!keeps_record && server.state_folder && refusal_write(server.state_folder, &refusal, &error) < 0)
                log_warning("%s; the next wake tries what is on disk again", error.text);
}

void fallback_accept(Release *release, bool is_from_disk) {
        const Release *good = &fallback.good;
        bool is_news = !release_equal(release, good);

        /* Before the first request, the release to roll back to is the one that would have answered it. */
        Release *former = release_exists(good) ? &fallback.good : &fallback.pending;
        bool has_moved = former->folder && !(release->folder && streq(release->folder, former->folder));
        release->previous = has_moved ? TAKE(former->folder) : TAKE(former->previous);
        release_move(&fallback.good, release);
        release_clear(&fallback.pending);
        fallback.is_current = true;
        if (is_from_disk)
                cure();

        Error error;
        if (is_news && server.state_folder && server.config_path &&
            release_write(server.state_folder, good, &error) < 0) {
                /* An older release must not come back in place of this one. */
                record_remove(server.state_folder, &record_release);
                log_warning("%s; after a sleep there is no release to fall back on", error.text);
        }
}

static void read_records(void) {
        Error error;
        if (!server.state_folder || !server.config_path)
                return;
        int r = release_read(server.state_folder, &fallback.good, &error);
        if (r < 0 && r != -ENOENT)
                log_warning("%s; going on without a release to fall back on", error.text);
        (void) refusal_read(server.state_folder, &fallback.refusal, &error);
}

static int load_good_config(Config **result) {
        CLEANUP(config_unrefp) Config *config = NULL;
        Error error;
        if (!release_exists(&fallback.good))
                return -ENOENT;
        int r = release_load_config(&fallback.good, &config, &error);
        if (r >= 0)
                r = check_listeners(config, &error);
        if (r < 0) {
                log_warning("cannot fall back on the last good release: %s", error.text);
                release_clear(&fallback.good);
                return r;
        }
        *result = TAKE(config);
        return 0;
}

/* With nothing to fall back on, a missing folder or file costs only the route or app that needs it. */
static int load_what_works(Config **result) {
        CLEANUP(config_unrefp) Config *config = NULL;
        Error known;
        int r = config_load_without_roots(server.config_path, &config, &known);
        if (r >= 0)
                r = check_listeners(config, &known);
        if (r < 0)
                return r;
        (void) release_bind(config, NULL, &known);
        *result = TAKE(config);
        return 0;
}

static bool was_refused(const Release *release) {
        return release_exists(&fallback.good) && fallback.refusal.reason &&
               fallback.refusal.fingerprint == release_fingerprint(release);
}

int fallback_open(Config **result, Error *error) {
        read_records();
        CLEANUP(config_unrefp) Config *config = NULL;
        CLEANUP(release_clear) Release found = { 0 };
        int r = fallback_read_config(NULL, &config, error);
        if (r >= 0)
                r = release_capture(config, &found, error);
        bool refused = r >= 0 && was_refused(&found);
        if ((r < 0 || refused) && load_good_config(result) >= 0) {
                fallback.is_current = true;
                if (refused)
                        log_degraded();
                else
                        degrade(0, error->text);
                return 0;
        }
        if (!config) {
                if (r == -ENOMEM || load_what_works(result) < 0)
                        return r;
                degrade(0, error->text);
                return 0;
        }

        if (r >= 0 && (config->n_apps == 0 || release_equal(&found, &fallback.good)))
                fallback_accept(&found, true);
        else
                release_move(&fallback.pending, &found);
        cure();
        *result = TAKE(config);
        return 0;
}

/* An app that a reload has kept belongs to an earlier config. */
static int restore_generation(Error *error) {
        const Generation *generation = server.generation;
        int r = release_restore(&fallback.good, generation->config, error);
        for (size_t i = 0; i < generation->config->n_apps && r >= 0; i++)
                if (app_owner(generation->apps[i]) != generation->config)
                        r = release_restore(&fallback.good, app_owner(generation->apps[i]), error);
        return r;
}

/* Running apps go on: code that was overwritten in place exists nowhere else. The others are made anew, so
 * that the requests in their queues find their scripts again. */
void fallback_retreat(void) {
        CLEANUP(config_unrefp) Config *config = NULL;
        Generation *generation = NULL;
        Error error;
        if (!release_exists(&fallback.good))
                return;
        if (!fallback.is_current)
                (void) load_good_config(&config);
        else if (restore_generation(&error) >= 0)
                config = config_ref(server.generation->config);
        else
                log_error("cannot fall back on the last good release: %s", error.text);
        if (!config || generation_new(config, server.generation,
                                      fallback.is_current ? KEEP_RUNNING : KEEP_NONE, &generation) < 0)
                return;

        release_clear(&fallback.pending);
        fallback.is_current = true;
        generation->number = server.generation->number;
        server_switch_generation(generation);
}

bool fallback_refuse(const Release *tried, const char *reason) {
        if (!release_exists(&fallback.good) || release_equal(tried, &fallback.good))
                return false;
        degrade(release_exists(tried) ? release_fingerprint(tried) : 0, reason);

        /* A mistake in the config file says nothing against the present generation's links and files. */
        CLEANUP(release_clear) Release present = { 0 };
        Error unused;
        if (release_exists(tried) || !fallback.is_current ||
            release_capture(server.generation->config, &present, &unused) < 0)
                fallback_retreat();
        return true;
}

bool fallback_wants_trial(void) {
        Error found_again_by_trial;
        release_clear(&fallback.pending);
        (void) release_capture(server.generation->config, &fallback.pending, &found_again_by_trial);
        return release_exists(&fallback.good) && !release_equal(&fallback.pending, &fallback.good) &&
               !(release_exists(&fallback.pending) && was_refused(&fallback.pending));
}

void fallback_note_success(void) {
        if (release_exists(&fallback.good) || !release_exists(&fallback.pending) || fallback.refusal.reason)
                return;
        Release first = { 0 };
        release_move(&first, &fallback.pending);
        fallback_accept(&first, false);
}

bool fallback_is_current(void) {
        return fallback.is_current;
}

const Release *fallback_good_release(void) {
        return &fallback.good;
}

const char *fallback_serving_folder(void) {
        return release_exists(&fallback.pending) ? fallback.pending.folder : fallback.good.folder;
}

const char *fallback_reason(void) {
        if (fallback.refusal.reason && release_is_on_disk(&fallback.good, server.config_path))
                cure();
        return fallback.refusal.reason;
}

void fallback_close(void) {
        if (server.state_folder)
                records_flush(server.state_folder);
        release_clear(&fallback.good);
        release_clear(&fallback.pending);
        refusal_clear(&fallback.refusal);
        fallback.is_current = false;
}
