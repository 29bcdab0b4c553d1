/* Diagnostics: journal entries with fields when stderr is the journal, plain lines on stderr elsewhere.
 *
 * Any thread may log. Control characters in a message or field are escaped, so a client's text cannot forge
 * an entry; a message is therefore always one line. */
#pragma once

#include <syslog.h>

#include "base/macro.h"

typedef struct LogField {
        const char *name; /* upper case, as the journal wants it */
        const char *value;
} LogField;

/* Accepts debug, info, notice, warning and error. */
int log_set_level(const char *name);
bool log_enabled(int level);
bool log_goes_to_journal(void);

/* `source` is the name to log under, or NULL for the program's own. A field without a value is left out. */
void log_entry(int level, const char *source, const char *message, const LogField *fields, size_t n_fields);

/* %m describes `code` if that is a negative errno. */
void log_format(int level, int code, const char *format, ...) PRINTF(3, 4);

/* Logs text of several lines as one entry each. */
void log_lines(int level, const char *text);

#define log_debug(...) log_format(LOG_DEBUG, 0, __VA_ARGS__)
#define log_info(...) log_format(LOG_INFO, 0, __VA_ARGS__)
#define log_warning(...) log_format(LOG_WARNING, 0, __VA_ARGS__)
#define log_error(...) log_format(LOG_ERR, 0, __VA_ARGS__)

/* Logs an error and yields `code`, a negative errno. */
#define log_errno(code, ...)                                \
        __extension__({                                     \
                int log_code = (code);                      \
                log_format(LOG_ERR, log_code, __VA_ARGS__); \
                log_code;                                   \
        })

/* Whether so many entries of the level info have been written lately that journald may be dropping them. It
 * counts those of each level apart. */
bool log_is_flooded(void);

/* From now on, never wait for the log's reader: entries that it does not take join a backlog of 1 MiB, and
 * beyond that are dropped and counted. */
void log_stop_blocking(void);

/* Sends what it can of the backlog, waiting up to `patience` for the reader. True when none is left. */
bool log_flush(Usec patience);
bool log_has_backlog(void);

/* True when whoever can wait with their entries should. */
bool log_is_congested(void);
