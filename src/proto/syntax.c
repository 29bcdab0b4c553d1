/* The small pieces of HTTP syntax that the codecs share. */
#include "proto/syntax.h"

#include <arpa/inet.h>

enum {
        KNOWN_NAME_MAX = 19,
        NAMES_PER_LENGTH = 6, /* counting the empty one that ends a row */
};

typedef struct KnownField {
        const char *name; /* in lower case */
        FieldKind kind;
} KnownField;

/* Indexed by the length of the name, so that most fields are told apart by one or two bytes. */
static const KnownField known_fields[KNOWN_NAME_MAX + 1][NAMES_PER_LENGTH] = {
        [2] = { { "te", FIELD_HOP } },
        [4] = { { "host", FIELD_HOST } },
        [5] = { { "range", FIELD_CONDITION } },
        [6] = { { "expect", FIELD_EXPECT }, { "status", FIELD_STATUS } },
        [7] = { { "trailer", FIELD_HOP }, { "upgrade", FIELD_UPGRADE } },
        [8] = { { "location", FIELD_LOCATION } },
        [9] = { { "forwarded", FIELD_FORWARDED }, { "x-real-ip", FIELD_FORWARDED } },
        [10] = { { "connection", FIELD_CONNECTION },
                 { "keep-alive", FIELD_HOP },
                 { "x-peer-uid", FIELD_PEER },
                 { "x-peer-gid", FIELD_PEER },
                 { "x-peer-pid", FIELD_PEER } },
        [14] = { { "content-length", FIELD_CONTENT_LENGTH } },
        [15] = { { "accept-encoding", FIELD_ACCEPT_ENCODING }, { "x-forwarded-for", FIELD_FORWARDED_FOR } },
        [16] = { { "proxy-connection", FIELD_HOP } },
        [17] = { { "transfer-encoding", FIELD_TRANSFER_ENCODING } },
        [18] = { { "proxy-authenticate", FIELD_HOP }, { "x-forwarded-prefix", FIELD_FORWARDED_PREFIX } },
        [19] = { { "proxy-authorization", FIELD_HOP } },
};

static const KnownField known_prefixes[] = {
        { "if-", FIELD_CONDITION },
        { "x-forwarded-", FIELD_FORWARDED },
};

static char fold_name_byte(char byte) {
        if (byte >= 'A' && byte <= 'Z')
                return (char) (byte - 'A' + 'a');
        return (char) (byte == '_' ? '-' : byte);
}

static bool name_starts_with(const char *name, size_t length, const char *known) {
        for (size_t i = 0; known[i]; i++)
                if (i == length || fold_name_byte(name[i]) != known[i])
                        return false;
        return true;
}

bool name_is_spelled_like(Slice name, const char *known) {
        return name.size == strlen(known) && name_starts_with(name.data, name.size, known);
}

static const KnownField *known_field_find(const char *name, size_t length) {
        if (length <= KNOWN_NAME_MAX)
                for (const KnownField *known = known_fields[length]; known->name; known++)
                        if (name_starts_with(name, length, known->name))
                                return known;
        for (size_t i = 0; i < ELEMENTS(known_prefixes); i++)
                if (name_starts_with(name, length, known_prefixes[i].name))
                        return &known_prefixes[i];
        return NULL;
}

FieldKind field_kind(const char *name, size_t length) {
        const KnownField *known = known_field_find(name, length);
        if (!known)
                return FIELD_OTHER;
        return memchr(name, '_', length) ? FIELD_IMPOSTOR : known->kind;
}

int hex_value(char byte) {
        if (is_digit(byte))
                return byte - '0';
        if (byte >= 'a' && byte <= 'f')
                return byte - 'a' + 10;
        if (byte >= 'A' && byte <= 'F')
                return byte - 'A' + 10;
        return -EINVAL;
}

bool is_ip_address(Slice text, int family) {
        char copy[INET6_ADDRSTRLEN] = "";
        struct in6_addr binary;
        if (text.size >= sizeof(copy))
                return false;
        memcpy(copy, text.data, text.size);
        return inet_pton(family, copy, &binary) == 1;
}

Slice slice_trim(Slice slice) {
        while (slice.size > 0 && is_blank(slice.data[0]))
                slice_take(&slice, 1);
        while (slice.size > 0 && is_blank(slice.data[slice.size - 1]))
                slice.size--;
        return slice;
}

int slice_to_number(Slice slice, uint64_t limit, uint64_t *number) {
        if (slice.size == 0)
                return -EINVAL;

        uint64_t value = 0;
        for (size_t i = 0; i < slice.size; i++) {
                if (!is_digit(slice.data[i]))
                        return -EINVAL;
                if (__builtin_mul_overflow(value, 10, &value) ||
                    __builtin_add_overflow(value, slice.data[i] - '0', &value))
                        return -ERANGE;
        }
        if (value > limit)
                return -ERANGE;
        *number = value;
        return 0;
}

Slice list_take_element(Slice *list) {
        const char *comma = memchr(list->data, ',', list->size);
        Slice element = slice_take(list, comma ? (size_t) (comma - list->data) : list->size);
        slice_take(list, 1);
        return slice_trim(element);
}

bool list_has_element(Slice list, Slice element) {
        while (list.size > 0)
                if (slice_equals(list_take_element(&list), element))
                        return true;
        return false;
}
