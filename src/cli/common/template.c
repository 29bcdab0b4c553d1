/* Replaces the placeholders of a template. */
#include "cli/common/template.h"

static const Placeholder *placeholder_at(const char *text, const Placeholder *placeholders) {
        for (; text[0] == '@' && placeholders->key; placeholders++) {
                const char *rest = after_prefix(text + 1, placeholders->key);
                if (rest && rest[0] == '@')
                        return placeholders;
        }
        return NULL;
}

void template_expand(const char *text, const Placeholder *placeholders, Buffer *out) {
        while (*text) {
                const Placeholder *found = placeholder_at(text, placeholders);
                if (found) {
                        buffer_append_text(out, found->value);
                        text += strlen(found->key) + strlen("@@");
                } else
                        buffer_append_char(out, *text++);
        }
}

const char *template_fill(Pool *pool, const char *text, const Placeholder *placeholders) {
        Buffer out = { 0 };
        template_expand(text, placeholders, &out);
        return pool_adopt(pool, buffer_steal(&out));
}
