/* A hash table of outcomes of files_search(), each with the trail that tells whether it still holds.
 *
 * The trail is checked at every use, so whoever edits a file sees the change at once. Only a file that has
 * passed several checks is trusted for a moment after each. A script never is, as it would fail if it were
 * gone. */
#include "backend/lookups.h"

#include <malloc.h>

#define TRUST (900 * MSEC)
#define LIFETIME (60 * SECOND) /* of the whole table */
#define BYTES_MAX (32 * MIB)
#define STOCK_OVERHEAD KIB /* mostly its prepared form */

enum {
        PASSES_FOR_TRUST = 8,
        BUCKETS = 16384,
        CHAIN_MAX = 8, /* a client can choose paths that collide */
};

/* What a request's Accept-Encoding comes to. */
typedef struct Preference {
        size_t accepted;
        const Coding *ranked[CODINGS];
} Preference;

typedef struct Lookup {
        struct Lookup *next;
        const RouteConfig *route;
        Stock *stock; /* of a small file, from its second use on */
        Usec checked_at;
        unsigned passes;
        FilesOutcome outcome;
        FileFacts facts;
        Preference preference; /* if facts.varies */
        size_t size, marks_size;
        char *marks;
        char *strings; /* Findings.file, or those of a Script, each with its NUL */
        char path[];   /* the request's; then the marks and the strings */
} Lookup;

static void lookups_expired(Timer *timer);

/* Apart from the rest, so that only the pages in use take memory. */
static Lookup *buckets[BUCKETS];

static struct {
        size_t bytes;
        Timer expiry;
        Usec changed_at; /* when a check last failed: files tend to change together */
} lookups = { .expiry.expired = lookups_expired };

static void lookup_remove(Lookup **place) {
        Lookup *lookup = *place;
        *place = lookup->next;
        lookups.bytes -= lookup->size;
        stock_unref(lookup->stock);
        free(lookup);
}

void lookups_forget(void) {
        for (size_t i = 0; lookups.bytes > 0 && i < BUCKETS; i++)
                while (buckets[i])
                        lookup_remove(&buckets[i]);
        timer_stop(&lookups.expiry);
}

static void lookups_expired(Timer *timer) {
        lookups_forget();
        (void) malloc_trim(0);
}

static Preference preference_of(const Request *request) {
        Preference preference;
        preference.accepted = codings_rank(request->accept_encoding, preference.ranked);
        return preference;
}

static bool lookup_matches(const Lookup *lookup, const RouteConfig *route, const Request *request) {
        if (lookup->route != route || !streq(lookup->path, request->path))
                return false;
        if (!lookup->facts.varies)
                return true;
        Preference preference = preference_of(request);
        return memcmp(&preference, &lookup->preference, sizeof(preference)) == 0;
}

/* Returns where the request's lookup is or belongs, or NULL if there is no room for it. */
static Lookup **lookups_place(const RouteConfig *route, const Request *request) {
        Lookup **place = &buckets[text_hash(request->path) % BUCKETS];
        for (unsigned depth = 0; depth < CHAIN_MAX; depth++, place = &(*place)->next)
                if (!*place || lookup_matches(*place, route, request))
                        return place;
        return NULL;
}

static bool lookup_holds(Lookup *lookup) {
        if (lookup->passes == PASSES_FOR_TRUST && lookup->checked_at > lookups.changed_at &&
            loop_now() - lookup->checked_at < TRUST)
                return true;
        if (!trail_holds(lookup->marks, lookup->marks_size)) {
                lookups.changed_at = loop_now();
                return false;
        }
        lookup->checked_at = loop_now();
        if (lookup->outcome != FILES_SCRIPT && lookup->passes < PASSES_FOR_TRUST)
                lookup->passes++;
        return true;
}

static int lookup_give_script(const Lookup *lookup, Script *script) {
        const char *filename = fields_after(lookup->strings);
        const char *name = fields_after(filename);
        Script copy = {
                .root = strdup(lookup->strings),
                .filename = strdup(filename),
                .name = strdup(name),
                .path_info = strdup(fields_after(name)),
        };
        int r = script_adopt(script, copy);
        return r < 0 ? r : FILES_SCRIPT;
}

/* Files in /proc and /sys change without a trace, and are known by their wrong sizes. */
static void lookup_take_stock(Lookup *lookup, const Response *response) {
        size_t size = buffer_size(&response->bytes);
        size_t cost = size + buffer_size(&response->fields) + STOCK_OVERHEAD;
        if (lookup->stock || response->status != 200 || size == 0 ||
            size != lookup->facts.representation.size || lookups.bytes + cost > BYTES_MAX)
                return;
        lookup->stock = stock_new(&response->fields, &response->bytes);
        lookup->size += cost;
        lookups.bytes += cost;
}

static int lookup_give_file(Lookup *lookup, Exchange *exchange) {
        const Request *request = &exchange->request;
        Response *response = &exchange->response;
        if (lookup->stock && !request->conditional && request->length == 0) {
                response->status = 200;
                response->stock = stock_ref(lookup->stock);
                return FILES_ANSWERED;
        }

        Range range;
        CLEANUP(node_close) Node file = NODE_CLOSED;
        int r = 0;
        if (file_response_begin(exchange, lookup->route, &lookup->facts, &range)) {
                r = files_reopen(request, lookup->route, lookup->strings, &lookup->facts, &file);
                if (r >= 0)
                        r = file_response_attach(response, &file, range);
        }
        if (r < 0 || buffer_error(&response->fields) < 0)
                return -ESTALE;
        lookup_take_stock(lookup, response);
        return FILES_ANSWERED;
}

static int lookup_repeat(Lookup *lookup, Exchange *exchange, Script *script) {
        if (!lookup_holds(lookup))
                return -ESTALE;
        if (lookup->outcome == FILES_ANSWERED)
                return lookup_give_file(lookup, exchange);
        return lookup->outcome == FILES_SCRIPT ? lookup_give_script(lookup, script) : FILES_PASS;
}

static void lookup_insert(Lookup **place, const RouteConfig *route, const Request *request,
                          FilesOutcome outcome, const Findings *findings, const Buffer *strings) {
        const Buffer *marks = &findings->trail.marks;
        size_t path_size = strlen(request->path) + 1;
        size_t size = sizeof(Lookup) + path_size + buffer_size(marks) + buffer_size(strings) + 1;
        Lookup *lookup =
                buffer_error(strings) == 0 && lookups.bytes + size <= BYTES_MAX ? malloc(size) : NULL;
        if (!lookup)
                return;
        *lookup = (Lookup){
                .next = *place,
                .route = route,
                .outcome = outcome,
                .facts = findings->facts,
                .preference = preference_of(request),
                .size = size,
                .marks_size = buffer_size(marks),
        };
        lookup->marks = mempcpy(lookup->path, request->path, path_size);
        lookup->strings = mempcpy(lookup->marks, buffer_data(marks), buffer_size(marks));
        memcpy(lookup->strings, buffer_data(strings), buffer_size(strings) + 1);
        lookups.bytes += size;
        *place = lookup;
        if (timer_remaining(&lookups.expiry) == FOREVER)
                timer_start(&lookups.expiry, LIFETIME);
}

static int lookups_search(Lookup **place, Exchange *exchange, const RouteConfig *route, Script *script) {
        CLEANUP(findings_release) Findings findings = { 0 };
        int r = files_search(exchange, route, script, &findings);
        if (r < 0 || findings.trail.spoilt || (r == FILES_ANSWERED && buffer_size(&findings.file) == 0))
                return r;

        CLEANUP(buffer_release) Buffer names = { 0 };
        if (r == FILES_SCRIPT) {
                fields_add(&names, script->root, script->filename);
                fields_add(&names, script->name, script->path_info);
        }
        lookup_insert(place, route, &exchange->request, r, &findings,
                      r == FILES_SCRIPT ? &names : &findings.file);
        return r;
}

int lookups_serve(Exchange *exchange, const RouteConfig *route, Script *script) {
        const Request *request = &exchange->request;
        Lookup **place = files_are_skipped(request, route) ? NULL : lookups_place(route, request);
        if (!place ||
            (*place && (*place)->outcome == FILES_ANSWERED && !request->is_get && !request->is_head))
                return files_serve(exchange, route, script);

        if (*place) {
                int r = lookup_repeat(*place, exchange, script);
                if (r != -ESTALE)
                        return r;
                exchange_forget_response(exchange);
                lookup_remove(place);
        }
        return lookups_search(place, exchange, route, script);
}
