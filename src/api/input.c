/* Copies and decodes a request for its handler. */
#include "api/input.h"

#include "api/form.h"
#include "base/value.h"

#define PEER_PREFIX "X-Peer-"
#define FORWARDED_PREFIX "X-Forwarded-"

static bool field_has_prefix(const Field *field, const char *prefix) {
        return strncasecmp(field->name, prefix, strlen(prefix)) == 0;
}

static void copy_fields(Input *input, const Request *request, bool trusted) {
        for (size_t i = 0; i < request->n_fields; i++) {
                const Field *field = &request->fields[i];
                /* Apps never see a client's own claims about who it is, and neither do handlers. */
                if ((!input->relayed && field_has_prefix(field, PEER_PREFIX)) ||
                    (!trusted && field_has_prefix(field, FORWARDED_PREFIX)))
                        continue;
                buffer_append(&input->fields, field->name, field->name_length + 1);
                buffer_append(&input->fields, field->value, field->value_length);
                buffer_append_char(&input->fields, '\0');
        }
}

static void copy_line(Input *input, const Request *request) {
        fields_add(&input->line, request->method, request->path);
        if (request->query) {
                buffer_append_text(&input->line, request->query);
                form_decode(request->query, strlen(request->query), &input->arguments);
        }
        if (buffer_error(&input->line) < 0) {
                input->method = input->path = "";
                input->query = NULL;
                return;
        }
        input->method = buffer_data(&input->line);
        input->path = input->method + strlen(request->method) + 1;
        input->query = request->query ? input->path + strlen(request->path) + 1 : NULL;
}

static bool read_id(const Request *request, const char *name, uint64_t *id) {
        const char *text = request_field(request, name);
        return text && parse_number(text, id) == 0 && *id <= UINT32_MAX;
}

/* To an [App] the kernel names the lull above, whose user is the program's own. Passing that on would make
 * every client look like the owner. */
static Peer relayed_peer(const Request *request) {
        uint64_t uid = 0;
        uint64_t gid = 0;
        uint64_t pid = 0;
        bool local = read_id(request, PEER_PREFIX "Uid", &uid) && read_id(request, PEER_PREFIX "Gid", &gid) &&
                     read_id(request, PEER_PREFIX "Pid", &pid);
        return (Peer){ .local = local, .uid = (uid_t) uid, .gid = (gid_t) gid, .pid = (pid_t) pid };
}

int input_copy_head(Input *input, const Exchange *exchange, const HandlerRoute *route, bool under_lull) {
        if (input->has_head)
                return 0;
        const Request *request = &exchange->request;
        const Peer *peer = &exchange->peer;

        input->has_head = true;
        input->relayed = under_lull && peer->local && peer->uid == geteuid();
        input->peer = input->relayed ? relayed_peer(request) : *peer;
        input->address = peer_client_address(peer, request);
        copy_line(input, request);
        copy_fields(input, request, peer->trusted);
        route_capture(route, request->path, &input->parameters);
        return input_error(input);
}

void input_decode_form(Input *input) {
        if (input->has_form || input_error(input) < 0)
                return;
        input->has_form = true;
        if (form_is_type(fields_get(&input->fields, "Content-Type")))
                form_decode(buffer_data(&input->body), buffer_size(&input->body), &input->form);
}

int input_error(const Input *input) {
        bool failed = input->line.failed || input->fields.failed || input->parameters.failed ||
                      input->arguments.failed || input->form.failed || input->body.failed;
        return failed ? -ENOMEM : 0;
}

void input_clear(Input *input) {
        input->has_head = false;
        input->has_form = false;
        buffer_clear(&input->line);
        buffer_clear(&input->fields);
        buffer_clear(&input->parameters);
        buffer_clear(&input->arguments);
        buffer_release(&input->form);
        buffer_release(&input->body);
}

void input_release(Input *input) {
        buffer_release(&input->line);
        buffer_release(&input->fields);
        buffer_release(&input->parameters);
        buffer_release(&input->arguments);
        buffer_release(&input->form);
        buffer_release(&input->body);
}
