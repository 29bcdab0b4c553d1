/* The request for a container, which root reads. What passes names no path, and comes back as it was. */
#include "proto/container.h"

#include "fuzz.h"

static bool same_list(const char **a, const char **b) {
        for (; *a && *b; a++, b++)
                if (!streq(*a, *b))
                        return false;
        return !*a && !*b;
}

void fuzz(Slice input) {
        CLEANUP(container_request_release) ContainerRequest request = { 0 };
        CLEANUP(container_request_release) ContainerRequest again = { 0 };
        Error error;
        int size = container_request_parse(input.data, input.size, &request, &error);
        if (size <= 0)
                return;
        INVARIANT((size_t) size <= input.size);
        INVARIANT(container_request_parse(input.data, (size_t) size - 1, &again, &error) == 0);
        INVARIANT(!strchr(request.app, '/') && !strchr(request.release, '/') &&
                  !streq(request.release, ".."));
        INVARIANT(request.is_server || request.words[0]);
        for (const char **variable = request.variables; *variable; variable++)
                INVARIANT((*variable)[strcspn(*variable, "=$\"' \n")] == '=');

        CLEANUP(buffer_release) Buffer written = { 0 };
        container_request_write(&request, &written);
        INVARIANT(container_request_parse(buffer_data(&written), buffer_size(&written), &again, &error) ==
                  (int) buffer_size(&written));
        INVARIANT(again.is_server == request.is_server && streq(again.app, request.app) &&
                  streq(again.release, request.release));
        INVARIANT(same_list(again.words, request.words) && same_list(again.variables, request.variables));
}
