/* The files behind --proxy-file.
 *
 * That file is the user's, and certbot's: it has the listeners and TLS, and includes lull's parts from beside
 * the service's config. In it, lull changes only the site's names. They cannot be in a part, because certbot
 * copies them from the site's own lines when it makes the redirect to HTTPS. */
#pragma once

#include "cli/host/batch.h"
#include "cli/service/plan.h"

#define PROXY_FILES_MAX (3 + N_PROXY_PARTS)

/* What a service's flags say about its proxy. */
typedef struct ProxySetup {
        const Proxy *proxy;
        Strings domains;  /* borrowed */
        const char *file; /* or NULL */
        bool insists;     /* --domain was typed, so a name that the file has lost comes back */
} ProxySetup;

/* It lasts as long as the plan's pool, whatever becomes of the flags. */
ProxySetup plan_proxy_setup(const Plan *plan);

typedef struct ProxyFiles {
        BatchFile items[PROXY_FILES_MAX]; /* those that differ from what is on disk */
        size_t count;
        bool has_service; /* the file passes requests to the service, once these are written */
} ProxyFiles;

/* Decides what to write, and warns of what is left to the user. `former` is NULL for a new service. Fails if
 * the proxy would not get the wanted names. */
int proxy_files_plan(const Layout *layout, const ProxySetup *former, const ProxySetup *wanted,
                     ProxyFiles *files, Error *error);

/* Adds the files with a site of the service, from setup->file and the proxies' usual folders, and the host
 * names of those sites. */
void proxy_files_find(const Layout *layout, const ProxySetup *setup, Strings *paths, Strings *hosts);

/* The file in the proxy's usual folders where another site has that name, or NULL. */
const char *proxy_files_find_rival(const Layout *layout, const Proxy *proxy, const char *host);

/* After a service is removed: says which files stay. Its parts do too, or the proxy could not start. */
void proxy_files_leave(const Layout *layout, const ProxySetup *setup);
