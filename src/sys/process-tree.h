/* What /proc says about this process's descendants. One that cannot be read is taken to be gone. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/buffer.h"

typedef struct ProcessStat {
        pid_t pid, group;
        char name[16];
        bool frozen;  /* by a signal or a debugger */
        bool zombie;  /* it has exited */
        bool is_copy; /* it was forked, and has executed no program since */
        bool catches_sigterm;
        Usec born_at;      /* on CLOCK_BOOTTIME */
        Usec children_cpu; /* of those that it has waited for */
} ProcessStat;

int process_stat_read(pid_t pid, ProcessStat *process);

/* `parent` is NULL for the root of the walk. */
typedef void (*ProcessVisitor)(const ProcessStat *process, const ProcessStat *parent, void *userdata);

/* Visits a process before its children are listed, so a child that is missed was forked after the visit. */
void process_tree_walk(pid_t root, ProcessVisitor visit, void *userdata);

/* Visits the children of the calling thread, adopted ones too. */
void own_children_walk(void (*visit)(pid_t pid, void *userdata), void *userdata);

/* The bytes that it has in memory and no file backs. A page that a fork shares counts for each process. */
uint64_t process_read_private_size(pid_t pid);

/* The soft RLIMIT_LOCKS, or 0 if there is none. */
uint64_t process_read_lock_limit(pid_t pid);

/* Returns 1 if the process has the socket with this inode open, 0 if not, or an error. */
int process_has_socket(pid_t pid, uint64_t inode);

/* Its "cwd" or "exe", or an empty text. */
void process_read_link(pid_t pid, const char *name, char target[PATH_MAX]);

/* Appends its "cmdline" or "environ", in which a NUL ends each word. */
void process_read_words(pid_t pid, const char *name, Buffer *words);

/* Returns 1 if it runs a shell, by name or for a script; 0 if not; -ESRCH once it has begun to exit. */
int process_is_shell(pid_t pid);
