/* The journal of a restore, and the renames that it describes.
 *
 * Each disk has a shelf, BASE/.lull-replaced/NAME/TIME. A folder's old contents go to data/PATH there. The
 * new ones wait in incoming/PATH, which is renamed to entering/PATH once all the old are out. So the names
 * alone tell whose contents a folder has. */
#include "cli/backup/swap.h"

#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>

#include "base/clock.h"
#include "base/filesystem.h"
#include "cli/backup/copy.h"
#include "cli/backup/files.h"
#include "cli/backup/manifest.h"
#include "cli/backup/work.h"
#include "cli/common/progress.h"
#include "cli/host/tree.h"
#include "cli/host/untrusted.h"

#define INCOMING "incoming"
#define ENTERING "entering"
#define REFUSED "refused"

static const FactType types[] = {
        { "time", "f" },
        { "shelf", "p" },   /* its base */
        { "made", "p" },    /* a folder that was missing */
        { "folder", "pp" }, /* and the base of its shelf */
        { "file", "pw" },   /* old, or new if there was none */

        /* The caller's. */
        { "closed", "w" }, /* the gate; the socket was started, stopped or missing */
        { "rebound", "w" },
        { "dumped", "f" }, /* an app whose ExecRestore= may have run since */
        { "opened", "w" }, /* a gate, own or used; so visitors may have changed the new data */
        { NULL, NULL },
};

static const FactsFormat journal_format = { "restore", 1, types };

static const char *const state_names[] = {
        [SWAP_PENDING] = "journal",
        [SWAP_COMMITTED] = "journal.committed",
        [SWAP_UNDONE] = "journal.undone",
};

/* Opens a folder by its path, for root to make and rename things in. */
static int open_place(const char *path, Error *error) {
        CLEANUP(place_close) Place place = PLACE_CLOSED;
        int r = place_find_strictly(&place, path, error);
        if (r < 0)
                return r;
        int fd = folder_open(place.fd, ".");
        return fd < 0 ? error_set(error, fd, "cannot open the folder %s: %m", path) : fd;
}

static int provide_replaced(const char *base, const char *inner, Error *error) {
        CLEANUP(closep) int folder = open_place(base, error);
        if (folder < 0)
                return folder;
        CLEANUP(closep) int top = folder_provide_private(folder, REPLACED_FOLDER);
        if (top == -EPERM)
                return error_set(error, top,
                                 "%s/" REPLACED_FOLDER " is open to another account; move it away", base);
        int fd = top < 0 ? top : folder_provide(top, inner);
        return fd < 0 ? error_set(error, fd, "cannot make a folder in %s/" REPLACED_FOLDER ": %m", base) : fd;
}

static const char *shelf_name(const Swap *swap) {
        return pool_printf(swap->layout->pool, "%s/%s", swap->layout->name,
                           fact_word(facts_find(&swap->journal, "time", NULL), 0));
}

static const char *shelf_path(const Swap *swap, const char *base) {
        return pool_printf(swap->layout->pool, "%s/" REPLACED_FOLDER "/%s", base, shelf_name(swap));
}

static const char *in_part(const Swap *swap, const char *part, const char *path) {
        return pool_printf(swap->layout->pool, "%s%s", part, path);
}

/* The journal. */

int swap_open(Swap *swap, const Layout *layout, Error *error) {
        swap->layout = layout;
        swap->journal.pool = layout->pool;
        int r = state_home_provide(layout->pool, layout->user, &swap->home, error);
        if (r < 0)
                return r;
        swap->folder = provide_replaced(swap->home, layout->name, error);
        if (swap->folder < 0)
                return swap->folder;
        if (flock(swap->folder, LOCK_EX | LOCK_NB) < 0) {
                progress_begin(0, "%s: waiting for another restore", layout->name);
                if (flock(swap->folder, LOCK_EX) < 0)
                        return error_set(error, negative_errno(), "cannot lock a folder in %s: %m",
                                         swap->home);
        }

        for (SwapState state = SWAP_PENDING; state <= SWAP_UNDONE; state++) {
                CLEANUP(buffer_release) Buffer text = { 0 };
                r = file_load(swap->folder, state_names[state], MANIFEST_SIZE_MAX, &text, NULL);
                if (r == -ENOENT)
                        continue;
                if (r < 0)
                        error_format(error, r, "cannot be read: %m");
                else
                        r = facts_parse(&swap->journal, &journal_format, &text, error);
                if (r < 0)
                        return error_set(error, r, "%s/" REPLACED_FOLDER "/%s/%s %s", swap->home,
                                         layout->name, state_names[state], error->text);
                swap->state = state;
                break;
        }
        return 0;
}

void swap_close(Swap *swap) {
        facts_release(&swap->journal);
        closep(&swap->folder);
}

bool swap_is_pending(const Layout *layout) {
        return layout_has(layout, pool_printf(layout->pool, "%s/" REPLACED_FOLDER "/%s/%s",
                                              pool_parent(layout->pool, layout->state_folder), layout->name,
                                              state_names[SWAP_PENDING]));
}

static int swap_save(Swap *swap, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        facts_write_heading(&journal_format, &text);
        facts_write(&swap->journal, &text);
        facts_write_ending(&text);
        if (swap->layout->pool->failed)
                return pool_error(swap->layout->pool, error);

        CLEANUP(closep) int fd = file_create(swap->folder, "draft", &text);
        int r = fd;
        if (r >= 0 &&
            (fsync(fd) < 0 || renameat(swap->folder, "draft", swap->folder, state_names[SWAP_PENDING]) < 0))
                r = negative_errno();
        if (r >= 0)
                swap->state = SWAP_PENDING;
        if (r >= 0 && fsync(swap->folder) < 0)
                r = negative_errno();
        return r < 0 ? error_set(error, r, "cannot write in %s/" REPLACED_FOLDER ": %m", swap->home) : 0;
}

/* The journal in memory never says more than the one on disk. */
static int swap_write(Swap *swap, const char *key, const char *first, const char *second, Error *error) {
        size_t count = swap->journal.count;
        facts_add(&swap->journal, key, first, second);
        if (swap->journal.count == count)
                return pool_error(swap->layout->pool, error);
        int r = swap_save(swap, error);
        if (r < 0)
                strings_release(&swap->journal.items[--swap->journal.count].words);
        return r;
}

int swap_note(Swap *swap, const char *key, const char *word, Error *error) {
        return swap_write(swap, key, word, NULL, error);
}

int swap_begin(Swap *swap, Error *error) {
        assert(swap->state == SWAP_NONE);
        Pool *pool = swap->layout->pool;
        char now[sizeof("2000-01-01-000000")];
        struct tm parts;
        (void) strftime(now, sizeof(now), "%F-%H%M%S", localtime_r(&(time_t){ time(NULL) }, &parts));
        facts_add(&swap->journal, "time",
                  pool_printf(pool, "%s.%03u", now, (unsigned) (clock_now(CLOCK_REALTIME) % SECOND / MSEC)));
        return swap_note(swap, "shelf", swap->home, error);
}

int swap_provide_part(Swap *swap, const char *part, Error *error) {
        return provide_replaced(swap->home, pool_printf(swap->layout->pool, "%s/%s", shelf_name(swap), part),
                                error);
}

const char *swap_part_path(const Swap *swap, const char *part) {
        return pool_printf(swap->layout->pool, "%s/%s", shelf_path(swap, swap->home), part);
}

/* Folders. */

int swap_make_folder(Swap *swap, const char *path, const struct stat *like, Error *error) {
        CLEANUP(closep) int parent = open_place(pool_parent(swap->layout->pool, path), error);
        int r = parent < 0 ? parent : swap_note(swap, "made", path, error);
        if (r < 0)
                return r;
        CLEANUP(closep) int fd = folder_provide_private(parent, filename_base(path));
        r = fd < 0 ? fd : metadata_write(fd, like, &(Buffer){ 0 });
        return r < 0 ? error_set(error, r, "cannot make the folder %s: %m", path) : 0;
}

static const char *choose_base(const Swap *swap, int folder, const char *path) {
        Pool *pool = swap->layout->pool;
        const char *real = pool_real_path(pool, path), *parent = pool_parent(pool, real);
        if (folder_shares_mount(folder, swap->home))
                return swap->home;
        return !streq(parent, "/") && folder_shares_mount(folder, parent) ? parent : real;
}

/* Only root can move a folder that is not writable, such as a sealed release. */
static int move(int from, const char *name, int to, const char *new_name) {
        struct stat status;
        if (fstatat(to, new_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
                return -EEXIST;
        if (renameat(from, name, to, new_name) == 0)
                return 0;
        int r = negative_errno();
        if (r != -EACCES || geteuid() == 0 || fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISDIR(status.st_mode))
                return r;

        (void) fchmodat(from, name, status.st_mode | S_IWUSR, 0);
        if (renameat(from, name, to, new_name) < 0)
                return negative_errno();
        (void) fchmodat(to, new_name, status.st_mode, 0);
        return 0;
}

static int copy_across(const char *path, int parent, const char *name, int shelf, const char *incoming,
                       Error *error) {
        CLEANUP(copy_release)
        Copy copy = { .path = path,
                      .from = folder_open(parent, name),
                      .to = folder_provide(shelf, incoming) };
        if (copy.from < 0 || copy.to < 0)
                return error_set(error, MIN(copy.from, copy.to), "cannot write the copy of %s: %m", path);
        progress_begin(0, "copying %s to its disk", path);
        int r = copy_pass(&copy, true, error);
        return r < 0 ? r : copy_seal(&copy, error);
}

int swap_stage_folder(Swap *swap, const char *path, int parent, const char *name, Error *error) {
        CLEANUP(closep) int target = open_place(path, error);
        if (target < 0)
                return target;
        const char *base = choose_base(swap, target, path);
        int r = swap_note(swap, "shelf", base, error);
        CLEANUP(closep) int shelf = r < 0 ? r : provide_replaced(base, shelf_name(swap), error);
        if (shelf < 0)
                return shelf;

        const char *above = pool_parent(swap->layout->pool, path);
        CLEANUP(closep) int old = folder_provide(shelf, in_part(swap, PART_DATA, path));
        CLEANUP(closep) int incoming = folder_provide(shelf, in_part(swap, INCOMING, above));
        CLEANUP(closep) int entering = folder_provide(shelf, in_part(swap, ENTERING, above));
        r = MIN(old, MIN(incoming, entering));
        if (r >= 0)
                r = metadata_copy(target, old);
        if (r >= 0)
                r = move(parent, name, incoming, filename_base(path));
        if (r == -EXDEV)
                r = copy_across(path, parent, name, shelf, in_part(swap, INCOMING, path), error);
        else if (r < 0)
                error_format(error, r, "cannot prepare %s in %s: %m", path, shelf_path(swap, base));
        if (r >= 0 && syncfs(shelf) < 0)
                r = error_set(error, negative_errno(), "cannot write the data for %s: %m", path);
        return r < 0 ? r : swap_write(swap, "folder", path, base, error);
}

static int move_listed(int from, int to, const char *path, Error *error) {
        CLEANUP(buffer_release) Buffer name = { 0 };
        CLEANUP(listing_close) Listing listing;
        buffer_append_text(&name, path);
        int r = listing_open(&listing, from, ".", &name, error);
        while (r >= 0 && (r = listing_next(&listing, error)) > 0) {
                r = streq(listing.name, REPLACED_FOLDER) ? 0 : move(from, listing.name, to, listing.name);
                if (r < 0)
                        error_format(error, r, "cannot move %s: %m%s", buffer_data(&name),
                                     r == -EBUSY ? "; something is mounted there" : "");
        }
        return r;
}

static int move_contents(int from, int to, const char *path, Error *error) {
        struct stat of_from, of_to;
        if (geteuid() == 0)
                return move_listed(from, to, path, error);
        if (fstat(from, &of_from) < 0 || fstat(to, &of_to) < 0)
                return error_set(error, negative_errno(), "cannot read %s: %m", path);
        (void) fchmod(from, of_from.st_mode | S_IWUSR);
        (void) fchmod(to, of_to.st_mode | S_IWUSR);
        int r = move_listed(from, to, path, error);
        (void) fchmod(from, of_from.st_mode);
        (void) fchmod(to, of_to.st_mode);
        return r;
}

/* All that the exchange of one folder needs. */
typedef struct Exchange {
        const char *path, *incoming, *entering;
        int target, shelf, old, new;
        bool is_entering;
} Exchange;

static void exchange_close(Exchange *exchange) {
        closep(&exchange->target);
        closep(&exchange->shelf);
        closep(&exchange->old);
        closep(&exchange->new);
}

static int exchange_open(Exchange *exchange, const Swap *swap, const Fact *folder, Error *error) {
        const char *path = fact_word(folder, 0), *base = fact_word(folder, 1);
        *exchange = (Exchange){
                path, in_part(swap, INCOMING, path), in_part(swap, ENTERING, path), -1, -1, -1, -1, false
        };
        exchange->target = open_place(path, error);
        if (exchange->target < 0)
                return exchange->target;
        exchange->shelf = provide_replaced(base, shelf_name(swap), error);
        if (exchange->shelf < 0)
                return exchange->shelf;

        exchange->old = folder_open(exchange->shelf, in_part(swap, PART_DATA, path));
        exchange->new = folder_open(exchange->shelf, exchange->entering);
        exchange->is_entering = exchange->new >= 0;
        if (exchange->new == -ENOENT)
                exchange->new = folder_open(exchange->shelf, exchange->incoming);
        if (exchange->old < 0 || exchange->new < 0)
                return error_set(error, -EIO, "cannot find what belongs to %s in %s", path,
                                 shelf_path(swap, base));
        return 0;
}

/* The folder is empty at this point. It takes the owner and mode of what is about to fill it. */
static int exchange_turn(const Exchange *exchange, const char *from, const char *to, int like, Error *error) {
        int r = from ? move(exchange->shelf, from, exchange->shelf, to) : 0;
        if (r >= 0)
                r = metadata_copy(like, exchange->target);
        return r < 0 ? error_set(error, r, "cannot exchange the contents of %s: %m", exchange->path) : 0;
}

int swap_enter_folders(Swap *swap, Error *error) {
        FACTS_FOREACH (folder, &swap->journal, "folder") {
                CLEANUP(exchange_close) Exchange exchange;
                int r = exchange_open(&exchange, swap, folder, error);
                if (r >= 0)
                        r = move_contents(exchange.target, exchange.old, exchange.path, error);
                if (r >= 0)
                        r = exchange_turn(&exchange, exchange.incoming, exchange.entering, exchange.new,
                                          error);
                if (r >= 0)
                        r = move_contents(exchange.new, exchange.target, exchange.path, error);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int revert_folder(Swap *swap, const Fact *folder, Error *error) {
        CLEANUP(exchange_close) Exchange exchange;
        int r = exchange_open(&exchange, swap, folder, error);
        if (r == -ENOENT && facts_find(&swap->journal, "made", exchange.path))
                return 0;
        if (r >= 0 && exchange.is_entering)
                r = move_contents(exchange.target, exchange.new, exchange.path, error);
        if (r >= 0)
                r = exchange_turn(&exchange, exchange.is_entering ? exchange.entering : NULL,
                                  exchange.incoming, exchange.old, error);
        return r < 0 ? r : move_contents(exchange.old, exchange.target, exchange.path, error);
}

/* Files. The old one gets a second name beside its own, which systemd, lull and the proxies pass over. */

static const char *hidden_name(const Swap *swap, const char *path, const char *purpose) {
        return pool_printf(swap->layout->pool, ".%s.lull-%s", filename_base(path), purpose);
}

static int open_parent(const Swap *swap, const char *path, Error *error) {
        return open_place(pool_parent(swap->layout->pool, path), error);
}

/* A copy is for the user. None is needed of a file that is about to get what it has. */
static int keep_copy(Swap *swap, const char *path, const Buffer *coming, Error *error) {
        CLEANUP(buffer_release) Buffer present = { 0 };
        if (folder_check(path) == 0 || access(path, F_OK) < 0)
                return 0;
        int r = file_read(path, SETTINGS_SIZE_MAX, &present, error);
        if (r < 0)
                return r;
        if (coming && buffer_size(coming) == buffer_size(&present) &&
            memcmp(buffer_data(coming), buffer_data(&present), buffer_size(coming)) == 0)
                return 0;

        CLEANUP(closep) int files = swap_provide_part(swap, PART_FILES, error);
        if (files < 0)
                return files;
        CLEANUP(closep) int copy = file_create(files, path, &present);
        return copy < 0 ? error_set(error, copy, "cannot keep a copy of %s: %m", path) : 0;
}

int swap_protect_file(Swap *swap, const char *path, Error *error) {
        if (facts_find(&swap->journal, "file", path))
                return 0;
        CLEANUP(closep) int parent = open_parent(swap, path, error);
        if (parent == -ENOENT)
                return swap_write(swap, "file", path, "new", error);
        if (parent < 0)
                return parent;

        const char *name = filename_base(path), *second = hidden_name(swap, path, "before");
        struct stat status;
        bool exists = fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
        if (exists && S_ISDIR(status.st_mode))
                return error_set(error, -EISDIR, "%s is a folder here; move it away", path);
        (void) unlinkat(parent, second, 0);
        int r = swap_write(swap, "file", path, exists ? "old" : "new", error);
        if (r >= 0 && exists && linkat(parent, name, parent, second, 0) < 0)
                return error_set(error, negative_errno(), "cannot keep %s: %m", path);
        return r;
}

/* Returns the folder, in which the draft's name is free. */
static int prepare_change(Swap *swap, const char *path, const Buffer *coming, Error *error) {
        int r = facts_find(&swap->journal, "file", path) ? 0 : keep_copy(swap, path, coming, error);
        if (r >= 0)
                r = swap_protect_file(swap, path, error);
        int parent = r < 0 ? r : open_parent(swap, path, error);
        if (parent >= 0)
                (void) unlinkat(parent, hidden_name(swap, path, "draft"), 0);
        return parent;
}

int swap_put_file(Swap *swap, const char *path, const Buffer *contents, const struct stat *like,
                  Error *error) {
        CLEANUP(closep) int parent = prepare_change(swap, path, contents, error);
        if (parent < 0)
                return parent;
        const char *draft = hidden_name(swap, path, "draft");
        CLEANUP(closep) int fd = file_create(parent, draft, contents);
        int r = fd < 0 ? fd : metadata_write(fd, like, &(Buffer){ 0 });
        if (r >= 0 && (fsync(fd) < 0 || renameat(parent, draft, parent, filename_base(path)) < 0))
                r = negative_errno();
        return r < 0 ? error_set(error, r, "cannot write %s: %m", path) : 0;
}

int swap_put_link(Swap *swap, const char *path, const char *target, Error *error) {
        CLEANUP(closep) int parent = prepare_change(swap, path, NULL, error);
        if (parent < 0)
                return parent;
        const char *draft = hidden_name(swap, path, "draft");
        if (symlinkat(target, parent, draft) < 0 || renameat(parent, draft, parent, filename_base(path)) < 0)
                return error_set(error, negative_errno(), "cannot make the link %s: %m", path);
        return 0;
}

int swap_delete_file(Swap *swap, const char *path, Error *error) {
        CLEANUP(closep) int parent = prepare_change(swap, path, NULL, error);
        if (parent >= 0 && unlinkat(parent, filename_base(path), 0) < 0 && errno != ENOENT)
                return error_set(error, negative_errno(), "cannot remove %s: %m", path);
        return MIN(parent, 0);
}

/* Without its second name, an old file has not been touched yet, or is back already. */
static int revert_file(Swap *swap, const Fact *file, Error *error) {
        const char *path = fact_word(file, 0), *name = filename_base(path);
        CLEANUP(closep) int parent = open_parent(swap, path, error);
        if (parent < 0)
                return parent == -ENOENT ? 0 : parent;
        int r = streq(fact_word(file, 1), "old")
                        ? renameat(parent, hidden_name(swap, path, "before"), parent, name)
                        : unlinkat(parent, name, 0);
        if (r < 0 && errno != ENOENT)
                return error_set(error, negative_errno(), "cannot put %s back: %m", path);
        (void) unlinkat(parent, hidden_name(swap, path, "draft"), 0);
        return 0;
}

int swap_revert(Swap *swap, Error *error) {
        for (size_t i = swap->journal.count; i-- > 0;) {
                const Fact *fact = &swap->journal.items[i];
                int r = 0;
                if (streq(fact->key, "file"))
                        r = revert_file(swap, fact, error);
                if (streq(fact->key, "folder"))
                        r = revert_folder(swap, fact, error);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* The end. */

int swap_conclude(Swap *swap, SwapState state, Error *error) {
        assert(swap->state == SWAP_PENDING);
        CLEANUP(closep) int units = open(swap->layout->unit_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (units >= 0)
                (void) syncfs(units);
        FACTS_FOREACH (shelf, &swap->journal, "shelf") {
                CLEANUP(closep) int base = open_place(fact_word(shelf, 0), error);
                if (base >= 0 && syncfs(base) < 0 && state == SWAP_COMMITTED)
                        return error_set(error, negative_errno(), "cannot write to the disk of %s: %m",
                                         fact_word(shelf, 0));
        }
        if (renameat(swap->folder, state_names[SWAP_PENDING], swap->folder, state_names[state]) < 0)
                return error_set(error, negative_errno(), "cannot write in %s/" REPLACED_FOLDER ": %m",
                                 swap->home);
        (void) fsync(swap->folder);
        swap->state = state;
        return 0;
}

/* Removes the folder and those above it, as far as they are empty. */
static void prune(Pool *pool, int base, const char *path) {
        while (unlinkat(base, path, AT_REMOVEDIR) == 0 || errno == ENOENT) {
                const char *slash = strrchr(path, '/');
                if (!slash)
                        return;
                path = pool_printf(pool, "%.*s", (int) (slash - path), path);
        }
}

/* Old data is never removed here, only the folders that are empty of it. */
static void tidy_shelf(Swap *swap, const char *base, Strings *kept) {
        Pool *pool = swap->layout->pool;
        Error ignored;
        CLEANUP(closep) int shelf = provide_replaced(base, shelf_name(swap), &ignored);
        if (shelf < 0)
                return;
        bool has_changed_folder = false;
        FACTS_FOREACH (folder, &swap->journal, "folder") {
                prune(pool, shelf, in_part(swap, PART_DATA, fact_word(folder, 0)));
                has_changed_folder |= streq(fact_word(folder, 1), base);
        }
        if (!has_changed_folder)
                (void) tree_remove(shelf, PART_DATA, &ignored);

        if (swap->state == SWAP_UNDONE && facts_find(&swap->journal, "opened", NULL))
                (void) renameat(shelf, INCOMING, shelf, REFUSED);
        if (swap->state == SWAP_UNDONE)
                (void) tree_remove(shelf, PART_FILES, &ignored);
        (void) tree_remove(shelf, INCOMING, &ignored);
        (void) tree_remove(shelf, ENTERING, &ignored);
        prune(pool, shelf, PART_DUMPS);

        CLEANUP(closep) int folder = open_place(base, &ignored);
        prune(pool, folder, pool_printf(pool, REPLACED_FOLDER "/%s", shelf_name(swap)));
        if (access(shelf_path(swap, base), F_OK) == 0)
                pool->failed |= strings_add(kept, shelf_path(swap, base)) < 0;
}

void swap_tidy(Swap *swap, Strings *kept) {
        assert(swap->state == SWAP_COMMITTED || swap->state == SWAP_UNDONE);
        FACTS_FOREACH (shelf, &swap->journal, "shelf")
                tidy_shelf(swap, fact_word(shelf, 0), kept);
        for (size_t i = swap->journal.count; i-- > 0;) {
                const Fact *fact = &swap->journal.items[i];
                const char *path = fact_word(fact, 0);
                bool is_file = streq(fact->key, "file");
                Error ignored;
                if (!is_file && !(streq(fact->key, "made") && swap->state == SWAP_UNDONE))
                        continue;
                CLEANUP(closep) int parent = open_parent(swap, path, &ignored);
                if (is_file)
                        (void) unlinkat(parent, hidden_name(swap, path, "before"), 0);
                else
                        (void) unlinkat(parent, filename_base(path), AT_REMOVEDIR);
        }
        (void) unlinkat(swap->folder, "draft", 0);
        (void) unlinkat(swap->folder, state_names[swap->state], 0);
        facts_release(&swap->journal);
        swap->state = SWAP_NONE;
}
