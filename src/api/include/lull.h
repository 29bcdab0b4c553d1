/* liblull makes a C program an on-demand HTTP service. The manual is lull(3).
 *
 * Errors     A function that returns int gives a negative errno on failure, and sets outputs only on
 *            success. A NULL that is not allowed is -EINVAL, or NULL from a function that returns a pointer.
 * Ownership  Strings and bytes that you pass in are copied. Pointers that you get back are borrowed from the
 *            object that you asked, and last as long as it does. `userdata` stays yours.
 * Threads    The thread that calls lull_server_main() runs "the loop": all hooks and callbacks, and the
 *            handlers of lull_server_route(). None may block but the start and stop hooks. The lull_server_
 *            functions are for that thread, but for hold and release. The rest work from any thread while the
 *            request is valid. */
#ifndef LULL_H
#define LULL_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#pragma GCC visibility push(default)
#define LULL_PRINTF(format, first) __attribute__((__format__(__printf__, format, first)))
#else
#define LULL_PRINTF(format, first)
#endif

typedef struct lull_server lull_server;
typedef struct lull_request lull_request;
struct sd_event;

/* The server */

/* A process has one server, else -EBUSY. This blocks the signals that the server handles, so call it before
 * you start a thread. */
int lull_server_new(lull_server **server);

/* Accepts NULL. Frees the requests that are left too, so end the threads that use them first. */
void lull_server_free(lull_server *server);

/* Takes the flags of `lull serve`, serves until it is idle or stopped, and returns an exit status. */
int lull_server_main(lull_server *server, int argc, char **argv);

/* Answers or defers the request, which is valid until the handler returns. Returning a negative errno, or
 * with no answer, is logged and gives a 500. */
typedef int (*lull_handler)(lull_request *request, void *userdata);

/* A segment of the pattern is text, "{name}" for any one segment, or a final "*" for the rest of the path.
 * The most specific pattern wins. A NULL method stands for any, and GET also serves HEAD. -EINVAL for a
 * malformed method or pattern, -EEXIST for a repeated one. */
int lull_server_route(lull_server *server, const char *method, const char *pattern, lull_handler handler,
                      void *userdata);

/* The same, but the handler runs on a worker thread and may block. */
int lull_server_route_blocking(lull_server *server, const char *method, const char *pattern,
                               lull_handler handler, void *userdata);

typedef enum lull_limit {
        LULL_LIMIT_WORKERS = 0,      /* worker threads, from 1 to 256; 4 at first */
        LULL_LIMIT_QUEUE = 1,        /* requests that wait for a worker before the next gets 503; 1024 */
        LULL_LIMIT_RESPONSE_MSEC = 2 /* until a blocking or deferred request with no answer gets 500; 60000 */
} lull_limit;

/* -ERANGE for a value that the limit cannot have. */
int lull_server_set_limit(lull_server *server, lull_limit limit, uint64_t value);

typedef enum lull_stage {
        LULL_STAGE_START = 0,  /* before the first request; a failure ends the server */
        LULL_STAGE_RELOAD = 1, /* before a new config takes over; a failure keeps the old one */
        LULL_STAGE_DRAIN = 2,  /* a stop or an idle exit has begun: wind up background work */
        LULL_STAGE_STOP = 3    /* after the last handler, if the start succeeded */
} lull_stage;

/* Returns 0 or a negative errno. With the latter it may point *reason at words for the log and for the caller
 * of `lull reload`; they stay yours, and are copied as soon as the hook has returned. */
typedef int (*lull_hook)(lull_server *server, const char **reason, void *userdata);

/* A stage has one hook. NULL removes it. */
int lull_server_set_hook(lull_server *server, lull_stage stage, lull_hook hook, void *userdata);

/* The loop, for sources of your own. They do not keep the server awake. */
struct sd_event *lull_server_event(lull_server *server);

/* From any thread. Until each hold has had its release there is no idle exit, and a stop waits for up to
 * DrainTimeoutSec. -ESHUTDOWN if it is too late to hold; -EALREADY if there is nothing to release. */
int lull_server_hold(lull_server *server);
int lull_server_release(lull_server *server);

/* Reading a request. A lookup gives the first value of that name, or NULL. */

const char *lull_request_method(lull_request *request);

/* Decoded, with no empty, "." or ".." segment. */
const char *lull_request_path(lull_request *request);

/* What "{name}" in the pattern matched. The name "*" gives the rest of the path. */
const char *lull_request_param(lull_request *request, const char *name);

/* Decoded. A NULL name gives the whole query as it was sent. */
const char *lull_request_query(lull_request *request, const char *name);

/* Decoded, from a body of the type application/x-www-form-urlencoded. */
const char *lull_request_form(lull_request *request, const char *name);

/* The name may be in any letter case. */
const char *lull_request_header(lull_request *request, const char *name);

/* The whole body, followed by a NUL that *size does not count. `size` may be NULL. */
const char *lull_request_body(lull_request *request, size_t *size);

/* The client's IP address as a trusted proxy tells it, else the TCP peer's, else "127.0.0.1". */
const char *lull_request_address(lull_request *request);

/* The process that connected, as the kernel tells it. Any output may be NULL. -ENODATA over TCP. */
int lull_request_peer(lull_request *request, uid_t *uid, gid_t *gid, pid_t *pid);

/* Returns a pidfd of that process, for you to close. Ask before you answer. -EOPNOTSUPP before Linux 6.5, and
 * in an [App] of lull. */
int lull_request_peer_pidfd(lull_request *request);

/* Answering. The status is from 200 to 599, and `type` is the Content-Type or NULL. A request takes one
 * answer: another is -EALREADY. -ECONNRESET says that nobody waits for one any more. */

/* Comes before the answer. -EINVAL for CR, LF or another control character, and for the headers that frame a
 * response, such as Content-Length. -E2BIG beyond 8 KiB in all. */
int lull_add_header(lull_request *request, const char *name, const char *value);

int lull_respond(lull_request *request, int status, const char *type, const void *body, size_t size);
int lull_respondf(lull_request *request, int status, const char *type, const char *format, ...)
        LULL_PRINTF(4, 5);

/* Sends a regular file from its present offset, or a pipe or socket until it ends; anything else is -EBADF.
 * The descriptor is no longer yours, even after a failure. */
int lull_respond_fd(lull_request *request, int status, const char *type, int fd);

/* Sends the head now and the body by lull_stream_write(). The body ends when the handler returns or, if the
 * request is deferred, when it is finished. A negative result there cuts the body short. */
int lull_respond_stream(lull_request *request, int status, const char *type);

/* Takes all of the bytes and returns 0, or takes none. While 64 KiB are unsent, a blocking handler waits
 * here unless it has deferred; any other caller gets -EAGAIN, and later LULL_EVENT_WRITABLE. */
int lull_stream_write(lull_request *request, const void *data, size_t size);

/* Answering later */

/* Ignore events that you do not know: more may be added. */
typedef enum lull_event {
        LULL_EVENT_WRITABLE = 0, /* the stream has room again after -EAGAIN */
        LULL_EVENT_DRAIN = 1,    /* the server is stopping: finish a request that has no end of its own */
        LULL_EVENT_GONE = 2,     /* the client left or time ran out: finish the request */
        LULL_EVENT_FREE = 3      /* the last event, sent exactly once: let go of the request and `userdata` */
} lull_event;

typedef void (*lull_callback)(lull_request *request, lull_event event, void *userdata);

/* Called by a handler, to keep the request valid after it returns. Whatever happens then, you owe one
 * lull_request_finish(). The callback may be NULL; it runs on the loop, and only after the handler. */
int lull_request_defer(lull_request *request, lull_callback callback, void *userdata);

/* Gives a deferred request back; `result` is what a handler would return. The request stays valid until
 * LULL_EVENT_FREE if it has a callback, and otherwise must not be used again. */
int lull_request_finish(lull_request *request, int result);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
