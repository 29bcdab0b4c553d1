/* Writes a checked request for an app. */
#include "proto/forward.h"

#include <netinet/in.h>

#include "proto/chunks.h"
#include "proto/fastcgi.h"
#include "proto/passing.h"
#include "proto/target.h"
#include "proto/variables.h"

void script_release(Script *script) {
        free(script->root);
        free(script->filename);
        free(script->name);
        free(script->path_info);
        *script = (Script){ 0 };
}

int script_adopt(Script *script, Script made) {
        if (!made.root || !made.filename || !made.name || !made.path_info) {
                script_release(&made);
                return -ENOMEM;
        }
        *script = made;
        return 0;
}

int script_copy(Script *copy, const Script *script) {
        return script_adopt(copy, (Script){ strdup(script->root), strdup(script->filename),
                                            strdup(script->name), strdup(script->path_info) });
}

/* Here and below, each line starts by ending the one before it. */
static void append_fields(const Forward *forward, Buffer *out) {
        PassedFields passed;
        passed_fields_select(&passed, forward);
        for (size_t i = 0; i < passed.count; i++) {
                const PassedField *field = &passed.fields[i];
                buffer_append_text(out, "\r\n");
                buffer_append(out, field->name.data, field->name.size);
                buffer_append_text(out, ": ");
                /* Many apps read only the first X-Forwarded-For, so the whole chain goes there. */
                if (field->kind == FIELD_FORWARDED_FOR)
                        passed_fields_join(&passed, i, out);
                else
                        buffer_append(out, field->value.data, field->value.size);
        }

        const char *prefix = passed_prefix(forward);
        if (prefix) {
                buffer_append_text(out, "\r\nX-Forwarded-Prefix: ");
                path_encode(prefix, out);
        }
}

static void append_framing(const Forward *forward, Buffer *out) {
        if (forward->length == LENGTH_UNKNOWN) {
                buffer_append_text(out, "\r\nTransfer-Encoding: chunked");
        } else if (passed_length_is_due(forward)) {
                buffer_append_text(out, "\r\nContent-Length: ");
                buffer_append_number(out, forward->length);
        }

        /* Several WebSocket servers refuse "Upgrade, close". */
        if (forward->request->wants_upgrade)
                buffer_append_text(out, "\r\nConnection: Upgrade");
        else if (!forward->keep_connection)
                buffer_append_text(out, "\r\nConnection: close");
}

static void append_http_head(const Forward *forward, Buffer *out) {
        buffer_append_text(out, forward->request->method);
        buffer_append_char(out, ' ');
        passed_target(forward, out);
        buffer_append_text(out, " HTTP/1.1\r\nHost: ");
        buffer_append_text(out, passed_host(forward->request));
        append_fields(forward, out);
        append_framing(forward, out);
        buffer_append_text(out, "\r\n\r\n");
}

void forward_head(const Forward *forward, Buffer *out) {
        if (forward->protocol == PROTOCOL_HTTP)
                append_http_head(forward, out);
        else
                variables_append(forward, out);
}

void forward_body(const Forward *forward, const char *data, size_t size, Buffer *out) {
        if (forward->protocol == PROTOCOL_FASTCGI)
                record_append_stdin(out, data, size);
        else if (forward->length == LENGTH_UNKNOWN)
                chunk_append(out, data, size);
        else
                buffer_append(out, data, size);
}

void forward_end(const Forward *forward, Buffer *out) {
        if (forward->protocol == PROTOCOL_FASTCGI)
                record_append_stdin_end(out);
        else if (forward->length == LENGTH_UNKNOWN)
                chunk_append_last(out);
}

/* Some load balancers write "192.0.2.1:4711" or "[2001:db8::1]:4711". */
static Slice without_port(Slice entry) {
        bool bracketed = entry.size > 0 && entry.data[0] == '[';
        slice_take(&entry, bracketed);
        const char *end = memchr(entry.data, bracketed ? ']' : ':', entry.size);
        Slice front = { entry.data, end ? (size_t) (end - entry.data) : 0 };
        return bracketed || is_ip_address(front, AF_INET) ? front : entry;
}

ClientAddress forward_client_address(const Request *request, const Peer *peer) {
        ClientAddress address = { "" };
        Slice entry = without_port(trusted_entry(request, peer, "X-Forwarded-For"));
        _Static_assert(sizeof(address.text) == INET6_ADDRSTRLEN, "it holds any IP address");
        if (is_ip_address(entry, AF_INET) || is_ip_address(entry, AF_INET6)) {
                memcpy(address.text, entry.data, entry.size);
                return address;
        }

        if (peer->local || !peer->address[0])
                return (ClientAddress){ "127.0.0.1" };
        _Static_assert(sizeof(address.text) == sizeof(peer->address), "both hold any IP address");
        memcpy(address.text, peer->address, sizeof(address.text));
        return address;
}
