/* Walks a site's tree. */
#include "cli/site/walk.h"

#include <fts.h>

#include "base/buffer.h"
#include "config/environment.h"
#include "proto/target.h"

typedef struct Walk {
        const char *real_root;
        size_t count, limit;
        Strings circles; /* their paths below the root */
        void (*visit)(const SiteEntry *entry, void *userdata);
        void *userdata;
} Walk;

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
        case FTS_DC:
                entry->kind = ENTRY_CIRCLE;
                return true;
        case FTS_DNR:
                entry->kind = ENTRY_UNREADABLE;
                return true;
        case FTS_SL:
                entry->kind = ENTRY_LINK;
                return true;
        default:
                return false;
        }
}

/* A link to a folder around the site would use up the limit on files that are not the site's. */
static void take_link(const Walk *walk, FTS *tree, FTSENT *link, SiteEntry *entry) {
        CLEANUP(freep) char *target = realpath(link->fts_path, NULL);
        if (!target || path_after_prefix(target, "/proc") || path_after_prefix(target, "/sys"))
                return;
        if (streq(target, walk->real_root) || !path_after_prefix(walk->real_root, target)) {
                (void) fts_set(tree, link, FTS_FOLLOW);
                return;
        }
        entry->kind = ENTRY_CIRCLE;
        walk->visit(entry, walk->userdata);
}

/* `start` is "" for the root, or the path of a circle. */
static int walk_from(Walk *walk, const char *start) {
        const char *root = streq(walk->real_root, "/") ? "" : walk->real_root;
        CLEANUP(buffer_release) Buffer top = { 0 };
        buffer_printf(&top, "%s%s", *start ? root : walk->real_root, start);
        if (buffer_error(&top) < 0)
                return -ENOMEM;
        FTS *tree = fts_open((char *[]){ top.memory, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
                             compare_names);
        if (!tree)
                return negative_errno();

        int r = 0;
        for (FTSENT *found; r >= 0 && (found = fts_read(tree));) {
                SiteEntry entry = { found->fts_path + strlen(root), found->fts_path, ENTRY_FILE };
                if (!*entry.path)
                        entry.path = "/";
                if (++walk->count > walk->limit)
                        r = -E2BIG;
                else if (path_is_hidden(entry.path))
                        (void) fts_set(tree, found, FTS_SKIP);
                else if (found->fts_info == FTS_DC && !*start)
                        r = strings_add(&walk->circles, entry.path);
                else if (entry_classify(&entry, found)) {
                        walk->visit(&entry, walk->userdata);
                        if (entry.kind == ENTRY_LINK)
                                take_link(walk, tree, found, &entry);
                }
        }
        (void) fts_close(tree);
        return r;
}

int site_walk(const char *root, size_t limit, void (*visit)(const SiteEntry *entry, void *userdata),
              void *userdata) {
        CLEANUP(freep) char *real_root = realpath(root, NULL);
        if (!real_root)
                return negative_errno();
        Walk walk = { real_root, .limit = limit, .visit = visit, .userdata = userdata };
        int r = walk_from(&walk, "");
        for (size_t i = 0; i < walk.circles.count && r >= 0; i++)
                r = walk_from(&walk, walk.circles.items[i]);
        strings_release(&walk.circles);
        return MIN(r, 0);
}
