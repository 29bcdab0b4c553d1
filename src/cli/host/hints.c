/* Matches the wording of errno, as the C library and the common runtimes print it. */
#include "cli/host/hints.h"

#include <ctype.h>

#include "base/filesystem.h"
#include "cli/host/sandbox.h"

#define PATH_ENDS " \t\n'\"`:,;()[]<>"

enum {
        OUTPUT_KEPT = 1500,
        FIRST_LINE_KEPT = 200,
};

static const char *const no_ip_socket[] = { "address family not supported", "EAFNOSUPPORT", "protocol family",
                                            NULL };
static const char *const read_only[] = { "read-only file system", "EROFS", NULL };
static const char *const no_database[] = { "unable to open database file", "readonly database", NULL };
static const char *const denied[] = { "permission denied", "EACCES", "AccessDenied", NULL };
static const char *const missing[] = { "no such file or directory", "ENOENT", NULL };
static const char *const not_permitted[] = { "operation not permitted", "EPERM", NULL };
static const char *const cgi_reply[] = { "content-type:", "</html>", NULL };
static const char *const killed[] = { "SIGKILL", "signal 9", "OOM killer", NULL };
static const char *const port_taken[] = { "address already in use", "EADDRINUSE", NULL };
static const char *const unreachable[] = {
        "connection refused",
        "ECONNREFUSED",
        "network is unreachable",
        "ENETUNREACH",
        "name resolution",
        "EAI_AGAIN",
        "service not known",
        "ENOTFOUND",
        "UnknownHost",
        "no such host",
        "could not resolve",
        "could not translate",
        NULL,
};

/* Filtered calls that ordinary programs make, by a word that their errors use. */
static const struct {
        const char *word, *call;
} filtered_calls[] = {
        { "setaffinity", "sched_setaffinity" },
        { "setpriority", "setpriority" },
        { "os.nice", "setpriority" },
        { "niceness", "setpriority" },
        { "sched_setparam", "sched_setparam" },
        { "ioprio", "ioprio_set" },
        { "mbind", "mbind" },
        { "set_mempolicy", "set_mempolicy" },
        { "setrlimit", "setrlimit" },
        { "ptrace", "ptrace" },
        { "io_uring", "@aio" },
};

/* A name such as ENOTFOUND counts only as it is written, or it would be found in ModuleNotFoundError. */
static const char *find_phrase(const char *text, const char *phrase) {
        return isupper((unsigned char) phrase[0]) ? strstr(text, phrase) : strcasestr(text, phrase);
}

/* The last line that has one of the phrases, or NULL. */
static const char *find_line(Pool *pool, const char *output, const char *const *phrases) {
        const char *last = NULL;
        for (; *phrases; phrases++)
                for (const char *at = output; (at = find_phrase(at, *phrases)); at++)
                        last = last && last > at ? last : at;
        if (!last)
                return NULL;
        while (last > output && last[-1] != '\n')
                last--;
        return pool_printf(pool, "%.*s", (int) strcspn(last, "\n"), last);
}

static bool says(const char *output, const char *const *phrases) {
        while (*phrases && !find_phrase(output, *phrases))
                phrases++;
        return *phrases != NULL;
}

bool says_file_is_refused(const char *output) {
        return says(output, read_only) || says(output, denied);
}

bool says_no_ip_socket(const char *output) {
        return says(output, no_ip_socket);
}

/* SocketBindDeny= gives the same error as a filtered call. */
bool says_port_is_banned(const char *output) {
        return says(output, not_permitted) && says(output, (const char *[]){ "bind", "listen", NULL });
}

bool says_port_is_taken(const char *output) {
        return says(output, port_taken);
}

/* A name in quotes is the file that was meant. Without one, the last path is: a script's own comes first. */
static const char *find_path(Pool *pool, const HintContext *context, const char *line) {
        const char *path = NULL;
        const char *close = strrchr(line, '\''),
                   *open = close ? memrchr(line, '\'', (size_t) (close - line)) : NULL;
        if (open && close > open + 1)
                path = pool_printf(pool, "%.*s", (int) (close - open - 1), open + 1);
        for (const char *word = line; !open && *word; word += MAX(strcspn(word, PATH_ENDS), 1)) {
                size_t length = strcspn(word, PATH_ENDS);
                if (memchr(word, '/', length) && !after_prefix(word, "//") &&
                    !(path && strstr(line, " on line ")))
                        path = pool_printf(pool, "%.*s", (int) length, word);
        }
        if (!path || (path[0] != '/' && !context->folder))
                return NULL;
        return pool_adopt(pool, filename_absolute(context->folder, path));
}

static const char *nearest_folder(Pool *pool, const char *path) {
        while (folder_check(path) < 0 && !streq(path, "/"))
                path = pool_parent(pool, path);
        return path;
}

const char *output_names_read_only(Pool *pool, const HintContext *context, const char *output) {
        const char *line = find_line(pool, output, read_only);
        return line ? find_path(pool, context, line) : NULL;
}

const char *output_names_denied(Pool *pool, const HintContext *context, const char *output) {
        const char *line = find_line(pool, output, denied);
        return line ? find_path(pool, context, line) : NULL;
}

const char *folder_to_make_writable(Pool *pool, const char *path) {
        const char *folder = nearest_folder(pool, path);

        /* An app that could not make a folder of its own in /var/lib has no need of all that is there. */
        bool is_shared = streq(pool_parent(pool, folder), "/") || streq(pool_parent(pool, folder), "/var");
        if (is_shared && !streq(path, folder))
                folder = pool_printf(pool, "%.*s",
                                     (int) (strlen(folder) + 1 + strcspn(path + strlen(folder) + 1, "/")),
                                     path);
        return folder;
}

static const char *hint_at_writing(Pool *pool, const HintContext *context, const char *path) {
        const char *word = path ? pool_shell_word(pool, folder_to_make_writable(pool, path)) : "DIR";
        return pool_printf(
                pool,
                "The sandbox lets the app write only to $STATE_DIRECTORY. Point it there, or add --writable %s,\n"
                "a folder that must exist and be the account's: chown -R %s: %s",
                word, context->account, word);
}

static const char *hint_at_files(Pool *pool, const HintContext *context, const char *output) {
        const char *line = find_line(pool, output, read_only);
        if (line)
                return hint_at_writing(pool, context, find_path(pool, context, line));
        if (says(output, no_database))
                return hint_at_writing(pool, context, NULL);

        const char *path = output_names_denied(pool, context, output);
        if (path) {
                const char *closed = access(path, F_OK) == 0 ? path : nearest_folder(pool, path);
                return pool_printf(
                        pool,
                        "The app runs as %s, and %s is %s. Give it to that account,\n"
                        "with --writable if the app changes it; add --readable if it is open to www-data; or run the app as\n"
                        "its owner with --account.",
                        context->account, closed, describe_permissions(pool, closed));
        }

        line = find_line(pool, output, missing);
        path = line ? find_path(pool, context, line) : NULL;
        if (!path || access(path, F_OK) < 0)
                return NULL;
        Sandbox sandbox = { .hides_homes = true, .hides_tmp = true };
        Obstacle obstacle = sandbox_find_obstacle(pool, &sandbox, path, F_OK);
        if (obstacle.kind != OBSTACLE_HOME && obstacle.kind != OBSTACLE_TMP)
                return NULL;
        return pool_printf(pool, "The file exists, but %s. Move it to /srv%s.", obstacle.text,
                           obstacle.kind == OBSTACLE_HOME ? ", or run the app as its owner with --account"
                                                          : "");
}

static const char *hint_at_call(Pool *pool, const char *output) {
        for (size_t i = 0; i < ELEMENTS(filtered_calls); i++)
                if (strcasestr(output, filtered_calls[i].word))
                        return pool_printf(pool, "The sandbox filters that system call. Add --allow-call %s.",
                                           filtered_calls[i].call);
        return "The sandbox may have refused a system call. Add --allow-call with its name; --allow-call @resources\n"
               "covers priorities and limits. The app has no privileges, whatever it may call.";
}

static const char *hint_at_container(const HintContext *context, const char *output) {
        if (strstr(output, "image not known"))
                return "The image has been removed from Podman. `lull deploy --image` fetches it again.";
        if (context->has_memory_limit && strstr(output, "exited with status 137"))
                return "The container has a memory limit, and was killed. Raise --memory-max.";
        if (!context->has_network && says(output, unreachable))
                return "The container has a network of its own, without the host's ports and names. Add --network outbound.";
        return NULL;
}

const char *sandbox_hint(Pool *pool, const HintContext *context, const char *output) {
        if (context->is_container)
                return hint_at_container(context, output);
        if (strstr(output, "exited with status 0") && says(output, cgi_reply))
                return "The program has printed a page and ended, as a CGI program does. Give it with --cgi in place of --.";
        if (context->has_memory_limit && says(output, killed))
                return "The service has a memory limit, and a process of it was killed. Raise --memory-max.";
        if (!context->has_ip_sockets && says_no_ip_socket(output))
                return "The service's sandbox allows no IP socket. To call out, the app needs --network outbound. To listen, it\n"
                       "needs --app-listen port if it takes a number from $PORT, or --port with the one that it always binds.";

        const char *hint = context->account ? hint_at_files(pool, context, output) : NULL;
        if (hint)
                return hint;
        if (!context->has_network && says(output, unreachable))
                return "The service has a network of its own, without the host's ports and names. Add --network outbound,\n"
                       "or use a Unix socket.";
        if (context->has_network && says(output, port_taken))
                return "Another program has that port on the host. Give the app another, or a network of its own with\n"
                       "--network none.";
        if (context->has_network && says_port_is_banned(output))
                return "The service may call out, but not open a port. The app needs --app-listen port if it takes a number\n"
                       "from $PORT, or --port with the one that it always binds.";
        return says(output, not_permitted) ? hint_at_call(pool, output) : NULL;
}

const char *text_keep_end(Pool *pool, const char *text) {
        size_t length = strlen(text);
        if (length <= FIRST_LINE_KEPT + OUTPUT_KEPT)
                return text;
        const char *end = text + length - OUTPUT_KEPT, *line = strchr(end, '\n');
        return pool_printf(pool, "%.*s\n[...]\n%s", (int) MIN(strcspn(text, "\n"), FIRST_LINE_KEPT), text,
                           line && line[1] ? line + 1 : end);
}
