/* Asks the kernel whether the running service has the network restrictions that its unit sets.
 * systemd starts a service all the same when it cannot apply one of them. */
#include <fcntl.h>
#include <linux/bpf.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/filesystem.h"
#include "cli/doctor/checks.h"
#include "cli/host/procfs.h"

#define TABLE_SIZE_MAX (64 * MIB)

typedef enum Force {
        FORCE_UNSET,
        FORCE_HOLDS,
        FORCE_IGNORED,
} Force;

typedef struct Service {
        pid_t pid;
        const char *cgroup; /* its folder */
} Service;

static const char *read_text(Exam *exam, const char *path) {
        Buffer text = { 0 };
        Error ignored;
        (void) file_read(path, TABLE_SIZE_MAX, &text, &ignored);
        return pool_adopt(&exam->pool, buffer_steal(&text));
}

/* Only a list of allowed families without the two IP ones counts. */
static bool forbids_ip_sockets(Exam *exam) {
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        const char *family;
        int allows = 0;
        if (unit_get_value(exam->bus, exam->name, "service", "Service", "RestrictAddressFamilies", "(bas)",
                           &reply, &exam->error) < 0 ||
            sd_bus_message_enter_container(reply, 'r', "bas") < 0 ||
            sd_bus_message_read(reply, "b", &allows) < 0 ||
            sd_bus_message_enter_container(reply, 'a', "s") < 0)
                return false;
        while (sd_bus_message_read(reply, "s", &family) > 0)
                if (after_prefix(family, "AF_INET"))
                        return false;
        return allows;
}

static Force test_families(Exam *exam, const Service *service) {
        if (!forbids_ip_sockets(exam))
                return FORCE_UNSET;
        return strstr(read_text(exam, exam_text(exam, "/proc/%d/status", service->pid)), "\nSeccomp:\t2")
                       ? FORCE_HOLDS
                       : FORCE_IGNORED;
}

static Force test_namespace(Exam *exam, const Service *service) {
        struct stat own, its;
        if (!property_number(exam, SERVICE, "PrivateNetwork", 'b'))
                return FORCE_UNSET;
        bool apart = stat("/proc/self/ns/net", &own) == 0 &&
                     stat(exam_text(exam, "/proc/%d/ns/net", service->pid), &its) == 0 &&
                     own.st_ino != its.st_ino;
        return apart ? FORCE_HOLDS : FORCE_IGNORED;
}

static Force test_filter(const Service *service, enum bpf_attach_type hook) {
        CLEANUP(closep) int fd = open(service->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        union bpf_attr query;
        memset(&query, 0, sizeof(query));
        query.query.target_fd = (uint32_t) fd;
        query.query.attach_type = hook;
        return syscall(SYS_bpf, BPF_PROG_QUERY, &query, sizeof(query)) == 0 && query.query.prog_cnt > 0
                       ? FORCE_HOLDS
                       : FORCE_IGNORED;
}

static Force test_addresses(Exam *exam, const Service *service) {
        return property_strings(exam, SERVICE, "IPAddressDeny", "a(iayu)", NULL) == 0
                       ? FORCE_UNSET
                       : test_filter(service, BPF_CGROUP_INET_EGRESS);
}

static Force test_binding(Exam *exam, const Service *service) {
        return property_strings(exam, SERVICE, "SocketBindDeny", "a(iiqq)", NULL) == 0
                       ? FORCE_UNSET
                       : test_filter(service, BPF_CGROUP_INET4_BIND);
}

static const struct {
        const char *setting;
        Force (*test)(Exam *exam, const Service *service);
        bool seals; /* it alone keeps every port off the host */
} restrictions[] = {
        { "RestrictAddressFamilies=", test_families, true },
        { "PrivateNetwork=", test_namespace, true },
        { "IPAddressDeny=", test_addresses, false },
        { "SocketBindDeny=", test_binding, false },
};

static void check_restrictions(Exam *exam, const Service *service) {
        const char *lists[] = { [FORCE_UNSET] = "", [FORCE_HOLDS] = "", [FORCE_IGNORED] = "" };
        bool sealed = false;
        for (size_t i = 0; i < ELEMENTS(restrictions); i++) {
                Force force = restrictions[i].test(exam, service);
                lists[force] = exam_text(exam, "%s%s%s", lists[force], lists[force][0] ? ", " : "",
                                         restrictions[i].setting);
                sealed = sealed || (force == FORCE_HOLDS && restrictions[i].seals);
        }

        const char *holding = lists[FORCE_HOLDS], *ignored = lists[FORCE_IGNORED];
        const char *fix =
                "if the app need not call out, make the service with --network none; else filter in a firewall";
        if (sealed)
                exam_report(exam, LEVEL_OK, NULL, "no port can appear on the host; in force: %s%s%s", holding,
                            ignored[0] ? "; silently ignored on this host: " : "", ignored);
        else if (ignored[0])
                exam_report(exam, LEVEL_WARNING, fix,
                            "the app can open a port; silently ignored on this host: %s", ignored);
        else if (holding[0])
                exam_report(exam, LEVEL_OK, NULL, "the app has the host's network; in force: %s", holding);
        else
                exam_report(exam, LEVEL_WARNING, fix,
                            "the unit does not restrict the network, so the app can open a port");
}

/* A row is "sl: local_address:port remote_address:port state queues timers retransmits uid timeout inode". */
static void check_ports(Exam *exam, const char *table, const char *pids) {
        enum {
                LOCAL = 1,
                STATE = 3,
                INODE = 9,
        };
        CLEANUP(freep) char *rows = strdup(read_text(exam, table));
        for (char *rest = rows, *row; (row = strsep(&rest, "\n"));) {
                char *columns[INODE + 1], *next = NULL;
                for (int i = 0; i <= INODE; i++)
                        columns[i] = strtok_r(i == 0 ? row : NULL, " ", &next);
                if (!columns[INODE] || !strchr(columns[LOCAL], ':') ||
                    strtol(columns[STATE], NULL, 16) != TCP_LISTEN)
                        continue;

                /* systemd holds the listeners that the unit means to have. */
                uint64_t inode = strtoull(columns[INODE], NULL, 10);
                char *end;
                for (long pid = strtol(pids, &end, 10); pid > 0; pid = strtol(end, &end, 10))
                        if (process_holds_socket((pid_t) pid, inode) && !process_holds_socket(1, inode)) {
                                exam_report(
                                        exam, LEVEL_WARNING,
                                        "let the app take its listener from lull, with Listen=fds or Listen=path",
                                        "process %ld listens on the host's TCP port %ld, past every lock of the socket",
                                        pid, strtol(strchr(columns[LOCAL], ':') + 1, NULL, 16));
                                break;
                        }
        }
}

void check_network(Exam *exam) {
        const char *top = access("/sys/fs/cgroup/cgroup.controllers", F_OK) == 0 ? "/sys/fs/cgroup"
                                                                                 : "/sys/fs/cgroup/unified";
        Service service = {
                .pid = (pid_t) property_number(exam, SERVICE, "MainPID", 'u'),
                .cgroup = exam_text(exam, "%s%s", top, property_text(exam, SERVICE, "ControlGroup")),
        };
        if (service.pid == 0 || exam->probe.status == 0)
                exam_report(exam, LEVEL_SKIPPED, NULL, "needs the service to answer");
        else if (!exam->user && geteuid() != 0)
                exam_report(exam, LEVEL_SKIPPED, NULL, "only root can look into the service");
        else {
                const char *pids = read_text(exam, exam_text(exam, "%s/cgroup.procs", service.cgroup));
                check_restrictions(exam, &service);
                check_ports(exam, "/proc/net/tcp", pids);
                check_ports(exam, "/proc/net/tcp6", pids);
        }
}
