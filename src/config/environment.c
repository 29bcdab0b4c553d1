/* The variables and the command line of a child. */
#include "config/environment.h"

#include <ctype.h>
#include <stdio.h>

#include "config/shell-syntax.h"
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

bool strings_contain(const Strings *strings, const char *text) {
        for (size_t i = 0; i < strings->count; i++)
                if (streq(strings->items[i], text))
                        return true;
        return false;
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

size_t variable_reference_length(const char *text) {
        const char *name = after_prefix(text, "${");
        size_t length = name ? variable_name_length(name) : 0;
        return length > 0 && name[length] == '}' ? length : 0;
}

static char *const *assignment_find(char *const *assignments, const char *name, size_t length) {
        for (; assignments && *assignments; assignments++)
                if (strncmp(*assignments, name, length) == 0 && (*assignments)[length] == '=')
                        return assignments;
        return NULL;
}

const char *variables_find(char *const *assignments, const char *name, size_t length) {
        char *const *found = assignment_find(assignments, name, length);
        return found ? *found + length + 1 : NULL;
}

const char *environment_get(const Strings *environment, const char *name) {
        return variables_find(environment->items, name, strlen(name));
}

int environment_put(Strings *environment, const char *assignment) {
        char **earlier = (char **) assignment_find(environment->items, assignment, strcspn(assignment, "="));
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

int environment_put_all(Strings *environment, char *const *assignments) {
        int r = 0;
        for (; assignments && *assignments && r >= 0; assignments++)
                r = environment_put(environment, *assignments);
        return r;
}

/* The length of NAME if the text starts with $NAME or ${NAME}, for one that only the running service knows.
 */
static size_t late_variable_length(const char *text) {
        if (text[0] != '$')
                return 0;
        bool braced = variable_reference_length(text) > 0;
        const char *name = text + 1 + braced;
        size_t length = variable_name_length(name);
        if (after_prefix(name, "PORT") == name + length ||
            after_prefix(name, "STATE_DIRECTORY") == name + length)
                return length;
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
        for (const char *next = word; *next;) {
                length = variable_reference_length(next);
                if (length > 0) {
                        const char *value = variables_find(environment->items, next + strlen("${"), length);
                        buffer_append_text(&out, value ? value : "");
                        next += length + strlen("${}");
                        continue;
                }

                /* As in a Procfile's --bind=127.0.0.1:$PORT. Any other bare name is left for a shell. */
                length = next == word || strchr(":=", next[-1]) ? late_variable_length(next) : 0;
                const char *value = length > 0 ? variables_find(environment->items, next + 1, length) : NULL;
                if (value) {
                        buffer_append_text(&out, value);
                        next += 1 + length;
                } else {
                        buffer_append_char(&out, *next);
                        next += after_prefix(next, "$$") ? 2 : 1;
                }
        }
        return strings_adopt(command, buffer_steal(&out));
}

int command_expand(char *const *words, const Strings *environment, Strings *command) {
        for (; *words; words++) {
                int r = command_add_word(command, command_word_text(*words), environment);
                if (r < 0)
                        return r;
        }
        return 0;
}

void command_write_argument(const char *argument, bool has_port, Buffer *out) {
        CLEANUP(buffer_release) Buffer word = { 0 };
        while (*argument) {
                size_t length = late_variable_length(argument);
                bool braced = after_prefix(argument, "${") != NULL;
                if (length > 0 && (has_port || !after_prefix(argument + 1 + braced, "PORT"))) {
                        buffer_printf(&word, "${%.*s}", (int) length, argument + 1 + braced);
                        argument += length + strlen(braced ? "${}" : "$");
                        continue;
                }
                if (*argument == '$')
                        buffer_append_char(&word, '$');
                buffer_append_char(&word, *argument++);
        }
        command_word_write_plain(buffer_data(&word), out);
        out->failed |= word.failed;
}
