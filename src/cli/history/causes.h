/* Groups wakes by what has caused them, and words the config lines that would stop each group. */
#pragma once

#include "cli/history/wakes.h"
#include "config/config.h"

enum {
        CAUSES_MAX = 10,
};

typedef enum CauseKind {
        CAUSE_FILE, /* robots.txt or an icon */
        CAUSE_CRAWLER,
        CAUSE_PROGRAM,
        CAUSE_POLL,
        CAUSE_VISITOR,
        CAUSE_LULL, /* one of its own commands */
} CauseKind;

extern const char *const cause_kind_names[];

typedef struct Cause {
        CauseKind kind;
        const char *subject; /* a path or an agent's name, in a stranger's bytes */
        const char *lines;   /* printable, and a config file of their own; "" if there is nothing to advise */
        size_t count;
        bool is_stopped; /* by the config as it is now */
        bool is_spared;  /* its lines would have stopped a visitor or a webhook too */
} Cause;

/* The most frequent first. A wake can have two: a crawler, and the file that it has asked for. */
typedef struct Causes {
        Cause items[CAUSES_MAX];
        size_t count;
} Causes;

/* `config` is NULL if it cannot be read. The strings last as long as the history. Returns 0 or -ENOMEM. */
int causes_find(History *history, const Config *config, Causes *causes);

/* Appends the lines of them all. */
void causes_write_config(const Causes *causes, Buffer *out);
