/* Health as JSON, metrics for Prometheus, and status for the control socket. */
#include "server/report.h"

#include <inttypes.h>

#include "base/json.h"
#include "http/http.h"
#include "routing/router.h"
#include "server/driver.h"
#include "server/live.h"
#include "server/pause.h"
#include "server/standstill.h"
#include "server/state.h"

_Static_assert(CONFIG_APPS_MAX <= STATUS_APPS_MAX, "a status holds every app");

static size_t collect_apps(AppStatus apps[CONFIG_APPS_MAX]) {
        size_t count = server.generation->config->n_apps;
        for (size_t i = 0; i < count; i++)
                app_get_status(server.generation->apps[i], &apps[i]);
        return count;
}

static void begin_report(Response *response, int status, const char *type) {
        response->status = status;
        fields_add(&response->fields, "Content-Type", type);
        fields_add(&response->fields, "Cache-Control", "no-store");
}

/* States only. A reason may quote secrets, and a tunnel can make any visitor look local. */
void report_health(Exchange *exchange) {
        AppStatus apps[CONFIG_APPS_MAX];
        size_t count = collect_apps(apps);
        bool failed = false;
        for (size_t i = 0; i < count; i++)
                failed |= !app_is_healthy(server.generation->apps[i]);

        begin_report(&exchange->response, failed ? 503 : 200, "application/json");
        Json json = { .out = &exchange->response.bytes };
        json_begin_object(&json, NULL);
        json_string(&json, "status", failed ? "failed" : "ok");
        if (driver_degraded())
                json_string(&json, "degraded", "the last good release serves; lull status tells why");
        json_begin_array(&json, "apps");
        for (size_t i = 0; i < count; i++) {
                json_begin_object(&json, NULL);
                json_string(&json, "name", apps[i].name);
                bool healthy = app_is_healthy(server.generation->apps[i]);
                bool given_up = healthy && streq(apps[i].state, "failed");
                json_string(&json, "state", given_up ? "asleep" : apps[i].state);
                json_end_object(&json);
        }
        json_end_array(&json);
        json_end_object(&json);
        buffer_append_char(json.out, '\n');
}

static void describe_metric(Buffer *out, const char *name, const char *help) {
        const char *type = strstr(name, "_total") ? "counter" : "gauge";
        buffer_printf(out, "# HELP lull_%s %s\n# TYPE lull_%s %s\n", name, help, name, type);
}

static void add_metric(Buffer *out, const char *name, const char *help, uint64_t value) {
        describe_metric(out, name, help);
        buffer_printf(out, "lull_%s %" PRIu64 "\n", name, value);
}

/* An app's name needs no escaping: the config allows no quote, backslash or line break in it. */
static void add_app_metrics(Buffer *out) {
        static const struct {
                const char *name, *help;
                size_t offset;
        } metrics[] = {
                { "app_instances", "Processes that lull has started and that run.",
                  offsetof(AppStatus, instances) },
                { "app_active_requests", "Requests that the app is working on.",
                  offsetof(AppStatus, active) },
                { "app_queued_requests", "Requests that wait for the app.", offsetof(AppStatus, queued) },
                { "app_requests_total", "Requests for the app.", offsetof(AppStatus, requests) },
                { "app_starts_total", "Starts of the app.", offsetof(AppStatus, starts) },
                { "app_failures_total", "Crashes and failed starts.", offsetof(AppStatus, failures) },
                { "app_napping", "1 while the app naps.", offsetof(AppStatus, napping) },
                { "app_naps_total", "Naps that the app has begun.", offsetof(AppStatus, naps) },
                { "app_swap_written_bytes_total", "The most that its naps can have written to swap.",
                  offsetof(AppStatus, swap_written) },
        };
        AppStatus apps[CONFIG_APPS_MAX];
        size_t count = collect_apps(apps);
        for (size_t m = 0; m < ELEMENTS(metrics) && count > 0; m++) {
                describe_metric(out, metrics[m].name, metrics[m].help);
                for (size_t i = 0; i < count; i++) {
                        uint64_t value = 0;
                        memcpy(&value, (const char *) &apps[i] + metrics[m].offset, sizeof(value));
                        buffer_printf(out, "lull_%s{app=\"%s\"} %" PRIu64 "\n", metrics[m].name, apps[i].name,
                                      value);
                }
        }
}

void report_metrics(Exchange *exchange) {
        begin_report(&exchange->response, 200, "text/plain; version=0.0.4; charset=utf-8");
        const RouterCounters *counters = router_counters();
        Buffer *out = &exchange->response.bytes;
        add_metric(out, "requests_total", "Requests, other than for health and metrics.", counters->requests);
        describe_metric(out, "responses_total", "Finished requests, by the class of their status.");
        for (size_t i = 1; i < STATUS_CLASSES; i++)
                buffer_printf(out, "lull_responses_total{class=\"%zuxx\"} %" PRIu64 "\n", i,
                              counters->responses[i]);
        add_metric(out, "abandoned_requests_total", "Requests that ended without a status.",
                   counters->responses[0]);
        add_metric(out, "connections", "Open client connections.", http_count_connections());
        add_metric(out, "connections_total", "Accepted client connections.", http_count_accepted());
        add_metric(out, "generation", "1 at the start, and 1 more after each reload.",
                   server.generation->number);
        add_metric(out, "reload_failures_total", "Reloads that kept the old generation.",
                   server.failed_reloads);
        add_metric(out, "uptime_seconds", "Time since this process started.",
                   (loop_now() - server.started_at) / SECOND);
        add_app_metrics(out);
}

static const char *state_name(void) {
        if (server.broken)
                return "failed";
        if (stage_is_stopping(server.stage))
                return "draining";
        return pause_holds_apps() || standstill_holds_apps() ? "paused" : "serving";
}

void report_status(Buffer *text) {
        const RouterCounters *counters = router_counters();
        AppStatus apps[CONFIG_APPS_MAX];
        Status status = {
                .state = state_name(),
                .awake_because = driver_awake_because(),
                .last_error = server.last_error,
                .degraded = driver_degraded(),
                .release = live_release()->folder,
                .previous_release = live_release()->previous,
                .release_link = server_settings()->release_link,
                .pid = getpid(),
                .generation = server.generation->number,
                .requests = counters->requests,
                .monitor_requests = counters->monitor_requests,
                .connections = http_count_connections(),
                .uptime = loop_now() - server.started_at,
                .last_request = counters->last_request ? loop_now() - counters->last_request : FOREVER,
                .sleeps_in = driver_sleeps_in(),
                .apps = apps,
                .n_apps = collect_apps(apps),
        };
        status_pack(&status, text);
}
