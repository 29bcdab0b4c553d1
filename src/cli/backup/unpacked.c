/* Walks what tar has unpacked: first to check it, and then to change its owners. */
#include "cli/backup/unpacked.h"

#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <pwd.h>
#include <search.h>

#include "cli/backup/files.h"
#include "cli/backup/manifest.h"
#include "cli/common/progress.h"
#include "cli/common/terminal.h"
#include "cli/host/account.h"
#include "cli/service/image.h"

typedef struct Walk {
        Buffer path; /* as it will be on the host */
        size_t top_length;
        Error *error;
        Tally tally;
        const Owners *owners;
        void *linked_inodes; /* for tsearch() */
} Walk;

static void walk_release(Walk *walk) {
        buffer_release(&walk->path);
        tdestroy(walk->linked_inodes, free);
}

/* A folder is visited before what it holds. */
static int walk_folder(Walk *walk, int parent, const char *name,
                       int (*visit)(Walk *walk, const Listing *listing)) {
        CLEANUP(listing_close) Listing listing;
        int r = listing_open(&listing, parent, name, &walk->path, walk->error);
        while (r >= 0 && (r = listing_next(&listing, walk->error)) > 0) {
                r = visit(walk, &listing);
                if (r < 0)
                        return error_set(walk->error, r, "cannot use %s from the archive: %m",
                                         buffer_data(&walk->path));
                if (S_ISDIR(listing.status.st_mode))
                        r = walk_folder(walk, listing.fd, listing.name, visit);
        }
        return r;
}

static int walk_from(Walk *walk, int top, const char *path,
                     int (*visit)(Walk *walk, const Listing *listing)) {
        buffer_append_text(&walk->path, path);
        walk->top_length = strlen(path);
        return walk_folder(walk, top, ".", visit);
}

static int count_entry(Walk *walk, const Listing *listing) {
        const struct stat *status = &listing->status;
        if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode) && !S_ISLNK(status->st_mode))
                return -ENODEV;
        uint64_t checksum = 0, room = walk->tally.room;
        int r = contents_checksum(listing->fd, listing->name, status->st_mode, &checksum);
        tally_add(&walk->tally, buffer_data(&walk->path) + walk->top_length + 1, status, checksum);
        progress_add(walk->tally.room - room);
        return r;
}

static int verify_folder(Pool *pool, int folder, const Fact *fact, Error *error) {
        const char *path = fact_word(fact, FOLDER_PATH);
        const Tally expected = folder_tally(fact);
        CLEANUP(closep) int top = folder_open(folder, pool_printf(pool, PART_DATA "%s", path));
        if (top < 0)
                return error_set(error, -EBADMSG, "the archive lacks the folder %s", path);

        CLEANUP(walk_release) Walk walk = { .error = error };
        progress_begin(expected.room, "checking the archive's data");
        int r = walk_from(&walk, top, path, count_entry);
        if (r < 0)
                return r;
        if (walk.tally.entries != expected.entries)
                return error_set(error, -EBADMSG,
                                 "the archive has %" PRIu64 " files of %s, and its manifest says %" PRIu64,
                                 walk.tally.entries, path, expected.entries);
        if (!tally_equal(&walk.tally, &expected))
                return error_set(error, -EBADMSG,
                                 "the archive is damaged: a file in %s is not as it was saved", path);
        return 0;
}

static int verify_file(Pool *pool, int folder, const Fact *fact, Error *error) {
        const char *path = fact_word(fact, 0);
        CLEANUP(buffer_release) Buffer contents = { 0 };
        if (file_load(folder, pool_printf(pool, PART_FILES "%s", path), SETTINGS_SIZE_MAX, &contents, NULL) <
            0)
                return error_set(error, -EBADMSG, "the archive lacks the file %s", path);
        if (checksum_bytes(buffer_data(&contents), buffer_size(&contents)) != fact_number(fact, 1))
                return error_set(error, -EBADMSG, "the archive is damaged: %s is not as it was saved", path);
        return 0;
}

static int verify_dump(int folder, const Fact *fact, Error *error) {
        const char *app = fact_word(fact, 0);
        CLEANUP(closep) int dumps = folder_open(folder, PART_DUMPS);
        struct stat status;
        uint64_t checksum = 0;
        if (dumps < 0 || contents_checksum(dumps, app, S_IFREG, &checksum) < 0 ||
            fstatat(dumps, app, &status, 0) < 0)
                return error_set(error, -EBADMSG, "the archive lacks the dump of app %s", app);
        if ((uint64_t) status.st_size != fact_number(fact, 1) || checksum != fact_number(fact, 2))
                return error_set(error, -EBADMSG,
                                 "the archive is damaged: the dump of app %s is not as it was saved", app);
        return 0;
}

int unpacked_verify(int folder, const Facts *section, Error *error) {
        int r = 0;
        for (size_t i = 0; i < section->count && r >= 0; i++) {
                const Fact *fact = &section->items[i];
                if (streq(fact->key, "file"))
                        r = verify_file(section->pool, folder, fact, error);
                else if (streq(fact->key, "dump"))
                        r = verify_dump(folder, fact, error);
                else if (streq(fact->key, "folder"))
                        r = verify_folder(section->pool, folder, fact, error);
        }
        return r;
}

static int find_ids(const char *service, const Facts *section, const char *kind, IdMap *map) {
        FACTS_FOREACH (fact, section, kind) {
                const char *name = fact_word(fact, 1);
                const struct passwd *user = streq(kind, "user") ? getpwnam(name) : NULL;
                const struct group *group = streq(kind, "group") ? getgrnam(name) : NULL;
                int r = 0;
                if (user || group) {
                        r = id_map_add(map, (uint32_t) fact_number(fact, 0),
                                       user ? user->pw_uid : group->gr_gid);
                } else if (geteuid() == 0) {
                        progress_end();
                        report_warning("%s: there is no %s %s here, so its files go to root", service, kind,
                                       name[0] != '\0' ? name : fact_word(fact, 0));
                }
                if (r < 0)
                        return r;
        }
        return 0;
}

int unpacked_find_owners(const char *name, const Facts *section, Owners *owners, Error *error) {
        int r = find_ids(name, section, "user", &owners->users);
        if (r >= 0)
                r = find_ids(name, section, "group", &owners->groups);
        if (r < 0)
                return error_set(error, r, "%m");

        const Fact *container = facts_find(section, "container", NULL);
        uid_t first_id = 0;
        r = container ? image_find_first_id(name, &first_id, error) : 0;
        if (r < 0 || !container)
                return r;
        owners->users.range = owners->groups.range =
                (IdPair){ (uint32_t) fact_number(container, 0), first_id };
        owners->users.range_size = owners->groups.range_size =
                (uint32_t) MIN(fact_number(container, 1), CONTAINER_IDS);
        return 0;
}

static int adopt_open(int fd, const Owners *owners) {
        CLEANUP(buffer_release) Buffer attributes = { 0 };
        struct stat status;
        int r = fstat(fd, &status) < 0 ? negative_errno() : attributes_read(fd, &attributes);
        if (r < 0)
                return r;
        attributes_translate(&attributes, owners);
        status.st_uid = id_map_apply(&owners->users, status.st_uid);
        status.st_gid = id_map_apply(&owners->groups, status.st_gid);
        return metadata_write(fd, &status, &attributes);
}

/* A link whose maker is unknown here goes to nobody, since root follows its own links with all its rights. */
static int adopt_link(const Listing *listing, const Owners *owners) {
        uid_t owner = id_map_apply(&owners->users, listing->status.st_uid);
        if (owner == 0 && listing->status.st_uid != 0)
                owner = NOBODY_ID;
        gid_t group = id_map_apply(&owners->groups, listing->status.st_gid);
        return fchownat(listing->fd, listing->name, owner, group, AT_SYMLINK_NOFOLLOW) < 0 ? negative_errno()
                                                                                           : 0;
}

static int compare_inodes(const void *a, const void *b) {
        return memcmp(a, b, sizeof(ino_t));
}

/* Returns 1 the first time. To translate an id twice would give the file to someone else. */
static int walk_meet_inode(Walk *walk, ino_t inode) {
        if (tfind(&inode, &walk->linked_inodes, compare_inodes))
                return 0;
        ino_t *key = malloc(sizeof(ino_t));
        if (!key)
                return -ENOMEM;
        *key = inode;
        if (tsearch(key, &walk->linked_inodes, compare_inodes))
                return 1;
        free(key);
        return -ENOMEM;
}

static int adopt_entry(Walk *walk, const Listing *listing) {
        const struct stat *status = &listing->status;
        int r = status->st_nlink > 1 && !S_ISDIR(status->st_mode) ? walk_meet_inode(walk, status->st_ino) : 1;
        if (r <= 0)
                return r;
        if (S_ISLNK(status->st_mode))
                return adopt_link(listing, walk->owners);
        CLEANUP(closep) int fd = openat(listing->fd, listing->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        return fd < 0 ? negative_errno() : adopt_open(fd, walk->owners);
}

int unpacked_adopt(int folder, const char *path, const Owners *owners, Error *error) {
        CLEANUP(walk_release) Walk walk = { .error = error, .owners = owners };
        int r = adopt_open(folder, owners);
        if (r < 0)
                return error_set(error, r, "cannot use %s from the archive: %m", path);
        return walk_from(&walk, folder, path, adopt_entry);
}
