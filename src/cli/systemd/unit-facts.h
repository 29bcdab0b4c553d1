/* A unit of any type, as systemd sees it at one instant. */
#pragma once

#include "cli/systemd/bus.h"
#include "config/environment.h"

enum {
        UNIT_NAME_SIZE = 256,
        UNIT_WORD_SIZE = 40,
};

/* Zero it before use. */
typedef struct UnitFacts {
        char id[UNIT_NAME_SIZE]; /* its own name, which an alias leads to */
        char load[UNIT_WORD_SIZE], active[UNIT_WORD_SIZE], sub[UNIT_WORD_SIZE], file_state[UNIT_WORD_SIZE];
        char invocation[UNIT_WORD_SIZE]; /* differs from start to start */
        bool has_job, stops_when_unneeded;
        Strings wants;     /* Wants= and Requires= */
        Strings wanted_by; /* the reverse, and BindsTo= and Upholds= too */
        Strings parts;     /* those that name it in PartOf= */
        Strings part_of;
        Strings triggers; /* sockets, timers and paths that start it */
} UnitFacts;

/* `unit` has its suffix. One that does not exist is no error: its `load` is "not-found". */
int unit_facts_get(sd_bus *bus, const char *unit, UnitFacts *facts, Error *error);

/* Takes those that the "a{sv}" at the message's position has, as in PropertiesChanged. */
int unit_facts_read(sd_bus_message *message, UnitFacts *facts);

void unit_facts_release(UnitFacts *facts);

static inline bool unit_is_up(const UnitFacts *facts) {
        return streq(facts->active, "active") || streq(facts->active, "reloading") ||
               streq(facts->active, "refreshing");
}

/* It does not run, and nothing is about to change that. */
static inline bool unit_is_at_rest(const UnitFacts *facts) {
        return !facts->has_job && (streq(facts->active, "inactive") || streq(facts->active, "failed"));
}

static inline bool unit_awaits_restart(const UnitFacts *facts) {
        return after_prefix(facts->sub, "auto-restart") != NULL;
}

/* Whether it is set to start without anyone's asking: at boot, or through a socket. A part that is enabled
 * only starts with its whole. */
int unit_starts_by_itself(sd_bus *bus, const UnitFacts *facts, Error *error);

/* Appends the unit's own name, and then those of the units that start and stop with it. Debian's
 * postgresql.service has no process, and stays active when its cluster dies. */
int unit_list_with_parts(sd_bus *bus, const char *unit, Strings *units, Error *error);

/* A text property of a service, such as Result. It is "" for a unit of another type. */
typedef struct UnitWord {
        char text[UNIT_WORD_SIZE];
} UnitWord;
UnitWord unit_service_word(sd_bus *bus, const char *unit, const char *property);
bool unit_remains_after_exit(sd_bus *bus, const char *unit);
