/* The chunked transfer coding, in both directions. */
#pragma once

#include "proto/lines.h"

#define CHUNK_LINE_MAX (4 * KIB)
#define CHUNK_TRAILERS_MAX (32 * KIB)

/* No bytes make no chunk, as an empty one would end the body. */
void chunk_append(Buffer *out, const char *data, size_t size);
void chunk_append_last(Buffer *out);

typedef enum ChunkState {
        CHUNK_SIZE,
        CHUNK_DATA,
        CHUNK_DATA_END,
        CHUNK_TRAILERS,
        CHUNK_DONE,
} ChunkState;

/* A zeroed ChunkDecoder is ready. Extensions and trailers are checked and dropped. */
typedef struct ChunkDecoder {
        ChunkState state;
        uint64_t remaining;
        LineReader lines;
} ChunkDecoder;

/* Takes input until it is used up (0) or the body has ended (1). Fails with -EBADMSG or -ENOMEM. */
int chunk_decoder_feed(ChunkDecoder *decoder, Slice *input, Buffer *body);
void chunk_decoder_release(ChunkDecoder *decoder);
