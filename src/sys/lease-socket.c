/* Moves the messages of a lease. */
#include "sys/lease-socket.h"

#include "base/address.h"

int lease_socket_connect(const char *path, LeaseWord word, Error *error) {
        Address address;
        int r = address_parse_numeric(path, &address, error);
        if (r < 0)
                return r;
        CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (fd < 0 || connect(fd, &address.any, address.length) < 0)
                r = negative_errno();
        else
                r = lease_socket_send(fd, word, NULL);
        if (r < 0)
                return error_set(error, r, "the lease socket %s cannot be reached: %m", path);
        return take_fd(&fd);
}

int lease_socket_send(int fd, LeaseWord word, const char *text) {
        CLEANUP(buffer_release) Buffer packet = { 0 };
        lease_message_pack(word, text, &packet);
        if (buffer_error(&packet) < 0)
                return -ENOMEM;
        if (send(fd, buffer_data(&packet), buffer_size(&packet), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
                return negative_errno();
        return 0;
}

int lease_socket_receive(int fd, LeaseMessage *message) {
        char data[LEASE_MESSAGE_MAX + 1];
        ssize_t n = recv(fd, data, sizeof(data), MSG_DONTWAIT);

        /* If the peer has closed with a message unread, the kernel reports a reset ahead of its last words.
         */
        if (n < 0 && errno == ECONNRESET)
                n = recv(fd, data, sizeof(data), MSG_DONTWAIT);
        if (n < 0)
                return negative_errno();
        if (n == 0)
                return -ECONNRESET;
        return lease_message_parse(data, (size_t) n, message);
}
