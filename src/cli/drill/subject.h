/* The server that a drill is about: a bare socket, or the units of a named service. */
#pragma once

#include <systemd/sd-bus.h>

#include "cli/drill/options.h"

typedef struct Subject {
        Address listener;
        const char *name; /* these two only for a service */
        sd_bus *bus;
} Subject;

/* Starts from a zeroed Subject, which needs subject_close() even after a failure. */
int subject_open(Subject *subject, const DrillOptions *options, Error *error);
void subject_close(Subject *subject);

/* What systemd says; 0 for a bare socket. */
pid_t subject_main_process(const Subject *subject);

/* Whether the service has begun to stop, or is past that, since `main_process` was its main process. */
int subject_is_leaving(const Subject *subject, pid_t main_process, Error *error);
