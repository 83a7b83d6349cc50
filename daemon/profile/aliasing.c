#include "daemon/profile/aliasing.h"

/* The first grows fourfold with each probe that finds nothing, and the second with each other. */
#define FIRST_REPEATS 16
#define FIRST_SWEEP_TICKS 1024
#define MOST_GROWTHS 4
/* A sample elsewhere, as in a page fault, undoes so many repeats. */
#define STRAY_COST 8

/* In so many samples, those between the ticks go once round the interval. */
#define PROBE_SAMPLES 26
#define PROBE_TICKS 128
#define ABSENT_TICKS 16

static void probe(struct aliasing *aliasing, const struct aliasing_sample *sample, int64_t tick_ns,
                  int64_t now_ns)
{
    aliasing->elsewhere += sample->place != aliasing->place;
    if (++aliasing->probed < PROBE_SAMPLES)
        return;
    bool in_step = 6 * aliasing->elsewhere >= aliasing->probed;
    int64_t ticks = (int64_t)FIRST_SWEEP_TICKS << 2 * aliasing->confirmed;
    int *count = in_step ? &aliasing->confirmed : &aliasing->cleared;
    *count = MIN(*count + 1, MOST_GROWTHS);
    aliasing->sweep_until_ns = in_step ? now_ns + ticks * tick_ns : 0;
    aliasing->probing = false;
}

void aliasing_note(struct aliasing *aliasing, const struct aliasing_sample *sample, int64_t tick_ns,
                   int64_t now_ns)
{
    if (sample->tid != aliasing->tid) {
        if (sample->time_ns - aliasing->seen_ns <= ABSENT_TICKS * tick_ns && aliasing->tid)
            return;
        aliasing->tid = sample->tid;
        aliasing->repeats = 0;
        aliasing->probing = false;
    }
    aliasing->seen_ns = MAX(aliasing->seen_ns, sample->time_ns);
    aliasing->probing &= aliasing_wants_sweep(aliasing, now_ns);
    if (aliasing->probing && !sample->at_tick)
        probe(aliasing, sample, tick_ns, now_ns);
    if (!sample->at_tick || aliasing_wants_sweep(aliasing, now_ns))
        return;
    aliasing->repeats += (sample->place == aliasing->place ? 1 : -STRAY_COST);
    if (aliasing->repeats <= 0) {
        aliasing->place = sample->place;
        aliasing->repeats = 1;
    }
    if (aliasing->repeats < FIRST_REPEATS << 2 * aliasing->cleared)
        return;
    aliasing->probing = true;
    aliasing->repeats = aliasing->probed = aliasing->elsewhere = 0;
    aliasing->sweep_until_ns = now_ns + PROBE_TICKS * tick_ns;
}
