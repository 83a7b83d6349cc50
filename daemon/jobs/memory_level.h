/* How much memory a job holds from moment to moment. The BPF program tells every change of its
 * processes' own pages. Scans see all the rest, but only now and then, so what they find beyond
 * those pages is carried forward as an offset. Figures are in bytes. A zeroed one is empty. */
#pragma once

#include "collectors/bpf/abi.h"
#include "lib/util/base.h"

struct memory_level {
    bool known;
    struct owner_level *owners; /* those of the BPF program that hold any */
    size_t n_owners;
    bool changed;  /* some of them have, in this sample */
    double traced; /* their sum, as of the last sample */
    double offset;

    double low, high;   /* the range of `traced` since the last scan was begun */
    int64_t scanned_ns; /* of a scan that waits for the sample that covers it; or 0 */
    double least, most; /* between which that scan found the level to be */
};

void memory_level_release(struct memory_level *level);

/* What one CPU saw of one of the job's owners in this sample. */
void memory_level_add(struct memory_level *level, uint64_t owner, const struct exact_pages *pages);

/* For when the BPF program starts afresh. */
void memory_level_forget_owners(struct memory_level *level);

void memory_level_begin_scan(struct memory_level *level);

/* `least` is NAN where the scan gives only an upper bound. */
void memory_level_take_scan(struct memory_level *level, int64_t time_ns, double least, double most);

/* Ends the sample of that time, and returns the most that the job held in it; NAN if unknown. */
double memory_level_end_sample(struct memory_level *level, int64_t now_ns);

/* As of the last sample; NAN if unknown. */
double memory_level_now(const struct memory_level *level);
