/* Decides what each client of a drill sends, and when: steadily or in bursts, on kept or new connections. */
#include "cli/drill/traffic.h"

#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#include "cli/drill/caller.h"

#define HEARTBEAT (5 * MSEC)
#define STEADY_PAUSE_MAX (6 * MSEC)
#define FAILURE_PAUSE (20 * MSEC)

/* Long enough for a connection to be idle all through a quick action, and far below any
 * keep-alive timeout. */
#define BURST_PAUSE_MIN (40 * MSEC)
#define BURST_PAUSE_MAX (240 * MSEC)

enum {
        BURST_LENGTH = 12,

        /* The bits of a client's role. Roles move on with each cycle, so that even one client plays all. */
        ROLE_FRESH = 1,
        ROLE_BURSTY = 2,
};

typedef struct Client {
        Traffic *traffic;
        Caller caller;
        Timer pause;
        size_t number, role;
        unsigned sent;
        atomic_bool active;
        _Atomic Usec last_finished; /* when the latest request that has ended was sent */
} Client;

struct Traffic {
        const DrillOptions *options;
        Record *record;
        pthread_t thread;
        atomic_bool paused, stopping;
        atomic_int error;

        Timer heartbeat;
        uint64_t sent;
        bool first_answered;
        unsigned seed;
        Client clients[];
};

static Usec random_span(Traffic *traffic, Usec least, Usec most) {
        return least + (Usec) rand_r(&traffic->seed) % (most - least);
}

static void compose_request(Traffic *traffic, bool keep, Buffer *request) {
        const DrillOptions *options = traffic->options;
        char id[64];
        snprintf(id, sizeof(id), "%d-%" PRIu64, getpid(), ++traffic->sent);

        buffer_clear(request);
        buffer_printf(request, "%s %s HTTP/1.1\r\nHost: %s\r\n", options->method, options->path,
                      options->host);
        buffer_printf(request, "User-Agent: lull-drill/" LULL_VERSION "\r\nX-Lull-Drill: %s\r\n", id);
        if (!keep)
                buffer_append_text(request, "Connection: close\r\n");
        if (streq(options->method, "POST") || streq(options->method, "PUT") ||
            streq(options->method, "PATCH"))
                buffer_printf(request, "Content-Type: text/plain\r\nContent-Length: %zu\r\n\r\n%s",
                              strlen(id), id);
        else
                buffer_append_text(request, "\r\n");
}

static void client_send(Timer *timer) {
        Client *client = CONTAINER_OF(timer, Client, pause);
        Traffic *traffic = client->traffic;
        if (traffic->paused || (traffic->sent > 0 && !traffic->first_answered)) {
                caller_hang_up(&client->caller);
                client->active = false;
                return;
        }
        bool keep = !(client->role & ROLE_FRESH);
        compose_request(traffic, keep, &client->caller.request);
        caller_call(&client->caller, streq(traffic->options->method, "HEAD"), keep);
}

static Usec client_next_pause(Client *client, const Result *result) {
        if (result->outcome != OUTCOME_ANSWERED)
                return FAILURE_PAUSE;
        if (!(client->role & ROLE_BURSTY))
                return random_span(client->traffic, 0, STEADY_PAUSE_MAX);
        if (++client->sent % BURST_LENGTH != 0)
                return 0;
        return random_span(client->traffic, BURST_PAUSE_MIN, BURST_PAUSE_MAX);
}

static void client_finished(Caller *caller, Result *result) {
        Client *client = CONTAINER_OF(caller, Client, caller);
        record_result(client->traffic->record, result);
        if (result->outcome == OUTCOME_ANSWERED)
                client->traffic->first_answered = true;
        client->last_finished = result->started;
        client->role = client->number + result->cycle;
        timer_start(&client->pause, client_next_pause(client, result));
}

/* Also wakes the loop, so that it sees what the main thread has asked for. */
static void on_heartbeat(Timer *timer) {
        Traffic *traffic = CONTAINER_OF(timer, Traffic, heartbeat);
        timer_start(timer, HEARTBEAT);
        for (size_t i = 0; i < traffic->options->concurrency; i++) {
                Client *client = &traffic->clients[i];
                if (!traffic->paused && !atomic_exchange(&client->active, true))
                        client_send(&client->pause);
        }
}

static void *traffic_run(void *userdata) {
        Traffic *traffic = userdata;
        traffic->error = loop_open();
        if (traffic->error < 0)
                return NULL;

        timer_start(&traffic->heartbeat, 0);
        while (!traffic->stopping && traffic->error >= 0)
                traffic->error = loop_iterate();

        timer_stop(&traffic->heartbeat);
        for (size_t i = 0; i < traffic->options->concurrency; i++) {
                timer_stop(&traffic->clients[i].pause);
                caller_release(&traffic->clients[i].caller);
        }
        loop_close();
        return NULL;
}

int traffic_start(Traffic **started, const DrillOptions *options, const Address *address, Record *record) {
        CLEANUP(freep) Traffic *traffic = calloc(1, sizeof(Traffic) + options->concurrency * sizeof(Client));
        if (!traffic)
                return -ENOMEM;
        traffic->options = options;
        traffic->record = record;
        traffic->heartbeat.expired = on_heartbeat;
        for (size_t i = 0; i < options->concurrency; i++) {
                Client *client = &traffic->clients[i];
                client->traffic = traffic;
                client->number = i;
                client->role = i;
                client->pause.expired = client_send;
                client->caller = (Caller){
                        .record = record,
                        .address = address,
                        .timeout = options->timeout,
                        .finished = client_finished,
                        .fd = -1,
                };
        }

        /* The new thread inherits this mask, which leaves every signal to the main thread. */
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        int r = -pthread_create(&traffic->thread, NULL, traffic_run, traffic);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        if (r < 0)
                return r;
        *started = TAKE(traffic);
        return 0;
}

void traffic_stop(Traffic *traffic) {
        if (!traffic)
                return;
        traffic->stopping = true;
        pthread_join(traffic->thread, NULL);
        free(traffic);
}

void traffic_pause(Traffic *traffic, bool paused) {
        traffic->paused = paused;
}

bool traffic_is_silent(Traffic *traffic) {
        for (size_t i = 0; i < traffic->options->concurrency; i++)
                if (traffic->clients[i].active)
                        return false;
        return true;
}

bool traffic_has_passed(Traffic *traffic, Usec time) {
        for (size_t i = 0; i < traffic->options->concurrency; i++)
                if (traffic->clients[i].last_finished <= time)
                        return false;
        return true;
}

int traffic_error(Traffic *traffic) {
        return traffic->error;
}
