/* Looks through a site's folder for what its route needs: whether Apache must serve it, and where its links
 * may lead. It shows no text from the site's files. */
#pragma once

#include "cli/site/package.h"

/* Starts zeroed. The strings belong to a pool. */
typedef struct SiteScan {
        Strings link_folders;       /* for LinksInto= */
        Strings denied_paths;       /* below the root, which the config of the site's package denies */
        Strings scriptless_paths;   /* where that lets no script run */
        const char *package_config; /* if that has guards which only Apache can follow; else NULL */
        const char *lost_guards;    /* why some of its guards would hold under no server; or NULL */
        bool admits_by_address;     /* that config does, to the site as a whole */

        const char *needs_apache; /* the first file that Apache must follow, or NULL */
        const char *root_rules;   /* the root's own .htaccess, if lull cannot serve the site with it */
        const char *closed;       /* a line for each folder that lull would close, up to a limit; or NULL */
} SiteScan;

int site_scan(SiteScan *scan, Pool *pool, const char *root, Error *error);
void site_scan_release(SiteScan *scan);
