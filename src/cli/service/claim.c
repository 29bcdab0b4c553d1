/* Looks for other holders of a name, among files, units and services. */
#include "cli/service/claim.h"

#include "base/filesystem.h"
#include "cli/common/stream.h"

static const char *const prefixes[] = { "/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib" };
static const char *const suffixes[] = { "service", "socket" };

/* These folders under /run have no unit or tmpfiles.d entry of their own name to show that they are taken. */
static const char *const reserved_names[] = { "lock", "log", "lull", "systemd", "user" };

static int refuse_name(const Layout *layout, const char *holder, Error *error) {
        return error_set(error, -EEXIST,
                         "the name %s belongs to %s, which is not a lull service; choose another",
                         layout->name, holder);
}

/* A file of the same name would hide the other's. */
static int check_folder(const Layout *layout, const char *folder, const char *suffix, Error *error) {
        const char *path = pool_printf(layout->pool, "%s/%s.%s", folder, layout->name, suffix);
        return layout_has(layout, path) && !layout_owns(layout, path) ? refuse_name(layout, path, error) : 0;
}

static int check_files(const Layout *layout, Error *error) {
        Pool *pool = layout->pool;
        int r = check_folder(layout, pool_parent(pool, layout->files[FILE_TMPFILES]), "conf", error);
        for (size_t i = 0; i < ELEMENTS(suffixes) && r >= 0; i++)
                r = check_folder(layout, layout->unit_folder, suffixes[i], error);

        for (size_t i = 0; i < ELEMENTS(prefixes) && r >= 0; i++) {
                const char *units =
                        pool_printf(pool, "%s/systemd/%s", prefixes[i], layout->user ? "user" : "system");
                for (size_t j = 0; j < ELEMENTS(suffixes) && r >= 0; j++)
                        r = check_folder(layout, units, suffixes[j], error);
                if (r >= 0 && !layout->user)
                        r = check_folder(layout, pool_printf(pool, "%s/tmpfiles.d", prefixes[i]), "conf",
                                         error);
        }
        return r;
}

/* Finds generated and transient units too. */
static int check_manager(const Layout *layout, sd_bus *bus, Error *error) {
        for (size_t i = 0; bus && i < ELEMENTS(suffixes); i++) {
                CLEANUP(freep) char *path = NULL;
                int r = unit_get_text(bus, layout->name, suffixes[i], "Unit", "FragmentPath", &path, error);
                if (r < 0)
                        return r;
                if (path[0] != '\0' && layout_has(layout, path) && !layout_owns(layout, path))
                        return refuse_name(layout, path, error);
        }
        return 0;
}

/* The tmpfiles.d entry would change the folder's owner and mode. */
static int check_socket_folder(const Layout *layout, Error *error) {
        bool taken = layout_has(layout, layout->socket_folder) && !layout_has(layout, layout->socket) &&
                     !layout_has(layout, layout->files[FILE_CONFIG]);
        for (size_t i = 0; i < ELEMENTS(reserved_names); i++)
                taken = taken || streq(layout->name, reserved_names[i]);
        return taken ? refuse_name(layout, layout->socket_folder, error) : 0;
}

/* A host name has no letter case, and nginx refuses two upstreams that differ in nothing else. */
static int check_services(const Layout *layout, Error *error) {
        const char *folder = pool_parent(layout->pool, layout_on_disk(layout, layout->files[FILE_CONFIG]));
        const char *own = filename_base(layout->files[FILE_CONFIG]);
        CLEANUP(closedirp) DIR *configs = opendir(folder);
        for (const struct dirent *entry; configs && (entry = readdir(configs));)
                if (strcaseeq(entry->d_name, own) && !streq(entry->d_name, own))
                        return error_set(
                                error, -EEXIST,
                                "there is a service %.*s, and a proxy cannot tell names apart by letter case; "
                                "choose another name",
                                (int) strlen(layout->name), entry->d_name);
        return 0;
}

int claim_name(const Layout *layout, sd_bus *bus, Error *error) {
        if (layout_has_units(layout))
                return 0;
        int r = check_files(layout, error);
        if (r >= 0)
                r = check_manager(layout, bus, error);
        if (r >= 0)
                r = check_socket_folder(layout, error);
        return r < 0 ? r : check_services(layout, error);
}

int claim_files(const Layout *layout, const Rendering *rendering, Error *error) {
        for (size_t i = 0; i < rendering->count; i++) {
                if (layout_has(layout, rendering->files[i].path))
                        return error_set(
                                error, -EEXIST,
                                "%s exists.\nChange the service with `lull set%s %s`, start it afresh with "
                                "--force, or choose another name.",
                                layout_on_disk(layout, rendering->files[i].path), layout_scope_flag(layout),
                                layout->name);
        }
        return 0;
}
