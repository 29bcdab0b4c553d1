/* What the server says of itself: health, metrics and status. */
#pragma once

#include "backend/exchange.h"

void report_health(Exchange *exchange);
void report_metrics(Exchange *exchange);

/* Appends a packed Status. */
void report_status(Buffer *text);
