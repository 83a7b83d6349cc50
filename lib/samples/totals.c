#include "lib/samples/totals.h"

#include "lib/util/alloc.h"

size_t names_find(struct names *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (streq(names->items[i], name))
            return i;
    *APPEND(names->items, names->count) = xstrdup(name);
    return names->count - 1;
}

void names_release(struct names *names)
{
    while (names->count)
        free(names->items[--names->count]);
    free(TAKE(names->items));
}

/* A track's `data` is its tallies, and `mark` says how many. */
void totals_add(struct totals *totals, int64_t run, int cpu, const char *job_id, size_t column,
                const struct tally *tally)
{
    struct series_entry *track = series_index_find(&totals->tracks, run, cpu);
    if (!track->job_id)
        track->job_id = xstrdup(job_id);
    if (column >= track->mark) {
        struct tally *tallies = track->data = xrealloc(track->data, column + 1, sizeof(*tallies));
        while (track->mark <= column)
            tallies[track->mark++] = (struct tally){0};
    }
    tally_merge((struct tally *)track->data + column, tally);
}

struct tally totals_get(const struct series_entry *track, size_t column)
{
    return column < track->mark ? ((struct tally *)track->data)[column] : (struct tally){0};
}

void totals_release(struct totals *totals)
{
    for (size_t i = 0; i < totals->tracks.count; i++) {
        free((char *)totals->tracks.entries[i].job_id);
        free(totals->tracks.entries[i].data);
    }
    series_index_release(&totals->tracks);
    names_release(&totals->columns);
}
