/* Reads a service's flags from their homes, and its files from lull's copy. */
#include "cli/service/installed.h"

#include <glob.h>

#include "base/filesystem.h"
#include "base/value.h"
#include "cli/service/import.h"

/* In the copy, this starts the line that names the next file. */
#define COPY_MARK "\n==> "

const char *installed_format_copy(const Layout *layout, const Rendering *rendering) {
        Buffer out = { 0 };
        buffer_printf(
                &out,
                "# Part of the lull service %s: what lull wrote, by which it tells your edits. Do not change it.\n",
                layout->name);
        for (const RenderedFile *file = rendering->files; file < rendering->files + rendering->count;
             file++) {
                bool is_config = streq(file->path, layout->files[FILE_CONFIG]);
                buffer_printf(&out, COPY_MARK "%s\n%s", file->path,
                              is_config ? settings_format(&rendering->config.derived) : file->text);
        }
        return pool_adopt(layout->pool, buffer_steal(&out));
}

/* It stays empty if there is none. */
static int read_copy(const Layout *layout, Rendering *copy, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = file_read(layout_on_disk(layout, layout->copy), RENDERED_FILES_MAX * MIB, &text, error);
        if (r < 0)
                return r == -ENOENT || r == -ENOTDIR ? 0 : r;

        for (const char *next = strstr(buffer_data(&text), COPY_MARK); next;) {
                const char *path = next + strlen(COPY_MARK), *start = strchr(path, '\n');
                if (!start || path[0] != '/' || copy->count == RENDERED_FILES_MAX)
                        return error_set(error, -EBADMSG,
                                         "%s is damaged; delete it, and `lull set` writes it again",
                                         layout->copy);
                next = strstr(++start, COPY_MARK);
                rendering_add(
                        copy,
                        (RenderedFile){
                                .path = pool_printf(layout->pool, "%.*s", (int) (start - 1 - path), path),
                                .text = pool_printf(layout->pool, "%.*s",
                                                    (int) (next ? (size_t) (next - start) : strlen(start)),
                                                    start),
                                .effect = EFFECT_RESTART,
                        });
        }
        return 0;
}

static int read_format(Plan *plan, const SettingsFile *unit, Error *error) {
        const char *text = settings_get(unit, RECORD_SECTION, "Format");
        uint64_t format = 1;
        if (text && (parse_number(text, &format) < 0 || format < 2 || format > RECORD_FORMAT))
                return error_set(error, -EPROTONOSUPPORT,
                                 "%s has Format=%s, which a newer lull wrote; use that version",
                                 plan->layout->files[FILE_SERVICE_UNIT], text);
        plan->format = (unsigned) format;
        return 0;
}

/* The user may have renamed the app since. */
static SettingsFile parse_derived(const Plan *plan, const char *text) {
        SettingsFile derived = settings_parse(plan->pool, text);
        SETTINGS_FOREACH (line, &derived)
                if (after_prefix(line->section, "App "))
                        line->section = pool_printf(plan->pool, "App %s", plan->app_name);
                else if (streq(line->key, "App"))
                        line->value = plan->app_name;
        return derived;
}

static int read_flags(Plan *plan, const SettingsFile *config, const SettingsFile *derived, Flag app,
                      Rendering *rendering, Error *error) {
        config_read_flags(plan, config, derived, app);
        plan->lacks_app = flags_app(&plan->flags) == N_FLAGS;
        if (plan->lacks_app)
                flags_put(&plan->flags, FLAG_STATIC, "/");
        plan->has_other_naps = config_has_other_naps(plan, config);
        int r = plan_decide(plan, error);
        return r < 0 ? r : plan_render(plan, rendering, error);
}

/* Without a copy, the derived lines are those that the app alone would get. */
static int derive_afresh(Plan *plan, const SettingsFile *config, Flag app, SettingsFile *derived,
                         Error *error) {
        Rendering rendering;
        int r = read_flags(plan, config, derived, app, &rendering, error);
        flags_clear(&plan->flags, FLAG_IDLE);
        flags_clear(&plan->flags, FLAG_ENV);
        flags_clear(&plan->flags, FLAG_APP_LISTEN);
        if (r >= 0)
                r = plan_decide(plan, error);
        if (r >= 0)
                r = plan_render(plan, &rendering, error);
        if (r >= 0)
                *derived = rendering.config.derived;
        return r;
}

/* The copy has only paths and texts, so the rest of each file is as it would be rendered today. */
static void take_files(Rendering *written, const Rendering *copy) {
        const Rendering today = *written;
        written->count = 0;
        for (size_t i = 0; i < copy->count; i++) {
                const RenderedFile *same = rendering_find(&today, copy->files[i].path);
                RenderedFile file = same ? *same : copy->files[i];
                file.text = copy->files[i].text;
                rendering_add(written, file);
        }
}

static int load(Plan *plan, const Rendering *copy, Rendering *written, Error *error) {
        Pool *pool = plan->pool;
        const Layout *layout = plan->layout;
        SettingsFile unit, config, derived = { .pool = pool };
        int r = settings_read(pool, layout_on_disk(layout, layout->files[FILE_SERVICE_UNIT]), &unit, error);
        if (r >= 0)
                r = settings_read(pool, layout_on_disk(layout, layout->files[FILE_CONFIG]), &config, error);
        if (r < 0)
                return r;

        /* To delete that section is no way to take all flags away. */
        const RenderedFile *unit_copy = rendering_find(copy, layout->files[FILE_SERVICE_UNIT]);
        if (unit_copy && !settings_get(&unit, RECORD_SECTION, "Format"))
                unit = settings_parse(pool, unit_copy->text);
        Flag recorded = N_FLAGS;
        r = read_format(plan, &unit, error);
        if (r >= 0)
                r = unit_read_flags(plan, &unit, &recorded, error);
        if (r < 0)
                return r;

        bool is_old = plan->format < RECORD_FORMAT;
        Flag app = is_old ? import_flags(plan, &unit, &config) : config_read_app(plan, &config, recorded);
        const RenderedFile *config_copy = is_old ? NULL : rendering_find(copy, layout->files[FILE_CONFIG]);
        if (config_copy) {
                derived = parse_derived(plan, config_copy->text);
                plan->release_link = config_get_text(&derived, "Server", "ReleaseLink");
        } else
                r = derive_afresh(plan, &config, app, &derived, error);
        if (r >= 0)
                r = read_flags(plan, &config, &derived, app == N_FLAGS ? FLAG_STATIC : app, written, error);
        if (r < 0)
                return r;

        written->saves_config = !is_old && app != recorded;
        if (config_copy) {
                written->config.derived = derived;
                take_files(written, copy);
        } else if (is_old)
                import_rendering(plan, &config, written);
        return pool_error(pool, error);
}

int installed_load(Plan *plan, Rendering *written, Error *error) {
        Rendering copy = { 0 };
        int r = layout_require_units(plan->layout, error);
        if (r >= 0)
                r = read_copy(plan->layout, &copy, error);
        if (r >= 0)
                r = load(plan, &copy, written, error);
        if (r < 0)
                *written = copy;
        return r;
}

int plan_load(Plan *plan, Error *error) {
        Rendering unused;
        return installed_load(plan, &unused, error);
}

void installed_files(const Layout *layout, const Rendering *written, Strings *paths) {
        Pool *pool = layout->pool;
        for (size_t i = 0; i < written->count; i++) {
                const char *path = written->files[i].path;
                if (layout_has(layout, path) && !strings_contain(paths, path))
                        pool->failed |= strings_add(paths, path) < 0;

                CLEANUP(globfree) glob_t found = { 0 };
                (void) glob(pool_printf(pool, "%s.d/*.conf", layout_on_disk(layout, path)), 0, NULL, &found);
                for (size_t j = 0; j < found.gl_pathc; j++) {
                        const char *drop_in =
                                pool_printf(pool, "%s.d/%s", path, filename_base(found.gl_pathv[j]));
                        if (!strings_contain(paths, drop_in))
                                pool->failed |= strings_add(paths, drop_in) < 0;
                }
        }
        if (layout_has(layout, layout->copy))
                pool->failed |= strings_add(paths, layout->copy) < 0;
}

const char *installed_host(Pool *pool, const char *name, bool user) {
        Layout layout = { .pool = pool, .name = name, .user = user };
        CLEANUP(plan_release) Plan plan = plan_init(&layout);
        CLEANUP(config_unrefp) Config *config = NULL;
        Error ignored;
        if (layout_resolve(&layout, &ignored) < 0)
                return NULL;
        const RouteConfig *top = config_load(layout.files[FILE_CONFIG], &config, &ignored) < 0
                                         ? NULL
                                         : config_find_route(config, "/");
        if (top && top->app && top->app->ready_host)
                return pool_printf(pool, "%s", top->app->ready_host);
        return plan_load(&plan, &ignored) >= 0 && plan_host(&plan) ? pool_printf(pool, "%s", plan_host(&plan))
                                                                   : NULL;
}
