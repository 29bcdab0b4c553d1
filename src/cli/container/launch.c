/* Decides all that a container gets. Of the request, only words and variables reach Podman, and those in
 * places where they cannot be taken for its flags. */
#include "cli/container/launch.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/filesystem.h"
#include "base/json.h"
#include "base/value.h"
#include "cli/common/stream.h"
#include "cli/container/volumes.h"
#include "cli/host/cgroups.h"
#include "cli/host/podman.h"
#include "cli/host/ports.h"

#define SETTINGS_FILE "containers.conf"
#define VALUE_NAME "LULL_VALUE_%zu"
#define PODMAN_INIT "/usr/libexec/podman/catatonit"

PRINTF(2, 3) static void add(PodmanRun *run, const char *format, ...) {
        va_list arguments;
        va_start(arguments, format);
        run->lacks_memory |= strings_add(&run->command, pool_vprintf(&run->pool, format, arguments)) < 0;
        va_end(arguments);
}

static bool write_toml_text(const char *text, Buffer *out) {
        static const unsigned char delete = 0x7f;
        for (size_t left = strlen(text); left > 0;) {
                size_t length = utf8_sequence_length(text, left);
                unsigned char first = (unsigned char) *text;
                if (length == 0)
                        return false;
                if (first < ' ' || first == delete || first == '"' || first == '\\')
                        buffer_printf(out, "\\u%04x", first);
                else
                        buffer_append(out, text, length);
                text += length;
                left -= length;
        }
        return true;
}

/* A value must not show in a command line, nor be in the environment of root's Podman, and --env-file has no
 * room for a line break. So the values are defaults in a containers.conf, under other names since the image's
 * own variables outrank defaults, and --env-merge gives each its real name. */
static int write_variables(PodmanRun *run, const ContainerRequest *request, const char *path, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        buffer_append_text(&text, "[containers]\ndefault_sysctls = []\nenv = [\n");
        for (size_t i = 0; request->variables[i]; i++) {
                const char *variable = request->variables[i];
                int name_length = (int) strcspn(variable, "=");
                buffer_printf(&text, "\"" VALUE_NAME "=", i);
                if (!write_toml_text(variable + name_length + 1, &text))
                        return error_set(error, -EILSEQ, "the variable %.*s is not UTF-8, which Podman needs",
                                         name_length, variable);
                buffer_append_text(&text, "\",\n");
                add(run, "--env-merge=%.*s=${" VALUE_NAME "}", name_length, variable, i);
                add(run, "--unsetenv=" VALUE_NAME, i);
        }
        buffer_append_text(&text, "{ append = true },\n]\n");
        if (buffer_error(&text) < 0)
                return error_set(error, -ENOMEM, "%m");

        CLEANUP(closep) int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
        if (file < 0 || write_buffer(file, &text) < 0)
                return error_set(error, negative_errno(), "cannot write %s: %m", path);
        return 0;
}

static int add_volumes(PodmanRun *run, const ContainerSettings *settings, uid_t first_id, Error *error) {
        Strings *paths = &run->image.volumes;
        for (size_t i = 0; i < settings->volumes.count; i++)
                if (!strings_contain(paths, settings->volumes.items[i]))
                        run->lacks_memory |= strings_add(paths, settings->volumes.items[i]) < 0;
        CLEANUP(closep) int volumes = volumes_open(settings->service, error);
        int r = volumes < 0 ? volumes : volumes_show(&run->pool, volumes, settings->service, error);
        if (r < 0)
                return r;

        for (size_t i = 0; i < paths->count; i++) {
                Volume volume = { .path = paths->items[i] };
                r = volume_prepare(&run->pool, volumes, &run->image, first_id, &volume, error);
                if (r < 0)
                        return r;
                add(run, "--volume=%s/%s:%s:nodev,nosuid%s",
                    image_volumes_path(&run->pool, settings->service), volume.name, volume.path,
                    volume.wants_owner ? ",U" : "");
        }

        /* An image that keeps its own data there has no use for the host's. */
        for (char **folder = settings->sockets.items; folder && *folder; folder++)
                if (folder_check(*folder) == 0 && !strings_contain(paths, *folder))
                        add(run, "--volume=%s:%s:ro,nodev,nosuid", *folder, *folder);
        return 0;
}

static uint16_t own_port(const ContainerRequest *request) {
        const char *text = variables_find((char *const *) request->variables, "PORT", strlen("PORT"));
        uint64_t port = 0;
        return text && parse_number(text, &port) >= 0 && port <= UINT16_MAX ? (uint16_t) port : 0;
}

static int add_network(PodmanRun *run, const ContainerSettings *settings, const ContainerRequest *request,
                       Error *error) {
        add(run, "--network=ns:%s", image_network_path(&run->pool, settings->service));

        /* Some servers bind the address that their host name has. */
        add(run, "--hostname=%s", settings->service);
        add(run, "--add-host=%s:127.0.0.1", settings->service);
        if (!settings->is_outbound)
                return 0;

        add(run, "--dns=" CONTAINER_RESOLVER_ADDRESS);
        add(run, "--add-host=host.containers.internal;host.docker.internal:" CONTAINER_HOST_ADDRESS);
        CLEANUP(closep) int cgroup = cgroup_open_own_unit(settings->service, error);
        return cgroup < 0 ? cgroup
                          : ports_fall_back_to_host(cgroup, CONTAINER_HOST_ADDRESS, own_port(request), error);
}

/* Like `podman exec`, a command goes past the entry point, which is often the server itself. */
static void add_command_flags(PodmanRun *run, const ContainerSettings *settings, const char *program,
                              bool has_terminal) {
        Buffer list = { 0 };
        Json json = { .out = &list };
        json_begin_array(&json, NULL);
        json_string(&json, NULL, program);
        json_end_array(&json);
        add(run, "--entrypoint=%s", pool_adopt(&run->pool, buffer_steal(&list)));
        add(run, "--name=lull-%s.command.%d", settings->service, getpid());
        add(run, "--interactive");
        if (has_terminal)
                add(run, "--tty");

        /* The first process of a container is deaf to Ctrl-C unless it has a handler. */
        if (has_terminal && access(PODMAN_INIT, X_OK) == 0)
                add(run, "--init");
}

int podman_run_prepare(PodmanRun *run, const ContainerSettings *settings, const ContainerRequest *request,
                       const char *folder, bool has_terminal, Error *error) {
        static const char *const always[] = {
                "--rm",
                "--replace",
                "--pull=never",
                "--cgroups=split",
                "--log-driver=none",
                "--sdnotify=ignore",
                "--no-healthcheck",
                "--http-proxy=false",
                "--detach-keys=",
                "--image-volume=ignore",
        };
        Pool *pool = &run->pool;
        const char *service = settings->service;
        const char *settings_file = pool_printf(pool, "%s/" SETTINGS_FILE, folder);
        uid_t first_id = 0;
        int r = image_read(pool, image_release_path(pool, service, request->release), &run->image, error);
        if (r >= 0)
                r = image_find_first_id(service, &first_id, error);
        if (r < 0)
                return r;

        add(run, "podman");
        add(run, "--module=%s", settings_file);
        add(run, PODMAN_NO_EVENTS);
        add(run, "run");
        for (size_t i = 0; i < ELEMENTS(always); i++)
                add(run, "%s", always[i]);
        add(run, "--cidfile=%s/" CONTAINER_ID_FILE, folder);
        add(run, "--pidfile=%s/" CONTAINER_PID_FILE, folder);
        add(run, "--uidmap=0:%u:%u", first_id, CONTAINER_IDS);
        add(run, "--gidmap=0:%u:%u", first_id, CONTAINER_IDS);
        if ((r = write_variables(run, request, settings_file, error)) < 0 ||
            (r = add_volumes(run, settings, first_id, error)) < 0 ||
            (r = add_network(run, settings, request, error)) < 0)
                return r;

        const char **words = request->words;
        if (!request->is_server)
                add_command_flags(run, settings, *words++, has_terminal);
        else if (streq(request->app, service))
                add(run, "--name=lull-%s", service);
        else
                add(run, "--name=lull-%s.app.%s", service, request->app);
        add(run, "--");
        add(run, "%s", run->image.id);
        for (; *words; words++)
                add(run, "%s", *words);
        return run->lacks_memory ? error_set(error, -ENOMEM, "%m") : pool_error(pool, error);
}

void podman_run_release(PodmanRun *run) {
        image_release(&run->image);
        strings_release(&run->command);
        pool_release(&run->pool);
}
