/* Reads as much of the syntax of nginx, Apache and Caddy as it takes to find their sites. */
#include "cli/service/proxy-sites.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SPACE " \t\r\n"

/* How certbot sends a name on to HTTPS. Its block answers every other name with 404. */
#define REDIRECT_TARGET "https://$host$request_uri"
#define REDIRECT "%s {\n        return 301 " REDIRECT_TARGET ";\n    } # managed by Certbot\n\n    "

/* Statements. */

typedef enum StatementKind {
        STATEMENT_PLAIN,
        STATEMENT_OPENS,
        STATEMENT_CLOSES,
} StatementKind;

typedef struct Statement {
        StatementKind kind;
        Strings words;
        const char *start, *end; /* of its first and last word */
} Statement;

typedef struct Reader {
        const Proxy *proxy;
        const Layout *layout;
        const char *next;
} Reader;

static Reader reader_start(const Proxy *proxy, const Layout *layout, const char *text) {
        const char *rest = after_prefix(text, BYTE_ORDER_MARK);
        return (Reader){ proxy, layout, rest ? rest : text };
}

static void statement_release(Statement *statement) {
        strings_release(&statement->words);
        *statement = (Statement){ 0 };
}

static bool statement_is(const Statement *statement, const char *keyword) {
        return statement->words.count > 0 && strcaseeq(statement->words.items[0], keyword);
}

static const char *skip_word(ProxyKind kind, const char *word) {
        const char *next = word;
        if (*word == '"' || (*word == '\'' && kind != PROXY_CADDY)) {
                for (next++; *next && *next != *word; next++)
                        if (next[0] == '\\' && next[1])
                                next++;
                return *next ? next + 1 : next;
        }
        for (; *next && !strchr(SPACE, *next); next++)
                if (kind == PROXY_NGINX && next > word && (*next == ';' || (*next == '{' && next[-1] != '$')))
                        break;
        return next;
}

/* Whether the next byte is a brace or the like that ends the statement. */
static bool reader_take_ending(Reader *reader, Statement *statement) {
        ProxyKind kind = reader->proxy->kind;
        const char *next = reader->next;
        bool is_brace = *next == '{' || *next == '}';
        if (kind == PROXY_APACHE || (kind == PROXY_CADDY && !strchr(SPACE, next[1])))
                is_brace = false;
        if (is_brace) {
                statement->kind = *next == '{' ? STATEMENT_OPENS : STATEMENT_CLOSES;
                return true;
        }
        if (kind == PROXY_NGINX)
                return *next == ';';
        if (*next != '\n' || statement->words.count == 0)
                return false;
        return statement->end[-1] != (kind == PROXY_APACHE ? '\\' : ',');
}

/* Returns false at the end of the text. */
static bool reader_take(Reader *reader, Statement *statement) {
        Pool *pool = reader->layout->pool;
        statement_release(statement);
        for (bool has_ended = false; !has_ended;) {
                const char *next = reader->next;
                if (*next == '\0' && statement->words.count == 0)
                        return false;
                if (*next == '\0')
                        break;
                has_ended = reader_take_ending(reader, statement);
                if (has_ended || strchr(SPACE, *next))
                        reader->next++;
                else if (*next == '#')
                        reader->next += strcspn(next, "\n");
                else {
                        if (!statement->start)
                                statement->start = next;
                        statement->end = reader->next = skip_word(reader->proxy->kind, next);
                        CLEANUP(freep) char *word = strndup(next, (size_t) (reader->next - next));
                        pool->failed |= !word || strings_add(&statement->words, word) < 0;
                }
        }
        if (reader->proxy->kind == PROXY_APACHE && statement_is(statement, "<VirtualHost"))
                statement->kind = STATEMENT_OPENS;
        if (reader->proxy->kind == PROXY_APACHE && statement_is(statement, "</VirtualHost>"))
                statement->kind = STATEMENT_CLOSES;
        return !pool->failed;
}

/* Names. */

bool hosts_contain(const Strings *hosts, const char *host) {
        for (size_t i = 0; i < hosts->count; i++)
                if (strcaseeq(hosts->items[i], host))
                        return true;
        return false;
}

static bool hosts_overlap(const Strings *some, const Strings *others) {
        for (size_t i = 0; i < some->count; i++)
                if (hosts_contain(others, some->items[i]))
                        return true;
        return false;
}

/* A name as it is written, such as https://shop.example:8443, in its three pieces. */
typedef struct Spelling {
        const char *before, *host, *after;
} Spelling;

/* The reverse of proxy_spell_name(). A pattern of the user's stays as it is. */
static const char *host_of_pattern(Pool *pool, const char *pattern) {
        Buffer out = { 0 };
        for (const char *next = pattern + strlen("~^"); *next && !streq(next, "$"); next++)
                if (after_prefix(next, ".+")) {
                        buffer_append_char(&out, '*');
                        next++;
                } else if (!after_prefix(next, "\\."))
                        buffer_append_char(&out, *next);
        const char *host = pool_adopt(pool, buffer_steal(&out));
        return domain_is_valid(host) ? host : pattern;
}

static Spelling spelling_parse(Pool *pool, const char *name) {
        if (after_prefix(name, "~^"))
                return (Spelling){ "", host_of_pattern(pool, name), "" };
        const char *scheme_end = strstr(name, "://");
        const char *host = scheme_end ? scheme_end + strlen("://") : name + strspn(name, "\"'");
        int length = (int) strcspn(host, ":/\"'");
        return (Spelling){ pool_printf(pool, "%.*s", (int) (host - name), name),
                           pool_printf(pool, "%.*s", length, host), host + length };
}

/* Sites. */

typedef struct Site {
        Reader start;         /* ahead of the statement that opens it */
        Strings names, hosts; /* as they are written, and what they stand for */
        bool serves;          /* it passes requests to the service */
        bool has_tls, leads_to_tls;
        const char *redirect; /* the first of certbot's, or NULL */
} Site;

static void site_release(Site *site) {
        strings_release(&site->names);
        strings_release(&site->hosts);
        *site = (Site){ 0 };
}

static bool opens_site(const Proxy *proxy, const Statement *statement) {
        if (statement->kind != STATEMENT_OPENS || statement->words.count == 0)
                return false;
        if (proxy->kind == PROXY_NGINX)
                return statement_is(statement, "server");

        /* In a Caddyfile, a snippet's name or a directive may stand where an address does. */
        const char *word = statement->words.items[0];
        return proxy->kind == PROXY_APACHE || after_prefix(word, "localhost") ||
               (word[0] != '(' && strpbrk(word, ".:$"));
}

/* `depth` is 0 for the statement that opens the site. */
static bool gives_names(const Proxy *proxy, const Statement *statement, int depth) {
        if (proxy->kind == PROXY_CADDY)
                return depth == 0;
        if (proxy->kind == PROXY_NGINX)
                return depth == 1 && statement_is(statement, "server_name");
        return statement_is(statement, "ServerName") || statement_is(statement, "ServerAlias");
}

static int depth_after(const Statement *statement, int depth) {
        if (statement->kind == STATEMENT_OPENS)
                return depth + 1;
        return statement->kind == STATEMENT_CLOSES ? depth - 1 : depth;
}

static bool mentions(const Statement *statement, const char *text) {
        for (size_t i = 0; i < statement->words.count; i++) {
                const char *found = strstr(statement->words.items[i], text);
                if (found && strchr("\"'/|:$", found[strlen(text)]))
                        return true;
        }
        return false;
}

static bool redirects_to_tls(const Statement *statement) {
        static const char *const keywords[] = { "return",     "rewrite",       "redir",
                                                "Redirect",   "RedirectMatch", "RedirectPermanent",
                                                "RewriteRule" };
        bool redirects = false;
        for (size_t i = 0; i < ELEMENTS(keywords); i++)
                redirects |= statement_is(statement, keywords[i]);
        for (size_t i = 1; redirects && i < statement->words.count; i++)
                if (strstr(statement->words.items[i], "https://"))
                        return true;
        return false;
}

static void site_add_names(Site *site, const Statement *statement) {
        Pool *pool = site->start.layout->pool;
        bool is_caddy = site->start.proxy->kind == PROXY_CADDY;
        for (size_t i = is_caddy ? 0 : 1; i < statement->words.count; i++) {
                const char *name = statement->words.items[i];
                if (is_caddy)
                        name = pool_printf(pool, "%.*s", (int) strcspn(name, ","), name);
                if (name[0] != '\0' && !streq(name, "\\"))
                        pool->failed |= strings_add(&site->names, name) < 0 ||
                                        strings_add(&site->hosts, spelling_parse(pool, name).host) < 0;
        }
}

/* Returns false if there is no further site. */
static bool reader_take_site(Reader *reader, Site *site) {
        const Layout *layout = reader->layout;
        CLEANUP(statement_release) Statement statement = { 0 };
        site_release(site);
        do {
                site->start = *reader;
                if (!reader_take(reader, &statement))
                        return false;
        } while (!opens_site(reader->proxy, &statement));

        const char *upstream = pool_printf(layout->pool, "http://lull-%s", layout->name);
        const char *part = proxy_part_path(reader->proxy, layout, PROXY_PART_SITE);
        const char *condition = NULL;
        int depth = 0;
        do {
                if (gives_names(reader->proxy, &statement, depth))
                        site_add_names(site, &statement);
                site->serves |= mentions(&statement, part) || mentions(&statement, upstream) ||
                                mentions(&statement, layout->socket);
                site->has_tls |= statement_is(&statement, "ssl_certificate") ||
                                 statement_is(&statement, "SSLCertificateFile");
                site->leads_to_tls |= redirects_to_tls(&statement);
                if (!site->redirect && mentions(&statement, REDIRECT_TARGET))
                        site->redirect = condition;
                condition = depth == 1 && mentions(&statement, "($host") ? statement.start : NULL;
                depth = depth_after(&statement, depth);
        } while (depth > 0 && reader_take(reader, &statement));
        return !layout->pool->failed;
}

bool proxy_sites_list(const Proxy *proxy, const Layout *layout, const char *text, Strings *hosts) {
        CLEANUP(site_release) Site site = { 0 };
        bool found = false;
        for (Reader reader = reader_start(proxy, layout, text); reader_take_site(&reader, &site);) {
                found |= site.serves;
                for (size_t i = 0; i < site.hosts.count && site.serves; i++)
                        if (!hosts_contain(hosts, site.hosts.items[i]))
                                layout->pool->failed |= strings_add(hosts, site.hosts.items[i]) < 0;
        }
        return found;
}

bool proxy_sites_have_rival(const Proxy *proxy, const Layout *layout, const char *text, const char *host) {
        CLEANUP(site_release) Site site = { 0 };
        for (Reader reader = reader_start(proxy, layout, text); reader_take_site(&reader, &site);)
                if (!site.serves && (site.has_tls || !site.leads_to_tls) && hosts_contain(&site.hosts, host))
                        return true;
        return false;
}

/* Renaming. */

/* Copies a text from front to back, with changes on the way. */
typedef struct Editor {
        const char *copied; /* up to here */
        Buffer out;
} Editor;

static void editor_replace(Editor *editor, const char *start, const char *end, const char *text) {
        buffer_append(&editor->out, editor->copied, (size_t) (start - editor->copied));
        buffer_append_text(&editor->out, text);
        editor->copied = end;
}

/* What is alone on its line takes the line with it. */
static void editor_delete(Editor *editor, const char *start, const char *end) {
        const char *line = start, *line_end = end + strspn(end, " \t\r");
        while (line > editor->copied && strchr(" \t", line[-1]))
                line--;
        if (line[-1] == '\n' && *line_end == '\n')
                editor_replace(editor, line, line_end + 1, "");
        else
                editor_replace(editor, start, end, "");
}

static void editor_release(Editor *editor) {
        buffer_release(&editor->out);
}

/* A new name gets the scheme and port that the user gave to the first one. */
static const char *site_spell(const Site *site, const char *host) {
        const Proxy *proxy = site->start.proxy;
        const Layout *layout = site->start.layout;
        const char *usual = proxy_spell_name(proxy, layout, host);
        if (proxy->kind != PROXY_CADDY || site->names.count == 0 || !streq(usual, host) ||
            streq(site->names.items[0], proxy_spell_name(proxy, layout, site->hosts.items[0])))
                return usual;
        Spelling first = spelling_parse(layout->pool, site->names.items[0]);
        return pool_printf(layout->pool, "%s%s%s", first.before, host, first.after);
}

static const char *redirects_for(Pool *pool, const Site *site, const char *end, const Strings *hosts) {
        const char *text = "";
        for (size_t i = 0; i < hosts->count; i++) {
                const char *host = hosts->items[i];
                const char *condition = pool_printf(pool, "if ($host = %s)", host);
                if (host[0] == '*')
                        condition = pool_printf(pool, "if ($host ~ [.]%s$)", host + strlen("*."));
                if (!memmem(site->start.next, (size_t) (end - site->start.next), condition,
                            strlen(condition)))
                        text = pool_printf(pool, "%s" REDIRECT, text, condition);
        }
        return text;
}

/* The first statement with names gets them all, and the others go. */
static int site_write(const Site *site, const Strings *names, const char *redirects, Editor *editor,
                      Error *error) {
        Reader reader = site->start;
        const char *lines = proxy_names_lines(reader.proxy, reader.layout->pool, names);
        CLEANUP(statement_release) Statement statement = { 0 };
        for (int depth = 0; reader_take(&reader, &statement);) {
                if (statement.start && statement.start == site->redirect)
                        editor_replace(editor, statement.start, statement.start, redirects);
                if (statement.start && gives_names(reader.proxy, &statement, depth)) {
                        const char *end = statement.end;
                        if (!lines && reader.proxy->kind == PROXY_NGINX)
                                end = reader.next; /* with its semicolon */
                        if (memchr(statement.start, '#', (size_t) (end - statement.start)))
                                return error_set(error, -EINVAL,
                                                 "a comment stands among the names of a site");
                        if (lines)
                                editor_replace(editor, statement.start, end, lines);
                        else
                                editor_delete(editor, statement.start, end);
                        lines = NULL;
                }
                depth = depth_after(&statement, depth);
                if (depth == 0)
                        break;
        }
        return lines ? error_set(error, -EINVAL, "a site of the service has no names of its own") : 0;
}

static int site_rename(const Site *site, const char *end, const Strings *added, Renaming *renaming,
                       Editor *editor, Error *error) {
        Pool *pool = site->start.layout->pool;
        CLEANUP(strings_release) Strings names = { 0 };
        for (size_t i = 0; i < site->names.count; i++)
                if (!hosts_contain(renaming->dropped, site->hosts.items[i]))
                        pool->failed |= strings_add(&names, site->names.items[i]) < 0;
        size_t n_kept = names.count;
        for (size_t i = 0; i < added->count; i++)
                if (!hosts_contain(&site->hosts, added->items[i]))
                        pool->failed |= strings_add(&names, site_spell(site, added->items[i])) < 0;
        if (n_kept == site->names.count && names.count == n_kept)
                return 0;
        if (names.count == 0)
                return error_set(error, -EINVAL, "the site of %s would be left without a name",
                                 site->hosts.items[0]);

        renaming->needs_certificate |= site->has_tls && names.count > n_kept;
        return site_write(site, &names, redirects_for(pool, site, end, added), editor, error);
}

/* Another site may pass a part of its requests to the service, so the first that has a former name is
 * preferred. */
static void find_main_site(Reader reader, const Strings *former, Site *main_site) {
        for (Reader preferring = reader; reader_take_site(&preferring, main_site);)
                if (main_site->serves && hosts_overlap(&main_site->hosts, former))
                        return;
        while (reader_take_site(&reader, main_site))
                if (main_site->serves)
                        return;
        site_release(main_site);
}

int proxy_sites_rename(const Proxy *proxy, const Layout *layout, const char *text, Renaming *renaming,
                       Error *error) {
        CLEANUP(strings_release) Strings served = { 0 }, added = { 0 };
        (void) proxy_sites_list(proxy, layout, text, &served);
        for (size_t i = 0; i < renaming->added->count; i++)
                if (!hosts_contain(&served, renaming->added->items[i]))
                        layout->pool->failed |= strings_add(&added, renaming->added->items[i]) < 0;

        CLEANUP(editor_release) Editor editor = { .copied = text };
        CLEANUP(site_release) Site site = { 0 }, main_site = { 0 };
        find_main_site(reader_start(proxy, layout, text), renaming->former, &main_site);
        for (Reader reader = reader_start(proxy, layout, text); reader_take_site(&reader, &site);) {
                int r = 0;
                if (site.start.next == main_site.start.next || hosts_overlap(&site.hosts, &main_site.hosts))
                        r = site_rename(&site, reader.next, &added, renaming, &editor, error);
                else if (site.serves)
                        r = site_rename(&site, reader.next, &(Strings){ 0 }, renaming, &editor, error);
                else if (hosts_overlap(&site.hosts, &added))
                        r = error_set(error, -EEXIST, "another site in it has one of the new names");
                if (r < 0)
                        return r;
        }
        buffer_append_text(&editor.out, editor.copied);
        renaming->text = pool_adopt(layout->pool, buffer_steal(&editor.out));
        return pool_error(layout->pool, error);
}
