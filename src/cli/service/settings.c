/* Reads, compares and edits files in unit syntax, setting by setting. */
#include "cli/service/settings.h"

#include "base/filesystem.h"
#include "config/lexer.h"
#include "config/words.h"

/* Of the keys that lull writes, those whose value is a list of words to which each assignment adds. */
static const char *const list_keys[] = {
        "After",
        "BindReadOnlyPaths",
        "Domain",
        "DotEnvFile",
        "Environment",
        "Extensions",
        "InaccessiblePaths",
        "IPAddressAllow",
        "LinksInto",
        "ReadWritePaths",
        "RestrictAddressFamilies",
        "SupplementaryGroups",
        "SystemCallFilter",
        "TemporaryFileSystem",
        "WantedBy",
        "Wants",
        "With",
};

static bool is_header(const Setting *setting) {
        return setting->key[0] == '\0';
}

static bool is_list(const Setting *setting) {
        for (size_t i = 0; i < ELEMENTS(list_keys); i++)
                if (strcaseeq(setting->key, list_keys[i]))
                        return true;
        return false;
}

bool setting_is_single(const Setting *setting) {
        static const char *const repeated[] = { "ErrorPage", "ExecReload", "FileAccess", "Header" };
        for (size_t i = 0; i < ELEMENTS(repeated); i++)
                if (strcaseeq(setting->key, repeated[i]))
                        return false;

        /* A unit may run one command after another, unlike an app. */
        return !is_header(setting) && !is_list(setting) &&
               !(streq(setting->section, "Service") && streq(setting->key, "ExecStart"));
}

static bool has_key(const Setting *setting, const char *section, const char *key) {
        return strcaseeq(setting->section, section) && strcaseeq(setting->key, key);
}

static void insert(SettingsFile *file, size_t index, Setting setting) {
        Setting *items = pool_allocate(file->pool, (file->count + 1) * sizeof(Setting));
        if (!items)
                return;
        for (size_t i = 0; i < file->count; i++)
                items[i + (i >= index)] = file->items[i];
        items[index] = setting;
        file->items = items;
        file->count++;
}

static size_t comment_length(const char *text) {
        for (const char *line = text;;) {
                char first = line[strspn(line, " \t\f")];
                const char *end = strchr(line, '\n');
                if (!end || (first != '#' && first != ';' && first != '\n'))
                        return (size_t) (line - text);
                line = end + 1;
        }
}

SettingsFile settings_parse(Pool *pool, const char *text) {
        if (text[0] != '\0' && text[strlen(text) - 1] != '\n')
                text = pool_printf(pool, "%s\n", text);
        SettingsFile file = { .pool = pool, .last_comment = "" };
        file.items = pool_allocate(pool, text_line_at(text, strlen(text)) * sizeof(Setting));

        CLEANUP(lexer_release) Lexer lexer = { .rest = text };
        for (const char *section = ""; file.items;) {
                const char *start = lexer.rest, *own = start + comment_length(start);
                Statement statement;
                Error ignored;
                int r = lexer_next(&lexer, &statement, &ignored);
                if (r == 0 || r == -ENOMEM) {
                        pool->failed |= r < 0;
                        file.last_comment = start;
                        break;
                }

                Setting setting = {
                        .key = "",
                        .value = "",
                        .comment = pool_printf(pool, "%.*s", (int) (own - start), start),
                        .text = pool_printf(pool, "%.*s", (int) (lexer.rest - own), own),
                };
                if (r < 0)
                        setting.key = setting.text;
                else if (statement.is_section)
                        section = pool_printf(pool, "%s%s%s", statement.name, statement.value[0] ? " " : "",
                                              statement.value);
                else {
                        setting.key = pool_printf(pool, "%s", statement.name);
                        setting.value = pool_printf(pool, "%s", statement.value);
                }
                setting.section = section;
                file.items[file.count++] = setting;
        }
        return file;
}

int settings_read(Pool *pool, const char *path, SettingsFile *file, Error *error) {
        CLEANUP(buffer_release) Buffer bytes = { 0 }, text = { 0 };
        int r = file_read(path, MIB, &bytes, error);
        if (r >= 0)
                r = text_decode(path, buffer_data(&bytes), buffer_size(&bytes), &text, error);
        if (r < 0)
                return r;
        *file = settings_parse(pool, pool_printf(pool, "%s", buffer_data(&text)));
        return 0;
}

const char *settings_format(const SettingsFile *file) {
        Buffer out = { 0 };
        for (size_t i = 0; i < file->count; i++)
                buffer_printf(&out, "%s%s", file->items[i].comment, file->items[i].text);
        buffer_append_text(&out, file->last_comment);
        return pool_adopt(file->pool, buffer_steal(&out));
}

static Setting *find_last(const SettingsFile *file, const char *section, const char *key) {
        for (size_t i = file->count; i-- > 0;)
                if (has_key(&file->items[i], section, key))
                        return &file->items[i];
        return NULL;
}

static Setting *find_equal(const SettingsFile *file, const Setting *wanted) {
        for (Setting *setting = file->items; setting < file->items + file->count; setting++)
                if (has_key(setting, wanted->section, wanted->key) && streq(setting->value, wanted->value))
                        return setting;
        return NULL;
}

const char *settings_get(const SettingsFile *file, const char *section, const char *key) {
        const Setting *setting = find_last(file, section, key);
        return setting && setting->value[0] ? setting->value : NULL;
}

static void split_words(Pool *pool, const char *value, Strings *words) {
        CLEANUP(buffer_release) Buffer word = { 0 };
        Error ignored;
        while (word_read(&value, &word, &ignored) > 0)
                pool->failed |= strings_add(words, buffer_data(&word)) < 0;
}

void settings_get_words(const SettingsFile *file, const char *section, const char *key, Strings *words) {
        for (const Setting *setting = file->items; setting < file->items + file->count; setting++) {
                if (!has_key(setting, section, key))
                        continue;
                if (setting->value[0] == '\0')
                        strings_release(words);
                split_words(file->pool, setting->value, words);
        }
}

bool settings_contain(const SettingsFile *file, const Setting *setting) {
        if (find_equal(file, setting))
                return true;
        if (!is_list(setting))
                return false;

        CLEANUP(strings_release) Strings wanted = { 0 }, present = { 0 };
        split_words(file->pool, setting->value, &wanted);
        settings_get_words(file, setting->section, setting->key, &present);
        for (size_t i = 0; i < wanted.count; i++)
                if (!strings_contain(&present, wanted.items[i]))
                        return false;
        return wanted.count > 0;
}

/* The comment goes too if it is lull's own. Any other passes to the next setting. */
static void erase(SettingsFile *file, Setting *setting, const char *own_comment) {
        Setting *end = file->items + --file->count;
        const char *comment = setting->comment;
        memmove(setting, setting + 1, (size_t) (end - setting) * sizeof(Setting));
        const char **next = setting < end ? &setting->comment : &file->last_comment;
        size_t length = strlen(comment), own_length = strlen(own_comment);
        if (length >= own_length && streq(comment + length - own_length, own_comment))
                length -= own_length;
        *next = pool_printf(file->pool, "%.*s%s", (int) length, comment, *next);
}

/* Takes the old setting's words out of a line that holds others beside them. */
static void remove_words(SettingsFile *file, Setting *setting, const Setting *old) {
        CLEANUP(strings_release) Strings unwanted = { 0 }, words = { 0 };
        CLEANUP(buffer_release) Buffer kept = { 0 };
        split_words(file->pool, old->value, &unwanted);
        split_words(file->pool, setting->value, &words);

        size_t n_kept = 0;
        for (size_t i = 0; i < words.count; i++)
                if (!strings_contain(&unwanted, words.items[i])) {
                        buffer_append_text(&kept, n_kept++ > 0 ? " " : "");
                        word_write(words.items[i], &kept);
                }
        if (n_kept == words.count)
                return;
        if (n_kept == 0) {
                erase(file, setting, old->comment);
                return;
        }
        setting->value = pool_adopt(file->pool, buffer_steal(&kept));
        setting->text = pool_printf(file->pool, "%s=%s\n", setting->key, setting->value);
}

static void remove_setting(SettingsFile *file, const Setting *old, Buffer *lost) {
        Setting *equal = find_equal(file, old);
        if (equal && !setting_is_single(old)) {
                erase(file, equal, old->comment);
                return;
        }
        for (size_t i = file->count; i-- > 0;) {
                Setting *setting = &file->items[i];
                if (!has_key(setting, old->section, old->key))
                        continue;
                if (is_list(old))
                        remove_words(file, setting, old);
                else if (setting_is_single(old)) {
                        if (!streq(setting->value, old->value))
                                buffer_append_text(lost, setting->text);
                        erase(file, setting, old->comment);
                }
        }
}

static void remove_section(SettingsFile *file, const Setting *header, Buffer *lost) {
        for (size_t i = 0; i < file->count;) {
                Setting *setting = &file->items[i];
                if (strcaseeq(setting->section, header->section)) {
                        buffer_append_text(lost, is_header(setting) ? "" : setting->text);
                        erase(file, setting, header->comment);
                } else
                        i++;
        }
}

/* A setting follows the nearest that precedes it in its model, since the order of some matters. */
static void add_setting(SettingsFile *file, const SettingsFile *model, const Setting *added) {
        const Setting *earlier = added;
        while (!is_header(earlier) && earlier > model->items) {
                const Setting *found = find_equal(file, --earlier);
                if (found) {
                        insert(file, (size_t) (found - file->items) + 1, *added);
                        return;
                }
        }
        if (is_header(earlier) && earlier != added)
                insert(file, file->count, *earlier);
        insert(file, added->section[0] ? file->count : 0, *added);
}

static void put_setting(SettingsFile *file, const SettingsFile *before, const SettingsFile *after,
                        const Setting *setting, Buffer *lost) {
        Setting *present =
                setting_is_single(setting) ? find_last(file, setting->section, setting->key) : NULL;
        if (!present) {
                if (!find_equal(file, setting))
                        add_setting(file, after, setting);
                return;
        }
        if (!find_equal(before, present) && !streq(present->value, setting->value))
                buffer_append_text(lost, present->text);
        present->value = setting->value;
        present->text = setting->text;
}

void settings_merge(SettingsFile *file, const SettingsFile *before, const SettingsFile *after, Buffer *lost) {
        /* Backwards, so that a section has lost lull's own settings by the time that its header comes. */
        for (size_t i = before->count; i-- > 0;) {
                const Setting *old = &before->items[i];
                if (find_equal(after, old) ||
                    (setting_is_single(old) && find_last(after, old->section, old->key)))
                        continue;
                if (is_header(old))
                        remove_section(file, old, lost);
                else
                        remove_setting(file, old, lost);
        }

        for (const Setting *setting = after->items; setting < after->items + after->count; setting++) {
                const Setting *old = find_equal(before, setting);
                Setting *present = find_equal(file, setting);
                if (!old)
                        put_setting(file, before, after, setting, lost);
                else if (present && streq(present->comment, old->comment))
                        present->comment = setting->comment;
        }
}
