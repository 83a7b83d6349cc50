#include "lib/accounting/meter_check.h"

/* No package keeps this up, so a counter cannot come round sooner than its range allows at it. */
#define SUSTAINED_W 1000.0
/* Longer than the daemon ever leaves a meter unread. */
#define USUAL_GAP_S 30.0

/* A counter is steady after so many moves over so long a time. A read that finds it unchanged
 * breaks the series, unless reads come faster than a sound counter is updated. */
#define STEADY_MOVES 3
#define STEADY_NS NS_PER_S
#define UPDATE_NS (250 * NS_PER_MS)

/* A power meter has about this long to follow a change in the load of half the CPUs or more. */
#define FOLLOW_S 20.0
#define LOAD_CHANGE 0.5

static void note_move(struct energy_counter *counter, const struct energy_counter *before)
{
    int64_t now_ns = counter->moved_ns = counter->last_ns;
    if (before->moved_ns != before->last_ns && now_ns - before->moved_ns > UPDATE_NS)
        counter->moves = 0;
    if (!counter->moves)
        counter->moving_since_ns = now_ns;
    counter->moves = MIN(counter->moves + 1, STEADY_MOVES);
    counter->steady |=
        counter->moves == STEADY_MOVES && now_ns - counter->moving_since_ns >= STEADY_NS;
}

static double refuse(struct energy_counter *counter, enum meter_fault fault)
{
    counter->fault = fault;
    return NAN;
}

double energy_counter_advance(struct energy_counter *counter, uint64_t raw, int64_t now_ns)
{
    struct energy_counter before = *counter;
    counter->last = raw;
    counter->last_ns = now_ns;
    counter->known = true;
    counter->fault = METER_SOUND;
    if (!before.known) {
        counter->moved_ns = now_ns;
        counter->credit_j = counter->highest_w;
        return NAN;
    }

    /* Up to a second's worth is carried over, since the amount may be of a moment before. */
    double gap_s = (double)(now_ns - before.last_ns) / NS_PER_S;
    counter->credit_j = MIN(before.credit_j, before.highest_w) + before.highest_w * gap_s;
    if (raw == before.last) {
        if (before.fault == METER_FROZEN || now_ns - before.moved_ns >= COUNTER_FROZEN_NS)
            counter->fault = METER_FROZEN;
        return 0;
    }
    note_move(counter, &before);

    double range_j = (double)before.range * before.joules_per_unit;
    if (before.range && gap_s > MAX(USUAL_GAP_S, range_j / SUSTAINED_W))
        return refuse(counter, METER_UNREAD);
    bool back = raw < before.last;
    if (back && (before.range < before.last || !raw))
        return refuse(counter, METER_RESET);
    double joules =
        (double)(raw - before.last + (back ? before.range : 0)) * before.joules_per_unit;
    /* A reset looks like a wrap, but of an amount that nothing could have drawn. */
    if (!(joules <= counter->credit_j)) {
        counter->credit_j = 0;
        return refuse(counter, back ? METER_RESET : METER_IMPOSSIBLE);
    }
    counter->credit_j -= joules;
    return before.fault == METER_FROZEN && before.steady ? NAN : joules;
}

enum meter_fault power_check(double watts, double highest_w)
{
    if (watts == 0)
        return METER_ZERO;
    /* A large node may draw about this much, but not to the microwatt. */
    bool all_ones = watts == UINT32_MAX / 1e6 || watts == INT32_MAX / 1e6;
    return watts > 0 && watts <= highest_w && !all_ones ? METER_SOUND : METER_IMPOSSIBLE;
}

bool power_watch_add(struct power_watch *watch, double watts, double busy_share, double span_s,
                     double average_s)
{
    if (watts != watch->watts)
        *watch = (struct power_watch){watts, busy_share, busy_share};
    watch->load += (busy_share - watch->load) * -expm1(-span_s / (FOLLOW_S + average_s));
    watch->frozen |= fabs(watch->load - watch->first_load) > LOAD_CHANGE;
    return watch->frozen;
}
