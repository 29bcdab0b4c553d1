/* What the parts of the running server share. */
#pragma once

#include "server/generation.h"
#include "server/lifecycle.h"
#include "server/server.h"
#include "sys/listener.h"

enum {
        STATUS_CLASSES = 6, /* 1xx to 5xx by their first digit; 0 for a request that got no answer */
};

typedef struct Server {
        ServerHooks hooks;
        Sockets sockets;
        const char *config_path; /* NULL if a program runs without one */
        Generation *generation;
        Stage stage;
        bool broken;      /* the config did not load: every request gets 503 */
        char *last_error; /* of the config or the last reload */
        unsigned holds;

        Usec started_at;
        Usec last_request; /* 0 before the first */
        uint64_t requests, responses[STATUS_CLASSES], accepted, failed_reloads;
} Server;

extern Server server;

static inline const ServerConfig *server_settings(void) {
        return &server.generation->config->server;
}

/* Whether a response should end its connection. */
static inline bool server_is_leaving(void) {
        return server.broken || stage_is_stopping(server.stage);
}
