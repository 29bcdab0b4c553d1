/* The small pieces of HTTP syntax that the codecs share: digits, blanks, lists and known field names. */
#pragma once

#include "base/macro.h"

/* Borrowed bytes, which need not end in a NUL. */
typedef struct Slice {
        const char *data;
        size_t size;
} Slice;

static inline Slice slice_of(const char *text) {
        return (Slice){ text, strlen(text) };
}

/* Removes the first `size` bytes, or all if there are fewer, and returns them. */
static inline Slice slice_take(Slice *slice, uint64_t size) {
        Slice front = { slice->data, (size_t) MIN(size, slice->size) };
        slice->data += front.size;
        slice->size -= front.size;
        return front;
}

/* These two ignore the letter case. */
static inline bool slice_equals(Slice a, Slice b) {
        return a.size == b.size && strncasecmp(a.data, b.data, a.size) == 0;
}

static inline bool slice_is(Slice slice, const char *word) {
        return slice_equals(slice, slice_of(word));
}

static inline bool is_blank(char byte) {
        return byte == ' ' || byte == '\t';
}

static inline bool is_digit(char byte) {
        return byte >= '0' && byte <= '9';
}

static inline bool is_alphanumeric(char byte) {
        return is_digit(byte) || (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
}

/* Unlike with strchr(), NUL is in no set. */
static inline bool is_one_of(char byte, const char *set) {
        return byte != '\0' && strchr(set, byte);
}

int hex_value(char byte); /* or -EINVAL */

/* Whether the text is an address of the family, AF_INET or AF_INET6, without brackets, zone or port. */
bool is_ip_address(Slice text, int family);

Slice slice_trim(Slice slice);

/* Decimal digits and nothing else, at most `limit`. Returns 0, -EINVAL or -ERANGE. */
int slice_to_number(Slice slice, uint64_t limit, uint64_t *number);

/* Removes the first element of a comma-separated list and returns it, trimmed. It may be empty. */
Slice list_take_element(Slice *list);
bool list_has_element(Slice list, Slice element);

/* The fields that some codec acts on. */
typedef enum FieldKind {
        FIELD_OTHER,
        FIELD_ACCEPT_ENCODING,
        FIELD_CONDITION, /* Range and If-* */
        FIELD_CONNECTION,
        FIELD_CONTENT_LENGTH,
        FIELD_EXPECT,
        FIELD_FORWARDED, /* a proxy's word about the client, other than the next two */
        FIELD_FORWARDED_FOR,
        FIELD_FORWARDED_PREFIX,
        FIELD_HOP, /* hop-by-hop, and of no use to lull */
        FIELD_HOST,
        FIELD_IMPOSTOR, /* one of the others with "_" for "-", which many apps cannot tell from it */
        FIELD_LOCATION,
        FIELD_PEER,
        FIELD_STATUS,
        FIELD_TRANSFER_ENCODING,
        FIELD_UPGRADE,
} FieldKind;

FieldKind field_kind(const char *name, size_t length);

/* Compares with a name in lower case, and takes "_" for "-". */
bool name_is_spelled_like(Slice name, const char *known);
