/* One run of a CGI program. */
#pragma once

#include "apps/app.h"
#include "apps/link.h"

/* Belongs to its App, and lasts until its processes are gone and its request has let go of it. */
typedef struct Run {
        App *app;
        List link;
        Process process;
        Task *wake; /* posted when the program exits; NULL once the request has let go */
        bool exited;
} Run;

/* `variables` are the request's, each ended by a NUL. The link leads to the program's input and output. */
int run_start(App *app, const Buffer *variables, Task *wake, Run **result, Link **link, Error *error);

/* With `kill`, ends the program and its children. Else what it left in the background runs on until the app
 * sleeps. Accepts NULL, returns NULL. */
Run *run_let_go(Run *run, bool kill);

void runs_terminate(App *app);

/* Frees them all, after processes_close(). */
void runs_abandon(App *app);
