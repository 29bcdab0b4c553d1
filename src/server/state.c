/* The one server of this process. */
#include "server/state.h"

#include "http/http.h"
#include "routing/router.h"

Server server;

void server_switch_generation(Generation *generation) {
        Generation *previous = server.generation;
        server.generation = generation;
        router_use(generation->config, generation->apps);
        http_configure(generation->config);
        generation_resume(generation);
        generation_retire(previous, generation, server_settings()->drain_timeout);
}
