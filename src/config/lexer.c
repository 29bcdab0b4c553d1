/* Splits text in unit-file syntax into section headers and assignments. */
#include "config/lexer.h"

#include <ctype.h>

#define BLANKS " \t\f"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool starts_with(const char *data, size_t size, const char *mark) {
        return size >= strlen(mark) && memcmp(data, mark, strlen(mark)) == 0;
}

unsigned text_line_at(const char *text, size_t offset) {
        unsigned line = 1;
        for (size_t i = 0; i < offset; i++)
                line += text[i] == '\n';
        return line;
}

int text_decode(const char *path, const char *data, size_t size, Buffer *text, Error *error) {
        if (starts_with(data, size, "\xff\xfe") || starts_with(data, size, "\xfe\xff"))
                return error_set(error, -EINVAL, "%s:1: the file is in UTF-16; save it as UTF-8", path);

        for (size_t i = starts_with(data, size, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0; i < size;
             i++) {
                if (data[i] == '\0')
                        return error_set(error, -EINVAL, "%s:%u: a NUL byte; save the file as UTF-8 text",
                                         path, text_line_at(buffer_data(text), buffer_size(text)));
                if (data[i] != '\r')
                        buffer_append_char(text, data[i]);
                else if (!starts_with(data + i, size - i, "\r\n"))
                        buffer_append_char(text, '\n');
        }
        return buffer_error(text) < 0 ? error_set(error, -ENOMEM, "%s: %m", path) : 0;
}

static size_t trimmed_length(const char *text, size_t length) {
        while (length > 0 && strchr(BLANKS, text[length - 1]))
                length--;
        return length;
}

static char *trim(char *text) {
        text += strspn(text, BLANKS);
        text[trimmed_length(text, strlen(text))] = '\0';
        return text;
}

static bool is_continued(const char *line, size_t length) {
        size_t backslashes = 0;
        while (backslashes < length && line[length - 1 - backslashes] == '\\')
                backslashes++;
        return backslashes % 2 == 1;
}

/* Joins the next statement's lines. As in systemd, a comment may stand between them. */
static void lexer_join(Lexer *lexer, unsigned *first_line) {
        buffer_clear(&lexer->joined);
        while (*lexer->rest) {
                const char *line = lexer->rest + strspn(lexer->rest, BLANKS);
                size_t length = strcspn(line, "\n");
                lexer->rest = line + length + (line[length] == '\n');
                lexer->n_lines++;
                if (line[0] == '#' || line[0] == ';')
                        continue;

                if (buffer_size(&lexer->joined) == 0)
                        *first_line = lexer->n_lines;
                length = trimmed_length(line, length);
                bool continued = is_continued(line, length);
                buffer_append(&lexer->joined, line, trimmed_length(line, length - continued));
                if (buffer_size(&lexer->joined) == 0)
                        continue;
                if (!continued)
                        return;
                buffer_append_char(&lexer->joined, ' ');
        }
}

static int section_split(char *text, Statement *statement, Error *error) {
        char *last = text + strlen(text) - 1;
        if (*last != ']')
                return error_set(error, -EINVAL, "the section header %s must end with ], alone on its line",
                                 text);
        *last = '\0';
        char *name = trim(text + 1);
        char *gap = name + strcspn(name, BLANKS);
        statement->value = trim(gap);
        *gap = '\0';
        statement->name = name;
        return 1;
}

static int assignment_split(char *text, Statement *statement, Error *error) {
        char *equals = strchr(text, '=');
        if (!equals || equals == text)
                return error_set(error, -EINVAL, "expected Key=value or a [Section], not \"%s\"", text);
        *equals = '\0';
        statement->name = trim(text);
        statement->value = trim(equals + 1);
        return 1;
}

int lexer_next(Lexer *lexer, Statement *statement, Error *error) {
        lexer_join(lexer, &statement->line);
        if (buffer_error(&lexer->joined) < 0)
                return error_set(error, -ENOMEM, "%m");
        if (buffer_size(&lexer->joined) == 0)
                return 0;

        char *text = trim(lexer->joined.memory);
        for (const char *byte = text; *byte; byte++)
                if (iscntrl((unsigned char) *byte) && *byte != '\t')
                        return error_set(error, -EINVAL, "the control character \\x%02x; remove it", *byte);
        statement->is_section = text[0] == '[';
        return statement->is_section ? section_split(text, statement, error)
                                     : assignment_split(text, statement, error);
}

void lexer_release(Lexer *lexer) {
        buffer_release(&lexer->joined);
}
