/* Captures releases, and writes and reads their records. docs/architecture.md has the format. */
#include "records/release.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/filesystem.h"
#include "config/environment-file.h"

/* A comment to the config's parser, and the proof that the record is whole. */
#define LAST_LINE "\n# end\n"

typedef struct HashText {
        char text[sizeof("ffffffff")];
} HashText;

void release_clear(Release *release) {
        config_unref(release->config);
        free(release->text);
        pins_release(&release->pins);
        free(release->folder);
        free(release->previous);
        strings_release(&release->sections);
        *release = (Release){ 0 };
}

void release_move(Release *to, Release *from) {
        release_clear(to);
        *to = *from;
        *from = (Release){ 0 };
}

static const char *or_empty(const char *text) {
        return text ? text : "";
}

static int set_text(char **field, const char *text, Error *error) {
        char *copy = NULL;
        if (text && !(copy = strdup(text)))
                return error_set(error, -ENOMEM, "%m");
        free(*field);
        *field = copy;
        return 0;
}

bool release_equal(const Release *a, const Release *b) {
        return release_exists(a) && release_exists(b) && streq(a->text, b->text) &&
               streq(or_empty(a->folder), or_empty(b->folder)) && pins_equal(&a->pins, &b->pins);
}

uint32_t release_fingerprint(const Release *release) {
        uint32_t hash = text_hash(release->text) * 31 + text_hash(or_empty(release->folder));
        for (size_t i = 0; i < release->pins.folders.count; i++)
                hash = hash * 31 + text_hash(release->pins.folders.items[i]);
        return hash | 1;
}

/* The folder that ReleaseLink= is to stand for, or NULL for where it leads now. */
static const char *capture_folder(const Capture *capture) {
        if (capture->keeps_folders && capture->live->config->server.release_link)
                return capture->live->folder;
        return capture->folder;
}

/* A release may bring the config file itself. */
static int capture_load(const Capture *capture, Config **config, Error *error) {
        const char *folder = capture_folder(capture);
        if (!capture->config_path && capture->folder)
                return error_set(error, -EINVAL, "the server has no config file, and so no ReleaseLink=");
        if (!capture->config_path || !(folder || capture->keeps_folders || capture->is_tolerant))
                return config_load(capture->config_path, config, error);

        CLEANUP(pins_release) Pins pins = { 0 };
        CLEANUP(freep) char *path = filename_absolute(NULL, capture->config_path);
        int r = path ? 0 : error_set(error, -ENOMEM, "%m");
        if (r >= 0 && folder && capture->live->config->server.release_link)
                r = pins_add(&pins, capture->live->config->server.release_link, folder, error);
        if (r >= 0)
                r = pins_apply_to_text(&pins, &path, error);
        if (r >= 0)
                r = config_load_without_roots(path, config, error);
        if (r >= 0 && capture->folder && !(*config)->server.release_link)
                return error_set(error, -EINVAL, "%s has no ReleaseLink= in [Server]", path);
        return r;
}

static int release_note_sections(Release *release, Error *error) {
        const Config *config = release->config;
        for (const AppConfig *app = config->apps; app < config->apps + config->n_apps; app++) {
                HashText hash;
                (void) snprintf(hash.text, sizeof(hash.text), "%08" PRIx32, app_config_hash(app));
                if (environment_set(&release->sections, app->name, hash.text) < 0)
                        return error_set(error, -ENOMEM, "%m");
        }
        return 0;
}

/* The live app whose section was written as this one is, if such are to be kept; else NULL. */
static const AppConfig *capture_find_kept(const Capture *capture, const Release *release, const char *name) {
        const char *before = capture->keeps_apps ? environment_get(&capture->live->sections, name) : NULL;
        if (!before || !streq(before, environment_get(&release->sections, name)))
                return NULL;
        return config_find_app(capture->live->config, name);
}

static bool capture_keeps_an_app(const Capture *capture, const Release *release) {
        for (size_t i = 0; i < release->config->n_apps; i++)
                if (capture_find_kept(capture, release, release->config->apps[i].name))
                        return true;
        return false;
}

static int release_begin(const Capture *capture, Release *release, Error *error) {
        release_clear(release);
        int r = capture_load(capture, &release->config, error);
        return r < 0 ? r : release_note_sections(release, error);
}

/* `pins` has ReleaseLink=, if the release has a folder for it. */
static int release_apply_link(Release *release, Pins *pins, Error *error) {
        int r = pins_apply(pins, release->config, error);
        if (r >= 0)
                r = pins_find_aliases(pins, release->config, error);
        return r < 0 ? r : pins_apply(pins, release->config, error);
}

static int release_pin_link(const Capture *capture, Release *release, Pins *pin, Error *error) {
        const char *link = release->config->server.release_link;
        if (!link)
                return 0;
        const char *folder = capture_folder(capture);
        if (!folder && capture->keeps_folders)
                folder = pins_get(&capture->live->pins, link);

        CLEANUP(freep) char *real = realpath(folder ? folder : link, NULL);
        int r = real ? folder_check(real) : negative_errno();
        if (r < 0 && capture->is_tolerant)
                return 0;
        if (folder && (r == -ENOENT || (r == -EACCES && after_prefix(folder, "/root/"))))
                return error_set(
                        error, r,
                        "the service cannot reach %s: it is gone, or the sandbox hides it, as it does "
                        "/home, /root and /tmp; keep releases beside %s",
                        folder, link);
        if (r < 0 && folder)
                return error_set(error, r, "the service cannot reach %s: %m", folder);
        if (r < 0)
                return error_set(error, r,
                                 "ReleaseLink=%s leads to no folder: %m; `lull deploy` gives it one", link);
        release->folder = TAKE(real);
        r = set_text(&release->config->release_folder, release->folder, error);
        if (r >= 0)
                r = pins_add(pin, link, release->folder, error);
        return r < 0 ? r : release_apply_link(release, pin, error);
}

static int release_pin_others(const Capture *capture, Release *release, Error *error) {
        int r = pins_find(&release->pins, release->config,
                          capture->keeps_folders ? &capture->live->pins : NULL, error);
        if (r >= 0 && !release->config->server.release_link && release->pins.folders.count > 0)
                r = set_text(&release->folder, release->pins.folders.items[0], error);
        return r < 0 ? r : pins_apply_to_code(&release->pins, release->config, error);
}

/* An app whose files cannot be read in a tolerant capture keeps their names, and so fails at its start. */
static int release_read_variables(const Capture *capture, Release *release, Error *error) {
        Config *config = release->config;
        for (AppConfig *app = config->apps; app < config->apps + config->n_apps; app++) {
                CLEANUP(strings_release) Strings variables = { 0 };
                const AppConfig *kept = capture_find_kept(capture, release, app->name);
                int r = environment_read_app(kept ? kept : app, &variables, capture->warnings, error);
                if (r < 0 && r != -ENOMEM && capture->is_tolerant)
                        continue;
                if (r < 0)
                        return error_set(error, r, "app %s cannot start: %s", app->name, error->text);
                if (app_config_set_environment(app, &variables) < 0)
                        return error_set(error, -ENOMEM, "%m");
        }
        return 0;
}

static int release_find_files(const Capture *capture, Release *release, Error *error) {
        const Config *config = release->config;
        for (const RouteConfig *route = config->routes; route < config->routes + config->n_routes; route++) {
                int r = route->root && !route->deny ? folder_check(route->root) : 0;
                if (r < 0 && !capture->is_tolerant)
                        return error_set(error, r, "Root=%s of [Route %s]: %m", route->root, route->prefix);
                for (size_t i = 0; i < route->error_pages.count; i++)
                        error_page_locate(&route->error_pages.items[i], route->root);
        }
        return 0;
}

static int release_finish(const Capture *capture, Release *release, Error *error) {
        CLEANUP(pins_release) Pins link = { 0 };
        int r = release_pin_link(capture, release, &link, error);
        if (r >= 0)
                r = release_pin_others(capture, release, error);
        if (r >= 0)
                r = release_read_variables(capture, release, error);

        /* The values of those may lead through the links too. */
        if (r >= 0)
                r = release_apply_link(release, &link, error);
        if (r >= 0)
                r = pins_apply_to_code(&release->pins, release->config, error);
        if (r >= 0)
                r = release_find_files(capture, release, error);
        if (r < 0)
                return r;

        Buffer text = { 0 };
        config_print(release->config, &text);
        release->text = buffer_steal(&text);
        return release->text ? 0 : error_set(error, -ENOMEM, "%m");
}

int release_capture(const Capture *wanted, Release *release, Error *error) {
        assert(wanted->live || !(wanted->folder || wanted->keeps_folders || wanted->keeps_apps));
        CLEANUP(release_clear) Release made = { 0 };
        Capture capture = *wanted;

        /* The files and the other apps must stay in the folders of an app that is kept. */
        capture.keeps_folders |= capture.keeps_apps;
        int r = release_begin(&capture, &made, error);
        if (r >= 0 && capture.keeps_apps && !capture_keeps_an_app(&capture, &made)) {
                capture.keeps_folders = wanted->keeps_folders;
                capture.keeps_apps = false;
                r = release_begin(&capture, &made, error);
        }
        if (r >= 0)
                r = release_finish(&capture, &made, error);
        if (r >= 0)
                release_move(release, &made);
        return r;
}

int release_follow(Release *candidate, const Release *live, Error *error) {
        bool has_moved = live->folder && !release_has_folder(candidate, live->folder);
        return set_text(&candidate->previous, has_moved ? live->folder : live->previous, error);
}

char *release_root(const Release *release, const RouteConfig *route) {
        CLEANUP(freep) char *root = strdup(route->root);
        Error no_memory;
        if (!root || pins_apply_to_text(&release->pins, &root, &no_memory) < 0)
                return NULL;
        return TAKE(root);
}

static bool releases_share_scripts(const Release *candidate, const Release *live, const RouteConfig *route) {
        const RouteConfig *before = config_find_route(live->config, route->prefix);
        if (!before || !route_holds_code(before))
                return false;
        CLEANUP(freep) char *new_root = release_root(candidate, route);
        CLEANUP(freep) char *old_root = release_root(live, before);
        return new_root && old_root && streq(new_root, old_root);
}

bool release_changes_app(const Release *candidate, const Release *live, const AppConfig *app) {
        const Config *config = candidate->config;
        const AppConfig *before = config_find_app(live->config, app->name);
        if (!before || !app_config_equal(app, before))
                return true;
        for (const RouteConfig *route = config->routes; route < config->routes + config->n_routes; route++)
                if (route->app == app && route_holds_code(route) &&
                    !releases_share_scripts(candidate, live, route))
                        return true;
        return false;
}

static bool link_leads_to_code(const Config *config, const char *link, const char *folder) {
        for (const AppConfig *app = config->apps; app < config->apps + config->n_apps; app++)
                if (app_config_uses_folder(config, app, link) || app_config_uses_folder(config, app, folder))
                        return true;
        return false;
}

int release_hold_roots(const Release *release, Config **config, Error *error) {
        CLEANUP(pins_release) Pins held = { 0 };
        CLEANUP(config_unrefp) Config *copy = NULL;
        int r = 0;
        for (size_t i = 0; i < release->pins.links.count && r >= 0; i++) {
                const char *link = release->pins.links.items[i];
                const char *folder = release->pins.folders.items[i];
                if (link_leads_to_code(release->config, link, folder) || folder_check(link) < 0)
                        r = pins_add(&held, link, folder, error);
        }
        if (r >= 0 && held.links.count == 0)
                copy = config_ref(release->config);
        else if (r >= 0)
                r = config_copy(release->config, &copy, error);
        if (r >= 0)
                r = pins_apply(&held, copy, error);
        if (r >= 0)
                *config = TAKE(copy);
        return r;
}

int release_write(const char *records, const RecordKind *kind, const Release *release, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        if (release->folder)
                buffer_printf(&text, "release=%s\n", release->folder);
        if (release->previous)
                buffer_printf(&text, "previous=%s\n", release->previous);
        for (size_t i = 0; i < release->pins.links.count; i++)
                buffer_printf(&text, "link=%s\nfolder=%s\n", release->pins.links.items[i],
                              release->pins.folders.items[i]);
        for (size_t i = 0; i < release->sections.count; i++)
                buffer_printf(&text, "section=%s\n", release->sections.items[i]);
        buffer_printf(&text, "\n%s" LAST_LINE, release->text);
        if (buffer_error(&text) < 0)
                return error_set(error, -ENOMEM, "%m");
        return record_write(records, kind, buffer_data(&text), error);
}

static int parse_release_line(Release *release, char *line, const char **link, Error *error) {
        const char *key = strsep(&line, "=");
        if (!line)
                return 0;
        if (streq(key, "release"))
                return set_text(&release->folder, line, error);
        if (streq(key, "previous"))
                return set_text(&release->previous, line, error);
        if (streq(key, "folder") && *link)
                return pins_add(&release->pins, *link, line, error);
        if (streq(key, "section") && release->sections.count < CONFIG_APPS_MAX &&
            strings_add(&release->sections, line) < 0)
                return error_set(error, -ENOMEM, "%m");
        if (streq(key, "link"))
                *link = line;
        return 0;
}

int release_read(const char *records, const RecordKind *kind, Release *release, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = record_read(records, kind, &text, error);
        if (r < 0)
                return r;
        size_t size = buffer_size(&text) - MIN(buffer_size(&text), strlen(LAST_LINE));
        if (!streq(buffer_data(&text) + size, LAST_LINE))
                return error_set(error, -EBADMSG, "%s/%s is cut short", records, kind->name);
        buffer_truncate(&text, size);

        CLEANUP(release_clear) Release parsed = { 0 };
        CLEANUP(freep) char *lines = buffer_steal(&text);
        if (!lines)
                return error_set(error, -ENOMEM, "%m");
        char *rest = lines;
        const char *link = NULL;
        for (char *line; r >= 0 && (line = strsep(&rest, "\n")) && *line;)
                r = parse_release_line(&parsed, line, &link, error);
        if (r >= 0 && !rest)
                r = error_set(error, -EBADMSG, "%s/%s has no config", records, kind->name);
        if (r >= 0)
                r = config_parse("/the recorded config", rest, strlen(rest), &parsed.config, error);
        if (r >= 0 && parsed.config->server.release_link)
                r = set_text(&parsed.config->release_folder, parsed.folder, error);
        if (r < 0)
                return r;

        /* Printed anew, since a later lull may have more keys, or write one differently. */
        config_print(parsed.config, &text);
        parsed.text = buffer_steal(&text);
        if (!parsed.text)
                return error_set(error, -ENOMEM, "%m");
        release_move(release, &parsed);
        return 0;
}
