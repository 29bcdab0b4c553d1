/* Messages on the control socket: one request packet, then one answer packet.
 *
 * A deploy or rollback hears of its steps first. After CONTROL_PROVED it switches the link and says any word.
 * If it shuts its side of the connection before that, the server gives up too.
 * A standstill hears CONTROL_PROVED once no app runs, and says any word when it is done. CONTROL_OK then
 * means that none has run in between.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

#define CONTROL_MESSAGE_MAX (128 * KIB)
#define STATUS_APPS_MAX 64

/* By a step that starts so, the command knows that ExecDeploy= has passed. */
#define CONTROL_STEP_STARTING "starting app "

/* In the verdict on a failed ExecDeploy=. Its last lines of output follow, indented. */
#define CONTROL_NOT_DEPLOYED "was not deployed: "

typedef enum ControlRequest {
        CONTROL_STATUS,
        CONTROL_RELOAD,
        CONTROL_RELOAD_KEEP_APPS,
        CONTROL_PAUSE,
        CONTROL_RESUME,
        CONTROL_STANDSTILL,
        CONTROL_WAKE,   /* is followed by a span */
        CONTROL_DEPLOY, /* these two are followed by a folder */
        CONTROL_ROLLBACK,
} ControlRequest;

typedef enum ControlVerdict {
        CONTROL_OK,
        CONTROL_FAILED,
        CONTROL_STOPPING, /* nothing was done because the server is on its way out; ask the next one */
        CONTROL_STEP,     /* these two are not the last answer */
        CONTROL_PROVED,
        CONTROL_FLAWED, /* the new release is live, but the text tells of something wrong with it */
} ControlVerdict;

const char *control_request_text(ControlRequest request);

/* A folder or a span is the rest of the packet after the request's text. */
int control_request_parse(const char *data, size_t size, ControlRequest *request);

static inline bool control_request_has_folder(ControlRequest request) {
        return request == CONTROL_DEPLOY || request == CONTROL_ROLLBACK;
}

/* The text of an answer is a packed Status, or words for a person. Parsing borrows it from the message.
 * Packing cuts a text that would not fit CONTROL_MESSAGE_MAX. All parsers here fail with -EBADMSG. */
void control_answer_pack(ControlVerdict verdict, const char *text, Buffer *message);
int control_answer_parse(const Buffer *message, ControlVerdict *verdict, const char **text);

typedef struct AppStatus {
        const char *name;
        const char *state;         /* asleep, starting, running, napping, stopping or failed */
        const char *awake_because; /* NULL while it is not awake */
        const char *last_error;    /* NULL if there was none; may hold several lines */
        pid_t pid;                 /* of the first instance, or 0 */
        uint64_t instances;        /* that have a process */
        uint64_t active, queued;   /* requests */
        uint64_t requests, starts, failures;
        Usec sleeps_in;   /* FOREVER while something keeps it awake, or while it is asleep */
        uint64_t napping; /* 1 or 0 */
        uint64_t naps, swap_written;
        const char *nap_obstacle;  /* a few words on why it sleeps in spite of NapSec=, or NULL */
        const char *rests_because; /* why it sleeps or naps before its time, or NULL */
} AppStatus;

typedef struct Status {
        const char *state;         /* asleep, serving, paused, draining or failed */
        const char *awake_because; /* NULL while it is not awake */
        const char *last_error;    /* of the config or the last reload, or NULL */
        pid_t pid;
        uint64_t generation, requests, connections;
        Usec uptime;
        Usec last_request; /* how long ago, or FOREVER */
        Usec sleeps_in;    /* as for an app */
        AppStatus *apps;
        size_t n_apps;
        char *storage;        /* owns the strings of a parsed Status */
        const char *degraded; /* why what is on disk does not serve, or NULL */
        const char *release, *previous_release, *release_link; /* paths, or NULL */
        uint64_t monitor_requests; /* for health and metrics, which `requests` leaves out */
} Status;

/* Packed as lines of "key=value". A reader skips keys that it does not know, so versions can differ.
 * Long strings lose their middle, so that the result always fits an answer. */
void status_pack(const Status *status, Buffer *text);
int status_parse(const char *text, Status *status);

/* Frees `apps` and `storage`. */
void status_release(Status *status);
