/* Every source of measurements on the node. For the event loop's thread. */
#pragma once

#include "collectors/arrivals.h"
#include "collectors/source.h"

struct sources {
    struct source_setup setup;
    struct source_outputs outputs;
    struct source *all; /* in the table's order; every set has the same rows */
    size_t count;
    bool *reading;             /* by row: a read that may block is under way */
    struct arrivals *arrivals; /* with the same rows */
    bool closed;
};

/* Opens all that can be opened. A source that cannot is off, with its reason. */
struct sources *sources_open(const struct source_setup *setup);

/* A source that is being read is closed when that read ends. */
void sources_close(struct sources *sources);

/* Appends the names of the columns of that kind, which last until the sources close. Returns how
 * many there are. */
size_t sources_add_columns(const struct sources *sources, enum source_column_kind kind,
                           const char ***names, size_t *count);

void sources_report(const struct sources *sources, struct source_statuses *statuses);

/* Reads all of a pace that never blocks. */
void sources_read(struct sources *sources, enum source_pace pace, int64_t now_ns);

/* These go around a call of the row's `read` on another thread. The second publishes its results,
 * or returns false if the sources were closed meanwhile, and must not be used again. */
void sources_begin_read(struct sources *sources, size_t row);
bool sources_end_read(struct sources *sources, size_t row);
