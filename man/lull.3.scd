lull(3)

# NAME

lull - make a C program an on-demand HTTP service

# SYNOPSIS

```
#include <lull.h>

static int hello(lull_request *request, void *userdata) {
    return lull_respondf(request, 200, "text/plain", "hello, %s\\n",
                         lull_request_param(request, "name"));
}

int main(int argc, char **argv) {
    lull_server *server;
    if (lull_server_new(&server) < 0 ||
        lull_server_route(server, "GET", "/hello/{name}", hello, NULL) < 0)
        return 1;
    int status = lull_server_main(server, argc, argv);
    lull_server_free(server);
    return status;
}
```

```
cc -o hello hello.c $(pkg-config --cflags --libs lull)
```

# DESCRIPTION

liblull is the server of *lull serve* with handlers of your own added. The
program takes that command's flags, and has its socket activation, idle exit,
drain, reload, health and status; see *lull*(1). A config file is optional, and
is read only if *-c* names one; see *lull.conf*(5).

A request passes *AllowUsers=* and *AllowGroups=*, the health and metrics paths
and *Deny=* first. Then the program's routes get it, and if no pattern matches,
the config's routes.

## Conventions

*Errors*
	A function that returns int gives a negative errno on failure, and sets
	its outputs only on success. Any may give *-ENOMEM*. A NULL that is not
	allowed gives *-EINVAL*, or NULL from a function that returns a pointer.

*Ownership*
	Strings and bytes that you pass in are copied. Pointers that you get back
	are borrowed from the object that you asked, and last as long as it does.
	_userdata_ stays yours.

*Threads*
	The thread that calls *lull_server_main*() runs _the loop_: hooks,
	callbacks and the handlers of *lull_server_route*(). None of them may
	block, except the start and stop hooks. The *lull_server_* functions are for
	that thread, except for hold and release. The others work from any thread
	while the request is valid.

*Compatibility*
	The header is C99 and C++. Types are opaque and symbols are versioned.
	Later versions only add functions and enumerators. No exception may leave
	a handler, hook or callback.

# THE SERVER

```
int lull_server_new(lull_server **server);
int lull_server_main(lull_server *server, int argc, char **argv);
void lull_server_free(lull_server *server);
```

A process has one server at a time; another is *-EBUSY*. *lull_server_new*()
blocks the signals that the server handles, so call it before you start a
thread, and reset the signal mask of any child process. You wait for your own
children.

*lull_server_main*() can be called once. It serves until it is idle or stopped,
and returns an exit status: 0, 1 after a failure, 2 for wrong flags, or 78 for
a bad config. It ignores SIGPIPE and SIGXFSZ, and raises the soft limit on open
files.

*lull_server_free*() accepts NULL. It also frees requests that were never
finished, with their *LULL_EVENT_FREE*, so end the threads that use them first.
While *lull_server_main*() runs, it only logs an error.

## Routes

```
typedef int (*lull_handler)(lull_request *request, void *userdata);

int lull_server_route(lull_server *server, const char *method,
    const char *pattern, lull_handler handler, void *userdata);
int lull_server_route_blocking(lull_server *server, const char *method,
    const char *pattern, lull_handler handler, void *userdata);
```

A pattern starts with a slash and has up to 32 segments. Each is text, or
*{*_name_*}* for any one segment that is not empty, or a final *\** for the rest
of the path. It is matched against the decoded path, so *%2F* separates
segments too. A trailing slash counts: _/files/\*_ matches _/files/_ but not
_/files_.

Among the routes for a method the most specific wins: from the left, text beats
a parameter, and a parameter beats *\**. A NULL _method_ stands for any, and GET
also serves HEAD. A path that matches only under other methods gets 405 with
*Allow*. A malformed method or pattern is *-EINVAL*, a repeated one *-EEXIST*.

The handler is called once the whole body has arrived; one above *MaxBodySize=*
gets 413 instead. It must answer or defer the request, which is valid until it
returns. If it returns without an answer, the client gets 500. A negative errno
is logged.

The handler of *lull_server_route_blocking*() runs on a worker thread and may
block. Workers are started when they are first needed, and take requests in
order. A request whose client is seen to leave while it waits is dropped.

## Limits

```
int lull_server_set_limit(lull_server *server, lull_limit limit,
    uint64_t value);
```

A value out of range is *-ERANGE*.

*LULL_LIMIT_WORKERS*
	Worker threads, from 1 to 256. The default is 4.

*LULL_LIMIT_QUEUE*
	Requests that may wait for a worker. The next gets 503 with
	*Retry-After*. The default is 1024.

*LULL_LIMIT_RESPONSE_MSEC*
	How long a blocking or deferred request may be without an answer. It then
	gets 500, or 503 if it has not reached a worker. A stream that has begun
	is not limited. The default is 60000.

## Hooks

```
typedef int (*lull_hook)(lull_server *server, const char **reason,
    void *userdata);

int lull_server_set_hook(lull_server *server, lull_stage stage,
    lull_hook hook, void *userdata);
```

A stage has one hook, and NULL removes it. A hook returns 0 or a negative errno.
With the latter it may point _\*reason_ at words for the log, which are copied
once it has returned.

*LULL_STAGE_START*
	Before the first request. A failure ends the server with status 1.

*LULL_STAGE_RELOAD*
	Before a new config takes over. A failure keeps the old one, and *lull
	reload* prints the reason.

*LULL_STAGE_DRAIN*
	A stop or an idle exit has begun. Wind up background work, and tell
	blocking handlers that stream without end to return.

*LULL_STAGE_STOP*
	After the last handler, if the start succeeded. A failure makes the exit
	status 1. If a blocking handler still runs 2 seconds after
	*DrainTimeoutSec=*, the server ends with status 1 and without this hook.

## Background work

```
struct sd_event *lull_server_event(lull_server *server);
int lull_server_hold(lull_server *server);
int lull_server_release(lull_server *server);
```

*lull_server_event*() gives the loop, for timers and other sources of your own;
see *sd-event*(3). They do not keep the server awake. Do not run or exit the
loop yourself: to stop the server, send the process SIGTERM.

Until each *lull_server_hold*() has had its *lull_server_release*() there is no
idle exit, and a stop waits for up to *DrainTimeoutSec=*. Both work from any
thread. Take the hold before you answer the request that starts the work, or on
the loop: one from an unrelated thread can cross with the decision to exit.
*-ESHUTDOWN* says that it is too late to hold, as it is from that decision on,
while the config's apps are still stopping; *-EALREADY* that there is
nothing to release. A blocking or deferred request holds by itself if its work
goes on after the answer, or after the client has left.

# READING A REQUEST

```
const char *lull_request_method(lull_request *request);
const char *lull_request_path(lull_request *request);
const char *lull_request_param(lull_request *request, const char *name);
const char *lull_request_query(lull_request *request, const char *name);
const char *lull_request_form(lull_request *request, const char *name);
const char *lull_request_header(lull_request *request, const char *name);
const char *lull_request_body(lull_request *request, size_t *size);
```

A lookup gives the first value of that name, or NULL. Decoded values hold no
NUL, but may hold any other byte, so escape them for wherever you put them.

The path is decoded, and has no empty, "." or ".." segment.
*lull_request_param*() gives what *{*_name_*}* matched; the name "\*" gives the
rest of the path.

*lull_request_query*() decodes the query, and *lull_request_form*() a body of
the type application/x-www-form-urlencoded. A pair with a NUL in it is left
out. *lull_request_query*() with a NULL _name_ gives the whole query as it was
sent.

*lull_request_header*() ignores the letter case of _name_. A client's own
*X-Peer-\** headers are dropped, and so is *X-Forwarded-\** unless it comes from
one of the *TrustedProxies=*.

The body is followed by a NUL that _\*size_ does not count. _size_ may be NULL.

## The client

```
const char *lull_request_address(lull_request *request);
int lull_request_peer(lull_request *request, uid_t *uid, gid_t *gid,
    pid_t *pid);
int lull_request_peer_pidfd(lull_request *request);
```

*lull_request_address*() gives the client's IP address as a trusted proxy tells
it, else the TCP peer's, else "127.0.0.1".

*lull_request_peer*() gives the credentials that the kernel recorded for the
process that connected; behind a proxy, that is the proxy. Any output may be
NULL. Over TCP it gives *-ENODATA*.

*lull_request_peer_pidfd*() returns a pidfd of that process, for you to close.
Unlike a pid, it can never come to mean another process. Ask before you answer.
It gives *-EOPNOTSUPP* before Linux 6.5, and in an app of lull.

# ANSWERING

```
int lull_add_header(lull_request *request, const char *name,
    const char *value);
int lull_respond(lull_request *request, int status, const char *type,
    const void *body, size_t size);
int lull_respondf(lull_request *request, int status, const char *type,
    const char *format, ...);
int lull_respond_fd(lull_request *request, int status, const char *type,
    int fd);
```

_status_ is from 200 to 599, and _type_ is the *Content-Type* or NULL. The body
is left out for HEAD, 204 and 304. A request takes one answer; another is
*-EALREADY*. *-ECONNRESET* says that nobody waits for one any more. After
*-EINVAL*, *-E2BIG* or *-EBADF* you can still give a different answer.

*lull_add_header*() comes before the answer, and may repeat a name. It gives
*-EINVAL* for CR, LF or any other control character but tab, and for
*Connection*, *Content-Length*, *Keep-Alive*, *Trailer*, *Transfer-Encoding* and
*Upgrade*. Beyond 8 KiB in all it gives *-E2BIG*.

*lull_respond_fd*() sends a regular file from its present offset up to its
size, or a pipe or socket until it ends. Anything else is *-EBADF*. The
descriptor is no longer yours, even after a failure. A pipe or socket is made
non-blocking, which its duplicates share.

## Streams

```
int lull_respond_stream(lull_request *request, int status,
    const char *type);
int lull_stream_write(lull_request *request, const void *data,
    size_t size);
```

*lull_respond_stream*() sends the head. The body ends when the handler returns
or, if the request is deferred, when it is finished. A negative result there
cuts the connection, so that the client cannot take a part for the whole.

*lull_stream_write*() takes all of the bytes and returns 0, or takes none. While
64 KiB are unsent, a blocking handler that has not deferred waits in the call.
Any other caller gets *-EAGAIN*, and later *LULL_EVENT_WRITABLE*. A client that
reads nothing for *TransferTimeoutSec=* is cut off. Once the client is gone, and
for HEAD once the head is sent, the result is *-ECONNRESET*, which a handler may
return without being logged.

# ANSWERING LATER

```
typedef void (*lull_callback)(lull_request *request, lull_event event,
    void *userdata);

int lull_request_defer(lull_request *request, lull_callback callback,
    void *userdata);
int lull_request_finish(lull_request *request, int result);
```

A handler calls *lull_request_defer*() to keep the request valid after it
returns. Whatever happens then, you owe one *lull_request_finish*(), from any
thread. Its _result_ is what a handler would return. Deferring or finishing
twice is *-EALREADY*; finishing what is not deferred is *-EINVAL*.

Without a callback, a finished request must not be used again. With one, it is
valid until *LULL_EVENT_FREE*. The callback runs on the loop, after the handler
has returned, and never from inside another call of yours. It should ignore
events that it does not know.

*LULL_EVENT_WRITABLE*
	The stream has room again after *-EAGAIN*.

*LULL_EVENT_DRAIN*
	The server is stopping. Finish a request that has no end of its own, or it
	delays the stop for *DrainTimeoutSec=*.

*LULL_EVENT_GONE*
	The client left or time ran out. Finish the request.

*LULL_EVENT_FREE*
	The last event, sent exactly once. Let go of the request and _userdata_.

A request that is still unfinished *LULL_LIMIT_RESPONSE_MSEC* after its client
has gone is logged, and no longer keeps the server awake.

# RUNNING THE PROGRAM

*By hand*
	Give it *--listen* _ADDR_. There is then no idle exit.

*As a service*
	Name it in *ExecStart=* of a *Type=notify* service that has a socket unit.
	With *RuntimeDirectory=lull/*_NAME_, *lull status* _NAME_ and *lull reload*
	_NAME_ reach it. A reload reads the config again and runs the hook. New
	code takes a restart, which loses no request.

*As an app of lull*
	Name it in *ExecStart=* of an *[App]* section. A reload then starts the
	new code beside the old, and keeps the old if the new fails. The lull in
	front decides when the program sleeps, and holds keep it awake.
	*lull_request_peer*() names that lull's client. The program's own limits,
	such as *MaxBodySize=*, apply as well; raise them with *-c*.

# LINKING

After an installation from source, run *ldconfig*(8) once, or programs will not
find _liblull.so.0_.

To link liblull statically and the system's libraries dynamically:

```
cc -o hello hello.c $(pkg-config --cflags lull) \\
    $(pkg-config --variable=libdir lull)/liblull.a -pthread \\
    $(pkg-config --libs libsystemd libmicrohttpd)
```

With meson, put lull's source in _subprojects/lull_ and use
*dependency('lull', fallback: 'lull')*. Only the library is built, and it is
static under *default_library=static*.

# EXAMPLES

In lull's source, _examples/hello.c_ is the smallest service, and
_examples/notes_ is a JSON API on SQLite with an event stream and units.

# SEE ALSO

*lull*(1), *lull.conf*(5), *sd-event*(3), *systemd.socket*(5)
