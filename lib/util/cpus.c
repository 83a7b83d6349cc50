#include "lib/util/cpus.h"

#include <ctype.h>

#include "lib/util/buf.h"

void cpus_add(struct cpus *cpus, int cpu)
{
    if (cpu >= 0 && cpu < CPU_LIMIT)
        cpus->words[cpu / 64] |= UINT64_C(1) << (cpu % 64);
}

void cpus_unite(struct cpus *cpus, const struct cpus *other)
{
    for (size_t i = 0; i < ARRAY_LEN(cpus->words); i++)
        cpus->words[i] |= other->words[i];
}

void cpus_intersect(struct cpus *cpus, const struct cpus *other)
{
    for (size_t i = 0; i < ARRAY_LEN(cpus->words); i++)
        cpus->words[i] &= other->words[i];
}

void cpus_subtract(struct cpus *cpus, const struct cpus *other)
{
    for (size_t i = 0; i < ARRAY_LEN(cpus->words); i++)
        cpus->words[i] &= ~other->words[i];
}

bool cpus_within(const struct cpus *cpus, const struct cpus *outer)
{
    for (size_t i = 0; i < ARRAY_LEN(cpus->words); i++)
        if (cpus->words[i] & ~outer->words[i])
            return false;
    return true;
}

bool cpus_equal(const struct cpus *a, const struct cpus *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

int cpus_count(const struct cpus *cpus)
{
    int count = 0;
    for (size_t i = 0; i < ARRAY_LEN(cpus->words); i++)
        if (cpus->words[i])
            count += __builtin_popcountll(cpus->words[i]);
    return count;
}

static const char *skip_space(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* Reads a number and the space around it; -1 if there is none. */
static long read_number(const char **text)
{
    char *end;
    const char *start = skip_space(*text);
    if (!isdigit((unsigned char)*start))
        return -1;
    long number = strtol(start, &end, 10);
    *text = skip_space(end);
    return number;
}

int cpus_parse(const char *text, struct cpus *cpus, struct error *error)
{
    struct cpus parsed = {0};
    const char *at = skip_space(text);
    for (bool more = *at; more; at++) {
        long first = read_number(&at), last = first;
        if (*at == '-') {
            at++;
            last = read_number(&at);
        }
        if (first < 0 || last < first || (*at && *at != ','))
            return FAIL(error, EINVAL, "\"%.80s\" is not a CPU list such as 0-3,8", text);
        if (last >= CPU_LIMIT)
            return FAIL(error, EINVAL, "CPU %ld is past the limit of %d", last, CPU_LIMIT - 1);
        for (long cpu = first; cpu <= last; cpu++)
            cpus_add(&parsed, (int)cpu);
        more = *at;
    }
    *cpus = parsed;
    return 0;
}

char *cpus_format(const struct cpus *cpus)
{
    struct buf list = {0};
    CPUS_FOREACH (cpu, cpus) {
        int first = cpu;
        while (cpus_has(cpus, cpu + 1))
            cpu++;
        buf_printf(&list, "%s%d", list.length ? "," : "", first);
        if (cpu > first)
            buf_printf(&list, "-%d", cpu);
    }
    return buf_take(&list);
}
