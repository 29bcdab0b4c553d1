/* Finds php-fpm, php-cgi and Apache. */
#include "cli/site/programs.h"

#include "apps/apache.h"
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

/* Only root has the sbin folders on its PATH, so each bin stands for its sbin too. */
static int locate_daemon(const char *name, char **path, Error *error) {
        const char *search_path = getenv("PATH");
        CLEANUP(buffer_release) Buffer wider = { 0 };
        for (const char *folder = search_path; folder && *folder;) {
                int length = (int) strcspn(folder, ":");
                buffer_printf(&wider, "%.*s:", length, folder);
                int stem = length - (int) strlen("/bin");
                if (stem >= 0 && after_prefix(folder + stem, "/bin"))
                        buffer_printf(&wider, "%.*s/sbin:", stem, folder);
                folder += length + (folder[length] == ':');
        }
        return program_locate(name, NULL, search_path ? buffer_data(&wider) : NULL, path, error);
}

int apache_locate(bool with_php, bool under_selinux, char **path, Error *error) {
        if (under_selinux)
                return error_set(
                        error, -ENOTSUP,
                        "Under SELinux a service may not run Apache, which is labelled as a web server; "
                        "serve the site with the system's own Apache");

        CLEANUP(freep) char *program = NULL;
        CLEANUP(freep) char *php = NULL;
        if (locate_daemon("apache2", &program, error) < 0)
                (void) locate_daemon("httpd", &program, error);
        if (program && with_php)
                php = apache_find_php(program);
        if (!program || (with_php && !php))
                return error_set(error, -ENOENT, "Install Apache%s: apt install --no-install-recommends %s",
                                 with_php ? " with its PHP" : "",
                                 with_php ? "libapache2-mod-php" : "apache2-bin media-types");
        *path = TAKE(program);
        return 0;
}
