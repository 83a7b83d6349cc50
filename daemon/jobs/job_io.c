#include "daemon/jobs/job_io.h"

#include "lib/util/alloc.h"

/* A process that began this shortly before its job did was started for it. */
#define LAUNCH_NS NS_PER_S

void job_io_take_traced(struct job *job, const struct exact_io *io, int64_t from_ns)
{
    struct run *run = job->run;
    if (io->read_bytes | io->write_bytes) {
        run->read_bytes = add_measured(run->read_bytes, (double)io->read_bytes);
        run->write_bytes = add_measured(run->write_bytes, (double)io->write_bytes);
    }
    if (!io->blocked_ns)
        return;
    run->io_wait_s = add_measured(run->io_wait_s, (double)io->blocked_ns / NS_PER_S);
    int64_t since_ns = MAX(from_ns - (int64_t)io->longest_ns, job->opened_ns);
    int64_t *earliest_ns = &job->timeline.blocked_from_ns;
    *earliest_ns = *earliest_ns ? MIN(*earliest_ns, since_ns) : since_ns;
}

void job_io_note_traced(struct job *job, bool has_bytes)
{
    struct run *run = job->run;
    run->io_wait_s = add_measured(run->io_wait_s, 0);
    if (has_bytes) {
        run->read_bytes = add_measured(run->read_bytes, 0);
        run->write_bytes = add_measured(run->write_bytes, 0);
    }
}

void job_io_take_scan(struct job *job, const struct memory_scan *scan)
{
    struct run *run = job->run;
    int64_t since_ns = job->memory.seen_from_start ? job->opened_ns - LAUNCH_NS : job->opened_ns;
    struct io_bytes gained = process_io_advance(&job->io, scan->io, scan->n_io, since_ns);
    run->read_bytes = add_measured(run->read_bytes, gained.read);
    run->write_bytes = add_measured(run->write_bytes, gained.written);
}

/* What is added is owed, since a scan that is under way may bring the same bytes. */
static void raise_total(double *total, double *owed, double given)
{
    double gain = fmax(given - fmax(*total, 0), 0);
    *total = add_measured(*total, gain);
    *owed += gain;
}

void job_io_close(struct job *job, bool traced)
{
    if (traced || !job->has_given_io)
        return;
    raise_total(&job->run->read_bytes, &job->io.owed.read, job->given_io.read);
    raise_total(&job->run->write_bytes, &job->io.owed.written, job->given_io.written);
}
