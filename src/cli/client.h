/* The asking side of a control socket. Calls block, and none of them wakes a service under systemd. */
#pragma once

#include "base/error.h"
#include "proto/control.h"

/* Sends one request and waits up to `patience`, which may be FOREVER, for the answer's text. Returns a
 * ControlVerdict; -ESRCH if nobody listens at the path; -ECONNRESET if the server left without an answer; or
 * another error. */
int client_ask(const char *path, ControlRequest request, Usec patience, Buffer *text, Error *error);

/* -ESRCH if no server is there, or it has just left. Success needs status_release(). */
int client_status(const char *path, Status *status, Error *error);
