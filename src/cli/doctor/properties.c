/* Reads properties from systemd, so that a check can ask without handling errors. */
#include "cli/doctor/properties.h"

static const char *const interfaces[] = {
        [SOCKET_UNIT] = "Unit",
        [SOCKET] = "Socket",
        [SERVICE_UNIT] = "Unit",
        [SERVICE] = "Service",
};

const char *part_suffix(Part part) {
        return part == SOCKET_UNIT || part == SOCKET ? "socket" : "service";
}

static bool has_failed(const Exam *exam) {
        return exam->error.text[0] != '\0';
}

const char *property_text(Exam *exam, Part part, const char *name) {
        char *text = NULL;
        if (has_failed(exam) || unit_get_text(exam->bus, exam->name, part_suffix(part), interfaces[part],
                                              name, &text, &exam->error) < 0)
                return "";
        return pool_adopt(&exam->pool, text);
}

uint64_t property_number(Exam *exam, Part part, const char *name, char type) {
        uint64_t number = 0;
        if (!has_failed(exam))
                (void) unit_get_number(exam->bus, exam->name, part_suffix(part), interfaces[part], name, type,
                                       &number, &exam->error);
        return number;
}

static int collect(sd_bus_message *message, Strings *strings, size_t *count) {
        char type;
        const char *contents;
        int r;
        while ((r = sd_bus_message_peek_type(message, &type, &contents)) > 0) {
                union {
                        const char *text;
                        uint64_t number;
                } value;
                if (contents) {
                        r = sd_bus_message_enter_container(message, type, contents);
                        if (r >= 0)
                                r = collect(message, strings, count);
                        if (r >= 0)
                                r = sd_bus_message_exit_container(message);
                } else {
                        r = sd_bus_message_read_basic(message, type, &value);
                        if (r >= 0 && type == 's' && strings)
                                r = strings_add(strings, value.text);
                        ++*count;
                }
                if (r < 0)
                        break;
        }
        return r;
}

size_t property_strings(Exam *exam, Part part, const char *name, const char *signature, Strings *strings) {
        CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        size_t count = 0;
        if (has_failed(exam) || unit_get_value(exam->bus, exam->name, part_suffix(part), interfaces[part],
                                               name, signature, &reply, &exam->error) < 0)
                return 0;
        int r = collect(reply, strings, &count);
        if (r < 0)
                error_format(&exam->error, r, "cannot read %s from systemd: %m", name);
        return count;
}

void unit_list_files(Exam *exam, Part part, Strings *files) {
        exam->pool.failed |= strings_add(files, property_text(exam, part, "FragmentPath")) < 0;
        property_strings(exam, part, "DropInPaths", "as", files);
}

void exam_read_account(Exam *exam, Account *account) {
        const char *user = property_text(exam, SERVICE, "User");
        Error ignored;
        if (user[0] == '\0' && property_number(exam, SERVICE, "DynamicUser", 'b'))
                user = exam->name;
        else if (user[0] == '\0')
                user = exam_text(exam, "%u", exam->user ? geteuid() : 0);
        if (account_find(&exam->pool, user, account, &ignored) < 0)
                account_stand_in(user, account);

        CLEANUP(strings_release) Strings groups = { 0 };
        property_strings(exam, SERVICE, "SupplementaryGroups", "as", &groups);
        (void) group_find(property_text(exam, SERVICE, "Group"), &account->gid);
        for (size_t i = 0; i < groups.count; i++) {
                gid_t gid;
                if (group_find(groups.items[i], &gid) >= 0)
                        account_add_group(account, gid);
        }
}
