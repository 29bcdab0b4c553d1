/* Lets a command clean up after it has been killed. */
#pragma once

#include "base/error.h"

/* Goes on in a child process, in a session of its own. The caller's process stays only to pass signals on and
 * to exit as the child does. If it is killed, the child gets SIGHUP. */
int detach_from_caller(Error *error);
