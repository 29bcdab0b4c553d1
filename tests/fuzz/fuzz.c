/* The entry from libFuzzer, and the checks that several targets share. */
#include "fuzz.h"

#include <stdio.h>

#include "proto/fields.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        fuzz((Slice){ (const char *) data, size });
        return 0;
}

void invariant_failed(const char *file, int line, const char *condition) {
        fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
        abort();
}

unsigned take_options(Slice *input) {
        return input->size > 0 ? (unsigned char) slice_take(input, 1).data[0] : 0;
}

Cuts way_to_cut(Slice input, unsigned way) {
        size_t hash = 0;
        for (size_t i = 0; i < input.size; i++)
                hash = hash * 31 + (unsigned char) input.data[i];
        size_t place = hash % (input.size + 1);
        return (Cuts[WAYS_TO_CUT]){ { 1, 1 }, { place, SIZE_MAX }, { place % 7, hash % 29 + 2 } }[way];
}

static void check_head(const Reply *reply) {
        static const char *const never_kept[] = { "Connection", "Content-Length", "Keep-Alive",
                                                  "Transfer-Encoding" };
        INVARIANT(reply->status == 101 ? reply->may_upgrade : reply->status >= 200 && reply->status <= 599);
        INVARIANT((reply->status == 101) == (fields_get(&reply->fields, "Upgrade") != NULL));
        INVARIANT(buffer_size(&reply->fields) <= REPLY_HEAD_MAX);
        for (size_t i = 0; i < ELEMENTS(never_kept); i++)
                INVARIANT(!fields_get(&reply->fields, never_kept[i]));
        FIELDS_FOREACH (name, value, &reply->fields) {
                INVARIANT(name[0] && !strpbrk(name, ": \t\r\n"));
                INVARIANT(!strpbrk(value, "\r\n") && slice_trim(slice_of(value)).size == strlen(value));
        }
}

static void check_body(const Reading *reading) {
        const Reply *reply = &reading->reply;
        size_t size = buffer_size(&reading->body);
        bool bodiless = reply->to_head || reply->status == 204 || reply->status == 304;
        if (!reply->has_head || (bodiless && reply->status != 101))
                INVARIANT(size == 0);
        else if (reply->length != LENGTH_UNKNOWN)
                INVARIANT(reading->result == 0 ? size == reply->length : size <= reply->length);
}

void reading_run_checked(Reading *reading, Slice input) {
        const Reading fresh = *reading;
        reading_run(reading, input, UNCUT);
        for (unsigned way = 0; way < WAYS_TO_CUT; way++) {
                CLEANUP(reading_release) Reading cut = fresh;
                reading_run(&cut, input, way_to_cut(input, way));
                INVARIANT(same_bytes(contents(&cut.outcome), contents(&reading->outcome)));
        }

        const Reply *reply = &reading->reply;
        INVARIANT(reading->result == (reply->problem ? -EBADMSG : 0));
        INVARIANT(reply->complete == (reading->result == 0));
        INVARIANT(reply->has_head || !reply->complete);
        INVARIANT(reading->complete || !reading->reusable);
        if (reply->has_head)
                check_head(reply);
        check_body(reading);

        /* A connection that carries another request must stand exactly at the end of this reply. */
        if (reading->reusable) {
                CLEANUP(reading_release) Reading shorter = fresh;
                reading_run(&shorter, (Slice){ input.data, input.size - 1 }, UNCUT);
                INVARIANT(shorter.result == -EBADMSG);
        }
}

bool same_message(const Reading *a, const Reading *b) {
        if (!a->reply.has_head || !b->reply.has_head)
                return a->reply.has_head == b->reply.has_head;
        return a->reply.status == b->reply.status && a->reply.length == b->reply.length &&
               same_bytes(contents(&a->reply.fields), contents(&b->reply.fields)) &&
               same_bytes(contents(&a->body), contents(&b->body));
}
