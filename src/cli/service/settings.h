/* A file in unit syntax as a list of its settings, so that some can change while the rest stays as it was
 * typed.
 *
 * A line that is no assignment, as in tmpfiles.d, counts as a key without a value. All memory is the pool's.
 */
#pragma once

#include "cli/common/pool.h"
#include "config/environment.h"

typedef struct Setting {
        const char *section; /* "Service", "App shop", or "" before the first */
        const char *key;     /* "" for the header of the section */
        const char *value;
        const char *comment; /* the comments and blank lines above it */
        const char *text;    /* its own lines */
} Setting;

typedef struct SettingsFile {
        Pool *pool;
        Setting *items;
        size_t count;
        const char *last_comment;
} SettingsFile;

/* The text's lines end in LF. */
SettingsFile settings_parse(Pool *pool, const char *text);

/* Reads a file as a person may have saved it. -ENOENT if there is none. */
int settings_read(Pool *pool, const char *path, SettingsFile *file, Error *error);

const char *settings_format(const SettingsFile *file);

/* The value that counts for a key, or NULL. Letter case is ignored here and below. */
const char *settings_get(const SettingsFile *file, const char *section, const char *key);

/* Adds the words of a key that accumulates. */
void settings_get_words(const SettingsFile *file, const char *section, const char *key, Strings *words);

/* Whether the file says what the setting says. */
bool settings_contain(const SettingsFile *file, const Setting *setting);

/* Makes in `file` the changes that lead from `before` to `after`. Where someone has edited a setting that
 * changes, the change wins, and the lost line is appended to `lost`. */
void settings_merge(SettingsFile *file, const SettingsFile *before, const SettingsFile *after, Buffer *lost);

/* Whether a later assignment replaces this one, as opposed to adding to it. */
bool setting_is_single(const Setting *setting);
