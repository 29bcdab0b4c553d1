/* The variables and the command line of a child. */
#pragma once

#include "config/config.h"

/* A list of strings that it owns. Zeroed, it is empty; otherwise `items` ends in NULL, ready for execve(). */
typedef struct Strings {
        char **items;
        size_t count;
} Strings;

int strings_add(Strings *strings, const char *text);
void strings_release(Strings *strings);

/* Each replaces an earlier value of the same name. */
int environment_set(Strings *environment, const char *name, const char *value);
int environment_put(Strings *environment, const char *assignment);
const char *environment_get(const Strings *environment, const char *name);

/* The length of the variable name at the start of the text, or 0. */
size_t variable_name_length(const char *text);

/* Adds the assignments in the contents of an environment file, which `path` only names in errors. */
int environment_parse(Strings *environment, const char *path, const char *data, size_t size, Error *error);

/* Adds the app's Environment= and then its EnvironmentFile=, which is read now. */
int environment_add_app(Strings *environment, const AppConfig *app, Error *error);

/* Expands ${NAME}, $NAME and $$ in the words of ExecStart=, as systemd does. */
int command_expand(char *const *words, const Strings *environment, Strings *command);
