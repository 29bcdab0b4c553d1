/* Output for a person. */
#include "cli/common/terminal.h"

bool terminal_is_interactive(FILE *stream) {
        const char *kind = getenv("TERM");
        return isatty(fileno(stream)) && !(kind && streq(kind, "dumb"));
}

const char *style(FILE *stream, Style wanted) {
        static const char *const sequences[] = {
                [STYLE_PLAIN] = "\033[0m", [STYLE_BOLD] = "\033[1m",   [STYLE_DIM] = "\033[2m",
                [STYLE_RED] = "\033[31m",  [STYLE_GREEN] = "\033[32m", [STYLE_YELLOW] = "\033[33m",
        };
        const char *no_color = getenv("NO_COLOR");
        return terminal_is_interactive(stream) && !(no_color && *no_color) ? sequences[wanted] : "";
}

void print_lines(FILE *stream, int indent, const char *text) {
        CLEANUP(buffer_release) Buffer line = { 0 };
        for (int margin = 0;; margin = indent) {
                size_t length = strcspn(text, "\n");
                buffer_clear(&line);
                buffer_append_printable(&line, text, length);
                (void) fprintf(stream, "%*s%s\n", margin, "", buffer_data(&line));
                text += length + (text[length] == '\n');
                if (*text == '\0')
                        return;
        }
}

int report_failure(const char *format, ...) {
        CLEANUP(buffer_release) Buffer message = { 0 };
        va_list arguments;
        va_start(arguments, format);
        buffer_append_text(&message, "lull: ");
        buffer_vprintf(&message, format, arguments);
        va_end(arguments);
        print_lines(stderr, 0, buffer_error(&message) < 0 ? "lull: out of memory" : buffer_data(&message));
        return EXIT_FAILURE;
}

void report_warning(const char *format, ...) {
        CLEANUP(buffer_release) Buffer message = { 0 };
        va_list arguments;
        va_start(arguments, format);
        buffer_vprintf(&message, format, arguments);
        va_end(arguments);
        (void) fprintf(stderr, "lull: %swarning:%s ", style(stderr, STYLE_YELLOW),
                       style(stderr, STYLE_PLAIN));
        print_lines(stderr, 2, buffer_data(&message));
}

int print_buffer(const Buffer *buffer) {
        if (buffer_error(buffer) < 0)
                return report_failure("out of memory");
        (void) fwrite(buffer_data(buffer), 1, buffer_size(buffer), stdout);
        return EXIT_SUCCESS;
}

ValueText describe_span(Usec span) {
        /* Each step keeps the two largest units of the spans up to the next. */
        static const Usec steps[] = { MSEC, SECOND, 60 * SECOND, 3600 * SECOND };
        static const Usec limits[] = { SECOND, 3600 * SECOND, 86400 * SECOND, FOREVER };
        for (size_t i = 0; i < ELEMENTS(steps); i++)
                if (span < limits[i])
                        return format_span(MAX(span - span % steps[i], MSEC));
        return format_span(span);
}

ValueText describe_size(uint64_t size) {
        const char *unit = "KMGT";
        double amount = (double) size / (double) KIB;
        for (; amount >= (double) KIB && unit[1]; unit++)
                amount /= (double) KIB;
        ValueText out;
        (void) snprintf(out.text, sizeof(out.text), "%.1f%c", amount, *unit);
        return out;
}
