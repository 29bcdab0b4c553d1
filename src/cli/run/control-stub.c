/* Answers on the control socket for a server that is asleep. */
#include "cli/run/control-stub.h"

#include "cli/service/state.h"
#include "records/records.h"

#define REQUEST_MAX 64

static void control_stub_answer(ControlStub *stub, ControlVerdict verdict, const char *text) {
        CLEANUP(buffer_release) Buffer message = { 0 };
        char request[REQUEST_MAX];
        control_answer_pack(verdict, text, &message);

        /* Closing with the request unread would reset the connection. */
        (void) recv(stub->client, request, sizeof(request), 0);
        if (buffer_error(&message) == 0)
                (void) send(stub->client, buffer_data(&message), buffer_size(&message), MSG_NOSIGNAL);
        closep(&stub->client);
}

void control_stub_accept(ControlStub *stub) {
        closep(&stub->client);
        stub->client = accept4(stub->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (stub->client < 0)
                return;

        struct ucred peer;
        socklen_t size = sizeof(peer);
        if (getsockopt(stub->client, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
            (peer.uid != 0 && peer.uid != geteuid()))
                control_stub_answer(stub, CONTROL_FAILED,
                                    "only root and the server's user may use the control socket");
}

bool control_stub_attend(ControlStub *stub, const char *failure) {
        char text[REQUEST_MAX];
        ControlRequest request = CONTROL_STATUS;
        ssize_t n = recv(stub->client, text, sizeof(text), MSG_PEEK);
        if (n <= 0 || control_request_parse(text, (size_t) n, &request) < 0) {
                control_stub_answer(stub, CONTROL_FAILED,
                                    "unknown request; send status, reload or reload keep-apps");
                return false;
        }

        CLEANUP(config_unrefp) Config *config = NULL;
        CLEANUP(buffer_release) Buffer status = { 0 };
        Error error;
        bool loads = config_load(stub->config_path, &config, &error) >= 0;
        bool is_reload = request == CONTROL_RELOAD || request == CONTROL_RELOAD_KEEP_APPS;
        if (request != CONTROL_STATUS && (loads || !is_reload))
                return true;
        if (request != CONTROL_STATUS)
                control_stub_answer(stub, CONTROL_FAILED, error.text);
        else if (status_pack_absent(failure ? "failed" : "asleep", loads ? failure : error.text,
                                    stub->config_path, stub->state ? stub->state : stub->records,
                                    &status) < 0)
                control_stub_answer(stub, CONTROL_FAILED, "out of memory");
        else
                control_stub_answer(stub, CONTROL_OK, buffer_data(&status));
        return false;
}

void control_stub_close(ControlStub *stub) {
        /* What lies beside the control socket lasts no longer than that. It may be a link to --state. */
        if (stub->listener.fd >= 0 && stub->records && unlink(stub->records) < 0 && errno == EISDIR) {
                (void) record_remove(stub->records, &record_failures);
                (void) record_remove(stub->records, &record_hosts);
                (void) rmdir(stub->records);
        }
        free(stub->records);
        closep(&stub->client);
        listener_close(&stub->listener);
}
