/* Media types by file name. */
#pragma once

/* The Content-Type for a path's extension, in any letter case; application/octet-stream if it is unknown. */
const char *mime_type(const char *path);
