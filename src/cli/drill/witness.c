/* Finds a server's processes, its generation and its socket's inode, and notices when they change. */
#include "cli/drill/witness.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/service/client.h"

enum {
        /* A list of processes is not read in one instant, so its parent links could form a circle. */
        ANCESTORS_MAX = 64,
};

static bool has_file(const Address *address) {
        return address->any.sa_family == AF_UNIX && !address_is_abstract(address);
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
static uint64_t socket_inode(const Address *address) {
        struct stat file;
        UnixListener listener;
        if (has_file(address))
                return stat(address->local.sun_path, &file) == 0 ? file.st_ino : 0;
        return unix_listener_find(getpid(), SOCK_STREAM, is_bound_to, address, &listener) ? listener.inode
                                                                                          : 0;
}

static int remember_socket(Witness *witness) {
        const Address *address = &witness->subject->listener;
        closep(&witness->socket_file);
        witness->socket_inode = socket_inode(address);
        if (!has_file(address))
                return 0;

        struct stat file;
        witness->socket_file = open(address->local.sun_path, O_PATH | O_CLOEXEC);
        if (witness->socket_file < 0 || fstat(witness->socket_file, &file) < 0)
                return negative_errno();
        return S_ISSOCK(file.st_mode) ? 0 : -ENOTSOCK;
}

static bool socket_was_rebound(const Witness *witness) {
        uint64_t inode = socket_inode(&witness->subject->listener);
        return inode != 0 && inode != witness->socket_inode;
}

bool witness_take_rebind(Witness *witness) {
        if (!socket_was_rebound(witness))
                return false;
        (void) remember_socket(witness);
        return true;
}

int witness_open(Witness *witness, const Subject *subject, Error *error) {
        *witness = (Witness){ .subject = subject, .socket_file = -1 };
        int r = remember_socket(witness);
        if (r == -ENOTSOCK)
                return error_set(error, r, "%s is not a socket", address_format(&subject->listener).text);
        if (r < 0)
                return error_set(error, r, "cannot use the socket %s: %m",
                                 address_format(&subject->listener).text);
        return 0;
}

void witness_close(Witness *witness) {
        closep(&witness->socket_file);
        processes_release(&witness->server);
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

int witness_survey(Witness *witness, const Progress *progress) {
        Processes *server = &witness->server;
        processes_release(server);
        int r = processes_read(server);
        if (r < 0)
                return r;

        mark_family(server, subject_main_process(witness->subject));
        for (size_t i = 0; i < ANSWERERS_KEPT; i++)
                mark_family(server, progress->answerers[i]);
        UnixListener listener;
        if (unix_listener_find(getpid(), SOCK_STREAM, is_bound_to, &witness->subject->listener, &listener))
                for (size_t i = 0; i < server->count; i++)
                        if (process_holds_socket(server->items[i].pid, listener.inode))
                                mark_family(server, server->items[i].pid);

        processes_keep_marked(server);
        witness->work = total_work(server);
        return 0;
}

/* What has become of the process, or NULL if nothing has. */
static const char *process_fate(const ProcessInfo *before) {
        ProcessInfo now;
        int r = process_read(before->pid, &now);
        if (r == -ESRCH || (r == 0 && now.started != before->started))
                return "ended";
        return r == 0 && now.stack != 0 && before->stack != 0 && now.stack != before->stack ? "executed anew"
                                                                                            : NULL;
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

/* Another program's packet sockets are none of our business, so only lull is asked. */
static bool learn_generation(Witness *witness, const ProcessInfo *process) {
        UnixListener control;
        CLEANUP(status_release) Status status = { 0 };
        if (!(streq(process->name, "lull") || process_maps_file(process->pid, "/liblull.so")) ||
            !unix_listener_find(process->pid, SOCK_SEQPACKET, is_held_by, process, &control) ||
            read_status(&control, process->pid, &status) < 0 || status.pid != process->pid)
                return false;
        witness->control = control;
        witness->generation = status.generation;
        return true;
}

void witness_survey_again(Witness *witness) {
        Processes *server = &witness->server;
        witness->server_worked = total_work(server) != witness->work;
        size_t surveyed = server->count;
        for (size_t i = 0; i < server->count; i++)
                server->items[i].marked = !process_fate(&server->items[i]);
        processes_keep_marked(server);
        witness->outdated = server->count == 0 || server->count < surveyed;

        /* The apps of an earlier generation end when they please, so lull alone speaks for its server. */
        witness->control = (UnixListener){ 0 };
        for (size_t i = 0; i < server->count; i++)
                if (learn_generation(witness, &server->items[i])) {
                        server->items[0] = server->items[i];
                        server->count = 1;
                        witness->outdated = false;
                }
}

static bool saw_new_generation(const Witness *witness, char evidence[NOTE_MAX]) {
        if (witness->control.name[0] == '\0')
                return false;
        pid_t pid = witness->server.items[0].pid;
        CLEANUP(status_release) Status status = { 0 };
        if (read_status(&witness->control, pid, &status) < 0 || status.pid != pid ||
            status.generation == witness->generation)
                return false;
        snprintf(evidence, NOTE_MAX, "generation %" PRIu64 " became %" PRIu64, witness->generation,
                 status.generation);
        return true;
}

bool witness_saw_change(const Witness *witness, char evidence[NOTE_MAX]) {
        for (size_t i = 0; i < witness->server.count; i++) {
                const ProcessInfo *process = &witness->server.items[i];
                const char *fate = process_fate(process);
                if (fate) {
                        snprintf(evidence, NOTE_MAX, "process %d (%s) %s", process->pid, process->name, fate);
                        return true;
                }
        }
        if (!socket_was_rebound(witness))
                return saw_new_generation(witness, evidence);
        snprintf(evidence, NOTE_MAX, "the socket was bound anew");
        return true;
}
