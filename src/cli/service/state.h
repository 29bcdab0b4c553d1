/* What can be learnt about a service without waking it: from its server if one runs, else from systemd. */
#pragma once

#include "base/error.h"
#include "cli/host/paths.h"
#include "cli/systemd/bus.h"
#include "proto/control.h"

#define MEMORY_UNKNOWN UINT64_MAX

/* Starts zeroed, and needs survey_release() even after a failure. */
typedef struct Survey {
        const char *name; /* borrowed; NULL for a control socket that was given by its path */
        Status status;    /* has one more state, "stopped": the socket unit is not listening */
        bool partial;     /* a server runs but could not be asked, so only its state and pid are known */
        bool silent;      /* set by the caller: its server is known not to answer, and is not asked */
        bool barred;      /* this user may not learn how its apps are */
        uint64_t memory;  /* of the server, its apps and its --unit, in bytes */
        Usec asleep_for;  /* FOREVER unless it is asleep and has been awake */
} Survey;

/* A path alone cannot tell a sleeping service from none, and a note on stderr says so. */
int survey_control(Survey *survey, const char *path, Error *error);

/* -ENOENT if systemd knows no such service. */
int survey_service(Survey *survey, sd_bus *bus, const char *name, bool user, Error *error);

bool survey_is_awake(const Survey *survey);
void survey_release(Survey *survey);

/* Packs the status of a service that has no server, with the apps of its config and what is in the folder
 * `records`. Either may be NULL. Returns 0, 1 if this user may not read the records, or -ENOMEM. */
int status_pack_absent(const char *state, const char *last_error, const char *config_path,
                       const char *records, Buffer *text);
