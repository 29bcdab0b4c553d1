/* Checks SELinux's labels, and asks the loaded policy whether the proxy's domain gets through. */
#include <fcntl.h>
#include <limits.h>
#include <sys/xattr.h>

#include "cli/doctor/checks.h"
#include "cli/host/selinux.h"
#include "cli/templates.h"

#define SELINUX_FS "/sys/fs/selinux"
#define CONTEXT_MAX 1024
#define USUAL_PROXY_CONTEXT "system_u:system_r:httpd_t:s0"

/* "" if the file cannot be read. */
static const char *read_line(Exam *exam, const char *path) {
        char line[CONTEXT_MAX] = "";
        CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
        return read(fd, line, sizeof(line) - 1) > 0 ? exam_text(exam, "%.*s", (int) strcspn(line, "\n"), line)
                                                    : "";
}

static const char *file_context(Exam *exam, const char *path) {
        char context[CONTEXT_MAX] = "";
        return getxattr(path, "security.selinux", context, sizeof(context) - 1) > 0
                       ? exam_text(exam, "%s", context)
                       : "";
}

static const char *listener_context(Exam *exam) {
        char context[CONTEXT_MAX] = "";
        socklen_t size = sizeof(context) - 1;
        return getsockopt(exam->probe.fd, SOL_SOCKET, SO_PEERSEC, context, &size) == 0
                       ? exam_text(exam, "%s", context)
                       : "";
}

/* A context is user:role:type:level. */
static const char *type_of(Exam *exam, const char *context) {
        for (int i = 0; i < 2 && strchr(context, ':'); i++)
                context = strchr(context, ':') + 1;
        return exam_text(exam, "%.*s", (int) strcspn(context, ":"), context);
}

/* True only if the kernel says no. It takes "source target class" and answers with the allowed bits first. */
static bool policy_denies(Exam *exam, const char *source, const char *target, const char *class,
                          const char *permission) {
        const char *index = read_line(exam, exam_text(exam, SELINUX_FS "/class/%s/index", class));
        long bit =
                strtol(read_line(exam, exam_text(exam, SELINUX_FS "/class/%s/perms/%s", class, permission)),
                       NULL, 10);
        const char *question = exam_text(exam, "%s %s %s", source, target, index);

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

static const char *suggest_loading(Exam *exam, const Labels *labels) {
        return exam_text(exam, SELINUX_LOADER " --install %s && %s", labels->module,
                         exam_suggest_restart(exam, "socket"));
}

static void check_public_file(Exam *exam, const Labels *labels, const char *path, const char *class,
                              const char *permission) {
        const char *context = file_context(exam, path), *type = type_of(exam, context);
        const char *wanted = exam_text(exam, "%s_runtime_t", labels->module),
                   *domain = type_of(exam, labels->proxy);
        if (context[0] == '\0' || exam_has_spoken(exam))
                return;

        bool denied = policy_denies(exam, labels->proxy, context, class, permission);
        if (!streq(type, wanted))
                exam_report(exam, denied ? labels->denied : LEVEL_WARNING,
                            exam_text(exam, "restorecon -RF %s", exam_quote(exam, path)),
                            "%s is labelled %s instead of %s%s", path, type, wanted,
                            denied ? exam_text(exam, ", which keeps %s out", domain) : "");
        else if (denied)
                exam_report(exam, labels->denied,
                            exam_text(exam, "load a module with the one rule lull_stream_connect(%s, %s)",
                                      domain, labels->module),
                            "the policy does not let %s, the proxy's domain, %s %s", domain, permission,
                            path);
}

static void check_private_file(Exam *exam, const Labels *labels, const char *path, const char *class,
                               const char *permission) {
        const char *domain = exam_text(exam, "system_u:system_r:%s_t:s0", labels->module);
        const char *context = path ? file_context(exam, path) : "";
        if (context[0] == '\0' || exam_has_spoken(exam) ||
            !policy_denies(exam, domain, context, class, permission))
                return;

        /* restorecon does not follow a link such as `current`. */
        const char *real = exam_quote(exam, pool_real_path(&exam->pool, path));
        exam_report(exam, labels->denied,
                    exam_text(exam,
                              "restorecon -RF %s  # a folder that `lull new` was not given needs "
                              "`semanage fcontext -a -t %s_content_t` first",
                              real, labels->module),
                    "%s is labelled %s, which %s_t may not %s", path, type_of(exam, context), labels->module,
                    permission);
}

static void check_service_files(Exam *exam, const Labels *labels) {
        check_private_file(exam, labels, exam->config_path, "file", "read");
        for (size_t i = 0; exam->config && i < exam->config->n_routes; i++)
                check_private_file(exam, labels, exam->config->routes[i].root, "dir", "read");
        for (size_t i = 0; exam->config && i < exam->config->n_apps; i++)
                check_private_file(exam, labels, exam->config->apps[i].working_directory, "dir", "read");
}

static void check_domain(Exam *exam, const Labels *labels) {
        const char *context = listener_context(exam), *wanted = exam_text(exam, "%s_t", labels->module);
        if (context[0] == '\0' || exam_has_spoken(exam) || streq(type_of(exam, context), wanted))
                return;
        bool denied = policy_denies(exam, labels->proxy, context, "unix_stream_socket", "connectto");
        exam_report(exam, denied ? labels->denied : LEVEL_WARNING,
                    exam_text(exam,
                              "see that %s.service has SELinuxContext=system_u:system_r:%s:s0, then `%s`",
                              exam->name, wanted, exam_suggest_restart(exam, "socket")),
                    "the listener is labelled %s instead of %s", type_of(exam, context), wanted);
}

void check_labels(Exam *exam) {
        if (!selinux_enabled(NULL) || exam->user) {
                exam_report(exam, LEVEL_SKIPPED, NULL, "%s",
                            exam->user ? "a user's service has no domain of its own" : "SELinux is off");
                return;
        }

        SelinuxModule module = selinux_module(exam->name);
        bool enforcing = streq(read_line(exam, SELINUX_FS "/enforce"), "1");
        const char *proxy = read_line(exam, exam_text(exam, "/proc/%d/attr/current", exam->proxy_pid));
        const Labels labels = {
                .module = module.name,
                .proxy = proxy[0] ? proxy : USUAL_PROXY_CONTEXT,
                .denied = enforcing ? LEVEL_FAILURE : LEVEL_WARNING,
        };
        if (access(exam_text(exam, SELINUX_FS "/booleans/%s_bind_tcp", module.name), F_OK) < 0 &&
            errno == ENOENT) {
                exam_report(exam, labels.denied, suggest_loading(exam, &labels),
                            "the SELinux module %s is not loaded", module.name);
                return;
        }

        if (exam_has_socket_file(exam)) {
                check_public_file(exam, &labels, pool_parent(&exam->pool, exam->socket), "dir", "search");
                check_public_file(exam, &labels, exam->socket, "sock_file", "write");
        }
        check_domain(exam, &labels);
        check_service_files(exam, &labels);
        if (!exam_has_spoken(exam))
                exam_report(exam, LEVEL_OK, NULL, "the labels are those of %s, and %s may connect (%s)",
                            module.name, type_of(exam, labels.proxy), enforcing ? "enforcing" : "permissive");
}
