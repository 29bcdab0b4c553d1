/* Runs libmicrohttpd, and decides when it may accept.
 *
 * The library accepts for itself, since connections that are given to it cost a quarter more CPU a request.
 * It has no call to pause that, so lull keeps a gate before it. */
#include "http/connection.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/log.h"

#define PAUSE (100 * MSEC)

enum {
        MESSAGE_MAX = 64, /* only its start is looked at */
        DESCRIPTORS_RESERVED = 16,
        DESCRIPTORS_PER_CONNECTION = 2, /* its own, and a file or a link to an app */
};

struct Daemon {
        struct MHD_Daemon *mhd;
        const Listener *listener;
        int gate; /* the library's copy of the listener */
        int epoll;
        bool blanked;
        bool stuck; /* an accept has failed, and no connection has closed since */
        Watch events, backlog;
        Task run;
        Timer timer;
        Parking parking;
};

static void pause_over(Timer *timer);

static struct {
        Daemon *all;
        size_t count;
        int blank;
        bool accepting, open;
        bool finished; /* nobody could answer another client */
        Timer pause;
        size_t affordable; /* connections, under the limit on descriptors */
        int highest_fd;
        size_t n_arriving; /* adopted connections that the library has not announced yet */
} daemons = { .blank = -1, .pause.expired = pause_over };

void daemons_blank_descriptor(int fd) {
        (void) dup3(daemons.blank, fd, O_CLOEXEC);
}

static void daemons_measure_room(void) {
        struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
        (void) getrlimit(RLIMIT_NOFILE, &limit);
        rlim_t reserved = DESCRIPTORS_RESERVED + 4 * daemons.count;
        rlim_t room =
                limit.rlim_cur > reserved ? (limit.rlim_cur - reserved) / DESCRIPTORS_PER_CONNECTION : 0;
        daemons.affordable = (size_t) MAX(MIN(room, UINT_MAX), 1);
}

size_t http_connection_limit(void) {
        return MIN(http_settings()->max_connections, daemons.affordable);
}

bool daemons_are_full(void) {
        return daemons.accepting && http.n_connections >= http_connection_limit();
}

static void daemon_backlog_ready(Watch *watch, uint32_t events) {
        for (size_t i = 0; i < daemons.count; i++)
                watch_stop(&daemons.all[i].backlog);
        crowding_notice();
}

void daemons_watch_backlog(void) {
        for (size_t i = 0; i < daemons.count; i++) {
                Daemon *daemon = &daemons.all[i];
                if (daemons_are_full())
                        (void) watch_start(&daemon->backlog, daemon->listener->fd, EPOLLIN);
                else
                        watch_stop(&daemon->backlog);
        }
}

static bool gates_should_be_open(void) {
        return daemons.accepting && timer_remaining(&daemons.pause) == FOREVER && !daemons_are_full();
}

/* Undocumented: the listener is in the library's epoll set under the daemon's address, and can be muted. */
static void daemon_set_gate(Daemon *daemon, bool open) {
        struct epoll_event event = { .events = open ? EPOLLIN : 0, .data.ptr = daemon->mhd };
        if (!daemon->blanked)
                (void) epoll_ctl(daemon->epoll, EPOLL_CTL_MOD, daemon->gate, &event);
}

void daemons_update_gates(void) {
        if (daemons.count == 0 || gates_should_be_open() == daemons.open)
                return;
        daemons.open = !daemons.open;
        for (size_t i = 0; i < daemons.count; i++)
                daemon_set_gate(&daemons.all[i], daemons.open);
        daemons_watch_backlog();
}

void http_set_accepting(bool accepting) {
        daemons.accepting = accepting;
        daemons_update_gates();
        if (accepting)
                daemons_run_soon();
}

void http_stop_accepting_for_good(void) {
        daemons.finished = true;
        http_set_accepting(false);
}

uint64_t http_count_accepted(void) {
        return http.n_accepted;
}

bool http_has_backlog(void) {
        struct pollfd listeners[LISTENERS_MAX];
        for (size_t i = 0; i < daemons.count; i++)
                listeners[i] = (struct pollfd){ .fd = daemons.all[i].listener->fd, .events = POLLIN };
        return poll(listeners, daemons.count, 0) > 0;
}

void daemons_pause(void) {
        if (timer_remaining(&daemons.pause) != FOREVER)
                return;
        timer_start(&daemons.pause, PAUSE);
        daemons_measure_room();
        daemons_update_gates();
}

/* After a failed accept, the library waits for one of its connections to close. This is such a connection. */
static void daemon_unstick(Daemon *daemon) {
        int pair[2];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0) {
                daemons_pause();
                return;
        }
        close(pair[1]);
        daemon_adopt(daemon, pair[0]);
}

static void pause_over(Timer *timer) {
        daemons_measure_room();
        for (size_t i = 0; i < daemons.count; i++)
                if (daemons.all[i].stuck)
                        daemon_unstick(&daemons.all[i]);
        daemons_update_gates();
}

/* Undocumented: only these words in its log tell that the library has failed to accept, is about to parse
 * cookies, or is about to refuse a request by itself. */
PRINTF(2, 0) static void on_message(void *userdata, const char *format, va_list arguments) {
        static Usec warned_at;
        Daemon *daemon = userdata;
        if (after_prefix(format, "The Cookie header has malformed data")) {
                parsers_hide_cookies();
                return;
        }

        char text[MESSAGE_MAX];
        (void) vsnprintf(text, sizeof(text), format, arguments);
        if (after_prefix(text, "Error processing request") || after_prefix(text, "No space left"))
                requests_answer_overflowed();
        if (!strstr(format, "resource limit"))
                return;
        if (warning_is_due(&warned_at))
                log_warning(
                        "out of descriptors: new clients wait; raise LimitNOFILE= or lower MaxConnections=");
        daemon->stuck = true;
        daemons_pause();
}

static Connection *daemon_welcome(Daemon *daemon, int fd) {
        http.n_accepted++;
        if (fd > daemons.highest_fd) {
                daemons.highest_fd = fd;
                daemons_measure_room();
        }
        Connection *connection =
                connection_new(daemon, fd, daemon->listener->address.any.sa_family == AF_UNIX, false);
        if (!connection) {
                send_503(fd);
                (void) shutdown(fd, SHUT_RDWR);
        }

        daemons_update_gates();
        if (!daemons.open) {
                /* Undocumented: it accepts several in a row without asking epoll, but stops at a descriptor
                 * that is no listener, and goes on once the listener is back under that number. */
                daemon_set_gate(daemon, false);
                daemons_blank_descriptor(daemon->gate);
                daemon->blanked = true;
        }
        return connection;
}

/* From version 1.0, an adopted connection is announced only in the next run. */
static Connection *find_adopted(int fd) {
        for (List *link = http.connections.previous; link != &http.connections; link = link->previous) {
                Connection *connection = CONTAINER_OF(link, Connection, link);
                if (connection->fd == fd && !connection->mhd && !connection->direct)
                        return connection;
        }
        return NULL;
}

static void on_connection(void *userdata, struct MHD_Connection *mhd, void **context,
                          enum MHD_ConnectionNotificationCode code) {
        Daemon *daemon = userdata;
        Connection *connection = *context;
        if (code == MHD_CONNECTION_NOTIFY_STARTED) {
                int fd = MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
                connection = daemons.n_arriving > 0 ? find_adopted(fd) : NULL;
                if (connection)
                        daemons.n_arriving--;
                else
                        connection = daemon_welcome(daemon, fd);
                if (connection)
                        library_attach(connection, mhd);
                *context = connection;
                return;
        }

        if (daemon->stuck) {
                /* The library goes back to its listener only at the start of a run. */
                daemon->stuck = false;
                daemon_run_soon(daemon);
        }
        if (connection) {
                library_begin_report();
                parsers_end(connection);
                library_detach(connection);
                if (!connection->direct)
                        connection_finish(connection, false);
                library_end_report();
        }
}

void http_adopt(int fd) {
        daemon_adopt(daemons.all, fd);
}

void daemon_adopt(Daemon *daemon, int fd) {
        Address address = { .length = sizeof(address.storage) };
        Connection *connection = NULL;
        if (getsockname(fd, &address.any, &address.length) == 0)
                connection = connection_new(daemon, fd, address.any.sa_family == AF_UNIX, true);
        if (!connection) {
                close(fd);
                return;
        }
        daemons.n_arriving++;
        /* On failure the library has closed the descriptor, and may have reported that. */
        if (MHD_add_connection(daemon->mhd, fd, &address.any, address.length) == MHD_NO && find_adopted(fd)) {
                daemons.n_arriving--;
                connection_close(connection);
        }
        daemon_run_soon(daemon);
}

/* If version 1.0 lacks the memory for an adopted connection, it closes the descriptor without a word. */
static void daemon_forget_unannounced(const Daemon *daemon) {
        daemons.n_arriving = 0;
        LIST_FOREACH (Connection, connection, &http.connections, link) {
                if (connection->mhd || connection->direct)
                        continue;
                if (connection->daemon == daemon)
                        connection_close(connection);
                else
                        daemons.n_arriving++;
        }
}

static void daemon_run(Task *task) {
        Daemon *daemon = CONTAINER_OF(task, Daemon, run);
        /* After a failed accept the library would open the gate by itself. */
        if (daemons.finished)
                MHD_quiesce_daemon(daemon->mhd);
        library_run(daemon->mhd);
        if (parking_wants_second_run(&daemon->parking))
                library_run(daemon->mhd);
        if (daemons.n_arriving > 0)
                daemon_forget_unannounced(daemon);
        connections_sweep_later();
        if (daemon->blanked) {
                (void) dup3(daemon->listener->fd, daemon->gate, O_CLOEXEC);
                daemon->blanked = false;
                daemon_set_gate(daemon, daemons.open);
        }

        if (parking_lets_rest(&daemon->parking))
                return;
        MHD_UNSIGNED_LONG_LONG timeout = 0;
        if (MHD_get_timeout(daemon->mhd, &timeout) == MHD_NO)
                timer_stop(&daemon->timer);
        else if (timeout == 0)
                task_yield(task);
        else
                timer_start(&daemon->timer, timeout * MSEC);
}

Parking *daemon_parking(Daemon *daemon) {
        return &daemon->parking;
}

int daemon_epoll(const Daemon *daemon) {
        return daemon->epoll;
}

void daemon_run_soon(Daemon *daemon) {
        task_post_late(&daemon->run);
}

void daemons_run_soon(void) {
        for (size_t i = 0; i < daemons.count; i++)
                daemon_run_soon(&daemons.all[i]);
}

static void daemon_ready(Watch *watch, uint32_t events) {
        daemon_run_soon(CONTAINER_OF(watch, Daemon, events));
}

static void daemon_expired(Timer *timer) {
        daemon_run_soon(CONTAINER_OF(timer, Daemon, timer));
}

/* The library's decoded target is cut at %00, so lull uses the raw one and spares it the work. */
static size_t keep_escapes(void *userdata, struct MHD_Connection *mhd, char *text) {
        return strlen(text);
}

static int daemon_start(Daemon *daemon, const Listener *listener) {
        *daemon = (Daemon){ .listener = listener,
                            .events.ready = daemon_ready,
                            .backlog.ready = daemon_backlog_ready,
                            .run.run = daemon_run,
                            .timer.expired = daemon_expired };
        parking_init(&daemon->parking);
        daemon->gate = fcntl(listener->fd, F_DUPFD_CLOEXEC, 3);
        if (daemon->gate < 0)
                return negative_errno();

        /* clang-format off */
        daemon->mhd = MHD_start_daemon(
                MHD_USE_EPOLL | MHD_USE_TURBO | MHD_ALLOW_UPGRADE | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_ERROR_LOG,
                0, NULL, NULL, request_on_data, NULL,
                MHD_OPTION_EXTERNAL_LOGGER, on_message, daemon,
                MHD_OPTION_LISTEN_SOCKET, daemon->gate,
                MHD_OPTION_CONNECTION_LIMIT, UINT_MAX,
                MHD_OPTION_CONNECTION_MEMORY_LIMIT, http.head_room + POOL_BEYOND_HEAD,
                MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
                MHD_OPTION_NOTIFY_CONNECTION, on_connection, daemon,
                MHD_OPTION_URI_LOG_CALLBACK, request_on_target, NULL,
                MHD_OPTION_NOTIFY_COMPLETED, request_on_end, NULL,
                MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
                MHD_OPTION_END);
        /* clang-format on */
        if (!daemon->mhd)
                return negative_errno();
        daemons.count++;
        daemon->epoll = MHD_get_daemon_info(daemon->mhd, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
        daemon_run_soon(daemon);
        return watch_start(&daemon->events, daemon->epoll, EPOLLIN);
}

uint64_t http_head_room(void) {
        return http.head_room;
}

void http_configure(Config *config) {
        Config *previous = http.config;
        http.config = config_ref(config);
        config_unref(previous);
        daemons_update_gates();
        http.crowded &= daemons_are_full();
}

int http_open(const Listener *listeners, size_t count, Config *config, const HttpHooks *hooks, Error *error) {
        assert(!daemons.all);
        http.hooks = *hooks;
        http.head_room = MAX(config->server.max_header_size, HEAD_ROOM_LEAST);
        http.draining = false;
        http.n_accepted = 0;
        http_configure(config);
        daemons.all = calloc(count, sizeof(Daemon));
        daemons.blank = daemons.all ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
        int r = daemons.blank < 0 ? negative_errno() : 0;
        for (size_t i = 0; i < count && r >= 0; i++)
                r = daemon_start(&daemons.all[i], &listeners[i]);
        if (r < 0)
                return error_set(error, r, "cannot start the HTTP server: %m");
        daemons.finished = false;
        daemons.accepting = true;
        daemons.open = true;
        daemons_measure_room();
        return 0;
}

void http_close(void) {
        http_set_accepting(false);
        connections_close();
        for (size_t i = 0; i < daemons.count; i++) {
                Daemon *daemon = &daemons.all[i];
                watch_stop(&daemon->events);
                watch_stop(&daemon->backlog);
                /* Or the library might shut the listener down, for every process that holds it. */
                MHD_quiesce_daemon(daemon->mhd);
                MHD_stop_daemon(daemon->mhd);
                closep(&daemon->gate);
                task_cancel(&daemon->run);
                timer_stop(&daemon->timer);
                timer_stop(&daemon->parking.timer);
        }
        daemons.count = 0;
        free(TAKE(daemons.all));
        closep(&daemons.blank);
        timer_stop(&daemons.pause);
        connections_close();
        http.config = config_unref(http.config);
}
