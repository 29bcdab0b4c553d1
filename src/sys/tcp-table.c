/* Reads /proc/net/tcp and /proc/net/tcp6. */
#include "sys/tcp-table.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>

enum {
        LINE_SIZE = 256,
        DIGITS_PER_WORD = 8,
        IPV6_WORDS = 4,
};

/* Columns, with colons taken for blanks. */
enum {
        COLUMN_ADDRESS = 1,
        COLUMN_PORT = 2,
        COLUMN_PEER_PORT = 4,
        COLUMN_STATE = 5,
        COLUMN_UNREAD = 7,
        COLUMN_INODE = 13,
        COLUMNS,
};

/* Whether the family's loopback address leads to this one. Each word of it is in the host's byte order. */
static bool address_takes_loopback(const char *digits, int family) {
        size_t length = strlen(digits);
        size_t leading = length - MIN(length, DIGITS_PER_WORD);
        size_t zeros = strspn(digits, "0");
        uint32_t last_word = ntohl((uint32_t) strtoul(digits + leading, NULL, 16));
        if (zeros == length)
                return true;
        if (family == AF_INET6)
                return zeros >= leading && last_word == 1;
        return last_word == INADDR_LOOPBACK;
}

static bool split_line(char *line, const char *columns[static COLUMNS]) {
        char *rest = NULL;
        for (size_t i = 0; i < COLUMNS; i++)
                if (!(columns[i] = strtok_r(i == 0 ? line : NULL, " :", &rest)))
                        return false;
        return true;
}

static bool parse_line(char *line, int family, TcpSocket *socket) {
        const char *columns[COLUMNS];
        if (!split_line(line, columns))
                return false;
        *socket = (TcpSocket){
                .port = (uint16_t) strtoul(columns[COLUMN_PORT], NULL, 16),
                .peer_port = (uint16_t) strtoul(columns[COLUMN_PEER_PORT], NULL, 16),
                .unread = strtoull(columns[COLUMN_UNREAD], NULL, 16),
                .inode = strtoull(columns[COLUMN_INODE], NULL, 10),
        };
        return strtoul(columns[COLUMN_STATE], NULL, 16) != TCP_TIME_WAIT &&
               address_takes_loopback(columns[COLUMN_ADDRESS], family);
}

static int search_file(const char *path, int family, uint16_t port, uint16_t peer_port, TcpSocket *found) {
        FILE *table = fopen(path, "re");
        if (!table)
                return negative_errno();
        int r = -ENOENT;
        TcpSocket socket;
        for (char line[LINE_SIZE]; r < 0 && fgets(line, sizeof(line), table);)
                if (parse_line(line, family, &socket) && socket.port == port &&
                    socket.peer_port == peer_port) {
                        *found = socket;
                        r = 0;
                }
        (void) fclose(table);
        return r;
}

int tcp_table_find(int family, uint16_t port, uint16_t peer_port, TcpSocket *found) {
        if (family == AF_INET) {
                int r = search_file("/proc/self/net/tcp", family, port, peer_port, found);
                if (r != -ENOENT)
                        return r;
        }
        return search_file("/proc/self/net/tcp6", family, port, peer_port, found);
}

static void add_listeners(const char *path, const char *digits, uint16_t port, TcpListeners *found) {
        FILE *table = fopen(path, "re");
        if (!table)
                return;
        const char *columns[COLUMNS];
        for (char line[LINE_SIZE]; found->count < TCP_LISTENERS_MAX && fgets(line, sizeof(line), table);) {
                if (!split_line(line, columns))
                        continue; /* the heading */

                /* Listeners come first, and the rest can be long. */
                if (strtoul(columns[COLUMN_STATE], NULL, 16) != TCP_LISTEN)
                        break;
                if (streq(columns[COLUMN_ADDRESS], digits) && strtoul(columns[COLUMN_PORT], NULL, 16) == port)
                        found->inodes[found->count++] = strtoull(columns[COLUMN_INODE], NULL, 10);
        }
        (void) fclose(table);
}

/* Does nothing if listeners have been found already. */
static void try_ipv4(uint32_t word, uint16_t port, TcpListeners *found) {
        char digits[DIGITS_PER_WORD + 1];
        (void) snprintf(digits, sizeof(digits), "%08X", word);
        if (found->count == 0)
                add_listeners("/proc/self/net/tcp", digits, port, found);
}

static void try_ipv6(const uint32_t words[static IPV6_WORDS], uint16_t port, TcpListeners *found) {
        char digits[IPV6_WORDS * DIGITS_PER_WORD + 1];
        (void) snprintf(digits, sizeof(digits), "%08X%08X%08X%08X", words[0], words[1], words[2], words[3]);
        if (found->count == 0)
                add_listeners("/proc/self/net/tcp6", digits, port, found);
}

/* In the kernel's order: a listener on the very address goes before one on any. */
void tcp_table_find_listeners(const Address *address, TcpListeners *found) {
        const struct sockaddr_in *four = (const struct sockaddr_in *) &address->storage;
        const struct sockaddr_in6 *six = (const struct sockaddr_in6 *) &address->storage;
        bool is_ipv4 = address->any.sa_family == AF_INET;
        uint16_t port = ntohs(is_ipv4 ? four->sin_port : six->sin6_port);

        found->count = 0;
        if (is_ipv4) {
                uint32_t word = four->sin_addr.s_addr;
                try_ipv4(word, port, found);
                try_ipv6((const uint32_t[]){ 0, 0, htonl(0xffff), word }, port, found);
                try_ipv4(INADDR_ANY, port, found);
        } else
                try_ipv6(six->sin6_addr.s6_addr32, port, found);
        try_ipv6(in6addr_any.s6_addr32, port, found);
}
