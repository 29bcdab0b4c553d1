/* Quoting as in unit files. */
#include "config/words.h"

#include <ctype.h>

#define BLANKS " \t"

static const char escape_letters[] = "abfnrtvs\\\"' ;";
static const char escape_bytes[] = "\a\b\f\n\r\t\v \\\"' ;";

/* Takes the text after a backslash, and returns how much of it belongs to the escape. */
static int escape_read(const char *text, Buffer *word, Error *error) {
        const char *letter = text[0] ? strchr(escape_letters, text[0]) : NULL;
        if (letter) {
                buffer_append_char(word, escape_bytes[letter - escape_letters]);
                return 1;
        }
        if (text[0] == 'x' && isxdigit((unsigned char) text[1]) && isxdigit((unsigned char) text[2])) {
                const char digits[] = { text[1], text[2], '\0' };
                char byte = (char) strtoul(digits, NULL, 16);
                if (byte == '\0')
                        return error_set(error, -EINVAL, "a value cannot hold \\x00");
                buffer_append_char(word, byte);
                return 3;
        }
        return error_set(error, -EINVAL, "unknown escape \\%.1s; write \\\\ for a backslash", text);
}

int word_read(const char **cursor, Buffer *word, Error *error) {
        const char *next = *cursor + strspn(*cursor, BLANKS);
        buffer_clear(word);
        if (*next == '\0')
                return 0;

        char quote = '\0';
        for (; *next && (quote || !strchr(BLANKS, *next)); next++) {
                if (*next == '\\') {
                        int length = escape_read(next + 1, word, error);
                        if (length < 0)
                                return length;
                        next += length;
                } else if (*next == quote)
                        quote = '\0';
                else if (!quote && (*next == '"' || *next == '\''))
                        quote = *next;
                else
                        buffer_append_char(word, *next);
        }
        if (quote)
                return error_set(error, -EINVAL, "the quote %c is never closed", quote);
        if (buffer_error(word) < 0)
                return error_set(error, -ENOMEM, "%m");
        *cursor = next;
        return 1;
}

/* The length of the character at `text` if it may stand in a file as it is, else 0. */
static size_t plain_length(const char *text) {
        return iscntrl((unsigned char) *text) ? 0 : utf8_sequence_length(text, strnlen(text, 4));
}

static bool is_plain(const char *text) {
        while (plain_length(text) > 0)
                text += plain_length(text);
        return *text == '\0';
}

void word_write_quoted(const char *text, Buffer *out) {
        buffer_append_char(out, '"');
        while (*text) {
                size_t length = plain_length(text);
                if (length == 0) {
                        buffer_printf(out, "\\x%02x", (unsigned char) *text++);
                        continue;
                }
                if (*text == '"' || *text == '\\')
                        buffer_append_char(out, '\\');
                buffer_append(out, text, length);
                text += length;
        }
        buffer_append_char(out, '"');
}

void word_write(const char *word, Buffer *out) {
        if (word[0] && is_plain(word) && !strpbrk(word, " \\\"'"))
                buffer_append_text(out, word);
        else
                word_write_quoted(word, out);
}

void text_write(const char *text, Buffer *out) {
        if (text[0] && is_plain(text) && !strchr(" \"'", text[0]) && !strchr(" \\", text[strlen(text) - 1]))
                buffer_append_text(out, text);
        else
                word_write_quoted(text, out);
}
