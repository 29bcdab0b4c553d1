/* Keeps strings until all of them go at once. */
#include "cli/common/pool.h"

#include <ctype.h>

const char *pool_adopt(Pool *pool, char *text) {
        char **grown = text ? reallocarray(pool->strings, pool->count + 1, sizeof(char *)) : NULL;
        if (!grown) {
                free(text);
                pool->failed = true;
                return "";
        }
        pool->strings = grown;
        pool->strings[pool->count++] = text;
        return text;
}

const char *pool_vprintf(Pool *pool, const char *format, va_list arguments) {
        Buffer text = { 0 };
        buffer_vprintf(&text, format, arguments);
        return pool_adopt(pool, buffer_steal(&text));
}

const char *pool_printf(Pool *pool, const char *format, ...) {
        va_list arguments;
        va_start(arguments, format);
        const char *text = pool_vprintf(pool, format, arguments);
        va_end(arguments);
        return text;
}

void *pool_allocate(Pool *pool, size_t size) {
        char *memory = calloc(1, size);
        return pool_adopt(pool, memory) == memory ? memory : NULL;
}

const char *pool_parent(Pool *pool, const char *path) {
        const char *slash = strrchr(path, '/');
        return slash && slash > path ? pool_adopt(pool, strndup(path, (size_t) (slash - path))) : "/";
}

const char *pool_real_path(Pool *pool, const char *path) {
        char *real = realpath(path, NULL);
        return real ? pool_adopt(pool, real) : path;
}

const char *pool_shell_word(Pool *pool, const char *text) {
        bool plain = text[0] != '\0';
        for (const char *letter = text; *letter; letter++)
                plain = plain && (isalnum((unsigned char) *letter) || strchr("/._-+:@", *letter));
        if (plain)
                return text;

        Buffer word = { 0 };
        buffer_append_char(&word, '\'');
        for (; *text; text++)
                if (*text == '\'')
                        buffer_append_text(&word, "'\\''");
                else
                        buffer_append_char(&word, *text);
        buffer_append_char(&word, '\'');
        return pool_adopt(pool, buffer_steal(&word));
}

int pool_error(const Pool *pool, Error *error) {
        return pool->failed ? error_set(error, -ENOMEM, "%m") : 0;
}

void pool_release(Pool *pool) {
        for (size_t i = 0; i < pool->count; i++)
                free(pool->strings[i]);
        free(pool->strings);
        *pool = (Pool){ 0 };
}
