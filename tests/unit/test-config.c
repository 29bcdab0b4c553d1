/* What a correct config file means. */
#include <limits.h>

#include "config/environment.h"
#include "config/shell-syntax.h"
#include "unit.h"

static Config *parse(const char *text) {
        Config *config = NULL;
        Error error;
        ck_assert_msg(config_parse("/etc/lull/a.conf", text, strlen(text), &config, &error) == 0, "%s",
                      error.text);
        return config;
}

static char *printed(const char *text) {
        CLEANUP(config_unrefp) Config *config = parse(text);
        Buffer out = { 0 };
        config_print(config, &out);
        return buffer_steal(&out);
}

START_TEST(without_a_file_the_server_has_its_defaults) {
        CLEANUP(config_unrefp) Config *config = NULL;
        Error error;
        ck_assert_int_eq(config_load(NULL, &config, &error), 0);
        const ServerConfig *server = &config->server;
        ck_assert(server->idle_timeout == 300 * SECOND && server->keep_alive_timeout == 75 * SECOND);
        ck_assert(server->header_timeout == 30 * SECOND && server->transfer_timeout == 60 * SECOND);
        ck_assert(server->drain_timeout == 30 * SECOND && server->max_body_size == 64 * MIB);
        ck_assert(server->max_connections == 1024 && !server->metrics_path && !server->access_log);
        ck_assert_str_eq(server->health_path, "/~/health");
        ck_assert_ptr_null(config_find_route(config, "/"));
}
END_TEST

START_TEST(an_app_has_its_defaults_and_the_idle_timeout_of_the_server) {
        CLEANUP(config_unrefp) Config *config = parse("[App a]\nExecStart=x\n[Server]\nIdleTimeoutSec=7");
        const AppConfig *app = &config->apps[0];
        ck_assert(app->protocol == PROTOCOL_HTTP && app->listen == LISTEN_BY_FDS &&
                  app->replace == REPLACE_OVERLAP);
        ck_assert(app->idle_timeout == 7 * SECOND && app->start_timeout == 60 * SECOND);
        ck_assert(app->response_timeout == 60 * SECOND && app->stop_timeout == 10 * SECOND);
        ck_assert(app->instances == 1 && app->concurrency == UINT_MAX && app->max_queue == 1024);
        ck_assert(app->keep_connections && !app->environment[0] && !app->environment_files[0]);
        ck_assert(!app->working_directory && streq(app->ready_path, "/"));
}
END_TEST

#define APP "[App a]\nExecStart=x\n"
#define PHP "[Route /]\nRoot=r\nApp=a\n[App a]\nProtocol=fastcgi\nExecStart=php-cgi\n"

/* A file, and lines of its printed form. */
static const char *const meanings[][2] = {
        { "[Server]\nIdleTimeoutSec=1\nIdleTimeoutSec=2", "IdleTimeoutSec=2s\n" },
        { "[Server]\nIdleTimeoutSec=1\nIdleTimeoutSec=", "IdleTimeoutSec=5min\n" },
        { "[Server]\nHealthPath=", "HealthPath=off\n" },
        { "[Server]\nHealthPath=off\nMetricsPath=/a/../%6d", "HealthPath=off\nMetricsPath=/m\n" },
        { "[Server]\nAllowUsers=7\nAllowUsers=\nAllowUsers=root 8\nAllowUsers=9", "AllowUsers=0 8 9\n" },
        { "[Server]\nAllowGroups=root\nTrustedProxies=::1 10.0.0.0/8",
          "AllowGroups=0\nTrustedProxies=::1/128 10.0.0.0/8\n" },
        { APP "ExecStart=y 'a b' ;", "ExecStart=y \"a b\" ;\n" },
        { APP "ExecStart=bin/y ./z\nWorkingDirectory=/srv", "ExecStart=/etc/lull/bin/y ./z\n" },
        { APP "ExecStart=${HOME}/y", "ExecStart=${HOME}/y\n" },
        { APP "Environment=A=1 \"B=x y\"\nEnvironment=A=a;b#c",
          "Environment=A=a;b#c\nEnvironment=\"B=x y\"\n" },
        { APP "EnvironmentFile=-my env\nEnvironmentFile=/e",
          "EnvironmentFile=-/etc/lull/my env\nEnvironmentFile=/e\n" },
        { APP "ReadyPath=/ready?deep=%31\nReplace=Stop-First", "ReadyPath=/ready?deep=%31\n" },
        { APP "ExecStart=\nConnect=run/a.sock",
          "Protocol=http\nConnect=/etc/lull/run/a.sock\nLease=no\nReadyPath" },
        { APP, "ReadyPath=\nReadyHost=\nReadyStatus=200-499\nAlwaysOn=no\n" },
        { APP "ReadyPath=/\nReadyHost=shop.test:8443", "\nReadyPath=/\nReadyHost=shop.test:8443\n" },
        { APP "ReadyStatus=302 200-298 299 599", "ReadyStatus=200-299 302 599\n" },
        { APP, "StopTimeoutSec=10s\nIdleStopTimeoutSec=5min\n" },
        { APP "StopTimeoutSec=3", "IdleStopTimeoutSec=3s\n" },
        { APP "IdleStopTimeoutSec=1h\nStopTimeoutSec=3", "IdleStopTimeoutSec=1h\n" },
        { APP "Listen=port\nPort=3000", "Replace=stop-first\n" },
        { APP "ExecStartPre=gone\nExecStartPre=\nExecStartPre=a 'b c'\nExecStartPre=./d\nExecWorker=w",
          "ExecStart=x\nExecStartPre=a \"b c\"\nExecStartPre=/etc/lull/d\nExecWorker=w\n" },
        { APP "Port=3000", "Listen=port\nPort=3000\n" },
        { "[App a]\nConnect=[::1]:80", "Connect=[::1]:80\n" },
        { "[App a]\nConnect=[::1]:80\nLease=yes", "Replace=stop-first\n" },
        { "[App a]\nProtocol=cgi", "Concurrency=8\n" },
        { "[App a]\nProtocol=fastcgi\nConnect=@fpm", "Concurrency=infinity\n" },
        { PHP, "Listen=stdin\n" },
        { APP, "MinAvailableMemory=10%\n" },
        { "[Server]\nMinAvailableMemory=2.5 %", "MinAvailableMemory=2.50%\n" },
        { "[Server]\nMinAvailableMemory=0%", "MinAvailableMemory=0\n" },
        { "[Server]\nMinAvailableMemory=200M", "MinAvailableMemory=200M\n" },
        { PHP, "Concurrency=1\nMaxQueue=1024\nKeepConnections=yes\n" },
        { APP, "KeepConnections=yes\nKeepPostConnections=no\nCollectUploads=no\n" },
        { APP "Listen=port", "KeepConnections=no\n" },
        { "[App a]\nConnect=127.0.0.1:80", "KeepConnections=no\n" },
        { APP "ExecStart=/usr/bin/env venv/bin/gunicorn shop.wsgi", "CollectUploads=yes\n" },
        { PHP "Concurrency=9", "KeepConnections=no\n" },
        { "[App a]\nProtocol=fastcgi\nConnect=@fpm", "KeepConnections=no\n" },
        { PHP "Environment=PHP_FCGI_CHILDREN=6", "Concurrency=6\n" },
        { PHP "ExecStart=/usr/sbin/fcgiwrap -c 3", "Concurrency=3\n" },
        { PHP, "Index=index.html index.php\nScripts=*.php\n" },
        { PHP "[Route /]\nIndex=a\nIndex=b\nScripts=", "Index=a b\nScripts=\n" },
        { PHP "[Route /]\nRoot=", "StripPrefix=no\nDeny=no\n" },
        { "[Route /]\nRoot=my site/", "Root=/etc/lull/my site\nIndex=index.html\nScripts=\n" },
        { "[Route /]\nRoot=\"my site \"", "Root=\"/etc/lull/my site \"\n" },
        { "[Route /]\nRoot=r\nCacheControl=no-cache=\"a\"; b", "CacheControl=no-cache=\"a\"; b\n" },
        { "[Route //a/./caf\xc3\xa9 b/]\nDeny=on", "[Route /a/caf%C3%A9%20b]\nDeny=yes\n" },
};

START_TEST(a_file_means_what_the_manual_says_and_prints_as_itself) {
        CLEANUP(freep) char *once = printed(meanings[_i][0]);
        ck_assert_msg(strstr(once, meanings[_i][1]), "%s", once);
        CLEANUP(freep) char *twice = printed(once);
        ck_assert_str_eq(twice, once);
}
END_TEST

static const char *const spellings[] = {
        "\xef\xbb\xbf[App a]\r\nExecStart=x y\r\n[Route /]\r\nApp=a\r\n",
        "[App a]\rExecStart=x y\r[Route /]\rApp=a",
        "\n\t[ App \t a ] \n\t\tExecStart \t= x \t y \n\n  [Route /]\n  App = a\t\n\n",
        "[APP a]\nexecstart=x y\n[route /]\nAPP=a\n",
        "# one \\\n[App a]\n; two\nExecStart=x \\\n  # three\n  y\n[Route /]\nApp=a\n",
        "[Route /]\nApp=a\n[App a]\n[Server]\n[App a]\nExecStart=x y\\",
};

START_TEST(the_way_a_file_is_saved_changes_nothing) {
        CLEANUP(freep) char *expected = printed("[App a]\nExecStart=x y\n[Route /]\nApp=a\n");
        CLEANUP(freep) char *actual = printed(spellings[_i]);
        ck_assert_str_eq(actual, expected);
}
END_TEST

static const char *const routings[][2] = {
        { "/", "/" },           { "/a", "/a" },       { "/a/", "/a" },
        { "/ab", "/" },         { "/a-b/c", "/a-b" }, { "/a/b", "/a" },
        { "/a/b/c", "/a/b/c" }, { "/a/b/cd", "/a" },  { "/a/b/c/d/e", "/a/b/c" },
        { "/z/a", "/" },
};

START_TEST(the_longest_prefix_of_whole_segments_wins) {
        CLEANUP(config_unrefp)
        Config *config =
                parse("[Route /a/b/c]\nDeny=1\n[Route /a-b]\nDeny=1\n[Route /]\nDeny=1\n[Route /a]\nDeny=1");
        ck_assert_str_eq(config_find_route(config, routings[_i][0])->prefix, routings[_i][1]);
}
END_TEST

START_TEST(a_route_points_to_its_app_while_any_reference_lasts) {
        Config *first = parse("[Route /z]\nApp=a\n[Route /y]\nApp=b\n" APP "[App b]\nExecStart=y");
        CLEANUP(config_unrefp) Config *config = config_ref(first);
        config_unref(first);
        ck_assert_ptr_eq(config_find_route(config, "/z")->app, &config->apps[0]);
        ck_assert_ptr_eq(config_find_route(config, "/y")->app, &config->apps[1]);
        ck_assert_ptr_null(config_find_route(config, "/x"));
}
END_TEST

static const struct {
        const char *text;
        bool equal;
} others[] = {
        { APP "Instances=1\nStopTimeoutSec=10000ms\n[Server]\nAccessLog=yes", true },
        { APP "Environment=A=1", false },
        { APP "StopTimeoutSec=10s 1us", false },
        { APP "[Server]\nIdleTimeoutSec=1", false },
        { "[App b]\nExecStart=x", false },
};

START_TEST(apps_are_equal_if_they_mean_the_same) {
        CLEANUP(config_unrefp) Config *a = parse(APP);
        CLEANUP(config_unrefp) Config *b = parse(others[_i].text);
        ck_assert(app_config_equal(a->apps, b->apps) == others[_i].equal);
}
END_TEST

static const struct {
        const char *word, *argument;
        bool is_operator;
} words[] = {
        { "&&", "&&", true },
        { "||", "||", true },
        { "|", "|", true },
        { ";", ";", true },
        { "&", "&", true },
        { "<", "<", true },
        { ">>", ">>", true },
        { "2>&1", "2>&1", true },
        { "&>log", "&>log", true },
        { "|gzip", "|gzip", true },
        { ">\"it's \\\\ \xc3\xa9\"", ">it's \\ \xc3\xa9", true },
        { "'a b';", "a b;", true },
        { "dump-$(date)", "dump-$(date)", true },
        { "`date`", "`date`", true },
        { "--all;", "--all;", true },
        { "--to=x&&", "--to=x&&", true },
        { "a&&b", "a&&b", true },
        { "a||b", "a||b", true },
        { "shop>dump.sql", "shop>dump.sql", true },
        { "'a&&b'", "a&&b", false },
        { "-d;", "-d;", false },
        { "--key=a&&b>c", "--key=a&&b>c", false },
        { "\"&&\"", "&&", false },
        { "'>'log", ">log", false },
        { "\\;", ";", false },
        { "\\x7c", "|", false },
        { "\"a && b > $(c);\"", "a && b > $(c);", false },
        { "$$(a)", "$(a)", false },
        { "http://a/?b=1&c=2", "http://a/?b=1&c=2", false },
        { "a|b", "a|b", false },
        { "--separator=;", "--separator=;", false },
        { "flask>=3", "flask>=3", false },
        { "$:a", "$:a", false },
};

static void expect_word(const Config *config, size_t index) {
        CLEANUP(strings_release) Strings command = { 0 };
        Error error;
        ck_assert_int_eq(config_check_commands(config, &error), words[index].is_operator ? -EINVAL : 0);
        ck_assert_int_eq(command_expand(config->apps[0].exec_deploy[1], &(Strings){ 0 }, &command), 0);
        ck_assert_uint_eq(command.count, 3);
        ck_assert_str_eq(command.items[1], words[index].argument);
}

START_TEST(only_an_unquoted_operator_is_one_also_after_printing) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        buffer_printf(&text, APP "ExecDeploy=first\nExecDeploy=a %s b\n", words[_i].word);
        CLEANUP(config_unrefp) Config *config = parse(buffer_data(&text));
        CLEANUP(freep) char *print = printed(buffer_data(&text));
        CLEANUP(config_unrefp) Config *again = parse(print);
        expect_word(config, (size_t) _i);
        expect_word(again, (size_t) _i);
        ck_assert(app_config_equal(config->apps, again->apps));
}
END_TEST

static const struct {
        char *arguments[8];
        bool refused;
} command_lines[] = {
        { { "a", "--quiet", "&&", "b" }, true },
        { { "ls", "-l", "|", "wc" }, true },
        { { "a", ";", "b" }, true },
        { { "a", ">", "file" }, true },
        { { "a", ">file" }, true },
        { { "a", "2>&1" }, true },
        { { "a", "&" }, true },
        { { "cd x && a" }, true },
        { { "sh", "-c", "a && b >c" }, false },
        { { "cut", "-d", "|", "-f", "1" }, false },
        { { "grep", ">" }, false },
        { { "find", "-exec", "rm", "{}", ";", "(" }, false },
        { { "echo", "<b>", ">=1", "> quoted text", "a|b" }, false },
};

START_TEST(a_typed_operator_is_refused_where_it_can_be_no_value) {
        Error error;
        ck_assert_int_eq(arguments_check_operators(command_lines[_i].arguments, &error),
                         command_lines[_i].refused ? -EINVAL : 0);
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, only_an_unquoted_operator_is_one_also_after_printing, 0, ELEMENTS(words));
        tcase_add_loop_test(tests, a_typed_operator_is_refused_where_it_can_be_no_value, 0,
                            ELEMENTS(command_lines));
        tcase_add_test(tests, without_a_file_the_server_has_its_defaults);
        tcase_add_test(tests, an_app_has_its_defaults_and_the_idle_timeout_of_the_server);
        tcase_add_loop_test(tests, a_file_means_what_the_manual_says_and_prints_as_itself, 0,
                            ELEMENTS(meanings));
        tcase_add_loop_test(tests, the_way_a_file_is_saved_changes_nothing, 0, ELEMENTS(spellings));
        tcase_add_loop_test(tests, the_longest_prefix_of_whole_segments_wins, 0, ELEMENTS(routings));
        tcase_add_test(tests, a_route_points_to_its_app_while_any_reference_lasts);
        tcase_add_loop_test(tests, apps_are_equal_if_they_mean_the_same, 0, ELEMENTS(others));
}
