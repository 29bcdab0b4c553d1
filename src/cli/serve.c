/* lull serve: the server itself, with no handlers of a program. */
#include "cli/verbs.h"
#include "server/server.h"

int verb_serve(int argc, char **argv) {
        return server_main(argc, argv, NULL);
}
