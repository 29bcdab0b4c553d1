/* The server's side of the control socket. */
#pragma once

#include "proto/control.h"
#include "sys/listener.h"

typedef struct ControlHooks {
        void (*status)(Buffer *text); /* appends a packed Status */
        void (*reload)(bool keep_apps);
        void (*changed)(void); /* a client has left */
} ControlHooks;

/* Takes the control socket from `sockets`, or else binds `path`; with neither it does nothing. */
int control_open(Sockets *sockets, const char *path, const ControlHooks *hooks, Error *error);
void control_close(void);
bool control_has_clients(void);

/* Those who have asked for a reload so far are to hear the result of the one that begins now. */
void control_begin_reload(void);
void control_end_reload(ControlVerdict verdict, const char *text);
