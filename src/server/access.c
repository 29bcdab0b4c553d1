/* Entries of the access log. */
#include "server/access.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "server/router.h"

typedef struct NumberText {
        char text[sizeof("18446744073709551615")];
} NumberText;

static NumberText number_text(uint64_t number) {
        NumberText result;
        (void) snprintf(result.text, sizeof(result.text), "%" PRIu64, number);
        return result;
}

void access_note(Connection *connection, bool checked) {
        Request request = connection->exchange.request;
        request.n_fields = checked ? request.n_fields : 0;
        router_identify(connection);
        buffer_clear(&connection->record);
        fields_add(&connection->record, request.method,
                   forward_client_address(&request, &connection->peer).text);
}

void access_write(Connection *connection, int status, uint64_t sent, bool delivered) {
        CLEANUP(buffer_release) Buffer record = connection->record;
        connection->record = (Buffer){ 0 };
        if (buffer_error(&record) < 0)
                return;

        const char *method = buffer_data(&record);
        const char *client = fields_after(method);
        const char *target = buffer_data(&connection->target);
        Usec duration = loop_now() - connection->since;
        CLEANUP(buffer_release) Buffer message = { 0 };
        buffer_printf(&message, "%s %s %s %d %" PRIu64 " %.1fms%s", client, method, target, status, sent,
                      (double) duration / MSEC, delivered ? "" : " (cut)");

        const Peer *peer = &connection->peer;
        NumberText numbers[] = {
                number_text((uint64_t) status),
                number_text(sent),
                number_text(duration),
                number_text(peer->uid),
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
