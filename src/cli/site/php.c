/* Finds php-fpm or php-cgi. */
#include "cli/site/php.h"

#include "base/filesystem.h"
#include "cli/host/selinux.h"

/* Debian has no php-fpm without a version, but its php is a link to the chosen one, such as php8.2. */
static int locate_fpm(const char *search_path, char **path, Error *error) {
        if (program_locate("php-fpm", NULL, search_path, path, error) >= 0)
                return 0;

        static const char *const siblings[] = { "php", "php-cgi" };
        for (size_t i = 0; i < ELEMENTS(siblings); i++) {
                CLEANUP(freep) char *sibling = NULL;
                if (program_locate(siblings[i], NULL, search_path, &sibling, error) < 0)
                        continue;
                CLEANUP(freep) char *real = realpath(sibling, NULL);
                if (!real)
                        continue;
                const char *name = filename_base(real);
                CLEANUP(buffer_release) Buffer guess = { 0 };
                buffer_printf(&guess, "%.*s../sbin/php-fpm%s", (int) (name - real), real,
                              name + strcspn(name, "0123456789"));
                if (access(buffer_data(&guess), X_OK) == 0 && (*path = realpath(buffer_data(&guess), NULL)))
                        return 0;
        }
        return -ENOENT;
}

int php_locate(char **path, Error *error) {
        /* SELinux gives php-fpm the label of a web server, which a service's domain may not execute. */
        const char *search_path = getenv("PATH");
        if (!selinux_enabled(NULL) && locate_fpm(search_path, path, error) >= 0)
                return 0;
        int r = program_locate("php-cgi", NULL, search_path, path, error);
        return r < 0 ? error_set(error, r, "%s; install php-fpm or php-cgi", error->text) : 0;
}
