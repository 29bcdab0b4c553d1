/* Decides who serves a site: lull with a pool of PHP, or Apache. */
#pragma once

#include "cli/host/account.h"
#include "cli/site/scan.h"

#define PACKAGED_WORDPRESS "/usr/share/wordpress"
#define PACKAGED_WORDPRESS_CONTENT "/var/lib/wordpress/wp-content"

/* Starts zeroed. The strings belong to a pool. */
typedef struct Site {
        SiteScan root;
        SiteScan content;   /* of PACKAGED_WORDPRESS_CONTENT */
        const char *apache; /* its program, or NULL if lull serves */
} Site;

/* Everything is borrowed. */
typedef struct SiteRequest {
        const char *folder;
        bool is_php;
        bool under_selinux;     /* a policy will confine the service */
        const char *htaccess;   /* the flag: "apache", "ignore" or NULL */
        const Account *account; /* as which root reads the site; or NULL */
        bool has_readable;      /* that account will be let into some of what is open to www-data */
} SiteRequest;

/* Warns of the folders that stay closed for lack of Apache, and fails if the root would have to. */
int site_decide(Site *site, Pool *pool, const SiteRequest *request, Error *error);
void site_release(Site *site);

/* Debian keeps that folder outside WordPress's root. */
bool site_has_content_folder(const char *folder);
