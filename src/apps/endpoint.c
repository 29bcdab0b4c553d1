/* Addresses and listeners for instances. */
#include "apps/endpoint.h"

#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/stat.h>

#include "apps/private-folder.h"

enum {
        PORT_TRIES = 64,
};

/* Until an app has bound its port, the kernel may offer it again. One bit for each. */
static uint8_t ports_given[(UINT16_MAX + 1) / CHAR_BIT];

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

static Address loopback_address(int family, uint16_t port) {
        Address address = { 0 };
        if (family == AF_INET6) {
                struct sockaddr_in6 loopback = { AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT };
                memcpy(&address.storage, &loopback, sizeof(loopback));
                address.length = sizeof(loopback);
        } else {
                struct sockaddr_in loopback = { AF_INET, htons(port),
                                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
                memcpy(&address.storage, &loopback, sizeof(loopback));
                address.length = sizeof(loopback);
        }
        return address;
}

void endpoint_switch_loopback(Endpoint *endpoint) {
        int other = endpoint->address.any.sa_family == AF_INET ? AF_INET6 : AF_INET;
        endpoint->address = loopback_address(other, endpoint_port(endpoint));
}

static int endpoint_ask_port(Endpoint *endpoint, Error *error) {
        Address loopback = loopback_address(AF_INET, 0);
        Address address = { .length = sizeof(address.storage) };
        CLEANUP(closep) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || bind(fd, &loopback.any, loopback.length) < 0 ||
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
        int r = private_folder_new_path("sock", &endpoint->address, error);
        return r < 0 || mode == LISTEN_BY_PATH ? r : endpoint_listen(endpoint, error);
}

int endpoint_open_fixed(Endpoint *endpoint, uint16_t port, Error *error) {
        endpoint_close(endpoint);
        endpoint->address = loopback_address(AF_INET, port);
        (void) port_mark(port, true);
        if (endpoint_is_accepting(endpoint))
                return error_set(error, -EADDRINUSE,
                                 "another process listens on Port=%u; `ss -ltnp` names it", port);
        return 0;
}

int endpoint_store_config(Endpoint *endpoint, const Buffer *text, Error *error) {
        Address *path = &endpoint->config_file;
        int r = path->length > 0 ? 0 : private_folder_new_path("conf", path, error);
        if (r < 0)
                return r;
        CLEANUP(closep)
        int fd = open(path->local.sun_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
        if (fd < 0 || write(fd, buffer_data(text), buffer_size(text)) != (ssize_t) buffer_size(text))
                return error_set(error, negative_errno(), "cannot write %s: %m", path->local.sun_path);
        return 0;
}

static void private_file_remove(Address *path) {
        if (path->length > 0)
                (void) unlink(path->local.sun_path);
        path->length = 0;
}

void endpoint_close(Endpoint *endpoint) {
        closep(&endpoint->listener);
        if (endpoint->address.length > 0 && endpoint->address.any.sa_family == AF_UNIX)
                (void) unlink(endpoint->address.local.sun_path);
        else if (endpoint->address.length > 0)
                (void) port_mark(endpoint_port(endpoint), false);
        endpoint->address.length = 0;
        private_file_remove(&endpoint->config_file);
        private_file_remove(&endpoint->pid_file);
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

bool endpoint_drop_oldest(Endpoint *endpoint) {
        if (endpoint->listener < 0 || endpoint_is_accepting(endpoint))
                return false;

        /* The app may take the connection first, and accept() must not block then. The flag is the app's too,
         * so it is set only for this moment, in which the app has a connection to take. */
        int flags = fcntl(endpoint->listener, F_GETFL);
        if (flags < 0 || fcntl(endpoint->listener, F_SETFL, flags | O_NONBLOCK) < 0)
                return false;
        CLEANUP(closep) int connection = accept4(endpoint->listener, NULL, NULL, SOCK_CLOEXEC);
        (void) fcntl(endpoint->listener, F_SETFL, flags);
        return connection >= 0;
}
