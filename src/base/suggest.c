/* Finds the valid word that a mistyped one was meant to be. */
#include "base/suggest.h"

#include <ctype.h>

enum {
        WORD_MAX = 64,
        STEM_MIN = 3,
};

static bool same_letter(char a, char b) {
        return tolower((unsigned char) a) == tolower((unsigned char) b);
}

/* Counts the insertions, deletions, replacements and swaps of neighbours that turn `a` into each prefix of
 * `b`. Returns the count for all of `b`, and sets `to_prefix` to the least. */
static size_t edit_distance(const char *a, const char *b, size_t *to_prefix) {
        size_t n_a = strlen(a);
        size_t n_b = strlen(b);
        uint8_t cost[WORD_MAX + 1][WORD_MAX + 1];
        for (size_t i = 0; i <= n_a; i++)
                for (size_t j = 0; j <= n_b; j++) {
                        int least = (int) (i + j);
                        if (i > 0 && j > 0) {
                                least = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
                                least = MIN(least, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
                        }
                        if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                            same_letter(a[i - 2], b[j - 1]))
                                least = MIN(least, cost[i - 2][j - 2] + 1);
                        cost[i][j] = (uint8_t) least;
                        if (i == n_a && (j == 0 || cost[i][j] < *to_prefix))
                                *to_prefix = cost[i][j];
                }
        return cost[n_a][n_b];
}

void suggestion_offer(Suggestion *suggestion, const char *word) {
        const char *typed = suggestion->typed;
        size_t length = strlen(typed);
        if (length > WORD_MAX || strlen(word) > WORD_MAX)
                return;

        /* People also leave off an ending or a beginning, or add one. */
        size_t to_prefix = 0;
        size_t distance = edit_distance(typed, word, &to_prefix);
        bool related = to_prefix <= length / 4 || strcasestr(word, typed) || strcasestr(typed, word);
        bool near = distance <= (length + 1) / 3 || (length >= STEM_MIN && related);
        if (near && (!suggestion->best || distance < suggestion->distance)) {
                suggestion->best = word;
                suggestion->distance = distance;
        }
}
