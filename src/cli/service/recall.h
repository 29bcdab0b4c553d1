/* Reads the flags of a service back from its files, which are their only record. */
#pragma once

#include "cli/service/plan.h"

/* Fills in and decides a plan from plan_init(). A setting that someone has edited counts as if its flag had
 * been given, and what no flag can say is left out. It fails for a name that `lull new` has not made. */
int plan_recall(Plan *plan, Error *error);

/* The name that a request to a service should carry: the ReadyHost= of its top route's app, or else its
 * --domain. NULL if it has neither. It works for any service. */
const char *recall_host(Pool *pool, const char *name, bool user);
