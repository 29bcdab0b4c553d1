/* Files of variables, in systemd's syntax and in that of .env files. */
#pragma once

#include "config/environment.h"

/* Root's copy of a service's file lies at HOME NAME ENDING PATH. Messages about its lines name only PATH. */
#define ENVIRONMENT_COPY_HOME "/run/lull/"
#define ENVIRONMENT_COPY_ENDING ".env"

typedef enum EnvironmentSyntax {
        SYNTAX_SYSTEMD,
        SYNTAX_DOTENV,
} EnvironmentSyntax;

/* Everything is borrowed. */
typedef struct EnvironmentFile {
        const char *path; /* only for messages */
        EnvironmentSyntax syntax;
        const char *data;
        size_t size;
} EnvironmentFile;

/* Adds the file's assignments to `variables`. ${NAME} in a .env file is looked up there, and then in this
 * process's environment. A line that is skipped, or hardly means what it says, appends "PATH:LINE: ...\n" to
 * `warnings`, which may be NULL. No message shows a value, because such files hold secrets. */
int environment_parse(const EnvironmentFile *file, Strings *variables, Buffer *warnings, Error *error);

/* Fills an empty list with all that the config gives an app: Environment=, then each EnvironmentFile=, then
 * each DotEnvFile=. The files are read now. An error starts with the key that names the file. */
int environment_read_app(const AppConfig *app, Strings *variables, Buffer *warnings, Error *error);

/* Appends the warnings about the files of all apps. Those that cannot be read give none. */
void environment_collect_warnings(const Config *config, Buffer *warnings);
