/* A writer on a scratch database, and a node of known rates that feeds it. */
#pragma once

#include "lib/util/alloc.h"
#include "store/db.h"
#include "store/writer.h"
#include "tests/unit/check.h"

#define START_S INT64_C(1798880400) /* 2027-01-02T09:00:00Z */
#define DAY_NS (86400 * NS_PER_S)
#define PATIENCE_NS (30 * NS_PER_S)

enum { CYCLES = COLUMN_EVENTS, WIDTH };

struct node {
    char folder[32], path[64];
    struct retention retention;
    struct writer *writer;
    int64_t time_us, span_us;
    int cpus;
    int64_t run;          /* has every CPU; its id is "job" and its key */
    int64_t inner;        /* unless 0, has the last CPU too, within `run` */
    bool idle;            /* the run is charged nothing */
    int64_t items[WIDTH]; /* of each CPU, each tick: at first 1,000 ns and 2,000 cycles */
    uint64_t noise;       /* unless 0, the seed for random cycles */
    const char *event;    /* the name of CYCLES */
};

int node_setup(void **state);
int node_teardown(void **state);
#define NODE_TEST(test) cmocka_unit_test_setup_teardown(test, node_setup, node_teardown)

void node_open(struct node *node);
void node_close(struct node *node);
void node_flush(struct node *node);

/* Queues one tick; flushes every tenth and the last. */
void node_tick(struct node *node);
void node_run_for(struct node *node, int ticks);

struct run *node_new_run(int64_t key, enum run_state state);

/* The rows as "a|b;c|d", or "error: " and the reason. Valid until the next call. */
const char *node_query(const struct node *node, const char *sql);
#define assert_rows(node, sql, rows) assert_string_equal(node_query(node, sql), rows)

/* Polls until the condition holds. */
#define assert_soon(condition)                                                                     \
    for (int tries_ = 0; !(condition); usleep(5000))                                               \
    assert_in_range(++tries_, 0, 6000)
#define assert_rows_soon(node, sql, rows) assert_soon(streq(node_query(node, sql), rows))

struct writer_status node_status(const struct node *node);
