/* A run's JSON as a report for people. The hook shares this, so it calls nothing in libm. */
#pragma once

#include "lib/text/text_table.h"
#include "lib/util/json.h"

/* The verdict, findings, figures, steps and nodes, and last the corrected #SBATCH lines. */
void report_run(FILE *out, json_t *run);

/* Parts of that: the run's array, and the other clusters with its id, if the answer has them. */
void report_array(FILE *out, const json_t *run);
void report_other_clusters(FILE *out, const json_t *run);

/* The sums of an application's runs, and how the runs differ. */
void report_app(FILE *out, json_t *app);

/* What one of those writes, and the answer's warning if it has one. The caller frees it. */
char *report_to_text(void (*report)(FILE *out, json_t *answer), json_t *answer);

/* The measured metrics, counters and energy of a run or a snapshot, then what was not measured. */
void report_figures(FILE *out, json_t *totals);

/* For tables with a row for each step, CPU or point in time: the names in `member` of `rows` that
 * any row has measured, as the keys of a new object; and a column, or a cell, for each. */
json_t *measured_names(json_t *rows, const char *member);
void add_named_columns(struct table *table, json_t *names);
void add_unit_cells(struct table *table, json_t *names, const json_t *values, const char *unit);
void add_metric_cells(struct table *table, json_t *names, const json_t *values);

/* A run's outcome where that is no success, such as "timeout" or "exit 3"; or else its state. */
void add_state(struct buf *out, const json_t *run);
void add_state_cell(struct table *table, const json_t *run);

/* The owner's name, or else the uid. */
void add_owner_cell(struct table *table, const json_t *run);

/* Appends "a=1, b=2". */
void add_tags(struct buf *out, json_t *tags);

/* A blank line and the table, unless that has no rows. */
void print_section(FILE *out, const struct table *table);
