/* Parses .htaccess files. Access that depends on an address or a password counts as refused. */
#include "cli/site/htaccess.h"

#include "cli/site/expression.h"
#include "cli/site/rewrite.h"
#include "config/environment.h"

#define BLANKS " \t\f"
#define APACHE_VERSION "2.4.99"

enum {
        DEPTH_MAX = 32,
};

/* What the Require lines of a scope or of one group have said. */
typedef struct Votes {
        bool granted, refused;
} Votes;

/* The access directives of the folder, or of a <Files> block. */
typedef struct Scope {
        char *terms; /* NULL for the folder */
        Votes votes;
        bool allows_all, denies_all, denies_by_default;
        bool satisfy_any, engine_off, engine_on;
} Scope;

typedef struct Block {
        size_t scope;
        bool skipped;   /* Apache would not apply it, or it has been reported as a whole */
        size_t group;   /* the depth of the nearest <RequireAll> or <RequireAny>, or 0 */
        bool needs_all; /* in such a group */
        Votes votes;
} Block;

typedef struct Parser {
        const HtaccessListener *listener;
        Buffer scopes; /* an array of Scope; the first is the folder's */
        Block blocks[DEPTH_MAX];
        size_t depth, excess_depth;
        Rewrites rewrites;
        Strings redirects; /* the terms of each one that refuses */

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
                free(parser_scopes(parser)[i].terms);
        rewrites_release(&parser->rewrites);
        strings_release(&parser->redirects);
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

static bool version_test_is_known(const Parser *parser) {
        const char *version = word_at(parser, parser->words.count - 1);
        return parser->words.count > 1 && version[strspn(version, "0123456789.")] == '\0' &&
               !strchr(word_at(parser, 1), '~');
}

static bool open_files_block(Parser *parser, Block *block) {
        bool has_tilde = word_is(parser, 1, "~");
        const char *argument = word_at(parser, has_tilde ? 2 : 1);
        if (block->scope != 0 || !argument[0])
                return false;

        CLEANUP(buffer_release) Buffer terms = { 0 }, glob = { 0 };
        if (has_tilde || word_is(parser, 0, "FilesMatch")) {
                Fidelity fidelity = expression_translate((Expression){ argument, .subject = "" }, &terms);
                if (fidelity == FIDELITY_NONE)
                        return false;
                if (fidelity == FIDELITY_PARTLY)
                        report(parser, true);
        } else if (strchr(argument, '/'))
                return false;
        else {
                /* FileAccess= would take the glob for an expression. */
                bool is_marked = argument[0] == '~' || after_prefix(argument, "path~") ||
                                 after_prefix(argument, "url~");
                buffer_printf(&glob, "%s%s", is_marked ? "\\" : "", argument);
                terms_add(&terms, false, buffer_data(&glob));
        }

        Scope *scope = (Scope *) (void *) buffer_reserve(&parser->scopes, sizeof(Scope));
        if (!scope)
                return false;
        *scope = (Scope){ .terms = buffer_steal(&terms) };
        parser->failed |= !scope->terms || glob.failed;
        *block = (Block){ .scope = parser_count_scopes(parser) };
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
        else if (word_is(parser, 0, "IfVersion") && version_test_is_known(parser))
                block->skipped = !version_test_holds(parser);
        else if (word_is(parser, 0, "Files") || word_is(parser, 0, "FilesMatch"))
                understood = open_files_block(parser, block);
        else if (word_is(parser, 0, "Limit") || word_is(parser, 0, "LimitExcept"))
                understood = has_argument(parser, "GET") == word_is(parser, 0, "Limit");
        else if (word_is(parser, 0, "RequireAll") || word_is(parser, 0, "RequireAny"))
                *block = (Block){ block->scope, .group = parser->depth,
                                  .needs_all = word_is(parser, 0, "RequireAll") };
        else
                understood = false;

        if (!understood) {
                block->skipped = true;
                report(parser, true);
        }
}

static void cast_vote(Parser *parser, bool grants) {
        const Block *block = &parser->blocks[parser->depth];
        Votes *votes = block->group > 0 ? &parser->blocks[block->group].votes
                                        : &parser_scopes(parser)[block->scope].votes;
        *(grants ? &votes->granted : &votes->refused) = true;
}

/* A group has one vote in what is around it. */
static void close_block(Parser *parser) {
        const Block *block = &parser->blocks[parser->depth];
        bool is_group = block->group == parser->depth--;
        if (is_group && (block->votes.granted || block->votes.refused))
                cast_vote(parser, block->needs_all ? !block->votes.refused : block->votes.granted);
}

static void take_require(Parser *parser) {
        bool for_all = word_is(parser, 1, "all");
        if (!word_is(parser, 1, "not"))
                cast_vote(parser, for_all && word_is(parser, 2, "granted"));
        if (!for_all)
                report(parser, true);
}

/* As in "RedirectMatch 404 \.log$" and "Redirect gone /old". */
static void take_redirect(Parser *parser) {
        const char *status = word_at(parser, 1), *path = word_at(parser, 2);
        if (!*path || (status[0] != '4' && status[0] != '5' && !word_is(parser, 1, "gone"))) {
                report(parser, false);
                return;
        }

        CLEANUP(buffer_release) Buffer terms = { 0 }, prefix = { 0 };
        Fidelity fidelity = FIDELITY_EXACT;
        if (word_is(parser, 0, "RedirectMatch"))
                fidelity = expression_translate((Expression){ path, .subject = "url" }, &terms);
        else {
                buffer_append_text(&prefix, "url~^");
                expression_quote(path, &prefix);
                buffer_append_text(&prefix, path[strlen(path) - 1] == '/' ? "" : "(/|$)");
                terms_add(&terms, false, buffer_data(&prefix));
        }
        if (fidelity != FIDELITY_EXACT)
                report(parser, true);
        if (fidelity != FIDELITY_NONE)
                parser->failed |= terms.failed || prefix.failed ||
                                  strings_add(&parser->redirects, buffer_data(&terms)) < 0;
}

static void take_rewrite(Parser *parser) {
        RewriteOutcome outcome = rewrites_take(&parser->rewrites, &parser->words);
        if (outcome != REWRITE_UNDERSTOOD)
                report(parser, outcome == REWRITE_UNKNOWN_GUARD);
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
                take_require(parser);
        else if (block->scope == 0 && strncasecmp(word_at(parser, 0), "Rewrite", strlen("Rewrite")) == 0)
                take_rewrite(parser);
        else if (block->scope == 0 && (word_is(parser, 0, "Redirect") || word_is(parser, 0, "RedirectMatch")))
                take_redirect(parser);
        else if ((is_allow || word_is(parser, 0, "Deny")) && has_argument(parser, "all"))
                *(is_allow ? &scope->allows_all : &scope->denies_all) = true;
        else if (is_allow || word_is(parser, 0, "Deny"))
                report(parser, true);
        else if (word_is(parser, 0, "Order"))
                scope->denies_by_default = strncasecmp(word_at(parser, 1), "deny", strlen("deny")) != 0;
        else if (word_is(parser, 0, "Satisfy"))
                scope->satisfy_any = word_is(parser, 1, "any");
        else if ((word_is(parser, 0, "php_flag") || word_is(parser, 0, "php_value")) &&
                 word_is(parser, 1, "engine")) {
                scope->engine_on = word_is(parser, 2, "on") || word_is(parser, 2, "1");
                scope->engine_off = !scope->engine_on;
        } else if (!directive_is_one_of(parser, idle))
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
                        close_block(parser);
        } else if (line[0] == '<') {
                const char *end = strrchr(line, '>');
                split_words(parser, line + 1, end ? end : line + strlen(line));
                open_block(parser);
        } else if (!parser->blocks[parser->depth].skipped) {
                split_words(parser, line, line + strlen(line));
                take_directive(parser);
        }
}

static void announce_restriction(Parser *parser, const char *terms, Restriction restriction) {
        CLEANUP(freep) char *patterns = terms ? terms_finish(terms) : NULL;
        parser->failed |= terms && !patterns;
        restriction.pattern = patterns;
        parser->listener->restriction(&restriction, parser->listener->userdata);
}

static void announce_scope(Parser *parser, const Scope *scope) {
        Restriction restriction = { 0 };
        if (scope->votes.granted)
                restriction.lifts |= BARRIER_REQUIRE;
        else if (scope->votes.refused)
                restriction.raises |= BARRIER_REQUIRE;

        if (scope->denies_by_default ? scope->denies_all || !scope->allows_all
                                     : scope->denies_all && !scope->allows_all)
                restriction.raises |= BARRIER_ORDER;
        else if (scope->allows_all)
                restriction.lifts |= BARRIER_ORDER;

        if (scope->satisfy_any && restriction.lifts)
                restriction = (Restriction){ .lifts = BARRIER_REQUIRE | BARRIER_ORDER };
        if (restriction.raises || restriction.lifts)
                announce_restriction(parser, scope->terms, restriction);
        if (!scope->engine_off && !scope->engine_on)
                return;

        /* Apache would send the source; here the scripts are refused. */
        CLEANUP(buffer_release) Buffer scripts = { 0 };
        terms_add(&scripts, false, "*.php");
        buffer_append_text(&scripts, scope->terms ? scope->terms : "");
        parser->failed |= scripts.failed;
        announce_restriction(parser, buffer_data(&scripts),
                             scope->engine_off ? (Restriction){ .raises = BARRIER_ENGINE }
                                               : (Restriction){ .lifts = BARRIER_ENGINE });
}

static void announce(Parser *parser) {
        const HtaccessListener *listener = parser->listener;
        const Rewrites *rewrites = &parser->rewrites;
        for (size_t i = 0; i < parser_count_scopes(parser); i++)
                announce_scope(parser, &parser_scopes(parser)[i]);
        if (rewrites->is_used && !rewrites->inherits)
                listener->own_rewrites(listener->userdata);
        for (size_t i = 0; i < rewrites->refusals.count && !rewrites->is_off; i++)
                listener->refusal(rewrites->refusals.items[i], true, listener->userdata);
        for (size_t i = 0; i < parser->redirects.count; i++)
                listener->refusal(parser->redirects.items[i], false, listener->userdata);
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
        if (parser.failed || parser.rewrites.failed || buffer_error(&parser.scopes) < 0)
                return -ENOMEM;
        while (parser.depth > 0)
                close_block(&parser);
        announce(&parser);
        return parser.failed ? -ENOMEM : 0;
}
