/* Starts `lull serve` as a service manager would. */
#pragma once

#include <signal.h>

#include "cli/run/store.h"
#include "sys/listener.h"

/* Everything is borrowed. */
typedef struct ServerLaunch {
        const char *program;
        const char *config_path; /* or NULL, with the configuration in config_fd */
        int config_fd;
        const char *control_path, *state, *log_level; /* each may be NULL */
        const Sockets *sockets;
        int control, control_client; /* or -1 */
        const Store *store;
} ServerLaunch;

/* The child leads a new session, so that a terminal's Ctrl-C reaches only this process, and it gets SIGTERM
 * if this process dies. It inherits the signal mask: what it is sent while it starts waits until it
 * is ready. */
int child_start(const ServerLaunch *launch, pid_t *pid);

/* Kills what a server that died has left in its session. */
void child_kill_leftovers(pid_t pid);
