/* Gathers the sockets that a server starts with, and says what to change when they are not listeners. */
#include <fcntl.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "base/buffer.h"
#include "sys/listener.h"

#define SOCKET_MODE 0660

static int socket_option(int fd, int name) {
        int value = 0;
        socklen_t size = sizeof(value);
        return getsockopt(fd, SOL_SOCKET, name, &value, &size) < 0 ? negative_errno() : value;
}

static int descriptor_prepare(int fd) {
        int flags = fcntl(fd, F_GETFL);
        if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
                return negative_errno();
        return 0;
}

static int listener_examine(int fd, Address *address, Error *error) {
        *address = (Address){ .length = sizeof(address->storage) };
        if (getsockname(fd, &address->any, &address->length) < 0)
                return error_set(error, -ENOTSOCK,
                                 "descriptor %d is not a socket; use ListenStream= in the socket unit", fd);

        int family = address->any.sa_family;
        int type = socket_option(fd, SO_TYPE);
        if (type != SOCK_STREAM || (family != AF_UNIX && family != AF_INET && family != AF_INET6))
                return error_set(
                        error, -EPROTOTYPE,
                        "descriptor %d is %s; use ListenStream= with a path or a port in the socket unit", fd,
                        type == SOCK_DGRAM ? "a datagram socket, not a stream socket"
                                           : "not a Unix or TCP stream socket");
        if (socket_option(fd, SO_ACCEPTCONN) <= 0)
                return error_set(
                        error, -EINVAL,
                        "descriptor %d is a connection, not a listener; set Accept=no in the socket unit",
                        fd);
        return 0;
}

static int sockets_check_room(const Sockets *sockets, Error *error) {
        return sockets->n_listeners < LISTENERS_MAX
                       ? 0
                       : error_set(error, -E2BIG, "more than %d listeners; split the service", LISTENERS_MAX);
}

static int sockets_add_listener(Sockets *sockets, int fd, Error *error) {
        Listener listener = { .fd = fd };
        int r = sockets_check_room(sockets, error);
        if (r >= 0)
                r = listener_examine(fd, &listener.address, error);
        if (r >= 0)
                sockets->listeners[sockets->n_listeners++] = listener;
        return r;
}

/* Owns the descriptor if it succeeds. */
static int sockets_add_inherited(Sockets *sockets, int fd, const char *name, Error *error) {
        int r = descriptor_prepare(fd);
        if (r < 0)
                return error_set(error, r, "cannot use descriptor %d from LISTEN_FDS: %m", fd);

        sockets->follows_failure |= streq(name, FDNAME_FAILED);
        if (streq(name, FDNAME_CONNECTION))
                sockets->connections[sockets->n_connections++] = fd;
        else if (after_prefix(name, FDNAME_CONNECTION_ANY) || streq(name, FDNAME_FAILED))
                close(fd); /* a mark; or from another version of lull, in a state that this one cannot know */
        else if (streq(name, FDNAME_CONTROL) && sockets->control < 0)
                sockets->control = fd;
        else if (streq(name, FDNAME_CONTROL_CLIENT) && sockets->control_client < 0)
                sockets->control_client = fd;
        else
                return sockets_add_listener(sockets, fd, error);
        return 0;
}

static int sockets_inherit(Sockets *sockets, Error *error) {
        char **names = NULL;
        int count = sd_listen_fds_with_names(true, &names);
        if (count < 0)
                return error_set(error, count,
                                 "LISTEN_FDS and LISTEN_FDNAMES do not match the open descriptors: %m");
        if (count == 0)
                return 0;

        sockets->connections = calloc((size_t) count, sizeof(int));
        int r = sockets->connections ? 0 : error_set(error, -ENOMEM, "%m");
        for (int i = 0; i < count; i++) {
                if (r >= 0)
                        r = sockets_add_inherited(sockets, SD_LISTEN_FDS_START + i, names[i], error);
                if (r < 0)
                        close(SD_LISTEN_FDS_START + i);
                free(names[i]);
        }
        free(names);
        return r;
}

/* With StandardInput=socket the listener may be stdout and stderr too, where children would inherit it. */
static int standard_streams_detach(int listener) {
        CLEANUP(closep) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
        struct stat wanted;
        if (null < 0 || fstat(listener, &wanted) < 0)
                return negative_errno();
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
                struct stat status;
                bool same = fstat(fd, &status) == 0 && status.st_dev == wanted.st_dev &&
                            status.st_ino == wanted.st_ino;
                if (same && dup2(null, fd) < 0)
                        return negative_errno();
        }
        return 0;
}

static int sockets_take_stdin(Sockets *sockets, Error *error) {
        int r = sockets_add_listener(sockets, STDIN_FILENO, error);
        if (r < 0)
                return r;
        int fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        sockets->listeners[sockets->n_listeners - 1].fd = fd;
        r = fd < 0 ? negative_errno() : descriptor_prepare(fd);
        if (r >= 0)
                r = standard_streams_detach(fd);
        return r < 0 ? error_set(error, r, "cannot take the listener on descriptor 0: %m") : 0;
}

int sockets_acquire(Sockets *sockets, char *const *addresses, Error *error) {
        *sockets = (Sockets){ .control = -1, .control_client = -1 };
        int r = sockets_inherit(sockets, error);
        if (r >= 0 && sockets->n_listeners == 0 && socket_option(STDIN_FILENO, SO_ACCEPTCONN) > 0)
                r = sockets_take_stdin(sockets, error);
        for (; r >= 0 && addresses && *addresses; addresses++) {
                r = sockets_check_room(sockets, error);
                if (r >= 0)
                        r = listener_bind(&sockets->listeners[sockets->n_listeners], *addresses, SOCK_STREAM,
                                          SOCKET_MODE, error);
                sockets->n_listeners += r >= 0;
        }
        if (r < 0 || sockets->n_listeners > 0)
                return r;

        /* Some shells and remote logins also make stdin a socket, so both causes are named. */
        Address unused;
        bool wrong_stdin = socket_option(STDIN_FILENO, SO_TYPE) > 0 &&
                           listener_examine(STDIN_FILENO, &unused, error) < 0;
        return error_set(
                error, -ENOTSOCK,
                "no listener: start lull from a .socket unit or `lull run`, or give --listen ADDR%s%s%s",
                wrong_stdin ? " (" : "", wrong_stdin ? error->text : "", wrong_stdin ? ")" : "");
}

void sockets_release(Sockets *sockets) {
        for (size_t i = 0; i < sockets->n_listeners; i++)
                listener_close(&sockets->listeners[i]);
        for (size_t i = 0; i < sockets->n_connections; i++)
                closep(&sockets->connections[i]);
        free(sockets->connections);
        closep(&sockets->control);
        closep(&sockets->control_client);
        *sockets = (Sockets){ .control = -1, .control_client = -1 };
}

int control_default_path(char **path) {
        const char *folders = getenv("RUNTIME_DIRECTORY");
        Buffer text = { 0 };
        *path = NULL;
        if (!folders || folders[0] == '\0' || getenv("LULL_HOLD"))
                return 0;
        buffer_printf(&text, "%.*s/control", (int) strcspn(folders, ":"), folders);
        *path = buffer_steal(&text);
        return *path ? 0 : -ENOMEM;
}
