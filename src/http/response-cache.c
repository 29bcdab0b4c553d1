/* A hash table of finished responses, thrown away whole before it is a second old. */
#include "http/response-cache.h"

#include <microhttpd.h>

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
        struct MHD_Response *made;
        size_t length;
        char key[]; /* the path, a NUL, and Accept-Encoding */
} Entry;

static void cache_expired(Timer *timer);

static struct {
        Entry **buckets; /* NULL while it is empty */
        size_t bytes;
        Timer expiry;
        Usec window_start;
        unsigned in_window;
        bool busy;
} cache = { .expiry.expired = cache_expired };

void response_cache_clear(void) {
        for (size_t i = 0; cache.buckets && i < BUCKETS; i++)
                while (cache.buckets[i]) {
                        Entry *entry = cache.buckets[i];
                        cache.buckets[i] = entry->next;
                        MHD_destroy_response(entry->made);
                        free(entry);
                }
        free((void *) TAKE(cache.buckets));
        cache.bytes = 0;
        timer_stop(&cache.expiry);
}

static void cache_expired(Timer *timer) {
        response_cache_clear();
}

static bool request_is_plain(const Request *request) {
        return request->is_get && !request->conditional && request->length == 0 && !request->wants_upgrade;
}

static const char *coding_of(const Request *request) {
        return request->accept_encoding ? request->accept_encoding : "";
}

/* A client can make a chain long, but BYTES_MAX bounds it and it lasts for a second. */
static Entry **bucket_of(const Request *request) {
        return &cache.buckets[text_hash(request->path) % BUCKETS];
}

static Entry *cache_find(const Request *request) {
        Entry *entry = cache.buckets ? *bucket_of(request) : NULL;
        while (entry &&
               !(streq(entry->key, request->path) && streq(fields_after(entry->key), coding_of(request))))
                entry = entry->next;
        return entry;
}

static void cache_count_request(void) {
        Usec age = loop_now() - cache.window_start;
        if (age >= WINDOW) {
                cache.busy = age < 2 * WINDOW && cache.in_window > BUSY_ABOVE;
                cache.window_start = loop_now();
                cache.in_window = 0;
        }
        cache.busy |= ++cache.in_window > BUSY_ABOVE;
}

struct MHD_Response *response_cache_find(const Request *request, size_t *length) {
        if (!request_is_plain(request))
                return NULL;
        cache_count_request();
        Entry *entry = cache.busy ? cache_find(request) : NULL;
        if (!entry)
                return NULL;
        *length = entry->length;
        return entry->made;
}

bool response_cache_wants(const Request *request) {
        return cache.busy && cache.bytes < BYTES_MAX && request_is_plain(request) && !cache_find(request);
}

void response_cache_add(const Request *request, struct MHD_Response *made, size_t length) {
        if (!cache.buckets) {
                cache.buckets = (Entry **) calloc(BUCKETS, sizeof(Entry *));
                timer_start(&cache.expiry, LIFETIME);
        }

        size_t path_size = strlen(request->path) + 1;
        size_t coding_size = strlen(coding_of(request)) + 1;
        Entry *entry = cache.buckets ? malloc(sizeof(Entry) + path_size + coding_size) : NULL;
        if (!entry) {
                MHD_destroy_response(made);
                return;
        }
        Entry **bucket = bucket_of(request);
        *entry = (Entry){ .next = *bucket, .made = made, .length = length };
        memcpy(entry->key, request->path, path_size);
        memcpy(entry->key + path_size, coding_of(request), coding_size);
        *bucket = entry;
        cache.bytes += length + path_size + coding_size + ENTRY_OVERHEAD;
}
