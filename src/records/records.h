/* What lull keeps on disk between its runs: small files of text in one folder, each with a format version.
 *
 * A record is replaced in one step, so a reader finds the old one or the new one, also after a power cut. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* In a service's state folder, which it shares with its apps. */
#define RECORDS_SUBFOLDER ".lull"

typedef struct RecordKind {
        const char *name; /* of the file */
        unsigned version;
} RecordKind;

extern const RecordKind record_failures; /* a packed Status, with the apps that the last server left failed */
extern const RecordKind record_hosts;    /* lines of "APP HOST": a Host that the app has accepted */
extern const RecordKind record_release, record_refusal; /* see release.h */
extern const RecordKind record_pause;                   /* empty; it exists during a pause */

/* The subfolder of $STATE_DIRECTORY, for free(). It is NULL without that variable, and inside an app of
 * another lull, whose folder that is. Fails only with -ENOMEM. */
int records_default_folder(char **folder);

/* Where those who know only a server's control socket find its records: a folder, or a link to one. The
 * result is for free(), and NULL means no memory. */
char *records_beside_control(const char *control_path);

/* Makes the folder if need be. Unless the record has this text already, it waits for the disk, so it is not
 * for the path of a request. */
int record_write(const char *folder, const RecordKind *type, const char *text, Error *error);

/* For the event loop: it does not wait for the disk, so a power cut before records_flush() may cut it short.
 */
int record_write_lazily(const char *folder, const RecordKind *type, const char *text, Error *error);

/* Waits for the disk, if this process has written a record lazily. */
void records_flush(const char *folder);

bool record_exists(const char *folder, const RecordKind *type);

/* Appends the text. -ENOENT if there is no such record, -EPROTONOSUPPORT if it has another version. */
int record_read(const char *folder, const RecordKind *type, Buffer *text, Error *error);

void record_remove(const char *folder, const RecordKind *type);

/* For a service that is taken away: its name must not bring its releases back. Follows no link. */
void records_remove_all(const char *folder);
