/* Only the master learns why a worker ended, so a loop has to be inferred. To be wrong would kill an app that
 * is merely slow, so two signs must agree: copies of the master keep vanishing, and the output keeps
 * repeating a complaint. A script that polls for its database shows the second alone, and a parallel build
 * the first. */
#include "apps/crash-loop.h"

#include <ctype.h>
#include <stdio.h>

#include "base/filesystem.h"

enum {
        ROUNDS_MIN = 4,
        REPEATS_MIN = 3,
        LINE_PART_MAX = 256,
};

static bool is_shell(const char *name) {
        static const char *const shells[] = { "sh", "ash", "bash", "dash", "ksh", "zsh" };
        for (size_t i = 0; i < ELEMENTS(shells); i++)
                if (streq(name, shells[i]))
                        return true;
        return false;
}

/* A script goes by its own name, so it is the program behind the name that tells a shell. */
static bool runs_shell(pid_t pid) {
        char link[64];
        char program[LINE_PART_MAX] = "";
        (void) snprintf(link, sizeof(link), "/proc/%d/exe", pid);
        return readlink(link, program, sizeof(program) - 1) > 0 && is_shell(filename_base(program));
}

static void note_worker(const ProcessStat *process, const ProcessStat *parent, void *userdata) {
        CrashLoop *found = userdata;
        if (parent && (process->is_copy || streq(process->name, parent->name)) && !runs_shell(parent->pid) &&
            found->n_workers < CRASH_LOOP_WORKERS_MAX)
                found->workers[found->n_workers++] = process->pid;
}

static bool has_worker(const CrashLoop *loop, pid_t pid) {
        for (size_t i = 0; i < loop->n_workers; i++)
                if (loop->workers[i] == pid)
                        return true;
        return false;
}

static bool speaks_of_trouble(const char *line) {
        static const char *const words[] = { "error",  "exception", "traceback", "fatal",  "panic",
                                             "fail",   "cannot",    "died",      "killed", "exit",
                                             "signal", "crash",     "broken",    "booting" };
        char part[LINE_PART_MAX];
        (void) snprintf(part, sizeof(part), "%.*s", (int) strcspn(line, "\n"), line);
        for (size_t i = 0; i < ELEMENTS(words); i++)
                if (strcasestr(part, words[i]))
                        return true;
        return false;
}

static bool lines_are_alike(const char *a, const char *b) {
        for (;; a++, b++) {
                while (isdigit((unsigned char) *a))
                        a++;
                while (isdigit((unsigned char) *b))
                        b++;
                if (*a != *b || *a == '\n' || *a == '\0')
                        return *a == *b;
        }
}

static const char *next_line(const char *line) {
        const char *end = strchrnul(line, '\n');
        return *end ? end + 1 : end;
}

bool output_repeats_trouble(const char *lines) {
        for (const char *line = lines; *line; line = next_line(line)) {
                unsigned count = 0;
                for (const char *other = speaks_of_trouble(line) ? line : ""; *other;
                     other = next_line(other))
                        if (lines_are_alike(line, other) && ++count == REPEATS_MIN)
                                return true;
        }
        return false;
}

bool crash_loop_detect(CrashLoop *loop, const Process *process, const Buffer *output) {
        CrashLoop now = { .rounds = loop->rounds };
        process_walk(process, note_worker, &now);
        bool one_is_missing = false;
        for (size_t i = 0; i < loop->n_workers; i++)
                one_is_missing |= !has_worker(&now, loop->workers[i]);
        now.rounds += one_is_missing;
        *loop = now;
        return one_is_missing && loop->rounds >= ROUNDS_MIN && output_repeats_trouble(buffer_data(output));
}
