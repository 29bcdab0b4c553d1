/* The restore of one service: it ends either proved, or with all as it was before. */
#pragma once

#include "cli/backup/lineup.h"
#include "cli/backup/owners.h"
#include "cli/backup/sharers.h"
#include "cli/backup/swap.h"
#include "cli/service/install.h"

#define OTHERS_STAY \
        "\nServices that were reported as restored stay so, with the folders that they share. The rest is untouched."

typedef struct Revival Revival;

/* A folder that a restore brings, and the service in whose part of the archive it is. */
typedef struct Parcel {
        Revival *owner;
        const Fact *folder;
} Parcel;

/* It must not move. */
struct Revival {
        const ArchivedService *service; /* of which the next two are parts */
        const Layout *layout;
        const Facts *section;
        sd_bus *bus;
        int archive, unpacked; /* the folder of the whole archive, and that of the service */

        /* The caller opens the swap, and sets the next under the lock of all services. */
        Swap swap;
        bool existed;

        Parcel *parcels;
        size_t n_parcels;
        Owners owners;
        Strings sharers;
        JobLocks sharers_jobs;
        bool was_paused;
        const char *listener; /* the settings of the socket before */
        Rendering former;

        Plan plan;
        Flags given; /* --image, if the archive's own is not to be had */
        Installation installation;
        Config *config;
};

void revival_init(Revival *revival, const ArchivedService *service, sd_bus *bus, int archive);
void revival_unlock(Revival *revival);
void revival_release(Revival *revival);

int revival_add_parcel(Revival *revival, Revival *owner, const Fact *folder, Error *error);

/* The steps, in their order. A parcel's owner must have taken the first before the parcel is staged. After
 * the fifth, no job or app of the old service runs. */
int revival_find_owners(Revival *revival, Error *error);
int revival_post_guard(Revival *revival, Error *error);
int revival_stage_folders(Revival *revival, Error *error);
int revival_hold_sharers_jobs(Revival *revival, Error *error);
int revival_close_service(Revival *revival, Error *error);
int revival_exchange_and_prove(Revival *revival, Error *error);

/* `r` is the result of the steps. After a failure this takes them back, and else it prints what was done. */
int revival_finish(Revival *revival, int r, Error *error);

int service_refuse_existing(const Layout *layout, Error *error);
