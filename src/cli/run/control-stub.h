/* Minds the control socket while no server runs, so that asking for the status wakes nothing. */
#pragma once

#include "sys/listener.h"

typedef struct ControlStub {
        Listener listener;       /* its fd is -1 without a control socket */
        int client;              /* accepted and not yet answered, or -1 */
        const char *config_path; /* borrowed */
        const char *state;       /* borrowed; or NULL */
        char *records;           /* beside the control socket; or NULL */
} ControlStub;

/* Call it when the listener is readable. A client that was still silent loses its place. */
void control_stub_accept(ControlStub *stub);

/* Call it when the client is readable. `failure` says how the last server failed, or is NULL. Returns true
 * for a reload, whose request stays unread: start a server, and pass it the client. */
bool control_stub_attend(ControlStub *stub, const char *failure);

void control_stub_close(ControlStub *stub);
