/* The walk through a compile cache, beside the sources that its entries were made from. */
#include "apps/cache-sweep.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/filesystem.h"

#define INDEX_NAME "index-1"
#define INDEX_DRAFT "index.new"

/* A write that finds the disk full ends with a whole block, and Python before 3.12.8 does not notice. */
#define BLOCK_SIZE 4096

enum {
        DEPTH_MAX = 100,
        RUBY_NAMES_MAX = 200000, /* that are looked at in a working directory */
};

typedef struct Sweep {
        const SweepOrder *order;
        int interruption;
        Buffer known, kept; /* of uint64_t: the index as it was, which is sorted, and as it will be */
        uint64_t size;      /* of the entries that stay, as is their count */
        size_t count;
        size_t ruby_names;
} Sweep;

/* What an entry was made from. */
typedef struct Source {
        bool exists;
        bool is_steady; /* its path has led to the same contents ever since SweepOrder.since */
        uint64_t stamp;
} Source;

typedef struct SourceFolder {
        int fd;
        bool is_steady;   /* its path has led to it ever since */
        bool has_changed; /* a name in it has come or gone, or it has moved itself */
} SourceFolder;

/* How the entries in a folder of the cache find their source. */
typedef struct Level {
        /* In a tree that mirrors the file system: turns an entry's name into that of its source. */
        bool (*name_source)(char *name);
        unsigned levels_above_mirror;
        SourceFolder folder;

        Source common;       /* in any other tree */
        bool has_checksums;  /* of its entries */
        bool needs_no_index; /* the runtime finds out by itself what is stale or damaged */
        unsigned depth;
} Level;

static void source_folder_close(SourceFolder *folder) {
        closep(&folder->fd);
}

static uint64_t stamp_mix(uint64_t stamp, uint64_t value) {
        stamp = (stamp ^ value) * 0x9e3779b97f4a7c15U;
        return stamp ^ (stamp >> 29);
}

static uint64_t stamp_file(uint64_t stamp, const struct stat *status) {
        stamp = stamp_mix(stamp, status->st_ino);
        stamp = stamp_mix(stamp, (uint64_t) status->st_size);
        stamp = stamp_mix(stamp, (uint64_t) status->st_ctim.tv_sec);
        return stamp_mix(stamp, (uint64_t) status->st_ctim.tv_nsec);
}

static int stamps_compare(const void *first, const void *second) {
        uint64_t a = *(const uint64_t *) first;
        uint64_t b = *(const uint64_t *) second;
        return (a > b) - (a < b);
}

static size_t stamps_count(const Buffer *stamps) {
        return buffer_size(stamps) / sizeof(uint64_t);
}

static bool sweep_is_interrupted(const Sweep *sweep) {
        return poll(&(struct pollfd){ .fd = sweep->interruption, .events = POLLIN }, 1, 0) != 0;
}

static bool has_changed(const Sweep *sweep, const struct stat *status) {
        return usec_from_timespec(status->st_ctim) >= sweep->order->since;
}

/* Follows a link. `*is_moved_link` says that it or its target has changed, of which the folder that holds the
 * link need show no trace. */
static bool source_stat(const Sweep *sweep, int folder, const char *name, struct stat *status,
                        bool *is_moved_link) {
        *is_moved_link = false;
        if (folder < 0 || fstatat(folder, name, status, AT_SYMLINK_NOFOLLOW) < 0)
                return false;
        if (!S_ISLNK(status->st_mode))
                return true;
        bool link_has_changed = has_changed(sweep, status);
        if (fstatat(folder, name, status, 0) < 0)
                return false;
        *is_moved_link = link_has_changed || has_changed(sweep, status);
        return true;
}

static Source source_find(const Sweep *sweep, const SourceFolder *folder, const char *name) {
        struct stat status;
        bool is_moved_link = false;
        if (!source_stat(sweep, folder->fd, name, &status, &is_moved_link))
                return (Source){ 0 };
        return (Source){
                .exists = true,
                .is_steady = folder->is_steady && !is_moved_link && !has_changed(sweep, &status),
                .stamp = stamp_file(0, &status),
        };
}

/* To put one folder in the place of another changes both it and its parent. */
static SourceFolder source_folder_open(const Sweep *sweep, const SourceFolder *parent, const char *name) {
        struct stat status;
        bool is_moved_link = false;
        if (!source_stat(sweep, parent->fd, name, &status, &is_moved_link))
                return (SourceFolder){ .fd = -1 };

        SourceFolder folder = {
                .fd = openat(parent->fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC),
                .has_changed = has_changed(sweep, &status),
        };
        bool may_be_another = is_moved_link || (folder.has_changed && parent->has_changed);
        folder.is_steady = parent->is_steady && !may_be_another;
        if (status.st_ino == sweep->order->working_inode)
                folder.is_steady = true;
        return folder;
}

static bool cut_ending(char *name, const char *ending) {
        char *dot = strrchr(name, '.');
        if (!dot || !after_prefix(dot, ending))
                return false;
        *dot = '\0';
        return true;
}

/* views.cpython-311.opt-1.pyc */
static bool name_python_source(char *name) {
        if (!cut_ending(name, ".pyc"))
                return false;
        (void) cut_ending(name, ".opt-");
        if (!cut_ending(name, "."))
                return false;
        memcpy(name + strlen(name), ".py", sizeof(".py"));
        return true;
}

/* index.php.bin */
static bool name_php_source(char *name) {
        return cut_ending(name, ".bin");
}

static DIR *listing_open(int parent, const char *name) {
        CLEANUP(closep) int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        DIR *listing = fd < 0 ? NULL : fdopendir(fd);
        if (listing)
                take_fd(&fd);
        return listing;
}

static bool may_hold_ruby(const char *name) {
        static const char *const others[] = { "log", "node_modules", "public", "storage", "tmp" };
        for (size_t i = 0; i < ELEMENTS(others); i++)
                if (streq(name, others[i]))
                        return false;
        return name[0] != '.';
}

static void add_ruby_sources(Sweep *sweep, const SourceFolder *folder, unsigned depth, Source *all) {
        CLEANUP(closedirp) DIR *listing = listing_open(folder->fd, ".");
        for (const struct dirent *entry; listing && all->exists && (entry = readdir(listing));) {
                const char *ending = strrchr(entry->d_name, '.');
                if (++sweep->ruby_names > RUBY_NAMES_MAX || depth > DEPTH_MAX) {
                        all->exists = false;
                } else if (ending && (streq(ending, ".rb") || streq(ending, ".yml"))) {
                        Source source = source_find(sweep, folder, entry->d_name);
                        all->stamp += source.stamp;
                        all->is_steady &= source.is_steady || !source.exists;
                } else if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) &&
                           may_hold_ruby(entry->d_name)) {
                        CLEANUP(source_folder_close)
                        SourceFolder below = source_folder_open(sweep, folder, entry->d_name);
                        add_ruby_sources(sweep, &below, depth + 1, all);
                }
        }
}

/* bootsnap names an entry by a hash of its path, so each counts as made from all the app's Ruby files. */
static Source find_ruby_sources(Sweep *sweep) {
        CLEANUP(source_folder_close)
        SourceFolder top = { .fd = open(sweep->order->working_directory, O_PATH | O_DIRECTORY | O_CLOEXEC) };
        struct stat status;
        if (top.fd < 0 || fstat(top.fd, &status) < 0)
                return (Source){ 0 };
        top.is_steady = status.st_ino == sweep->order->working_inode;
        top.has_changed = has_changed(sweep, &status);

        Source all = { .exists = true, .is_steady = true };
        add_ruby_sources(sweep, &top, 0, &all);
        return all;
}

static Source level_find_source(const Sweep *sweep, const Level *level, const char *entry) {
        if (!level->name_source)
                return level->common;
        char name[NAME_MAX + 1];
        (void) snprintf(name, sizeof(name), "%s", entry);
        if (level->levels_above_mirror > 0 || !level->name_source(name))
                return (Source){ 0 };
        return source_find(sweep, &level->folder, name);
}

/* Returns whether the entry may stay. */
static bool sweep_keep(Sweep *sweep, const struct stat *entry, const Level *level, const char *name) {
        Source source = level_find_source(sweep, level, name);
        uint64_t size = (uint64_t) entry->st_size;
        if (!S_ISREG(entry->st_mode) || !source.exists || sweep->size + size > CACHE_SIZE_MAX ||
            sweep->count >= CACHE_ENTRIES_MAX)
                return false;

        uint64_t stamp = stamp_file(source.stamp, entry);
        bool is_known = bsearch(&stamp, buffer_data(&sweep->known), stamps_count(&sweep->known),
                                sizeof(stamp), stamps_compare) != NULL;
        bool may_be_cut = !level->has_checksums && size % BLOCK_SIZE == 0;
        bool is_new_and_sound = sweep->order->since != 0 && source.is_steady && !may_be_cut;
        if (!level->needs_no_index) {
                if (!is_known && !is_new_and_sound)
                        return false;
                buffer_append(&sweep->kept, &stamp, sizeof(stamp));
        }
        sweep->count++;
        sweep->size += size;
        return true;
}

static int sweep_entries(Sweep *sweep, int parent, const char *name, const Level *level);

static int sweep_subfolder(Sweep *sweep, int parent, const char *name, const Level *level) {
        CLEANUP(source_folder_close) SourceFolder sources = { .fd = -1 };
        Level below = *level;
        below.depth++;
        if (level->levels_above_mirror > 0) {
                below.levels_above_mirror--;
        } else if (level->name_source) {
                sources = source_folder_open(sweep, &level->folder, name);
                below.folder = sources;
        }

        size_t kept_before = sweep->count;
        int r = sweep_entries(sweep, parent, name, &below);
        if (sweep->count == kept_before)
                (void) unlinkat(parent, name, AT_REMOVEDIR);
        return r;
}

/* Processes of the app may be at work in the cache, so a name can vanish at any time. */
static int sweep_entries(Sweep *sweep, int parent, const char *name, const Level *level) {
        if (level->depth > DEPTH_MAX)
                return -ELOOP;
        if (sweep_is_interrupted(sweep))
                return -ECANCELED;
        CLEANUP(closedirp) DIR *listing = listing_open(parent, name);
        if (!listing)
                return errno == ENOENT ? 0 : negative_errno();

        int folder = dirfd(listing);
        for (;;) {
                errno = 0;
                const struct dirent *entry = readdir(listing);
                if (!entry)
                        return -errno;
                if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
                        continue;

                struct stat status;
                int r = 0;
                if (fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
                        r = negative_errno();
                else if (S_ISDIR(status.st_mode))
                        r = sweep_subfolder(sweep, folder, entry->d_name, level);
                else if (!sweep_keep(sweep, &status, level, entry->d_name) &&
                         unlinkat(folder, entry->d_name, 0) < 0)
                        r = negative_errno();
                if (r < 0 && r != -ENOENT)
                        return r;
        }
}

static int sweep_runtimes(Sweep *sweep, int cache, bool empties) {
        CLEANUP(source_folder_close)
        SourceFolder root = { open("/", O_PATH | O_DIRECTORY | O_CLOEXEC), .is_steady = true };
        struct stat status;
        if (root.fd < 0 || fstat(root.fd, &status) < 0)
                return negative_errno();
        root.has_changed = has_changed(sweep, &status);
        bool has_ruby = !empties && faccessat(cache, CACHE_RUBY, F_OK, 0) == 0;

        const struct {
                const char *name;
                Level level;
        } trees[] = {
                { CACHE_PYTHON, { name_python_source, .folder = root } },
                /* Each build of PHP has a mirror of its own. */
                { CACHE_PHP,
                  { name_php_source, .levels_above_mirror = 1, .folder = root, .has_checksums = true } },
                /* Node has checksums of both source and entry, so only the limits are left to see to. */
                { CACHE_NODE, { .common.exists = true, .needs_no_index = true } },
                { CACHE_RUBY, { .common = has_ruby ? find_ruby_sources(sweep) : (Source){ 0 } } },
        };
        for (size_t i = 0; i < ELEMENTS(trees); i++) {
                if (!empties && trees[i].level.needs_no_index && sweep->order->is_before_start) {
                        sweep->count += faccessat(cache, trees[i].name, F_OK, 0) == 0;
                        continue;
                }
                int r = sweep_entries(sweep, cache, trees[i].name, empties ? &(Level){ 0 } : &trees[i].level);
                if (r < 0)
                        return r;
        }
        (void) unlinkat(cache, CACHE_NODE, AT_REMOVEDIR); /* if it is empty, it must not count next time */
        return buffer_error(&sweep->kept);
}

/* A damaged index knows no entry, which is the safe error. */
static void index_read(Sweep *sweep, int cache) {
        CLEANUP(closep) int fd = openat(cache, INDEX_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        struct stat status;
        if (fd < 0 || fstat(fd, &status) < 0)
                return;
        size_t size = MIN((size_t) status.st_size, CACHE_ENTRIES_MAX * sizeof(uint64_t));
        char *room = buffer_reserve(&sweep->known, size);
        if (room && read(fd, room, size) == (ssize_t) size)
                buffer_commit(&sweep->known, size);
}

static int index_write(Sweep *sweep, int cache) {
        size_t size = buffer_size(&sweep->kept);
        if (size > 0)
                qsort(sweep->kept.memory, stamps_count(&sweep->kept), sizeof(uint64_t), stamps_compare);
        if (size == buffer_size(&sweep->known) &&
            memcmp(buffer_data(&sweep->kept), buffer_data(&sweep->known), size) == 0)
                return 0;

        (void) unlinkat(cache, INDEX_DRAFT, 0);
        CLEANUP(closep)
        int fd = openat(cache, INDEX_DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
        if (fd < 0)
                return negative_errno();
        if (write(fd, buffer_data(&sweep->kept), size) != (ssize_t) size)
                return -ENOSPC;
        return renameat(cache, INDEX_DRAFT, cache, INDEX_NAME) < 0 ? negative_errno() : 0;
}

static int sweep_cache(Sweep *sweep) {
        CLEANUP(closep) int cache = open(sweep->order->cache, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        struct statvfs disk;
        if (cache < 0 || fstatvfs(cache, &disk) < 0)
                return negative_errno();
        bool is_full = (uint64_t) disk.f_bavail * disk.f_frsize < CACHE_RESERVE;

        index_read(sweep, cache);
        int r = sweep_runtimes(sweep, cache, sweep->order->empties || is_full);
        if (r >= 0 && is_full)
                r = -ENOSPC;
        if (r >= 0)
                r = index_write(sweep, cache);
        return r < 0 ? r : (int) sweep->count;
}

static void delete_unused(Sweep *sweep) {
        CLEANUP(closedirp) DIR *listing = listing_open(AT_FDCWD, sweep->order->home);
        for (const struct dirent *entry; listing && (entry = readdir(listing));)
                if (after_prefix(entry->d_name, CACHE_UNUSED_PREFIX) &&
                    unlinkat(dirfd(listing), entry->d_name, 0) < 0)
                        (void) sweep_subfolder(sweep, dirfd(listing), entry->d_name, &(Level){ 0 });
}

static int sweep_run(const void *input, int interruption) {
        Sweep sweep = { .order = input, .interruption = interruption };
        int r = sweep.order->cache[0] ? sweep_cache(&sweep) : 0;
        if (sweep.order->home[0])
                delete_unused(&sweep);
        buffer_release(&sweep.known);
        buffer_release(&sweep.kept);
        return r;
}

int cache_sweep_start(Background *background, const SweepOrder *order) {
        return background_start(background, sweep_run, order, sizeof(*order));
}
