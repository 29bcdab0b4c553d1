/* The variables and the command line of a child. */
#pragma once

#include "config/config.h"

/* A list of strings that it owns. Zeroed, it is empty; otherwise `items` ends in NULL, ready for execve(). */
typedef struct Strings {
        char **items;
        size_t count;
} Strings;

int strings_add(Strings *strings, const char *text);
bool strings_contain(const Strings *strings, const char *text);
void strings_release(Strings *strings);

/* Each replaces an earlier value of the same name. */
int environment_set(Strings *environment, const char *name, const char *value);
int environment_put(Strings *environment, const char *assignment);
int environment_put_all(Strings *environment, char *const *assignments);

const char *environment_get(const Strings *environment, const char *name);

/* The length of the variable name at the start of the text, or 0. */
size_t variable_name_length(const char *text);

/* The length of NAME if the text starts with ${NAME}, or 0. */
size_t variable_reference_length(const char *text);

/* The value for the first `length` bytes of `name` in a list such as `environ`, or NULL. */
const char *variables_find(char *const *assignments, const char *name, size_t length);

/* Expands ${NAME}, $NAME and $$ in the words of ExecStart=, as systemd does. $PORT and $STATE_DIRECTORY also
 * expand at the start of a longer word, and after : or =. */
int command_expand(char *const *words, const Strings *environment, Strings *command);

/* Appends an argument from a command line as a word of ExecStart=. It stays text, except for
 * $STATE_DIRECTORY and, if the app has one, $PORT, with or without braces. */
void command_write_argument(const char *argument, bool has_port, Buffer *out);

/* Adds the variables of environment_read_app() to an environment. */
int environment_add_app(Strings *environment, const AppConfig *app, Error *error);
