/* What an app is sent: an HTTP request, CGI variables or FastCGI records. */
#include "asking.h"
#include "proto/fastcgi.h"
#include "proto/fields.h"
#include "unit.h"

#define GET "GET / HTTP/1.1\nHost: a\n"
#define POST "POST / HTTP/1.1\nHost: a\n"
#define IDS "X-Peer-Uid: 33\nX-Peer-Gid: 4294967294\nX-Peer-Pid: 0\n"
#define CLAIMS                                                                                               \
        "X-Forwarded-For: 10.0.0.1\nX-Forwarded-Proto: https\nX-Forwarded-Prefix: /p\nX-Real-IP: 10.0.0.1\n" \
        "Forwarded: for=10.0.0.1\n"

static const Peer nobody = { 0 }; /* about whom nothing is added */
static const Peer local = { .local = true, .trusted = true, .uid = 33, .gid = 4294967294 };
static const Peer stranger = { .address = "192.0.2.1", .port = 4711, .server_port = 8000 };
static const Peer proxy = { .trusted = true, .address = "192.0.2.1", .port = 4711, .server_port = 8000 };

static void write_head(Forward forward, const char *head, Buffer *out) {
        CLEANUP(asking_release) Asking asking = { 0 };
        ck_assert_int_eq(asking_check(&asking, slice_of(head)), 0);
        forward.request = &asking.request;
        forward.length = asking.request.length;
        forward_head(&forward, out);
}

/* The lines of `sent` end in LF, which stands for CRLF. */
static void expect_http(Forward forward, const char *head, const char *sent) {
        CLEANUP(buffer_release) Buffer out = { 0 };
        CLEANUP(buffer_release) Buffer expected = { 0 };
        write_head(forward, head, &out);
        for (; *sent; sent++)
                buffer_printf(&expected, "%s%c", *sent == '\n' ? "\r" : "", *sent);
        buffer_append_text(&expected, "\r\n");
        ck_assert_str_eq(buffer_data(&out), buffer_data(&expected));
}

static const struct {
        const Peer *peer;
        const char *head, *sent;
} heads[] = {
        { &nobody, "GET /a/../b%2Fc//?d=%zz HTTP/1.1\nA: 1\nhost: B:80\nb:\na: 2 \nX_User: c",
          "GET /a/../b%2Fc//?d=%zz HTTP/1.1\nHost: B:80\nA: 1\nb: \na: 2\nX_User: c\n" },
        { &nobody, GET "SCRIPT_NAME: /x\npath_info: /\nRemote_User: root\nX_Original_URL: /", GET },
        { &nobody, "GET / HTTP/1.0", "GET / HTTP/1.1\nHost: localhost\n" },
        { &nobody, "GET http://b?c HTTP/1.1\nHost: a", "GET /?c HTTP/1.1\nHost: b\n" },
        { &nobody, "OPTIONS * HTTP/1.1\nHost: a", "OPTIONS * HTTP/1.1\nHost: a\n" },
        { &nobody, GET "Keep-Alive: 5\nTE: trailers\nTrailer: A\nProxy-Connection: a\nUpgrade: a", GET },
        { &nobody, GET "A: 1\nConnection: a, Host\nB: 2\nC: 3\nConnection: c", GET "B: 2\n" },
        { &nobody, GET "Connection: Upgrade, HTTP2-Settings\nUpgrade: h2c\nHTTP2-Settings: a", GET },

        { &nobody, POST, POST "Content-Length: 0\n" },
        { &nobody, GET "Content-Length: 0", GET "Content-Length: 0\n" },
        { &nobody, POST "Content-Length: 05\nContent-Length: 5\nConnection: Content-Length",
          POST "Content-Length: 5\n" },
        { &nobody, POST "Transfer-Encoding: CHUNKED\nExpect: 100-continue",
          POST "Transfer-Encoding: chunked\n" },
        { &nobody, GET "Transfer_Encoding: chunked\nContent_Length: 5", GET },

        { &local, GET CLAIMS, GET CLAIMS IDS },
        { &local, GET "x-peer-uid: 0\nX_Peer_Gid: 0\nX-Peer-Pid: 1\nX_Forwarded_For: 10.0.0.1", GET IDS },
        { &local, GET CLAIMS "Connection: X-Peer-Uid, X-Forwarded-For, X-Forwarded-Proto", GET CLAIMS IDS },
        { &stranger, GET CLAIMS "X-Peer-Uid: 0", GET "X-Forwarded-For: 192.0.2.1\n" },
        { &proxy, GET "X-Forwarded-For: 10.0.0.1\nA: b\nX-Forwarded-For:\nx-forwarded-for: 10.0.0.2",
          GET "X-Forwarded-For: 10.0.0.1, 10.0.0.2, 192.0.2.1\nA: b\n" },
};

START_TEST(an_app_gets_the_end_to_end_fields_and_the_truth_about_the_peer) {
        expect_http((Forward){ .peer = heads[_i].peer, .keep_connection = true }, heads[_i].head,
                    heads[_i].sent);
}
END_TEST

START_TEST(connection_speaks_of_the_link_to_the_app) {
        expect_http((Forward){ .peer = &nobody }, GET "Connection: keep-alive", GET "Connection: close\n");
        expect_http((Forward){ .peer = &nobody, .keep_connection = true }, GET "Connection: close", GET);
        expect_http((Forward){ .peer = &nobody }, GET "Connection: close, upgrade\nUpgrade: websocket",
                    GET "Upgrade: websocket\nConnection: Upgrade\n");
}
END_TEST

static const char *const stripped[][2] = {
        { "/my%20app", "/" },
        { "/my%20app?a", "/?a" },
        { "/my%20app/a%2Fb/./c?d", "/a%2Fb/./c?d" },
        { "//%6dy%20app/a", "/a" },
        { "/my%20app%2Fa", "/a" },
        { "/my%20app/../my%20app/a%3f", "/a%3F" },
        { "/other/../my%20app/a?b", "/a?b" },
};

START_TEST(a_stripped_target_keeps_its_spelling_where_it_can) {
        CLEANUP(buffer_release) Buffer head = { 0 };
        CLEANUP(buffer_release) Buffer sent = { 0 };
        buffer_printf(&head, "GET %s HTTP/1.1\nHost: a\nX-Forwarded-Prefix: /p", stripped[_i][0]);
        buffer_printf(&sent, "GET %s HTTP/1.1\nHost: a\n" IDS "X-Forwarded-Prefix: /my%%20app\n",
                      stripped[_i][1]);
        expect_http((Forward){ .peer = &local, .strip_prefix = "/my app", .keep_connection = true },
                    buffer_data(&head), buffer_data(&sent));
}
END_TEST

#define BYTES(literal) \
        { literal, sizeof(literal) - 1 }

static const struct {
        Forward forward;
        Slice sent;
} bodies[] = {
        { { PROTOCOL_HTTP, .length = 27 }, BYTES("abcdefghijklmnopqrstuvwxyz!") },
        { { PROTOCOL_CGI, .length = 27 }, BYTES("abcdefghijklmnopqrstuvwxyz!") },
        { { PROTOCOL_HTTP, .length = LENGTH_UNKNOWN },
          BYTES("1a\r\nabcdefghijklmnopqrstuvwxyz\r\n1\r\n!\r\n0\r\n\r\n") },
        { { PROTOCOL_FASTCGI, .length = 27 },
          BYTES("\1\5\0\1\0\32\0\0abcdefghijklmnopqrstuvwxyz\1\5\0\1\0\1\0\0!\1\5\0\1\0\0\0\0") },
};

START_TEST(a_body_is_framed_and_an_empty_piece_does_not_end_it) {
        CLEANUP(buffer_release) Buffer out = { 0 };
        forward_body(&bodies[_i].forward, "abcdefghijklmnopqrstuvwxyz", 26, &out);
        forward_body(&bodies[_i].forward, "", 0, &out);
        forward_body(&bodies[_i].forward, "!", 1, &out);
        forward_end(&bodies[_i].forward, &out);
        ck_assert(same_bytes(contents(&out), bodies[_i].sent));
}
END_TEST

static const char *find_variable(const Buffer *environment, Slice name) {
        const char *end = buffer_data(environment) + buffer_size(environment);
        for (const char *variable = buffer_data(environment); variable < end;
             variable = fields_after(variable))
                if (strncmp(variable, name.data, name.size) == 0 && variable[name.size] == '=')
                        return variable;
        return NULL;
}

/* Each line of `expected` is "NAME=value", or only the name of a variable that must be unset. */
static void expect_variables(Forward forward, const char *head, const char *expected) {
        CLEANUP(buffer_release) Buffer environment = { 0 };
        forward.protocol = PROTOCOL_CGI;
        write_head(forward, head, &environment);
        for (Slice lines = slice_of(expected); lines.size > 0;) {
                CLEANUP(freep) char *line = copy_text(take_until(&lines, "\n"));
                Slice name = { line, strcspn(line, "=") };
                ck_assert_pstr_eq(find_variable(&environment, name), line[name.size] ? line : NULL);
        }

        CLEANUP(buffer_release) Buffer records = { 0 };
        CLEANUP(buffer_release) Buffer pairs = { 0 };
        forward.protocol = PROTOCOL_FASTCGI;
        write_head(forward, head, &records);
        Slice rest = contents(&records);
        ck_assert_int_eq(params_read(&rest, &pairs), forward.keep_connection);
        ck_assert(rest.size == 0 && same_bytes(contents(&pairs), contents(&environment)));
}

static const struct {
        const Peer *peer;
        const char *head, *variables;
} environments[] = {
        { &local, "GET /a%20b?c=%20 HTTP/1.1\nHost: example.org",
          "GATEWAY_INTERFACE=CGI/1.1\nSERVER_SOFTWARE=lull/" LULL_VERSION "\nSERVER_PROTOCOL=HTTP/1.1\n"
          "REQUEST_METHOD=GET\nREQUEST_URI=/a%20b?c=%20\nQUERY_STRING=c=%20\nREDIRECT_STATUS=200\n"
          "SERVER_NAME=example.org\nSERVER_PORT=80\nREQUEST_SCHEME=http\nHTTPS\nREMOTE_ADDR=127.0.0.1\n"
          "REMOTE_HOST=127.0.0.1\nREMOTE_PORT\nCONTENT_LENGTH\nCONTENT_TYPE\nHTTP_X_PEER_UID=33" },
        { &local, "GET / HTTP/1.0", "SERVER_PROTOCOL=HTTP/1.0\nSERVER_NAME=localhost\nQUERY_STRING=" },
        { &local, "GET / HTTP/1.1\nHost: [::1]:81", "HTTP_HOST=[::1]:81\nSERVER_NAME=[::1]\nSERVER_PORT=81" },
        { &local, POST, "CONTENT_LENGTH=0" },
        { &local, POST "Content-Length: 5\ncontent-type: a/b\nExpect: 100-continue",
          "CONTENT_LENGTH=5\nCONTENT_TYPE=a/b\nHTTP_CONTENT_LENGTH\nHTTP_CONTENT_TYPE\nHTTP_EXPECT" },
        { &local, GET "Authorization: Basic YTpi\nCookie: a=1\nAccept: a\ncookie: b=2\nAccept: b\nEmpty:",
          "HTTP_AUTHORIZATION=Basic YTpi\nHTTP_COOKIE=a=1; b=2\nHTTP_ACCEPT=a, b\nHTTP_EMPTY=" },
        { &local, GET "pRoXy: a\nX_User: root\nX.User: root\nX-User: me\nX_Role: admin\nX-Peer-Uid: 0",
          "HTTP_PROXY\nHTTP_X_USER=me\nHTTP_X.USER\nHTTP_X_ROLE\nHTTP_X_PEER_UID=33" },
        { &local, GET "Connection: upgrade\nUpgrade: websocket", "HTTP_CONNECTION\nHTTP_UPGRADE" },

        { &local, GET CLAIMS, "REMOTE_ADDR=10.0.0.1\nHTTPS=on\nREQUEST_SCHEME=https\nSERVER_PORT=443" },
        { &local, GET CLAIMS "X-Forwarded-Port: 8443", "SERVER_PORT=8443" },
        { &local, GET "X-Forwarded-Proto: https, http\nX-Forwarded-Port: 65536", "HTTPS\nSERVER_PORT=80" },
        { &local, GET CLAIMS "X-Forwarded-For: 10.0.0.2, 2001:db8::1", "REMOTE_ADDR=2001:db8::1" },
        { &local, GET "X-Forwarded-For: 10.0.0.2:4711", "REMOTE_ADDR=10.0.0.2" },
        { &local, GET "X-Forwarded-For: [2001:db8::1]:4711", "REMOTE_ADDR=2001:db8::1" },
        { &local, GET "X-Forwarded-For: 10.0.0.1, <script>", "REMOTE_ADDR=0.0.0.0" },
        { &proxy, GET "X-Forwarded-For: unknown", "REMOTE_ADDR=0.0.0.0" },
        { &local, GET "X-Forwarded-For:", "REMOTE_ADDR=0.0.0.0" },
        { &proxy, GET CLAIMS, "REMOTE_ADDR=10.0.0.1\nREMOTE_PORT\nSERVER_PORT=443" },
        { &proxy, GET, "REMOTE_ADDR=192.0.2.1\nREMOTE_PORT=4711\nSERVER_PORT=8000" },
        { &stranger, GET CLAIMS "X-Forwarded-Port: 8443",
          "REMOTE_ADDR=192.0.2.1\nREMOTE_PORT=4711\nSERVER_PORT=8000\nHTTPS\nHTTP_X_FORWARDED_PROTO\n"
          "HTTP_X_REAL_IP\nHTTP_X_FORWARDED_FOR=192.0.2.1\nHTTP_X_PEER_UID" },
};

START_TEST(variables_describe_the_request_alike_in_cgi_and_fastcgi) {
        expect_variables((Forward){ .peer = environments[_i].peer, .keep_connection = _i % 2 },
                         environments[_i].head, environments[_i].variables);
}
END_TEST

static const struct {
        Script script;
        const char *variables;
} scripts[] = {
        { { "/srv", "/srv/a.php", "/a.php", "/b c" },
          "DOCUMENT_ROOT=/srv\nSCRIPT_FILENAME=/srv/a.php\nSCRIPT_NAME=/a.php\nPATH_INFO=/b c\n"
          "PATH_TRANSLATED\nDOCUMENT_URI=/a.php/b c" },
        { { "/srv", "/srv/a.cgi", "/a.cgi", "/b c" }, "PATH_TRANSLATED=/srv/b c" },
        { { "/srv", "/srv/a.php", "/a.php", "" }, "DOCUMENT_URI=/a.php\nPATH_INFO\nPATH_TRANSLATED" },
        { { "/", "/a.cgi", "/a.cgi", "/b" }, "PATH_TRANSLATED=/b" },
        { { .path_info = "/b" },
          "SCRIPT_NAME=\nPATH_INFO=/b\nPATH_TRANSLATED\nDOCUMENT_ROOT\nSCRIPT_FILENAME" },
};

START_TEST(variables_describe_the_script) {
        expect_variables((Forward){ .peer = &local, .script = &scripts[_i].script }, GET,
                         scripts[_i].variables);
}
END_TEST

START_TEST(variables_tell_of_a_stripped_prefix) {
        expect_variables((Forward){ .peer = &local, .strip_prefix = "/app" },
                         "GET /app/a?b HTTP/1.1\nHost: a\nX-Forwarded-Prefix: /p",
                         "REQUEST_URI=/a?b\nHTTP_X_FORWARDED_PREFIX=/app");
}
END_TEST

static void add_pair(ParamsWriter *writer, int name_length, int value_length, Buffer *environment) {
        params_pair_begin(writer);
        buffer_printf(writer->out, "%.*d%.*d", name_length, 1, value_length, 0);
        params_pair_end(writer, (size_t) name_length);
        buffer_printf(environment, "%.*d=%.*d%c", name_length, 1, value_length, 0, '\0');
}

/* Lengths on both sides of 128, and a pair that ends on every byte around the end of a record. */
START_TEST(no_pair_spans_two_records) {
        for (int filler = RECORD_CONTENT_MAX - 560; filler <= RECORD_CONTENT_MAX - 500; filler++) {
                CLEANUP(buffer_release) Buffer records = { 0 };
                CLEANUP(buffer_release) Buffer expected = { 0 };
                CLEANUP(buffer_release) Buffer pairs = { 0 };
                ParamsWriter writer = params_begin(&records, true);
                add_pair(&writer, 1, filler, &expected);
                add_pair(&writer, 127, 128, &expected);
                add_pair(&writer, 128, 127, &expected);
                add_pair(&writer, 1, 0, &expected);
                params_end(&writer);

                Slice rest = contents(&records);
                ck_assert_int_eq(params_read(&rest, &pairs), 1);
                ck_assert(rest.size == 0 && same_bytes(contents(&pairs), contents(&expected)));
        }
}
END_TEST

START_TEST(a_pair_larger_than_a_record_goes_on_in_the_next) {
        CLEANUP(buffer_release) Buffer records = { 0 };
        CLEANUP(buffer_release) Buffer expected = { 0 };
        CLEANUP(buffer_release) Buffer stream = { 0 };
        ParamsWriter writer = params_begin(&records, false);
        add_pair(&writer, 1, 0x30201, &expected);
        add_pair(&writer, 1, 1, &expected);
        params_end(&writer);

        Slice rest = contents(&records);
        slice_take(&rest, 2 * RECORD_HEADER_SIZE);
        while (rest.size > 0) {
                const uint8_t *header = (const uint8_t *) slice_take(&rest, RECORD_HEADER_SIZE).data;
                Slice content = slice_take(&rest, header[4] * 256U + header[5]);
                ck_assert(header[1] == RECORD_PARAMS && (content.size == 0) == (rest.size == 0));
                buffer_append(&stream, content.data, content.size);
        }
        ck_assert_uint_eq(buffer_size(&stream), 6 + 0x30201 + 4);
        ck_assert_mem_eq(buffer_data(&stream),
                         "\x01\x80\x03\x02\x01"
                         "1",
                         6);
        ck_assert_uint_eq(strspn(buffer_data(&stream) + 6, "0"), 0x30201);
}
END_TEST

START_TEST(a_large_body_takes_several_records) {
        static char body[RECORD_CONTENT_MAX + 1];
        body[RECORD_CONTENT_MAX] = '!'; /* as an initializer, it costs clang's analyzer minutes */
        CLEANUP(buffer_release) Buffer out = { 0 };
        record_append_stdin(&out, body, sizeof(body));
        Slice rest = contents(&out);
        ck_assert_mem_eq(slice_take(&rest, RECORD_HEADER_SIZE + RECORD_CONTENT_MAX).data,
                         "\1\5\0\1\xff\xff\0\0", RECORD_HEADER_SIZE);
        ck_assert(same_bytes(rest, (Slice) BYTES("\1\5\0\1\0\1\0\0!")));
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, an_app_gets_the_end_to_end_fields_and_the_truth_about_the_peer, 0,
                            ELEMENTS(heads));
        tcase_add_test(tests, connection_speaks_of_the_link_to_the_app);
        tcase_add_loop_test(tests, a_stripped_target_keeps_its_spelling_where_it_can, 0, ELEMENTS(stripped));
        tcase_add_loop_test(tests, a_body_is_framed_and_an_empty_piece_does_not_end_it, 0, ELEMENTS(bodies));
        tcase_add_loop_test(tests, variables_describe_the_request_alike_in_cgi_and_fastcgi, 0,
                            ELEMENTS(environments));
        tcase_add_loop_test(tests, variables_describe_the_script, 0, ELEMENTS(scripts));
        tcase_add_test(tests, variables_tell_of_a_stripped_prefix);
        tcase_add_test(tests, no_pair_spans_two_records);
        tcase_add_test(tests, a_pair_larger_than_a_record_goes_on_in_the_next);
        tcase_add_test(tests, a_large_body_takes_several_records);
}
