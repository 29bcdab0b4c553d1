/* Makes a checked Request out of the text of a head, and reads back what is written for an app. */
#pragma once

#include "proto/forward.h"
#include "text.h"

/* Zero it. It owns the strings of its request. */
typedef struct Asking {
        Request request;
        Field fields[REQUEST_FIELDS_MAX + 1];
        Buffer storage;
        const char *reason;
} Asking;

/* Splits "METHOD TARGET VERSION\nName: value\n..." as laxly as libmicrohttpd might, and returns the verdict
 * of request_check(). Only LF ends a line, and every version but HTTP/1.0 counts as HTTP/1.1. */
int asking_check(Asking *asking, Slice head);
void asking_release(Asking *asking);

/* Takes BEGIN_REQUEST and the PARAMS stream off `records`, and appends the pairs as a CGI environment.
 * Returns the flags of the request, or -EBADMSG, which includes a pair that spans two records. */
int params_read(Slice *records, Buffer *environment);
