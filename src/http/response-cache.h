/* Keeps the finished responses for small files while the server is busy. A quiet one reads them anew. */
#pragma once

#include "backend/exchange.h"

struct MHD_Response;

/* Counts the request toward being busy. Returns a borrowed 200 and the length of its body, or NULL. */
struct MHD_Response *response_cache_find(const Request *request, size_t *length);

/* Whether a response to this request would be kept. */
bool response_cache_wants(const Request *request);

/* Takes `made` over. It holds its own copy of a body of `length` bytes. */
void response_cache_add(const Request *request, struct MHD_Response *made, size_t length);

void response_cache_clear(void);
