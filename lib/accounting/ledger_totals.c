/* The ledger's node-wide totals. A read comes from another thread, some time after the sample that
 * asked for it, so each is matched by its own times with the time that an account held the node. */
#include "lib/accounting/ledger.h"

/* A read this soon after a job let go of the node is taken for one at that moment. A later one may
 * have the next job's traffic in it. */
#define READ_SLACK_NS (100 * NS_PER_MS)

/* Whether the total's last booked read came while the account held the node. */
static bool has_baseline(const struct account *account, const struct node_total *total)
{
    return account->held_from_ns <= total->from.began_ns &&
           total->from.began_ns < account->held_until_ns;
}

static void book(struct ledger *ledger, size_t index)
{
    struct node_total *total = &ledger->totals[index];
    struct account *holder = ledger->rest;
    for (struct account *each = ledger->accounts; each; each = each->next)
        if (!each->retired && has_baseline(each, total) &&
            total->until.ended_ns <= each->held_until_ns + READ_SLACK_NS)
            holder = each;
    cpu_usage_add(ledger_cpu_usage(ledger, holder, TRACK_NODE),
                  layout_total_column(&ledger->layout, index), total->amount);
    int64_t from_ns = total->covered_until_ns > holder->held_from_ns ? total->covered_until_ns
                                                                     : total->from.ended_ns;
    total->covered_until_ns = 0;
    if (holder != ledger->rest && !isnan(total->amount)) {
        total->covered_until_ns = MIN(total->until.ended_ns, holder->held_until_ns);
        holder->totals_covered_s[index] +=
            (double)MAX(total->covered_until_ns - from_ns, 0) / NS_PER_S;
    }
    total->amount = 0;
    total->from = total->until;
}

/* Who held the node is known up to the last sample, so a later read waits for the next. */
void ledger_book_totals(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->layout.n_totals; i++) {
        const struct node_total *total = &ledger->totals[i];
        if (total->until.began_ns != total->from.began_ns &&
            total->until.ended_ns <= ledger->now_ns + READ_SLACK_NS)
            book(ledger, i);
    }
}

void ledger_add_total(struct ledger *ledger, size_t index, double amount, struct read_time read)
{
    struct node_total *total = &ledger->totals[index];
    total->since_start = add_measured(total->since_start, amount);
    total->per_s = ratio(amount * NS_PER_S, (double)(read.ended_ns - total->until.ended_ns));
    total->amount += amount;
    total->until = read;
    ledger_book_totals(ledger);
}

static bool holds_node(const struct ledger *ledger, const struct account *account)
{
    return account->held_until_ns && account->held_until_ns == ledger->now_ns;
}

static bool awaits_read(const struct ledger *ledger, const struct account *account,
                        const struct node_total *total)
{
    return total->offered && has_baseline(account, total) &&
           ledger->now_ns < account->held_until_ns + READ_SLACK_NS;
}

bool ledger_wants_total(const struct ledger *ledger, size_t index)
{
    const struct node_total *total = &ledger->totals[index];
    for (const struct account *each = ledger->accounts; total->offered && each; each = each->next)
        if (holds_node(ledger, each) ? total->until.began_ns < each->held_from_ns
                                     : !each->retired && awaits_read(ledger, each, total))
            return true;
    return false;
}

bool ledger_node_may_be_held(const struct ledger *ledger)
{
    size_t jobs = 0;
    for (const struct account *each = ledger->accounts; each; each = each->next) {
        if (holds_node(ledger, each))
            return true;
        jobs += each != ledger->rest && !each->retired && !each->nested;
    }
    /* One of two may be ending. */
    return jobs <= 2;
}

bool ledger_is_settled(const struct ledger *ledger, const struct account *account)
{
    for (size_t i = 0; i < ledger->layout.n_totals; i++)
        if (awaits_read(ledger, account, &ledger->totals[i]))
            return false;
    return account->window_ns == 0;
}
