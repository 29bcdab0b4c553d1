/* Small helpers for bytes and strings in tests. */
#include "text.h"

Slice take_until(Slice *input, const char *separator) {
        const char *found = memmem(input->data, input->size, separator, strlen(separator));
        Slice front = slice_take(input, found ? (size_t) (found - input->data) : input->size);
        slice_take(input, strlen(separator));
        return front;
}

char *copy_text(Slice slice) {
        char *text = malloc(slice.size + 1);
        if (!text)
                abort();
        memcpy(text, slice.data, slice.size);
        text[slice.size] = '\0';
        return text;
}
