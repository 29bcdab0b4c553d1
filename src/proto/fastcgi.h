/* FastCGI records, for a connection that carries one responder request at a time. */
#pragma once

#include "base/buffer.h"
#include "proto/syntax.h"

enum {
        RECORD_HEADER_SIZE = 8,
        RECORD_CONTENT_MAX = 65535,
};

typedef enum RecordType {
        RECORD_BEGIN_REQUEST = 1,
        RECORD_END_REQUEST = 3,
        RECORD_PARAMS = 4,
        RECORD_STDIN = 5,
        RECORD_STDOUT = 6,
        RECORD_STDERR = 7,
} RecordType;

/* Writes BEGIN_REQUEST and the PARAMS stream. Between pair_begin() and pair_end() the caller appends the name
 * and then the value to `out`. PHP cannot read a pair that spans two records, so only one that is larger than
 * a record does. */
typedef struct ParamsWriter {
        Buffer *out;
        size_t record, pair; /* offsets in `out` */
} ParamsWriter;

ParamsWriter params_begin(Buffer *out, bool keep_connection);
void params_pair_begin(ParamsWriter *writer);
void params_pair_end(ParamsWriter *writer, size_t name_length);
void params_end(ParamsWriter *writer);

/* No bytes make no record, as an empty one would end the stream. */
void record_append_stdin(Buffer *out, const char *data, size_t size);
void record_append_stdin_end(Buffer *out);

/* A zeroed RecordDecoder is ready. It owns nothing. */
typedef struct RecordDecoder {
        uint8_t header[RECORD_HEADER_SIZE];
        size_t header_size;
        size_t content, padding; /* still to come */
        uint8_t protocol_status;
} RecordDecoder;

/* Takes some of an input that is not empty. Returns RECORD_STDOUT or RECORD_STDERR with a piece of that
 * stream in *content, RECORD_END_REQUEST after that record's last byte, 0 if there is nothing to tell, or
 * -EBADMSG with a constant phrase in *problem. */
int record_decoder_take(RecordDecoder *decoder, Slice *input, Slice *content, const char **problem);
