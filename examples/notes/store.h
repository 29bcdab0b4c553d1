/* Notes in SQLite, and a numbered log of their changes that commits together with them. */
#pragma once

#include <sqlite3.h>

/* Opens a connection, and creates the tables if they are missing. Close *database even after a failure. */
int store_open(sqlite3 **database);

/* Runs one statement with `id` as :id and `note` as :note, from any thread. Returns SQLITE_OK only once a
 * change is on the disk. *result is then the first value that it gave, for sqlite3_free(), or NULL. */
int store_run(sqlite3 *database, const char *sql, sqlite3_int64 id, const char *note, char **result);

/* The number that the text spells in decimal digits, or -1. */
sqlite3_int64 store_parse_id(const char *text);
