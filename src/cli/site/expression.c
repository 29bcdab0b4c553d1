/* Translates the part of Perl's syntax that sites use for file names. */
#include "cli/site/expression.h"

#include <ctype.h>

#include "config/file-rules.h"
#include "config/words.h"
#include "proto/syntax.h"

#define AND " and "
#define UNLESS " unless "

enum {
        GROUP_DEPTH_MAX = 32,
};

typedef struct Translation {
        const char *mark;  /* what starts each pattern, such as "path~*" */
        Buffer exceptions; /* a term for each "(?!" */
        bool partly;
} Translation;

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
        const char *first = text + (*text == '^');
        for (; *text != ']' || text == first; text++) {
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
        else if (class_members((char) tolower(*text)))
                buffer_printf(out, "[^%s]", class_members((char) tolower(*text)));
        else if (*text == 'A' || *text == 'z' || *text == 'Z')
                buffer_append_char(out, *text == 'A' ? '^' : '$');
        else if (*text == 'b')
                buffer_append_text(out, "\\b");
        else if (*text == '\0' || is_alphanumeric(*text))
                return NULL;
        else
                buffer_printf(out, *text == '^' ? "\\%c" : "[%c]", *text);
        return text + 1;
}

static const char *translate_alternatives(Translation *translation, const char *text, const char *lead,
                                          unsigned depth, Buffer *out);

/* POSIX cannot look ahead, so "A(?!X)B" becomes "AB unless A(X)". That is the same if A can match in only one
 * place, and less otherwise. `text` follows the "(?!", and `lead` is A. */
static const char *translate_lookahead(Translation *translation, const char *text, const char *lead,
                                       unsigned depth) {
        CLEANUP(buffer_release) Buffer pattern = { 0 };
        size_t before = buffer_size(&translation->exceptions);
        buffer_printf(&pattern, "%s%s(", translation->mark, lead);
        text = translate_alternatives(translation, text, "", depth + 1, &pattern);
        if (!text || *text != ')' || buffer_size(&translation->exceptions) != before)
                return NULL;
        buffer_append_char(&pattern, ')');
        terms_add(&translation->exceptions, true, buffer_data(&pattern));
        translation->exceptions.failed |= pattern.failed;
        translation->partly |= lead[0] != '^' || strpbrk(lead, "*+?{|");
        return text + 1;
}

/* `text` is at the "(". */
static const char *translate_group(Translation *translation, const char *text, const char *lead,
                                   unsigned depth, Buffer *out) {
        if (after_prefix(text, "(?i)"))
                return text + strlen("(?i)");
        if (after_prefix(text, "(?!"))
                return translate_lookahead(translation, text + strlen("(?!"), lead, depth);
        /* "(?<!X)" spares all that has an X anywhere. */
        if (after_prefix(text, "(?<!"))
                return translate_lookahead(translation, text + strlen("(?<!"), "", depth);
        if (after_prefix(text, "(?i:") || after_prefix(text, "(?:"))
                text = strchr(text, ':');
        else if (text[1] == '?')
                return NULL;

        size_t before = buffer_size(&translation->exceptions);
        buffer_append_char(out, '(');
        text = translate_alternatives(translation, text + 1, lead, depth + 1, out);
        buffer_append_char(out, ')');
        if (!text || *text != ')')
                return NULL;

        /* A group that repeats would look ahead from several places. */
        bool repeats = text[1] && strchr("*+{", text[1]);
        return repeats && buffer_size(&translation->exceptions) != before ? NULL : text + 1;
}

/* Goes up to the end or a ")", and returns that place or NULL. `lead` is what matches before `text`. */
static const char *translate_alternatives(Translation *translation, const char *text, const char *lead,
                                          unsigned depth, Buffer *out) {
        size_t start = buffer_size(out);
        if (depth > GROUP_DEPTH_MAX)
                return NULL;
        while (text && *text && *text != ')') {
                if (*text == '(') {
                        CLEANUP(buffer_release) Buffer longer = { 0 };
                        buffer_printf(&longer, "%s%s", lead, buffer_data(out) + start);
                        out->failed |= longer.failed;
                        text = translate_group(translation, text, buffer_data(&longer), depth, out);
                } else if (*text == '[') {
                        text = translate_brackets(text + 1, out);
                } else if (*text == '\\') {
                        text = translate_escape(text + 1, out);
                } else {
                        buffer_append_char(out, *text);
                        if (*text == '|')
                                start = buffer_size(out);
                        /* Whether a repetition is lazy does not change what matches. */
                        text += strchr("*+?}", *text) && text[1] == '?' ? 2 : 1;
                }
        }
        return text;
}

static bool terms_compile(const char *terms) {
        CLEANUP(file_rules_release) FileRules trial = { 0 };
        CLEANUP(freep) char *patterns = terms_finish(terms);
        Error ignored;
        return patterns && file_rules_add(&trial, false, "/", patterns, &ignored) >= 0;
}

Fidelity expression_translate(Expression expression, Buffer *terms) {
        CLEANUP(buffer_release) Buffer mark = { 0 }, pattern = { 0 }, result = { 0 };
        bool any_case =
                expression.any_case || strstr(expression.perl, "(?i)") || strstr(expression.perl, "(?i:");
        buffer_printf(&mark, "%s~%s", expression.subject, any_case ? "*" : "");
        buffer_append_text(&pattern, buffer_data(&mark));

        Translation translation = { .mark = buffer_data(&mark) };
        const char *end = translate_alternatives(&translation, expression.perl, "", 0, &pattern);
        CLEANUP(buffer_release) Buffer exceptions = translation.exceptions;
        terms_add(&result, expression.negated, buffer_data(&pattern));
        buffer_append_text(&result, buffer_data(&exceptions));
        terms->failed |= mark.failed || pattern.failed || exceptions.failed || result.failed;

        if (!end || *end || expression.perl[0] == '*' ||
            (expression.negated && buffer_size(&exceptions) > 0) || !terms_compile(buffer_data(&result)))
                return FIDELITY_NONE;
        buffer_append_text(terms, buffer_data(&result));
        return translation.partly ? FIDELITY_PARTLY : FIDELITY_EXACT;
}

void terms_add(Buffer *terms, bool negated, const char *pattern) {
        buffer_append_text(terms, negated ? UNLESS : AND);
        word_write(pattern, terms);
}

bool terms_add_opposite(Buffer *terms, const char *term) {
        CLEANUP(buffer_release) Buffer pattern = { 0 };
        bool negated = after_prefix(term, UNLESS) != NULL;
        const char *rest = after_prefix(term, negated ? UNLESS : AND);
        Error ignored;
        if (!rest || word_read(&rest, &pattern, &ignored) <= 0 || *rest)
                return false;
        terms_add(terms, !negated, buffer_data(&pattern));
        return true;
}

char *terms_finish(const char *terms) {
        const char *rest = after_prefix(terms, AND);
        Buffer patterns = { 0 };
        buffer_printf(&patterns, "%s%s", rest || !*terms ? "" : "path~^", rest ? rest : terms);
        return buffer_steal(&patterns);
}

void expression_quote(const char *text, Buffer *out) {
        for (; *text; text++) {
                if (*text == '^')
                        buffer_append_text(out, "\\^");
                else
                        buffer_printf(out, strchr("\\.[]$()|*+?{}", *text) ? "[%c]" : "%c", *text);
        }
}
