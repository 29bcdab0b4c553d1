/* Starts a service, watches how its app behaves, and fits the service to it. */
#include "cli/service/activate.h"

#include <inttypes.h>

#include "base/clock.h"
#include "cli/common/terminal.h"
#include "cli/host/hints.h"
#include "cli/host/ports.h"
#include "cli/service/client.h"
#include "cli/service/inspect.h"
#include "cli/service/secrets.h"
#include "cli/site/refusals.h"
#include "cli/systemd/journal.h"

/* An app may open a side port, for metrics perhaps, a moment before it takes the listener that it was given.
 */
#define PORT_GRACE (1500 * MSEC)

/* An app that took longer than this to fail did not fail for lack of a socket. */
#define QUICK_FAILURE (30 * SECOND)

#define RELOAD_WATCH_PERIOD (250 * MSEC)

/* One start of the app, and what was seen of it. */
typedef struct Trial {
        Activation *activation;
        ServiceProbe probe;
        Ports ports;      /* that it binds instead of what it was given */
        Usec ports_since; /* or 0 */
} Trial;

static int watch_app(void *userdata, Error *error) {
        Trial *trial = userdata;
        const ServiceProbe *probe = &trial->probe;
        if (trial->activation->cancelled && trial->activation->cancelled())
                return error_set(error, -ECANCELED, "was interrupted");
        if (!trial->activation->looks_for_ports)
                return 0;

        Usec now = clock_now(CLOCK_MONOTONIC);
        trial->ports = service_find_stray_ports(probe->pool, probe->bus, probe->name);
        if (trial->ports.count == 0 || trial->ports_since == 0)
                trial->ports_since = trial->ports.count > 0 ? now : 0;
        else if (now - trial->ports_since >= PORT_GRACE)
                return error_set(error, -EADDRNOTAVAIL, "did not reach the app");
        return 0;
}

typedef struct Reloading {
        Conversation conversation; /* first, so that its address is that of the whole */
        Activation *activation;
} Reloading;

static int watch_reload(Conversation *conversation, Error *error) {
        Activation *activation = ((Reloading *) conversation)->activation;
        if (!activation->cancelled || !activation->cancelled())
                return 0;

        /* The server goes on with it, until the way back restarts that. */
        activation->done = MAX(activation->done, EFFECT_RELOAD);
        return error_set(error, -ECANCELED, "the reload was interrupted");
}

/* A reload leaves the old app serving if the new one fails. A service that sleeps needs none. */
static int reload(Activation *activation, Error *error) {
        const Layout *layout = activation->installation->plan->layout;
        CLEANUP(freep) char *control = NULL;
        CLEANUP(buffer_release) Buffer answer = { 0 };
        Reloading reloading = { { CONTROL_RELOAD, .watch = watch_reload, .timeout = RELOAD_WATCH_PERIOD },
                                activation };
        int r = service_control_path(layout->name, layout->user, &control, error);
        if (r >= 0)
                r = client_converse(control, &reloading.conversation, &answer, error);
        if (r == CONTROL_FLAWED)
                activation->flaw =
                        text_keep_end(layout->pool, pool_printf(layout->pool, "%s", buffer_data(&answer)));
        if (r == CONTROL_FAILED)
                return error_set(error, -EREMOTEIO, "%s", text_keep_end(layout->pool, buffer_data(&answer)));
        return r == -ESRCH || r == -ECONNRESET ? 0 : r;
}

static bool is_degraded(const Layout *layout) {
        CLEANUP(freep) char *control = NULL;
        CLEANUP(status_release) Status status = { 0 };
        Error unused;
        return service_control_path(layout->name, layout->user, &control, &unused) >= 0 &&
               client_status(control, &status, &unused) >= 0 && status.degraded;
}

/* Only a restart of the socket costs its waiting clients, so it is kept for a change to the socket itself. */
static int take_effect(Activation *activation, Effect effect, Error *error) {
        const char *name = activation->installation->plan->layout->name;
        sd_bus *bus = activation->installation->bus;
        int r = installation_start_units(activation->installation, error);
        if (r < 0 || effect == EFFECT_NONE)
                return r;
        if (effect == EFFECT_RELOAD)
                return reload(activation, error);
        if (effect == EFFECT_RESTART)
                return unit_run_job(bus, "TryRestartUnit", name, "service", error);
        r = unit_run_job(bus, "StopUnit", name, "service", error);
        return r < 0 ? r : unit_run_job(bus, "RestartUnit", name, "socket", error);
}

static int try_first_release(Trial *trial, Error *error) {
        Activation *activation = trial->activation;
        ServiceProbe *probe = &trial->probe;
        int r = activation->deployer->attempt(activation->deployer, probe, error);
        probe->took = clock_now(CLOCK_MONOTONIC) - probe->began;
        if (r >= 0)
                return 0;

        /* The server is still waiting for that app. */
        if (r == -EADDRNOTAVAIL)
                activation->done = activation->installation->pending = EFFECT_RESTART;
        else if (!probe->app_failed)
                r = -ECANCELED; /* no way of listening would help */
        return probe_explain(probe, r, error);
}

static int run_trial(Trial *trial, Error *error) {
        Activation *activation = trial->activation;
        Installation *installation = activation->installation;
        const Plan *plan = installation->plan;
        const Layout *layout = plan->layout;
        probe_release(&trial->probe);
        *trial = (Trial){
                .activation = activation,
                .probe = { .pool = plan->pool,
                           .bus = installation->bus,
                           .name = layout->name,
                           .user = layout->user,
                           .host = plan_host(plan),
                           .folder = plan->app.folder,
                           .watch = watch_app,
                           .userdata = trial,
                           .fd = -1 },
        };

        /* During a reload, an app on the wrong port could not be told from the old one. */
        Effect effect = installation->pending;
        if (effect == EFFECT_RELOAD && activation->has_new_app &&
            (plan_needs_port(plan) || plan_calls_out_directly(plan)))
                effect = EFFECT_RESTART;
        if (effect == EFFECT_RELOAD && plan->awaits_release)
                effect = EFFECT_RESTART;
        installation->pending = EFFECT_NONE;
        activation->flaw = NULL;
        int r = service_refresh_secrets(layout->name, layout->user, error);
        if (r < 0)
                return r;

        r = take_effect(activation, effect, error);
        if (r >= 0 || effect > EFFECT_RELOAD)
                activation->done = MAX(activation->done, effect);
        if (r < 0)
                return probe_explain(&trial->probe, r, error);
        if (plan->awaits_release)
                return try_first_release(trial, error);
        r = activation->enable ? unit_run_job(installation->bus, "StartUnit", layout->name, "socket", error)
                               : 0;
        if (r >= 0)
                r = address_parse(layout->socket, &trial->probe.address, error);
        if (r < 0)
                return r;

        r = probe_connect(&trial->probe, NULL);
        if (r < 0)
                return error_set(error, r, "cannot connect to %s: %m", layout->socket);
        r = probe_ask(&trial->probe,
                      plan_flag(plan, FLAG_READY_PATH) ? plan_flag(plan, FLAG_READY_PATH) : "/", error);
        if (r < 0 || !is_degraded(layout))
                return r;

        /* That answer came from the last good release. A reload gives the verdict on this one. */
        r = reload(activation, error);
        return r < 0 ? probe_explain(&trial->probe, r, error) : 0;
}

/* Changes one flag, where NULL takes it away. */
static int adjust(Trial *trial, Flag flag, const char *value, Error *error) {
        Installation *installation = trial->activation->installation;
        probe_release(&trial->probe);
        flags_clear(&installation->plan->flags, flag);
        flags_put(&installation->plan->flags, flag, value);
        int r = plan_decide(installation->plan, error);
        return r < 0 ? r : installation_write(installation, WRITE_UPDATE, error);
}

/* Where lull only guessed how the app listens, an app that exits may be one that wants a port. Python's
 * servers take what they are given, so there it takes the app's word. */
static bool may_want_port(const Trial *trial, const char *failure) {
        const Plan *plan = trial->activation->installation->plan;
        if (!plan->app.command || plan_flag(plan, FLAG_APP_LISTEN) || plan_needs_port(plan) ||
            trial->probe.took > QUICK_FAILURE)
                return false;
        return says_no_ip_socket(failure) || (plan_is_outbound(plan) && says_port_is_banned(failure)) ||
               (trial->probe.app_failed && plan->app.runtime != RUNTIME_PYTHON &&
                plan->app.runtime != RUNTIME_PHP);
}

static int take_own_port(Trial *trial, Error *error) {
        Installation *installation = trial->activation->installation;
        Plan *plan = installation->plan;
        const char *numbers = ports_describe(plan->pool, &trial->ports);
        if (trial->ports.count > 1)
                return error_set(error, -EADDRNOTAVAIL,
                                 "the app listens on the ports %s instead of what it was given.\n"
                                 "Name the one for HTTP with --port.",
                                 numbers);
        if (plan_flag(plan, FLAG_PORT))
                return error_set(error, -EADDRNOTAVAIL,
                                 "the app listens on port %s, not on %s. Give --port %s.", numbers,
                                 plan_flag(plan, FLAG_PORT), numbers);

        const char *listen = plan_flag(plan, FLAG_APP_LISTEN);
        listen = listen ? pool_printf(plan->pool, "%s", listen) : NULL;
        flags_clear(&plan->flags, FLAG_APP_LISTEN);
        if (flag_is(&plan->flags, FLAG_REPLACE, "overlap"))
                flags_clear(&plan->flags, FLAG_REPLACE);
        int r = adjust(trial, FLAG_PORT, numbers, error);
        if (r >= 0)
                r = run_trial(trial, error);

        /* With that number in $PORT too, the app got in its own way: it was a side port, and the app is slow.
         */
        if (r < 0 && says_port_is_taken(error->text) && !plan_is_outbound(plan)) {
                trial->activation->looks_for_ports = false;
                flags_put(&plan->flags, FLAG_APP_LISTEN, listen);
                r = adjust(trial, FLAG_PORT, NULL, error);
                return r < 0 ? r : run_trial(trial, error);
        }
        installation_tell(installation, "The app binds port %s by itself, so the service has --port %s.",
                          numbers, numbers);
        return r;
}

static int try_with_port(Trial *trial, int failure, Error *error) {
        Installation *installation = trial->activation->installation;
        Error first = *error;
        const char *first_hint = trial->probe.hint ? trial->probe.hint : "";
        int r = adjust(trial, FLAG_APP_LISTEN, "port", error);
        if (r < 0)
                return r;
        r = run_trial(trial, error);
        if (r >= 0)
                installation_tell(installation,
                                  "The app wants a TCP port, so the service has --app-listen port.");
        if (r >= 0 || r == -EADDRNOTAVAIL || r == -ECANCELED)
                return r;

        /* An app that answers, if only with an error, has what it needs to listen. */
        if (trial->probe.status != 0 && !trial->probe.app_failed)
                return r;
        bool missed_variable = strstr(first.text, "PORT") && !strstr(error->text, "PORT");
        bool got_further = missed_variable || says_no_ip_socket(first.text) ||
                           (trial->probe.hint && !streq(trial->probe.hint, first_hint));
        Error second = *error;
        r = adjust(trial, FLAG_APP_LISTEN, NULL, error);
        if (r >= 0)
                r = take_effect(trial->activation, EFFECT_RESTART, error);
        if (r < 0)
                return r;
        if (!got_further)
                return error_set(error, failure, "%s", first.text);
        return error_set(error, failure, "%s\nWith --app-listen port it failed too: %s",
                         text_keep_end(installation->plan->pool, first.text), second.text);
}

/* The new copy in a reload would find the lock taken. */
static int heed_locks(Trial *trial, Error *error) {
        Installation *installation = trial->activation->installation;
        const Plan *plan = installation->plan;
        if (!plan->app.command || plan_flag(plan, FLAG_PORT) || plan_flag(plan, FLAG_REPLACE))
                return 0;
        const char *file = service_find_locked_file(plan->pool, installation->bus, plan->layout->name);
        if (!file)
                return 0;
        int r = adjust(trial, FLAG_REPLACE, "stop-first", error);
        if (r < 0)
                return r;
        installation_tell(installation,
                          "The app locks %s, so it runs one copy at a time: --replace stop-first.", file);
        installation->pending = EFFECT_RESTART;
        return run_trial(trial, error);
}

static void warn_of_open_ports(const Installation *installation) {
        const Plan *plan = installation->plan;
        if (!plan_calls_out_directly(plan) || !ports_find_obstacle(plan->layout->user))
                return;
        Ports ports = service_find_ports(plan->pool, installation->bus, plan->layout->name);
        for (size_t i = 0; i < ports.count; i++)
                if (!ports.items[i].on_loopback)
                        report_warning(
                                "the app's port %" PRIu16 " is open to the whole network, past the proxy.\n"
                                "Tell the app to listen on 127.0.0.1, or close the port in a firewall.",
                                ports.items[i].number);
}

static void warn_of_unkept_database(const Plan *plan) {
        const char *name = plan->layout->name;
        const char *file = plan_flag(plan, FLAG_IMAGE) ? image_find_unkept_database(plan->pool, name) : NULL;
        if (file)
                report_warning(UNKEPT_DATABASE ".\nTo mend it: %s", file,
                               image_cure_unkept(plan->pool, name, file));
}

static int enable(const Installation *installation, const char *suffix, Error *error) {
        const Layout *layout = installation->plan->layout;
        int r = manager_call(installation->bus, error, "EnableUnitFiles", "asbb", 1,
                             pool_printf(layout->pool, "%s.%s", layout->name, suffix), false, true);
        return r < 0 ? r : manager_call(installation->bus, error, "Reload", "");
}

/* A command that mentions $PORT has been told where to listen, however long it takes to do so. */
static bool may_bind_own_port(const Plan *plan) {
        for (char **word = plan->app.command; word && *word; word++)
                if (strstr(*word, "$PORT") || strstr(*word, "${PORT}"))
                        return false;
        return plan->app.command != NULL;
}

/* Returns what the app certainly needs and is refused, with the cures, or NULL. It warns of the rest. */
static const char *find_refusals(const Installation *installation, Usec began) {
        const Plan *plan = installation->plan;
        CLEANUP(config_unrefp) Config *config = NULL;
        Account account;
        Error unused;
        if (plan->layout->user || !plan->app.program ||
            account_find(plan->pool, plan->sandbox.account.name, &account, &unused) < 0 ||
            config_load(plan->layout->files[FILE_CONFIG], &config, &unused) < 0)
                return NULL;

        const Confinement confinement = { installation->bus, plan->layout->name, &account, config,
                                          journal_time_of(began) };
        Refusal refusals[REFUSALS_MAX];
        int count = refusals_find(plan->pool, &confinement, refusals);
        const char *certain = NULL;
        for (int i = 0; i < count; i++) {
                const char *text =
                        pool_printf(plan->pool, "%s\nTo mend it: %s", refusals[i].problem, refusals[i].fix);
                if (!refusals[i].is_certain)
                        report_warning("%s", text);
                else
                        certain = certain ? pool_printf(plan->pool, "%s\n%s", certain, text) : text;
        }
        return certain;
}

static void trial_release(Trial *trial) {
        probe_release(&trial->probe);
}

/* There is no app to try yet, and a reload would be refused for that. */
static int activate_without_release(Activation *activation, Error *error) {
        Installation *installation = activation->installation;
        const Plan *plan = installation->plan;
        activation->done = MAX(installation->pending, EFFECT_RESTART);
        installation->pending = EFFECT_NONE;
        int r = take_effect(activation, activation->done, error);
        if (r >= 0 && activation->enable)
                r = unit_run_job(installation->bus, "StartUnit", plan->layout->name, "socket", error);
        if (r >= 0 && plan_flag(plan, FLAG_ALWAYS_ON))
                r = enable(installation, "service", error);
        if (r >= 0)
                installation_tell(installation,
                                  "%s.socket is listening. Without a release, nothing was tried.",
                                  plan->layout->name);
        return r;
}

int activate(Activation *activation, Error *error) {
        Installation *installation = activation->installation;
        const Plan *plan = installation->plan;
        CLEANUP(trial_release) Trial trial = { .activation = activation, .probe.fd = -1 };
        int r = activation->enable ? enable(installation, "socket", error) : 0;
        if (r < 0)
                return r;

        activation->has_begun = true;
        if (plan->awaits_release && !activation->deployer)
                return activate_without_release(activation, error);

        Usec began = clock_now(CLOCK_MONOTONIC);
        activation->looks_for_ports = may_bind_own_port(plan);
        r = run_trial(&trial, error);
        if (r < 0 && r != -EADDRNOTAVAIL && r != -ECANCELED && activation->has_new_app &&
            may_want_port(&trial, error->text))
                r = try_with_port(&trial, r, error);
        if (r == -EADDRNOTAVAIL)
                r = take_own_port(&trial, error);
        if (r >= 0 && activation->has_new_app)
                r = heed_locks(&trial, error);
        if (r >= 0 && plan_flag(plan, FLAG_ALWAYS_ON))
                r = enable(installation, "service", error);

        const char *refusals =
                r != -ECANCELED && activation->has_new_app ? find_refusals(installation, began) : NULL;
        if (r < 0)
                return refusals ? error_set(error, r, "%s\n%s", text_keep_end(plan->pool, error->text),
                                            refusals)
                                : r;
        if (!activation->flaw)
                activation->flaw = refusals;

        warn_of_open_ports(installation);
        warn_of_unkept_database(plan);
        if (activation->deployer)
                return 0;
        installation_tell(installation, "%sGET %s was answered %d in %s.",
                          activation->enable
                                  ? pool_printf(plan->pool, "%s.socket is enabled, and ", plan->layout->name)
                                  : "",
                          trial.probe.path, trial.probe.status, describe_span(trial.probe.took).text);
        return 0;
}

int activation_undo(Activation *activation, Error *error) {
        const Layout *layout = activation->installation->plan->layout;
        if (!activation->has_begun)
                return 0;
        Error ignored;
        (void) service_refresh_secrets(layout->name, layout->user, &ignored);

        /* A service that slept has been woken with the new config, and its app may not even start. */
        Effect effect = activation->done == EFFECT_RELOAD ? EFFECT_RESTART : activation->done;
        return take_effect(activation, effect, error);
}
