/* Compares names 8 bytes at a time, with constants in the code. A loop over a string literal reads
 * it from a map, and gave wrong answers on Linux 5.10. */
#pragma once

/* The first 8 bytes of a name as a number, and the mask of those that it has. */
#define NAME_BYTE(text, i) ((__u64)(text "\0\0\0\0\0\0\0")[i] << 8 * (i))
#define NAME_WORD(text)                                                                            \
    (NAME_BYTE(text, 0) | NAME_BYTE(text, 1) | NAME_BYTE(text, 2) | NAME_BYTE(text, 3) |           \
     NAME_BYTE(text, 4) | NAME_BYTE(text, 5) | NAME_BYTE(text, 6) | NAME_BYTE(text, 7))
#define NAME_MASK(text) (~0ULL >> 8 * (sizeof(text) > 8 ? 0 : 9 - sizeof(text)))

/* Only the first 8 bytes of `start` count. */
#define NAME_BEGINS(word, start) (((word)&NAME_MASK(start)) == NAME_WORD(start))

static __always_inline __u64 name_word(const char *text)
{
    __u64 word;
    __builtin_memcpy(&word, text, sizeof(word));
    return word;
}
