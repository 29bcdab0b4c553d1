/* Reads a package's config for Apache: its aliases, and what it guards. */
#include "cli/site/package.h"

#include <glob.h>

#include "base/filesystem.h"
#include "config/htaccess.h"
#include "config/lexer.h"
#include "proto/target.h"

#define BLANKS " \t"

/* What a line says about who may visit. */
enum {
        ACCESS_ALLOWS_ALL = 1 << 0,
        ACCESS_DENIES_BY_ORDER = 1 << 1, /* unless another line allows */
        ACCESS_DENIES = 1 << 2,
        ACCESS_BY_ADDRESS = 1 << 3,
        ACCESS_BY_OTHER = 1 << 4, /* a password, mostly */
};

/* A <Directory>, or a <Location> that an Alias leads to a folder. */
typedef struct Block {
        const char *folder; /* NULL while none is open */
        bool is_location;
        unsigned access;
        bool rewrites, stops_scripts;
        Buffer lines;
} Block;

typedef struct Reader {
        Package *package;
        Pool *pool;
        const char *root; /* of the site, without links */
        Block block;
        unsigned depth;       /* of open sections that pick requests in another way */
        unsigned alias_depth; /* of the outermost of them that names an alias, or 0 */
        bool condition_names_alias, is_in_virtual_host;
} Reader;

const char *package_of_path(Pool *pool, const char *path) {
        static const char *const homes[] = { "/usr/share/", "/usr/lib/", "/var/lib/" };
        const char *program = after_prefix(path, "/usr/lib/cgi-bin/");
        if (program)
                return pool_printf(pool, "%.*s", (int) strcspn(program, "/."), program);
        for (size_t i = 0; i < ELEMENTS(homes); i++) {
                const char *name = after_prefix(path, homes[i]);
                if (name && !after_prefix(name, "lull/"))
                        return pool_printf(pool, "%.*s", (int) strcspn(name, "/"), name);
        }
        return NULL;
}

static const char *word_take(Pool *pool, const char **line) {
        const char *word = *line + strspn(*line, BLANKS);
        const char *ends = BLANKS ">";
        if (word[0] == '"' || word[0] == '\'')
                ends = pool_printf(pool, "%c", *word++);
        size_t length = strcspn(word, ends);
        *line = word + length + (word[length] != '\0');
        return pool_printf(pool, "%.*s", (int) length, word);
}

static const char *path_take(Pool *pool, const char **line) {
        return pool_adopt(pool, filename_absolute("/", word_take(pool, line)));
}

static void take_alias(Reader *reader, const char *line) {
        Pool *pool = reader->pool;
        const char *name = word_take(pool, &line);
        if (!strcaseeq(name, "Alias") && !strcaseeq(name, "ScriptAlias"))
                return;
        const char *address = path_take(pool, &line);
        if (!line[strspn(line, BLANKS)])
                return;
        pool->failed |= strings_add(&reader->package->alias_paths, address) < 0;
        pool->failed |= strings_add(&reader->package->alias_folders, path_take(pool, &line)) < 0;
        if (strcaseeq(name, "ScriptAlias"))
                pool->failed |= strings_add(&reader->package->script_alias_paths, address) < 0;
}

/* NULL if no alias leads there. */
static const char *address_to_folder(const Reader *reader, const char *address) {
        const Package *package = reader->package;
        for (size_t i = 0; !reader->pool->failed && i < package->alias_paths.count; i++) {
                const char *rest = path_after_prefix(address, package->alias_paths.items[i]);
                if (rest)
                        return pool_printf(reader->pool, "%s%s",
                                           pool_real_path(reader->pool, package->alias_folders.items[i]),
                                           streq(rest, "/") ? "" : rest);
        }
        return NULL;
}

static bool names_alias(const Reader *reader, const char *pattern) {
        const Strings *aliases = &reader->package->alias_paths;
        for (size_t i = 0; i < aliases->count; i++)
                if (aliases->items[i][1] && strcasestr(pattern, aliases->items[i] + 1))
                        return true;
        return false;
}

static void note_guard(Reader *reader, bool is_for_alias) {
        if (is_for_alias || reader->is_in_virtual_host)
                reader->package->has_alias_guards = true;
        else
                reader->package->has_other_guards = true;
}

static void add_folder(Pool *pool, Strings *folders, const char *folder) {
        const char *real = pool_real_path(pool, folder);
        pool->failed |= strings_add(folders, folder) < 0;
        if (!streq(real, folder))
                pool->failed |= strings_add(folders, real) < 0;
}

static bool access_restricts(unsigned access) {
        if (access & ACCESS_ALLOWS_ALL)
                access &= ~ACCESS_DENIES_BY_ORDER;
        return (access & ~ACCESS_ALLOWS_ALL) != 0;
}

/* A folder above the root is denied only for another block to open the root again. */
static void close_block_of_whole_site(Reader *reader, bool is_root) {
        const Block *block = &reader->block;
        if (block->stops_scripts || (block->access & (ACCESS_BY_ADDRESS | ACCESS_BY_OTHER)) ||
            (is_root && access_restricts(block->access)))
                note_guard(reader, block->is_location);
        reader->package->admits_by_address |= (block->access & ACCESS_BY_ADDRESS) != 0;
}

static void close_block(Reader *reader) {
        Pool *pool = reader->pool;
        Block *block = &reader->block;
        Htaccess rules = HTACCESS_UNREADABLE;
        pool->failed |=
                block->lines.failed ||
                htaccess_classify(buffer_data(&block->lines), buffer_size(&block->lines), false, &rules) < 0;

        const char *real = pool_real_path(pool, block->folder);
        if (path_after_prefix(reader->root, real)) {
                bool holds_program = folder_check(reader->root) == -ENOTDIR &&
                                     streq(pool_parent(pool, reader->root), real);
                close_block_of_whole_site(reader, holds_program || streq(reader->root, real));
        } else if (rules.guards_all) {
                add_folder(pool, &reader->package->denied, block->folder);
        } else {
                if (block->stops_scripts)
                        add_folder(pool, &reader->package->scriptless, block->folder);
                if (block->rewrites || access_restricts(block->access))
                        note_guard(reader, block->is_location);
        }
        buffer_release(&block->lines);
        *block = (Block){ 0 };
}

static bool open_block(Reader *reader, const char *name, const char *rest) {
        bool is_location = strcaseeq(name, "<Location");
        if ((!is_location && !strcaseeq(name, "<Directory")) || strpbrk(rest, "~*?[$") ||
            reader->block.folder)
                return false;
        const char *path = path_take(reader->pool, &rest);
        reader->block.folder = is_location ? address_to_folder(reader, path) : path;
        reader->block.is_location = is_location && reader->block.folder;
        return reader->block.folder != NULL;
}

static bool starts_with(const char *name, const char *start) {
        return strncasecmp(name, start, strlen(start)) == 0;
}

static bool picks_addresses(const char *section) {
        return starts_with(section, "Location") || strcaseeq(section, "If") || starts_with(section, "Else");
}

static bool picks_requests(const char *section) {
        return picks_addresses(section) || starts_with(section, "Files") ||
               starts_with(section, "Directory") || starts_with(section, "Limit");
}

static void take_section(Reader *reader, const char *name, const char *rest) {
        if (strcaseeq(name, "<VirtualHost") || strcaseeq(name, "</VirtualHost")) {
                reader->is_in_virtual_host = name[1] != '/';
        } else if (name[1] == '/' && picks_requests(name + 2) && reader->depth > 0) {
                if (reader->depth-- == reader->alias_depth)
                        reader->alias_depth = 0;
        } else if (picks_requests(name + 1)) {
                reader->depth++;
                if (reader->alias_depth == 0 && picks_addresses(name + 1) && names_alias(reader, rest))
                        reader->alias_depth = reader->depth;
        }
}

static unsigned directive_access(Pool *pool, const char *name, const char *rest) {
        const char *first = word_take(pool, &rest), *second = word_take(pool, &rest);
        if (strcaseeq(name, "Order"))
                return starts_with(first, "deny") ? 0 : ACCESS_DENIES_BY_ORDER;
        if (strcaseeq(name, "Allow"))
                return strcaseeq(second, "all") ? ACCESS_ALLOWS_ALL : ACCESS_BY_ADDRESS;
        if (strcaseeq(name, "Deny"))
                return strcaseeq(second, "all") ? ACCESS_DENIES : ACCESS_BY_ADDRESS;
        if (!strcaseeq(name, "Require"))
                return 0;
        if (strcaseeq(first, "all"))
                return strcaseeq(second, "granted") ? ACCESS_ALLOWS_ALL : ACCESS_DENIES;
        bool names_address = strcaseeq(first, "local") || strcaseeq(first, "ip") || strcaseeq(first, "host");
        return names_address ? ACCESS_BY_ADDRESS : ACCESS_BY_OTHER;
}

/* Whichever <IfModule> is around it: packages still name the module of a PHP that is long gone. */
static bool directive_stops_scripts(Pool *pool, const char *name, const char *rest) {
        const char *first = word_take(pool, &rest), *second = word_take(pool, &rest);
        if (starts_with(name, "php_") && strcaseeq(first, "engine"))
                return !strcaseeq(second, "on") && !streq(second, "1");
        if (strcaseeq(name, "SetHandler"))
                return strcaseeq(first, "none") || strcaseeq(first, "default-handler");
        return false;
}

static bool rewrite_flags_refuse(const char *flags) {
        for (const char *flag = flags; *flag; flag += strcspn(flag, ",")) {
                flag++;
                if (is_one_of(*flag, "FfGg") || starts_with(flag, "R=4") || starts_with(flag, "redirect=4"))
                        return true;
        }
        return false;
}

static bool directive_may_refuse(Pool *pool, const char *name, const char *rest) {
        if (strcaseeq(name, "RewriteRule"))
                return strrchr(rest, '[') && rewrite_flags_refuse(strrchr(rest, '['));
        if (!starts_with(name, "Redirect"))
                return false;
        const char *status = word_take(pool, &rest);
        return status[0] == '4' || strcaseeq(status, "gone");
}

static void take_directive(Reader *reader, const char *name, const char *rest) {
        Block *block = &reader->block;
        bool is_for_alias = block->is_location || reader->alias_depth > 0;
        unsigned access = directive_access(reader->pool, name, rest);
        bool stops_scripts = directive_stops_scripts(reader->pool, name, rest);
        if (directive_may_refuse(reader->pool, name, rest)) {
                note_guard(reader,
                           is_for_alias || reader->condition_names_alias || names_alias(reader, rest));
        } else if (starts_with(name, "Include") ||
                   ((access_restricts(access) || stops_scripts) && reader->depth > 0)) {
                note_guard(reader, is_for_alias);
        } else if (block->folder) {
                block->access |= access;
                block->rewrites |= strcaseeq(name, "RewriteRule");
                block->stops_scripts |= stops_scripts;
        }

        if (strcaseeq(name, "RewriteCond"))
                reader->condition_names_alias |= names_alias(reader, rest);
        else if (strcaseeq(name, "RewriteRule"))
                reader->condition_names_alias = false;
}

static void take_line(Reader *reader, const char *line) {
        Block *block = &reader->block;
        const char *rest = line;
        const char *name = word_take(reader->pool, &rest);
        if (block->folder && strcaseeq(name, block->is_location ? "</Location" : "</Directory")) {
                close_block(reader);
                return;
        }
        if (block->folder)
                buffer_printf(&block->lines, "%s\n", line);

        if (name[0] != '<')
                take_directive(reader, name, rest);
        else if (!open_block(reader, name, rest))
                take_section(reader, name, rest);
}

static void read_lines(Reader *reader, const char *text, void (*take)(Reader *reader, const char *line)) {
        CLEANUP(buffer_release) Buffer line = { 0 };
        while (*text) {
                size_t length = strcspn(text, "\n");
                bool goes_on = length > 0 && text[length - 1] == '\\';
                buffer_append(&line, text, goes_on ? length - 1 : length);
                text += length + (text[length] == '\n');
                if (goes_on && *text)
                        continue;
                take(reader, buffer_data(&line));
                reader->pool->failed |= line.failed;
                buffer_clear(&line);
        }
}

/* Returns the file, or a pattern for several, which Apache's Include takes too. */
static const char *find_config(Pool *pool, const char *name, glob_t *found) {
        const char *places[] = {
                pool_printf(pool, "/etc/%s/apache.conf", name),
                pool_printf(pool, "/etc/%s/apache2.conf", name),
                pool_printf(pool, "/etc/apache2/conf-available/%s.conf", name),
                pool_printf(pool, "/etc/apache2/conf-available/%s-*.conf", name),
        };
        for (size_t i = 0; i < ELEMENTS(places); i++)
                if (glob(places[i], 0, NULL, found) == 0)
                        return found->gl_pathc == 1 ? pool_printf(pool, "%s", found->gl_pathv[0]) : places[i];
        return NULL;
}

void package_read(Package *package, Pool *pool, const char *path) {
        Reader reader = { .package = package, .pool = pool, .root = pool_real_path(pool, path) };
        CLEANUP(globfree) glob_t files = { 0 };
        package->name = package_of_path(pool, reader.root);
        package->config = package->name ? find_config(pool, package->name, &files) : NULL;

        CLEANUP(buffer_release) Buffer all = { 0 };
        for (size_t i = 0; i < files.gl_pathc; i++) {
                CLEANUP(buffer_release) Buffer bytes = { 0 }, text = { 0 };
                Error unused;
                if (file_read(files.gl_pathv[i], HTACCESS_SIZE_MAX, &bytes, &unused) < 0 ||
                    text_decode(files.gl_pathv[i], buffer_data(&bytes), buffer_size(&bytes), &text, &unused) <
                            0)
                        package->has_other_guards = true;
                else
                        buffer_printf(&all, "%s\n", buffer_data(&text));
        }
        pool->failed |= all.failed;

        read_lines(&reader, buffer_data(&all), take_alias);
        read_lines(&reader, buffer_data(&all), take_line);
        if (reader.block.folder)
                close_block(&reader);
}

void package_release(Package *package) {
        strings_release(&package->denied);
        strings_release(&package->scriptless);
        strings_release(&package->alias_paths);
        strings_release(&package->alias_folders);
        strings_release(&package->script_alias_paths);
}
