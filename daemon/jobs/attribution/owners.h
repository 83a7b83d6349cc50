/* Which jobs the BPF program's owners belong to. */
#pragma once

#include "daemon/jobs/job_table.h"

/* The first job is charged; the others run inside it and see the same figures. */
struct owner {
    uint64_t key;
    size_t count;
    struct owner_job {
        struct job *job;
        int step;         /* or -1 */
        int depth, order; /* by which they are sorted */
    } * jobs;
};

/* Lasts until the next call. */
const struct owner *owners_resolve(struct job_table *table, uint64_t key);

/* After a sample: tells the jobs of each user who ran out of room in the BPF program. */
void owners_note_refusals(struct job_table *table);

/* After jobs, their cgroups or their steps have changed. */
void owners_reset(struct job_table *table);
void owners_release(struct job_table *table);

/* Marks a job's process and its descendants as the job's, or gives them back. */
void owners_tag(struct job_table *table, struct job *job);
void owners_untag(struct job_table *table, const struct job *job);
