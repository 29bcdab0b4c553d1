/* The chunked transfer coding, in both directions. */
#include "proto/chunks.h"

#include "proto/fields.h"

void chunk_append(Buffer *out, const char *data, size_t size) {
        if (size == 0)
                return;

        char digits[2 * sizeof(size)];
        size_t first = sizeof(digits);
        for (size_t rest = size; rest > 0; rest /= 16)
                digits[--first] = "0123456789abcdef"[rest % 16];
        buffer_append(out, digits + first, sizeof(digits) - first);
        buffer_append_text(out, "\r\n");
        buffer_append(out, data, size);
        buffer_append_text(out, "\r\n");
}

void chunk_append_last(Buffer *out) {
        buffer_append_text(out, "0\r\n\r\n");
}

static int parse_size_line(Slice text, uint64_t *size) {
        if (text.size == 0 || hex_value(text.data[0]) < 0)
                return -EBADMSG;

        uint64_t value = 0;
        while (text.size > 0 && hex_value(text.data[0]) >= 0) {
                if (value > INT64_MAX / 16)
                        return -EBADMSG;
                value = value * 16 + (uint64_t) hex_value(slice_take(&text, 1).data[0]);
        }

        Slice extensions = slice_trim(text);
        if (extensions.size > 0 && (extensions.data[0] != ';' || !field_is_value(text.data, text.size)))
                return -EBADMSG;
        *size = value;
        return 0;
}

static int take_line(ChunkDecoder *decoder, const Line *line) {
        if (line->bare)
                return -EBADMSG;

        if (decoder->state == CHUNK_TRAILERS) {
                Slice name;
                Slice value;
                if (line->text.size > 0)
                        return line_split_field(line, &name, &value) ? 0 : -EBADMSG;
                decoder->state = CHUNK_DONE;
                return 0;
        }

        decoder->lines.total = 0;
        if (decoder->state == CHUNK_DATA_END) {
                decoder->state = CHUNK_SIZE;
                return 0; /* its limit leaves no room for text */
        }
        int r = parse_size_line(line->text, &decoder->remaining);
        if (r < 0)
                return r;
        decoder->state = decoder->remaining > 0 ? CHUNK_DATA : CHUNK_TRAILERS;
        return 0;
}

static int feed_line(ChunkDecoder *decoder, Slice *input) {
        static const size_t limits[CHUNK_DONE] = {
                [CHUNK_SIZE] = CHUNK_LINE_MAX,
                [CHUNK_DATA_END] = sizeof("\r\n") - 1,
                [CHUNK_TRAILERS] = CHUNK_TRAILERS_MAX,
        };
        Line line;
        int r = line_reader_take(&decoder->lines, input, limits[decoder->state], &line);
        if (r <= 0)
                return r == -EMSGSIZE ? -EBADMSG : r;
        return take_line(decoder, &line);
}

static int feed_data(ChunkDecoder *decoder, Slice *input, Buffer *body) {
        Slice data = slice_take(input, decoder->remaining);
        buffer_append(body, data.data, data.size);
        decoder->remaining -= data.size;
        if (decoder->remaining == 0)
                decoder->state = CHUNK_DATA_END;
        return buffer_error(body);
}

int chunk_decoder_feed(ChunkDecoder *decoder, Slice *input, Buffer *body) {
        while (input->size > 0 && decoder->state != CHUNK_DONE) {
                int r = decoder->state == CHUNK_DATA ? feed_data(decoder, input, body)
                                                     : feed_line(decoder, input);
                if (r < 0)
                        return r;
        }
        return decoder->state == CHUNK_DONE;
}

void chunk_decoder_release(ChunkDecoder *decoder) {
        line_reader_release(&decoder->lines);
}
