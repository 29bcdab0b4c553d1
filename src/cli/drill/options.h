/* The command line of `lull drill`, checked. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"

enum {
        DRILL_CYCLES_MAX = 100000,
        DRILL_CONCURRENCY_MAX = 512,
        DRILL_PATH_MAX = 4096,
        DRILL_HOST_MAX = 256,
};

typedef enum Action {
        ACTION_RESTART,
        ACTION_RELOAD,
        ACTION_IDLE,
        ACTION_EXEC,
} Action;

const char *action_name(Action action);

/* Owns its buffers. The pointers are borrowed from argv, and are NULL for a flag that was not given. */
typedef struct DrillOptions {
        Action action;
        const char *name; /* of a service */
        bool user;
        const char *socket, *command; /* with ACTION_EXEC */
        bool trust_action;

        const char *url;
        Address url_address;
        const char *method;
        char host[DRILL_HOST_MAX], path[DRILL_PATH_MAX];
        Buffer fields; /* from --header, as in proto/fields.h */
        const char *body_file;
        Buffer body;
        const char *download; /* the path of the slow download, if it has its own */

        size_t cycles, concurrency;
        Usec timeout, time_limit, max_stall;
        Usec hold; /* 0 without slow transfers */

        bool json;
        const char *report, *junit;
} DrillOptions;

/* Returns the status to exit with, after it has printed help or an error, or -1 to go on. The options need
 * drill_options_release() either way. */
int drill_options_parse(DrillOptions *options, int argc, char **argv);
void drill_options_release(DrillOptions *options);

/* The service's name, the socket or the URL: whichever says most exactly what is drilled. */
const char *drill_target_name(const DrillOptions *options);

/* Whether the URL is all that is known of the server. It may then lead to a proxy. */
bool drill_has_only_url(const DrillOptions *options);

/* Whether the requests go to a URL, and the server is known apart from it. */
bool drill_has_proxy(const DrillOptions *options);

/* Whether requests carry their id as their body. */
bool drill_sends_id_as_body(const DrillOptions *options);
