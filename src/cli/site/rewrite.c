/* Follows mod_rewrite for a request that names an existing file. A rule that depends on more than the path is
 * left to the user. */
#include "cli/site/rewrite.h"

#include "base/filesystem.h"
#include "cli/site/expression.h"

enum {
        DECIMAL = 10,
};

static const char *word_at(const Strings *words, size_t index) {
        return index < words->count ? words->items[index] : "";
}

static bool is_listed(const char *word, const char *const *list) {
        for (; *list; list++)
                if (strcaseeq(word, *list))
                        return true;
        return false;
}

/* Finds a flag in "[A,B=1]" by either name. Returns its value and what follows that, or NULL. */
static const char *flag_find(const char *flags, const char *name, const char *long_name) {
        while (*(flags += strspn(flags, "[, "))) {
                size_t length = strcspn(flags, "=,] ");
                if ((length == strlen(name) && strncasecmp(flags, name, length) == 0) ||
                    (length == strlen(long_name) && strncasecmp(flags, long_name, length) == 0))
                        return flags + length + (flags[length] == '=');
                flags += strcspn(flags, ",");
        }
        return NULL;
}

static bool flags_refuse(const char *flags) {
        const char *status = flag_find(flags, "R", "redirect");
        return flag_find(flags, "F", "forbidden") || flag_find(flags, "G", "gone") ||
               (status && (*status == '4' || *status == '5'));
}

static void conditions_release(Conditions *conditions) {
        buffer_release(&conditions->terms);
        strings_release(&conditions->choices);
        *conditions = (Conditions){ 0 };
}

static bool matches_anything(const char *pattern) {
        static const char *const forms[] = { "^",    ".",    ".?",    ".*",     ".+",     "^.*",
                                             "^.*$", "(.*)", "^(.*)", "^(.*)$", "^(.+)$", NULL };
        return is_listed(pattern, forms);
}

static Fidelity translate(const char *pattern, const char *subject, const char *flags, Buffer *terms) {
        if (matches_anything(pattern))
                return FIDELITY_EXACT;
        bool negated = pattern[0] == '!';
        return expression_translate((Expression){ pattern + negated, subject,
                                                  .any_case = flag_find(flags, "NC", "nocase") != NULL,
                                                  .negated = negated },
                                    terms);
}

static void close_group(Rewrites *rewrites) {
        Conditions *group = &rewrites->group, *all = &rewrites->conditions;
        if (group->needs_file)
                all->needs_file = true;
        else {
                all->partly |= group->partly || group->unsure;
                if (group->choices.count == 0)
                        *(group->unsure ? &all->unsure : &all->never) = true;
                else if (group->choices.count == 1)
                        buffer_append_text(&all->terms, group->choices.items[0]);
                else if (all->choices.count > 0)
                        all->unsure = true;
                else {
                        all->choices = group->choices;
                        group->choices = (Strings){ 0 };
                }
        }
        conditions_release(group);
}

static void take_condition(Rewrites *rewrites, const char *variable, const char *pattern, const char *flags) {
        static const char *const file_names[] = { "%{REQUEST_FILENAME}", "%{SCRIPT_FILENAME}", NULL };
        static const char *const true_tests[] = { "-f", "-s", "!-d", "!-l", NULL };
        static const char *const false_tests[] = { "!-f", "!-s", "-d", "-l", NULL };
        Conditions *group = &rewrites->group;
        bool is_expression = strcspn(pattern + (pattern[0] == '!'), "-=<>") > 0;

        /* A file's name on disk ends as its address does. */
        bool tests_address = strcaseeq(variable, "%{REQUEST_URI}") ||
                             (is_listed(variable, file_names) && !strchr(pattern, '^'));
        if (tests_address && is_expression) {
                CLEANUP(buffer_release) Buffer terms = { 0 };
                Fidelity fidelity = translate(pattern, "url", flags, &terms);
                group->unsure |= fidelity == FIDELITY_NONE;
                group->partly |= fidelity == FIDELITY_PARTLY;
                if (fidelity != FIDELITY_NONE)
                        rewrites->failed |=
                                terms.failed || strings_add(&group->choices, buffer_data(&terms)) < 0;
        } else if (is_listed(variable, file_names) && is_listed(pattern, true_tests))
                group->needs_file = true;
        else if (!is_listed(variable, file_names) || !is_listed(pattern, false_tests))
                group->unsure = true;

        if (!flag_find(flags, "OR", "ornext"))
                close_group(rewrites);
}

static void bypass_add(Bypass *bypass, const Conditions *rule) {
        if (rule->unsure || rule->partly || (rule->choices.count > 0 && buffer_size(&rule->terms) > 0))
                bypass->unsure = true;
        else if (buffer_size(&rule->terms) > 0)
                bypass->unsure |= !terms_add_opposite(&bypass->terms, buffer_data(&rule->terms));
        else if (rule->choices.count == 0)
                bypass->unsure = bypass->total = true;
        else
                for (size_t i = 0; i < rule->choices.count; i++)
                        bypass->unsure |= !terms_add_opposite(&bypass->terms, rule->choices.items[i]);
}

/* Returns whether the refusals now have all that the rule refuses. */
static bool add_refusals(Rewrites *rewrites, const Conditions *rule) {
        const Bypass *ended = &rewrites->ended, *skipped = &rewrites->skipped;
        if (rule->unsure || ended->unsure || skipped->unsure)
                return false;
        for (size_t i = 0; i < MAX(rule->choices.count, 1U); i++) {
                CLEANUP(buffer_release) Buffer terms = { 0 };
                buffer_printf(&terms, "%s%s%s%s", buffer_data(&rule->terms), word_at(&rule->choices, i),
                              buffer_data(&ended->terms), buffer_data(&skipped->terms));
                if (rule->needs_file || rewrites->took_missing)
                        terms_add(&terms, false, "*");
                rewrites->failed |= terms.failed || rule->terms.failed || ended->terms.failed ||
                                    skipped->terms.failed ||
                                    strings_add(&rewrites->refusals, buffer_data(&terms)) < 0;
        }
        return !rule->partly;
}

/* Sites also hide files by sending all requests for them to one page, as in "^content/(.*) index.php". A rule
 * for a few certain addresses, or one that leads to another script, is there to give a page its name. */
static RewriteOutcome take_diversion(Rewrites *rewrites, const char *pattern, const char *target) {
        Conditions *rule = &rewrites->conditions;
        bool is_closed = pattern[0] == '^' && pattern[strlen(pattern) - 1] == '$' && !strstr(pattern, ".*") &&
                         !strstr(pattern, ".+");
        if (is_closed || rule->unsure || rewrites->ended.total)
                return REWRITE_UNKNOWN;

        const char *page = strstr(target, "index.php") ? "index.php" : filename_base(target);
        if (!streq(page, "index.php") && (!*page || strstr(page, ".php") || strpbrk(target, "$%?*[\\~")))
                return matches_anything(pattern) ? REWRITE_UNKNOWN_GUARD : REWRITE_UNKNOWN;

        terms_add(&rule->terms, true, "index.php");
        if (!streq(page, "index.php"))
                terms_add(&rule->terms, true, page);
        if (!add_refusals(rewrites, rule))
                return REWRITE_UNKNOWN_GUARD;
        return streq(target + (target[0] == '/'), "index.php") ? REWRITE_UNDERSTOOD : REWRITE_UNKNOWN;
}

static RewriteOutcome apply_rule(Rewrites *rewrites, const char *pattern, const char *target,
                                 const char *flags) {
        Conditions *rule = &rewrites->conditions;
        bool refuses = flags_refuse(flags);
        bool is_last = flag_find(flags, "L", "last") || flag_find(flags, "END", "END") ||
                       flag_find(flags, "PT", "passthrough");
        bool stays = streq(target, "-") || streq(target, "$0");
        if (rule->never) {
                rewrites->took_missing |= is_last && !stays && !refuses &&
                                          !flag_find(flags, "R", "redirect") && matches_anything(pattern);
                return refuses ? REWRITE_UNKNOWN_GUARD : REWRITE_UNKNOWN;
        }

        Fidelity fidelity = translate(pattern, "path", flags, &rule->terms);
        rule->unsure |= fidelity == FIDELITY_NONE;
        rule->partly |= fidelity == FIDELITY_PARTLY;
        if (refuses)
                return add_refusals(rewrites, rule) ? REWRITE_UNDERSTOOD : REWRITE_UNKNOWN_GUARD;

        const char *skip = flag_find(flags, "S", "skip");
        if (stays && is_last)
                bypass_add(&rewrites->ended, rule);
        else if (skip) {
                /* This rule is among those that are counted off. */
                bypass_add(&rewrites->skipped, rule);
                rewrites->skipped.unsure |= rewrites->n_skipped > 1;
                rewrites->n_skipped = MAX(rewrites->n_skipped, strtoul(skip, NULL, DECIMAL) + 1);
        } else if (!stays && !flag_find(flags, "R", "redirect") && !strstr(target, "://"))
                return take_diversion(rewrites, pattern, target);
        return stays && (is_last || skip) ? REWRITE_UNDERSTOOD : REWRITE_UNKNOWN;
}

static RewriteOutcome take_rule(Rewrites *rewrites, const char *pattern, const char *target,
                                const char *flags) {
        /* Conditions that end in [OR] never fail. */
        conditions_release(&rewrites->group);
        RewriteOutcome outcome =
                *pattern && *target ? apply_rule(rewrites, pattern, target, flags) : REWRITE_UNKNOWN;

        conditions_release(&rewrites->conditions);
        rewrites->conditions.unsure = flag_find(flags, "C", "chain") != NULL;
        if (rewrites->n_skipped > 0 && --rewrites->n_skipped == 0) {
                buffer_release(&rewrites->skipped.terms);
                rewrites->skipped = (Bypass){ 0 };
        }
        return outcome;
}

RewriteOutcome rewrites_take(Rewrites *rewrites, const Strings *words) {
        const char *name = word_at(words, 0);
        rewrites->is_used = true;
        if (strcaseeq(name, "RewriteRule"))
                return take_rule(rewrites, word_at(words, 1), word_at(words, 2), word_at(words, 3));
        if (strcaseeq(name, "RewriteCond"))
                take_condition(rewrites, word_at(words, 1), word_at(words, 2), word_at(words, 3));
        else if (strcaseeq(name, "RewriteEngine"))
                rewrites->is_off = strcaseeq(word_at(words, 1), "off");
        else if (strcaseeq(name, "RewriteOptions"))
                rewrites->inherits |= strcaseeq(word_at(words, 1), "Inherit") ||
                                      strcaseeq(word_at(words, 1), "InheritBefore");
        else if (!strcaseeq(name, "RewriteBase"))
                return REWRITE_UNKNOWN;
        return REWRITE_UNDERSTOOD;
}

void rewrites_release(Rewrites *rewrites) {
        strings_release(&rewrites->refusals);
        conditions_release(&rewrites->conditions);
        conditions_release(&rewrites->group);
        buffer_release(&rewrites->ended.terms);
        buffer_release(&rewrites->skipped.terms);
}
