/* Keeps the process awake during background work. */
#include "api/holds.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/log.h"
#include "server/server.h"

#define LOCK_RETRY (20 * MSEC)

/* A child that the program has forked may have the descriptor too. */
static void unlock_file(Holds *holds) {
        if (holds->file >= 0)
                (void) flock(holds->file, LOCK_UN);
        closep(&holds->file);
}

/* The file is opened anew for each lock. The lull above replaces it during a stop, to tell the jobs that were
 * there before from those that still arrive. */
static void lock_file(Holds *holds) {
        CLEANUP(closep) int file = open(holds->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
        /* That lull tests for holders by taking the lock for a moment itself. */
        if (file < 0 || flock(file, LOCK_SH | LOCK_NB) < 0) {
                if (holds->file < 0)
                        timer_start(&holds->retry, LOCK_RETRY);
                return;
        }
        unlock_file(holds);
        holds->file = take_fd(&file);
}

void holds_publish(Holds *holds) {
        if (holds->stopped)
                return;
        unsigned count = holds->by_program + holds->by_requests;
        if (count == 0)
                unlock_file(holds);
        else if (holds->path && (holds->file < 0 || count > holds->published))
                lock_file(holds);
        holds->published = count;
        server_set_holds(count);
}

static void on_publish(Task *task) {
        holds_publish(CONTAINER_OF(task, Holds, publish));
}

static void on_retry(Timer *timer) {
        holds_publish(CONTAINER_OF(timer, Holds, retry));
}

void holds_init(Holds *holds, Mailbox *mailbox) {
        *holds = (Holds){
                .mailbox = mailbox,
                .publish.run = on_publish,
                .file = -1,
                .retry.expired = on_retry,
        };
}

void holds_start(Holds *holds, const char *path) {
        if (!path)
                return;
        if (access(path, R_OK) == 0)
                holds->path = path;
        else
                log_warning("cannot open $LULL_HOLD (%s): %m; background work will not keep this app awake",
                            path);
}

void holds_stop(Holds *holds) {
        holds->stopped = true;
        timer_stop(&holds->retry);
        closep(&holds->file);
}

int holds_take(Holds *holds) {
        if (holds->stopped)
                return -ESHUTDOWN;
        holds->by_program++;
        /* The decision to exit may be ahead of the mailbox in the loop's queue. */
        mailbox_run_or_post(holds->mailbox, &holds->publish);
        return 0;
}

int holds_drop(Holds *holds) {
        unsigned count = holds->by_program;
        do {
                if (count == 0)
                        return -EALREADY;
        } while (!atomic_compare_exchange_weak(&holds->by_program, &count, count - 1));
        mailbox_post(holds->mailbox, &holds->publish);
        return 0;
}

void holds_count_request(Holds *holds, bool holding) {
        if (holding)
                holds->by_requests++;
        else
                holds->by_requests--;
        holds_publish(holds);
}
