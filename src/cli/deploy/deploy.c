/* lull deploy and lull rollback: the server proves a release, this command switches the link, and the server
 * follows the link. */
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/filesystem.h"
#include "cli/common/terminal.h"
#include "cli/common/tool.h"
#include "cli/deploy/detach.h"
#include "cli/deploy/first.h"
#include "cli/deploy/piped.h"
#include "cli/host/hints.h"
#include "cli/host/paths.h"
#include "cli/host/podman.h"
#include "cli/host/untrusted.h"
#include "cli/service/ask.h"
#include "cli/service/image.h"
#include "cli/service/installed.h"
#include "cli/service/release-link.h"
#include "cli/service/state.h"
#include "cli/service/switches.h"
#include "cli/systemd/bus.h"
#include "cli/systemd/timers.h"
#include "cli/verbs.h"

#define WATCH_INTERVAL (200 * MSEC)

static const char deploy_help[] =
        "Usage: lull deploy [NAME | --control PATH] DIR\n"
        "       lull deploy [NAME] -\n"
        "       lull deploy NAME --image REF\n\n"
        "Runs ExecDeploy= in the release DIR, starts its code beside the old, and once that answers\n"
        "switches ReleaseLink= and the traffic. If anything fails, both stay where they were and the\n"
        "exit status is 1. NAME is app unless given.\n\n"
        "With -, the release is a tar archive on standard input. lull unpacks it into a new folder,\n"
        "runs ExecBuild= there, and keeps KeepReleases= such folders:\n"
        "    git archive HEAD | ssh HOST sudo lull deploy shop -\n\n"
        "  --image REF           Pull this image for a service with --image; requests wait for the switch\n"
        "  --control PATH        Ask the server at this control socket\n"
        "  --user                NAME is a service of your own systemd\n";

static const char rollback_help[] =
        "Usage: lull rollback [NAME | --control PATH]\n\n"
        "Returns to the release that served before this one, as a deploy without ExecDeploy=.\n"
        "A second rollback undoes the first. NAME is app unless given.\n\n"
        "  --control PATH        Ask the server at this control socket\n"
        "  --user                NAME is a service of your own systemd\n";

typedef struct Deploy {
        Conversation conversation;
        Target target;
        Config *config; /* of a named service */
        char *link_path;
        ReleaseLink link;
        char *folder, *linked_before;
        bool switched;
        bool has_shown_output; /* the steps have ended with what ExecDeploy= printed, so its end is not lost
                                */
        ReleaseStore store;    /* its `path` is set if lull has made the folder */
        int outcome;           /* of the last conversation */
        Buffer answer;

        /* For a first release, which may take several tries. */
        Deployer deployer;
        ServiceProbe *probe; /* of the try that runs, or NULL */
        unsigned n_attempts;
} Deploy;

static volatile sig_atomic_t interrupted;

static void note_interruption(int number) {
        static const char notice[] =
                "giving up, after a build or migration that runs; interrupt again to leave without cleaning up\n";
        int saved = errno;
        interrupted = true;
        (void) !write(STDERR_FILENO, notice, sizeof(notice) - 1);
        errno = saved;
}

/* The server lets a migration end, which must not lose its folder half way. So the command stays,
 * refuses the switch, and cleans up. */
static void catch_interruptions(void) {
        static const int numbers[] = { SIGHUP, SIGINT, SIGTERM };
        const struct sigaction action = { .sa_handler = note_interruption,
                                          .sa_flags = SA_RESETHAND | SA_RESTART };
        for (size_t i = 0; i < ELEMENTS(numbers); i++)
                if (!signal_is_ignored(numbers[i]))
                        (void) sigaction(numbers[i], &action, NULL);
}

static int refuse_interrupted(Error *error) {
        return error_set(error, -ECANCELED, "interrupted, so nothing was switched");
}

static void deploy_release(Deploy *deploy) {
        buffer_release(&deploy->answer);
        release_store_close(&deploy->store);
        release_link_close(&deploy->link);
        config_unref(deploy->config);
        free(deploy->link_path);
        free(deploy->folder);
        free(deploy->linked_before);
}

static int survey(const Target *target, Survey *result, Error *error) {
        if (target->path)
                return survey_control(result, target->path, error);
        CLEANUP(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        int r = manager_connect(target->user, &bus, error);
        return r < 0 ? r : survey_service(result, bus, target->name, target->user, error);
}

/* Root writes where the config says, and not where a service's own processes might claim. */
static int find_link(Deploy *deploy, Error *error) {
        const Target *target = &deploy->target;
        CLEANUP(survey_release) Survey found = { 0 };
        CLEANUP(freep) char *path = NULL;
        int r = survey(target, &found, error);
        if (r >= 0 && target->name)
                r = service_config_path(target->name, target->user, &path, error);
        if (r >= 0 && path)
                r = config_load_without_roots(path, &deploy->config, error);
        if (r >= 0 && path)
                r = timers_check(deploy->config, error);
        if (r < 0)
                return r;

        const char *link = path ? deploy->config->server.release_link : found.status.release_link;
        if (!link && !path && found.status.last_error)
                return error_set(error, -EINVAL, "%s", found.status.last_error);
        if (!link)
                return error_set(
                        error, -EINVAL,
                        "%s has no ReleaseLink=; add the link that its paths lead through to [Server], "
                        "as in ReleaseLink=/srv/shop/current%s",
                        path ? path : "the server's config", path ? "" : ", and reload");
        deploy->link_path = strdup(link);
        return deploy->link_path ? 0 : error_set(error, -ENOMEM, "%m");
}

/* The app whose image comes from the service's link, or NULL. */
static const AppConfig *find_container(const Deploy *deploy) {
        const Config *config = deploy->config;
        for (size_t i = 0; config && i < config->n_apps; i++)
                if (config->apps[i].image && config->server.release_link &&
                    streq(config->apps[i].image, config->server.release_link))
                        return &config->apps[i];
        return NULL;
}

static int refuse_files_for_container(const Deploy *deploy, Error *error) {
        const char *name = deploy->target.name;
        return error_set(error, -EINVAL,
                         "%s runs a container, so its releases are images: lull deploy %s --image REF", name,
                         name);
}

static int resolve_folder(Deploy *deploy, const char *folder, Error *error) {
        deploy->folder = realpath(folder, NULL);
        int r = deploy->folder ? folder_check(deploy->folder) : negative_errno();
        if (r == -ENOTDIR && deploy->folder)
                return error_set(
                        error, r,
                        "cannot use %s as a release: %m; an archive goes to standard input, with - for DIR",
                        folder);
        if (r < 0)
                return error_set(error, r, "cannot use %s as a release: %m", folder);
        if (!find_container(deploy))
                return 0;

        /* The server would find that out only after it has stopped the container that serves. */
        CLEANUP(image_release) Image image = { 0 };
        if (image_read(&deploy->store.pool, deploy->folder, &image, error) < 0)
                return refuse_files_for_container(deploy, error);
        if (!image_is_present(&image))
                return error_set(error, -ENOENT,
                                 "the image of that release, which was %s, has been removed from Podman",
                                 image.reference);
        return 0;
}

static int find_previous(Deploy *deploy, Error *error) {
        CLEANUP(survey_release) Survey found = { 0 };
        int r = survey(&deploy->target, &found, error);
        if (r < 0)
                return r;

        /* Where the link leads to a release that was refused, the one before is that which serves. */
        CLEANUP(freep) char *linked = realpath(deploy->link_path, NULL);
        const char *previous = found.status.release;
        if (!previous || (linked && streq(linked, previous)))
                previous = found.status.previous_release;
        CLEANUP(pool_release) Pool pool = { 0 };
        r = switches_find_previous(&pool, deploy->target.name, deploy->target.user, linked, previous,
                                   &previous, error);
        if (r < 0)
                return r;
        if (!previous)
                return error_set(
                        error, -ENOENT,
                        "no earlier release is known; `lull deploy` takes its folder, but runs ExecDeploy=");
        return resolve_folder(deploy, previous, error);
}

/* Steps come in batches. What ExecDeploy= prints is indented. */
static bool steps_start_app(const char *text) {
        return after_prefix(text, CONTROL_STEP_STARTING) || strstr(text, "\n" CONTROL_STEP_STARTING);
}

static bool steps_end_with_output(const char *text) {
        const char *end = memrchr(text, '\n', MAX(strlen(text), 1U) - 1);
        return after_prefix(end ? end + 1 : text, "  ");
}

/* The verdict quotes that output again, for a reload and for `lull status`. */
static int deploy_report_failure(const Deploy *deploy, const char *text) {
        const char *verdict = deploy->has_shown_output ? strstr(text, CONTROL_NOT_DEPLOYED) : NULL;
        const char *quote = strchrnul(verdict ? verdict : text, '\n'), *rest = quote;
        while (verdict && (after_prefix(rest, "\n  ") || after_prefix(rest, "\n[...]")))
                rest = strchrnul(rest + 1, '\n');
        return report_failure("%.*s%s", (int) (quote - text), text, rest);
}

static int deploy_hear(Conversation *conversation, ControlVerdict verdict, const char *text, Error *error) {
        Deploy *deploy = CONTAINER_OF(conversation, Deploy, conversation);
        conversation->repeatable = false;
        if (verdict == CONTROL_STEP) {
                print_lines(stdout, 0, text);
                deploy->has_shown_output = steps_end_with_output(text);
                if (deploy->probe && steps_start_app(text))
                        deploy->probe->began = clock_now(CLOCK_MONOTONIC);
                return 0;
        }
        if (deploy->switched)
                return 0;
        if (interrupted)
                return refuse_interrupted(error);
        print_lines(stdout, 0, "switching ReleaseLink=");
        int r = release_link_switch(&deploy->link, error);
        deploy->switched = r >= 0;
        return r;
}

static int deploy_watch(Conversation *conversation, Error *error) {
        const Deploy *deploy = CONTAINER_OF(conversation, Deploy, conversation);
        const ServiceProbe *probe = deploy->probe;
        conversation->gives_up = interrupted && !deploy->switched;
        return probe && probe->began > 0 ? probe->watch(probe->userdata, error) : 0;
}

static int deploy_ask(Deploy *deploy, ControlRequest request, Error *error) {
        if (interrupted)
                return refuse_interrupted(error);
        Buffer *answer = &deploy->answer;
        deploy->conversation = (Conversation){ request,      deploy->folder,     deploy_hear,
                                               deploy_watch, .repeatable = true, .timeout = WATCH_INTERVAL };
        int outcome = ask_service(&deploy->target, &deploy->conversation, answer, error);

        /* The server left at the last step. Its successor has to prove the code too, but not to migrate
         * again. */
        if (deploy->switched && (outcome == -ECONNRESET || outcome == CONTROL_STOPPING)) {
                deploy->conversation = (Conversation){ CONTROL_ROLLBACK, deploy->folder, deploy_hear,
                                                       .repeatable = true, .awaits_successor = true };
                outcome = ask_service(&deploy->target, &deploy->conversation, answer, error);
        }

        Error worse;
        if (!outcome_is_live(outcome) && deploy->switched && release_link_restore(&deploy->link, &worse) < 0)
                report_failure("%s", worse.text);
        return outcome;
}

static int deploy_attempt(Deployer *deployer, ServiceProbe *probe, Error *error) {
        Deploy *deploy = CONTAINER_OF(deployer, Deploy, deployer);
        if (deploy->n_attempts++ > 0)
                print_lines(stdout, 0, "trying again, with another way for the app to listen");
        deploy->probe = probe;
        deploy->outcome = deploy_ask(deploy, CONTROL_DEPLOY, error);
        deploy->probe = NULL;
        deployer->is_live = outcome_is_live(deploy->outcome);
        if (deployer->is_live)
                return 0;
        if (deploy->outcome < 0)
                return deploy->outcome;
        probe->app_failed = probe->began > 0 && !deploy->switched && !interrupted;
        return error_set(error, -EREMOTEIO, "%s", text_keep_end(probe->pool, buffer_data(&deploy->answer)));
}

static bool may_fit_service(const Deploy *deploy) {
        return !deploy->link.former && deploy->target.name && (deploy->target.user || geteuid() == 0);
}

/* Sets the outcome, and returns the status to exit with. */
static int deploy_run(Deploy *deploy, ControlRequest request) {
        Error error;
        deploy->outcome = CONTROL_FAILED;
        if (request == CONTROL_DEPLOY && may_fit_service(deploy)) {
                catch_interruptions();
                deploy->deployer.attempt = deploy_attempt;
                if (first_release_deploy(&deploy->target, deploy->folder, &deploy->deployer, &error) < 0)
                        return deploy_report_failure(deploy, error.text);
        }
        if (!deploy->deployer.is_live)
                deploy->outcome = deploy_ask(deploy, request, &error);
        if (deploy->outcome == CONTROL_FAILED && deploy->has_shown_output)
                return deploy_report_failure(deploy, buffer_data(&deploy->answer));
        return report_answer(deploy->outcome, &deploy->answer, &error);
}

static int update_jobs(Deploy *deploy) {
        const Target *target = &deploy->target;
        CLEANUP(buffer_release) Buffer changes = { 0 };
        Error error;
        int r = target->name ? timers_update(target->name, target->user, deploy->config, &changes, &error)
                             : 0;
        int status = print_buffer(&changes);
        return r < 0 ? report_failure("the release serves, but its jobs are the old ones: %s", error.text)
                     : status;
}

/* The link and the server may disagree on what is live, and what came before. */
static int list_needed_folders(Deploy *deploy, Strings *needed, Error *error) {
        CLEANUP(survey_release) Survey found = { 0 };
        int r = survey(&deploy->target, &found, error);
        const char *folders[] = { deploy->folder, deploy->linked_before, found.status.release,
                                  found.status.previous_release };
        for (size_t i = 0; i < ELEMENTS(folders) && r >= 0; i++)
                if (folders[i] && strings_add(needed, folders[i]) < 0)
                        r = error_set(error, -ENOMEM, "%m");
        return r;
}

/* For a folder that lull has made. Neither outcome changes that of the deploy. */
static void keep_or_discard(Deploy *deploy) {
        ReleaseStore *store = &deploy->store;
        Error error;
        if (!deploy->switched && release_store_discard(store, &error) < 0)
                report_warning("%s", error.text);

        /* After a switch that was undone, a server may still have it on record. The next deploy removes it.
         */
        if (!deploy->switched || !streq(pool_real_path(&store->pool, deploy->link_path), deploy->folder))
                return;

        CLEANUP(strings_release) Strings needed = { 0 };
        CLEANUP(buffer_release) Buffer removed = { 0 };
        int r = release_store_keep(store, &error);
        if (r >= 0)
                r = list_needed_folders(deploy, &needed, &error);
        if (r >= 0)
                r = release_store_prune(store, deploy->config->server.keep_releases, &needed, &removed,
                                        &error);
        if (buffer_size(&removed) > 0)
                print_lines(stdout, 0, buffer_data(&removed));
        if (r < 0)
                report_warning("older releases stay: %s", error.text);
}

static int deploy_open(Deploy *deploy, bool makes_folder, Error *error) {
        (void) setvbuf(stdout, NULL, _IOLBF, 0);

        /* A connection that drops must not end the command between two steps. */
        (void) signal(SIGPIPE, SIG_IGN);
        int r = find_link(deploy, error);
        if (r >= 0 && makes_folder)
                r = folder_make(pool_parent(&deploy->store.pool, deploy->link_path), error);
        return r < 0 ? r : release_link_lock(&deploy->link, deploy->link_path, error);
}

/* Returns the status to exit with. */
static int switch_to_folder(Deploy *deploy, ControlRequest request) {
        Error error;
        if (release_link_prepare(&deploy->link, deploy->folder, &error) < 0)
                return report_failure("%s", error.text);

        printf(request == CONTROL_DEPLOY ? "deploying " : "rolling back to ");
        const char *image = image_describe_release(&deploy->store.pool, deploy->target.name, deploy->folder);
        print_lines(stdout, 0, image ? image : deploy->folder);
        deploy->linked_before = realpath(deploy->link_path, NULL);
        int status = deploy_run(deploy, request);
        if (!outcome_is_live(deploy->outcome))
                return status;
        switches_note(deploy->target.name, deploy->target.user, deploy->config, deploy->linked_before);
        return update_jobs(deploy) == EXIT_SUCCESS ? status : EXIT_FAILURE;
}

/* Deploys the store's new release. */
static int switch_to_made_folder(Deploy *deploy) {
        deploy->folder = strdup(deploy->store.path);
        if (!deploy->folder)
                return report_failure("out of memory");
        catch_interruptions();
        int status = switch_to_folder(deploy, CONTROL_DEPLOY);
        keep_or_discard(deploy);
        return status;
}

/* The server would refuse it too, but only after the upload and the build. */
static int check_ready(const Target *target, Error *error) {
        CLEANUP(survey_release) Survey found = { 0 };
        int r = survey(target, &found, error);
        if (r >= 0 && streq(found.status.state, "stopped"))
                return error_set(error, -ENOTCONN,
                                 "%s.socket is not listening; `systemctl %sstart %s.socket` starts it",
                                 target->name, target->user ? "--user " : "", target->name);
        if (r >= 0 && streq(found.status.state, "paused"))
                return error_set(error, -EBUSY, "%s is paused, and no app may start; `lull resume` ends that",
                                 target->name);
        return r;
}

static int deploy_archive(Deploy *deploy) {
        const Target *target = &deploy->target;
        if (!target->name)
                return usage_error("deploy",
                                   "an archive is unpacked in a service's sandbox, so - needs a NAME");
        if (isatty(STDIN_FILENO))
                return usage_error("deploy",
                                   "- needs an archive, as in `git archive HEAD | lull deploy %s -`; "
                                   "ssh needs -T for that",
                                   target->name);
        if (!target->user && geteuid() != 0)
                return report_failure("only root can deploy an archive to the service %s; use sudo",
                                      target->name);

        Error error;
        if (detach_from_caller(&error) < 0 || check_ready(target, &error) < 0 ||
            deploy_open(deploy, true, &error) < 0)
                return report_failure("%s", error.text);
        if (find_container(deploy) && refuse_files_for_container(deploy, &error) < 0)
                return report_failure("%s", error.text);

        CLEANUP(strings_release) Strings needed = { 0 };
        if (list_needed_folders(deploy, &needed, &error) < 0)
                return report_failure("%s", error.text);
        catch_interruptions();
        int status = piped_release_make(target, deploy->config, &needed, &deploy->store);
        return status == EXIT_SUCCESS ? switch_to_made_folder(deploy) : status;
}

static int make_image_release(Deploy *deploy, const Strings *volumes, Error *error) {
        Pool *pool = &deploy->store.pool;
        const char *name = deploy->target.name;
        const AppConfig *app = find_container(deploy);
        CLEANUP(image_release) Image live = { 0 };
        CLEANUP(image_release) Image image = { 0 };
        (void) image_read(pool, deploy->link_path, &live, error);
        int r = podman_check(error);
        if (r >= 0)
                r = image_fetch(pool, deploy->target.instead, live.id, &image, error);
        if (r < 0)
                return r;
        if (live.id && image_has_moved_from(&live, &image, pool_printf(pool, "%u", app->port)))
                return error_set(
                        error, -EADDRNOTAVAIL,
                        "%s exposes %s, and no longer port %u. To change both: lull set %s --image %s --port N",
                        image.reference, image_describe_list(pool, &image.ports), app->port, name,
                        image.reference);

        /* It would start with no data, pass its proof, and lose what it writes at each sleep. */
        const char *dropped = image_find_dropped_volume(&live, &image, volumes);
        if (dropped)
                return error_set(error, -ENODATA,
                                 "%s no longer has the VOLUME %s, so the app would not find its data.\n"
                                 "To keep that folder, first: lull set %s --volume %s\n"
                                 "To go on without it: lull set %s --image %s",
                                 image.reference, dropped, name, pool_shell_word(pool, dropped), name,
                                 image.reference);

        r = release_store_open(&deploy->store, name, deploy->link_path, error);
        return r < 0 ? r : image_begin_release(name, &image, &deploy->store, error);
}

static int deploy_image(Deploy *deploy) {
        const Target *target = &deploy->target;
        if (!target->name || target->user)
                return usage_error("deploy", "--image needs the NAME of a system service");
        if (!image_read_reference(&deploy->store.pool, target->instead))
                return usage_error("deploy", "--image takes " IMAGE_TAKES ", not \"%s\"", target->instead);
        if (geteuid() != 0)
                return report_failure("only root can deploy an image to the service %s; use sudo",
                                      target->name);

        Error error;
        CLEANUP(pool_release) Pool pool = { 0 };
        Layout layout = { .pool = &pool, .name = target->name };
        CLEANUP(plan_release) Plan plan = plan_init(&layout);
        if (check_ready(target, &error) < 0)
                return report_failure("%s", error.text);
        if (layout_resolve(&layout, &error) < 0 || plan_load(&plan, &error) < 0 ||
            !plan_flag(&plan, FLAG_IMAGE))
                return report_failure("%s runs no container; `lull set %s --image REF` makes it run one",
                                      target->name, target->name);
        if (deploy_open(deploy, true, &error) < 0)
                return report_failure("%s", error.text);
        if (!find_container(deploy))
                return report_failure("no [App] of %s has Image=%s, so a deploy would change nothing",
                                      target->name, deploy->link_path);

        int status;
        if (make_image_release(deploy, &plan.flags.values[FLAG_VOLUME], &error) >= 0)
                status = switch_to_made_folder(deploy);
        else {
                status = report_failure("%s", error.text);
                (void) release_store_discard(&deploy->store, &error);
        }
        if (deploy->store.folder >= 0 && image_unpin_unused(target->name, &error) < 0)
                report_warning("older images cannot be pruned: %s", error.text);
        return status;
}

/* Without a last operand or an image it rolls back. */
static int switch_chosen(const void *userdata) {
        const Target *target = userdata;
        const char *folder = target->last_operand;
        CLEANUP(deploy_release)
        Deploy deploy = { .target = *target, .link = RELEASE_LINK_CLOSED, .store = RELEASE_STORE_CLOSED };
        if (target->instead)
                return deploy_image(&deploy);
        if (folder && streq(folder, "-"))
                return deploy_archive(&deploy);

        Error error;
        int r = deploy_open(&deploy, false, &error);
        if (r >= 0)
                r = folder ? resolve_folder(&deploy, folder, &error) : find_previous(&deploy, &error);
        if (r < 0)
                return report_failure("%s", error.text);
        return switch_to_folder(&deploy, folder ? CONTROL_DEPLOY : CONTROL_ROLLBACK);
}

/* With --control, the server says where the link is. So root lends that server's owner no rights. */
static int switch_with_fitting_rights(Target target) {
        CLEANUP(freep) char *own_control = target_take_default(&target);
        int status = target.path ? untrusted_act_for_server(target.path, switch_chosen, &target)
                                 : switch_chosen(&target);
        return status < 0 ? report_failure("cannot act as the owner of %s", target.path) : status;
}

int verb_deploy(int argc, char **argv) {
        static const TargetFlags flags = {
                .path = "control", .help = deploy_help, .last_operand = "DIR", .instead = "image"
        };
        Target target = { 0 };
        int status = target_parse(&target, NULL, &flags, argc, argv);
        return status >= 0 ? status : switch_with_fitting_rights(target);
}

int verb_rollback(int argc, char **argv) {
        static const TargetFlags flags = { .path = "control", .help = rollback_help };
        Target target = { 0 };
        int status = target_parse(&target, NULL, &flags, argc, argv);
        return status >= 0 ? status : switch_with_fitting_rights(target);
}
