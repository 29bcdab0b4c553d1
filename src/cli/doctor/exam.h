/* One run of `lull doctor`: what is known about the service so far, and what the checks have found. */
#pragma once

#include "cli/service/probe.h"
#include "config/config.h"

#define FINDINGS_MAX 64
#define JOURNAL_SPAN (3600 * SECOND) /* how far back a finding quotes */

typedef enum Level {
        LEVEL_OK,
        LEVEL_SKIPPED,
        LEVEL_WARNING, /* it works, but is fragile or too open */
        LEVEL_FAILURE, /* the proxy gets no answer, or will get none after the next sleep */
} Level;

typedef struct Finding {
        const char *check;
        Level level;
        const char *message;
        const char *fix; /* or NULL */
        bool suspect;    /* a warning that becomes a failure if the request fails */
} Finding;

typedef struct Exam {
        Pool pool; /* owns all strings */
        sd_bus *bus;
        const char *name;
        bool user;
        const char *systemctl; /* with --user, if that is needed */

        /* Set by exam_read_units(). */
        const char *socket;      /* the first listener: a path, @abstract or HOST:PORT */
        const char *socket_user; /* as the unit sets them, or by default */
        const char *socket_group;
        unsigned socket_mode;
        bool listening;

        Account client;  /* who must get through */
        pid_t proxy_pid; /* one of the client's processes, or 0 */
        const char *config_path;
        Config *config; /* NULL unless it was read */
        ServiceProbe probe;

        const char *check; /* the one that is running */
        Finding findings[FINDINGS_MAX];
        size_t n_findings;

        Error error; /* the first failure to ask systemd, after which no finding can be trusted */
} Exam;

/* Adds a finding of the running check. */
void exam_report(Exam *exam, Level level, const char *fix, const char *format, ...) PRINTF(4, 5);

/* The same for a warning that may be harmless, or the reason why the request will fail. */
void exam_suspect(Exam *exam, const char *fix, const char *format, ...) PRINTF(3, 4);

/* The request has failed: those warnings become failures. */
void exam_blame_suspects(Exam *exam);

const char *exam_text(Exam *exam, const char *format, ...) PRINTF(2, 3);
const char *exam_quote(Exam *exam, const char *word);

/* Whether the running check has reported anything, and whether any check has failed. */
bool exam_has_spoken(const Exam *exam);
const Finding *exam_first_failure(const Exam *exam);

static inline bool exam_has_socket_file(const Exam *exam) {
        return exam->socket[0] == '/';
}

/* Words of a fix: lines for a drop-in of NAME.SUFFIX, and the restart that makes them count. */
const char *exam_suggest_edit(Exam *exam, const char *suffix, const char *section, const char *lines);
const char *exam_suggest_restart(Exam *exam, const char *suffix);

void exam_print(const Exam *exam);
void exam_write_json(const Exam *exam, Buffer *out);
void exam_release(Exam *exam);
