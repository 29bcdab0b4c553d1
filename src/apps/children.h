/* Every process of one app, whoever started it and whether or not they still care. */
#pragma once

#include "apps/compile-cache.h"
#include "apps/hold.h"
#include "apps/lease.h"
#include "apps/output.h"
#include "config/config.h"
#include "sys/process.h"

typedef struct Children {
        const AppConfig *config;
        Task *changed;      /* posted when one is gone */
        const char *cgroup; /* the folder of the one that they start in, or NULL */
        CompileCache cache;
        Output output;
        Hold hold;
        Lease unit;     /* with Lease=yes, this stands for the processes */
        List all;       /* oldest first */
        bool unproven;  /* new ones are the first to be killed for lack of memory */
        bool exclusive; /* a new copy of the app must wait until the last one is gone */
        List link;
} Children;

typedef enum ChildRole {
        CHILD_SERVER,
        CHILD_WORKER,
        CHILD_COMMAND,
        CHILD_SCRIPT,
} ChildRole;

/* One start of a program, with all its descendants. It lasts until they are gone and its owner has let go. */
typedef struct Child {
        Children *children;
        ChildRole role;
        Process process;
        bool exited; /* the program itself has */
        Task *wake;  /* the owner's, posted at that exit and when all are gone; NULL once it has let go */
        List link;
} Child;

int children_start(Children *children, ChildRole role, const Spawn *plan, Task *wake, Child **result,
                   Error *error);

/* What still runs goes on until the app stops. Accepts NULL, returns NULL. */
Child *child_let_go(Child *child);

static inline bool child_is_gone(const Child *child) {
        return child->process.pid == 0;
}

void children_init(Children *children, const AppConfig *config, Task *changed);

/* For when none is left, or after processes_close(). */
void children_release(Children *children);

static inline bool children_are_gone(const Children *children) {
        return list_is_empty(&children->all) && children->unit.state == LEASE_CLOSED;
}

/* Sends SIGTERM to those that have not had it. */
void children_stop(Children *children, Usec patience);

/* Leftovers are what a server that has exited left running. */
void children_stop_leftovers(Children *children);

/* A child is finishing if it has had SIGTERM, and its owner has let go. */
bool children_are_finishing(const Children *children);
void children_hurry(Children *children, Usec patience);

/* Whether a server of the same app runs under another config. */
bool children_have_older_copy(const Children *children);

Usec children_cpu_time(const Children *children);
uint64_t children_private_size(const Children *children); /* in bytes; 0 if it is not known */
void children_mark_proven(Children *children);
