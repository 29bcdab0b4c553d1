/* Writes and checks the request for a container. */
#include "proto/container.h"

#include "proto/syntax.h"

#define HEADING "lull-container 1"

enum {
        FIELD_SERVER = 's', /* or the next, with the app's name */
        FIELD_COMMAND = 'c',
        FIELD_RELEASE = 'r',
        FIELD_WORD = 'w',
        FIELD_VARIABLE = 'v',

        NAME_LENGTH_MAX = 64,
};

static void write_field(char letter, const char *text, Buffer *out) {
        buffer_append_char(out, letter);
        buffer_append(out, text, strlen(text) + 1);
}

void container_request_write(const ContainerRequest *request, Buffer *out) {
        buffer_append(out, HEADING, sizeof(HEADING));
        write_field(request->is_server ? FIELD_SERVER : FIELD_COMMAND, request->app, out);
        write_field(FIELD_RELEASE, request->release, out);
        for (const char **word = request->words; *word; word++)
                write_field(FIELD_WORD, *word, out);
        for (const char **variable = request->variables; *variable; variable++)
                write_field(FIELD_VARIABLE, *variable, out);
        buffer_append_char(out, '\0');
}

/* The length of the run of letters, digits and `others` at the start of the text. */
static size_t name_length(const char *text, const char *others) {
        size_t length = 0;
        while (text[length] && (is_alphanumeric(text[length]) || is_one_of(text[length], others)))
                length++;
        return length;
}

static bool is_plain_name(const char *text) {
        if (!text || streq(text, ".") || streq(text, ".."))
                return false;
        size_t length = name_length(text, "-_.");
        return length > 0 && length <= NAME_LENGTH_MAX && text[length] == '\0';
}

static bool is_assignment(const char *text) {
        size_t length = name_length(text, "-_.");
        return length > 0 && text[length] == '=';
}

/* Returns the size up to and with the empty field, or 0. */
static size_t measure(const char *data, size_t size, size_t *n_fields) {
        *n_fields = 0;
        for (size_t at = 0; at < size; ++*n_fields) {
                size_t length = strnlen(data + at, size - at);
                if (length == 0)
                        return at + 1;
                at += length + 1;
        }
        return 0;
}

static int read_fields(const char *field, ContainerRequest *request, Error *error) {
        const char **word = request->words;
        const char **variable = request->variables;
        for (; *field; field += strlen(field) + 1)
                switch (field[0]) {
                case FIELD_SERVER:
                case FIELD_COMMAND:
                        request->is_server = field[0] == FIELD_SERVER;
                        request->app = field + 1;
                        break;
                case FIELD_RELEASE:
                        request->release = field + 1;
                        break;
                case FIELD_WORD:
                        *word++ = field + 1;
                        break;
                case FIELD_VARIABLE:
                        if (!is_assignment(field + 1))
                                return error_set(error, -EBADMSG, "a variable has no proper name");
                        *variable++ = field + 1;
                        break;
                default:
                        return error_set(error, -EBADMSG, "the request has a field of an unknown kind");
                }

        if (!is_plain_name(request->app) || !is_plain_name(request->release))
                return error_set(error, -EBADMSG, "the request names no app, or no release");
        if (!request->is_server && (!request->words[0] || !request->words[0][0]))
                return error_set(error, -EBADMSG, "the request has no command");
        return 0;
}

int container_request_parse(const char *data, size_t size, ContainerRequest *request, Error *error) {
        size_t n_fields = 0;
        size_t length = measure(data, MIN(size, CONTAINER_REQUEST_MAX), &n_fields);
        if (length == 0 && size >= CONTAINER_REQUEST_MAX)
                return error_set(error, -E2BIG, "the command and its variables are larger than 2M");
        if (length == 0)
                return 0;
        if (!streq(data, HEADING))
                return error_set(error, -EBADMSG, "the request is of another version; restart the service");

        ContainerRequest parsed = {
                .words = calloc(n_fields + 1, sizeof(char *)),
                .variables = calloc(n_fields + 1, sizeof(char *)),
        };
        int r = parsed.words && parsed.variables ? read_fields(data + sizeof(HEADING), &parsed, error)
                                                 : error_set(error, -ENOMEM, "%m");
        if (r < 0) {
                container_request_release(&parsed);
                return r;
        }
        *request = parsed;
        return (int) length;
}

void container_request_release(ContainerRequest *request) {
        free(request->words);
        free(request->variables);
        *request = (ContainerRequest){ 0 };
}
