/* Reads the head of a reply, HTTP or CGI, for reply.c. */
#pragma once

#include "proto/reply.h"

/* Takes input until it is used up or `has_head` is set. Returns 0, -EBADMSG or -ENOMEM. */
int head_feed(Reply *reply, Slice *input);

static inline int reply_refuse(Reply *reply, const char *problem) {
        reply->problem = problem;
        return -EBADMSG;
}
