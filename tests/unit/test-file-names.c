/* What a file's name says: its media type, its compressed siblings, and whether it is a script. */
#include "backend/scripts.h"
#include "proto/coding.h"
#include "proto/mime.h"
#include "unit.h"

static const char *const types[][2] = {
        { "/a.7z", "application/x-7z-compressed" },
        { "/a/INDEX.HTML", "text/html; charset=utf-8" },
        { "/a.min.mjs", "text/javascript; charset=utf-8" },
        { "/a.woff2", "font/woff2" },
        { "/a.tar.zst", "application/zstd" },
        { "/a.html/b", "application/octet-stream" },
        { "/a.", "application/octet-stream" },
        { "/html", "application/octet-stream" },
};

START_TEST(the_extension_gives_the_type) {
        ck_assert_str_eq(mime_type(types[_i][0]), types[_i][1]);
}
END_TEST

static const char *const preferences[][2] = {
        { NULL, "" },
        { "", "" },
        { "gzip, deflate, br, zstd", ".br.zst.gz" },
        { ",, GZip ,", ".gz" },
        { "gzipped, b", "" },
        { "br;q=0.5, gzip", ".gz.br" },
        { "br ; Q=0.001, zstd;q=0.01, gzip;q=0.1", ".gz.zst.br" },
        { "br;q=0, zstd;q=0.000, gzip;q=1.0", ".gz" },
        { "br;q=, zstd;level=3, gzip q", "" },
        { "*", ".br.zst.gz" },
        { "*, br;q=0", ".zst.gz" },
        { "*;q=0, gzip", ".gz" },
        { "identity, gzip;q=0.5", "" },
        { "identity;q=0.5, gzip;q=0.5, br;q=0.4", ".gz" },
};

START_TEST(codings_rank_by_weight_and_then_by_compression) {
        const Coding *ranked[CODINGS];
        size_t accepted = codings_rank(preferences[_i][0], ranked);
        CLEANUP(buffer_release) Buffer suffixes = { 0 };
        for (size_t i = 0; i < accepted; i++)
                buffer_append_text(&suffixes, ranked[i]->suffix);
        ck_assert_str_eq(buffer_data(&suffixes), preferences[_i][1]);
        ck_assert(ranked[0] != ranked[1] && ranked[1] != ranked[2] && ranked[0] != ranked[2]);
}
END_TEST

static const struct {
        char *pattern;
        const char *path;
        bool runs, withheld;
} scripts[] = {
        { "*.php", "/a/b.php", true, true },          { "*.php", "/b.PHP", false, true },
        { "*.php", "/b.php.", false, true },          { "*.php", "/b.php~", false, true },
        { "*.php", "/b.php.bak.GZ", false, true },    { "*.php", "/b.php.png", false, false },
        { "*.php", "/a.php/b.css", false, false },    { "index.php", "/a/index.php", true, true },
        { "/index.php", "/index.php", true, true },   { "/index.php", "/a/index.php", false, true },
        { "/index.php", "/config.php", false, true }, { "bin/*", "/bin/run", true, true },
        { "bin/*", "/BIN/run", false, true },         { "bin/*", "/bin/images/a.png", false, false },
        { "bin/*", "/a/bin/run", false, false },
};

START_TEST(fewer_files_are_run_than_are_withheld) {
        char *const patterns[] = { "*.other", scripts[_i].pattern, NULL };
        ck_assert_int_eq(scripts_match(patterns, scripts[_i].path), scripts[_i].runs);
        ck_assert_int_eq(scripts_resemble(patterns, scripts[_i].path), scripts[_i].withheld);
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, the_extension_gives_the_type, 0, ELEMENTS(types));
        tcase_add_loop_test(tests, codings_rank_by_weight_and_then_by_compression, 0, ELEMENTS(preferences));
        tcase_add_loop_test(tests, fewer_files_are_run_than_are_withheld, 0, ELEMENTS(scripts));
}
