/* The asking side of a control socket. Calls block, and none of them wakes a service under systemd. */
#pragma once

#include "base/error.h"
#include "proto/control.h"

/* An order that may take any time, and be answered in several steps. */
typedef struct Conversation {
        ControlRequest request;
        const char *folder; /* for a deploy or rollback; the span of a wake */

        /* Gets CONTROL_STEP and CONTROL_PROVED. An error ends the conversation. */
        int (*hear)(struct Conversation *conversation, ControlVerdict verdict, const char *text,
                    Error *error);

        /* Called each time that `timeout` runs out. Unless it fails, the wait goes on. May be NULL. */
        int (*watch)(struct Conversation *conversation, Error *error);
        bool gives_up;         /* set by `watch`: the server is told so, and its last answer is awaited */
        bool repeatable;       /* nothing has been done that another server must not do again */
        bool awaits_successor; /* a server has just left */
        Usec timeout;          /* for each answer; 0 for none */
} Conversation;

/* Returns a ControlVerdict; -ESRCH if nobody listens at the path; -ECONNRESET if the server left without an
 * answer; or another error. */
int client_converse(const char *path, Conversation *conversation, Buffer *text, Error *error);

/* Asks all the servers for their status at once, so that one wait serves for all, and sets `silent` for those
 * that do not answer in time. */
void client_find_silent(char *const *paths, size_t count, bool *silent);

/* Words the error that client_status() gives for such a server. Returns -ETIMEDOUT. */
int client_describe_silence(const char *path, Error *error);

/* -ESRCH if no server is there, or it has just left. Success needs status_release(). */
int client_status(const char *path, Status *status, Error *error);
