/* Apache as an app: lull writes its config, from the routes that lead to it. */
#pragma once

#include "apps/endpoint.h"
#include "apps/launch.h"

/* Completes a launch whose command is set. The config lasts as long as the endpoint. */
int apache_prepare(Launch *launch, const AppConfig *config, Endpoint *endpoint, Error *error);

/* What every request to such an app must have in APACHE_KEY_FIELD. It is the same until lull exits. */
const char *apache_key(void);

/* The file of that program's module for PHP, for free(); or NULL if there is none. */
char *apache_find_php(const char *program);
