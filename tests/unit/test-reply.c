/* Replies of apps in all three protocols. Each is read at every split point, and byte by byte. */
#include "reading.h"
#include "unit.h"

#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED OK "Transfer-Encoding: chunked\r\n\r\n"
#define SWITCHING "HTTP/1.1 101 Switching Protocols\r\n"
#define BAD_STATUS "refused: a malformed status line"
#define BAD_FIELD "refused: a malformed header field"
#define BAD_LENGTH "refused: a malformed Content-Length"
#define BAD_CODING "refused: a transfer coding other than chunked"
#define BAD_CHUNK "refused: a malformed chunk"
#define BARE_LINE "refused: a line that is not HTTP, or ends without CR"
#define CUT_SHORT "refused: a body that was cut short"

/* The outcome ends in "reusable" or "complete" if the reply ended itself, and in "ended" if the stream did.
 */
typedef struct Case {
        const char *input, *outcome;
} Case;

static void expect_with_cuts(Reply setup, Slice input, Cuts cuts, const char *outcome) {
        CLEANUP(reading_release) Reading reading = { .reply = setup };
        reading_run(&reading, input, cuts);
        if (!same_bytes(contents(&reading.outcome), slice_of(outcome)))
                ck_abort_msg("cut at %zu, then every %zu: \"%.200s\" instead of \"%.200s\"", cuts.first,
                             cuts.step, buffer_data(&reading.outcome), outcome);
}

static void expect(Reply setup, Slice input, const char *outcome) {
        expect_with_cuts(setup, input, (Cuts){ 1, 1 }, outcome);
        for (size_t split = 0; split <= input.size; split++)
                expect_with_cuts(setup, input, (Cuts){ split, SIZE_MAX }, outcome);
}

static const Reply http = { .protocol = PROTOCOL_HTTP };
static const Reply cgi = { .protocol = PROTOCOL_CGI };
static const Reply fastcgi = { .protocol = PROTOCOL_FASTCGI };

static const Case responses[] = {
        { OK "Content-Length: 5\r\n\r\nhello", "200 length=5 <hello> reusable" },
        { OK "content-length:0\r\n\r\n", "200 length=0 reusable" },
        { OK "Content-Length: 2\r\nContent-Length: 02\r\n\r\nhi", "200 length=2 <hi> reusable" },
        { OK "Content-Length: 2\r\n\r\nhi" OK, "200 length=2 <hi> complete" },
        { OK "Content-Length: 2\r\nConnection: Close\r\n\r\nhi", "200 length=2 <hi> complete" },
        { "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nhi", "200 length=2 <hi> complete" },
        { OK "\r\nto the end\r\n\r\n", "200 <to the end\r\n\r\n> ended" },
        { "HTTP/1.1 599\r\n\r\n", "599 ended" },
        { "HTTP/1.1 404 \r\n\r\n", "404 ended" },
        { "HTTP/1.1 204 No Content\r\n\r\n", "204 reusable" },
        { "HTTP/1.1 204 No Content\r\nContent-Length: 2\r\n\r\nhi", "204 length=2 complete" },
        { "HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n", "304 length=5 reusable" },
        { "HTTP/1.1 304 Not Modified\r\nTransfer-Encoding: chunked\r\n\r\n", "304 reusable" },
        { "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: </a>\r\nContent-Length: 9\r\n\r\n" OK
          "Content-Length: 2\r\n\r\nhi",
          "200 length=2 <hi> reusable" },

        { OK "Set-Cookie: a=1\r\nx-y:\t b  c \r\nSet-Cookie: b=2\r\nEmpty:\r\nName: caf\xc3\xa9\r\n\r\n",
          "200 [Set-Cookie: a=1] [x-y: b  c] [Set-Cookie: b=2] [Empty: ] [Name: caf\xc3\xa9] ended" },
        { OK "Status: 404\r\nLocation: /a\r\n\r\n", "200 [Status: 404] [Location: /a] ended" },
        { OK "A: 1\r\nConnection: a, keep-alive\r\nConnection: ,C\r\nB: 2\r\nc: 3\r\nKeep-Alive: max=5\r\n"
             "Upgrade: h2\r\nTrailer: Sum\r\nProxy-Connection: x\r\n\r\n",
          "200 [B: 2] ended" },
        { OK "Connection: content-length\r\nContent-Length: 2\r\n\r\nhi", "200 length=2 <hi> reusable" },

        { CHUNKED "2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n", "200 <hello> reusable" },
        { CHUNKED "00A ;a=\"b c\"\r\n0\r\n\r\n56789\r\n0;x\r\nSum: 1\r\n\r\n",
          "200 <0\r\n\r\n56789> reusable" },
        { CHUNKED "0\r\n\r\nx", "200 complete" },
        { CHUNKED "5\r\nhello\r\n", "200 <hello> " CUT_SHORT },
        { CHUNKED "2\r\nhello\r\n0\r\n\r\n", "200 <he> " BAD_CHUNK },
        { CHUNKED "2\r\nhi\n0\r\n\r\n", "200 <hi> " BAD_CHUNK },
        { CHUNKED "2\nhi\r\n0\r\n\r\n", "200 " BAD_CHUNK },
        { CHUNKED "2;a\rb\r\nhi\r\n", "200 " BAD_CHUNK },
        { CHUNKED "\r\n", "200 " BAD_CHUNK },
        { CHUNKED " 2\r\nhi\r\n", "200 " BAD_CHUNK },
        { CHUNKED "-2\r\nhi\r\n", "200 " BAD_CHUNK },
        { CHUNKED "0x2\r\nhi\r\n", "200 " BAD_CHUNK },
        { CHUNKED "7fffffffffffffff\r\nhi", "200 <hi> " CUT_SHORT },
        { CHUNKED "8000000000000000\r\nhi", "200 " BAD_CHUNK },
        { CHUNKED "10000000000000002\r\nhi\r\n", "200 " BAD_CHUNK },
        { CHUNKED "0\r\nno field\r\n\r\n", "200 " BAD_CHUNK },

        { "", "refused: no reply" },
        { OK "A: b\r\n", "refused: an incomplete head" },
        { "HTTP/1.1 100 Continue\r\n\r\n", "refused: an incomplete head" },
        { OK "Content-Length: 5\r\n\r\nhell", "200 length=5 <hell> " CUT_SHORT },
        { "\r\n" OK "\r\n", BAD_STATUS },
        { "HTTP/2.0 200 OK\r\n\r\n", BAD_STATUS },
        { "http/1.1 200 OK\r\n\r\n", BAD_STATUS },
        { "HTTP/1.1 \r\n\r\n", BAD_STATUS },
        { "HTTP/1.1  200 OK\r\n\r\n", BAD_STATUS },
        { "HTTP/1.1 20\r\n\r\n", BAD_STATUS },
        { "HTTP/1.1 2000 OK\r\n\r\n", BAD_STATUS },
        { "HTTP/1.1 099 Low\r\n\r\n", BAD_STATUS },
        { "HTTP/1.1 600 High\r\n\r\n", BAD_STATUS },
        { "HTTP/1.1 200 O\rK\r\n\r\n", BAD_STATUS },
        { "Traceback (most recent call last):\n", BARE_LINE },
        { OK "A: b\n\r\n", BARE_LINE },
        { OK "\n", BARE_LINE },
        { OK "A : b\r\n\r\n", BAD_FIELD },
        { OK ": b\r\n\r\n", BAD_FIELD },
        { OK "no colon\r\n\r\n", BAD_FIELD },
        { OK "A: b\r\n folded: c\r\n\r\n", BAD_FIELD },
        { OK "A: b\rSet-Cookie: c\r\n\r\n", BAD_FIELD },
        { OK "A: \x7f\r\n\r\n", BAD_FIELD },
        { OK "Content-Length:\r\n\r\n", BAD_LENGTH },
        { OK "Content-Length: +2\r\n\r\nhi", BAD_LENGTH },
        { OK "Content-Length: 2, 2\r\n\r\nhi", BAD_LENGTH },
        { OK "Content-Length: 18446744073709551615\r\n\r\n", BAD_LENGTH },
        { OK "Content-Length: 2\r\nContent-Length: 3\r\n\r\n", "refused: Content-Length fields that differ" },
        { OK "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
          "refused: both Content-Length and Transfer-Encoding" },
        { OK "Transfer-Encoding: gzip, chunked\r\n\r\n", BAD_CODING },
        { OK "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n", BAD_CODING },
        { "HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", "refused: Transfer-Encoding in HTTP/1.0" },
        { SWITCHING "Upgrade: websocket\r\n\r\n", "refused: a 101 that was not asked for" },
};

START_TEST(a_response_reads_the_same_at_every_split) {
        expect(http, slice_of(responses[_i].input), responses[_i].outcome);
}
END_TEST

START_TEST(a_nul_in_a_field_is_refused) {
        static const char input[] = OK "A: b\0Set-Cookie\0c\r\n\r\n";
        expect(http, (Slice){ input, sizeof(input) - 1 }, BAD_FIELD);
}
END_TEST

START_TEST(a_reply_to_head_has_no_body) {
        const Reply http_head = { .protocol = PROTOCOL_HTTP, .to_head = true };
        expect(http_head, slice_of(OK "Content-Length: 5\r\n\r\n"), "200 length=5 reusable");
        expect(http_head, slice_of(OK "Content-Length: 5\r\n\r\nhello"), "200 length=5 complete");
        expect(http_head, slice_of(CHUNKED), "200 reusable");

        const Reply cgi_head = { .protocol = PROTOCOL_CGI, .to_head = true };
        expect(cgi_head, slice_of("Content-Length: 5\n\n"), "200 length=5 ended");
        expect(cgi_head, slice_of("A: b\n\nhello"), "200 [A: b] ended");
}
END_TEST

START_TEST(after_an_upgrade_every_byte_is_body) {
        const Reply offered = { .protocol = PROTOCOL_HTTP, .may_upgrade = true };
        expect(offered,
               slice_of(SWITCHING "Connection: Upgrade\r\nUpgrade: a\r\nContent-Length: 0\r\n\r\nhi"),
               "101 [Upgrade: a] <hi> ended");
        expect(offered, slice_of(SWITCHING "Upgrade: a\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"),
               "101 [Upgrade: a] <0\r\n\r\n> ended");
        expect(offered, slice_of(SWITCHING "\r\n"), "refused: a 101 without an Upgrade field");
        expect(offered, slice_of(OK "Content-Length: 2\r\n\r\nno"), "200 length=2 <no> reusable");
}
END_TEST

static const Case outputs[] = {
        { "Content-Type: text/html\n\n<p>\n", "200 [Content-Type: text/html] <<p>\n> ended" },
        { "A: b\r\nC: d\n\r\n\nhi", "200 [A: b] [C: d] <\nhi> ended" },
        { "\nhi", "200 <hi> ended" },
        { "status: 404 Not Found\n\ngone", "404 <gone> ended" },
        { "Status: 201\nStatus: 500\n\n", "201 ended" },
        { "Status: 304\n\ndropped", "304 ended" },
        { "Location: https://example.org/\n\n", "302 [Location: https://example.org/] ended" },
        { "Location: /a\nStatus: 301 Moved\n\n", "301 [Location: /a] ended" },
        { "Content-Length: 2\n\nhello", "200 length=2 <he> ended" },
        { "Content-Length: 9\n\nhello", "200 length=9 <hello> " CUT_SHORT },
        { "Transfer-Encoding: chunked\nConnection: close\n\nplain", "200 <plain> ended" },
        { "", "refused: no reply" },
        { "A: b\n", "refused: an incomplete head" },
        { "hello, world\n\n", BAD_FIELD },
        { "A: b\rc\n\n", BAD_FIELD },
        { "Status: OK\n\n", "refused: a malformed Status field" },
        { "Status: 101\nUpgrade: a\n\n", "refused: a malformed Status field" },
};

START_TEST(cgi_output_reads_the_same_at_every_split) {
        expect(cgi, slice_of(outputs[_i].input), outputs[_i].outcome);
}
END_TEST

START_TEST(fastcgi_streams_interleave_and_end_with_the_request) {
        CLEANUP(buffer_release) Buffer records = { 0 };
        record_write(&records, RECORD_STDOUT, slice_of("Status: 4"), 7);
        record_write(&records, RECORD_STDERR, slice_of("oo"), 0);
        record_write(&records, RECORD_STDOUT, slice_of("04\nContent-Length: 2\n\nh"), 255);
        record_write(&records, RECORD_STDOUT, slice_of("i"), 0);
        record_write(&records, RECORD_STDOUT, slice_of(""), 3);
        record_write(&records, RECORD_STDERR, slice_of("ps"), 1);
        expect(fastcgi, contents(&records),
               "404 length=2 <hi> stderr<oops> refused: a FastCGI reply that was cut short");

        record_write(&records, RECORD_END_REQUEST, (Slice){ "\0\0\0\xff\0xyz", 8 }, 2);
        expect(fastcgi, contents(&records), "404 length=2 <hi> stderr<oops> reusable");

        buffer_append_char(&records, 1);
        expect(fastcgi, contents(&records), "404 length=2 <hi> stderr<oops> complete");
}
END_TEST

static const struct {
        const char *output;
        uint8_t protocol_status;
        const char *outcome;
} endings[] = {
        { "A: b\n\nhi", 0, "200 [A: b] <hi> reusable" },
        { "", 0, "refused: no reply" },
        { "A: b\n", 0, "refused: an incomplete head" },
        { "Content-Length: 3\n\nhi", 0, "200 length=3 <hi> " CUT_SHORT },
        { "", 2, "refused: a FastCGI refusal because it is overloaded" },
        { "", 3, "refused: a FastCGI refusal of the request" },
};

START_TEST(the_end_of_a_fastcgi_request_judges_its_output) {
        CLEANUP(buffer_release) Buffer records = { 0 };
        record_write(&records, RECORD_STDOUT, slice_of(endings[_i].output), 0);
        record_write_end(&records, endings[_i].protocol_status);
        expect(fastcgi, contents(&records), endings[_i].outcome);
}
END_TEST

static const Case record_headers[] = {
        { "HTTP/1.1", "refused: something other than a FastCGI record" },
        { "\1\5\0\1\0\0\0\0", "refused: a FastCGI record of an unexpected type" },
        { "\1\6\0\2\0\0\0\0", "refused: a FastCGI record for another request" },
        { "\1\6\1\1\0\0\0\0", "refused: a FastCGI record for another request" },
        { "\1\3\0\1\0\7\0\0", "refused: a malformed FastCGI END_REQUEST record" },
};

START_TEST(a_bad_record_header_is_refused) {
        expect(fastcgi, (Slice){ record_headers[_i].input, RECORD_HEADER_SIZE }, record_headers[_i].outcome);
}
END_TEST

/* An input of `front`, then `count` times `unit`, then `back` is the largest that passes. */
static const struct {
        const char *front, *unit, *back;
        size_t count;
        const char *outcome, *refusal;
} limits[] = {
        { OK "TE:", "a", "\r\n\r\n", REPLY_HEAD_MAX - (sizeof(OK "TE:\r\n\r\n") - 1), "200 ended",
          "refused: a head larger than 32 KiB" },
        { "", "HTTP/1.1 100\r\n\r\n", "HTTP/1.1 200\r\n\r\n", REPLY_HEAD_MAX / 16 - 1, "200 ended",
          "refused: a head larger than 32 KiB" },
        { OK, "TE:\r\n", "\r\n", REPLY_FIELDS_MAX, "200 ended", "refused: a head with too many fields" },
        { CHUNKED "0;", "a", "\r\n\r\n", CHUNK_LINE_MAX - 4, "200 reusable", "200 " BAD_CHUNK },
        { CHUNKED "0\r\n", "A:\r\n", "\r\n", CHUNK_TRAILERS_MAX / 4 - 1, "200 reusable", "200 " BAD_CHUNK },
};

START_TEST(each_limit_is_exact) {
        for (size_t extra = 0; extra <= 1; extra++) {
                CLEANUP(buffer_release) Buffer input = { 0 };
                buffer_append_text(&input, limits[_i].front);
                for (size_t i = 0; i < limits[_i].count + extra; i++)
                        buffer_append_text(&input, limits[_i].unit);
                buffer_append_text(&input, limits[_i].back);

                const char *outcome = extra ? limits[_i].refusal : limits[_i].outcome;
                expect_with_cuts(http, contents(&input), UNCUT, outcome);
                expect_with_cuts(http, contents(&input), (Cuts){ 1, 1 }, outcome);
        }
}
END_TEST

START_TEST(the_limit_on_a_chunk_line_is_not_one_on_all_of_them) {
        CLEANUP(buffer_release) Buffer input = { 0 };
        buffer_append_text(&input, CHUNKED);
        for (size_t i = 0; i < CHUNK_TRAILERS_MAX; i++)
                chunk_append(&input, "x", 1);
        chunk_append_last(&input);

        CLEANUP(reading_release) Reading reading = { .reply = http };
        reading_run(&reading, contents(&input), UNCUT);
        ck_assert(reading.reusable);
        ck_assert_uint_eq(buffer_size(&reading.body), CHUNK_TRAILERS_MAX);
}
END_TEST

START_TEST(body_bytes_come_out_as_soon_as_they_arrive) {
        CLEANUP(reading_release) Reading reading = { .reply = http };
        static const char input[] = CHUNKED "ff\r\ndata: 1\n\n";
        ck_assert_int_eq(reply_feed(&reading.reply, input, strlen(input), &reading.body, NULL), 0);
        ck_assert_str_eq(buffer_data(&reading.body), "data: 1\n\n");
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, a_response_reads_the_same_at_every_split, 0, ELEMENTS(responses));
        tcase_add_test(tests, a_nul_in_a_field_is_refused);
        tcase_add_test(tests, a_reply_to_head_has_no_body);
        tcase_add_test(tests, after_an_upgrade_every_byte_is_body);
        tcase_add_loop_test(tests, cgi_output_reads_the_same_at_every_split, 0, ELEMENTS(outputs));
        tcase_add_test(tests, fastcgi_streams_interleave_and_end_with_the_request);
        tcase_add_loop_test(tests, the_end_of_a_fastcgi_request_judges_its_output, 0, ELEMENTS(endings));
        tcase_add_loop_test(tests, a_bad_record_header_is_refused, 0, ELEMENTS(record_headers));
        tcase_add_loop_test(tests, each_limit_is_exact, 0, ELEMENTS(limits));
        tcase_add_test(tests, the_limit_on_a_chunk_line_is_not_one_on_all_of_them);
        tcase_add_test(tests, body_bytes_come_out_as_soon_as_they_arrive);
}
