/* Quoting, environment files, and variables in a command. */
#include "config/environment-file.h"
#include "config/words.h"
#include "scratch.h"

/* Each item in brackets. */
static void expect_items(const Strings *strings, const char *expected) {
        CLEANUP(buffer_release) Buffer shown = { 0 };
        for (size_t i = 0; i < strings->count; i++)
                buffer_printf(&shown, "[%s]", strings->items[i]);
        ck_assert_str_eq(buffer_data(&shown), expected);
}

static const char *const commands[][2] = {
        { "a \t b", "[a][b]" },
        { "'a b' \"c 'd'\" e\" \"f ''", "[a b][c 'd'][e f][]" },
        { "a\\ b \\x41\\n\\\\", "[a b][A\n\\]" },
        { "a;b #c %n * >d", "[a;b][#c][%n][*][>d]" },
        { "-b:${PORT} ${FLAGS}", "[-b:80][-x 'y z']" },
        { "$FLAGS $UNSET ${UNSET}", "[-x][y z][]" },
        { "$$PORT $${PORT} a$PORT ${ $", "[$PORT][${PORT}][a$PORT][${][$]" },
        { "host:$PORT --port=$PORT $PORT/x :$PORTS :$$PORT", "[host:80][--port=80][80/x][:$PORTS][:$PORT]" },
        { "a=$FLAGS $STATE_DIRECTORY/unset", "[a=$FLAGS][$STATE_DIRECTORY/unset]" },
        { "${NESTED}", "[${PORT}]" },
};

START_TEST(a_command_is_split_and_expanded_as_in_systemd) {
        CLEANUP(strings_release) Strings environment = { 0 };
        CLEANUP(strings_release) Strings words = { 0 };
        CLEANUP(strings_release) Strings command = { 0 };
        CLEANUP(buffer_release) Buffer word = { 0 };
        Error error;
        environment_put(&environment, "PORT=80");
        environment_put(&environment, "FLAGS=-x 'y z'");
        environment_put(&environment, "NESTED=${PORT}");
        for (const char *cursor = commands[_i][0]; word_read(&cursor, &word, &error) > 0;)
                strings_add(&words, buffer_data(&word));
        ck_assert_int_eq(command_expand(words.items, &environment, &command), 0);
        expect_items(&command, commands[_i][1]);
}
END_TEST

static const struct {
        const char *typed;
        bool has_port;
        const char *received;
} arguments[] = {
        { "127.0.0.1:$PORT", true, "[127.0.0.1:80]" },
        { "-p$PORT,${PORT}", true, "[-p80,80]" },
        { "$PORT :${PORT}", false, "[$PORT :${PORT}]" },
        { "$STATE_DIRECTORY", false, "[/a b]" },
        { "sqlite://${STATE_DIRECTORY}/db", false, "[sqlite:///a b/db]" },
        { "$PORTS ${PORT $HOME ${HOME} $$ $", true, "[$PORTS ${PORT $HOME ${HOME} $$ $]" },
};

START_TEST(a_typed_argument_stays_text_except_for_the_port_and_the_state_folder) {
        CLEANUP(strings_release) Strings command = { 0 };
        CLEANUP(buffer_release) Buffer written = { 0 };
        CLEANUP(buffer_release) Buffer word = { 0 };
        Strings environment = { (char *[]){ "PORT=80", "STATE_DIRECTORY=/a b", "HOME=/", NULL }, 3 };
        Error error;
        command_write_argument(arguments[_i].typed, arguments[_i].has_port, &written);
        const char *cursor = buffer_data(&written);
        ck_assert_int_eq(word_read(&cursor, &word, &error), 1);
        command_expand((char *[]){ (char *) buffer_data(&word), NULL }, &environment, &command);
        expect_items(&command, arguments[_i].received);
}
END_TEST

static const struct {
        EnvironmentSyntax syntax;
        const char *text, *variables;
        const char *warning; /* how the only one starts */
} files[] = {
        { SYNTAX_SYSTEMD, "\xef\xbb\xbf# c\r\n; c\r\n\r\n A = 1 \r\nexport B=2", "[A=1][B=2]", NULL },
        { SYNTAX_SYSTEMD, "A=1\nAB=2\nA=3\nC=\n", "[A=3][AB=2][C=]", NULL },
        { SYNTAX_SYSTEMD, "A='x \\n\ny'\nB=\"\\\" \\$ \\n\"", "[A=x \\n\ny][B=\" $ \\n]", NULL },
        { SYNTAX_SYSTEMD, "A=it's # secret\nB=a\\\nb", "[A=it's # secret][B=ab]", "env:1: # and what" },
        { SYNTAX_SYSTEMD, "A=\"x\" # secret", "[A=x# secret]", "env:1: # and what" },
        { SYNTAX_SYSTEMD, "\nA=https://${B}", "[A=https://${B}]", "env:2: ${...} stays text" },
        { SYNTAX_SYSTEMD, "A=\"${B}\"", "[A=${B}]", "env:1: ${...} stays text" },
        { SYNTAX_SYSTEMD, "A='${B} #'\nB=\"\\${B}\"\nC=a#b", "[A=${B} #][B=${B}][C=a#b]", NULL },
        { SYNTAX_SYSTEMD, "export  A=1\nexport\tB=2\nexport =3", "[A=1][B=2][export=3]", NULL },
        { SYNTAX_SYSTEMD, "A=1\nsecret\nB=2", "[A=1][B=2]", "env:2: skipped" },
        { SYNTAX_SYSTEMD, "1A='secret\nB=2'\nC=3", "[C=3]", "env:1: skipped" },
        { SYNTAX_SYSTEMD, "=secret", "", "env:1: skipped" },

        { SYNTAX_DOTENV, "\xef\xbb\xbf# c\r\n\r\n export  A = 1 \r\nB='2'\r\n", "[A=1][B=2]", NULL },
        { SYNTAX_DOTENV, "A=30 # s\nB=#fff\nC= # none\nD=a#b", "[A=30][B=#fff][C=][D=a#b]", NULL },
        { SYNTAX_DOTENV, "A=\"a # b\" # c\nB='a'# c", "[A=a # b][B=a]", NULL },
        { SYNTAX_DOTENV, "A=a\nB=//${A}/\nC=\"${B} \"\nD='${A}'", "[A=a][B=//a/][C=//a/ ][D=${A}]", NULL },
        { SYNTAX_DOTENV, "A='${B}'\nB=${A}\nB=${B}${B}", "[A=${B}][B=${B}${B}]", NULL },
        { SYNTAX_DOTENV, "A=${INHERITED}:b", "[A=outer:b]", NULL },
        { SYNTAX_DOTENV, "A=\"1\\n\\\"\\\\ \\d \\${B}\n2\"", "[A=1\n\"\\ \\d ${B}\n2]", NULL },
        { SYNTAX_DOTENV, "A=C:\\new\\\nB=it's\nC=\\${A}", "[A=C:\\new\\][B=it's][C=${A}]", NULL },
        { SYNTAX_DOTENV, "A=$2b$10$secret$$", "[A=$2b$10$secret$$]", NULL },
        { SYNTAX_DOTENV, "A=${CACHE_DIRECTORY}", "[A=]", NULL },
        { SYNTAX_DOTENV, "A=x${B}\nB=1", "[A=x][B=1]", "env:1: ${B} is empty" },
        { SYNTAX_DOTENV, "A=1\nB=$A", "[A=1][B=$A]", "env:2: a $ stays text" },
        { SYNTAX_DOTENV, "A=${B:-info}\nC=${A:-x}\nD=\"<${B:-a # b}>\"", "[A=info][C=info][D=<a # b>]",
          NULL },
        { SYNTAX_DOTENV, "E=\nA=${E:-x}\nB=${E-x}\nC=${U-x}\nD=${U:-}", "[E=][A=x][B=][C=x][D=]", NULL },
        { SYNTAX_DOTENV, "A=1\nB=${U:-${V:-${A}}/}x\nC=${A:-${U}${U:?}}", "[A=1][B=1/x][C=1]", NULL },
        { SYNTAX_DOTENV, "A=1\nB=${A:+-v ${A}}\nC=${U:+-v}\nD=${A:?}", "[A=1][B=-v 1][C=][D=1]", NULL },
        { SYNTAX_DOTENV, "A='${B:-x}'\nC=\\${B:-x}", "[A=${B:-x}][C=${B:-x}]", NULL },
        { SYNTAX_DOTENV, "A='it\\'s' # c\nB='\\'a\\''\nC='it'\\''s'", "[A=it's][B='a'][C=it's]", NULL },
        { SYNTAX_DOTENV, "A='C:\\a\\' # c\nB='\\\\'\nC='\\n'", "[A=C:\\a\\][B=\\\\][C=\\n]", NULL },
        { SYNTAX_DOTENV, "A=${B:-secret\nC=}", "[A=${B:-secret][C=}]", "env:1: a $ stays text" },
        { SYNTAX_DOTENV, "A=\"${B:-secret\" # }", "[A=${B:-secret]", "env:1: a $ stays text" },
        { SYNTAX_DOTENV, "A=${B:=secret}", "[A=${B:=secret}]", "env:1: a $ stays text" },
        { SYNTAX_SYSTEMD, "A=${B:-secret}", "[A=${B:-secret}]", "env:1: ${...} stays text" },
        { SYNTAX_DOTENV, "A=$(secret)", "[A=$(secret)]", "env:1: a $ stays text" },
        { SYNTAX_DOTENV, "A: secret\nB=1", "[B=1]", "env:1: skipped" },
        { SYNTAX_DOTENV, "a.b=secret\nB=1", "[B=1]", "env:1: skipped" },
};

static int parse(EnvironmentSyntax syntax, const char *text, Strings *variables, Buffer *warnings,
                 Error *error) {
        return environment_parse(&(EnvironmentFile){ "env", syntax, text, strlen(text) }, variables, warnings,
                                 error);
}

START_TEST(a_file_is_read_by_its_own_rules_and_warnings_show_no_value) {
        CLEANUP(strings_release) Strings variables = { 0 };
        CLEANUP(buffer_release) Buffer warnings = { 0 };
        Error error;
        setenv("INHERITED", "outer", true);
        ck_assert_int_eq(parse(files[_i].syntax, files[_i].text, &variables, &warnings, &error), 0);
        expect_items(&variables, files[_i].variables);

        const char *said = buffer_data(&warnings);
        if (!files[_i].warning)
                ck_assert_str_eq(said, "");
        else
                ck_assert_msg(after_prefix(said, files[_i].warning) && streq(strchr(said, '\n'), "\n") &&
                                      !strstr(said, "secret"),
                              "%s", said);
}
END_TEST

static const struct {
        EnvironmentSyntax syntax;
        const char *text, *message;
} wrong_files[] = {
        { SYNTAX_SYSTEMD, "\nA='secret\n\n", "env:2: a quote is never closed" },
        { SYNTAX_DOTENV, "B=\nA=${B:?secret}",
          "env:2: ${B} is required, but nothing before this line gives it a value" },
        { SYNTAX_DOTENV, "A=${B-${B-${B-${B-${B-${B-${B-${B-${B-x}}}}}}}}}",
          "env:1: ${...} is nested more than 8 deep" },
        { SYNTAX_DOTENV, "\nA=\"secret\\\"\n\n", "env:2: a quote is never closed" },
        { SYNTAX_DOTENV, "A='it's secret'", "env:1: text follows the closing quote; quote the whole value" },
};

START_TEST(a_mistake_in_it_names_the_line_but_not_its_text) {
        CLEANUP(strings_release) Strings variables = { 0 };
        Error error;
        ck_assert_int_eq(parse(wrong_files[_i].syntax, wrong_files[_i].text, &variables, NULL, &error),
                         -EINVAL);
        ck_assert_str_eq(error.text, wrong_files[_i].message);
}
END_TEST

START_TEST(references_cannot_multiply_without_limit) {
        CLEANUP(strings_release) Strings variables = { 0 };
        CLEANUP(buffer_release) Buffer text = { 0 };
        Error error;
        buffer_append_text(&text, "A=x\n");
        for (int i = 0; i < 64; i++)
                buffer_append_text(&text, "A=${A}${A}\n");
        ck_assert_int_eq(parse(SYNTAX_DOTENV, buffer_data(&text), &variables, NULL, &error), -E2BIG);
        ck_assert_str_eq(error.text, "env:20: the values expand to more than 1M");
}
END_TEST

START_TEST(files_override_the_section_and_only_marked_ones_may_be_missing) {
        CLEANUP(strings_release) Strings environment = { 0 };
        AppConfig app = { .environment = (char *[]){ "A=section", "B=section", NULL },
                          .environment_files = (char *[]){ "-missing", "env", NULL },
                          .dotenv_files = (char *[]){ "-missing", ".env", NULL } };
        Error error;
        ck_assert_int_eq(environment_add_app(&environment, &app, &error), -ENOENT);
        scratch_write("env", "A=file\nC=file");
        scratch_write(".env", "C=${A}+${B}+${HTTP_HOST}");
        environment_put(&environment, "HTTP_HOST=client");
        ck_assert_int_eq(environment_add_app(&environment, &app, &error), 0);
        expect_items(&environment, "[HTTP_HOST=client][A=file][B=section][C=file+section+]");
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
        tcase_add_loop_test(tests, a_command_is_split_and_expanded_as_in_systemd, 0, ELEMENTS(commands));
        tcase_add_loop_test(tests, a_typed_argument_stays_text_except_for_the_port_and_the_state_folder, 0,
                            ELEMENTS(arguments));
        tcase_add_loop_test(tests, a_file_is_read_by_its_own_rules_and_warnings_show_no_value, 0,
                            ELEMENTS(files));
        tcase_add_loop_test(tests, a_mistake_in_it_names_the_line_but_not_its_text, 0, ELEMENTS(wrong_files));
        tcase_add_test(tests, references_cannot_multiply_without_limit);
        tcase_add_test(tests, files_override_the_section_and_only_marked_ones_may_be_missing);
}
