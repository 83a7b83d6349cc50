/* Where CPU time went: by function, library, category, rank and thread. It is that of one node's
 * run, or a sum. Its memory is bounded: a full table folds its lightest rows away, and what they
 * held then counts in the categories alone. No row that holds more than 1/PROFILE_ROWS of the time
 * is ever folded away. A profile belongs to one thread at a time. */
#pragma once

#include "lib/profile/categories.h"

#define PROFILE_ROWS 512       /* that a table keeps when it folds, at half as many again */
#define PROFILE_NAME_LIMIT 200 /* bytes; a longer name is cut, and ends in "..." */
#define PROFILE_KERNEL "[kernel]"

/* Fewer samples than this support no finding, and views say so. */
#define PROFILE_ENOUGH_SAMPLES 100

#define PROFILE_LULL_SAMPLES 50

/* One sample, or several that fell in the same place at about the same time. */
struct profile_sample {
    unsigned count; /* 0 is taken as 1 */
    double cpu_s;   /* that they stand for together */
    double time_s;  /* since the run's start; they need not come in order */

    const char *function;   /* NULL where the address lies in no symbol */
    const char *module;     /* a file's base name, or PROFILE_KERNEL; NULL where it is not known */
    enum category category; /* CATEGORY_KERNEL, or else from categories_match() */

    int rank; /* in MPI_COMM_WORLD, or -1: the process then has a row of its own */
    int pid, tid;
};

struct profile_row {
    /* What it is about. The members that its table does not use are NULL or 0. */
    char *name;  /* a function's */
    char *place; /* a function's or a library's module; a rank's host, once nodes are merged */
    int rank;    /* -1 for a process without one */
    int id;      /* the pid of such a process, or a thread's tid */

    int pid; /* the process that last had the rank; or 0 */
    double samples;
    double cpu_s[CATEGORY_COUNT];
    double credit_s; /* the most that it can have lost to folding before it was added */
};

struct profile_table {
    struct profile_row *rows; /* by rank, id, name and place */
    size_t count;
    double floor_s; /* the weight of the heaviest row that was folded away */
};

enum { PROFILE_FUNCTIONS, PROFILE_LIBRARIES, PROFILE_RANKS, PROFILE_THREADS, PROFILE_TABLES };

struct profile {
    double samples;
    /* How many of them count as independent: CPUs are sampled together, and ranks move in step. */
    double independent;
    double cpu_s[CATEGORY_COUNT];
    struct profile_table tables[PROFILE_TABLES];

    /* The rest is of one node's run alone. */
    double first_s, last_s; /* the times of its samples */
    /* The samples since a busy process was last seen at work, and the last of them in MPI. */
    struct profile_lull {
        double since_s, until_s, samples, in_mpi, at_work;
    } lull, ended_lull; /* the second is the latest one in MPI that work put an end to */
};

struct profile *profile_new(void);
struct profile *profile_copy(const struct profile *profile); /* NULL for NULL */
void profile_free(struct profile *profile);
DEFINE_AUTO(struct profile *, profile_free)
#define AUTO_PROFILE AUTO(profile_free)

/* About the memory that it takes. */
size_t profile_bytes(const struct profile *profile);

/* Copies the names. The daemon calls run_add_profile_sample() in run_profile.h instead. */
void profile_add_sample(struct profile *profile, const struct profile_sample *sample);

/* Adds the same job's profile on another node. Its ranks get that `host`, unless they have one. */
void profile_add_node(struct profile *sum, const struct profile *node, const char *host);

/* Adds another run, or a sum of runs, without ranks and threads. */
void profile_add_run(struct profile *sum, const struct profile *run);

/* Adds a row's amounts to the row that is about the same, which is made if need be. The profile's
 * own totals stay as they are. */
void profile_table_add(struct profile_table *table, const struct profile_row *row);

/* The row that is about the same as `like`, or NULL. */
const struct profile_row *profile_table_find(const struct profile_table *table,
                                             const struct profile_row *like);

/* Pointers to the rows, with the most CPU time first. The caller frees the array. */
const struct profile_row **profile_table_sorted(const struct profile_table *table);

/* The sum over categories. */
double profile_total(const double cpu_s[CATEGORY_COUNT]);

/* The part in MPI and in threading runtimes, where a CPU mostly spins. */
static inline double profile_waiting(const double cpu_s[CATEGORY_COUNT])
{
    return cpu_s[CATEGORY_MPI] + cpu_s[CATEGORY_THREADING];
}

/* How long the job stayed in MPI during a lull; 0 if it was elsewhere, or the samples are too few.
 */
double profile_lull_in_mpi_s(const struct profile_lull *lull);

/* The category with the most time. */
enum category profile_main_category(const double cpu_s[CATEGORY_COUNT]);

/* How far a share that rests on so many independent samples may be off, 19 times in 20. */
double profile_margin(double share, double independent);
