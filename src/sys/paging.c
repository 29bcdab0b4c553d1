/* Asks /proc and /sys about swap and the memory controller. */
#include "sys/paging.h"

#include "base/filesystem.h"
#include "sys/cgroup.h"

#define SWAPS_MAX (64 * KIB)

#define ADD_SWAP                                                                                                                      \
        "Add a swap file: fallocate -l 1G /var/swapfile && chmod 600 /var/swapfile && mkswap /var/swapfile && swapon /var/swapfile\n" \
        "and keep it with this line in /etc/fstab: /var/swapfile none swap defaults 0 0\n"                                            \
        "Or add zram, which compresses in memory and writes to no disk: install systemd-zram-generator\n"                             \
        "(on Fedora, zram-generator-defaults), and reboot."

const PagingWords *paging_words(PagingObstacle obstacle) {
        static const PagingWords words[PAGING_OBSTACLES] = {
                [PAGING_CGROUP_V1] = { "cgroup v1", "the host uses cgroup v1",
                                       "Boot with systemd.unified_cgroup_hierarchy=1 on the kernel's command line." },
                [PAGING_NO_CONTROLLER] = { "no memory controller", "cgroup v2 has no memory controller here",
                                           "Boot with cgroup_enable=memory on the kernel's command line.\n"
                                           "A container gets the controller only from a host with cgroup v2." },
                [PAGING_OLD_KERNEL] = { "old kernel", "the kernel has no memory.reclaim",
                                        "Boot Linux 5.19 or later." },
                [PAGING_NO_SWAP] = { "no swap", "the host has no swap", ADD_SWAP },
                [PAGING_SWAP_FULL] = { "swap is full", "the host's swap is full", ADD_SWAP },
                [PAGING_NO_SWAPPINESS] = { "swappiness is 0",
                                           "vm.swappiness is 0, which keeps apps out of swap",
                                           "Run sysctl vm.swappiness=10, and keep that in /etc/sysctl.d." },
                [PAGING_NOT_DELEGATED] = { "no delegated cgroup", "lull has been given no cgroup to divide",
                                           "Look for a drop-in that overrides Delegate= or Environment= in the unit." },
                [PAGING_CGROUP_REFUSED] = { "cgroup not usable", "lull cannot use its cgroup",
                                            "With Slice=, add the service's folder in /sys/fs/cgroup to ReadWritePaths=." },
                [PAGING_STAYED] = { "memory stayed", "most of the app's memory stayed when it was paged out",
                                    "Look for MemorySwapMax= in the unit and its slice, and for an app that locks its memory." },
        };
        return &words[obstacle];
}

static PagingObstacle check_swap(uint64_t needed) {
        uint64_t kibibytes = 0;
        if (kernel_read_number("/proc", "meminfo", "SwapTotal:", &kibibytes) < 0 || kibibytes == 0)
                return PAGING_NO_SWAP;
        if (kernel_read_number("/proc", "meminfo", "SwapFree:", &kibibytes) < 0 || kibibytes * KIB < needed)
                return PAGING_SWAP_FULL;

        uint64_t swappiness = 0;
        if (kernel_read_number("/proc/sys/vm", "swappiness", "", &swappiness) >= 0 && swappiness == 0)
                return PAGING_NO_SWAPPINESS;
        return PAGING_POSSIBLE;
}

PagingObstacle paging_check_host(uint64_t needed) {
        if (access(CGROUP_TOP "/cgroup.controllers", F_OK) < 0)
                return PAGING_CGROUP_V1;
        if (!cgroup_has_memory_controller(CGROUP_TOP))
                return PAGING_NO_CONTROLLER;
        if (access(CGROUP_TOP "/memory.reclaim", F_OK) < 0)
                return PAGING_OLD_KERNEL;
        return check_swap(needed);
}

void paging_write_advice(PagingObstacle obstacle, Buffer *out) {
        if (obstacle == PAGING_POSSIBLE)
                return;
        buffer_printf(out, "%s", paging_words(obstacle)->fix);
        PagingObstacle next = obstacle < PAGING_NO_SWAP ? check_swap(PAGING_USUAL_NEED) : PAGING_POSSIBLE;
        if (next != PAGING_POSSIBLE)
                buffer_printf(out, "\nBesides, %s.\n%s", paging_words(next)->cause, paging_words(next)->fix);
}

bool paging_is_in_memory(void) {
        CLEANUP(buffer_release) Buffer swaps = { 0 };
        Error unused;
        if (file_read("/proc/swaps", SWAPS_MAX, &swaps, &unused) < 0)
                return false;

        /* The first line is a heading. In a sandbox, a device's path can lack its start. */
        size_t count = 0;
        for (const char *end = strchr(buffer_data(&swaps), '\n'); end && end[1];
             end = strchr(end + 1, '\n')) {
                const char *number = after_prefix(end + 1, "/dev/zram");
                number = number ? number : after_prefix(end + 1, "/zram");
                if (!number || !after_prefix(number + strspn(number, "0123456789 \t"), "partition"))
                        return false;
                count++;
        }
        return count > 0;
}

int paging_count_written(uint64_t *bytes) {
        uint64_t pages = 0;
        int r = kernel_read_number("/proc", "vmstat", "pswpout ", &pages);
        if (r >= 0)
                *bytes = pages * (uint64_t) getpagesize();
        return r;
}
