/* A trail is a run of stamps, each followed by its path and a NUL. */
#include "sys/trail.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>

enum {
        FINE_TICK_MSEC = 50,
        COARSE_TICK_SECONDS = 2,
};

/* A change to a file, to its mode or to a folder's entries moves the change time, which nobody can set. */
typedef struct Stamp {
        uint64_t device, inode;
        int64_t seconds, nanoseconds;
} Stamp;

static Stamp stamp_of(const struct stat *status) {
        return (Stamp){ status->st_dev, status->st_ino, status->st_ctim.tv_sec, status->st_ctim.tv_nsec };
}

/* A time without a fraction is from a clock that may tick as seldom as FAT's. */
bool change_has_settled(const struct timespec *changed) {
        struct timespec now;
        (void) clock_gettime(CLOCK_REALTIME, &now);
        int64_t seconds = now.tv_sec - changed->tv_sec;
        if (seconds > COARSE_TICK_SECONDS || changed->tv_nsec == 0)
                return seconds > COARSE_TICK_SECONDS;
        return seconds * 1000 + (now.tv_nsec - changed->tv_nsec) / 1000000 > FINE_TICK_MSEC;
}

/* A date in the future is sent as the present one, which does not last. */
static bool has_settled(const struct stat *status) {
        struct timespec now;
        (void) clock_gettime(CLOCK_REALTIME, &now);
        return status->st_mtim.tv_sec <= now.tv_sec && change_has_settled(&status->st_ctim);
}

static const char *mark_after(const char *mark) {
        return mark + sizeof(Stamp) + strlen(mark + sizeof(Stamp)) + 1;
}

static bool trail_has(const Trail *trail, const char *path) {
        const char *mark = buffer_data(&trail->marks);
        for (const char *end = mark + buffer_size(&trail->marks); mark < end; mark = mark_after(mark))
                if (streq(mark + sizeof(Stamp), path))
                        return true;
        return false;
}

void trail_spoil(Trail *trail) {
        if (trail)
                trail->spoilt = true;
}

/* False if there is no point in going on. */
static bool trail_join(Trail *trail, const char *folder, const char *path, char joined[PATH_MAX]) {
        if (trail && (size_t) snprintf(joined, PATH_MAX, "%s%s", folder, path) >= PATH_MAX)
                trail_spoil(trail);
        return trail && !trail->spoilt;
}

static void trail_append(Trail *trail, const char *path, const struct stat *status) {
        Stamp stamp = stamp_of(status);
        buffer_append(&trail->marks, &stamp, sizeof(stamp));
        buffer_append(&trail->marks, path, strlen(path) + 1);
        trail->spoilt = buffer_error(&trail->marks) < 0 || !has_settled(status);
}

void trail_mark_found(Trail *trail, const char *folder, const char *path, const struct stat *status) {
        char joined[PATH_MAX];
        if (trail_join(trail, folder, path, joined) && !trail_has(trail, joined))
                trail_append(trail, joined, status);
}

static int stat_beneath(int folder, const char *path, struct stat *status) {
        return fstatat(folder, *path ? path + 1 : "", status, AT_EMPTY_PATH) < 0 ? negative_errno() : 0;
}

void trail_mark_above(Trail *trail, const char *folder, int fd, const char *path) {
        char joined[PATH_MAX];
        for (bool more = trail_join(trail, folder, path, joined); more;) {
                char *inside = joined + strlen(folder);
                char *slash = strrchr(inside, '/');
                if (slash)
                        *slash = '\0';
                if (trail_has(trail, joined))
                        return;
                struct stat status;
                int r = stat_beneath(fd, inside, &status);
                if (r >= 0) {
                        trail_append(trail, joined, &status);
                        /* Since the miss, a renaming further up may have brought a folder that has the name.
                         */
                        if (slash && slash > inside && !trail->spoilt) {
                                *slash = '/';
                                trail->spoilt = stat_beneath(fd, inside, &status) >= 0;
                        }
                        return;
                }
                more = slash && (r == -ENOENT || r == -ENOTDIR);
        }
        trail_spoil(trail);
}

void trail_mark_between(Trail *trail, const char *folder, int fd, const char *path) {
        char joined[PATH_MAX];
        if (!trail_join(trail, folder, path, joined))
                return;
        char *inside = joined + strlen(folder);
        for (char *slash; !trail->spoilt && (slash = strrchr(inside, '/')) && slash > inside;) {
                *slash = '\0';
                struct stat status;
                if (trail_has(trail, joined))
                        continue;
                if (stat_beneath(fd, inside, &status) < 0)
                        trail_spoil(trail);
                else
                        trail_append(trail, joined, &status);
        }
}

bool trail_holds(const char *marks, size_t size) {
        for (const char *mark = marks; mark < marks + size; mark = mark_after(mark)) {
                struct stat status;
                if (stat(mark + sizeof(Stamp), &status) < 0)
                        return false;
                Stamp stamp = stamp_of(&status);
                if (memcmp(&stamp, mark, sizeof(stamp)) != 0)
                        return false;
        }
        return true;
}

void trail_release(Trail *trail) {
        buffer_release(&trail->marks);
}
