/* Decides who answers a checked request. */
#pragma once

#include "server/connection.h"

/* Answers what never reaches a route: the unwelcome, health, metrics, an oversized body. True if it did. */
bool router_screen(Connection *connection);

/* Gives the exchange a response or a back end. An error is a shortage, and leaves it with neither. */
int router_dispatch(Connection *connection);

void router_refuse_body(Exchange *exchange);

/* Fills in the connection's peer, which is done only on need. */
void router_identify(Connection *connection);
