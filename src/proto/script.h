/* The script that a request runs. */
#pragma once

#include "base/macro.h"

/* What FastCGI and CGI are asked to run. It owns its strings; a zeroed Script is empty. */
typedef struct Script {
        char *root;      /* DOCUMENT_ROOT, with links resolved; NULL on a route without Root */
        char *filename;  /* SCRIPT_FILENAME; NULL on a route without Root */
        char *name;      /* SCRIPT_NAME, decoded; may be empty */
        char *path_info; /* decoded; NULL or empty if there is none */
} Script;

/* Takes over four strings that were just allocated. If one is NULL, it frees the rest and fails. */
int script_adopt(Script *script, Script made);
void script_release(Script *script);
