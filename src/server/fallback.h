/* Remembers the last release that worked, and decides when it serves in place of what is on disk. */
#pragma once

#include "records/release.h"

/* Reads the config file, checks it against the listeners and binds it to its release: `folder` in place of
 * where ReleaseLink= leads, or NULL. */
int fallback_read_config(const char *folder, Config **result, Error *error);

/* Chooses the first generation's config. It fails only if that on disk is wrong and none has worked before.
 */
int fallback_open(Config **result, Error *error);
void fallback_close(void);

/* An app of the present generation is about to start. True if its code has changed since it last worked, so
 * that it is to be proved first. */
bool fallback_wants_trial(void);

/* An app has answered a request well. For a service that had no good release yet, this is the first. */
void fallback_note_success(void);

/* The present generation has been proved. Takes the release over. `is_from_disk`: its config file was just
 * read. */
void fallback_accept(Release *release, bool is_from_disk);

/* What is on disk, which was captured as `tried` unless that is none, has failed. The last good release
 * serves from now on. Returns false if there is none that differs from it. */
bool fallback_refuse(const Release *tried, const char *reason);

/* The same without blaming anything, for when there is no time for a trial. */
void fallback_retreat(void);

bool fallback_is_current(void); /* the present generation has the config that last worked */
const Release *fallback_good_release(void);
const char *fallback_serving_folder(void); /* or NULL */

/* Why the service is degraded, or NULL. It looks whether the cause has been undone. */
const char *fallback_reason(void);
