/* Conditional requests. */
#include "proto/conditional.h"

#include "proto/fields.h"

typedef enum Comparison {
        COMPARE_STRONG,
        COMPARE_WEAK,
} Comparison;

static bool list_has_etag(const char *list, const char *etag, Comparison comparison) {
        for (;;) {
                list += strspn(list, ", \t");
                if (*list == '*')
                        return true;

                const char *weak = after_prefix(list, "W/"), *tag = weak ? weak : list;
                const char *closing = *tag == '"' ? strchr(tag + 1, '"') : NULL;
                if (!closing)
                        return false;
                if (after_prefix(tag, etag) && (!weak || comparison == COMPARE_WEAK))
                        return true;
                list = closing + 1;
        }
}

static bool request_has_etag(const Request *request, const char *name, const char *etag,
                             Comparison comparison) {
        for (size_t i = 0; i < request->n_fields; i++) {
                const Field *field = &request->fields[i];
                if (strcaseeq(field->name, name) && list_has_etag(field->value, etag, comparison))
                        return true;
        }
        return false;
}

static bool request_has_date(const Request *request, const char *name, int64_t *seconds) {
        const char *value = request_field(request, name);
        return value && date_parse(value, seconds) >= 0;
}

static bool precondition_fails(const Request *request, const Representation *representation) {
        if (request_field(request, "If-Match"))
                return !request_has_etag(request, "If-Match", representation->etag, COMPARE_STRONG);
        int64_t date;
        return request_has_date(request, "If-Unmodified-Since", &date) && representation->modified > date;
}

static bool client_is_current(const Request *request, const Representation *representation) {
        if (request_field(request, "If-None-Match"))
                return request_has_etag(request, "If-None-Match", representation->etag, COMPARE_WEAK);
        int64_t date;
        /* After a rollback the client's copy is the newer one, and still wrong. */
        return request_has_date(request, "If-Modified-Since", &date) && representation->modified == date;
}

static bool range_applies(const Request *request, const Representation *representation) {
        const char *validator = request_field(request, "If-Range");
        if (!validator || after_prefix(validator, representation->etag))
                return true;
        int64_t date;
        return date_parse(validator, &date) >= 0 && representation->modified == date;
}

int conditional_evaluate(const Request *request, const Representation *representation, Range *range) {
        *range = (Range){ .length = representation->size };
        if (!request->conditional)
                return 200;
        if (precondition_fails(request, representation))
                return 412;
        if (client_is_current(request, representation))
                return 304;

        const char *wanted = request->is_get ? request_field(request, "Range") : NULL;
        if (!wanted || !range_applies(request, representation))
                return 200;
        return range_select(wanted, representation->size, range);
}
