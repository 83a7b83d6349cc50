#include "lib/runs/job_id.h"

#include <ctype.h>
#include <errno.h>

#include "lib/util/text.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define FLORIN "\xc6\x92"
/* A Flux id has a time above its 24 low bits, so a smaller number is some other scheduler's. */
#define LEAST_FLUX_ID (1 << 24)

static const char base58[] = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";

struct spellings {
    struct spelling *items;
    size_t count;
};

static void add(struct spellings *all, enum spelling_kind kind, const char *text, size_t length,
                int64_t index)
{
    if (all->count == SPELLING_LIMIT || length >= sizeof(all->items->text))
        return;
    struct spelling *spelling = &all->items[all->count++];
    *spelling = (struct spelling){kind, "", index};
    memcpy(spelling->text, text, length);
}

static bool consists_of(const char *text, const char *characters)
{
    return text && *text && !text[strspn(text, characters)];
}

/* In decimal, as 0x6d1c0000000, or as 0000.06d1.c000.0000; otherwise 0. */
static uint64_t read_flux_number(const char *name)
{
    char hex[17] = "";
    const char *digits = text_after(name, "0x");
    if (strlen(name) == 19 && name[4] == '.' && name[9] == '.' && name[14] == '.') {
        for (size_t group = 0; group < 4; group++)
            memcpy(hex + 4 * group, name + 5 * group, 4);
        digits = hex;
    }
    if (!consists_of(digits ? digits : name, digits ? HEX_DIGITS : DIGITS))
        return 0;
    errno = 0;
    uint64_t number = strtoull(digits ? digits : name, NULL, digits ? 16 : 10);
    return errno ? 0 : number;
}

static void add_flux(struct spellings *all, const char *name)
{
    char encoded[12] = "", id[sizeof(encoded) + sizeof(FLORIN)];
    const char *digits = *name == 'f' ? name + 1 : text_after(name, FLORIN);
    uint64_t number = read_flux_number(name);
    if (number >= LEAST_FLUX_ID) {
        char *at = encoded + sizeof(encoded) - 1;
        for (; number; number /= 58)
            *--at = base58[number % 58];
        digits = at;
    }
    if (!digits || !consists_of(digits, base58) || strlen(digits) >= sizeof(encoded))
        return;
    add(all, SPELLING_ID, id, (size_t)snprintf(id, sizeof(id), "f%s", digits), -1);
    add(all, SPELLING_ID, id, (size_t)snprintf(id, sizeof(id), FLORIN "%s", digits), -1);
}

/* PBS's 123, 123[4] and 123[], each with or without its server, and LSF's and Grid Engine's. */
static void add_bracketed(struct spellings *all, const char *name, size_t digits)
{
    const char *rest = name + digits;
    size_t index_digits = *rest == '[' ? strspn(rest + 1, DIGITS) : 0;
    if (*rest == '[' && (index_digits > 9 || rest[1 + index_digits] != ']'))
        return;
    bool whole_array = !*rest || (*rest == '[' && !index_digits);
    rest += *rest == '[' ? index_digits + 2 : 0;
    if (*rest && *rest != '.')
        return;
    if (whole_array)
        add(all, SPELLING_ARRAY, name, digits, -1);
    add(all, SPELLING_PREFIX, name, strlen(name), -1);
    /* Without hooks, some versions of PBS give ids that lack the server. */
    if (*rest && isalpha((unsigned char)rest[1]))
        add(all, SPELLING_ID, name, (size_t)(rest - name), -1);
    if (index_digits && !*rest)
        add(all, SPELLING_ARRAY, name, digits, strtoll(name + digits + 1, NULL, 10));
}

size_t job_id_spellings(const char *name, struct spelling spellings[SPELLING_LIMIT])
{
    struct spellings all = {spellings};
    size_t digits = strspn(name, DIGITS);
    char mark = name[digits];
    int64_t index;
    if (digits && (mark == '_' || mark == '+')) {
        if (consists_of(name + digits + 1, DIGITS) &&
            text_to_int(name + digits + 1, 0, INT32_MAX, &index))
            add(&all, mark == '_' ? SPELLING_ARRAY : SPELLING_HET_JOB, name, digits, index);
    } else if (digits) {
        add_bracketed(&all, name, digits);
    }
    add_flux(&all, name);
    return all.count;
}

bool spelling_matches(const struct spelling *spelling, const struct run *run)
{
    const char *rest = text_after(run->id, spelling->text);
    if (run->scope != SCOPE_SYSTEM)
        return false;
    switch (spelling->kind) {
    case SPELLING_ID:
        return rest && !*rest;
    case SPELLING_PREFIX:
        return rest && *rest == '.';
    case SPELLING_ARRAY:
        return streq(run->array_job_id, spelling->text) && run->array_task_id >= 0 &&
               (spelling->index == -1 || spelling->index == run->array_task_id);
    case SPELLING_HET_JOB:
        return streq(run->het_job_id, spelling->text) && run->het_job_offset == spelling->index;
    }
    abort();
}
