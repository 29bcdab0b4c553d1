/* Reads /proc/net/tcp and /proc/net/tcp6. */
#include "sys/tcp-table.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>

enum {
        LINE_SIZE = 256,
        DIGITS_PER_WORD = 8,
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

/* Whether it is 127.0.0.1 or any address, in either family. The last word tells: ::1 is neither. */
static bool address_takes_loopback(const char *digits) {
        size_t length = strlen(digits);
        uint32_t word = (uint32_t) strtoul(digits + length - MIN(length, DIGITS_PER_WORD), NULL, 16);
        return word == htonl(INADDR_LOOPBACK) || strspn(digits, "0") == length;
}

static bool parse_line(char *line, TcpSocket *socket) {
        const char *columns[COLUMNS];
        char *rest = NULL;
        for (size_t i = 0; i < COLUMNS; i++)
                if (!(columns[i] = strtok_r(i == 0 ? line : NULL, " :", &rest)))
                        return false;
        *socket = (TcpSocket){
                .port = (uint16_t) strtoul(columns[COLUMN_PORT], NULL, 16),
                .peer_port = (uint16_t) strtoul(columns[COLUMN_PEER_PORT], NULL, 16),
                .unread = strtoull(columns[COLUMN_UNREAD], NULL, 16),
                .inode = strtoull(columns[COLUMN_INODE], NULL, 10),
        };
        return strtoul(columns[COLUMN_STATE], NULL, 16) != TCP_TIME_WAIT &&
               address_takes_loopback(columns[COLUMN_ADDRESS]);
}

static int search_file(const char *path, uint16_t port, uint16_t peer_port, TcpSocket *found) {
        FILE *table = fopen(path, "re");
        if (!table)
                return negative_errno();
        int r = -ENOENT;
        TcpSocket socket;
        for (char line[LINE_SIZE]; r < 0 && fgets(line, sizeof(line), table);)
                if (parse_line(line, &socket) && socket.port == port && socket.peer_port == peer_port) {
                        *found = socket;
                        r = 0;
                }
        (void) fclose(table);
        return r;
}

int tcp_table_find(uint16_t port, uint16_t peer_port, TcpSocket *found) {
        int r = search_file("/proc/self/net/tcp", port, peer_port, found);
        return r == -ENOENT ? search_file("/proc/self/net/tcp6", port, peer_port, found) : r;
}
