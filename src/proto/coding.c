/* Accept-Encoding (RFC 9110, section 12.5.3). */
#include "proto/coding.h"

#include "proto/syntax.h"

enum {
        WEIGHT_UNSTATED = -1,
        WEIGHT_FULL = 1000,
};

const Coding codings[CODINGS] = {
        { "br", ".br" },
        { "zstd", ".zst" },
        { "gzip", ".gz" },
};

/* Reads what follows a coding's name, in thousandths. What cannot be understood counts as a refusal. */
static int weight_parse(const char *text) {
        text += strspn(text, " \t");
        if (*text != ';')
                return *text == ',' || *text == '\0' ? WEIGHT_FULL : 0;

        text += strspn(text, "; \t");
        if (strncasecmp(text, "q=", 2) != 0)
                return 0;
        text += 2;
        if (*text == '1')
                return WEIGHT_FULL;

        const char *digit = after_prefix(text, "0.");
        int weight = 0;
        for (int unit = WEIGHT_FULL / 10; digit && unit > 0 && is_digit(*digit); unit /= 10)
                weight += unit * (*digit++ - '0');
        return weight;
}

static int weight_of(const char *list, const char *name, int otherwise) {
        for (; *list; list += strcspn(list, ",")) {
                list += strspn(list, ", \t");
                size_t length = strcspn(list, ",; \t");
                if (slice_is((Slice){ list, length }, name))
                        return weight_parse(list + length);
        }
        return otherwise;
}

size_t codings_rank(const char *accept_encoding, const Coding *ranked[CODINGS]) {
        const char *list = accept_encoding ? accept_encoding : "";
        int others = weight_of(list, "*", WEIGHT_UNSTATED);
        int plain = weight_of(list, "identity", others);

        int weights[CODINGS];
        size_t accepted = 0;
        for (size_t i = 0; i < CODINGS; i++) {
                int weight = weight_of(list, codings[i].name, others);
                accepted += weight > 0 && weight >= plain;

                size_t place = i;
                for (; place > 0 && weights[place - 1] < weight; place--) {
                        weights[place] = weights[place - 1];
                        ranked[place] = ranked[place - 1];
                }
                weights[place] = weight;
                ranked[place] = &codings[i];
        }
        return accepted;
}
