/* Totals for people, each with whatever makes it only a part. The hook shares this. */
#pragma once

#include "lib/text/figures.h"
#include "lib/text/text_table.h"
#include "lib/util/json.h"

/* A total of a run, a snapshot or a row of waste; `key` is its name in their member "covered". A
 * part is followed by how much it covers: "12 kJ (37.5% of the time, 3 of 4 nodes)". */
void add_total_cell(struct table *table, struct shown figure, const json_t *totals,
                    const char *key);
void add_total(struct buf *out, struct shown figure, const json_t *totals, const char *key);

/* Only what stands between those brackets; nothing for a whole total. */
void add_lacks(struct buf *out, const json_t *totals, const char *key);

/* Likewise the member "cpu_s", an energy that is the member `key`, and one that is not. */
void add_cpu_time_cell(struct table *table, const json_t *totals);
void add_energy_cell(struct table *table, const json_t *totals, const char *key);
void add_joules_cell(struct table *table, double joules, const json_t *totals, const char *key);

/* Appends `before` and "3 of 4 nodes" for a run that lacks some, and says whether it does. */
bool add_covered_nodes(struct buf *out, const json_t *run, const char *before);

/* The sums to show for an application: its own, or where it has only nested or lost runs, theirs.
 * The second names the member that holds those, or gives NULL. */
const json_t *app_sums(const json_t *app);
const char *app_sums_member(const json_t *app);

/* A sentence that says so, or NULL. */
const char *app_sums_note(const json_t *app);

/* Appends an application's runs: "120", "118 + 2 lost", "3 nested". */
void add_run_count(struct buf *out, const json_t *app);

/* Says which limits made the totals short, if any did. */
void print_limits(FILE *out, const json_t *run);
