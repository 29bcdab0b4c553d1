/* Answers on the control socket for a server that is asleep. */
#include "cli/run/desk.h"

#include "cli/service/state.h"
#include "records/records.h"

#define REQUEST_MAX 64

static void desk_answer(Desk *desk, ControlVerdict verdict, const char *text) {
        CLEANUP(buffer_release) Buffer message = { 0 };
        char request[REQUEST_MAX];
        control_answer_pack(verdict, text, &message);

        /* Closing with the request unread would reset the connection. */
        (void) recv(desk->client, request, sizeof(request), 0);
        if (buffer_error(&message) == 0)
                (void) send(desk->client, buffer_data(&message), buffer_size(&message), MSG_NOSIGNAL);
        closep(&desk->client);
}

void desk_accept(Desk *desk) {
        closep(&desk->client);
        desk->client = accept4(desk->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (desk->client < 0)
                return;

        struct ucred peer;
        socklen_t size = sizeof(peer);
        if (getsockopt(desk->client, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
            (peer.uid != 0 && peer.uid != geteuid()))
                desk_answer(desk, CONTROL_FAILED,
                            "only root and the server's user may use the control socket");
}

bool desk_attend(Desk *desk, const char *failure) {
        char text[REQUEST_MAX];
        ControlRequest request = CONTROL_STATUS;
        ssize_t n = recv(desk->client, text, sizeof(text), MSG_PEEK);
        if (n <= 0 || control_request_parse(text, (size_t) n, &request) < 0) {
                desk_answer(desk, CONTROL_FAILED, "unknown request; send status, reload or reload keep-apps");
                return false;
        }

        CLEANUP(config_unrefp) Config *config = NULL;
        CLEANUP(buffer_release) Buffer status = { 0 };
        Error error;
        bool loads = config_load(desk->config_path, &config, &error) >= 0;
        bool is_reload = request == CONTROL_RELOAD || request == CONTROL_RELOAD_KEEP_APPS;
        if (request != CONTROL_STATUS && (loads || !is_reload))
                return true;
        if (request != CONTROL_STATUS)
                desk_answer(desk, CONTROL_FAILED, error.text);
        else if (status_pack_absent(failure ? "failed" : "asleep", loads ? failure : error.text,
                                    desk->config_path, desk->state ? desk->state : desk->records,
                                    &status) < 0)
                desk_answer(desk, CONTROL_FAILED, "out of memory");
        else
                desk_answer(desk, CONTROL_OK, buffer_data(&status));
        return false;
}

void desk_close(Desk *desk) {
        /* What lies beside the control socket lasts no longer than that. It may be a link to --state. */
        if (desk->listener.fd >= 0 && desk->records && unlink(desk->records) < 0 && errno == EISDIR) {
                (void) record_remove(desk->records, &record_failures);
                (void) record_remove(desk->records, &record_hosts);
                (void) rmdir(desk->records);
        }
        free(desk->records);
        closep(&desk->client);
        listener_close(&desk->listener);
}
