/* A flag is a line of [X-Lull] or a key of the config, as its row in flags.c says. */
#include "cli/service/homes.h"

#include <glob.h>

#include "base/filesystem.h"
#include "base/value.h"
#include "cli/common/terminal.h"
#include "cli/service/image.h"
#include "cli/systemd/unit-text.h"
#include "config/keys.h"
#include "config/words.h"

#define TOP_ROUTE "Route /"

static const char *home_section(const Plan *plan, Flag flag) {
        switch (flag_home(&plan->flags, flag)) {
        case HOME_SERVER:
                return "Server";
        case HOME_APP:
                return pool_printf(plan->pool, "App %s", plan->app_name);
        case HOME_ROUTE:
                return TOP_ROUTE;
        default:
                return RECORD_SECTION;
        }
}

static const char *app_kind_name(Flag app) {
        return app == FLAG_COMMAND ? "command" : flag_types[app].name;
}

const char *unit_write_flags(const Plan *plan) {
        Buffer out = { 0 };
        buffer_printf(&out, "[" RECORD_SECTION "]\nFormat=%d\nApp=%s", RECORD_FORMAT,
                      app_kind_name(flags_app(&plan->flags)));
        for (Flag flag = 0; flag < N_FLAGS; flag++) {
                const Strings *values = &plan->flags.values[flag];
                if (flag == FLAG_IMAGE)
                        continue;
                for (size_t i = 0; i < values->count && flag_home(&plan->flags, flag) == HOME_UNIT; i++)
                        buffer_printf(&out, "\n%s=%s", flag_types[flag].key,
                                      flag_types[flag].argument ? unit_word(plan->pool, values->items[i], "")
                                                                : "yes");
        }
        return pool_adopt(plan->pool, buffer_steal(&out));
}

static int unit_read_flag(Plan *plan, const SettingsFile *unit, Flag flag, Error *error) {
        CLEANUP(strings_release) Strings words = { 0 };
        settings_get_words(unit, RECORD_SECTION, flag_types[flag].key, &words);
        int r = 0;
        for (size_t i = 0; i < words.count && r >= 0; i++) {
                bool is_on = true;
                if (!flag_types[flag].argument && parse_boolean(words.items[i], &is_on) < 0)
                        return error_set(error, -EINVAL, "%s= takes yes or no", flag_types[flag].key);
                if (flag == FLAG_COMMAND)
                        flags_put(&plan->flags, flag, words.items[i]);
                else if (is_on)
                        r = flags_take(&plan->flags, flag, words.items[i], error);
        }
        return r;
}

/* The section is written whole, so a line that is no flag would go without a word. */
static int check_keys(const Plan *plan, const SettingsFile *unit, Error *error) {
        SettingsFile record = settings_select(unit, RECORD_SECTION, NULL);
        SETTINGS_FOREACH (line, &record) {
                bool is_known = setting_is_header(line) || strcaseeq(line->key, "Format") ||
                                strcaseeq(line->key, "App");
                for (Flag flag = 0; flag < N_FLAGS; flag++)
                        is_known = is_known || (flag_home(&plan->flags, flag) == HOME_UNIT &&
                                                strcaseeq(line->key, flag_types[flag].key));
                if (!is_known)
                        return error_set(error, -EINVAL,
                                         "%s= is no flag; a setting for systemd goes into a drop-in",
                                         line->key);
        }
        return 0;
}

int unit_read_flags(Plan *plan, const SettingsFile *unit, Flag *app, Error *error) {
        const char *kind = settings_get(unit, RECORD_SECTION, "App");
        int r = 0;
        for (Flag flag = 0; flag < N_FLAGS && r >= 0; flag++) {
                if (kind && flag_types[flag].group == GROUP_APP && streq(kind, app_kind_name(flag)))
                        *app = flag;
                if (flag_types[flag].home == HOME_UNIT)
                        r = unit_read_flag(plan, unit, flag, error);
        }

        if (*app == FLAG_IMAGE)
                flags_put(&plan->flags, FLAG_IMAGE, image_live_reference(plan->pool, plan->layout->name));

        /* The kind of app is known now, on which the home of the others may depend. */
        for (Flag flag = 0; flag < N_FLAGS && r >= 0; flag++)
                if (flag_types[flag].home != HOME_UNIT && flag_home(&plan->flags, flag) == HOME_UNIT)
                        r = unit_read_flag(plan, unit, flag, error);
        if (r >= 0 && plan->format == RECORD_FORMAT)
                r = check_keys(plan, unit, error);
        if (r < 0)
                return error_set(error, r, "%s: in [" RECORD_SECTION "], %s",
                                 plan->layout->files[FILE_SERVICE_UNIT], error->text);
        return 0;
}

bool config_key_is_list(const Setting *setting) {
        const SectionType *type = &section_server;
        if (after_prefix(setting->section, "App "))
                type = &section_app;
        else if (after_prefix(setting->section, "Route "))
                type = &section_route;
        const Key *key = key_find(type, setting->key);
        return key && key->type->accumulates;
}

static Setting make_flag_line(const Plan *plan, Flag flag, const char *value) {
        Buffer quoted = { 0 };
        if (!flag_types[flag].argument)
                buffer_append_text(&quoted, "yes");
        else if (flag_types[flag].repeats)
                word_write(value, &quoted);
        else
                text_write(value, &quoted);
        return setting_make(plan->pool, home_section(plan, flag), flag_types[flag].key,
                            pool_adopt(plan->pool, buffer_steal(&quoted)));
}

ConfigLines config_lines_make(const Plan *plan, const char *text) {
        ConfigLines lines = { .all = settings_parse(plan->pool, text), .flags.pool = plan->pool };
        for (Flag flag = 0; flag < N_FLAGS; flag++) {
                const Strings *values = &plan->flags.values[flag];
                for (size_t i = 0; i < values->count && flag_home(&plan->flags, flag) != HOME_UNIT; i++) {
                        Setting line = make_flag_line(plan, flag, values->items[i]);
                        const Setting *written = settings_find(&lines.all, line.section, line.key);
                        if (written && !flag_types[flag].repeats) {
                                settings_insert(&lines.flags, lines.flags.count, *written);
                                break;
                        }
                        settings_append(&lines.all, line);
                        settings_insert(&lines.flags, lines.flags.count, line);
                }
        }
        lines.derived = settings_without(&lines.all, &lines.flags);
        return lines;
}

static bool has_home_key(const Plan *plan, const SettingsFile *config, Flag flag) {
        return settings_get(config, home_section(plan, flag), flag_types[flag].key) != NULL;
}

Flag config_read_app(Plan *plan, const SettingsFile *config, Flag recorded) {
        const char *routed = settings_get(config, TOP_ROUTE, "App");
        if (routed && !settings_find(config, pool_printf(plan->pool, "App %s", plan->app_name), ""))
                plan->app_name = routed;
        if (recorded != N_FLAGS &&
            (flag_home(&plan->flags, recorded) == HOME_UNIT || has_home_key(plan, config, recorded)))
                return recorded;

        static const Flag kinds[] = { FLAG_COMMAND, FLAG_CONNECT, FLAG_STATIC };
        for (size_t i = 0; i < ELEMENTS(kinds); i++)
                if (has_home_key(plan, config, kinds[i]))
                        return kinds[i];
        return N_FLAGS;
}

const char *config_get_text(const SettingsFile *config, const char *section, const char *key) {
        const char *value = settings_get(config, section, key);
        CLEANUP(buffer_release) Buffer text = { 0 };
        Error ignored;
        if (!value || text_read(value, &text, &ignored) < 0)
                return NULL;
        return pool_adopt(config->pool, buffer_steal(&text));
}

static void config_read_flag(Plan *plan, const SettingsFile *config, const SettingsFile *derived, Flag flag) {
        const FlagType *type = &flag_types[flag];
        const char *section = home_section(plan, flag);
        Setting *line = settings_find(config, section, type->key);
        CLEANUP(strings_release) Strings words = { 0 }, derived_words = { 0 };
        const char *text = config_get_text(config, section, type->key);
        Error ignored;
        if (!line || line->value[0] == '\0')
                return;

        if (flag == FLAG_COMMAND || flag == FLAG_CGI) {
                settings_get_words(&(SettingsFile){ plan->pool, line, .count = 1 }, section, type->key,
                                   &words);
                for (size_t i = 0; i < words.count && (i == 0 || flag == FLAG_COMMAND); i++)
                        flags_put(&plan->flags, flag, unit_undouble(plan->pool, words.items[i], '$'));
        } else if (type->repeats) {
                settings_get_words(config, section, type->key, &words);
                settings_get_words(derived, section, type->key, &derived_words);
                for (size_t i = 0; i < words.count; i++)
                        if (!strings_contain(&derived_words, words.items[i]))
                                (void) flags_take(&plan->flags, flag, words.items[i], &ignored);
        } else if (text && type->is_path) {
                const char *start = pool_parent(plan->pool, plan->layout->files[FILE_CONFIG]);
                flags_put(&plan->flags, flag, pool_adopt(plan->pool, filename_absolute(start, text)));
        } else if (text && !settings_find_equal(derived, line))
                (void) flags_take(&plan->flags, flag, text, &ignored);
}

void config_read_flags(Plan *plan, const SettingsFile *config, const SettingsFile *derived, Flag app) {
        Flags *flags = &plan->flags;
        for (Flag flag = 0; flag < N_FLAGS; flag++) {
                if (flag_home(flags, flag) == HOME_UNIT)
                        continue;
                flags_clear(flags, flag);
                if (flag_goes_with(flag, app))
                        config_read_flag(plan, config, derived, flag);
        }

        /* These are valid in a config, but say nothing or do not go together as flags. */
        if (flag_is(flags, FLAG_NAP, "0") || flag_value(flags, FLAG_ALWAYS_ON))
                flags_clear(flags, FLAG_NAP);
        if (flag_value(flags, FLAG_PORT))
                flags_clear(flags, FLAG_APP_LISTEN);
        if ((app == FLAG_COMMAND || app == FLAG_CGI) && !flag_value(flags, FLAG_CHDIR))
                flags_put(flags, FLAG_CHDIR, "/");
}

bool config_has_other_naps(const Plan *plan, const SettingsFile *config) {
        const char *path = layout_on_disk(plan->layout, plan->layout->files[FILE_CONFIG]);
        CLEANUP(globfree) glob_t found = { 0 };
        (void) glob(pool_printf(plan->pool, "%s.d/*.conf", path), 0, NULL, &found);
        for (size_t i = 0; i <= found.gl_pathc; i++) {
                SettingsFile file = *config;
                Error ignored;
                if (i > 0 && settings_read(plan->pool, found.gl_pathv[i - 1], &file, &ignored) < 0)
                        continue;
                SETTINGS_FOREACH (line, &file) {
                        Usec span;
                        bool is_home = i == 0 && plan_flag(plan, FLAG_NAP) &&
                                       strcaseeq(line->section, home_section(plan, FLAG_NAP));
                        if (!is_home && strcaseeq(line->key, "NapSec") &&
                            parse_span(line->value, &span) >= 0 && span > 0)
                                return true;
                }
        }
        return false;
}

void config_warn_of_variables(Pool *pool, const char *path, const SettingsFile *lines) {
        CLEANUP(globfree) glob_t found = { 0 };
        (void) glob(pool_printf(pool, "%s.d/*.conf", path), 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
                SettingsFile drop_in = { .pool = pool };
                Error ignored;
                (void) settings_read(pool, found.gl_pathv[i], &drop_in, &ignored);
                SETTINGS_FOREACH (line, lines) {
                        CLEANUP(strings_release) Strings variables = { 0 };
                        const char *name = line->value + (line->value[0] == '"');
                        size_t length = variable_name_length(name);
                        settings_get_words(&drop_in, line->section, "Environment", &variables);
                        if (streq(line->key, "Environment") && variables.count > 0 &&
                            variables_find(variables.items, name, length))
                                report_warning("%s sets %.*s too, and that is what the app gets.",
                                               found.gl_pathv[i], (int) length, name);
                }
        }
}

/* One change to a config. */
typedef struct Update {
        SettingsFile *config;
        const ConfigLines *before, *after;
        Buffer *lost;
        const char *kept_app; /* the section of an app that lull gives up, but the user's lines still name */
} Update;

static void note_loss(const Update *update, const Setting *line) {
        const ConfigLines *before = update->before;
        const Setting *flag = settings_find(&before->flags, line->section, line->key);
        if (!setting_is_header(line) && !settings_find_equal(&before->derived, line) &&
            !(flag && streq(flag->value, line->value)))
                buffer_append_text(update->lost, line->text);
}

static const char *own_comment(const Update *update, const Setting *line) {
        const Setting *own = settings_find_equal(&update->before->derived, line);
        return own ? own->comment : "";
}

/* With a NULL key, the whole section. */
static void erase_all(const Update *update, const char *section, const char *key) {
        for (Setting *line; (line = settings_find(update->config, section, key));) {
                note_loss(update, line);
                settings_erase(update->config, line, own_comment(update, line));
        }
}

/* Takes a word out of every line of the user's that has it. A variable is known by its name. */
static void erase_word(const Update *update, const Setting *flag) {
        SettingsFile *config = update->config;
        CLEANUP(buffer_release) Buffer unwanted = { 0 }, word = { 0 };
        Error ignored;
        (void) word_read(&(const char *){ flag->value }, &unwanted, &ignored);
        size_t length = strcspn(buffer_data(&unwanted), "=") + 1;

        for (size_t i = config->count; i-- > 0;) {
                Setting *line = &config->items[i];
                if (!strcaseeq(line->section, flag->section) || !strcaseeq(line->key, flag->key) ||
                    settings_find_equal(&update->before->derived, line))
                        continue;
                CLEANUP(buffer_release) Buffer kept = { 0 };
                bool found = false;
                for (const char *rest = line->value, *start = rest; word_read(&rest, &word, &ignored) > 0;
                     start = rest)
                        if (strncmp(buffer_data(&word), buffer_data(&unwanted), length) == 0)
                                found = true;
                        else
                                buffer_append(&kept, start, (size_t) (rest - start));

                const char *value = buffer_data(&kept) + strspn(buffer_data(&kept), " \t");
                if (found && value[0] == '\0')
                        settings_erase(config, line, "");
                else if (found) {
                        line->value = pool_printf(config->pool, "%s", value);
                        line->text = setting_make(config->pool, line->section, line->key, line->value).text;
                }
        }
}

static Setting *find_counterpart(const SettingsFile *config, const Setting *line) {
        if (config_key_is_list(line))
                return settings_find_equal(config, line);
        return settings_find(config, line->section, line->key);
}

/* A line goes after the nearest that precedes it in lull's own order, and a section before the next one. */
static void add_line(const Update *update, const Setting *line) {
        SettingsFile *config = update->config;
        const SettingsFile *model = &update->after->all;
        const Setting *place = settings_find_equal(model, line);
        if (place && !settings_find(config, line->section, "")) {
                const Setting *header = settings_find(model, line->section, ""), *next = NULL;
                for (const Setting *later = header; !next && ++later < model->items + model->count;)
                        next = setting_is_header(later) ? settings_find_equal(config, later) : NULL;
                settings_insert(config, next ? (size_t) (next - config->items) : config->count, *header);
        }
        if (setting_is_header(line))
                return;

        /* An empty assignment further down would take a flag's value away again. */
        bool is_reset = settings_find_equal(config, &(Setting){ line->section, line->key, .value = "" });
        for (const Setting *earlier = place; place && !is_reset && !setting_is_header(earlier);) {
                const Setting *found = find_counterpart(config, --earlier);
                if (found) {
                        settings_insert(config, (size_t) (found - config->items) + 1, *line);
                        return;
                }
        }
        settings_append(config, *line);
}

static void put_line(const Update *update, const Setting *line) {
        Setting *present = find_counterpart(update->config, line);
        if (!present)
                add_line(update, line);
        else if (!streq(present->value, line->value)) {
                note_loss(update, present);
                present->value = line->value;
                present->text = line->text;
        }
}

/* A line that the user has edited stays theirs, except for the path of its program. With another protocol it
 * was for another server altogether. */
static void renew_derived(const Update *update, const Setting *line) {
        const ConfigLines *before = update->before;
        Setting *present = settings_find(update->config, line->section, line->key);
        const Setting *old = settings_find(&before->derived, line->section, line->key);
        SettingsFile old_protocol = settings_select(&before->derived, line->section, "Protocol"),
                     protocol = settings_select(&update->after->derived, line->section, "Protocol");
        if (present && !config_key_is_list(line) && !settings_find_equal(&before->derived, present) &&
            !settings_find(&before->flags, line->section, line->key) &&
            !settings_differ(&old_protocol, &protocol)) {
                size_t length = strcspn(present->value, " ");
                if (!old || !streq(line->key, "ExecStart") ||
                    strncmp(old->value, present->value, length + 1) != 0)
                        return;
                present->value = pool_printf(update->config->pool, "%.*s%s", (int) strcspn(line->value, " "),
                                             line->value, present->value + length);
                present->text =
                        setting_make(update->config->pool, line->section, line->key, present->value).text;
        } else
                put_line(update, line);
}

static const char *find_kept_app(const Update *update) {
        SETTINGS_FOREACH (line, update->config) {
                const char *section = pool_printf(update->config->pool, "App %s", line->value);
                if (strcaseeq(line->key, "App") && !strcaseeq(line->section, TOP_ROUTE) &&
                    !settings_find_equal(&update->before->derived, line) &&
                    settings_find(&update->before->derived, section, "") &&
                    !settings_find(&update->after->derived, section, ""))
                        return section;
        }
        return "";
}

static void remove_line(const Update *update, const Setting *old, bool is_flag) {
        SettingsFile *config = update->config;
        Setting *equal = settings_find_equal(config, old);
        if (streq(old->section, update->kept_app) ||
            (!config_key_is_list(old) && find_counterpart(&update->after->flags, old)) ||
            find_counterpart(&update->after->derived, old))
                return;

        if (is_flag && config_key_is_list(old))
                erase_word(update, old);
        else if (is_flag)
                erase_all(update, old->section, old->key);
        else if (!setting_is_header(old) && equal)
                settings_erase(config, equal, old->comment);
        else if (setting_is_header(old) && (after_prefix(old->section, "App ") ||
                                            settings_select(config, old->section, NULL).count == 1))
                erase_all(update, old->section, NULL);
}

void config_update(SettingsFile *config, const ConfigLines *before, const ConfigLines *after, Buffer *lost) {
        Update update = { config, before, after, .lost = lost };
        update.kept_app = find_kept_app(&update);

        SettingsFile gone = settings_without(&before->flags, &after->flags);
        SETTINGS_FOREACH (line, &gone)
                remove_line(&update, line, true);

        /* Backwards, so that a section has lost lull's own lines by the time that its header comes. */
        for (size_t i = before->derived.count; i-- > 0;)
                if (!settings_find_equal(&after->flags, &before->derived.items[i]))
                        remove_line(&update, &before->derived.items[i], false);

        SETTINGS_FOREACH (line, &after->derived) {
                const Setting *present = find_counterpart(config, line);
                bool is_stale = present && !streq(present->value, line->value) &&
                                settings_find_equal(&before->derived, present);
                if (is_stale || !settings_find_equal(&before->derived, line) ||
                    (!config_key_is_list(line) && find_counterpart(&gone, line)))
                        renew_derived(&update, line);
        }

        SettingsFile given = settings_without(&after->flags, &before->flags);
        SETTINGS_FOREACH (line, &given) {
                if (config_key_is_list(line))
                        erase_word(&update, line);
                put_line(&update, line);
        }
}
