/* A growing run of bytes. */
#include "base/buffer.h"

#include <stdio.h>

const char buffer_nothing[] = "";

enum {
        FIRST_CAPACITY = 256,
        DECIMAL_DIGITS_MAX = 20,
};

static bool buffer_grow(Buffer *buffer, size_t size) {
        size_t used = buffer_size(buffer);
        if (size > SIZE_MAX / 4 - used)
                return false;

        if (buffer->start > 0) {
                memmove(buffer->memory, buffer->memory + buffer->start, used + 1);
                buffer->start = 0;
                buffer->end = used;
                if (size < buffer->capacity - used)
                        return true;
        }

        size_t doubled = MAX(2 * buffer->capacity, (size_t) FIRST_CAPACITY);
        size_t capacity = MAX(used + size + 1, doubled);
        char *memory = realloc(buffer->memory, capacity);
        if (!memory)
                return false;
        memory[used] = '\0';
        buffer->memory = memory;
        buffer->capacity = capacity;
        return true;
}

char *buffer_reserve(Buffer *buffer, size_t size) {
        if (!buffer->failed && size >= buffer->capacity - buffer->end)
                buffer->failed = !buffer_grow(buffer, size);
        return buffer->failed ? NULL : buffer->memory + buffer->end;
}

void buffer_commit(Buffer *buffer, size_t size) {
        buffer->end += size;
        buffer->memory[buffer->end] = '\0';
}

void buffer_append(Buffer *buffer, const void *data, size_t size) {
        char *room = size > 0 ? buffer_reserve(buffer, size) : NULL;
        if (!room)
                return;
        memcpy(room, data, size);
        buffer_commit(buffer, size);
}

void buffer_append_char(Buffer *buffer, char byte) {
        buffer_append(buffer, &byte, 1);
}

void buffer_append_number(Buffer *buffer, uint64_t number) {
        char digits[DECIMAL_DIGITS_MAX];
        size_t first = sizeof(digits);
        do {
                digits[--first] = (char) ('0' + number % 10);
                number /= 10;
        } while (number > 0);
        buffer_append(buffer, digits + first, sizeof(digits) - first);
}

void buffer_vprintf(Buffer *buffer, const char *format, va_list arguments) {
        va_list copy;
        va_copy(copy, arguments);
        int length = vsnprintf(NULL, 0, format, copy);
        va_end(copy);

        char *room = length < 0 ? NULL : buffer_reserve(buffer, (size_t) length);
        if (!room) {
                buffer->failed = true;
                return;
        }
        (void) vsnprintf(room, (size_t) length + 1, format, arguments);
        buffer_commit(buffer, (size_t) length);
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
        va_list arguments;
        va_start(arguments, format);
        buffer_vprintf(buffer, format, arguments);
        va_end(arguments);
}

size_t utf8_sequence_length(const char *data, size_t size) {
        static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
        const unsigned char *bytes = (const unsigned char *) data;
        if (bytes[0] < 0x80)
                return 1;
        if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
                return 0;

        size_t length = 2 + (size_t) (bytes[0] >= 0xe0) + (size_t) (bytes[0] >= 0xf0);
        if (length > size)
                return 0;
        uint32_t point = bytes[0] & (0x7fU >> length);
        for (size_t i = 1; i < length; i++) {
                if ((bytes[i] & 0xc0) != 0x80)
                        return 0;
                point = point << 6 | (bytes[i] & 0x3fU);
        }
        bool surrogate = point >= 0xd800 && point <= 0xdfff;
        return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(const unsigned char *bytes, size_t length) {
        if (length == 1)
                return (bytes[0] < ' ' && bytes[0] != '\t') || bytes[0] == 0x7f;
        if (length == 2)
                return bytes[0] == 0xc2 && bytes[1] < 0xa0;
        /* U+2028 to U+202E and U+2066 to U+2069 break a line, or reorder what follows. */
        return bytes[0] == 0xe2 && ((bytes[1] == 0x80 && bytes[2] >= 0xa8 && bytes[2] <= 0xae) ||
                                    (bytes[1] == 0x81 && bytes[2] >= 0xa6 && bytes[2] <= 0xa9));
}

void buffer_append_printable(Buffer *buffer, const char *data, size_t size) {
        for (size_t i = 0; i < size;) {
                size_t length = utf8_sequence_length(data + i, size - i);
                if (length == 0 || is_control((const unsigned char *) data + i, length)) {
                        buffer_printf(buffer, "\\x%02x", (unsigned char) data[i++]);
                        continue;
                }
                buffer_append(buffer, data + i, length);
                i += length;
        }
}

void buffer_consume(Buffer *buffer, size_t size) {
        buffer->start += size;
        if (buffer->start == buffer->end)
                buffer_truncate(buffer, 0);
}

void buffer_truncate(Buffer *buffer, size_t size) {
        if (size == 0)
                buffer->start = 0;
        buffer->end = buffer->start + size;
        if (buffer->memory)
                buffer->memory[buffer->end] = '\0';
}

void buffer_clear(Buffer *buffer) {
        buffer_truncate(buffer, 0);
        buffer->failed = false;
}

char *buffer_steal(Buffer *buffer) {
        char *text = NULL;
        if (buffer_reserve(buffer, 0)) {
                text = TAKE(buffer->memory);
                memmove(text, text + buffer->start, buffer_size(buffer) + 1);
        }
        buffer_release(buffer);
        return text;
}

void buffer_release(Buffer *buffer) {
        free(buffer->memory);
        *buffer = (Buffer){ 0 };
}
