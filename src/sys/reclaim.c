/* Writes to memory.reclaim in small steps, each of which blocks. */
#include "sys/reclaim.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>

#include "sys/cgroup.h"

#define STEP_TEXT "4M"
#define STEP (4 * MIB)

/* A page that is being written is freed only by a later round. */
#define ROUNDS_MAX 8
#define ROUND_PAUSE_MSEC 100
#define WORTH_A_ROUND (256 * KIB)

static bool is_interrupted(int interruption, int wait_msec) {
        return poll(&(struct pollfd){ .fd = interruption, .events = POLLIN }, 1, wait_msec) != 0;
}

/* The kernel says EAGAIN when it finds less than a step. The count is for an app that keeps allocating. */
static int run_round(int interruption, int fd, uint64_t size) {
        for (uint64_t steps = size / STEP + 1; steps > 0; steps--) {
                if (is_interrupted(interruption, 0))
                        return -ECANCELED;
                if (write(fd, STEP_TEXT, strlen(STEP_TEXT)) < 0)
                        return errno == EAGAIN || errno == EINTR ? 0 : negative_errno();
        }
        return 0;
}

static int run_rounds(const void *input, int interruption) {
        const char *cgroup = input;
        char path[PATH_MAX + sizeof("/memory.reclaim")];
        (void) snprintf(path, sizeof(path), "%s/memory.reclaim", cgroup);
        CLEANUP(closep) int fd = open(path, O_WRONLY | O_CLOEXEC);
        if (fd < 0)
                return negative_errno();

        uint64_t before = UINT64_MAX;
        for (int round = 0; round < ROUNDS_MAX; round++) {
                uint64_t size = 0, in_flight = 0;
                int r = kernel_read_number(cgroup, "memory.current", "", &size);
                if (r < 0)
                        return r;
                (void) kernel_read_number(cgroup, "memory.stat", "file_writeback ", &in_flight);
                if (round > 1 && size + WORTH_A_ROUND > before && in_flight == 0)
                        break;
                before = size;
                r = run_round(interruption, fd, size);
                if (r < 0)
                        return r;
                if (is_interrupted(interruption, ROUND_PAUSE_MSEC))
                        return -ECANCELED;
        }
        return 0;
}

int reclaim_start(Background *background, const char *cgroup) {
        return background_start(background, run_rounds, cgroup, strlen(cgroup) + 1);
}
