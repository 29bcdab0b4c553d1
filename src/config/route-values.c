/* The types of a route's keys whose every line is one entry of several parts. */
#include "base/filesystem.h"
#include "base/value.h"
#include "config/keys.h"
#include "config/words.h"
#include "proto/fields.h"
#include "proto/target.h"

#define HEADERS_SIZE_MAX (16 * KIB)

enum {
        ERROR_STATUS_FIRST = 400,
};

/* lull writes these to suit each body and connection. */
static const char *const own_fields[] = {
        "Connection", "Content-Length", "Content-Range", "Date", "Keep-Alive", "Transfer-Encoding", "Upgrade",
};

static int header_parse(const Assignment *assignment, void *field, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = text_read(assignment->text, &text, error);
        if (r < 0)
                return r;
        const char *name = buffer_data(&text);
        size_t length = strcspn(name, ":");
        if (name[length] != ':' || !field_is_name(name, length))
                return error_set(error, -EINVAL, "expected Name: value, such as X-Frame-Options: DENY");
        for (size_t i = 0; i < ELEMENTS(own_fields); i++)
                if (slice_is((Slice){ name, length }, own_fields[i]))
                        return error_set(error, -EINVAL, "lull sets %s itself; remove the line",
                                         own_fields[i]);
        Slice value = slice_trim(slice_of(name + length + 1));
        if (!field_is_value(value.data, value.size))
                return error_set(error, -EINVAL, "it cannot hold a control character");

        Buffer *headers = field;
        if (buffer_size(headers) + length + value.size > HEADERS_SIZE_MAX)
                return error_set(error, -E2BIG, "a route's fields may have %s together",
                                 format_size(HEADERS_SIZE_MAX).text);
        buffer_printf(headers, "%.*s%c%.*s%c", (int) length, name, '\0', (int) value.size, value.data, '\0');
        return buffer_error(headers) < 0 ? error_set(error, -ENOMEM, "%m") : 0;
}

static void headers_print(const Key *key, const void *field, Buffer *out) {
        const Buffer *headers = field;
        if (buffer_size(headers) == 0)
                key_print_unset(key, out);
        FIELDS_FOREACH (name, value, headers) {
                CLEANUP(buffer_release) Buffer line = { 0 };
                buffer_printf(&line, "%s:%s%s", name, *value ? " " : "", value);
                buffer_printf(out, "%s=", key->name);
                text_write(buffer_data(&line), out);
                buffer_append_char(out, '\n');
        }
}

static void headers_release(void *field) {
        buffer_release(field);
}

static int error_page_parse(const Assignment *assignment, void *field, Error *error) {
        CLEANUP(buffer_release) Buffer word = { 0 }, path = { 0 };
        const char *rest = assignment->text;
        uint64_t status = 0;
        if (word_read(&rest, &word, error) <= 0 || parse_number(buffer_data(&word), &status) < 0 ||
            status < ERROR_STATUS_FIRST || status > STATUS_LAST || !*rest)
                return error_set(error, -EINVAL,
                                 "expected a status from %d to %d and a file, such as 404 /srv/site/404.html",
                                 ERROR_STATUS_FIRST, STATUS_LAST);
        int r = text_read(rest + strspn(rest, " \t"), &path, error);
        if (r < 0)
                return r;

        ErrorPages *pages = field;
        ErrorPage *page = error_pages_find(pages, (int) status);
        if (!page) {
                ErrorPage *items = reallocarray(pages->items, pages->count + 1, sizeof(ErrorPage));
                if (!items)
                        return error_set(error, -ENOMEM, "%m");
                pages->items = items;
                page = &items[pages->count++];
                *page = (ErrorPage){ .status = (int) status };
        }
        free(page->file);
        free(page->as_written);
        page->file = filename_absolute(assignment->folder, buffer_data(&path));
        page->as_written = buffer_steal(&path);
        return page->file && page->as_written ? 0 : error_set(error, -ENOMEM, "%m");
}

static void error_pages_print(const Key *key, const void *field, Buffer *out) {
        const ErrorPages *pages = field;
        if (pages->count == 0)
                key_print_unset(key, out);
        for (size_t i = 0; i < pages->count; i++) {
                buffer_printf(out, "%s=%d ", key->name, pages->items[i].status);
                text_write(pages->items[i].file, out);
                buffer_append_char(out, '\n');
        }
}

static void error_pages_release(void *field) {
        ErrorPages *pages = field;
        for (size_t i = 0; i < pages->count; i++) {
                free(pages->items[i].file);
                free(pages->items[i].as_written);
        }
        free(pages->items);
}

static int file_rule_parse(const Assignment *assignment, void *field, Error *error) {
        CLEANUP(buffer_release) Buffer verb = { 0 }, raw = { 0 }, folder = { 0 };
        const char *rest = assignment->text;
        int r = word_read(&rest, &verb, error);
        if (r > 0)
                r = word_read(&rest, &raw, error);
        if (r < 0)
                return r;

        bool allows = strcaseeq(buffer_data(&verb), "allow");
        if ((!allows && !strcaseeq(buffer_data(&verb), "deny")) || buffer_data(&raw)[0] != '/')
                return error_set(
                        error, -EINVAL,
                        "expected deny or allow, a /folder and perhaps a pattern, such as deny / *.sql");
        if (path_normalize(buffer_data(&raw), buffer_size(&raw), &folder) < 0)
                return error_set(error, -EINVAL,
                                 "the path leads above /, or has a %% that must be written %%25");
        if (buffer_size(&folder) > 1 && buffer_data(&folder)[buffer_size(&folder) - 1] == '/')
                buffer_truncate(&folder, buffer_size(&folder) - 1);

        /* It would match nothing, and leave the files open. */
        if (strchr(buffer_data(&raw), '*'))
                return error_set(error, -EINVAL,
                                 "a pattern follows its folder after a blank, as in /data *.sql");

        FileRules *rules = field;
        if (rules->count >= CONFIG_LIST_MAX)
                return error_set(error, -E2BIG, "more than %d entries", CONFIG_LIST_MAX);
        return file_rules_add(rules, allows, buffer_data(&folder), rest, error);
}

void file_rule_write(const FileRule *rule, Buffer *out) {
        CLEANUP(buffer_release) Buffer encoded = { 0 };
        path_encode(rule->folder, &encoded);
        buffer_append_text(out, rule->allows ? "allow " : "deny ");
        for (const char *byte = buffer_data(&encoded); *byte; byte++)
                buffer_printf(out, strchr("*'", *byte) ? "%%%02X" : "%c", *byte);
        for (size_t i = 0; i < rule->n_patterns; i++) {
                buffer_append_char(out, ' ');
                if (i > 0)
                        buffer_append_text(out, rule->patterns[i].negated ? "unless " : "and ");
                word_write(rule->patterns[i].text, out);
        }
}

static void file_rules_print(const Key *key, const void *field, Buffer *out) {
        const FileRules *rules = field;
        if (rules->count == 0)
                key_print_unset(key, out);
        for (size_t i = 0; i < rules->count; i++) {
                buffer_printf(out, "%s=", key->name);
                file_rule_write(&rules->items[i], out);
                buffer_append_char(out, '\n');
        }
}

static void file_rules_field_release(void *field) {
        file_rules_release(field);
}

const ValueType type_headers = LIST_TYPE(Buffer, header_parse, headers_print, headers_release);
const ValueType type_error_pages =
        LIST_TYPE(ErrorPages, error_page_parse, error_pages_print, error_pages_release);
const ValueType type_file_rules =
        LIST_TYPE(FileRules, file_rule_parse, file_rules_print, file_rules_field_release);
