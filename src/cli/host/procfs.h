/* What /proc tells about processes and the Unix sockets that they listen on. */
#pragma once

#include <sys/types.h>
#include <sys/un.h>

#include "base/macro.h"

typedef struct ProcessInfo {
        pid_t pid, parent;
        uint64_t started; /* tells it from a later process with the same id */
        uint64_t stack;   /* moves when it executes a program; 0 for another user's process */
        char name[16];
        bool marked; /* for the caller */
} ProcessInfo;

/* -ESRCH for a process that has ended, whether or not it has been reaped. */
int process_read(pid_t pid, ProcessInfo *process);

/* Nanoseconds of processor time used so far, or 0. */
uint64_t process_work(pid_t pid);

/* These need the process's own user, or root. */
bool process_holds_socket(pid_t pid, uint64_t inode);
bool process_maps_file(pid_t pid, const char *part_of_name);

typedef struct Processes {
        ProcessInfo *items;
        size_t count;
} Processes;

int processes_read(Processes *all);
ProcessInfo *processes_find(const Processes *processes, pid_t pid);
void processes_keep_marked(Processes *processes);
void processes_release(Processes *processes);

typedef struct UnixListener {
        uint64_t inode;                        /* of the socket, not of its file */
        char name[sizeof(struct sockaddr_un)]; /* as it was bound: a path, or @abstract */
} UnixListener;

/* Finds the first named listener of that type in the process's network namespace that `matches` accepts. */
bool unix_listener_find(pid_t pid, int type,
                        bool (*matches)(const UnixListener *listener, const void *userdata),
                        const void *userdata, UnixListener *found);
