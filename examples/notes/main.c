/* A JSON API for notes. It answers a write only after the commit, so what it has acknowledged is kept. */
#include <errno.h>
#include <locale.h>
#include <lull.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "feed.h"
#include "store.h"

#define JSON "application/json"
#define NOTE_WITH_ID "json_set(note, '$.id', id)"

enum {
        NOTE_SIZE_MAX = 64 * 1024,
        CODE_POINT_MAX = 0x10FFFF,
};

/* Every endpoint is one statement, which gives the JSON to answer with, or no row for a 404. */
typedef struct Endpoint {
        const char *method, *pattern;
        int status;
        const char *sql;
} Endpoint;

static Endpoint endpoints[] = {
        { "GET", "/notes", 200,
          "SELECT json_group_array(" NOTE_WITH_ID
          ") FROM (SELECT * FROM notes WHERE id > :id ORDER BY id LIMIT 100)" },
        { "POST", "/notes", 201, "INSERT INTO notes (note) VALUES (:note) RETURNING " NOTE_WITH_ID },
        { "GET", "/notes/{id}", 200, "SELECT " NOTE_WITH_ID " FROM notes WHERE id = :id" },
        { "PUT", "/notes/{id}", 200, "UPDATE notes SET note = :note WHERE id = :id RETURNING " NOTE_WITH_ID },
        { "DELETE", "/notes/{id}", 200, "DELETE FROM notes WHERE id = :id RETURNING " NOTE_WITH_ID },
};

static sqlite3 *database;

/* `problem` is one of this program's own sentences, and needs no escaping. */
static int refuse(lull_request *request, int status, const char *problem) {
        return lull_respondf(request, status, JSON, "{\"error\":\"%s\"}\n", problem);
}

/* SQLite takes any bytes for text, and one such note would spoil every list that it is in. */
static bool is_utf8(const char *text, size_t size) {
        mbstate_t state = { 0 };
        for (size_t length = 0; size > 0; text += length, size -= length) {
                wchar_t character;
                length = mbrtowc(&character, text, size, &state);
                if (length == 0 || length > size || character > CODE_POINT_MAX)
                        return false;
        }
        return true;
}

static sqlite3_int64 requested_id(lull_request *request) {
        const char *id = lull_request_param(request, "id");
        if (!id)
                id = lull_request_query(request, "after");
        return id ? store_parse_id(id) : 0;
}

static int serve(lull_request *request, void *userdata) {
        const Endpoint *endpoint = userdata;
        sqlite3_int64 id = requested_id(request);
        size_t size = 0;
        const char *note = lull_request_body(request, &size);
        if (id < 0)
                return refuse(request, 400, "an id is a number");
        if (size > NOTE_SIZE_MAX)
                return refuse(request, 413, "a note has at most 64 KiB");
        if (!is_utf8(note, size))
                return refuse(request, 400, "a note is UTF-8, without NUL");

        char *result = NULL;
        int code = store_run(database, endpoint->sql, id, note, &result);
        if (code == SQLITE_CONSTRAINT)
                return refuse(request, 400, "a note is a JSON object with a string named text");
        if (code != SQLITE_OK) {
                fprintf(stderr, "notes.db: %s\n", sqlite3_errstr(code));
                return -EIO;
        }
        if (!result)
                return refuse(request, 404, "there is no such note");

        if (strcmp(endpoint->method, "GET") != 0)
                feed_wake();
        int r = lull_respondf(request, endpoint->status, JSON, "%s\n", result);
        sqlite3_free(result);
        return r;
}

static int on_stop(lull_server *server, const char **reason, void *userdata) {
        feed_stop();
        sqlite3_close(database);
        return 0;
}

static int on_start(lull_server *server, const char **reason, void *userdata) {
        int code = store_open(&database);
        if (code != SQLITE_OK)
                *reason = sqlite3_errstr(code);
        int r = code == SQLITE_OK ? feed_start(server) : -EIO;
        if (r < 0)
                on_stop(server, reason, userdata);
        return r;
}

static int set_up(lull_server *server) {
        lull_server_set_hook(server, LULL_STAGE_START, on_start, NULL);
        lull_server_set_hook(server, LULL_STAGE_STOP, on_stop, NULL);

        int r = lull_server_route(server, "GET", "/events", feed_subscribe, NULL);
        for (size_t i = 0; r >= 0 && i < sizeof(endpoints) / sizeof(endpoints[0]); i++)
                r = lull_server_route_blocking(server, endpoints[i].method, endpoints[i].pattern, serve,
                                               &endpoints[i]);
        return r;
}

int main(int argc, char **argv) {
        if (!setlocale(LC_CTYPE, "C.UTF-8")) {
                fputs("notes: the locale C.UTF-8 is missing\n", stderr);
                return 1;
        }
        lull_server *server = NULL;
        int r = lull_server_new(&server);
        if (r >= 0)
                r = set_up(server);
        if (r < 0)
                fprintf(stderr, "notes: %s\n", strerror(-r));

        int status = r < 0 ? 1 : lull_server_main(server, argc, argv);
        lull_server_free(server);
        return status;
}
