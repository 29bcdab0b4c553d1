/* Finds and replaces the marked lines of a route. They are replaced as a whole, since their order matters. */
#include "cli/service/site-lines.h"

#include "base/filesystem.h"
#include "cli/common/terminal.h"
#include "cli/site/survey.h"
#include "config/keys.h"

static bool is_site_key(const Setting *setting, const char *section) {
        return strcaseeq(setting->section, section) &&
               (strcaseeq(setting->key, "FileAccess") || strcaseeq(setting->key, "LinksInto"));
}

/* Only the comment right above counts. One further up has lost its line to the user. */
static const char *find_mark(const Setting *setting, const char *section) {
        const char *last = setting->comment;
        for (const char *end; (end = strchr(last, '\n')) && end[1];)
                last = end + 1;
        return is_site_key(setting, section) && after_prefix(last, SURVEY_MARK) ? last : NULL;
}

const char *site_lines_get(const SettingsFile *config, const char *section) {
        Buffer lines = { 0 };
        for (const Setting *setting = config->items; setting < config->items + config->count; setting++)
                if (find_mark(setting, section))
                        buffer_printf(&lines, "%s%s", find_mark(setting, section), setting->text);
        return pool_adopt(config->pool, buffer_steal(&lines));
}

static const char *lines_missing(Pool *pool, const char *lines, const char *others) {
        SettingsFile these = settings_parse(pool, lines ? lines : ""),
                     those = settings_parse(pool, others ? others : "");
        Buffer missing = { 0 };
        for (const Setting *rule = these.items; rule < these.items + these.count; rule++)
                if (!settings_contain(&those, rule))
                        buffer_append_text(&missing, rule->text);
        return pool_adopt(pool, buffer_steal(&missing));
}

/* No flag asks for these changes, and a rule that goes may lay files open. */
void site_lines_warn(Pool *pool, const char *section, const char *before, const char *after) {
        const char *dropped = lines_missing(pool, before, after), *added = lines_missing(pool, after, before);
        if (dropped[0] != '\0')
                report_warning(
                        "the site's files no longer call for these rules in [%s], so they are dropped:\n%s",
                        section, dropped);
        if (added[0] != '\0')
                report_warning("the site's files call for these rules in [%s], so they are added:\n%s",
                               section, added);
}

/* Before the first line of their kind, else after Root=. */
static size_t find_place(const SettingsFile *config, const char *section) {
        size_t place = 0;
        for (size_t i = 0; i < config->count; i++) {
                if (is_site_key(&config->items[i], section))
                        return i;
                if (strcaseeq(config->items[i].section, section) && strcaseeq(config->items[i].key, "Root"))
                        place = i + 1;
        }
        return place;
}

bool site_lines_put(SettingsFile *config, const char *section, const char *lines) {
        size_t place = find_place(config, section);
        if (place == 0 || streq(site_lines_get(config, section), lines))
                return false;

        Buffer text = { 0 };
        for (size_t i = 0; i < config->count; i++) {
                const Setting *setting = &config->items[i];
                const char *mark = find_mark(setting, section);
                buffer_append_text(&text, i == place && !mark ? lines : "");
                if (mark)
                        buffer_printf(&text, "%.*s%s", (int) (mark - setting->comment), setting->comment,
                                      i == place ? lines : "");
                else
                        buffer_printf(&text, "%s%s", setting->comment, setting->text);
        }
        buffer_printf(&text, "%s%s", place == config->count ? lines : "", config->last_comment);
        *config = settings_parse(config->pool, pool_adopt(config->pool, buffer_steal(&text)));
        return true;
}

int site_lines_renew_others(SettingsFile *config, const char *folder, bool tells_changes, Error *error) {
        const SettingsFile old = *config;
        bool changed = false;
        for (const Setting *root = old.items; root < old.items + old.count; root++) {
                const char *prefix = after_prefix(root->section, "Route /");
                if (!prefix || !*prefix || root->value != settings_get(&old, root->section, "Root"))
                        continue;

                CLEANUP(buffer_release) Buffer path = { 0 };
                CLEANUP(site_survey_release) SiteSurvey survey = { 0 };
                int r = text_read(root->value, &path, error);
                if (r >= 0)
                        r = site_survey(&survey,
                                        pool_adopt(old.pool, filename_absolute(folder, buffer_data(&path))),
                                        true, error);
                if (r < 0)
                        return r;
                site_survey_warn(&survey);
                const char *lines = buffer_data(&survey.settings);
                if (tells_changes)
                        site_lines_warn(old.pool, root->section, site_lines_get(&old, root->section), lines);
                changed |= site_lines_put(config, root->section, lines);
        }
        return changed;
}
