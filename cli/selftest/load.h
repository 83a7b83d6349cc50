/* A known load, run in a child process as a job of the daemon. */
#pragma once

#include "cli/selftest/node.h"

#define SELF_TEST_APP "coretally-self-test"

enum load_kind {
    LOAD_IDLE,
    LOAD_LOOP,   /* a counted loop on each of its CPUs */
    LOAD_READS,  /* scattered reads of a buffer that was filled before the job */
    LOAD_MEMORY, /* fills a buffer, and holds it */
};

/* What the child did between the job's start and its end, by its own count and the kernel's. */
struct load_truth {
    double cpu_s, page_faults;
    double work[CPU_LIMIT]; /* turns of the loop or reads, by CPU */
    struct error refusal;   /* why the daemon did not start the job */
};

/* The meters' files just before a request and just after its answer, so around the daemon's read.
 */
struct bracket {
    struct meter_reading before, after;
};

struct load {
    const char *name;
    enum load_kind kind;
    double seconds;
    struct cpus cpus;
    size_t bytes;
    bool holds_node; /* the job is given every CPU */

    /* Once it has run, `run` is set; otherwise `not_run` says why not. */
    struct error not_run;
    json_t *run, *per_cpu; /* the daemon's answers */
    struct load_truth *truth;
    double others_s, node_others_s; /* others' CPU time meanwhile: on its CPUs, and on all */
    struct bracket start, end;

    char id[64];
    bool started;
    pid_t pid;
    int channel;
};

/* Runs the loads at the same time. Fails if the daemon does, or with -EINTR after a signal; a load
 * that cannot be made is no failure. Leaves neither a process nor an open job. */
int loads_run(struct tested_node *node, struct load *loads, size_t count, struct error *error);
void load_release(struct load *load);

/* From here on, a signal that would end this process stops the loads instead. */
void loads_catch_signals(void);

/* Dies of the signal that was caught, if any. */
void loads_echo_signal(void);
