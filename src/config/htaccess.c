/* Sorts the lines of an .htaccess file by a fixed list, in one pass. */
#include "config/htaccess.h"

#include <assert.h>

#include "config/lexer.h"

#define BLANKS " \t\f\v"

/* In the lists below, a final "..." stands for any rest, and the letter case is ignored. The lines that they
 * are compared with have single spaces between their words, and no quotes around them. */

/* These are about fields, expiry or compression, or say what lull does anyway. */
static const char *const idle_directives[] = {
        "AddCharset ...",
        "AddDefaultCharset ...",
        "AddOutputFilterByType DEFLATE ...",
        "CGIPassAuth ...",
        "DirectoryIndex index.html",
        "DirectoryIndex index.html index.php",
        "DirectoryIndex index.php",
        "DirectoryIndex index.php index.html",
        "ExpiresActive ...",
        "ExpiresByType ...",
        "ExpiresDefault ...",
        "FileETag ...",
        "Header ...",
        "RewriteBase ...",
        "RewriteEngine off",
        "RewriteEngine on",
        "Satisfy all",
        "ServerSignature ...",
        "SetEnvIf Authorization ...",
        "SetOutputFilter DEFLATE",
        NULL,
};
static const char *const idle_options[] = { "+FollowSymLinks", "-Indexes", "-MultiViews", NULL };
static const char *const engine_off[] = { "php_flag engine off", "php_flag engine 0", NULL };

/* A front controller gets the paths that name no file, as with Fallback=. */
static const char *const no_file_conditions[] = { "%{REQUEST_FILENAME} !-f", "%{SCRIPT_FILENAME} !-f", NULL };
static const char *const idle_conditions[] = {
        "%{REQUEST_FILENAME} !-d",      "%{REQUEST_FILENAME} !-l",   "%{SCRIPT_FILENAME} !-d",
        "%{ENV:REDIRECT_STATUS} =\"\"", "%{ENV:REDIRECT_STATUS} ^$", NULL,
};
static const char *const all_paths[] = { "^", ".", ".?", ".*", "^.*$", "(.*)", "^(.*)$", "^(.+)$", NULL };
static const char *const front_controllers[] = { "index.php", "/index.php", "%{ENV:BASE}/index.php", NULL };
static const char *const other_front_controllers[] = { "index.php?...",
                                                       "/index.php?...",
                                                       "index.php/...",
                                                       "/index.php/...",
                                                       "index.html",
                                                       "/index.html",
                                                       NULL };
static const char *const idle_flags[] = { "L", "END", "NC", "QSA", "E=BASE:...", "E=HTTP_...", NULL };

/* Laravel and Symfony redirect a page's second address, which has a final slash or index.php in it. */
static const char *const tidying_rules[] = {
        "^(.*)/$ /$1 [L,R=301]",
        "^index\\.php(?:/(.*)|$) %{ENV:BASE}/$1 [R=301,L]",
        "^index\\.php(/(.*)|$) %{ENV:BASE}/$2 [R=301,L]",
        NULL,
};
#define FINAL_SLASH_CONDITION "%{REQUEST_URI} (.+)/$"
#define FINAL_SLASH_RULE "^ %1 [L,R=301]"

/* The sections that hold for every GET in Apache 2.4 with the usual modules, and those that add nothing. */
static const char *const sections_that_hold[] = {
        "IfModule mod_authz_core.c",
        "IfModule authz_core_module",
        "IfModule mod_authz_host.c",
        "IfModule mod_access_compat.c",
        "IfModule mod_auth_basic.c",
        "IfModule mod_rewrite.c",
        "IfModule rewrite_module",
        "IfModule mod_version.c",
        "IfVersion >= 2.3",
        "IfVersion >= 2.4",
        "IfVersion > 2.2",
        "Files *",
        "FilesMatch .*",
        "FilesMatch .",
        NULL,
};
static const char *const sections_to_skip[] = {
        "IfModule !mod_authz_core.c",
        "IfModule !authz_core_module",
        "IfModule !mod_rewrite.c",
        "IfModule !rewrite_module",
        "IfVersion < 2.3",
        "IfVersion < 2.4",
        "IfVersion <= 2.2",
        "Files .htaccess",
        "Files .htpasswd",
        "FilesMatch ^\\.ht",
        NULL,
};

/* Who a Require line may ask for, other than everybody or nobody. */
static const char *const some_visitors[] = { "valid-user", "user ...", "group ...", "ip ...",
                                             "host ...",   "local",    NULL };

/* How far the lines of a section hold, from the most to the least. */
typedef enum Reach {
        REACH_ALL,
        REACH_READS, /* all files, but not every method */
        REACH_SOME,
        REACH_NONE,
} Reach;

typedef struct Section {
        Reach reach;
        bool requires_all; /* <RequireAll>, in which a grant lifts no other line */
} Section;

/* The RewriteCond lines since the last rule. */
typedef struct Conditions {
        bool no_file, is_file, final_slash, other;
        unsigned count;
} Conditions;

typedef struct Classifier {
        Htaccess result;
        bool is_root;
        unsigned line;
        Section sections[HTACCESS_DEPTH_MAX + 1]; /* the first is the file itself */
        size_t depth;

        Conditions conditions;
        bool files_pass; /* an earlier rule has ended the rewriting for every file that exists */

        bool require_restricts, require_grants;
        bool order_denies_last, deny_all, allow_all;
        unsigned denial_line;
} Classifier;

static bool is_listed(const char *text, const char *const *list) {
        for (; *list; list++) {
                const char *rest = strstr(*list, "...");
                if (rest ? strncasecmp(text, *list, (size_t) (rest - *list)) == 0 : strcaseeq(text, *list))
                        return true;
        }
        return false;
}

/* Cuts `words` apart. */
static bool all_are_listed(char *words, const char *separators, const char *const *list) {
        for (const char *word; (word = strsep(&words, separators));)
                if (*word && !is_listed(word, list))
                        return false;
        return true;
}

/* What follows the directive's name, or NULL if the line has another. */
static char *arguments_of(char *line, const char *name) {
        size_t length = strlen(name);
        return strncasecmp(line, name, length) == 0 && line[length] == ' ' ? line + length + 1 : NULL;
}

static Reach classifier_reach(const Classifier *classifier) {
        return classifier->sections[classifier->depth].reach;
}

static void classifier_raise(Classifier *classifier, HtaccessEffect effect, unsigned line) {
        if (effect <= classifier->result.effect)
                return;
        classifier->result.effect = effect;
        classifier->result.line = line;
}

static void take_unknown(Classifier *classifier) {
        classifier_raise(classifier, HTACCESS_RULES, classifier->line);
}

static bool limit_covers_get(char *section) {
        char *methods = arguments_of(section, "Limit");
        for (const char *method; methods && (method = strsep(&methods, " "));)
                if (streq(method, "GET"))
                        return true;
        return false;
}

static Reach section_reach(Classifier *classifier, char *section) {
        if (is_listed(section, sections_to_skip))
                return REACH_NONE;
        if (is_listed(section, sections_that_hold))
                return REACH_ALL;
        if (is_listed(section, (const char *[]){ "IfModule ...", "IfVersion ...", "Files ...",
                                                 "FilesMatch ...", NULL }))
                return REACH_SOME;

        if (classifier_reach(classifier) != REACH_NONE)
                take_unknown(classifier);
        if (strcaseeq(section, "RequireAll") || strcaseeq(section, "RequireAny"))
                return REACH_ALL;
        return limit_covers_get(section) ? REACH_READS : REACH_SOME;
}

/* `section` is what stands between the brackets. Returns false if there is no room for it. */
static bool take_section(Classifier *classifier, char *section) {
        if (section[0] == '/') {
                if (classifier->depth == 0)
                        take_unknown(classifier);
                else
                        classifier->depth--;
                return true;
        }
        if (classifier->depth == HTACCESS_DEPTH_MAX)
                return false;

        Section opened = { .requires_all = strcaseeq(section, "RequireAll") };
        opened.reach = section_reach(classifier, section);
        opened.reach = MAX(opened.reach, classifier_reach(classifier));
        classifier->sections[++classifier->depth] = opened;
        return true;
}

static void note_denial(Classifier *classifier) {
        if (classifier->denial_line == 0)
                classifier->denial_line = classifier->line;
}

/* A grant guards nothing, but it may open a part of a folder that lull keeps closed. */
static void take_grant(Classifier *classifier, bool *grants) {
        classifier->result.needs_apache = true;
        if (classifier_reach(classifier) <= REACH_READS &&
            !classifier->sections[classifier->depth].requires_all)
                *grants = true;
}

static void take_require(Classifier *classifier, const char *whom) {
        if (strcaseeq(whom, "all granted")) {
                take_grant(classifier, &classifier->require_grants);
                return;
        }

        bool nobody = strcaseeq(whom, "all denied");
        if (classifier_reach(classifier) <= REACH_READS && (nobody || is_listed(whom, some_visitors)))
                classifier->require_restricts = true;
        if (nobody && classifier_reach(classifier) == REACH_ALL)
                note_denial(classifier);
        else
                take_unknown(classifier);
}

/* Order, Allow and Deny. Returns false for any other line. */
static bool take_old_access(Classifier *classifier, const char *line) {
        if (strcaseeq(line, "Allow from all")) {
                take_grant(classifier, &classifier->allow_all);
                return true;
        }

        bool denies_last = strcaseeq(line, "Order allow,deny");
        bool deny_all = strcaseeq(line, "Deny from all");
        if (!denies_last && !deny_all && !strcaseeq(line, "Order deny,allow"))
                return false;
        if (classifier_reach(classifier) != REACH_ALL)
                take_unknown(classifier);
        if (classifier_reach(classifier) > REACH_READS)
                return true;

        if (deny_all)
                classifier->deny_all = true;
        else
                classifier->order_denies_last = denies_last;
        if (deny_all || denies_last)
                note_denial(classifier);
        return true;
}

static void take_condition(Conditions *conditions, const char *condition) {
        conditions->count++;
        if (is_listed(condition, no_file_conditions))
                conditions->no_file = true;
        else if (strcaseeq(condition, "%{REQUEST_FILENAME} -f"))
                conditions->is_file = true;
        else if (strcaseeq(condition, FINAL_SLASH_CONDITION))
                conditions->final_slash = true;
        else if (!is_listed(condition, idle_conditions))
                conditions->other = true;
}

static void take_rule(Classifier *classifier, char *rule) {
        Conditions conditions = classifier->conditions;
        classifier->conditions = (Conditions){ 0 };
        bool is_general = !conditions.other && !conditions.is_file;
        bool tidies = is_listed(rule, tidying_rules) ||
                      (conditions.final_slash && strcaseeq(rule, FINAL_SLASH_RULE));
        if (classifier->is_root && is_general && tidies)
                return;

        const char *pattern = strsep(&rule, " ");
        const char *target = strsep(&rule, " ");
        bool is_last = rule && strcaseeq(rule, "[L]");
        if (!target || (rule && !all_are_listed(rule, "[,]", idle_flags))) {
                take_unknown(classifier);
                return;
        }

        bool for_all_paths = is_listed(pattern, all_paths);
        if (streq(target, "-")) {
                if (is_last && for_all_paths && conditions.is_file && conditions.count == 1 &&
                    classifier_reach(classifier) == REACH_ALL)
                        classifier->files_pass = true;
                return;
        }

        bool spares_files = conditions.no_file || classifier->files_pass;
        bool is_fallback = classifier->is_root && for_all_paths && is_general && spares_files;
        if (is_fallback && is_listed(target, other_front_controllers))
                classifier->result.needs_apache = true;
        else if (!is_fallback || !is_listed(target, front_controllers))
                take_unknown(classifier);
}

static void take_directive(Classifier *classifier, char *line) {
        char *rest = NULL;
        if (is_listed(line, idle_directives) || take_old_access(classifier, line))
                return;
        if (classifier->is_root && strcaseeq(line, "FallbackResource /index.php"))
                return;

        if (is_listed(line, engine_off))
                classifier_raise(classifier, HTACCESS_NO_SCRIPTS, classifier->line);
        else if (arguments_of(line, "ErrorDocument"))
                classifier->result.needs_apache = true;
        else if ((rest = arguments_of(line, "Require")))
                take_require(classifier, rest);
        else if ((rest = arguments_of(line, "RewriteCond")))
                take_condition(&classifier->conditions, rest);
        else if ((rest = arguments_of(line, "RewriteRule")))
                take_rule(classifier, rest);
        else if (!(rest = arguments_of(line, "Options")) || !all_are_listed(rest, " ", idle_options))
                take_unknown(classifier);
}

/* Leaves single spaces between the words, and drops the quotes around each word that has no blank in it. */
static void line_tidy(char *line) {
        char *end = line;
        for (const char *word = line + strspn(line, BLANKS); *word;) {
                size_t length = strcspn(word, BLANKS);
                const char *next = word + length + strspn(word + length, BLANKS);
                if (length > 2 && word[0] == '"' && memchr(word + 1, '"', length - 1) == word + length - 1) {
                        word++;
                        length -= 2;
                }
                if (end > line)
                        *end++ = ' ';
                memmove(end, word, length);
                end += length;
                word = next;
        }
        *end = '\0';
}

/* Returns false if the rest of the file cannot be followed. */
static bool take_line(Classifier *classifier, char *line) {
        line += strspn(line, BLANKS);
        if (line[0] == '\0' || line[0] == '#')
                return true;

        char *bracket = line[0] == '<' ? strrchr(line, '>') : NULL;
        if (bracket) {
                *bracket = '\0';
                line_tidy(line + 1);
                return take_section(classifier, line + 1);
        }
        line_tidy(line);
        if (classifier_reach(classifier) != REACH_NONE)
                take_directive(classifier, line);
        return true;
}

/* Cuts the next line off the text. As in Apache, a final backslash continues it, even if it is a comment. */
static char *text_take_line(char **text, unsigned *n_lines) {
        char *line = *text, *from = line, *to = line;
        for (++*n_lines; *from && *from != '\n';) {
                if (from[0] == '\\' && from[1] == '\n') {
                        from += 2;
                        ++*n_lines;
                } else {
                        *to++ = *from++;
                }
        }
        *text = *from ? from + 1 : from;
        *to = '\0';
        return line;
}

static Htaccess classifier_conclude(Classifier *classifier) {
        bool by_require = classifier->require_restricts && !classifier->require_grants;
        bool by_order = classifier->deny_all && !classifier->allow_all;
        if (classifier->order_denies_last)
                by_order = classifier->deny_all || !classifier->allow_all;

        Htaccess *result = &classifier->result;
        if (classifier->depth > 0)
                take_unknown(classifier);
        result->guards_all = by_require || by_order;
        if (result->guards_all)
                classifier_raise(classifier, HTACCESS_DENIES, classifier->denial_line);
        if (result->effect == HTACCESS_NO_SCRIPTS || result->effect == HTACCESS_RULES)
                result->needs_apache = true;
        assert((result->effect == HTACCESS_HARMLESS) == (result->line == 0));
        return *result;
}

int htaccess_classify(const char *data, size_t size, bool is_root, Htaccess *result) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        Error unused;
        int r = size <= HTACCESS_SIZE_MAX ? text_decode("", data, size, &text, &unused) : -EFBIG;
        if (r == -ENOMEM)
                return r;

        Classifier classifier = { .is_root = is_root };
        bool readable = r >= 0;
        unsigned n_lines = 0;
        for (char *rest = text.memory; readable && rest && *rest;) {
                classifier.line = n_lines + 1;
                readable = take_line(&classifier, text_take_line(&rest, &n_lines));
        }
        *result = readable ? classifier_conclude(&classifier) : HTACCESS_UNREADABLE;
        return 0;
}
