/* php-fpm as an app's own pool: lull writes its config, and makes up for its ways. */
#pragma once

#include "apps/endpoint.h"
#include "apps/launch.h"

/* Completes a launch whose command is set. The pool's config lasts as long as the endpoint. */
int php_fpm_prepare(Launch *launch, const AppConfig *config, Endpoint *endpoint, Error *error);

/* php-fpm starts one worker each time that it notices new connections, however many there are, and none if
 * one worker seems idle. This makes it look again, with a connection that asks nothing. */
void php_fpm_ask_for_worker(const Endpoint *endpoint);
