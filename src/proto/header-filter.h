/* Decides what an app gets to see of a request's target and fields, whatever its protocol. */
#pragma once

#include "proto/app-request.h"
#include "proto/syntax.h"

enum {
        OWN_FIELDS_MAX = 3,
        ID_DIGITS_MAX = 10,
};

typedef struct PassedField {
        Slice name, value;
        FieldKind kind;
} PassedField;

/* The client's fields that may pass, in order, then lull's account of the peer. Host, the framing and
 * X-Forwarded-Prefix under StripPrefix are left to the writer. It borrows from the request, the peer and
 * itself, so it cannot be copied. */
typedef struct PassedFields {
        PassedField fields[REQUEST_FIELDS_MAX + OWN_FIELDS_MAX];
        size_t count;
        char ids[OWN_FIELDS_MAX][ID_DIGITS_MAX];
} PassedFields;

void passed_fields_select(PassedFields *passed, const Forward *forward);

/* Appends the value of a field and of all later ones of its name, and takes those off the list. */
void passed_fields_join(PassedFields *passed, size_t index, Buffer *out);

/* The prefix to take off this request's path, or NULL. */
const char *passed_prefix(const Forward *forward);

/* Appends the target in origin form, less that prefix. */
void passed_target(const Forward *forward, Buffer *out);

/* Whether the app should be told the body's length, even if that is 0. */
static inline bool passed_length_is_due(const Forward *forward) {
        const char *method = forward->request->method;
        return forward->length > 0 || forward->request->declares_length || streq(method, "POST") ||
               streq(method, "PUT") || streq(method, "PATCH");
}

/* Only HTTP/1.0 may come without a host, and apps need one. */
static inline const char *passed_host(const Request *request) {
        return request->host ? request->host : "localhost";
}
