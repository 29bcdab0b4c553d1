/* One HTTP client of a drill, on the event loop. It sends each request once and reports how it went. */
#pragma once

#include "base/address.h"
#include "cli/drill/record.h"
#include "proto/reply.h"
#include "sys/loop.h"

typedef struct HttpClient {
        /* Set before the first request, with `fd` at -1 and everything else zero. */
        const Record *record; /* for its clock */
        const Address *address;
        Usec timeout;
        Pace pace;
        void (*finished)(struct HttpClient *client);

        /* Set before each request. The content is borrowed until the request has finished. */
        Buffer head;
        Slice content;
        bool is_head;
        bool keep; /* the connection, if the server agrees */

        /* For the owner to read. `finished` may change the result. */
        bool busy;
        Result result;
        Reply reply;
        uint64_t body_size, body_hash;

        int fd;
        bool connected, has_bytes, cannot_send;
        bool holding;    /* a slow request that has not been resumed */
        size_t withheld; /* bytes of the content that wait for that */
        Watch watch;
        Timer deadline;
} HttpClient;

/* Sends the request on the connection that was kept, or else on a new one. `finished` may run before this
 * returns. A slow upload stops half way through its content, and a slow download soon after the head. */
void http_client_send(HttpClient *client);

/* Lets a slow request go on at full speed. It does nothing if that has finished. */
void http_client_resume(HttpClient *client);

/* Closes the connection, abandoning a request on it. */
void http_client_hang_up(HttpClient *client);
void http_client_release(HttpClient *client);
