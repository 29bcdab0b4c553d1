/* Makes, lists and prunes release folders. docs/from-a-commit.md has the list's format. */
#include "cli/service/release-store.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/filesystem.h"
#include "cli/common/stream.h"
#include "cli/common/terminal.h"
#include "cli/host/procfs.h"
#include "cli/host/sandbox.h"
#include "cli/host/tree.h"
#include "cli/host/untrusted.h"

#define USUAL_FOLDER "releases"
#define LIST_HEADING "lull made 1\n"
#define NAME_LETTERS "0123456789-."

typedef struct NewFolder {
        int parent;
        const char *name;
} NewFolder;

static int make_now(const void *userdata) {
        const NewFolder *folder = userdata;
        mode_t mask = umask(0);
        int r = mkdirat(folder->parent, folder->name, 0755) < 0 && errno != EEXIST ? negative_errno() : 0;
        umask(mask);
        return r;
}

int folder_make(const char *path, Error *error) {
        if (folder_check(path) != -ENOENT)
                return 0;
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(place_close) Place place = PLACE_CLOSED;
        const char *parent = pool_parent(&pool, path);
        int r = pool_error(&pool, error);
        if (r >= 0)
                r = folder_make(parent, error);
        if (r >= 0)
                r = place_find(&place, parent, error);
        if (r < 0)
                return r;
        r = place_act(&place, make_now, &(NewFolder){ place.fd, filename_base(path) });
        return r < 0 ? error_set(error, r, "cannot make the folder %s: %m", path) : 0;
}

const char *release_store_locate(Pool *pool, const char *link) {
        const char *home = pool_real_path(pool, pool_parent(pool, link));
        const char *live = folder_check(link) == 0 ? untrusted_real_path(pool, link) : NULL;
        const char *beside = live ? pool_parent(pool, live) : NULL;
        if (beside && (path_is_within(beside, home) || streq(filename_base(beside), USUAL_FOLDER)))
                return beside;
        return pool_printf(pool, "%s/" USUAL_FOLDER, pool_parent(pool, link));
}

/* The list. */

static bool is_release_name(const char *name) {
        return name[0] >= '0' && name[0] <= '9' && name[strspn(name, NAME_LETTERS)] == '\0';
}

static int store_parse_list(ReleaseStore *store, FILE *file) {
        char line[NAME_MAX];
        if (!fgets(line, sizeof(line), file) || !streq(line, LIST_HEADING))
                return -EBADMSG;
        while (fgets(line, sizeof(line), file)) {
                line[strcspn(line, "\n")] = '\0';
                const char *kept = after_prefix(line, "kept "), *begun = after_prefix(line, "begun ");
                if (kept && is_release_name(kept) && strings_add(&store->kept, kept) < 0)
                        return -ENOMEM;
                if (begun && is_release_name(begun) && strings_add(&store->begun, begun) < 0)
                        return -ENOMEM;
        }
        return ferror(file) ? -EIO : 0;
}

static int store_read_list(ReleaseStore *store, Error *error) {
        const char *path = pool_printf(&store->pool, "%s/%s", store->folder_path, store->list_name);
        CLEANUP(closep)
        int fd = openat(store->folder, store->list_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        struct stat status;
        if (fd < 0 && errno == ENOENT)
                return 0;
        if (fd < 0 || fstat(fd, &status) < 0)
                return error_set(error, negative_errno(), "cannot read %s: %m", path);

        /* Whoever else has written it must not choose what root removes. */
        if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || status.st_nlink != 1) {
                report_warning(
                        "%s is not as lull left it, so the releases that it lists are now yours to remove",
                        path);
                return 0;
        }

        CLEANUP(fclosep) FILE *file = fdopen(take_fd(&fd), "re");
        int r = file ? store_parse_list(store, file) : -ENOMEM;
        if (r == -EBADMSG)
                return error_set(error, r, "%s is damaged or from a later lull; without it, lull starts anew",
                                 path);
        return r < 0 ? error_set(error, r, "cannot read %s: %m", path) : 0;
}

static int store_write_list(ReleaseStore *store, Error *error) {
        if (store->kept.count + store->begun.count == 0) {
                (void) unlinkat(store->folder, store->list_name, 0);
                return 0;
        }

        CLEANUP(buffer_release) Buffer text = { 0 };
        buffer_append_text(&text, LIST_HEADING);
        for (size_t i = 0; i < store->kept.count; i++)
                buffer_printf(&text, "kept %s\n", store->kept.items[i]);
        for (size_t i = 0; i < store->begun.count; i++)
                buffer_printf(&text, "begun %s\n", store->begun.items[i]);
        const char *draft = pool_printf(&store->pool, "%s.next", store->list_name);
        if (buffer_error(&text) < 0 || store->pool.failed)
                return error_set(error, -ENOMEM, "%m");

        (void) unlinkat(store->folder, draft, 0); /* of a command that was killed */
        CLEANUP(closep) int fd = openat(store->folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
        if (fd < 0 || write_buffer(fd, &text) < 0 || fsync(fd) < 0 ||
            renameat(store->folder, draft, store->folder, store->list_name) < 0) {
                int r = error_set(error, negative_errno(), "cannot list the releases in %s: %m",
                                  store->folder_path);
                (void) unlinkat(store->folder, draft, 0);
                return r;
        }
        return 0;
}

static void names_drop(Strings *names, size_t index) {
        free(names->items[index]);
        memmove(names->items + index, names->items + index + 1, (names->count - index) * sizeof(char *));
        names->count--;
}

/* A command that was killed after its switch has left the live release as only begun. */
static int store_keep_live(ReleaseStore *store, const char *link, Error *error) {
        const char *live = pool_real_path(&store->pool, link);
        for (size_t i = 0; i < store->begun.count; i++) {
                if (!streq(live,
                           pool_printf(&store->pool, "%s/%s", store->folder_path, store->begun.items[i])))
                        continue;
                if (strings_add(&store->kept, store->begun.items[i]) < 0)
                        return error_set(error, -ENOMEM, "%m");
                names_drop(&store->begun, i);
                break;
        }
        return pool_error(&store->pool, error);
}

/* The store. */

int release_store_open(ReleaseStore *store, const char *name, const char *link, Error *error) {
        const char *path = release_store_locate(&store->pool, link);
        store->list_name = pool_printf(&store->pool, ".lull-%s", name);
        store->has_made_folder = folder_check(path) == -ENOENT;
        CLEANUP(place_close) Place place = PLACE_CLOSED;
        int r = pool_error(&store->pool, error);
        if (r >= 0)
                r = folder_make(path, error);
        if (r >= 0)
                r = place_find_strictly(&place, path, error);
        if (r < 0)
                return r;

        store->folder_path = place_real_path(&place, &store->pool, path);
        store->folder = openat(place.fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (store->folder < 0)
                return error_set(error, negative_errno(), "cannot keep releases in %s: %m", path);
        r = store_read_list(store, error);
        return r < 0 ? r : store_keep_live(store, link, error);
}

/* With the milliseconds, no name is used twice: caches of compiled code go by the path. */
static const char *name_by_time(Pool *pool) {
        Usec now = clock_now(CLOCK_REALTIME);
        time_t seconds = (time_t) (now / SECOND);
        char text[sizeof("20260131-235959")] = "0";
        struct tm parts;
        if (gmtime_r(&seconds, &parts))
                (void) strftime(text, sizeof(text), "%Y%m%d-%H%M%S", &parts);
        return pool_printf(pool, "%s.%03u", text, (unsigned) (now % SECOND / MSEC));
}

/* The folder's owner can put another in the new one's place, but not one like this. */
static bool folder_is_fresh(int fd) {
        struct stat status;
        return fstat(fd, &status) == 0 && status.st_uid == geteuid() && folder_is_empty(fd);
}

int release_store_begin(ReleaseStore *store, Error *error) {
        const char *name = name_by_time(&store->pool);
        const char *path = pool_printf(&store->pool, "%s/%s", store->folder_path, name);
        int r = pool_error(&store->pool, error);
        if (r < 0)
                return r;
        if (mkdirat(store->folder, name, 0700) < 0)
                return error_set(error, negative_errno(), "cannot make %s: %m", path);
        store->fd = openat(store->folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (store->fd < 0 || !folder_is_fresh(store->fd))
                return error_set(error, -ESTALE, "%s was replaced while lull made it", path);

        if (strings_add(&store->begun, name) < 0)
                r = error_set(error, -ENOMEM, "%m");
        else
                r = store_write_list(store, error);
        if (r < 0) {
                (void) unlinkat(store->folder, name, AT_REMOVEDIR);
                return r;
        }
        store->path = path;
        return 0;
}

int release_store_keep(ReleaseStore *store, Error *error) {
        if (strings_add(&store->kept, filename_base(store->path)) < 0)
                return error_set(error, -ENOMEM, "%m");
        names_drop(&store->begun, store->begun.count - 1);
        return store_write_list(store, error);
}

int release_store_discard(ReleaseStore *store, Error *error) {
        int r = 0;
        if (store->path)
                r = tree_remove(store->folder, filename_base(store->path), error);
        if (r >= 0 && TAKE(store->path)) {
                names_drop(&store->begun, store->begun.count - 1);
                r = store_write_list(store, error);
        }

        /* This fails unless it is empty. */
        if (r >= 0 && store->has_made_folder && store->folder_path)
                (void) rmdir(store->folder_path);
        return r;
}

/* Such as a long job, or an old app that still has a request. */
static bool folder_is_in_use(const char *path) {
        CLEANUP(processes_release) Processes all = { 0 };
        if (processes_read(&all) < 0)
                return true;
        for (size_t i = 0; i < all.count; i++) {
                char link[sizeof("/proc/2147483647/cwd")], folder[PATH_MAX] = "";
                (void) snprintf(link, sizeof(link), "/proc/%d/cwd", all.items[i].pid);
                if (readlink(link, folder, sizeof(folder) - 1) > 0 && path_is_within(folder, path))
                        return true;
        }
        return false;
}

static bool store_has(const ReleaseStore *store, const char *name) {
        struct stat status;
        if (fstatat(store->folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
                return errno != ENOENT;
        return S_ISDIR(status.st_mode);
}

/* A folder that resists does not keep the others. */
static int store_prune_names(ReleaseStore *store, Strings *names, size_t count, const Strings *spared,
                             Buffer *report, Error *error) {
        int result = 0;
        size_t n_newer = 0;
        for (size_t i = names->count; i-- > 0;) {
                const char *path = pool_printf(&store->pool, "%s/%s", store->folder_path, names->items[i]);
                if (store->pool.failed)
                        return pool_error(&store->pool, error);
                if (!store_has(store, names->items[i])) {
                        names_drop(names, i);
                        continue;
                }
                if (n_newer++ < count || strings_contain(spared, path) || folder_is_in_use(path))
                        continue;

                int r = tree_remove(store->folder, names->items[i], error);
                if (r < 0) {
                        result = r;
                        continue;
                }
                buffer_printf(report, "removed %s\n", path);
                names_drop(names, i);
        }
        return result;
}

int release_store_prune(ReleaseStore *store, unsigned count, const Strings *spared, Buffer *report,
                        Error *error) {
        int of_begun = store_prune_names(store, &store->begun, 0, spared, report, error);
        int of_kept = store_prune_names(store, &store->kept, count, spared, report, error);
        int r = store_write_list(store, error);
        return MIN(r, MIN(of_begun, of_kept));
}

void release_store_give(const ReleaseStore *store, uid_t owner, gid_t group) {
        for (size_t i = 0; i < store->kept.count; i++) {
                CLEANUP(closep)
                int fd = openat(store->folder, store->kept.items[i],
                                O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
                struct stat status;
                bool is_closed = fd >= 0 && fstat(fd, &status) == 0 && !(status.st_mode & S_IXOTH);
                if (is_closed && fchown(fd, owner, group) < 0)
                        report_warning("cannot open the release %s to the new account: %m",
                                       store->kept.items[i]);
        }
}

void release_store_close(ReleaseStore *store) {
        closep(&store->fd);
        closep(&store->folder);
        strings_release(&store->kept);
        strings_release(&store->begun);
        pool_release(&store->pool);
}
