/* A whole 200 response that any number of exchanges can send without a copy. */
#pragma once

#include "base/buffer.h"

typedef struct Stock {
        unsigned references;

        /* The sender's own form of it, which that makes at the first use. */
        void *prepared;
        void (*release_prepared)(void *prepared);

        size_t body_size, fields_size;
        char data[]; /* the body, then the fields */
} Stock;

Stock *stock_new(const Buffer *fields, const Buffer *body); /* NULL without memory */
Stock *stock_ref(Stock *stock);
Stock *stock_unref(Stock *stock); /* accepts NULL, returns NULL */
