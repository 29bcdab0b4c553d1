/* Decides what each client of a drill sends, and when: steadily, in bursts or slowly. */
#include "cli/drill/traffic.h"

#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#include "cli/drill/client.h"
#include "proto/fields.h"

#define HEARTBEAT (5 * MSEC)
#define STEADY_PAUSE_MAX (6 * MSEC)
#define FAILURE_PAUSE (20 * MSEC)

/* Long enough for a connection to be idle all through a quick action, and far below any
 * keep-alive timeout. */
#define BURST_PAUSE_MIN (40 * MSEC)
#define BURST_PAUSE_MAX (240 * MSEC)

/* For the server to take up the slow upload, which it does not acknowledge, and to end a short response. */
#define ROUND_LEAD (30 * MSEC)

enum {
        BURST_LENGTH = 12,

        /* The bits of a client's role. */
        ROLE_NEW_CONNECTIONS = 1,
        ROLE_BURSTY = 2,
};

typedef struct Client {
        Traffic *traffic;
        HttpClient http;
        char id[sizeof("-2147483648-18446744073709551615")];
        Timer pause;
        size_t number;
        unsigned sent;
        atomic_bool active;
        _Atomic Usec last_finished; /* when the latest request that has ended was sent */
} Client;

/* A round is one slow download and one slow upload. The download goes first, since a server that takes one
 * request at a time would not begin it behind the upload. */
typedef enum RoundState {
        ROUND_NONE,
        ROUND_AWAITING_DOWNLOAD,
        ROUND_LEADING_IN,
        ROUND_HOLDING,
        ROUND_FINISHING,
} RoundState;

struct Traffic {
        const DrillOptions *options;
        Record *record;
        pthread_t thread;

        /* Shared with the main thread. */
        atomic_bool paused, stopping, gave_up, wants_slow_transfers, has_slow_transfers;
        atomic_size_t rotation;
        atomic_int error, download_status;
        char why_unanswered[NOTE_MAX]; /* written before `gave_up` */

        Timer heartbeat;
        uint64_t sent;
        int normal_status;
        unsigned seed;

        uint64_t usual_size; /* of the normal answer's body */
        bool size_varies;

        RoundState round;
        Usec round_due;
        Client upload, download;
        Client clients[];
};

static Usec random_span(Traffic *traffic, Usec least, Usec most) {
        return least + (Usec) rand_r(&traffic->seed) % (most - least);
}

static size_t client_role(const Client *client) {
        return client->number + client->traffic->rotation;
}

static bool client_has_own_path(const Client *client) {
        return client->http.pace == PACE_SLOW_DOWNLOAD && client->traffic->options->download;
}

static void append_default_field(Buffer *head, const DrillOptions *options, const char *name,
                                 const char *value) {
        if (!fields_get(&options->fields, name))
                buffer_printf(head, "%s: %s\r\n", name, value);
}

static void client_send(Client *client) {
        const DrillOptions *options = client->traffic->options;
        HttpClient *http = &client->http;
        Buffer *head = &http->head;
        snprintf(client->id, sizeof(client->id), "%d-%" PRIu64, getpid(), ++client->traffic->sent);

        const char *method = options->method, *path = options->path, *content_type = NULL;
        http->content = slice_of("");
        if (client_has_own_path(client)) {
                method = "GET";
                path = options->download;
        } else if (options->body_file) {
                http->content = (Slice){ buffer_data(&options->body), buffer_size(&options->body) };
                content_type = "application/octet-stream";
        } else if (drill_sends_id_as_body(options)) {
                http->content = slice_of(client->id);
                content_type = "text/plain";
        }
        http->is_head = streq(method, "HEAD");
        http->keep = http->pace == PACE_NORMAL && !(client_role(client) & ROLE_NEW_CONNECTIONS);

        buffer_clear(head);
        buffer_printf(head, "%s %s HTTP/1.1\r\nHost: %s\r\n", method, path, options->host);
        append_default_field(head, options, "User-Agent", "lull-drill/" LULL_VERSION);
        buffer_printf(head, "X-Lull-Drill: %s\r\n", client->id);
        FIELDS_FOREACH (name, value, &options->fields)
                buffer_printf(head, "%s: %s\r\n", name, value);
        if (!http->keep)
                buffer_append_text(head, "Connection: close\r\n");
        if (content_type) {
                append_default_field(head, options, "Content-Type", content_type);
                buffer_printf(head, "Content-Length: %zu\r\n", http->content.size);
        }
        buffer_append_text(head, "\r\n");
        http_client_send(http);
}

static void check_status(Result *result, int expected) {
        if (result->outcome != OUTCOME_ANSWERED || result->status == expected)
                return;
        result->outcome = OUTCOME_STATUS;
        snprintf(result->detail, sizeof(result->detail), "got %d %s instead of %d", result->status,
                 status_phrase(result->status), expected);
}

/* The ordinary clients. */

static void on_pause_over(Timer *timer) {
        Client *client = CONTAINER_OF(timer, Client, pause);
        if (client->traffic->paused) {
                http_client_hang_up(&client->http);
                client->active = false;
        } else
                client_send(client);
}

static Usec client_next_pause(Client *client) {
        if (client->http.result.outcome != OUTCOME_ANSWERED)
                return FAILURE_PAUSE;
        if (!(client_role(client) & ROLE_BURSTY))
                return random_span(client->traffic, 0, STEADY_PAUSE_MAX);
        if (++client->sent % BURST_LENGTH != 0)
                return 0;
        return random_span(client->traffic, BURST_PAUSE_MIN, BURST_PAUSE_MAX);
}

static void take_first_result(Client *client) {
        Traffic *traffic = client->traffic;
        Result *result = &client->http.result;
        bool answered = result->outcome == OUTCOME_ANSWERED;
        bool is_up = answered && !status_means_broken(result->status);
        if (!is_up && traffic->options->url && record_clock(traffic->record) < traffic->options->timeout) {
                http_client_hang_up(&client->http);
                timer_start(&client->pause, FAILURE_PAUSE);
                return;
        }

        if (!answered && traffic->options->url) {
                snprintf(traffic->why_unanswered, sizeof(traffic->why_unanswered), "%s", result->detail);
                traffic->gave_up = true;
        } else
                record_result(traffic->record, result);

        if (is_up) {
                traffic->normal_status = result->status;
                traffic->usual_size = client->http.body_size;
                timer_start(&client->pause, 0);
        } else
                client->active = false;
}

static void on_request_finished(HttpClient *http) {
        Client *client = CONTAINER_OF(http, Client, http);
        Traffic *traffic = client->traffic;
        if (traffic->normal_status == 0) {
                take_first_result(client);
                return;
        }

        check_status(&http->result, traffic->normal_status);
        if (http->result.outcome == OUTCOME_ANSWERED) {
                uint64_t hash = http->body_hash + http->body_size;
                record_answer(traffic->record, &http->reply.fields, hash);
                traffic->size_varies |= http->body_size != traffic->usual_size;
        }
        record_result(traffic->record, &http->result);
        client->last_finished = http->result.started;
        timer_start(&client->pause, client_next_pause(client));
}

static void client_activate(Client *client) {
        if (!atomic_exchange(&client->active, true))
                on_pause_over(&client->pause);
}

/* The slow upload and download. */

/* A response without a length ends when the connection does, so only its size can show a cut. */
static void check_download_size(Client *client) {
        const Traffic *traffic = client->traffic;
        HttpClient *http = &client->http;
        bool is_framed = http->reply.length != LENGTH_UNKNOWN || http->reply.head.chunked;
        if (http->result.outcome != OUTCOME_ANSWERED || is_framed || client_has_own_path(client) ||
            traffic->size_varies || http->body_size >= traffic->usual_size)
                return;
        http->result.outcome = OUTCOME_CUT;
        snprintf(http->result.detail, sizeof(http->result.detail),
                 "in the body: closed after %" PRIu64 " of the usual %" PRIu64 " bytes", http->body_size,
                 traffic->usual_size);
}

static void learn_download_status(Traffic *traffic) {
        const Reply *reply = &traffic->download.http.reply;
        if (traffic->download_status == 0 && reply->has_head)
                traffic->download_status = reply->status;
}

static void on_transfer_finished(HttpClient *http) {
        Client *client = CONTAINER_OF(http, Client, http);
        Traffic *traffic = client->traffic;
        Result *result = &http->result;
        bool is_download = http->pace == PACE_SLOW_DOWNLOAD;
        learn_download_status(traffic);
        check_status(result, client_has_own_path(client) ? traffic->download_status : traffic->normal_status);
        if (is_download && result->held)
                check_download_size(client);

        /* One that failed before it was under way has failed as any request might. */
        if (result->outcome != OUTCOME_ANSWERED && result->held)
                result->outcome = is_download ? OUTCOME_SLOW_DOWNLOAD : OUTCOME_SLOW_UPLOAD;
        record_result(traffic->record, result);
}

static void round_enter(Traffic *traffic, RoundState state, Usec span) {
        traffic->round = state;
        traffic->round_due = usec_add(record_clock(traffic->record), span);
}

static void round_begin(Traffic *traffic) {
        const DrillOptions *options = traffic->options;
        traffic->round = ROUND_AWAITING_DOWNLOAD;
        if (options->download || !streq(options->method, "HEAD"))
                client_send(&traffic->download);
}

static void round_advance(Traffic *traffic) {
        const DrillOptions *options = traffic->options;
        HttpClient *upload = &traffic->upload.http, *download = &traffic->download.http;
        bool wanted = traffic->wants_slow_transfers && !traffic->paused;
        bool due = record_clock(traffic->record) >= traffic->round_due;
        bool ended = !upload->busy && !download->busy;

        switch (traffic->round) {
        case ROUND_NONE:
                if (wanted)
                        round_begin(traffic);
                break;
        case ROUND_AWAITING_DOWNLOAD:
                if (download->busy && !download->reply.has_head)
                        break;
                learn_download_status(traffic);
                if (buffer_size(&options->body) > 0 || drill_sends_id_as_body(options))
                        client_send(&traffic->upload);
                round_enter(traffic, ROUND_LEADING_IN, ROUND_LEAD);
                break;
        case ROUND_LEADING_IN:
                if (!due && !ended)
                        break;
                upload->result.held = upload->busy && upload->connected;
                download->result.held = download->busy;
                traffic->has_slow_transfers = true;
                round_enter(traffic, ROUND_HOLDING, options->hold);
                break;
        case ROUND_HOLDING:
                if (due || traffic->paused || (ended && !wanted)) {
                        http_client_resume(upload);
                        http_client_resume(download);
                        traffic->round = ROUND_FINISHING;
                }
                break;
        case ROUND_FINISHING:
                if (ended && wanted)
                        round_begin(traffic);
                else if (ended) {
                        traffic->round = ROUND_NONE;
                        traffic->has_slow_transfers = false;
                }
                break;
        }
}

/* The thread. */

/* Also wakes the loop, so that it sees what the main thread has asked for. */
static void on_heartbeat(Timer *timer) {
        Traffic *traffic = CONTAINER_OF(timer, Traffic, heartbeat);
        timer_start(timer, HEARTBEAT);
        if (traffic->normal_status == 0)
                return;
        for (size_t i = 0; i < traffic->options->concurrency && !traffic->paused; i++)
                client_activate(&traffic->clients[i]);
        round_advance(traffic);
}

static void *traffic_run(void *userdata) {
        Traffic *traffic = userdata;
        traffic->error = loop_open();
        if (traffic->error < 0)
                return NULL;

        timer_start(&traffic->heartbeat, HEARTBEAT);
        client_activate(&traffic->clients[0]);
        while (!traffic->stopping && traffic->error >= 0)
                traffic->error = loop_iterate();

        timer_stop(&traffic->heartbeat);
        for (size_t i = 0; i < traffic->options->concurrency; i++) {
                timer_stop(&traffic->clients[i].pause);
                http_client_release(&traffic->clients[i].http);
        }
        http_client_release(&traffic->upload.http);
        http_client_release(&traffic->download.http);
        loop_close();
        return NULL;
}

static void client_init(Client *client, Traffic *traffic, const Address *address, Pace pace) {
        client->traffic = traffic;
        client->pause.expired = on_pause_over;
        client->http = (HttpClient){
                .record = traffic->record,
                .address = address,
                .timeout = traffic->options->timeout,
                .pace = pace,
                .finished = pace == PACE_NORMAL ? on_request_finished : on_transfer_finished,
                .fd = -1,
        };
}

int traffic_start(Traffic **started, const DrillOptions *options, const Address *address, Record *record) {
        CLEANUP(freep) Traffic *traffic = calloc(1, sizeof(Traffic) + options->concurrency * sizeof(Client));
        if (!traffic)
                return -ENOMEM;
        traffic->options = options;
        traffic->record = record;
        traffic->heartbeat.expired = on_heartbeat;
        for (size_t i = 0; i < options->concurrency; i++) {
                client_init(&traffic->clients[i], traffic, address, PACE_NORMAL);
                traffic->clients[i].number = i;
        }
        client_init(&traffic->upload, traffic, address, PACE_SLOW_UPLOAD);
        client_init(&traffic->download, traffic, address, PACE_SLOW_DOWNLOAD);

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

const char *traffic_why_unanswered(Traffic *traffic) {
        return traffic->gave_up ? traffic->why_unanswered : NULL;
}

void traffic_pause(Traffic *traffic, bool paused) {
        traffic->paused = paused;
}

bool traffic_is_silent(Traffic *traffic) {
        for (size_t i = 0; i < traffic->options->concurrency; i++)
                if (traffic->clients[i].active)
                        return false;
        return !traffic->has_slow_transfers;
}

void traffic_rotate_roles(Traffic *traffic) {
        traffic->rotation++;
}

bool traffic_has_passed(Traffic *traffic, Usec time) {
        for (size_t i = 0; i < traffic->options->concurrency; i++)
                if (traffic->clients[i].last_finished <= time)
                        return false;
        return true;
}

void traffic_want_slow_transfers(Traffic *traffic, bool wanted) {
        traffic->wants_slow_transfers = wanted;
}

bool traffic_has_slow_transfers(Traffic *traffic) {
        return traffic->has_slow_transfers;
}

int traffic_download_status(Traffic *traffic) {
        return traffic->download_status;
}

int traffic_error(Traffic *traffic) {
        return traffic->error;
}
