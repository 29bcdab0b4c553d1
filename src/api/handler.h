/* The back end for a program's handlers. */
#pragma once

#include "api/call.h"

/* Gives the exchange a response or a back end. */
void handler_attach(Dispatcher *dispatcher, const HandlerRoute *route, Exchange *exchange);
