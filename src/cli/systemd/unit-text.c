/* Text that stays text in a unit file. */
#include "cli/systemd/unit-text.h"

#include "config/words.h"

const char *unit_text(Pool *pool, const char *text, const char *doubled) {
        Buffer escaped = { 0 };
        for (; *text; text++) {
                if (strchr(doubled, *text))
                        buffer_append_char(&escaped, *text);
                buffer_append_char(&escaped, *text);
        }
        return pool_adopt(pool, buffer_steal(&escaped));
}

const char *unit_word(Pool *pool, const char *text, const char *doubled) {
        Buffer word = { 0 };
        word_write(unit_text(pool, text, doubled), &word);
        return pool_adopt(pool, buffer_steal(&word));
}

const char *unit_undouble(Pool *pool, const char *text, char doubled) {
        Buffer plain = { 0 };
        for (; *text; text++) {
                buffer_append_char(&plain, *text);
                if (text[0] == doubled && text[1] == doubled)
                        text++;
        }
        return pool_adopt(pool, buffer_steal(&plain));
}
