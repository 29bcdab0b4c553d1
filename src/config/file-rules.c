/* Keeps and applies the rules of FileAccess=. */
#include "config/file-rules.h"

#include <fnmatch.h>

#include "base/filesystem.h"
#include "config/words.h"
#include "proto/target.h"

/* A path is the client's, and may be long. regexec() would go through it anew from each place where a match
 * could begin, but takes one pass after "^.*". */
static int expression_compile(const char *text, bool is_for_paths, regex_t **result, Error *error) {
        bool any_case = text[0] == '*';
        text += any_case;
        CLEANUP(buffer_release) Buffer source = { 0 };
        buffer_printf(&source, is_for_paths && text[0] != '^' ? "^.*(%s)" : "%s", text);
        CLEANUP(freep) regex_t *expression = malloc(sizeof(regex_t));
        if (!expression || source.failed)
                return error_set(error, -ENOMEM, "%m");
        int code = regcomp(expression, buffer_data(&source),
                           REG_EXTENDED | REG_NOSUB | (any_case ? REG_ICASE : 0));
        if (code != 0) {
                char reason[128];
                (void) regerror(code, expression, reason, sizeof(reason));
                return error_set(error, -EINVAL, "%s; see regex(7)", reason);
        }
        *result = TAKE(expression);
        return 0;
}

static void rule_release(FileRule *rule) {
        for (size_t i = 0; i < rule->n_patterns; i++) {
                if (rule->patterns[i].expression)
                        regfree(rule->patterns[i].expression);
                free(rule->patterns[i].expression);
                free(rule->patterns[i].text);
        }
        free(rule->patterns);
        free(rule->folder);
}

static int rule_add_pattern(FileRule *rule, const char *text, bool negated, Error *error) {
        static const char *const marks[] = {
                [SUBJECT_NAME] = "~", [SUBJECT_PATH] = "path~", [SUBJECT_URL] = "url~"
        };
        FilePattern *patterns = reallocarray(rule->patterns, rule->n_patterns + 1, sizeof(FilePattern));
        if (!patterns)
                return error_set(error, -ENOMEM, "%m");
        rule->patterns = patterns;
        FilePattern *pattern = &patterns[rule->n_patterns++];
        *pattern = (FilePattern){ strdup(text), .negated = negated };
        if (!pattern->text)
                return error_set(error, -ENOMEM, "%m");

        for (unsigned subject = 0; subject < ELEMENTS(marks); subject++)
                if (after_prefix(text, marks[subject])) {
                        pattern->subject = subject;
                        return expression_compile(text + strlen(marks[subject]), subject != SUBJECT_NAME,
                                                  &pattern->expression, error);
                }

        /* It would match nothing, and leave the files open. */
        if (strchr(text, '/'))
                return error_set(error, -EINVAL, "the pattern is for a file's name, so it cannot hold a /");
        return 0;
}

static int rule_add_patterns(FileRule *rule, const char *text, Error *error) {
        CLEANUP(buffer_release) Buffer word = { 0 };
        bool negated = false;
        for (;;) {
                int r = word_read(&text, &word, error);
                if (r < 0)
                        return r;
                if (r == 0 || buffer_size(&word) == 0)
                        return rule->n_patterns == 0 && !*text
                                       ? 0
                                       : error_set(error, -EINVAL,
                                                   "a pattern must follow \"and\" or \"unless\"");
                r = rule_add_pattern(rule, buffer_data(&word), negated, error);
                if (r >= 0)
                        r = word_read(&text, &word, error);
                if (r <= 0)
                        return r;
                negated = strcaseeq(buffer_data(&word), "unless");
                if (!negated && !strcaseeq(buffer_data(&word), "and"))
                        return error_set(
                                error, -EINVAL,
                                "expected at most one pattern; give each its own line, or put \"and\" or \"unless\" between them");
        }
}

int file_rules_add(FileRules *rules, bool allows, const char *folder, const char *patterns, Error *error) {
        FileRule *items = reallocarray(rules->items, rules->count + 1, sizeof(FileRule));
        if (!items)
                return error_set(error, -ENOMEM, "%m");
        rules->items = items;

        FileRule rule = { .allows = allows, .folder = strdup(folder) };
        int r = rule.folder ? rule_add_patterns(&rule, patterns ? patterns : "", error)
                            : error_set(error, -ENOMEM, "%m");
        if (r < 0) {
                rule_release(&rule);
                return r;
        }
        items[rules->count++] = rule;
        return 0;
}

void file_rules_release(FileRules *rules) {
        for (size_t i = 0; i < rules->count; i++)
                rule_release(&rules->items[i]);
        free(rules->items);
        *rules = (FileRules){ 0 };
}

/* `rest` is what follows the rule's folder in `path`. */
static bool pattern_holds(const FilePattern *pattern, const char *prefix, const char *path,
                          const char *rest) {
        CLEANUP(buffer_release) Buffer url = { 0 };
        const char *subject =
                pattern->subject == SUBJECT_NAME ? filename_base(path) : rest + (rest[0] == '/');
        if (pattern->subject == SUBJECT_URL) {
                buffer_printf(&url, "%s%s", prefix && prefix[1] ? prefix : "", path);
                subject = url.failed ? path : buffer_data(&url);
        }
        bool matches = pattern->expression ? regexec(pattern->expression, subject, 0, NULL, 0) == 0
                                           : fnmatch(pattern->text, subject, 0) == 0;
        return matches != pattern->negated;
}

static bool rules_deny(const FileRules *rules, const char *path, bool is_file) {
        for (size_t i = rules->count; i-- > 0;) {
                const FileRule *rule = &rules->items[i];
                const char *rest = path_after_prefix(path, rule->folder);
                bool holds = rest != NULL;
                for (size_t j = 0; holds && j < rule->n_patterns; j++)
                        holds = (is_file || rule->patterns[j].subject != SUBJECT_NAME) &&
                                pattern_holds(&rule->patterns[j], rules->prefix, path, rest);
                if (holds)
                        return !rule->allows;
        }
        return false;
}

bool file_rules_deny(const FileRules *rules, const char *path) {
        return rules_deny(rules, path, true);
}

bool file_rules_deny_folder(const FileRules *rules, const char *path) {
        return rules_deny(rules, path, false);
}
