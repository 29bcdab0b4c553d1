/* Handlers that are done with their request when they return. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probe.h"

/* Answers with one part of the request, or with 204 for NULL. */
static int show(lull_request *request, void *userdata) {
        const char *part = lull_request_param(request, "part");
        const char *name = lull_request_param(request, "*");
        const char *const parts[][2] = {
                { "method", lull_request_method(request) },
                { "path", lull_request_path(request) },
                { "param", lull_request_param(request, name) },
                { "rest", name },
                { "query", lull_request_query(request, *name ? name : NULL) },
                { "form", lull_request_form(request, name) },
                { "header", lull_request_header(request, name) },
                { "address", lull_request_address(request) },
        };
        for (size_t i = 0; i < sizeof(parts) / sizeof(parts[0]); i++)
                if (strcmp(parts[i][0], part) == 0 && parts[i][1])
                        return lull_respondf(request, 200, "text/plain", "%s", parts[i][1]);
        return lull_respond(request, 204, NULL, NULL, 0);
}

static int echo(lull_request *request, void *userdata) {
        size_t size = 0;
        const char *body = lull_request_body(request, &size);
        note("echo %zu", size);
        return body[size] == '\0' ? lull_respond(request, 200, "application/x-echo", body, size) : -EILSEQ;
}

static int peer(lull_request *request, void *userdata) {
        uid_t uid = 0;
        gid_t gid = 0;
        pid_t pid = 0;
        int r = lull_request_peer(request, &uid, &gid, &pid);
        return r < 0 ? respond_outcome(request, r)
                     : lull_respondf(request, 200, NULL, "%u %u %d", uid, gid, pid);
}

/* Answers with what the kernel says of the pidfd. */
static int pidfd(lull_request *request, void *userdata) {
        int fd = lull_request_peer_pidfd(request);
        if (fd < 0)
                return respond_outcome(request, fd);
        char text[1024];
        snprintf(text, sizeof(text), "/proc/self/fdinfo/%d", fd);
        int information = open(text, O_RDONLY | O_CLOEXEC);
        ssize_t size = information < 0 ? -1 : read(information, text, sizeof(text));
        close(information);
        close(fd);
        return size < 0 ? -EIO : lull_respond(request, 200, NULL, text, (size_t) size);
}

static int header(lull_request *request, void *userdata) {
        int r = 0;
        for (long i = 0; i <= number(request, "again"); i++)
                r = lull_add_header(request, lull_request_query(request, "name"),
                                    lull_request_query(request, "value"));
        return respond_outcome(request, r);
}

static int status(lull_request *request, void *userdata) {
        int r = lull_respond(request, (int) number(request, "code"), lull_request_query(request, "type"),
                             "body", 4);
        return r < 0 ? respond_outcome(request, r) : 0;
}

static int file(lull_request *request, void *userdata) {
        int mode = number(request, "write") ? O_WRONLY : O_RDONLY;
        int fd = open(lull_request_query(request, "name"), mode | O_NONBLOCK | O_CLOEXEC);
        (void) lseek(fd, number(request, "offset"), SEEK_SET);
        int r = lull_respond_fd(request, 200, "application/x-file", fd);
        return r < 0 ? respond_outcome(request, r) : 0;
}

/* Streams blocks, then returns an error if it is asked to. */
static int blocks(lull_request *request, void *userdata) {
        int r = lull_respond_stream(request, 200, "text/plain");
        long written = 0;
        while (r >= 0 && written < number(request, "count") && (r = write_block(request, written)) >= 0)
                written++;
        note("wrote %ld %s", written, outcome(r));
        return r < 0 ? r : -(int) number(request, "errno");
}

static int child(lull_request *request, void *userdata) {
        pid_t pid = 0;
        int state = 0;
        int r = -posix_spawnp(&pid, "sh", NULL, NULL, (char *[]){ "sh", "-c", "exit 7", NULL }, environ);
        siginfo_t ended;
        if (r < 0 || waitid(P_PID, (id_t) pid, &ended, WEXITED | WNOWAIT) < 0)
                return -ECHILD;
        /* Time for a server that reaps every child to take this one. */
        usleep(50 * 1000);
        if (waitpid(pid, &state, 0) < 0)
                return -errno;
        return lull_respondf(request, 200, NULL, "%d", WEXITSTATUS(state));
}

static int silent(lull_request *request, void *userdata) {
        lull_add_header(request, "Set-Cookie", "half=done");
        return -(int) number(request, "errno");
}

static int twice(lull_request *request, void *userdata) {
        int early_write = lull_stream_write(request, "x", 1);
        int early_finish = lull_request_finish(request, 0);
        int no_body = lull_respond(request, 200, NULL, NULL, 1);
        note("before %s %s %s", outcome(early_write), outcome(early_finish), outcome(no_body));

        lull_respond(request, 200, NULL, "first", 5);
        note("after %s %s %s %s %s %s", outcome(lull_respond(request, 200, NULL, "second", 6)),
             outcome(lull_respondf(request, 200, NULL, "third")),
             outcome(lull_respond_stream(request, 200, NULL)),
             outcome(lull_respond_fd(request, 200, NULL, open("stderr.log", O_RDONLY | O_CLOEXEC))),
             outcome(lull_stream_write(request, "x", 1)), outcome(lull_add_header(request, "Late", "yes")));
        return -(int) number(request, "errno");
}

static int free_server(lull_request *request, void *server) {
        lull_server_free(server);
        return respond_outcome(request, 0);
}

const Probe probes_now[] = {
        { "show/{part}/*", show },
        { "echo", echo },
        { "peer", peer },
        { "pidfd", pidfd },
        { "header", header },
        { "status", status },
        { "file", file },
        { "blocks", blocks },
        { "child", child },
        { "silent", silent },
        { "twice", twice },
        { "free", free_server },
        { NULL, NULL },
};
