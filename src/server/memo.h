/* Repeats small files from memory while the server is busy. A quiet server reads every file anew. */
#pragma once

#include "server/connection.h"

/* From the library's last call for a request that is not routed yet. True if a response was queued. */
bool memo_repeat(Connection *connection);

/* Remembers a repeatable response, if that is worth while. */
void memo_offer(const Exchange *exchange);

void memo_forget(void);
