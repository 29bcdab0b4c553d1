/* Keeps a proxy's file in step with a service's flags, and loses no line of anyone else's. */
#include "cli/service/proxy-file.h"

#include <assert.h>
#include <glob.h>

#include "base/filesystem.h"
#include "cli/common/terminal.h"
#include "cli/host/untrusted.h"
#include "cli/service/proxy-sites.h"

/* The sum of the lines below it tells an edit from the lines of an earlier lull. */
#define PART_HEADER \
        "# lull renews this file unless it is edited. Add your lines where it is included. Sum %08x\n"

/* All that sets the parts apart from the lines which format 2 wrote into the file itself. */
#define REMARK "# Health and metrics are for this host alone."
#define FORMAT_2_REMARK "# Health quotes the app's errors."

ProxySetup plan_proxy_setup(const Plan *plan) {
        const Strings *domains = &plan->flags.values[FLAG_DOMAIN];
        const char *file = plan_flag(plan, FLAG_PROXY_FILE);
        ProxySetup setup = { .proxy = plan->proxy,
                             .file = file ? pool_printf(plan->pool, "%s", file) : NULL };
        char **items = setup.domains.items = pool_allocate(plan->pool, (domains->count + 1) * sizeof(char *));
        for (size_t i = 0; items && i < domains->count; i++)
                items[setup.domains.count++] = (char *) pool_printf(plan->pool, "%s", domains->items[i]);
        return setup;
}

/* A file that does not exist is empty. */
static int read_text(Pool *pool, const char *path, const char **text, Error *error) {
        CLEANUP(buffer_release) Buffer contents = { 0 };
        int r = file_read(path, MIB, &contents, error);
        if (r < 0 && r != -ENOENT && r != -ENOTDIR)
                return error_set(error, r, "--proxy-file: %s", error->text);
        if (strlen(buffer_data(&contents)) != buffer_size(&contents))
                return error_set(error, -EINVAL, "--proxy-file: %s has NUL bytes; save it as UTF-8", path);
        *text = pool_adopt(pool, buffer_steal(&contents));
        return 0;
}

static const char *replace_all(Pool *pool, const char *text, const char *old, const char *new) {
        Buffer out = { 0 };
        for (const char *found; old[0] != '\0' && (found = strstr(text, old)); text = found + strlen(old))
                buffer_printf(&out, "%.*s%s", (int) (found - text), text, new);
        buffer_append_text(&out, text);
        return pool_adopt(pool, buffer_steal(&out));
}

static const char *include_line(const Proxy *proxy, const Layout *layout, ProxyPart part) {
        const char *path = proxy_part_path(proxy, layout, part);
        if (proxy->kind == PROXY_APACHE)
                return pool_printf(layout->pool, "    Include %s\n", path);
        if (proxy->kind == PROXY_CADDY)
                return pool_printf(layout->pool, "\timport %s\n", path);
        return pool_printf(layout->pool, "%sinclude %s;\n", part == PROXY_PART_SITE ? "    " : "", path);
}

/* Puts an include in the place of each part that stands in the text unedited. A user's service has none, as
 * root's proxy must not read a file of that user's. */
static const char *include_parts(const Proxy *proxy, const Layout *layout, const char *text) {
        Pool *pool = layout->pool;
        for (ProxyPart part = 0; part < N_PROXY_PARTS && !layout->user; part++) {
                const char *lines = proxy_part(proxy, layout, part),
                           *include = include_line(proxy, layout, part);
                text = replace_all(pool, text, lines, include);
                text = replace_all(pool, text, replace_all(pool, lines, REMARK, FORMAT_2_REMARK), include);
        }
        return text;
}

static const char *render(const Layout *layout, const ProxySetup *setup) {
        return include_parts(setup->proxy, layout, proxy_snippet(setup->proxy, layout, &setup->domains));
}

static void files_add(ProxyFiles *files, const char *path, const char *present, const char *text) {
        assert(files->count < PROXY_FILES_MAX);
        if (!streq(present, text))
                files->items[files->count++] = (BatchFile){ .path = path, .text = text };
}

static const char *with_header(Pool *pool, const char *lines) {
        return pool_printf(pool, PART_HEADER "%s", text_hash(lines), lines);
}

static int plan_part(const Layout *layout, const Proxy *proxy, ProxyPart part, ProxyFiles *files,
                     Error *error) {
        Pool *pool = layout->pool;
        const char *path = layout_on_disk(layout, proxy_part_path(proxy, layout, part)), *present;
        int r = read_text(pool, path, &present, error);
        if (r < 0)
                return r;

        const char *text = with_header(pool, proxy_part(proxy, layout, part));
        const char *header_end = strchr(present, '\n');
        if (present[0] == '\0' || (header_end && streq(present, with_header(pool, header_end + 1))))
                files_add(files, path, present, text);
        else if (strncmp(present, text, strcspn(text, "\n")) != 0)
                report_warning("%s has lines of your own, so it stays as it is.\n"
                               "`lull proxy %s` prints today's lines.",
                               path, layout->name);
        return 0;
}

typedef struct NameChanges {
        Strings former, dropped, added;
} NameChanges;

static void name_changes_release(NameChanges *changes) {
        strings_release(&changes->former);
        strings_release(&changes->dropped);
        strings_release(&changes->added);
}

/* Adds the names of one list of domains that the other lacks. */
static void subtract_names(const Layout *layout, const Strings *domains, const Strings *others,
                           Strings *rest) {
        const char *name;
        for (size_t i = 0; (name = proxy_site_name(layout, domains, i)); i++)
                if (!hosts_contain(others, name) && domains->count + others->count > 0)
                        layout->pool->failed |= strings_add(rest, name) < 0;
}

static void find_name_changes(const Layout *layout, const ProxySetup *former, const ProxySetup *wanted,
                              NameChanges *changes) {
        const Strings none = { 0 }, *before = former ? &former->domains : &none;
        const char *name;
        for (size_t i = 0; (name = proxy_site_name(layout, before, i)); i++)
                layout->pool->failed |= strings_add(&changes->former, name) < 0;
        subtract_names(layout, before, &wanted->domains, &changes->dropped);
        subtract_names(layout, &wanted->domains, wanted->insists ? &none : before, &changes->added);
}

static int refuse_names(const Layout *layout, const char *path, int code, Error *error) {
        return error_set(error, code,
                         "cannot change the names in %s: %s.\n"
                         "Edit that file, or add `--unset proxy-file` and keep it up to date yourself; "
                         "`lull proxy%s %s` prints what it needs.",
                         path, error->text, layout_scope_flag(layout), layout->name);
}

static int rename_sites(const Layout *layout, const Proxy *proxy, const NameChanges *changes,
                        const char *path, const char **text, Error *error) {
        Renaming renaming = { .former = &changes->former,
                              .dropped = &changes->dropped,
                              .added = &changes->added };
        int r = proxy_sites_rename(proxy, layout, *text, &renaming, error);
        if (r < 0)
                return refuse_names(layout, path, r, error);
        if (renaming.needs_certificate)
                report_warning("the certificate in %s may not cover the new names.\n"
                               "If it is certbot's, run `certbot --%s` again.",
                               path, proxy->name);
        *text = renaming.text;
        return 0;
}

/* For Apache, certbot copies the site into a file of its own. */
static int plan_tls_copy(const Layout *layout, const Proxy *proxy, const NameChanges *changes,
                         const char *path, ProxyFiles *files, Error *error) {
        const char *suffix = strrchr(path, '.'), *present;
        int length = (int) (suffix && streq(suffix, ".conf") ? (size_t) (suffix - path) : strlen(path));
        const char *copy = pool_printf(layout->pool, "%.*s-le-ssl.conf", length, path);
        int r = read_text(layout->pool, copy, &present, error);
        if (r < 0)
                return r;
        const char *text = present;
        r = rename_sites(layout, proxy, changes, copy, &text, error);
        if (r >= 0)
                files_add(files, copy, present, text);
        return r;
}

static bool has_site(const Layout *layout, const Proxy *proxy, const char *text) {
        CLEANUP(strings_release) Strings hosts = { 0 };
        return proxy_sites_list(proxy, layout, text, &hosts);
}

/* The file may be a link, as in sites-enabled. */
static int read_setup(const Layout *layout, const ProxySetup *setup, const char **path, const char **text,
                      Error *error) {
        *path = layout_on_disk(layout, setup->file);
        int r = layout->root ? 0 : untrusted_resolve(layout->pool, path, error);
        return r < 0 ? r : read_text(layout->pool, *path, text, error);
}

/* A proxy that finds the site twice does not start. Nor does one with a link or an include that leads to
 * nothing, so the file is only emptied. */
static int plan_former_file(const Layout *layout, const ProxySetup *former, const ProxySetup *wanted,
                            const char *new_path, ProxyFiles *files, Error *error) {
        Pool *pool = layout->pool;
        const char *path, *present;
        if (!layout_has(layout, former->file))
                return 0;
        int r = read_setup(layout, former, &path, &present, error);
        if (r < 0 || streq(pool_real_path(pool, path), pool_real_path(pool, new_path)))
                return r;
        const char *text = include_parts(former->proxy, layout, present);
        if (!has_site(layout, former->proxy, text))
                return 0;
        if (former->proxy != wanted->proxy) {
                report_warning("%s stays, so %s still has a site of the service.", path, former->proxy->name);
                return 0;
        }
        if (!streq(text, render(layout, former)))
                return error_set(
                        error, -EEXIST,
                        "%s has the site with lines of your own, and %s would find it twice.\n"
                        "Move the site to %s first, or let lull forget the old file with `--unset proxy-file`.",
                        path, former->proxy->name, new_path);
        report_warning("the site leaves %s. Delete that empty file, and any link to it.", path);
        files_add(files, path, present, "");
        return 0;
}

int proxy_files_plan(const Layout *layout, const ProxySetup *former, const ProxySetup *wanted,
                     ProxyFiles *files, Error *error) {
        *files = (ProxyFiles){ 0 };
        if (!wanted->file)
                return 0;
        bool is_known = former && former->file && streq(former->file, wanted->file);
        const char *path, *present;
        int r = read_setup(layout, wanted, &path, &present, error);
        if (r < 0)
                return r;

        CLEANUP(name_changes_release) NameChanges changes = { 0 };
        find_name_changes(layout, former, wanted, &changes);
        const Proxy *proxy = is_known ? former->proxy : wanted->proxy;
        const char *text = include_parts(proxy, layout, present);
        if (present[0] == '\0' || (is_known && streq(text, render(layout, former))))
                text = render(layout, wanted);
        else if (!has_site(layout, proxy, text)) {
                if (former && changes.added.count + changes.dropped.count > 0)
                        return refuse_names(layout, path,
                                            error_set(error, -ENOENT, "it has no site of the service"),
                                            error);
                report_warning("%s has lines of your own and no site of %s, so it stays as it is.\n"
                               "`lull proxy%s %s` prints what to add.",
                               path, layout->name, layout_scope_flag(layout), layout->name);
                return 0;
        } else if (proxy != wanted->proxy)
                return error_set(error, -EEXIST,
                                 "%s has lines of your own for %s; give %s another --proxy-file", path,
                                 proxy->name, wanted->proxy->name);
        else
                r = rename_sites(layout, proxy, &changes, path, &text, error);

        if (r >= 0 && former && former->file && !is_known)
                r = plan_former_file(layout, former, wanted, path, files, error);
        if (r >= 0 && wanted->proxy->kind == PROXY_APACHE)
                r = plan_tls_copy(layout, wanted->proxy, &changes, path, files, error);
        for (ProxyPart part = 0; part < N_PROXY_PARTS && r >= 0; part++)
                if (strstr(text, proxy_part_path(wanted->proxy, layout, part)))
                        r = plan_part(layout, wanted->proxy, part, files, error);
        if (r < 0)
                return r;
        files_add(files, path, present, text);
        files->has_service = true;
        return pool_error(layout->pool, error);
}

static const struct {
        const char *proxy, *pattern;
} places[] = {
        { "nginx", "/etc/nginx/conf.d/*.conf" },      { "nginx", "/etc/nginx/sites-enabled/*" },
        { "apache", "/etc/apache2/sites-enabled/*" }, { "apache", "/etc/httpd/conf.d/*.conf" },
        { "caddy", "/etc/caddy/Caddyfile" },
};

static void add_if_serving(const Layout *layout, const Proxy *proxy, const char *path, Strings *paths,
                           Strings *hosts) {
        const char *text, *real = layout->root ? path : pool_real_path(layout->pool, path);
        Error ignored;
        if (!strings_contain(paths, real) && read_text(layout->pool, path, &text, &ignored) >= 0 &&
            proxy_sites_list(proxy, layout, text, hosts))
                layout->pool->failed |= strings_add(paths, real) < 0;
}

void proxy_files_find(const Layout *layout, const ProxySetup *setup, Strings *paths, Strings *hosts) {
        if (setup->file && setup->proxy)
                add_if_serving(layout, setup->proxy, layout_on_disk(layout, setup->file), paths, hosts);
        for (size_t i = 0; i < ELEMENTS(places); i++) {
                CLEANUP(globfree) glob_t found = { 0 };
                (void) glob(layout_on_disk(layout, places[i].pattern), 0, NULL, &found);
                for (size_t k = 0; k < found.gl_pathc; k++)
                        add_if_serving(layout, proxy_find(places[i].proxy), found.gl_pathv[k], paths, hosts);
        }
}

const char *proxy_files_find_rival(const Layout *layout, const Proxy *proxy, const char *host) {
        for (size_t i = 0; i < ELEMENTS(places); i++) {
                CLEANUP(globfree) glob_t found = { 0 };
                if (proxy_find(places[i].proxy) == proxy)
                        (void) glob(layout_on_disk(layout, places[i].pattern), 0, NULL, &found);
                for (size_t k = 0; k < found.gl_pathc; k++) {
                        const char *text;
                        Error ignored;
                        if (read_text(layout->pool, found.gl_pathv[k], &text, &ignored) >= 0 &&
                            proxy_sites_have_rival(proxy, layout, text, host))
                                return pool_printf(layout->pool, "%s", found.gl_pathv[k]);
                }
        }
        return NULL;
}

void proxy_files_leave(const Layout *layout, const ProxySetup *setup) {
        Pool *pool = layout->pool;
        CLEANUP(strings_release) Strings paths = { 0 }, hosts = { 0 };
        proxy_files_find(layout, setup, &paths, &hosts);
        for (size_t i = 0; i < paths.count; i++)
                print_lines(stdout, 0,
                            pool_printf(pool, "Kept %s: take the service out of it, and reload the proxy",
                                        paths.items[i]));
        if (paths.count == 0)
                (void) printf("Take the service out of the proxy's configuration too, such as "
                              "/etc/nginx/conf.d/%s.conf\n",
                              layout->name);

        for (ProxyPart part = 0; part < N_PROXY_PARTS && setup->proxy; part++) {
                const char *path = proxy_part_path(setup->proxy, layout, part);
                if (layout_has(layout, path))
                        print_lines(stdout, 0,
                                    pool_printf(pool,
                                                "Kept %s: delete it once the proxy no longer includes it",
                                                layout_on_disk(layout, path)));
        }
}
