/* The SELinux module of one service: its names, its sources, and getting it into the policy and out again. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "cli/host/paths.h"

/* The sources go to SELINUX_SOURCE_FOLDER/MODULE.te and .fc, and the drop-in to NAME.service.d. */
#define SELINUX_SOURCE_FOLDER LULL_SYSCONFDIR "/lull/selinux"
#define SELINUX_DROP_IN "selinux.conf"

/* Whether the kernel runs SELinux, enforcing or not. With a `root`, whether the system there is set to. */
bool selinux_enabled(const char *root);

/* Whether the policy that is loaded has this label. */
bool selinux_knows_label(const char *label);

typedef struct SelinuxModule {
        char name[sizeof("lull_") + 2 * (size_t) SERVICE_NAME_MAX];
} SelinuxModule;

/* For a valid service name. All types and booleans of the service begin with the module's name, and none of
 * them can be another service's. */
SelinuxModule selinux_module(const char *name);

/* Everything is borrowed, and the paths are absolute. */
typedef struct SelinuxService {
        const char *name;
        const char *config;
        const char *folder;    /* the site's root or the app's working directory; or NULL */
        char *const *writable; /* ends in NULL; or NULL */
        bool bind_tcp;         /* Listen=port */
        bool connect_tcp;      /* --network outbound */
        bool execmem;          /* the runtime compiles code in memory */
        bool naps;             /* it divides its cgroup */
        bool has_leases;       /* --with or --unit */
        char *const *uses;     /* names of services; ends in NULL; or NULL */
        bool has_secrets;      /* copies of an --env-file */
} SelinuxService;

/* Starts zeroed. */
typedef struct SelinuxFiles {
        Buffer rules;    /* MODULE.te */
        Buffer contexts; /* MODULE.fc */
        Buffer drop_in;
        Buffer warnings; /* a line for each folder that keeps its label, for the user */
} SelinuxFiles;

int selinux_files(const SelinuxService *service, SelinuxFiles *files);
void selinux_files_release(SelinuxFiles *files);

/* Builds the module from its sources, installs it and labels its files. It must precede the start of the
 * socket, whose listener is labelled when it is made. The tools' complaints go to stderr. */
int selinux_load(const char *name, Error *error);

/* Removes the module if it is installed, and gives its files the labels that they would have without it. */
int selinux_unload(const char *name, Error *error);
