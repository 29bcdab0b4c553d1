/* Checks, renders and inspects the units of --with and --unit. */
#include "cli/service/leases.h"

#include <netinet/in.h>
#include <sys/stat.h>

#include "cli/common/template.h"
#include "cli/common/terminal.h"
#include "cli/service/image-plan.h"
#include "cli/service/inspect.h"
#include "cli/service/settings.h"
#include "cli/systemd/lease-client.h"
#include "cli/systemd/unit-claims.h"
#include "cli/systemd/unit-text.h"
#include "cli/templates.h"
#include "proto/lease.h"

#define FLAGS_SECTION "X-Lull"

static int verify_unit(const Plan *plan, sd_bus *bus, Flag flag, const char *unit, Error *error) {
        const char *option = flag_types[flag].name, *suffix = after_prefix(unit, plan->layout->name);
        if (suffix && suffix == strrchr(unit, '.'))
                return error_set(error, -ELOOP,
                                 "--%s %s has the service's own name; give the service another", option,
                                 unit);
        if (strstr(unit, "@."))
                return error_set(error, -EINVAL, "--%s %s is a template; name one instance, after the @",
                                 option, unit);
        if (!bus)
                return 0;

        CLEANUP(unit_facts_release) UnitFacts facts = { 0 };
        int r = unit_facts_get(bus, unit, &facts, error);
        if (r >= 0 && !streq(facts.load, "loaded"))
                return error_set(error, -ENOENT,
                                 "--%s %s: that unit is %s; see `systemctl%s list-unit-files`", option, unit,
                                 streq(facts.load, "not-found") ? "not installed" : facts.load,
                                 layout_scope_flag(plan->layout));
        return r;
}

int leases_verify(const Plan *plan, sd_bus *bus, Error *error) {
        const Strings *with = &plan->flags.values[FLAG_WITH];
        const char *unit = plan_flag(plan, FLAG_UNIT);
        if (unit && strings_contain(with, unit))
                return error_set(error, -EINVAL,
                                 "%s is the app, so it is no --with unit; add --unset with=%s", unit, unit);
        int r = unit ? verify_unit(plan, bus, FLAG_UNIT, unit, error) : 0;
        for (size_t i = 0; i < with->count && r >= 0; i++)
                r = verify_unit(plan, bus, FLAG_WITH, with->items[i], error);
        return r;
}

void leases_write_needs(const Plan *plan, Buffer *out) {
        const char *name = plan->layout->name;
        if (plan_has_leases(plan))
                buffer_printf(out, "Wants=%s." LEASE_SOCKET_SUFFIX "\nAfter=%s." LEASE_SOCKET_SUFFIX "\n",
                              name, name);
}

void leases_write_variables(const Plan *plan, Buffer *out) {
        if (!plan_has_leases(plan))
                return;
        buffer_printf(out,
                      "\n# The server may not start units. It asks for them here, when an app needs them.\n"
                      "Environment=" LEASE_SOCKET_VARIABLE "=%%t/lull/%s.lease\n",
                      plan->layout->name);
        if (plan_flag(plan, FLAG_WITH))
                buffer_append_text(out, "Environment=" LEASE_WITH_VARIABLE "=yes\n");
}

static const char *render_order(const Plan *plan) {
        const Strings *with = &plan->flags.values[FLAG_WITH];
        Buffer out = { 0 };
        if (with->count > 0)
                buffer_append_text(
                        &out, "\n# At a shutdown, the server finishes its requests before these stop.\n");
        for (size_t i = 0; i < with->count; i++)
                buffer_printf(&out, "After=%s\n", with->items[i]);
        return pool_adopt(plan->pool, buffer_steal(&out));
}

static const char *render_arguments(const Plan *plan) {
        const Strings *with = &plan->flags.values[FLAG_WITH];
        Buffer out = { 0 };
        buffer_append_text(&out, layout_scope_flag(plan->layout));
        for (size_t i = 0; i < with->count; i++)
                buffer_printf(&out, " --with %s", with->items[i]);
        if (plan_flag(plan, FLAG_UNIT))
                buffer_printf(&out, " --unit %s", plan_flag(plan, FLAG_UNIT));
        return pool_adopt(plan->pool, buffer_steal(&out));
}

static const char *expand(const Plan *plan, const char *text) {
        /* With no_new_privs, SELinux keeps systemd from changing to the shell's domain. */
        bool is_confined = !plan->layout->user && !plan->selinux;
        const Placeholder values[] = {
                { "NAME", plan->layout->name },
                { "LULL", unit_word(plan->pool, plan->lull, "%$") },
                { "OWNER", plan->layout->user ? plan->socket_user : plan->sandbox.account.name },
                { "ORDER", render_order(plan) },
                { "UNITS", render_arguments(plan) },
                { "LOCKS", is_confined ? TEMPLATE_SANDBOX_LEASE : "" },
                { NULL, NULL },
        };
        return template_fill(plan->pool, text, values);
}

/* The name sorts after lull-NAME.conf of the earlier formats, whose StopWhenUnneeded=yes it must override. */
static void add_drop_in(const Plan *plan, Rendering *rendering, const char *unit, const char *more) {
        const Layout *layout = plan->layout;
        const char *path =
                pool_printf(plan->pool, "%s/%s.d/lull.%s.conf", layout->unit_folder, unit, layout->name);
        rendering_add(rendering,
                      (RenderedFile){ path, .text = pool_printf(plan->pool, "%s%s",
                                                                expand(plan, TEMPLATE_WITH), more) });
}

static const char *render_container_needs(const Plan *plan, const char *unit) {
        if (!plan_flag(plan, FLAG_IMAGE) || !image_find_socket_folder(unit) ||
            !streq(strrchr(unit, '.'), ".service"))
                return "";
        return "\n[Service]\n# A container has the folder of its socket mounted, and would not see a new one.\n"
               "RuntimeDirectoryPreserve=yes\n";
}

void leases_render(const Plan *plan, Rendering *rendering) {
        if (!plan_has_leases(plan))
                return;
        const Layout *layout = plan->layout;
        rendering_add(rendering,
                      (RenderedFile){ layout_unit(layout, LEASE_SOCKET_SUFFIX),
                                      expand(plan, TEMPLATE_LEASE_SOCKET), EFFECT_RESTART, .starts = true });
        rendering_add(rendering,
                      (RenderedFile){ layout_unit(layout, "lease@.service"),
                                      expand(plan, TEMPLATE_LEASE_SERVICE), .effect = EFFECT_RESTART });

        const Strings *with = &plan->flags.values[FLAG_WITH];
        for (size_t i = 0; i < MIN(with->count, FLAG_WITH_MAX); i++)
                add_drop_in(plan, rendering, with->items[i], render_container_needs(plan, with->items[i]));

        const char *unit = plan_flag(plan, FLAG_UNIT), *memory = plan_flag(plan, FLAG_MEMORY_MAX);
        if (unit && memory && streq(strrchr(unit, '.'), ".service"))
                add_drop_in(plan, rendering, unit,
                            pool_printf(plan->pool, "\n[Service]\nMemoryMax=%s\n", memory));
        else if (unit)
                add_drop_in(plan, rendering, unit, "");
}

static void adopt_unit(const Claims *claims, sd_bus *bus, const char *unit) {
        CLEANUP(unit_facts_release) UnitFacts facts = { 0 };
        Error ignored;
        if (unit_facts_get(bus, unit, &facts, &ignored) < 0 || !unit_is_up(&facts))
                return;
        Claim claim = { .is_lulls = true };
        memcpy(claim.invocation, facts.invocation, sizeof(claim.invocation));
        (void) claims_write(claims, unit, &claim, &ignored);
}

/* With StopWhenUnneeded=yes, no start by hand can have lasted. */
void leases_adopt(const Plan *plan, sd_bus *bus) {
        const Strings *with = &plan->flags.values[FLAG_WITH];
        for (size_t i = 0; i < with->count; i++) {
                CLEANUP(unit_facts_release) UnitFacts facts = { 0 };
                CLEANUP(strings_release) Strings units = { 0 };
                CLEANUP(claims_release) Claims claims = { -1 };
                Error ignored;
                if (unit_facts_get(bus, with->items[i], &facts, &ignored) < 0 || !facts.stops_when_unneeded ||
                    claims_open(&claims, plan->layout->user, &ignored) < 0 ||
                    unit_list_with_parts(bus, with->items[i], &units, &ignored) < 0)
                        continue;
                for (size_t k = 0; k < units.count; k++)
                        adopt_unit(&claims, bus, units.items[k]);
        }
}

static void find_units(sd_bus *bus, const SettingsFile *file, Flag flag, Strings *units) {
        CLEANUP(strings_release) Strings named = { 0 };
        Error ignored;
        settings_get_words(file, FLAGS_SECTION, flag_types[flag].key, &named);
        for (size_t i = 0; i < named.count; i++)
                (void) unit_list_with_parts(bus, named.items[i], units, &ignored);
}

void leases_find_units(sd_bus *bus, const char *name, bool user, Strings *with, Strings *app) {
        CLEANUP(pool_release) Pool pool = { 0 };
        Layout layout = { &pool, name, .user = user };
        SettingsFile file;
        Error ignored;
        if (layout_resolve(&layout, &ignored) < 0 ||
            settings_read(&pool, layout.files[FILE_SERVICE_UNIT], &file, &ignored) < 0)
                return;
        if (with)
                find_units(bus, &file, FLAG_WITH, with);
        find_units(bus, &file, FLAG_UNIT, app);
}

static bool socket_is_open_to_all(Pool *pool, const Address *address) {
        const Account stranger = { .uid = NOBODY_ID, .gid = NOBODY_ID };
        const char *path = address->local.sun_path;
        struct stat status;
        if (address_is_abstract(address))
                return true;
        return stat(path, &status) == 0 && (status.st_mode & S_IWOTH) &&
               !account_barrier(pool, &stranger, path);
}

void leases_describe_reach(Pool *pool, sd_bus *bus, const Address *address, const Strings *units,
                           Strings *lines) {
        uint16_t port = 0;
        if (address->any.sa_family != AF_UNIX && address_is_loopback(address))
                port = ntohs(((const struct sockaddr_in *) &address->storage)->sin_port);
        if (address->any.sa_family == AF_UNIX && socket_is_open_to_all(pool, address))
                pool->failed |= strings_add(lines, pool_printf(pool, "every local user can connect to %s",
                                                               address_format(address).text)) < 0;

        Ports ports = units_find_ports(pool, bus, units, port);
        bool is_seen = port == 0;
        for (size_t i = 0; i < ports.count; i++) {
                is_seen |= ports.items[i].number == port;
                const char *who = ports.items[i].on_loopback ? "every local user"
                                                             : "every local user and the whole network";
                pool->failed |= strings_add(lines, pool_printf(pool, "%s can connect to port %u", who,
                                                               ports.items[i].number)) < 0;
        }
        if (!is_seen)
                pool->failed |=
                        strings_add(lines, pool_printf(pool,
                                                       "every local user can connect to port %u, and so can "
                                                       "the network if the server binds more than loopback",
                                                       port)) < 0;
}

static void advise_on_reach(const Plan *plan, sd_bus *bus) {
        CLEANUP(strings_release) Strings units = { 0 }, lines = { 0 };
        Address address;
        Error ignored;
        if (address_parse(plan_flag(plan, FLAG_CONNECT), &address, &ignored) < 0)
                return;
        if (plan_flag(plan, FLAG_UNIT))
                (void) unit_list_with_parts(bus, plan_flag(plan, FLAG_UNIT), &units, &ignored);
        leases_describe_reach(plan->pool, bus, &address, &units, &lines);
        for (size_t i = 0; i < lines.count; i++)
                report_warning("%s, past the proxy and lull.", lines.items[i]);
}

static void advise_on_app_unit(const Plan *plan, sd_bus *bus) {
        const char *unit = plan_flag(plan, FLAG_UNIT);
        CLEANUP(unit_facts_release) UnitFacts facts = { 0 };
        Error ignored;
        if (!plan_flag(plan, FLAG_ALWAYS_ON) && unit_facts_get(bus, unit, &facts, &ignored) >= 0 &&
            unit_starts_by_itself(bus, &facts, &ignored) > 0)
                report_warning("%s is enabled, so it never sleeps. To let it: systemctl%s disable --now %s",
                               unit, layout_scope_flag(plan->layout), unit);
}

/* The app starts without it, and may well answer a first request. */
static void advise_on_failures(const Plan *plan, sd_bus *bus) {
        const Strings *with = &plan->flags.values[FLAG_WITH];
        CLEANUP(strings_release) Strings units = { 0 };
        Error ignored;
        for (size_t i = 0; i < with->count; i++)
                (void) unit_list_with_parts(bus, with->items[i], &units, &ignored);
        for (size_t i = 0; i < units.count; i++) {
                CLEANUP(unit_facts_release) UnitFacts facts = { 0 };
                if (unit_facts_get(bus, units.items[i], &facts, &ignored) >= 0 &&
                    (streq(facts.active, "failed") || unit_awaits_restart(&facts)))
                        report_warning("%s has failed; see `systemctl%s status %s`.", facts.id,
                                       layout_scope_flag(plan->layout), facts.id);
        }
}

void leases_advise(const Plan *plan, sd_bus *bus) {
        if (plan_flag(plan, FLAG_WITH) && !plan->app.program && plan_flag(plan, FLAG_STATIC))
                report_warning(
                        "a file wakes no --with unit, so only jobs, `lull exec` and `lull wake` start %s.",
                        plan_flag(plan, FLAG_WITH));
        if (bus)
                advise_on_failures(plan, bus);
        if (bus && plan_flag(plan, FLAG_UNIT))
                advise_on_app_unit(plan, bus);
        if (bus && plan_flag(plan, FLAG_CONNECT))
                advise_on_reach(plan, bus);
}
