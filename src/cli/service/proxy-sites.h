/* Finds a service's sites in the text of a proxy's configuration, and changes their names and no other byte.
 * Nothing here reads or writes a file, or follows an include. */
#pragma once

#include "cli/service/proxy.h"

/* Adds the host names of the sites that pass requests to the service. Returns whether there is such a site.
 */
bool proxy_sites_list(const Proxy *proxy, const Layout *layout, const char *text, Strings *hosts);

typedef struct Renaming {
        const Strings *dropped, *added; /* host names. Any others in the text are the user's, and stay */

        /* Set by proxy_sites_rename(). */
        const char *text;
        bool needs_certificate; /* a site with TLS has gained a name */
} Renaming;

/* Renames those sites, and the ones that share a name with them, such as a redirect to HTTPS. Fails where the
 * proxy would not then pass each added name to the service. */
int proxy_sites_rename(const Proxy *proxy, const Layout *layout, const char *text, Renaming *renaming,
                       Error *error);

/* Letter case does not count. */
bool hosts_contain(const Strings *hosts, const char *host);
