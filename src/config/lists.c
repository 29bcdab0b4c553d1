/* The types of keys that hold several values. */
#include <grp.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>

#include "base/filesystem.h"
#include "base/value.h"
#include "config/environment.h"
#include "config/keys.h"
#include "config/shell-syntax.h"
#include "config/words.h"

typedef int (*WordTaker)(const Assignment *assignment, const char *word, void *field, Error *error);

static int words_parse(const Assignment *assignment, WordTaker take, void *field, Error *error) {
        CLEANUP(buffer_release) Buffer word = { 0 };
        const char *cursor = assignment->text;
        int r = 0;
        while (r >= 0 && (r = word_read(&cursor, &word, error)) > 0)
                r = take(assignment, buffer_data(&word), field, error);
        return r;
}

static int list_check_room(size_t count, Error *error) {
        return count < CONFIG_LIST_MAX ? 0
                                       : error_set(error, -E2BIG, "more than %d entries", CONFIG_LIST_MAX);
}

/* Where a blank separates, these are almost certainly a slip rather than part of a name. */
static int word_check_plain(const char *word, Error *error) {
        if (word[0] == '#' || word[0] == ';')
                return error_set(error, -EINVAL, "%s is not an entry", word);
        if (strchr(word, ','))
                return error_set(error, -EINVAL, "separate the entries with blanks, not commas");
        return word[0] ? 0 : error_set(error, -EINVAL, "an entry is empty; remove its quotes");
}

static Strings strings_borrow(const void *field) {
        Strings strings = { .items = *(char **const *) field };
        while (strings.items && strings.items[strings.count])
                strings.count++;
        return strings;
}

static int strings_extend(void *field, int (*add)(Strings *, const char *), const char *text, Error *error) {
        Strings strings = strings_borrow(field);
        int r = list_check_room(strings.count, error);
        if (r < 0)
                return r;
        r = add(&strings, text);
        *(char ***) field = strings.items;
        return r < 0 ? error_set(error, r, "%m") : 0;
}

static void strings_field_release(void *field) {
        Strings strings = strings_borrow(field);
        strings_release(&strings);
}

static void line_print(const Key *key, const void *field, void (*write)(const char *, Buffer *),
                       Buffer *out) {
        Strings words = strings_borrow(field);
        buffer_printf(out, "%s=", key->name);
        for (size_t i = 0; i < words.count; i++) {
                buffer_append_text(out, i > 0 ? " " : "");
                write(words.items[i], out);
        }
        buffer_append_char(out, '\n');
}

static void words_print(const Key *key, const void *field, Buffer *out) {
        line_print(key, field, word_write, out);
}

static void lines_print(const Key *key, const void *field, void (*write)(const char *, Buffer *),
                        Buffer *out) {
        Strings lines = strings_borrow(field);
        for (size_t i = 0; i < lines.count; i++) {
                buffer_printf(out, "%s=", key->name);
                write(lines.items[i], out);
                buffer_append_char(out, '\n');
        }
}

static int program_take(const Assignment *assignment, const char *program, void *field, Error *error) {
        if (program[0] == '\0')
                return error_set(error, -EINVAL, "the program's name is empty");
        if (strchr("-@:+!", program[0]))
                return error_set(error, -EINVAL, "systemd's prefix %c has no meaning here; remove it",
                                 program[0]);
        size_t name_length = variable_name_length(program);
        if (name_length > 0 && program[name_length] == '=')
                return error_set(error, -EINVAL, "no shell runs this; move %s to Environment=", program);
        if (strchr("/$", program[0]) || !strchr(program, '/') || assignment->key->keeps_relative)
                return strings_extend(field, strings_add, program, error);

        /* Variables in the word expand later, but the folder's name is not the user's text. */
        CLEANUP(buffer_release) Buffer folder = { 0 };
        for (const char *byte = assignment->folder; *byte; byte++)
                buffer_append(&folder, *byte == '$' ? "$$" : byte, *byte == '$' ? 2 : 1);
        CLEANUP(freep) char *path = filename_absolute(buffer_data(&folder), program);
        if (!path || buffer_error(&folder) < 0)
                return error_set(error, -ENOMEM, "%m");
        return strings_extend(field, strings_add, path, error);
}

static int command_take(const Assignment *assignment, const char *word, void *field, Error *error) {
        if (!*(char ***) field)
                return program_take(assignment, word, field, error);
        return strings_extend(field, strings_add, word, error);
}

static int command_parse(const Assignment *assignment, void *field, Error *error) {
        CLEANUP(buffer_release) Buffer word = { 0 };
        CLEANUP(buffer_release) Buffer stored = { 0 };
        for (const char *cursor = assignment->text;;) {
                const char *source = cursor + strspn(cursor, " \t");
                int r = word_read(&cursor, &word, error);
                if (r <= 0)
                        return r;

                buffer_clear(&stored);
                command_word_store(buffer_data(&word), source, (size_t) (cursor - source), &stored);
                if (buffer_error(&stored) < 0)
                        return error_set(error, -ENOMEM, "%m");
                r = command_take(assignment, buffer_data(&stored), field, error);
                if (r < 0)
                        return r;
        }
}

static void command_print(const Key *key, const void *field, Buffer *out) {
        if (strings_borrow(field).count > 0)
                line_print(key, field, command_word_write, out);
}

const ValueType type_command = { sizeof(char **), .parse = command_parse, .print = command_print,
                                 .release = strings_field_release };

static int commands_parse(const Assignment *assignment, void *field, Error *error) {
        char ****list = field;
        size_t count = commands_count(*list);
        int r = list_check_room(count, error);
        if (r < 0)
                return r;
        char ***commands = reallocarray(*list, count + 2, sizeof(*commands));
        if (!commands)
                return error_set(error, -ENOMEM, "%m");
        commands[count] = commands[count + 1] = NULL;
        *list = commands;
        return command_parse(assignment, &commands[count], error);
}

static void commands_print(const Key *key, const void *field, Buffer *out) {
        char **const *commands = *(char ***const *) field;
        if (!commands)
                key_print_unset(key, out);
        for (char **const *command = commands; command && *command; command++)
                line_print(key, command, command_word_write, out);
}

static void commands_release(void *field) {
        char ***commands = *(char ****) field;
        for (char ***command = commands; command && *command; command++)
                strings_field_release(command);
        free(commands);
}

static int status_range_take(const Assignment *assignment, const char *word, void *field, Error *error) {
        int r = word_check_plain(word, error);
        if (r < 0)
                return r;
        char *rest = NULL;
        unsigned long first = strtoul(word, &rest, 10);
        unsigned long last = *rest == '-' ? strtoul(rest + 1, &rest, 10) : first;
        if (*rest || first < STATUS_FIRST || last < first || last > STATUS_LAST)
                return error_set(error, -EINVAL, "expected statuses from %d to %d, such as 200-299 302",
                                 STATUS_FIRST, STATUS_LAST);
        for (unsigned long status = first; status <= last; status++)
                ((StatusSet *) field)->has[status - STATUS_FIRST] = true;
        return 0;
}

static int statuses_parse(const Assignment *assignment, void *field, Error *error) {
        return words_parse(assignment, status_range_take, field, error);
}

static void statuses_print(const Key *key, const void *field, Buffer *out) {
        const char *separator = "";
        buffer_printf(out, "%s=", key->name);
        for (int status = STATUS_FIRST; status <= STATUS_LAST; status++) {
                if (!status_set_has(field, status))
                        continue;
                if (!status_set_has(field, status - 1))
                        buffer_printf(out, "%s%d", separator, status);
                else if (!status_set_has(field, status + 1))
                        buffer_printf(out, "-%d", status);
                separator = " ";
        }
        buffer_append_char(out, '\n');
}

const ValueType type_statuses = { sizeof(StatusSet), .parse = statuses_parse, .print = statuses_print };

static int variable_take(const Assignment *assignment, const char *word, void *field, Error *error) {
        size_t length = variable_name_length(word);
        if (length == 0 || word[length] != '=')
                return error_set(error, -EINVAL,
                                 "expected NAME=value; quote a value with blanks, as in \"NAME=a b\"");
        return strings_extend(field, environment_put, word, error);
}

static int variables_parse(const Assignment *assignment, void *field, Error *error) {
        return words_parse(assignment, variable_take, field, error);
}

static void variables_print(const Key *key, const void *field, Buffer *out) {
        lines_print(key, field, word_write, out);
}

static int environment_file_parse(const Assignment *assignment, void *field, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        int r = text_read(assignment->text, &text, error);
        if (r < 0)
                return r;
        bool optional = buffer_data(&text)[0] == '-';
        CLEANUP(freep) char *path = filename_absolute(assignment->folder, buffer_data(&text) + optional);
        buffer_truncate(&text, optional);
        buffer_append_text(&text, path ? path : "");
        if (!path || buffer_error(&text) < 0)
                return error_set(error, -ENOMEM, "%m");
        return strings_extend(field, strings_add, buffer_data(&text), error);
}

static void environment_files_print(const Key *key, const void *field, Buffer *out) {
        if (strings_borrow(field).count == 0)
                key_print_unset(key, out);
        lines_print(key, field, text_write, out);
}

static int file_name_take(const Assignment *assignment, const char *word, void *field, Error *error) {
        if (strchr(word, '/') || word[0] == '.')
                return error_set(error, -EINVAL,
                                 "expected names such as index.html, with no / or leading dot");
        int r = word_check_plain(word, error);
        return r < 0 ? r : strings_extend(field, strings_add, word, error);
}

static int file_names_parse(const Assignment *assignment, void *field, Error *error) {
        return words_parse(assignment, file_name_take, field, error);
}

/* Alone, it would replace the default, and have the scripts served as files. */
static int exception_take(const char *word, void *field, Error *error) {
        char *const *earlier = *(char ***) field;
        if (!earlier || !earlier[0] || word[1] != '/' || strpbrk(word, "*?,") || strstr(word, "/.."))
                return error_set(error, -EINVAL, "expected patterns and then folders, as in *.php !/uploads");
        CLEANUP(freep) char *folder = filename_absolute("/", word + 1);
        CLEANUP(freep) char *entry = NULL;
        if (!folder || asprintf(&entry, "!%s", folder) < 0)
                return error_set(error, -ENOMEM, "%m");
        return strings_extend(field, strings_add, entry, error);
}

static int pattern_take(const Assignment *assignment, const char *word, void *field, Error *error) {
        if (word[0] == '!')
                return exception_take(word, field, error);

        /* A pattern that matched nothing would have the scripts served as files. */
        if (word[0] == '.' && !strpbrk(word, "*/"))
                return error_set(error, -EINVAL, "expected patterns; did you mean *%s?", word);
        int r = word_check_plain(word, error);
        return r < 0 ? r : strings_extend(field, strings_add, word, error);
}

static int patterns_parse(const Assignment *assignment, void *field, Error *error) {
        return words_parse(assignment, pattern_take, field, error);
}

/* Agents have commas of their own, but only among blanks. The empty pattern is for a request without one. */
static int agent_take(const Assignment *assignment, const char *word, void *field, Error *error) {
        int r = word[0] && !strpbrk(word, " [") ? word_check_plain(word, error) : 0;
        return r < 0 ? r : strings_extend(field, strings_add, word, error);
}

static int agents_parse(const Assignment *assignment, void *field, Error *error) {
        return words_parse(assignment, agent_take, field, error);
}

static int extension_take(const Assignment *assignment, const char *word, void *field, Error *error) {
        int r = word_check_plain(word, error);
        if (r < 0)
                return r;
        if (word[0] != '.' || !word[1] || strpbrk(word, "/*"))
                return error_set(error, -EINVAL, "expected extensions with their dot, such as .html");
        return strings_extend(field, strings_add, word, error);
}

static int extensions_parse(const Assignment *assignment, void *field, Error *error) {
        return words_parse(assignment, extension_take, field, error);
}

static int link_folder_take(const Assignment *assignment, const char *word, void *field, Error *error) {
        int r = word_check_plain(word, error);
        return r < 0 ? r : strings_extend(field, strings_add, word, error);
}

static int link_folders_parse(const Assignment *assignment, void *field, Error *error) {
        return words_parse(assignment, link_folder_take, field, error);
}

static int ids_take(const Assignment *assignment, const char *word, void *field, Error *error) {
        IdList *list = field;
        bool is_user = assignment->key->type == &type_users;
        int r = word_check_plain(word, error);
        if (r >= 0)
                r = list_check_room(list->count, error);
        if (r < 0)
                return r;

        uint64_t id = UINT32_MAX;
        if (parse_number(word, &id) < 0) {
                const struct passwd *user = is_user ? getpwnam(word) : NULL;
                const struct group *group = is_user ? NULL : getgrnam(word);
                id = user ? user->pw_uid : group ? group->gr_gid : id;
        }
        if (id >= UINT32_MAX)
                return error_set(error, -ENOENT, "there is no %s %s; give an existing name, or a numeric id",
                                 is_user ? "user" : "group", word);

        uint32_t *ids = reallocarray(list->ids, list->count + 1, sizeof(*ids));
        if (!ids)
                return error_set(error, -ENOMEM, "%m");
        ids[list->count++] = (uint32_t) id;
        list->ids = ids;
        return 0;
}

static int ids_parse(const Assignment *assignment, void *field, Error *error) {
        return words_parse(assignment, ids_take, field, error);
}

static void ids_print(const Key *key, const void *field, Buffer *out) {
        const IdList *list = field;
        buffer_printf(out, "%s=", key->name);
        for (size_t i = 0; i < list->count; i++)
                buffer_printf(out, "%s%" PRIu32, i > 0 ? " " : "", list->ids[i]);
        buffer_append_char(out, '\n');
}

static void ids_release(void *field) {
        free(((IdList *) field)->ids);
}

static int network_take(const Assignment *assignment, const char *word, void *field, Error *error) {
        NetworkList *list = field;
        int r = word_check_plain(word, error);
        if (r >= 0)
                r = list_check_room(list->count, error);
        if (r < 0)
                return r;

        Network network;
        if (network_parse(word, &network) < 0)
                return error_set(error, -EINVAL, "%s is no IP address or network, such as ::1 or 10.0.0.0/8",
                                 word);
        Network *networks = reallocarray(list->networks, list->count + 1, sizeof(*networks));
        if (!networks)
                return error_set(error, -ENOMEM, "%m");
        networks[list->count++] = network;
        list->networks = networks;
        return 0;
}

static int networks_parse(const Assignment *assignment, void *field, Error *error) {
        return words_parse(assignment, network_take, field, error);
}

static void networks_print(const Key *key, const void *field, Buffer *out) {
        const NetworkList *list = field;
        buffer_printf(out, "%s=", key->name);
        for (size_t i = 0; i < list->count; i++)
                buffer_printf(out, "%s%s", i > 0 ? " " : "", network_format(&list->networks[i]).text);
        buffer_append_char(out, '\n');
}

static void networks_release(void *field) {
        free(((NetworkList *) field)->networks);
}

const ValueType type_commands = LIST_TYPE(char ***, commands_parse, commands_print, commands_release);
const ValueType type_environment =
        LIST_TYPE(char **, variables_parse, variables_print, strings_field_release);
const ValueType type_environment_files =
        LIST_TYPE(char **, environment_file_parse, environment_files_print, strings_field_release);
const ValueType type_file_names = LIST_TYPE(char **, file_names_parse, words_print, strings_field_release);
const ValueType type_patterns = LIST_TYPE(char **, patterns_parse, words_print, strings_field_release);
const ValueType type_agents = LIST_TYPE(char **, agents_parse, words_print, strings_field_release);
const ValueType type_extensions = LIST_TYPE(char **, extensions_parse, words_print, strings_field_release);
const ValueType type_link_folders =
        LIST_TYPE(char **, link_folders_parse, words_print, strings_field_release);
const ValueType type_users = LIST_TYPE(IdList, ids_parse, ids_print, ids_release);
const ValueType type_groups = LIST_TYPE(IdList, ids_parse, ids_print, ids_release);
const ValueType type_networks = LIST_TYPE(NetworkList, networks_parse, networks_print, networks_release);
