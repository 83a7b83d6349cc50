/* The description of a run's scalar members, so that code which copies, stores, merges or prints
 * them is written once. The rows are in run_fields.def. */
#pragma once

#include "lib/runs/run.h"

enum field_type { FIELD_TEXT, FIELD_INTEGER, FIELD_TIME, FIELD_FIGURE, FIELD_CHOICE };

/* A name ends in its unit: _s, _bytes, _j or _w. */
enum field_unit {
    UNIT_NONE,
    UNIT_SECONDS,
    UNIT_BYTES, /* shown as a whole number */
    UNIT_JOULES,
    UNIT_WATTS,
    UNIT_RATIO,
    UNIT_TAGS, /* text that is a JSON object of strings, with sorted keys; shown as the object */
};

/* What a job on several nodes has, given each node's value. */
enum merge_rule {
    /* For any type. */
    MERGE_NONE,    /* nothing: it describes one node, or the store works it out */
    MERGE_FIRST,   /* the first that is known */
    MERGE_BUSIEST, /* that of the node with most CPU time, if it is known there */
    /* For text. */
    MERGE_SAME,    /* the value on which all nodes agree */
    MERGE_CLAUSES, /* each different one, joined by "; " */
    /* For numbers. */
    MERGE_MIN,         /* of those that are known */
    MERGE_MAX,         /* of those that are known */
    MERGE_SUM,         /* a node that ran nothing adds 0; unknown if another lacks it */
    MERGE_MEAN,        /* over nodes, likewise */
    MERGE_THREAD_MEAN, /* over busy threads, where they were counted, or else over nodes */
    MERGE_GPU_MEAN,    /* over GPUs */
    MERGE_COVERED,     /* the time that the sum of the amount `of` covers, at the job's mean rate */
    MERGE_METHOD,      /* the last choice that a node needed; none if a node has none */
    /* For one member each. */
    MERGE_STATE,      /* running while any node is, and otherwise the worst */
    MERGE_OUTCOME,    /* the worst; completed only once every node has finished */
    MERGE_FAMILY,     /* that of the nodes which know theirs, or mixed */
    MERGE_FAILURE,    /* the first exit code other than 0 */
    MERGE_END,        /* the latest, once no node is running */
    MERGE_RANKS,      /* as the launcher said, or else the sum of the nodes' processes */
    MERGE_NODES,      /* as the scheduler said, and at least those merged */
    MERGE_NODE_COUNT, /* how many were merged */
    MERGE_IMBALANCE,  /* the most work of a node, over the mean */
    MERGE_IDLE_NODES, /* how many did no work */
    MERGE_NODE_PEAK,  /* the highest peak memory of a node */
    MERGE_STALL,      /* the time that the stalls of all nodes have in common */
    MERGE_AWAITED,    /* the ranks of the nodes whose least_mpi_share is about the lowest */
};

#define RUN_NAME_LIMIT 4096 /* bytes of an id, a name or any other short text that is read */
#define LONG_TEXT_LIMIT 65536

struct run_field {
    const char *name; /* the member's */
    enum field_type type;
    enum field_unit unit;
    enum merge_rule merge;
    size_t offset;
    const char *domain; /* for an item of an array by domain: its key in JSON, and its label */

    /* The options of a row. */
    const char *const *choices;
    int64_t least, most; /* what is read: 0 to INT32_MAX, or text of RUN_NAME_LIMIT bytes */
    const char *of;      /* the member that MERGE_COVERED needs */
    double (*compute)(const struct run *run); /* gives a figure that follows from others */
    const char *json;          /* in JSON and CSV, where that is not the member's name */
    const char *column;        /* in the table `runs`, likewise */
    const char *metric, *help; /* in /metrics, after "coretally_" */
    bool gpu;                  /* it is 0 on a node where the job used no GPU */
    bool sampled;              /* it is 0 on a node where the job ran too little for a sample */
    bool allotted;             /* it need not be 0 on a node where the job ran nothing */
    bool hidden;               /* stored, but never shown or imported */
    bool per_node;             /* shown for each node of a merged run too */
    bool indexed;              /* an index of `runs` holds it */
    bool from_store;           /* the store assigns it, so a run in memory may lack it */
};
extern const struct run_field run_fields[]; /* ends with a NULL name */

/* The member that `field` describes, as an lvalue of `type`. */
#define RUN_FIELD(run, field, type) (*(type *)(void *)((char *)(run) + (field)->offset))

/* NULL for a hidden one. */
static inline const char *field_json_name(const struct run_field *field)
{
    return field->hidden ? NULL : field->json ? field->json : field->name;
}

static inline const char *field_column(const struct run_field *field)
{
    return field->column ? field->column : field->name;
}

/* Any member but text as a number, with NAN for unknown: a time in microseconds, a choice as its
 * index. */
double field_get(const struct run *run, const struct run_field *field);
void field_set(struct run *run, const struct run_field *field, double value);

bool field_is_known(const struct run *run, const struct run_field *field);

/* Frees the text that `to` held. */
void field_copy(struct run *to, const struct run *from, const struct run_field *field);
