/* Reads files of variables, in systemd's syntax and in that of .env files. */
#include "config/environment-file.h"

#include <ctype.h>

#include "base/filesystem.h"
#include "base/value.h"
#include "config/lexer.h"
#include "config/pins.h"

#define BLANKS " \t"

enum {
        WARNINGS_MAX = 10, /* for one file */
        NAME_SHOWN_MAX = 60,
        NESTING_MAX = 8, /* of references in defaults */
};

typedef struct Parser {
        const EnvironmentFile *file;
        Strings *variables;
        const char *text, *line, *next; /* all of it, the start of this assignment, and what is unread */
        Buffer assignment;
        size_t total_size; /* of the assignments so far, which references can multiply */
        Buffer *warnings;
        unsigned n_warnings;
        unsigned nesting;
} Parser;

static unsigned parser_line_number(const Parser *parser) {
        return text_line_at(parser->text, (size_t) (parser->line - parser->text));
}

static PRINTF(2, 3) void parser_warn(Parser *parser, const char *format, ...) {
        if (!parser->warnings || ++parser->n_warnings > WARNINGS_MAX + 1)
                return;
        buffer_printf(parser->warnings, "%s:%u: ", parser->file->path, parser_line_number(parser));
        if (parser->n_warnings > WARNINGS_MAX) {
                buffer_append_text(parser->warnings, "further warnings are not shown\n");
                return;
        }
        va_list arguments;
        va_start(arguments, format);
        buffer_vprintf(parser->warnings, format, arguments);
        va_end(arguments);
        buffer_append_char(parser->warnings, '\n');
}

static void parser_skip_blanks(Parser *parser) {
        parser->next += strspn(parser->next, BLANKS);
}

static void parser_skip_line(Parser *parser) {
        parser->next += strcspn(parser->next, "\n");
}

static bool parser_at_line_end(const Parser *parser) {
        return *parser->next == '\n' || *parser->next == '\0';
}

/* Only within a value, which has at least its = before it. */
static bool parser_at_comment(const Parser *parser) {
        return parser->next[0] == '#' && isblank((unsigned char) parser->next[-1]);
}

static bool is_quote(char byte) {
        return byte == '"' || byte == '\'';
}

static bool starts_reference(const char *text) {
        const char *name = after_prefix(text, "${");
        size_t length = name ? variable_name_length(name) : 0;
        return length > 0 && name[length] != '\0' && strchr("}:-+?", name[length]);
}

/* Reads past the closing quote, with a shell's rules for the backslash. */
static int systemd_read_quoted(Parser *parser, bool *has_reference, Error *error) {
        char quote = *parser->next;
        const char *text = parser->next + 1;
        for (; *text != quote; text++) {
                if (*text == '\0')
                        return error_set(error, -EINVAL, "a quote is never closed");
                *has_reference |= quote == '"' && starts_reference(text);
                bool escaped = quote == '"' && text[0] == '\\' && text[1] && strchr("\"\\`$\n", text[1]);
                text += escaped;
                if (!escaped || *text != '\n')
                        buffer_append_char(&parser->assignment, *text);
        }
        parser->next = text + 1;
        return 0;
}

/* As in systemd, quotes count only at the start of a value, and nothing expands. */
static int systemd_read_value(Parser *parser, Error *error) {
        Buffer *value = &parser->assignment;
        bool has_reference = false;
        bool has_comment = false;
        for (parser_skip_blanks(parser); is_quote(*parser->next); parser_skip_blanks(parser)) {
                int r = systemd_read_quoted(parser, &has_reference, error);
                if (r < 0)
                        return r;
        }

        size_t kept = buffer_size(value);
        for (; !parser_at_line_end(parser); parser->next++) {
                has_reference |= starts_reference(parser->next);
                has_comment |= parser_at_comment(parser);
                bool escaped = parser->next[0] == '\\' && parser->next[1];
                parser->next += escaped;
                if (*parser->next == '\n')
                        continue;
                buffer_append_char(value, *parser->next);
                if (escaped || !isblank((unsigned char) *parser->next))
                        kept = buffer_size(value);
        }
        buffer_truncate(value, kept);

        if (has_reference)
                parser_warn(parser, "${...} stays text in an EnvironmentFile=; use DotEnvFile= to expand it, "
                                    "or single quotes to keep it");
        if (has_comment)
                parser_warn(parser, "# and what follows are part of the value in an EnvironmentFile=; "
                                    "use DotEnvFile= to have a comment there, or quotes to keep it");
        return 0;
}

/* NULL if the variable is not set. */
static const char *dotenv_look_up(const Parser *parser, const char *name, size_t length) {
        const char *value = variables_find(parser->variables->items, name, length);
        return value ? value : variables_find(environ, name, length);
}

/* systemd gives these to the service, so a command that checks the file from outside does not have them. */
static bool is_service_folder(const char *name, size_t length) {
        static const char ending[] = "_DIRECTORY";
        return length > strlen(ending) && after_prefix(name + length - strlen(ending), ending);
}

/* ${NAME}, or ${NAME:-WORD} and its like. */
typedef struct Reference {
        const char *name;
        size_t name_length;
        bool empty_is_unset; /* it has the colon */
        char form;           /* one of - + ?, or NUL if it has no word */
        const char *word;
        const char *brace; /* that closes it */
} Reference;

/* NULL if the line or the quoted value ends first. */
static const char *find_closing_brace(const char *text, bool quoted) {
        for (unsigned depth = 0; *text != '\0' && *text != '\n' && !(quoted && *text == '"'); text++) {
                if (text[0] == '\\' && text[1] != '\0' && strchr(quoted ? "$\"\\" : "$", text[1]))
                        text++;
                else if (after_prefix(text, "${"))
                        depth++;
                else if (*text == '}' && depth-- == 0)
                        return text;
        }
        return NULL;
}

static bool reference_parse(const char *text, bool quoted, Reference *result) {
        if (!starts_reference(text))
                return false;
        Reference reference = { .name = text + strlen("${") };
        reference.name_length = variable_name_length(reference.name);
        const char *rest = reference.name + reference.name_length;
        if (*rest != '}') {
                reference.empty_is_unset = *rest == ':';
                if (reference.empty_is_unset)
                        rest++;
                if (*rest == '\0' || !strchr("-+?", *rest))
                        return false;
                reference.form = *rest++;
        }
        reference.word = rest;
        reference.brace = find_closing_brace(rest, quoted);
        if (!reference.brace)
                return false;
        *result = reference;
        return true;
}

static int dotenv_read_piece(Parser *parser, bool quoted, Error *error);

static int dotenv_expand_word(Parser *parser, const Reference *reference, bool quoted, Error *error) {
        if (parser->nesting == NESTING_MAX)
                return error_set(error, -EINVAL, "${...} is nested more than %d deep", NESTING_MAX);
        int r = 0;
        parser->nesting++;
        for (parser->next = reference->word; r >= 0 && parser->next < reference->brace;)
                r = dotenv_read_piece(parser, quoted, error);
        parser->nesting--;
        return r;
}

static int dotenv_expand(Parser *parser, const Reference *reference, bool quoted, Error *error) {
        const char *value = dotenv_look_up(parser, reference->name, reference->name_length);
        bool is_set = value && !(reference->empty_is_unset && value[0] == '\0');
        if (reference->form == '+')
                return is_set ? dotenv_expand_word(parser, reference, quoted, error) : 0;
        if (is_set) {
                buffer_append_text(&parser->assignment, value);
                return 0;
        }
        if (reference->form == '-')
                return dotenv_expand_word(parser, reference, quoted, error);
        if (is_service_folder(reference->name, reference->name_length))
                return 0;

        int shown = (int) MIN(reference->name_length, NAME_SHOWN_MAX);
        if (reference->form == '?')
                return error_set(error, -EINVAL,
                                 "${%.*s} is required, but nothing before this line gives it a value", shown,
                                 reference->name);
        parser_warn(parser, "${%.*s} is empty, because nothing has set it before this line", shown,
                    reference->name);
        return 0;
}

/* Reads what starts with a dollar sign. Only forms with braces expand, as passwords are full of the others.
 */
static int dotenv_read_dollar(Parser *parser, bool quoted, Error *error) {
        Reference reference;
        if (reference_parse(parser->next, quoted, &reference)) {
                int r = dotenv_expand(parser, &reference, quoted, error);
                parser->next = reference.brace + 1;
                return r;
        }

        const char *rest = ++parser->next;
        buffer_append_char(&parser->assignment, '$');
        size_t length = variable_name_length(rest);
        if (*rest == '{' || *rest == '(' ||
            (length > 0 && (dotenv_look_up(parser, rest, length) || is_service_folder(rest, length))))
                parser_warn(parser, "a $ stays text, since only ${NAME} and ${NAME:-default} expand; "
                                    "single quotes keep it too");
        return 0;
}

/* Reads one character, escape or reference of a value in double quotes or in none. */
static int dotenv_read_piece(Parser *parser, bool quoted, Error *error) {
        static const char letters[] = "$\"\\nrt";
        static const char bytes[] = "$\"\\\n\r\t";
        const char *text = parser->next;
        const char *letter = text[0] == '\\' && text[1] ? strchr(letters, text[1]) : NULL;
        if (letter && (quoted || *letter == '$')) {
                buffer_append_char(&parser->assignment, bytes[letter - letters]);
                parser->next += 2;
        } else if (*text == '$') {
                int r = dotenv_read_dollar(parser, quoted, error);
                if (r < 0)
                        return r;
        } else {
                buffer_append_char(&parser->assignment, *parser->next++);
        }

        if (parser->total_size + buffer_size(&parser->assignment) > CONFIG_SIZE_MAX)
                return error_set(error, -E2BIG, "the values expand to more than %s",
                                 format_size(CONFIG_SIZE_MAX).text);
        return 0;
}

/* Whether only blanks and a comment follow on the line. */
static bool ends_value(const char *text) {
        text += strspn(text, BLANKS);
        return *text == '\0' || *text == '\n' || *text == '#';
}

/* The length of an apostrophe's spelling in single quotes, or 0. Besides \' there is a shell's '\''. A quote
 * that can end the value does so, as in 'C:\temp\'. */
static size_t apostrophe_length(const char *text) {
        if (after_prefix(text, "'\\''"))
                return strlen("'\\''");
        const char *rest = after_prefix(text, "\\'");
        return rest && !ends_value(rest) ? strlen("\\'") : 0;
}

static int dotenv_read_quoted(Parser *parser, Error *error) {
        char quote = *parser->next++;
        int r = 0;
        while (r >= 0) {
                size_t apostrophe = quote == '\'' ? apostrophe_length(parser->next) : 0;
                if (apostrophe > 0) {
                        buffer_append_char(&parser->assignment, '\'');
                        parser->next += apostrophe;
                } else if (*parser->next == quote) {
                        break;
                } else if (*parser->next == '\0') {
                        return error_set(error, -EINVAL, "a quote is never closed");
                } else if (quote == '"') {
                        r = dotenv_read_piece(parser, true, error);
                } else {
                        buffer_append_char(&parser->assignment, *parser->next++);
                }
        }
        if (r < 0)
                return r;

        parser->next++;
        if (!ends_value(parser->next))
                return error_set(error, -EINVAL, "text follows the closing quote; quote the whole value");
        parser_skip_line(parser);
        return 0;
}

static int dotenv_read_value(Parser *parser, Error *error) {
        parser_skip_blanks(parser);
        if (is_quote(*parser->next))
                return dotenv_read_quoted(parser, error);

        size_t kept = buffer_size(&parser->assignment);
        while (!parser_at_line_end(parser) && !parser_at_comment(parser)) {
                bool blank = isblank((unsigned char) *parser->next);
                int r = dotenv_read_piece(parser, false, error);
                if (r < 0)
                        return r;
                if (!blank)
                        kept = buffer_size(&parser->assignment);
        }
        buffer_truncate(&parser->assignment, kept);
        parser_skip_line(parser);
        return 0;
}

static int parser_read_assignment(Parser *parser, Error *error) {
        const char *name = parser->next;
        const char *equals = name + strcspn(name, "=\n");
        if (*equals != '=') {
                parser_warn(parser, "skipped, because the line is not NAME=value");
                parser_skip_line(parser);
                return 0;
        }
        const char *exported = after_prefix(name, "export");
        if (exported && isblank((unsigned char) *exported) && exported + strspn(exported, BLANKS) != equals)
                name = exported + strspn(exported, BLANKS);
        size_t length = variable_name_length(name);
        bool valid = length > 0 && name + length + strspn(name + length, BLANKS) == equals;

        /* The value of a bad name is read too, as it may go on over several lines. */
        buffer_clear(&parser->assignment);
        buffer_printf(&parser->assignment, "%.*s=", (int) length, name);
        parser->next = equals + 1;
        int r = parser->file->syntax == SYNTAX_DOTENV ? dotenv_read_value(parser, error)
                                                      : systemd_read_value(parser, error);
        if (r < 0)
                return r;
        if (!valid) {
                parser_warn(parser, "skipped, because a name has only letters, digits and _, "
                                    "and no digit at its start");
                return 0;
        }

        parser->total_size += buffer_size(&parser->assignment);
        if (buffer_error(&parser->assignment) < 0 ||
            environment_put(parser->variables, buffer_data(&parser->assignment)) < 0)
                return error_set(error, -ENOMEM, "%m");
        if (parser->variables->count > CONFIG_LIST_MAX)
                return error_set(error, -E2BIG, "more than %d variables", CONFIG_LIST_MAX);
        return 0;
}

int environment_parse(const EnvironmentFile *file, Strings *variables, Buffer *warnings, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = text_decode(file->path, file->data, file->size, &text, error);
        if (r < 0)
                return r;

        Parser parser = { file, variables, .text = buffer_data(&text), .warnings = warnings };
        for (parser.next = parser.text; r >= 0 && *parser.next;) {
                parser.next += strspn(parser.next, BLANKS "\n");
                parser.line = parser.next;
                if (parser_at_line_end(&parser) || *parser.next == '#' || *parser.next == ';')
                        parser_skip_line(&parser);
                else
                        r = parser_read_assignment(&parser, error);
        }
        buffer_release(&parser.assignment);
        if (r < 0)
                return error_set(error, r, "%s:%u: %s", file->path, parser_line_number(&parser), error->text);
        return 0;
}

static const char *path_to_correct(const char *path) {
        const char *name = after_prefix(path, ENVIRONMENT_COPY_HOME);
        const char *original =
                name ? after_prefix(name + strcspn(name, "./"), ENVIRONMENT_COPY_ENDING) : NULL;
        return original && original[0] == '/' ? original : path;
}

static int read_files(char *const *entries, EnvironmentSyntax syntax, Strings *variables, Buffer *warnings,
                      Error *error) {
        for (; entries && *entries; entries++) {
                bool optional = (*entries)[0] == '-';
                const char *path = *entries + optional;
                CLEANUP(buffer_release) Buffer contents = { 0 };
                int r = file_read(path, CONFIG_SIZE_MAX, &contents, error);
                if (r == -ENOENT && optional)
                        continue;
                EnvironmentFile file = { path_to_correct(path), syntax, buffer_data(&contents),
                                         buffer_size(&contents) };
                if (r >= 0)
                        r = environment_parse(&file, variables, warnings, error);
                if (r < 0)
                        return error_set(error, r, "%s=%s",
                                         syntax == SYNTAX_DOTENV ? "DotEnvFile" : "EnvironmentFile",
                                         error->text);
        }
        return 0;
}

int environment_read_app(const AppConfig *app, Strings *variables, Buffer *warnings, Error *error) {
        if (environment_put_all(variables, app->environment) < 0)
                return error_set(error, -ENOMEM, "%m");
        int r = read_files(app->environment_files, SYNTAX_SYSTEMD, variables, warnings, error);
        return r < 0 ? r : read_files(app->dotenv_files, SYNTAX_DOTENV, variables, warnings, error);
}

/* The files are read apart from `environment`, so that no ${NAME} in them can take a request's text. */
/* The unit's $PATH may lead through the link, to a virtual environment. */
static int pin_search_path(Strings *environment, const Config *config, Error *error) {
        if (!config || !config->release_folder)
                return 0;
        CLEANUP(pins_release) Pins link = { 0 };
        int r = pins_add(&link, config->server.release_link, config->release_folder, error);
        for (size_t i = 0; i < environment->count && r >= 0; i++)
                if (after_prefix(environment->items[i], "PATH="))
                        r = pins_apply_to_text(&link, &environment->items[i], error);
        return r;
}

int environment_add_app(Strings *environment, const AppConfig *app, Error *error) {
        CLEANUP(strings_release) Strings variables = { 0 };
        int r = pin_search_path(environment, app->owner, error);
        if (r >= 0)
                r = environment_read_app(app, &variables, NULL, error);
        if (r >= 0 && environment_put_all(environment, variables.items) < 0)
                return error_set(error, -ENOMEM, "%m");
        return r;
}

void environment_collect_warnings(const Config *config, Buffer *warnings) {
        for (size_t i = 0; i < config->n_apps; i++) {
                CLEANUP(strings_release) Strings variables = { 0 };
                Error reported_at_start;
                (void) environment_read_app(&config->apps[i], &variables, warnings, &reported_at_start);
        }
}
