/* The journal's entries on waking and sleeping, which `lull history` reads. lull(1) lists their fields. */
#pragma once

#include "proto/peer.h"

#define WAKE_MESSAGE_ID "b532393543df42b1b1aeba11e72be043"
#define ACTIVITY_MESSAGE_ID "617f73861202425b9c5eca10a8be0534"
#define EARLY_REST_MESSAGE_ID "3c0e5fd1a8b64f0f9d27c41b6e9a7d52"
#define WAKE_LOG_VERSION "1" /* a reader skips entries of any other */

enum {
        WAKE_PATH_MAX = 1024, /* longer ones are cut */
        WAKE_AGENT_MAX = 512,
};

typedef enum WakeKind {
        WAKE_COLD,
        WAKE_NAP,
        WAKE_SERVER, /* of a service that has no app to start */
        WAKE_KINDS,
} WakeKind;

typedef enum Activity {
        ACTIVITY_ASLEEP,
        ACTIVITY_NAPPING,
        ACTIVITY_AWAKE,
        ACTIVITIES,
} Activity;

extern const char *const wake_kind_names[WAKE_KINDS];
extern const char *const activity_names[ACTIVITIES];

typedef struct WakeEntry WakeEntry;

/* Copies what the entry needs of a checked request. `app` may be NULL. Returns NULL without memory. */
WakeEntry *wake_log_begin(WakeKind kind, const char *app, const Request *request, const Peer *peer,
                          Usec since);

/* Writes the entry and frees it. Accepts NULL. */
void wake_log_end(WakeEntry *entry, bool answered);

/* Writes an entry if this differs from the last, and only to the journal. */
void wake_log_activity(Activity activity);

/* The app sleeps or naps before its time. */
void wake_log_early_rest(const char *app, bool naps, Usec idle);

/* Turns a logged path or agent back into the bytes that the client sent. */
void wake_log_decode(const char *data, size_t size, Buffer *out);
