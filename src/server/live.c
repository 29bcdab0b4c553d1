/* Holds the live release and its generation, and knows whether the disk agrees with it. */
#include "server/live.h"

#include <assert.h>

#include "backend/upstream.h"
#include "base/log.h"
#include "http/http.h"
#include "routing/router.h"
#include "server/checks.h"
#include "server/state.h"

static void live_synced(Background *background, int result);

static struct {
        Releases releases;
        bool is_whole; /* its capture has found every folder and file */
        bool is_proved, is_recorded;
        char *degraded;
        Background sync;
        int presence; /* while an app is awake */
} live = { .sync.done = live_synced, .presence = -1 };

const Releases *live_releases(void) {
        return &live.releases;
}

bool live_is_proved(void) {
        return live.is_proved;
}

bool live_is_recorded(void) {
        return live.is_recorded;
}

static void live_synced(Background *background, int result) {
        if (result < 0)
                log_format(LOG_WARNING, result, "cannot sync %s: %m", live.releases.records);
}

/* Nobody waits for this record, and there is no older one to lose. */
static void live_record_first(void) {
        const char *records = live.releases.records;
        Error error;
        live.is_proved = true;
        if (!records)
                return;
        live.is_recorded = release_write(records, &record_release, &live.releases.live, &error) >= 0;
        if (!live.is_recorded || records_sync(records, &live.sync, &error) < 0)
                log_warning("%s; after a sleep there may be no release to fall back on", error.text);
}

void live_note_answer(void) {
        if (!live.is_proved && live.is_whole)
                live_record_first();
}

void live_secure(void) {
        for (size_t i = 0; i < server.generation->config->n_apps; i++)
                if (!app_is_healthy(server.generation->apps[i]))
                        return;
        if (!live.is_recorded && live.is_whole)
                live_record_first();
}

void live_note_apps(bool awake) {
        Error unused;
        if (!awake)
                closep(&live.presence);
        else if (live.presence < 0 && live.releases.records)
                live.presence = presence_begin(live.releases.records, PRESENCE_APP, &unused);
}

/* Takes the reference over. The config has the same apps as the one before. */
static void route_by(Config *config) {
        Generation *generation = server.generation;
        assert(config->n_apps == generation->config->n_apps);
        if (config != generation->config)
                router_use(config, generation->apps);
        config_unref(generation->config);
        generation->config = config;
}

/* Files outside ReleaseLink= follow their links. They must not follow one to code that has been turned down.
 */
static void live_hold_roots(void) {
        Config *held = NULL;
        Error error;
        if (release_hold_roots(&live.releases.live, &held, &error) < 0)
                log_error("cannot keep the routes in the live folders: %s", error.text);
        else
                route_by(held);
}

static void live_set_degraded(const char *reason) {
        if (reason && live.degraded && streq(reason, live.degraded))
                return;
        if (reason) {
                log_error("degraded: %s, until this is mended and reloaded:",
                          live.is_whole ? "the last good release serves" : "a part does not serve");
                log_lines(LOG_ERR, reason);
        } else if (live.degraded) {
                log_info("no longer degraded: what is on disk serves");
                route_by(config_ref(live.releases.live.config));
        }
        free(live.degraded);
        live.degraded = reason ? strdup(reason) : NULL;
}

static void live_note_refusal(uint32_t fingerprint, const char *reason) {
        Error error;
        if (releases_refuse(&live.releases, fingerprint, reason, &error) < 0)
                log_warning("%s; after a sleep, status may lack the reason", error.text);
}

/* With `acts`, the look is that of a wake or a rollout, and has consequences. A mere question has none. */
static void live_take_comparison(const Comparison *comparison, bool acts) {
        if (comparison->difference == DISK_SAME) {
                live.is_whole = true;
                releases_forget_refusal(&live.releases);
        }
        if (!comparison->lacks_file && live.releases.refusal.fingerprint == 0)
                releases_forget_refusal(&live.releases);
        live_set_degraded(comparison->degraded);
        if (!acts)
                return;

        /* Outside the sandbox, `lull status` might find that file. */
        if (comparison->lacks_file)
                live_note_refusal(0, comparison->degraded);
        if (live.degraded)
                live_hold_roots();
}

static void live_compare(Comparison *comparison) {
        comparison_make(comparison, &live.releases, NULL);
        live_take_comparison(comparison, true);
}

bool live_find_change(Release *change) {
        if (!server.config_path)
                return false;
        CLEANUP(comparison_clear) Comparison comparison;
        live_compare(&comparison);
        if (comparison.difference != DISK_CHANGED)
                return false;
        release_move(change, &comparison.disk);
        return true;
}

const char *live_degraded(bool may_worsen) {
        if (live.degraded || (may_worsen && releases_have_moved_link(&live.releases))) {
                CLEANUP(comparison_clear) Comparison comparison;
                comparison_make(&comparison, &live.releases, NULL);
                if (may_worsen || !comparison.degraded)
                        live_take_comparison(&comparison, false);
        }
        return live.degraded;
}

void live_refuse(const Release *candidate, const char *reason) {
        if (!server.config_path)
                return;
        if (release_exists(candidate) && !release_equal(candidate, &live.releases.live))
                live_note_refusal(release_fingerprint(candidate), reason);

        CLEANUP(comparison_clear) Comparison comparison;
        live_compare(&comparison);
}

void live_replace(Release *candidate, Generation *generation) {
        Generation *previous = server.generation;
        assert(generation->config == candidate->config);
        release_move(&live.releases.live, candidate);
        live.is_whole = live.is_proved = true;
        live.is_recorded = live.releases.records != NULL;

        server.generation = generation;
        router_use(generation->config, generation->apps);
        http_configure(generation->config);
        generation_resume(generation);
        generation_retire(previous, generation, server_settings()->drain_timeout);
        upstreams_route_anew();
        if (!server.config_path)
                return;

        /* The disk may have moved on meanwhile, or may still hold what --keep-apps has left alone. */
        CLEANUP(comparison_clear) Comparison comparison;
        comparison_make(&comparison, &live.releases, NULL);
        if (comparison.difference != DISK_REFUSED)
                releases_forget_refusal(&live.releases);
        if (comparison.difference == DISK_CHANGED)
                comparison.degraded = NULL;
        live_take_comparison(&comparison, true);
}

static int live_make_generation(Error *error) {
        int r = generation_new(live.releases.live.config, NULL, NULL, &server.generation);
        if (r < 0)
                return error_set(error, r, "%m");
        router_use(server.generation->config, server.generation->apps);
        pressure_configure(server_settings()->min_available_memory);
        return 0;
}

static bool live_read_record(void) {
        Error error;
        int r = releases_read(&live.releases, &error);
        if (r >= 0)
                r = listeners_check_access(live.releases.live.config, &error);
        if (r < 0 && r != -ENOENT)
                log_warning("%s; going on without a release to fall back on", error.text);
        if (r < 0)
                release_clear(&live.releases.live);
        return r >= 0;
}

static int live_open_recorded(Release *change, Buffer *warnings, Error *error) {
        Release *release = &live.releases.live;
        CLEANUP(comparison_clear) Comparison comparison;
        comparison_make(&comparison, &live.releases, warnings);
        live.is_whole = live.is_proved = live.is_recorded = true;

        /* The fresh capture also knows how its sections are written now. */
        if (comparison.difference == DISK_SAME) {
                comparison.disk.previous = TAKE(release->previous);
                release_move(release, &comparison.disk);
        }
        int r = live_make_generation(error);
        if (r < 0)
                return r;
        live_take_comparison(&comparison, true);
        if (comparison.difference == DISK_CHANGED)
                release_move(change, &comparison.disk);
        return 0;
}

/* There is nothing to protect and nothing to offer instead, so as much serves as can. */
static int live_open_first(Buffer *warnings, Error *error) {
        Release *release = &live.releases.live;
        Capture capture = { server.config_path, .warnings = warnings };
        Error flaw;
        int r = release_capture(&capture, release, &flaw);
        live.is_whole = r >= 0;
        if (r < 0 && r != -ENOMEM)
                r = release_capture(&(Capture){ server.config_path, .is_tolerant = true }, release, error);
        if (r < 0)
                return error_set(error, r, "%s", flaw.text);
        r = listeners_check_access(release->config, error);
        if (r >= 0)
                r = live_make_generation(error);
        if (r < 0)
                return r;

        releases_forget_refusal(&live.releases);
        if (!live.is_whole) {
                live_set_degraded(flaw.text);
                live_note_refusal(0, flaw.text);
        } else if (release->config->n_apps == 0)
                live_record_first();
        return 0;
}

int live_open(Release *change, Error *error) {
        CLEANUP(buffer_release) Buffer warnings = { 0 };
        live.releases.config_path = server.config_path;
        live.releases.records = server.config_path ? server.state_folder : NULL;
        int r = live_read_record() ? live_open_recorded(change, &warnings, error)
                                   : live_open_first(&warnings, error);
        log_lines(LOG_WARNING, buffer_data(&warnings));
        return r;
}

int live_open_empty(Error *error) {
        releases_clear(&live.releases);
        live.releases = (Releases){ 0 };
        int r = release_capture(&(Capture){ 0 }, &live.releases.live, error);
        return r < 0 ? r : live_make_generation(error);
}

void live_close(void) {
        background_release(&live.sync);
        closep(&live.presence);
        server.generation = generation_free(server.generation);
        releases_clear(&live.releases);
        free(TAKE(live.degraded));
        live.is_whole = live.is_proved = live.is_recorded = false;
}
