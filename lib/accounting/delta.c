#include "lib/accounting/delta.h"

/* No package draws this much, so a counter cannot come round sooner than its range allows at it. */
#define HIGHEST_POWER_W 1000.0
/* Longer than the daemon ever leaves a meter unread. */
#define USUAL_GAP_S 30.0

double energy_counter_advance(struct energy_counter *counter, uint64_t raw, int64_t now_ns)
{
    struct energy_counter before = *counter;
    counter->last = raw;
    counter->last_ns = now_ns;
    counter->known = true;

    double gap_s = (double)(now_ns - before.last_ns) / NS_PER_S;
    double range_j = (double)before.range * before.joules_per_unit;
    if (!before.known || (before.range && gap_s > MAX(USUAL_GAP_S, range_j / HIGHEST_POWER_W)))
        return NAN;
    if (raw >= before.last)
        return (double)(raw - before.last) * before.joules_per_unit;
    if (before.range < before.last)
        return NAN;

    /* A reset looks like a wrap, but of an amount that nothing could have drawn. */
    double joules = (double)(before.range - before.last + raw) * before.joules_per_unit;
    return joules > 10 * HIGHEST_POWER_W * MAX(gap_s, 1) ? NAN : joules;
}
