/* Keeps a message ready for a signal handler. */
#include "cli/backup/farewell.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "cli/common/tool.h"

static const int endings[] = { SIGHUP, SIGINT, SIGTERM };

static struct {
        pid_t speaker; /* a forked child has the handler too */
        char text[KIB];
} farewell;

static void say_farewell(int number) {
        if (getpid() == farewell.speaker)
                (void) !write(STDERR_FILENO, farewell.text, strlen(farewell.text));
        (void) signal(number, SIG_DFL);
        (void) raise(number);
}

void farewell_set(const char *format, ...) {
        char words[sizeof(farewell.text) / 2];
        va_list arguments;
        va_start(arguments, format);
        (void) vsnprintf(words, sizeof(words), format, arguments);
        va_end(arguments);

        struct sigaction action = { .sa_handler = say_farewell };
        sigset_t before;
        sigfillset(&action.sa_mask);
        (void) sigprocmask(SIG_BLOCK, &action.sa_mask, &before);
        farewell.speaker = getpid();

        /* On a terminal, the line has the progress and a ^C. */
        (void) snprintf(farewell.text, sizeof(farewell.text), "%slull: interrupted. %s\n",
                        isatty(STDERR_FILENO) ? "\n" : "", words);
        for (size_t i = 0; i < ELEMENTS(endings); i++)
                if (!signal_is_ignored(endings[i]))
                        (void) sigaction(endings[i], &action, NULL);
        (void) sigprocmask(SIG_SETMASK, &before, NULL);
}
