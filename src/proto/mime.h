/* Media types by file name. */
#pragma once

#define MIME_UNKNOWN "application/octet-stream"

/* The Content-Type for a path's extension, in any letter case, or MIME_UNKNOWN. */
const char *mime_type(const char *path);

/* The Content-Encoding that the extension implies, or NULL. */
const char *mime_coding(const char *path);
