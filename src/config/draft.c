/* Reads statements into sections, and words the mistakes that a single line can have. */
#include "config/draft.h"

#include <ctype.h>
#include <stdio.h>

#include "base/filesystem.h"
#include "base/suggest.h"
#include "config/lexer.h"
#include "config/shell-syntax.h"
#include "proto/target.h"

#define NO_BREAK_SPACE "\xc2\xa0"

enum {
        SECTION_NAME_MAX = 40,
        PREFIX_MAX = 1024,
        QUOTED_MAX = 60,
        MISTAKE_TEXT_MAX = 384,
};

static const SectionType *const section_types[] = { &section_server, &section_app, &section_route,
                                                    &section_job };

/* The state of reading one file. */
typedef struct Reader {
        Draft *draft;
        Origin origin;
        char *folder;
        Section *section;
        bool skipping; /* after a bad header, whose keys would only repeat the mistake */
} Reader;

void draft_complain(Draft *draft, Origin origin, const char *format, ...) {
        if (draft->n_mistakes++ >= MISTAKES_MAX)
                return;
        char text[MISTAKE_TEXT_MAX];
        va_list arguments;
        va_start(arguments, format);
        (void) vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);

        if (draft->n_mistakes > 1)
                buffer_append_char(&draft->mistakes, '\n');
        if (origin.path)
                buffer_printf(&draft->mistakes, "%s:%u: ", origin.path, origin.line);
        buffer_append_printable(&draft->mistakes, text, strlen(text));
}

Section *draft_find(const Draft *draft, const SectionType *type, const char *name) {
        for (size_t i = 0; i < draft->n_sections; i++)
                if (draft->sections[i]->type == type && streq(draft->sections[i]->name, name))
                        return draft->sections[i];
        return NULL;
}

static Section *draft_add(Draft *draft, const SectionType *type, const char *name, Origin header) {
        Section **sections = reallocarray(draft->sections, draft->n_sections + 1, sizeof(Section *));
        if (!sections)
                return NULL;
        draft->sections = sections;

        CLEANUP(freep) Section *section = calloc(1, sizeof(Section));
        if (!section || !(section->name = strdup(name)))
                return NULL;
        section->type = type;
        section->header = header;
        draft->n_apps += type == &section_app;
        draft->n_jobs += type == &section_job;
        draft->n_routes += type == &section_route;
        sections[draft->n_sections++] = section;
        return TAKE(section);
}

int draft_init(Draft *draft, Scrutiny scrutiny) {
        *draft = (Draft){ .scrutiny = scrutiny };
        return draft_add(draft, &section_server, "", (Origin){ 0 }) ? 0 : -ENOMEM;
}

void draft_release(Draft *draft) {
        for (size_t i = 0; i < draft->n_sections; i++) {
                Section *section = draft->sections[i];
                settings_release(section->type, &section->settings);
                free(section->name);
                free(section);
        }
        free(draft->sections);
        buffer_release(&draft->mistakes);
}

static int section_type_find(const char *name, const SectionType **type, Error *error) {
        Suggestion suggestion = { .typed = name };
        const SectionType *nearest = NULL;
        for (size_t i = 0; i < ELEMENTS(section_types); i++) {
                if (strcaseeq(name, section_types[i]->name)) {
                        *type = section_types[i];
                        return 0;
                }
                suggestion_offer(&suggestion, section_types[i]->name);
                if (suggestion.best == section_types[i]->name)
                        nearest = section_types[i];
        }
        if (nearest)
                return error_set(error, -EINVAL, "unknown section [%.*s]; did you mean %s?", QUOTED_MAX, name,
                                 nearest->example);
        return error_set(error, -EINVAL,
                         "unknown section [%.*s]; there are %s, %s and %s, and %s for scheduled commands",
                         QUOTED_MAX, name, section_server.example, section_app.example, section_route.example,
                         section_job.example);
}

/* That of an app or a job, which appears in the names of files and units, in logs and in metrics. */
static int section_name_read(const SectionType *type, const char *text, Buffer *name, Error *error) {
        bool is_app = type == &section_app;
        if (text[0] == '\0')
                return error_set(error, -EINVAL, "[%s] needs a name, as in %s", type->name,
                                 is_app ? "[App shop]" : "[Job backup]");
        bool valid = isalnum((unsigned char) text[0]) && strlen(text) <= SECTION_NAME_MAX;
        for (const char *letter = text; *letter; letter++)
                valid = valid && (isalnum((unsigned char) *letter) || strchr("-_.", *letter));
        if (!valid)
                return error_set(
                        error, -EINVAL,
                        "%.*s is not %s name, which starts with a letter or digit and has up to %d of them, -, _ and .",
                        QUOTED_MAX, text, is_app ? "an app's" : "a job's", SECTION_NAME_MAX);
        buffer_append_text(name, text);
        return 0;
}

static int route_prefix_read(const char *text, Buffer *prefix, Error *error) {
        if (text[0] == '\0')
                return error_set(error, -EINVAL, "[Route] needs a prefix, as in [Route /]");
        if (text[0] != '/')
                return error_set(error, -EINVAL,
                                 "a route's prefix starts with /; did you mean [Route /%.*s]?", QUOTED_MAX,
                                 text);
        if (path_normalize(text, strlen(text), prefix) < 0)
                return error_set(error, -EINVAL,
                                 "the prefix leads above /, or has a %% that must be written %%25");
        if (strpbrk(text, "?#") || strchr(buffer_data(prefix), '*'))
                return error_set(error, -EINVAL,
                                 "a prefix covers all paths below it; write it without *, ? or #");
        size_t length = buffer_size(prefix);
        if (length > PREFIX_MAX)
                return error_set(error, -E2BIG, "the prefix is longer than %d bytes", PREFIX_MAX);
        if (length > 1 && buffer_data(prefix)[length - 1] == '/')
                buffer_truncate(prefix, length - 1);
        return 0;
}

static int reader_open_section(Reader *reader, const Statement *statement, Error *error) {
        CLEANUP(buffer_release) Buffer name = { 0 };
        Draft *draft = reader->draft;
        const SectionType *type = NULL;
        int r = section_type_find(statement->name, &type, error);
        if (type == &section_app || type == &section_job)
                r = section_name_read(type, statement->value, &name, error);
        else if (type == &section_route)
                r = route_prefix_read(statement->value, &name, error);
        else if (type && statement->value[0])
                r = error_set(error, -EINVAL, "[Server] takes no name; write [Server]");
        if (r < 0)
                return r;

        reader->section = draft_find(draft, type, buffer_data(&name));
        if (reader->section)
                return 0;
        if (type == &section_app && draft->n_apps == CONFIG_APPS_MAX)
                return error_set(error, -E2BIG, "more than %d apps; split the service", CONFIG_APPS_MAX);
        if (type == &section_job && draft->n_jobs == CONFIG_JOBS_MAX)
                return error_set(error, -E2BIG, "more than %d jobs; split the service", CONFIG_JOBS_MAX);
        if (type == &section_route && draft->n_routes == CONFIG_ROUTES_MAX)
                return error_set(error, -E2BIG, "more than %d routes; split the service", CONFIG_ROUTES_MAX);
        if (buffer_error(&name) == 0)
                reader->section = draft_add(draft, type, buffer_data(&name), reader->origin);
        return reader->section ? 0 : error_set(error, -ENOMEM, "%m");
}

static const SectionType *key_home(const char *name) {
        for (size_t i = 0; i < ELEMENTS(section_types); i++)
                if (key_find(section_types[i], name))
                        return section_types[i];
        return NULL;
}

static int refuse_key(const Section *section, const char *name, Error *error) {
        const SectionType *home = key_home(name);
        if (strstr(name, NO_BREAK_SPACE))
                return error_set(error, -EINVAL, "the key %.*s has a no-break space; type it again",
                                 QUOTED_MAX, name);
        if (!section)
                return error_set(error, -EINVAL, "%.*s= stands before any section; put %s above it",
                                 QUOTED_MAX, name, home ? home->example : "a header such as [Server]");

        const SectionType *type = section->type;
        Suggestion suggestion = { .typed = name };
        for (size_t i = 0; i < type->n_keys; i++)
                suggestion_offer(&suggestion, type->keys[i].name);
        error_format(error, 0, "unknown key %.*s in [%s%s%.*s]", QUOTED_MAX, name, type->name,
                     section->name[0] ? " " : "", QUOTED_MAX, section->name);
        if (home)
                return error_set(error, -EINVAL, "%s; it belongs in %s", error->text, home->example);
        if (suggestion.best)
                return error_set(error, -EINVAL, "%s; did you mean %s?", error->text, suggestion.best);
        return error_set(error, -EINVAL, "%s; lull.conf(5) lists the keys", error->text);
}

/* Causes that the type's own message would not lead a person to. */
static const char *value_hint(const char *text) {
        if (strstr(text, NO_BREAK_SPACE))
                return " (it has a no-break space; type it again)";
        return strstr(text, " #") || strstr(text, " ;") ? " (a comment needs a line of its own)" : "";
}

static int refuse_value(const Assignment *assignment, int code, Error *error) {
        /* Environment= may hold secrets, and the message goes to the journal. */
        const char *shown = assignment->key->type == &type_environment ? "" : assignment->text;
        return error_set(error, code, "%s=%.*s%s: %s%s", assignment->key->name, QUOTED_MAX, shown,
                         strlen(shown) > QUOTED_MAX ? "..." : "", error->text, value_hint(assignment->text));
}

static int reader_assign(Reader *reader, const Statement *statement, Error *error) {
        Section *section = reader->section;
        const Key *key = section ? key_find(section->type, statement->name) : NULL;
        if (!key)
                return refuse_key(section, statement->name, error);

        bool empty = statement->value[0] == '\0';
        section->assigned[key - section->type->keys] = reader->origin;
        section->emptied[key - section->type->keys] = empty;
        if (empty || !key->type->accumulates)
                key_clear(key, &section->settings);
        if (empty)
                return 0;
        /* Once a list has an operator, further lines leave the blame where it is. */
        if (key_check_commands(key, &section->settings, error) == 0)
                section->operators[key - section->type->keys] = reader->origin;

        Assignment assignment = { key, statement->value, reader->folder,
                                  .offline = reader->draft->scrutiny == SCRUTINY_TEXT };
        int r = key->type->parse(&assignment, (char *) &section->settings + key->offset, error);
        return r < 0 ? refuse_value(&assignment, r, error) : 0;
}

static void reader_run(Reader *reader, const char *text) {
        CLEANUP(lexer_release) Lexer lexer = { .rest = text };
        Error error;
        while (reader->draft->n_mistakes <= MISTAKES_MAX) {
                Statement statement = { 0 };
                int r = lexer_next(&lexer, &statement, &error);
                if (r == 0)
                        return;
                reader->origin.line = statement.line;
                if (r > 0 && statement.is_section)
                        r = reader_open_section(reader, &statement, &error);
                else if (r > 0 && !reader->skipping)
                        r = reader_assign(reader, &statement, &error);
                if (statement.is_section)
                        reader->skipping = r < 0;
                if (r < 0)
                        draft_complain(reader->draft, reader->origin, "%s", error.text);
        }
}

void draft_read(Draft *draft, const char *path, const char *data, size_t size) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        CLEANUP(freep) char *parent = strndup(path, (size_t) (filename_base(path) - path));
        CLEANUP(freep) char *folder = parent ? filename_absolute(NULL, parent) : NULL;
        Error error;
        if (!folder)
                draft_complain(draft, (Origin){ 0 }, "%s: cannot find its folder: %m", path);
        else if (text_decode(path, data, size, &text, &error) < 0)
                draft_complain(draft, (Origin){ 0 }, "%s", error.text);
        else
                reader_run(&(Reader){ draft, { .path = path }, .folder = folder }, buffer_data(&text));
}
