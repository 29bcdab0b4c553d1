/* The access log: one entry for each request, written at its end. */
#pragma once

#include "backend/exchange.h"

/* Keeps what the entry needs of a request whose peer is known. The fields of one that failed its checks are
 * not looked at. */
void access_log_note(Exchange *exchange, bool checked);

/* Writes the entry, if the request was noted. */
void access_log_write(Exchange *exchange, const Outcome *outcome);
