/* An .htaccess file. The way it is saved changes nothing, and no line before a guard can hide that guard. */
#include "config/htaccess.h"

#include "fuzz.h"

static Htaccess classify(const Buffer *text, bool is_root) {
        Htaccess result;
        INVARIANT(htaccess_classify(buffer_data(text), buffer_size(text), is_root, &result) == 0);
        INVARIANT(result.needs_apache || result.effect == HTACCESS_HARMLESS ||
                  result.effect == HTACCESS_DENIES);
        INVARIANT(!result.guards_all || result.effect >= HTACCESS_DENIES);
        return result;
}

void fuzz(Slice input) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        buffer_append_char(&text, '\n');
        buffer_append(&text, input.data, input.size);
        Htaccess at_root = classify(&text, true);
        INVARIANT(classify(&text, false).effect >= at_root.effect);

        CLEANUP(buffer_release) Buffer saved = { 0 };
        buffer_append_text(&saved, "\xef\xbb\xbf\r\n");
        for (size_t i = 0; i < input.size; i++) {
                if (input.data[i] == '\n' && (i == 0 || input.data[i - 1] != '\r'))
                        buffer_append_char(&saved, '\r');
                buffer_append_char(&saved, input.data[i]);
        }
        Htaccess again = classify(&saved, true);
        INVARIANT(again.effect == at_root.effect && again.guards_all == at_root.guards_all &&
                  again.line == at_root.line);

        buffer_append_text(&text, " \nRewriteRule ^private - [F]\n");
        INVARIANT(classify(&text, true).effect == HTACCESS_RULES);
}
