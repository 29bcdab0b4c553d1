/* The --with units of the service, such as a database: one lease, which all its apps share. */
#pragma once

#include "config/config.h"
#include "sys/loop.h"

/* `changed` is posted whenever an answer below may have changed. */
void companions_open(Task *changed);

/* Leaves the lease without a word, so that the units outlast a restart of the server. */
void companions_close(void);

bool companions_exist(void);

void companions_set_wanted(bool wanted);
bool companions_are_wanted(void);

/* An app may start: they run, or there are none, or one has failed and waiting would not help. */
bool companions_are_settled(void);

/* Nobody wants them, and those that had to stop have. */
bool companions_are_at_rest(void);

/* NULL unless they are wanted and one is down. The serial number is another for each such problem. */
const char *companions_problem(void);
uint64_t companions_problem_serial(void);

/* A server with Connect= for which lull starts nothing: neither its unit nor any other. */
static inline bool app_config_is_unmanaged(const AppConfig *app) {
        return app->connect.length > 0 && !app->lease && !companions_exist();
}
