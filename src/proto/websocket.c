/* The framing of RFC 6455, as far as it tells where a frame ends. */
#include "proto/websocket.h"

enum {
        OPCODE_BITS = 0x0f,
        OPCODE_CLOSE = 8,
        IS_MASKED = 0x80,
        MASK_SIZE = 4,
        LENGTH_BITS = 0x7f,
        LENGTH_IN_2_BYTES = 126,
        LENGTH_IN_8_BYTES = 127,
};

static void frames_take_head_byte(Frames *frames, uint8_t byte) {
        frames->head[frames->head_size++] = byte;
        frames->closed |= (frames->head[0] & OPCODE_BITS) == OPCODE_CLOSE;
        if (frames->head_size < 2)
                return;

        unsigned length = frames->head[1] & LENGTH_BITS;
        unsigned extra = 0;
        if (length >= LENGTH_IN_2_BYTES)
                extra = length == LENGTH_IN_8_BYTES ? 8 : 2;
        if (frames->head_size < 2 + extra + (frames->head[1] & IS_MASKED ? MASK_SIZE : 0))
                return;

        frames->payload = extra > 0 ? 0 : length;
        for (unsigned i = 0; i < extra; i++)
                frames->payload = frames->payload << 8 | frames->head[2 + i];
        frames->head_size = 0;
}

void frames_follow(Frames *frames, const char *data, size_t size) {
        for (size_t i = 0; i < size;) {
                size_t skipped = MIN(frames->payload, size - i);
                frames->payload -= skipped;
                i += skipped;
                if (i < size)
                        frames_take_head_byte(frames, (uint8_t) data[i++]);
        }
}

void frames_close(const Frames *frames, Buffer *out) {
        static const char going_away[] = "\x88\x02\x03\xe9"; /* status 1001 */
        if (!frames->closed && frames->head_size == 0 && frames->payload == 0)
                buffer_append_text(out, going_away);
}
