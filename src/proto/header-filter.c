/* Decides what an app gets to see of a request's target and fields, whatever its protocol. */
#include "proto/header-filter.h"

#include "proto/apache-fields.h"
#include "proto/target.h"

static bool field_may_pass(const Forward *forward, FieldKind kind) {
        switch (kind) {
        case FIELD_CONNECTION:
        case FIELD_CONTENT_LENGTH:
        case FIELD_EXPECT:
        case FIELD_HOP:
        case FIELD_HOST:
        case FIELD_IMPOSTOR:
        case FIELD_PEER:
        case FIELD_TRANSFER_ENCODING:
                return false;
        case FIELD_FORWARDED:
        case FIELD_FORWARDED_FOR:
                return forward->peer->trusted;
        case FIELD_FORWARDED_PREFIX:
                return forward->peer->trusted && !passed_prefix(forward);
        case FIELD_UPGRADE:
                return forward->request->wants_upgrade && forward->protocol == PROTOCOL_HTTP;
        default:
                return true;
        }
}

/* gunicorn takes such a field for the variable itself, and so for another path or user. The last three would
 * pass for fields that Deny= looks at. */
static bool field_poses_as_variable(Slice name) {
        static const char *const variables[] = {
                "auth-type",      "content-type",   "document-root",   "path-info",     "path-translated",
                "query-string",   "raw-uri",        "remote-addr",     "remote-host",   "remote-user",
                "request-method", "request-uri",    "script-filename", "script-name",   "server-name",
                "server-port",    "x-original-url", "x-rewrite-url",   "x-script-name",
        };
        if (!memchr(name.data, '_', name.size))
                return false;
        for (size_t i = 0; i < ELEMENTS(variables); i++)
                if (name_is_spelled_like(name, variables[i]))
                        return true;
        return false;
}

static bool field_poses_as_lulls(const Forward *forward, Slice name) {
        return forward->apache_key &&
               slice_is(slice_take(&name, strlen(APACHE_FIELD_PREFIX)), APACHE_FIELD_PREFIX);
}

/* A proxy may relay its client's Connection field, which must not remove what the proxy itself added. */
static bool connection_may_remove(FieldKind kind) {
        return kind != FIELD_FORWARDED && kind != FIELD_FORWARDED_FOR && kind != FIELD_FORWARDED_PREFIX &&
               kind != FIELD_UPGRADE;
}

static void remove_named_fields(PassedFields *passed, Slice names) {
        size_t kept = 0;
        for (size_t i = 0; i < passed->count; i++) {
                PassedField field = passed->fields[i];
                if (!connection_may_remove(field.kind) || !list_has_element(names, field.name))
                        passed->fields[kept++] = field;
        }
        passed->count = kept;
}

static void add_field(PassedFields *passed, Slice name, Slice value, FieldKind kind) {
        passed->fields[passed->count++] = (PassedField){ name, value, kind };
}

static Slice id_format(char digits[ID_DIGITS_MAX], uint32_t id) {
        size_t first = ID_DIGITS_MAX;
        do {
                digits[--first] = (char) ('0' + id % 10);
                id /= 10;
        } while (id > 0);
        return (Slice){ digits + first, ID_DIGITS_MAX - first };
}

static void add_peer_fields(PassedFields *passed, const Peer *peer) {
        if (peer->local) {
                add_field(passed, slice_of("X-Peer-Uid"), id_format(passed->ids[0], peer->uid), FIELD_PEER);
                add_field(passed, slice_of("X-Peer-Gid"), id_format(passed->ids[1], peer->gid), FIELD_PEER);
                add_field(passed, slice_of("X-Peer-Pid"), id_format(passed->ids[2], (uint32_t) peer->pid),
                          FIELD_PEER);
        } else if (peer->address[0]) {
                add_field(passed, slice_of("X-Forwarded-For"), slice_of(peer->address), FIELD_FORWARDED_FOR);
        }
}

void passed_fields_select(PassedFields *passed, const Forward *forward) {
        const Request *request = forward->request;
        Slice connections[REQUEST_FIELDS_MAX];
        size_t n_connections = 0;

        passed->count = 0;
        for (size_t i = 0; i < request->n_fields; i++) {
                const Field *field = &request->fields[i];
                Slice value = { field->value, field->value_length };
                FieldKind kind = field_kind(field->name, field->name_length);
                Slice name = { field->name, field->name_length };
                if (field_may_pass(forward, kind) && !field_poses_as_variable(name) &&
                    !field_poses_as_lulls(forward, name))
                        add_field(passed, name, value, kind);
                else if (kind == FIELD_CONNECTION && !slice_is(value, "keep-alive"))
                        connections[n_connections++] = value;
        }
        for (size_t i = 0; i < n_connections; i++)
                remove_named_fields(passed, connections[i]);
        add_peer_fields(passed, forward->peer);
}

void passed_fields_join(PassedFields *passed, size_t index, Buffer *out) {
        const PassedField *first = &passed->fields[index];
        size_t start = buffer_size(out);
        buffer_append(out, first->value.data, first->value.size);

        size_t kept = index + 1;
        for (size_t i = kept; i < passed->count; i++) {
                PassedField field = passed->fields[i];
                if (!slice_equals(field.name, first->name)) {
                        passed->fields[kept++] = field;
                        continue;
                }
                if (field.value.size > 0 && buffer_size(out) > start)
                        buffer_append_text(out, slice_is(field.name, "cookie") ? "; " : ", ");
                buffer_append(out, field.value.data, field.value.size);
        }
        passed->count = kept;
}

const char *passed_prefix(const Forward *forward) {
        const char *prefix = forward->strip_prefix;
        return prefix && !streq(prefix, "/") && path_after_prefix(forward->request->path, prefix) ? prefix
                                                                                                  : NULL;
}

/* Uses the room behind `scratch`, whose contents stay as they are. */
static bool path_stays_below_root(Slice raw, Buffer *scratch) {
        size_t size = buffer_size(scratch);
        bool stays = path_normalize(raw.data, raw.size, scratch) == 0;
        buffer_truncate(scratch, size);
        return stays;
}

/* The client's spelling of the rest is kept where there is one: to an app, "%2F" need not mean "/". */
void passed_target(const Forward *forward, Buffer *out) {
        const char *target = forward->request->origin_form;
        const char *prefix = passed_prefix(forward);
        if (!prefix) {
                buffer_append_text(out, target);
                return;
        }

        size_t length = strcspn(target, "?");
        size_t cut = path_skip_raw_prefix(target, length, prefix);
        const char *rest = path_after_prefix(forward->request->path, prefix);
        if (cut > 0 && path_stays_below_root((Slice){ target + cut, length - cut }, out))
                buffer_append(out, target + cut, length - cut);
        else
                path_encode(*rest ? rest : "/", out);
        buffer_append_text(out, target + length);
}
