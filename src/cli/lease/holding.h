/* The units of one lease: it starts them, follows them, and stops those that are lull's to stop. */
#pragma once

#include "cli/common/pool.h"
#include "cli/systemd/unit-claims.h"

enum {
        HELD_UNITS_MAX = 64,
        HELD_PROBLEM_SIZE = 512,
};

typedef enum HeldState {
        HELD_NEW,
        HELD_STARTING, /* this holder has asked for it */
        HELD_UP,
        HELD_FINISHED, /* it was not meant to stay, like a oneshot */
        HELD_MOVING,   /* it was up, and someone is stopping or restarting it */
        HELD_DOWN,
        HELD_STOPPING, /* this holder has asked for that */
        HELD_LET_GO,
} HeldState;

typedef struct Holding Holding;

typedef struct HeldUnit {
        Holding *holding;
        const char *name;
        struct HeldUnit *whole; /* of which it is a part; or NULL */
        int hold;
        HeldState state;
        bool has_news;                   /* since the last look at it */
        char problem[HELD_PROBLEM_SIZE]; /* from when it goes down until it is up; else "" */
        Usec up_since, retry_at, backoff;

        /* As the signals tell it, in their order. */
        bool is_active;
        uint32_t idle_job; /* one that has found it active, and has not changed that so far; or 0 */
} HeldUnit;

struct Holding {
        bool user;
        bool restarts; /* those that go down */
        Pool pool;
        sd_bus *bus;
        Claims claims;
        HeldUnit units[HELD_UNITS_MAX]; /* each whole before its parts */
        size_t n_units;
};

/* holding_release() is needed after a failure too. */
int holding_open(Holding *holding, bool user, Error *error);
void holding_release(Holding *holding);

/* Holds the unit and its parts from now on. holding_advance() starts them. */
int holding_add(Holding *holding, const char *unit, Error *error);

/* Takes systemd's news and acts on them. Call it whenever the bus is readable, or holding_due() has come. */
int holding_advance(Holding *holding, Error *error);
Usec holding_due(const Holding *holding);

/* Ends the holds, but stops nothing yet. It goes on following the units. */
void holding_loosen(Holding *holding);

/* Each ends the holds. The first stops only what lull has started and nothing else needs. */
int holding_let_go(Holding *holding, Error *error);
int holding_stop(Holding *holding, Error *error);
int holding_kill(Holding *holding, Error *error);

bool holding_is_ready(const Holding *holding);
bool holding_is_over(const Holding *holding);

/* The first unit in that state, or NULL. */
const HeldUnit *holding_find(const Holding *holding, HeldState state);
