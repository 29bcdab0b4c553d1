/* Reads a package's config for Apache: the folders that it denies, and its aliases. */
#include "cli/site/package.h"

#include "base/filesystem.h"
#include "config/htaccess.h"
#include "config/lexer.h"

#define BLANKS " \t"

typedef struct Reader {
        Package *package;
        Pool *pool;
        const char *folder; /* of the <Directory> that is open, or NULL */
        Buffer body;        /* its lines so far */
        unsigned depth;     /* of open sections that pick files in another way */
} Reader;

const char *package_of_path(Pool *pool, const char *path) {
        static const char *const homes[] = { "/usr/share/", "/usr/lib/", "/var/lib/" };
        for (size_t i = 0; i < ELEMENTS(homes); i++) {
                const char *name = after_prefix(path, homes[i]);
                if (name && !after_prefix(name, "lull/"))
                        return pool_printf(pool, "%.*s", (int) strcspn(name, "/"), name);
        }
        return NULL;
}

static const char *word_take(Pool *pool, const char **line) {
        const char *word = *line + strspn(*line, BLANKS);
        bool quoted = word[0] == '"';
        word += quoted;
        size_t length = strcspn(word, quoted ? "\"" : BLANKS ">");
        *line = word + length + (word[length] != '\0');
        return pool_printf(pool, "%.*s", (int) length, word);
}

static void reader_close_folder(Reader *reader) {
        Htaccess rules = HTACCESS_UNREADABLE;
        Pool *pool = reader->pool;
        pool->failed |=
                reader->body.failed ||
                htaccess_classify(buffer_data(&reader->body), buffer_size(&reader->body), false, &rules) < 0;
        if (rules.guards_all)
                pool->failed |=
                        strings_add(&reader->package->denied, pool_real_path(pool, reader->folder)) < 0;
        reader->folder = NULL;
        buffer_clear(&reader->body);
}

static bool picks_files(const char *section) {
        return strncasecmp(section, "Files", strlen("Files")) == 0 ||
               strncasecmp(section, "Location", strlen("Location")) == 0 ||
               strncasecmp(section, "Directory", strlen("Directory")) == 0 || strcaseeq(section, "If");
}

static bool directive_may_refuse(const Reader *reader, const char *name, const char *rest) {
        if (strcaseeq(name, "RewriteRule"))
                return strstr(rest, "[F") || strstr(rest, ",F") || strstr(rest, "R=4");
        if (strcaseeq(name, "Redirect") || strcaseeq(name, "RedirectMatch"))
                return rest[strspn(rest, BLANKS)] == '4';
        bool restricts =
                strcaseeq(name, "Deny") || (strcaseeq(name, "Require") && !strcasestr(rest, "granted"));
        return restricts && reader->depth > 0;
}

static void reader_take_line(Reader *reader, const char *line) {
        Package *package = reader->package;
        Pool *pool = reader->pool;
        const char *rest = line;
        const char *name = word_take(pool, &rest);
        if (reader->folder && strcaseeq(name, "</Directory")) {
                reader_close_folder(reader);
                return;
        }
        if (reader->folder)
                buffer_printf(&reader->body, "%s\n", line);

        if (strcaseeq(name, "<Directory") && !strpbrk(rest, "~*?[")) {
                reader->folder = word_take(pool, &rest);
        } else if (after_prefix(name, "</") && picks_files(name + 2) && reader->depth > 0) {
                reader->depth--;
        } else if (name[0] == '<' && picks_files(name + 1)) {
                reader->depth++;
        } else if (strcaseeq(name, "Alias")) {
                pool->failed |= strings_add(&package->alias_paths, word_take(pool, &rest)) < 0;
                pool->failed |= strings_add(&package->alias_folders, word_take(pool, &rest)) < 0;
        } else if (directive_may_refuse(reader, name, rest)) {
                package->has_other_guards = true;
        }
}

static const char *find_config(Pool *pool, const char *name) {
        const char *places[] = {
                pool_printf(pool, "/etc/%s/apache.conf", name),
                pool_printf(pool, "/etc/%s/apache2.conf", name),
                pool_printf(pool, "/etc/apache2/conf-available/%s.conf", name),
        };
        for (size_t i = 0; i < ELEMENTS(places); i++)
                if (access(places[i], F_OK) == 0)
                        return places[i];
        return NULL;
}

void package_read(Package *package, Pool *pool, const char *path) {
        package->name = package_of_path(pool, pool_real_path(pool, path));
        package->config = package->name ? find_config(pool, package->name) : NULL;
        if (!package->config)
                return;

        CLEANUP(buffer_release) Buffer bytes = { 0 }, text = { 0 };
        Error unused;
        if (file_read(package->config, HTACCESS_SIZE_MAX, &bytes, &unused) < 0 ||
            text_decode(package->config, buffer_data(&bytes), buffer_size(&bytes), &text, &unused) < 0) {
                package->has_other_guards = true;
                return;
        }

        Reader reader = { .package = package, .pool = pool };
        for (char *rest = text.memory, *line; (line = strsep(&rest, "\n"));)
                reader_take_line(&reader, line);
        buffer_release(&reader.body);
}

void package_release(Package *package) {
        strings_release(&package->denied);
        strings_release(&package->alias_paths);
        strings_release(&package->alias_folders);
}
