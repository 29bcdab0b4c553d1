/* Walks a site's tree. */
#include "cli/site/walk.h"

#include <fts.h>

#include "proto/target.h"

static int compare_names(const FTSENT **a, const FTSENT **b) {
        return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* False for what is of no interest, such as a socket. */
static bool entry_classify(SiteEntry *entry, const FTSENT *found) {
        switch (found->fts_info) {
        case FTS_F:
                entry->kind = ENTRY_FILE;
                return true;
        case FTS_D:
                entry->kind = ENTRY_FOLDER;
                return true;
        case FTS_SL:
                entry->kind = ENTRY_LINK;
                return true;
        default:
                return false;
        }
}

/* A link to a folder around the site would use up the limit on files that are not the site's. */
static bool link_is_worth_following(const char *link, const char *real_root) {
        CLEANUP(freep) char *target = realpath(link, NULL);
        return target && !path_after_prefix(target, "/proc") && !path_after_prefix(target, "/sys") &&
               !path_after_prefix(real_root, target);
}

int site_walk(const char *root, void (*visit)(const SiteEntry *entry, void *userdata), void *userdata) {
        CLEANUP(freep) char *real_root = realpath(root, NULL);
        FTS *tree =
                real_root ? fts_open((char *[]){ real_root, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, compare_names)
                          : NULL;
        if (!tree)
                return negative_errno();

        size_t root_length = streq(real_root, "/") ? 0 : strlen(real_root);
        size_t count = 0;
        for (FTSENT *found; count++ < SITE_ENTRIES_MAX && (found = fts_read(tree));) {
                SiteEntry entry = { .path = found->fts_path + root_length,
                                    .disk_path = found->fts_path,
                                    .status = found->fts_statp };
                if (!entry.path[0])
                        entry.path = "/";
                if (path_is_hidden(entry.path)) {
                        (void) fts_set(tree, found, FTS_SKIP);
                } else if (entry_classify(&entry, found)) {
                        visit(&entry, userdata);
                        if (entry.kind == ENTRY_LINK && link_is_worth_following(found->fts_path, real_root))
                                (void) fts_set(tree, found, FTS_FOLLOW);
                }
        }
        (void) fts_close(tree);
        return count > SITE_ENTRIES_MAX ? -E2BIG : 0;
}
