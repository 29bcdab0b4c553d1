/* The flags that describe a service, as `lull new` and `lull set` take them. */
#pragma once

#include "cli/common/options.h"
#include "cli/common/pool.h"
#include "config/environment.h"

#define FLAG_DEFAULT_IDLE "5min"
#define FLAG_WITH_MAX 8
#define FLAG_USES_MAX 16

/* In the order in which a command and the help show them. Each has a row in flags.c. */
typedef enum Flag {
        FLAG_DOMAIN,
        FLAG_PROXY,
        FLAG_PROXY_GROUP,
        FLAG_PROXY_FILE,
        FLAG_ACCOUNT,
        FLAG_NETWORK,
        FLAG_WRITABLE,
        FLAG_READABLE,
        FLAG_ALLOW_CALL,
        FLAG_MAIL,
        FLAG_USES,
        FLAG_MEMORY_MAX,
        FLAG_IDLE,
        FLAG_NAP,
        FLAG_ALWAYS_ON,
        FLAG_WAITING_PAGE,
        FLAG_WITH,
        FLAG_ENV,
        FLAG_ENV_FILE,
        FLAG_READY_PATH,
        FLAG_REPLACE,
        FLAG_PORT,
        FLAG_APP_LISTEN,
        FLAG_CHDIR,
        FLAG_HTACCESS,
        FLAG_UNIT,
        FLAG_VOLUME,
        FLAG_STATIC,
        FLAG_PHP,
        FLAG_CGI,
        FLAG_CONNECT,
        FLAG_IMAGE,
        FLAG_COMMAND, /* the words after "--", so it is the last. With --image, they are the container's */
        N_FLAGS,
} Flag;

/* The one place where an installed service has a flag's value. */
typedef enum FlagHome {
        HOME_UNIT,   /* [X-Lull] of the service unit */
        HOME_SERVER, /* [Server] of the config */
        HOME_APP,    /* its [App NAME] */
        HOME_ROUTE,  /* its [Route /] */
} FlagHome;

typedef enum FlagGroup {
        GROUP_PROXY,
        GROUP_SANDBOX,
        GROUP_WAKING,
        GROUP_ENVIRONMENT,
        GROUP_APP,        /* says what to serve; a service has exactly one of these */
        GROUP_APP_DETAIL, /* goes when the app changes to a kind that it does not go with */
} FlagGroup;

typedef struct FlagType {
        const char *name;     /* without dashes */
        const char *argument; /* such as "DIR"; NULL for a switch */
        FlagGroup group;
        const char *help;
        bool repeats;

        const char *takes; /* completes "--name takes ..." */
        /* Gives the usual spelling of a valid value, else NULL. Without it, any text will do but none. */
        const char *(*read)(Pool *pool, const char *value);
        const char *choices[5]; /* in place of `read`; ends in NULL */
        bool is_path;           /* in place of `read` */
        uint64_t goes_with;     /* the bits of the flags in GROUP_APP that it needs one of; 0 for any */

        FlagHome home;
        const char *key;
        const char *governs[4]; /* keys of the units, which no edit may override once it is given */
        bool affects_start;     /* with it, the app may get further than before, or listen in another way */
} FlagType;

extern const FlagType flag_types[N_FLAGS];

/* Starts zeroed, but for the pool, which remembers a lack of memory. */
typedef struct Flags {
        Pool *pool;
        Strings values[N_FLAGS];
} Flags;

/* The value of a flag, the first of several, "" for a switch, or NULL if it is not given. */
static inline const char *flag_value(const Flags *flags, Flag flag) {
        return flags->values[flag].count > 0 ? flags->values[flag].items[0] : NULL;
}

static inline bool flag_is(const Flags *flags, Flag flag, const char *value) {
        return flag_value(flags, flag) && streq(flag_value(flags, flag), value);
}

/* Where a service with these flags keeps this one. */
FlagHome flag_home(const Flags *flags, Flag flag);

/* `app` is a flag of GROUP_APP. */
bool flag_goes_with(Flag flag, Flag app);

/* The flag that says what to serve, or N_FLAGS. */
Flag flags_app(const Flags *flags);

/* Replaces the value, or adds to those of a flag that may be repeated. NULL does nothing. */
void flags_put(Flags *flags, Flag flag, const char *value);
void flags_clear(Flags *flags, Flag flag);

/* Checks a value as it was typed, and puts it in its usual spelling. */
int flags_take(Flags *flags, Flag flag, const char *value, Error *error);

/* Takes "FLAG" or "FLAG=VALUE" away. It is an error if there is no such thing. */
int flags_unset(Flags *flags, const char *which, Error *error);

/* Puts in the flags of `changes`. A new kind of app displaces the old, and new domains the old ones. */
void flags_update(Flags *flags, const Flags *changes);

/* Fails if the flags do not go together, which is wrong usage. */
int flags_check(const Flags *flags, bool user, Error *error);

/* Each flag after a blank, quoted for a shell and without the values of variables. With `others`, only those
 * that have no counterpart there, and not the app itself. */
const char *flags_describe(const Flags *flags, const Flags *others);

/* Adds the flags as arguments for `lull new`: "--name=value" or "--name", and last "--" and the command. */
void flags_to_words(const Flags *flags, Strings *words);

void flags_write_help(Buffer *out);

void flags_release(Flags *flags);
