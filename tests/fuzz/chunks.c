/* The chunked coding. No cut changes what is decoded, and whatever is encoded comes back. */
#include "fuzz.h"

typedef struct Decoded {
        int result;
        size_t used; /* of the input */
        Buffer body;
} Decoded;

static void decoded_release(Decoded *decoded) {
        buffer_release(&decoded->body);
}

static Decoded decode(Slice input, Cuts cuts) {
        CLEANUP(chunk_decoder_release) ChunkDecoder decoder = { 0 };
        Decoded decoded = { 0 };
        while (input.size > 0 && decoded.result == 0) {
                CLEANUP(freep) char *block = NULL;
                Slice piece = cuts_take(&cuts, &input, &block);
                decoded.result = chunk_decoder_feed(&decoder, &piece, &decoded.body);
                decoded.used += (size_t) (piece.data - block);
                INVARIANT(decoded.result != 0 || piece.size == 0);
        }
        return decoded;
}

/* Walks an accepted coding by its sizes alone, as the laxest reader would, to arrive at the same end. */
static void check_framing(Slice coded, Slice body) {
        for (;;) {
                CLEANUP(freep) char *line = copy_text(take_until(&coded, "\n"));
                uint64_t size = strtoull(line, NULL, 16);
                if (size == 0)
                        break;
                INVARIANT(size <= body.size && same_bytes(slice_take(&coded, size), slice_take(&body, size)));
                INVARIANT(same_bytes(slice_take(&coded, 2), slice_of("\r\n")));
        }
        while (!same_bytes(take_until(&coded, "\n"), slice_of("\r")))
                INVARIANT(coded.size > 0);
        INVARIANT(coded.size == 0 && body.size == 0);
}

static void check_encoding(Slice body, Cuts cuts) {
        CLEANUP(buffer_release) Buffer coded = { 0 };
        for (Slice rest = body; rest.size > 0; cuts.first = cuts.step) {
                Slice piece = slice_take(&rest, cuts.first);
                chunk_append(&coded, piece.data, piece.size);
        }
        chunk_append_last(&coded);

        CLEANUP(decoded_release) Decoded decoded = decode(contents(&coded), UNCUT);
        INVARIANT(decoded.result == 1 && decoded.used == buffer_size(&coded));
        INVARIANT(same_bytes(contents(&decoded.body), body));
}

void fuzz(Slice input) {
        CLEANUP(decoded_release) Decoded whole = decode(input, UNCUT);
        INVARIANT(whole.result == 0 || whole.result == 1 || whole.result == -EBADMSG);
        if (whole.result == 1)
                check_framing((Slice){ input.data, whole.used }, contents(&whole.body));

        for (unsigned way = 0; way < WAYS_TO_CUT; way++) {
                CLEANUP(decoded_release) Decoded cut = decode(input, way_to_cut(input, way));
                INVARIANT(cut.result == whole.result && (cut.result < 0 || cut.used == whole.used));
                INVARIANT(same_bytes(contents(&cut.body), contents(&whole.body)));
        }
        check_encoding(input, way_to_cut(input, (unsigned) (input.size % WAYS_TO_CUT)));
}
