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

void response_set_field(Response *response, const char *name, const char *value) {
        CLEANUP(buffer_release) Buffer field = { 0 };
        fields_add(&field, name, value);
        fields_replace(&response->fields, &field);
}

bool response_use_file(Response *response, const char *key, const char *file) {
        Buffer body = { 0 };
        Error error;
        if (file_read(file, ERROR_PAGE_MAX, &body, &error) < 0) {
                warn_once("%s= is not used for %d: %s", key, response->status, error.text);
                buffer_release(&body);
                return false;
        }
        buffer_release(&response->bytes);
        response->bytes = body;
        response_set_field(response, "Content-Type", mime_type(file));
        return true;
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
                (void) response_use_file(response, "ErrorPage", page->file);
        route_fields_apply(route, &response->fields);
}
