/* Draws the line of progress. */
#include "cli/common/progress.h"

#include <sys/ioctl.h>

#include "base/clock.h"
#include "cli/common/terminal.h"

#define REDRAW_PERIOD (100 * MSEC)
#define WIPE "\r\033[K"

enum {
        LINE_SIZE = 200,
};

static struct {
        bool is_shown;
        char label[LINE_SIZE / 2];
        uint64_t done, total;
        Usec drawn_at;
} progress;

static void progress_draw(void) {
        char line[2 * LINE_SIZE];
        if (progress.total > 0)
                (void) snprintf(line, sizeof(line), "%s: %s of %s, %.0f%%", progress.label,
                                describe_size(progress.done).text, describe_size(progress.total).text,
                                100.0 * (double) MIN(progress.done, progress.total) /
                                        (double) progress.total);
        else if (progress.done > 0)
                (void) snprintf(line, sizeof(line), "%s: %s", progress.label,
                                describe_size(progress.done).text);
        else
                (void) snprintf(line, sizeof(line), "%s", progress.label);

        /* A line that has wrapped cannot be wiped. */
        struct winsize window = { 0 };
        int width = LINE_SIZE;
        if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
                width = window.ws_col - 1;
        (void) fprintf(stderr, WIPE "%.*s", width, line);
        progress.drawn_at = clock_now(CLOCK_MONOTONIC_COARSE);
}

void progress_begin(uint64_t total, const char *format, ...) {
        progress.is_shown = terminal_is_interactive(stderr);
        if (!progress.is_shown)
                return;
        va_list arguments;
        va_start(arguments, format);
        (void) vsnprintf(progress.label, sizeof(progress.label), format, arguments);
        va_end(arguments);
        progress.done = 0;
        progress.total = total;
        progress_draw();
}

void progress_add(uint64_t bytes) {
        progress.done += bytes;
        if (progress.is_shown && clock_now(CLOCK_MONOTONIC_COARSE) - progress.drawn_at >= REDRAW_PERIOD)
                progress_draw();
}

void progress_end(void) {
        if (progress.is_shown)
                (void) fputs(WIPE, stderr);
        progress.is_shown = false;
}
