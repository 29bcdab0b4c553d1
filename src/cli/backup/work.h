/* A private folder for the length of one command, and the check that its disk has room. */
#pragma once

#include "cli/backup/checksum.h"
#include "cli/common/pool.h"

/* A second process removes the folder when this one has ended, however it ends. What both leave, as in a
 * power cut, goes when the next one is opened. Starts as WORK_CLOSED. */
typedef struct Work {
        const char *path;
        int fd;
        int leash;
        pid_t janitor;
} Work;

#define WORK_CLOSED ((Work){ .fd = -1, .leash = -1 })

/* The folder that holds the state folders. It is made if it is missing. */
int state_home_provide(Pool *pool, bool user, const char **path, Error *error);

/* Call it before anything is opened that must end with this process, such as a lock. */
int work_open(Work *work, Pool *pool, const char *home, Error *error);

/* Has one file elsewhere removed with it. */
int work_adopt_file(const Work *work, const char *path, Error *error);

/* Waits until it is gone. */
void work_close(Work *work);

#define ROOM_DISKS_MAX 16

/* What a command will write, by disk. Starts zeroed. */
typedef struct Room {
        struct {
                dev_t device;
                uint64_t bytes, entries;
        } disks[ROOM_DISKS_MAX];
        size_t count;
} Room;

/* Adds to what the disk of `fd` must take, and fails with -ENOSPC if that is too much. `path` names it. */
int room_claim(Room *room, int fd, const char *path, const Tally *tally, Error *error);

/* Whether the disk is down to the part that is left to the services which run on it. */
bool room_is_used_up(int fd);
