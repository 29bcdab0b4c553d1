/* Seeded random numbers that are the same everywhere. */
#pragma once

#include <stdint.h>

typedef struct Dice {
        uint64_t state; /* the seed */
} Dice;

/* Below `sides`. This is a linear congruential generator, of which only the high bits are good. */
static inline unsigned dice_roll(Dice *dice, unsigned sides) {
        dice->state = dice->state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        return (unsigned) (dice->state >> 33) % sides;
}
