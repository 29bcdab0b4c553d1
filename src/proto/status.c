/* A server's status as lines of "key=value", in which "\n" and "\\" are escapes and "app=" starts an app. */
#include <limits.h>

#include "proto/control.h"
#include "proto/syntax.h"

/* Sizes are those of packed text. */
enum {
        WORD_MAX = 32,
        PHRASE_MAX = 256,
        ERROR_MAX = 8 * 1024,
        RECORD_MAX = 1280, /* all lines of the server or of an app, less its errors and paths */
        APPS_ROOM = CONTROL_MESSAGE_MAX - 2 * ERROR_MAX - 3 * PATH_MAX - 2 * RECORD_MAX,
};

_Static_assert(APPS_ROOM / STATUS_APPS_MAX >= RECORD_MAX + PHRASE_MAX, "every app has room for an error");

#define ELLIPSIS " [...] "

typedef enum KeyType {
        KEY_WORD,
        KEY_PHRASE,
        KEY_PATH,
        KEY_ERROR,
        KEY_PID,
        KEY_NUMBER,
} KeyType;

typedef struct Key {
        const char *name;
        KeyType type;
        size_t offset;
} Key;

static const Key server_keys[] = {
        { "state", KEY_WORD, offsetof(Status, state) },
        { "awake_because", KEY_PHRASE, offsetof(Status, awake_because) },
        { "last_error", KEY_ERROR, offsetof(Status, last_error) },
        { "degraded", KEY_ERROR, offsetof(Status, degraded) },
        { "release", KEY_PATH, offsetof(Status, release) },
        { "previous_release", KEY_PATH, offsetof(Status, previous_release) },
        { "release_link", KEY_PATH, offsetof(Status, release_link) },
        { "pid", KEY_PID, offsetof(Status, pid) },
        { "generation", KEY_NUMBER, offsetof(Status, generation) },
        { "requests", KEY_NUMBER, offsetof(Status, requests) },
        { "monitor_requests", KEY_NUMBER, offsetof(Status, monitor_requests) },
        { "connections", KEY_NUMBER, offsetof(Status, connections) },
        { "uptime", KEY_NUMBER, offsetof(Status, uptime) },
        { "last_request", KEY_NUMBER, offsetof(Status, last_request) },
        { "sleeps_in", KEY_NUMBER, offsetof(Status, sleeps_in) },
        { 0 },
};

static const Key app_keys[] = {
        { "app", KEY_PHRASE, offsetof(AppStatus, name) },
        { "app.state", KEY_WORD, offsetof(AppStatus, state) },
        { "app.awake_because", KEY_PHRASE, offsetof(AppStatus, awake_because) },
        { "app.last_error", KEY_ERROR, offsetof(AppStatus, last_error) },
        { "app.pid", KEY_PID, offsetof(AppStatus, pid) },
        { "app.instances", KEY_NUMBER, offsetof(AppStatus, instances) },
        { "app.active", KEY_NUMBER, offsetof(AppStatus, active) },
        { "app.queued", KEY_NUMBER, offsetof(AppStatus, queued) },
        { "app.requests", KEY_NUMBER, offsetof(AppStatus, requests) },
        { "app.starts", KEY_NUMBER, offsetof(AppStatus, starts) },
        { "app.failures", KEY_NUMBER, offsetof(AppStatus, failures) },
        { "app.sleeps_in", KEY_NUMBER, offsetof(AppStatus, sleeps_in) },
        { "app.napping", KEY_NUMBER, offsetof(AppStatus, napping) },
        { "app.naps", KEY_NUMBER, offsetof(AppStatus, naps) },
        { "app.swap_written", KEY_NUMBER, offsetof(AppStatus, swap_written) },
        { "app.nap_obstacle", KEY_WORD, offsetof(AppStatus, nap_obstacle) },
        { "app.rests_because", KEY_WORD, offsetof(AppStatus, rests_because) },
        { 0 },
};

static size_t packed_size(char byte) {
        return byte == '\n' || byte == '\\' ? 2 : 1;
}

static bool continues_character(char byte) {
        return ((unsigned char) byte & 0xc0) == 0x80;
}

/* The end of the longest start of a string that packs into `room` bytes and splits no character. */
static const char *fitting_front(const char *text, size_t room) {
        const char *end = text;
        for (; *end && packed_size(*end) <= room; end++)
                room -= packed_size(*end);
        while (end > text && continues_character(*end))
                end--;
        return end;
}

static const char *fitting_back(const char *text, size_t room) {
        const char *start = text + strlen(text);
        for (; start > text && packed_size(start[-1]) <= room; start--)
                room -= packed_size(start[-1]);
        while (continues_character(*start))
                start++;
        return start;
}

static void pack_bytes(const char *from, const char *to, Buffer *text) {
        for (; from < to; from++) {
                if (packed_size(*from) > 1)
                        buffer_append_char(text, '\\');
                buffer_append_char(text, (char) (*from == '\n' ? 'n' : *from));
        }
}

/* An error starts with what failed and ends with the app's last words, so it is the middle that goes. */
static void pack_string(const Key *key, const char *value, size_t room, Buffer *text) {
        if (!value)
                return;

        buffer_printf(text, "%s=", key->name);
        const char *end = value + strlen(value);
        if (fitting_front(value, room) != end) {
                room -= strlen(ELLIPSIS);
                const char *cut = fitting_front(value, room / 3);
                pack_bytes(value, cut, text);
                buffer_append_text(text, ELLIPSIS);
                value = fitting_back(cut, room - room / 3);
        }
        pack_bytes(value, end, text);
        buffer_append_char(text, '\n');
}

static void pack_number(const Key *key, uint64_t number, Buffer *text) {
        buffer_printf(text, "%s=", key->name);
        buffer_append_number(text, number);
        buffer_append_char(text, '\n');
}

static void pack_record(const Key *keys, const void *record, size_t error_room, Buffer *text) {
        const size_t rooms[] = { [KEY_WORD] = WORD_MAX,
                                 [KEY_PHRASE] = PHRASE_MAX,
                                 [KEY_PATH] = PATH_MAX,
                                 [KEY_ERROR] = error_room };
        for (const Key *key = keys; key->name; key++) {
                const void *member = (const char *) record + key->offset;
                if (key->type == KEY_NUMBER)
                        pack_number(key, *(const uint64_t *) member, text);
                else if (key->type == KEY_PID)
                        pack_number(key, (uint64_t) MAX(*(const pid_t *) member, 0), text);
                else
                        pack_string(key, *(const char *const *) member, rooms[key->type], text);
        }
}

void status_pack(const Status *status, Buffer *text) {
        pack_record(server_keys, status, ERROR_MAX, text);

        size_t n_apps = MIN(status->n_apps, STATUS_APPS_MAX);
        for (size_t i = 0; i < n_apps; i++)
                pack_record(app_keys, &status->apps[i], MIN(APPS_ROOM / n_apps - RECORD_MAX, ERROR_MAX),
                            text);
}

static int unescape(char *value) {
        char *out = value;
        for (const char *in = value; *in; in++) {
                bool escaped = *in == '\\';
                in += escaped;
                if (escaped && !is_one_of(*in, "n\\"))
                        return -EBADMSG;
                *out++ = (char) (escaped && *in == 'n' ? '\n' : *in);
        }
        *out = '\0';
        return 0;
}

static int parse_member(const Key *keys, void *record, const char *name, char *value) {
        const Key *key = keys;
        while (key->name && !streq(key->name, name))
                key++;
        if (!key->name)
                return 0;

        void *member = (char *) record + key->offset;
        if (key->type != KEY_NUMBER && key->type != KEY_PID) {
                *(const char **) member = value;
                return unescape(value);
        }

        uint64_t number;
        if (slice_to_number(slice_of(value), key->type == KEY_PID ? INT_MAX : UINT64_MAX, &number) < 0)
                return -EBADMSG;
        if (key->type == KEY_PID)
                *(pid_t *) member = (pid_t) number;
        else
                *(uint64_t *) member = number;
        return 0;
}

static int status_add_app(Status *status) {
        AppStatus *apps = reallocarray(status->apps, status->n_apps + 1, sizeof(*apps));
        if (!apps)
                return -ENOMEM;
        apps[status->n_apps++] = (AppStatus){ .sleeps_in = FOREVER };
        status->apps = apps;
        return 0;
}

static int parse_line(Status *status, char *line) {
        const char *name = strsep(&line, "=");
        if (!line)
                return -EBADMSG;

        if (streq(name, "app")) {
                int r = status_add_app(status);
                if (r < 0)
                        return r;
        } else if (!after_prefix(name, "app.")) {
                return parse_member(server_keys, status, name, line);
        }
        if (status->n_apps == 0)
                return -EBADMSG;
        return parse_member(app_keys, &status->apps[status->n_apps - 1], name, line);
}

static bool status_has_states(const Status *status) {
        for (size_t i = 0; i < status->n_apps; i++)
                if (!status->apps[i].state)
                        return false;
        return status->state;
}

int status_parse(const char *text, Status *status) {
        CLEANUP(status_release) Status parsed = { .last_request = FOREVER, .sleeps_in = FOREVER };
        parsed.storage = strdup(text);
        if (!parsed.storage)
                return -ENOMEM;

        for (char *rest = parsed.storage; *rest;) {
                char *line = strsep(&rest, "\n");
                int r = rest ? parse_line(&parsed, line) : -EBADMSG;
                if (r < 0)
                        return r;
        }
        if (!status_has_states(&parsed))
                return -EBADMSG;

        *status = parsed;
        parsed = (Status){ 0 };
        return 0;
}

void status_release(Status *status) {
        free(status->apps);
        free(status->storage);
        *status = (Status){ 0 };
}
