/* What an .htaccess file is taken to guard. */
#include "base/buffer.h"
#include "config/htaccess.h"
#include "unit.h"

#define DENIED "Require all denied\n"
#define REWRITE "RewriteEngine On\n"
#define NO_FILE "RewriteCond %{REQUEST_FILENAME} !-f\n"
#define FRONT REWRITE NO_FILE "RewriteRule ^ index.php [L]\n"

static const struct {
        const char *text;
        Htaccess expected;
} files[] = {
        /* Nothing to do. */
        { "", { HTACCESS_HARMLESS } },
        { "# Deny from all\n\n", { HTACCESS_HARMLESS } },
        { "Options -Indexes +FollowSymLinks\nHeader set A \"b c\"\nExpiresActive On", { HTACCESS_HARMLESS } },
        { "<FilesMatch \"((a{1,200}){1,200}){1,200}\">\nHeader set A b\n</FilesMatch>",
          { HTACCESS_HARMLESS } },
        { "<IfVersion < 2.4>\n<Limit GET>\nDeny from all\n</Limit>\n</IfVersion>", { HTACCESS_HARMLESS } },
        { "<Files \".htaccess\">\n" DENIED "</Files>", { HTACCESS_HARMLESS } },
        { "# note \\\nDeny from all", { HTACCESS_HARMLESS } },

        /* Front controllers, in the forms that frameworks give them. */
        { FRONT, { HTACCESS_HARMLESS } },
        { "FallbackResource /index.php", { HTACCESS_HARMLESS } },
        { "<IfModule mod_rewrite.c>\n" REWRITE
          "RewriteRule .* - [E=HTTP_AUTHORIZATION:%{HTTP:Authorization}]\n"
          "RewriteBase /\nRewriteRule ^index\\.php$ - [L]\n" NO_FILE "RewriteCond %{REQUEST_FILENAME} !-d\n"
          "RewriteRule . /index.php [L]\n</IfModule>",
          { HTACCESS_HARMLESS } },
        { "RewriteCond %{HTTP:x-xsrf-token} .\nRewriteRule .* - [E=HTTP_X_XSRF_TOKEN:%{HTTP:X-XSRF-Token}]\n"
          "RewriteCond %{REQUEST_FILENAME} !-d\nRewriteCond %{REQUEST_URI} (.+)/$\nRewriteRule ^ %1 [L,R=301]\n" FRONT,
          { HTACCESS_HARMLESS } },
        { "DirectoryIndex index.php\nRewriteCond %{REQUEST_URI}::$0 ^(/.+)/(.*)::\\2$\nRewriteRule .* - [E=BASE:%1]\n"
          "RewriteCond %{ENV:REDIRECT_STATUS} =\"\"\n"
          "RewriteRule ^index\\.php(?:/(.*)|$) %{ENV:BASE}/$1 [R=301,L]\n"
          "RewriteCond %{REQUEST_FILENAME} -f\nRewriteRule ^ - [L]\nRewriteRule ^ %{ENV:BASE}/index.php [L]\n"
          "<IfModule !mod_rewrite.c>\n<IfModule mod_alias.c>\nRedirectMatch 307 ^/$ /index.php/\n</IfModule>\n"
          "</IfModule>",
          { HTACCESS_HARMLESS } },

        /* No guard, but only Apache does as they say. */
        { "ErrorDocument 404 /lost.html", { HTACCESS_HARMLESS, .needs_apache = true } },
        { "Require all granted", { HTACCESS_HARMLESS, .needs_apache = true } },
        { "Order allow,deny\nAllow from all", { HTACCESS_HARMLESS, .needs_apache = true } },
        { NO_FILE "RewriteRule ^(.*)$ index.php?q=$1 [L,QSA]", { HTACCESS_HARMLESS, .needs_apache = true } },
        { "<IfModule php_module>\nphp_flag engine off\n</IfModule>",
          { HTACCESS_NO_SCRIPTS, .needs_apache = true, .line = 2 } },

        /* The whole folder. */
        { DENIED "Satisfy All", { HTACCESS_DENIES, true, false, 1 } },
        { "Order allow,deny", { HTACCESS_DENIES, true, false, 1 } },
        { "Order deny,allow\nDeny from all", { HTACCESS_DENIES, true, false, 2 } },
        { "\n\nRequire \\\n all denied", { HTACCESS_DENIES, true, false, 3 } },
        { "<IfModule mod_authz_core.c>\n" DENIED
          "</IfModule>\n<IfModule !mod_authz_core.c>\nDeny from all\n</IfModule>",
          { HTACCESS_DENIES, true, false, 2 } },
        { "<Files *>\nDeny from all\n</Files>", { HTACCESS_DENIES, true, false, 2 } },

        /* The whole folder, for some visitors. */
        { FRONT "AuthType Basic\nRequire valid-user", { HTACCESS_RULES, true, true, 4 } },
        { "Require local", { HTACCESS_RULES, true, true, 1 } },
        { "Deny from all\nAllow from 192.0.2.1", { HTACCESS_RULES, true, true, 2 } },
        { "<Limit POST GET>\nRequire user ann\n</Limit>", { HTACCESS_RULES, true, true, 1 } },
        { "<RequireAll>\nRequire all granted\nRequire ip 192.0.2.1\n</RequireAll>",
          { HTACCESS_RULES, true, true, 1 } },

        /* Some of it, or perhaps. */
        { "<RequireAll>\nRequire all granted\nRequire not ip 192.0.2.1\n</RequireAll>",
          { HTACCESS_RULES, false, true, 1 } },
        { "Order allow,deny\nAllow from all\nDeny from 192.0.2.1", { HTACCESS_RULES, false, true, 3 } },
        { "<Files *.sql>\n" DENIED "</Files>", { HTACCESS_RULES, false, true, 2 } },
        { "<Files *.sql>\nOrder allow,deny\n</Files>", { HTACCESS_RULES, false, true, 2 } },
        { "<IfModule mod_other.c>\n" DENIED "</IfModule>", { HTACCESS_RULES, false, true, 2 } },
        { "<If \"true\">\nRequire valid-user\n</If>", { HTACCESS_RULES, false, true, 1 } },
        { "<LimitExcept GET>\nRequire valid-user\n</LimitExcept>", { HTACCESS_RULES, false, true, 1 } },
        { "SetHandler none", { HTACCESS_RULES, false, true, 1 } },
        { "AddType text/plain .php", { HTACCESS_RULES, false, true, 1 } },
        { "Options -Indexes -FollowSymLinks", { HTACCESS_RULES, false, true, 1 } },
        { "php_value auto_prepend_file guard.php", { HTACCESS_RULES, false, true, 1 } },
        { "Headers set A b", { HTACCESS_RULES, false, true, 1 } },
        { "RewriteRule ^logs/ - [F]", { HTACCESS_RULES, false, true, 1 } },
        { "RewriteRule ^logs/ \"-\" \"[L,R=404]\"", { HTACCESS_RULES, false, true, 1 } },
        { "RewriteRule \"a - [L]\" - [F]", { HTACCESS_RULES, false, true, 1 } },
        { "RewriteRule ^ index.php [L]", { HTACCESS_RULES, false, true, 1 } },
        { "RewriteRule ^ %1 [L,R=301]", { HTACCESS_RULES, false, true, 1 } },
        { NO_FILE "RewriteRule ^ - [L]\nRewriteRule ^ index.php", { HTACCESS_RULES, false, true, 3 } },
        { NO_FILE "RewriteRule ^admin index.php?no", { HTACCESS_RULES, false, true, 2 } },
        { "RewriteCond %{REQUEST_FILENAME} !-f [OR]\nRewriteCond %{REQUEST_URI} php$\nRewriteRule ^ index.php",
          { HTACCESS_RULES, false, true, 3 } },
        { "RewriteCond %{REQUEST_FILENAME} -f\nRewriteRule css$ - [L]\nRewriteRule ^ index.php",
          { HTACCESS_RULES, false, true, 3 } },
        { "<IfModule !mod_rewrite.c>\n" DENIED, { HTACCESS_RULES, false, true, 2 } },
        { "</IfModule>", { HTACCESS_RULES, false, true, 1 } },
};

static void expect(const char *data, size_t size, bool is_root, Htaccess expected) {
        Htaccess found;
        ck_assert_int_eq(htaccess_classify(data, size, is_root, &found), 0);
        ck_assert_int_eq(found.effect, expected.effect);
        ck_assert_int_eq(found.guards_all, expected.guards_all);
        ck_assert_int_eq(found.needs_apache, expected.needs_apache);
        ck_assert_uint_eq(found.line, expected.line);
}

START_TEST(a_file_is_sorted_by_its_lines) {
        expect(files[_i].text, strlen(files[_i].text), true, files[_i].expected);
}
END_TEST

START_TEST(a_byte_order_mark_crlf_and_tabs_change_nothing) {
        CLEANUP(buffer_release) Buffer saved = { 0 };
        buffer_append_text(&saved, "\xef\xbb\xbf  ");
        for (const char *byte = files[_i].text; *byte; byte++)
                if (*byte == '\n')
                        buffer_append_text(&saved, byte[1] ? "\r\n\t" : "\r\n");
                else if (*byte == ' ')
                        buffer_append_text(&saved, " \t ");
                else
                        buffer_append_char(&saved, *byte);
        expect(buffer_data(&saved), buffer_size(&saved), true, files[_i].expected);
}
END_TEST

START_TEST(the_letter_case_and_the_encoding_of_comments_do_not_matter) {
        const char *text = "# caf\xe9\n<ifmodule mod_authz_core.c>\nREQUIRE All Denied\n</IFMODULE>";
        expect(text, strlen(text), false, (Htaccess){ HTACCESS_DENIES, true, false, 3 });
}
END_TEST

START_TEST(only_the_root_has_a_front_controller) {
        expect(FRONT, strlen(FRONT), false, (Htaccess){ HTACCESS_RULES, false, true, 3 });
}
END_TEST

START_TEST(what_is_no_text_guards_all) {
        expect("\xff\xfe#\0", 4, true, HTACCESS_UNREADABLE);
        expect("#\0", 2, true, HTACCESS_UNREADABLE);
}
END_TEST

START_TEST(a_file_beyond_the_limits_guards_all) {
        CLEANUP(buffer_release) Buffer text = { 0 };
        for (size_t i = 0; i < HTACCESS_SIZE_MAX; i++)
                buffer_append_char(&text, '\n');
        expect(buffer_data(&text), buffer_size(&text), true, (Htaccess){ HTACCESS_HARMLESS });
        buffer_append_char(&text, '\n');
        expect(buffer_data(&text), buffer_size(&text), true, HTACCESS_UNREADABLE);

        for (size_t depth = HTACCESS_DEPTH_MAX; depth <= HTACCESS_DEPTH_MAX + 1; depth++) {
                buffer_clear(&text);
                for (size_t i = 0; i < 2 * depth; i++)
                        buffer_append_text(&text, i < depth ? "<IfModule a>\n" : "</IfModule>\n");
                expect(buffer_data(&text), buffer_size(&text), true,
                       depth > HTACCESS_DEPTH_MAX ? HTACCESS_UNREADABLE : (Htaccess){ HTACCESS_HARMLESS });
        }
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_loop_test(tests, a_file_is_sorted_by_its_lines, 0, ELEMENTS(files));
        tcase_add_loop_test(tests, a_byte_order_mark_crlf_and_tabs_change_nothing, 0, ELEMENTS(files));
        tcase_add_test(tests, the_letter_case_and_the_encoding_of_comments_do_not_matter);
        tcase_add_test(tests, only_the_root_has_a_front_controller);
        tcase_add_test(tests, what_is_no_text_guards_all);
        tcase_add_test(tests, a_file_beyond_the_limits_guards_all);
}
