/* A request head. If it passes the checks, an app gets that same request and no other, in every protocol. */
#include "asking.h"
#include "fuzz.h"
#include "proto/target.h"

enum {
        LOCAL = 1,
        TRUSTED = 2,
        STRIP = 4,
        KEEP = 8,
};

#define PREFIX "/app"

static size_t count_fields(const Request *request, const char *name) {
        size_t count = 0;
        for (size_t i = 0; i < request->n_fields; i++)
                count += strcaseeq(request->fields[i].name, name);
        return count;
}

static void check_accepted(const Request *request) {
        size_t hosts = count_fields(request, "Host");
        size_t codings = count_fields(request, "Transfer-Encoding");
        INVARIANT(hosts == 1 || (hosts == 0 && request->http_1_0));
        INVARIANT(!request->host || (request->host[0] && !strpbrk(request->host, " \t/\\@,?#\"<>")));
        INVARIANT(codings == (request->length == LENGTH_UNKNOWN));
        INVARIANT(codings == 0 || count_fields(request, "Content-Length") == 0);
        INVARIANT(request->path[0] == '/' && !strstr(request->path, "//") && !strstr(request->path, "/../"));
        for (size_t i = 0; i < request->n_fields; i++)
                if (strcaseeq(request->fields[i].name, "Content-Length"))
                        INVARIANT(strtoull(request->fields[i].value, NULL, 10) == request->length);
}

static void check_peer_fields(const Peer *peer, const Request *seen) {
        INVARIANT(count_fields(seen, "X-Peer-Uid") == peer->local && count_fields(seen, "X_Peer_Uid") == 0);
        INVARIANT(same_text(request_field(seen, "X-Peer-Uid"), peer->local ? "33" : NULL));
        INVARIANT(count_fields(seen, "X-Forwarded-For") <= 1);
        if (peer->trusted)
                return;
        INVARIANT(same_text(request_field(seen, "X-Forwarded-For"), peer->local ? NULL : peer->address));
        INVARIANT(!request_field(seen, "X-Forwarded-Proto") && !request_field(seen, "Forwarded"));
}

static void check_http(const Forward *forward) {
        CLEANUP(buffer_release) Buffer head = { 0 };
        CLEANUP(buffer_release) Buffer lines = { 0 };
        forward_head(forward, &head);
        Slice rest = contents(&head);
        for (Slice line; (line = take_until(&rest, "\r\n")).size > 0; buffer_append_char(&lines, '\n')) {
                INVARIANT(!memchr(line.data, '\n', line.size) && rest.size > 0);
                buffer_append(&lines, line.data, line.size);
        }
        INVARIANT(rest.size == 0);

        const Request *request = forward->request;
        CLEANUP(asking_release) Asking app = { 0 };
        int status = asking_check(&app, contents(&lines));
        const Request *seen = &app.request;
        if (status == 431)
                return; /* lull adds fields of its own */
        INVARIANT(status == 0 && streq(seen->method, request->method));
        INVARIANT(streq(seen->host, request->host ? request->host : "localhost"));
        INVARIANT(seen->length == request->length && seen->wants_upgrade == request->wants_upgrade);
        INVARIANT(same_text(seen->query, request->query) && !seen->expects_continue);
        check_peer_fields(forward->peer, seen);

        const char *stripped = forward->strip_prefix ? path_after_prefix(request->path, PREFIX) : NULL;
        if (stripped)
                INVARIANT(streq(seen->path, stripped[0] ? stripped : "/"));
        else
                INVARIANT(streq(seen->target, request->origin_form) && streq(seen->path, request->path));
}

/* Of two variables with one name, programs disagree on which counts. */
static void check_environment(const Buffer *environment) {
        const char *end = buffer_data(environment) + buffer_size(environment);
        for (const char *variable = buffer_data(environment); variable < end;) {
                size_t length = strspn(variable, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
                INVARIANT(length > 0 && variable[length] == '=' && !after_prefix(variable, "HTTP_PROXY="));

                const char *next = variable + strlen(variable) + 1;
                for (const char *other = next; other < end; other += strlen(other) + 1)
                        INVARIANT(strncmp(other, variable, length + 1) != 0);
                variable = next;
        }
}

static void check_scripts(Forward forward) {
        CLEANUP(buffer_release) Buffer environment = { 0 };
        CLEANUP(buffer_release) Buffer records = { 0 };
        CLEANUP(buffer_release) Buffer pairs = { 0 };
        forward.script = &(Script){ "/srv", "/srv/index.php", "/index.php", (char *) forward.request->path };
        if (forward.length == LENGTH_UNKNOWN)
                forward.length = 0;

        forward.protocol = PROTOCOL_CGI;
        forward_head(&forward, &environment);
        check_environment(&environment);

        forward.protocol = PROTOCOL_FASTCGI;
        forward_head(&forward, &records);
        Slice rest = contents(&records);
        INVARIANT(params_read(&rest, &pairs) == forward.keep_connection && rest.size == 0);
        INVARIANT(same_bytes(contents(&pairs), contents(&environment)));
}

void fuzz(Slice input) {
        unsigned options = take_options(&input);
        CLEANUP(asking_release) Asking client = { 0 };
        int status = asking_check(&client, input);
        if (status != 0) {
                INVARIANT(((status >= 400 && status < 500) || status == 501) && client.reason);
                return;
        }
        check_accepted(&client.request);

        Peer peer = options & LOCAL ? (Peer){ .local = true, .uid = 33 } : (Peer){ .address = "192.0.2.1" };
        peer.trusted = options & TRUSTED;
        const Forward forward = {
                .protocol = PROTOCOL_HTTP,
                .request = &client.request,
                .peer = &peer,
                .strip_prefix = options & STRIP ? PREFIX : NULL,
                .length = client.request.length,
                .keep_connection = options & KEEP,
        };
        check_http(&forward);
        check_scripts(forward);
}
