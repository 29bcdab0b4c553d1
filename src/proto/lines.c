/* Cuts lines out of bytes that arrive in pieces. */
#include "proto/lines.h"

#include "proto/fields.h"

int line_reader_take(LineReader *reader, Slice *input, size_t limit, Line *line) {
        if (reader->lent)
                buffer_clear(&reader->partial);
        reader->lent = false;

        const char *end = memchr(input->data, '\n', input->size);
        Slice text = slice_take(input, end ? (size_t) (end - input->data) + 1 : input->size);
        if (text.size > limit - reader->total)
                return -EMSGSIZE;
        reader->total += text.size;

        if (!end || buffer_size(&reader->partial) > 0) {
                buffer_append(&reader->partial, text.data, text.size);
                if (!end || buffer_error(&reader->partial) < 0)
                        return buffer_error(&reader->partial);
                text = (Slice){ buffer_data(&reader->partial), buffer_size(&reader->partial) };
                reader->lent = true;
        }

        line->bare = text.size < 2 || text.data[text.size - 2] != '\r';
        line->text = (Slice){ text.data, text.size - (line->bare ? 1 : 2) };
        return 1;
}

void line_reader_release(LineReader *reader) {
        buffer_release(&reader->partial);
}

bool line_split_field(const Line *line, Slice *name, Slice *value) {
        Slice rest = line->text;
        const char *colon = memchr(rest.data, ':', rest.size);
        if (!colon)
                return false;
        *name = slice_take(&rest, (size_t) (colon - rest.data));
        slice_take(&rest, 1);
        *value = slice_trim(rest);
        return field_is_name(name->data, name->size) && field_is_value(value->data, value->size);
}
