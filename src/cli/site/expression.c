/* Translates the part of Perl's syntax that sites use for file names. */
#include "cli/site/expression.h"

#include "proto/syntax.h"

/* What \d, \w or \s stands for inside brackets, or NULL. */
static const char *class_members(char letter) {
        switch (letter) {
        case 'd':
                return "0-9";
        case 'w':
                return "[:alnum:]_";
        case 's':
                return "[:space:]";
        default:
                return NULL;
        }
}

/* `text` follows the "[". POSIX has no escapes in brackets. Returns what follows the "]", or NULL. */
static const char *translate_brackets(const char *text, Buffer *out) {
        buffer_append_char(out, '[');
        for (; *text != ']'; text++) {
                const char *end = after_prefix(text, "[:") ? strstr(text, ":]") : NULL;
                if (*text == '\0')
                        return NULL;
                if (end) {
                        buffer_append(out, text, (size_t) (end + 2 - text));
                        text = end + 1;
                } else if (*text != '\\')
                        buffer_append_char(out, *text);
                else if (class_members(*++text))
                        buffer_append_text(out, class_members(*text));
                else if (*text == '\0' || is_alphanumeric(*text))
                        return NULL;
                else
                        buffer_printf(out, strchr("-]^[", *text) ? "[.%c.]" : "%c", *text);
        }
        buffer_append_char(out, ']');
        return text + 1;
}

/* `text` follows the backslash. */
static const char *translate_escape(const char *text, Buffer *out) {
        if (class_members(*text))
                buffer_printf(out, "[%s]", class_members(*text));
        else if (*text == '\0' || is_alphanumeric(*text))
                return NULL;
        else
                buffer_printf(out, *text == '^' ? "\\%c" : "[%c]", *text);
        return text + 1;
}

bool expression_translate(const char *perl, Buffer *pattern) {
        bool any_case = strstr(perl, "(?i)") || strstr(perl, "(?i:");
        buffer_append_text(pattern, any_case ? "~*" : "~");
        while (perl && *perl) {
                if (after_prefix(perl, "(?i)")) {
                        perl += strlen("(?i)");
                } else if (after_prefix(perl, "(?i:") || after_prefix(perl, "(?:")) {
                        buffer_append_char(pattern, '(');
                        perl = strchr(perl, ':') + 1;
                } else if (after_prefix(perl, "(?")) {
                        return false;
                } else if (*perl == '[') {
                        perl = translate_brackets(perl + 1, pattern);
                } else if (*perl == '\\') {
                        perl = translate_escape(perl + 1, pattern);
                } else {
                        /* Whether a repetition is lazy does not change what matches. */
                        buffer_append_char(pattern, *perl);
                        perl += strchr("*+?}", *perl) && perl[1] == '?' ? 2 : 1;
                }
        }
        return perl != NULL;
}
