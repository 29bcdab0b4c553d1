/* Opens what lies beneath a folder, so that no link leads out of it and no special file blocks. */
#pragma once

#include "sys/trail.h"

/* An open folder. It stays the same folder when a link in its path is switched. */
typedef struct Root {
        const char *path; /* borrowed */
        bool links_may_leave;
        char *const *link_folders; /* where they may lead all the same: NULL, or a borrowed list of paths, of
                                      which a relative one starts at the root */
        int fd;
        char *real_path; /* see root_resolve() */
        Trail *trail;    /* if it is set, node_open() marks what it has depended on */
} Root;

#define ROOT_CLOSED ((Root){ .fd = -1 })

/* A file of any type that exists beneath a root. */
typedef struct Node {
        int fd; /* open for reading, or -1 if that is not allowed */
        struct stat status;
        char *target; /* its absolute path without links if a link led to it, else NULL */
} Node;

#define NODE_CLOSED ((Node){ .fd = -1 })

int root_open(Root *root, const char *path, bool links_may_leave);
void root_close(Root *root);

/* Sets root->real_path to the folder's absolute path without links. */
int root_resolve(Root *root);

/* `path` is "/" or "/a/b", without "." or ".." segments. -EXDEV says that a link leads out of the root,
 * to node->target. Whatever *node held is closed first. */
int node_open(Node *node, Root *root, const char *path);
void node_close(Node *node);
