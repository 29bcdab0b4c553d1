/* Answers every GET with 1 KiB, through liblull. */
#include <lull.h>

#include "body.h"

static int answer(lull_request *request, void *userdata) {
        return lull_respond(request, 200, "text/plain", BODY, sizeof(BODY) - 1);
}

int main(int argc, char **argv) {
        lull_server *server;
        if (lull_server_new(&server) < 0 || lull_server_route(server, "GET", "/*", answer, NULL) < 0)
                return 1;
        int status = lull_server_main(server, argc, argv);
        lull_server_free(server);
        return status;
}
