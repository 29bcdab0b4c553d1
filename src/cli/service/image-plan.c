/* Checks, renders and installs a service with --image. */
#include "cli/service/image-plan.h"

#include "base/filesystem.h"
#include "cli/common/template.h"
#include "cli/common/terminal.h"
#include "cli/host/podman.h"
#include "cli/service/switches.h"
#include "cli/systemd/unit-text.h"
#include "cli/templates.h"
#include "config/stand-in.h"

/* Where the databases that --with may name have their Unix sockets. */
static const struct {
        const char *unit, *folder;
} socket_folders[] = {
        { "postgresql", "/run/postgresql" },
        { "mariadb", "/run/mysqld" },
        { "mysql", "/run/mysqld" },
};

int image_verify(const Plan *plan, Error *error) {
        if (plan->layout->root)
                return error_set(
                        error, -EOPNOTSUPP,
                        "--image keeps its image in this host's Podman, so it does not go with --root");
        if (geteuid() != 0)
                return error_set(error, -EACCES, "--image keeps its image in root's Podman; use sudo");
        if (plan->selinux)
                return error_set(
                        error, -EOPNOTSUPP,
                        "--image does not work under SELinux: lull's policy lets no container share a service's\n"
                        "network and pipes. Give the container a unit of its own, and use --unit.");
        if (flag_is(&plan->flags, FLAG_IMAGE, IMAGE_UNKNOWN))
                return error_set(error, -ENOENT, "%s leads to no image; name one with --image",
                                 image_link_path(plan->pool, plan->layout->name));
        int r = podman_check(error);
        if (r < 0)
                return r;

        CLEANUP(freep) char *pasta = NULL;
        if (plan_is_outbound(plan) && program_locate("pasta", NULL, NULL, &pasta, error) < 0)
                return error_set(error, -ENOENT,
                                 "a container calls out through pasta; install the package passt");
        return 0;
}

const char *image_find_socket_folder(const char *unit) {
        for (size_t i = 0; i < ELEMENTS(socket_folders); i++)
                if (after_prefix(unit, socket_folders[i].unit))
                        return socket_folders[i].folder;
        return NULL;
}

static const char *render_flags(const Plan *plan) {
        const Strings *volumes = &plan->flags.values[FLAG_VOLUME];
        const Strings *units = &plan->flags.values[FLAG_WITH];
        Buffer out = { 0 };
        if (plan_is_outbound(plan))
                buffer_append_text(&out, " --outbound");
        for (size_t i = 0; i < volumes->count; i++)
                buffer_printf(&out, " --volume %s", unit_word(plan->pool, volumes->items[i], "%$"));
        for (size_t i = 0; i < units->count; i++) {
                const char *folder = image_find_socket_folder(units->items[i]);
                const char *flag = folder ? pool_printf(plan->pool, " --sockets %s", folder) : "";
                if (!strstr(buffer_data(&out), flag))
                        buffer_append_text(&out, flag);
        }
        return pool_adopt(plan->pool, buffer_steal(&out));
}

static const char *render_variable(Pool *pool, const char *name, const char *value) {
        return unit_word(pool, pool_printf(pool, "%s=%s", name, value), "%");
}

static const char *expand(const Plan *plan, const char *text) {
        Pool *pool = plan->pool;
        const char *name = plan->layout->name;
        const char *needs = "";
        if (plan_is_outbound(plan))
                needs = pool_printf(
                        pool, "BindsTo=%s.container-network.service\nAfter=%s.container-network.service\n",
                        name, name);
        const char *limits = "";
        if (plan_flag(plan, FLAG_MEMORY_MAX))
                limits = pool_printf(pool, "MemoryMax=%s\n", plan_flag(plan, FLAG_MEMORY_MAX));

        const char *cgroup = pool_printf(pool, "/system.slice/%s", image_slice(pool, name));
        const Placeholder values[] = {
                { "NAME", name },
                { "LULL", unit_word(pool, plan->lull, "%") },
                { "ACCOUNT_NAME", plan->sandbox.account.name },
                { "NETWORK_PATH", image_network_path(pool, name) },
                { "HOST_ADDRESS", CONTAINER_HOST_ADDRESS },
                { "RESOLVER_ADDRESS", CONTAINER_RESOLVER_ADDRESS },
                { "CONTAINER_SOCKET", image_socket_path(pool, name) },
                { "CONTAINER_PROGRAM", render_variable(pool, STAND_IN_PROGRAM_VARIABLE, plan->lull) },
                { "CONTAINER_CGROUP", render_variable(pool, STAND_IN_CGROUP_VARIABLE, cgroup) },
                { "CONTAINER_NEEDS", needs },
                { "CONTAINER_FLAGS", render_flags(plan) },
                { "CONTAINER_LIMITS", limits },
                { NULL, NULL },
        };
        return template_fill(pool, text, values);
}

const char *image_render_network(const Plan *plan) {
        return expand(plan, TEMPLATE_NETWORK_CONTAINER);
}

const char *image_render_runtime(const Plan *plan) {
        return expand(plan, TEMPLATE_RUNTIME_CONTAINER);
}

const char *image_render_app(const Plan *plan, const char *settings) {
        const Strings *command = &plan->flags.values[FLAG_COMMAND];
        Buffer out = { 0 };
        buffer_printf(&out, "[App %s]\nImage=%s\n", plan->app_name, plan->release_link);
        for (size_t i = 0; i < command->count; i++) {
                buffer_append_text(&out, i == 0 ? "ExecStart=" : " ");
                command_write_argument(command->items[i], true, &out);
        }
        buffer_printf(&out, "%s%s\n[Route /]\nApp=%s", command->count > 0 ? "\n" : "", settings,
                      plan->app_name);
        return pool_adopt(plan->pool, buffer_steal(&out));
}

static RenderedFile render_unit(const Plan *plan, const char *suffix, const char *text) {
        return (RenderedFile){ layout_unit(plan->layout, suffix), expand(plan, text),
                               .effect = EFFECT_RESTART };
}

void image_render_units(const Plan *plan, Rendering *rendering) {
        RenderedFile socket = render_unit(plan, "container.socket", TEMPLATE_CONTAINER_SOCKET);
        socket.starts = true;
        rendering_add(rendering, socket);
        rendering_add(rendering, render_unit(plan, "container@.service", TEMPLATE_CONTAINER));
        if (plan_is_outbound(plan))
                rendering_add(rendering,
                              render_unit(plan, "container-network.service", TEMPLATE_CONTAINER_NETWORK));
}

struct ImageChange {
        Pool *pool;
        const char *service;
        Image image;
        ReleaseLink link;
        ReleaseStore store;
        bool is_switched;
};

static int choose_port(Plan *plan, const Image *live, const Image *image, Error *error) {
        const char *port = plan_flag(plan, FLAG_PORT);
        if (port && !image_has_moved_from(live, image, port))
                return 0;
        if (image->ports.count == 0)
                return error_set(error, -EINVAL,
                                 "%s exposes no TCP port; name the one that its app binds with --port",
                                 image->reference);
        if (image->ports.count > 1)
                return error_set(error, -EINVAL, "%s exposes the ports %s; name the one for HTTP with --port",
                                 image->reference, image_describe_list(plan->pool, &image->ports));
        return flags_take(&plan->flags, FLAG_PORT, image->ports.items[0], error);
}

static int fetch(Plan *plan, bool has_port, bool dry_run, Image *image, Error *error) {
        const char *reference = pool_printf(plan->pool, "%s", plan_flag(plan, FLAG_IMAGE));
        CLEANUP(image_release) Image live = { 0 };
        (void) image_read(plan->pool, plan->release_link, &live, error);

        int r = dry_run ? image_inspect(plan->pool, reference, image, error)
                        : image_fetch(plan->pool, reference, live.id, image, error);
        if (r < 0 && dry_run && plan_flag(plan, FLAG_PORT))
                return 0;
        if (r < 0 && dry_run)
                return error_set(error, r,
                                 "--dry-run pulls nothing, so it cannot tell the port of %s; give --port",
                                 reference);
        if (r < 0)
                return r;

        const char *dropped = image_find_dropped_volume(&live, image, &plan->flags.values[FLAG_VOLUME]);
        if (dropped)
                report_warning(
                        "%s has no VOLUME %s. The data stays, but the app sees it only with --volume %s.",
                        reference, dropped, pool_shell_word(plan->pool, dropped));
        if (!has_port)
                return choose_port(plan, &live, image, error);

        const char *port = plan_flag(plan, FLAG_PORT);
        if (port && image->ports.count > 0 && !strings_contain(&image->ports, port))
                report_warning(
                        "%s exposes %s, and not %s. --port is where the app listens in the container; none is published.",
                        reference, image_describe_list(plan->pool, &image->ports), port);
        return 0;
}

int image_change_new(Plan *plan, bool has_port, bool dry_run, ImageChange **result, Error *error) {
        ImageChange *change = malloc(sizeof(ImageChange));
        if (!change)
                return error_set(error, -ENOMEM, "%m");
        *change = (ImageChange){ plan->pool, plan->layout->name, .link = RELEASE_LINK_CLOSED,
                                 .store = RELEASE_STORE_CLOSED };
        int r = fetch(plan, has_port, dry_run, &change->image, error);
        if (r < 0) {
                image_change_free(change);
                return r;
        }
        *result = change;
        return 0;
}

int image_change_apply(ImageChange *change, Error *error) {
        if (change->is_switched)
                return 0;
        const char *link = image_link_path(change->pool, change->service);
        int r = folder_make(pool_parent(change->pool, link), error);
        if (r >= 0)
                r = release_link_lock(&change->link, link, error);
        if (r >= 0)
                r = release_store_open(&change->store, change->service, link, error);
        if (r >= 0)
                r = image_begin_release(change->service, &change->image, &change->store, error);
        if (r >= 0)
                r = release_link_prepare(&change->link, change->store.path, error);
        if (r >= 0)
                r = release_link_switch(&change->link, error);
        change->is_switched = r >= 0;
        return r;
}

/* The folder stays until the next release is kept, since the server may have it on record. */
int image_change_undo(ImageChange *change, Error *error) {
        if (!change || !change->is_switched)
                return 0;
        change->is_switched = false;
        return release_link_restore(&change->link, error);
}

void image_change_keep(ImageChange *change, const Config *config) {
        if (!change || !change->is_switched)
                return;
        const char *before = change->link.former;
        switches_note(change->service, false, config, before);

        CLEANUP(strings_release) Strings spared = { 0 };
        CLEANUP(buffer_release) Buffer removed = { 0 };
        Error error;
        int r = before && strings_add(&spared, before) < 0 ? error_set(&error, -ENOMEM, "%m") : 0;
        if (r >= 0)
                r = release_store_keep(&change->store, &error);
        if (r >= 0)
                r = release_store_prune(&change->store, config->server.keep_releases, &spared, &removed,
                                        &error);
        if (r >= 0)
                r = image_unpin_unused(change->service, &error);
        if (r < 0)
                report_warning("older releases stay: %s", error.text);
}

ImageChange *image_change_free(ImageChange *change) {
        if (!change)
                return NULL;
        release_store_close(&change->store);
        release_link_close(&change->link);
        image_release(&change->image);
        free(change);
        return NULL;
}
