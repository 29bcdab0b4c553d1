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
#include "cli/host/untrusted.h"
#include "cli/service/edits.h"
#include "cli/service/grants.h"
#include "cli/service/installed.h"
#include "cli/service/leases.h"
#include "cli/service/switches.h"
#include "cli/service/uses.h"
#include "cli/systemd/timers.h"
#include "config/lexer.h"

enum {
        SHARED_FOLDER_MODE = 0755,
};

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

static bool is_config(const Layout *layout, const Change *change) {
        return streq(change->path, layout_on_disk(layout, layout->files[FILE_CONFIG]));
}

static bool is_copy(const Layout *layout, const Change *change) {
        return streq(change->path, layout_on_disk(layout, layout->copy));
}

static Change *add_change(Changes *changes, const char *path, const char *text) {
        assert(changes->count < CHANGES_MAX);
        Change *change = &changes->items[changes->count++];
        *change = (Change){ .path = path, .text = text };
        return change;
}

static Change *find_change(Changes *changes, const char *path) {
        for (size_t i = 0; i < changes->count; i++)
                if (streq(changes->items[i].path, path))
                        return &changes->items[i];
        return NULL;
}

static int parse_present(Pool *pool, const Change *change, SettingsFile *file, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = change->present
                        ? text_decode(change->path, change->present, change->present_size, &text, error)
                        : 0;
        *file = settings_parse(pool, pool_printf(pool, "%s", buffer_data(&text)));
        return r;
}

/* `systemctl edit --runtime` and `systemctl set-property` have folders of their own. */
static void find_drop_ins(const Layout *layout, const char *path, glob_t *found) {
        Pool *pool = layout->pool;
        (void) glob(pool_printf(pool, "%s.d/*.conf", path), 0, NULL, found);
        if (!streq(pool_parent(pool, path), layout_on_disk(layout, layout->unit_folder)))
                return;

        const char *runtime = pool_printf(pool, "%s/systemd/%s", pool_parent(pool, layout->socket_folder),
                                          filename_base(layout->unit_folder));
        const char *folders[] = { runtime, pool_printf(pool, "%s.control", runtime),
                                  pool_printf(pool, "%s.control", layout->unit_folder) };
        for (size_t i = 0; i < ELEMENTS(folders); i++)
                (void) glob(pool_printf(pool, "%s/%s.d/*.conf", layout_on_disk(layout, folders[i]),
                                        filename_base(path)),
                            GLOB_APPEND, NULL, found);
}

/* A drop-in of the user's outranks the file. To defeat a flag that was just given is an error. */
static int check_drop_ins(const Installation *installation, const char *path, const SettingsFile *before,
                          const SettingsFile *after, Error *error) {
        Pool *pool = installation->plan->pool;
        SettingsFile changed = settings_without(after, before);
        CLEANUP(globfree) glob_t found = { 0 };
        find_drop_ins(installation->plan->layout, path, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
                SettingsFile drop_in;
                Error ignored;
                if (streq(filename_base(found.gl_pathv[i]), EDITS_DROP_IN) ||
                    settings_read(pool, found.gl_pathv[i], &drop_in, &ignored) < 0)
                        continue;
                SETTINGS_FOREACH (line, &drop_in) {
                        if (setting_is_header(line) || config_key_is_list(line) ||
                            !edit_overrides(line, after))
                                continue;
                        Flag flag = edit_find_governor(installation->given, line->key);
                        if (flag != N_FLAGS)
                                return error_set(
                                        error, -EPERM,
                                        "--%s would have no effect while %s has %s=%s; take that line out first",
                                        flag_types[flag].name, found.gl_pathv[i], line->key, line->value);
                        const char *value = settings_get(&changed, line->section, line->key);
                        if (value)
                                report_warning("%s=%s has no effect while %s sets it to %s.", line->key,
                                               value, found.gl_pathv[i], line->value);
                }
        }
        return 0;
}

static int update_config(Installation *installation, const Rendering *wanted, Change *change, Error *error) {
        Pool *pool = installation->plan->pool;
        const Rendering *before = &installation->rendered;
        SettingsFile file;
        int r = parse_present(pool, change, &file, error);
        if (r < 0)
                return r;

        CLEANUP(buffer_release) Buffer lost = { 0 };
        const char *unchanged = settings_format(&file);
        config_update(&file, &before->config, &wanted->config, &lost);
        change->text = settings_format(&file);
        if (streq(change->text, unchanged))
                change->text = change->present;
        change->saves = buffer_size(&lost) > 0 || before->saves_config;
        if (buffer_size(&lost) > 0)
                report_warning("the flags override these lines of %s:\n%s", change->path, buffer_data(&lost));

        SettingsFile given = settings_without(&wanted->config.flags, &before->config.flags),
                     gone = settings_without(&before->config.flags, &wanted->config.flags);
        config_warn_of_variables(pool, change->path, &given);
        config_warn_of_variables(pool, change->path, &gone);
        return check_drop_ins(installation, change->path, &before->config.all, &wanted->config.all, error);
}

/* Whether systemd would run the unit in another way. */
static bool unit_differs(const SettingsFile *before, const SettingsFile *after) {
        SettingsFile record_before = settings_select(before, RECORD_SECTION, NULL),
                     record_after = settings_select(after, RECORD_SECTION, NULL);
        SettingsFile a = settings_without(before, &record_before), b = settings_without(after, &record_after);
        return settings_differ(&a, &b);
}

/* A rebind drops waiting clients, so it is only for a change to the listener itself. */
static bool listener_differs(const UnitEdits *edits) {
        SettingsFile before = settings_select(&edits->original, "Socket", NULL),
                     after = settings_select(&edits->wanted, "Socket", NULL);
        return settings_differ(&before, &after) || buffer_size(&edits->dropped) > 0;
}

/* Without an `original`, what is present is not looked at, but the edits that have moved earlier are. */
static int update_unit(Installation *installation, const char *original, Change *change, Changes *changes,
                       Error *error) {
        Pool *pool = installation->plan->pool;
        CLEANUP(edits_release)
        UnitEdits edits = {
                .original = settings_parse(pool, original ? original : change->text),
                .wanted = settings_parse(pool, change->text),
                .given = installation->given,
        };
        SettingsFile present;
        Change *drop_in = add_change(changes, pool_printf(pool, "%s.d/" EDITS_DROP_IN, change->path), NULL);
        int r = read_present(pool, drop_in, error);
        if (r >= 0)
                r = parse_present(pool, drop_in, &edits.drop_in, error);
        if (r >= 0 && parse_present(pool, change, &present, error) < 0 && original)
                r = -EILSEQ;
        if (r < 0)
                return r;
        edits.present = original && change->present ? present : edits.original;
        edits_move(&edits);

        drop_in->text = drop_in->present;
        drop_in->saves = buffer_size(&edits.dropped) > 0;
        if (edits.has_moved && drop_in->present)
                drop_in->text = settings_format(&edits.drop_in);
        else if (edits.has_moved)
                drop_in->text = pool_printf(pool, "# Your edits of %s, which lull has moved here.\n%s",
                                            filename_base(change->path), settings_format(&edits.drop_in));
        if (edits.has_moved && original && !is_same(change->present, original))
                installation_tell(installation, "Your edits of %s are in its drop-in %s.",
                                  filename_base(change->path), EDITS_DROP_IN);
        if (buffer_size(&edits.dropped) > 0)
                report_warning(
                        "these edits of %s end, because a flag overrides them or no drop-in can hold them:\n%s",
                        change->path, buffer_data(&edits.dropped));

        bool differs = change->effect == EFFECT_REBIND && original
                               ? listener_differs(&edits)
                               : edits.has_moved || unit_differs(&present, &edits.wanted);
        if (!differs)
                change->effect = EFFECT_NONE;

        /* A newer time would tell the doctor that the unit needs a restart. */
        change->keeps_time = drop_in->keeps_time = !differs;
        drop_in->like = drop_in->present ? NULL : change->path;
        if (!changes_anything(drop_in))
                changes->count--;
        return check_drop_ins(installation, change->path, &edits.original, &edits.wanted, error);
}

/* A file that has no drop-ins keeps the lines that were added, and other edits while lull's part is the same.
 */
static void update_other(Pool *pool, const char *original, Change *change) {
        const char *added;
        change->saves = !streq(edits_split_lines(pool, change->present, original, &added), original);
        if (streq(original, change->text))
                change->text = change->present;
        else if (!change->saves)
                change->text = pool_printf(pool, "%s%s", change->text, added);
        else
                report_warning("%s is written anew, without your edits.", change->path);
}

static int plan_file(Installation *installation, const Rendering *wanted, const RenderedFile *file,
                     WriteMode mode, Changes *changes, Error *error) {
        const Layout *layout = installation->plan->layout;
        Pool *pool = layout->pool;
        const RenderedFile *written =
                mode == WRITE_UPDATE ? rendering_find(&installation->rendered, file->path) : NULL;
        const char *original = written ? written->text : NULL;
        bool is_unit = layout_is_unit(layout, file->path);

        Change *change = add_change(changes, layout_on_disk(layout, file->path), file->text);
        int r = read_present(pool, change, error);
        if (r < 0 && mode == WRITE_UPDATE)
                return r;
        change->effect = file->effect;
        change->saves = !is_same(change->present, original);
        r = 0;
        if (is_unit)
                r = update_unit(installation, original, change, changes, error);
        else if (is_config(layout, change) && original && change->present)
                r = update_config(installation, wanted, change, error);
        else if (is_config(layout, change) && installation->config)
                change->text = installation->config;
        else if (original && change->present)
                update_other(pool, original, change);
        if (!is_unit && !changes_anything(change))
                change->effect = EFFECT_NONE;
        return r;
}

static int plan_proxy_file(Installation *installation, const Rendering *wanted, Changes *changes,
                           Error *error) {
        const ProxySetup *former = &installation->rendered.proxy;
        ProxySetup setup = wanted->proxy;
        setup.insists = installation->given && flag_value(installation->given, FLAG_DOMAIN);
        ProxyFiles files;
        int r = proxy_files_plan(installation->plan->layout, former->proxy ? former : NULL, &setup, &files,
                                 error);
        for (size_t i = 0; r >= 0 && i < files.count; i++)
                r = read_present(installation->plan->pool,
                                 add_change(changes, files.items[i].path, files.items[i].text), error);
        installation->has_proxy_file = files.has_service;
        installation->changes_proxy |= files.count > 0;
        return r;
}

static int plan_changes(Installation *installation, const Rendering *wanted, WriteMode mode, Changes *changes,
                        Error *error) {
        const Layout *layout = installation->plan->layout;
        Pool *pool = layout->pool;
        const Rendering *before = &installation->rendered;
        int r = 0;
        for (size_t i = 0; i < wanted->count && r >= 0; i++)
                r = plan_file(installation, wanted, &wanted->files[i], mode, changes, error);
        for (size_t i = 0; i < before->count && r >= 0; i++) {
                if (rendering_find(wanted, before->files[i].path))
                        continue;
                Change *change = add_change(changes, layout_on_disk(layout, before->files[i].path), NULL);
                r = read_present(pool, change, error);
                change->effect = before->files[i].effect;
                change->saves = !is_same(change->present, before->files[i].text);
        }
        if (r >= 0)
                r = plan_proxy_file(installation, wanted, changes, error);
        if (r < 0)
                return r;

        Error ignored;
        Change *copy = add_change(changes, layout_on_disk(layout, layout->copy),
                                  installed_format_copy(layout, wanted));
        (void) read_present(pool, copy, &ignored);
        return pool_error(pool, error);
}

static const char *choose_saved_folder(const Layout *layout) {
        char now[sizeof("2000-01-01-000000")];
        struct tm parts;
        (void) strftime(now, sizeof(now), "%F-%H%M%S", localtime_r(&(time_t){ time(NULL) }, &parts));
        const char *folder = pool_printf(layout->pool, "%s/%s", layout->replaced_folder, now);
        for (int count = 2; layout_has(layout, folder) && !layout->pool->failed; count++)
                folder = pool_printf(layout->pool, "%s/%s-%d", layout->replaced_folder, now, count);
        return layout_on_disk(layout, folder);
}

static BatchFile save(Installation *installation, const Change *change) {
        const Layout *layout = installation->plan->layout;
        if (!installation->saved_folder)
                installation->saved_folder = choose_saved_folder(layout);
        const char *path = change->path + (layout->root ? strlen(layout->root) : 0);
        return (BatchFile){
                .path = pool_printf(layout->pool, "%s%s", installation->saved_folder, path),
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

int installation_keep_edits(Installation *installation, const char **config, Error *error) {
        const Layout *layout = installation->plan->layout;
        const Rendering *written = &installation->rendered;
        BatchFile batch[CHANGES_MAX];
        size_t count = 0;
        *config = NULL;
        for (size_t i = 0; i < written->count; i++) {
                const char *original = written->files[i].text;
                Change change = { .path = layout_on_disk(layout, written->files[i].path), .text = original };
                int r = read_present(layout->pool, &change, error);
                if (r < 0)
                        return error_set(error, r, "%s\nNo copy of it can be kept, so move it away first.",
                                         error->text);
                if (!change.present ||
                    (is_config(layout, &change) ? config_has_stamp(layout) : !changes_anything(&change)))
                        continue;

                batch[count++] = save(installation, &change);
                installation_tell(installation, "A copy of %s is in %s", change.path, batch[count - 1].path);
                if (is_config(layout, &change))
                        *config = batch[count - 1].path;

                Changes drop_ins = { 0 };
                Error ignored;
                if (original && layout_is_unit(layout, written->files[i].path) &&
                    update_unit(installation, original, &change, &drop_ins, &ignored) >= 0 &&
                    drop_ins.count > 0)
                        batch[count++] = (BatchFile){ .path = drop_ins.items[0].path,
                                                      .text = drop_ins.items[0].text,
                                                      .like = drop_ins.items[0].like };
        }
        int r = batch_write(layout->pool, batch, count, true, error);
        if (r < 0)
                buffer_clear(&installation->report);
        return r;
}

static void remember(Installation *installation, const char *path, const Change *change) {
        Change *done = find_change(&installation->done, path);
        if (!done) {
                done = add_change(&installation->done, path, NULL);
                done->present = change->present;
                done->present_size = change->present_size;
                done->keeps_time = true;
        }
        done->keeps_time = done->keeps_time && change->keeps_time;
        done->text = change->text;
}

static int write_changes(Installation *installation, const Changes *changes, WriteMode mode, Error *error) {
        Pool *pool = installation->plan->pool;
        const Layout *layout = installation->plan->layout;
        BatchFile batch[2 * CHANGES_MAX];
        size_t count = changes->count;
        for (size_t i = 0; i < changes->count; i++) {
                const Change *change = &changes->items[i];

                batch[i] = (BatchFile){ .path = change->path,
                                        .text = change->text,
                                        .like = change->like,
                                        .keeps_time = change->keeps_time };

                /* A config may be a link into a repository. */
                bool follows = mode == WRITE_UPDATE && change->text && !layout->root;
                if (follows && untrusted_resolve(pool, &batch[i].path, error) < 0)
                        return -EPERM;
                if (change->saves && change->present && changes_anything(change))
                        batch[count++] = save(installation, change);
        }

        int r = batch_write(pool, batch, count, true, error);
        if (r == -EACCES && !layout->user && !layout->root)
                return error_set(error, r, "%s\nUse sudo, or --user for a service of your own.", error->text);
        if (r < 0)
                return r;

        bool is_first = installation->done.count == 0;
        if (is_first)
                installation->first = installation->rendered;
        for (size_t i = 0; i < changes->count; i++) {
                const Change *change = &changes->items[i];
                if (batch[i].changed)
                        remember(installation, batch[i].path, change);
                if (mode == WRITE_NEW && is_config(layout, change) && !installation->config)
                        stamp_config(layout);
                if (is_copy(layout, change))
                        continue;
                if (batch[i].changed && is_first)
                        installation_tell(installation, "%s %s", change->text ? "Wrote" : "Removed",
                                          change->path);
                else if (change->text && mode != WRITE_UPDATE)
                        installation_tell(installation, "Unchanged: %s", change->path);
                installation->pending = MAX(installation->pending, change->effect);
        }
        for (size_t i = changes->count; i < count; i++)
                installation_tell(installation, "A copy of %s as it was is in %s", batch[i].like,
                                  batch[i].path);
        return 0;
}

static void print_changes(Installation *installation, const Changes *changes, WriteMode mode) {
        for (const Change *change = changes->items; change < changes->items + changes->count; change++) {
                if (is_copy(installation->plan->layout, change) ||
                    (mode == WRITE_UPDATE && !changes_anything(change)))
                        continue;
                installation_tell(installation, "---- Would %s %s", change->text ? "write" : "remove",
                                  change->path);
                if (change->text)
                        buffer_printf(&installation->report, "%s\n", change->text);
        }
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

static bool changes_module(const Layout *layout, Changes *changes) {
        for (FileRole role = FILE_SELINUX_RULES; role <= FILE_SELINUX_CONTEXTS; role++) {
                const Change *change = layout->files[role] ? find_change(changes, layout->files[role]) : NULL;
                if (change && changes_anything(change))
                        return true;
        }
        return false;
}

static int fetch_image(Installation *installation, Error *error) {
        const Flags *given = installation->given;
        if (installation->image || !given || !flag_value(given, FLAG_IMAGE))
                return 0;
        installation->pending = MAX(installation->pending, EFFECT_RELOAD);
        return image_change_new(installation->plan, flag_value(given, FLAG_PORT), installation->dry_run,
                                &installation->image, error);
}

int installation_write(Installation *installation, WriteMode mode, Error *error) {
        Plan *plan = installation->plan;
        Rendering wanted;
        Changes changes = { 0 };
        int r = fetch_image(installation, error);
        if (r >= 0)
                r = plan_render(plan, &wanted, error);
        if (r >= 0)
                r = plan_changes(installation, &wanted, mode, &changes, error);
        if (r >= 0 && !installation->dry_run)
                r = write_changes(installation, &changes, mode, error);
        if (r < 0)
                return r;

        const Rendering before = installation->rendered;
        installation->rendered = wanted;
        if (installation->dry_run) {
                print_changes(installation, &changes, mode);
                return 0;
        }

        /* A root without accounts is only a part of some system. */
        const Layout *layout = plan->layout;
        if (plan_has_own_account(plan) && (!layout->root || layout_has(layout, "/etc/passwd")))
                r = create_account(plan, error);
        if (r >= 0 && installation->image)
                r = image_change_apply(installation->image, error);
        if (r < 0 || layout->root)
                return r;
        if (!layout->user) {
                prepare_folders(plan);
                handover_begin(&installation->handover, plan, installation->bus);
        }
        if (installation->bus)
                leases_adopt(plan, installation->bus);
        r = uses_apply(layout, &wanted, error);
        if (r < 0)
                return r;
        bool builds_module =
                mode != WRITE_UPDATE || installation->builds_module || changes_module(layout, &changes);
        installation->has_built_module |= builds_module;
        r = tell_system(installation, builds_module, error);
        if (r < 0)
                return r;
        grants_update(layout, installation->bus, &before, &wanted);
        return grants_apply(plan, error);
}

int installation_start_units(Installation *installation, Error *error) {
        const Rendering *rendered = &installation->rendered;
        int r = 0;
        for (const RenderedFile *file = rendered->files; file < rendered->files + rendered->count && r >= 0;
             file++)
                if (file->starts)
                        r = unit_run_job(installation->bus,
                                         find_change(&installation->done, file->path) ? "RestartUnit"
                                                                                      : "StartUnit",
                                         filename_base(file->path), NULL, error);
        return r;
}

static void stop_dropped_units(const Installation *installation, const Rendering *before,
                               const Rendering *after) {
        for (size_t i = 0; installation->bus && i < before->count; i++) {
                const char *path = before->files[i].path;
                Error ignored;
                if (layout_is_unit(installation->plan->layout, path) && !rendering_find(after, path))
                        (void) unit_run_job(installation->bus, "StopUnit", filename_base(path), NULL,
                                            &ignored);
        }
}

void installation_finish(Installation *installation) {
        const Plan *plan = installation->plan;
        const Layout *layout = plan->layout;
        stop_dropped_units(installation, &installation->first, &installation->rendered);
        layout_tidy(layout, plan_flag(plan, FLAG_ALWAYS_ON), &plan->flags.values[FLAG_ENV_FILE]);

        Error error;
        if (uses_apply(layout, &installation->first, &error) < 0)
                report_warning("%s", error.text);
        bool awaits_restart = installation->pending >= EFFECT_RESTART;
        if ((awaits_restart && handover_postpone(&installation->handover, plan)) ||
            handover_end(&installation->handover, plan, false))
                (void) manager_call(installation->bus, &error, "Reload", "");

        /* What is wrong with a config has been told by now, or will be at the first wake. */
        CLEANUP(config_unrefp) Config *config = NULL;
        CLEANUP(buffer_release) Buffer changes = { 0 };
        if (!installation->bus || config_load(layout->files[FILE_CONFIG], &config, &error) < 0)
                return;
        if (installation->first.count == 0)
                switches_note(layout->name, layout->user, config, NULL);
        image_change_keep(installation->image, config);
        if (timers_check(config, &error) < 0 ||
            timers_update(layout->name, layout->user, config, &changes, &error) < 0)
                report_warning("%s", error.text);
        for (const char *line = buffer_data(&changes); *line; line += strspn(line, "\n")) {
                int length = (int) strcspn(line, "\n");
                installation_tell(installation, "%.*s", length, line);
                line += length;
        }
}

/* Takes the change out of a config that someone has saved meanwhile. */
static const char *undo_in_config(const Installation *installation, const Change *now, const Change *done) {
        Pool *pool = installation->plan->pool;
        SettingsFile file;
        ConfigLines original = installation->first.config;
        CLEANUP(buffer_release) Buffer lost = { 0 };
        Error ignored;
        if (parse_present(pool, now, &file, &ignored) < 0 ||
            parse_present(pool, done, &original.all, &ignored) < 0)
                return done->present;
        SettingsFile absent = settings_without(&original.derived, &original.all);
        original.derived = settings_without(&original.derived, &absent);
        config_update(&file, &installation->rendered.config, &original, &lost);
        return settings_format(&file);
}

int installation_undo(Installation *installation, Error *error) {
        const Layout *layout = installation->plan->layout;
        const char *config = pool_real_path(layout->pool, layout->files[FILE_CONFIG]);
        (void) handover_end(&installation->handover, installation->plan, true);
        stop_dropped_units(installation, &installation->rendered, &installation->first);

        BatchFile batch[2 * CHANGES_MAX];
        size_t count = 0;
        for (size_t i = 0; i < installation->done.count; i++) {
                const Change *done = &installation->done.items[i];
                Change now = { .path = done->path, .text = done->text };
                BatchFile *file = &batch[count++];
                *file = (BatchFile){ .path = done->path,
                                     .text = done->present,
                                     .size = done->present_size,
                                     .keeps_time = done->keeps_time };
                if (read_present(layout->pool, &now, error) < 0 || !now.present || !changes_anything(&now))
                        continue;

                installation->saved_folder = NULL;
                batch[count++] = save(installation, &now);
                report_warning("%s was saved meanwhile; a copy of that is in %s", now.path,
                               batch[count - 1].path);
                if (streq(done->path, config))
                        *file = (BatchFile){ .path = config,
                                             .text = undo_in_config(installation, &now, done) };
        }
        int r = batch_write(layout->pool, batch, count, true, error);
        if (r >= 0)
                r = uses_apply(layout, &installation->rendered, error);
        if (r >= 0)
                r = image_change_undo(installation->image, error);
        if (r >= 0 && !layout->root)
                r = tell_system(installation, installation->has_built_module, error);
        grants_update(layout, installation->bus, &installation->rendered, &installation->first);
        installation->rendered = installation->first;
        return r;
}

void installation_release(Installation *installation) {
        buffer_release(&installation->report);
        installation->image = image_change_free(installation->image);
}
