/* Follows the frames that a server sends on a WebSocket, so that lull can close it in the server's place. */
#pragma once

#include "base/buffer.h"

/* A zeroed one stands before the first frame. */
typedef struct Frames {
        uint64_t payload; /* bytes of the present frame that are yet to come */
        uint8_t head[14], head_size;
        bool closed; /* the server has begun a Close frame itself */
} Frames;

void frames_follow(Frames *frames, const char *data, size_t size);

/* Appends a Close frame that says "going away", unless the server has sent one or is in the middle of a
 * frame. */
void frames_close(const Frames *frames, Buffer *out);
