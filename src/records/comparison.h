/* What the disk is to the live release. The server, `lull status` and jobs all take their answer from here.
 */
#pragma once

#include "records/release.h"

/* A candidate that has failed. Zeroed, it is none. */
typedef struct Refusal {
        uint32_t fingerprint; /* 0 if the server could not reach one of its files */
        char *reason;
} Refusal;

/* What is known of a service's releases. The two paths are borrowed, and either may be NULL. */
typedef struct Releases {
        const char *records, *config_path;
        Release live;
        Refusal refusal;
} Releases;

/* Fills in the rest from the records. Returns the error of release_read(); -ENOENT if there is no release. */
int releases_read(Releases *releases, Error *error);
void releases_clear(Releases *releases);

/* Both change the record too. A failure to write it loses only the reason: see DISK_NEEDS_DEPLOY. */
int releases_refuse(Releases *releases, uint32_t fingerprint, const char *reason, Error *error);
void releases_forget_refusal(Releases *releases);

/* Whether this candidate has passed all its steps before, and only its switch was cut short. */
bool releases_have_staged(const Releases *releases, const Release *candidate);

typedef enum Difference {
        DISK_SAME,
        DISK_CHANGED,      /* a wake tries it */
        DISK_NEEDS_DEPLOY, /* it has a folder for which ExecDeploy= is not on record as passed */
        DISK_REFUSED,
        DISK_BROKEN, /* it cannot be captured */
} Difference;

typedef struct Comparison {
        Difference difference;
        Release disk; /* none for DISK_BROKEN */
        const char
                *degraded; /* why the disk does not serve, or NULL; borrowed from `error` or the Releases */
        bool lacks_file;   /* it is broken because one is missing or out of reach, not by a mistake */
        Error error;
} Comparison;

/* Both capture the disk, and need a live release. `warnings` is as in a Capture. The second is for a process
 * outside the sandbox, to which a file may be missing that the server has: only its refusal tells of those.
 */
void comparison_make(Comparison *comparison, const Releases *releases, Buffer *warnings);
void comparison_make_outside(Comparison *comparison, const Releases *releases);
void comparison_clear(Comparison *comparison);

/* A cheap look: whether a link of the live release leads elsewhere now. */
bool releases_have_moved_link(const Releases *releases);

/* The config for a job or `lull exec`: that of the live release, or without one what is on disk. While no
 * app is awake, it has the variables that the next wake would take. `remark` gets a text if the service is
 * degraded. */
int releases_config_for_command(Releases *releases, Config **config, Error *remark, Error *error);
