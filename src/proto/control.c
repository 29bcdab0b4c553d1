/* Requests and answers on the control socket. */
#include "proto/control.h"

static const char *const request_texts[] = {
        [CONTROL_STATUS] = "status",
        [CONTROL_RELOAD] = "reload",
        [CONTROL_RELOAD_KEEP_APPS] = "reload keep-apps",
};

static const char *const verdict_lines[] = {
        [CONTROL_OK] = "ok\n",
        [CONTROL_FAILED] = "failed\n",
        [CONTROL_STOPPING] = "stopping\n",
};

const char *control_request_text(ControlRequest request) {
        return request_texts[request];
}

int control_request_parse(const char *data, size_t size, ControlRequest *request) {
        /* A person who types into socat ends the line. */
        if (size > 0 && data[size - 1] == '\n')
                size--;

        for (size_t i = 0; i < ELEMENTS(request_texts); i++)
                if (size == strlen(request_texts[i]) && memcmp(data, request_texts[i], size) == 0) {
                        *request = (ControlRequest) i;
                        return 0;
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
