/* The live release: the one that answers requests, and that every process starts from. */
#pragma once

#include "records/comparison.h"
#include "server/generation.h"

/* Takes the recorded release, or with none what is on disk. `change` gets a candidate if the disk has one
 * that a wake may try. Fails only if the config is wrong and no release has worked before. */
int live_open(Release *change, Error *error);

/* In its place, for a server that only refuses its clients: a release without routes. */
int live_open_empty(Error *error);
void live_close(void);

const Releases *live_releases(void);
bool live_is_proved(void); /* else it was taken for lack of a record, and has not answered yet */
bool live_is_recorded(void);

static inline const Release *live_release(void) {
        return &live_releases()->live;
}

/* An app has answered a request well. That proves a release which was taken for lack of a record. */
void live_note_answer(void);

/* Records such a release before it has answered, unless an app of it has failed. Without a record, the next
 * wake would take what is on disk, even if a reload has refused that. */
void live_secure(void);

/* Tells jobs whether an app is awake. */
void live_note_apps(bool awake);

/* Looks at the disk for a wake. Returns true and a candidate if there is one to try. */
bool live_find_change(Release *change);

/* Why what is on disk does not serve, or NULL. It always looks whether an old cause is gone. A new one is for
 * the rollout to find, while one is under way. */
const char *live_degraded(bool may_worsen);

/* For rollout.c alone. The first takes both over. For the second, `candidate` may be none. */
void live_replace(Release *candidate, Generation *generation);
void live_refuse(const Release *candidate, const char *reason);
