/* Refuses what cannot work on this host, before anything is written. */
#include "cli/service/verify.h"

#include <ctype.h>
#include <netinet/in.h>

#include "base/filesystem.h"
#include "cli/common/terminal.h"
#include "cli/service/image-plan.h"
#include "cli/service/leases.h"
#include "cli/service/uses.h"
#include "config/environment-file.h"

/* Text that needs no quoting in a unit, in tmpfiles.d or in the configuration of any proxy. */
static bool is_bare(const char *text, const char *marks) {
        for (const char *letter = text; *letter; letter++)
                if (!isalnum((unsigned char) *letter) && !strchr(marks, *letter))
                        return false;
        return text[0] != '\0' && text[0] != '-';
}

/* systemd has no way to write a control character or invalid UTF-8 in a list of paths. */
static int check_unit_path(const char *path, Error *error) {
        for (size_t i = 0, size = strlen(path), length; i < size; i += length) {
                length = utf8_sequence_length(path + i, size - i);
                if (length == 0 || iscntrl((unsigned char) path[i]))
                        return error_set(
                                error, -EINVAL,
                                "a unit cannot name %s, which has a control character or is not UTF-8", path);
        }
        return 0;
}

/* systemd ignores a path with ".." in it. */
static int verify_unit_paths(Strings *paths, Error *error) {
        for (size_t i = 0; i < paths->count; i++) {
                char *real = strstr(paths->items[i], "/..") ? realpath(paths->items[i], NULL) : NULL;
                if (real) {
                        free(paths->items[i]);
                        paths->items[i] = real;
                }
                int r = check_unit_path(paths->items[i], error);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int verify_env_file(const char *path, Error *error) {
        CLEANUP(buffer_release) Buffer contents = { 0 }, warnings = { 0 };
        CLEANUP(strings_release) Strings variables = { 0 };
        int r = file_read(path, CONFIG_SIZE_MAX, &contents, error);
        const EnvironmentFile file = { path, SYNTAX_DOTENV, buffer_data(&contents), buffer_size(&contents) };
        if (r >= 0)
                r = environment_parse(&file, &variables, &warnings, error);
        if (r < 0)
                return error_set(error, r, "--env-file: %s", error->text);
        if (buffer_size(&warnings) > 0)
                report_warning("%s", buffer_data(&warnings));
        return 0;
}

/* `gunicorn shop:app` means shop.py. */
static bool command_names_file_in(Pool *pool, const Strings *command, const char *folder) {
        for (size_t i = 0; i < command->count; i++) {
                const char *word = command->items[i], *equals = strchr(word, '=');
                word = equals ? equals + 1 : word;
                const char *stem = pool_printf(pool, "%s/%.*s", folder, (int) strcspn(word, ":"), word);
                if (word[0] != '\0' && !strchr("/:", word[0]) &&
                    (access(stem, F_OK) == 0 || access(pool_printf(pool, "%s.py", stem), F_OK) == 0))
                        return true;
        }
        return false;
}

/* A command that was typed in a home, and takes nothing from there, has no use for that hidden folder. */
static const char *choose_folder(const Flags *typed, const Layout *layout) {
        Pool *pool = layout->pool;
        const char *here = pool_adopt(pool, filename_absolute(NULL, "."));
        bool is_home = streq(here, "/root") || streq(pool_parent(pool, here), "/home");
        if (is_home && !layout->user && !flag_value(typed, FLAG_ACCOUNT) &&
            !command_names_file_in(pool, &typed->values[FLAG_COMMAND], here))
                return layout->state_folder;
        return here;
}

/* One that the first deploy is to bring is taken on trust. */
static int find_program(Pool *pool, const char *name, const char *folder, char **program, Error *error) {
        CLEANUP(freep) char *path = strchr(name, '/') ? filename_absolute(folder, name) : NULL;
        if (!path || !path_awaits_release(pool, path))
                return program_locate(name, folder, getenv("PATH"), program, error);
        *program = TAKE(path);
        return 0;
}

/* Such a program expects to run in its own folder. */
static int verify_cgi(Flags *typed, Error *error) {
        const char *folder = flag_value(typed, FLAG_CHDIR);
        const char *start = pool_adopt(typed->pool, filename_absolute(NULL, folder ? folder : "."));
        CLEANUP(freep) char *program = NULL;
        int r = find_program(typed->pool, flag_value(typed, FLAG_CGI), start, &program, error);
        if (r < 0)
                return r;
        flags_put(typed, FLAG_CGI, program);
        if (!folder)
                flags_put(typed, FLAG_CHDIR, pool_parent(typed->pool, program));
        return 0;
}

static int verify_app(Flags *typed, const Layout *layout, const Flags *present, Error *error) {
        char **command = typed->values[FLAG_COMMAND].items;
        if (flag_value(typed, FLAG_IMAGE) || (command && present && flag_value(present, FLAG_IMAGE)))
                return 0;

        const char *present_folder = present ? flag_value(present, FLAG_CHDIR) : NULL;
        if (command && !flag_value(typed, FLAG_CHDIR))
                flags_put(typed, FLAG_CHDIR, present_folder ? present_folder : choose_folder(typed, layout));

        static const Flag folders[] = { FLAG_CHDIR, FLAG_STATIC, FLAG_PHP };
        for (size_t i = 0; i < ELEMENTS(folders); i++) {
                const char *folder = flag_value(typed, folders[i]);
                int r = folder && !streq(folder, layout->state_folder) ? folder_check(folder) : 0;
                if (r < 0 && path_awaits_release(layout->pool, folder))
                        continue;
                if (r == -ENOENT)
                        return error_set(
                                error, r,
                                "cannot use the folder %s: %m. For code that `lull deploy` is yet to "
                                "bring, name a path through `current`, such as /srv/%s/current",
                                folder, layout->name);
                if (r < 0)
                        return error_set(error, r, "cannot use the folder %s: %m", folder);
        }
        if (!command)
                return flag_value(typed, FLAG_CGI) ? verify_cgi(typed, error) : 0;
        if (command_check_is_server(command, error) < 0)
                return -EINVAL;

        char *program = NULL;
        int r = find_program(layout->pool, command[0], flag_value(typed, FLAG_CHDIR), &program, error);
        if (r < 0)
                return r;
        free(command[0]);
        command[0] = program;
        return 0;
}

int flags_verify(Flags *typed, const Layout *layout, const Flags *present, Error *error) {
        Strings *writable = &typed->values[FLAG_WRITABLE], *secrets = &typed->values[FLAG_ENV_FILE];
        Strings *readable = &typed->values[FLAG_READABLE];
        int r = verify_app(typed, layout, present, error);
        if (r >= 0)
                r = verify_unit_paths(writable, error);
        if (r >= 0)
                r = verify_unit_paths(readable, error);
        if (r >= 0)
                r = verify_unit_paths(secrets, error);
        if (r >= 0)
                r = verify_unit_paths(&typed->values[FLAG_PROXY_FILE], error);

        /* Another root has its own files. */
        for (size_t i = 0; r >= 0 && !layout->root && i < writable->count; i++)
                if (!streq(writable->items[i], layout->state_folder) &&
                    (r = folder_check(writable->items[i])) < 0)
                        return error_set(error, r, "cannot make %s writable: %m; create it first",
                                         writable->items[i]);
        for (size_t i = 0; r >= 0 && !layout->root && i < readable->count; i++)
                if (access(readable->items[i], F_OK) < 0)
                        return error_set(error, negative_errno(), "cannot make %s readable: %m",
                                         readable->items[i]);
        for (size_t i = 0; r >= 0 && !layout->root && i < secrets->count; i++)
                r = verify_env_file(secrets->items[i], error);
        return r;
}

static int verify_socket(const Plan *plan, Error *error) {
        const Layout *layout = plan->layout;
        Address address;
        if (!is_bare(layout->socket, "/._-"))
                return error_set(error, -EINVAL,
                                 "a proxy could not be told the socket %s; choose a plainer $XDG_RUNTIME_DIR",
                                 layout->socket);
        int r = address_parse(layout->socket, &address, error);
        if (r < 0)
                return r;

        const char *group = plan_flag(plan, FLAG_PROXY_GROUP);
        gid_t gid;
        if (!plan->socket_group)
                return error_set(error, -ESRCH,
                                 "no group of %s exists here; install it first, or give --proxy-group",
                                 plan->proxy->name);
        if (group && !is_bare(group, "._-@"))
                return error_set(error, -EINVAL, "\"%s\" is not the name of a group", group);
        if (group && !layout->root && group_find(group, &gid) < 0)
                return error_set(
                        error, -ESRCH,
                        "there is no group %s; --proxy-group takes the one that the proxy's workers have",
                        group);
        if (plan_flag(plan, FLAG_PROXY_FILE) && !plan_snippet(plan))
                return error_set(
                        error, -EINVAL,
                        "a proxy of another account cannot reach a user's socket; add --proxy-group with "
                        "its group, or --proxy if you run it yourself");
        return 0;
}

static int verify_account(const Plan *plan, Error *error) {
        const char *name = plan_flag(plan, FLAG_ACCOUNT);
        Account account;
        gid_t gid;
        if (name && !is_bare(name, "._-@"))
                return error_set(error, -EINVAL, "\"%s\" is not the name of a user", name);
        if (plan->layout->root)
                return 0;
        if (name && account_find(plan->pool, name, &account, error) < 0)
                return error_set(error, -ESRCH, "%s; create it, or leave out --account", error->text);
        if (plan_flag(plan, FLAG_MAIL) && group_find("postdrop", &gid) < 0)
                return error_set(
                        error, -ESRCH,
                        "--mail needs Postfix, and there is no group postdrop. Install it, or let the app "
                        "speak SMTP, with --network outbound");
        return 0;
}

static int verify_network(const Plan *plan, Error *error) {
        const char *target = plan_flag(plan, FLAG_CONNECT), *port = plan_flag(plan, FLAG_PORT);
        if (port && !plan_flag(plan, FLAG_IMAGE) && strtol(port, NULL, 10) < IPPORT_RESERVED)
                return error_set(error, -EACCES,
                                 "the sandbox has no privilege to bind port %s; give the app one from %d up",
                                 port, IPPORT_RESERVED);
        if (!target)
                return 0;

        Address address;
        int r = address_parse(target, &address, error);
        if (r < 0)
                return error_set(error, r, "--connect: %s", error->text);
        if (streq(target, plan->layout->socket))
                return error_set(error, -ELOOP, "--connect names the service's own socket");
        if (address.any.sa_family != AF_UNIX && !address_is_loopback(&address) && !plan_is_outbound(plan))
                return error_set(error, -ENETUNREACH, "%s is not on loopback; add --network outbound",
                                 target);
        return 0;
}

static int choose_site_server(Plan *plan, Error *error) {
        if (!plan->app.site || plan->app.cgi_program)
                return shorthand_check_package(&plan->app, error);
        const SiteRequest request = {
                .folder = shorthand_folder_on_disk(&plan->app),
                .is_php = plan->app.php_root != NULL,
                .under_selinux = plan->selinux,
                .htaccess = plan->app.htaccess,
                .account = &plan->sandbox.account,
                .has_readable = plan_flag(plan, FLAG_READABLE) != NULL,
        };
        int r = site_decide(&plan->site, plan->pool, &request, error);
        return r < 0 ? r : shorthand_use_site(&plan->app, &plan->site, error);
}

int plan_verify(Plan *plan, sd_bus *bus, Error *error) {
        int r = verify_socket(plan, error);
        if (r >= 0)
                r = verify_account(plan, error);
        if (r >= 0)
                r = verify_network(plan, error);
        if (r >= 0)
                r = leases_verify(plan, bus, error);
        if (r >= 0)
                r = uses_verify(plan, error);
        if (r >= 0 && plan_flag(plan, FLAG_IMAGE))
                r = image_verify(plan, error);
        if (r >= 0)
                r = choose_site_server(plan, error);
        return r < 0 ? r : check_unit_path(plan->lull, error);
}
