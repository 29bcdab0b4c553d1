/* Captures releases, and keeps the good one and the refused one. docs/deploying.md has the formats. */
#include "records/release.h"

#include <inttypes.h>
#include <limits.h>

#include "base/filesystem.h"
#include "base/value.h"
#include "config/environment-file.h"
#include "records/records.h"

/* A comment to the config's parser, and the proof that the record is whole. */
#define LAST_LINE "\n# end\n"

void release_clear(Release *release) {
        free(release->config);
        pins_release(&release->pins);
        free(release->folder);
        free(release->previous);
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

bool release_equal(const Release *a, const Release *b) {
        return release_exists(a) && release_exists(b) && streq(a->config, b->config) &&
               streq(or_empty(a->folder), or_empty(b->folder));
}

uint32_t release_fingerprint(const Release *release) {
        return (text_hash(release->config) * 31 + text_hash(or_empty(release->folder))) | 1;
}

static int read_environments(Config *config, Error *error) {
        for (AppConfig *app = config->apps; app < config->apps + config->n_apps; app++) {
                CLEANUP(strings_release) Strings variables = { 0 };
                int r = environment_read_app(app, &variables, NULL, error);
                if (r < 0)
                        return error_set(error, r, "app %s cannot start: %s", app->name, error->text);
                if (app_config_set_environment(app, &variables) < 0)
                        return error_set(error, -ENOMEM, "%m");
        }
        return 0;
}

/* The files may lie behind a link, and their values may lead through one. */
static int pin_and_read(const Pins *pins, Config *config, Error *error) {
        int r = pins_apply(pins, config, error);
        if (r >= 0)
                r = read_environments(config, error);
        return r < 0 ? r : pins_apply(pins, config, error);
}

int release_bind(Config *config, const char *folder, Error *error) {
        const char *link = config->server.release_link;
        if (!link)
                return 0;
        config->release_folder = realpath(folder ? folder : link, NULL);
        int r = config->release_folder ? folder_check(config->release_folder) : negative_errno();
        if (r < 0 && folder)
                return error_set(error, r, "the service cannot reach %s: %m", folder);
        if (r < 0)
                return error_set(error, r, "ReleaseLink=%s leads to no folder: %m", link);

        CLEANUP(pins_release) Pins pins = { 0 };
        r = pins_add(&pins, link, config->release_folder, error);
        return r < 0 ? r : pin_and_read(&pins, config, error);
}

static int set_text(char **field, const char *text, Error *error) {
        free(*field);
        *field = text ? strdup(text) : NULL;
        return text && !*field ? error_set(error, -ENOMEM, "%m") : 0;
}

static int print_config(const Config *config, char **text, Error *error) {
        Buffer printed = { 0 };
        config_print(config, &printed);
        *text = buffer_steal(&printed);
        return *text ? 0 : error_set(error, -ENOMEM, "%m");
}

int release_capture(const Config *config, Release *release, Error *error) {
        CLEANUP(release_clear) Release made = { 0 };
        CLEANUP(config_unrefp) Config *copy = NULL;
        int r = config_copy(config, &copy, error);
        if (r >= 0)
                r = pins_find(&made.pins, copy, error);
        if (r >= 0)
                r = pin_and_read(&made.pins, copy, error);
        if (r >= 0)
                r = print_config(copy, &made.config, error);

        const char *first = made.pins.folders.count > 0 ? made.pins.folders.items[0] : NULL;
        if (r >= 0)
                r = set_text(&made.folder, config->release_folder ? config->release_folder : first, error);
        if (r >= 0)
                release_move(release, &made);
        return r;
}

int release_load_config(const Release *release, Config **config, Error *error) {
        CLEANUP(config_unrefp) Config *parsed = NULL;
        int r = config_parse("/the recorded config", release->config, strlen(release->config), &parsed,
                             error);
        if (r >= 0)
                r = set_text(&parsed->release_folder, release->folder, error);
        if (r >= 0)
                *config = TAKE(parsed);
        return r;
}

int release_restore(const Release *release, Config *config, Error *error) {
        CLEANUP(config_unrefp) Config *recorded = NULL;
        int r = release_load_config(release, &recorded, error);
        if (r >= 0)
                r = pins_apply(&release->pins, config, error);
        for (AppConfig *app = config->apps; app < config->apps + config->n_apps && r >= 0; app++) {
                CLEANUP(strings_release) Strings variables = { 0 };
                const AppConfig *namesake = config_find_app(recorded, app->name);
                if (namesake && (environment_put_all(&variables, namesake->environment) < 0 ||
                                 app_config_set_environment(app, &variables) < 0))
                        r = error_set(error, -ENOMEM, "%m");
        }
        return r < 0 ? r : set_text(&config->release_folder, release->folder, error);
}

bool release_is_on_disk(const Release *release, const char *config_path) {
        CLEANUP(config_unrefp) Config *config = NULL;
        CLEANUP(release_clear) Release found = { 0 };
        Error unused;
        return release_exists(release) && config_load(config_path, &config, &unused) >= 0 &&
               release_bind(config, NULL, &unused) >= 0 && release_capture(config, &found, &unused) >= 0 &&
               release_equal(&found, release);
}

static int write_text(const char *records, const RecordKind *type, const Buffer *text, Error *error) {
        if (buffer_error(text) < 0)
                return error_set(error, -ENOMEM, "%m");
        return record_write_lazily(records, type, buffer_data(text), error);
}

int release_write(const char *records, const Release *release, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        if (release->folder)
                buffer_printf(&text, "release=%s\n", release->folder);
        if (release->previous)
                buffer_printf(&text, "previous=%s\n", release->previous);
        for (size_t i = 0; i < release->pins.links.count; i++)
                buffer_printf(&text, "link=%s\nfolder=%s\n", release->pins.links.items[i],
                              release->pins.folders.items[i]);
        buffer_printf(&text, "\n%s" LAST_LINE, release->config);
        return write_text(records, &record_release, &text, error);
}

static int parse_release_line(Release *release, char *line, const char **link, Error *error) {
        const char *key = strsep(&line, "=");
        if (line && streq(key, "release"))
                return set_text(&release->folder, line, error);
        if (line && streq(key, "previous"))
                return set_text(&release->previous, line, error);
        if (line && streq(key, "folder") && *link)
                return pins_add(&release->pins, *link, line, error);
        if (streq(key, "link"))
                *link = line;
        return 0;
}

int release_read(const char *records, Release *release, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = record_read(records, &record_release, &text, error);
        if (r < 0)
                return r;
        size_t size = buffer_size(&text) - MIN(buffer_size(&text), strlen(LAST_LINE));
        if (!streq(buffer_data(&text) + size, LAST_LINE))
                return error_set(error, -EBADMSG, "%s/%s is cut short", records, record_release.name);
        buffer_truncate(&text, size);

        CLEANUP(release_clear) Release parsed = { 0 };
        CLEANUP(freep) char *lines = buffer_steal(&text);
        char *rest = lines;
        const char *link = NULL;
        for (char *line; r >= 0 && (line = strsep(&rest, "\n")) && *line;)
                r = parse_release_line(&parsed, line, &link, error);
        if (r >= 0 && !rest)
                r = error_set(error, -EBADMSG, "%s/%s has no config", records, record_release.name);
        if (r >= 0)
                r = set_text(&parsed.config, rest, error);
        if (r >= 0)
                release_move(release, &parsed);
        return r;
}

void refusal_clear(Refusal *refusal) {
        free(refusal->reason);
        *refusal = (Refusal){ 0 };
}

int refusal_write(const char *records, const Refusal *refusal, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        buffer_printf(&text, "%" PRIu32 "\n%s", refusal->fingerprint, refusal->reason);
        return write_text(records, &record_refusal, &text, error);
}

int refusal_read(const char *records, Refusal *refusal, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = record_read(records, &record_refusal, &text, error);
        if (r < 0)
                return r;
        CLEANUP(freep) char *lines = buffer_steal(&text);
        char *reason = lines;
        const char *number = strsep(&reason, "\n");
        uint64_t fingerprint = 0;
        if (!reason || !*reason || parse_number(number, &fingerprint) < 0)
                return error_set(error, -EBADMSG, "%s/%s is cut short", records, record_refusal.name);
        refusal->fingerprint = (uint32_t) fingerprint;
        return set_text(&refusal->reason, reason, error);
}
