/* Reads the state and the relations of a unit in one call. */
#include "cli/systemd/unit-facts.h"

#include <stdio.h>

static int read_text(sd_bus_message *message, char *text, size_t size) {
        const char *value = "";
        int r = sd_bus_message_read(message, "v", "s", &value);
        (void) snprintf(text, size, "%s", value);
        return r;
}

static int read_list(sd_bus_message *message, Strings *list) {
        const char *item = NULL;
        int r = sd_bus_message_enter_container(message, 'v', "as");
        if (r >= 0)
                r = sd_bus_message_enter_container(message, 'a', "s");
        while (r >= 0 && (r = sd_bus_message_read(message, "s", &item)) > 0)
                r = strings_add(list, item);
        if (r >= 0)
                r = sd_bus_message_exit_container(message);
        return r < 0 ? r : sd_bus_message_exit_container(message);
}

static int read_invocation(sd_bus_message *message, UnitFacts *facts) {
        const void *bytes = NULL;
        size_t size = 0;
        sd_id128_t id;
        int r = sd_bus_message_enter_container(message, 'v', "ay");
        if (r >= 0)
                r = sd_bus_message_read_array(message, 'y', &bytes, &size);
        if (r < 0)
                return r;
        if (size == sizeof(id)) {
                memcpy(&id, bytes, size);
                (void) sd_id128_to_string(id, facts->invocation);
        }
        return sd_bus_message_exit_container(message);
}

static int read_job(sd_bus_message *message, UnitFacts *facts) {
        uint32_t job = 0;
        int r = sd_bus_message_read(message, "v", "(uo)", &job, NULL);
        facts->has_job = job != 0;
        return r;
}

static int read_boolean(sd_bus_message *message, bool *flag) {
        int value = false;
        int r = sd_bus_message_read(message, "v", "b", &value);
        *flag = value;
        return r;
}

static int read_property(sd_bus_message *message, const char *name, UnitFacts *facts) {
        const struct {
                const char *name;
                char *text;
                size_t size;
                Strings *list;
        } fields[] = {
                { "Id", facts->id, .size = sizeof(facts->id) },
                { "LoadState", facts->load, .size = sizeof(facts->load) },
                { "ActiveState", facts->active, .size = sizeof(facts->active) },
                { "SubState", facts->sub, .size = sizeof(facts->sub) },
                { "UnitFileState", facts->file_state, .size = sizeof(facts->file_state) },
                { "Wants", .list = &facts->wants },
                { "Requires", .list = &facts->wants },
                { "WantedBy", .list = &facts->wanted_by },
                { "RequiredBy", .list = &facts->wanted_by },
                { "BoundBy", .list = &facts->wanted_by },
                { "UpheldBy", .list = &facts->wanted_by },
                { "ConsistsOf", .list = &facts->parts },
                { "PartOf", .list = &facts->part_of },
                { "TriggeredBy", .list = &facts->triggers },
        };
        for (size_t i = 0; i < ELEMENTS(fields); i++) {
                if (!streq(name, fields[i].name))
                        continue;
                if (fields[i].list)
                        return read_list(message, fields[i].list);
                return read_text(message, fields[i].text, fields[i].size);
        }
        if (streq(name, "InvocationID"))
                return read_invocation(message, facts);
        if (streq(name, "StopWhenUnneeded"))
                return read_boolean(message, &facts->stops_when_unneeded);
        if (streq(name, "Job"))
                return read_job(message, facts);
        return sd_bus_message_skip(message, "v");
}

int unit_facts_read(sd_bus_message *message, UnitFacts *facts) {
        int r = sd_bus_message_enter_container(message, 'a', "{sv}");
        while (r >= 0 && (r = sd_bus_message_enter_container(message, 'e', "sv")) > 0) {
                const char *name = "";
                r = sd_bus_message_read(message, "s", &name);
                if (r >= 0)
                        r = read_property(message, name, facts);
                if (r >= 0)
                        r = sd_bus_message_exit_container(message);
        }
        return r;
}

int unit_facts_get(sd_bus *bus, const char *unit, UnitFacts *facts, Error *error) {
        CLEANUP(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        CLEANUP(freep) char *path = NULL;
        int r = sd_bus_path_encode(SYSTEMD_PATH "/unit", unit, &path);
        if (r >= 0)
                r = sd_bus_call_method(bus, SYSTEMD, path, "org.freedesktop.DBus.Properties", "GetAll",
                                       &failure, &reply, "s", SYSTEMD ".Unit");
        if (r >= 0)
                r = unit_facts_read(reply, facts);
        if (r < 0)
                return error_set(error, r, "systemd, on %s: %s", unit,
                                 failure.message ? failure.message : strerror(-r));
        return 0;
}

void unit_facts_release(UnitFacts *facts) {
        strings_release(&facts->wants);
        strings_release(&facts->wanted_by);
        strings_release(&facts->parts);
        strings_release(&facts->part_of);
        strings_release(&facts->triggers);
}

static bool unit_is_enabled(const UnitFacts *facts) {
        return after_prefix(facts->file_state, "enabled") && facts->part_of.count == 0;
}

int unit_starts_by_itself(sd_bus *bus, const UnitFacts *facts, Error *error) {
        if (unit_is_enabled(facts))
                return true;
        for (size_t i = 0; i < facts->triggers.count; i++) {
                CLEANUP(unit_facts_release) UnitFacts trigger = { 0 };
                int r = unit_facts_get(bus, facts->triggers.items[i], &trigger, error);
                if (r < 0)
                        return r;
                if (after_prefix(trigger.file_state, "enabled"))
                        return true;
        }
        return false;
}

int unit_list_with_parts(sd_bus *bus, const char *unit, Strings *units, Error *error) {
        CLEANUP(unit_facts_release) UnitFacts facts = { 0 };
        int r = unit_facts_get(bus, unit, &facts, error);
        if (r < 0)
                return r;
        r = strings_add(units, facts.id);
        for (size_t i = 0; i < facts.parts.count && r >= 0; i++)
                if (strings_contain(&facts.wants, facts.parts.items[i]))
                        r = strings_add(units, facts.parts.items[i]);
        return r < 0 ? error_set(error, r, "%m") : 0;
}

UnitWord unit_service_word(sd_bus *bus, const char *unit, const char *property) {
        CLEANUP(freep) char *path = NULL;
        CLEANUP(freep) char *value = NULL;
        UnitWord word = { "" };
        if (sd_bus_path_encode(SYSTEMD_PATH "/unit", unit, &path) >= 0 &&
            sd_bus_get_property_string(bus, SYSTEMD, path, SYSTEMD ".Service", property, NULL, &value) >= 0)
                (void) snprintf(word.text, sizeof(word.text), "%s", value);
        return word;
}

bool unit_remains_after_exit(sd_bus *bus, const char *unit) {
        CLEANUP(freep) char *path = NULL;
        int remains = false;
        if (sd_bus_path_encode(SYSTEMD_PATH "/unit", unit, &path) >= 0)
                (void) sd_bus_get_property_trivial(bus, SYSTEMD, path, SYSTEMD ".Service", "RemainAfterExit",
                                                   NULL, 'b', &remains);
        return remains;
}
