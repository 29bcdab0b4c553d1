/* Reads an app's reply, in any of the protocols, from bytes that arrive in pieces of any size. */
#pragma once

#include "proto/forward.h"

#define REPLY_HEAD_MAX (32 * KIB)

typedef struct Reply {
        /* Set before the first byte, with everything else zero. */
        Protocol protocol;
        bool to_head;     /* the request was HEAD: a body is not expected (HTTP) or is dropped (the others) */
        bool may_upgrade; /* 101 is acceptable; after it, every byte is body until the end of the stream */

        /* The final head. Interim 1xx heads are skipped. */
        bool has_head;
        int status;
        uint64_t length; /* as declared, or LENGTH_UNKNOWN */
        Buffer fields;   /* end-to-end fields (proto/fields.h) less Content-Length; with a 101, Upgrade too */

        bool complete;
        bool reusable;       /* once complete: the connection may carry another request */
        const char *problem; /* after -EBADMSG: a constant phrase such as "a malformed status line" */

        /* The decoder's own state follows. */
} Reply;

/* Takes all the bytes. Decoded body bytes are appended to `body`, FastCGI's stderr to `diagnostics`.
 * Returns 0, -EBADMSG or -ENOMEM. Bytes after a complete reply only make the connection not reusable. */
int reply_feed(Reply *reply, const char *data, size_t size, Buffer *body, Buffer *diagnostics);

/* The app ended the stream. That completes a reply which has no other end; else it is -EBADMSG. */
int reply_end(Reply *reply);

void reply_release(Reply *reply);
