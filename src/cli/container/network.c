/* Makes the network of a service with --image: a loopback that lull and the containers share with nobody. A
 * mount keeps it while the service sleeps, which takes no process. */
#include <fcntl.h>
#include <linux/magic.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "cli/container/container.h"
#include "cli/service/release-store.h"

static const struct {
        const char *path, *value;
} tunables[] = {
        /* The container's root has no say in this network, and yet binds port 80. */
        { "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0" },
        { "/proc/sys/net/ipv4/ping_group_range", "0 2147483647" },
        /* An image expects a fresh network, so its server may lack SO_REUSEADDR. */
        { "/proc/sys/net/ipv4/tcp_max_tw_buckets", "0" },
};

static int raise_loopback(Error *error) {
        struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK };
        CLEANUP(closep) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0)
                return error_set(error, negative_errno(), "cannot bring the loopback interface up: %m");
        return 0;
}

static int tune(Error *error) {
        for (size_t i = 0; i < ELEMENTS(tunables); i++) {
                CLEANUP(closep) int fd = open(tunables[i].path, O_WRONLY | O_CLOEXEC);
                if (fd < 0 || write(fd, tunables[i].value, strlen(tunables[i].value)) < 0)
                        return error_set(error, negative_errno(), "cannot write %s: %m", tunables[i].path);
        }
        return 0;
}

int container_network_make(const char *service, Error *error) {
        CLEANUP(pool_release) Pool pool = { 0 };
        const char *path = image_network_path(&pool, service);
        struct statfs present;
        if (statfs(path, &present) == 0 && present.f_type == NSFS_MAGIC)
                return 0;

        int r = folder_make(pool_parent(&pool, path), error);
        if (r < 0)
                return r;
        if (unshare(CLONE_NEWNET) < 0)
                return error_set(error, negative_errno(), "cannot make a network namespace: %m");
        r = raise_loopback(error);
        if (r >= 0)
                r = tune(error);
        if (r < 0)
                return r;

        CLEANUP(closep) int file = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, S_IRUSR);
        if (file < 0 || mount("/proc/self/ns/net", path, NULL, MS_BIND, NULL) < 0)
                return error_set(error, negative_errno(), "cannot keep the network namespace at %s: %m",
                                 path);
        return 0;
}
