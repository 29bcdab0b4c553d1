/* Applies ErrorPage= and Header= to a response. */
#include "backend/route-response.h"

#include "backend/warn-once.h"
#include "base/filesystem.h"
#include "proto/mime.h"

/* To replace Set-Cookie would end the app's sessions, and without the response's own Vary a cache would give
 * it to the wrong clients. */
static bool field_is_replaced(const char *name, const Buffer *replacements) {
        const char *value = fields_get(replacements, name);
        return value && (!*value || (!strcaseeq(name, "Set-Cookie") && !strcaseeq(name, "Vary")));
}

/* An empty value only removes its field. */
static void fields_replace(Buffer *fields, const Buffer *replacements) {
        if (buffer_error(fields) < 0)
                return;
        Buffer result = { .failed = replacements->failed };
        FIELDS_FOREACH (name, value, fields)
                if (!result.failed && !field_is_replaced(name, replacements))
                        fields_add(&result, name, value);
        if (!result.failed)
                FIELDS_FOREACH (name, value, replacements)
                        if (*value)
                                fields_add(&result, name, value);
        buffer_release(fields);
        *fields = result;
}

static void use_error_page(Response *response, const ErrorPage *page) {
        Buffer body = { 0 };
        Error error;
        if (file_read(page->file, ERROR_PAGE_MAX, &body, &error) < 0) {
                warn_once("ErrorPage=%d is not used: %s", page->status, error.text);
                buffer_release(&body);
                return;
        }
        buffer_release(&response->bytes);
        response->bytes = body;

        CLEANUP(buffer_release) Buffer type = { 0 };
        fields_add(&type, "Content-Type", mime_type(page->file));
        fields_replace(&response->fields, &type);
}

void route_fields_apply(const RouteConfig *route, Buffer *fields) {
        if (buffer_size(&route->headers) > 0)
                fields_replace(fields, &route->headers);
}

void route_response_apply(Exchange *exchange) {
        const RouteConfig *route = exchange->route;
        Response *response = &exchange->response;
        if (!route)
                return;
        const ErrorPage *page =
                response->is_own ? error_pages_find(&route->error_pages, response->status) : NULL;
        if (page)
                use_error_page(response, page);
        route_fields_apply(route, &response->fields);
}
