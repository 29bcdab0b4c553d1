/* Writes a checked request for an app. */
#include "proto/forward.h"

#include "proto/apache-fields.h"
#include "proto/chunks.h"
#include "proto/fastcgi.h"
#include "proto/header-filter.h"
#include "proto/target.h"
#include "proto/variables.h"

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

/* `Require local` lets loopback in, so a proxy on this host must never pass for the visitor. */
static void append_apache_fields(const Forward *forward, Buffer *out) {
        const Request *request = forward->request;
        const Peer *peer = forward->peer;
        ClientAddress address = peer_client_address(peer, request);
        bool is_forwarded = request_field(request, "X-Forwarded-For") != NULL;
        bool is_loopback = after_prefix(address.text, "127.") || streq(address.text, "::1");
        bool is_proxy = is_forwarded ? !peer->trusted : peer->local;
        bool is_https = slice_is(trusted_entry(request, peer, "X-Forwarded-Proto"), "https");
        buffer_printf(out,
                      "\r\n" APACHE_KEY_FIELD ": %s\r\n" APACHE_ADDRESS_FIELD ": %s\r\n" APACHE_SCHEME_FIELD
                      ": %s",
                      forward->apache_key, is_loopback && is_proxy ? "0.0.0.0" : address.text,
                      is_https ? "https" : "http");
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
        if (forward->apache_key)
                append_apache_fields(forward, out);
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
