/* What lull keeps on disk between its runs: small files of text in one folder, each with a format version.
 *
 * A record is replaced in one step. Only records_sync() waits for the disk. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "sys/background.h"

/* In a service's state folder, which it shares with its apps. */
#define RECORDS_SUBFOLDER ".lull"
/* In that, for compiled code. It may be deleted at any time. */
#define RECORDS_CACHE "cache"
#define RECORDS_NODE_SCRIPT "write-cache.cjs"

typedef struct RecordKind {
        const char *name; /* of the file */
        const char *format;
        unsigned version;
} RecordKind;

extern const RecordKind record_failures; /* a packed Status, with the apps that the last server left failed */
extern const RecordKind record_hosts;    /* lines of "APP HOST": a Host that the app has accepted */
extern const RecordKind record_sizes;    /* lines of "APP BYTES": what it has needed to start */
extern const RecordKind record_rests;    /* a packed Status, with the apps that sleep before their time */
extern const RecordKind record_release;  /* the live one; see release.h */
extern const RecordKind record_candidate; /* a release that has passed every step but the switch */
extern const RecordKind record_refusal;   /* see comparison.h */
extern const RecordKind record_pause;     /* empty; it exists during a pause */

/* The subfolder of $STATE_DIRECTORY, for free(). It is NULL without that variable, and inside an app of
 * another lull, whose folder that is. Fails only with -ENOMEM. */
int records_default_folder(char **folder);

/* Where those who know only a server's control socket find its records: a folder, or a link to one. The
 * result is for free(), and NULL means no memory. */
char *records_beside_control(const char *control_path);

/* Makes the folder if need be, and writes nothing if the record has this text already. */
int record_write(const char *folder, const RecordKind *kind, const char *text, Error *error);

/* Needs no room on the disk. Both kinds have the same format. */
int record_rename(const char *folder, const RecordKind *from, const RecordKind *to, Error *error);

/* A record that is missing is no failure. */
int record_remove(const char *folder, const RecordKind *kind);

bool record_exists(const char *folder, const RecordKind *kind);

/* Appends the text. -ENOENT if there is no such record, -EPROTONOSUPPORT if it has another version. */
int record_read(const char *folder, const RecordKind *kind, Buffer *text, Error *error);

/* Once `done` is called with 0, all changes so far outlast a power cut. It replaces a sync under way. */
int records_sync(const char *folder, Background *background, Error *error);

/* For the exit: waits for the disk, if this process has changed a record. */
void records_close(const char *folder);

/* For a service that is taken away: its name must not bring its releases back. Follows no link. */
void records_remove_all(const char *folder);

/* What goes on right now is told by locks on the folder. They need no room on the disk, never keep each other
 * waiting, and end with their process however that ends. */
typedef enum Presence {
        PRESENCE_APP,    /* an app is awake */
        PRESENCE_JOB,    /* a job runs */
        PRESENCE_BACKUP, /* a backup or a restore needs the data to keep still */
} Presence;

/* Returns a descriptor. The presence lasts until its last copy is closed. */
int presence_begin(const char *folder, Presence presence, Error *error);
bool presence_exists(const char *folder, Presence presence);
