/* The flags that describe a service, as `lull new` and `lull set` take them. */
#pragma once

#include "cli/common/options.h"
#include "cli/common/pool.h"
#include "config/environment.h"

#define FLAG_DEFAULT_IDLE "5min"
#define FLAG_WITH_MAX 8

/* In the order in which a command shows them. */
typedef enum Flag {
        FLAG_DOMAIN,
        FLAG_PROXY,
        FLAG_PROXY_GROUP,
        FLAG_PROXY_FILE,
        FLAG_ACCOUNT,
        FLAG_NETWORK,
        FLAG_WRITABLE,
        FLAG_ALLOW_CALL,
        FLAG_MAIL,
        FLAG_MEMORY_MAX,
        FLAG_IDLE,
        FLAG_NAP,
        FLAG_ALWAYS_ON,
        FLAG_WITH,
        FLAG_ENV,
        FLAG_ENV_FILE,
        FLAG_READY_PATH,
        FLAG_REPLACE,
        FLAG_PORT,
        FLAG_APP_LISTEN,
        FLAG_CHDIR,
        FLAG_STATIC,
        FLAG_PHP,
        FLAG_CONNECT,
        FLAG_COMMAND, /* the words after "--" */
        N_FLAGS,
} Flag;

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

/* Without its dashes. */
const char *flag_name(Flag flag);

/* Replaces the value, or adds to those of a flag that may be repeated. NULL does nothing. */
void flags_put(Flags *flags, Flag flag, const char *value);
void flags_clear(Flags *flags, Flag flag);

/* Checks a value as it was typed, and puts it in its usual spelling. */
int flags_take(Flags *flags, Flag flag, const char *value, Error *error);

/* Takes "FLAG" or "FLAG=VALUE" away. It is an error if there is no such thing. */
int flags_unset(Flags *flags, const char *which, Error *error);

/* Puts in the flags of `changes`. A new kind of app displaces the old, and new domains the old ones. */
void flags_update(Flags *flags, const Flags *changes);

/* Whether the flags say what to serve. */
bool flags_have_app(const Flags *flags);

/* Fails if the flags do not go together, which is wrong usage. */
int flags_check(const Flags *flags, bool user, Error *error);

/* Each flag after a blank, quoted for a shell and without the values of variables. With `others`, only those
 * that have no counterpart there, and not the app itself. */
const char *flags_describe(const Flags *flags, const Flags *others);

/* Fills in N_FLAGS - 1 options for getopt_long(), whose `val` is `first` plus the flag. */
void flags_list_options(struct option *options, int first);

void flags_release(Flags *flags);
