/* How a command of an app with Image= is started.
 *
 * The sandbox can run no container. So the command becomes `lull container`, a stand-in that asks root's side
 * for one, lives exactly as long, passes signals in and exits with its status. To whoever starts it, it is a
 * child like any other. */
#pragma once

#include <signal.h>

#include "config/environment.h"

/* From the unit that `lull new --image` writes: the path of lull, that of the socket to ask, and the name of
 * the cgroup that holds all containers of the service. */
#define STAND_IN_PROGRAM_VARIABLE "LULL_CONTAINER_PROGRAM"
#define STAND_IN_SOCKET_VARIABLE "LULL_CONTAINER_SOCKET"
#define STAND_IN_CGROUP_VARIABLE "LULL_CONTAINER_CGROUP"

/* Before each variable that is meant for the container, so that LD_PRELOAD and the like act only there. */
#define STAND_IN_PREFIX "LULL_INSIDE_"

/* Has the stand-in kill the container and wait for its end, which SIGKILL would not. */
#define STAND_IN_KILL_SIGNAL SIGUSR1

/* Replaces both lists with those of the stand-in. The command of the app's server may be empty, and goes to
 * the image's entry point; any other runs in place of that. */
int stand_in_wrap(const AppConfig *app, bool is_server, Strings *command, Strings *environment, Error *error);
