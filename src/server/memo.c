/* A hash table of finished responses and scripts, thrown away whole before it is a second old. */
#include "server/memo.h"

#include <time.h>

#include "server/delivery.h"
#include "server/state.h"

#define LIFETIME (900 * MSEC)
#define BYTES_MAX (16 * MIB)
#define ENTRY_OVERHEAD KIB

/* Busy means more than so many requests within one window. */
#define WINDOW (100 * MSEC)
enum {
        BUSY_ABOVE = 100,
        BUCKETS = 4096,
};

typedef struct Entry {
        struct Entry *next;
        struct MHD_Response *made; /* an entry has this, a script, or after a failure neither */
        size_t length;
        Script script;
        char key[]; /* the path, a NUL, and Accept-Encoding */
} Entry;

static void memo_expired(Timer *timer);

static struct {
        Entry **buckets; /* NULL while it is empty */
        size_t bytes;
        Timer expiry;
        Usec window_start;
        unsigned in_window;
        bool busy;
} memo = { .expiry.expired = memo_expired };

void memo_forget(void) {
        for (size_t i = 0; memo.buckets && i < BUCKETS; i++)
                while (memo.buckets[i]) {
                        Entry *entry = memo.buckets[i];
                        memo.buckets[i] = entry->next;
                        if (entry->made)
                                MHD_destroy_response(entry->made);
                        script_release(&entry->script);
                        free(entry);
                }
        free((void *) TAKE(memo.buckets));
        memo.bytes = 0;
        timer_stop(&memo.expiry);
}

static void memo_expired(Timer *timer) {
        memo_forget();
}

static bool request_is_plain(const Request *request) {
        return request->is_get && !request->conditional && request->length == 0 && !request->wants_upgrade;
}

static const char *coding_of(const Request *request) {
        return request->accept_encoding ? request->accept_encoding : "";
}

/* FNV-1a. A client can make a chain long, but BYTES_MAX bounds it and it lasts for a second. */
static Entry **bucket_of(const Request *request) {
        uint32_t hash = 2166136261U;
        for (const char *byte = request->path; *byte; byte++)
                hash = (hash ^ (unsigned char) *byte) * 16777619U;
        return &memo.buckets[(hash ^ (hash >> 16)) % BUCKETS];
}

static Entry *memo_find(const Request *request) {
        Entry *entry = memo.buckets ? *bucket_of(request) : NULL;
        while (entry &&
               !(streq(entry->key, request->path) && streq(fields_after(entry->key), coding_of(request))))
                entry = entry->next;
        return entry;
}

static void memo_count_request(void) {
        Usec age = loop_now() - memo.window_start;
        if (age >= WINDOW) {
                memo.busy = age < 2 * WINDOW && memo.in_window > BUSY_ABOVE;
                memo.window_start = loop_now();
                memo.in_window = 0;
        }
        memo.busy |= ++memo.in_window > BUSY_ABOVE;
}

bool memo_repeat(Connection *connection) {
        Exchange *exchange = &connection->exchange;
        if (!request_is_plain(&exchange->request) || server_is_leaving())
                return false;
        memo_count_request();
        Entry *entry = memo.busy ? memo_find(&exchange->request) : NULL;
        if (!entry || !entry->made)
                return false;
        exchange->response.status = 200;
        connection->progress.routed = true;
        connection->progress.sent = entry->length;
        return deliver_made(connection, entry->made) == MHD_YES;
}

static struct MHD_Response *make_copy(const Response *response) {
        struct MHD_Response *made = MHD_create_response_from_buffer(
                buffer_size(&response->bytes), (void *) buffer_data(&response->bytes), MHD_RESPMEM_MUST_COPY);
        if (!made || (delivery_add_fields(made, &response->fields) &&
                      MHD_add_response_header(made, "Date", date_format(time(NULL)).text) == MHD_YES))
                return made;
        MHD_destroy_response(made);
        return NULL;
}

bool memo_recall_script(const Request *request, Script *script) {
        const Entry *entry = memo.busy ? memo_find(request) : NULL;
        return entry && entry->script.filename && access(entry->script.filename, F_OK) == 0 &&
               script_copy(script, &entry->script) == 0;
}

/* Returns an empty entry for the request, or NULL if it is not to be remembered. */
static Entry *memo_add(const Exchange *exchange, size_t bytes) {
        const Request *request = &exchange->request;
        if (!memo.busy || memo.bytes >= BYTES_MAX || !request_is_plain(request) || server_is_leaving() ||
            exchange->config != server.generation->config || memo_find(request))
                return NULL;
        if (!memo.buckets) {
                memo.buckets = (Entry **) calloc(BUCKETS, sizeof(Entry *));
                timer_start(&memo.expiry, LIFETIME);
        }

        size_t path_size = strlen(request->path) + 1;
        size_t coding_size = strlen(coding_of(request)) + 1;
        Entry *entry = memo.buckets ? malloc(sizeof(Entry) + path_size + coding_size) : NULL;
        if (!entry)
                return NULL;
        Entry **bucket = bucket_of(request);
        *entry = (Entry){ .next = *bucket };
        memcpy(entry->key, request->path, path_size);
        memcpy(entry->key + path_size, coding_of(request), coding_size);
        *bucket = entry;
        memo.bytes += bytes + path_size + coding_size + ENTRY_OVERHEAD;
        return entry;
}

void memo_offer(const Exchange *exchange) {
        size_t length = buffer_size(&exchange->response.bytes);
        Entry *entry = memo_add(exchange, length);
        if (!entry)
                return;
        entry->made = make_copy(&exchange->response);
        entry->length = length;
}

void memo_offer_script(const Exchange *exchange, const Script *script) {
        Entry *entry = memo_add(exchange, 2 * strlen(script->filename) + strlen(script->path_info));
        if (entry)
                (void) script_copy(&entry->script, script);
}
