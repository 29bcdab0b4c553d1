/* The messages of a lease, which root reads from a service. What is parsed packs to the same again. */
#include "proto/lease.h"

#include "fuzz.h"

static void check_message(Slice input) {
        LeaseMessage message;
        if (lease_message_parse(input.data, input.size, &message) < 0)
                return;
        CLEANUP(buffer_release) Buffer packet = { 0 };
        lease_message_pack(message.word, memchr(input.data, ' ', input.size) ? message.text : NULL, &packet);
        INVARIANT(same_bytes(contents(&packet), input));
}

static void check_foreign_text(Slice input) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        CLEANUP(buffer_release) Buffer packet = { 0 };
        LeaseMessage message;
        buffer_append(&text, input.data, input.size);
        lease_message_pack(LEASE_DOWN, buffer_data(&text), &packet);
        INVARIANT(lease_message_parse(buffer_data(&packet), buffer_size(&packet), &message) == 0);
        INVARIANT(message.word == LEASE_DOWN && after_prefix(buffer_data(&text), message.text));
}

void fuzz(Slice input) {
        check_message(input);
        check_foreign_text(input);
}
