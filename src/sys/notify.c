/* sd_notify(), with the memory and the descriptor that it needs held in reserve. */
#include "sys/notify.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <systemd/sd-daemon.h>

enum {
        MESSAGE_MAX = 1024, /* systemd drops a whole message that is above 4 KiB */
};

static int spare = -1;

void notify_open(void) {
        if (spare < 0 && getenv("NOTIFY_SOCKET"))
                spare = eventfd(0, EFD_CLOEXEC);
}

void notify_close(void) {
        closep(&spare);
}

int notify_with_fds(const char *message, const int *fds, size_t count) {
        notify_close();
        int r = sd_pid_notify_with_fds(0, 0, message, fds, (unsigned) count);
        notify_open();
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
