/* Parses .htaccess files. Access that depends on an address or a password counts as refused. */
#include "cli/site/htaccess.h"

#include "cli/site/expression.h"
#include "config/environment.h"
#include "config/file-rules.h"

#define BLANKS " \t\f"
#define APACHE_VERSION "2.4.99"

enum {
        DEPTH_MAX = 32,
};

/* The access directives of the folder, or of a <Files> block. */
typedef struct Scope {
        char *pattern;
        bool granted, refused, vetoed; /* by Require; a veto is a refusal inside <RequireAll> */
        bool allows_all, denies_all, denies_by_default;
        bool satisfy_any, engine_off;
} Scope;

typedef struct Block {
        size_t scope;
        bool skipped; /* Apache would not apply it, or it has been reported as a whole */
        bool needs_all;
} Block;

typedef struct Parser {
        const HtaccessListener *listener;
        Buffer scopes; /* an array of Scope; the first is the folder's */
        Block blocks[DEPTH_MAX];
        size_t depth, excess_depth;

        unsigned number; /* of the present line */
        const char *line;
        Strings words;
        bool failed;
} Parser;

static Scope *parser_scopes(const Parser *parser) {
        return (Scope *) (void *) parser->scopes.memory;
}

static size_t parser_count_scopes(const Parser *parser) {
        return buffer_size(&parser->scopes) / sizeof(Scope);
}

static void parser_release(Parser *parser) {
        for (size_t i = 0; i < parser_count_scopes(parser); i++)
                free(parser_scopes(parser)[i].pattern);
        buffer_release(&parser->scopes);
        strings_release(&parser->words);
}

static const char *word_at(const Parser *parser, size_t index) {
        return index < parser->words.count ? parser->words.items[index] : "";
}

static bool word_is(const Parser *parser, size_t index, const char *wanted) {
        return strcaseeq(word_at(parser, index), wanted);
}

static bool has_argument(const Parser *parser, const char *wanted) {
        for (size_t i = 1; i < parser->words.count; i++)
                if (word_is(parser, i, wanted))
                        return true;
        return false;
}

static void report(const Parser *parser, bool guards) {
        parser->listener->unknown(parser->number, parser->line, guards, parser->listener->userdata);
}

/* A backslash escapes only itself and the quote around it. */
static void split_words(Parser *parser, const char *text, const char *end) {
        strings_release(&parser->words);
        while ((text += strspn(text, BLANKS)) < end) {
                CLEANUP(buffer_release) Buffer word = { 0 };
                char quote = (char) (*text == '"' || *text == '\'' ? *text++ : '\0');
                for (; text < end && (quote ? *text != quote : !strchr(BLANKS, *text)); text++) {
                        if (*text == '\\' && text + 1 < end && (text[1] == '\\' || text[1] == quote))
                                text++;
                        buffer_append_char(&word, *text);
                }
                text += text < end;
                parser->failed |=
                        buffer_error(&word) < 0 || strings_add(&parser->words, buffer_data(&word)) < 0;
        }
}

/* Every module is taken to be loaded, but for those that Apache 2.4 does not have. */
static bool module_test_holds(const char *test) {
        bool negated = test[0] == '!';
        bool loaded =
                !strcaseeq(test + negated, "mod_access.c") && !strcaseeq(test + negated, "access_module");
        return loaded != negated;
}

static bool version_test_holds(const Parser *parser) {
        const char *relation = parser->words.count > 2 ? word_at(parser, 1) : "=";
        const char *version = word_at(parser, parser->words.count - 1);
        int order = strverscmp(APACHE_VERSION, version);
        bool holds = (order > 0 && strchr(relation, '>')) || (order < 0 && strchr(relation, '<')) ||
                     (streq(version, "2.4") && strchr(relation, '=') && !strchr(relation, '<'));
        return holds != (relation[0] == '!');
}

static bool open_files_block(Parser *parser, Block *block) {
        bool has_tilde = word_is(parser, 1, "~");
        const char *argument = word_at(parser, has_tilde ? 2 : 1);
        CLEANUP(buffer_release) Buffer pattern = { 0 };
        if (has_tilde || word_is(parser, 0, "FilesMatch")) {
                if (!expression_translate(argument, &pattern))
                        return false;
        } else if (strchr(argument, '/'))
                return false;
        else
                buffer_printf(&pattern, "%s%s", argument[0] == '~' ? "\\" : "", argument);

        CLEANUP(file_rules_release) FileRules trial = { 0 };
        Error ignored;
        if (block->scope != 0 || !argument[0] ||
            file_rules_add(&trial, false, "/", buffer_data(&pattern), &ignored) < 0)
                return false;

        Scope *scope = (Scope *) (void *) buffer_reserve(&parser->scopes, sizeof(Scope));
        if (!scope)
                return false;
        *scope = (Scope){ .pattern = buffer_steal(&pattern) };
        parser->failed |= !scope->pattern;
        block->scope = parser_count_scopes(parser);
        buffer_commit(&parser->scopes, sizeof(Scope));
        return true;
}

static void open_block(Parser *parser) {
        if (parser->depth + 1 == DEPTH_MAX) {
                parser->excess_depth++;
                report(parser, true);
                return;
        }
        Block *block = &parser->blocks[parser->depth + 1];
        *block = parser->blocks[parser->depth++];
        if (block->skipped)
                return;

        bool understood = true;
        if (word_is(parser, 0, "IfModule"))
                block->skipped = !module_test_holds(word_at(parser, 1));
        else if (word_is(parser, 0, "IfVersion"))
                block->skipped = !version_test_holds(parser);
        else if (word_is(parser, 0, "Files") || word_is(parser, 0, "FilesMatch"))
                understood = open_files_block(parser, block);
        else if (word_is(parser, 0, "Limit") || word_is(parser, 0, "LimitExcept"))
                understood = has_argument(parser, "GET") == word_is(parser, 0, "Limit");
        else if (word_is(parser, 0, "RequireAll") || word_is(parser, 0, "RequireAny"))
                block->needs_all = word_is(parser, 0, "RequireAll");
        else
                understood = false;

        if (!understood) {
                block->skipped = true;
                report(parser, true);
        }
}

static void take_require(const Parser *parser, const Block *block, Scope *scope) {
        bool for_all = word_is(parser, 1, "all");
        if (for_all && word_is(parser, 2, "granted"))
                scope->granted = true;
        else if (!word_is(parser, 1, "not")) {
                scope->refused = true;
                scope->vetoed |= block->needs_all;
        }
        if (!for_all)
                report(parser, true);
}

static bool directive_is_one_of(const Parser *parser, const char *const *names) {
        for (; *names; names++)
                if (word_is(parser, 0, *names))
                        return true;
        return false;
}

/* As in [F], [L,R=404] and "RedirectMatch 403". */
static bool directive_refuses(const Parser *parser) {
        static const char *const signs[] = { "[F]",  "[F,",  ",F]", ",F,",  "forbidden",
                                             "=403", "=404", "[G",  " 403", " 404" };
        for (size_t i = 0; i < ELEMENTS(signs); i++)
                if (strcasestr(parser->line, signs[i]))
                        return !word_is(parser, 0, "ErrorDocument");
        return word_is(parser, 0, "SetHandler") || word_is(parser, 0, "RemoveHandler");
}

static void take_directive(Parser *parser) {
        /* They only prepare other directives, or concern lists of folders, which lull never gives. */
        static const char *const idle[] = { "RewriteEngine", "RewriteBase",  "RewriteCond", "Options",
                                            "IndexIgnore",   "IndexOptions", NULL };
        const Block *block = &parser->blocks[parser->depth];
        Scope *scope = &parser_scopes(parser)[block->scope];
        bool is_allow = word_is(parser, 0, "Allow");

        if (word_is(parser, 0, "Require"))
                take_require(parser, block, scope);
        else if ((is_allow || word_is(parser, 0, "Deny")) && has_argument(parser, "all"))
                *(is_allow ? &scope->allows_all : &scope->denies_all) = true;
        else if (is_allow || word_is(parser, 0, "Deny"))
                report(parser, true);
        else if (word_is(parser, 0, "Order"))
                scope->denies_by_default = strncasecmp(word_at(parser, 1), "deny", strlen("deny")) != 0;
        else if (word_is(parser, 0, "Satisfy"))
                scope->satisfy_any = word_is(parser, 1, "any");
        else if ((word_is(parser, 0, "php_flag") || word_is(parser, 0, "php_value")) &&
                 word_is(parser, 1, "engine") && (word_is(parser, 2, "off") || word_is(parser, 2, "0")))
                scope->engine_off = true;
        else if (!directive_is_one_of(parser, idle))
                report(parser, directive_refuses(parser));
}

static void take_line(Parser *parser, const char *line) {
        parser->line = line;
        if (line[0] == '#' || line[0] == '\0')
                return;
        if (after_prefix(line, "</")) {
                if (parser->excess_depth > 0)
                        parser->excess_depth--;
                else if (parser->depth > 0)
                        parser->depth--;
        } else if (line[0] == '<') {
                const char *end = strrchr(line, '>');
                split_words(parser, line + 1, end ? end : line + strlen(line));
                open_block(parser);
        } else if (!parser->blocks[parser->depth].skipped) {
                split_words(parser, line, line + strlen(line));
                take_directive(parser);
        }
}

static void announce(const Parser *parser, const Scope *scope) {
        const HtaccessListener *listener = parser->listener;
        Restriction restriction = { .pattern = scope->pattern };
        if (scope->vetoed || (scope->refused && !scope->granted))
                restriction.raises |= BARRIER_REQUIRE;
        else if (scope->granted)
                restriction.lifts |= BARRIER_REQUIRE;

        if (scope->denies_by_default ? scope->denies_all || !scope->allows_all
                                     : scope->denies_all && !scope->allows_all)
                restriction.raises |= BARRIER_ORDER;
        else if (scope->allows_all)
                restriction.lifts |= BARRIER_ORDER;

        if (scope->satisfy_any && restriction.lifts)
                restriction = (Restriction){ scope->pattern, .lifts = BARRIER_REQUIRE | BARRIER_ORDER };
        if (restriction.raises || restriction.lifts)
                listener->restriction(&restriction, listener->userdata);

        /* Apache would send the source; here the scripts are refused. */
        bool covers_all = !scope->pattern || streq(scope->pattern, "*");
        if (scope->engine_off)
                listener->restriction(
                        &(Restriction){ covers_all ? "*.php" : scope->pattern, .raises = BARRIER_ENGINE },
                        listener->userdata);
}

int htaccess_parse(const char *text, const HtaccessListener *listener) {
        CLEANUP(parser_release) Parser parser = { .listener = listener };
        CLEANUP(buffer_release) Buffer line = { 0 };
        buffer_append(&parser.scopes, &(Scope){ 0 }, sizeof(Scope));
        while (*text && buffer_error(&parser.scopes) == 0) {
                size_t length = strcspn(text, "\n");
                bool goes_on = length > 0 && text[length - 1] == '\\' && text[length] && text[length + 1];
                buffer_append(&line, text, length - goes_on);
                text += length + (text[length] == '\n');
                parser.number++;
                if (goes_on)
                        continue;
                take_line(&parser, buffer_data(&line) + strspn(buffer_data(&line), BLANKS));
                parser.failed |= buffer_error(&line) < 0;
                buffer_clear(&line);
        }
        if (parser.failed || buffer_error(&parser.scopes) < 0)
                return -ENOMEM;
        for (size_t i = 0; i < parser_count_scopes(&parser); i++)
                announce(&parser, &parser_scopes(&parser)[i]);
        return 0;
}
