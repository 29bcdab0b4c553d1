/* A file in unit syntax as a list of its settings, so that some can change while the rest stays as it was
 * typed.
 *
 * A line that is no assignment, as in tmpfiles.d, counts as a key without a value. Sections and keys are
 * compared without regard to letter case. All memory is the pool's. */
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

/* An empty one needs only its pool. */
typedef struct SettingsFile {
        Pool *pool;
        Setting *items;
        size_t count, capacity;
        const char *last_comment; /* or NULL */
} SettingsFile;

#define SETTINGS_FOREACH(setting, file) \
        for (Setting *setting = (file)->items; setting && setting < (file)->items + (file)->count; setting++)

static inline bool setting_is_header(const Setting *setting) {
        return setting->key[0] == '\0';
}

/* The text's lines end in LF. */
SettingsFile settings_parse(Pool *pool, const char *text);

/* Reads a file as a person may have saved it. One that does not exist is empty. */
int settings_read(Pool *pool, const char *path, SettingsFile *file, Error *error);

const char *settings_format(const SettingsFile *file);

/* The last line with this key, or NULL. */
Setting *settings_find(const SettingsFile *file, const char *section, const char *key);

/* The first line with the same key and value, or NULL. */
Setting *settings_find_equal(const SettingsFile *file, const Setting *wanted);

/* The value that counts for a key, or NULL. */
const char *settings_get(const SettingsFile *file, const char *section, const char *key);

/* Adds the words of a key that accumulates. */
void settings_get_words(const SettingsFile *file, const char *section, const char *key, Strings *words);

/* The lines of one key, or with a NULL key of the whole section. */
SettingsFile settings_select(const SettingsFile *file, const char *section, const char *key);

/* The lines that `others` lacks. */
SettingsFile settings_without(const SettingsFile *file, const SettingsFile *others);

/* Whether one has a line that the other lacks. */
bool settings_differ(const SettingsFile *a, const SettingsFile *b);

void settings_insert(SettingsFile *file, size_t index, Setting setting);

/* Adds a line at the end of its section, which is made if need be. */
void settings_append(SettingsFile *file, Setting setting);

/* The comment above it passes to the next line, less `own_comment` if it ends in that. */
void settings_erase(SettingsFile *file, Setting *setting, const char *own_comment);

/* The value must be quoted already. */
Setting setting_make(Pool *pool, const char *section, const char *key, const char *value);
