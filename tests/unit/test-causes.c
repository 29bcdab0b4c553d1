/* What `lull history` blames a wake on, and that its lines stop it. */
#include "cli/history/causes.h"
#include "dice.h"
#include "proto/target.h"
#include "unit.h"

#define SITE "[App a]\nExecStart=x\n[Route /]\nApp=a\n[App b]\nExecStart=x\n[Route /b]\nApp=b\n"
#define FIREFOX "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
#define PHONE \
        "Mozilla/5.0 (Linux; Android 10; CUBOT X30) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0 Mobile"
#define AGENTS "[Server]\nNoWakeAgents="

static Config *parse(const char *more) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        buffer_printf(&text, SITE "%s", more);
        Config *config = NULL;
        Error error;
        ck_assert_msg(config_parse("/a.conf", buffer_data(&text), buffer_size(&text), &config, &error) == 0,
                      "%s\n%s", error.text, more);
        return config;
}

static void advise(Wake wake, const Config *config, Buffer *lines) {
        History history = { .wakes = &wake, .n_wakes = 1 };
        Causes causes;
        wake.app = "a";
        ck_assert_int_eq(causes_find(&history, config, &causes), 0);
        ck_assert_uint_gt(causes.count, 0);
        causes_write_config(&causes, lines);
        pool_release(&history.pool);
}

static const struct {
        const char *method, *path, *agent;
        bool wants_page;
        const char *lines;
} cases[] = {
        { "GET", "/a", "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", true,
          AGENTS "*Googlebot*\n" },
        { "GET", "/", "Mozilla/5.0 (compatible; Chrome/1)", true, AGENTS "\"*compatible; Chrome*\"\n" },
        { "HEAD", "/", "Uptime-Kuma/1.23.0", false, AGENTS "Uptime-Kuma/*\n" },
        { "GET", "/", "Mozilla/5.0", false, AGENTS "Mozilla/5.0\n" },
        { "GET", "/", "*", false, AGENTS "[*]\n" },
        { "GET", "/", "", false, AGENTS "\"\"\n" },
        { "GET", "/ready", "lull/0.1.0", false, "" },
        { "POST", "/hook", "GitHub-Hookshot/1a", false, "" },
        { "POST", "/hook", "Payments/1.0 (+https://example.com/webhooks)", false, "" },
        { "POST", "/command", "Chatbot 1.0", false, "" },
        { "GET", "/login", FIREFOX, true, "" },
        { "GET", "/login", PHONE, true, "" },
        { "GET", "/", FIREFOX, false, "" },
        { "GET", "/b/", FIREFOX, false, "" },
        { "POST", "/x/../a%20b//c]/", FIREFOX, false, "[Route /a%20b/c%5D]\nWake=no\n" },
        { "GET", "/feed/*/new", FIREFOX, false, "[Route /feed]\nWake=no\n" },
        { "GET", "/favicon.ico", FIREFOX, false,
          "[Route /favicon.ico]\n# Better than 503: save a copy, and write File=/its/path instead.\nWake=no\n" },
};

START_TEST(each_kind_of_wake_gets_its_lines) {
        CLEANUP(config_unrefp) Config *config = parse("");
        CLEANUP(buffer_release) Buffer lines = { 0 };
        advise((Wake){ .method = cases[_i].method,
                       .path = cases[_i].path,
                       .agent = cases[_i].agent,
                       .wants_page = cases[_i].wants_page },
               config, &lines);
        ck_assert_str_eq(buffer_data(&lines), cases[_i].lines);
}
END_TEST

/* Alone, the first of each pair gets a line. */
static const struct {
        Wake nuisance, other;
        bool is_spared;
} pairs[] = {
#define WAKE(verb, target, who, page) \
        { .app = "a", .method = (verb), .path = (target), .agent = (who), .wants_page = (page) }
        { WAKE("GET", "/", "curl/8", false), WAKE("POST", "/hook", "Curl/7", false), true },
        { WAKE("GET", "/", "curl/8", false), WAKE("POST", "/hook", "Wget/1", false), false },
        { WAKE("GET", "/news", FIREFOX, false), WAKE("GET", "/news/7", PHONE, true), true },
        { WAKE("GET", "/news", FIREFOX, false), WAKE("GET", "/newsletter", PHONE, true), false },
        { WAKE("GET", "/api", FIREFOX, false), WAKE("PUT", "/api/x", "Sync/2", false), true },
};

START_TEST(no_line_stops_a_visitor_or_a_webhook_that_has_come) {
        CLEANUP(config_unrefp) Config *config = parse("");
        CLEANUP(buffer_release) Buffer alone = { 0 }, together = { 0 };
        Wake wakes[] = { pairs[_i].nuisance, pairs[_i].nuisance, pairs[_i].other };
        History history = { .wakes = wakes, .n_wakes = ELEMENTS(wakes) };
        Causes causes;
        advise(wakes[0], config, &alone);
        ck_assert_str_ne(buffer_data(&alone), "");
        ck_assert_int_eq(causes_find(&history, config, &causes), 0);
        causes_write_config(&causes, &together);
        ck_assert(causes.items[0].is_spared == pairs[_i].is_spared);
        ck_assert_str_eq(buffer_data(&together), pairs[_i].is_spared ? "" : buffer_data(&alone));
        pool_release(&history.pool);
}
END_TEST

static void append_noise(Dice *dice, Buffer *out, unsigned count) {
        static const char *const pieces[] = {
                "bot",  "Mozilla/", "compatible; ", "(",        "/",  "*",           "?",  "[", "]",
                "[!a]", "\\",       "\\x41",        "\"",       "'",  " ",           "\t", ",", "#",
                ";",    "http://",  "\xc2\x9b",     "\xc2\xa0", "..", "\xe2\x80\xa8"
        };
        for (; count > 0; count--)
                if (dice_roll(dice, 2))
                        buffer_append_text(out, pieces[dice_roll(dice, ELEMENTS(pieces))]);
                else
                        buffer_append_char(out, (char) (1 + dice_roll(dice, 255)));
}

static void check_lines_stop(const char *raw_path, const char *agent) {
        CLEANUP(buffer_release) Buffer path = { 0 }, lines = { 0 }, again = { 0 };
        CLEANUP(freep) char *logged_path = strndup(raw_path, WAKE_PATH_MAX);
        CLEANUP(freep) char *logged_agent = strndup(agent, WAKE_AGENT_MAX);
        CLEANUP(config_unrefp) Config *before = parse("");
        Wake wake = { .method = "GET", .path = logged_path, .agent = logged_agent };
        if (path_normalize(raw_path, strlen(raw_path), &path) < 0 ||
            !path_after_prefix(buffer_data(&path), "/poll"))
                return;

        advise(wake, before, &lines);
        CLEANUP(config_unrefp) Config *after = parse(buffer_data(&lines));
        ck_assert_msg(!config_agent_wakes(after, agent) || !config_path_wakes(after, buffer_data(&path)),
                      "%s", buffer_data(&lines));
        ck_assert(!after->server.no_wake_agents[0] || !config_agent_wakes(after, agent));
        ck_assert(config_agent_wakes(after, FIREFOX) && config_agent_wakes(after, PHONE) &&
                  config_path_wakes(after, "/"));
        ck_assert(!strpbrk(buffer_data(&lines), "\033\r") && !strstr(buffer_data(&lines), "\xc2\x9b"));
        advise(wake, after, &again);
        ck_assert_str_eq(buffer_data(&again), "");
}

START_TEST(whatever_the_bytes_the_lines_load_and_stop_that_request_but_no_visitor) {
        Dice dice = { (uint64_t) _i };
        for (unsigned run = 0; run < 300; run++) {
                CLEANUP(buffer_release) Buffer noise = { 0 }, path = { 0 }, agent = { 0 };
                unsigned most = run % 20 == 0 ? 800 : 8;
                buffer_append_text(&noise, "/poll/x");
                append_noise(&dice, &noise, dice_roll(&dice, most));
                path_encode(buffer_data(&noise), &path);
                buffer_append_text(&agent, run % 3 == 0 ? "Mozilla/5.0 " : "");
                append_noise(&dice, &agent, dice_roll(&dice, most));
                check_lines_stop(buffer_data(&path), buffer_data(&agent));
        }
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, each_kind_of_wake_gets_its_lines, 0, ELEMENTS(cases));
        tcase_add_loop_test(tests, no_line_stops_a_visitor_or_a_webhook_that_has_come, 0, ELEMENTS(pairs));
        tcase_add_loop_test(tests, whatever_the_bytes_the_lines_load_and_stop_that_request_but_no_visitor, 0,
                            10);
}
