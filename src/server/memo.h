/* Remembers small files, and which script a path runs, while the server is busy. A quiet one looks anew. */
#pragma once

#include "proto/forward.h"
#include "server/connection.h"

/* From the library's last call for a request that is not routed yet. True if a response was queued. */
bool memo_repeat(Connection *connection);

/* Remembers a repeatable response, if that is worth while. */
void memo_offer(const Exchange *exchange);

/* The same for what files_serve() found. On true, `script` is the caller's. */
bool memo_recall_script(const Request *request, Script *script);
void memo_offer_script(const Exchange *exchange, const Script *script);

void memo_forget(void);
