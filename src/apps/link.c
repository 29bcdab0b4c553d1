/* Byte streams to apps. Watches are edge-triggered, so a connection is registered once for all
 * its requests.
 *
 * The end of a reply does not show that the app is done with the request. It may have more to write, or work
 * on in the thread that owns the connection, as in WSGI's close() or after fastcgi_finish_request(). A whole
 * request that is sent there cannot be taken back. So a kept connection is first tried with one byte: once
 * the app has read that and written nothing, the rest follows. Else the request takes a new connection. Only
 * a Unix socket tells whether its peer has read.
 *
 * The app may also close the connection at any moment. A GET is then simply sent again. For a POST there has
 * to be proof that it has not run. The kernel reports a reset if the peer closed with bytes unread, but not
 * how many, and an app may act on a head alone. So the head is sent by itself: a reset then means that its
 * last byte was never read. The body follows when it has been, and from then on the connection is as good as
 * a new one. */
#include "apps/link.h"

#include <assert.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "sys/tcp-table.h"

/* Below the 2 s after which gunicorn closes, so that an app seldom closes first. */
#define POOL_TIMEOUT SECOND
#define TRIAL_TIMEOUT (25 * MSEC)
#define TCP_VERDICT_LASTS (100 * MSEC)
#define INPUT_EVENTS (EPOLLIN | EPOLLRDHUP | EPOLLET)

/* A trial costs both sides a wake-up. It is spared where that counts and the result is foreseeable: on a
 * connection in constant use, after a kind of reply that has passed every one so far. */
#define CONSTANT_USE_WITHIN (20 * MSEC)
enum {
        KINDS_TRACKED = 256,
        PASSES_FOR_TRUST = 16,
};

static struct {
        uint32_t hash;
        unsigned passes;
} kinds[KINDS_TRACKED];

void links_distrust(void) {
        memset(kinds, 0, sizeof(kinds));
}

static void kind_record_pass(uint32_t hash) {
        size_t slot = hash % KINDS_TRACKED;
        kinds[slot].passes = kinds[slot].hash == hash ? MIN(kinds[slot].passes + 1, PASSES_FOR_TRUST) : 1;
        kinds[slot].hash = hash;
}

static bool link_needs_trial(const Link *link) {
        size_t slot = link->last_reply % KINDS_TRACKED;
        bool trusted = link->last_reply != REPLY_KIND_UNTRUSTED && kinds[slot].hash == link->last_reply &&
                       kinds[slot].passes == PASSES_FOR_TRUST;
        bool in_constant_use = POOL_TIMEOUT - timer_remaining(&link->expiry) < CONSTANT_USE_WITHIN;
        return !link->is_tcp && !(trusted && in_constant_use);
}

static void link_notice(Link *link, uint32_t events, bool input) {
        if (input && events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR))
                link->hung_up = true;
        if (input && (events & EPOLLIN || link->hung_up))
                link->readable = true;
        if (events & (EPOLLOUT | EPOLLHUP | EPOLLERR))
                link->writable = true;

        if (link->wake)
                task_post(link->wake);
        else if (link->readable)
                link_free(link);
}

static void link_input_ready(Watch *watch, uint32_t events) {
        link_notice(CONTAINER_OF(watch, Link, in_watch), events, true);
}

static void link_output_ready(Watch *watch, uint32_t events) {
        link_notice(CONTAINER_OF(watch, Link, out_watch), events, false);
}

static void link_expired(Timer *timer) {
        Link *link = CONTAINER_OF(timer, Link, expiry);
        if (!link->wake) {
                link_free(link);
                return;
        }
        link->trial = TRIAL_FAILED;
        task_post(link->wake);
}

/* Takes the descriptors over on success. */
static int link_new(int in, int out, Task *wake, Link **result) {
        CLEANUP(freep) Link *link = malloc(sizeof(Link));
        if (!link)
                return -ENOMEM;
        *link = (Link){
                .wake = wake,
                .in = in,
                .out = out,
                .in_watch.ready = link_input_ready,
                .out_watch.ready = link_output_ready,
                .expiry.expired = link_expired,
                .writable = true,
        };
        int r = watch_start(&link->in_watch, in, INPUT_EVENTS);
        if (r < 0)
                return r;
        *result = TAKE(link);
        return 0;
}

int link_connect(List *pool, const Address *address, bool may_reuse, Task *wake, Link **link) {
        Link *idle = LIST_FIRST(Link, pool, pool_link);
        if (idle && may_reuse) {
                list_remove(&idle->pool_link);
                idle->trial = link_needs_trial(idle) ? TRIAL_DUE : TRIAL_PASSED;
                timer_stop(&idle->expiry);
                idle->wake = wake;
                idle->reused = true;
                idle->written = 0;
                *link = idle;
                return 0;
        }
        link_free(idle);

        CLEANUP(closep)
        int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (fd < 0)
                return negative_errno();
        if (address->any.sa_family != AF_UNIX)
                (void) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
        if (connect(fd, &address->any, address->length) < 0 && errno != EINPROGRESS)
                return negative_errno();
        int r = link_new(fd, fd, wake, link);
        if (r < 0)
                return r;
        take_fd(&fd);
        (*link)->is_tcp = address->any.sa_family != AF_UNIX;
        return 0;
}

static void close_pair(int (*pair)[2]) {
        closep(&(*pair)[0]);
        closep(&(*pair)[1]);
}

/* Pipes and not a socket pair, because scripts open /dev/stdin, which fails on a socket. */
int link_open_pipes(Task *wake, Link **link, int *child_input, int *child_output) {
        CLEANUP(close_pair) int down[2] = { -1, -1 };
        CLEANUP(close_pair) int up[2] = { -1, -1 };
        if (pipe2(down, O_CLOEXEC) < 0 || pipe2(up, O_CLOEXEC) < 0 ||
            fcntl(down[1], F_SETFL, O_NONBLOCK) < 0 || fcntl(up[0], F_SETFL, O_NONBLOCK) < 0)
                return negative_errno();
        int r = link_new(up[0], down[1], wake, link);
        if (r < 0)
                return r;
        take_fd(&up[0]);
        take_fd(&down[1]);
        *child_input = take_fd(&down[0]);
        *child_output = take_fd(&up[1]);
        return 0;
}

static bool link_is_socket(const Link *link) {
        return link->in == link->out;
}

/* The kernel counts its whole buffer for each write, and leaves 1 while it announces the release. A peer that
 * closes releases them too. */
static bool link_is_drained(const Link *link) {
        int unread = 0;
        return ioctl(link->out, SIOCOUTQ, &unread) == 0 && unread <= 1;
}

void link_await_receipt(Link *link, size_t head_size) {
        assert(link->reused && !link->is_tcp && link->written == 0 && head_size > 1);
        link->trial = TRIAL_DUE;
        link->awaited_head = head_size;
}

/* Returns 0 once nothing is awaited. A close sets the error before it releases the bytes, so they are asked
 * about first. */
static int link_check_receipt(Link *link) {
        if (link->awaited_head == 0)
                return 0;
        if (link->written < link->awaited_head || (!link->writable && !link->readable))
                return -EAGAIN;
        bool drained = link_is_drained(link);
        int error = 0;
        if (getsockopt(link->out, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) }) < 0)
                return negative_errno();
        if (error == ECONNRESET)
                return -ESTALE;

        link->writable = drained;
        if (!drained)
                return -EAGAIN;
        link->awaited_head = 0;
        return 0;
}

ssize_t link_read(Link *link, char *data, size_t size) {
        if (!link->readable || link->trial != TRIAL_PASSED)
                return -EAGAIN;
        int r = link_check_receipt(link);
        if (r < 0)
                return r;
        ssize_t n = link_is_socket(link) ? recv(link->in, data, size, 0) : read(link->in, data, size);
        if (n < 0)
                n = negative_errno();
        /* A short read emptied the stream; only an end that was already announced brings no new edge. */
        if (n == -EAGAIN || (n > 0 && (size_t) n < size && !link->hung_up))
                link->readable = false;
        return n;
}

/* Only on need: with EPOLLOUT, the app's every read of a request would wake the loop. */
static int link_watch_output(Link *link) {
        link->writable = false;
        if (link->watching_output)
                return 0;
        link->watching_output = true;
        if (link_is_socket(link))
                return watch_start(&link->in_watch, link->in, INPUT_EVENTS | EPOLLOUT);
        return watch_start(&link->out_watch, link->out, EPOLLOUT | EPOLLET);
}

/* The app's read shows as an edge of EPOLLOUT. */
static ssize_t link_begin_trial(Link *link, const char *data) {
        if (send(link->out, data, 1, MSG_NOSIGNAL) != 1 || link_watch_output(link) < 0)
                return -ESTALE;
        link->written = 1;
        link->trial = TRIAL_RUNNING;
        timer_start(&link->expiry, TRIAL_TIMEOUT);
        return 1;
}

static int link_judge_trial(Link *link) {
        bool may_wait = link->trial == TRIAL_RUNNING && !link->readable;
        if (may_wait && !link->writable)
                return -EAGAIN;
        bool was_read = link_is_drained(link);
        link->writable = was_read;
        if (may_wait && !was_read)
                return -EAGAIN;

        char stray = 0;
        ssize_t n = recv(link->in, &stray, 1, MSG_PEEK);
        if (!was_read || n >= 0 || errno != EAGAIN) {
                if (n != 0)
                        links_distrust();
                return -ESTALE;
        }
        timer_stop(&link->expiry);
        link->trial = TRIAL_PASSED;
        kind_record_pass(link->last_reply);
        if (link->awaited_head > 0)
                return 0;
        link->watching_output = false;
        return watch_start(&link->in_watch, link->in, INPUT_EVENTS) < 0 ? -ESTALE : 0;
}

static ssize_t link_send(Link *link, const char *data, size_t size) {
        if (!link->writable)
                return -EAGAIN;
        ssize_t n = link_is_socket(link) ? send(link->out, data, size, MSG_NOSIGNAL)
                                         : write(link->out, data, size);
        if (n >= 0) {
                link->written += (uint64_t) n;
                return n;
        }
        if (errno != EAGAIN)
                return negative_errno();
        int r = link_watch_output(link);
        return r < 0 ? r : -EAGAIN;
}

static ssize_t link_send_head(Link *link, const char *data, size_t size) {
        ssize_t n = link_send(link, data, MIN(size, link->awaited_head - link->written));
        if (link->written == link->awaited_head)
                link->writable = false; /* the next edge is the app's read */
        if (n < 0 && n != -EAGAIN)
                return -ESTALE;
        return n;
}

ssize_t link_write(Link *link, const char *data, size_t size) {
        if (link->trial == TRIAL_DUE)
                return link_begin_trial(link, data);
        if (link->trial != TRIAL_PASSED) {
                int r = link_judge_trial(link);
                if (r < 0)
                        return r;
        }
        if (link->written < link->awaited_head)
                return link_send_head(link, data, size);
        int r = link_check_receipt(link);
        return r < 0 ? r : link_send(link, data, size);
}

bool link_is_withheld(const Link *link) {
        /* A CGI program has its request before the first byte. */
        if (!link || !link_is_socket(link))
                return false;
        return link->written == 0 || link->written < link->awaited_head;
}

/* A look at the table is slow, and a stuck app has many requests that run out of time together. So for a
 * moment after one was found unread, the others are assumed to be, which is the safe error. */
static bool tcp_is_unread(int fd, uint64_t delivered) {
        static Usec assumed_until;
        if (loop_now() < assumed_until)
                return true;

        /* An IPv4 address has its family and port in the same places. */
        struct sockaddr_in6 own = { 0 };
        struct sockaddr_in6 peer = { 0 };
        TcpSocket far_end;
        if (getsockname(fd, (struct sockaddr *) &own, &(socklen_t){ sizeof(own) }) < 0 ||
            getpeername(fd, (struct sockaddr *) &peer, &(socklen_t){ sizeof(peer) }) < 0 ||
            tcp_table_find(own.sin6_family, ntohs(peer.sin6_port), ntohs(own.sin6_port), &far_end) < 0 ||
            far_end.unread < delivered)
                return false;
        assumed_until = loop_now() + TCP_VERDICT_LASTS;
        return true;
}

bool link_is_unread(const Link *link) {
        if (link && link->reused)
                return link->awaited_head > 0 && !link_is_withheld(link) && !link_is_drained(link);

        int family = 0;
        int queued = 0;
        if (!link || link->written == 0 || ioctl(link->out, SIOCOUTQ, &queued) < 0 ||
            getsockopt(link->out, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){ sizeof(family) }) < 0)
                return false;

        /* A Unix socket is charged for what it has sent until the peer has read it; TCP, until it arrives. */
        if (family == AF_UNIX)
                return (uint64_t) queued >= link->written;
        return tcp_is_unread(link->out, link->written - MIN((uint64_t) queued, link->written));
}

void link_end_output(Link *link) {
        if (link_is_socket(link)) {
                (void) shutdown(link->out, SHUT_WR);
                return;
        }
        watch_stop(&link->out_watch);
        closep(&link->out);
}

void link_park(Link *link, List *pool, uint32_t reply_kind) {
        char surplus = 0;
        if (link_read(link, &surplus, 1) != -EAGAIN) {
                link_free(link);
                return;
        }
        link->wake = NULL;
        link->last_reply = reply_kind;
        list_prepend(pool, &link->pool_link);
        timer_start(&link->expiry, POOL_TIMEOUT);
}

Link *link_free(Link *link) {
        if (!link)
                return NULL;
        list_remove(&link->pool_link);
        timer_stop(&link->expiry);
        watch_stop(&link->in_watch);
        if (!link_is_socket(link))
                link_end_output(link);
        close(link->in);
        free(link);
        return NULL;
}

void links_free(List *pool) {
        links_distrust();
        LIST_FOREACH (Link, link, pool, pool_link)
                link_free(link);
}
