/* From Apache's regular expressions to the patterns of FileAccess=.
 *
 * These are put together as terms: " and PATTERN" and " unless PATTERN", one after the other. */
#pragma once

#include "base/buffer.h"

typedef enum Fidelity {
        FIDELITY_NONE,   /* nothing was appended */
        FIDELITY_PARTLY, /* the terms may miss some of what the expression matches */
        FIDELITY_EXACT,
} Fidelity;

typedef struct Expression {
        const char *perl;
        const char *subject; /* "", "path" or "url", as it stands before the "~" */
        bool any_case, negated;
} Expression;

/* Appends the terms that hold where the expression does. */
Fidelity expression_translate(Expression expression, Buffer *terms);

void terms_add(Buffer *terms, bool negated, const char *pattern);

/* Appends the opposite of `term`. False if that is more than one, which has no opposite. */
bool terms_add_opposite(Buffer *terms, const char *term);

/* The terms as they follow the folder in FileAccess=, for free(). */
char *terms_finish(const char *terms);

/* Appends an expression that matches just this text. */
void expression_quote(const char *text, Buffer *out);
