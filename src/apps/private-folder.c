/* Makes the apps' private folder, and names in it. */
#include "apps/private-folder.h"

#include <stdio.h>

enum {
        FOLDER_MAX = 80, /* leaves room in sun_path for a name */
};

static char folder[FOLDER_MAX];
static uint64_t names_given;

static int make_folder(Error *error) {
        const char *parents[] = { getenv("RUNTIME_DIRECTORY"), getenv("XDG_RUNTIME_DIR"), getenv("TMPDIR"),
                                  "/tmp" };
        for (size_t i = 0; i < ELEMENTS(parents); i++) {
                if (!parents[i] || parents[i][0] != '/')
                        continue;
                int length = (int) strcspn(parents[i], ":");
                if (snprintf(folder, sizeof(folder), "%.*s/lull-XXXXXX", length, parents[i]) < FOLDER_MAX &&
                    mkdtemp(folder))
                        return 0;
        }
        folder[0] = '\0';
        return error_set(error, negative_errno(), "cannot make a folder in $RUNTIME_DIRECTORY or /tmp: %m");
}

int private_folder_new_path(const char *suffix, Address *address, Error *error) {
        /* Cleaners of /tmp take folders that have been empty for long. */
        int r = folder[0] && access(folder, W_OK) == 0 ? 0 : make_folder(error);
        if (r < 0)
                return r;
        char path[2 * FOLDER_MAX];
        (void) snprintf(path, sizeof(path), "%s/%ju.%s", folder, (uintmax_t) ++names_given, suffix);
        return address_parse(path, address, error);
}

void private_folder_remove(void) {
        if (folder[0])
                (void) rmdir(folder);
        folder[0] = '\0';
}
