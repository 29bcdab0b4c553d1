/* Checks SELinux's labels, asks the loaded policy whether the proxy gets through, and finds recent denials.
 */
#include <fcntl.h>
#include <limits.h>
#include <sys/xattr.h>
#include <time.h>

#include "cli/common/stream.h"
#include "cli/common/terminal.h"
#include "cli/doctor/doctor.h"
#include "cli/host/selinux.h"
#include "cli/systemd/journal.h"
#include "cli/templates.h"

#define SELINUX_FS "/sys/fs/selinux"
#define CONTEXT_MAX 1024
#define USUAL_PROXY_CONTEXT "system_u:system_r:httpd_t:s0"

#define AUDIT_LOG "/var/log/audit/audit.log"
#define AUDIT_TAIL_SIZE ((long) MIB)
#define DENIAL "avc:  denied"
#define RECENT (600 * SECOND)

/* "" if the file cannot be read. */
static const char *read_line(Doctor *doctor, const char *path) {
        char line[CONTEXT_MAX] = "";
        CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
        return read(fd, line, sizeof(line) - 1) > 0
                       ? doctor_text(doctor, "%.*s", (int) strcspn(line, "\n"), line)
                       : "";
}

static const char *file_context(Doctor *doctor, const char *path) {
        char context[CONTEXT_MAX] = "";
        return getxattr(path, "security.selinux", context, sizeof(context) - 1) > 0
                       ? doctor_text(doctor, "%s", context)
                       : "";
}

static const char *listener_context(Doctor *doctor) {
        char context[CONTEXT_MAX] = "";
        socklen_t size = sizeof(context) - 1;
        return getsockopt(doctor->probe.fd, SOL_SOCKET, SO_PEERSEC, context, &size) == 0
                       ? doctor_text(doctor, "%s", context)
                       : "";
}

/* A context is user:role:type:level. */
static const char *type_of(Doctor *doctor, const char *context) {
        for (int i = 0; i < 2 && strchr(context, ':'); i++)
                context = strchr(context, ':') + 1;
        return doctor_text(doctor, "%.*s", (int) strcspn(context, ":"), context);
}

/* True only if the kernel says no. It takes "source target class" and answers with the allowed bits first. */
static bool policy_denies(Doctor *doctor, const char *source, const char *target, const char *class,
                          const char *permission) {
        const char *index = read_line(doctor, doctor_text(doctor, SELINUX_FS "/class/%s/index", class));
        long bit = strtol(
                read_line(doctor, doctor_text(doctor, SELINUX_FS "/class/%s/perms/%s", class, permission)),
                NULL, 10);
        const char *question = doctor_text(doctor, "%s %s %s", source, target, index);

        char answer[CONTEXT_MAX] = "";
        CLEANUP(closep) int fd = open(SELINUX_FS "/access", O_RDWR | O_CLOEXEC);
        if (bit < 1 || bit > (long) sizeof(uint32_t) * CHAR_BIT ||
            write(fd, question, strlen(question)) < 0 || read(fd, answer, sizeof(answer) - 1) <= 0)
                return false;
        return !(strtoul(answer, NULL, 16) & (1UL << (bit - 1)));
}

typedef struct Labels {
        const char *module;
        const char *proxy; /* its context */
        Level denied;      /* what a denial means in the present mode */
} Labels;

static const char *suggest_loading(Doctor *doctor, const Labels *labels) {
        return doctor_text(doctor, SELINUX_LOADER " --install %s && %s", labels->module,
                           doctor_suggest_restart(doctor, "socket"));
}

static void check_public_file(Doctor *doctor, const Labels *labels, const char *path, const char *class,
                              const char *permission) {
        const char *context = file_context(doctor, path), *type = type_of(doctor, context);
        const char *wanted = doctor_text(doctor, "%s_runtime_t", labels->module),
                   *domain = type_of(doctor, labels->proxy);
        if (context[0] == '\0' || doctor_has_reported(doctor))
                return;

        bool denied = policy_denies(doctor, labels->proxy, context, class, permission);
        if (!streq(type, wanted))
                doctor_report(doctor, denied ? labels->denied : LEVEL_WARNING,
                              doctor_text(doctor, "restorecon -RF %s", doctor_quote(doctor, path)),
                              "%s is labelled %s instead of %s%s", path, type, wanted,
                              denied ? doctor_text(doctor, ", which keeps %s out", domain) : "");
        else if (denied)
                doctor_report(
                        doctor, labels->denied,
                        doctor_text(doctor, "load a module with the one rule lull_stream_connect(%s, %s)",
                                    domain, labels->module),
                        "the policy does not let %s, the proxy's domain, %s %s", domain, permission, path);
}

static void check_private_file(Doctor *doctor, const Labels *labels, const char *path, const char *class,
                               const char *permission) {
        const char *domain = doctor_text(doctor, "system_u:system_r:%s_t:s0", labels->module);
        const char *context = path ? file_context(doctor, path) : "";
        if (context[0] == '\0' || doctor_has_reported(doctor) ||
            !policy_denies(doctor, domain, context, class, permission))
                return;

        /* restorecon does not follow a link such as `current`. */
        const char *real = doctor_quote(doctor, pool_real_path(&doctor->pool, path));
        doctor_report(doctor, labels->denied,
                      doctor_text(doctor,
                                  "restorecon -RF %s  # a folder that `lull new` was not given needs "
                                  "`semanage fcontext -a -t %s_content_t` first",
                                  real, labels->module),
                      "%s is labelled %s, which %s_t may not %s", path, type_of(doctor, context),
                      labels->module, permission);
}

static void check_service_files(Doctor *doctor, const Labels *labels) {
        check_private_file(doctor, labels, doctor->config_path, "file", "read");
        for (size_t i = 0; doctor->config && i < doctor->config->n_routes; i++)
                check_private_file(doctor, labels, doctor->config->routes[i].root, "dir", "read");
        for (size_t i = 0; doctor->config && i < doctor->config->n_apps; i++)
                check_private_file(doctor, labels, doctor->config->apps[i].working_directory, "dir", "read");
}

static void check_domain(Doctor *doctor, const Labels *labels) {
        const char *context = listener_context(doctor), *wanted = doctor_text(doctor, "%s_t", labels->module);
        if (context[0] == '\0' || doctor_has_reported(doctor) || streq(type_of(doctor, context), wanted))
                return;
        bool denied = policy_denies(doctor, labels->proxy, context, "unix_stream_socket", "connectto");
        doctor_report(doctor, denied ? labels->denied : LEVEL_WARNING,
                      doctor_text(doctor,
                                  "see that %s.service has SELinuxContext=system_u:system_r:%s:s0, then `%s`",
                                  doctor->name, wanted, doctor_suggest_restart(doctor, "socket")),
                      "the listener is labelled %s instead of %s", type_of(doctor, context), wanted);
}

void check_labels(Doctor *doctor) {
        if (!selinux_enabled(NULL) || doctor->user) {
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "%s",
                              doctor->user ? "a user's service has no domain of its own" : "SELinux is off");
                return;
        }

        SelinuxModule module = selinux_module(doctor->name);
        bool enforcing = streq(read_line(doctor, SELINUX_FS "/enforce"), "1");
        const char *proxy =
                read_line(doctor, doctor_text(doctor, "/proc/%d/attr/current", doctor->proxy_pid));
        const Labels labels = {
                .module = module.name,
                .proxy = proxy[0] ? proxy : USUAL_PROXY_CONTEXT,
                .denied = enforcing ? LEVEL_FAILURE : LEVEL_WARNING,
        };
        if (access(doctor_text(doctor, SELINUX_FS "/booleans/%s_bind_tcp", module.name), F_OK) < 0 &&
            errno == ENOENT) {
                doctor_report(doctor, labels.denied, suggest_loading(doctor, &labels),
                              "the SELinux module %s is not loaded", module.name);
                return;
        }

        if (doctor_has_socket_file(doctor)) {
                check_public_file(doctor, &labels, pool_parent(&doctor->pool, doctor->socket), "dir",
                                  "search");
                check_public_file(doctor, &labels, doctor->socket, "sock_file", "write");
        }
        check_domain(doctor, &labels);
        check_service_files(doctor, &labels);
        if (!doctor_has_reported(doctor))
                doctor_report(doctor, LEVEL_OK, NULL, "the labels are those of %s, and %s may connect (%s)",
                              module.name, type_of(doctor, labels.proxy),
                              enforcing ? "enforcing" : "permissive");
}

/* Gives the last one. A record starts "type=AVC msg=audit(SECONDS.MILLISECONDS:SERIAL)". */
static const char *search_audit_log(Doctor *doctor, const char *text) {
        CLEANUP(fclosep) FILE *log = fopen(AUDIT_LOG, "re");
        const char *found = "";
        if (log)
                (void) fseek(log, -AUDIT_TAIL_SIZE, SEEK_END);
        for (char line[4 * KIB]; log && fgets(line, sizeof(line), log);) {
                const char *stamp = after_prefix(line, "type=AVC msg=audit(");
                if (stamp && strstr(line, DENIAL) && strstr(line, text) &&
                    strtoll(stamp, NULL, 10) + (long long) (RECENT / SECOND) >= time(NULL))
                        found = doctor_text(doctor, "\n%.*s", (int) strcspn(strstr(line, DENIAL), "\n\x1d"),
                                            strstr(line, DENIAL));
        }
        return found;
}

static const char *search(Doctor *doctor, const char *text) {
        const char *lines = journal_kernel_tail(&doctor->pool, DENIAL, text, journal_ago(RECENT));
        return lines[0] ? lines : search_audit_log(doctor, text);
}

void check_denials(Doctor *doctor) {
        if (!selinux_enabled(NULL) || geteuid() != 0) {
                doctor_report(doctor, LEVEL_SKIPPED, NULL, "%s",
                              selinux_enabled(NULL) ? "only root can read them" : "SELinux is off");
                return;
        }

        /* The domain, the socket's type, and the names under which a mislabelled socket would appear. */
        SelinuxModule module = selinux_module(doctor->name);
        const char *texts[] = {
                doctor_text(doctor, ":%s_t:", module.name),
                doctor_text(doctor, ":%s_runtime_t:", module.name),
                doctor_text(doctor, "name=\"%s.sock\"", doctor->name),
                doctor_text(doctor, "name=\"%s\"", doctor->name),
                doctor_text(doctor, "path=\"%s\"", doctor->socket),
        };
        const char *lines = "";
        for (size_t i = 0; i < ELEMENTS(texts) && lines[0] == '\0'; i++)
                lines = search(doctor, texts[i]);

        if (lines[0] == '\0')
                doctor_report(doctor, LEVEL_OK, NULL, "none in the last %s", describe_span(RECENT).text);
        else
                doctor_report(
                        doctor, LEVEL_WARNING,
                        doctor_text(
                                doctor,
                                "if the access is meant, correct the file's label or set one of the booleans %s_bind_tcp, _connect_tcp and _execmem",
                                module.name),
                        "SELinux denied this in the last %s%s", describe_span(RECENT).text, lines);
}
