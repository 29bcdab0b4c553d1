/* Connects as the client, sees who listens, and makes a real request. */
#include "cli/common/terminal.h"
#include "cli/doctor/checks.h"
#include "cli/host/procfs.h"
#include "cli/service/recall.h"

/* A listener carries the process that made it. */
static bool find_usurper(Exam *exam, ProcessInfo *process) {
        struct ucred maker;
        return exam_has_socket_file(exam) &&
               getsockopt(exam->probe.fd, SOL_SOCKET, SO_PEERCRED, &maker, &(socklen_t){ sizeof(maker) }) ==
                       0 &&
               maker.pid > 1 && (uint64_t) maker.pid != property_number(exam, SERVICE, "MainPID", 'u') &&
               process_read(maker.pid, process) >= 0 && !streq(process->name, "systemd");
}

static void report_refusal(Exam *exam, int code) {
        if (code == -ECONNREFUSED)
                exam_report(exam, LEVEL_FAILURE, exam_suggest_restart(exam, "socket"),
                            "the socket %s is stale: the file is there, but nothing listens behind it",
                            exam->socket);
        else if (code == -EAGAIN)
                exam_report(exam, LEVEL_FAILURE,
                            exam_text(exam, "see what holds the service up with `%s status %s.service`",
                                      exam->systemctl, exam->name),
                            "the socket's backlog is full, because nobody accepts");
        else
                exam_report(exam, LEVEL_FAILURE, NULL, "%s cannot connect to %s: %s", exam->client.name,
                            exam->socket, strerror(-code));
}

void check_listener(Exam *exam) {
        ServiceProbe *probe = &exam->probe;
        ProcessInfo usurper;
        Error error;
        if (exam_first_failure(exam)) {
                exam_report(exam, LEVEL_SKIPPED, NULL, "waits for the fix above");
                return;
        }
        if (address_parse(exam->socket, &probe->address, &error) < 0) {
                exam_report(exam, LEVEL_FAILURE, NULL, "%s", error.text);
                return;
        }

        int r = probe_connect(probe, &exam->client);
        if (r == -EPERM && geteuid() != 0)
                exam_report(exam, LEVEL_SKIPPED, NULL, "only root can connect as %s", exam->client.name);
        else if (r < 0)
                report_refusal(exam, r);
        else if (find_usurper(exam, &usurper))
                exam_report(
                        exam, LEVEL_FAILURE,
                        exam_text(exam, "stop that process, then `%s`", exam_suggest_restart(exam, "socket")),
                        "%s (pid %d) has replaced the socket %s with its own", usurper.name, usurper.pid,
                        exam->socket);
        else {
                exam_report(exam, LEVEL_OK, NULL, "%s is connected to the listener of %s.socket",
                            exam->client.name, exam->name);
                return;
        }
        probe_release(probe);
}

static const RouteConfig *find_top_route(const Exam *exam) {
        return exam->config ? config_find_route(exam->config, "/") : NULL;
}

/* What a reload would ask for: the ReadyPath= of the app at the top, if there is one. */
static const char *choose_path(const Exam *exam) {
        const RouteConfig *route = find_top_route(exam);
        return route && route->app && route->app->ready_path ? route->app->ready_path : "/";
}

void check_request(Exam *exam) {
        ServiceProbe *probe = &exam->probe;
        const char *path = choose_path(exam);
        const RouteConfig *route = find_top_route(exam);
        const char *journal =
                exam_text(exam, "journalctl%s -u %s.service", exam->user ? " --user" : "", exam->name);
        probe->host = recall_host(&exam->pool, exam->name, exam->user);
        probe->folder = route && route->app ? route->app->working_directory : NULL;
        Error error;
        if (probe->fd < 0)
                exam_report(exam, LEVEL_SKIPPED, NULL, "needs a connection");
        else if (probe_ask(probe, path, &error) < 0) {
                exam_blame_suspects(exam);
                exam_report(exam, LEVEL_FAILURE, exam_text(exam, "correct that; `%s` has the rest", journal),
                            "%s", error.text);
        } else if (probe->status == 403 && route && !route->app) /* an app may mean it */
                exam_report(exam, LEVEL_WARNING,
                            exam_text(exam, "let the service read the page; `%s` names its Root=", journal),
                            "GET %s was answered 403", path);
        else
                exam_report(exam, LEVEL_OK, NULL, "GET %s was answered %d in %s", path, probe->status,
                            describe_span(probe->took).text);
}
