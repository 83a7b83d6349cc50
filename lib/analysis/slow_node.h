/* Compares what one node made of some work with what other nodes made of the same. The work is one
 * job's, on each of its nodes, or that of like jobs on one node each. */
#pragma once

#include "lib/runs/run.h"
#include "lib/util/buf.h"
#include "lib/util/json.h"

/* A node is compared with up to this many runs on either side of its own, in order of their start.
 */
#define PEERS_EACH_SIDE 16

/* These numbers are part of the database's format. */
enum node_work_flag {
    WORK_MODEL_KNOWN = 1, /* `hardware` has the CPU's model, and so tells generations apart */
    WORK_SHARED = 2,      /* other jobs may have taken its turbo and memory bandwidth */
    WORK_RAN_SCRIPT = 4,  /* the batch script was work that the other nodes did not have */
};

/* One node's run. */
struct node_work {
    int64_t key, start_us;
    int64_t host, hardware; /* hashes */
    int64_t flags;
    double runtime_s, cpu_s, instructions, cycles, package_w, node_w;
};

/* False for a run that says nothing of its node: one that is not the scheduler's, is brief or has
 * not finished, or that a quota or another's tasks held back. */
bool node_work_of(const struct run *run, struct node_work *work);

/* A number from 0 up that like jobs on one node have in common; -1 for a run that has no like. */
int64_t node_work_kind(const struct run *run);

/* Causes go before what follows from them. */
enum symptom {
    SYMPTOM_CLOCK,
    SYMPTOM_TIME,
    SYMPTOM_PACKAGE_POWER,
    SYMPTOM_NODE_POWER,
    SYMPTOM_COUNT
};

struct slow_node {
    char host[256]; /* the caller of node_compare() fills it in */
    enum symptom symptom;
    double value, peer_value; /* the latter is the median */
    int peers;                /* nodes */
    bool one_job;
    bool conclusive; /* else it takes more runs of that node to tell */
};

enum node_comparison { NODE_NOT_COMPARED, NODE_LIKE_PEERS, NODE_SLOW };

/* Compares works[index] with those near it. Sets *slow with NODE_SLOW. */
enum node_comparison node_compare(const struct node_work *works, size_t count, size_t index,
                                  bool one_job, struct slow_node *slow);

/* Those that a run's finding names. */
struct slow_nodes {
    struct slow_node items[8];
    size_t count;
};

/* Does nothing once the list is full. */
void slow_nodes_add(struct slow_nodes *list, const struct slow_node *slow, const char *host);

/* Adds those of one job's nodes that this job alone shows to be slow. */
void slow_nodes_of_job(const struct run_list *nodes, struct slow_nodes *list);

/* "n07 ran at 1.9 GHz, where 7 other nodes of the job ran at 2.6 GHz." */
void slow_node_describe(const struct slow_node *slow, struct buf *out);

/* Adds host, symptom, peers, and the symptom's figure and that of the peers. */
void slow_node_add_json(const struct slow_node *slow, json_t *object);
