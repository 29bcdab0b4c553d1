/* Walks a site's tree. */
#include "cli/site/walk.h"

#include <fts.h>

#include "proto/target.h"

static int compare_names(const FTSENT **a, const FTSENT **b) {
        return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* A link to a folder around the site would use up the limit on files that are not the site's. */
static bool link_is_worth_following(const char *link, const char *real_root) {
        CLEANUP(freep) char *target = realpath(link, NULL);
        return target && (streq(target, real_root) || !path_after_prefix(real_root, target)) &&
               !path_after_prefix(target, "/proc") && !path_after_prefix(target, "/sys");
}

int site_walk(const char *root, size_t limit, void (*visit)(const SiteEntry *entry, void *userdata),
              void *userdata) {
        CLEANUP(freep) char *real_root = realpath(root, NULL);
        FTS *tree =
                real_root ? fts_open((char *[]){ real_root, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, compare_names)
                          : NULL;
        if (!tree)
                return negative_errno();

        size_t skipped = streq(real_root, "/") ? 0 : strlen(real_root);
        size_t count = 0;
        for (FTSENT *found; (found = fts_read(tree)) && ++count <= limit;) {
                SiteEntry entry = { found->fts_level == 0 ? "/" : found->fts_path + skipped, found->fts_path,
                                    ENTRY_FILE };
                if (path_is_hidden(entry.path)) {
                        (void) fts_set(tree, found, FTS_SKIP);
                        continue;
                }
                switch (found->fts_info) {
                case FTS_F:
                        break;
                case FTS_D:
                        entry.kind = ENTRY_FOLDER;
                        break;
                case FTS_DNR:
                        entry.kind = ENTRY_UNREADABLE;
                        break;
                case FTS_SL:
                        entry.kind = ENTRY_LINK;
                        if (link_is_worth_following(found->fts_path, real_root))
                                (void) fts_set(tree, found, FTS_FOLLOW);
                        break;
                default:
                        continue;
                }
                visit(&entry, userdata);
        }
        (void) fts_close(tree);
        return count > limit ? -E2BIG : 0;
}
