/* A CGI program's output. It must read the same inside FastCGI records of any size. */
#include "fuzz.h"
#include "proto/fields.h"

enum {
        TO_HEAD = 1
};

void fuzz(Slice input) {
        unsigned options = take_options(&input);
        CLEANUP(reading_release) Reading plain = { 0 };
        plain.reply = (Reply){ .protocol = PROTOCOL_CGI, .to_head = options & TO_HEAD };
        reading_run_checked(&plain, input);
        INVARIANT(!plain.complete);
        INVARIANT(!fields_get(&plain.reply.fields, "Status"));

        CLEANUP(buffer_release) Buffer records = { 0 };
        while (input.size > 0)
                record_write(&records, RECORD_STDOUT, slice_take(&input, options / 2 + 1), options % 8);
        record_write_end(&records, 0);

        CLEANUP(reading_release) Reading wrapped = { 0 };
        wrapped.reply = (Reply){ .protocol = PROTOCOL_FASTCGI, .to_head = options & TO_HEAD };
        reading_run(&wrapped, contents(&records), UNCUT);
        INVARIANT(same_message(&plain, &wrapped));
        INVARIANT(same_text(plain.reply.problem, wrapped.reply.problem));
        INVARIANT(wrapped.reusable == (wrapped.result == 0));
}
