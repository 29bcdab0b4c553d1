/* Joins this process's standard streams to those of a command in a unit.
 *
 * The command gets pipes, or a terminal of its own if both input and output are one here. It cannot be handed
 * the caller's files instead: SELinux would put /dev/null in their place, and /dev/stdout would not open for
 * the service's account. Only input that is neither a file nor a terminal is handed over, so that nothing is
 * read which the command does not ask for. */
#pragma once

#include <limits.h>
#include <poll.h>
#include <termios.h>

#include "base/error.h"

#define N_STREAMS 3

/* One direction. It is closed when `own` is -1. */
typedef struct Relay {
        int own; /* this side's end of the command's pipe or terminal */
        int from, to;
        char bytes[PIPE_BUF]; /* what a descriptor that is ready takes without waiting */
        size_t start, end;
} Relay;

typedef struct Streams {
        Relay relays[N_STREAMS];
        int given[N_STREAMS]; /* for the command */
        bool has_terminal, is_raw;
        struct termios cooked;
        int failure; /* the first negative errno by which bytes were lost */
} Streams;

/* It needs streams_release() after a failure too. */
int streams_open(Streams *streams, Error *error);

/* For once the command has its descriptors: from here on it gets each key as it is pressed. */
void streams_start(Streams *streams);

/* Fills N_STREAMS entries for poll(), and then acts on their results. */
void streams_watch(const Streams *streams, struct pollfd *entries);
void streams_move(Streams *streams, const struct pollfd *entries);

/* Gives the command's terminal the size of this one. */
void streams_resize(const Streams *streams);

/* Passes on what a command that has ended left behind. */
void streams_drain(Streams *streams);

void streams_release(Streams *streams);
