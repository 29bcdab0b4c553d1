/* Sorts all that a service's flags and config name into what is archived and what is only named. */
#include "cli/backup/inventory.h"

#include <glob.h>

#include "base/filesystem.h"
#include "cli/backup/manifest.h"
#include "cli/host/untrusted.h"
#include "cli/service/image.h"
#include "cli/service/installed.h"
#include "cli/service/proxy-file.h"
#include "cli/service/release-store.h"
#include "config/shell-syntax.h"

#define USUAL_FOLDER_MODE 0755
#define MAIL_QUEUE "/var/spool/postfix/maildrop" /* which --mail makes writable */

static void add_matches(Pool *pool, const char *pattern, Strings *paths) {
        CLEANUP(globfree) glob_t found = { 0 };
        (void) glob(pattern, 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++)
                if (!strings_contain(paths, found.gl_pathv[i]))
                        pool->failed |= strings_add(paths, found.gl_pathv[i]) < 0;
}

void units_glob(const Layout *layout, const char *pattern, Strings *paths) {
        add_matches(layout->pool, pool_printf(layout->pool, "%s/%s", layout->unit_folder, pattern), paths);
}

/* A drop-in named lull.* that this service has not rendered is another's, as for --uses. */
void service_list_files(const Layout *layout, const Rendering *written, Strings *paths) {
        CLEANUP(strings_release) Strings found = { 0 };
        installed_files(layout, written, &found);
        units_glob(layout, pool_printf(layout->pool, "%s.*.d/*.conf", layout->name), &found);

        /* Those of `systemctl set-property`. */
        add_matches(layout->pool,
                    pool_printf(layout->pool, "%s.control/%s.*.d/*.conf", layout->unit_folder, layout->name),
                    &found);
        for (size_t i = 0; i < found.count; i++) {
                const char *path = found.items[i];
                if (!path_is_within(path, layout->unit_folder) ||
                    !after_prefix(filename_base(path), "lull.") || rendering_find(written, path))
                        layout->pool->failed |= strings_add(paths, path) < 0;
        }
}

/* Folders. */

static const DataFolder *find_holder(const Inventory *inventory, const char *real) {
        for (size_t i = 0; i < inventory->n_folders; i++)
                if (path_is_within(real, inventory->folders[i].real))
                        return &inventory->folders[i];
        return NULL;
}

/* Whether it comes with one of the folders, be it as a link. */
static bool is_archived(const Inventory *inventory, const char *path) {
        Pool *pool = inventory->layout.pool;
        return find_holder(inventory,
                           pool_printf(pool, "%s/%s", pool_real_path(pool, pool_parent(pool, path)),
                                       filename_base(path))) != NULL;
}

static bool leads_into_archive(const Inventory *inventory, const char *path) {
        return path_is_within(path, inventory->layout.state_folder) ||
               find_holder(inventory, pool_real_path(inventory->layout.pool, path));
}

/* A way through a link that the archive holds is not there yet when a restore needs it. */
static bool needs_real_path(const Inventory *inventory, const char *path) {
        const char *link = inventory->config->server.release_link;
        return strstr(path, "/..") || (link && path_is_within(path, link)) || is_archived(inventory, path);
}

/* A restore makes a missing folder as this host has it, since it may be all that guards a secret. */
static void note_parents(Inventory *inventory, const char *path) {
        Pool *pool = inventory->layout.pool;
        struct stat status;
        for (path = pool_parent(pool, path); strlen(path) > 1; path = pool_parent(pool, path))
                if (stat(path, &status) == 0 && (status.st_uid != 0 || status.st_gid != 0 ||
                                                 (status.st_mode & ALLPERMS) != USUAL_FOLDER_MODE))
                        facts_add(&inventory->facts, "parent", path,
                                  pool_printf(pool, "%04o", status.st_mode & ALLPERMS),
                                  number_word(pool, status.st_uid), number_word(pool, status.st_gid));
}

static int add_folder(Inventory *inventory, const char *kind, const char *path, Error *error) {
        const char *real = path;
        int r = untrusted_resolve(inventory->layout.pool, &real, error);
        if (r < 0)
                return r;
        r = folder_check(real);
        if (r < 0)
                return error_set(error, r, "cannot read the %s folder %s: %m", kind, path);
        if (find_holder(inventory, real))
                return 0;

        const DataFolder folder = { kind, needs_real_path(inventory, path) ? real : path, real };
        size_t n_kept = 0;
        for (size_t i = 0; i < inventory->n_folders; i++)
                if (!path_is_within(inventory->folders[i].real, real))
                        inventory->folders[n_kept++] = inventory->folders[i];
        inventory->folders[n_kept] = folder;
        inventory->n_folders = n_kept + 1;
        note_parents(inventory, folder.path);
        return 0;
}

static void add_link(Inventory *inventory, const char *path, const char *target) {
        facts_add(&inventory->facts, "link", path, target);
        note_parents(inventory, path);
}

static int add_release(Inventory *inventory, Error *error) {
        Pool *pool = inventory->layout.pool;
        const char *link = inventory->config->server.release_link;
        if (!link || folder_check(link) < 0)
                return 0;
        inventory->release = pool_real_path(pool, link);
        if (!streq(pool_parent(pool, inventory->release), release_store_locate(pool, link)))
                return 0;

        CLEANUP(release_store_close) ReleaseStore store = RELEASE_STORE_CLOSED;
        int r = release_store_open(&store, inventory->layout.name, link, error);
        const char *name = filename_base(inventory->release);
        if (r < 0 || (!strings_contain(&store.kept, name) && !strings_contain(&store.begun, name)))
                return r;
        if (!is_archived(inventory, link))
                add_link(inventory, link, inventory->release);
        if (store.kept.count > 1)
                facts_add(&inventory->facts, "omits", "the releases before the live one");
        return add_folder(inventory, "release", inventory->release, error);
}

static int add_folders(Inventory *inventory, Error *error) {
        const Layout *layout = &inventory->layout;
        const Strings *writable = &inventory->plan.flags.values[FLAG_WRITABLE];
        inventory->folders = pool_allocate(layout->pool, (writable->count + 2) * sizeof(DataFolder));
        if (!inventory->folders)
                return pool_error(layout->pool, error);

        int r = layout_has(layout, layout->state_folder)
                        ? add_folder(inventory, "state", layout->state_folder, error)
                        : 0;
        for (size_t i = 0; i < writable->count && r >= 0; i++) {
                const char *path = writable->items[i];

                /* What is in there ends with the boot, and may be another program's. */
                if (path_is_within(pool_real_path(layout->pool, path), "/run"))
                        facts_add(&inventory->facts, "omits",
                                  pool_printf(layout->pool, "what is in %s", path));
                else if (!streq(path, layout->state_folder))
                        r = add_folder(inventory, "writable", path, error);
        }
        return r < 0 ? r : add_release(inventory, error);
}

/* Files. */

static int add_file(Inventory *inventory, const char *path, Error *error) {
        if (is_archived(inventory, path))
                return 0;
        int r = needs_real_path(inventory, path) ? untrusted_resolve(inventory->layout.pool, &path, error)
                                                 : 0;
        if (r < 0 || strings_contain(&inventory->files, path))
                return r;
        inventory->layout.pool->failed |= strings_add(&inventory->files, path) < 0;
        note_parents(inventory, path);
        return 0;
}

/* The copies of an --env-file are made anew from the file itself. */
static void list_environment_files(const Layout *layout, char *const *paths, Strings *files) {
        const char *copies = layout_secret_copy(layout, "");
        for (; *paths; paths++) {
                bool is_optional = **paths == '-';
                const char *path = *paths + is_optional;
                if (path_is_within(path, copies))
                        path += strlen(copies);
                if (!is_optional || access(path, F_OK) == 0)
                        layout->pool->failed |= strings_add(files, path) < 0;
        }
}

/* A file that is not named after the service has other sites too, which a restore must not set back. */
static int add_site_file(Inventory *inventory, const char *path, Error *error) {
        Pool *pool = inventory->layout.pool;
        const char *rest = after_prefix(filename_base(path), inventory->layout.name), *real = path;
        if (strings_contain(&inventory->files, path))
                return 0;
        if (!strings_contain(&inventory->files, pool_real_path(pool, path)) &&
            !(rest && (rest[0] == '\0' || rest[0] == '.'))) {
                facts_add(&inventory->facts, "omits", pool_printf(pool, "its site in %s", path));
                return 0;
        }
        int r = untrusted_resolve(pool, &real, error);
        if (r >= 0)
                r = add_file(inventory, real, error);
        if (r >= 0 && !streq(real, path))
                add_link(inventory, path, real);
        return r;
}

static int add_proxy_files(Inventory *inventory, Error *error) {
        const Layout *layout = &inventory->layout;
        const Plan *plan = &inventory->plan;
        const ProxySetup setup = { .proxy = plan->proxy,
                                   .domains = plan->flags.values[FLAG_DOMAIN],
                                   .file = plan_flag(plan, FLAG_PROXY_FILE) };
        int r = setup.file && access(setup.file, F_OK) == 0 ? add_file(inventory, setup.file, error) : 0;
        for (ProxyPart part = 0; part < N_PROXY_PARTS && r >= 0; part++)
                if (layout_has(layout, proxy_part_path(plan->proxy, layout, part)))
                        r = add_file(inventory, proxy_part_path(plan->proxy, layout, part), error);

        CLEANUP(strings_release) Strings found = { 0 }, hosts = { 0 };
        proxy_files_find(layout, &setup, &found, &hosts);
        for (size_t i = 0; i < found.count && r >= 0; i++)
                r = add_site_file(inventory, found.items[i], error);
        return r;
}

static int add_files(Inventory *inventory, const Rendering *written, Error *error) {
        const Layout *layout = &inventory->layout;
        CLEANUP(strings_release) Strings files = { 0 };
        service_list_files(layout, written, &files);

        const Strings *secrets = &inventory->plan.flags.values[FLAG_ENV_FILE];
        for (size_t i = 0; i < secrets->count; i++)
                layout->pool->failed |= strings_add(&files, secrets->items[i]) < 0;
        const Config *config = inventory->config;
        for (const AppConfig *app = config->apps; app < config->apps + config->n_apps; app++) {
                list_environment_files(layout, app->environment_files, &files);
                list_environment_files(layout, app->dotenv_files, &files);
        }

        int r = 0;
        for (size_t i = 0; i < files.count && r >= 0; i++)
                r = add_file(inventory, files.items[i], error);
        return r < 0 ? r : add_proxy_files(inventory, error);
}

/* What the user has added to the unit. */

/* A link, such as one to a certificate, is kept up by another program. */
static int add_unit_secret(Inventory *inventory, const char *path, Error *error) {
        struct stat status;
        if (path[0] == '/' && !path_is_within(path, "/run") && lstat(path, &status) == 0 &&
            S_ISREG(status.st_mode))
                return add_file(inventory, path, error);
        facts_add(&inventory->facts, "omits", pool_printf(inventory->layout.pool, "the secret %s", path));
        return 0;
}

static int add_unit_variables(Inventory *inventory, const char *pattern, Error *error) {
        CLEANUP(strings_release) Strings paths = { 0 };
        add_matches(inventory->layout.pool, pattern, &paths);
        int r = 0;
        for (size_t i = 0; i < paths.count && r >= 0; i++)
                r = add_unit_secret(inventory, paths.items[i], error);
        return r;
}

/* Only the same host can decrypt it. */
static void omit_encrypted_secret(Inventory *inventory, const char *path) {
        facts_add(&inventory->facts, "omits",
                  pool_printf(inventory->layout.pool, "the encrypted secret %s", path));
}

/* It may be another program's, so a restore must not replace it unasked. */
static void omit_unit_folder(Inventory *inventory, const char *path) {
        Pool *pool = inventory->layout.pool;
        path += strspn(path, "-+");
        const char *real = pool_real_path(pool, path);
        if (access(path, F_OK) < 0 || leads_into_archive(inventory, path) || path_is_within(real, "/run") ||
            path_is_within(real, "/sys") || streq(path, MAIL_QUEUE))
                return;
        facts_add(
                &inventory->facts, "warning",
                pool_printf(pool, "its unit lets it write to %s, which is saved only with --writable", path));
}

static void omit_state_folder(Inventory *inventory, const char *name) {
        Pool *pool = inventory->layout.pool;
        const char *top = pool_parent(pool, pool_parent(pool, inventory->layout.state_folder));
        omit_unit_folder(inventory, pool_printf(pool, "%s/%s", top, name));
}

static int add_paths_of_unit(Inventory *inventory, sd_bus *bus, Error *error) {
        static const struct {
                const char *name, *signature;
                size_t first, step; /* among the strings of the value */
                int (*add)(Inventory *inventory, const char *path, Error *error);
                void (*omit)(Inventory *inventory, const char *path);
        } properties[] = {
                { "EnvironmentFiles", "a(sb)", 0, 1, .add = add_unit_variables },
                { "LoadCredential", "a(ss)", 1, 2, .add = add_unit_secret },
                { "LoadCredentialEncrypted", "a(ss)", 1, 2, .omit = omit_encrypted_secret },
                { "ReadWritePaths", "as", 0, 1, .omit = omit_unit_folder },
                { "BindPaths", "a(ssbt)", 0, 2, .omit = omit_unit_folder },
                { "StateDirectory", "as", 0, 1, .omit = omit_state_folder },
        };
        for (size_t i = 0; i < ELEMENTS(properties); i++) {
                CLEANUP(strings_release) Strings words = { 0 };
                int r = unit_get_strings(bus, inventory->layout.name, "service", "Service",
                                         properties[i].name, properties[i].signature, &words, error);
                for (size_t k = properties[i].first; k < words.count && r >= 0; k += properties[i].step)
                        if (properties[i].add)
                                r = properties[i].add(inventory, words.items[k], error);
                        else
                                properties[i].omit(inventory, words.items[k]);
                if (r < 0)
                        return r;
        }
        return 0;
}

/* What is left out. Only what this host has is asked of the next. */

static void need_folder(Inventory *inventory, const char *path) {
        if (path && folder_check(path) == 0 && !leads_into_archive(inventory, path))
                facts_add(&inventory->facts, "needs", "folder", path);
}

static void need_program(Inventory *inventory, const AppConfig *app, char *const *command) {
        if (!command || !command[0] || (app && app->image))
                return;
        const char *name = command_word_text(command[0]);
        const char *search_path = app ? variables_find(app->environment, "PATH", strlen("PATH")) : NULL;
        CLEANUP(freep) char *path = NULL;
        Error ignored;
        if (program_locate(name, app ? app->working_directory : NULL, search_path, &path, &ignored) < 0)
                return;

        /* The python of a virtual environment is a link out of its release. */
        if (is_archived(inventory, path) && leads_into_archive(inventory, path))
                return;
        if (is_archived(inventory, path))
                name = pool_real_path(inventory->layout.pool, path);
        else if (strchr(name, '/') || search_path)
                name = path;
        facts_add(&inventory->facts, "needs", "program", name);
}

static void add_needs_of_config(Inventory *inventory) {
        const Config *config = inventory->config;
        for (const AppConfig *app = config->apps; app < config->apps + config->n_apps; app++) {
                /* Its version is in its name, and a restore takes the one that it finds. */
                if (app->is_own_fpm && plan_flag(&inventory->plan, FLAG_PHP))
                        facts_add(&inventory->facts, "needs", "runtime", "PHP");
                else
                        need_program(inventory, app, app->exec_start);
                for (size_t i = 0; i < commands_count(app->exec_start_pre); i++)
                        need_program(inventory, app, app->exec_start_pre[i]);
                for (size_t i = 0; i < commands_count(app->exec_worker); i++)
                        need_program(inventory, app, app->exec_worker[i]);
                need_program(inventory, app, app->exec_backup);
                need_program(inventory, app, app->exec_restore);
                if (!app->image)
                        need_folder(inventory, app->working_directory);
        }
        for (const JobConfig *job = config->jobs; job < config->jobs + config->n_jobs; job++)
                need_program(inventory, job->app, job->exec_start);
        for (const RouteConfig *route = config->routes; route < config->routes + config->n_routes; route++)
                need_folder(inventory, route->root);
}

static void need_each(Inventory *inventory, Flag flag, const char *kind) {
        const Strings *values = &inventory->plan.flags.values[flag];
        for (size_t i = 0; i < values->count; i++)
                if (flag != FLAG_USES || service_exists(&inventory->layout, values->items[i]))
                        facts_add(&inventory->facts, "needs", kind, values->items[i]);
}

static void add_needs_of_flags(Inventory *inventory) {
        const Plan *plan = &inventory->plan;
        Facts *facts = &inventory->facts;
        need_each(inventory, FLAG_WITH, "unit");
        need_each(inventory, FLAG_UNIT, "unit");
        need_each(inventory, FLAG_USES, "service");
        need_each(inventory, FLAG_ACCOUNT, "account");
        need_each(inventory, FLAG_PROXY_GROUP, "group");
        if (!plan_flag(plan, FLAG_PROXY_GROUP) && !inventory->layout.user)
                facts_add(facts, "needs", "proxy", plan->proxy->name);
        if (plan_flag(plan, FLAG_MAIL))
                facts_add(facts, "needs", "group", "postdrop");
        if (plan_flag(plan, FLAG_UNIT))
                facts_add(facts, "omits",
                          pool_printf(plan->pool, "the files of %s", plan_flag(plan, FLAG_UNIT)));
        else if (plan_flag(plan, FLAG_CONNECT))
                facts_add(facts, "omits",
                          pool_printf(plan->pool, "the server at %s and its data",
                                      plan_flag(plan, FLAG_CONNECT)));
}

static int add_container(Inventory *inventory, Error *error) {
        Pool *pool = inventory->layout.pool;
        const char *name = inventory->layout.name;
        CLEANUP(image_release) Image image = { 0 };
        int r = image_read(pool, image_link_path(pool, name), &image, error);
        if (r >= 0)
                r = image_find_first_id(name, &inventory->first_container_id, error);
        if (r < 0)
                return r;
        facts_add(&inventory->facts, "needs", "program", "podman");
        facts_add(&inventory->facts, "needs", "image", image.reference, image.id);
        facts_add(&inventory->facts, "container", number_word(pool, inventory->first_container_id),
                  number_word(pool, CONTAINER_IDS));
        return 0;
}

/* lull cannot tell a database from any other unit, so the config must say what there is to save. */
static int check_dumps(Inventory *inventory, Error *error) {
        const Config *config = inventory->config;
        const char *unit = plan_flag(&inventory->plan, FLAG_WITH);
        bool has_dump = false;
        for (const AppConfig *app = config->apps; app < config->apps + config->n_apps; app++) {
                has_dump |= app->exec_backup != NULL;
                if (app->exec_restore && !app->exec_backup)
                        return error_set(error, -EINVAL,
                                         "[App %s] has ExecRestore=, but no ExecBackup= to feed it",
                                         app->name);
        }
        if (unit && config->n_apps > 0 && !has_dump)
                return error_set(
                        error, -ENODATA,
                        "the archive would lack the data of %s, which is a --with unit.\n"
                        "Add ExecBackup= and ExecRestore= to [App %s] in %s, or only ExecBackup=true if "
                        "that unit holds nothing to keep",
                        unit, config->apps[0].name, inventory->layout.files[FILE_CONFIG]);
        return config_check_commands(config, error);
}

int inventory_take(Inventory *inventory, Pool *pool, sd_bus *bus, const char *name, bool user, Error *error) {
        Layout *layout = &inventory->layout;
        *layout = (Layout){ .pool = pool, .name = name, .user = user };
        inventory->plan = plan_init(layout);
        inventory->facts.pool = pool;

        Rendering written;
        int r = layout_resolve(layout, error);
        if (r >= 0)
                r = installed_load(&inventory->plan, &written, error);
        if (r >= 0)
                r = config_load_without_roots(layout->files[FILE_CONFIG], &inventory->config, error);
        if (r >= 0)
                r = check_dumps(inventory, error);
        if (r < 0)
                return r;

        CLEANUP(strings_release) Strings words = { 0 };
        flags_to_words(&inventory->plan.flags, &words);
        facts_add(&inventory->facts, "service", name);
        if (words.count > 0 && !inventory->plan.lacks_app)
                facts_add_list(&inventory->facts, "flags", (const char *const *) words.items);
        if (plan_has_own_account(&inventory->plan))
                facts_add(&inventory->facts, "account", layout_account_name(layout));

        r = add_folders(inventory, error);
        if (r >= 0 && plan_flag(&inventory->plan, FLAG_IMAGE))
                r = add_container(inventory, error);
        if (r >= 0)
                r = add_paths_of_unit(inventory, bus, error);
        if (r >= 0)
                r = add_files(inventory, &written, error);
        if (r < 0)
                return r;
        add_needs_of_config(inventory);
        add_needs_of_flags(inventory);
        return pool_error(pool, error);
}

void inventory_release(Inventory *inventory) {
        plan_release(&inventory->plan);
        config_unref(inventory->config);
        strings_release(&inventory->files);
        facts_release(&inventory->facts);
}
