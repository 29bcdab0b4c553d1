/* Runs an app's ExecBackup= or ExecRestore= in the sandbox of its service, and waits for it. */
#pragma once

#include "cli/service/layout.h"

/* The unit of an ExecRestore= has this label: see transient.h. */
#define RESTORE_LABEL "restore"

/* The dump is the file named after the app in the open folder. A failure leaves none there. */
int dump_make(const Layout *layout, const char *app, int folder, Error *error);
int dump_load(const Layout *layout, const char *app, int folder, Error *error);
