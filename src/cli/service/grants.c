/* Has `lull grant` run for as long as the service, a job or a command of it does. */
#include "cli/service/grants.h"

#include "cli/common/template.h"
#include "cli/common/terminal.h"
#include "cli/host/readable.h"
#include "cli/systemd/unit-text.h"
#include "cli/templates.h"

#define GRANT_SUFFIX "readable.service"

/* Without the shell, SELinux would confine lull as a server. */
static const char *grant_command(const Plan *plan) {
        const Strings *paths = &plan->flags.values[FLAG_READABLE];
        Buffer out = { 0 };
        buffer_printf(&out, "/bin/sh -c 'exec \"$$0\" \"$$@\"' %s grant --watch %s",
                      unit_word(plan->pool, plan->lull, "%$"), plan->sandbox.account.name);
        for (size_t i = 0; i < paths->count; i++)
                buffer_printf(&out, " %s", unit_word(plan->pool, paths->items[i], "%$"));
        return pool_adopt(plan->pool, buffer_steal(&out));
}

const char *grants_unit_lines(const Plan *plan) {
        if (!plan_flag(plan, FLAG_READABLE))
                return "";
        return pool_printf(plan->pool, "Wants=%s." GRANT_SUFFIX "\nAfter=%s." GRANT_SUFFIX "\n",
                           plan->layout->name, plan->layout->name);
}

void grants_render(const Plan *plan, Rendering *rendering) {
        if (!plan_flag(plan, FLAG_READABLE))
                return;
        const Placeholder values[] = {
                { "NAME", plan->layout->name },
                { "GRANT", grant_command(plan) },
                { NULL, NULL },
        };
        rendering_add(rendering, (RenderedFile){ .path = layout_unit(plan->layout, GRANT_SUFFIX),
                                                 .text = template_fill(plan->pool, TEMPLATE_READABLE, values),
                                                 .effect = EFFECT_RELOAD });
}

int grants_apply(const Plan *plan, Error *error) {
        const Strings *paths = &plan->flags.values[FLAG_READABLE];
        if (paths->count == 0)
                return 0;
        Account account;
        int r = account_find(plan->pool, plan->sandbox.account.name, &account, error);
        for (size_t i = 0; i < paths->count && r >= 0; i++)
                r = readable_grant(paths->items[i], account.uid, -1, error);
        return r;
}

/* Adds the paths, and returns the account's name; or NULL. */
static const char *read_grants(const Layout *layout, const Rendering *rendering, Strings *paths) {
        const RenderedFile *file =
                rendering ? rendering_find(rendering, layout->files[FILE_SERVICE_UNIT]) : NULL;
        if (!file || !file->text)
                return NULL;
        SettingsFile unit = settings_parse(layout->pool, file->text);
        settings_get_words(&unit, RECORD_SECTION, flag_types[FLAG_READABLE].key, paths);
        return settings_get(&unit, "Service", "User");
}

static const char *unit_text_in(const Layout *layout, const Rendering *rendering) {
        const RenderedFile *file =
                rendering ? rendering_find(rendering, layout_unit(layout, GRANT_SUFFIX)) : NULL;
        return file && file->text ? file->text : "";
}

void grants_update(const Layout *layout, sd_bus *bus, const Rendering *before, const Rendering *after) {
        const char *old_unit = unit_text_in(layout, before), *new_unit = unit_text_in(layout, after);
        if (layout->root || streq(old_unit, new_unit))
                return;

        /* The old watcher would open at once what is closed here. The new one ends by itself if nobody needs
         * it. */
        Error error;
        if (bus)
                (void) unit_run_job(bus, new_unit[0] ? "RestartUnit" : "StopUnit", layout->name, GRANT_SUFFIX,
                                    &error);

        CLEANUP(strings_release) Strings paths = { 0 }, kept = { 0 };
        const char *name = read_grants(layout, before, &paths),
                   *next_name = read_grants(layout, after, &kept);
        Account account;
        if (paths.count == 0 || !name || account_find(layout->pool, name, &account, &error) < 0)
                return;
        if (!next_name || !streq(name, next_name))
                strings_release(&kept);
        for (size_t i = 0; i < paths.count; i++)
                if (readable_revoke(paths.items[i], account.uid, &kept, &error) < 0)
                        report_warning("%s may still read below %s: %s", name, paths.items[i], error.text);
}
