/* Every process of the model's service: an app, a worker, a migration or a job.
 *
 * Usage: actor ROLE FILE, where FILE holds the name of its release folder.
 *
 * It tells the driver which release it comes from, and waits to hear whether it is to go on or to fail. That
 * lets the driver hold it while other steps happen. The connection stays open for as long as it lives. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
        LISTENER = 3,
        NAME_SIZE = 64,
        TEXT_SIZE = 4096,
};

/* "APP SECTION VARIABLES FOLDER FOLDER". One folder is the working one, and the other is the argument's. */
static char origin[TEXT_SIZE / 2];

static void fail(const char *reason) {
        (void) fprintf(stderr, "%s: %s\n", origin, reason);
        _exit(EXIT_FAILURE);
}

static const char *variable(const char *name) {
        const char *value = getenv(name);
        return value ? value : "none";
}

static void read_name(const char *path, char name[NAME_SIZE]) {
        FILE *file = fopen(path, "re");
        if (!file || !fgets(name, NAME_SIZE, file))
                (void) snprintf(name, NAME_SIZE, "none");
        if (file)
                (void) fclose(file);
}

static int report(const char *role, const char *step) {
        struct sockaddr_un address = { .sun_family = AF_UNIX };
        (void) snprintf(address.sun_path, sizeof(address.sun_path), "%s", variable("DRIVER"));
        int driver = socket(AF_UNIX, SOCK_SEQPACKET, 0);
        if (connect(driver, (struct sockaddr *) &address, sizeof(address)) < 0 ||
            dprintf(driver, "%s %s %s", role, step, origin) < 0)
                fail("the driver is gone");
        return driver;
}

static void await_permission(int driver) {
        char word = 0;
        if (read(driver, &word, 1) != 1 || word != 'y')
                fail("broken on purpose");
}

static bool read_head(int client, char head[TEXT_SIZE]) {
        size_t size = 0;
        do {
                ssize_t n = read(client, head + size, TEXT_SIZE - 1 - size);
                if (n <= 0)
                        return false;
                size += (size_t) n;
                head[size] = '\0';
        } while (!strstr(head, "\r\n\r\n"));
        return true;
}

static void answer(int client) {
        (void) dprintf(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n%s",
                       strlen(origin), origin);
}

/* A POST gets a process of its own, so that the driver can hold it. */
static void serve(void) {
        (void) signal(SIGCHLD, SIG_IGN);
        (void) signal(SIGPIPE, SIG_IGN);
        for (;;) {
                char head[TEXT_SIZE];
                char step[NAME_SIZE];
                int client = accept(LISTENER, NULL, NULL);
                if (client < 0)
                        fail("cannot accept");
                if (!read_head(client, head)) {
                        close(client);
                        continue;
                }

                if (sscanf(head, "POST /%*[a-z]/%63s", step) != 1) {
                        answer(client);
                } else if (fork() == 0) {
                        close(LISTENER);
                        await_permission(report("post", step));
                        answer(client);
                        _exit(EXIT_SUCCESS);
                }
                close(client);
                if (strstr(head, "/exit "))
                        return;
        }
}

int main(int argc, char **argv) {
        char working[NAME_SIZE];
        char named[NAME_SIZE];
        if (argc != 3)
                fail("usage: actor ROLE FILE");
        const char *role = argv[1];
        read_name("name", working);
        read_name(argv[2], named);
        (void) snprintf(origin, sizeof(origin), "%s %s %s %s %s", variable("APP"), variable("SECTION"),
                        variable("VARIABLES"), working, named);

        int driver = report(role, variable("STEP"));

        /* A busy driver must not make a worker seem to have started well. */
        if (strcmp(role, "worker") == 0 && strstr(working, ".worker"))
                fail("broken on purpose");
        await_permission(driver);
        if (strcmp(role, "app") == 0)
                serve();
        return EXIT_SUCCESS;
}
