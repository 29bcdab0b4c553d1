/* Members of the archive that tar has written ahead of time, one after another in a single file.
 *
 * A copy of many small files would cost several times what tar does, to make and to delete. So those go
 * straight through tar, and the archive later takes the members whose files have not changed since. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

typedef struct Span {
        off_t offset, length;
} Span;

/* Set the descriptor, of an empty file, and leave the rest zeroed. */
typedef struct MemberSpool {
        int fd;
        off_t size;
        Buffer kept; /* the spans that go into the archive */
} MemberSpool;

/* A regular file as tar has read it. */
typedef struct Member {
        const char *name;
        uint64_t size, checksum;
        Span span;
} Member;

typedef struct Spooling {
        int folder;          /* in which tar runs */
        const char *prefix;  /* for the names in the archive */
        const Buffer *names; /* each ends in a NUL. A folder comes without what it holds */
        void (*note)(void *userdata, const Member *member); /* may be NULL; the name is without the prefix */
        void *userdata;
} Spooling;

/* Files that are gone are passed over. Returns -EAGAIN if tar has had any other trouble, after which no
 * member of this call must be kept. */
int members_add(MemberSpool *spool, const Spooling *spooling, Error *error);

void members_keep(MemberSpool *spool, Span span);
void members_release(MemberSpool *spool);

/* Returns a descriptor for a folder, through which no path follows a link. */
int folder_without_links(int folder);

/* Starts `tar --create` in the folder, with the arguments, which end in NULL. Returns the descriptor from
 * which to read its archive. `input` and `complaints` are its other two streams. */
int tar_start(int folder, const char *const *arguments, int input, int complaints, pid_t *pid, Error *error);
