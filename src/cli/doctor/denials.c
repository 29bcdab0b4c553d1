/* Finds recent SELinux denials that concern the service, in the journal or in auditd's log. */
#include <time.h>

#include "cli/common/stream.h"
#include "cli/common/terminal.h"
#include "cli/doctor/checks.h"
#include "cli/host/selinux.h"
#include "cli/systemd/journal.h"

#define AUDIT_LOG "/var/log/audit/audit.log"
#define AUDIT_TAIL_SIZE ((long) MIB)
#define DENIAL "avc:  denied"
#define RECENT (600 * SECOND)

/* Gives the last one. A record starts "type=AVC msg=audit(SECONDS.MILLISECONDS:SERIAL)". */
static const char *search_audit_log(Exam *exam, const char *text) {
        CLEANUP(fclosep) FILE *log = fopen(AUDIT_LOG, "re");
        const char *found = "";
        if (log)
                (void) fseek(log, -AUDIT_TAIL_SIZE, SEEK_END);
        for (char line[4 * KIB]; log && fgets(line, sizeof(line), log);) {
                const char *stamp = after_prefix(line, "type=AVC msg=audit(");
                if (stamp && strstr(line, DENIAL) && strstr(line, text) &&
                    strtoll(stamp, NULL, 10) + (long long) (RECENT / SECOND) >= time(NULL))
                        found = exam_text(exam, "\n%.*s", (int) strcspn(strstr(line, DENIAL), "\n\x1d"),
                                          strstr(line, DENIAL));
        }
        return found;
}

static const char *search(Exam *exam, const char *text) {
        const char *lines = journal_kernel_tail(&exam->pool, DENIAL, text, RECENT);
        return lines[0] ? lines : search_audit_log(exam, text);
}

void check_denials(Exam *exam) {
        if (!selinux_enabled(NULL) || geteuid() != 0) {
                exam_report(exam, LEVEL_SKIPPED, NULL, "%s",
                            selinux_enabled(NULL) ? "only root can read them" : "SELinux is off");
                return;
        }

        /* The domain, the socket's type, and the names under which a mislabelled socket would appear. */
        SelinuxModule module = selinux_module(exam->name);
        const char *texts[] = {
                exam_text(exam, ":%s_t:", module.name),
                exam_text(exam, ":%s_runtime_t:", module.name),
                exam_text(exam, "name=\"%s.sock\"", exam->name),
                exam_text(exam, "name=\"%s\"", exam->name),
                exam_text(exam, "path=\"%s\"", exam->socket),
        };
        const char *lines = "";
        for (size_t i = 0; i < ELEMENTS(texts) && lines[0] == '\0'; i++)
                lines = search(exam, texts[i]);

        if (lines[0] == '\0')
                exam_report(exam, LEVEL_OK, NULL, "none in the last %s", describe_span(RECENT).text);
        else
                exam_report(
                        exam, LEVEL_WARNING,
                        exam_text(
                                exam,
                                "if the access is meant, correct the file's label or set one of the booleans %s_bind_tcp, _connect_tcp and _execmem",
                                module.name),
                        "SELinux denied this in the last %s%s", describe_span(RECENT).text, lines);
}
