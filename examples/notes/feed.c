/* Each subscriber is a position in the log of changes. One that is slow just falls behind, at no cost in
 * memory, and one that reconnects goes on from its Last-Event-ID. */
#include "feed.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <systemd/sd-event.h>
#include <unistd.h>

#include "store.h"

enum {
        TICK_USEC = 1000 * 1000,
        TICKS_PER_HEARTBEAT = 15,
};

typedef struct Subscriber {
        lull_request *request;
        sqlite3_int64 position; /* the last change that it was sent */
        LIST_ENTRY(Subscriber) link;
} Subscriber;

static struct {
        sqlite3 *database; /* a connection of its own, so that the loop never waits for a writer */
        sqlite3_stmt *changes;
        LIST_HEAD(, Subscriber) subscribers;
        int bell;
        sd_event_source *bell_source, *tick_source;
        unsigned ticks;
} feed = { .bell = -1 };

/* A gap means that the log has forgotten changes which the subscriber has not seen. */
static const char changes_sql[] =
        "SELECT id, iif(id > :id + 1 AND NOT EXISTS (SELECT 1 FROM changes WHERE id = later.id - 1),"
        "               'event: reset\ndata: {}\n\n', '')"
        "           || printf('id: %d\nevent: %s\ndata: %s\n\n', id, kind, data)"
        "FROM changes AS later WHERE id > :id ORDER BY id";

static int send_text(lull_request *request, const char *text) {
        return text ? lull_stream_write(request, text, strlen(text)) : -ENOMEM;
}

static void catch_up(Subscriber *subscriber) {
        int r = 0;
        int code = sqlite3_bind_int64(feed.changes, 1, subscriber->position);
        while (r == 0 && (code = sqlite3_step(feed.changes)) == SQLITE_ROW) {
                r = send_text(subscriber->request, (const char *) sqlite3_column_text(feed.changes, 1));
                if (r == 0)
                        subscriber->position = sqlite3_column_int64(feed.changes, 0);
        }
        sqlite3_reset(feed.changes);

        if (code != SQLITE_ROW && code != SQLITE_DONE)
                r = -EIO;
        if (r < 0 && r != -EAGAIN)
                lull_request_finish(subscriber->request, r);
}

static void on_event(lull_request *request, lull_event event, void *userdata) {
        Subscriber *subscriber = userdata;
        switch (event) {
        case LULL_EVENT_WRITABLE:
                catch_up(subscriber);
                break;
        case LULL_EVENT_DRAIN:
        case LULL_EVENT_GONE:
                lull_request_finish(request, 0);
                break;
        case LULL_EVENT_FREE:
                LIST_REMOVE(subscriber, link);
                free(subscriber);
                break;
        }
}

static int on_bell(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        eventfd_t rings;
        eventfd_read(fd, &rings);
        for (Subscriber *each = LIST_FIRST(&feed.subscribers); each; each = LIST_NEXT(each, link))
                catch_up(each);
        return 0;
}

/* Finds the changes that another process made, and keeps proxies from closing a quiet stream. */
static int on_tick(sd_event_source *source, uint64_t time, void *userdata) {
        if (LIST_EMPTY(&feed.subscribers))
                return sd_event_source_set_enabled(source, SD_EVENT_OFF);
        feed_wake();
        if (++feed.ticks % TICKS_PER_HEARTBEAT == 0)
                for (Subscriber *each = LIST_FIRST(&feed.subscribers); each; each = LIST_NEXT(each, link))
                        send_text(each->request, ":\n\n");
        return sd_event_source_set_time_relative(source, TICK_USEC);
}

static sqlite3_int64 latest_change(void) {
        char *latest = NULL;
        store_run(feed.database, "SELECT ifnull(max(id), 0) FROM changes", 0, NULL, &latest);
        sqlite3_int64 id = latest ? store_parse_id(latest) : -1;
        sqlite3_free(latest);
        return id;
}

static int begin_stream(lull_request *request, sqlite3_int64 position) {
        int r = lull_add_header(request, "Cache-Control", "no-store");
        if (r >= 0)
                r = lull_add_header(request, "X-Accel-Buffering", "no");
        if (r >= 0)
                r = lull_respond_stream(request, 200, "text/event-stream");
        if (r < 0)
                return r;

        /* The id gives a client a place to resume from even before the first change. */
        char *greeting = sqlite3_mprintf("retry: 500\nid: %lld\n\n", position);
        r = send_text(request, greeting);
        sqlite3_free(greeting);
        return r;
}

int feed_subscribe(lull_request *request, void *userdata) {
        const char *resume = lull_request_header(request, "Last-Event-ID");
        sqlite3_int64 position = resume ? store_parse_id(resume) : latest_change();
        if (position < 0)
                return resume ? lull_respondf(request, 400, "text/plain", "Last-Event-ID is no number\n")
                              : -EIO;

        Subscriber *subscriber = malloc(sizeof(*subscriber));
        int r = subscriber ? begin_stream(request, position) : -ENOMEM;
        if (r >= 0)
                r = lull_request_defer(request, on_event, subscriber);
        if (r < 0) {
                free(subscriber);
                return r;
        }
        *subscriber = (Subscriber){ .request = request, .position = position };
        LIST_INSERT_HEAD(&feed.subscribers, subscriber, link);
        catch_up(subscriber);
        return sd_event_source_set_enabled(feed.tick_source, SD_EVENT_ON);
}

void feed_wake(void) {
        eventfd_write(feed.bell, 1);
}

int feed_start(lull_server *server) {
        if (store_open(&feed.database) != SQLITE_OK ||
            sqlite3_prepare_v2(feed.database, changes_sql, -1, &feed.changes, NULL) != SQLITE_OK)
                return -EIO;
        feed.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (feed.bell < 0)
                return -errno;

        sd_event *loop = lull_server_event(server);
        int r = sd_event_add_io(loop, &feed.bell_source, feed.bell, EPOLLIN, on_bell, NULL);
        if (r < 0)
                return r;
        return sd_event_add_time_relative(loop, &feed.tick_source, CLOCK_MONOTONIC, TICK_USEC, 0, on_tick,
                                          NULL);
}

void feed_stop(void) {
        sd_event_source_disable_unref(feed.bell_source);
        sd_event_source_disable_unref(feed.tick_source);
        if (feed.bell >= 0)
                close(feed.bell);
        sqlite3_finalize(feed.changes);
        sqlite3_close(feed.database);
}
