/* Diagnostics. The journal's datagram protocol is spoken directly because sd_journal_send() blocks. */
#include "base/log.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/buffer.h"
#include "base/clock.h"

#define BACKLOG_MAX MIB
#define MESSAGE_MAX (8 * KIB)

static int threshold = LOG_INFO;
static atomic_size_t backlog_size;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
        bool opened, never_block;
        int journal;    /* or -1 for stderr */
        Buffer backlog; /* entries, each ended by a NUL */
        uint64_t dropped;
} sink = { .journal = -1 };

int log_set_level(const char *name) {
        static const char *const names[] = {
                [LOG_ERR] = "error", [LOG_WARNING] = "warning", [LOG_NOTICE] = "notice",
                [LOG_INFO] = "info", [LOG_DEBUG] = "debug",
        };
        for (int level = LOG_ERR; level <= LOG_DEBUG; level++)
                if (strcaseeq(name, names[level])) {
                        threshold = level;
                        return 0;
                }
        return -EINVAL;
}

bool log_enabled(int level) {
        return level <= threshold;
}

static bool stderr_is_journal(void) {
        const char *stream = getenv("JOURNAL_STREAM");
        struct stat status;
        if (!stream || fstat(STDERR_FILENO, &status) < 0)
                return false;
        char own[64];
        (void) snprintf(own, sizeof(own), "%ju:%ju", (uintmax_t) status.st_dev, (uintmax_t) status.st_ino);
        return streq(stream, own);
}

static void sink_open(void) {
        static const struct sockaddr_un address = { AF_UNIX, "/run/systemd/journal/socket" };
        sink.opened = true;
        if (!stderr_is_journal())
                return;
        sink.journal = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        if (sink.journal >= 0 &&
            connect(sink.journal, (const struct sockaddr *) &address, sizeof(address)) < 0)
                closep(&sink.journal);
}

bool log_goes_to_journal(void) {
        pthread_mutex_lock(&lock);
        if (!sink.opened)
                sink_open();
        bool journal = sink.journal >= 0;
        pthread_mutex_unlock(&lock);
        return journal;
}

/* Returns how much of the entry is dealt with: 0 if the reader is not ready, all of it if there is none. */
static size_t sink_write(const char *entry, size_t size, int patience_ms) {
        struct pollfd out = { .fd = sink.journal >= 0 ? sink.journal : STDERR_FILENO, .events = POLLOUT };
        if (poll(&out, 1, patience_ms) <= 0)
                return 0;

        /* stderr is shared with other processes, so it cannot be made non-blocking. A pipe that polls as
         * writable takes PIPE_BUF bytes at once. */
        ssize_t n = sink.journal >= 0 ? send(sink.journal, entry, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                      : write(STDERR_FILENO, entry, MIN(size, (size_t) PIPE_BUF));
        if (n >= 0)
                return (size_t) n;
        return errno == EAGAIN || errno == EINTR ? 0 : size;
}

static void append_field(Buffer *entry, const char *name, const char *separator, const char *value) {
        buffer_append_text(entry, name);
        buffer_append_text(entry, separator);
        buffer_append_printable(entry, value, strnlen(value, MESSAGE_MAX));
        buffer_append_char(entry, '\n');
}

static void sink_queue(int level, const char *source, const char *message, const LogField *fields, size_t n) {
        CLEANUP(buffer_release) Buffer entry = { 0 };
        if (sink.journal < 0)
                append_field(&entry, source, ": ", message);
        else {
                buffer_printf(&entry, "PRIORITY=%d\n", level);
                append_field(&entry, "SYSLOG_IDENTIFIER", "=", source);
                append_field(&entry, "MESSAGE", "=", message);
                for (size_t i = 0; i < n; i++)
                        if (fields[i].value)
                                append_field(&entry, fields[i].name, "=", fields[i].value);
        }

        bool fits = buffer_error(&entry) == 0 && buffer_size(&sink.backlog) < BACKLOG_MAX;
        if (fits)
                buffer_append(&sink.backlog, buffer_data(&entry), buffer_size(&entry) + 1);
        if (!fits || sink.backlog.failed)
                sink.dropped++;
        sink.backlog.failed = false;
}

static void sink_flush(int patience_ms) {
        while (buffer_size(&sink.backlog) > 0) {
                size_t size = strlen(buffer_data(&sink.backlog));
                size_t n = sink_write(buffer_data(&sink.backlog), size, patience_ms);
                if (n == 0)
                        break;
                buffer_consume(&sink.backlog, n == size ? size + 1 : n);

                if (buffer_size(&sink.backlog) == 0 && sink.dropped > 0) {
                        char message[80];
                        (void) snprintf(message, sizeof(message), "dropped %" PRIu64 " log entries",
                                        sink.dropped);
                        sink.dropped = 0;
                        sink_queue(LOG_WARNING, program_invocation_short_name, message, NULL, 0);
                }
        }
        backlog_size = buffer_size(&sink.backlog);
        if (backlog_size == 0)
                buffer_release(&sink.backlog);
}

/* journald's limit is 10,000 entries in 30s unless it is set otherwise. */
#define FLOOD_SPAN (30 * SECOND)
#define FLOOD_ENTRIES 500

static struct {
        Usec began_at, until;
        unsigned count;
} flood;

static void flood_count_entry(void) {
        Usec now = clock_now(CLOCK_MONOTONIC_COARSE);
        if (now - flood.began_at > FLOOD_SPAN) {
                flood.began_at = now;
                flood.count = 0;
        }
        if (++flood.count >= FLOOD_ENTRIES)
                flood.until = now + 2 * FLOOD_SPAN;
}

bool log_is_flooded(void) {
        pthread_mutex_lock(&lock);
        bool is_flooded = clock_now(CLOCK_MONOTONIC_COARSE) < flood.until;
        pthread_mutex_unlock(&lock);
        return is_flooded;
}

void log_entry(int level, const char *source, const char *message, const LogField *fields, size_t n_fields) {
        if (!log_enabled(level))
                return;
        int saved = errno;
        pthread_mutex_lock(&lock);
        if (!sink.opened)
                sink_open();
        if (level == LOG_INFO && sink.journal >= 0)
                flood_count_entry();
        sink_queue(level, source ? source : program_invocation_short_name, message, fields, n_fields);
        sink_flush(sink.never_block ? 0 : -1);
        pthread_mutex_unlock(&lock);
        errno = saved;
}

void log_format(int level, int code, const char *format, ...) {
        if (!log_enabled(level))
                return;
        char message[MESSAGE_MAX];
        va_list arguments;
        va_start(arguments, format);
        if (code < 0)
                errno = -code;
        (void) vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);
        log_entry(level, NULL, message, NULL, 0);
}

void log_lines(int level, const char *text) {
        while (*text) {
                size_t length = strcspn(text, "\n");
                log_format(level, 0, "%.*s", (int) length, text);
                text += length + (text[length] == '\n');
        }
}

void log_stop_blocking(void) {
        pthread_mutex_lock(&lock);
        sink.never_block = true;
        pthread_mutex_unlock(&lock);
}

bool log_flush(Usec patience) {
        pthread_mutex_lock(&lock);
        sink_flush((int) (patience / MSEC));
        pthread_mutex_unlock(&lock);
        return !log_has_backlog();
}

bool log_has_backlog(void) {
        return backlog_size > 0;
}

bool log_is_congested(void) {
        return backlog_size > BACKLOG_MAX / 4;
}
