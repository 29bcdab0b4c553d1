/* Collects findings. */
#include "cli/doctor/exam.h"

PRINTF(3, 0) static void add_finding(Exam *exam, Finding finding, const char *format, va_list arguments) {
        /* The last place is kept for a failure, which decides the verdict. */
        if (exam->n_findings >= FINDINGS_MAX - (finding.level == LEVEL_FAILURE ? 0U : 1U))
                return;
        finding.check = exam->check;
        finding.message = pool_vprintf(&exam->pool, format, arguments);
        exam->findings[exam->n_findings++] = finding;
}

void exam_report(Exam *exam, Level level, const char *fix, const char *format, ...) {
        va_list arguments;
        va_start(arguments, format);
        add_finding(exam, (Finding){ .level = level, .fix = fix }, format, arguments);
        va_end(arguments);
}

void exam_suspect(Exam *exam, const char *fix, const char *format, ...) {
        va_list arguments;
        va_start(arguments, format);
        add_finding(exam, (Finding){ .level = LEVEL_WARNING, .fix = fix, .suspect = true }, format,
                    arguments);
        va_end(arguments);
}

void exam_blame_suspects(Exam *exam) {
        for (size_t i = 0; i < exam->n_findings; i++)
                if (exam->findings[i].suspect)
                        exam->findings[i].level = LEVEL_FAILURE;
}

const char *exam_text(Exam *exam, const char *format, ...) {
        va_list arguments;
        va_start(arguments, format);
        const char *text = pool_vprintf(&exam->pool, format, arguments);
        va_end(arguments);
        return text;
}

const char *exam_quote(Exam *exam, const char *word) {
        return pool_shell_word(&exam->pool, word);
}

bool exam_has_spoken(const Exam *exam) {
        return exam->n_findings > 0 && streq(exam->findings[exam->n_findings - 1].check, exam->check);
}

const Finding *exam_first_failure(const Exam *exam) {
        for (size_t i = 0; i < exam->n_findings; i++)
                if (exam->findings[i].level == LEVEL_FAILURE)
                        return &exam->findings[i];
        return NULL;
}

const char *exam_suggest_restart(Exam *exam, const char *suffix) {
        return exam_text(exam, "%s restart %s.%s", exam->systemctl, exam->name, suffix);
}

const char *exam_suggest_edit(Exam *exam, const char *suffix, const char *section, const char *lines) {
        return exam_text(exam, "set %s in [%s] with `%s edit %s.%s`, then `%s`", lines, section,
                         exam->systemctl, exam->name, suffix, exam_suggest_restart(exam, suffix));
}

void exam_release(Exam *exam) {
        probe_release(&exam->probe);
        config_unref(exam->config);
        sd_bus_flush_close_unref(exam->bus);
        pool_release(&exam->pool);
}
