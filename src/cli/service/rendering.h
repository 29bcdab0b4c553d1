/* The files of a service as lull writes them, before anyone has edited them. */
#pragma once

#include "cli/service/homes.h"
#include "cli/service/proxy-file.h"

#define RENDERED_FILES_MAX 48

/* What it takes for a running service to follow a change to a file. Each includes those before it. */
typedef enum Effect {
        EFFECT_NONE,
        EFFECT_RELOAD,
        EFFECT_RESTART,
        EFFECT_REBIND,
} Effect;

typedef struct RenderedFile {
        const char *path; /* as the system sees it; see layout_on_disk() */
        const char *text;
        Effect effect;
        bool starts; /* a unit that must be active whenever the service's socket is */
} RenderedFile;

/* The strings belong to the plan's pool. Zeroed, it has no files. */
typedef struct Rendering {
        RenderedFile files[RENDERED_FILES_MAX];
        size_t count;
        ConfigLines config;
        bool saves_config; /* lines that count as lull's may be the user's */
        ProxySetup proxy;
        const char *snippet;          /* or NULL */
        const char *selinux_warnings; /* or NULL */
} Rendering;

/* A file that is added here is written with the others, checked for edits, and removed once no flag calls for
 * it. A unit is stopped then. */
void rendering_add(Rendering *rendering, RenderedFile file);

/* NULL if there is none. */
const RenderedFile *rendering_find(const Rendering *rendering, const char *path);
