#include "collectors/gpu/amdgpu_metrics.h"

/* The header has the size in two bytes, then these. */
enum { FORMAT = 2, CONTENT = 3, HEADER_SIZE = 4 };
#define JOULES_PER_UNIT 0x1p-16

static bool read_word(const uint8_t *table, size_t size, size_t offset, uint64_t *word)
{
    if (offset + sizeof(*word) > size)
        return false;
    memcpy(word, table + offset, sizeof(*word));
    return true;
}

/* Version 1.9 is a count and then a packed list: a word that has each attribute's id, type and
 * number of values, followed by those values. Returns `size` if the energy is not there. */
static size_t find_attribute(const uint8_t *table, size_t size)
{
    enum { ENERGY_ACCUMULATOR = 7, TYPE_U64 = 6, TYPE_COUNT = 8 };
    uint64_t word;
    for (size_t at = HEADER_SIZE + sizeof(int32_t); read_word(table, size, at, &word);) {
        unsigned type = word >> 20 & 0xf, id = word >> 10 & 0x3ff, values = word & 0x3ff;
        at += sizeof(word);
        if (type >= TYPE_COUNT)
            break;
        if (id == ENERGY_ACCUMULATOR)
            return type == TYPE_U64 && values == 1 ? at : size;
        at += (size_t)values << type / 2;
    }
    return size;
}

bool amdgpu_metrics_of_apu(const uint8_t *table, size_t size)
{
    return size >= HEADER_SIZE && (table[FORMAT] == 2 || table[FORMAT] == 3);
}

double amdgpu_metrics_energy_j(const uint8_t *table, size_t size, bool aldebaran)
{
    /* Of energy_accumulator, in versions 1.1 to 1.8. */
    static const uint8_t offsets[] = {0, 24, 24, 24, 24, 88, 16, 24, 24};
    if (size < HEADER_SIZE || table[FORMAT] != 1)
        return NAN;
    unsigned version = table[CONTENT];
    if (version < (aldebaran ? 1 : 4) || version > 9)
        return NAN;
    uint64_t units;
    size_t offset = version == 9 ? find_attribute(table, size) : offsets[version];
    /* The driver fills what it does not know with ones. */
    if (!read_word(table, size, offset, &units) || units == UINT64_MAX)
        return NAN;
    return (double)units * JOULES_PER_UNIT;
}
