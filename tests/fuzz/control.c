/* Control messages. What is parsed packs to the same again, and any status fits an answer. */
#include "proto/control.h"

#include "fuzz.h"

static void check_request(Slice input) {
        ControlRequest request;
        if (control_request_parse(input.data, input.size, &request) < 0)
                return;
        if (control_request_has_folder(request)) {
                Slice text = slice_of(control_request_text(request));
                INVARIANT(same_bytes(slice_take(&input, text.size), text) && input.data[0] == '/');
                return;
        }
        if (request == CONTROL_WAKE) {
                Slice text = slice_of(control_request_text(request));
                INVARIANT(same_bytes(slice_take(&input, text.size), text) && input.size > 0);
                return;
        }
        INVARIANT(same_bytes(take_until(&input, "\n"), slice_of(control_request_text(request))));
        INVARIANT(input.size == 0);
}

/* Packing may shorten strings, but only once. */
static void check_packing(const Status *status, Status *parsed) {
        CLEANUP(buffer_release) Buffer packed = { 0 };
        CLEANUP(buffer_release) Buffer again = { 0 };
        status_pack(status, &packed);
        INVARIANT(buffer_size(&packed) + strlen("ok\n") <= CONTROL_MESSAGE_MAX);
        INVARIANT(status_parse(buffer_data(&packed), parsed) == 0);
        INVARIANT(parsed->n_apps == MIN(status->n_apps, STATUS_APPS_MAX));
        INVARIANT(parsed->pid == status->pid && parsed->requests == status->requests);
        status_pack(parsed, &again);
        INVARIANT(same_bytes(contents(&packed), contents(&again)));
}

static void check_answer(Slice input) {
        CLEANUP(buffer_release) Buffer message = { 0 };
        CLEANUP(buffer_release) Buffer again = { 0 };
        buffer_append(&message, input.data, input.size);
        ControlVerdict verdict;
        const char *text;
        if (control_answer_parse(&message, &verdict, &text) < 0)
                return;
        control_answer_pack(verdict, text, &again);
        INVARIANT(same_bytes(contents(&again), input));

        CLEANUP(status_release) Status status = { 0 };
        CLEANUP(status_release) Status parsed = { 0 };
        if (status_parse(text, &status) == 0)
                check_packing(&status, &parsed);
        else
                INVARIANT(!status.storage && !status.apps);
}

/* An app chooses its last words, and they must not become keys. */
static void check_foreign_text(Slice input) {
        CLEANUP(freep) char *text = copy_text(input);
        AppStatus app = { .name = text, .state = text, .awake_because = text, .last_error = text };
        CLEANUP(status_release) Status parsed = { 0 };
        check_packing(&(Status){ .state = "serving", .last_error = text, .apps = &app, .n_apps = 1 },
                      &parsed);
        INVARIANT(streq(parsed.state, "serving"));
        INVARIANT(strlen(text) > KIB || streq(parsed.apps[0].last_error, text));
}

void fuzz(Slice input) {
        check_request(input);
        check_answer(input);
        check_foreign_text(input);
}
