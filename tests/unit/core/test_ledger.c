#include "lib/accounting/account_to_run.h"
#include "lib/accounting/ledger.h"
#include "lib/accounting/share.h"
#include "tests/unit/check.h"

enum { CPUS = 8, JOBS = 5, EVENTS = 2 };

static const char *const columns[] = {"cpu_ns", "package_uj", "dram_uj", "node_uj",
                                      "gpu_uj", "cycles",     "misses"};

static struct ledger *make_ledger(void)
{
    struct ledger *ledger =
        ledger_new(&(struct layout){columns, ARRAY_LEN(columns), EVENTS, EVENTS, 0, 1}, CPUS);
    for (int cpu = 0; cpu < CPUS; cpu++)
        ledger->package_of[cpu] = cpu / 4;
    return ledger;
}

static struct run *statement_of(const struct ledger *ledger, const struct account *account,
                                double runtime_s)
{
    struct run *run = run_new();
    run_add_counters(run, &ledger->layout);
    run_add_account(run, ledger, account, runtime_s);
    return run;
}

static void fill_interval(struct ledger *ledger, struct account **accounts, uint64_t *seed,
                          double *cycles)
{
    ledger_begin(ledger, 1e9);
    for (int cpu = 0; cpu < CPUS; cpu++) {
        if (random_below(seed, 10) == 0)
            continue;
        double busy = (double)random_below(seed, 5) / 4, left = 1;
        struct count all[] = {{busy * 2e9, 1}, {busy * 1e6, 1}};
        if (random_below(seed, 20) == 0)
            all[0] = COUNT_MISSING;
        *cycles += fmax(all[0].value, 0);
        ledger_add_cpu(ledger, cpu, &(struct usage){busy * 1e9, all});
        for (int job = 0; job < JOBS; job++) {
            double part = left * (double)random_below(seed, 3) / 2;
            struct count own[] = {{all[0].value * part, all[0].coverage}, {all[1].value * part, 1}};
            left -= part;
            if (part > 0)
                ledger_charge(ledger, accounts[job], cpu, &(struct usage){busy * part * 1e9, own},
                              NULL, false);
            if (random_below(seed, 3) == 0)
                ledger_hold(ledger, accounts[job], cpu);
        }
    }
    for (int job = 0; job < JOBS; job++)
        ledger_close(ledger, accounts[job], false);
    ledger_end(ledger);
}

static void add_tracks(struct ledger *ledger, double *sums)
{
    struct sample sample = ledger_emit(ledger);
    for (const struct track *track = sample.tracks; track < sample.tracks + sample.n_tracks;
         track++)
        for (size_t column = 0; column < track->n_values; column++)
            if (sample_is_value(track->values[column])) {
                assert_true(track->values[column] >= 0);
                sums[column] += (double)track->values[column];
            }
    ledger_next_tick(ledger);
}

static void jobs_and_the_rest_always_make_up_the_node(UNUSED void **state)
{
    struct ledger *ledger = make_ledger();
    struct account *accounts[JOBS];
    double metered_j[DOMAIN_COUNT] = {0}, sums[ARRAY_LEN(columns)] = {0}, cycles = 0;
    uint64_t seed = 4;
    for (int job = 0; job < JOBS; job++)
        accounts[job] = ledger_open(ledger, job + 1, "job");
    for (int tick = 0; tick < 400; tick++) {
        fill_interval(ledger, accounts, &seed, &cycles);
        /* The third package has a meter and no CPU. */
        struct pool pools[] = {{DOMAIN_PACKAGE, 0, 0, 30},
                               {DOMAIN_PACKAGE, 1, 0, 500},
                               {DOMAIN_PACKAGE, 2},
                               {DOMAIN_DRAM, 0},
                               {DOMAIN_NODE, -1}};
        for (size_t i = 0; tick % 2 && i < ARRAY_LEN(pools); i++)
            metered_j[pools[i].domain] += pools[i].joules = (double)random_below(&seed, 300);
        if (tick % 2)
            ledger_settle(ledger, pools, ARRAY_LEN(pools));
        add_tracks(ledger, sums);
    }
    assert_near(sums[COLUMN_EVENTS], cycles, 1e-9 * cycles);
    for (int domain = 0; domain < DOMAIN_GPU; domain++) {
        double charged_j = ledger->unattributed_j[domain];
        for (int job = 0; job < JOBS; job++) {
            AUTO_RUN struct run *run = statement_of(ledger, accounts[job], 400);
            charged_j += run->energy_j[domain];
        }
        assert_near(charged_j, metered_j[domain], 1e-6);
        assert_near(sums[COLUMN_ENERGY + domain] / 1e6, metered_j[domain], 1e-2);
    }
    ledger_free(ledger);
}

/* A reading that is dead, still or sound. */
static double random_joules(uint64_t *seed)
{
    uint64_t kind = random_below(seed, 6);
    return kind == 0 ? NAN : kind == 1 ? 0 : (double)(1 + random_below(seed, 2000));
}

static void gpus_and_faults_lose_no_joule_and_count_none_twice(UNUSED void **state)
{
    struct ledger *ledger = make_ledger();
    struct account *accounts[JOBS];
    double metered_j[DOMAIN_COUNT] = {0}, sums[ARRAY_LEN(columns)] = {0}, cycles = 0;
    uint64_t seed = 6;
    for (int job = 0; job < JOBS; job++)
        accounts[job] = ledger_open(ledger, job + 1, "job");
    for (int tick = 0; tick < 600; tick++) {
        fill_interval(ledger, accounts, &seed, &cycles);
        double driver_j = 0;
        for (int job = -1; tick % 10 < 6 && job < JOBS; job++)
            if (random_below(&seed, 2)) {
                double joules = (double)random_below(&seed, 700);
                ledger_charge_gpu(ledger, job < 0 ? NULL : accounts[job], joules, 1);
                driver_j += joules;
            }
        struct pool pools[] = {{DOMAIN_PACKAGE, -1, random_joules(&seed), 30},
                               {DOMAIN_DRAM, -1, random_joules(&seed)},
                               {DOMAIN_NODE, -1, random_joules(&seed), .average_s = 100},
                               {DOMAIN_GPU, -1, random_joules(&seed)}};
        for (size_t i = 0; i < ARRAY_LEN(pools); i++)
            metered_j[pools[i].domain] += fmax(pools[i].joules, 0);
        metered_j[DOMAIN_GPU] += isnan(pools[DOMAIN_GPU].joules) ? driver_j : 0;
        ledger_settle(ledger, pools, ARRAY_LEN(pools));
        add_tracks(ledger, sums);
    }
    for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
        double charged_j = ledger->unattributed_j[domain];
        for (int job = 0; job < JOBS; job++) {
            AUTO_RUN struct run *run = statement_of(ledger, accounts[job], 600);
            charged_j += run->energy_j[domain];
            assert_true(run->metered_s[domain] <= (domain == DOMAIN_NODE ? 500 : 600));
        }
        assert_near(charged_j, metered_j[domain], 1e-5);
        assert_near(ledger->total_j[domain], metered_j[domain], 1e-5);
        assert_near(sums[COLUMN_ENERGY + domain] / 1e6, metered_j[domain], 1e-2);
    }
    ledger_free(ledger);
}

static void turns_are_scaled_over_and_gaps_are_not(UNUSED void **state)
{
    struct ledger *ledger = make_ledger();
    struct account *account = ledger_open(ledger, 1, "job");
    const struct count seconds[][EVENTS] = {
        {{100, 1}, COUNT_RESTING},
        {COUNT_RESTING, COUNT_RESTING},
        {COUNT_MISSING, COUNT_MISSING},
        {{100, 0.5}, COUNT_RESTING},
    };
    for (size_t i = 0; i < ARRAY_LEN(seconds); i++) {
        struct usage usage = {1e9, seconds[i]};
        ledger_begin(ledger, 1e9);
        ledger_add_cpu(ledger, 0, &usage);
        ledger_charge(ledger, account, 0, &usage, NULL, false);
        ledger_close(ledger, account, false);
        ledger_end(ledger);
    }
    AUTO_RUN struct run *run = statement_of(ledger, account, 4);
    assert_near(run->counters[0].value, 300, 1e-9);
    assert_near(run->counters[0].coverage, 1.5 / 4, 1e-9);
    assert_missing(run->counters[1].value);
    assert_near(run->counters[1].coverage, 0, 0);
    ledger_free(ledger);
}

struct outcome {
    double fractions[CPUS], cpu_ns;
};

static void note_share(void *context, const struct claimant *claimant, int cpu, double fraction,
                       double cpu_ns)
{
    ((struct outcome *)context)->fractions[cpu] += fraction;
    ((struct outcome *)claimant->owner)->fractions[cpu] = fraction;
    ((struct outcome *)claimant->owner)->cpu_ns += cpu_ns;
}

static void a_shared_cpu_goes_by_cpu_time(UNUSED void **state)
{
    struct cpus first = {{1}};
    struct outcome all = {0}, a = {0}, b = {0};
    struct claimant claimants[] = {{&first, true, 5e8, &a}, {&first, true, 2e8, &b}};
    struct share_scratch scratch[1];
    share_cpus(claimants, 2, (double[]){1e9}, 1, scratch, note_share, &all);
    assert_near(a.fractions[0], 0.5, 1e-12);
    assert_near(b.fractions[0], 0.2, 1e-12);
    assert_true(claimants[0].apportioned);
}

static void no_cpu_is_given_out_more_than_once(UNUSED void **state)
{
    uint64_t seed = 5;
    for (int round = 0; round < 2000; round++) {
        struct cpus sets[JOBS] = {0};
        struct outcome all = {0}, own[JOBS] = {0};
        struct claimant claimants[JOBS];
        struct share_scratch scratch[CPUS];
        double busy_ns[CPUS];
        for (int cpu = 0; cpu < CPUS; cpu++)
            busy_ns[cpu] = (double)random_below(&seed, 3) * 5e8;
        for (int job = 0; job < JOBS; job++) {
            sets[job].words[0] = 1 + random_below(&seed, 255);
            double cpu_ns = random_below(&seed, 3) ? (double)random_below(&seed, 2000000000) : NAN;
            claimants[job] =
                (struct claimant){&sets[job], random_below(&seed, 2), cpu_ns, &own[job]};
        }
        share_cpus(claimants, JOBS, busy_ns, CPUS, scratch, note_share, &all);
        for (int cpu = 0; cpu < CPUS; cpu++)
            assert_true(all.fractions[cpu] >= 0 && all.fractions[cpu] <= 1 + 1e-9);
        for (int job = 0; job < JOBS; job++)
            if (!isnan(claimants[job].cpu_ns))
                assert_near(own[job].cpu_ns, claimants[job].cpu_ns, 1e-3);
    }
}

#define AT_MS(ms) ((struct read_time){(ms)*NS_PER_MS, (ms)*NS_PER_MS})

static void hold_until(struct ledger *ledger, struct account *holder, int64_t ms)
{
    ledger_begin(ledger, (double)(ms * NS_PER_MS - ledger->now_ns));
    if (holder)
        ledger_close(ledger, holder, true);
    ledger_end(ledger);
    ledger_book_totals(ledger);
    ledger_settle(ledger, NULL, 0);
}

static void a_late_read_counts_only_for_a_job_that_still_held_the_node(UNUSED void **state)
{
    static const char *const names[] = {"cpu_ns",  "package_uj", "dram_uj",
                                        "node_uj", "gpu_uj",     "rx_bytes"};
    struct ledger *ledger = ledger_new(
        &(struct layout){names, ARRAY_LEN(names), .n_totals = 1, .cycles = -1, .misses = -1}, 1);
    struct account *first = ledger_open(ledger, 1, "1"), *second = ledger_open(ledger, 2, "2");
    ledger->totals[0].offered = true;
    hold_until(ledger, NULL, 1000);
    ledger_add_total(ledger, 0, NAN, AT_MS(1500));
    hold_until(ledger, first, 2000);
    ledger_add_total(ledger, 0, 1, AT_MS(2700));
    hold_until(ledger, first, 3000);
    assert_false(ledger_is_settled(ledger, first));
    ledger_add_total(ledger, 0, 20, AT_MS(3001));
    assert_true(ledger_is_settled(ledger, first));

    hold_until(ledger, second, 4000);
    ledger_add_total(ledger, 0, 300, AT_MS(4002));
    hold_until(ledger, second, 5000);
    assert_false(ledger_is_settled(ledger, second));
    ledger_add_total(ledger, 0, 4000, AT_MS(5400));
    hold_until(ledger, NULL, 6000);
    assert_true(ledger_is_settled(ledger, second));

    AUTO_RUN struct run *a = statement_of(ledger, first, 2), *b = statement_of(ledger, second, 2);
    assert_near(a->node_totals[0].value, 21, 0);
    assert_near(a->node_totals[0].covered_s, 1.5, 1e-9);
    assert_near(b->node_totals[0].value, 300, 0);
    assert_near(b->node_totals[0].covered_s, 0.999, 1e-9);
    assert_near(b->held_node_s, 2, 1e-9);
    assert_near(ledger->rest->cpu_usages[0]->total[COLUMN_EVENTS], 4000, 0);
    ledger_free(ledger);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_late_read_counts_only_for_a_job_that_still_held_the_node),
        cmocka_unit_test(jobs_and_the_rest_always_make_up_the_node),
        cmocka_unit_test(gpus_and_faults_lose_no_joule_and_count_none_twice),
        cmocka_unit_test(turns_are_scaled_over_and_gaps_are_not),
        cmocka_unit_test(a_shared_cpu_goes_by_cpu_time),
        cmocka_unit_test(no_cpu_is_given_out_more_than_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
