/* The one owner of the calls that change a connection inside libmicrohttpd.
 *
 * The library reports the end of a request or of a connection while it holds its lock, or has the connection
 * on its way to being freed. A call from there deadlocks, or puts freed memory back on a list. So during such
 * a report nothing is suspended or resumed, and a new timeout waits until the library has returned.
 *
 * Whatever this folder relies on that the library does not document is marked "Undocumented", and has a test,
 * which tests/blackbox/server/test_libmicrohttpd.py holds or names. */
#include "http/connection.h"

enum {
        TIMEOUT_NONE = 0,
        TIMEOUT_SHORTEST = 1,
        TIMEOUT_LONGEST = UINT16_MAX,
};

static struct { bool running, reporting; } library;

void library_run(struct MHD_Daemon *daemon) {
        assert(!library.running);
        library.running = true;
        MHD_run(daemon);
        library.running = false;
}

void library_begin_report(void) {
        assert(!library.reporting);
        library.reporting = true;
}

void library_end_report(void) {
        library.reporting = false;
}

static void apply_timeout(Task *task) {
        Connection *connection = CONTAINER_OF(task, Connection, apply_timeout);
        assert(connection->mhd && !library.reporting);
        MHD_set_connection_option(connection->mhd, MHD_CONNECTION_OPTION_TIMEOUT,
                                  connection->library_timeout);
        if (!library.running)
                daemon_run_soon(connection->daemon);
}

static void set_timeout(Connection *connection, unsigned seconds) {
        if (!connection->mhd || connection->library_timeout == seconds)
                return;
        connection->library_timeout = seconds;
        if (library.reporting)
                task_post(&connection->apply_timeout);
        else
                apply_timeout(&connection->apply_timeout);
}

/* Undocumented: a connection is in the library's epoll set under its own address, once it has had to wait. */
static bool set_events(Connection *connection, uint32_t more) {
        struct epoll_event event = { EPOLLIN | EPOLLPRI | EPOLLET | more, { .ptr = connection->mhd } };
        return epoll_ctl(daemon_epoll(connection->daemon), EPOLL_CTL_MOD, connection->fd, &event) == 0;
}

void library_watch_output(Connection *connection) {
        if (connection->muted)
                (void) set_events(connection, EPOLLOUT);
        connection->muted = false;
}

static void unmute(Task *task) {
        Connection *connection = CONTAINER_OF(task, Connection, unmute);
        if (connection->phase == PHASE_SENDING)
                library_watch_output(connection);
}

/* The library always asks for EPOLLOUT, so a client's reading of each response would wake the server again.
 * That is needed only for a response which is not over when the run is. */
void library_mute_output(Connection *connection) {
        if (connection->watched && !connection->muted)
                connection->muted = set_events(connection, 0);
        if (connection->muted)
                task_post(&connection->unmute);
}

void library_note_kept(Connection *connection) {
        connection->watched = true;
        task_cancel(&connection->unmute);
}

void library_attach(Connection *connection, struct MHD_Connection *mhd) {
        assert(!connection->mhd);
        connection->mhd = mhd;
        connection->apply_timeout.run = apply_timeout;
        connection->unmute.run = unmute;
}

void library_detach(Connection *connection) {
        connection->mhd = NULL;
        task_cancel(&connection->apply_timeout);
        task_cancel(&connection->unmute);
}

/* Undocumented: each run first visits the connections that have a timeout of their own, without reading.
 * A resumed connection would otherwise be read first, and the request of a client that has closed its sending
 * side would be dropped. */
void library_visit_first(Connection *connection) {
        set_timeout(connection, TIMEOUT_LONGEST);
}

/* Undocumented: after an error in mid-response, the socket stays open until the library next visits the
 * connection, which without a timeout may be never. */
void library_close_soon(Connection *connection) {
        set_timeout(connection, TIMEOUT_SHORTEST);
}

/* Only the library sees its own writes, so it times a response, in whole seconds. */
void library_time_sending(Connection *connection, Usec timeout, bool anew) {
        /* Undocumented: a timeout counts from now only if the connection had none. */
        if (anew)
                set_timeout(connection, TIMEOUT_NONE);
        if (timeout / SECOND < TIMEOUT_LONGEST)
                set_timeout(connection, (unsigned) ((timeout + SECOND - 1) / SECOND));
}

void library_clear_timeout(Connection *connection) {
        set_timeout(connection, TIMEOUT_NONE);
}

void library_suspend(Connection *connection) {
        assert(connection->mhd && !connection->suspended && !library.reporting);
        MHD_suspend_connection(connection->mhd);
        connection->suspended = true;
        connection->watched = false;
        connection->muted = false;
}

void library_resume(Connection *connection) {
        assert(connection->mhd && connection->suspended && !library.running);
        connection->suspended = false;
        MHD_resume_connection(connection->mhd);
        daemon_parking(connection->daemon)->has_resumed = true;
        daemon_run_soon(connection->daemon);
}

/* Undocumented: the library takes a short read for an empty socket, and so misses a close that came with the
 * last bytes. It reads a resumed connection again. */
void library_read_again(Connection *connection) {
        library_suspend(connection);
        library_resume(connection);
}
