/* FastCGI records, for a connection that carries one responder request at a time. */
#include "proto/fastcgi.h"

enum {
        VERSION = 1,
        REQUEST_ID = 1,
        ROLE_RESPONDER = 1,
        FLAG_KEEP_CONNECTION = 1,
        FIXED_CONTENT_SIZE = 8, /* of BEGIN_REQUEST and END_REQUEST */
        PROTOCOL_STATUS_OFFSET = 4,
        STATUS_COMPLETE = 0,
        STATUS_OVERLOADED = 2,
        SHORT_LENGTH_MAX = 127,
        LONG_LENGTH_SIZE = 4,
        LONG_LENGTH_FLAG = 0x80,
        PAIR_LENGTHS_MAX = 2 * LONG_LENGTH_SIZE,
};

/* Offsets in a record's header. Numbers of two bytes are big-endian. */
enum {
        AT_VERSION = 0,
        AT_TYPE = 1,
        AT_REQUEST_ID = 2,
        AT_CONTENT_LENGTH = 4,
        AT_PADDING_LENGTH = 6,
};

static void header_write(void *to, RecordType type, size_t length) {
        const uint8_t header[RECORD_HEADER_SIZE] = {
                [AT_VERSION] = VERSION,
                [AT_TYPE] = (uint8_t) type,
                [AT_REQUEST_ID + 1] = REQUEST_ID,
                [AT_CONTENT_LENGTH] = (uint8_t) (length >> 8),
                [AT_CONTENT_LENGTH + 1] = (uint8_t) length,
        };
        memcpy(to, header, sizeof(header));
}

static void record_append(Buffer *out, RecordType type, const void *content, size_t length) {
        char header[RECORD_HEADER_SIZE];
        header_write(header, type, length);
        buffer_append(out, header, sizeof(header));
        buffer_append(out, content, length);
}

void record_append_stdin(Buffer *out, const char *data, size_t size) {
        for (Slice rest = { data, size }; rest.size > 0;) {
                Slice content = slice_take(&rest, RECORD_CONTENT_MAX);
                record_append(out, RECORD_STDIN, content.data, content.size);
        }
}

void record_append_stdin_end(Buffer *out) {
        record_append(out, RECORD_STDIN, "", 0);
}

static char *params_at(const ParamsWriter *writer, size_t offset) {
        return writer->out->memory + writer->out->start + offset;
}

static void params_close_record(ParamsWriter *writer, size_t end) {
        header_write(params_at(writer, writer->record), RECORD_PARAMS,
                     end - writer->record - RECORD_HEADER_SIZE);
        writer->record = end;
}

ParamsWriter params_begin(Buffer *out, bool keep_connection) {
        const uint8_t begin[FIXED_CONTENT_SIZE] = { 0, ROLE_RESPONDER,
                                                    keep_connection ? FLAG_KEEP_CONNECTION : 0 };
        record_append(out, RECORD_BEGIN_REQUEST, begin, sizeof(begin));

        ParamsWriter writer = { .out = out, .record = buffer_size(out) };
        record_append(out, RECORD_PARAMS, "", 0);
        return writer;
}

void params_pair_begin(ParamsWriter *writer) {
        writer->pair = buffer_size(writer->out);
}

static size_t length_write(uint8_t *to, size_t length) {
        if (length <= SHORT_LENGTH_MAX) {
                to[0] = (uint8_t) length;
                return 1;
        }
        const uint8_t bytes[LONG_LENGTH_SIZE] = { LONG_LENGTH_FLAG, (uint8_t) (length >> 16),
                                                  (uint8_t) (length >> 8), (uint8_t) length };
        memcpy(to, bytes, sizeof(bytes));
        return sizeof(bytes);
}

/* For a pair that is larger than a record. */
static void params_split_record(ParamsWriter *writer) {
        Buffer *out = writer->out;
        for (size_t end;
             (end = writer->record + RECORD_HEADER_SIZE + RECORD_CONTENT_MAX) < buffer_size(out);) {
                if (!buffer_reserve(out, RECORD_HEADER_SIZE))
                        return;
                params_close_record(writer, end);
                memmove(params_at(writer, end + RECORD_HEADER_SIZE), params_at(writer, end),
                        buffer_size(out) - end);
                buffer_commit(out, RECORD_HEADER_SIZE);
        }
}

/* Moves the name and value up to make room for their lengths, and for a new record's header if need be. */
void params_pair_end(ParamsWriter *writer, size_t name_length) {
        Buffer *out = writer->out;
        size_t size = buffer_size(out) - writer->pair;
        if (!buffer_reserve(out, RECORD_HEADER_SIZE + PAIR_LENGTHS_MAX))
                return;

        uint8_t lengths[PAIR_LENGTHS_MAX];
        size_t lengths_size = length_write(lengths, name_length);
        lengths_size += length_write(lengths + lengths_size, size - name_length);

        size_t gap = lengths_size;
        bool is_first = writer->pair == writer->record + RECORD_HEADER_SIZE;
        if (!is_first && buffer_size(out) + gap - writer->record > RECORD_HEADER_SIZE + RECORD_CONTENT_MAX) {
                params_close_record(writer, writer->pair);
                gap += RECORD_HEADER_SIZE;
        }
        char *pair = params_at(writer, writer->pair);
        memmove(pair + gap, pair, size);
        memcpy(pair + gap - lengths_size, lengths, lengths_size);
        buffer_commit(out, gap);
        params_split_record(writer);
}

void params_end(ParamsWriter *writer) {
        if (buffer_error(writer->out) < 0 || buffer_size(writer->out) == writer->record + RECORD_HEADER_SIZE)
                return;
        params_close_record(writer, buffer_size(writer->out));
        record_append(writer->out, RECORD_PARAMS, "", 0);
}

static size_t header_number(const RecordDecoder *decoder, size_t offset) {
        return (size_t) decoder->header[offset] << 8 | decoder->header[offset + 1];
}

/* Returns what is wrong with a header that has just become whole, or NULL. */
static const char *decoder_accept_header(RecordDecoder *decoder) {
        decoder->content = header_number(decoder, AT_CONTENT_LENGTH);
        decoder->padding = decoder->header[AT_PADDING_LENGTH];

        uint8_t type = decoder->header[AT_TYPE];
        if (decoder->header[AT_VERSION] != VERSION)
                return "something other than a FastCGI record";
        if (type != RECORD_STDOUT && type != RECORD_STDERR && type != RECORD_END_REQUEST)
                return "a FastCGI record of an unexpected type";
        if (header_number(decoder, AT_REQUEST_ID) != REQUEST_ID)
                return "a FastCGI record for another request";
        if (type == RECORD_END_REQUEST && decoder->content != FIXED_CONTENT_SIZE)
                return "a malformed FastCGI END_REQUEST record";
        return NULL;
}

static int decoder_take_end(RecordDecoder *decoder, Slice *input, const char **problem) {
        for (; decoder->content > 0 && input->size > 0; decoder->content--) {
                uint8_t byte = (uint8_t) slice_take(input, 1).data[0];
                if (FIXED_CONTENT_SIZE - decoder->content == PROTOCOL_STATUS_OFFSET)
                        decoder->protocol_status = byte;
        }
        decoder->padding -= slice_take(input, decoder->padding).size;
        if (decoder->content > 0 || decoder->padding > 0)
                return 0;
        if (decoder->protocol_status == STATUS_COMPLETE)
                return RECORD_END_REQUEST;

        *problem = decoder->protocol_status == STATUS_OVERLOADED
                           ? "a FastCGI refusal because it is overloaded"
                           : "a FastCGI refusal of the request";
        return -EBADMSG;
}

int record_decoder_take(RecordDecoder *decoder, Slice *input, Slice *content, const char **problem) {
        if (decoder->header_size < RECORD_HEADER_SIZE) {
                Slice part = slice_take(input, RECORD_HEADER_SIZE - decoder->header_size);
                memcpy(decoder->header + decoder->header_size, part.data, part.size);
                decoder->header_size += part.size;
                if (decoder->header_size < RECORD_HEADER_SIZE)
                        return 0;

                const char *wrong = decoder_accept_header(decoder);
                if (wrong) {
                        *problem = wrong;
                        return -EBADMSG;
                }
        }
        if (decoder->header[AT_TYPE] == RECORD_END_REQUEST)
                return decoder_take_end(decoder, input, problem);

        *content = slice_take(input, decoder->content);
        decoder->content -= content->size;
        decoder->padding -= slice_take(input, decoder->padding).size;
        if (decoder->content == 0 && decoder->padding == 0)
                decoder->header_size = 0;
        return content->size > 0 ? decoder->header[AT_TYPE] : 0;
}
