/* Entries of the access log. */
#include "routing/access-log.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"

typedef struct NumberText {
        char text[sizeof("18446744073709551615")];
} NumberText;

static NumberText number_text(uint64_t number) {
        NumberText result;
        (void) snprintf(result.text, sizeof(result.text), "%" PRIu64, number);
        return result;
}

void access_log_note(Exchange *exchange, bool checked) {
        Request request = exchange->request;
        request.n_fields = checked ? request.n_fields : 0;
        fields_add(&exchange->routing.log_entry, request.method,
                   peer_client_address(&exchange->peer, &request).text);
}

void access_log_write(Exchange *exchange, const Outcome *outcome) {
        CLEANUP(buffer_release) Buffer record = exchange->routing.log_entry;
        exchange->routing.log_entry = (Buffer){ 0 };
        if (buffer_size(&record) == 0 || buffer_error(&record) < 0)
                return;

        const char *method = buffer_data(&record);
        const char *client = fields_after(method);
        const char *target = exchange->request.target;
        CLEANUP(buffer_release) Buffer message = { 0 };
        buffer_printf(&message, "%s %s %s %d %" PRIu64 " %.1fms%s", client, method, target, outcome->status,
                      outcome->sent, (double) outcome->duration / MSEC, outcome->delivered ? "" : " (cut)");

        const Peer *peer = &exchange->peer;
        NumberText numbers[] = {
                number_text((uint64_t) outcome->status), number_text(outcome->sent),
                number_text(outcome->duration),          number_text(peer->uid),
                number_text((uint64_t) peer->pid),
        };
        const LogField fields[] = {
                { "HTTP_METHOD", method },
                { "HTTP_TARGET", target },
                { "HTTP_CLIENT", client },
                { "HTTP_STATUS", numbers[0].text },
                { "HTTP_BYTES", numbers[1].text },
                { "HTTP_DURATION_USEC", numbers[2].text },
                { "PEER_UID", peer->local ? numbers[3].text : NULL },
                { "PEER_PID", peer->local ? numbers[4].text : NULL },
        };
        log_entry(LOG_INFO, NULL, buffer_data(&message), fields, ELEMENTS(fields));
}
