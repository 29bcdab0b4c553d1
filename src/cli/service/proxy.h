/* The proxies that `lull new` has a snippet for. */
#pragma once

#include "cli/service/layout.h"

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

/* The domains, or NAME.localhost if there are none, and NULL beyond the last. */
const char *proxy_site_name(const Layout *layout, const Strings *domains, size_t index);

/* Whether nginx needs a pattern for the name, because its hash of plain names has no room for one so long. */
bool nginx_needs_pattern(const char *site_name);

/* The configuration, and a comment on where it goes. */
const char *proxy_snippet(const Proxy *proxy, const Layout *layout, const Strings *domains);
void proxy_write_instructions(const Proxy *proxy, const Layout *layout, const Strings *domains, Buffer *out);
