/* The smallest service. After installing lull from source, run `sudo ldconfig` first.
 *
 *     cc -o hello hello.c $(pkg-config --cflags --libs lull)
 *     ./hello --listen /tmp/hello.sock &
 *     curl --unix-socket /tmp/hello.sock http://localhost/hello */
#include <lull.h>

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
