/* Each mistake in a config file gets its line and a way out. */
#include "config/config.h"
#include "unit.h"

static Error error;

static void refuse(const char *text, size_t size) {
        Config *config = NULL;
        ck_assert_int_eq(config_parse("a.conf", text, size, &config, &error), -EINVAL);
        ck_assert_ptr_null(config);
}

#define SERVER "[Server]\n"
#define APP "[App a]\nExecStart=x\n"
#define FILES "[Route /]\nRoot=r\n"

static const struct {
        const char *text;
        unsigned line;
        const char *advice;
} mistakes[] = {
        { "\xff\xfe[", 1, "save it as UTF-8" },
        { "\n\n[Server", 3, "must end with ]" },
        { SERVER "AccessLog yes", 2, "expected Key=value" },
        { SERVER "AccessLog=\033", 2, "control character" },
        { "Root=r", 1, "put [Route /prefix] above it" },
        { "[Sever]\nAccessLog=yes", 1, "did you mean [Server]?" },
        { "[Unit]\nDescription=x", 1, "there are [Server], [App NAME] and [Route /prefix]" },
        { "[Server main]", 1, "takes no name" },
        { "[App]", 1, "needs a name" },
        { "[App ../a]", 1, "not an app's name" },
        { "[Job]", 1, "as in [Job backup]" },
        { "[Job a@b]", 1, "not a job's name" },
        { "[Job j]\nExecStart=x", 1, "add OnCalendar=" },
        { "[Job j]\nOnCalendar=daily", 1, "add ExecStart=" },
        { APP "[Job j]\nOnCalendar=daily\nExecStart=x\nApp=b", 6, "there is no [App b]" },
        { APP "[App b]\nExecStart=x\n[Job j]\nOnCalendar=daily\nExecStart=x", 5, "add App=" },
        { "[Route]", 1, "needs a prefix" },
        { "[Route api]", 1, "did you mean [Route /api]?" },
        { "[Route /api/*]", 1, "without *" },
        { "[Route /..]", 1, "leads above /" },
        { SERVER "IdleTimout=5", 2, "unknown key IdleTimout in [Server]; did you mean IdleTimeoutSec?" },
        { SERVER "Root=r", 2, "it belongs in [Route /prefix]" },
        { SERVER "Colour=red", 2, "lull.conf(5)" },
        { SERVER "\xc2\xa0"
                 "AccessLog=yes",
          2, "no-break space" },
        { SERVER "IdleTimeoutSec=1min\xc2\xa0"
                 "1s",
          2, "no-break space" },
        { SERVER "IdleTimeoutSec=soon", 2, "such as 500ms" },
        { SERVER "IdleTimeoutSec=0", 2, "write infinity" },
        { SERVER "IdleTimeoutSec=5min # or so", 2, "a comment needs a line of its own" },
        { SERVER "MaxBodySize=1,000", 2, "such as 512K" },
        { SERVER "MinAvailableMemory=101%", 2, "up to 100%" },
        { SERVER "MinAvailableMemory=-5%", 2, "up to 100%" },
        { SERVER "MinAvailableMemory=1,5%", 2, "up to 100%" },
        { SERVER "MinAvailableMemory=infinity", 2, "0 for off" },
        { SERVER "MaxHeaderSize=257K", 2, "from 1K to 256K" },
        { SERVER "MaxHeaderSize=16", 2, "from 1K to 256K" },
        { SERVER "MaxConnections=0", 2, "from 1 to 1000000" },
        { SERVER "MaxConnections=4294967297", 2, "from 1 to 1000000" },
        { SERVER "AccessLog=/var/log/a", 2, "yes or no" },
        { SERVER "AllowUsers=root no-such-user", 2, "there is no user no-such-user" },
        { SERVER "AllowUsers=4294967296", 2, "there is no user" },
        { SERVER "AllowGroups=0,1", 2, "blanks, not commas" },
        { SERVER "TrustedProxies=10.0.0.0/40", 2, "such as ::1" },
        { SERVER "HealthPath=health", 2, "did you mean /health?" },
        { SERVER "MetricsPath=yes", 2, "starts with /, or off" },
        { SERVER "\nMetricsPath=/~/health", 3, "the same as HealthPath=" },
        { "\n[App a]", 2, "add ExecStart= or Connect=" },
        { APP "Connect=/s", 2, "ExecStart= has no effect with Connect=" },
        { APP "Protocol=fcgi", 3, "expected http, fastcgi or cgi" },
        { APP "Listen=prot", 3, "did you mean port?" },
        { APP "Protocol=cgi\nInstances=2", 4, "Instances= has no effect" },
        { APP "Instances=65", 3, "from 1 to 64" },
        { APP "ExecStart=x \\\n  'y", 3, "never closed" },
        { APP "ExecStart=x \\d", 3, "write \\\\ for a backslash" },
        { APP "ExecStart=-/bin/x", 3, "prefix - has no meaning" },
        { APP "ExecStart=A=1 x", 3, "move A=1 to Environment=" },
        { APP "Environment=A=b c", 3, "quote a value with blanks" },
        { APP "ReadyPath=ready", 3, "starts with /" },
        { APP "ReadyPath=/a b", 3, "write %20" },
        { APP "ReadyHost=https://shop.test/", 3, "expected one host name" },
        { APP "ReadyStatus=2xx", 3, "such as 200-299 302" },
        { APP "ReadyStatus=299-200", 3, "from 200 to 599" },
        { APP "ReadyStatus=200,302", 3, "not commas" },
        { APP "Protocol=cgi\nAlwaysOn=yes", 4, "AlwaysOn= has no effect" },
        { APP "ExecWorker=-x", 3, "prefix - has no meaning" },
        { APP "Port=3000\nListen=path", 3, "without Listen=port" },
        { APP "Listen=port\nPort=65536", 4, "from 1 to 65535" },
        { APP "Listen=port\nPort=3000\nInstances=2", 5, "remove Instances=" },
        { APP "Listen=port\nPort=3000\nReplace=overlap", 5, "remove Replace=overlap" },
        { "[App a]\nConnect=8080", 2, "HOST:PORT" },
        { "[Route /]", 1, "add Root=, App= or Deny=yes" },
        { "[App shop]\nExecStart=x\n[Route /]\nApp=shpo", 4, "did you mean App=shop?" },
        { "[Route /]\nApp=a", 2, "add that section" },
        { "[App a]\nProtocol=cgi\n" FILES "App=a", 5, "needs Root= and Scripts=" },
        { APP "[Route /]\nApp=a\nFallback=/a", 5, "no effect without Root=" },
        { FILES "StripPrefix=yes", 3, "no effect without App=" },
        { FILES "Root=~/site", 3, "not expanded" },
        { FILES "Root=\"a\" b", 3, "quote the whole value" },
        { FILES "Index=../a", 3, "no / or leading dot" },
        { FILES "Fallback=/a/", 3, "expected a file" },
        { FILES "Scripts=.php", 3, "did you mean *.php?" },
        { FILES "Scripts=!/uploads", 3, "patterns and then folders" },
        { FILES "Scripts=*.php !*.inc.php", 3, "patterns and then folders" },
        { FILES "CacheControl=\"a\\r\\nSet-Cookie: b\"", 3, "control character" },
};

START_TEST(a_mistake_is_reported_once_with_its_line_and_advice) {
        CLEANUP(buffer_release) Buffer place = { 0 };
        buffer_printf(&place, "a.conf:%u: ", mistakes[_i].line);
        refuse(mistakes[_i].text, strlen(mistakes[_i].text));
        ck_assert_msg(after_prefix(error.text, buffer_data(&place)) &&
                              strstr(error.text, mistakes[_i].advice) && !strchr(error.text, '\n'),
                      "%s", error.text);
}
END_TEST

START_TEST(a_nul_byte_hides_nothing) {
        static const char text[] = SERVER "\0AllowUsers=root";
        refuse(text, sizeof(text) - 1);
        ck_assert_ptr_nonnull(after_prefix(error.text, "a.conf:2: a NUL byte"));
}
END_TEST

START_TEST(a_variable_is_not_repeated_in_the_message) {
        static const char text[] = APP "Environment=PASSWORD=hunter2 hunter3";
        refuse(text, strlen(text));
        ck_assert_ptr_null(strstr(error.text, "hunter"));
}
END_TEST

START_TEST(the_first_ten_mistakes_are_reported_together) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        for (int i = 0; i < 100; i++)
                buffer_printf(&text, "%0*d\n", 5000, i);
        refuse(buffer_data(&text), buffer_size(&text));
        ck_assert(strstr(error.text, "\na.conf:10: ") && !strstr(error.text, "a.conf:11: "));
        ck_assert_str_eq(strrchr(error.text, '\n'), "\nfurther mistakes are not shown");
}
END_TEST

static const struct {
        const char *head, *before, *after; /* of each entry's number */
        int limit;
} limits[] = {
        { "", "[App a", "]\nExecStart=x\n", CONFIG_APPS_MAX },
        { "", "[Route /", "]\nDeny=yes\n", CONFIG_ROUTES_MAX },
        { SERVER, "AllowUsers=", "\n", CONFIG_LIST_MAX },
        { FILES, "Index=", "\n", CONFIG_LIST_MAX },
};

START_TEST(a_limit_can_be_reached_but_not_passed) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        CLEANUP(config_unrefp) Config *config = NULL;
        buffer_append_text(&text, limits[_i].head);
        for (int i = 0; i < limits[_i].limit; i++)
                buffer_printf(&text, "%s%d%s", limits[_i].before, i, limits[_i].after);
        ck_assert_int_eq(config_parse("a.conf", buffer_data(&text), buffer_size(&text), &config, &error), 0);

        buffer_printf(&text, "%s%d%s", limits[_i].before, limits[_i].limit, limits[_i].after);
        refuse(buffer_data(&text), buffer_size(&text));
        ck_assert_ptr_nonnull(strstr(error.text, "more than"));
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, a_mistake_is_reported_once_with_its_line_and_advice, 0,
                            ELEMENTS(mistakes));
        tcase_add_test(tests, a_nul_byte_hides_nothing);
        tcase_add_test(tests, a_variable_is_not_repeated_in_the_message);
        tcase_add_test(tests, the_first_ten_mistakes_are_reported_together);
        tcase_add_loop_test(tests, a_limit_can_be_reached_but_not_passed, 0, ELEMENTS(limits));
}
