/* Reads an app's reply, in any of the protocols, from bytes that arrive in pieces of any size. */
#pragma once

#include "proto/app-request.h"
#include "proto/chunks.h"
#include "proto/fastcgi.h"

#define REPLY_HEAD_MAX (32 * KIB) /* interim heads included */
#define REPLY_FIELDS_MAX 512

/* What the lines of a head have said so far. */
typedef struct HeadState {
        LineReader lines;
        Buffer hop_names; /* a list of the fields that Connection names */
        unsigned n_fields;
        bool may_be_text; /* its first line has no colon, and none since is a field */
        bool http_1_0, has_length, chunked, closes, has_location, has_upgrade;
} HeadState;

typedef struct Reply {
        /* Set before the first byte, with everything else zero. */
        Protocol protocol;
        bool to_head;     /* the request was HEAD: a body is not expected (HTTP) or is dropped (the others) */
        bool may_upgrade; /* 101 is acceptable; after it, every byte is body until the end of the stream */

        /* The final head. Interim 1xx heads are skipped. */
        bool has_head;
        int status;
        uint64_t length; /* as declared, or LENGTH_UNKNOWN */
        Buffer fields;   /* end-to-end fields (proto/fields.h) less Content-Length; Upgrade with 101 or 426 */

        /* The names of a script's bad fields, each cut short and ended by a NUL. They were dropped; or the
         * last is the cause of `problem`, if `blames_field` is set. */
        Buffer bad_fields;
        bool blames_field;

        bool complete;
        bool reusable;       /* once complete: the connection may carry another request */
        const char *problem; /* after -EBADMSG: a constant phrase such as "a malformed status line" */

        /* The decoder's own state follows. */
        int error;
        uint64_t remaining; /* of the body, or LENGTH_UNKNOWN */
        HeadState head;
        ChunkDecoder chunks;
        RecordDecoder records;
} Reply;

/* Takes all the bytes. Decoded body bytes are appended to `body`, FastCGI's stderr to `diagnostics`.
 * Returns 0, -EBADMSG or -ENOMEM. Bytes after a complete reply only make the connection not reusable.
 * A failure is final, and the body bytes before it have been appended. A FastCGI reply is complete at
 * END_REQUEST and a CGI reply at the end of the stream, even if the whole body came earlier. */
int reply_feed(Reply *reply, const char *data, size_t size, Buffer *body, Buffer *diagnostics);

/* The app ended the stream. That completes a reply which has no other end; else it is -EBADMSG. */
int reply_end(Reply *reply);

void reply_release(Reply *reply);
