/* Looks into the processes of a service: systemd says which they are, and /proc what they hold. */
#include "cli/service/inspect.h"

#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/filesystem.h"
#include "cli/common/stream.h"
#include "cli/host/procfs.h"

/* Longer than the lock of one transaction lasts. */
#define LOCK_PAUSE (150 * MSEC)

enum {
        APP_PROCESSES_MAX = 256,
        FIRST_EPHEMERAL_PORT = 32768, /* by Linux's default */
        ROW_MAX = 512,
        COLUMNS_MAX = 10,
};

/* All but the server itself. */
typedef struct AppProcesses {
        Pool *pool;
        const char *name;
        pid_t server;         /* whose network is looked at */
        uint16_t wanted_port; /* counts whoever holds it; or 0 */
        pid_t pids[APP_PROCESSES_MAX];
        size_t count;
} AppProcesses;

static AppProcesses list_processes(Pool *pool, sd_bus *bus, const char *name) {
        AppProcesses apps = { .pool = pool, .name = name };
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        Error ignored;
        uint64_t server;
        if (unit_get_number(bus, name, "service", "Service", "MainPID", 'u', &server, &ignored) < 0 ||
            server == 0 ||
            unit_get_processes(bus, pool_printf(pool, "%s.service", name), &reply, &ignored) < 0)
                return apps;

        apps.server = (pid_t) server;
        for (uint32_t pid;
             apps.count < APP_PROCESSES_MAX && sd_bus_message_read(reply, "(sus)", NULL, &pid, NULL) > 0;)
                if (pid != server)
                        apps.pids[apps.count++] = (pid_t) pid;
        return apps;
}

/* Only a list of allowed families without the two IP ones counts. */
bool service_forbids_ip_sockets(sd_bus *bus, const char *name) {
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        Error ignored;
        const char *family;
        int allows = 0;
        if (unit_get_value(bus, name, "service", "Service", "RestrictAddressFamilies", "(bas)", &reply,
                           &ignored) < 0 ||
            sd_bus_message_enter_container(reply, 'r', "bas") < 0 ||
            sd_bus_message_read(reply, "b", &allows) < 0 ||
            sd_bus_message_enter_container(reply, 'a', "s") < 0)
                return false;
        while (sd_bus_message_read(reply, "s", &family) > 0)
                if (after_prefix(family, "AF_INET"))
                        return false;
        return allows;
}

static pid_t find_holder(const AppProcesses *apps, const char *inode) {
        uint64_t number = strtoull(inode, NULL, 10);
        for (size_t i = 0; i < apps->count && number != 0; i++)
                if (process_holds_socket(apps->pids[i], number))
                        return apps->pids[i];
        return 0;
}

static FILE *open_table(const AppProcesses *apps, const char *table) {
        return apps->count > 0 || apps->wanted_port != 0
                       ? fopen(pool_printf(apps->pool, "/proc/%d/net/%s", apps->server, table), "re")
                       : NULL;
}

/* Splits the next row. The columns that it lacks are empty. */
static bool read_row(FILE *table, char row[ROW_MAX], const char *columns[COLUMNS_MAX]) {
        if (!table || !fgets(row, ROW_MAX, table))
                return false;
        char *rest = NULL;
        for (int i = 0; i < COLUMNS_MAX; i++) {
                const char *column = strtok_r(i == 0 ? row : NULL, " \n", &rest);
                columns[i] = column ? column : "";
        }
        return true;
}

/* The kernel prints an address as 32-bit words in the host's byte order. */
static bool is_loopback(const char *text) {
        struct sockaddr_in6 six = { .sin6_family = AF_INET6 };
        size_t count = MIN(strcspn(text, ":") / 8, 4);
        for (size_t i = 0; i < count; i++) {
                char word[9] = "";
                memcpy(word, text + 8 * i, 8);
                six.sin6_addr.s6_addr32[4 - count + i] = (uint32_t) strtoul(word, NULL, 16);
        }
        if (count == 1 || IN6_IS_ADDR_V4MAPPED(&six.sin6_addr))
                return six.sin6_addr.s6_addr[12] == IN_LOOPBACKNET;
        return IN6_IS_ADDR_LOOPBACK(&six.sin6_addr);
}

static void add_port(Ports *ports, uint16_t number, bool on_loopback, pid_t pid) {
        size_t i = 0;
        while (i < ports->count && ports->items[i].number < number)
                i++;
        if (i < ports->count && ports->items[i].number == number)
                ports->items[i].on_loopback &= on_loopback;
        else if (ports->count < PORTS_MAX) {
                memmove(&ports->items[i + 1], &ports->items[i],
                        (ports->count++ - i) * sizeof(ports->items[0]));
                ports->items[i].number = number;
                ports->items[i].on_loopback = on_loopback;
                ports->items[i].pid = pid;
        }
}

/* A row is "sl: local_address:port remote_address:port state queues timers retransmits uid timeout inode". */
static Ports find_ports(const AppProcesses *apps) {
        enum {
                LOCAL = 1,
                STATE = 3,
                INODE = 9,
        };
        static const char *const tables[] = { "tcp", "tcp6" };
        Ports ports = { 0 };
        for (size_t i = 0; i < ELEMENTS(tables); i++) {
                CLEANUP(fclosep) FILE *table = open_table(apps, tables[i]);
                char row[ROW_MAX];
                for (const char *columns[COLUMNS_MAX]; read_row(table, row, columns);) {
                        const char *port = strchr(columns[LOCAL], ':');
                        if (!port || strtol(columns[STATE], NULL, 16) != TCP_LISTEN)
                                continue;
                        pid_t pid = find_holder(apps, columns[INODE]);
                        uint16_t number = (uint16_t) strtol(port + 1, NULL, 16);
                        if (pid > 0 || number == apps->wanted_port)
                                add_port(&ports, number, is_loopback(columns[LOCAL]), pid);
                }
        }
        return ports;
}

Ports service_find_ports(Pool *pool, sd_bus *bus, const char *name) {
        AppProcesses apps = list_processes(pool, bus, name);
        return find_ports(&apps);
}

Ports units_find_ports(Pool *pool, sd_bus *bus, const Strings *units, uint16_t also) {
        AppProcesses apps = { .pool = pool, .server = getpid(), .wanted_port = also };
        for (size_t i = 0; i < units->count; i++) {
                CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
                Error ignored;
                if (unit_get_processes(bus, units->items[i], &reply, &ignored) < 0)
                        continue;
                for (uint32_t pid; apps.count < APP_PROCESSES_MAX &&
                                   sd_bus_message_read(reply, "(sus)", NULL, &pid, NULL) > 0;)
                        apps.pids[apps.count++] = (pid_t) pid;
        }
        return find_ports(&apps);
}

/* An accepted connection bears its listener's path. A row is "Num: RefCount Protocol Flags Type State Inode
 * Path". */
static bool has_accepted(const AppProcesses *apps) {
        enum {
                STATE = 5,
                INODE,
                PATH,
        };
        const char *folder = pool_printf(apps->pool, "/lull/%s/", apps->name);
        CLEANUP(fclosep) FILE *table = open_table(apps, "unix");
        char row[ROW_MAX];
        for (const char *columns[COLUMNS_MAX]; read_row(table, row, columns);)
                if (streq(columns[STATE], "03") && strstr(columns[PATH], folder) &&
                    find_holder(apps, columns[INODE]))
                        return true;
        return false;
}

static bool was_given(const AppProcesses *apps, uint16_t port) {
        const char *wanted = pool_printf(apps->pool, "PORT=%u", port);
        for (size_t i = 0; i < apps->count; i++) {
                CLEANUP(buffer_release) Buffer variables = { 0 };
                Error ignored;
                (void) file_read(pool_printf(apps->pool, "/proc/%d/environ", apps->pids[i]), MIB, &variables,
                                 &ignored);
                for (size_t at = 0; at < buffer_size(&variables);
                     at += strlen(buffer_data(&variables) + at) + 1)
                        if (streq(buffer_data(&variables) + at, wanted))
                                return true;
        }
        return false;
}

Ports service_find_stray_ports(Pool *pool, sd_bus *bus, const char *name) {
        AppProcesses apps = list_processes(pool, bus, name);
        Ports ports = find_ports(&apps);
        for (size_t i = 0; i < ports.count; i++)
                if (was_given(&apps, ports.items[i].number))
                        return (Ports){ 0 };
        if (ports.count > 0 && has_accepted(&apps))
                return (Ports){ 0 };

        /* A high port beside others is a helper's. Alone it may be the app's own choice, such as 50000. */
        while (ports.count > 1 && ports.items[ports.count - 1].number >= FIRST_EPHEMERAL_PORT)
                ports.count--;
        return ports;
}

const char *ports_describe(Pool *pool, const Ports *ports) {
        const char *text = "";
        for (size_t i = 0; i < ports->count; i++)
                text = pool_printf(pool, "%s%s%u", text, i > 0 ? ", " : "", ports->items[i].number);
        return text;
}

/* A line of fdinfo is "lock: 1: FLOCK ADVISORY WRITE 1234 fe:00:56 0 EOF". */
static bool is_locked(pid_t pid, const char *fd) {
        char path[PATH_MAX], row[ROW_MAX];
        (void) snprintf(path, sizeof(path), "/proc/%d/fdinfo/%s", pid, fd);
        CLEANUP(fclosep) FILE *info = fopen(path, "re");
        while (info && fgets(row, sizeof(row), info))
                if (after_prefix(row, "lock:") && strstr(row, " WRITE "))
                        return true;
        return false;
}

/* No second copy would find a file that is deleted or named after its process, as Java's counters are.
 * $LULL_HOLD is meant to be locked. */
static bool is_shared_by_copies(const AppProcesses *apps, pid_t pid, const char *path) {
        return !strstr(path, " (deleted)") &&
               !strstr(filename_base(path), pool_printf(apps->pool, "%d", pid)) &&
               !(after_prefix(path, "/run/") &&
                 strstr(path, pool_printf(apps->pool, "/lull/%s/", apps->name)));
}

static const char *find_locked_file(const AppProcesses *apps, pid_t pid) {
        CLEANUP(closedirp) DIR *fds = opendir(pool_printf(apps->pool, "/proc/%d/fd", pid));
        for (const struct dirent *entry; fds && (entry = readdir(fds));) {
                char path[PATH_MAX] = "";
                if (readlinkat(dirfd(fds), entry->d_name, path, sizeof(path) - 1) <= 0 || path[0] != '/' ||
                    !is_locked(pid, entry->d_name))
                        continue;

                if (!is_shared_by_copies(apps, pid, path))
                        continue;
                usleep(LOCK_PAUSE);
                if (is_locked(pid, entry->d_name))
                        return pool_printf(apps->pool, "%s", path);
        }
        return NULL;
}

const char *service_find_locked_file(Pool *pool, sd_bus *bus, const char *name) {
        AppProcesses apps = list_processes(pool, bus, name);
        const char *file = NULL;
        for (size_t i = 0; i < apps.count && !file; i++)
                file = find_locked_file(&apps, apps.pids[i]);
        return file;
}
