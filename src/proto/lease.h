/* Messages on a service's lease socket, one in each packet.
 *
 * The client opens with LEASE_WITH, LEASE_START, LEASE_STOP or LEASE_RESUME. The holder says LEASE_READY and
 * LEASE_DOWN as the units come and go. The client ends the lease with LEASE_RELEASE, LEASE_STOP or
 * LEASE_KILL, or by closing. The holder's last word is LEASE_ENDED. No message names a unit that the holder
 * is to act on. */
#pragma once

#include "base/buffer.h"

/* In the service's environment: the socket's path, and whether there are --with units. */
#define LEASE_SOCKET_VARIABLE "LULL_LEASE"
#define LEASE_WITH_VARIABLE "LULL_LEASE_WITH"

/* A database may take any time to start. Whoever waits for one goes on without it after this. */
#define LEASE_WITH_TIMEOUT (90 * SECOND)

enum {
        LEASE_MESSAGE_MAX = 4096,
};

typedef enum LeaseWord {
        LEASE_WITH,    /* hold the --with units */
        LEASE_START,   /* hold the app's unit */
        LEASE_RELEASE, /* stop what lull has started and nothing needs */
        LEASE_STOP,    /* stop the app's unit, whoever started it */
        LEASE_KILL,    /* the same, without waiting for it */
        LEASE_RESUME,  /* after a pause: start the app's unit if it is enabled, and hold nothing */
        LEASE_READY,
        LEASE_DOWN, /* the text's first line says why; any others are the unit's last output */
        LEASE_ENDED,
        LEASE_WORDS,
} LeaseWord;

static inline bool lease_word_opens(LeaseWord word) {
        return word == LEASE_WITH || word == LEASE_START || word == LEASE_STOP || word == LEASE_RESUME;
}

typedef struct LeaseMessage {
        LeaseWord word;
        char text[LEASE_MESSAGE_MAX];
} LeaseMessage;

/* `text` may be NULL, and is cut to fit. */
void lease_message_pack(LeaseWord word, const char *text, Buffer *packet);
int lease_message_parse(const char *data, size_t size, LeaseMessage *message); /* or -EBADMSG */
