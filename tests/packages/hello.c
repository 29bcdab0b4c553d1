/* The smallest program that liblull-dev must be enough to build. */
#include <lull.h>
#include <stddef.h>

static int hello(lull_request *request, void *userdata) {
        return lull_respond(request, 200, "text/plain", "hello\n", 6);
}

int main(int argc, char **argv) {
        lull_server *server;
        if (lull_server_new(&server) < 0 || lull_server_route(server, "GET", "/hello", hello, NULL) < 0)
                return 1;
        int status = lull_server_main(server, argc, argv);
        lull_server_free(server);
        return status;
}
