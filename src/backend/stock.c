/* A whole 200 response that any number of exchanges can send without a copy. */
#include "backend/stock.h"

Stock *stock_new(const Buffer *fields, const Buffer *body) {
        Stock *stock = malloc(sizeof(Stock) + buffer_size(body) + buffer_size(fields));
        if (!stock)
                return NULL;
        *stock = (Stock){ .references = 1,
                          .body_size = buffer_size(body),
                          .fields_size = buffer_size(fields) };
        memcpy(stock->data, buffer_data(body), stock->body_size);
        memcpy(stock->data + stock->body_size, buffer_data(fields), stock->fields_size);
        return stock;
}

Stock *stock_ref(Stock *stock) {
        stock->references++;
        return stock;
}

Stock *stock_unref(Stock *stock) {
        if (!stock || --stock->references > 0)
                return NULL;
        if (stock->prepared)
                stock->release_prepared(stock->prepared);
        free(stock);
        return NULL;
}
