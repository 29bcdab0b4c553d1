/* sd_notify(), with the memory and the descriptor that it needs held in reserve. */
#include "sys/notify.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <systemd/sd-daemon.h>

#include "sys/loop.h"

enum {
        MESSAGE_MAX = 1024, /* systemd drops a whole message that is above 4 KiB */
};

static int spare = -1;

static void reserve_descriptor(void) {
        if (spare < 0 && getenv("NOTIFY_SOCKET"))
                spare = eventfd(0, EFD_CLOEXEC);
}

static void feed_watchdog(Timer *timer) {
        Usec limit = 0;
        if (sd_watchdog_enabled(0, &limit) <= 0)
                return;
        (void) notify("WATCHDOG=1");
        timer_start(timer, limit / 2);
}

static Timer watchdog = { .expired = feed_watchdog };

void notify_open(void) {
        reserve_descriptor();
        feed_watchdog(&watchdog);
}

void notify_close(void) {
        timer_stop(&watchdog);
        closep(&spare);
}

int notify_with_fds(const char *message, const int *fds, size_t count) {
        closep(&spare);
        int r = sd_pid_notify_with_fds(0, 0, message, fds, (unsigned) count);
        reserve_descriptor();
        return r;
}

int notify(const char *format, ...) {
        char message[MESSAGE_MAX];
        va_list arguments;
        va_start(arguments, format);
        (void) vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);
        return notify_with_fds(message, NULL, 0);
}
