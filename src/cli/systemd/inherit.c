/* Copies the settings of a service to a transient unit. */
#include "cli/systemd/inherit.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/filesystem.h"
#include "cli/common/pool.h"
#include "cli/systemd/bus.h"
#include "config/lexer.h"
#include "config/words.h"

/* Families where there are any, so that a lock which a later systemd adds is inherited too. Two settings are
 * missing on purpose: at the command's end, RuntimeDirectory= would delete the server's sockets, and
 * RemoveIPC= the app's shared memory. */
/* clang-format off */
static const char *const inherited[] = {
        /* The account */
        "User", "Group", "SupplementaryGroups", "DynamicUser", "UMask", "KeyringMode", "SELinuxContext",
        "AppArmorProfile", "CapabilityBoundingSet", "AmbientCapabilities", "SecureBits", "NoNewPrivileges",
        /* What it sees */
        "Protect*", "Private*", "*Paths", "TemporaryFileSystem", "ProcSubset", "RootDirectory", "RootImage",
        "MountAPIVFS", "*NamespacePath", "StateDirectory", "StateDirectoryMode", "CacheDirectory",
        "CacheDirectoryMode", "LogsDirectory", "LogsDirectoryMode", "ConfigurationDirectory",
        "ConfigurationDirectoryMode",
        /* What it may do */
        "Restrict*", "LockPersonality", "MemoryDenyWriteExecute", "SystemCallArchitectures",
        "SystemCallErrorNumber", "IPAddressAllow", "IPAddressDeny", "SocketBind*", "DeviceAllow", "DevicePolicy",
        /* How much */
        "Limit*", "MemoryHigh", "MemoryMax", "MemorySwapMax", "TasksMax", "CPUQuotaPerSecUSec", "CPUWeight",
        "IOWeight", "Nice", "Slice",
        /* What it is told */
        "Environment", "EnvironmentFiles", "PassEnvironment", "UnsetEnvironment", "ExecSearchPath",
        "WorkingDirectory", "*Credential", "*CredentialEncrypted",
};
/* clang-format on */

static bool is_inherited(const char *property, const Strings *left_out) {
        if (strings_contain(left_out, property))
                return false;
        for (size_t i = 0; i < ELEMENTS(inherited); i++)
                if (fnmatch(inherited[i], property, 0) == 0)
                        return true;
        return false;
}

/* Reads the rest of the open container into text that is equal for equal values. */
static int value_describe(sd_bus_message *message, Buffer *out) {
        char type;
        const char *contents;
        int r;
        while ((r = sd_bus_message_peek_type(message, &type, &contents)) > 0) {
                union {
                        uint64_t number;
                        const char *text;
                } value = { 0 };
                r = contents ? sd_bus_message_enter_container(message, type, contents)
                             : sd_bus_message_read_basic(message, type, &value);
                if (r >= 0 && contents && (r = value_describe(message, out)) >= 0)
                        r = sd_bus_message_exit_container(message);
                if (r < 0)
                        return r;
                if (strchr("sog", type))
                        word_write(value.text, out);
                else
                        buffer_printf(out, "%" PRIu64, value.number);
                buffer_append_char(out, ',');
        }
        return r < 0 ? r : buffer_error(out);
}

/* `message` is inside the variant that holds the value. Two kinds are set in another form than they are read.
 */
static int property_copy(const char *property, const char *signature, sd_bus_message *message,
                         sd_bus_message *call) {
        const char *text = NULL;
        int r;
        if (streq(signature, "(bs)")) {
                r = sd_bus_message_read(message, "(bs)", NULL, &text);
                return r < 0 ? r : sd_bus_message_append(call, "(sv)", property, "s", text);
        }
        if (streq(property, "WorkingDirectory")) {
                CLEANUP(pool_release) Pool pool = { 0 };
                r = sd_bus_message_read(message, "s", &text);
                if (r >= 0 && text[0] == '!')
                        text = pool_printf(&pool, "-%s", text + 1);
                return r < 0 ? r : sd_bus_message_append(call, "(sv)", property, "s", text);
        }

        if ((r = sd_bus_message_open_container(call, 'r', "sv")) < 0 ||
            (r = sd_bus_message_append(call, "s", property)) < 0 ||
            (r = sd_bus_message_open_container(call, 'v', signature)) < 0 ||
            (r = sd_bus_message_copy(call, message, true)) < 0 ||
            (r = sd_bus_message_close_container(call)) < 0)
                return r;
        return sd_bus_message_close_container(call);
}

/* Reads one entry of GetAll. Without `call` it notes the value in `defaults`, and with it copies one that
 * differs from those. A hard limit also sets the soft one, so limits are copied whatever they are. */
static int property_take(sd_bus_message *message, const Strings *left_out, Strings *defaults,
                         sd_bus_message *call) {
        CLEANUP(buffer_release) Buffer value = { 0 };
        const char *property = NULL;
        const char *signature = NULL;
        int r = sd_bus_message_read(message, "s", &property);
        if (r < 0)
                return r;
        if (!is_inherited(property, left_out))
                return sd_bus_message_skip(message, "v");
        if ((r = sd_bus_message_peek_type(message, NULL, &signature)) < 0 ||
            (r = sd_bus_message_enter_container(message, 'v', signature)) < 0 ||
            (r = value_describe(message, &value)) < 0)
                return r;

        const char *usual = environment_get(defaults, property);
        if (!call)
                r = environment_set(defaults, property, buffer_data(&value));
        else if (!usual || !streq(usual, buffer_data(&value)) || after_prefix(property, "Limit")) {
                r = sd_bus_message_rewind(message, false);
                if (r >= 0)
                        r = property_copy(property, signature, message, call);
        }
        return r < 0 ? r : sd_bus_message_exit_container(message);
}

static int properties_take(sd_bus *bus, const char *unit, const Strings *left_out, Strings *defaults,
                           sd_bus_message *call) {
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        CLEANUP(freep) char *path = NULL;
        int r = sd_bus_path_encode(SYSTEMD_PATH "/unit", unit, &path);
        if (r >= 0)
                r = sd_bus_call_method(bus, SYSTEMD, path, "org.freedesktop.DBus.Properties", "GetAll", NULL,
                                       &reply, "s", SYSTEMD ".Service");
        if (r >= 0)
                r = sd_bus_message_enter_container(reply, 'a', "{sv}");
        while (r >= 0 && (r = sd_bus_message_enter_container(reply, 'e', "sv")) > 0)
                if ((r = property_take(reply, left_out, defaults, call)) >= 0)
                        r = sd_bus_message_exit_container(reply);
        return r;
}

/* These bring the secrets, and units that the user has added. The socket is left out, since it may be stopped
 * on purpose. */
static int inherit_dependencies(sd_bus *bus, const char *name, const char *socket, sd_bus_message *call,
                                Error *error) {
        static const char *const kinds[] = { "Wants", "Requires", "BindsTo", "After" };
        for (size_t kind = 0; kind < ELEMENTS(kinds); kind++) {
                CLEANUP(strings_release) Strings units = { 0 };
                int r = unit_get_strings(bus, name, "service", "Unit", kinds[kind], "as", &units, error);
                if (r < 0)
                        return r;
                for (size_t i = 0; i < units.count && r >= 0; i++)
                        if (!streq(units.items[i], socket) && !strstr(units.items[i], "." GATE_SUFFIX))
                                r = sd_bus_message_append(call, "(sv)", kinds[kind], "as", 1, units.items[i]);
                if (r < 0)
                        return error_set(error, r, "cannot pass %s= on: %m", kinds[kind]);
        }
        return 0;
}

static int call_filter_append(const char *line, sd_bus_message *call) {
        CLEANUP(strings_release) Strings names = { 0 };
        CLEANUP(buffer_release) Buffer word = { 0 };
        bool allows = line[0] != '~';
        Error unused;
        int r = 0;
        for (line += !allows; r >= 0 && (r = word_read(&line, &word, &unused)) > 0;)
                r = strings_add(&names, buffer_data(&word));

        if (r < 0 || (r = sd_bus_message_open_container(call, 'r', "sv")) < 0 ||
            (r = sd_bus_message_append(call, "s", "SystemCallFilter")) < 0 ||
            (r = sd_bus_message_open_container(call, 'v', "(bas)")) < 0 ||
            (r = sd_bus_message_open_container(call, 'r', "bas")) < 0 ||
            (r = sd_bus_message_append(call, "b", allows)) < 0 ||
            (r = sd_bus_message_append_strv(call, names.items)) < 0 ||
            (r = sd_bus_message_close_container(call)) < 0 || (r = sd_bus_message_close_container(call)) < 0)
                return r;
        return sd_bus_message_close_container(call);
}

static int call_filter_copy(const char *path, sd_bus_message *call, Error *error) {
        CLEANUP(buffer_release) Buffer contents = { 0 };
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = file_read(path, MIB, &contents, error);
        if (r >= 0)
                r = text_decode(path, buffer_data(&contents), buffer_size(&contents), &text, error);
        if (r < 0)
                return r;

        /* Like systemd, this passes over a line that it cannot read. */
        CLEANUP(lexer_release) Lexer lexer = { .rest = buffer_data(&text) };
        Statement statement = { 0 };
        bool in_service = false;
        while ((r = lexer_next(&lexer, &statement, error)) != 0 && r != -ENOMEM) {
                if (r > 0 && statement.is_section)
                        in_service = streq(statement.name, "Service");
                else if (r > 0 && in_service && streq(statement.name, "SystemCallFilter") &&
                         (r = call_filter_append(statement.value, call)) < 0)
                        return error_set(error, r, "%s:%u: cannot pass the line on: %m", path,
                                         statement.line);
        }
        return r;
}

/* A drop-in may be a link to /dev/null, or deleted since systemd read it. */
static bool is_regular_file(const char *path) {
        struct stat status;
        return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* The filter comes from the unit's files, because its property omits entries such as ~sched_setscheduler:0.
 */
static int inherit_call_filter(sd_bus *bus, const char *name, sd_bus_message *call, Error *error) {
        CLEANUP(freep) char *fragment = NULL;
        CLEANUP(strings_release) Strings drop_ins = { 0 };
        int r = unit_get_text(bus, name, "service", "Unit", "FragmentPath", &fragment, error);
        if (r >= 0)
                r = unit_get_strings(bus, name, "service", "Unit", "DropInPaths", "as", &drop_ins, error);
        if (r >= 0)
                r = call_filter_copy(fragment, call, error);
        for (size_t i = 0; i < drop_ins.count && r >= 0; i++)
                if (is_regular_file(drop_ins.items[i]))
                        r = call_filter_copy(drop_ins.items[i], call, error);
        return r;
}

/* Returns 1 if IPAddressDeny= has "any", and 0 if it has only some networks, or none. */
static int denies_all_addresses(sd_bus *bus, const char *name, Error *error) {
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        int r = unit_get_value(bus, name, "service", "Service", "IPAddressDeny", "a(iayu)", &reply, error);
        if (r < 0)
                return r;
        uint32_t prefix_length = 1;
        r = sd_bus_message_enter_container(reply, 'a', "(iayu)");
        while (r >= 0 && prefix_length > 0 && (r = sd_bus_message_enter_container(reply, 'r', "iayu")) > 0)
                if ((r = sd_bus_message_skip(reply, "iay")) >= 0 &&
                    (r = sd_bus_message_read(reply, "u", &prefix_length)) >= 0)
                        r = sd_bus_message_exit_container(reply);
        return r < 0 ? error_set(error, r, "cannot read IPAddressDeny from systemd: %m") : prefix_length == 0;
}

/* A network that the user has closed to the service stays closed. */
static int open_network(sd_bus *bus, const char *name, Strings *left_out, sd_bus_message *call,
                        Error *error) {
        int r = denies_all_addresses(bus, name, error);
        if (r < 0)
                return r;
        if ((r > 0 && strings_add(left_out, "IPAddressDeny") < 0) ||
            strings_add(left_out, "PrivateNetwork") < 0 ||
            strings_add(left_out, "NetworkNamespacePath") < 0 ||
            strings_add(left_out, "RestrictAddressFamilies") < 0)
                return error_set(error, -ENOMEM, "%m");
        r = sd_bus_message_append(call, "(sv)", "RestrictAddressFamilies", "(bas)", true, 4, "AF_UNIX",
                                  "AF_INET", "AF_INET6", "AF_NETLINK");
        return r < 0 ? error_set(error, r, "cannot describe the unit: %m") : 0;
}

int inherit_from_service(sd_bus *bus, const char *name, bool is_builder, sd_bus_message *call, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        CLEANUP(strings_release) Strings defaults = { 0 }, left_out = { 0 };
        const char *service = pool_printf(&pool, "%s.service", name);
        int r = is_builder ? open_network(bus, name, &left_out, call, error) : 0;
        if (r < 0)
                return r;

        /* The unit of a static site is fit for files only, and most tools that build one run on Node. */
        if (is_builder && (strings_add(&left_out, "MemoryDenyWriteExecute") < 0 ||
                           strings_add(&left_out, "ProcSubset") < 0))
                return error_set(error, -ENOMEM, "%m");

        /* A unit that does not exist shows what this systemd has for "not set", which it may refuse as a
         * value. */
        r = properties_take(bus, pool_printf(&pool, "%s.unset.service", name), &left_out, &defaults, NULL);
        if (r >= 0)
                r = properties_take(bus, service, &left_out, &defaults, call);

        /* While the app runs, the command sees its /tmp and reaches its private port. */
        if (r >= 0 && !is_builder)
                r = sd_bus_message_append(call, "(sv)", "JoinsNamespaceOf", "as", 1, service);
        if (r < 0)
                return error_set(error, r, "cannot copy the settings of %s: %m", service);

        r = inherit_dependencies(bus, name, pool_printf(&pool, "%s.socket", name), call, error);
        if (r >= 0)
                r = inherit_call_filter(bus, name, call, error);
        return r < 0 ? r : pool_error(&pool, error);
}
