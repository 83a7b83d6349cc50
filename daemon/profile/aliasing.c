#include "daemon/profile/aliasing.h"

/* Both grow fourfold with each probe, so at most one sample in 64 is of a program in step. */
#define FIRST_REPEATS 16
#define FIRST_SWEEP_TICKS 1024
#define MOST_GROWTHS 4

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
    bool in_step = 8 * aliasing->elsewhere >= aliasing->probed;
    int64_t ticks = (int64_t)FIRST_SWEEP_TICKS << 2 * (aliasing->probes - 1);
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
    aliasing->repeats = sample->place == aliasing->place ? aliasing->repeats + 1 : 1;
    aliasing->place = sample->place;
    if (aliasing->repeats < FIRST_REPEATS << 2 * aliasing->probes)
        return;
    aliasing->probes = MIN(aliasing->probes + 1, MOST_GROWTHS);
    aliasing->probing = true;
    aliasing->repeats = aliasing->probed = aliasing->elsewhere = 0;
    aliasing->sweep_until_ns = now_ns + PROBE_TICKS * tick_ns;
}
