/* Runs php-fpm on an instance's listener. */
#include "apps/php-fpm.h"

#include <signal.h>

#include "base/value.h"

/* php-fpm looks an inherited listener up by the address in its config, and unlinks that address when it ends.
 * So it is given one that cannot exist. */
#define LISTENER_NAME "/dev/null/listener"

enum {
        WORKERS_MAX = 1024,
};

static void write_pool(const AppConfig *config, const Strings *environment, Buffer *text) {
        const char *limit = environment_get(environment, "PHP_FCGI_MAX_REQUESTS");
        uint64_t requests = 0;
        if (limit)
                (void) parse_number(limit, &requests);

        /* lull enforces the time for a stop, and decides which files are scripts. Beyond the workers that
         * have a request, as many again may be working on after fastcgi_finish_request(). */
        buffer_printf(text,
                      "[global]\n"
                      "error_log = /dev/null\n"
                      "log_level = warning\n"
                      "process_control_timeout = 7d\n"
                      "[lull]\n"
                      "listen = " LISTENER_NAME "\n"
                      "pm = ondemand\n"
                      "pm.max_children = %u\n"
                      "pm.process_idle_timeout = 10s\n"
                      "pm.max_requests = %u\n"
                      "clear_env = no\n"
                      "catch_workers_output = yes\n"
                      "decorate_workers_output = no\n"
                      "security.limit_extensions =\n",
                      2 * MIN(config->concurrency, WORKERS_MAX), (unsigned) MIN(requests, INT32_MAX));
}

int php_fpm_prepare(Launch *launch, const AppConfig *config, Endpoint *endpoint, Error *error) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        write_pool(config, &launch->environment, &text);
        if (buffer_error(&text) < 0)
                return error_set(error, -ENOMEM, "%m");
        int r = endpoint_store_config(endpoint, &text, error);
        if (r < 0)
                return r;

        const char *flags[] = { "--nodaemonize", "--force-stderr", "--allow-to-run-as-root", "--fpm-config",
                                endpoint->config_file.local.sun_path };
        r = environment_set(&launch->environment, "FPM_SOCKETS", LISTENER_NAME "=3");
        for (size_t i = 0; i < ELEMENTS(flags) && r >= 0; i++)
                r = strings_add(&launch->command, flags[i]);
        if (r < 0)
                return error_set(error, r, "%m");
        launch->plan.command = launch->command.items;
        launch->plan.input = -1;
        launch->plan.listener = endpoint->listener;
        launch->plan.quit_signal = SIGQUIT;
        return 0;
}

void php_fpm_ask_for_worker(const Endpoint *endpoint) {
        CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (fd >= 0)
                (void) connect(fd, &endpoint->address.any, endpoint->address.length);
}
