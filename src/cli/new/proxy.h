/* The proxies that `lull new` has a snippet for. */
#pragma once

#include "cli/new/layout.h"

typedef struct Proxy {
        const char *name;
        const char *groups[4]; /* that its workers have on one distribution or another; ends in NULL */
        const char *snippet;
        const char *instructions; /* a template too */
} Proxy;

/* NULL if there is none of that name. */
const Proxy *proxy_find(const char *name);

/* The first of its groups that exists on this host, or NULL. */
const char *proxy_find_group(const Proxy *proxy);

/* A host name, which may start with "*.". */
bool domain_is_valid(const char *domain);

/* The site's name in a snippet. The domain may be NULL. */
const char *proxy_site_name(const Layout *layout, const char *domain);

/* Appends the configuration, after a comment on where it goes. The domain may be NULL. */
void proxy_write_snippet(const Proxy *proxy, const Layout *layout, const char *domain, Buffer *out);
