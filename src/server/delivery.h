/* Sends an exchange's response: through libmicrohttpd where that can do it well, else directly. */
#pragma once

#include <microhttpd.h>

#include "server/connection.h"

/* From the library's last call for a request. Returns what that call should. */
enum MHD_Result deliver(Connection *connection);

/* The same with a response that is already made, and stays the caller's. */
enum MHD_Result deliver_made(Connection *connection, struct MHD_Response *made);

/* Returns false without memory. */
bool delivery_add_fields(struct MHD_Response *made, const Buffer *fields);
