#include "daemon/jobs/memory_level.h"

#include "lib/util/alloc.h"

/* The memory of further owners is left to the scans. */
#define OWNER_LIMIT 1024

struct owner_level {
    uint64_t owner, time_ns;
    double last, least, most; /* the last two are of this sample */
};

void memory_level_release(struct memory_level *level)
{
    free(level->owners);
    *level = (struct memory_level){0};
}

void memory_level_add(struct memory_level *level, uint64_t owner, const struct exact_pages *pages)
{
    size_t at = 0;
    while (at < level->n_owners && level->owners[at].owner != owner)
        at++;
    if (at == OWNER_LIMIT)
        return;
    if (at == level->n_owners)
        *APPEND(level->owners, level->n_owners) = (struct owner_level){owner};
    struct owner_level *own = &level->owners[at];
    double page_bytes = (double)sysconf(_SC_PAGESIZE);
    own->least = fmin(own->least, page_bytes * pages->least);
    own->most = fmax(own->most, page_bytes * pages->most);
    if (pages->time_ns >= own->time_ns) {
        own->time_ns = pages->time_ns;
        own->last = page_bytes * pages->last;
    }
    level->changed = true;
}

void memory_level_forget_owners(struct memory_level *level)
{
    struct memory_level rest = {level->known, .offset = level->offset + level->traced};
    memory_level_release(level);
    *level = rest;
}

void memory_level_begin_scan(struct memory_level *level)
{
    if (!level->scanned_ns)
        level->low = level->high = level->traced;
}

void memory_level_take_scan(struct memory_level *level, int64_t time_ns, double least, double most)
{
    /* Scans may come faster than samples. One that skips its walk, because little has changed,
     * relies on what the last has found. */
    if (level->scanned_ns && !isnan(level->least))
        least = fmax(least, fmin(level->least, most));
    level->scanned_ns = time_ns;
    level->least = least;
    level->most = most;
}

/* Returns the most that they surely held at once. Owners may have had their peaks in turn, as a
 * job's steps do, so those are not added up. */
static double sum_owners(struct memory_level *level)
{
    double last = 0, least = 0, most = 0, rise = 0;
    for (size_t i = level->n_owners; i-- > 0;) {
        struct owner_level *own = &level->owners[i];
        last += own->last;
        least += own->least;
        most += own->most;
        rise = fmax(rise, own->most - own->least);
        own->least = own->most = own->last;
        if (own->last == 0)
            *own = level->owners[--level->n_owners];
    }
    double before = level->traced;
    level->traced = last;
    level->low = fmin(level->low, least);
    level->high = fmax(level->high, most);
    level->changed = false;
    return fmax(fmax(before, last), least + rise);
}

double memory_level_end_sample(struct memory_level *level, int64_t now_ns)
{
    double highest = level->changed ? sum_owners(level) : level->traced;
    /* The traced pages were somewhere in their range at the moment of the scan. The offset moves no
     * further than that proves, or memory that was growing then would count twice. */
    if (level->scanned_ns && level->scanned_ns <= now_ns) {
        level->offset =
            fmin(fmax(level->offset, level->least - level->high), level->most - level->low);
        level->known |= !isnan(level->least);
        level->scanned_ns = 0;
        level->low = level->high = level->traced;
    }
    return level->known ? fmax(highest + level->offset, 0) : NAN;
}

double memory_level_now(const struct memory_level *level)
{
    return level->known ? fmax(level->traced + level->offset, 0) : NAN;
}
