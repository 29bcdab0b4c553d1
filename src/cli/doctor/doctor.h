/* One run of `lull doctor`: what is known about the service so far, the checks, and what they have found. */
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

typedef struct Doctor {
        Pool pool; /* owns all strings */
        sd_bus *bus;
        const char *name;
        bool user;
        const char *systemctl; /* with --user, if that is needed */

        /* Set by doctor_read_units(). */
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
} Doctor;

/* Adds a finding of the running check. */
void doctor_report(Doctor *doctor, Level level, const char *fix, const char *format, ...) PRINTF(4, 5);

/* The same for a warning that may be harmless, or the reason why the request will fail. */
void doctor_suspect(Doctor *doctor, const char *fix, const char *format, ...) PRINTF(3, 4);

/* The request has failed: those warnings become failures. */
void doctor_blame_suspects(Doctor *doctor);

const char *doctor_text(Doctor *doctor, const char *format, ...) PRINTF(2, 3);
const char *doctor_quote(Doctor *doctor, const char *word);

/* Whether the running check has reported anything, and whether any check has failed. */
bool doctor_has_reported(const Doctor *doctor);
const Finding *doctor_first_failure(const Doctor *doctor);

static inline bool doctor_has_socket_file(const Doctor *doctor) {
        return doctor->socket[0] == '/';
}

/* Words of a fix: lines for a drop-in of NAME.SUFFIX, and the restart that makes them count. */
const char *doctor_suggest_edit(Doctor *doctor, const char *suffix, const char *section, const char *lines);
const char *doctor_suggest_restart(Doctor *doctor, const char *suffix);

/* A unit with one of its interfaces. A property that cannot be read is empty, and sets the doctor's error. */
typedef enum Part {
        SOCKET_UNIT,
        SOCKET,
        SERVICE_UNIT,
        SERVICE,
} Part;

/* "socket" or "service" */
const char *part_suffix(Part part);

const char *property_text(Doctor *doctor, Part part, const char *name);

/* `type` is as for unit_get_number(). */
uint64_t property_number(Doctor *doctor, Part part, const char *name, char type);

/* Adds every string in a value, however deep it lies, and returns how many values of any type there are. */
size_t property_strings(Doctor *doctor, Part part, const char *name, const char *signature, Strings *strings);

/* Adds the unit's file and its drop-ins. `part` is one of the two _UNIT. */
void unit_list_files(Doctor *doctor, Part part, Strings *files);

/* The account of the service, with the groups that its unit adds. */
void doctor_read_account(Doctor *doctor, Account *account);

/* The checks. Each adds at least one finding, and may rely on those before it in doctor.c. */

/* units.c. The first reports a failure and returns false if there are no units to examine. */
bool doctor_read_units(Doctor *doctor);
void check_units(Doctor *doctor);
void check_limits(Doctor *doctor);
void check_edits(Doctor *doctor);

/* access.c. The first sets the client: the given user, or with NULL the proxy's. */
int doctor_choose_client(Doctor *doctor, const char *user, Error *error);
void check_placement(Doctor *doctor);
void check_folders(Doctor *doctor);
void check_socket(Doctor *doctor);
void check_proxy(Doctor *doctor);
void check_listener(Doctor *doctor);
void check_request(Doctor *doctor);
void check_exposure(Doctor *doctor);
void check_names(Doctor *doctor);

/* service.c */
void check_config(Doctor *doctor);
void check_files(Doctor *doctor);
void check_allowed(Doctor *doctor);
void check_data(Doctor *doctor);
void check_image(Doctor *doctor);
void check_release(Doctor *doctor);
void check_app(Doctor *doctor);
void check_nap(Doctor *doctor);

/* leases.c. These are parts of check_app() and check_network(), and may add no finding. */
void check_held_units(Doctor *doctor);
void check_used_services(Doctor *doctor);
void check_reach(Doctor *doctor);

/* selinux.c */
void check_labels(Doctor *doctor);
void check_denials(Doctor *doctor);

/* network.c */
void check_network(Doctor *doctor);

/* site.c */
void check_refusals(Doctor *doctor);
void check_site(Doctor *doctor);
