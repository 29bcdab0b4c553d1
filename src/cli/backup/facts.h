/* The text form of an archive's manifest and of a restore's journal: "lull NAME VERSION", lines of a key and
 * its words, and a last line with the checksum of all before it. */
#pragma once

#include "base/buffer.h"
#include "cli/common/pool.h"
#include "config/environment.h"

/* Each letter of `words` stands for one: p is an absolute path without "." or "..", n a number, s the name of
 * a service, f that of a file, and w any word. A * takes all that follow. */
typedef struct FactType {
        const char *key, *words;
} FactType;

typedef struct FactsFormat {
        const char *name;
        unsigned version;
        const FactType *types; /* ends in a NULL key */
} FactsFormat;

typedef struct Fact {
        const char *key;
        Strings words;
} Fact;

/* Starts zeroed, but for the pool, which remembers a lack of memory. */
typedef struct Facts {
        Pool *pool;
        Fact *items;
        size_t count;
} Facts;

#define FACTS_FOREACH(fact, facts, wanted)                                                              \
        for (const Fact *fact = (facts)->items; fact && fact < (facts)->items + (facts)->count; fact++) \
                if (streq(fact->key, wanted))

/* The words end in NULL. A fact that is there already is not added again. */
void facts_add_list(Facts *facts, const char *key, const char *const *words);
#define facts_add(facts, key, ...) facts_add_list(facts, key, (const char *const[]){ __VA_ARGS__, NULL })

/* The first with this key and, unless that is NULL, this first word. NULL if there is none. */
const Fact *facts_find(const Facts *facts, const char *key, const char *first_word);

static inline const char *fact_word(const Fact *fact, size_t index) {
        return fact->words.items[index];
}

uint64_t fact_number(const Fact *fact, size_t index);
const char *number_word(Pool *pool, uint64_t number);

/* The whole text is the heading, any lines, and the ending. */
void facts_write_heading(const FactsFormat *format, Buffer *out);
void facts_write(const Facts *facts, Buffer *out);
void facts_write_ending(Buffer *out);

/* -ENODATA for a text without its last line, -EPROTONOSUPPORT for another version. The error completes a
 * sentence such as "the manifest ...". */
int facts_parse(Facts *facts, const FactsFormat *format, const Buffer *text, Error *error);

void facts_release(Facts *facts);
