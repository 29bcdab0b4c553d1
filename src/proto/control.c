/* Requests and answers on the control socket. */
#include "proto/control.h"

static const char *const request_texts[] = {
        [CONTROL_STATUS] = "status",
        [CONTROL_RELOAD] = "reload",
        [CONTROL_RELOAD_KEEP_APPS] = "reload keep-apps",
        [CONTROL_PAUSE] = "pause",
        [CONTROL_RESUME] = "resume",
        [CONTROL_STANDSTILL] = "standstill",
        [CONTROL_WAKE] = "wake ",
        [CONTROL_DEPLOY] = "deploy ",
        [CONTROL_ROLLBACK] = "rollback ",
};

static const char *const verdict_lines[] = {
        [CONTROL_OK] = "ok\n",     [CONTROL_FAILED] = "failed\n", [CONTROL_STOPPING] = "stopping\n",
        [CONTROL_STEP] = "step\n", [CONTROL_PROVED] = "proved\n", [CONTROL_FLAWED] = "flawed\n",
};

const char *control_request_text(ControlRequest request) {
        return request_texts[request];
}

int control_request_parse(const char *data, size_t size, ControlRequest *request) {
        /* A person who types into socat ends the line. */
        if (size > 0 && data[size - 1] == '\n')
                size--;

        for (ControlRequest each = 0; each < ELEMENTS(request_texts); each++) {
                size_t length = strlen(request_texts[each]);
                bool fits = size == length;
                if (control_request_has_folder(each))
                        fits = size > length && data[length] == '/';
                else if (each == CONTROL_WAKE)
                        fits = size > length;
                if (fits && memcmp(data, request_texts[each], length) == 0) {
                        *request = each;
                        return 0;
                }
        }
        return -EBADMSG;
}

void control_answer_pack(ControlVerdict verdict, const char *text, Buffer *message) {
        const char *line = verdict_lines[verdict];
        buffer_append_text(message, line);
        if (text)
                buffer_append(message, text, strnlen(text, CONTROL_MESSAGE_MAX - strlen(line)));
}

int control_answer_parse(const Buffer *message, ControlVerdict *verdict, const char **text) {
        if (strlen(buffer_data(message)) != buffer_size(message))
                return -EBADMSG;

        for (size_t i = 0; i < ELEMENTS(verdict_lines); i++) {
                const char *rest = after_prefix(buffer_data(message), verdict_lines[i]);
                if (rest) {
                        *verdict = (ControlVerdict) i;
                        *text = rest;
                        return 0;
                }
        }
        return -EBADMSG;
}
