/* The apps' private folder and listeners. */
#include "apps/private.h"

#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>

enum {
        FOLDER_MAX = 80, /* leaves room in sun_path for a name */
        PORT_TRIES = 64,
};

static char folder[FOLDER_MAX];
static uint64_t names_given;

/* Until an app has bound its port, the kernel may offer it again. One bit for each. */
static uint8_t ports_given[(UINT16_MAX + 1) / CHAR_BIT];

static int private_make_folder(Error *error) {
        const char *parents[] = { getenv("RUNTIME_DIRECTORY"), getenv("XDG_RUNTIME_DIR"), getenv("TMPDIR"),
                                  "/tmp" };
        for (size_t i = 0; i < ELEMENTS(parents); i++) {
                if (!parents[i] || parents[i][0] != '/')
                        continue;
                int length = (int) strcspn(parents[i], ":");
                if (snprintf(folder, sizeof(folder), "%.*s/lull-XXXXXX", length, parents[i]) < FOLDER_MAX &&
                    mkdtemp(folder))
                        return 0;
        }
        folder[0] = '\0';
        return error_set(error, negative_errno(), "cannot make a folder in $RUNTIME_DIRECTORY or /tmp: %m");
}

int private_new_path(const char *suffix, Address *address, Error *error) {
        /* Cleaners of /tmp take folders that have been empty for long. */
        int r = folder[0] && access(folder, W_OK) == 0 ? 0 : private_make_folder(error);
        if (r < 0)
                return r;
        char path[2 * FOLDER_MAX];
        (void) snprintf(path, sizeof(path), "%s/%ju.%s", folder, (uintmax_t) ++names_given, suffix);
        return address_parse(path, address, error);
}

void private_remove_folder(void) {
        if (folder[0])
                (void) rmdir(folder);
        folder[0] = '\0';
}

uint16_t endpoint_port(const Endpoint *endpoint) {
        return ntohs(((const struct sockaddr_in *) &endpoint->address.storage)->sin_port);
}

/* Returns false if it was so already. */
static bool port_mark(uint16_t port, bool given) {
        uint8_t bit = (uint8_t) (1U << port % CHAR_BIT);
        if (((ports_given[port / CHAR_BIT] & bit) != 0) == given)
                return false;
        ports_given[port / CHAR_BIT] ^= bit;
        return true;
}

static int endpoint_ask_port(Endpoint *endpoint, Error *error) {
        struct sockaddr_in loopback = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
        Address address = { .length = sizeof(address.storage) };
        CLEANUP(closep) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || bind(fd, (struct sockaddr *) &loopback, sizeof(loopback)) < 0 ||
            getsockname(fd, &address.any, &address.length) < 0)
                return error_set(
                        error, negative_errno(),
                        "cannot find a loopback port for Listen=port: %m; the unit must allow AF_INET");
        endpoint->address = address;
        return 0;
}

static int endpoint_pick_port(Endpoint *endpoint, Error *error) {
        for (unsigned i = 0; i < PORT_TRIES; i++) {
                int r = endpoint_ask_port(endpoint, error);
                if (r < 0 || port_mark(endpoint_port(endpoint), true))
                        return r;
                endpoint->address.length = 0;
        }
        return error_set(error, -EADDRINUSE, "cannot find a loopback port for Listen=port: %m");
}

static int endpoint_listen(Endpoint *endpoint, Error *error) {
        const Address *address = &endpoint->address;
        CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || bind(fd, &address->any, address->length) < 0 || listen(fd, SOMAXCONN) < 0)
                return error_set(error, negative_errno(), "cannot listen on %s: %m", address->local.sun_path);
        endpoint->listener = take_fd(&fd);
        return 0;
}

int endpoint_open(Endpoint *endpoint, ListenMode mode, Error *error) {
        /* php-cgi and fcgiwrap need a blocking listener, and the last process may have changed that. */
        if (endpoint->listener >= 0 && access(endpoint->address.local.sun_path, F_OK) == 0 &&
            fcntl(endpoint->listener, F_SETFL, 0) == 0)
                return 0;

        endpoint_close(endpoint);
        if (mode == LISTEN_BY_PORT)
                return endpoint_pick_port(endpoint, error);
        int r = private_new_path("sock", &endpoint->address, error);
        return r < 0 || mode == LISTEN_BY_PATH ? r : endpoint_listen(endpoint, error);
}

void endpoint_close(Endpoint *endpoint) {
        closep(&endpoint->listener);
        if (endpoint->address.length > 0 && endpoint->address.any.sa_family == AF_UNIX)
                (void) unlink(endpoint->address.local.sun_path);
        else if (endpoint->address.length > 0)
                (void) port_mark(endpoint_port(endpoint), false);
        endpoint->address.length = 0;
}

bool endpoint_is_accepting(const Endpoint *endpoint) {
        if (endpoint->listener >= 0)
                return poll(&(struct pollfd){ endpoint->listener, POLLIN, 0 }, 1, 0) == 0;

        const Address *address = &endpoint->address;
        CLEANUP(closep)
        int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (fd < 0)
                return false;
        /* On loopback the handshake is over when the first call returns, and the second one reports it. */
        return connect(fd, &address->any, address->length) == 0 ||
               (errno == EINPROGRESS && connect(fd, &address->any, address->length) == 0);
}
