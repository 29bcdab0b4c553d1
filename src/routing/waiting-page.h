/* The page that a browser gets in place of a long wait for a wake. */
#pragma once

#include "backend/exchange.h"

/* Whether a browser has sent it to fill its window: not a script, an image, a frame, a crawler or an app. */
bool request_is_navigation(const Request *request);

/* Both answer 503. Only the first has the browser ask again. */
void waiting_page_answer(Exchange *exchange, const RouteConfig *route);
void waiting_page_answer_failure(Exchange *exchange, const RouteConfig *route);
