/* The server's side of the control socket. */
#pragma once

#include "proto/control.h"
#include "sys/listener.h"

typedef struct ControlHooks {
        void (*status)(Buffer *text); /* appends a packed Status */
        void (*reload)(bool keep_apps);
        void (*pause)(bool paused);
        void (*wake)(Usec span);
        void (*link_switched)(void); /* or the client that was to do it has given up */
        void (*changed)(void);       /* a client has left, or wants a standstill */
} ControlHooks;

/* Takes the control socket from `sockets`, or else binds `path`; with neither it does nothing. */
int control_open(Sockets *sockets, const char *path, const ControlHooks *hooks, Error *error);
void control_close(void);
bool control_has_clients(void);

/* Chooses who is to hear the result of the reload that begins now: the first in line alone if that wants a
 * deploy or rollback, else all who want a reload. Returns the first one's folder, for free(), or NULL. */
char *control_begin_reload(ControlRequest *request);
bool control_has_waiting_reload(void);

/* CONTROL_STEP or CONTROL_PROVED, for the client of a deploy or rollback. */
void control_report(ControlVerdict verdict, const char *text);
void control_end_reload(ControlVerdict verdict, const char *text);
void control_refuse_reloads(void); /* those that have not begun */

/* Tells those who wait for a pause what it waits for, once. */
void control_report_pause(const char *step);

/* Answers those who wait for a pause, or else for its end. */
void control_end_pause(bool paused, ControlVerdict verdict, const char *text);

void control_end_wake(ControlVerdict verdict, const char *text);

bool control_wants_standstill(void); /* a client waits for one, or has it */
void control_grant_standstill(void);
void control_end_standstill(ControlVerdict verdict, const char *text);
