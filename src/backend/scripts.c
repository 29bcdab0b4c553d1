/* Tells which files are scripts to run, and which could give a script's source away. */
#include "backend/scripts.h"

#include <fnmatch.h>
#include <limits.h>

#include "proto/mime.h"
#include "proto/syntax.h"
#include "proto/target.h"

/* What compressors, editors and package managers append, and what some file systems ignore. */
static const char *const copy_suffixes[] = {
        ".br", ".zst", ".gz", ".bak", ".old", ".orig", ".save", ".dpkg-old", ".rpmsave", "~", ".", " ",
};

/* Apache runs or refuses these, so a PHP site does not expect them to be sent. */
static const char *const other_php_patterns[] = { "*.phar", "*.phps", "*.pht",  "*.phtml", "*.php3",
                                                  "*.php4", "*.php5", "*.php7", "*.php8" };

static const char *last_segment(const char *path) {
        const char *slash = strrchr(path, '/');
        return slash ? slash + 1 : path;
}

static bool pattern_matches(const char *pattern, const char *path, int flags) {
        if (!strchr(pattern, '/'))
                return fnmatch(pattern, last_segment(path), flags) == 0;
        return fnmatch(pattern, pattern[0] == '/' ? path : path + 1, flags | FNM_PATHNAME) == 0;
}

static bool is_exception(const char *pattern) {
        return pattern[0] == '!';
}

bool scripts_match(char *const *patterns, const char *path) {
        bool matches = false;
        for (; *patterns; patterns++) {
                if (!is_exception(*patterns))
                        matches = matches || pattern_matches(*patterns, path, 0);
                else if (path_after_prefix(path, *patterns + 1))
                        return false;
        }
        return matches;
}

static bool cut_copy_suffix(char *path) {
        char *name = path + (last_segment(path) - path);
        size_t length = strlen(name);
        for (size_t i = 0; i < ELEMENTS(copy_suffixes); i++) {
                size_t suffix = strlen(copy_suffixes[i]);
                if (length > suffix && strcaseeq(name + length - suffix, copy_suffixes[i])) {
                        name[length - suffix] = '\0';
                        return true;
                }
        }
        return false;
}

/* No list has every way of renaming config.php, so only a known type, as in mode.php.js, clears it. */
static bool name_hides_extension(const char *name, const char *extension) {
        for (const char *found = name; (found = strcasestr(found, extension)); found++)
                if (!is_alphanumeric(found[strlen(extension)]))
                        return streq(mime_type(name), MIME_UNKNOWN);
        return false;
}

static bool pattern_resembles_alone(const char *pattern, const char *path) {
        char original[PATH_MAX];
        size_t length = strlen(path);
        if (length >= sizeof(original))
                return true;
        memcpy(original, path, length + 1);

        const char *wanted = strrchr(last_segment(pattern), '.');
        do {
                const char *extension = strrchr(last_segment(original), '.');
                if (wanted && extension && strcaseeq(wanted, extension))
                        return true;
                if (pattern_matches(pattern, original, FNM_CASEFOLD))
                        return true;
        } while (cut_copy_suffix(original));
        return wanted && name_hides_extension(last_segment(original), wanted);
}

static bool pattern_resembles(const char *pattern, const char *path) {
        if (pattern_resembles_alone(pattern, path))
                return true;
        const char *extension = strrchr(pattern, '.');
        if (!extension || !streq(extension, ".php") || !strcasestr(last_segment(path), ".ph"))
                return false;
        for (size_t i = 0; i < ELEMENTS(other_php_patterns); i++)
                if (pattern_resembles_alone(other_php_patterns[i], path))
                        return true;
        return false;
}

bool scripts_resemble(char *const *patterns, const char *path) {
        for (; *patterns; patterns++)
                if (!is_exception(*patterns) && pattern_resembles(*patterns, path))
                        return true;
        return false;
}

/* Whether the file would resemble a script if it lay in the right folder. */
static bool name_is_suspicious(char *const *patterns, const char *path) {
        for (; *patterns; patterns++)
                if (!is_exception(*patterns) && pattern_resembles(last_segment(*patterns), path))
                        return true;
        return false;
}

static int resembles_beneath(const RouteConfig *owner, const char *owner_root, const char *folder,
                             const char *path) {
        CLEANUP(buffer_release) Buffer absolute = { 0 };
        buffer_printf(&absolute, "%s%s", streq(folder, "/") ? "" : folder, path);
        if (buffer_error(&absolute) < 0)
                return -ENOMEM;
        const char *inside = path_after_prefix(buffer_data(&absolute), owner_root);
        return inside && *inside && scripts_resemble(owner->scripts, inside);
}

static int belongs_to(const RouteConfig *owner, Root *root, const char *path, const Node *file) {
        /* The paths as configured agree even while a link that they share is being switched. */
        int r = resembles_beneath(owner, owner->root, root->path, path);
        if (r != 0)
                return r;

        trail_spoil(root->trail);
        CLEANUP(freep) char *owner_root = realpath(owner->root, NULL);
        if (!owner_root)
                return errno == ENOMEM ? -ENOMEM : 0;
        if (file->target)
                return resembles_beneath(owner, owner_root, "/", file->target);
        r = root_resolve(root);
        return r < 0 ? r : resembles_beneath(owner, owner_root, root->real_path, path);
}

int scripts_withhold(const Config *config, const RouteConfig *route, Root *root, const char *path,
                     const Node *file) {
        if (scripts_resemble(route->scripts, path))
                return 1;
        if (file->target && scripts_resemble(route->scripts, file->target))
                return 1;

        for (const RouteConfig *owner = config->first_with_scripts; owner; owner = owner->next_with_scripts) {
                bool suspicious = name_is_suspicious(owner->scripts, path) ||
                                  (file->target && name_is_suspicious(owner->scripts, file->target));
                int r = suspicious ? belongs_to(owner, root, path, file) : 0;
                if (r != 0)
                        return r;
        }
        return 0;
}
