/* The checks on a client's request head that libmicrohttpd leaves out. */
#include "proto/request.h"

#include <sys/socket.h>

#include "proto/fields.h"
#include "proto/syntax.h"
#include "proto/target.h"

enum {
        BAD_REQUEST = 400,
        CONTENT_TOO_LARGE = 413,
        EXPECTATION_FAILED = 417,
        TOO_MANY_FIELDS = 431,
        NOT_IMPLEMENTED = 501,
        UNAVAILABLE = 503,
};

/* What one pass over a request has found so far. */
typedef struct Check {
        Request *request;
        const char *reason;
        Slice host;
        const char *coding;
        bool has_length, has_expect, has_upgrade, offers_h2c, connection_names_upgrade;
} Check;

static int refuse(Check *check, int status, const char *reason) {
        check->reason = reason;
        return status;
}

static bool is_escape(Slice text) {
        return text.size >= 3 && text.data[0] == '%' && hex_value(text.data[1]) >= 0 &&
               hex_value(text.data[2]) >= 0;
}

/* The length of the name or bracketed address at the start of a host, or 0. A comma is left out of names,
 * because it is what remains of two Host fields that a proxy joined. */
static size_t host_name_length(Slice host) {
        if (host.size > 0 && host.data[0] == '[') {
                const char *end = memchr(host.data, ']', host.size);
                size_t length = end ? (size_t) (end - host.data) + 1 : 0;
                return end && is_ip_address((Slice){ host.data + 1, length - 2 }, AF_INET6) ? length : 0;
        }

        size_t length = 0;
        while (length < host.size &&
               (is_alphanumeric(host.data[length]) || is_one_of(host.data[length], ".-_~!$&'()*+;=") ||
                is_escape((Slice){ host.data + length, host.size - length })))
                length++;
        return length;
}

static bool host_is_valid(Slice host) {
        if (slice_take(&host, host_name_length(host)).size == 0)
                return false;
        if (host.size > 0 && slice_take(&host, 1).data[0] != ':')
                return false;
        uint64_t port;
        return host.size == 0 || slice_to_number(host, UINT16_MAX, &port) == 0;
}

size_t host_split(const char *host, uint16_t *port) {
        Slice rest = slice_of(host);
        size_t length = host_name_length(rest);
        slice_take(&rest, length + 1);
        uint64_t number;
        *port = slice_to_number(rest, UINT16_MAX, &number) < 0 ? 0 : (uint16_t) number;
        return length;
}

static int check_host(Check *check, Slice value) {
        if (check->host.data)
                return refuse(check, BAD_REQUEST, "The request has more than one Host field.");
        if (!host_is_valid(value))
                return refuse(check, BAD_REQUEST, "The Host field is not a host name with an optional port.");
        check->host = value;
        return 0;
}

static int check_length(Check *check, const char *value) {
        uint64_t length;
        int r = slice_to_number(slice_of(value), INT64_MAX, &length);
        if (r == -ERANGE)
                return refuse(check, CONTENT_TOO_LARGE, "Content-Length is too large.");
        if (r < 0)
                return refuse(check, BAD_REQUEST, "Content-Length is not a plain decimal number.");
        if (check->has_length && length != check->request->length)
                return refuse(check, BAD_REQUEST, "The request has Content-Length fields that differ.");
        check->has_length = true;
        check->request->length = length;
        return 0;
}

static int check_expect(Check *check, const Field *field) {
        if (!slice_is((Slice){ field->value, field->value_length }, "100-continue"))
                return refuse(check, EXPECTATION_FAILED, "The only expectation supported is 100-continue.");
        if (!check->has_expect)
                check->request->expects_continue =
                        !check->request->http_1_0 && strcaseeq(field->value, "100-continue");
        check->has_expect = true;
        return 0;
}

/* libmicrohttpd 0.9.75 leaves trailing blanks on a value and then fails to recognise it. The fields that it
 * acts on are therefore judged by their whole strings, as it sees them. */
static int check_known_field(Check *check, const Field *field) {
        Request *request = check->request;
        switch (field_kind(field->name, field->name_length)) {
        case FIELD_HOST:
                return check_host(check, (Slice){ field->value, field->value_length });
        case FIELD_CONTENT_LENGTH:
                return check_length(check, field->value);
        case FIELD_EXPECT:
                return check_expect(check, field);
        case FIELD_TRANSFER_ENCODING:
                if (check->coding)
                        return refuse(check, BAD_REQUEST, "The request has more than one Transfer-Encoding.");
                check->coding = field->value;
                return 0;
        case FIELD_ACCEPT_ENCODING:
                if (!request->accept_encoding)
                        request->accept_encoding = field->value;
                return 0;
        case FIELD_CONDITION:
                request->conditional = true;
                return 0;
        case FIELD_CONNECTION:
                check->connection_names_upgrade |= field_has_token(field->value, "upgrade");
                return 0;
        case FIELD_UPGRADE:
                check->has_upgrade |= field->value_length > 0;
                check->offers_h2c |= strcasestr(field->value, "h2c") != NULL;
                return 0;
        default:
                return 0;
        }
}

static int check_fields(Check *check) {
        if (check->request->n_fields > REQUEST_FIELDS_MAX)
                return refuse(check, TOO_MANY_FIELDS, "The request has too many fields.");

        for (size_t i = 0; i < check->request->n_fields; i++) {
                Field *field = &check->request->fields[i];
                if (!field_is_name(field->name, field->name_length))
                        return refuse(check, BAD_REQUEST, "A field name holds a blank or another bad byte.");
                if (!field_is_value(field->value, field->value_length))
                        return refuse(check, BAD_REQUEST, "A field value holds a control character.");
                while (field->value_length > 0 && is_blank(field->value[field->value_length - 1]))
                        field->value_length--;

                int status = check_known_field(check, field);
                if (status != 0)
                        return status;
        }
        if (!check->host.data && !check->request->http_1_0)
                return refuse(check, BAD_REQUEST, "An HTTP/1.1 request needs a Host field.");
        return 0;
}

static int check_coding(Check *check) {
        if (!check->coding)
                return 0;
        if (check->request->http_1_0)
                return refuse(check, BAD_REQUEST, "HTTP/1.0 has no Transfer-Encoding.");
        if (check->has_length)
                return refuse(check, BAD_REQUEST,
                              "The request has both Content-Length and Transfer-Encoding.");
        if (strcaseeq(check->coding, "chunked")) {
                check->request->length = LENGTH_UNKNOWN;
                return 0;
        }

        /* Unless chunked comes last and once, the body has no certain end (RFC 9112, section 6.3). */
        Slice coding = slice_of(check->coding);
        const char *comma = strrchr(check->coding, ',');
        Slice inner = slice_trim(slice_take(&coding, comma ? (size_t) (comma - check->coding) : 0));
        if (inner.size > 0 && !list_has_element(inner, slice_of("chunked")) &&
            list_has_element(coding, slice_of("chunked")))
                return refuse(check, NOT_IMPLEMENTED, "The only transfer coding supported is chunked.");
        return refuse(check, BAD_REQUEST, "Transfer-Encoding must be the one word chunked.");
}

static int check_method(Check *check) {
        Request *request = check->request;
        request->is_get = streq(request->method, "GET");
        request->is_head = !request->is_get && streq(request->method, "HEAD");
        if (request->is_get || request->is_head)
                return 0;
        if (!field_is_name(request->method, strlen(request->method)))
                return refuse(check, BAD_REQUEST, "The method is not a token.");
        if (streq(request->method, "CONNECT"))
                return refuse(check, NOT_IMPLEMENTED, "This server is not a forward proxy.");
        return 0;
}

/* Bytes above ASCII pass, because clients do send UTF-8 unescaped. */
static bool target_has_bad_byte(const char *target) {
        for (; *target; target++)
                if ((unsigned char) *target <= ' ' || *target == '\x7f' || *target == '#')
                        return true;
        return false;
}

static const char *after_scheme(const char *target) {
        static const char *const schemes[] = { "http://", "https://" };
        for (size_t i = 0; i < ELEMENTS(schemes); i++)
                if (strncasecmp(target, schemes[i], strlen(schemes[i])) == 0)
                        return target + strlen(schemes[i]);
        return NULL;
}

/* Leaves origin_form at what follows an absolute target's authority, which may lack its "/". */
static int check_target(Check *check) {
        Request *request = check->request;
        request->origin_form = request->target;
        if (target_has_bad_byte(request->target))
                return refuse(check, BAD_REQUEST, "The target holds a blank, a control character or \"#\".");
        if (request->target[0] == '/' || (streq(request->target, "*") && streq(request->method, "OPTIONS")))
                return 0;

        const char *authority = after_scheme(request->target);
        if (!authority)
                return refuse(check, BAD_REQUEST, "The target is neither a path nor an http URL.");
        check->host = (Slice){ authority, strcspn(authority, "/?") };
        if (!host_is_valid(check->host))
                return refuse(check, BAD_REQUEST, "The target's host is not a name with an optional port.");
        request->origin_form = authority + check->host.size;
        return 0;
}

/* Ends the string being stored, and returns the offset of the next. */
static size_t storage_next(Buffer *storage) {
        buffer_append_char(storage, '\0');
        return buffer_size(storage);
}

/* The storage may move while it grows, so pointers into it are taken last. */
static int check_and_store_path(Check *check, Buffer *storage) {
        Request *request = check->request;
        const char *raw = request->origin_form;
        size_t length = strcspn(raw, "?");
        request->query = raw[length] == '?' ? raw + length + 1 : NULL;

        if (raw[0] != '/')
                buffer_append_char(storage, '/');
        else if (path_normalize(raw, length, storage) == -EINVAL)
                return refuse(check, BAD_REQUEST, "The path has a bad escape, or climbs above the root.");

        size_t host_offset = 0;
        if (check->host.data && check->host.data[check->host.size] != '\0') {
                host_offset = storage_next(storage);
                buffer_append(storage, check->host.data, check->host.size);
        }
        size_t origin_offset = 0;
        if (length == 0) {
                origin_offset = storage_next(storage);
                buffer_append_char(storage, '/');
                buffer_append_text(storage, raw);
        }
        if (buffer_error(storage) < 0)
                return refuse(check, UNAVAILABLE, "The server is out of memory.");

        request->path = buffer_data(storage);
        request->host = host_offset > 0 ? request->path + host_offset : check->host.data;
        request->origin_form = origin_offset > 0 ? request->path + origin_offset : raw;
        return 0;
}

int request_check(Request *request, Buffer *storage, const char **reason) {
        *request = (Request){
                .method = request->method,
                .target = request->target,
                .http_1_0 = request->http_1_0,
                .fields = request->fields,
                .n_fields = request->n_fields,
        };
        buffer_clear(storage);

        Check check = { .request = request };
        int status = check_method(&check);
        if (status == 0)
                status = check_fields(&check);
        if (status == 0)
                status = check_coding(&check);
        if (status == 0)
                status = check_target(&check);
        if (status == 0)
                status = check_and_store_path(&check, storage);
        if (status != 0) {
                *reason = check.reason;
                return status;
        }

        request->declares_length = check.has_length || check.coding;
        /* Inside an h2c tunnel a client could send the app requests that no route or check has seen. */
        request->wants_upgrade = check.connection_names_upgrade && check.has_upgrade && !check.offers_h2c &&
                                 !request->http_1_0 && request->length == 0;
        return 0;
}

const char *request_field(const Request *request, const char *name) {
        size_t length = strlen(name);
        for (size_t i = 0; i < request->n_fields; i++)
                if (request->fields[i].name_length == length && strcaseeq(request->fields[i].name, name))
                        return request->fields[i].value;
        return NULL;
}

void request_append_agent(const Request *request, Buffer *out) {
        const char *field = request_field(request, "User-Agent");
        Slice agent = slice_trim(slice_of(field ? field : ""));
        buffer_append(out, agent.data, agent.size);
}
