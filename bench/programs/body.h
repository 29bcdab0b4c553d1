/* The 1 KiB that every server in the benchmark answers with. */
#pragma once

#define FOUR_TIMES(text) text text text text
#define BODY FOUR_TIMES(FOUR_TIMES(FOUR_TIMES("0123456789abcdef")))
