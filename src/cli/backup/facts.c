/* Writes and reads lines of facts. */
#include "cli/backup/facts.h"

#include <inttypes.h>

#include "base/value.h"
#include "cli/backup/checksum.h"
#include "cli/host/paths.h"
#include "config/words.h"

#define ENDING "checksum "

static bool fact_has_words(const Fact *fact, const char *const *words) {
        for (size_t i = 0; i < fact->words.count; i++)
                if (!words[i] || !streq(words[i], fact_word(fact, i)))
                        return false;
        return words[fact->words.count] == NULL;
}

static Fact *facts_append(Facts *facts, const char *key) {
        Fact *items = reallocarray(facts->items, facts->count + 1, sizeof(Fact));
        if (!items) {
                facts->pool->failed = true;
                return NULL;
        }
        facts->items = items;
        items[facts->count] = (Fact){ .key = key };
        return &items[facts->count++];
}

void facts_add_list(Facts *facts, const char *key, const char *const *words) {
        FACTS_FOREACH (present, facts, key)
                if (fact_has_words(present, words))
                        return;
        Fact *fact = facts_append(facts, key);
        for (; fact && *words; words++)
                facts->pool->failed |= strings_add(&fact->words, *words) < 0;
}

const Fact *facts_find(const Facts *facts, const char *key, const char *first_word) {
        FACTS_FOREACH (fact, facts, key)
                if (!first_word || streq(fact_word(fact, 0), first_word))
                        return fact;
        return NULL;
}

uint64_t fact_number(const Fact *fact, size_t index) {
        return strtoull(fact_word(fact, index), NULL, 10);
}

const char *number_word(Pool *pool, uint64_t number) {
        return pool_printf(pool, "%" PRIu64, number);
}

void facts_write_heading(const FactsFormat *format, Buffer *out) {
        buffer_printf(out, "lull %s %u\n", format->name, format->version);
}

void facts_write(const Facts *facts, Buffer *out) {
        for (size_t i = 0; i < facts->count; i++) {
                const Fact *fact = &facts->items[i];
                buffer_append_text(out, fact->key);
                for (size_t k = 0; k < fact->words.count; k++) {
                        buffer_append_char(out, ' ');
                        word_write(fact_word(fact, k), out);
                }
                buffer_append_char(out, '\n');
        }
        buffer_append_char(out, '\n');
}

void facts_write_ending(Buffer *out) {
        buffer_printf(out, ENDING "%" PRIu64 "\n", checksum_bytes(buffer_data(out), buffer_size(out)));
}

static bool is_file_name(const char *name, size_t length) {
        return length > 0 && !(length <= 2 && strncmp(name, "..", length) == 0);
}

static bool is_plain_path(const char *path) {
        if (path[0] != '/')
                return false;
        for (size_t length; *path == '/'; path += length) {
                length = strcspn(++path, "/");
                if (!is_file_name(path, length))
                        return false;
        }
        return true;
}

static bool word_fits(const char *word, char kind) {
        uint64_t number;
        switch (kind) {
        case 'p':
                return is_plain_path(word);
        case 'n':
                return parse_number(word, &number) >= 0;
        case 's':
                return service_name_is_valid(word);
        case 'f':
                return is_file_name(word, strlen(word)) && !strchr(word, '/');
        default:
                return true;
        }
}

static bool fact_fits(const Fact *fact, const char *kinds) {
        size_t n_fixed = strcspn(kinds, "*");
        if (fact->words.count < n_fixed || (fact->words.count > n_fixed && kinds[n_fixed] != '*'))
                return false;
        for (size_t i = 0; i < n_fixed; i++)
                if (!word_fits(fact_word(fact, i), kinds[i]))
                        return false;
        return true;
}

static int facts_parse_line(Facts *facts, const FactsFormat *format, const char *line, Error *error) {
        CLEANUP(buffer_release) Buffer word = { 0 };
        const char *cursor = line;
        int r = word_read(&cursor, &word, error);
        if (r == 0)
                return 0;
        const FactType *type = format->types;
        while (type->key && !streq(type->key, buffer_data(&word)))
                type++;

        Fact *fact = r > 0 && type->key ? facts_append(facts, type->key) : NULL;
        while (fact && (r = word_read(&cursor, &word, error)) > 0)
                facts->pool->failed |= strings_add(&fact->words, buffer_data(&word)) < 0;
        if (facts->pool->failed)
                return pool_error(facts->pool, error);
        if (!fact || r < 0 || !fact_fits(fact, type->words))
                return error_set(error, -EBADMSG, "has a line that lull has not written: %.200s", line);
        return 0;
}

int facts_parse(Facts *facts, const FactsFormat *format, const Buffer *text, Error *error) {
        Pool *pool = facts->pool;
        const char *start = buffer_data(text);
        const char *ending = strstr(start, "\n" ENDING);
        if (!ending || !strchr(++ending, '\n'))
                return error_set(error, -ENODATA, "is cut short");

        const char *version = after_prefix(start, pool_printf(pool, "lull %s ", format->name));
        if (version && strtoul(version, NULL, 10) > format->version)
                return error_set(error, -EPROTONOSUPPORT,
                                 "has version %lu, and this lull reads up to %u; use a later one",
                                 strtoul(version, NULL, 10), format->version);
        uint64_t checksum = checksum_bytes(start, (size_t) (ending - start));
        if (!version || !streq(ending, pool_printf(pool, ENDING "%" PRIu64 "\n", checksum)))
                return error_set(error, -EBADMSG, "is damaged, or has been edited");

        for (const char *line = strchr(start, '\n') + 1; line < ending; line = strchr(line, '\n') + 1) {
                int r = facts_parse_line(facts, format,
                                         pool_printf(pool, "%.*s", (int) strcspn(line, "\n"), line), error);
                if (r < 0)
                        return r;
        }
        return 0;
}

void facts_release(Facts *facts) {
        for (size_t i = 0; i < facts->count; i++)
                strings_release(&facts->items[i].words);
        free(facts->items);
        *facts = (Facts){ .pool = facts->pool };
}
