/* What an event list costs: bench_events [LIST [DEFINITIONS]]. Prints the time to build its plan,
 * the memory that stays resident, and the time to compute one run's metrics. */

#include "collectors/events/planner.h"
#include "collectors/file.h"
#include "lib/util/clock.h"

#define ROUNDS 10000

static double anonymous_kib(void)
{
    char status[4096];
    file_read(AT_FDCWD, status, sizeof(status), "/proc/self/status");
    const char *field = strstr(status, "RssAnon:");
    return field ? strtod(field + strlen("RssAnon:"), NULL) : NAN;
}

static double time_metrics_us(const struct event_plan *plan)
{
    struct run_counter counters[EVENT_LIMIT];
    for (size_t i = 0; i < plan->n_columns; i++)
        counters[i] = (struct run_counter){plan->columns[i].name, 1e9, 1};
    struct metric_inputs inputs = {counters, plan->n_columns, 10, 20, 4, {1, 1, 1, 1}};
    double start_s = clock_s(CLOCK_PROCESS_CPUTIME_ID);
    for (int round = 0; round < ROUNDS; round++)
        for (size_t i = 0; i < metrics_count(plan->metrics); i++)
            if (metrics_apply(plan->metrics, i, &inputs))
                metrics_eval(plan->metrics, i, &inputs);
    return (clock_s(CLOCK_PROCESS_CPUTIME_ID) - start_s) * 1e6 / ROUNDS;
}

int main(int argc, char **argv)
{
    AUTO_CLOSE int sys_fd = open("/sys", O_PATH), proc_fd = open("/proc", O_PATH);
    struct event_options options = {sys_fd, proc_fd, argc > 2 ? argv[2] : NULL};
    AUTO(event_plan_free) struct event_plan *plan = NULL;
    struct error error;
    double before_kib = anonymous_kib(), start_s = clock_s(CLOCK_PROCESS_CPUTIME_ID);
    if (event_plan_build(argc > 1 ? argv[1] : DEFAULT_EVENTS, &options, &plan, &error) < 0) {
        fprintf(stderr, "%s\n", error.text);
        return EXIT_FAILURE;
    }
    double build_ms = (clock_s(CLOCK_PROCESS_CPUTIME_ID) - start_s) * 1e3,
           kept_kib = anonymous_kib() - before_kib;
    printf("%zu columns: built in %.1f ms, %.0f KiB kept, metrics in %.1f us a run\n",
           plan->n_columns, build_ms, kept_kib, time_metrics_us(plan));
    return EXIT_SUCCESS;
}
