/* The lines of a manifest. */
#include "cli/backup/manifest.h"

static const FactType types[] = {
        { "made", "www" },                         /* when, on which host, by which lull */
        { "scope", "w" },                          /* system or user */
        { "service", "s" },                        /* those below are of the last one named */
        { "flags", "*" },      { "socket", "ww" }, /* enabled or disabled; started or stopped */
        { "account", "w" },    { "user", "nw" },
        { "group", "nw" },     { "container", "nn" }, /* the first of its ids, and their number */
        { "parent", "pnnn" }, /* a folder on the way that is not root's with mode 0755: mode, user, group */
        { "file", "pn" },      { "link", "pw" },
        { "folder", "pwnnn" }, { "dump", "fnn" }, /* the app, the size, the checksum */
        { "needs", "ww*" },    /* its kind and name; of an image also its id */ { "omits", "w" },
        { "warning", "w" },    { NULL, NULL },
};

const FactsFormat manifest_format = { "backup", 1, types };

Facts manifest_section(const Facts *manifest, const Fact *service) {
        Facts section = { .pool = manifest->pool, .items = (Fact *) service + 1 };
        while (section.items + section.count < manifest->items + manifest->count &&
               !streq(section.items[section.count].key, "service"))
                section.count++;
        return section;
}
