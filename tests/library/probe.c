/* The probe's set-up and hooks. Limits come from the environment, and a file fail-STAGE fails that hook. */
#include "probe.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void note(const char *format, ...) {
        char line[256];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(line, sizeof(line), format, arguments);
        va_end(arguments);
        fprintf(stderr, "note: %s\n", line);
}

const char *outcome(int result) {
        return result >= 0 ? "OK" : strerrorname_np(-result);
}

int respond_outcome(lull_request *request, int result) {
        return lull_respondf(request, 200, "text/plain", "%s", outcome(result));
}

long number(lull_request *request, const char *name) {
        const char *text = lull_request_query(request, name);
        return text ? strtol(text, NULL, 10) : 0;
}

int write_block(lull_request *request, long index) {
        char block[1024 + 1];
        int size = snprintf(block, sizeof(block), "%1023ld\n", index);
        return lull_stream_write(request, block, (size_t) size);
}

static int on_stage(lull_server *server, const char **reason, void *userdata) {
        char flag[32];
        snprintf(flag, sizeof(flag), "fail-%s", (const char *) userdata);
        note("%s", (const char *) userdata);
        if (access(flag, F_OK) < 0)
                return 0;
        *reason = "the probe was told to fail";
        return -EIO;
}

static void must(int result) {
        if (result < 0) {
                note("set-up failed: %s", outcome(result));
                exit(EXIT_FAILURE);
        }
}

static void add_probes(lull_server *server, const Probe *probes) {
        for (char pattern[64]; probes->name; probes++) {
                snprintf(pattern, sizeof(pattern), "/loop/%s", probes->name);
                must(lull_server_route(server, NULL, pattern, probes->handler, server));
                snprintf(pattern, sizeof(pattern), "/worker/%s", probes->name);
                must(lull_server_route_blocking(server, NULL, pattern, probes->handler, server));
        }
}

static void take_limit(lull_server *server, lull_limit limit, const char *variable) {
        const char *text = getenv(variable);
        if (text)
                must(lull_server_set_limit(server, limit, strtoull(text, NULL, 10)));
}

int main(int argc, char **argv) {
        lull_server *server = NULL;
        must(lull_server_new(&server));
        add_probes(server, probes_now);
        add_probes(server, probes_later);
        take_limit(server, LULL_LIMIT_WORKERS, "WORKERS");
        take_limit(server, LULL_LIMIT_QUEUE, "QUEUE");
        take_limit(server, LULL_LIMIT_RESPONSE_MSEC, "RESPONSE_MSEC");
        must(lull_server_set_hook(server, LULL_STAGE_START, on_stage, "start"));
        must(lull_server_set_hook(server, LULL_STAGE_RELOAD, on_stage, "reload"));
        must(lull_server_set_hook(server, LULL_STAGE_DRAIN, on_stage, "drain"));
        must(lull_server_set_hook(server, LULL_STAGE_STOP, on_stage, "stop"));

        helper_start();
        int status = lull_server_main(server, argc, argv);
        note("late hold %s", outcome(lull_server_hold(server)));
        helper_stop();
        lull_server_free(server);
        return status;
}
