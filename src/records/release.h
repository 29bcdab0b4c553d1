/* A release: all that makes a service what it is at one moment, apart from the contents of its folders. That
 * is the whole config, the variables from its files, and the folders that its links lead to.
 *
 * It is captured once. Nothing that runs from it reads those files or links again, except that a route's
 * files outside ReleaseLink= follow their links. */
#pragma once

#include "config/pins.h"
#include "records/records.h"

/* Zeroed, it is none. It owns its members. */
typedef struct Release {
        Config *config;   /* with folders in place of its links, and variables in place of its files */
        char *text;       /* the same, printed */
        Pins pins;        /* of all its links but ReleaseLink= */
        char *folder;     /* that of ReleaseLink=, else of the first link; or NULL */
        char *previous;   /* the `folder` that was live before this one, or NULL */
        Strings sections; /* "APP=HASH" of each [App] as it was written, for --keep-apps */
} Release;

void release_clear(Release *release);
void release_move(Release *to, Release *from);

static inline bool release_exists(const Release *release) {
        return release->config != NULL;
}

static inline bool release_has_folder(const Release *release, const char *folder) {
        return release->folder && streq(release->folder, folder);
}

bool release_equal(const Release *a, const Release *b);
uint32_t release_fingerprint(const Release *release); /* never 0 */

/* Everything is borrowed. Zeroed, it captures the defaults of a program that has no config file. */
typedef struct Capture {
        const char *config_path;
        const Release *live; /* needed for the next three */
        const char *folder;  /* in place of where ReleaseLink= leads; or NULL */
        bool keeps_folders;  /* every link counts as leading where it does in `live` */
        bool keeps_apps;     /* if an [App] is as in `live`: the same, and that app keeps its variables */
        bool is_tolerant;    /* a missing folder or file costs only the route or app that needs it */
        Buffer *warnings;    /* about environment files; or NULL */
} Capture;

int release_capture(const Capture *wanted, Release *release, Error *error);

/* Notes in a candidate which folder a rollback would return to. */
int release_follow(Release *candidate, const Release *live, Error *error);

/* Whether the app of the candidate's config differs from its namesake, in its section or in its scripts. */
bool release_changes_app(const Release *candidate, const Release *live, const AppConfig *app);

/* The folder that a route's Root= had when the release was captured, for free(). NULL means no memory. */
char *release_root(const Release *release, const RouteConfig *route);

/* For while what is on disk must not serve: a config whose routes no longer follow a link that they share
 * with an app, or that leads nowhere. */
int release_hold_roots(const Release *release, Config **config, Error *error);

/* `kind` is record_release or record_candidate. Reading gives the errors of record_read(), or others for a
 * record that is damaged. */
int release_write(const char *records, const RecordKind *kind, const Release *release, Error *error);
int release_read(const char *records, const RecordKind *kind, Release *release, Error *error);
