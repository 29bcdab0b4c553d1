/* Keeps the list of a service's files. */
#include "cli/service/rendering.h"

#include <assert.h>

void rendering_add(Rendering *rendering, RenderedFile file) {
        assert(rendering->count < RENDERED_FILES_MAX);
        rendering->files[rendering->count++] = file;
}

const RenderedFile *rendering_find(const Rendering *rendering, const char *path) {
        for (size_t i = 0; path && i < rendering->count; i++)
                if (streq(rendering->files[i].path, path))
                        return &rendering->files[i];
        return NULL;
}
