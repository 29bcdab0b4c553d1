/* lull doctor: runs the checks in their order, and collects and prints what they find. */
#include "cli/doctor/doctor.h"
#include "base/json.h"
#include "cli/common/options.h"
#include "cli/common/terminal.h"
#include "cli/verbs.h"

enum {
        LEVEL_WIDTH = 5,
        CHECK_WIDTH = 10,
        MARGIN = LEVEL_WIDTH + CHECK_WIDTH,
};

enum {
        OPTION_AS = OPTION_LONG_ONLY,
        OPTION_JSON,
        OPTION_USER,
};

PRINTF(3, 0) static void add_finding(Doctor *doctor, Finding finding, const char *format, va_list arguments) {
        /* The last place is kept for a failure, which decides the verdict. */
        if (doctor->n_findings >= FINDINGS_MAX - (finding.level == LEVEL_FAILURE ? 0U : 1U))
                return;
        finding.check = doctor->check;
        finding.message = pool_vprintf(&doctor->pool, format, arguments);
        doctor->findings[doctor->n_findings++] = finding;
}

void doctor_report(Doctor *doctor, Level level, const char *fix, const char *format, ...) {
        va_list arguments;
        va_start(arguments, format);
        add_finding(doctor, (Finding){ .level = level, .fix = fix }, format, arguments);
        va_end(arguments);
}

void doctor_suspect(Doctor *doctor, const char *fix, const char *format, ...) {
        va_list arguments;
        va_start(arguments, format);
        add_finding(doctor, (Finding){ .level = LEVEL_WARNING, .fix = fix, .suspect = true }, format,
                    arguments);
        va_end(arguments);
}

void doctor_blame_suspects(Doctor *doctor) {
        for (size_t i = 0; i < doctor->n_findings; i++)
                if (doctor->findings[i].suspect)
                        doctor->findings[i].level = LEVEL_FAILURE;
}

const char *doctor_text(Doctor *doctor, const char *format, ...) {
        va_list arguments;
        va_start(arguments, format);
        const char *text = pool_vprintf(&doctor->pool, format, arguments);
        va_end(arguments);
        return text;
}

const char *doctor_quote(Doctor *doctor, const char *word) {
        return pool_shell_word(&doctor->pool, word);
}

bool doctor_has_reported(const Doctor *doctor) {
        return doctor->n_findings > 0 && streq(doctor->findings[doctor->n_findings - 1].check, doctor->check);
}

const Finding *doctor_first_failure(const Doctor *doctor) {
        for (size_t i = 0; i < doctor->n_findings; i++)
                if (doctor->findings[i].level == LEVEL_FAILURE)
                        return &doctor->findings[i];
        return NULL;
}

const char *doctor_suggest_restart(Doctor *doctor, const char *suffix) {
        return doctor_text(doctor, "%s restart %s.%s", doctor->systemctl, doctor->name, suffix);
}

const char *doctor_suggest_edit(Doctor *doctor, const char *suffix, const char *section, const char *lines) {
        return doctor_text(doctor, "set %s in [%s] with `%s edit %s.%s`, then `%s`", lines, section,
                           doctor->systemctl, doctor->name, suffix, doctor_suggest_restart(doctor, suffix));
}

static void doctor_release(Doctor *doctor) {
        probe_release(&doctor->probe);
        config_unref(doctor->config);
        sd_bus_flush_close_unref(doctor->bus);
        pool_release(&doctor->pool);
}

static const char *const interfaces[] = {
        [SOCKET_UNIT] = "Unit",
        [SOCKET] = "Socket",
        [SERVICE_UNIT] = "Unit",
        [SERVICE] = "Service",
};

const char *part_suffix(Part part) {
        return part == SOCKET_UNIT || part == SOCKET ? "socket" : "service";
}

static bool has_failed(const Doctor *doctor) {
        return doctor->error.text[0] != '\0';
}

const char *property_text(Doctor *doctor, Part part, const char *name) {
        char *text = NULL;
        if (has_failed(doctor) || unit_get_text(doctor->bus, doctor->name, part_suffix(part),
                                                interfaces[part], name, &text, &doctor->error) < 0)
                return "";
        return pool_adopt(&doctor->pool, text);
}

uint64_t property_number(Doctor *doctor, Part part, const char *name, char type) {
        uint64_t number = 0;
        if (!has_failed(doctor))
                (void) unit_get_number(doctor->bus, doctor->name, part_suffix(part), interfaces[part], name,
                                       type, &number, &doctor->error);
        return number;
}

size_t property_strings(Doctor *doctor, Part part, const char *name, const char *signature,
                        Strings *strings) {
        if (has_failed(doctor))
                return 0;
        int count = unit_get_strings(doctor->bus, doctor->name, part_suffix(part), interfaces[part], name,
                                     signature, strings, &doctor->error);
        return (size_t) MAX(count, 0);
}

void unit_list_files(Doctor *doctor, Part part, Strings *files) {
        doctor->pool.failed |= strings_add(files, property_text(doctor, part, "FragmentPath")) < 0;
        property_strings(doctor, part, "DropInPaths", "as", files);
}

void doctor_read_account(Doctor *doctor, Account *account) {
        const char *user = property_text(doctor, SERVICE, "User");
        Error ignored;
        if (user[0] == '\0' && property_number(doctor, SERVICE, "DynamicUser", 'b'))
                user = doctor->name;
        else if (user[0] == '\0')
                user = doctor_text(doctor, "%u", doctor->user ? geteuid() : 0);
        if (account_find(&doctor->pool, user, account, &ignored) < 0)
                account_stand_in(user, account);

        CLEANUP(strings_release) Strings groups = { 0 };
        property_strings(doctor, SERVICE, "SupplementaryGroups", "as", &groups);
        (void) group_find(property_text(doctor, SERVICE, "Group"), &account->gid);
        for (size_t i = 0; i < groups.count; i++) {
                gid_t gid;
                if (group_find(groups.items[i], &gid) >= 0)
                        account_add_group(account, gid);
        }
}

static const struct {
        const char *name, *mark;
        Style style;
} levels[] = {
        [LEVEL_OK] = { "ok", "ok", STYLE_GREEN },
        [LEVEL_SKIPPED] = { "skipped", "-", STYLE_DIM },
        [LEVEL_WARNING] = { "warning", "warn", STYLE_YELLOW },
        [LEVEL_FAILURE] = { "failure", "FAIL", STYLE_RED },
};

static void print_finding(const Finding *finding) {
        (void) printf("%s%-*s%s%-*s", style(stdout, levels[finding->level].style), LEVEL_WIDTH,
                      levels[finding->level].mark, style(stdout, STYLE_PLAIN), CHECK_WIDTH, finding->check);
        print_lines(stdout, MARGIN + 2, finding->message);
        if (finding->fix) {
                (void) printf("%*s%sfix:%s ", MARGIN, "", style(stdout, STYLE_BOLD),
                              style(stdout, STYLE_PLAIN));
                print_lines(stdout, MARGIN, finding->fix);
        }
}

static void doctor_print(const Doctor *doctor) {
        const Finding *failure = doctor_first_failure(doctor);
        for (const Finding *finding = doctor->findings; finding < doctor->findings + doctor->n_findings;
             finding++)
                /* After a failure, most of what is skipped only waits for its fix. */
                if (finding->level != LEVEL_SKIPPED || !failure)
                        print_finding(finding);

        const char *client = doctor->client.name ? doctor->client.name : "a proxy";
        (void) printf("\n%s", style(stdout, STYLE_BOLD));
        if (failure)
                (void) printf("%s does not serve %s. Start with the finding on \"%s\".", doctor->name, client,
                              failure->check);
        else if (doctor->probe.status == 0)
                (void) printf("Nothing is wrong as far as you can see. As root, this makes a request as %s.",
                              client);
        else
                (void) printf("%s serves %s at %s.", doctor->name, client, doctor->socket);
        (void) printf("%s\n", style(stdout, STYLE_PLAIN));
}

static void doctor_write_json(const Doctor *doctor, Buffer *out) {
        Json json = { .out = out };
        json_begin_object(&json, NULL);
        json_string(&json, "name", doctor->name);
        json_string(&json, "as", doctor->client.name);
        json_string(&json, "socket", doctor->socket);
        json_boolean(&json, "healthy", !doctor_first_failure(doctor));
        json_begin_array(&json, "findings");
        for (const Finding *finding = doctor->findings; finding < doctor->findings + doctor->n_findings;
             finding++) {
                json_begin_object(&json, NULL);
                json_string(&json, "check", finding->check);
                json_string(&json, "level", levels[finding->level].name);
                json_string(&json, "message", finding->message);
                json_string(&json, "fix", finding->fix);
                json_end_object(&json);
        }
        json_end_array(&json);
        json_end_object(&json);
        buffer_append_char(out, '\n');
}

static const struct option options[] = {
        { "as", required_argument, NULL, OPTION_AS },
        { "help", no_argument, NULL, 'h' },
        { "json", no_argument, NULL, OPTION_JSON },
        { "user", no_argument, NULL, OPTION_USER },
        { 0 },
};

static const char help[] =
        "Usage: lull doctor NAME [FLAG]...\n\n"
        "Tells why a proxy gets no answer from a service. It makes one request and changes nothing.\n\n"
        "  --as USER  Who must get through (default: the proxy's user)\n"
        "  --json     Print the findings as JSON\n"
        "  --user     A service of your own systemd\n";

/* Causes come before their consequences, so that the first failure is the one to fix. */
static const struct {
        const char *name;
        void (*run)(Doctor *doctor);
} checks[] = {
        { "units", check_units },       { "limits", check_limits },
        { "edits", check_edits },       { "placement", check_placement },
        { "folders", check_folders },   { "socket", check_socket },
        { "proxy", check_proxy },       { "config", check_config },
        { "files", check_files },       { "data", check_data },
        { "release", check_release },   { "allowed", check_allowed },
        { "listener", check_listener }, { "selinux", check_labels },
        { "request", check_request },   { "app", check_app },
        { "refusals", check_refusals }, { "denials", check_denials },
        { "exposure", check_exposure }, { "network", check_network },
        { "site", check_site },         { "nap", check_nap },
        { "names", check_names },       { "image", check_image },
};

static int examine(Doctor *doctor, const char *client, Error *error) {
        int r = manager_connect(doctor->user, &doctor->bus, error);
        if (r < 0)
                return r;
        doctor->systemctl = doctor->user ? "systemctl --user" : "systemctl";
        doctor->probe = (ServiceProbe){ .pool = &doctor->pool,
                                        .bus = doctor->bus,
                                        .name = doctor->name,
                                        .user = doctor->user,
                                        .fd = -1 };

        doctor->check = checks[0].name;
        if (doctor_read_units(doctor)) {
                r = doctor_choose_client(doctor, client, error);
                for (size_t i = 0; i < ELEMENTS(checks) && r >= 0; i++) {
                        doctor->check = checks[i].name;
                        checks[i].run(doctor);
                }
        }
        if (doctor->error.text[0] != '\0')
                return error_set(error, -EIO, "%s", doctor->error.text);
        return r < 0 ? r : pool_error(&doctor->pool, error);
}

int verb_doctor(int argc, char **argv) {
        CLEANUP(doctor_release) Doctor doctor = { .probe.fd = -1 };
        const char *client = NULL;
        bool json = false;
        for (int option; (option = option_next(argc, argv, options, help)) != OPTION_END;)
                switch (option) {
                case OPTION_AS:
                        client = optarg;
                        break;
                case OPTION_JSON:
                        json = true;
                        break;
                case OPTION_USER:
                        doctor.user = true;
                        break;
                default:
                        return EXIT_USAGE;
                }

        Error error;
        if (optind + 1 != argc)
                return usage_error("doctor", "give the name of one service");
        doctor.name = argv[optind];
        if (service_check_name(doctor.name, &error) < 0)
                return usage_error("doctor", "%s", error.text);
        if (examine(&doctor, client, &error) < 0)
                return report_failure("%s", error.text);

        CLEANUP(buffer_release) Buffer out = { 0 };
        if (json)
                doctor_write_json(&doctor, &out);
        else
                doctor_print(&doctor);
        return print_buffer(&out) != EXIT_SUCCESS || doctor_first_failure(&doctor) ? EXIT_FAILURE
                                                                                   : EXIT_SUCCESS;
}
