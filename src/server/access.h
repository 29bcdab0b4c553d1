/* The access log: one entry for each request, written at its end. */
#pragma once

#include "server/connection.h"

/* Keeps what the entry needs of the request. The fields of one that failed its checks are not looked at. */
void access_note(Connection *connection, bool checked);

/* A status of 0 means that the request ended before it had one. */
void access_write(Connection *connection, int status, uint64_t sent, bool delivered);
