/* Fills in the templates of selinux/ for one service, and runs the script that loads the result. */
#include "cli/host/selinux.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/filesystem.h"
#include "cli/common/template.h"
#include "cli/common/tool.h"
#include "cli/host/sandbox.h"
#include "cli/host/untrusted.h"
#include "cli/templates.h"

#define POLICY_CONFIG_MAX (64 * KIB)

/* Relabelling one of these would take other programs' files away from them. */
static const char *const shared_folders[] = {
        "/",          "/media",   "/mnt",       "/opt",       "/srv",
        "/srv/www",   "/var",     "/var/cache", "/var/lib",   "/var/lib/private",
        "/var/local", "/var/log", "/var/opt",   "/var/spool", "/var/www",
};

/* These belong to the system with all that is in them. The labels of homes also outrank any module's. */
static const char *const system_trees[] = {
        "/boot", "/dev", "/etc", "/home", "/proc", "/root", "/run", "/sys", "/tmp", "/usr", "/var/tmp",
};

bool selinux_enabled(const char *root) {
        if (!root)
                return access("/sys/fs/selinux/enforce", F_OK) == 0;

        Error ignored;
        CLEANUP(freep) char *path = filename_absolute(root, "etc/selinux/config");
        CLEANUP(buffer_release) Buffer config = { 0 };
        buffer_append_char(&config, '\n');
        return path && file_read(path, POLICY_CONFIG_MAX, &config, &ignored) >= 0 &&
               (strstr(buffer_data(&config), "\nSELINUX=enforcing") ||
                strstr(buffer_data(&config), "\nSELINUX=permissive"));
}

bool selinux_knows_label(const char *label) {
        CLEANUP(closep) int fd = open("/sys/fs/selinux/context", O_RDWR | O_CLOEXEC);
        return fd >= 0 && write(fd, label, strlen(label) + 1) > 0;
}

SelinuxModule selinux_module(const char *name) {
        /* lull_exec_t is the type of the program. */
        if (streq(name, "exec"))
                return (SelinuxModule){ "lull_exec_1" };

        /* A letter never follows an underscore, so the domain of "a_state" is not the state type of "a". */
        SelinuxModule module = { "lull_" };
        char *end = module.name + strlen(module.name);
        for (size_t i = 0; i < strnlen(name, SERVICE_NAME_MAX); i++)
                if (name[i] == '-' || name[i] == '_')
                        end = stpcpy(end, name[i] == '-' ? "__" : "_0");
                else
                        *end++ = name[i];
        return module;
}

/* Appends a regular expression for exactly this text, free of anything that m4 or the policy's tools would
 * act on. That includes the words USER, ROLE, HOME_DIR and HOME_ROOT, which all have an R. */
static void append_pattern(Buffer *out, const char *text) {
        for (const unsigned char *byte = (const unsigned char *) text; *byte; byte++)
                if ((isalnum(*byte) && *byte != 'R') || strchr("/_-", *byte))
                        buffer_append_char(out, (char) *byte);
                else
                        buffer_printf(out, "\\x%02x", *byte);
}

static bool may_relabel(const char *folder) {
        for (size_t i = 0; i < ELEMENTS(shared_folders); i++)
                if (streq(folder, shared_folders[i]))
                        return false;
        for (size_t i = 0; i < ELEMENTS(system_trees); i++)
                if (path_is_within(folder, system_trees[i]))
                        return false;
        return true;
}

/* Labels stay with files, not with the links that lead to them. A folder that is yet to be made stands for
 * itself, and so does a link by which another account could have root relabel what is not its own. */
static char *real_folder(const char *folder) {
        CLEANUP(pool_release) Pool pool = { 0 };
        const char *real = untrusted_real_path(&pool, folder);
        return pool.failed ? NULL : strdup(real ? real : folder);
}

/* For /srv/shop/current, a link to releases/7, this is /srv/shop: the next release needs the label too. */
static char *release_tree(const char *folder) {
        char *real = real_folder(folder);
        if (!real || streq(real, folder))
                return real;

        size_t shared = 0;
        for (size_t i = 0; real[i] && real[i] == folder[i]; i++)
                if (real[i] == '/')
                        shared = i;
        if (shared > 0) {
                real[shared] = '\0';
                if (!may_relabel(real))
                        real[shared] = '/';
        }
        return real;
}

/* The domain may read all of /usr, and the template labels the state folder. */
static bool is_usable_as_it_is(const char *folder, const char *kind) {
        return (path_is_within(folder, "/usr") && streq(kind, "content")) ||
               path_is_within(folder, "/var/lib/lull") || path_is_within(folder, "/var/lib/private/lull");
}

/* The first type that a folder is given stands, since the policy refuses two entries for one path. */
static int add_folder(SelinuxFiles *files, const char *folder, const char *module, const char *kind) {
        if (!folder)
                return -ENOMEM;
        if (is_usable_as_it_is(folder, kind))
                return 0;
        if (!may_relabel(folder)) {
                buffer_append_printable(&files->warnings, folder, strlen(folder));
                buffer_printf(&files->warnings,
                              " keeps its SELinux label, so the service cannot use it. Choose a folder under "
                              "/srv, or label it %s_%s_t with `semanage fcontext`.\n",
                              module, kind);
                return 0;
        }

        CLEANUP(buffer_release) Buffer start = { 0 };
        buffer_append_char(&start, '`');
        append_pattern(&start, folder);
        buffer_append_text(&start, "(/.*)?'");
        if (!strstr(buffer_data(&files->contexts), buffer_data(&start)))
                buffer_printf(&files->contexts, "%s\tgen_context(system_u:object_r:%s_%s_t,s0)\n",
                              buffer_data(&start), module, kind);
        return buffer_error(&start);
}

static int add_folders(const SelinuxService *service, const char *module, SelinuxFiles *files) {
        for (char *const *writable = service->writable; writable && *writable; writable++) {
                CLEANUP(freep) char *real = real_folder(*writable);
                int r = add_folder(files, real, module, "state");
                if (r < 0)
                        return r;
        }
        if (!service->folder)
                return 0;
        CLEANUP(freep) char *tree = release_tree(service->folder);
        return add_folder(files, tree, module, "content");
}

static const char *truth(bool value) {
        return value ? "true" : "false";
}

int selinux_files(const SelinuxService *service, SelinuxFiles *files) {
        SelinuxModule module = selinux_module(service->name);
        CLEANUP(buffer_release) Buffer name = { 0 }, config = { 0 };
        append_pattern(&name, service->name);
        append_pattern(&config, service->config);

        const Placeholder values[] = {
                { "MODULE", module.name },
                { "NAME", buffer_data(&name) },
                { "CONFIG", buffer_data(&config) },
                { "BIND_TCP", truth(service->bind_tcp) },
                { "CONNECT_TCP", truth(service->connect_tcp) },
                { "EXECMEM", truth(service->execmem) },
                { 0 },
        };
        template_expand(TEMPLATE_SELINUX_DROP_IN, values, &files->drop_in);
        template_expand(TEMPLATE_SELINUX_RULES, values, &files->rules);
        template_expand(TEMPLATE_SELINUX_CONTEXTS, values, &files->contexts);
        if (service->naps)
                template_expand(TEMPLATE_SELINUX_NAP, values, &files->rules);
        if (service->has_secrets)
                template_expand(TEMPLATE_SELINUX_SECRETS, values, &files->contexts);
        if (service->has_leases) {
                template_expand(TEMPLATE_SELINUX_LEASE_RULES, values, &files->rules);
                template_expand(TEMPLATE_SELINUX_LEASE_CONTEXTS, values, &files->contexts);
        }
        for (char *const *other = service->uses; other && *other; other++) {
                SelinuxModule used = selinux_module(*other);
                template_expand(TEMPLATE_SELINUX_USES,
                                (Placeholder[]){ { "MODULE", module.name }, { "OTHER", used.name }, { 0 } },
                                &files->rules);
        }
        int r = add_folders(service, module.name, files);
        if (r < 0)
                return r;

        bool failed = name.failed || config.failed || files->drop_in.failed || files->rules.failed ||
                      files->contexts.failed || files->warnings.failed;
        return failed ? -ENOMEM : 0;
}

void selinux_files_release(SelinuxFiles *files) {
        buffer_release(&files->rules);
        buffer_release(&files->contexts);
        buffer_release(&files->drop_in);
        buffer_release(&files->warnings);
}

static int run_loader(const char *action, const char *name, Error *error) {
        SelinuxModule module = selinux_module(name);
        const char *command[] = { SELINUX_LOADER, action, module.name, NULL };

        int r = tool_run(command, NULL, error);
        return r > 0 ? error_set(error, -EIO, "`%s %s %s` failed", SELINUX_LOADER, action, module.name) : r;
}

int selinux_load(const char *name, Error *error) {
        return run_loader("--install", name, error);
}

int selinux_unload(const char *name, Error *error) {
        return run_loader("--remove", name, error);
}
