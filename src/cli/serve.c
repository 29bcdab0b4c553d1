/* lull serve: the server itself, with no handlers of a program. */
#include <malloc.h>

#include "cli/verbs.h"
#include "server/server.h"

int verb_serve(int argc, char **argv) {
        /* Or the memory of each large reply would go back to the kernel, and be faulted in for the next. The
         * server trims its heap by itself, a second after a connection has closed. */
        (void) mallopt(M_TRIM_THRESHOLD, 4 * MIB);
        (void) mallopt(M_MMAP_THRESHOLD, 512 * KIB);
        return server_main(argc, argv, NULL);
}
