/* Asks the kernel whether the running service has the network restrictions that its unit sets.
 * systemd starts a service all the same when it cannot apply one of them. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/filesystem.h"
#include "cli/doctor/doctor.h"
#include "cli/host/bpf.h"
#include "cli/host/cgroups.h"
#include "cli/host/ports.h"
#include "cli/service/inspect.h"

typedef enum Force {
        FORCE_UNSET,
        FORCE_HOLDS,
        FORCE_IGNORED,
        FORCE_UNCHECKED,
        N_FORCES,
} Force;

typedef struct Service {
        pid_t pid;
        int cgroup;
} Service;

static const char *read_text(Doctor *doctor, const char *path) {
        Buffer text = { 0 };
        Error ignored;
        (void) file_read(path, MIB, &text, &ignored);
        return pool_adopt(&doctor->pool, buffer_steal(&text));
}

/* The kernel tells whether a process has a filter at all, but not what is in it. */
static Force test_families(Doctor *doctor, const Service *service) {
        if (!service_forbids_ip_sockets(doctor->bus, doctor->name))
                return FORCE_UNSET;
        return strstr(read_text(doctor, doctor_text(doctor, "/proc/%d/status", service->pid)),
                      "\nSeccomp:\t2")
                       ? FORCE_UNCHECKED
                       : FORCE_IGNORED;
}

static Force test_namespace(Doctor *doctor, const Service *service) {
        struct stat own, its;
        if (!property_number(doctor, SERVICE, "PrivateNetwork", 'b'))
                return FORCE_UNSET;
        bool apart = stat("/proc/self/ns/net", &own) == 0 &&
                     stat(doctor_text(doctor, "/proc/%d/ns/net", service->pid), &its) == 0 &&
                     own.st_ino != its.st_ino;
        return apart ? FORCE_HOLDS : FORCE_IGNORED;
}

static Force test_filter(const Service *service, const char *name, enum bpf_attach_type hook) {
        return program_is_attached(name, hook, service->cgroup) > 0 ? FORCE_HOLDS : FORCE_IGNORED;
}

static Force test_addresses(Doctor *doctor, const Service *service) {
        return property_strings(doctor, SERVICE, "IPAddressDeny", "a(iayu)", NULL) == 0
                       ? FORCE_UNSET
                       : test_filter(service, "sd_fw_egress", BPF_CGROUP_INET_EGRESS);
}

static Force test_binding(Doctor *doctor, const Service *service) {
        return property_strings(doctor, SERVICE, "SocketBindDeny", "a(iiqq)", NULL) == 0
                       ? FORCE_UNSET
                       : test_filter(service, NULL, BPF_CGROUP_INET4_BIND);
}

static const struct {
        const char *setting;
        Force (*test)(Doctor *doctor, const Service *service);
        bool seals; /* it alone keeps every port off the host */
} restrictions[] = {
        { "RestrictAddressFamilies=", test_families, true },
        { "PrivateNetwork=", test_namespace, true },
        { "IPAddressDeny=", test_addresses, false },
        { "SocketBindDeny=", test_binding, false },
};

static const char *list_settings(Doctor *doctor, const char *title, const char *settings) {
        return settings ? doctor_text(doctor, "; %s: %s", title, settings) : "";
}

static bool only_connects(const Config *config) {
        for (size_t i = 0; config && i < config->n_apps; i++)
                if (config->apps[i].connect.length == 0)
                        return false;
        return config && config->n_apps > 0;
}

static void report_open_network(Doctor *doctor, const char *details) {
        const char *obstacle = ports_find_obstacle(doctor->user);
        if (obstacle)
                doctor_report(
                        doctor, LEVEL_WARNING,
                        "if the app need not call out, `lull set` it to --network none; else filter in a firewall",
                        "the app can open a port to others, because %s%s", obstacle, details);
        else
                doctor_report(
                        doctor, LEVEL_WARNING,
                        doctor_text(doctor,
                                    "`lull set %s` renews the unit; keep its ExecStartPre=", doctor->name),
                        "the app can open a port to others, because the unit does not run `lull close-ports`%s",
                        details);
}

/* Returns whether others are known to reach no port of the service. */
static bool check_restrictions(Doctor *doctor, const Service *service) {
        const char *lists[N_FORCES] = { 0 };
        bool seals[N_FORCES] = { 0 };
        for (size_t i = 0; i < ELEMENTS(restrictions); i++) {
                Force force = restrictions[i].test(doctor, service);
                lists[force] = lists[force]
                                       ? doctor_text(doctor, "%s, %s", lists[force], restrictions[i].setting)
                                       : restrictions[i].setting;
                seals[force] = seals[force] || restrictions[i].seals;
        }

        const char *details =
                doctor_text(doctor, "%s%s%s", list_settings(doctor, "in force", lists[FORCE_HOLDS]),
                            list_settings(doctor, "set, but not checked", lists[FORCE_UNCHECKED]),
                            list_settings(doctor, "silently ignored on this host", lists[FORCE_IGNORED]));
        bool is_filtered = ports_are_closed(service->cgroup);
        if (seals[FORCE_HOLDS])
                doctor_report(doctor, LEVEL_OK, NULL, "no port can appear on the host%s", details);
        else if (seals[FORCE_UNCHECKED])
                doctor_report(doctor, LEVEL_OK, NULL, "the unit forbids IP sockets%s", details);
        else if (only_connects(doctor->config))
                doctor_report(doctor, LEVEL_OK, NULL, "the service runs no app that could open a port%s",
                              details);
        else if (is_filtered)
                doctor_report(
                        doctor, LEVEL_OK, NULL,
                        "the app has the host's network, where a filter keeps all others from its ports%s",
                        details);
        else
                report_open_network(doctor, details);
        return seals[FORCE_HOLDS] || is_filtered;
}

static void check_ports(Doctor *doctor) {
        Ports ports = service_find_ports(&doctor->pool, doctor->bus, doctor->name);
        for (size_t i = 0; i < ports.count; i++)
                doctor_report(
                        doctor, LEVEL_WARNING,
                        "let the app take its listener from lull, with Listen=fds or Listen=path",
                        "process %d listens on the host's TCP port %u, past every lock of the socket: %s can connect",
                        ports.items[i].pid, ports.items[i].number,
                        ports.items[i].on_loopback ? "every local user" : "the whole network");
}

void check_network(Doctor *doctor) {
        CLEANUP(closep) int cgroup = cgroup_open(property_text(doctor, SERVICE, "ControlGroup"));
        Service service = { (pid_t) property_number(doctor, SERVICE, "MainPID", 'u'), cgroup };
        if (service.pid == 0 || doctor->probe.status == 0)
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "needs the service to answer");
        else if (!doctor->user && geteuid() != 0)
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "only root can look into the service");
        else if (!check_restrictions(doctor, &service))
                check_ports(doctor);
        check_reach(doctor);
}
