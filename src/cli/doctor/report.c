/* Shows the findings to a person, or as JSON. */
#include "base/json.h"
#include "cli/common/terminal.h"
#include "cli/doctor/exam.h"

enum {
        LEVEL_WIDTH = 5,
        CHECK_WIDTH = 10,
        MARGIN = LEVEL_WIDTH + CHECK_WIDTH,
};

static const struct {
        const char *name, *mark;
        Style style;
} levels[] = {
        [LEVEL_OK] = { "ok", "ok", STYLE_GREEN },
        [LEVEL_SKIPPED] = { "skipped", "-", STYLE_DIM },
        [LEVEL_WARNING] = { "warning", "warn", STYLE_YELLOW },
        [LEVEL_FAILURE] = { "failure", "FAIL", STYLE_RED },
};

static void print_finding(const Finding *finding) {
        (void) printf("%s%-*s%s%-*s", style(stdout, levels[finding->level].style), LEVEL_WIDTH,
                      levels[finding->level].mark, style(stdout, STYLE_PLAIN), CHECK_WIDTH, finding->check);
        print_lines(stdout, MARGIN + 2, finding->message);
        if (finding->fix) {
                (void) printf("%*s%sfix:%s ", MARGIN, "", style(stdout, STYLE_BOLD),
                              style(stdout, STYLE_PLAIN));
                print_lines(stdout, MARGIN, finding->fix);
        }
}

void exam_print(const Exam *exam) {
        const Finding *failure = exam_first_failure(exam);
        for (const Finding *finding = exam->findings; finding < exam->findings + exam->n_findings; finding++)
                /* After a failure, most of what is skipped only waits for its fix. */
                if (finding->level != LEVEL_SKIPPED || !failure)
                        print_finding(finding);

        const char *client = exam->client.name ? exam->client.name : "a proxy";
        (void) printf("\n%s", style(stdout, STYLE_BOLD));
        if (failure)
                (void) printf("%s does not serve %s. Start with the finding on \"%s\".", exam->name, client,
                              failure->check);
        else if (exam->probe.status == 0)
                (void) printf("Nothing is wrong as far as you can see. As root, this makes a request as %s.",
                              client);
        else
                (void) printf("%s serves %s at %s.", exam->name, client, exam->socket);
        (void) printf("%s\n", style(stdout, STYLE_PLAIN));
}

void exam_write_json(const Exam *exam, Buffer *out) {
        Json json = { .out = out };
        json_begin_object(&json, NULL);
        json_string(&json, "name", exam->name);
        json_string(&json, "as", exam->client.name);
        json_string(&json, "socket", exam->socket);
        json_boolean(&json, "healthy", !exam_first_failure(exam));
        json_begin_array(&json, "findings");
        for (const Finding *finding = exam->findings; finding < exam->findings + exam->n_findings;
             finding++) {
                json_begin_object(&json, NULL);
                json_string(&json, "check", finding->check);
                json_string(&json, "level", levels[finding->level].name);
                json_string(&json, "message", finding->message);
                json_string(&json, "fix", finding->fix);
                json_end_object(&json);
        }
        json_end_array(&json);
        json_end_object(&json);
        buffer_append_char(out, '\n');
}
