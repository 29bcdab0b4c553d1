/* The proxies that `lull new` has a snippet for. */
#pragma once

#include "cli/service/layout.h"

typedef enum ProxyKind {
        PROXY_NGINX,
        PROXY_APACHE,
        PROXY_CADDY,
} ProxyKind;

/* What lull manages of a configuration. The rest has the listeners, the names and TLS. */
typedef enum ProxyPart {
        PROXY_PART_SHARED, /* outside the site's block; only nginx has it */
        PROXY_PART_SITE,
        N_PROXY_PARTS,
} ProxyPart;

typedef struct Proxy {
        ProxyKind kind;
        const char *name;
        const char *groups[4]; /* that its workers have on one distribution or another; ends in NULL */

        /* Templates. */
        const char *snippet, *parts[N_PROXY_PARTS], *instructions;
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

/* A name as the proxy takes it. */
const char *proxy_spell_name(const Proxy *proxy, const Layout *layout, const char *name);

/* The lines that give a site these names, which are spelled already. The last line is not ended. */
const char *proxy_names_lines(const Proxy *proxy, Pool *pool, const Strings *names);

/* The text of a part, which may be empty, and the file that holds it where it is included. */
const char *proxy_part(const Proxy *proxy, const Layout *layout, ProxyPart part);
const char *proxy_part_path(const Proxy *proxy, const Layout *layout, ProxyPart part);

/* The whole configuration in one piece, and a comment on where it goes. */
const char *proxy_snippet(const Proxy *proxy, const Layout *layout, const Strings *domains);
void proxy_write_instructions(const Proxy *proxy, const Layout *layout, const Strings *domains, Buffer *out);
