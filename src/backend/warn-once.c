/* Remembers the warnings that were logged, by their hashes. */
#include "backend/warn-once.h"

#include "base/buffer.h"
#include "base/log.h"

enum {
        WARNINGS_MAX = 256,
};

void warn_once(const char *format, ...) {
        static uint32_t logged[WARNINGS_MAX];
        static size_t count;
        if (count == WARNINGS_MAX)
                return;

        CLEANUP(buffer_release) Buffer text = { 0 };
        va_list arguments;
        va_start(arguments, format);
        buffer_vprintf(&text, format, arguments);
        va_end(arguments);

        uint32_t hash = text_hash(buffer_data(&text));
        for (size_t i = 0; i < count; i++)
                if (logged[i] == hash)
                        return;
        logged[count++] = hash;
        log_warning("%s%s", buffer_data(&text),
                    count == WARNINGS_MAX ? " (further warnings of this kind are left out)" : "");
}
