/* Keeps root's note of a service's last switch, and judges the target of a rollback by it. */
#include "cli/service/switches.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/filesystem.h"
#include "cli/common/stream.h"
#include "cli/common/terminal.h"
#include "cli/host/batch.h"
#include "cli/host/paths.h"
#include "cli/host/sandbox.h"
#include "cli/systemd/bus.h"

#define NOTE_HEADER "lull switch 1\n"

/* One line each, and empty if it is not known. The last two differ if the link was also moved by hand, and
 * then only the server knows which of them has served. */
typedef struct Note {
        const char *now;
        const char *seen;  /* where the link led just before a deploy or rollback switched it */
        const char *noted; /* `now` of the note before */
} Note;

static bool has_note(const char *name, bool user) {
        return name && !user && geteuid() == 0;
}

static const char *state_folder(Pool *pool, const char *name) {
        char *folder = NULL;
        Error ignored;
        (void) service_state_folder(name, false, &folder, &ignored);
        return pool_adopt(pool, folder);
}

/* Beside the state folders, under a name that no service can have. */
static const char *note_path(Pool *pool, const char *name) {
        return pool_printf(pool, "%s/.switches/%s", pool_parent(pool, state_folder(pool, name)), name);
}

static const char *take_line(Pool *pool, const char **text) {
        const char *line = *text;
        size_t length = strcspn(line, "\n");
        *text += line[length] ? length + 1 : length;
        return pool_printf(pool, "%.*s", (int) length, line);
}

static Note note_read(Pool *pool, const char *name) {
        CLEANUP(buffer_release) Buffer contents = { 0 };
        Error ignored;
        Note note = { "", "", "" };
        (void) file_read(note_path(pool, name), 16 * KIB, &contents, &ignored);
        const char *text = after_prefix(buffer_data(&contents), NOTE_HEADER);
        if (text) {
                note.now = take_line(pool, &text);
                note.seen = take_line(pool, &text);
                note.noted = take_line(pool, &text);
        }
        return note;
}

void switches_note(const char *name, bool user, const Config *config, const char *before) {
        if (!has_note(name, user) || !config->server.release_link)
                return;
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(freep) char *now = realpath(config->server.release_link, NULL);
        Note last = note_read(&pool, name);
        if (!now || strchr(now, '\n'))
                return;
        if (!before || strchr(before, '\n') || streq(before, now))
                before = "";
        if (streq(now, last.now) && before[0] == '\0')
                return;

        BatchFile file = { .path = note_path(&pool, name),
                           .text = pool_printf(&pool, NOTE_HEADER "%s\n%s\n%s\n", now, before,
                                               streq(now, last.now) ? last.noted : last.now) };
        Error error;
        if (pool_error(&pool, &error) < 0 || batch_write(&pool, &file, 1, true, &error) < 0)
                report_warning("the switch is not noted for `lull rollback`: %s", error.text);
}

void switches_forget(const char *name, bool user) {
        CLEANUP(pool_release) Pool pool = { 0 };
        if (has_note(name, user))
                (void) unlink(note_path(&pool, name));
}

static int list_writable_folders(Pool *pool, const char *name, Strings *folders) {
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        Error ignored;
        int r = manager_connect(false, &bus, &ignored);
        if (r >= 0)
                r = unit_get_strings(bus, name, "service", "Service", "ReadWritePaths", "as", folders,
                                     &ignored);
        return r < 0 ? r : strings_add(folders, state_folder(pool, name));
}

static bool is_within_any(Pool *pool, const char *path, const Strings *folders) {
        for (size_t i = 0; i < folders->count; i++)
                if (path_is_within(path,
                                   pool_real_path(pool, folders->items[i] + strspn(folders->items[i], "-+"))))
                        return true;
        return false;
}

typedef struct Folder {
        const char *path;
        uid_t owner;
        struct statx_timestamp born; /* 0 where the disk does not keep it */
} Folder;

static bool folder_look(const char *path, Folder *folder) {
        struct statx status = { 0 };
        if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &status) < 0 ||
            !S_ISDIR(status.stx_mode))
                return false;
        *folder = (Folder){ path, status.stx_uid, status.stx_btime };
        return true;
}

static bool folder_is_older(const Folder *a, const Folder *b) {
        if (a->born.tv_sec != b->born.tv_sec)
                return a->born.tv_sec < b->born.tv_sec;
        if (a->born.tv_nsec != b->born.tv_nsec)
                return a->born.tv_nsec < b->born.tv_nsec;
        return strverscmp(a->path, b->path) < 0;
}

/* Root's own guess, or "". Of the neighbours of the linked folder that the app can neither have made nor
 * filled, it is the last that was made before it; or with none, the first after it. */
static const char *guess_previous(Pool *pool, const char *name, const char *linked) {
        CLEANUP(strings_release) Strings writable = { 0 };
        Folder live, before = { 0 }, after = { 0 }, other;
        if (!linked || !folder_look(linked, &live) || list_writable_folders(pool, name, &writable) < 0)
                return "";

        const char *parent = pool_parent(pool, linked);
        CLEANUP(closedirp) DIR *listing = opendir(parent);
        for (const char *entry; listing && (entry = folder_next_name(listing));) {
                const char *path = pool_printf(pool, "%s/%s", streq(parent, "/") ? "" : parent, entry);
                if (entry[0] == '.' || !folder_look(path, &other) ||
                    (other.owner != live.owner && other.owner != 0) || is_within_any(pool, path, &writable))
                        continue;
                if (folder_is_older(&other, &live) && (!before.path || folder_is_older(&before, &other)))
                        before = other;
                if (folder_is_older(&live, &other) && (!after.path || folder_is_older(&other, &after)))
                        after = other;
        }
        if (before.path)
                return before.path;
        return after.path ? after.path : "";
}

int switches_find_previous(Pool *pool, const char *name, bool user, const char *linked, const char *claimed,
                           const char **previous, Error *error) {
        if (!has_note(name, user)) {
                *previous = claimed;
                return 0;
        }
        Note note = note_read(pool, name);
        bool is_current = linked && streq(linked, note.now);
        if (is_current && note.seen[0] != '\0' && streq(note.seen, note.noted)) {
                *previous = note.seen;
                return 0;
        }
        if (!claimed || claimed[0] != '/') {
                *previous = NULL;
                return 0;
        }

        const char *folder = pool_real_path(pool, claimed);
        bool is_believed;
        if (is_current && (note.seen[0] != '\0' || note.noted[0] != '\0'))
                is_believed = streq(folder, note.seen) || streq(folder, note.noted);
        else
                is_believed = streq(folder, note.now) || streq(folder, guess_previous(pool, name, linked));
        if (!is_believed)
                return error_set(error, -EPERM,
                                 "the service names %s as the release before, but root has not seen the link "
                                 "lead there, and an app can forge that name. If it is right, give it to "
                                 "`lull deploy`",
                                 folder);
        *previous = folder;
        return pool_error(pool, error);
}
