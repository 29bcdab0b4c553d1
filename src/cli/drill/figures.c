/* Rounds and scales a drill's numbers for display. */
#include "cli/drill/figures.h"

#include <inttypes.h>
#include <stdio.h>

ValueText format_latency(Usec span) {
        bool in_seconds = span >= SECOND;
        Usec unit = in_seconds ? SECOND : MSEC;
        int decimals = 2;
        for (Usec step = 10 * unit; decimals > 0 && span >= step; step *= 10)
                decimals--;
        double value = (double) span / (double) unit;

        char digits[32];
        int length = snprintf(digits, sizeof(digits), "%.*f", decimals, value);
        while (decimals > 0 && digits[length - 1] == '0')
                length--;
        if (digits[length - 1] == '.')
                length--;

        ValueText result;
        snprintf(result.text, sizeof(result.text), "%.*s %s", length, digits, in_seconds ? "s" : "ms");
        return result;
}

ValueText format_count(uint64_t count) {
        char digits[24];
        int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
        ValueText result = { 0 };
        char *next = result.text;
        for (int i = 0; i < length; i++) {
                if (i > 0 && (length - i) % 3 == 0)
                        *next++ = ',';
                *next++ = digits[i];
        }
        return result;
}

Usec scale_ceiling(Usec longest) {
        Usec ceiling = 10 * MSEC;
        while (ceiling < longest && ceiling < FOREVER / 10)
                ceiling *= 10;
        return ceiling;
}

/* The binary logarithm of a value of at least 1, a bit at a time, which spares lull loading libm at each
 * wake. */
static double logarithm(double value) {
        enum {
                FRACTION_BITS = 12
        };
        double result = 0;
        while (value >= 2) {
                value /= 2;
                result++;
        }
        for (int bit = 1; bit <= FRACTION_BITS; bit++) {
                value *= value;
                if (value >= 2) {
                        value /= 2;
                        result += 1.0 / (1 << bit);
                }
        }
        return result;
}

double scale_height(Usec latency, Usec ceiling) {
        const Usec floor = SCALE_FLOOR;
        latency = MIN(MAX(latency, floor), ceiling);
        return logarithm((double) latency / (double) floor) / logarithm((double) ceiling / (double) floor);
}
