/* Two ledgers get the same samples. One charges each job on each CPU, and is the reference. */
#include "lib/accounting/account_to_run.h"
#include "lib/accounting/cohort.h"
#include "lib/accounting/share.h"
#include "tests/unit/check.h"

enum { CPUS = 16, JOBS = 12, EVENTS = 2, COLUMNS = COLUMN_EVENTS + EVENTS };

static const char *const columns[] = {"cpu_ns", "package_uj", "dram_uj", "node_uj",
                                      "gpu_uj", "cycles",     "misses"};
static const struct cpus all = {{0xffff}}, upper = {{0xfff0}};

struct books {
    struct ledger *ledger;
    bool cohorts, holds;
    struct account *accounts[JOBS];
    double by_cpu[CPUS + 1][COLUMNS]; /* the sums of the tracks */
    size_t tracks;
};

struct interval {
    double busy_ns[CPUS], job_ns[JOBS];
    struct count counts[CPUS][EVENTS];
};

static void open_books(struct books *books, bool cohorts, bool holds)
{
    *books = (struct books){
        ledger_new(&(struct layout){columns, COLUMNS, EVENTS, EVENTS, 0, 1}, CPUS), cohorts, holds};
    for (int cpu = 0; cpu < CPUS; cpu++)
        books->ledger->package_of[cpu] = cpu / 8;
    for (int job = 0; job < JOBS; job++)
        books->accounts[job] = ledger_open(books->ledger, job + 1, "job");
}

/* The last job is alone on its set of CPUs. */
static const struct cpus *cpus_of(int job)
{
    return job < JOBS - 1 ? &all : &upper;
}

static struct interval random_interval(uint64_t *seed, bool timed)
{
    struct interval interval;
    bool resting = random_below(seed, 4) == 0;
    for (int cpu = 0; cpu < CPUS; cpu++) {
        double busy = (double)(1 + random_below(seed, 100)) / 100;
        interval.busy_ns[cpu] = random_below(seed, 20) ? busy * 1e9 : NAN;
        interval.counts[cpu][0] = (struct count){busy * (double)random_below(seed, 3000000000), 1};
        interval.counts[cpu][1] = resting ? COUNT_RESTING : (struct count){busy * 1e9, 0.5};
    }
    for (int job = 0; job < JOBS; job++)
        interval.job_ns[job] = timed ? (double)random_below(seed, 4) * 2e8 : NAN;
    return interval;
}

struct charging {
    struct ledger *ledger;
    const struct interval *interval;
};

static void charge(void *context, const struct claimant *claimant, int cpu, double fraction,
                   double cpu_ns)
{
    const struct charging *charging = context;
    const struct applicant *applicant = claimant->owner;
    struct cohort *cohort = applicant->member ? applicant->member->cohort : NULL;
    struct count part[EVENTS];
    for (int event = 0; event < EVENTS; event++) {
        part[event] = charging->interval->counts[cpu][event];
        part[event].value *= fraction;
    }
    ledger_charge(charging->ledger, cohort ? cohort->account : applicant->account, cpu,
                  &(struct usage){cpu_ns, part}, cohort ? cohort->charged : NULL, false);
}

static void book(struct books *books, const struct interval *interval)
{
    struct ledger *ledger = books->ledger;
    struct applicant applicants[JOBS];
    struct claimant claimants[JOBS];
    size_t count = 0;
    ledger_begin(ledger, 1e9);
    for (int cpu = 0; cpu < CPUS; cpu++)
        if (!isnan(interval->busy_ns[cpu]))
            ledger_add_cpu(ledger, cpu,
                           &(struct usage){interval->busy_ns[cpu], interval->counts[cpu]});
    for (int job = 0; job < JOBS; job++)
        applicants[job] =
            (struct applicant){books->accounts[job], books->cohorts ? cpus_of(job) : NULL,
                               .cpu_ns = interval->job_ns[job]};
    cohorts_form(ledger, applicants, JOBS);
    for (int job = 0; job < JOBS; job++) {
        struct applicant *each = &applicants[job];
        if (!each->member)
            claimants[count++] = (struct claimant){cpus_of(job), false, each->cpu_ns, each};
        else if (each->leads)
            claimants[count++] = (struct claimant){&all, false, each->member->cohort->cpu_ns, each,
                                                   each->member->cohort->applicants - 1};
    }
    share_cpus(claimants, count, interval->busy_ns, CPUS, (struct share_scratch[CPUS]){0}, charge,
               &(struct charging){ledger, interval});
    for (int job = 0; job < JOBS; job++) {
        if (applicants[job].member)
            member_charge(ledger, &applicants[job]);
        if (books->holds && applicants[job].member)
            member_hold(ledger, applicants[job].member);
        else if (books->holds)
            CPUS_FOREACH (cpu, cpus_of(job))
                ledger_hold(ledger, books->accounts[job], cpu);
        ledger_close(ledger, books->accounts[job], false);
    }
    if (applicants[0].member)
        cohort_close(ledger, applicants[0].member->cohort);
    ledger_end(ledger);
}

static void end_tick(struct books *books, double average_s)
{
    const struct pool pools[] = {{DOMAIN_PACKAGE, 0, 200, 60},
                                 {DOMAIN_PACKAGE, 1, 150, 60},
                                 {DOMAIN_DRAM, -1, 30, 0, average_s},
                                 {DOMAIN_NODE, -1, 500}};
    ledger_settle(books->ledger, pools, ARRAY_LEN(pools));
    struct sample sample = ledger_emit(books->ledger);
    books->tracks = sample.n_tracks;
    for (const struct track *track = sample.tracks; track < sample.tracks + sample.n_tracks;
         track++)
        for (size_t column = 0; column < track->n_values && !track->repeats; column++)
            if (sample_is_value(track->values[column]))
                books->by_cpu[track_cpu(track->cpu) + 1][column] += (double)track->values[column];
    ledger_next_tick(books->ledger);
}

static void assert_same(double actual, double expected)
{
    assert_int_equal(!isnan(actual), !isnan(expected));
    if (!isnan(expected))
        assert_near(actual, expected, 1e-4 * fabs(expected) + 1e-4);
}

static struct run *run_of(const struct books *books, int job)
{
    struct run *run = run_new();
    run->parts = RUN_CPUS;
    run_add_counters(run, &books->ledger->layout);
    run_add_account(run, books->ledger, books->accounts[job], 50);
    return run;
}

/* A cohort knows how its energy lies over the CPUs, but not each member's idle part of it. */
static void assert_same_runs(const struct books *books, bool energy_by_cpu)
{
    for (int job = 0; job < JOBS; job++) {
        AUTO_RUN struct run *expected = run_of(&books[0], job), *run = run_of(&books[1], job);
        assert_same(run->cpu_s, expected->cpu_s);
        for (int domain = 0; domain < DOMAIN_COUNT; domain++)
            assert_same(run->energy_j[domain], expected->energy_j[domain]);
        for (int event = 0; event < EVENTS; event++) {
            assert_same(run->counters[event].value, expected->counters[event].value);
            assert_same(run->counters[event].coverage, expected->counters[event].coverage);
        }
        assert_int_equal(run->n_per_cpu, expected->n_per_cpu);
        double package_j = 0;
        for (size_t i = 0; i < run->n_per_cpu; i++) {
            const struct run_cpu *row = &run->per_cpu[i], *right = &expected->per_cpu[i];
            assert_int_equal(row->cpu, right->cpu);
            assert_same(row->cpu_s, right->cpu_s);
            for (int event = 0; event < EVENTS; event++)
                assert_same(row->values[event], right->values[event]);
            for (int domain = 0; energy_by_cpu && domain < DOMAIN_COUNT; domain++)
                assert_same(row->energy_j[domain], right->energy_j[domain]);
            package_j += row->energy_j[DOMAIN_PACKAGE];
        }
        assert_same(package_j, run->energy_j[DOMAIN_PACKAGE]);
    }
}

static void compare(bool timed, bool holds)
{
    struct books books[2];
    uint64_t seed = 7;
    for (int i = 0; i < 2; i++)
        open_books(&books[i], i, holds);
    for (int tick = 0; tick < 50; tick++) {
        struct interval interval = random_interval(&seed, timed);
        for (int i = 0; i < 2; i++) {
            book(&books[i], &interval);
            /* One job starts over, and is then too young for the DRAM's meter. */
            if (tick == 20) {
                ledger_revoke(books[i].ledger, books[i].accounts[3]);
                books[i].accounts[3] = ledger_open(books[i].ledger, 4, "job");
            }
            if (tick < 49)
                end_tick(&books[i], 5);
        }
    }
    assert_same_runs(books, !(timed && holds));
    for (int cpu = TRACK_NODE; cpu < CPUS; cpu++)
        for (int column = 0; column < COLUMNS; column++)
            assert_near(books[1].by_cpu[cpu + 1][column], books[0].by_cpu[cpu + 1][column],
                        1e-4 * books[0].by_cpu[cpu + 1][column]);
    for (int domain = 0; domain < DOMAIN_GPU; domain++)
        assert_same(books[1].ledger->unattributed_j[domain],
                    books[0].ledger->unattributed_j[domain]);
    assert_in_range(books[1].tracks, 1, 3 * CPUS + 2 * JOBS);
    for (int i = 0; i < 2; i++)
        ledger_free(books[i].ledger);
}

static void members_that_share_evenly_get_what_they_would_alone(UNUSED void **state)
{
    compare(false, true);
}

static void members_that_share_by_time_get_what_they_would_alone(UNUSED void **state)
{
    compare(true, false);
    compare(true, true);
}

/* As with BPF: each job is charged with its own work, on a CPU that changes. */
static void book_holders(struct books *books, const struct interval *interval, int tick)
{
    struct ledger *ledger = books->ledger;
    struct applicant applicants[JOBS];
    ledger_begin(ledger, 1e9);
    for (int cpu = 0; cpu < CPUS; cpu++)
        ledger_add_cpu(ledger, cpu, &(struct usage){1e9, interval->counts[cpu]});
    for (int job = 0; job < JOBS; job++) {
        int cpu = (job + tick % 3) % CPUS;
        ledger_charge(ledger, books->accounts[job], cpu,
                      &(struct usage){1e9, interval->counts[cpu]}, NULL, false);
        applicants[job] = (struct applicant){books->accounts[job], books->cohorts ? &all : NULL};
    }
    cohorts_form(ledger, applicants, JOBS);
    for (int job = 0; job < JOBS; job++) {
        if (books->cohorts)
            member_hold(ledger, applicants[job].member);
        for (int cpu = 0; !books->cohorts && cpu < CPUS; cpu++)
            ledger_hold(ledger, books->accounts[job], cpu);
        ledger_close(ledger, books->accounts[job], false);
    }
    if (books->cohorts)
        cohort_close(ledger, applicants[0].member->cohort);
    ledger_end(ledger);
}

static void a_cohort_holds_cpus_for_jobs_whose_work_is_known(UNUSED void **state)
{
    struct books books[2];
    for (int i = 0; i < 2; i++) {
        uint64_t seed = 9;
        open_books(&books[i], i, true);
        for (int tick = 0; tick < 20; tick++) {
            struct interval interval = random_interval(&seed, true);
            book_holders(&books[i], &interval, tick);
            end_tick(&books[i], 0);
        }
    }
    assert_same_runs(books, true);
    assert_in_range(books[0].tracks, CPUS * JOBS, 2 * CPUS * JOBS);
    assert_in_range(books[1].tracks, 1, 2 * CPUS + 3 * JOBS);
    for (int i = 0; i < 2; i++)
        ledger_free(books[i].ledger);
}

static void what_a_cohort_leaves_of_each_cpu_is_one_more_member(UNUSED void **state)
{
    struct books books;
    uint64_t seed = 8;
    struct interval interval = random_interval(&seed, true);
    double cycles = 0, members = 0, places = 0;
    for (int job = 0; job < JOBS; job++)
        interval.job_ns[job] = job < JOBS - 1 ? 1e7 * job : 0;
    for (int cpu = 0; cpu < CPUS; cpu++)
        cycles += isnan(interval.busy_ns[cpu]) ? 0 : interval.counts[cpu][0].value;
    open_books(&books, true, false);
    book(&books, &interval);
    struct sample sample = ledger_emit(books.ledger);
    for (const struct track *track = sample.tracks; track < sample.tracks + sample.n_tracks;
         track++) {
        int64_t item = track->values[COLUMN_EVENTS];
        if (track_cohort(track->cpu) < 0)
            assert_true(track->cpu == TRACK_NODE || item == SAMPLE_MISSING);
        else
            *(track_is_member(track->cpu) ? &members : &places) += (double)item;
    }
    assert_near(members, cycles, CPUS + JOBS);
    assert_near(places, cycles, CPUS + JOBS);
    ledger_free(books.ledger);
}

static void a_cpu_that_a_job_has_left_costs_no_visit(UNUSED void **state)
{
    struct books books;
    struct count counts[EVENTS] = {{1, 1}, {1, 1}};
    open_books(&books, false, false);
    for (int tick = 0; tick < 2 * CPUS; tick++) {
        ledger_begin(books.ledger, 1e9);
        ledger_add_cpu(books.ledger, tick % CPUS, &(struct usage){1e9, counts});
        ledger_charge(books.ledger, books.accounts[0], tick % CPUS, &(struct usage){1e9, counts},
                      NULL, false);
        ledger_close(books.ledger, books.accounts[0], false);
        ledger_end(books.ledger);
        end_tick(&books, 0);
    }
    int listed = 0;
    for (int cpu = 0; cpu < CPUS; cpu++)
        for (const struct cpu_usage *each = books.ledger->first[cpu + 1]; each; each = each->next)
            listed += each->account == books.accounts[0];
    assert_int_equal(listed, 1);
    AUTO_RUN struct run *run = run_of(&books, 0);
    assert_int_equal(run->n_per_cpu, CPUS);
    assert_near(run->per_cpu[0].cpu_s, 2, 0);
    ledger_free(books.ledger);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(members_that_share_evenly_get_what_they_would_alone),
        cmocka_unit_test(members_that_share_by_time_get_what_they_would_alone),
        cmocka_unit_test(a_cohort_holds_cpus_for_jobs_whose_work_is_known),
        cmocka_unit_test(what_a_cohort_leaves_of_each_cpu_is_one_more_member),
        cmocka_unit_test(a_cpu_that_a_job_has_left_costs_no_visit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
