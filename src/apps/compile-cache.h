/* The code that an app's runtime has compiled, kept for its next wake.
 *
 *     RECORDS/cache/APP/live -> XXXXXX
 *     RECORDS/cache/APP/XXXXXX/{python,php,node,ruby}
 *
 * A copy of the app that is on trial fills a new cache, which becomes the live one if that copy goes into
 * service. Whatever goes wrong here, the app only runs without a cache. */
#pragma once

#include <sys/types.h>

#include "config/environment.h"
#include "sys/background.h"

/* Embedded in its owner. It is open from before the first process starts until the last one is gone. */
typedef struct CompileCache {
        /* From the loop, and only after compile_cache_open() has returned false. */
        void (*opened)(struct CompileCache *cache);
        Task *changed; /* posted when it may have come to rest */
        const AppConfig *config;

        bool is_on_trial, is_obsolete;
        bool must_close; /* it has entries to index, or leaves a folder to delete */
        char *folder;    /* while it is open; else NULL */
        Usec since;      /* as in a SweepOrder */
        ino_t working_inode;
        bool is_usable, is_warm, is_suspect;
        char *node_script; /* its path, or NULL */

        Background sweep;
        Timer timer;     /* the limit of a sweep, or the wait for the next */
        bool is_awaited; /* by a start */
        bool sweep_opens;
        List link;
} CompileCache;

/* The folder is borrowed. With NULL, no app has a cache. */
void compile_caches_place(const char *records);

void compile_cache_init(CompileCache *cache, const AppConfig *config, Task *changed,
                        void (*opened)(CompileCache *cache));
void compile_cache_release(CompileCache *cache);

/* Before each start of a server: removes what is stale or damaged. Returns true if there is no need to wait.
 */
bool compile_cache_open(CompileCache *cache);

/* Sets each runtime's variable that has no value yet. */
int compile_cache_add_variables(const CompileCache *cache, const Strings *command, Strings *environment);

/* For whenever the app is stopped and has no process. */
void compile_cache_close(CompileCache *cache);

static inline bool compile_cache_is_at_rest(const CompileCache *cache) {
        return !cache->must_close && !background_is_running(&cache->sweep);
}

/* A start has failed, so the next one gets an empty cache. */
static inline void compile_cache_suspect(CompileCache *cache) {
        cache->is_suspect = true;
}

void compile_cache_begin_trial(CompileCache *cache);
void compile_cache_end_trial(CompileCache *cache);

/* Its app has been replaced or refused. Once closed, its folder is deleted, unless that is the live one. */
void compile_cache_retire(CompileCache *cache);

/* No cache of an app of this name is live any more. */
void compile_cache_forget(CompileCache *cache);
