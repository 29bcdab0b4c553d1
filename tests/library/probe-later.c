/* Handlers that wait, defer, or leave work behind. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdlib.h>
#include <systemd/sd-event.h>
#include <unistd.h>

#include "probe.h"

/* A job for the helper. One without a function ends it. */
typedef struct Job {
        void (*run)(void *argument);
        void *argument;
} Job;

static pthread_t helper;
static int jobs[2];
static sem_t gate;

static void *helper_main(void *unused) {
        for (Job job; read(jobs[0], &job, sizeof(job)) == sizeof(job) && job.run;)
                job.run(job.argument);
        return NULL;
}

static int helper_send(Job job) {
        return write(jobs[1], &job, sizeof(job)) == sizeof(job) ? 0 : -EIO;
}

void helper_start(void) {
        if (sem_init(&gate, 0, 0) < 0 || pipe2(jobs, O_CLOEXEC) < 0 ||
            pthread_create(&helper, NULL, helper_main, NULL) != 0)
                abort();
}

void helper_stop(void) {
        sem_post(&gate);
        helper_send((Job){ 0 });
        pthread_join(helper, NULL);
}

/* Lets one waiter through the gate. */
static int open_gate(lull_request *request, void *userdata) {
        return respond_outcome(request, sem_post(&gate));
}

static void wait_at_gate(long id) {
        note("waiting %ld", id);
        while (sem_wait(&gate) < 0)
                continue;
}

/* Passes the gate if the query has "wait", sleeps for "nap", and answers unless it has "silent". */
static int answer(lull_request *request, void *userdata) {
        long id = number(request, "id");
        if (lull_request_query(request, "wait"))
                wait_at_gate(id);
        if (number(request, "nap") > 0)
                usleep((useconds_t) number(request, "nap"));
        if (lull_request_query(request, "silent"))
                return -(int) number(request, "errno");
        int r = lull_respondf(request, 200, "text/plain", "%ld %s", id, lull_request_body(request, NULL));
        note("answered %ld %s", id, outcome(r));
        return r;
}

static void answer_and_finish(void *request) {
        lull_request_finish(request, answer(request, NULL));
}

static void note_event(lull_request *request, lull_event event, void *userdata) {
        static const char *const names[] = { "WRITABLE", "DRAIN", "GONE", "FREE" };
        note("%s %ld", names[event], number(request, "id"));
}

static int hand_off(lull_request *request, void *userdata) {
        int r = lull_request_defer(request, lull_request_query(request, "events") ? note_event : NULL, NULL);
        return r < 0 ? r : helper_send((Job){ answer_and_finish, request });
}

/* Defers and never finishes. */
static int forget(lull_request *request, void *userdata) {
        lull_request_defer(request, note_event, NULL);
        note("deferred again %s", outcome(lull_request_defer(request, NULL, NULL)));
        return -(int) number(request, "errno");
}

static int finish_twice(lull_request *request, void *userdata) {
        lull_request_defer(request, note_event, NULL);
        lull_request_finish(request, respond_outcome(request, 0));
        note("finished again %s", outcome(lull_request_finish(request, -EIO)));
        return 0;
}

/* Writes blocks until there is no room. The stream ends after the last unless the query has "endless". */
static void pump(lull_request *request, long *written) {
        int r = 0;
        while (*written < number(request, "count") && (r = write_block(request, *written)) == 0)
                ++*written;
        if (r == -EAGAIN)
                note("full at %ld", *written);
        else if (r < 0 || !lull_request_query(request, "endless"))
                lull_request_finish(request, r);
}

static void on_stream_event(lull_request *request, lull_event event, void *written) {
        note_event(request, event, NULL);
        if (event == LULL_EVENT_WRITABLE)
                pump(request, written);
        else if (event == LULL_EVENT_FREE)
                free(written);
        else
                lull_request_finish(request, 0);
}

static int stream(lull_request *request, void *userdata) {
        long *written = calloc(1, sizeof(*written));
        if (!written || lull_request_defer(request, on_stream_event, written) < 0)
                abort();
        int r = lull_respond_stream(request, 200, "text/plain");
        if (r >= 0)
                pump(request, written);
        return r;
}

static lull_request *_Atomic lent;

/* Begins a stream, and leaves the writing to others while it waits at the gate. */
static int lend(lull_request *request, void *userdata) {
        int r = lull_respond_stream(request, 200, "text/plain");
        lent = request;
        wait_at_gate(0);
        return r;
}

static int fill_lent(lull_request *request, void *userdata) {
        int r = 0;
        for (long i = 0; r == 0 && i < number(request, "count"); i++)
                r = write_block(lent, i);
        return respond_outcome(request, r);
}

static void do_background_work(void *server) {
        wait_at_gate(0);
        note("released %s", outcome(lull_server_release(server)));
}

static int background(lull_request *request, void *server) {
        int r = lull_server_hold(server);
        return respond_outcome(request, r < 0 ? r : helper_send((Job){ do_background_work, server }));
}

static void hold_on_cue(void *server) {
        while (access("cue", F_OK) < 0)
                usleep(1000);
        note("hold on cue %s", outcome(lull_server_hold(server)));
}

/* Has the helper take a hold once the file "cue" exists. */
static int hold_later(lull_request *request, void *server) {
        return respond_outcome(request, helper_send((Job){ hold_on_cue, server }));
}

static int release(lull_request *request, void *server) {
        return respond_outcome(request, lull_server_release(server));
}

static int on_timer(sd_event_source *source, uint64_t time, void *request) {
        sd_event_source_unref(source);
        answer_and_finish(request);
        return 0;
}

static int timer(lull_request *request, void *server) {
        sd_event_source *source = NULL;
        int r = lull_request_defer(request, NULL, NULL);
        if (r < 0)
                return r;
        return sd_event_add_time_relative(lull_server_event(server), &source, CLOCK_MONOTONIC,
                                          (uint64_t) number(request, "usec"), 1, on_timer, request);
}

static int take_signal(lull_request *request, void *server) {
        return respond_outcome(request, sd_event_add_signal(lull_server_event(server), NULL,
                                                            (int) number(request, "number"), NULL, NULL));
}

static int on_child(sd_event_source *source, const siginfo_t *info, void *userdata) {
        note("child got signal %d", info->si_status);
        return 0;
}

/* Answers with the PID of a child. Only SIGCHLD can tell sd-event that it has stopped. */
static int watch_child(lull_request *request, void *server) {
        pid_t pid = 0;
        int r = -posix_spawnp(&pid, "sleep", NULL, NULL, (char *[]){ "sleep", "600", NULL }, environ);
        if (r >= 0)
                r = sd_event_add_child(lull_server_event(server), NULL, pid, WEXITED | WSTOPPED, on_child,
                                       NULL);
        return r < 0 ? r : lull_respondf(request, 200, "text/plain", "%d", pid);
}

const Probe probes_later[] = {
        { "open", open_gate },
        { "answer", answer },
        { "hand-off", hand_off },
        { "forget", forget },
        { "finish-twice", finish_twice },
        { "stream", stream },
        { "lend", lend },
        { "fill-lent", fill_lent },
        { "background", background },
        { "hold-later", hold_later },
        { "release", release },
        { "timer", timer },
        { "take-signal", take_signal },
        { "watch-child", watch_child },
        { NULL, NULL },
};
