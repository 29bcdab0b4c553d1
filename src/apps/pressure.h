/* An app's part in sharing a host that is short of memory: its wake waits for room, and it rests early for
 * the wakes of others. Each app decides for itself, from what sys/memory-board.h tells. */
#pragma once

#include "config/config.h"

typedef struct App App;

/* Sets MinAvailableMemory= for all apps. */
void pressure_configure(MemoryAmount amount);

/* `must_rest` is called from the loop. */
void pressure_init(App *app, void (*must_rest)(App *app));
void pressure_release(App *app);

/* Asked before each start of an instance. After a false, the app's review is posted when it may start. */
bool pressure_allows_start(App *app);

/* After every change to the app or its processes. */
void pressure_follow(App *app);

/* After pressure_configure(), for an app that may be awake already. */
void pressure_reconsider(App *app);

/* Before a stop: measures an app that has only just given its first answer. */
void pressure_end_start(App *app);
