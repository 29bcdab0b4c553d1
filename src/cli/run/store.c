/* The part of sd_notify(3) that keeps descriptors across a restart. */
#include "cli/run/store.h"

#include <limits.h>
#include <stdio.h>

#define FDS_PER_MESSAGE_MAX 253 /* the kernel's limit */

/* More than a server can have queued, yet a stranger's flood cannot hold the loop. */
#define MESSAGES_PER_TURN_MAX 1024

typedef struct Notification {
        char text[PIPE_BUF + 1];
        pid_t sender;
        int fds[FDS_PER_MESSAGE_MAX];
        size_t n_fds;
} Notification;

int store_open(Store *store) {
        const int on = 1;
        Address address = { .any.sa_family = AF_UNIX, .length = sizeof(address.storage) };

        /* Bound without a name, it gets an abstract one from the kernel, so there is no file to clean up. */
        store->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (store->fd < 0 || setsockopt(store->fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) < 0 ||
            bind(store->fd, &address.any, sizeof(sa_family_t)) < 0 ||
            getsockname(store->fd, &address.any, &address.length) < 0)
                return negative_errno();
        store->address = address_format(&address);
        return 0;
}

void store_close(Store *store) {
        store_remove(store, NULL);
        closep(&store->fd);
}

void store_remove(Store *store, const char *name) {
        size_t kept = 0;
        for (size_t i = 0; i < store->count; i++)
                if (!name || streq(store->entries[i].name, name))
                        close(store->entries[i].fd);
                else
                        store->entries[kept++] = store->entries[i];
        store->count = kept;
}

static bool notification_receive(int fd, Notification *notification) {
        union {
                struct cmsghdr alignment;
                char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(sizeof(notification->fds))];
        } control;
        struct iovec text = { notification->text, sizeof(notification->text) - 1 };
        struct msghdr message = {
                .msg_iov = &text, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof(control)
        };
        ssize_t n = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
        if (n < 0)
                return false;

        notification->text[n] = '\0';
        notification->sender = -1;
        notification->n_fds = 0;
        for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part; part = CMSG_NXTHDR(&message, part))
                if (part->cmsg_type == SCM_CREDENTIALS) {
                        struct ucred credentials;
                        memcpy(&credentials, CMSG_DATA(part), sizeof(credentials));
                        notification->sender = credentials.pid;
                } else if (part->cmsg_type == SCM_RIGHTS) {
                        notification->n_fds = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);
                        memcpy(notification->fds, CMSG_DATA(part), notification->n_fds * sizeof(int));
                }
        return true;
}

static void store_obey(Store *store, Notification *notification) {
        const char *name = "stored";
        bool adds = false;
        bool removes = false;
        for (char *rest = notification->text; rest;) {
                const char *line = strsep(&rest, "\n");
                adds |= streq(line, "FDSTORE=1");
                removes |= streq(line, "FDSTOREREMOVE=1");
                if (after_prefix(line, "FDNAME="))
                        name = line + strlen("FDNAME=");
        }

        if (removes)
                store_remove(store, name);
        for (size_t i = 0; adds && i < notification->n_fds && store->count < STORE_MAX; i++) {
                StoreEntry *entry = &store->entries[store->count++];
                entry->fd = take_fd(&notification->fds[i]);
                (void) snprintf(entry->name, sizeof(entry->name), "%.*s", (int) sizeof(entry->name) - 1,
                                name);
        }
}

void store_receive(Store *store, pid_t server) {
        Notification notification;
        for (int i = 0; i < MESSAGES_PER_TURN_MAX && notification_receive(store->fd, &notification); i++) {
                if (server > 0 && notification.sender == server)
                        store_obey(store, &notification);
                for (size_t j = 0; j < notification.n_fds; j++)
                        closep(&notification.fds[j]);
        }
}
