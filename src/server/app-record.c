/* Carries the apps' failures and Hosts across a sleep. */
#include "server/app-record.h"

#include "base/filesystem.h"
#include "base/log.h"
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

static void load_failures(const char *folder) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        CLEANUP(status_release) Status status = { 0 };
        if (!read_if_there(folder, &record_failures, &text) || status_parse(buffer_data(&text), &status) < 0)
                return;
        for (size_t i = 0; i < status.n_apps; i++) {
                App *app = generation_find_app(server.generation, status.apps[i].name);
                if (app)
                        app_restore_failure(app, status.apps[i].last_error);
        }
}

static void load_hosts(const char *folder) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        CLEANUP(freep) char *lines = read_if_there(folder, &record_hosts, &text) ? buffer_steal(&text) : NULL;
        for (char *rest = lines, *host; (host = strsep(&rest, "\n"));) {
                App *app = generation_find_app(server.generation, strsep(&host, " "));
                if (app && host)
                        app_set_good_host(app, host);
        }
}

void app_record_load(const char *control) {
        CLEANUP(freep) char *folder = server.generation->config->n_apps > 0 ? find_folder(control) : NULL;
        if (!folder)
                return;
        load_failures(folder);
        load_hosts(folder);
}

/* These two append nothing if there is nothing to say. */
static void pack_failures(Buffer *text) {
        AppStatus apps[CONFIG_APPS_MAX];
        Status status = { .state = "asleep", .last_request = FOREVER, .sleeps_in = FOREVER, .apps = apps };
        for (size_t i = 0; i < server.generation->config->n_apps; i++) {
                AppStatus now;
                app_get_status(server.generation->apps[i], &now);
                if (streq(now.state, "failed"))
                        apps[status.n_apps++] =
                                (AppStatus){ now.name, now.state, .last_error = now.last_error,
                                             .sleeps_in = FOREVER };
        }
        if (status.n_apps > 0)
                status_pack(&status, text);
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
        if (server.state_folder && control && control[0] != '@')
                link_from_control(control);
}
