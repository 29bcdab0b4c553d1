/* A reload: builds the next generation beside the present one, proves its apps, and switches all or nothing.
 */
#pragma once

#include "config/config.h"

typedef enum ReloadKind {
        RELOAD_ALL,
        RELOAD_KEEP_APPS,
        RELOAD_DEPLOY,   /* to a folder, which ReleaseLink= is switched to once it is proved */
        RELOAD_ROLLBACK, /* the same without ExecDeploy= */
        RELOAD_WAKE,     /* proves what has changed under the present config */
} ReloadKind;

/* All are called from the loop. */
typedef struct ReloadHooks {
        void (*progress)(const char *step);
        void (*proved)(void); /* the link is to be switched now; then comes reload_check_link() */
        void (*done)(const char *problem); /* NULL, or why the present generation stays */
} ReloadHooks;

/* `folder` is for a deploy or rollback, and is copied. */
void reload_begin(ReloadKind kind, const char *folder, const ReloadHooks *hooks);

/* To be called when an app may have come to rest. */
void reload_review(void);

/* Whoever was to switch the link has done so, or has left. */
void reload_check_link(void);

/* Drops the reload that is under way, if any, without calling `done`. */
void reload_abandon(void);
