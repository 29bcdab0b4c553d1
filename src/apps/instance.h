/* One copy of an app: its process, its private listener and its idle connections. */
#pragma once

#include "apps/life.h"
#include "apps/private.h"
#include "sys/process.h"

typedef struct App App;

/* Part of its App. For CGI and Connect= there is no process to start, and the state stays LIFE_RUNNING. */
typedef struct Instance {
        App *app;
        LifeState state;
        Timer timer; /* of the state */
        Process process;
        Endpoint endpoint;
        List pool;
        unsigned active; /* granted tickets */

        Usec started_at;
        Usec accepting_since; /* 0 until the process is seen to take connections */
        bool bound;           /* there is something at the address to connect to */
        Timer poll;

        bool failed;     /* from a failure until its next answer */
        unsigned streak; /* of failures, each soon after its start */
} Instance;

void instance_init(Instance *instance, App *app);
void instance_release(Instance *instance);
void instance_handle(Instance *instance, LifeEvent event);

bool instance_is_open(const Instance *instance);     /* a request may be sent */
bool instance_is_refusing(const Instance *instance); /* it has failed, and may not start again yet */
const Address *instance_address(const Instance *instance);

/* A connection was refused. True if a process of ours may yet bind the address; no request goes
 * there before, and it fails if that takes StartTimeoutSec. */
bool instance_await_listener(Instance *instance);
