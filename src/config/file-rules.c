/* Keeps and applies the rules of FileAccess=. */
#include "config/file-rules.h"

#include <fnmatch.h>

#include "base/filesystem.h"
#include "proto/target.h"

static int expression_compile(const char *text, regex_t **result, Error *error) {
        CLEANUP(freep) regex_t *expression = malloc(sizeof(regex_t));
        if (!expression)
                return error_set(error, -ENOMEM, "%m");
        bool any_case = text[0] == '*';
        int code =
                regcomp(expression, text + any_case, REG_EXTENDED | REG_NOSUB | (any_case ? REG_ICASE : 0));
        if (code != 0) {
                char reason[128];
                (void) regerror(code, expression, reason, sizeof(reason));
                return error_set(error, -EINVAL, "%s; see regex(7)", reason);
        }
        *result = TAKE(expression);
        return 0;
}

static void rule_release(FileRule *rule) {
        if (rule->expression)
                regfree(rule->expression);
        free(rule->expression);
        free(rule->pattern);
        free(rule->folder);
}

int file_rules_add(FileRules *rules, bool allows, const char *folder, const char *pattern, Error *error) {
        FileRule *items = reallocarray(rules->items, rules->count + 1, sizeof(FileRule));
        if (!items)
                return error_set(error, -ENOMEM, "%m");
        rules->items = items;

        FileRule rule = { allows, strdup(folder), .pattern = pattern ? strdup(pattern) : NULL };
        int r = 0;
        if (!rule.folder || (pattern && !rule.pattern))
                r = error_set(error, -ENOMEM, "%m");
        else if (pattern && pattern[0] == '~')
                r = expression_compile(pattern + 1, &rule.expression, error);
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

static bool rule_matches_name(const FileRule *rule, const char *name) {
        if (rule->expression)
                return regexec(rule->expression, name, 0, NULL, 0) == 0;
        return fnmatch(rule->pattern, name, 0) == 0;
}

static bool rules_deny(const FileRules *rules, const char *path, const char *name) {
        for (size_t i = rules->count; i-- > 0;) {
                const FileRule *rule = &rules->items[i];
                if (path_after_prefix(path, rule->folder) &&
                    (!rule->pattern || (name && rule_matches_name(rule, name))))
                        return !rule->allows;
        }
        return false;
}

bool file_rules_deny(const FileRules *rules, const char *path) {
        return rules->count > 0 && rules_deny(rules, path, filename_base(path));
}

bool file_rules_deny_folder(const FileRules *rules, const char *path) {
        return rules_deny(rules, path, NULL);
}
