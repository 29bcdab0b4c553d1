/* FileAccess=: which of the files below a root are refused. Every path here is normalised, and starts at that
 * root with "/". */
#pragma once

#include <regex.h>

#include "base/error.h"

typedef struct FilePattern {
        char *text;
        regex_t *expression; /* NULL for a glob */
        enum {
                SUBJECT_NAME, /* "c" */
                SUBJECT_PATH, /* "b/c", in a rule for /a */
                SUBJECT_URL,  /* "/a/b/c", after the prefix */
        } subject;
        bool negated;
} FilePattern;

typedef struct FileRule {
        bool allows;
        char *folder;          /* "/" or "/a/b"; the rule holds for all below it */
        FilePattern *patterns; /* all must hold; with none, the rule is for every file */
        size_t n_patterns;
} FileRule;

/* The last rule that matches decides. Zeroed, it allows everything. */
typedef struct FileRules {
        FileRule *items;
        size_t count;
        const char *prefix; /* the route's, borrowed; NULL is "/" */
} FileRules;

/* Copies the strings. `patterns` is NULL or as in the config: "PATTERN [and|unless PATTERN]...". */
int file_rules_add(FileRules *rules, bool allows, const char *folder, const char *patterns, Error *error);
void file_rules_release(FileRules *rules);

bool file_rules_deny(const FileRules *rules, const char *path);

/* The same by the rules without a pattern for the name, for a path that names no file. */
bool file_rules_deny_folder(const FileRules *rules, const char *path);
