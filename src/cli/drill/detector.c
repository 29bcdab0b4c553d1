/* Finds a server's processes, its generation and its socket's inode, and notices when they change. */
#include "cli/drill/detector.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/service/client.h"

enum {
        /* A list of processes is not read in one instant, so its parent links could form a circle. */
        ANCESTORS_MAX = 64,
};

static bool is_unix(const Address *address) {
        return address->any.sa_family == AF_UNIX;
}

static bool has_file(const Address *address) {
        return is_unix(address) && !address_is_abstract(address);
}

static bool is_bound_to(const UnixListener *listener, const void *userdata) {
        const Address *address = userdata;
        if (!has_file(address))
                return streq(listener->name, address_format(address).text);
        struct stat bound, wanted;
        return stat(listener->name, &bound) == 0 && stat(address->local.sun_path, &wanted) == 0 &&
               bound.st_dev == wanted.st_dev && bound.st_ino == wanted.st_ino;
}

/* The inode of the socket's file, or for an abstract socket its own. 0 if there is none just now. */
static uint64_t unix_inode(const Address *address) {
        struct stat file;
        UnixListener listener;
        if (has_file(address))
                return stat(address->local.sun_path, &file) == 0 ? file.st_ino : 0;
        if (unix_listener_find(getpid(), SOCK_STREAM, is_bound_to, address, &listener))
                return listener.inode;
        return 0;
}

static int remember_listener(RestartDetector *detector) {
        const Address *address = detector->listener;
        if (!is_unix(address)) {
                tcp_table_find_listeners(address, &detector->tcp);
                return 0;
        }

        closep(&detector->socket_file);
        detector->unix_inode = unix_inode(address);
        if (!has_file(address))
                return 0;

        struct stat file;
        detector->socket_file = open(address->local.sun_path, O_PATH | O_CLOEXEC);
        if (detector->socket_file < 0 || fstat(detector->socket_file, &file) < 0)
                return negative_errno();
        return S_ISSOCK(file.st_mode) ? 0 : -ENOTSOCK;
}

static bool listeners_contain(const TcpListeners *listeners, uint64_t inode) {
        for (size_t i = 0; i < listeners->count; i++)
                if (listeners->inodes[i] == inode)
                        return true;
        return false;
}

static bool listener_was_replaced(const RestartDetector *detector) {
        if (is_unix(detector->listener)) {
                uint64_t inode = unix_inode(detector->listener);
                return inode != 0 && inode != detector->unix_inode;
        }

        /* With SO_REUSEPORT there are several, each with its own backlog. */
        TcpListeners present;
        tcp_table_find_listeners(detector->listener, &present);
        for (size_t i = 0; i < detector->tcp.count && present.count > 0; i++)
                if (!listeners_contain(&present, detector->tcp.inodes[i]))
                        return true;
        return false;
}

bool detector_take_rebind(RestartDetector *detector) {
        bool replaced = listener_was_replaced(detector);
        if (replaced || !is_unix(detector->listener))
                (void) remember_listener(detector);
        return replaced;
}

int detector_open(RestartDetector *detector, const Address *listener, Error *error) {
        *detector = (RestartDetector){ .listener = listener, .socket_file = -1 };
        int r = remember_listener(detector);
        if (r == -ENOTSOCK)
                return error_set(error, r, "%s is not a socket", address_format(listener).text);
        if (r < 0)
                return error_set(error, r, "cannot use the socket %s: %m", address_format(listener).text);
        return 0;
}

void detector_close(RestartDetector *detector) {
        closep(&detector->socket_file);
        processes_release(&detector->server);
}

static bool descends_from(const Processes *all, pid_t pid, pid_t ancestor) {
        const ProcessInfo *process = processes_find(all, pid);
        for (int i = 0; process && i < ANCESTORS_MAX; i++) {
                if (process->parent == ancestor)
                        return true;
                process = processes_find(all, process->parent);
        }
        return false;
}

static void mark_family(Processes *all, pid_t pid) {
        ProcessInfo *head = processes_find(all, pid);
        if (!head || head->marked || pid == getpid() || streq(head->name, "systemd"))
                return;
        head->marked = true;

        /* Whoever started this drill has children that are no part of the server. */
        if (descends_from(all, getpid(), pid))
                return;
        for (size_t i = 0; i < all->count; i++)
                all->items[i].marked |= descends_from(all, all->items[i].pid, pid);
}

static uint64_t total_work(const Processes *processes) {
        uint64_t work = 0;
        for (size_t i = 0; i < processes->count; i++)
                work += process_work(processes->items[i].pid);
        return work;
}

static void mark_holders(Processes *all, uint64_t inode) {
        for (size_t i = 0; i < all->count; i++)
                if (!all->items[i].marked && process_holds_socket(all->items[i].pid, inode))
                        mark_family(all, all->items[i].pid);
}

int detector_begin_scan(RestartDetector *detector, pid_t main_process, const Progress *progress) {
        Processes *server = &detector->server;
        processes_release(server);
        int r = processes_read(server);
        if (r < 0)
                return r;

        mark_family(server, main_process);
        for (size_t i = 0; i < RESPONDERS_KEPT; i++)
                mark_family(server, progress->responders[i]);

        UnixListener listener;
        TcpListeners tcp = { 0 };
        if (!is_unix(detector->listener))
                tcp_table_find_listeners(detector->listener, &tcp);
        else if (unix_listener_find(getpid(), SOCK_STREAM, is_bound_to, detector->listener, &listener))
                mark_holders(server, listener.inode);
        for (size_t i = 0; i < tcp.count; i++)
                mark_holders(server, tcp.inodes[i]);

        processes_keep_marked(server);
        detector->work = total_work(server);
        return 0;
}

/* What has become of the process, or NULL if nothing has. */
static const char *process_fate(const ProcessInfo *before) {
        ProcessInfo now;
        int r = process_read(before->pid, &now);
        if (r == -ESRCH || (r == 0 && now.started != before->started))
                return "ended";
        if (r == 0 && now.stack != 0 && before->stack != 0 && now.stack != before->stack)
                return "executed anew";
        return NULL;
}

static bool is_held_by(const UnixListener *listener, const void *userdata) {
        const ProcessInfo *process = userdata;
        return process_holds_socket(process->pid, listener->inode);
}

static int read_status(const UnixListener *control, pid_t pid, Status *status) {
        char path[2 * sizeof(control->name)];
        if (strchr("/@", control->name[0]))
                snprintf(path, sizeof(path), "%s", control->name);
        else
                snprintf(path, sizeof(path), "/proc/%d/cwd/%s", pid, control->name);
        Error ignored;
        return client_status(path, status, &ignored);
}

/* Only lull is asked, since a message could upset another program that has a packet socket. */
static bool learn_generation(RestartDetector *detector, const ProcessInfo *process) {
        UnixListener control;
        CLEANUP(status_release) Status status = { 0 };
        if (!(streq(process->name, "lull") || process_maps_file(process->pid, "/liblull.so")) ||
            !unix_listener_find(process->pid, SOCK_SEQPACKET, is_held_by, process, &control) ||
            read_status(&control, process->pid, &status) < 0 || status.pid != process->pid)
                return false;
        detector->control = control;
        detector->generation = status.generation;
        detector->requests = status.requests + status.monitor_requests;
        return true;
}

void detector_end_scan(RestartDetector *detector) {
        Processes *server = &detector->server;
        detector->server_worked = total_work(server) != detector->work;
        size_t scanned = server->count;
        for (size_t i = 0; i < server->count; i++)
                server->items[i].marked = !process_fate(&server->items[i]);
        processes_keep_marked(server);
        detector->outdated = server->count == 0 || server->count < scanned;

        /* The apps of an earlier generation may end at any time, so of lull only the server itself counts. */
        detector->control = (UnixListener){ 0 };
        for (size_t i = 0; i < server->count; i++)
                if (learn_generation(detector, &server->items[i])) {
                        server->items[0] = server->items[i];
                        server->count = 1;
                        detector->outdated = false;
                }
}

bool detector_knows_generation(const RestartDetector *detector) {
        return detector->control.name[0] != '\0';
}

void detector_note_request_count(RestartDetector *detector, pid_t main_process) {
        if (detector_begin_scan(detector, main_process, &(Progress){ 0 }) < 0)
                return;
        detector_end_scan(detector);
        detector->counting = detector_knows_generation(detector) ? detector->server.items[0].pid : 0;
        detector->requests_before = detector->requests;
}

bool detector_saw_no_traffic(const RestartDetector *detector) {
        if (detector_knows_generation(detector) && detector->server.items[0].pid == detector->counting &&
            detector->requests == detector->requests_before)
                return true;
        return detector->server.count > 0 && !detector->server_worked;
}

static bool saw_new_generation(const RestartDetector *detector, char evidence[NOTE_MAX]) {
        if (!detector_knows_generation(detector))
                return false;
        pid_t pid = detector->server.items[0].pid;
        CLEANUP(status_release) Status status = { 0 };
        if (read_status(&detector->control, pid, &status) < 0 || status.pid != pid ||
            status.generation == detector->generation)
                return false;
        snprintf(evidence, NOTE_MAX, "generation %" PRIu64 " became %" PRIu64, detector->generation,
                 status.generation);
        return true;
}

bool detector_saw_change(const RestartDetector *detector, char evidence[NOTE_MAX]) {
        for (size_t i = 0; i < detector->server.count; i++) {
                const ProcessInfo *process = &detector->server.items[i];
                const char *fate = process_fate(process);
                if (fate) {
                        snprintf(evidence, NOTE_MAX, "process %d (%s) %s", process->pid, process->name, fate);
                        return true;
                }
        }
        if (listener_was_replaced(detector)) {
                snprintf(evidence, NOTE_MAX, "the socket was bound anew");
                return true;
        }
        return saw_new_generation(detector, evidence);
}
