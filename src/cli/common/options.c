/* Reads a verb's flags. */
#include "cli/common/options.h"

#include "base/suggest.h"
#include "cli/common/terminal.h"

enum {
        LETTERS_MAX = 64,
};

int usage_error(const char *verb, const char *format, ...) {
        char message[ERROR_TEXT_MAX];
        va_list arguments;
        va_start(arguments, format);
        (void) vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);
        report_failure("%s\nTry `lull %s%s--help`.", message, verb ? verb : "", verb ? " " : "");
        return EXIT_USAGE;
}

static void report_unknown(const char *verb, const char *flag, const struct option *options) {
        char name[LETTERS_MAX];
        flag += strspn(flag, "-");
        (void) snprintf(name, sizeof(name), "%.*s", (int) strcspn(flag, "="), flag);

        Suggestion suggestion = { .typed = name };
        for (; options->name; options++)
                suggestion_offer(&suggestion, options->name);
        if (!suggestion.best)
                usage_error(verb, "unknown flag --%s", name);
        else if (streq(suggestion.best, name))
                usage_error(verb, "--%s takes no value", name);
        else
                usage_error(verb, "unknown flag --%s; did you mean --%s?", name, suggestion.best);
}

int option_next(int argc, char **argv, const struct option *options, const char *help) {
        char letters[LETTERS_MAX] = ":";
        size_t length = 1;
        for (const struct option *option = options; option->name && length + 2 < sizeof(letters); option++) {
                if (option->val >= OPTION_LONG_ONLY)
                        continue;
                letters[length++] = (char) option->val;
                if (option->has_arg == required_argument)
                        letters[length++] = ':';
        }

        int option = getopt_long(argc, argv, letters, options, NULL);
        if (option == 'h' && help) {
                if (fputs(help, stdout) < 0 || fflush(stdout) != 0)
                        exit(report_failure("cannot write to standard output"));
                exit(EXIT_SUCCESS);
        }
        if (option == ':')
                usage_error(argv[0], "%s needs a value", argv[optind - 1]);
        else if (option != '?')
                return option;
        else if (optopt == 0 || optopt >= OPTION_LONG_ONLY || strchr(letters + 1, optopt))
                report_unknown(argv[0], argv[optind - 1], options);
        else
                usage_error(argv[0], "unknown flag -%c", optopt);
        return OPTION_WRONG;
}
