/* FileAccess=: which of the files below a root are refused. Every path here is normalised, and starts at that
 * root with "/". */
#pragma once

#include <regex.h>

#include "base/error.h"

typedef struct FileRule {
        bool allows;
        char *folder;        /* "/" or "/a/b"; the rule holds for all below it */
        char *pattern;       /* for a file's name, or NULL for every file */
        regex_t *expression; /* compiled, if the pattern starts with "~" */
} FileRule;

/* The last rule that matches decides. Zeroed, it allows everything. */
typedef struct FileRules {
        FileRule *items;
        size_t count;
} FileRules;

/* Copies the strings. `pattern` is NULL, a glob, "~EXPRESSION", or "~*EXPRESSION" for any letter case. */
int file_rules_add(FileRules *rules, bool allows, const char *folder, const char *pattern, Error *error);
void file_rules_release(FileRules *rules);

bool file_rules_deny(const FileRules *rules, const char *path);

/* The same by the rules without a pattern, for a path that names no file. */
bool file_rules_deny_folder(const FileRules *rules, const char *path);
