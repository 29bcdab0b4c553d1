/* Binds a listener of lull's own, and removes its file again. */
#include "sys/listener.h"

#include <netinet/in.h>
#include <sys/stat.h>

#define BACKLOG 4096

static bool address_is_file(const Address *address) {
        return address->any.sa_family == AF_UNIX && !address_is_abstract(address);
}

/* Removes the socket file if no socket is bound to it. The probe is a datagram socket: a live listener
 * refuses it for its type, so it sees no connection and no service wakes. */
static int remove_dead_socket(const Address *address, Error *error) {
        const char *path = address->local.sun_path;
        struct stat status;
        if (lstat(path, &status) < 0)
                return errno == ENOENT ? 0
                                       : error_set(error, negative_errno(), "cannot listen on %s: %m", path);
        if (!S_ISSOCK(status.st_mode))
                return error_set(
                        error, -EEXIST,
                        "cannot listen on %s: it exists and is not a socket; remove it or choose another path",
                        path);

        CLEANUP(closep) int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        if (probe >= 0 && (connect(probe, &address->any, address->length) == 0 || errno == EPROTOTYPE))
                return error_set(
                        error, -EADDRINUSE,
                        "cannot listen on %s: it is in use; stop the server that has it or choose another path",
                        path);
        if (errno != ECONNREFUSED || unlink(path) < 0)
                return error_set(error, negative_errno(), "cannot replace the socket %s: %m", path);
        return 0;
}

static int refuse_address(const Address *address, int code, Error *error) {
        const char *advice = "";
        if (code == -ENOENT)
                advice = "; create its folder first";
        else if (code == -EADDRINUSE)
                advice = "; stop the server that has it or choose another address";
        return error_set(error, code, "cannot listen on %s: %m%s", address_format(address).text, advice);
}

static int bind_file(Listener *listener, unsigned mode, Error *error) {
        const Address *address = &listener->address;
        int r = remove_dead_socket(address, error);
        if (r < 0)
                return r;

        /* The file takes its first mode from the socket. Unlike umask(), this touches no other thread. */
        struct stat status;
        if (fchmod(listener->fd, S_IRUSR | S_IWUSR) < 0 ||
            bind(listener->fd, &address->any, address->length) < 0 ||
            lstat(address->local.sun_path, &status) < 0)
                return refuse_address(address, negative_errno(), error);
        listener->inode = status.st_ino;
        return chmod(address->local.sun_path, mode) < 0 ? refuse_address(address, negative_errno(), error)
                                                        : 0;
}

static int bind_name(Listener *listener, Error *error) {
        Address *address = &listener->address;
        const int on = 1;
        if (setsockopt(listener->fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
            bind(listener->fd, &address->any, address->length) < 0)
                return refuse_address(address, negative_errno(), error);

        /* For port 0 the kernel has now chosen one. */
        address->length = sizeof(address->storage);
        if (getsockname(listener->fd, &address->any, &address->length) < 0)
                return refuse_address(address, negative_errno(), error);
        return 0;
}

int listener_bind(Listener *listener, const char *address, int type, unsigned mode, Error *error) {
        CLEANUP(listener_close) Listener bound = { .fd = -1, .bound_here = true };
        int r = address_parse(address, &bound.address, error);
        if (r < 0)
                return r;
        if (type != SOCK_STREAM && bound.address.any.sa_family != AF_UNIX)
                return error_set(error, -EINVAL, "%s is no path; a control socket is a Unix socket", address);

        bound.fd = socket(bound.address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (bound.fd < 0)
                return refuse_address(&bound.address, negative_errno(), error);
        r = address_is_file(&bound.address) ? bind_file(&bound, mode, error) : bind_name(&bound, error);
        if (r < 0)
                return r;
        if (listen(bound.fd, BACKLOG) < 0)
                return refuse_address(&bound.address, negative_errno(), error);
        *listener = bound;
        bound = (Listener){ .fd = -1 };
        return 0;
}

void listener_close(Listener *listener) {
        /* While the socket is open its inode cannot be reused, so the file goes first. */
        struct stat status;
        if (listener->bound_here && listener->fd >= 0 && address_is_file(&listener->address) &&
            lstat(listener->address.local.sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
            status.st_ino == listener->inode)
                (void) unlink(listener->address.local.sun_path);
        listener->bound_here = false;
        closep(&listener->fd);
}
