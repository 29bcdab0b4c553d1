/* Tells from an app's last words which part of the sandbox stopped it, since those never mention one. */
#pragma once

#include "cli/common/pool.h"

/* Everything is borrowed. */
typedef struct HintContext {
        const char *account; /* NULL for a user's service, which sees the files as they are */
        const char *folder;  /* where the app's relative paths start, or NULL */
        bool has_ip_sockets;
        bool has_network; /* that of the host */
        bool has_memory_limit;
        bool is_container; /* its paths are not the host's, and `has_network` says whether it can call out */
} HintContext;

/* A sentence or two that name the flag to add, or NULL. */
const char *sandbox_hint(Pool *pool, const HintContext *context, const char *output);

/* The path in the last complaint of a read-only file system, or of a lack of permission; or NULL. */
const char *output_names_read_only(Pool *pool, const HintContext *context, const char *output);
const char *output_names_denied(Pool *pool, const HintContext *context, const char *output);

/* What --writable should name, for an app that wants to write to this path. */
const char *folder_to_make_writable(Pool *pool, const char *path);

bool says_file_is_refused(const char *output);
bool says_no_ip_socket(const char *output);
bool says_port_is_banned(const char *output);
bool says_port_is_taken(const char *output);

/* Shortens an app's output from the front, so that an Error has room for it and for advice. The first line,
 * which is lull's own, stays. */
const char *text_keep_end(Pool *pool, const char *text);
