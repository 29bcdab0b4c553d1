/* A copy of a folder that is in use, made in passes. Each pass copies only what has changed since the last,
 * so the one for which the folder must keep still is short.
 *
 * The folder is untrusted. Links are copied as links, devices, pipes and sockets are left out, and files lose
 * their set-id bits. */
#pragma once

#include "base/error.h"
#include "cli/backup/checksum.h"
#include "cli/backup/members.h"
#include "cli/backup/owners.h"

typedef struct CopiedFolder CopiedFolder;

typedef struct Copy {
        /* Set by the caller. The descriptors pass to the copy, and the rest is borrowed. */
        const char *path;           /* of the original, for messages */
        int from, to;               /* `to` is an empty folder that nobody else can reach */
        const char *const *skipped; /* names at the top; ends in NULL, or is NULL */
        uid_t account;              /* that can change the original, or 0 if its hard links need no check */
        MemberSpool *spool;         /* takes the small files of the first pass in place of `to`; or NULL */
        const char *prefix;         /* of their names there */

        /* As of the last pass. */
        Tally tally;
        uint64_t n_special; /* devices and pipes */
        Owners owners;      /* the caller may set their ranges */
        bool has_attributes;

        CopiedFolder *top;
} Copy;

#define COPY_CLOSED ((Copy){ .from = -1, .to = -1 })

/* What a copy would hold now, without its checksum. It needs no `to`. */
int copy_measure(Copy *copy, Tally *tally, Error *error);

/* With `is_last`, a file that changes while it is read is an error. */
int copy_pass(Copy *copy, bool is_last, Error *error);

/* After the last pass: gives the folders their owners, modes and times, and keeps the members of the spool
 * that still hold. */
int copy_seal(Copy *copy, Error *error);

void copy_release(Copy *copy);
