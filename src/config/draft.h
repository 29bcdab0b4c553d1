/* A configuration while it is being read: its sections, where each value came from, and the mistakes
 * so far. */
#pragma once

#include "config/keys.h"

#define MISTAKES_MAX 10

typedef struct Origin {
        const char *path; /* borrowed; NULL if there is no such line */
        unsigned line;
} Origin;

typedef struct Section {
        const SectionType *type;
        char *name; /* an app's or job's name, a route's prefix, or "" */
        Origin header;
        Origin assigned[SECTION_KEYS_MAX];  /* the last assignment of each key */
        bool emptied[SECTION_KEYS_MAX];     /* which had no value */
        Origin operators[SECTION_KEYS_MAX]; /* the line of each key's first shell operator, if it has one */
        union Settings {
                ServerConfig server;
                AppConfig app;
                JobConfig job;
                RouteConfig route;
        } settings;
} Section;

/* How much is compared with the machine. */
typedef enum Scrutiny {
        SCRUTINY_TEXT,
        SCRUTINY_NAMES, /* of hosts, and the files that defaults depend on */
        SCRUTINY_ROOTS,
        SCRUTINY_APPS,
} Scrutiny;

typedef struct Draft {
        Scrutiny scrutiny;
        Section **sections; /* in the order of their first headers, after [Server] */
        size_t n_sections, n_apps, n_jobs, n_routes;
        Buffer mistakes; /* one on each line */
        unsigned n_mistakes;
} Draft;

int draft_init(Draft *draft, Scrutiny scrutiny);
void draft_release(Draft *draft);

/* Adds a file's statements, and notes its mistakes. `path` must last as long as the draft. */
void draft_read(Draft *draft, const char *path, const char *data, size_t size);

/* Fills in the defaults and notes what does not fit together. */
void draft_complete(Draft *draft);

/* Notes a mistake. Without a path in `origin`, the message must name the place itself. */
void draft_complain(Draft *draft, Origin origin, const char *format, ...) PRINTF(3, 4);

Section *draft_find(const Draft *draft, const SectionType *type, const char *name);
