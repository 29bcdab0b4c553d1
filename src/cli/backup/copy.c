/* Keeps an index of what has been copied, and brings the copy up to date by it. */
#include "cli/backup/copy.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <search.h>

#include "base/clock.h"
#include "cli/backup/files.h"
#include "cli/common/progress.h"
#include "cli/common/stream.h"

/* A second change within one tick of a file system's clock leaves the same time, and a write may still be
 * under way when it has set the time. */
#define SETTLING_TIME (2 * SECOND)

/* A larger one is worth a file of its own, in which a later pass changes only what differs. */
#define SPOOLED_SIZE_MAX (4 * MIB)

enum {
        TRIES_MAX = 3,
        FIRST_CAPACITY = 8,
};

/* What the copy has under one name. */
typedef struct Entry {
        char *name;
        CopiedFolder *folder; /* if it is one */
        ino_t inode;
        off_t size;
        Usec changed_at;
        uint64_t checksum;
        Span member;     /* in the spool, once tar has written it */
        mode_t type;     /* 0 if the copy has nothing yet */
        bool is_settled; /* any later change shows in the original's status */
        bool is_plain;   /* a file without holes, attributes or other names, which can be updated in place */
        bool is_spooled; /* in place of being in the folder */
        bool is_seen;
} Entry;

struct CopiedFolder {
        struct stat status;
        Buffer attributes;
        Entry *entries; /* sorted by name between passes */
        size_t count, capacity;
};

/* A file with several names, and the first of them that this pass has met. */
typedef struct LinkedFile {
        dev_t device;
        ino_t inode;
        off_t size;
        uint64_t checksum;
        char path[];
} LinkedFile;

typedef struct Pass {
        Copy *copy;
        bool is_last;
        Usec settled_before;
        Buffer mapped;      /* a sorted array of ino_t */
        void *linked_files; /* for tsearch() */
        int for_tar;        /* the original, in a pass that spools; else -1 */
        Buffer path;
        Error *error;
} Pass;

static void pass_release(Pass *pass) {
        buffer_release(&pass->mapped);
        buffer_release(&pass->path);
        closep(&pass->for_tar);
        tdestroy(pass->linked_files, free);
}

static const char *pass_relative_path(const Pass *pass) {
        return buffer_data(&pass->path) + strlen(pass->copy->path) + 1;
}

static int pass_fail_reading(const Pass *pass, int code) {
        return error_set(pass->error, code, "cannot read %s: %m", buffer_data(&pass->path));
}

/* Never -ENOENT, which would say that the original is gone. */
static int pass_fail_writing(const Pass *pass, int code) {
        error_format(pass->error, code, "cannot write the copy of %s: %m", buffer_data(&pass->path));
        return code == -ENOENT ? -EIO : code;
}

static int compare_inodes(const void *a, const void *b) {
        ino_t left = *(const ino_t *) a, right = *(const ino_t *) b;
        return (left > right) - (left < right);
}

/* Only the first write to a page of a shared mapping sets a file's times, as with LMDB or SQLite's mmap_size.
 * A file of another disk that has the same number is merely compared once more. */
static int pass_find_mapped_files(Pass *pass) {
        CLEANUP(globfree) glob_t found = { 0 };
        CLEANUP(freep) char *line = NULL;
        size_t capacity = 0;
        (void) glob("/proc/[0-9]*/maps", GLOB_NOSORT, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
                CLEANUP(fclosep) FILE *maps = fopen(found.gl_pathv[i], "re");
                while (maps && getline(&line, &capacity, maps) > 0) {
                        char access[5];
                        int inode_at = 0;
                        if (sscanf(line, "%*s %4s %*s %*s %n", access, &inode_at) == 1 && access[1] == 'w' &&
                            access[3] == 's')
                                buffer_append(&pass->mapped, &(ino_t){ strtoull(line + inode_at, NULL, 10) },
                                              sizeof(ino_t));
                }
        }
        if (buffer_size(&pass->mapped) > 0)
                qsort(pass->mapped.memory, buffer_size(&pass->mapped) / sizeof(ino_t), sizeof(ino_t),
                      compare_inodes);
        return buffer_error(&pass->mapped);
}

static bool pass_finds_settled(const Pass *pass, const struct stat *status) {
        return usec_from_timespec(status->st_ctim) < pass->settled_before &&
               !bsearch(&status->st_ino, buffer_data(&pass->mapped),
                        buffer_size(&pass->mapped) / sizeof(ino_t), sizeof(ino_t), compare_inodes);
}

static void entry_take_status(Entry *entry, const Pass *pass, const struct stat *status) {
        entry->type = status->st_mode & S_IFMT;
        entry->inode = status->st_ino;
        entry->size = status->st_size;
        entry->changed_at = usec_from_timespec(status->st_ctim);
        entry->is_settled = pass_finds_settled(pass, status);
}

static bool entry_has_status(const Entry *entry, const struct stat *status) {
        return entry->type == (status->st_mode & S_IFMT) && entry->inode == status->st_ino &&
               entry->size == status->st_size && entry->changed_at == usec_from_timespec(status->st_ctim);
}

static bool entry_is_current(const Entry *entry, const struct stat *status) {
        return entry->is_settled && entry_has_status(entry, status) &&
               (!entry->is_spooled || entry->member.length > 0);
}

static void folder_free(CopiedFolder *folder) {
        if (!folder)
                return;
        for (size_t i = 0; i < folder->count; i++) {
                folder_free(folder->entries[i].folder);
                free(folder->entries[i].name);
        }
        buffer_release(&folder->attributes);
        free(folder->entries);
        free(folder);
}

/* Deletes what the copy has under the name. */
static int entry_clear(Entry *entry, int to) {
        if (entry->type == 0)
                return 0;
        if (entry->folder) {
                CLEANUP(closep) int inner = folder_open(to, entry->name);
                int r = inner;
                for (size_t i = 0; i < entry->folder->count && r >= 0; i++)
                        r = entry_clear(&entry->folder->entries[i], inner);
                if (r < 0)
                        return r;
        }
        if (!entry->is_spooled && unlinkat(to, entry->name, S_ISDIR(entry->type) ? AT_REMOVEDIR : 0) < 0)
                return negative_errno();
        folder_free(entry->folder);
        *entry = (Entry){ .name = entry->name };
        return 0;
}

static int compare_entries(const void *a, const void *b) {
        return strcmp(((const Entry *) a)->name, ((const Entry *) b)->name);
}

/* Finds the name among the first `n_sorted`, or adds it. NULL means no memory. */
static Entry *folder_get_entry(CopiedFolder *folder, size_t n_sorted, const char *name) {
        const Entry key = { .name = (char *) name };
        Entry *found = NULL;
        if (n_sorted > 0 &&
            (found = bsearch(&key, folder->entries, n_sorted, sizeof(Entry), compare_entries)))
                return found;

        if (folder->count == folder->capacity) {
                size_t capacity = MAX(2 * folder->capacity, FIRST_CAPACITY);
                Entry *entries = reallocarray(folder->entries, capacity, sizeof(Entry));
                if (!entries)
                        return NULL;
                folder->entries = entries;
                folder->capacity = capacity;
        }
        folder->entries[folder->count] = (Entry){ .name = strdup(name) };
        return folder->entries[folder->count].name ? &folder->entries[folder->count++] : NULL;
}

/* Drops what this pass has not seen, and sorts what it has added. */
static int folder_sweep(CopiedFolder *folder, int to, size_t n_sorted) {
        for (size_t i = 0; i < folder->count; i++) {
                int r = folder->entries[i].is_seen ? 0 : entry_clear(&folder->entries[i], to);
                if (r < 0)
                        return r;
        }

        bool has_grown = folder->count > n_sorted;
        size_t n_kept = 0;
        for (size_t i = 0; i < folder->count; i++) {
                Entry entry = folder->entries[i];
                if (entry.is_seen)
                        folder->entries[n_kept++] = entry;
                else
                        free(entry.name);
        }
        folder->count = n_kept;
        if (has_grown)
                qsort(folder->entries, folder->count, sizeof(Entry), compare_entries);
        return 0;
}

static int compare_linked_files(const void *a, const void *b) {
        const LinkedFile *left = a, *right = b;
        if (left->device != right->device)
                return left->device < right->device ? -1 : 1;
        return compare_inodes(&left->inode, &right->inode);
}

static const LinkedFile *pass_find_linked_file(const Pass *pass, const struct stat *status) {
        const LinkedFile key = { .device = status->st_dev, .inode = status->st_ino };
        LinkedFile *const *found = tfind(&key, &pass->linked_files, compare_linked_files);
        return found ? *found : NULL;
}

static int pass_note_linked_file(Pass *pass, const struct stat *status, const Entry *entry) {
        if (!S_ISREG(status->st_mode) || status->st_nlink == 1 || pass_find_linked_file(pass, status))
                return 0;
        size_t size = strlen(pass_relative_path(pass)) + 1;
        LinkedFile *file = malloc(sizeof(LinkedFile) + size);
        if (!file)
                return -ENOMEM;
        *file = (LinkedFile){ status->st_dev, status->st_ino, entry->size, entry->checksum };
        memcpy(file->path, pass_relative_path(pass), size);
        if (tsearch(file, &pass->linked_files, compare_linked_files))
                return 0;
        free(file);
        return -ENOMEM;
}

static bool file_has_piece(int fd, const Pieces *piece) {
        static char present[PIECE_SIZE];
        return pread(fd, present, piece->size, piece->offset) == (ssize_t) piece->size &&
               memcmp(present, piece->data, piece->size) == 0;
}

/* An update writes only the pieces that differ, which in a large database are few. */
static int copy_bytes(Pass *pass, Pieces *pieces, int to, bool is_update) {
        off_t end = 0;
        int r;
        while ((r = pieces_next(pieces)) > 0) {
                progress_add(pieces->size);
                if (is_update ? file_has_piece(to, pieces) : pieces->is_blank)
                        continue;
                r = write_at(to, pieces->data, pieces->size, pieces->offset);
                if (r < 0)
                        return pass_fail_writing(pass, r);
                end = pieces->offset + (off_t) pieces->size;
        }
        if (r < 0)
                return pass_fail_reading(pass, r);
        if ((is_update || end < pieces->status->st_size) && ftruncate(to, pieces->status->st_size) < 0)
                return pass_fail_writing(pass, negative_errno());
        return 0;
}

static int pass_read_metadata(Pass *pass, int from, const struct stat *status, Buffer *attributes) {
        int r = attributes_read(from, attributes);
        if (r >= 0)
                r = owners_note(&pass->copy->owners, status, attributes);
        pass->copy->has_attributes |= buffer_size(attributes) > 0;
        return r < 0 ? pass_fail_reading(pass, r) : 0;
}

/* Without fs.protected_hardlinks, an account can give a name of its own to a file that it may not read. */
static bool may_be_borrowed(const Copy *copy, const struct stat *status) {
        if (copy->account == 0 || status->st_nlink == 1 || (status->st_mode & S_IROTH))
                return false;
        bool is_of_folder_owner = status->st_uid != 0 && status->st_uid == copy->top->status.st_uid;
        return status->st_uid != copy->account && !is_of_folder_owner &&
               !id_map_has_in_range(&copy->owners.users, status->st_uid);
}

/* Leaves it to tar, if it can. */
static bool pass_spool_file(Pass *pass, const struct stat *status, Entry *entry) {
        if (pass->for_tar < 0 || entry->type != 0 || (uint64_t) status->st_size > SPOOLED_SIZE_MAX ||
            (status->st_mode & (S_ISUID | S_ISGID)) || !pass_finds_settled(pass, status))
                return false;
        entry_take_status(entry, pass, status);
        entry->is_spooled = true;
        return true;
}

/* Returns 1 if the original has changed meanwhile. */
static int copy_file_once(Pass *pass, Listing *listing, int to, Entry *entry) {
        struct stat *status = &listing->status;
        CLEANUP(closep) int original = regular_open(listing->fd, listing->name, status);
        if (original < 0)
                return pass_fail_reading(pass, original);
        if (may_be_borrowed(pass->copy, status))
                return error_set(
                        pass->error, -EPERM,
                        "%s is a hard link to a file that is closed to the service, so root does not "
                        "read it; delete it, or put a copy in its place",
                        buffer_data(&pass->path));
        CLEANUP(buffer_release) Buffer attributes = { 0 };
        int r = pass_read_metadata(pass, original, status, &attributes);
        if (r < 0)
                return r;

        bool is_plain = !file_has_holes(status) && status->st_nlink == 1 && buffer_size(&attributes) == 0 &&
                        (status->st_mode & S_IWUSR);
        if (is_plain && pass_spool_file(pass, status, entry))
                return 0;

        bool is_update = is_plain && entry->is_plain;
        r = is_update ? 0 : entry_clear(entry, to);
        if (r < 0)
                return pass_fail_writing(pass, r);
        CLEANUP(closep)
        int copy = openat(to, entry->name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
        if (copy < 0)
                return pass_fail_writing(pass, negative_errno());
        entry_take_status(entry, pass, status);
        entry->is_plain = is_plain;

        Pieces pieces = { .fd = original, .status = status };
        r = copy_bytes(pass, &pieces, copy, is_update);
        if (r < 0)
                return r;
        entry->checksum = pieces.checksum;
        r = metadata_write(copy, status, &attributes);
        if (r < 0)
                return pass_fail_writing(pass, r);

        struct stat after;
        return pass->is_last && (fstat(original, &after) < 0 || !entry_has_status(entry, &after));
}

static int copy_file(Pass *pass, Listing *listing, int to, Entry *entry) {
        const LinkedFile *first = pass_find_linked_file(pass, &listing->status);
        if (first && listing->status.st_nlink > 1) {
                int r = entry_clear(entry, to);
                if (r >= 0 && linkat(pass->copy->to, first->path, to, entry->name, 0) < 0)
                        r = negative_errno();
                if (r < 0)
                        return pass_fail_writing(pass, r);
                listing->status.st_size = first->size;
                entry_take_status(entry, pass, &listing->status);
                entry->checksum = first->checksum;
                return 0;
        }

        for (int i = 0; i < TRIES_MAX; i++) {
                int r = copy_file_once(pass, listing, to, entry);
                if (r <= 0)
                        return r;
        }
        return error_set(
                pass->error, -EBUSY,
                "%s keeps changing while the service is paused, so its copy would be torn; stop what "
                "else writes to it",
                buffer_data(&pass->path));
}

static int copy_link(Pass *pass, const Listing *listing, int to, Entry *entry) {
        const struct stat *status = &listing->status;
        char target[PATH_MAX] = "";
        if (readlinkat(listing->fd, listing->name, target, sizeof(target) - 1) < 0)
                return pass_fail_reading(pass, errno == EINVAL ? -ENOENT : negative_errno());
        int r = owners_note(&pass->copy->owners, status, NULL);
        if (r >= 0)
                r = entry_clear(entry, to);
        if (r < 0)
                return pass_fail_writing(pass, r);

        if (symlinkat(target, to, entry->name) < 0)
                return pass_fail_writing(pass, negative_errno());
        entry_take_status(entry, pass, status);
        entry->checksum = checksum_bytes(target, strlen(target));

        const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, status->st_mtim };
        if ((geteuid() == 0 &&
             fchownat(to, entry->name, status->st_uid, status->st_gid, AT_SYMLINK_NOFOLLOW) < 0) ||
            utimensat(to, entry->name, times, AT_SYMLINK_NOFOLLOW) < 0)
                return pass_fail_writing(pass, negative_errno());
        return 0;
}

static bool copy_takes(const Copy *copy, const Listing *listing) {
        mode_t mode = listing->status.st_mode;
        if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
                return false;
        bool is_at_top = listing->path_length == strlen(copy->path);
        for (const char *const *name = copy->skipped; is_at_top && name && *name; name++)
                if (streq(*name, listing->name))
                        return false;
        return true;
}

static int copy_folder(Pass *pass, int parent, const char *name, int to, CopiedFolder *folder);

static int copy_subfolder(Pass *pass, const Listing *listing, int to, Entry *entry) {
        if (!entry->folder) {
                int r = entry_clear(entry, to);
                if (r >= 0 && mkdirat(to, entry->name, S_IRWXU) < 0)
                        r = negative_errno();
                if (r < 0)
                        return pass_fail_writing(pass, r);
                entry->type = S_IFDIR;
                entry->folder = calloc(1, sizeof(CopiedFolder));
                if (!entry->folder)
                        return error_set(pass->error, -ENOMEM, "%m");
        }
        CLEANUP(closep) int inner = folder_open(to, entry->name);
        if (inner < 0)
                return pass_fail_writing(pass, inner);
        return copy_folder(pass, listing->fd, listing->name, inner, entry->folder);
}

/* -ENOENT if the original is gone. */
static int copy_entry(Pass *pass, Listing *listing, int to, Entry *entry) {
        const struct stat *status = &listing->status;
        int r = 0;
        if (S_ISDIR(status->st_mode))
                r = copy_subfolder(pass, listing, to, entry);
        else if (entry_is_current(entry, status))
                r = 0;
        else if (S_ISREG(status->st_mode))
                r = copy_file(pass, listing, to, entry);
        else
                r = copy_link(pass, listing, to, entry);
        if (r < 0)
                return r;

        tally_add(&pass->copy->tally, pass_relative_path(pass), status, entry->checksum);
        r = pass_note_linked_file(pass, status, entry);
        return r < 0 ? error_set(pass->error, r, "%m") : 0;
}

static int copy_folder(Pass *pass, int parent, const char *name, int to, CopiedFolder *folder) {
        CLEANUP(listing_close) Listing listing;
        int r = listing_open(&listing, parent, name, &pass->path, pass->error);
        if (r < 0)
                return r;
        if (fstat(listing.fd, &folder->status) < 0)
                return pass_fail_reading(pass, negative_errno());
        buffer_clear(&folder->attributes);
        r = pass_read_metadata(pass, listing.fd, &folder->status, &folder->attributes);
        if (r < 0)
                return r;

        size_t n_sorted = folder->count;
        for (size_t i = 0; i < n_sorted; i++)
                folder->entries[i].is_seen = false;
        while ((r = listing_next(&listing, pass->error)) > 0) {
                mode_t mode = listing.status.st_mode;
                pass->copy->n_special += S_ISCHR(mode) || S_ISBLK(mode) || S_ISFIFO(mode);
                if (!copy_takes(pass->copy, &listing))
                        continue;
                Entry *entry = folder_get_entry(folder, n_sorted, listing.name);
                if (!entry)
                        return error_set(pass->error, -ENOMEM, "%m");
                r = copy_entry(pass, &listing, to, entry);
                if (r < 0 && r != -ENOENT)
                        return r;
                entry->is_seen = r >= 0;
        }
        if (r < 0)
                return r;
        r = folder_sweep(folder, to, n_sorted);
        return r < 0 ? pass_fail_writing(pass, r) : 0;
}

static Entry *folder_find_path(const CopiedFolder *folder, const char *path) {
        char name[NAME_MAX + 1];
        size_t length = strcspn(path, "/");
        (void) snprintf(name, sizeof(name), "%.*s", (int) length, path);
        if (!folder || folder->count == 0)
                return NULL;
        Entry *entry = bsearch(&(Entry){ .name = name }, folder->entries, folder->count, sizeof(Entry),
                               compare_entries);
        return entry && path[length] == '/' ? folder_find_path(entry->folder, path + length + 1) : entry;
}

/* Its status is from before tar read it. So if that is the same later, the member is as the file. */
static void note_member(void *userdata, const Member *member) {
        Copy *copy = userdata;
        Entry *entry = folder_find_path(copy->top, member->name);
        if (!entry || !entry->is_spooled || (uint64_t) entry->size != member->size)
                return;
        entry->member = member->span;

        const struct stat status = { .st_mode = S_IFREG, .st_size = entry->size };
        copy->tally.checksum -= tally_checksum(member->name, &status, entry->checksum);
        copy->tally.checksum += tally_checksum(member->name, &status, member->checksum);
        entry->checksum = member->checksum;
}

/* In the order of the index, which is the same each night. */
static void folder_list_spooled(const CopiedFolder *folder, Buffer *path, Buffer *names) {
        size_t length = buffer_size(path);
        for (const Entry *entry = folder->entries; entry && entry < folder->entries + folder->count;
             entry++) {
                buffer_append_text(path, entry->name);
                if (entry->is_spooled)
                        buffer_append(names, buffer_data(path), buffer_size(path) + 1);
                buffer_append_char(path, '/');
                if (entry->folder)
                        folder_list_spooled(entry->folder, path, names);
                buffer_truncate(path, length);
        }
}

static void folder_forget_members(CopiedFolder *folder) {
        for (size_t i = 0; i < folder->count; i++) {
                folder->entries[i].member = (Span){ 0 };
                if (folder->entries[i].folder)
                        folder_forget_members(folder->entries[i].folder);
        }
}

/* A file without a member is copied by the next pass, which also finds out what tar had against it. */
static int pass_run_tar(Pass *pass) {
        Copy *copy = pass->copy;
        CLEANUP(buffer_release) Buffer path = { 0 }, names = { 0 };
        folder_list_spooled(copy->top, &path, &names);
        if (buffer_size(&names) == 0)
                return 0;
        int r = members_add(copy->spool,
                            &(Spooling){ pass->for_tar, copy->prefix, &names, note_member, copy },
                            pass->error);
        if (r != -EAGAIN)
                return r;
        folder_forget_members(copy->top);
        return 0;
}

int copy_pass(Copy *copy, bool is_last, Error *error) {
        CLEANUP(pass_release) Pass pass = { .copy = copy, .is_last = is_last, .for_tar = -1, .error = error };
        if (copy->spool && !copy->top && !is_last)
                pass.for_tar = folder_without_links(copy->from);

        /* The last pass has no time to look for mapped files, so what it copies does not count as settled. */
        if (!is_last)
                pass.settled_before = clock_now(CLOCK_REALTIME) - SETTLING_TIME;
        buffer_append_text(&pass.path, copy->path);
        if (!copy->top)
                copy->top = calloc(1, sizeof(CopiedFolder));
        if (!copy->top || buffer_error(&pass.path) < 0 || (!is_last && pass_find_mapped_files(&pass) < 0))
                return error_set(error, -ENOMEM, "%m");

        copy->tally = (Tally){ 0 };
        copy->n_special = 0;
        int r = copy_folder(&pass, copy->from, ".", copy->to, copy->top);
        return r < 0 || pass.for_tar < 0 ? r : pass_run_tar(&pass);
}

static int measure_folder(const Copy *copy, int parent, const char *name, Buffer *path, Tally *tally,
                          Error *error) {
        CLEANUP(listing_close) Listing listing;
        int r = listing_open(&listing, parent, name, path, error);
        while (r >= 0 && (r = listing_next(&listing, error)) > 0) {
                if (!copy_takes(copy, &listing))
                        continue;
                tally_add(tally, "", &listing.status, 0);
                if (S_ISDIR(listing.status.st_mode))
                        r = measure_folder(copy, listing.fd, listing.name, path, tally, error);
        }
        return r == -ENOENT ? 0 : r;
}

int copy_measure(Copy *copy, Tally *tally, Error *error) {
        CLEANUP(buffer_release) Buffer path = { 0 };
        buffer_append_text(&path, copy->path);
        return measure_folder(copy, copy->from, ".", &path, tally, error);
}

static int folder_seal(const CopiedFolder *folder, int to, MemberSpool *spool) {
        for (size_t i = 0; i < folder->count; i++) {
                const Entry *entry = &folder->entries[i];
                if (entry->is_spooled)
                        members_keep(spool, entry->member);
                if (!entry->folder)
                        continue;
                CLEANUP(closep) int inner = folder_open(to, entry->name);
                int r = inner < 0 ? inner : folder_seal(entry->folder, inner, spool);
                if (r < 0)
                        return r;
        }
        return metadata_write(to, &folder->status, &folder->attributes);
}

int copy_seal(Copy *copy, Error *error) {
        int r = folder_seal(copy->top, copy->to, copy->spool);
        folder_free(TAKE(copy->top));
        return r < 0 ? error_set(error, r, "cannot write the copy of %s: %m", copy->path) : 0;
}

void copy_release(Copy *copy) {
        folder_free(TAKE(copy->top));
        owners_release(&copy->owners);
        closep(&copy->from);
        closep(&copy->to);
}
