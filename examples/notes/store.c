/* Opens the database and runs statements in it. */
#include "store.h"

#include <stdlib.h>
#include <string.h>

enum {
        BUSY_MSEC = 10000,
        ID_DIGITS_MAX = 18,
};

/* With a write-ahead log, readers do not wait for writers, and two processes can overlap during a reload. */
static const char schema[] =
        "PRAGMA journal_mode = WAL;"
        "PRAGMA synchronous = FULL;"
        "BEGIN IMMEDIATE;"
        "CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY AUTOINCREMENT, note TEXT NOT NULL,"
        "  CHECK (CASE WHEN json_valid(note) THEN json_type(note, '$.text') IS 'text' ELSE 0 END));"
        "CREATE TABLE IF NOT EXISTS changes (id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT, data TEXT);"
        "CREATE TRIGGER IF NOT EXISTS created AFTER INSERT ON notes BEGIN"
        "  INSERT INTO changes VALUES (NULL, 'created', json_set(new.note, '$.id', new.id)); END;"
        "CREATE TRIGGER IF NOT EXISTS updated AFTER UPDATE ON notes BEGIN"
        "  INSERT INTO changes VALUES (NULL, 'updated', json_set(new.note, '$.id', new.id)); END;"
        "CREATE TRIGGER IF NOT EXISTS deleted AFTER DELETE ON notes BEGIN"
        "  INSERT INTO changes VALUES (NULL, 'deleted', json_object('id', old.id)); END;"
        "CREATE TRIGGER IF NOT EXISTS forget AFTER INSERT ON changes BEGIN"
        "  DELETE FROM changes WHERE id <= new.id - 10000; END;"
        "COMMIT;";

int store_open(sqlite3 **database) {
        const char *folder = getenv("STATE_DIRECTORY");
        char *path = sqlite3_mprintf("%s/notes.db", folder ? folder : ".");
        int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_FULLMUTEX;
        int code = path ? sqlite3_open_v2(path, database, flags, NULL) : SQLITE_NOMEM;
        sqlite3_free(path);
        if (code != SQLITE_OK)
                return code;
        sqlite3_busy_timeout(*database, BUSY_MSEC);
        return sqlite3_exec(*database, schema, NULL, NULL, NULL);
}

static int run_statement(sqlite3_stmt *statement, char **result) {
        int code = sqlite3_step(statement);
        if (code == SQLITE_ROW) {
                *result = sqlite3_mprintf("%s", sqlite3_column_text(statement, 0));
                /* A change commits in its last step, not when it gives its row. */
                code = *result ? sqlite3_step(statement) : SQLITE_NOMEM;
        }
        return code == SQLITE_DONE ? SQLITE_OK : code;
}

int store_run(sqlite3 *database, const char *sql, sqlite3_int64 id, const char *note, char **result) {
        /* Statements that overlap on one connection would share a transaction. */
        sqlite3_mutex_enter(sqlite3_db_mutex(database));
        sqlite3_stmt *statement = NULL;
        char *value = NULL;
        int code = sqlite3_prepare_v2(database, sql, -1, &statement, NULL);
        if (code == SQLITE_OK) {
                sqlite3_bind_int64(statement, sqlite3_bind_parameter_index(statement, ":id"), id);
                sqlite3_bind_text(statement, sqlite3_bind_parameter_index(statement, ":note"), note, -1,
                                  SQLITE_STATIC);
                code = run_statement(statement, &value);
        }
        sqlite3_finalize(statement);
        sqlite3_mutex_leave(sqlite3_db_mutex(database));

        if (code == SQLITE_OK)
                *result = value;
        else
                sqlite3_free(value);
        return code;
}

sqlite3_int64 store_parse_id(const char *text) {
        size_t digits = strspn(text, "0123456789");
        return digits > 0 && digits <= ID_DIGITS_MAX && !text[digits] ? strtoll(text, NULL, 10) : -1;
}
