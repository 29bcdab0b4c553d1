/* Takes the orders of the lull command, and answers each when it is done. */
#include "server/control.h"

#include <limits.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "base/value.h"
#include "server/state.h"

#define REQUEST_TIMEOUT (5 * SECOND)
#define ACCEPT_PAUSE (100 * MSEC)

/* The steps of a deploy, with what ExecDeploy= prints, go out in batches, and only while the socket is nearly
 * empty. So it always has room for the answer, also if the client reads nothing. */
#define STEPS_PAUSE (5 * MSEC)
#define STEPS_BATCH_MAX (32 * KIB)
#define STEPS_IN_SOCKET_MAX (64 * KIB)
#define STEPS_WAITING_MAX MIB

enum {
        CLIENTS_MAX = 64, /* more wait in the backlog */
        REQUEST_SIZE_MAX = PATH_MAX + 16,
};

typedef enum ClientState {
        CLIENT_ASKING,
        CLIENT_NEXT_RELOAD,
        CLIENT_THIS_RELOAD,
        CLIENT_PAUSING,
        CLIENT_RESUMING,
        CLIENT_WAKING,
        CLIENT_WANTS_STANDSTILL,
        CLIENT_HAS_STANDSTILL,
} ClientState;

typedef struct Client {
        int fd;
        ClientState state;
        ControlRequest request;
        char *folder; /* for a deploy or rollback that has not begun; else NULL */
        bool has_heard_step;
        Buffer steps; /* lines that are yet to be sent */
        bool has_lost_steps;
        Timer steps_timer;
        Watch watch;
        Timer timer;
        List link;
} Client;

static void control_accept(Watch *watch, uint32_t events);
static void control_resume(Timer *timer);

static struct {
        ControlHooks hooks;
        Listener listener;
        Watch watch;
        Timer pause;
        List clients;
        size_t n_clients;
} control = {
        .listener.fd = -1,
        .watch.ready = control_accept,
        .pause.expired = control_resume,
        .clients = { &control.clients, &control.clients },
};

static void client_free(Client *client) {
        list_remove(&client->link);
        control.n_clients--;
        watch_stop(&client->watch);
        timer_stop(&client->timer);
        timer_stop(&client->steps_timer);
        buffer_release(&client->steps);
        close(client->fd);
        free(client->folder);
        free(client);
        control.hooks.changed();
}

static void client_send(Client *client, ControlVerdict verdict, const char *text) {
        CLEANUP(buffer_release) Buffer message = { 0 };
        control_answer_pack(verdict, text, &message);
        if (buffer_error(&message) == 0)
                (void) send(client->fd, buffer_data(&message), buffer_size(&message),
                            MSG_DONTWAIT | MSG_NOSIGNAL);
}

static bool client_has_room(const Client *client) {
        int unread = 0;
        return ioctl(client->fd, SIOCOUTQ, &unread) == 0 && (size_t) unread < STEPS_IN_SOCKET_MAX;
}

static void client_send_steps(Client *client) {
        Buffer *steps = &client->steps;
        while (buffer_size(steps) > 0 && client_has_room(client)) {
                const char *data = buffer_data(steps);
                const char *end = memrchr(data, '\n', MIN(buffer_size(steps), STEPS_BATCH_MAX));
                size_t size = end ? (size_t) (end - data) + 1 : buffer_size(steps);
                CLEANUP(freep) char *batch = strndup(data, size);
                if (batch)
                        client_send(client, CONTROL_STEP, batch);
                buffer_consume(steps, size);
        }
        timer_start(&client->steps_timer, buffer_size(steps) > 0 ? STEPS_PAUSE : FOREVER);
}

static void client_steps_due(Timer *timer) {
        client_send_steps(CONTAINER_OF(timer, Client, steps_timer));
}

/* The first goes out at once: a command that has heard nothing takes it that no migration has begun, and
 * repeats its order if this server dies. */
static void client_add_step(Client *client, const char *text) {
        if (buffer_size(&client->steps) > STEPS_WAITING_MAX) {
                client->has_lost_steps = true;
                return;
        }
        buffer_printf(&client->steps, "%s\n", text);
        if (!client->has_heard_step || buffer_size(&client->steps) >= STEPS_BATCH_MAX)
                client_send_steps(client);
        else if (timer_remaining(&client->steps_timer) == FOREVER)
                timer_start(&client->steps_timer, STEPS_PAUSE);
        client->has_heard_step = true;
}

/* A verdict does not wait for a client that lags behind. */
static void client_end_steps(Client *client) {
        client_send_steps(client);
        if (buffer_size(&client->steps) > 0 || client->has_lost_steps)
                client_send(client, CONTROL_STEP,
                            "(some lines came faster than they were read; the log has them)");
        buffer_release(&client->steps);
        client->has_lost_steps = false;
}

static void client_answer(Client *client, ControlVerdict verdict, const char *text) {
        client_end_steps(client);
        client_send(client, verdict, text);
        client_free(client);
}

static void client_answer_status(Client *client) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        control.hooks.status(&text);
        if (buffer_error(&text) < 0)
                client_answer(client, CONTROL_FAILED, "the server is out of memory");
        else
                client_answer(client, CONTROL_OK, buffer_data(&text));
}

static void client_ask_for_wake(Client *client, const char *data, size_t size) {
        CLEANUP(freep) char *text = strndup(data, size);
        Usec span = 0;
        if (!text || parse_span(text, &span) < 0) {
                client_answer(client, CONTROL_FAILED, "a wake needs a span of time");
                return;
        }
        client->state = CLIENT_WAKING;
        control.hooks.wake(span);
}

static void client_obey(Client *client, const char *data, size_t size) {
        timer_stop(&client->timer);
        if (client->request == CONTROL_STANDSTILL) {
                client->state = CLIENT_WANTS_STANDSTILL;
                control.hooks.changed();
                return;
        }

        watch_stop(&client->watch);
        if (client->request == CONTROL_PAUSE || client->request == CONTROL_RESUME) {
                bool paused = client->request == CONTROL_PAUSE;
                client->state = paused ? CLIENT_PAUSING : CLIENT_RESUMING;
                control.hooks.pause(paused);
                return;
        }

        size_t length = strlen(control_request_text(client->request));
        if (client->request == CONTROL_WAKE) {
                client_ask_for_wake(client, data + length, size - length);
                return;
        }
        if (control_request_has_folder(client->request) &&
            !(client->folder = strndup(data + length, size - length))) {
                client_answer(client, CONTROL_FAILED, "the server is out of memory");
                return;
        }
        client->state = CLIENT_NEXT_RELOAD;
        control.hooks.reload(client->request == CONTROL_RELOAD_KEEP_APPS);
}

static void client_read(Watch *watch, uint32_t events) {
        Client *client = CONTAINER_OF(watch, Client, watch);
        char data[REQUEST_SIZE_MAX];
        ssize_t n = recv(client->fd, data, sizeof(data), MSG_DONTWAIT);
        if (n < 0 && errno == EAGAIN)
                return;

        if (client->state == CLIENT_THIS_RELOAD) {
                watch_stop(watch);
                control.hooks.link_switched();
        } else if (client->state == CLIENT_HAS_STANDSTILL) {
                client_answer(client, CONTROL_OK, "no app has run meanwhile");
        } else if (client->state == CLIENT_WANTS_STANDSTILL) {
                client_free(client);
        } else if (n <= 0 || control_request_parse(data, (size_t) n, &client->request) < 0) {
                client_answer(client, CONTROL_FAILED, "the server does not know that request");
        } else if (client->request == CONTROL_STATUS) {
                client_answer_status(client);
        } else if (server.broken) {
                client_answer(client, CONTROL_FAILED, server.last_error ? server.last_error : "bad config");
        } else {
                client_obey(client, data, (size_t) n);
        }
}

static void client_expired(Timer *timer) {
        client_free(CONTAINER_OF(timer, Client, timer));
}

static bool peer_may_control(int fd) {
        struct ucred peer;
        socklen_t size = sizeof(peer);
        return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
               (peer.uid == 0 || peer.uid == geteuid());
}

/* Takes the descriptor over. */
static void client_add(int fd) {
        Client *client = malloc(sizeof(Client));
        if (!client) {
                close(fd);
                return;
        }
        *client = (Client){ .fd = fd,
                            .watch.ready = client_read,
                            .timer.expired = client_expired,
                            .steps_timer.expired = client_steps_due };
        list_append(&control.clients, &client->link);
        control.n_clients++;
        timer_start(&client->timer, REQUEST_TIMEOUT);

        if (!peer_may_control(fd))
                client_answer(client, CONTROL_FAILED, "only root and the server's own user may control it");
        else if (watch_start(&client->watch, fd, EPOLLIN) < 0)
                client_answer(client, CONTROL_FAILED, "the server is out of resources");
}

static void control_accept(Watch *watch, uint32_t events) {
        bool full = control.n_clients >= CLIENTS_MAX;
        int fd = full ? -1 : accept4(control.listener.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd >= 0) {
                client_add(fd);
        } else if (full || errno != EAGAIN) {
                watch_stop(watch);
                timer_start(&control.pause, ACCEPT_PAUSE);
        }
}

static void control_resume(Timer *timer) {
        if (watch_start(&control.watch, control.listener.fd, EPOLLIN) < 0)
                timer_start(timer, ACCEPT_PAUSE);
}

int control_open(Sockets *sockets, const char *path, const ControlHooks *hooks, Error *error) {
        control.hooks = *hooks;
        if (sockets->control_client >= 0)
                client_add(take_fd(&sockets->control_client));
        control.listener = (Listener){ .fd = take_fd(&sockets->control) };
        if (control.listener.fd < 0 && path) {
                int r = listener_bind(&control.listener, path, SOCK_SEQPACKET, 0600, error);
                if (r < 0)
                        return error_set(error, r, "control socket: %s", error->text);
        }
        if (control.listener.fd >= 0)
                control_resume(&control.pause);
        return 0;
}

void control_close(void) {
        LIST_FOREACH (Client, client, &control.clients, link)
                client_answer(client, CONTROL_STOPPING, "the server is stopping");
        watch_stop(&control.watch);
        timer_stop(&control.pause);
        if (control.listener.fd >= 0)
                listener_close(&control.listener);
        control.listener.fd = -1;
}

bool control_has_clients(void) {
        return control.n_clients > 0;
}

static Client *find_client(ClientState state) {
        LIST_FOREACH (Client, client, &control.clients, link)
                if (client->state == state)
                        return client;
        return NULL;
}

static void answer_all(ClientState state, ControlVerdict verdict, const char *text) {
        LIST_FOREACH (Client, client, &control.clients, link)
                if (client->state == state)
                        client_answer(client, verdict, text);
}

char *control_begin_reload(ControlRequest *request) {
        Client *first = find_client(CLIENT_NEXT_RELOAD);
        if (!first)
                return NULL;
        LIST_FOREACH (Client, client, &control.clients, link)
                if (client == first ||
                    (client->state == CLIENT_NEXT_RELOAD && !first->folder && !client->folder))
                        client->state = CLIENT_THIS_RELOAD;
        if (first->folder)
                (void) watch_start(&first->watch, first->fd, EPOLLIN);
        *request = first->request;
        return TAKE(first->folder);
}

bool control_has_waiting_reload(void) {
        return find_client(CLIENT_NEXT_RELOAD) != NULL;
}

void control_report(ControlVerdict verdict, const char *text) {
        Client *client = find_client(CLIENT_THIS_RELOAD);
        if (!client || !control_request_has_folder(client->request))
                return;
        if (verdict == CONTROL_STEP) {
                client_add_step(client, text);
                return;
        }
        client_end_steps(client);
        client_send(client, verdict, text);
}

void control_end_reload(ControlVerdict verdict, const char *text) {
        answer_all(CLIENT_THIS_RELOAD, verdict, text);
}

void control_refuse_reloads(void) {
        answer_all(CLIENT_NEXT_RELOAD, CONTROL_STOPPING, "the server is stopping");
}

void control_report_pause(const char *step) {
        LIST_FOREACH (Client, client, &control.clients, link)
                if (client->state == CLIENT_PAUSING && !client->has_heard_step) {
                        client->has_heard_step = true;
                        client_send(client, CONTROL_STEP, step);
                }
}

void control_end_pause(bool paused, ControlVerdict verdict, const char *text) {
        answer_all(paused ? CLIENT_PAUSING : CLIENT_RESUMING, verdict, text);
}

void control_end_wake(ControlVerdict verdict, const char *text) {
        answer_all(CLIENT_WAKING, verdict, text);
}

bool control_wants_standstill(void) {
        return find_client(CLIENT_WANTS_STANDSTILL) || find_client(CLIENT_HAS_STANDSTILL);
}

void control_grant_standstill(void) {
        LIST_FOREACH (Client, client, &control.clients, link)
                if (client->state == CLIENT_WANTS_STANDSTILL) {
                        client->state = CLIENT_HAS_STANDSTILL;
                        client_send(client, CONTROL_PROVED, "no app runs");
                }
}

void control_end_standstill(ControlVerdict verdict, const char *text) {
        answer_all(CLIENT_WANTS_STANDSTILL, verdict, text);
        answer_all(CLIENT_HAS_STANDSTILL, verdict, text);
}
