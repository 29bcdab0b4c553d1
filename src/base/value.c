/* Numbers, spans, sizes and booleans as unit files write them. */
#include "base/value.h"

#include <inttypes.h>
#include <stdio.h>

#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define WEEK (7 * DAY)

#define BLANKS " \t"
#define DIGITS "0123456789"

typedef struct Unit {
        uint64_t factor;
        const char *names[5]; /* the first is the one that is printed */
} Unit;

/* Each table runs from the largest unit to the smallest and ends with a factor of 0. */
static const Unit span_units[] = {
        { WEEK, { "w", "week", "weeks" } },
        { DAY, { "d", "day", "days" } },
        { HOUR, { "h", "hr", "hour", "hours" } },
        { MINUTE, { "min", "m", "minute", "minutes" } },
        { SECOND, { "s", "sec", "second", "seconds", "" } },
        { MSEC, { "ms", "msec" } },
        { 1, { "us", "usec" } },
        { 0 },
};

static const Unit size_units[] = {
        { UINT64_C(1) << 40, { "T", "TB", "TiB", "t" } },
        { UINT64_C(1) << 30, { "G", "GB", "GiB", "g" } },
        { MIB, { "M", "MB", "MiB", "m" } },
        { KIB, { "K", "KB", "KiB", "k", "kB" } },
        { 1, { "", "B" } },
        { 0 },
};

static int read_digits(const char **cursor, uint64_t *number) {
        size_t length = strspn(*cursor, DIGITS);
        if (length == 0)
                return -EINVAL;
        uint64_t value = 0;
        for (size_t i = 0; i < length; i++)
                if (__builtin_mul_overflow(value, 10, &value) ||
                    __builtin_add_overflow(value, (*cursor)[i] - '0', &value))
                        return -ERANGE;
        *cursor += length;
        *number = value;
        return 0;
}

int parse_number(const char *text, uint64_t *number) {
        if (text[strspn(text, DIGITS)] != '\0')
                return -EINVAL;
        return read_digits(&text, number);
}

/* Returns the factor, or 0 for a name that is not in the table. */
static uint64_t read_unit(const char **cursor, const Unit *units) {
        const char *name = *cursor + strspn(*cursor, BLANKS);
        size_t length = strcspn(name, DIGITS BLANKS);
        *cursor = name + length + strspn(name + length, BLANKS);
        for (const Unit *unit = units; unit->factor > 0; unit++)
                for (size_t i = 0; i < ELEMENTS(unit->names) && unit->names[i]; i++)
                        if (strlen(unit->names[i]) == length && memcmp(unit->names[i], name, length) == 0)
                                return unit->factor;
        return 0;
}

/* Reads one term such as "1.5h". What a fraction has below the smallest unit is dropped. */
static int read_term(const char **cursor, const Unit *units, uint64_t *term) {
        uint64_t whole = 0;
        int r = read_digits(cursor, &whole);
        if (r < 0)
                return r;

        const char *fraction = *cursor + (**cursor == '.');
        size_t n_digits = strspn(fraction, DIGITS);
        if (**cursor == '.' && n_digits == 0)
                return -EINVAL;
        *cursor = fraction + n_digits;

        uint64_t factor = read_unit(cursor, units);
        if (factor == 0)
                return -EINVAL;
        uint64_t part = 0;
        while (n_digits-- > 0)
                part = (part + (uint64_t) (fraction[n_digits] - '0') * factor) / 10;
        if (__builtin_mul_overflow(whole, factor, term) || __builtin_add_overflow(*term, part, term))
                return -ERANGE;
        return 0;
}

static int parse_terms(const char *text, const Unit *units, uint64_t *value) {
        if (strcaseeq(text, "infinity")) {
                *value = UINT64_MAX;
                return 0;
        }
        uint64_t sum = 0;
        do {
                uint64_t term = 0;
                int r = read_term(&text, units, &term);
                if (r < 0)
                        return r;
                if (term >= UINT64_MAX - sum)
                        return -ERANGE;
                sum += term;
        } while (*text);
        *value = sum;
        return 0;
}

int parse_span(const char *text, Usec *span) {
        return parse_terms(text, span_units, span);
}

int parse_size(const char *text, uint64_t *size) {
        /* As a sum of terms, "1 000 000" would be one byte. */
        const char *rest = text + strspn(text, DIGITS ".");
        if (strpbrk(rest, DIGITS))
                return -EINVAL;
        return parse_terms(text, size_units, size);
}

int parse_boolean(const char *text, bool *value) {
        static const char *const words[][2] = {
                { "no", "yes" }, { "false", "true" }, { "off", "on" },
                { "0", "1" },    { "n", "y" },        { "f", "t" },
        };
        for (size_t i = 0; i < ELEMENTS(words); i++)
                if (strcaseeq(text, words[i][0]) || strcaseeq(text, words[i][1])) {
                        *value = strcaseeq(text, words[i][1]);
                        return 0;
                }
        return -EINVAL;
}

ValueText format_span(Usec span) {
        if (span == FOREVER)
                return (ValueText){ "infinity" };
        ValueText out = { "0" };
        size_t length = 0;
        for (const Unit *unit = span_units; span > 0; unit++) {
                if (span < unit->factor)
                        continue;
                length += (size_t) snprintf(out.text + length, sizeof(out.text) - length, "%s%" PRIu64 "%s",
                                            length > 0 ? " " : "", span / unit->factor, unit->names[0]);
                span %= unit->factor;
        }
        return out;
}

ValueText format_size(uint64_t size) {
        if (size == UINT64_MAX)
                return (ValueText){ "infinity" };
        const Unit *unit = size_units;
        while (unit->factor > 1 && (size == 0 || size % unit->factor != 0))
                unit++;
        ValueText out;
        (void) snprintf(out.text, sizeof(out.text), "%" PRIu64 "%s", size / unit->factor, unit->names[0]);
        return out;
}
