/* The variables and the command line of a child. */
#include "config/environment.h"

#include <ctype.h>
#include <stdio.h>

#include "base/filesystem.h"
#include "config/lexer.h"
#include "config/words.h"

/* Takes over `text`, which is NULL if it could not be allocated. */
static int strings_adopt(Strings *strings, char *text) {
        char **items = text ? reallocarray(strings->items, strings->count + 2, sizeof(char *)) : NULL;
        if (!items) {
                free(text);
                return -ENOMEM;
        }
        items[strings->count++] = text;
        items[strings->count] = NULL;
        strings->items = items;
        return 0;
}

int strings_add(Strings *strings, const char *text) {
        return strings_adopt(strings, strdup(text));
}

void strings_release(Strings *strings) {
        for (size_t i = 0; i < strings->count; i++)
                free(strings->items[i]);
        free(strings->items);
        *strings = (Strings){ 0 };
}

size_t variable_name_length(const char *text) {
        if (isdigit((unsigned char) text[0]))
                return 0;
        return strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
}

static char **environment_find(const Strings *environment, const char *name, size_t length) {
        for (size_t i = 0; i < environment->count; i++)
                if (strncmp(environment->items[i], name, length) == 0 && environment->items[i][length] == '=')
                        return &environment->items[i];
        return NULL;
}

static const char *environment_lookup(const Strings *environment, const char *name, size_t length) {
        char **found = environment_find(environment, name, length);
        return found ? *found + length + 1 : NULL;
}

const char *environment_get(const Strings *environment, const char *name) {
        return environment_lookup(environment, name, strlen(name));
}

int environment_put(Strings *environment, const char *assignment) {
        char **earlier = environment_find(environment, assignment, strcspn(assignment, "="));
        if (!earlier)
                return strings_add(environment, assignment);
        char *copy = strdup(assignment);
        if (!copy)
                return -ENOMEM;
        free(*earlier);
        *earlier = copy;
        return 0;
}

int environment_set(Strings *environment, const char *name, const char *value) {
        CLEANUP(buffer_release) Buffer assignment = { 0 };
        buffer_printf(&assignment, "%s=%s", name, value);
        int r = buffer_error(&assignment);
        return r < 0 ? r : environment_put(environment, buffer_data(&assignment));
}

/* Reads up to the closing quote, with a shell's rules for the backslash. Returns what follows, or NULL. */
static const char *quoted_read(const char *text, Buffer *value) {
        char quote = *text++;
        for (; *text != quote; text++) {
                if (*text == '\0')
                        return NULL;
                bool escaped = quote == '"' && text[0] == '\\' && text[1] && strchr("\"\\`$\n", text[1]);
                text += escaped;
                if (!escaped || *text != '\n')
                        buffer_append_char(value, *text);
        }
        return text + 1;
}

/* As in systemd, quotes count only at the start of a value. Returns the end of its last line, or NULL. */
static const char *value_read(const char *text, Buffer *value) {
        for (text += strspn(text, " \t"); *text == '"' || *text == '\''; text += strspn(text, " \t")) {
                text = quoted_read(text, value);
                if (!text)
                        return NULL;
        }
        size_t kept = buffer_size(value);
        for (; *text && *text != '\n'; text++) {
                bool escaped = text[0] == '\\' && text[1];
                text += escaped;
                if (*text == '\n')
                        continue;
                buffer_append_char(value, *text);
                if (escaped || !isblank((unsigned char) *text))
                        kept = buffer_size(value);
        }
        buffer_truncate(value, kept);
        return text;
}

/* The line's text stays out of the messages, because such files hold secrets. */
static int assignment_read(Strings *environment, const char **cursor, Error *error) {
        const char *name = after_prefix(*cursor, "export ") ? *cursor + strlen("export ") : *cursor;
        size_t length = variable_name_length(name);
        const char *equals = name + length + strspn(name + length, " \t");
        if (length == 0 || *equals != '=')
                return error_set(error, -EINVAL, "expected NAME=value");

        CLEANUP(buffer_release) Buffer assignment = { 0 };
        buffer_printf(&assignment, "%.*s=", (int) length, name);
        const char *end = value_read(equals + 1, &assignment);
        if (!end)
                return error_set(error, -EINVAL, "a quote is never closed");
        if (buffer_error(&assignment) < 0 || environment_put(environment, buffer_data(&assignment)) < 0)
                return error_set(error, -ENOMEM, "%m");
        if (environment->count > CONFIG_LIST_MAX)
                return error_set(error, -E2BIG, "more than %d variables", CONFIG_LIST_MAX);
        *cursor = end;
        return 0;
}

int environment_parse(Strings *environment, const char *path, const char *data, size_t size, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = text_decode(path, data, size, &text, error);
        if (r < 0)
                return r;

        const char *start = buffer_data(&text);
        for (const char *cursor = start; *cursor;) {
                cursor += strspn(cursor, " \t\n");
                if (strchr("#;", *cursor))
                        cursor += strcspn(cursor, "\n");
                else
                        r = assignment_read(environment, &cursor, error);
                if (r < 0)
                        return error_set(error, r, "%s:%u: %s", path,
                                         text_line_at(start, (size_t) (cursor - start)), error->text);
        }
        return 0;
}

static int environment_add_file(Strings *environment, const char *entry, Error *error) {
        bool optional = entry[0] == '-';
        const char *path = entry + optional;
        CLEANUP(buffer_release) Buffer contents = { 0 };
        int r = file_read(path, CONFIG_SIZE_MAX, &contents, error);
        if (r < 0)
                return optional && r == -ENOENT ? 0 : r;
        return environment_parse(environment, path, buffer_data(&contents), buffer_size(&contents), error);
}

int environment_add_app(Strings *environment, const AppConfig *app, Error *error) {
        for (char **assignment = app->environment; *assignment; assignment++)
                if (environment_put(environment, *assignment) < 0)
                        return error_set(error, -ENOMEM, "%m");
        for (char **file = app->environment_files; *file; file++) {
                int r = environment_add_file(environment, *file, error);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int command_add_split(Strings *command, const char *value) {
        CLEANUP(buffer_release) Buffer word = { 0 };
        Error unused;
        int r = 0;
        while (r >= 0 && (r = word_read(&value, &word, &unused)) > 0)
                r = strings_add(command, buffer_data(&word));
        return r;
}

static int command_add_word(Strings *command, const char *word, const Strings *environment) {
        size_t length = word[0] == '$' ? variable_name_length(word + 1) : 0;
        if (length > 0 && word[1 + length] == '\0') {
                const char *value = environment_get(environment, word + 1);
                return value ? command_add_split(command, value) : 0;
        }

        Buffer out = { 0 };
        while (*word) {
                const char *name = after_prefix(word, "${");
                length = name ? variable_name_length(name) : 0;
                if (length > 0 && name[length] == '}') {
                        const char *value = environment_lookup(environment, name, length);
                        buffer_append_text(&out, value ? value : "");
                        word = name + length + 1;
                } else {
                        buffer_append_char(&out, *word);
                        word += after_prefix(word, "$$") ? 2 : 1;
                }
        }
        return strings_adopt(command, buffer_steal(&out));
}

int command_expand(char *const *words, const Strings *environment, Strings *command) {
        for (; *words; words++) {
                int r = command_add_word(command, *words, environment);
                if (r < 0)
                        return r;
        }
        return 0;
}
