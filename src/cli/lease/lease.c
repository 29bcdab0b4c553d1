/* lull lease: what systemd starts for each connection to a service's lease socket.
 *
 * It runs as root, and its client may be an app that has been taken over. So the units come from its own
 * command line, and the client can only say when they are needed. */
#include <poll.h>
#include <signal.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "cli/common/options.h"
#include "cli/common/terminal.h"
#include "cli/host/paths.h"
#include "cli/lease/holding.h"
#include "cli/systemd/journal.h"
#include "cli/verbs.h"
#include "sys/lease-socket.h"

#define FIRST_WORD_TIMEOUT (5 * SECOND)
/* After a client has left without a word. The next server or command then finds its database running. */
#define LINGER (2 * SECOND)
/* journald may not have read a unit's last words when systemd reports its end. */
#define JOURNAL_DELAY (50 * MSEC)

enum {
        OPTION_WITH = OPTION_LONG_ONLY,
        OPTION_UNIT,
        OPTION_USER,
};

static const struct option options[] = {
        { "help", no_argument, NULL, 'h' },
        { "unit", required_argument, NULL, OPTION_UNIT },
        { "user", no_argument, NULL, OPTION_USER },
        { "with", required_argument, NULL, OPTION_WITH },
        { 0 },
};

static const char help[] =
        "Usage: lull lease NAME [--with UNIT]... [--unit UNIT] [--user]\n\n"
        "Keeps units running for the client of one connection to NAME.lease.socket, which starts\n"
        "this. To keep them running yourself, use `lull wake`.\n\n"
        "  --with UNIT           One that the app needs; may be repeated\n"
        "  --unit UNIT           The one that is the app\n"
        "  --user                They are units of your own systemd\n";

typedef struct Holder {
        const char *service;
        bool user;
        Strings with;
        const char *app_unit; /* or NULL */

        int client;   /* -1 once it has left */
        int app_lock; /* -1 unless this lease is for the app's unit */
        Usec began_at, lingers_until;
        bool is_ending, has_said_ready;
        char said_problem[HELD_PROBLEM_SIZE];
        Holding holding;
} Holder;

static void holder_release(Holder *holder) {
        holding_release(&holder->holding);
        strings_release(&holder->with);
        closep(&holder->app_lock);
        closep(&holder->client);
}

static bool holder_has_app(const Holder *holder) {
        return holder->app_lock >= 0;
}

/* A client that does not read loses the news, and holds nobody up. */
static void holder_say(const Holder *holder, LeaseWord word, const char *text) {
        if (holder->client >= 0)
                (void) lease_socket_send(holder->client, word, text);
}

/* At a shutdown, systemd stops the --with units only after this one. So it serves its client to the end, and
 * then must not wait for them. */
static bool holder_is_being_stopped(void) {
        sigset_t pending;
        return sigpending(&pending) == 0 && sigismember(&pending, SIGTERM) > 0;
}

/* Until the client or systemd has news, or that time has come. */
static int holder_wait(const Holder *holder, Usec until, Error *error) {
        sd_bus *bus = holder->holding.bus;
        struct pollfd entries[] = {
                { holder->client, POLLIN, 0 },
                { bus ? sd_bus_get_fd(bus) : -1, (short) (bus ? sd_bus_get_events(bus) : 0), 0 },
        };
        Usec left = until - MIN(until, clock_now(CLOCK_MONOTONIC));
        if (poll(entries, ELEMENTS(entries), until == FOREVER ? -1 : (int) (left / MSEC) + 1) < 0 &&
            errno != EINTR)
                return error_set(error, negative_errno(), "cannot wait: %m");
        return 0;
}

static int start_if_enabled(sd_bus *bus, const char *unit, Error *error) {
        CLEANUP(unit_facts_release) UnitFacts facts = { 0 };
        int r = unit_facts_get(bus, unit, &facts, error);
        if (r < 0 || !after_prefix(facts.file_state, "enabled"))
                return r;
        return manager_call(bus, error, "StartUnit", "ss", unit, "replace");
}

static int holder_begin_app(Holder *holder, const LeaseMessage *first, Error *error) {
        if (!holder->app_unit)
                return error_set(error, -ENOENT,
                                 "Lease=yes needs a unit; `lull set %s --unit UNIT` names one",
                                 holder->service);
        int r = claims_lock_app(&holder->holding.claims, holder->service, error);
        if (r < 0)
                return r;
        holder->app_lock = r;

        holder->is_ending = first->word != LEASE_START;
        if (first->word == LEASE_RESUME)
                return start_if_enabled(holder->holding.bus, holder->app_unit, error);
        r = holding_add(&holder->holding, holder->app_unit, error);
        if (r >= 0 && first->word == LEASE_STOP)
                r = holding_stop(&holder->holding, error);
        return r;
}

static int holder_begin(Holder *holder, Error *error) {
        LeaseMessage first;
        holder->began_at = clock_now(CLOCK_MONOTONIC);
        int r = holder_wait(holder, holder->began_at + FIRST_WORD_TIMEOUT, error);
        if (r < 0)
                return r;
        if (lease_socket_receive(holder->client, &first) < 0 || !lease_word_opens(first.word))
                return error_set(error, -EBADMSG, "the client has asked for no lease");

        r = holding_open(&holder->holding, holder->user, error);
        if (r < 0)
                return r;
        if (first.word != LEASE_WITH)
                return holder_begin_app(holder, &first, error);
        holder->holding.restarts = true;
        for (size_t i = 0; i < holder->with.count && r >= 0; i++)
                r = holding_add(&holder->holding, holder->with.items[i], error);
        return r;
}

static int holder_let_go(Holder *holder, Error *error) {
        if (holder->is_ending)
                return 0;
        holder->is_ending = true;
        return holding_let_go(&holder->holding, error);
}

static int holder_lose_client(Holder *holder, Error *error) {
        closep(&holder->client);
        if (holder_has_app(holder) || holder_is_being_stopped() || !holding_is_ready(&holder->holding))
                return holder_let_go(holder, error);

        /* Meanwhile, a pause can still stop them. */
        holding_loosen(&holder->holding);
        holder->holding.restarts = false;
        holder->lingers_until = clock_now(CLOCK_MONOTONIC) + LINGER;
        return 0;
}

/* Other services may share the --with units, so no client can have those stopped by force. */
static int holder_hear(Holder *holder, Error *error) {
        if (holder->client < 0)
                return holder->lingers_until <= clock_now(CLOCK_MONOTONIC) ? holder_let_go(holder, error) : 0;

        LeaseMessage message;
        int r = lease_socket_receive(holder->client, &message);
        if (r == -EAGAIN)
                return 0;
        if (r >= 0 && message.word == LEASE_RELEASE)
                return holder_let_go(holder, error);
        if (r < 0 || !holder_has_app(holder) || (message.word != LEASE_STOP && message.word != LEASE_KILL))
                return holder_lose_client(holder, error);
        holder->is_ending = true;
        if (message.word == LEASE_KILL)
                return holding_kill(&holder->holding, error);
        return holding_stop(&holder->holding, error);
}

/* The server starts the app again, as it does after the death of a process. A Restart= of the unit's own must
 * not get in between. */
static int holder_review_app(Holder *holder, Error *error) {
        const HeldUnit *unit = holding_find(&holder->holding, HELD_DOWN);
        if (!unit)
                return 0;
        holder->is_ending = true;
        int r = holding_stop(&holder->holding, error);

        usleep(JOURNAL_DELAY);
        Pool *pool = &holder->holding.pool;
        Usec since = journal_time_of(holder->began_at);
        holder_say(holder, LEASE_DOWN,
                   pool_printf(pool, "%s%s", unit->problem,
                               journal_tail(pool, unit->name, holder->user, since)));
        return r < 0 ? r : holding_advance(&holder->holding, error);
}

/* What a database has logged is not for the app. The client hears of one that is down only when the others
 * have started, since it goes on at the first word. */
static void holder_review_companions(Holder *holder) {
        const Holding *holding = &holder->holding;
        const char *problem = NULL;
        for (const HeldUnit *unit = holding->units; unit < holding->units + holding->n_units; unit++) {
                if (!unit->problem[0] && (unit->state == HELD_NEW || unit->state == HELD_STARTING))
                        return;
                if (unit->problem[0] && !problem)
                        problem = unit->problem;
        }
        if (!problem || streq(problem, holder->said_problem))
                return;
        holder_say(holder, LEASE_DOWN, problem);
        (void) snprintf(holder->said_problem, sizeof(holder->said_problem), "%s", problem);
        holder->has_said_ready = false;
}

static int holder_review(Holder *holder, Error *error) {
        if (holding_is_ready(&holder->holding) && !holder->has_said_ready) {
                holder_say(holder, LEASE_READY, NULL);
                holder->has_said_ready = true;
                holder->said_problem[0] = '\0';
        }
        if (holder_has_app(holder))
                return holder_review_app(holder, error);
        holder_review_companions(holder);
        return 0;
}

static bool holder_is_done(const Holder *holder) {
        if (!holder->is_ending)
                return false;
        return holding_is_over(&holder->holding) || (!holder_has_app(holder) && holder_is_being_stopped());
}

static int holder_serve(Holder *holder, Error *error) {
        for (;;) {
                int r = holder_hear(holder, error);
                if (r >= 0)
                        r = holding_advance(&holder->holding, error);
                if (r >= 0 && !holder->is_ending)
                        r = holder_review(holder, error);
                if (r < 0 || holder_is_done(holder))
                        return r;

                Usec due = holding_due(&holder->holding);
                if (holder->client < 0 && !holder->is_ending)
                        due = holder->lingers_until;
                r = holder_wait(holder, due, error);
                if (r < 0)
                        return r;
        }
}

static int holder_run(Holder *holder) {
        sigset_t blocked;
        sigemptyset(&blocked);
        sigaddset(&blocked, SIGTERM);
        (void) sigprocmask(SIG_BLOCK, &blocked, NULL);

        Error error;
        if (holder_begin(holder, &error) < 0 || holder_serve(holder, &error) < 0) {
                holder_say(holder, LEASE_DOWN, error.text);
                return report_failure("%s", error.text);
        }
        holder_say(holder, LEASE_ENDED, NULL);
        return EXIT_SUCCESS;
}

int verb_lease(int argc, char **argv) {
        CLEANUP(holder_release) Holder holder = { .client = -1, .app_lock = -1, .holding.claims.folder = -1 };
        for (int option; (option = option_next(argc, argv, options, help)) != OPTION_END;)
                switch (option) {
                case OPTION_UNIT:
                        holder.app_unit = optarg;
                        break;
                case OPTION_USER:
                        holder.user = true;
                        break;
                case OPTION_WITH:
                        if (strings_add(&holder.with, optarg) < 0)
                                return report_failure("out of memory");
                        break;
                default:
                        return EXIT_USAGE;
                }

        if (optind + 1 != argc || !service_name_is_valid(argv[optind]))
                return usage_error("lease", "give the name of one service");
        if (sd_listen_fds(true) != 1)
                return usage_error("lease", "only %s.lease.socket starts this; did you mean `lull wake`?",
                                   argv[optind]);
        holder.service = argv[optind];
        holder.client = SD_LISTEN_FDS_START;
        return holder_run(&holder);
}
