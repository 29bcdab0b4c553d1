/* Finds a service's sites in the text of a proxy's configuration, and changes their names and no other byte.
 * Nothing here reads or writes a file, or follows an include. */
#pragma once

#include "cli/service/proxy.h"

/* Adds the host names of the sites that pass requests to the service. Returns whether there is such a site.
 */
bool proxy_sites_list(const Proxy *proxy, const Layout *layout, const char *text, Strings *hosts);

/* Whether a site has that name and passes nothing to the service. A redirect to HTTPS does not count. */
bool proxy_sites_have_rival(const Proxy *proxy, const Layout *layout, const char *text, const char *host);

typedef struct Renaming {
        /* Host names. Any others in the text are the user's, and stay. */
        const Strings *former, *dropped, *added;

        /* Set by proxy_sites_rename(). */
        const char *text;
        bool needs_certificate; /* a site with TLS has gained a name */
} Renaming;

/* Takes the dropped names out of the service's sites. The added ones go to the service's first site that has
 * a former name, and to the sites that share a name with it, such as a redirect to HTTPS. Fails where the
 * proxy would not then pass each added name to the service. */
int proxy_sites_rename(const Proxy *proxy, const Layout *layout, const char *text, Renaming *renaming,
                       Error *error);

/* Letter case does not count. */
bool hosts_contain(const Strings *hosts, const char *host);
