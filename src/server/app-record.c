/* Carries across a sleep what is known of the apps: their failures, Hosts, sizes and early rests. */
#include "server/app-record.h"

#include <inttypes.h>

#include "base/filesystem.h"
#include "base/log.h"
#include "base/value.h"
#include "records/records.h"
#include "server/state.h"

/* The result is for free(); NULL if there is no place. */
static char *find_folder(const char *control) {
        if (server.state_folder)
                return strdup(server.state_folder);
        return control && control[0] != '@' ? records_beside_control(control) : NULL;
}

static bool read_if_there(const char *folder, const RecordKind *type, Buffer *text) {
        Error error;
        int r = record_read(folder, type, text, &error);
        if (r < 0 && r != -ENOENT)
                log_warning("%s; going on without it", error.text);
        return r >= 0;
}

static void restore_failure(App *app, const AppStatus *status) {
        app_restore_failure(app, status->last_error);
}

static void restore_rest(App *app, const AppStatus *status) {
        app_restore_early_rest(app);
}

static void restore_size(App *app, const char *text) {
        uint64_t size = 0;
        if (parse_number(text, &size) >= 0)
                app_set_start_size(app, MIN(size, (uint64_t) INT64_MAX / 2));
}

static void load_status(const char *folder, const RecordKind *type,
                        void (*restore)(App *, const AppStatus *)) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        CLEANUP(status_release) Status status = { 0 };
        if (!read_if_there(folder, type, &text) || status_parse(buffer_data(&text), &status) < 0)
                return;
        for (size_t i = 0; i < status.n_apps; i++) {
                App *app = generation_find_app(server.generation, status.apps[i].name);
                if (app)
                        restore(app, &status.apps[i]);
        }
}

static void load_lines(const char *folder, const RecordKind *type,
                       void (*restore)(App *, const char *value)) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        CLEANUP(freep) char *lines = read_if_there(folder, type, &text) ? buffer_steal(&text) : NULL;
        for (char *rest = lines, *value; (value = strsep(&rest, "\n"));) {
                App *app = generation_find_app(server.generation, strsep(&value, " "));
                if (app && value)
                        restore(app, value);
        }
}

void app_record_load(const char *control) {
        CLEANUP(freep) char *folder = server.generation->config->n_apps > 0 ? find_folder(control) : NULL;
        if (!folder)
                return;
        load_status(folder, &record_failures, restore_failure);
        load_status(folder, &record_rests, restore_rest);
        load_lines(folder, &record_hosts, app_set_good_host);
        load_lines(folder, &record_sizes, restore_size);
}

/* These append nothing if there is nothing to say. */
static void pack_status(Buffer *text, bool (*has_news)(const AppStatus *app)) {
        AppStatus apps[CONFIG_APPS_MAX];
        Status status = { .state = "asleep", .last_request = FOREVER, .sleeps_in = FOREVER, .apps = apps };
        for (size_t i = 0; i < server.generation->config->n_apps; i++) {
                AppStatus now;
                app_get_status(server.generation->apps[i], &now);
                if (has_news(&now))
                        apps[status.n_apps++] =
                                (AppStatus){ now.name, now.state, .last_error = now.last_error,
                                             .rests_because = now.rests_because, .sleeps_in = FOREVER };
        }
        if (status.n_apps > 0)
                status_pack(&status, text);
}

static bool has_failed(const AppStatus *app) {
        return streq(app->state, "failed");
}

static bool rests_early(const AppStatus *app) {
        return app->rests_because != NULL;
}

static void pack_failures(Buffer *text) {
        pack_status(text, has_failed);
}

static void pack_rests(Buffer *text) {
        pack_status(text, rests_early);
}

static void pack_sizes(Buffer *text) {
        for (size_t i = 0; i < server.generation->config->n_apps; i++) {
                const App *app = server.generation->apps[i];
                if (app_start_size(app) > 0)
                        buffer_printf(text, "%s %" PRIu64 "\n", app_config(app)->name, app_start_size(app));
        }
}

static void pack_hosts(Buffer *text) {
        for (size_t i = 0; i < server.generation->config->n_apps; i++) {
                const App *app = server.generation->apps[i];
                if (app_good_host(app)[0] && !streq(app_good_host(app), "localhost"))
                        buffer_printf(text, "%s %s\n", app_config(app)->name, app_good_host(app));
        }
}

static void save(const char *folder, const RecordKind *type, void (*pack)(Buffer *text)) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        Error error;
        pack(&text);
        if (buffer_error(&text) < 0)
                return;
        if (buffer_size(&text) == 0)
                (void) record_remove(folder, type);
        else if (record_write(folder, type, buffer_data(&text), &error) < 0)
                log_warning("%s; the apps' %s are forgotten", error.text, type->name);
}

static void link_from_control(const char *control) {
        CLEANUP(freep) char *link = records_beside_control(control);
        CLEANUP(freep) char *target = filename_absolute(NULL, server.state_folder);
        if (!link || !target)
                return;
        (void) unlink(link);
        (void) !symlink(target, link);
}

void app_record_save(const char *control) {
        CLEANUP(freep) char *folder = find_folder(control);
        if (!folder)
                return;
        save(folder, &record_hosts, pack_hosts);
        save(folder, &record_failures, pack_failures);
        save(folder, &record_rests, pack_rests);
        if (server.state_folder)
                save(folder, &record_sizes, pack_sizes);
        if (server.state_folder && control && control[0] != '@')
                link_from_control(control);
}
