/* The sections of a run's report, for report.c. */
#pragma once

#include "lib/text/report.h"

/* report_verdict.c: the sentence and the bars, the findings, and the #SBATCH lines. */
void print_verdict(FILE *out, const json_t *verdict);
void print_findings(FILE *out, json_t *findings);
void print_sbatch(FILE *out, const json_t *lines);

/* report_facts.c: what the job is, what it asked for and what it used. */
void print_facts(FILE *out, const json_t *run);

/* Adds a row of the text so far, if there is any, and empties the text. */
void add_fact(struct table *table, const char *label, struct buf *text);

/* The rows "CPU time" and "Energy" of a run or a snapshot. */
void add_cpu_time_and_energy(struct table *table, const json_t *totals);
