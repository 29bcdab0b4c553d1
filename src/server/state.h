/* What the parts of the running server share. */
#pragma once

#include "server/generation.h"
#include "server/hooks.h"
#include "server/lifecycle.h"
#include "sys/listener.h"

typedef struct Server {
        ServerHooks hooks;
        Sockets sockets;
        const char *config_path;  /* NULL if a program runs without one */
        const char *state_folder; /* for records; NULL if none was given, by --state or by systemd */
        Generation *generation;   /* of the live release; live.c owns it */
        Stage stage;
        bool broken;      /* the config did not load: every request gets 503 */
        char *last_error; /* of the config or the last reload */
        unsigned holds;
        unsigned earlier_holds; /* during a stop; the oldest are taken to be the first released */

        Usec started_at;
        uint64_t failed_reloads;
} Server;

extern Server server;

static inline const ServerConfig *server_settings(void) {
        return &server.generation->config->server;
}
