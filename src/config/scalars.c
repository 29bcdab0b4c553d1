/* The types of keys that hold one value. */
#include <ctype.h>
#include <inttypes.h>
#include <limits.h>

#include "base/filesystem.h"
#include "base/suggest.h"
#include "base/value.h"
#include "config/keys.h"
#include "config/words.h"
#include "proto/target.h"

#define TEXT_MAX (4 * KIB)

static int boolean_parse(const Assignment *assignment, void *field, Error *error) {
        return parse_boolean(assignment->text, field) < 0 ? error_set(error, -EINVAL, "expected yes or no")
                                                          : 0;
}

static void boolean_print(const Key *key, const void *field, Buffer *out) {
        buffer_printf(out, "%s=%s\n", key->name, *(const bool *) field ? "yes" : "no");
}

const ValueType type_boolean = { sizeof(bool), .parse = boolean_parse, .print = boolean_print };

static int choice_parse(const Assignment *assignment, void *field, Error *error) {
        const char *const *choices = assignment->key->choices;
        CLEANUP(buffer_release) Buffer all = { 0 };
        Suggestion suggestion = { .typed = assignment->text };
        for (unsigned i = 0; choices[i]; i++) {
                if (strcaseeq(assignment->text, choices[i])) {
                        *(unsigned *) field = i;
                        return 0;
                }
                suggestion_offer(&suggestion, choices[i]);
                buffer_printf(&all, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
        }
        if (suggestion.best)
                buffer_printf(&all, "; did you mean %s?", suggestion.best);
        return error_set(error, -EINVAL, "expected %s", buffer_data(&all));
}

static void choice_print(const Key *key, const void *field, Buffer *out) {
        buffer_printf(out, "%s=%s\n", key->name, key->choices[*(const unsigned *) field]);
}

_Static_assert(sizeof(Protocol) == sizeof(unsigned), "a choice is stored as an unsigned");
const ValueType type_choice = { sizeof(unsigned), .parse = choice_parse, .print = choice_print };

static int count_parse(const Assignment *assignment, void *field, Error *error) {
        const Key *key = assignment->key;
        uint64_t count = UINT_MAX;
        int r = strcaseeq(assignment->text, "infinity") ? 0 : parse_number(assignment->text, &count);
        if (r >= 0 && count >= key->least && count <= key->most) {
                *(unsigned *) field = (unsigned) count;
                return 0;
        }
        if (key->most == UINT_MAX)
                return error_set(error, -EINVAL, "expected a number from %" PRIu64 ", or infinity",
                                 key->least);
        return error_set(error, -EINVAL, "expected a number from %" PRIu64 " to %" PRIu64, key->least,
                         key->most);
}

static void count_print(const Key *key, const void *field, Buffer *out) {
        unsigned count = *(const unsigned *) field;
        if (count == UINT_MAX)
                buffer_printf(out, "%s=infinity\n", key->name);
        else
                buffer_printf(out, "%s=%u\n", key->name, count);
}

const ValueType type_count = { sizeof(unsigned), .parse = count_parse, .print = count_print };

static void port_print(const Key *key, const void *field, Buffer *out) {
        if (*(const unsigned *) field > 0)
                count_print(key, field, out);
        else
                key_print_unset(key, out);
}

const ValueType type_port = { sizeof(unsigned), .parse = count_parse, .print = port_print };

static int size_parse(const Assignment *assignment, void *field, Error *error) {
        int r = parse_size(assignment->text, field);
        if (r == -ERANGE)
                return error_set(error, r, "too large; write infinity for no limit");
        return r < 0 ? error_set(error, r, "expected a size such as 512K, 16M, 2G or infinity") : 0;
}

static void size_print(const Key *key, const void *field, Buffer *out) {
        buffer_printf(out, "%s=%s\n", key->name, format_size(*(const uint64_t *) field).text);
}

const ValueType type_size = { sizeof(uint64_t), .parse = size_parse, .print = size_print };

/* As in systemd, a share has up to two decimals. */
static int parse_permyriad(const char *text, unsigned *permyriad) {
        uint64_t hundredths = 0;
        size_t whole = strspn(text, "0123456789");
        size_t decimals = text[whole] == '.' ? strspn(text + whole + 1, "0123456789") : 0;
        const char *rest = text + whole + (decimals > 0 ? decimals + 1 : 0);
        if (whole == 0 || whole > 3 || decimals > 2 || !streq(rest + strspn(rest, " "), "%"))
                return -EINVAL;
        for (const char *digit = text; digit < rest; digit++)
                if (*digit != '.')
                        hundredths = hundredths * 10 + (uint64_t) (*digit - '0');
        for (; decimals < 2; decimals++)
                hundredths *= 10;
        if (hundredths > 10000)
                return -ERANGE;
        *permyriad = (unsigned) hundredths;
        return 0;
}

static int memory_parse(const Assignment *assignment, void *field, Error *error) {
        MemoryAmount *amount = field;
        const char *text = assignment->text;
        int r = strchr(text, '%') ? parse_permyriad(text, &amount->permyriad)
                                  : parse_size(text, &amount->bytes);
        if (r < 0 || amount->bytes > INT64_MAX)
                return error_set(
                        error, -EINVAL,
                        "expected a size such as 200M, a share of up to 100%% such as 10%%, or 0 for off");
        return 0;
}

static void memory_print(const Key *key, const void *field, Buffer *out) {
        const MemoryAmount *amount = field;
        unsigned share = amount->permyriad;
        if (share == 0)
                buffer_printf(out, "%s=%s\n", key->name, format_size(amount->bytes).text);
        else if (share % 100 == 0)
                buffer_printf(out, "%s=%u%%\n", key->name, share / 100);
        else
                buffer_printf(out, "%s=%u.%02u%%\n", key->name, share / 100, share % 100);
}

const ValueType type_memory = { sizeof(MemoryAmount), .parse = memory_parse, .print = memory_print };

static int span_parse(const Assignment *assignment, void *field, Error *error) {
        int r = parse_span(assignment->text, field);
        if (r == -ERANGE)
                return error_set(error, r, "too long; write infinity for no limit");
        if (r < 0)
                return error_set(error, r,
                                 "expected a span of time such as 500ms, 30s, 1min 30s or infinity");
        if (*(Usec *) field < assignment->key->least)
                return error_set(error, -ERANGE, "the least is %s; write infinity for no limit",
                                 format_span(assignment->key->least).text);
        return 0;
}

static void span_print(const Key *key, const void *field, Buffer *out) {
        buffer_printf(out, "%s=%s\n", key->name, format_span(*(const Usec *) field).text);
}

const ValueType type_span = { sizeof(Usec), .parse = span_parse, .print = span_print };

/* Off is FOREVER. "0" is a span here, and not a boolean. */
static int span_or_off_parse(const Assignment *assignment, void *field, Error *error) {
        bool is_on = true;
        if (parse_span(assignment->text, field) >= 0)
                return 0;
        if (parse_boolean(assignment->text, &is_on) < 0 || is_on)
                return error_set(error, -EINVAL, "expected a span of time such as 500ms or 2s, or off");
        *(Usec *) field = FOREVER;
        return 0;
}

static void span_or_off_print(const Key *key, const void *field, Buffer *out) {
        if (*(const Usec *) field == FOREVER)
                buffer_printf(out, "%s=off\n", key->name);
        else
                span_print(key, field, out);
}

const ValueType type_span_or_off = { sizeof(Usec), .parse = span_or_off_parse, .print = span_or_off_print };

int text_read(const char *text, Buffer *out, Error *error) {
        if (*text == '"' || *text == '\'') {
                int r = word_read(&text, out, error);
                if (r < 0)
                        return r;
                if (*text)
                        return error_set(error, -EINVAL,
                                         "text follows the closing quote; quote the whole value");
        } else
                buffer_append_text(out, text);
        if (buffer_error(out) < 0)
                return error_set(error, -ENOMEM, "%m");
        if (buffer_size(out) == 0)
                return error_set(error, -EINVAL, "the quotes are empty; remove them");
        if (buffer_size(out) >= TEXT_MAX)
                return error_set(error, -E2BIG, "too long; it must stay under %s",
                                 format_size(TEXT_MAX).text);
        return 0;
}

/* Takes over `text`, which is NULL if it could not be allocated. */
static int text_store(char *text, void *field, Error *error) {
        *(char **) field = text;
        return text ? 0 : error_set(error, -ENOMEM, "%m");
}

static int text_parse(const Assignment *assignment, void *field, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = text_read(assignment->text, &text, error);
        if (r < 0)
                return r;
        for (const char *byte = buffer_data(&text); *byte; byte++)
                if (iscntrl((unsigned char) *byte) && *byte != '\t')
                        return error_set(error, -EINVAL, "it cannot hold a control character");
        return text_store(buffer_steal(&text), field, error);
}

static void text_print(const Key *key, const void *field, Buffer *out) {
        const char *text = *(char *const *) field;
        if (!text)
                return;
        buffer_printf(out, "%s=", key->name);
        text_write(text, out);
        buffer_append_char(out, '\n');
}

const ValueType type_text = { sizeof(char *), .parse = text_parse, .print = text_print, .release = freep };

static int folder_parse(const Assignment *assignment, void *field, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = text_read(assignment->text, &text, error);
        if (r < 0)
                return r;
        const char *path = buffer_data(&text);
        if (streq(path, "~") || after_prefix(path, "~/") || path[0] == '$')
                return error_set(error, -EINVAL, "%c is not expanded here; write the whole path", path[0]);
        return text_store(filename_absolute(assignment->folder, path), field, error);
}

const ValueType type_folder = { sizeof(char *), .parse = folder_parse, .print = text_print,
                                .release = freep };

static void link_print(const Key *key, const void *field, Buffer *out) {
        if (*(char *const *) field)
                text_print(key, field, out);
        else
                key_print_unset(key, out);
}

const ValueType type_link = { sizeof(char *), .parse = folder_parse, .print = link_print, .release = freep };

static int address_value_parse(const Assignment *assignment, void *field, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        Address *address = field;
        int r = text_read(assignment->text, &text, error);
        if (r >= 0)
                r = (assignment->offline ? address_parse_numeric : address_parse)(buffer_data(&text), address,
                                                                                  error);
        if (r < 0 || address->any.sa_family != AF_UNIX || address_is_abstract(address))
                return r;
        CLEANUP(freep) char *path = filename_absolute(assignment->folder, buffer_data(&text));
        return path ? address_parse(path, address, error) : error_set(error, -ENOMEM, "%m");
}

static void address_value_print(const Key *key, const void *field, Buffer *out) {
        const Address *address = field;
        AddressText formatted = address_format(address);
        char *text = address->length > 0 ? formatted.text : NULL;
        text_print(key, &text, out);
}

const ValueType type_address = { sizeof(Address), .parse = address_value_parse,
                                 .print = address_value_print };

/* A request target, which is sent as it is written. */
static int target_parse(const Assignment *assignment, void *field, Error *error) {
        int r = text_parse(assignment, field, error);
        if (r < 0)
                return r;
        const char *target = *(char **) field;
        for (const char *byte = target; *byte; byte++)
                if (*byte <= ' ' || *byte > '~' || *byte == '#')
                        return error_set(error, -EINVAL,
                                         "a blank, # or non-ASCII byte must be encoded; write %%%02X",
                                         (uint8_t) *byte);
        CLEANUP(buffer_release) Buffer path = { 0 };
        if (path_normalize(target, strcspn(target, "?"), &path) < 0)
                return error_set(error, -EINVAL, "expected a path that starts with /, such as /ready");
        return 0;
}

/* To write the default down would change its meaning. */
static void ready_path_print(const Key *key, const void *field, Buffer *out) {
        if (CONTAINER_OF(field, AppConfig, ready_path)->ready_path_is_implied)
                key_print_unset(key, out);
        else
                text_print(key, field, out);
}

const ValueType type_ready_path = { sizeof(char *), .parse = target_parse, .print = ready_path_print,
                                    .release = freep };

static int host_parse(const Assignment *assignment, void *field, Error *error) {
        int r = text_parse(assignment, field, error);
        if (r < 0)
                return r;
        for (const char *byte = *(char **) field; *byte; byte++)
                if (!isalnum((unsigned char) *byte) && !strchr("-._:[]", *byte))
                        return error_set(error, -EINVAL,
                                         "expected one host name, such as shop.example or shop.example:8443");
        return 0;
}

static void optional_text_print(const Key *key, const void *field, Buffer *out) {
        if (*(char *const *) field)
                text_print(key, field, out);
        else
                key_print_unset(key, out);
}

const ValueType type_host = { sizeof(char *), .parse = host_parse, .print = optional_text_print,
                              .release = freep };

const ValueType type_file = { sizeof(char *), .parse = folder_parse, .print = optional_text_print,
                              .release = freep };

/* A path as a request would spell it, stored as the router sees it. */
static int url_path_parse(const char *value, void *field, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        CLEANUP(buffer_release) Buffer path = { 0 };
        int r = text_read(value, &text, error);
        if (r < 0)
                return r;
        const char *raw = buffer_data(&text);
        if (raw[0] != '/')
                return error_set(error, -EINVAL, "expected a path that starts with /; did you mean /%s?",
                                 raw);
        if (strpbrk(raw, "?#"))
                return error_set(error, -EINVAL, "expected only a path, without ? or #");
        if (path_normalize(raw, strlen(raw), &path) < 0)
                return error_set(error, -EINVAL,
                                 "the path leads above /, or has a %% that must be written %%25");
        return text_store(buffer_steal(&path), field, error);
}

static void url_path_print(const Key *key, const void *field, Buffer *out) {
        const char *path = *(char *const *) field;
        if (!path)
                return;
        buffer_printf(out, "%s=", key->name);
        path_encode(path, out);
        buffer_append_char(out, '\n');
}

static int endpoint_parse(const Assignment *assignment, void *field, Error *error) {
        bool on = true;
        if (parse_boolean(assignment->text, &on) < 0)
                return url_path_parse(assignment->text, field, error);
        return on ? error_set(error, -EINVAL, "expected a path that starts with /, or off") : 0;
}

static void endpoint_print(const Key *key, const void *field, Buffer *out) {
        if (*(char *const *) field)
                url_path_print(key, field, out);
        else
                buffer_printf(out, "%s=off\n", key->name);
}

const ValueType type_endpoint = { sizeof(char *), .empty_is_a_value = true, .parse = endpoint_parse,
                                  .print = endpoint_print, .release = freep };

static int fallback_parse(const Assignment *assignment, void *field, Error *error) {
        int r = url_path_parse(assignment->text, field, error);
        if (r < 0)
                return r;
        const char *path = *(char **) field;
        if (path[strlen(path) - 1] == '/')
                return error_set(error, -EINVAL, "expected a file below Root=, such as /index.html");
        return 0;
}

const ValueType type_fallback = { sizeof(char *), .parse = fallback_parse, .print = url_path_print,
                                  .release = freep };
