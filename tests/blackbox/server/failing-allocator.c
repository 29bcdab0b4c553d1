/* A preloaded library that fails the allocations which a test names in the file $ALLOCATION_PLAN. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Allocations are numbered by `count`. Those from `first` to `last` fail. */
typedef struct Plan {
        int64_t count, first, last;
} Plan;

static volatile Plan *plan;

__attribute__((constructor)) static void map_plan(void) {
        const char *path = getenv("ALLOCATION_PLAN");
        int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
        void *mapping = mmap(NULL, sizeof(Plan), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (mapping == MAP_FAILED)
                abort();
        close(fd);
        unsetenv("LD_PRELOAD");
        plan = mapping;
}

static bool fails(void) {
        if (!plan)
                return false;
        int64_t number = ++plan->count;
        if (number < plan->first || number > plan->last)
                return false;
        errno = ENOMEM;
        return true;
}

/* The next definition is AddressSanitizer's where that is linked, so it still finds leaks on error paths. */
#define FORWARD(function, ...)                      \
        static __typeof__(function) *next;          \
        if (!next)                                  \
                next = dlsym(RTLD_NEXT, #function); \
        return fails() ? NULL : next(__VA_ARGS__)

void *malloc(size_t size) {
        FORWARD(malloc, size);
}

void *calloc(size_t count, size_t size) {
        FORWARD(calloc, count, size);
}

void *realloc(void *memory, size_t size) {
        FORWARD(realloc, memory, size);
}
