/* Tells a browser's request for a page from all others, and writes the waiting page. */
#include "routing/waiting-page.h"

#include "backend/route-response.h"
#include "proto/fields.h"
#include "proto/syntax.h"

#define REFRESH_SECONDS "1"
/* A proxy has 4 KiB for the whole head. */
#define REFRESH_ADDRESS_MAX 2048
#define FAILURE_RETRY_AFTER 30

/* The page takes nothing from anywhere. Without an icon of its own, the browser would ask the app for one. */
#define POLICY "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"

static const char page_head[] =
        "<!doctype html>\n"
        "<html lang=\"en\">\n"
        "<meta charset=\"utf-8\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
        "<meta name=\"color-scheme\" content=\"light dark\">\n"
        "<link rel=\"icon\" href=\"data:,\">\n"
        "<style>\n"
        "body { display: grid; place-content: center; min-height: 90vh; margin: 0 1.5rem;\n"
        "  font: 1rem/1.5 system-ui, sans-serif; text-align: center }\n"
        "h1 { margin: 0; font-size: 1.5rem; font-weight: 600; line-height: 1.25; overflow-wrap: anywhere }\n"
        "p { margin: .75rem 0 0 }\n"
        "progress { width: 12rem; margin-top: 1.5rem }\n"
        "</style>\n";

/* Libraries that fetch pages from a script add one of these. */
static bool request_is_from_script(const Request *request) {
        static const char *const marks[] = { "X-Requested-With", "HX-Request", "X-Turbo-Request-Id",
                                             "Turbo-Frame",      "X-Inertia",  "Turbolinks-Referrer" };
        for (size_t i = 0; i < ELEMENTS(marks); i++)
                if (request_field(request, marks[i]))
                        return true;
        return false;
}

static bool agent_is_robot(const char *agent) {
        return strcasestr(agent, "bot/") || strcasestr(agent, "crawler") || strcasestr(agent, "spider") ||
               strstr(agent, "+http");
}

/* Browsers send Sec-Fetch-Mode only over TLS and to localhost. Elsewhere the other fields have to tell. */
bool request_is_navigation(const Request *request) {
        const char *accept = request_field(request, "Accept");
        const char *agent = request_field(request, "User-Agent");
        if (!request->is_get || request->length != 0 || request->wants_upgrade || !accept ||
            !strcasestr(accept, "text/html") || (agent && agent_is_robot(agent)))
                return false;
        if (request_field(request, "Sec-Purpose") || request_field(request, "Purpose"))
                return false; /* a prefetch */

        const char *mode = request_field(request, "Sec-Fetch-Mode");
        const char *destination = request_field(request, "Sec-Fetch-Dest");
        if (destination && !field_has_token(destination, "document"))
                return false;
        if (mode)
                return field_has_token(mode, "navigate");
        if (agent && !after_prefix(agent, "Mozilla/"))
                return false;
        if (request_field(request, "Upgrade-Insecure-Requests"))
                return true;
        return after_prefix(accept, "text/html") && !request_is_from_script(request);
}

static void append_site_name(Buffer *page, const Exchange *exchange, const RouteConfig *route) {
        const char *name = exchange->request.host;
        uint16_t port = 0;
        size_t length = name ? host_split(name, &port) : 0;
        if (length == 0) {
                name = route->app->name;
                length = strlen(name);
        }
        for (size_t i = 0; i < length; i++)
                if (is_one_of(name[i], "<>&\"'"))
                        buffer_printf(page, "&#%d;", name[i]);
                else
                        buffer_append_char(page, name[i]);
}

static void write_page(Exchange *exchange, const RouteConfig *route, const char *news, const char *body) {
        Buffer *page = &exchange->response.bytes;
        buffer_clear(page);
        buffer_printf(page, "%s<title>", page_head);
        append_site_name(page, exchange, route);
        buffer_printf(page, " %s</title>\n<main role=\"status\">\n<h1>", news);
        append_site_name(page, exchange, route);
        buffer_printf(page, " %s</h1>\n%s</main>\n", news, body);
        response_set_field(&exchange->response, "Content-Type", "text/html; charset=utf-8");
}

/* Header= must not let a cache keep the page, so the route is applied here, and no more after that. */
static void finish_page(Exchange *exchange, const RouteConfig *route, const char *own_file) {
        Response *response = &exchange->response;
        const ErrorPage *error_page = error_pages_find(&route->error_pages, response->status);
        bool is_replaced = own_file && response_use_file(response, "WaitingPage", own_file);
        if (!is_replaced && error_page)
                is_replaced = response_use_file(response, "ErrorPage", error_page->file);

        route_fields_apply(route, &response->fields);
        exchange->route = NULL;
        response_set_field(response, "Cache-Control", "no-store");
        if (!is_replaced)
                response_set_field(response, "Content-Security-Policy", POLICY);
}

/* In a field, so that any page goes on. Without an address, a browser that is at a #fragment would only
 * scroll. The address is relative, as a proxy may have cut a prefix off. */
static void add_refresh(Exchange *exchange) {
        const char *target = exchange->request.origin_form;
        const char *last_slash = memrchr(target, '/', strcspn(target, "?"));
        CLEANUP(buffer_release) Buffer value = { 0 };
        buffer_append_text(&value, REFRESH_SECONDS);
        if (last_slash && strlen(last_slash) <= REFRESH_ADDRESS_MAX)
                buffer_printf(&value, "; url=.%s", last_slash);
        response_set_field(&exchange->response, "Refresh", buffer_data(&value));
}

/* The script only saves the #fragment, which no server is told. */
void waiting_page_answer(Exchange *exchange, const RouteConfig *route) {
        exchange_answer_unavailable(exchange, 1, NULL);
        write_page(exchange, route, "is starting",
                   "<p>It was asleep. This page will go on by itself in a moment.</p>\n"
                   "<progress aria-label=\"Starting\"></progress>\n"
                   "<script>if (location.hash) setTimeout(() => location.reload(), 500)</script>\n");
        finish_page(exchange, route, route->waiting_page);
        add_refresh(exchange);
}

void waiting_page_answer_failure(Exchange *exchange, const RouteConfig *route) {
        exchange_answer_unavailable(exchange, FAILURE_RETRY_AFTER, NULL);
        write_page(exchange, route, "has failed to start",
                   "<p>If the site is yours, its log says why.</p>\n<p><a href=\"\">Try again</a></p>\n");
        finish_page(exchange, route, NULL);
}
