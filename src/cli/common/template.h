/* Fills in the templates that meson also uses for the shipped service. */
#pragma once

#include "cli/common/pool.h"

typedef struct Placeholder {
        const char *key, *value;
} Placeholder;

/* Appends the template with each @KEY@ replaced. The list ends in a NULL key. Values are not searched for
 * placeholders, and an @ that starts none stays. */
void template_expand(const char *text, const Placeholder *placeholders, Buffer *out);

/* The same as a string of the pool. */
const char *template_fill(Pool *pool, const char *text, const Placeholder *placeholders);
