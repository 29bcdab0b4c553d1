/* The flag that follows from an app's last words, as each runtime prints them. */
#include "cli/host/hints.h"
#include "unit.h"

#define APP "/usr/share"

static const struct {
        const char *output;
        const char *advice; /* NULL for none */
        bool is_outbound;
} cases[] = {
        { "OSError: [Errno 30] Read-only file system: 'absent/page'", .advice = "--writable " APP "," },
        { "Error: EROFS: read-only file system, mkdir '/usr/lib/absent'", .advice = "--writable /usr/lib," },
        { "level=error msg=\"mkdir /var/lib/absent/data: read-only file system\"",
          .advice = "--writable /var/lib/absent," },
        { "java.io.FileNotFoundException: /usr/lib/absent.log (Read-only file system)",
          .advice = "--writable /usr/lib," },
        { "PHP Warning: fopen(/usr/lib/absent): Read-only file system in /usr/share/index.php on line 3",
          .advice = "--writable /usr/lib," },
        { "/usr/share/app.rb:3:in `initialize': Read-only file system @ rb_sysopen - /usr/lib/absent (Errno::EROFS)",
          .advice = "--writable /usr/lib," },
        { "sqlite3.OperationalError: unable to open database file", .advice = "--writable DIR" },
        { "open /usr/lib/absent: permission denied", .advice = "runs as lull-shop, and /usr/lib is " },
        { "FileNotFoundError: [Errno 2] No such file or directory: '/tmp'", .advice = "hides /tmp" },
        { "FileNotFoundError: [Errno 2] No such file or directory: '/tmp/absent/absent'", .advice = NULL },
        { "listen tcp :3000: socket: address family not supported by protocol", .advice = "--port" },
        { "listen tcp [::]:3000: socket: address family not supported by protocol", .is_outbound = true },
        { "Error: connect ECONNREFUSED 127.0.0.1:5432", .advice = "--network outbound" },
        { "Error: connect ECONNREFUSED 127.0.0.1:5432", .is_outbound = true },
        { "java.net.BindException: Address already in use", .advice = "Another program",
          .is_outbound = true },
        { "listen tcp :3000: bind: operation not permitted", .advice = "--port", .is_outbound = true },
        { "sched_setaffinity: Operation not permitted", .advice = "--allow-call sched_setaffinity" },
        { "PermissionError: [Errno 1] Operation not permitted", .advice = "--allow-call @resources" },
        { "ModuleNotFoundError: No module named 'shop'", .advice = NULL },
        { "", .advice = NULL },
};

START_TEST(the_sandbox_is_blamed_only_for_what_it_does) {
        CLEANUP(pool_release) Pool pool = { 0 };
        const HintContext context = {
                .account = "lull-shop",
                .folder = APP,
                .has_ip_sockets = cases[_i].is_outbound,
                .has_network = cases[_i].is_outbound,
        };
        const char *hint = sandbox_hint(&pool, &context, cases[_i].output);
        if (cases[_i].advice)
                ck_assert_msg(hint && strstr(hint, cases[_i].advice), "%s", hint ? hint : "no hint");
        else
                ck_assert_pstr_eq(hint, NULL);
}
END_TEST

START_TEST(a_long_output_keeps_its_first_line_and_its_end) {
        CLEANUP(pool_release) Pool pool = { 0 };
        const char *kept = text_keep_end(&pool, pool_printf(&pool, "app failed\n%9000s\nthe cause", "x"));
        ck_assert_str_eq(kept, "app failed\n[...]\nthe cause");
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, the_sandbox_is_blamed_only_for_what_it_does, 0, ELEMENTS(cases));
        tcase_add_test(tests, a_long_output_keeps_its_first_line_and_its_end);
}
