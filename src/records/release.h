/* A release: all that makes a service what it is at one moment, apart from the contents of its folders. That
 * is the whole config, the variables from its files, and the folders that its links lead to. */
#pragma once

#include "config/pins.h"

/* Zeroed, it is none. It owns its strings. */
typedef struct Release {
        char *config; /* printed, with its links pinned and its environment files read */
        Pins pins;
        char *folder;   /* that of ReleaseLink=, else of the first link; or NULL */
        char *previous; /* the `folder` that served before this one, or NULL */
} Release;

void release_clear(Release *release);
void release_move(Release *to, Release *from);

static inline bool release_exists(const Release *release) {
        return release->config != NULL;
}

bool release_equal(const Release *a, const Release *b);
uint32_t release_fingerprint(const Release *release);

/* Ties a loaded config to one release: its ReleaseLink= is pinned to `folder`, or with NULL to where that
 * leads now, and its environment files are read. Does nothing to a config without that key. */
int release_bind(Config *config, const char *folder, Error *error);

/* Takes the config's links and environment files as they are now. */
int release_capture(const Config *config, Release *release, Error *error);

/* The config that serves this release whatever has become of those links and files. */
int release_load_config(const Release *release, Config **config, Error *error);

/* Does the same to a config that the release was captured from, and that may be in use. */
int release_restore(const Release *release, Config *config, Error *error);

/* The record of the last release that worked. Reading gives the errors of record_read(), or -EBADMSG. */
int release_write(const char *records, const Release *release, Error *error);
int release_read(const char *records, Release *release, Error *error);

/* Why what is on disk does not serve. Zeroed, it is none. */
typedef struct Refusal {
        uint32_t fingerprint; /* of the release; 0 if that could not even be loaded */
        char *reason;
} Refusal;

void refusal_clear(Refusal *refusal);
int refusal_write(const char *records, const Refusal *refusal, Error *error);
int refusal_read(const char *records, Refusal *refusal, Error *error);

/* Whether the config file, its links and its environment files are again those of this release. */
bool release_is_on_disk(const Release *release, const char *config_path);
