/* Decides what each file of a service is to hold, writes it, and prepares the host for it. */
#include "cli/service/install.h"

#include <assert.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <time.h>

#include "base/filesystem.h"
#include "cli/common/terminal.h"
#include "cli/common/tool.h"
#include "cli/host/selinux.h"
#include "cli/service/settings.h"
#include "cli/systemd/timers.h"

enum {
        SHARED_FOLDER_MODE = 0755,
};

typedef struct Change {
        const char *path;
        const char *present, *text; /* NULL for no file */
        size_t present_size;
        Effect effect;
} Change;

typedef struct Changes {
        Change items[INSTALLATION_FILES_MAX];
        size_t count;
} Changes;

void installation_tell(Installation *installation, const char *format, ...) {
        va_list arguments;
        va_start(arguments, format);
        const char *line = pool_vprintf(installation->plan->pool, format, arguments);
        va_end(arguments);
        buffer_append_text(&installation->report, installation->prefix);
        buffer_append_printable(&installation->report, line, strlen(line));
        buffer_append_char(&installation->report, '\n');
}

static int read_present(Pool *pool, Change *change, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = file_read(change->path, MIB, &text, error);
        if (r < 0)
                return r == -ENOENT || r == -ENOTDIR ? 0 : r;
        change->present_size = buffer_size(&text);
        change->present = pool_adopt(pool, buffer_steal(&text));
        return 0;
}

static bool is_same(const char *a, const char *b) {
        return a && b ? streq(a, b) : a == b;
}

static bool changes_anything(const Change *change) {
        return !is_same(change->present, change->text);
}

static void warn_of_drop_ins(Pool *pool, const char *path, const SettingsFile *before,
                             const SettingsFile *after) {
        CLEANUP(globfree) glob_t found = { 0 };
        (void) glob(pool_printf(pool, "%s.d/*.conf", path), 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
                SettingsFile drop_in;
                Error ignored;
                if (settings_read(pool, found.gl_pathv[i], &drop_in, &ignored) < 0)
                        continue;
                for (const Setting *setting = after->items; setting < after->items + after->count;
                     setting++) {
                        const char *value = settings_get(&drop_in, setting->section, setting->key);
                        if (value && setting_is_single(setting) && !streq(value, setting->value) &&
                            !settings_contain(before, setting))
                                report_warning("%s=%s has no effect while %s sets it to %s.", setting->key,
                                               setting->value, found.gl_pathv[i], value);
                }
        }
}

static int merge(Pool *pool, const char *rendered, Change *change, Error *error) {
        if (streq(rendered, change->text)) {
                change->text = change->present;
                return 0;
        }
        SettingsFile before = settings_parse(pool, rendered), after = settings_parse(pool, change->text),
                     file;
        warn_of_drop_ins(pool, change->path, &before, &after);
        if (streq(change->present, rendered))
                return 0;

        int r = settings_read(pool, change->path, &file, error);
        if (r < 0)
                return r;
        CLEANUP(buffer_release) Buffer lost = { 0 };
        settings_merge(&file, &before, &after, &lost);
        if (buffer_size(&lost) > 0)
                report_warning("the flags override these lines of %s:\n%s", change->path, buffer_data(&lost));
        change->text = settings_format(&file);
        return 0;
}

static const char *without_record(Pool *pool, const char *unit) {
        SettingsFile file = settings_parse(pool, unit ? unit : "");
        Buffer out = { 0 };
        for (size_t i = 0; i < file.count; i++)
                if (!streq(file.items[i].section, RECORD_SECTION))
                        buffer_append_text(&out, file.items[i].text);
        return pool_adopt(pool, buffer_steal(&out));
}

static Effect find_effect(Pool *pool, size_t role, const Change *change) {
        if (!changes_anything(change) || role >= N_FILE_ROLES)
                return EFFECT_NONE;
        if (role == FILE_SOCKET_UNIT || role == FILE_TMPFILES)
                return EFFECT_REBIND;
        if (role == FILE_SERVICE_UNIT &&
            streq(without_record(pool, change->present), without_record(pool, change->text)))
                return EFFECT_NONE;
        return role == FILE_CONFIG ? EFFECT_RELOAD : EFFECT_RESTART;
}

static Change *add_change(Pool *pool, Changes *changes, const char *path, const char *text) {
        assert(changes->count < INSTALLATION_FILES_MAX);
        Change *change = &changes->items[changes->count++];
        *change = (Change){ .path = path, .text = text };
        Error ignored;
        (void) read_present(pool, change, &ignored);
        return change;
}

/* That file is the user's as soon as it has been edited, and TLS alone will have seen to that. */
static int plan_proxy_file(Installation *installation, const Rendering *wanted, Changes *changes,
                           Error *error) {
        Pool *pool = installation->plan->pool;
        const Layout *layout = installation->plan->layout;
        Change found = { .path = wanted->proxy_file };
        int r = found.path ? read_present(pool, &found, error) : 0;
        if (r < 0)
                return error_set(error, r, "--proxy-file: %s", error->text);

        const char *former = installation->rendered.proxy_file;
        if (former && found.path && !streq(former, found.path) && access(former, F_OK) == 0)
                report_warning("%s stays. Take the service out of it, or the proxy finds it twice.", former);

        const char *present = found.present, *before = installation->rendered.snippet;
        installation->has_proxy_file =
                wanted->proxy_file &&
                (found.present_size == 0 || is_same(present, before) || is_same(present, wanted->snippet));
        if (installation->has_proxy_file)
                add_change(pool, changes, wanted->proxy_file, wanted->snippet);
        else if (wanted->proxy_file && !is_same(before, wanted->snippet))
                report_warning("%s has lines of your own, so it stays as it is.\n"
                               "`lull proxy%s %s` prints what it should hold now.",
                               wanted->proxy_file, layout_scope_flag(layout), layout->name);
        return 0;
}

static int plan_changes(Installation *installation, const Rendering *wanted, WriteMode mode, Changes *changes,
                        Error *error) {
        Pool *pool = installation->plan->pool;
        const Rendering *before = &installation->rendered;
        for (size_t role = 0; role < RENDERED_FILES_MAX; role++) {
                if (before->files[role].text && !rendering_find(wanted, before->files[role].path)) {
                        Change *change = add_change(pool, changes, before->files[role].path, NULL);
                        change->effect = find_effect(pool, role, change);
                }
                if (!wanted->files[role].text)
                        continue;

                Change *change =
                        add_change(pool, changes, wanted->files[role].path, wanted->files[role].text);
                bool merges = mode == WRITE_MERGE && role < N_FILE_ROLES && before->files[role].text;
                int r = merges && change->present ? merge(pool, before->files[role].text, change, error) : 0;
                if (r < 0)
                        return r;
                change->effect = find_effect(pool, role, change);
        }
        int r = plan_proxy_file(installation, wanted, changes, error);
        return r < 0 ? r : pool_error(pool, error);
}

static const char *choose_copy_folder(const Layout *layout) {
        char now[sizeof("2000-01-01-000000")];
        struct tm parts;
        (void) strftime(now, sizeof(now), "%F-%H%M%S", localtime_r(&(time_t){ time(NULL) }, &parts));
        const char *folder = pool_printf(layout->pool, "%s/%s", layout->replaced_folder, now);
        for (int count = 2; layout_has(layout, folder) && !layout->pool->failed; count++)
                folder = pool_printf(layout->pool, "%s/%s-%d", layout->replaced_folder, now, count);
        return layout_on_disk(layout, folder);
}

static BatchFile copy_of(const Layout *layout, const char *folder, const Change *change) {
        return (BatchFile){
                .path = pool_printf(layout->pool, "%s%s", folder,
                                    change->path + (layout->root ? strlen(layout->root) : 0)),
                .text = change->present,
                .size = change->present_size,
                .like = change->path,
        };
}

/* An edit that a flag could have made does not show against the rendering. So a new config gets the time of
 * the socket unit, and any other time means that it has been written since. */
static void stamp_config(const Layout *layout) {
        struct stat unit;
        if (stat(layout_on_disk(layout, layout->files[FILE_SOCKET_UNIT]), &unit) == 0)
                (void) utimensat(AT_FDCWD, layout_on_disk(layout, layout->files[FILE_CONFIG]),
                                 (struct timespec[]){ unit.st_atim, unit.st_mtim }, AT_SYMLINK_NOFOLLOW);
}

static bool config_has_stamp(const Layout *layout) {
        struct stat unit, config;
        return stat(layout_on_disk(layout, layout->files[FILE_SOCKET_UNIT]), &unit) == 0 &&
               stat(layout_on_disk(layout, layout->files[FILE_CONFIG]), &config) == 0 &&
               config.st_mtim.tv_sec == unit.st_mtim.tv_sec && config.st_mtim.tv_nsec == unit.st_mtim.tv_nsec;
}

int installation_keep_edits(Installation *installation, Error *error) {
        const Layout *layout = installation->plan->layout;
        const char *folder = choose_copy_folder(layout);
        BatchFile copies[N_FILE_ROLES];
        size_t count = 0;
        for (FileRole role = 0; role < N_FILE_ROLES; role++) {
                if (!layout->files[role])
                        continue;
                Change change = { .path = layout_on_disk(layout, layout->files[role]),
                                  .text = installation->rendered.files[role].text };
                int r = read_present(layout->pool, &change, error);
                if (r < 0)
                        return error_set(error, r, "%s\nNo copy of it can be kept, so move it away first.",
                                         error->text);
                if (change.present &&
                    (changes_anything(&change) || (role == FILE_CONFIG && !config_has_stamp(layout))))
                        copies[count++] = copy_of(layout, folder, &change);
        }
        int r = batch_write(layout->pool, copies, count, false, error);
        for (size_t i = 0; i < count && r >= 0; i++)
                installation_tell(installation, "A copy of %s is in %s", copies[i].like, copies[i].path);
        return r;
}

static void remember_original(Installation *installation, const char *path, const Change *change) {
        for (size_t i = 0; i < installation->n_originals; i++)
                if (streq(installation->originals[i].path, path))
                        return;
        assert(installation->n_originals < INSTALLATION_FILES_MAX);
        installation->originals[installation->n_originals++] =
                (BatchFile){ .path = path, .text = change->present, .size = change->present_size };
}

static int write_changes(Installation *installation, const Changes *changes, WriteMode mode, Error *error) {
        Pool *pool = installation->plan->pool;
        const Layout *layout = installation->plan->layout;
        const char *copy_folder = choose_copy_folder(layout);
        BatchFile batch[2 * INSTALLATION_FILES_MAX];
        size_t count = changes->count;
        for (size_t i = 0; i < changes->count; i++) {
                const Change *change = &changes->items[i];

                /* A config may be a link into a repository. */
                bool follows = mode == WRITE_MERGE && change->text && !layout->root;
                batch[i] = (BatchFile){ .path = follows ? pool_real_path(pool, change->path) : change->path,
                                        .text = change->text };
                if (mode == WRITE_REPLACE && change->present && changes_anything(change))
                        batch[count++] = copy_of(layout, copy_folder, change);
        }

        int r = batch_write(pool, batch, count, mode != WRITE_NEW || installation->has_proxy_file, error);
        if (r == -EACCES && !layout->user && !layout->root)
                return error_set(error, r, "%s\nUse sudo, or --user for a service of your own.", error->text);
        if (r < 0)
                return r;

        bool is_first = installation->n_originals == 0;
        for (size_t i = 0; i < changes->count; i++) {
                const Change *change = &changes->items[i];
                if (batch[i].changed)
                        remember_original(installation, batch[i].path, change);
                if (batch[i].changed && mode == WRITE_NEW &&
                    streq(change->path, layout_on_disk(layout, layout->files[FILE_CONFIG])))
                        stamp_config(layout);
                if (batch[i].changed && is_first)
                        installation_tell(installation, "%s %s", change->text ? "Wrote" : "Removed",
                                          change->path);
                else if (change->text && mode != WRITE_MERGE)
                        installation_tell(installation, "Unchanged: %s", change->path);
                installation->pending = MAX(installation->pending, change->effect);
        }
        if (count > changes->count)
                installation_tell(installation, "A copy of the files that were replaced is in %s",
                                  copy_folder);
        return 0;
}

static void print_changes(Installation *installation, const Changes *changes, WriteMode mode) {
        for (const Change *change = changes->items; change < changes->items + changes->count; change++)
                if (change->text && (mode != WRITE_MERGE || changes_anything(change))) {
                        installation_tell(installation, "---- Would write %s", change->path);
                        buffer_printf(&installation->report, "%s\n", change->text);
                } else if (changes_anything(change))
                        installation_tell(installation, "---- Would remove %s", change->path);
}

static int create_account(Plan *plan, Error *error) {
        const Layout *layout = plan->layout;

        /* A running service with DynamicUser= has an account of the same name, which sysusers must not see.
         */
        const char *command[] = {
                "env",
                "SYSTEMD_NSS_DYNAMIC_BYPASS=1",
                "systemd-sysusers",
                filename_base(layout->files[FILE_ACCOUNT]),
                layout->root ? pool_printf(plan->pool, "--root=%s", layout->root) : NULL,
                NULL,
        };
        Account *account = &plan->sandbox.account;
        CLEANUP(buffer_release) Buffer output = { 0 };
        int r = tool_run(command, &output, error);
        if (r > 0)
                return error_set(error, -EIO, "cannot create the account %s:\n%s", account->name,
                                 buffer_data(&output));
        return r < 0 || layout->root ? r : account_find(plan->pool, account->name, account, error);
}

/* systemd would make it at the first wake, but a restore or a config may come before that. An empty folder
 * that root has made for --writable can only be meant for the account. */
static void prepare_folders(const Plan *plan) {
        const Account *account = &plan->sandbox.account;
        const char *state = plan->layout->state_folder, *parent = pool_parent(plan->pool, state);
        if (mkdir(parent, SHARED_FOLDER_MODE) == 0)
                (void) chmod(parent, SHARED_FOLDER_MODE);
        if (mkdir(state, S_IRWXU) == 0)
                (void) !chown(state, account->uid, account->gid);

        const Strings *writable = &plan->flags.values[FLAG_WRITABLE];
        for (size_t i = 0; i < writable->count; i++)
                folder_give_if_spare(plan->pool, writable->items[i], account);
}

/* A module takes many seconds to build. Without that, a config that was written anew needs only its label
 * back. */
static int tell_system(Installation *installation, bool builds_module, Error *error) {
        const Plan *plan = installation->plan;
        const char *relabel[] = { "restorecon", plan->layout->files[FILE_CONFIG], NULL };
        int r = 0;
        if (plan->selinux)
                r = builds_module ? selinux_load(plan->layout->name, error) : tool_run(relabel, NULL, error);
        return r < 0 || !installation->bus ? r : manager_call(installation->bus, error, "Reload", "");
}

static bool changes_module(const Rendering *wanted, const Changes *changes) {
        for (const Change *change = changes->items; change < changes->items + changes->count; change++)
                if (changes_anything(change) &&
                    (is_same(change->path, wanted->files[FILE_SELINUX_RULES].path) ||
                     is_same(change->path, wanted->files[FILE_SELINUX_CONTEXTS].path)))
                        return true;
        return false;
}

int installation_write(Installation *installation, WriteMode mode, Error *error) {
        Plan *plan = installation->plan;
        Rendering wanted;
        Changes changes = { 0 };
        int r = plan_render(plan, &wanted, error);
        if (r >= 0)
                r = plan_changes(installation, &wanted, mode, &changes, error);
        if (r >= 0 && !installation->dry_run)
                r = write_changes(installation, &changes, mode, error);
        if (r < 0)
                return r;

        installation->rendered = wanted;
        if (installation->dry_run) {
                print_changes(installation, &changes, mode);
                return 0;
        }

        /* A root without accounts is only a part of some system. */
        const Layout *layout = plan->layout;
        if (plan_has_own_account(plan) && (!layout->root || layout_has(layout, "/etc/passwd")))
                r = create_account(plan, error);
        if (r < 0 || layout->root)
                return r;
        if (!layout->user) {
                prepare_folders(plan);
                handover_begin(&installation->handover, plan, installation->bus);
        }
        bool builds_module = mode != WRITE_MERGE || changes_module(&wanted, &changes);
        installation->has_built_module |= builds_module;
        return tell_system(installation, builds_module, error);
}

void installation_finish(Installation *installation) {
        const Plan *plan = installation->plan;
        const Layout *layout = plan->layout;
        layout_tidy(layout, plan_flag(plan, FLAG_ALWAYS_ON), &plan->flags.values[FLAG_ENV_FILE]);

        Error error;
        bool awaits_restart = installation->pending >= EFFECT_RESTART;
        if ((awaits_restart && handover_postpone(&installation->handover, plan)) ||
            handover_end(&installation->handover, plan, false))
                (void) manager_call(installation->bus, &error, "Reload", "");

        /* What is wrong with a config has been told by now, or will be at the first wake. */
        CLEANUP(config_unrefp) Config *config = NULL;
        CLEANUP(buffer_release) Buffer changes = { 0 };
        if (!installation->bus || config_load(layout->files[FILE_CONFIG], &config, &error) < 0)
                return;
        if (timers_check(config, &error) < 0 ||
            timers_update(layout->name, layout->user, config, &changes, &error) < 0)
                report_warning("%s", error.text);
        for (const char *line = buffer_data(&changes); *line; line += strspn(line, "\n")) {
                int length = (int) strcspn(line, "\n");
                installation_tell(installation, "%.*s", length, line);
                line += length;
        }
}

int installation_undo(Installation *installation, Error *error) {
        (void) handover_end(&installation->handover, installation->plan, true);
        int r = batch_write(installation->plan->pool, installation->originals, installation->n_originals,
                            true, error);
        return r < 0 || installation->plan->layout->root
                       ? r
                       : tell_system(installation, installation->has_built_module, error);
}

void installation_release(Installation *installation) {
        buffer_release(&installation->report);
}
