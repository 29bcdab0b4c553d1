/* An app's memory during a nap: its cgroup, paging it out, and when that is worth doing again. */
#pragma once

#include "apps/wear.h"
#include "config/config.h"
#include "sys/paging.h"
#include "sys/reclaim.h"

typedef struct Nap {
        /* Paging out has ended, and `obstacle` tells how. From the loop, and never after nap_interrupt(). */
        void (*paged_out)(struct Nap *nap);

        const AppConfig *config;
        char *cgroup;            /* the folder, or NULL. Apps of one name share it across reloads */
        PagingObstacle obstacle; /* as last found */
        Usec ends_at;

        /* Of the last reclaim. */
        Background reclaim;
        bool awaited, is_repeat;
        uint64_t swappable, host_written; /* before it */
        uint64_t size_after;
        Usec finished_at;

        uint64_t size_awake, size_least; /* the latter is what cannot be paged out, as far as is known */
        Wear wear;
        uint64_t count, written; /* for status */
} Nap;

/* Without NapSec= it does nothing, and nap_begin() always fails. */
void nap_init(Nap *nap, const AppConfig *config, void (*paged_out)(Nap *nap));
void nap_release(Nap *nap);

/* Takes over the counts and the wear of the app that is replaced. */
void nap_inherit(Nap *nap, const Nap *former);

/* Starts the clock of a nap. False if the app must sleep instead; an obstacle is logged when it is new. */
bool nap_begin(Nap *nap);

/* False if there is an obstacle by now. */
bool nap_page_out(Nap *nap);
void nap_interrupt(Nap *nap);

Usec nap_remaining(const Nap *nap);

/* So much of its memory is back that it should be paged out again, and the bound on wear allows that. */
bool nap_wants_repeat(const Nap *nap);
