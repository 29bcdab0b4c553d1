/* A client's request head, and the checks that libmicrohttpd leaves out. */
#pragma once

#include "base/buffer.h"

#define REQUEST_HEAD_LEAST KIB /* the range of MaxHeaderSize= */
#define REQUEST_HEAD_MOST (256 * KIB)
#define REQUEST_FIELDS_MAX 128
#define LENGTH_UNKNOWN UINT64_MAX

/* Both strings end in a NUL; the lengths reveal one inside. request_check() drops trailing blanks from
 * value_length, but cannot from the string. */
typedef struct Field {
        const char *name, *value;
        size_t name_length, value_length;
} Field;

/* Borrows all of its strings. */
typedef struct Request {
        /* As received. */
        const char *method;
        const char *target;
        bool http_1_0;
        Field *fields;
        size_t n_fields;

        /* Set by request_check(). */
        const char *origin_form; /* the target, less the scheme and authority of the absolute form; or "*" */
        const char *path;        /* decoded, with no empty, "." or ".." segment; keeps a trailing slash */
        const char *query;       /* undecoded, without the "?"; NULL if there is none */
        const char *host;        /* from an absolute target, else from Host; NULL only in HTTP/1.0 */
        const char *accept_encoding; /* the first such field, or NULL */
        uint64_t length;             /* of the body: 0 without one, LENGTH_UNKNOWN if it is chunked */
        bool is_get, is_head;
        bool conditional; /* has Range or an If-* field */
        bool expects_continue;
        bool wants_upgrade;   /* HTTP/1.1, no body, and Connection names an Upgrade field other than h2c */
        bool declares_length; /* has Content-Length or Transfer-Encoding */
} Request;

/* Returns 0, or the status to refuse the request with and a constant sentence in *reason. Strings that had to
 * be made are kept in `storage`, which is cleared first and must outlive the request. */
int request_check(Request *request, Buffer *storage, const char **reason);

/* The first field of that name, or NULL. */
const char *request_field(const Request *request, const char *name);

/* Appends the User-Agent without its trailing blanks, or nothing if there is none. */
void request_append_agent(const Request *request, Buffer *out);

/* Splits a host that request_check() accepted: returns the length of its name and sets *port, to 0 if there
 * is none. */
size_t host_split(const char *host, uint16_t *port);
