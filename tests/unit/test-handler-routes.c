/* Which of a program's routes a request reaches, and with which parameters. */
#include <stdio.h>

#include "api/routes.h"
#include "proto/fields.h"
#include "unit.h"

static const char *const routes[][2] = {
        { "GET", "/" },
        { "GET", "/notes" },
        { "POST", "/notes" },
        { "GET", "/notes/" },
        { "GET", "/notes/new" },
        { "GET", "/notes/{id}" },
        { "DELETE", "/notes/{key}" },
        { "GET", "/notes/{id}/tags/{tag}" },
        { "PUT", "/{kind}/new/owner" },
        { "GET", "/files/*" },
        { "HEAD", "/files/*" },
        { "GET", "/files/{name}/size" },
        { NULL, "/any" },
        { "PUT", "/any" },
};

static RouteTree tree;

static void plant(void) {
        for (size_t i = 0; i < ELEMENTS(routes); i++)
                ck_assert_int_eq(route_tree_add(&tree, routes[i][0], routes[i][1], (Action){ 0 }), 0);
}

static void fell(void) {
        route_tree_release(&tree);
}

static const char *const lookups[][3] = {
        { "GET", "/", "GET /" },
        { "POST", "/notes", "POST /notes" },
        { "GET", "/notes/", "GET /notes/" },
        { "GET", "/notes/new", "GET /notes/new" },
        { "GET", "/notes/ne", "GET /notes/{id} id=ne" },
        { "GET", "/notes/newer", "GET /notes/{id} id=newer" },
        { "GET", "/notes/*", "GET /notes/{id} id=*" },
        { "HEAD", "/notes/7", "GET /notes/{id} id=7" },
        { "DELETE", "/notes/new", "DELETE /notes/{key} key=new" },
        { "GET", "/notes/new/tags/a b", "GET /notes/{id}/tags/{tag} id=new tag=a b" },
        { "PUT", "/notes/new/owner", "PUT /{kind}/new/owner kind=notes" },
        { "GET", "/files/", "GET /files/* *=" },
        { "GET", "/files/a/b/", "GET /files/* *=a/b/" },
        { "HEAD", "/files/a", "HEAD /files/* *=a" },
        { "GET", "/files/a/size", "GET /files/{name}/size name=a" },
        { "PATCH", "/any", "any /any" },
        { "PUT", "/any", "PUT /any" },
        { "PUT", "/notes", "allow GET, HEAD, POST" },
        { "get", "/notes", "allow GET, HEAD, POST" },
        { "PUT", "/notes/new", "allow GET, HEAD, DELETE" },
        { "DELETE", "/notes/", "allow GET, HEAD" },
        { "GET", "/files", "allow " },
        { "GET", "/Notes", "allow " },
        { "GET", "/notes/7/", "allow " },
        { "OPTIONS", "*", "allow " },
};

START_TEST(the_most_specific_route_for_the_method_wins) {
        const char *path = lookups[_i][1];
        const HandlerRoute *route = route_tree_find(&tree, lookups[_i][0], path);
        CLEANUP(buffer_release) Buffer outcome = { 0 };
        CLEANUP(buffer_release) Buffer found = { 0 };
        if (route) {
                buffer_printf(&outcome, "%s %s", route->method ? route->method : "any", route->pattern);
                route_capture(route, path, &found);
                FIELDS_FOREACH (name, value, &found)
                        buffer_printf(&outcome, " %s=%s", name, value);
        } else {
                route_tree_list_methods(&tree, path, &found);
                buffer_printf(&outcome, "allow %s", buffer_data(&found));
        }
        ck_assert_str_eq(buffer_data(&outcome), lookups[_i][2]);
}
END_TEST

static const char *const malformed[][2] = {
        { "", "/a" },      { "GET POST", "/a" }, { "*", "/a" },         { "GET", "" },
        { "GET", "a" },    { "GET", "//a" },     { "GET", "/*/a" },     { "GET", "/a*" },
        { "GET", "/{}" },  { "GET", "/{a" },     { "GET", "/{a}.txt" }, { "GET", "/{a}/{a}" },
        { "GET", "/a?b" }, { "GET", "/a/.." },   { "GET", "/./a" },     { "GET", "/{a b}" },
};

START_TEST(a_malformed_route_is_refused) {
        ck_assert_int_eq(route_tree_add(&tree, malformed[_i][0], malformed[_i][1], (Action){ 0 }), -EINVAL);
}
END_TEST

START_TEST(a_route_that_could_never_win_is_refused) {
        ck_assert_int_eq(route_tree_add(&tree, "GET", "/notes/{other}", (Action){ 0 }), -EEXIST);
        ck_assert_int_eq(route_tree_add(&tree, NULL, "/any", (Action){ 0 }), -EEXIST);
}
END_TEST

START_TEST(the_depth_is_limited) {
        CLEANUP(buffer_release) Buffer pattern = { 0 };
        for (int depth = 1; depth <= ROUTE_SEGMENTS_MAX + 1; depth++) {
                buffer_append_text(&pattern, "/deep");
                int r = route_tree_add(&tree, "GET", buffer_data(&pattern), (Action){ 0 });
                ck_assert_int_eq(r, depth <= ROUTE_SEGMENTS_MAX ? 0 : -EINVAL);
        }
}
END_TEST

START_TEST(each_of_many_routes_is_found) {
        enum {
                COUNT = 1000,
                STRIDE = 389
        };
        char path[32];
        for (int i = 0; i < COUNT; i++) {
                snprintf(path, sizeof(path), "/%d", i * STRIDE % COUNT);
                ck_assert_int_eq(route_tree_add(&tree, "GET", path, (Action){ 0 }), 0);
        }
        for (int i = 0; i < COUNT; i++) {
                snprintf(path, sizeof(path), "/%d", i);
                const HandlerRoute *route = route_tree_find(&tree, "GET", path);
                ck_assert_str_eq(route ? route->pattern : "none", path);
        }
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_checked_fixture(tests, plant, fell);
        tcase_add_loop_test(tests, the_most_specific_route_for_the_method_wins, 0, ELEMENTS(lookups));
        tcase_add_loop_test(tests, a_malformed_route_is_refused, 0, ELEMENTS(malformed));
        tcase_add_test(tests, a_route_that_could_never_win_is_refused);
        tcase_add_test(tests, the_depth_is_limited);
        tcase_add_test(tests, each_of_many_routes_is_found);
}
