/* Looks for locks on an app's hold file. */
#include "apps/hold.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "apps/private-folder.h"

static int create_file(Address *path, Error *error) {
        int r = private_folder_new_path("hold", path, error);
        if (r < 0)
                return r;
        int file = open(path->local.sun_path, O_RDONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
        return file < 0 ? error_set(error, negative_errno(), "cannot create %s: %m", path->local.sun_path)
                        : file;
}

int hold_open(Hold *hold, Error *error) {
        struct stat status;
        if (hold->file >= 0 && fstat(hold->file, &status) == 0 && status.st_nlink > 0)
                return 0;
        closep(&hold->file);
        int file = create_file(&hold->path, error);
        hold->file = MAX(file, -1);
        return MIN(file, 0);
}

static bool is_locked(int file) {
        if (file < 0)
                return false;
        if (flock(file, LOCK_EX | LOCK_NB) < 0)
                return errno == EWOULDBLOCK;
        (void) flock(file, LOCK_UN);
        return false;
}

static bool a_former_is_locked(const Hold *hold) {
        for (size_t i = 0; i < hold->n_former; i++)
                if (is_locked(hold->former[i]))
                        return true;
        return false;
}

bool hold_is_taken(const Hold *hold) {
        return is_locked(hold->file) || a_former_is_locked(hold);
}

/* If no new file can be had, the present holds count as later ones. They are waited for all the same. */
static void hold_renew(Hold *hold) {
        Address path;
        Error unused;
        int file = hold->n_former < HOLD_FORMER_MAX ? create_file(&path, &unused) : -1;
        if (file < 0)
                return;
        if (rename(path.local.sun_path, hold->path.local.sun_path) < 0) {
                (void) unlink(path.local.sun_path);
                close(file);
                return;
        }
        hold->former[hold->n_former++] = hold->file;
        hold->file = file;
}

void hold_mark(Hold *hold) {
        if (is_locked(hold->file))
                hold_renew(hold);
        hold->earlier = true;
}

bool hold_has_earlier(Hold *hold) {
        hold->earlier = hold->earlier && a_former_is_locked(hold);
        return hold->earlier;
}

void hold_init(Hold *hold) {
        *hold = (Hold){ .file = -1 };
}

void hold_release(Hold *hold) {
        if (hold->file >= 0)
                (void) unlink(hold->path.local.sun_path);
        closep(&hold->file);
        while (hold->n_former > 0)
                close(hold->former[--hold->n_former]);
}
