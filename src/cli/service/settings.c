/* Reads, compares and edits files in unit syntax, setting by setting. */
#include "cli/service/settings.h"

#include "base/filesystem.h"
#include "config/lexer.h"
#include "config/words.h"

static bool has_key(const Setting *setting, const char *section, const char *key) {
        return strcaseeq(setting->section, section) && (!key || strcaseeq(setting->key, key));
}

void settings_insert(SettingsFile *file, size_t index, Setting setting) {
        if (file->count >= file->capacity) {
                size_t capacity = 2 * file->count + 1;
                Setting *items = pool_allocate(file->pool, capacity * sizeof(Setting));
                if (!items)
                        return;
                for (size_t i = 0; i < file->count; i++)
                        items[i] = file->items[i];
                file->items = items;
                file->capacity = capacity;
        }
        memmove(file->items + index + 1, file->items + index, (file->count++ - index) * sizeof(Setting));
        file->items[index] = setting;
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
        SettingsFile file = { .pool = pool };

        CLEANUP(lexer_release) Lexer lexer = { .rest = text };
        for (const char *section = "";;) {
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
                settings_insert(&file, file.count, setting);
        }
        return file;
}

int settings_read(Pool *pool, const char *path, SettingsFile *file, Error *error) {
        CLEANUP(buffer_release) Buffer bytes = { 0 }, text = { 0 };
        int r = file_read(path, MIB, &bytes, error);
        if (r >= 0)
                r = text_decode(path, buffer_data(&bytes), buffer_size(&bytes), &text, error);
        if (r < 0 && r != -ENOENT && r != -ENOTDIR)
                return r;
        *file = settings_parse(pool, pool_printf(pool, "%s", buffer_data(&text)));
        return 0;
}

const char *settings_format(const SettingsFile *file) {
        Buffer out = { 0 };
        SETTINGS_FOREACH (setting, file)
                buffer_printf(&out, "%s%s", setting->comment, setting->text);
        buffer_append_text(&out, file->last_comment ? file->last_comment : "");
        return pool_adopt(file->pool, buffer_steal(&out));
}

Setting *settings_find(const SettingsFile *file, const char *section, const char *key) {
        for (size_t i = file->count; i-- > 0;)
                if (has_key(&file->items[i], section, key))
                        return &file->items[i];
        return NULL;
}

Setting *settings_find_equal(const SettingsFile *file, const Setting *wanted) {
        SETTINGS_FOREACH (setting, file)
                if (has_key(setting, wanted->section, wanted->key) && streq(setting->value, wanted->value))
                        return setting;
        return NULL;
}

const char *settings_get(const SettingsFile *file, const char *section, const char *key) {
        const Setting *setting = settings_find(file, section, key);
        return setting && setting->value[0] ? setting->value : NULL;
}

void settings_get_words(const SettingsFile *file, const char *section, const char *key, Strings *words) {
        CLEANUP(buffer_release) Buffer word = { 0 };
        Error ignored;
        SETTINGS_FOREACH (setting, file) {
                if (!has_key(setting, section, key))
                        continue;
                if (setting->value[0] == '\0')
                        strings_release(words);
                for (const char *rest = setting->value; word_read(&rest, &word, &ignored) > 0;)
                        file->pool->failed |= strings_add(words, buffer_data(&word)) < 0;
        }
}

SettingsFile settings_select(const SettingsFile *file, const char *section, const char *key) {
        SettingsFile found = { .pool = file->pool };
        SETTINGS_FOREACH (setting, file)
                if (has_key(setting, section, key))
                        settings_insert(&found, found.count, *setting);
        return found;
}

SettingsFile settings_without(const SettingsFile *file, const SettingsFile *others) {
        SettingsFile rest = { .pool = file->pool };
        SETTINGS_FOREACH (setting, file)
                if (!settings_find_equal(others, setting))
                        settings_insert(&rest, rest.count, *setting);
        return rest;
}

bool settings_differ(const SettingsFile *a, const SettingsFile *b) {
        return settings_without(a, b).count > 0 || settings_without(b, a).count > 0;
}

void settings_append(SettingsFile *file, Setting setting) {
        const Setting *last = settings_find(file, setting.section, NULL);
        size_t index = last ? (size_t) (last - file->items) + 1 : file->count;
        if (!last) {
                const char *header = pool_printf(file->pool, "[%s]\n", setting.section);
                settings_insert(file, index, (Setting){ setting.section, "", "", "\n", header });
                index = file->count;
        }
        settings_insert(file, index, setting);
}

void settings_erase(SettingsFile *file, Setting *setting, const char *own_comment) {
        Setting *end = file->items + --file->count;
        const char *comment = setting->comment;
        memmove(setting, setting + 1, (size_t) (end - setting) * sizeof(Setting));
        const char **next = setting < end ? &setting->comment : &file->last_comment;
        size_t length = strlen(comment), own_length = strlen(own_comment);
        if (length >= own_length && streq(comment + length - own_length, own_comment))
                length -= own_length;
        *next = pool_printf(file->pool, "%.*s%s", (int) length, comment, *next ? *next : "");
}

Setting setting_make(Pool *pool, const char *section, const char *key, const char *value) {
        return (Setting){ section, key, value, "", pool_printf(pool, "%s=%s\n", key, value) };
}
