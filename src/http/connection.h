/* Private to this folder: a client's connection, with the daemon that reads it and the writer that may take
 * it over. They are one object, which the files here share by topic. */
#pragma once

#include <assert.h>
#include <microhttpd.h>

#include "http/http.h"
#include "http/read-ahead.h"

/* The library has one pool for each connection: for the request's head, a record of each field, what it has
 * read ahead, and the response's head. A pool above 32 KiB is mapped anew for each client. */
#define HEAD_ROOM_LEAST (16 * KIB)
#define POOL_BEYOND_HEAD (16 * KIB)

typedef struct Daemon Daemon;
typedef struct Direct Direct;

/* In the order in which a request passes them. */
typedef enum Phase {
        PHASE_IDLE, /* no byte of a request has been noticed */
        PHASE_HEAD,
        PHASE_BODY,
        PHASE_WAITING, /* for the response */
        PHASE_SENDING,
        PHASE_DIRECT, /* direct.c has the socket */
        PHASE_OVER,
} Phase;

/* What is known of the present request, beyond its exchange. */
typedef struct Progress {
        bool begun;      /* its head is whole, and it has not ended */
        bool routed;     /* it has a response or a back end */
        bool queued;     /* it has neither, and will be woken */
        bool discarding; /* the rest of its body is not wanted */
        bool closes;     /* the response ends the connection */
        uint64_t head_size, received, discarded, sent;
        bool sends_file; /* the library does, by itself, and owns the descriptor */
        int file_fd;
        uint64_t moved; /* for crowding.c: changes whenever the client sends or reads */
        Usec stalled_since;
} Progress;

/* Lives until it is over and libmicrohttpd has let go of it. */
typedef struct Connection {
        Exchange exchange;
        Progress progress;
        Phase phase;
        int fd;
        List link;
        List reading_link; /* for parsers.c */
        List parking_link;
        unsigned visits; /* by the library, while it is parked */

        Daemon *daemon;
        Direct *direct;

        /* Only library.c changes these. */
        struct MHD_Connection *mhd; /* NULL before the library has it, and afterwards */
        bool suspended;
        unsigned library_timeout; /* seconds */
        Task apply_timeout;
        bool watched; /* it is in the library's epoll set, as far as that is known */
        bool muted;   /* and there without EPOLLOUT */
        Task unmute;

        Timer timer;   /* of the phase */
        bool extended; /* the timer has run out once, while input was waiting to be read */
        Watch hangup;
        Usec since;      /* the start of its latest request, or its own */
        Usec idle_until; /* 0 for a new connection, whose time for a head runs from its start */
        bool earlier;    /* a stop waits for it before it lets new clients wait */
        bool overflowed; /* its head was too large for the library, and has been answered */
        ReadAhead read_ahead;
        Usec silent_since;
        uint64_t read_ahead_seen; /* when it was last looked at for silence */
        int unread_output;        /* when it was last looked at for progress */

        Buffer target, fields, storage; /* behind exchange.request; `fields` is an array of Field */
        Buffer held_body;               /* taken from the library, and not yet by the back end */
} Connection;

/* The requests of one daemon that wait for their response, and are not suspended. */
typedef struct Parking {
        List connections;
        Timer timer;
        bool has_woken;   /* a request, whose response the next run will send */
        bool has_resumed; /* a connection, which the library then has to read in a further run */
} Parking;

typedef struct Http {
        HttpHooks hooks;
        Config *config;   /* a reference */
        List connections; /* all that are not over, oldest first */
        size_t n_connections;
        size_t n_transferring; /* in PHASE_BODY or PHASE_SENDING */
        uint64_t n_accepted;
        size_t head_room; /* for a request's head, as the library was started with */
        bool draining, crowded;
} Http;

extern Http http;

static inline const ServerConfig *http_settings(void) {
        return &http.config->server;
}

static inline uint64_t http_head_limit(void) {
        return MIN(http_settings()->max_header_size, http.head_room);
}

/* connection.c: phases and deadlines */

/* `adopted`: it has served requests before, in this process or another. Returns NULL without memory. */
Connection *connection_new(Daemon *daemon, int fd, bool local, bool adopted);

/* Ends its request and marks it as over. It is freed, unless libmicrohttpd still has it. */
void connection_close(Connection *connection);

/* Disconnects the client, whatever the phase. The connection may be freed. */
void connection_cut(Connection *connection);

/* Lets go of an idle connection without disturbing it, after its descriptor was passed to someone else. */
void connection_abandon(Connection *connection);

void connection_begin_head(Connection *connection);
void connection_enter(Connection *connection, Phase phase);
void connection_end_request(Connection *connection, bool delivered);

/* For when the library is done with it. The socket may stay open until the client has had all its bytes. */
void connection_finish(Connection *connection, bool by_surprise);

/* Whether the client has read anything since this was last asked. A full socket takes no write until most of
 * it is free, so writes alone do not show a slow reader. */
bool connection_output_has_moved(Connection *connection);

/* `key` is the timeout that is over. */
void connection_log_cut(const Connection *connection, const char *key);

/* For the callbacks of a request: the library leaves the connection alone until exchange_wake(). */
void connection_suspend(Connection *connection);

/* After libmicrohttpd has read: sees to it that no client's close goes unnoticed. */
void connections_sweep_later(void);

/* Cuts them all, and leaves no timer running. */
void connections_close(void);

/* The last resort when not even an error response can be made. It needs no memory. */
void send_503(int fd);

/* For what may happen with every client: true at most once a minute. */
bool warning_is_due(Usec *warned_at);

/* crowding.c */

void crowding_notice(void);
void crowding_close(void);

/* daemon.c: accepting, and running the library */

void daemon_adopt(Daemon *daemon, int fd);
Parking *daemon_parking(Daemon *daemon);
int daemon_epoll(const Daemon *daemon);
void daemon_run_soon(Daemon *daemon);
void daemons_run_soon(void);
void daemons_update_gates(void);
bool daemons_are_full(void);

/* While they are full, calls crowding_notice() for the next client that waits. */
void daemons_watch_backlog(void);

/* Descriptors have run out: accepts nobody for a moment. */
void daemons_pause(void);

/* Puts something that is no socket under a descriptor's number, which the library believes its own. */
void daemons_blank_descriptor(int fd);

/* library.c: the calls that change a connection inside the library, and when each is safe */

void library_run(struct MHD_Daemon *daemon);
void library_attach(Connection *connection, struct MHD_Connection *mhd);
void library_detach(Connection *connection);

/* Around the callbacks in which the library reports the end of a request or of a connection. */
void library_begin_report(void);
void library_end_report(void);

void library_suspend(Connection *connection);
void library_resume(Connection *connection);
void library_read_again(Connection *connection);

/* Whether room in the socket wakes the library. The first is for a response that has just been queued. */
void library_mute_output(Connection *connection);
void library_watch_output(Connection *connection);

/* The library has sent a whole response, and keeps the connection. */
void library_note_kept(Connection *connection);

/* All three take the place of each other, until library_clear_timeout(). */
void library_visit_first(Connection *connection);
void library_close_soon(Connection *connection);
void library_time_sending(Connection *connection, Usec timeout, bool anew);
void library_clear_timeout(Connection *connection);

/* parking.c: short waits for a response */

void parking_init(Parking *parking);

/* For the library's last call for a request, in place of connection_suspend(). */
void parking_enter(Connection *connection);

/* Both return whether it was parked. */
bool parking_note_visit(Connection *connection);
bool parking_leave(Connection *connection);

/* After a run: whether a second one would finish what it has sent. */
bool parking_wants_second_run(Parking *parking);

/* After those: whether the library's wish for the next one is to be ignored. */
bool parking_lets_rest(Parking *parking);

/* parsers.c: keeps the query and the cookies from the library */

/* From the library's callback for the target, whose query is gone afterwards. */
void parsers_begin(Connection *connection, const char *target);

/* Once the head is whole or given up, and before the library frees it. May be repeated. */
void parsers_end(Connection *connection);

/* The library is about to parse some request's cookies. */
void parsers_hide_cookies(void);

/* Makes a field's name what the client sent. False if the field is not the client's. */
bool parsers_restore_field(const char *name, size_t length);

/* request.c: the library's callbacks for a request */

void *request_on_target(void *userdata, const char *target, struct MHD_Connection *mhd);
enum MHD_Result request_on_data(void *userdata, struct MHD_Connection *mhd, const char *url,
                                const char *method, const char *version, const char *data, size_t *size,
                                void **context);
void request_on_end(void *userdata, struct MHD_Connection *mhd, void **context,
                    enum MHD_RequestTerminationCode code);

/* Offers the back end what is held of the body. True once nothing is. */
bool request_pass_held_body(Connection *connection);

/* For a wake: routes a request that was queued before any of its body had come. */
void request_route_queued(Connection *connection);

/* From outside the library, for a request that has its response: sends what fits, and ends the connection. */
void request_answer_and_cut(Connection *connection);

/* The library is about to give up on some request. */
void requests_answer_overflowed(void);

/* response.c */

/* For the library's last call for a request: sends the response, and returns what that call should. */
enum MHD_Result response_send(Connection *connection);

/* direct.c: streams, tunnels, and what the library cannot send */

typedef enum DirectEnding {
        DIRECT_KEEP,   /* the connection returns to the library, if the client wants that */
        DIRECT_CLOSE,  /* over TCP, once all is acknowledged: a further request would reset what is not */
        DIRECT_LINGER, /* the client may still be sending, and must not be reset before it has read */
} DirectEnding;

/* These copy the descriptor. On success the caller has the library close its own. */
int direct_take_response(Connection *connection, DirectEnding ending);
int direct_take_tunnel(Connection *connection, const char *early_input, size_t size);
int direct_take_ending(Connection *connection, DirectEnding ending); /* after the last response */

/* The kernel has all of its last response. */
bool direct_is_lingering(const Connection *connection);

/* Both may free the connection. */
void direct_advance(Connection *connection);
void direct_close(Connection *connection);
