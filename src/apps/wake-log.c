/* Writes who has woken an app, and when the apps are awake. */
#include "apps/wake-log.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/value.h"

const char *const wake_kind_names[] = { "cold", "nap", "server" };
const char *const activity_names[] = { "asleep", "napping", "awake" };

struct WakeEntry {
        WakeKind kind;
        Usec since;
        bool wants_page;
        ClientAddress client;
        Buffer app, method, path, agent;
};

/* An app's output must not crowd these entries out of the journal. */
static int record_level(void) {
        return log_is_flooded() ? LOG_WARNING : LOG_INFO;
}

/* The log writes \xNN for a byte that it cannot print, so a client's own "\x" must not look the same. */
static void append_reversibly(Buffer *out, const char *data, size_t size) {
        for (size_t i = 0; i < size; i++)
                if (data[i] == '\\' && i + 1 < size && data[i + 1] == 'x')
                        buffer_append_text(out, "\\x5c");
                else
                        buffer_append_char(out, data[i]);
}

void wake_log_decode(const char *data, size_t size, Buffer *out) {
        for (size_t i = 0; i < size; i++) {
                bool is_escape = size - i >= 4 && data[i] == '\\' && data[i + 1] == 'x' &&
                                 hex_value(data[i + 2]) >= 0 && hex_value(data[i + 3]) >= 0;
                int byte = is_escape ? hex_value(data[i + 2]) * 16 + hex_value(data[i + 3]) : data[i];
                if (byte != 0)
                        buffer_append_char(out, (char) byte);
                i += is_escape ? 3 : 0;
        }
}

WakeEntry *wake_log_begin(WakeKind kind, const char *app, const Request *request, const Peer *peer,
                          Usec since) {
        WakeEntry *entry = malloc(sizeof(WakeEntry));
        if (!entry)
                return NULL;
        const char *accept = request_field(request, "Accept");
        *entry = (WakeEntry){ kind, since, accept && strcasestr(accept, "text/html"),
                              .client = peer_client_address(peer, request) };

        CLEANUP(buffer_release) Buffer agent = { 0 };
        request_append_agent(request, &agent);
        const char *path = request->origin_form;
        buffer_append_text(&entry->app, app ? app : "");
        buffer_append_text(&entry->method, request->method);
        append_reversibly(&entry->path, path, MIN(strcspn(path, "?"), WAKE_PATH_MAX));
        append_reversibly(&entry->agent, buffer_data(&agent), MIN(buffer_size(&agent), WAKE_AGENT_MAX));
        return entry;
}

static void wake_entry_describe(const WakeEntry *entry, Usec took, bool answered, Buffer *out) {
        buffer_printf(out, "%s%s woken%s by %s %s from %s (%s); %s after %.1fms",
                      entry->kind == WAKE_SERVER ? "server" : "app ", buffer_data(&entry->app),
                      entry->kind == WAKE_NAP ? " from a nap" : "", buffer_data(&entry->method),
                      buffer_data(&entry->path), entry->client.text,
                      buffer_size(&entry->agent) > 0 ? buffer_data(&entry->agent) : "no agent",
                      answered ? "ready" : "still no answer", (double) took / MSEC);
}

void wake_log_end(WakeEntry *entry, bool answered) {
        if (!entry)
                return;
        Usec took = clock_now(CLOCK_MONOTONIC) - entry->since;
        CLEANUP(buffer_release) Buffer message = { 0 }, duration = { 0 };
        wake_entry_describe(entry, took, answered, &message);
        buffer_append_number(&duration, took);
        const LogField fields[] = {
                { "MESSAGE_ID", WAKE_MESSAGE_ID },
                { "LULL_RECORD", WAKE_LOG_VERSION },
                { "LULL_APP", buffer_size(&entry->app) > 0 ? buffer_data(&entry->app) : NULL },
                { "LULL_WAKE", wake_kind_names[entry->kind] },
                { "LULL_WAKE_USEC", buffer_data(&duration) },
                { "LULL_WAKE_ANSWERED", answered ? "yes" : "no" },
                { "HTTP_CLIENT", entry->client.text },
                { "HTTP_METHOD", buffer_data(&entry->method) },
                { "HTTP_PATH", buffer_data(&entry->path) },
                { "HTTP_USER_AGENT", buffer_data(&entry->agent) },
                { "HTTP_WANTS_PAGE", entry->wants_page ? "yes" : "no" },
        };
        log_entry(record_level(), NULL, buffer_data(&message), fields, ELEMENTS(fields));

        buffer_release(&entry->app);
        buffer_release(&entry->method);
        buffer_release(&entry->path);
        buffer_release(&entry->agent);
        free(entry);
}

void wake_log_activity(Activity activity) {
        static const char *const messages[] = { "now asleep", "now napping", "now awake" };
        static Activity logged = ACTIVITY_ASLEEP;
        if (activity == logged || !log_goes_to_journal())
                return;
        logged = activity;
        const LogField fields[] = {
                { "MESSAGE_ID", ACTIVITY_MESSAGE_ID },
                { "LULL_RECORD", WAKE_LOG_VERSION },
                { "LULL_ACTIVITY", activity_names[activity] },
        };
        log_entry(record_level(), NULL, messages[activity], fields, ELEMENTS(fields));
}

void wake_log_early_rest(const char *app, bool naps, Usec idle) {
        CLEANUP(buffer_release) Buffer message = { 0 };
        buffer_printf(&message, "app %s %s early: memory is short, and it has been idle for %s", app,
                      naps ? "naps" : "sleeps", format_span(idle / SECOND * SECOND).text);
        const LogField fields[] = {
                { "MESSAGE_ID", EARLY_REST_MESSAGE_ID },
                { "LULL_RECORD", WAKE_LOG_VERSION },
                { "LULL_APP", app },
        };
        log_entry(record_level(), NULL, buffer_data(&message), fields, ELEMENTS(fields));
}
