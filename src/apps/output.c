/* What an app's processes print. */
#include "apps/output.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/log.h"

#define LINE_LENGTH_MAX (4 * KIB)
#define TAIL_MAX (8 * KIB)
#define TAIL_FRAMES_MAX 4
#define READ_SIZE (16 * KIB)
#define PIPE_CAPACITY (64 * KIB)
#define CONGESTION_PAUSE (20 * MSEC)
#define CONGESTION_PATIENCE (500 * MSEC)

typedef struct Pipe {
        Output *output;
        List link;
        int fd;
        Watch watch;
        Timer pause;
        Buffer text;
} Pipe;

/* Ruby, Node, Java and PHP print the cause first, and then so many frames that it would leave the tail. */
static bool is_stack_frame(const char *line) {
        const char *text = line + strspn(line, " \t"), *method = strstr(text, ":in ");
        if (text > line && (after_prefix(text, "from ") || after_prefix(text, "at ")))
                return true;
        if (method)
                return !strstr(method, "': ") && text[strlen(text) - 1] == '\'';
        return text[0] == '#' && text[1] >= '0' && text[1] <= '9';
}

static void output_line(Output *output, const char *data, size_t size) {
        char line[LINE_LENGTH_MAX + 1];
        if (size > 0 && data[size - 1] == '\r')
                size--;
        for (size_t i = 0; i < size; i++)
                line[i] = (char) (data[i] == '\0' ? ' ' : data[i]);
        line[size] = '\0';
        log_entry(LOG_INFO, output->name, line, &(LogField){ "LULL_APP", output->name }, 1);
        if (output->echo)
                output->echo(line, size);

        Buffer *tail = &output->tail;
        output->n_frames = is_stack_frame(line) ? output->n_frames + 1 : 0;
        if (output->n_frames > TAIL_FRAMES_MAX + 1)
                return;
        if (output->n_frames > TAIL_FRAMES_MAX)
                buffer_append_text(tail, "[...]");
        else
                buffer_append_printable(tail, data, MIN(size, TAIL_MAX / 8));
        buffer_append_char(tail, '\n');
        if (buffer_error(tail) < 0)
                buffer_release(tail);
        while (buffer_size(tail) > TAIL_MAX)
                buffer_consume(tail, strcspn(buffer_data(tail), "\n") + 1);
}

void output_take_lines(Output *output, Buffer *text, bool all) {
        while (buffer_size(text) > 0) {
                size_t size = MIN(buffer_size(text), LINE_LENGTH_MAX);
                const char *end = memchr(buffer_data(text), '\n', size);
                if (!end && !all && size < LINE_LENGTH_MAX)
                        return;
                size_t length = end ? (size_t) (end - buffer_data(text)) : size;
                output_line(output, buffer_data(text), length);
                buffer_consume(text, end ? length + 1 : length);
        }
        buffer_release(text);
}

static void pipe_free(Pipe *pipe) {
        output_take_lines(pipe->output, &pipe->text, true);
        watch_stop(&pipe->watch);
        timer_stop(&pipe->pause);
        list_remove(&pipe->link);
        close(pipe->fd);
        free(pipe);
}

/* Returns what read() does. */
static ssize_t pipe_read(Pipe *pipe) {
        char data[READ_SIZE];
        ssize_t n = read(pipe->fd, data, sizeof(data));
        if (n > 0) {
                buffer_append(&pipe->text, data, (size_t) n);
                output_take_lines(pipe->output, &pipe->text, buffer_error(&pipe->text) < 0);
        }
        return n;
}

static void pipe_drain(Pipe *pipe) {
        for (size_t i = 0; i < PIPE_CAPACITY / READ_SIZE && pipe_read(pipe) > 0; i++)
                ;
        output_take_lines(pipe->output, &pipe->text, true);
}

/* A talkative app waits for the log's reader, as it would without lull in between. But a reader that does not
 * catch up must not stall requests, so then the app's lines are left for the log to drop. */
static bool should_wait_for_log(void) {
        static Usec congested_since;
        if (!log_is_congested())
                congested_since = 0;
        else if (congested_since == 0)
                congested_since = loop_now();
        return congested_since != 0 && loop_now() - congested_since < CONGESTION_PATIENCE;
}

static void pipe_ready(Watch *watch, uint32_t events) {
        Pipe *pipe = CONTAINER_OF(watch, Pipe, watch);
        if (should_wait_for_log()) {
                watch_stop(watch);
                timer_start(&pipe->pause, CONGESTION_PAUSE);
        } else if (pipe_read(pipe) == 0)
                pipe_free(pipe);
}

static void pipe_resume(Timer *timer) {
        Pipe *pipe = CONTAINER_OF(timer, Pipe, pause);
        if (watch_start(&pipe->watch, pipe->fd, EPOLLIN) < 0)
                timer_start(timer, CONGESTION_PAUSE);
}

int output_open_pipe(Output *output) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
                return negative_errno();
        CLEANUP(closep) int reading = ends[0];
        CLEANUP(closep) int writing = ends[1];
        if (fcntl(reading, F_SETFL, O_NONBLOCK) < 0)
                return negative_errno();

        Pipe *pipe = malloc(sizeof(Pipe));
        if (!pipe)
                return -ENOMEM;
        *pipe = (Pipe){ output, .fd = take_fd(&reading), .watch.ready = pipe_ready,
                        .pause.expired = pipe_resume };
        list_append(&output->pipes, &pipe->link);
        pipe_resume(&pipe->pause);
        return take_fd(&writing);
}

void output_drain(Output *output) {
        LIST_FOREACH (Pipe, pipe, &output->pipes, link)
                pipe_drain(pipe);
}

/* Only at the start of a word: Python's tracebacks have _load_unlocked, and its syntax errors "block". */
static bool text_has_phrase(const char *text, const char *phrase) {
        for (const char *at = text; (at = strcasestr(at, phrase)); at++)
                if (at == text || !isalpha((unsigned char) at[-1]))
                        return true;
        return false;
}

bool output_may_blame_other_copy(Output *output) {
        static const char *const phrases[] = { "lock",
                                               "flock",
                                               "already running",
                                               "already started",
                                               "another instance",
                                               "another process",
                                               "in use",
                                               "EADDRINUSE",
                                               "pid file",
                                               "pidfile",
                                               "file exists",
                                               "EEXIST",
                                               "busy",
                                               "temporarily unavailable" };
        output_drain(output);
        for (size_t i = 0; i < ELEMENTS(phrases); i++)
                if (text_has_phrase(buffer_data(&output->tail), phrases[i]))
                        return true;
        return buffer_size(&output->tail) == 0;
}

void output_quote(Output *output, Buffer *message) {
        output_drain(output);
        for (const char *line = buffer_data(&output->tail); *line;) {
                size_t length = strcspn(line, "\n");
                buffer_printf(message, "\n  %.*s", (int) length, line);
                line += length + 1;
        }
}

void output_init(Output *output, const char *name) {
        *output = (Output){ .name = name };
        list_init(&output->pipes);
}

void output_release(Output *output) {
        LIST_FOREACH (Pipe, pipe, &output->pipes, link) {
                pipe_drain(pipe);
                pipe_free(pipe);
        }
        buffer_release(&output->tail);
}
