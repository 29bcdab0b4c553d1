/* lull drill: shows whether a server loses requests when it restarts, reloads or exits for idleness. */
#include <fcntl.h>

#include "cli/common/terminal.h"
#include "cli/drill/cycles.h"
#include "cli/drill/output.h"
#include "cli/verbs.h"

static int save_page(const Verdict *verdict, int fd) {
        CLEANUP(buffer_release) Buffer page = { 0 };
        page_write(verdict, &page);
        while (buffer_error(&page) == 0 && buffer_size(&page) > 0) {
                ssize_t written = write(fd, buffer_data(&page), buffer_size(&page));
                if (written < 0)
                        return negative_errno();
                buffer_consume(&page, (size_t) written);
        }
        return buffer_error(&page);
}

static int print_verdict(const Verdict *verdict) {
        int status = verdict->grade == GRADE_PASSED ? EXIT_SUCCESS : EXIT_FAILURE;
        if (verdict->options->json) {
                CLEANUP(buffer_release) Buffer text = { 0 };
                json_report_write(verdict, &text);
                status |= print_buffer(&text);
        } else if (verdict->record->n_cycles > 0)
                summary_print(verdict);

        (void) fflush(stdout);
        for (size_t i = 0; i < verdict->n_reasons; i++)
                report_failure("%s", verdict->reasons[i]);
        return status;
}

int verb_drill(int argc, char **argv) {
        DrillOptions options;
        int status;
        if (!drill_options_parse(&options, argc, argv, &status))
                return status;

        /* Opened first, so that a mistyped path does not cost a whole drill. */
        CLEANUP(closep) int page = -1;
        if (options.report &&
            (page = open(options.report, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) < 0)
                return report_failure("cannot write the report %s: %m", options.report);
        CLEANUP(record_freep) Record *record = record_new(options.cycles);
        if (!record)
                return report_failure("out of memory");

        cycles_run(&options, record);
        Verdict verdict;
        verdict_reach(&verdict, &options, record);

        int r = page >= 0 ? save_page(&verdict, page) : 0;
        status = print_verdict(&verdict);
        return r < 0 ? report_failure("cannot write the report %s: %s", options.report, strerror(-r))
                     : status;
}
