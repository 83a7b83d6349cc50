/* The node's energy meters, and what the sources that find them have in common. All the meters of
 * one domain come from one source. */
#pragma once

#include "collectors/meters/meter.h"
#include "lib/util/topology.h"

/* In the order of their columns. The array does not change once the sources are open. */
struct meters {
    struct meter *all;
    size_t count;
    /* By domain: what its meters leave out, as a clause; NULL if they are a whole set. */
    char *incomplete[DOMAIN_COUNT];
};

#define METERS_FOREACH(each, set)                                                                  \
    for (struct meter * (each) = (set)->all; (each) != (set)->all + (set)->count; (each)++)

struct meters *meters_new(void);
void meters_free(struct meters *meters);

/* The rest is for sources. */

/* Whether no other source has a whole set of working meters of that domain. */
bool meters_lack(const struct source *source, int domain);

/* Whether any source has a meter of it. */
bool meters_have(const struct source *source, int domain);

/* Takes `fd`, and adds the meter's column. The name is the domain's, with `index` unless that is
 * -1. */
struct meter *meters_add(struct source *source, const struct meter_access *access, int domain,
                         int index, int fd, double joules_per_unit);

/* The same for a file that starts with a decimal number, which it opens. */
int meters_add_file(struct source *source, int domain, int index, const char *path,
                    double joules_per_unit);

/* Only while the sources open. Later meters move up. */
void meters_remove(struct meters *meters, struct meter *meter);

/* Ends a source's `open`, by checking the meters that it added. Where an earlier source has the
 * same domain, the new meters take its place if they are a whole set and all work, and are removed
 * otherwise. `gpus` is how many the source knows of; each needs a meter. */
void meters_commit(struct source *source, int gpus);

/* AMD and Hygon have one counter for each package, whichever die is asked. */
bool meters_on_amd(const struct source *source);

/* Parts of a driver. The read is of the source's energy counters, but for those of cores. The
 * report has a row for the source, and one for each of its domains that has a fault. That
 * row has no remedy if its meters work, and are only left unused. */
void meters_read_counters(struct source *source, int64_t now_ns);
void meters_close(struct source *source);
void meters_report(const struct source *source, struct source_statuses *statuses);

/* The driver of a source of energy counters, which differ only in how they are found. */
#define ENERGY_COUNTER_DRIVER(name, open)                                                          \
    {                                                                                              \
        name, open, meters_read_counters, meters_close, PACE_ENERGY, .report = meters_report       \
    }
