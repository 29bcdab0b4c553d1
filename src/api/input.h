/* What a handler can read of its request, in memory that does not depend on the connection.
 *
 * The head is copied when it is first needed, so a handler that reads none of it costs no copy. Nothing
 * changes once it is there, so strings that were handed out stay valid. */
#pragma once

#include "api/routes.h"
#include "backend/exchange.h"

typedef struct Input {
        bool has_head, has_form;

        const char *method, *path, *query; /* in `line`; the query may be NULL */
        Peer peer;                         /* the client's, even if a lull stands in between */
        bool relayed;                      /* and one does */
        ClientAddress address;

        Buffer line;
        Buffer fields, parameters, arguments, form; /* packed as in proto/fields.h */
        Buffer body;
} Input;

/* Does nothing the second time. `under_lull` says that the process is an [App]. After a failure the method
 * and the path are empty. */
int input_copy_head(Input *input, const Exchange *exchange, const HandlerRoute *route, bool under_lull);

/* Needs the head and the whole body. Does nothing the second time. */
void input_decode_form(Input *input);

/* -ENOMEM if a lookup may have missed a value that was sent. */
int input_error(const Input *input);

/* Makes it empty, but keeps the memory that the next request is likely to need. */
void input_clear(Input *input);
void input_release(Input *input);
