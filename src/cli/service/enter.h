/* The last step of `lull exec`, of a job and of a dump, taken inside the sandbox, where the config's files
 * look as they do to the server.
 *
 * Each function replaces this process with a command, in an app's folder and environment. It returns only
 * after it has reported a failure, with the status to exit with. */
#pragma once

#include <stdbool.h>

/* Without `app_name`, it is the only app that the config starts, if there is any. */
int enter_app(const char *config_path, const char *app_name, char *const *command);

int enter_job(const char *config_path, const char *job_name);

/* An app's ExecBackup=, or else its ExecRestore=. */
int enter_dump(const char *config_path, const char *app_name, bool restores);
