/* The rows of /v1/waste: what runs were given and did not use, summed by application and user. */
#pragma once

#include "lib/runs/run.h"
#include "lib/util/json.h"

/* The order is part of the database's format. */
enum waste_figure {
    WASTE_RUNTIME_S,
    WASTE_MEASURED_S, /* the time that the CPU time covers */
    WASTE_METERED_S,  /* and the energy */
    WASTE_GIVEN_CORE_S,
    WASTE_CORE_S,
    WASTE_ENERGY_J,
    WASTE_GIVEN_GPU_S,
    WASTE_GPU_S,
    WASTE_GPU_J,
    WASTE_GPU_METERED_S, /* the time that this covers, summed over GPUs */
    WASTE_FIGURE_COUNT,
};

/* What one run adds. */
struct waste_figures {
    double of[WASTE_FIGURE_COUNT];
    bool lacks_nodes, over_limits;
};

/* Lost and claimed runs do not, nor do those whose figures another job has too. */
bool waste_counts(const struct run *run);
struct waste_figures waste_figures_of(const struct run *run);

/* The stored form: little-endian doubles, with a byte of flags before those of GPUs, which a run
 * without GPUs leaves out. Encoding gives the length; decoding refuses one that it cannot be. */
#define WASTE_ENCODED_BYTES (WASTE_FIGURE_COUNT * sizeof(double) + 1)
size_t waste_figures_encode(const struct waste_figures *figures, unsigned char *data);
bool waste_figures_decode(const unsigned char *data, size_t size, struct waste_figures *figures);

struct waste_tally;
struct waste_tally *waste_tally_new(void);
void waste_tally_free(struct waste_tally *tally);
DEFINE_AUTO(struct waste_tally *, waste_tally_free)

/* `app` is "" and `uid` -1 where the run has none. */
void waste_tally_add(struct waste_tally *tally, const char *app, int64_t uid,
                     const struct waste_figures *figures);

/* The `limit` rows with the most of `by`, which is WASTE_CORE_S, WASTE_GPU_S or WASTE_ENERGY_J. A
 * user's row has a `uid`, and null for `user`. */
json_t *waste_rank_apps(const struct waste_tally *tally, enum waste_figure by, size_t limit);
json_t *waste_rank_users(const struct waste_tally *tally, enum waste_figure by, size_t limit);
