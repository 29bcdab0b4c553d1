/* The variables of RFC 3875, and the others that PHP and CGI programs have come to expect. */
#include "proto/variables.h"

#include "proto/fastcgi.h"
#include "proto/header-filter.h"
#include "proto/target.h"

enum {
        HTTP_PORT = 80,
        HTTPS_PORT = 443,
};

typedef struct Variables {
        const Forward *forward;
        Buffer *out;
        ParamsWriter params;
        size_t name_length; /* of the variable being written */
} Variables;

static bool variables_are_records(const Variables *variables) {
        return variables->forward->protocol == PROTOCOL_FASTCGI;
}

/* The name is `stem` followed by a field's name in capitals. The caller then appends the value to `out`. */
static void variable_begin_with_field(Variables *variables, const char *stem, Slice field) {
        params_pair_begin(&variables->params);
        buffer_append_text(variables->out, stem);
        char *room = buffer_reserve(variables->out, field.size);
        if (!room)
                return;
        for (size_t i = 0; i < field.size; i++) {
                char byte = (char) (field.data[i] == '-' ? '_' : field.data[i]);
                room[i] = (char) (byte >= 'a' && byte <= 'z' ? byte - 'a' + 'A' : byte);
        }
        buffer_commit(variables->out, field.size);

        variables->name_length = strlen(stem) + field.size;
        if (!variables_are_records(variables))
                buffer_append_char(variables->out, '=');
}

static void variable_begin(Variables *variables, const char *name) {
        variable_begin_with_field(variables, name, slice_of(""));
}

static void variable_end(Variables *variables) {
        if (variables_are_records(variables))
                params_pair_end(&variables->params, variables->name_length);
        else
                buffer_append_char(variables->out, '\0');
}

static void add_slice(Variables *variables, const char *name, Slice value) {
        variable_begin(variables, name);
        buffer_append(variables->out, value.data, value.size);
        variable_end(variables);
}

/* Adds nothing for NULL. */
static void add_text(Variables *variables, const char *name, const char *value) {
        if (value)
                add_slice(variables, name, slice_of(value));
}

static void add_number(Variables *variables, const char *name, uint64_t value) {
        variable_begin(variables, name);
        buffer_append_number(variables->out, value);
        variable_end(variables);
}

static void add_joined(Variables *variables, const char *name, const char *first, const char *second) {
        variable_begin(variables, name);
        buffer_append_text(variables->out, first);
        buffer_append_text(variables->out, second);
        variable_end(variables);
}

static void add_request(Variables *variables) {
        const Forward *forward = variables->forward;
        const Request *request = forward->request;
        add_text(variables, "REQUEST_METHOD", request->method);
        add_text(variables, "QUERY_STRING", request->query ? request->query : "");
        add_text(variables, "SERVER_PROTOCOL", request->http_1_0 ? "HTTP/1.0" : "HTTP/1.1");
        if (passed_length_is_due(forward))
                add_number(variables, "CONTENT_LENGTH", forward->length);

        variable_begin(variables, "REQUEST_URI");
        passed_target(forward, variables->out);
        variable_end(variables);

        if (passed_prefix(forward)) {
                variable_begin(variables, "HTTP_X_FORWARDED_PREFIX");
                path_encode(passed_prefix(forward), variables->out);
                variable_end(variables);
        }
}

static void add_script(Variables *variables, const Script *script) {
        const char *name = script->name ? script->name : "";
        const char *path_info = script->path_info ? script->path_info : "";
        add_text(variables, "DOCUMENT_ROOT", script->root);
        add_text(variables, "SCRIPT_FILENAME", script->filename);
        add_text(variables, "SCRIPT_NAME", name);
        add_joined(variables, "DOCUMENT_URI", name, path_info);
        if (!*path_info)
                return;
        add_text(variables, "PATH_INFO", path_info);

        /* With cgi.fix_pathinfo=0, PHP would run this file, which the client chose, in the script's place. */
        bool php = variables->forward->php || (script->filename && strcasestr(script->filename, ".php"));
        if (script->root && !php)
                add_joined(variables, "PATH_TRANSLATED", streq(script->root, "/") ? "" : script->root,
                           path_info);
}

/* The port that the client connected to, which behind a proxy is not lull's own. */
static uint64_t server_port(const Forward *forward, uint16_t host_port, Slice scheme) {
        const Peer *peer = forward->peer;
        Slice forwarded = trusted_entry(forward->request, peer, "X-Forwarded-Port");
        uint64_t port;
        if (slice_to_number(forwarded, UINT16_MAX, &port) == 0 && port > 0)
                return port;

        bool proxied = scheme.size > 0 || trusted_entry(forward->request, peer, "X-Forwarded-For").size > 0;
        if (!peer->local && !proxied)
                return peer->server_port;
        if (host_port > 0)
                return host_port;
        return slice_is(scheme, "https") ? HTTPS_PORT : HTTP_PORT;
}

static void add_server(Variables *variables) {
        const Forward *forward = variables->forward;
        add_text(variables, "GATEWAY_INTERFACE", "CGI/1.1");
        add_text(variables, "SERVER_SOFTWARE", "lull/" LULL_VERSION);
        add_text(variables, "REDIRECT_STATUS", "200"); /* php-cgi refuses to run without it */

        const char *host = passed_host(forward->request);
        uint16_t host_port;
        add_text(variables, "HTTP_HOST", host);
        add_slice(variables, "SERVER_NAME", (Slice){ host, host_split(host, &host_port) });

        add_text(variables, "SERVER_ADDR",
                 forward->peer->server_address[0] ? forward->peer->server_address : NULL);

        Slice scheme = trusted_entry(forward->request, forward->peer, "X-Forwarded-Proto");
        bool secure = slice_is(scheme, "https");
        add_number(variables, "SERVER_PORT", server_port(forward, host_port, scheme));
        add_text(variables, "REQUEST_SCHEME", secure ? "https" : "http");
        add_text(variables, "HTTPS", secure ? "on" : NULL);
}

static void add_client(Variables *variables) {
        const Peer *peer = variables->forward->peer;
        ClientAddress address = peer_client_address(peer, variables->forward->request);
        add_text(variables, "REMOTE_ADDR", address.text);
        add_text(variables, "REMOTE_HOST", address.text); /* no name is looked up */
        if (!peer->local && streq(address.text, peer->address))
                add_number(variables, "REMOTE_PORT", peer->port);
}

/* "X_User" would pose as "X-User", and so would "X.User" in PHP. "Proxy" would become HTTP_PROXY, which HTTP
 * libraries take for the proxy that they should use. */
static bool field_makes_variable(Slice name) {
        for (size_t i = 0; i < name.size; i++)
                if (!is_alphanumeric(name.data[i]) && name.data[i] != '-')
                        return false;
        return !slice_is(name, "proxy");
}

static void add_fields(Variables *variables) {
        PassedFields passed;
        passed_fields_select(&passed, variables->forward);
        for (size_t i = 0; i < passed.count; i++) {
                Slice name = passed.fields[i].name;
                if (!field_makes_variable(name))
                        continue;
                variable_begin_with_field(variables, slice_is(name, "content-type") ? "" : "HTTP_", name);
                passed_fields_join(&passed, i, variables->out);
                variable_end(variables);
        }
}

void variables_append(const Forward *forward, Buffer *out) {
        Variables variables = { .forward = forward, .out = out, .params.out = out };
        if (variables_are_records(&variables))
                variables.params = params_begin(out, forward->keep_connection);

        add_request(&variables);
        add_script(&variables, forward->script ? forward->script : &(Script){ 0 });
        add_server(&variables);
        add_client(&variables);
        add_fields(&variables);

        if (variables_are_records(&variables))
                params_end(&variables.params);
}
