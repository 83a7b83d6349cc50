#include "store/samples/where.h"

#include "lib/util/alloc.h"
#include "lib/util/timefmt.h"

#define US_PER_MS 1000
#define OUR_TIME "0000-00-00T00:00:00.000Z"

/* A plan is text: for each argument, a digit for its column and one of these. */
static char relation(int constraint)
{
    switch (constraint) {
    case SQLITE_INDEX_CONSTRAINT_EQ:
        return '=';
    case SQLITE_INDEX_CONSTRAINT_LT:
        return '<';
    case SQLITE_INDEX_CONSTRAINT_LE:
        return '[';
    case SQLITE_INDEX_CONSTRAINT_GT:
        return '>';
    case SQLITE_INDEX_CONSTRAINT_GE:
        return ']';
    default:
        return 0;
    }
}

int where_plan(UNUSED sqlite3_vtab *table, sqlite3_index_info *plan)
{
    AUTO_BUF struct buf text = {0};
    double rows = 1e8;
    for (int i = 0; i < plan->nConstraint; i++) {
        int column = plan->aConstraint[i].iColumn;
        char how = relation(plan->aConstraint[i].op);
        bool is_text = column == AT_JOB_ID || column == AT_EVENT;
        if (!plan->aConstraint[i].usable || !how || column < 0 || column == AT_VALUE ||
            column == AT_SPAN_S ||
            (is_text && (how != '=' || sqlite3_stricmp(sqlite3_vtab_collation(plan, i), "BINARY"))))
            continue;
        buf_printf(&text, "%d%c", column, how);
        plan->aConstraintUsage[i].argvIndex = (int)text.length / 2;
        plan->aConstraintUsage[i].omit = column == AT_TIME || column == AT_TIME_US;
        rows /= how != '=' ? 4 : column == AT_EVENT ? 8 : 64;
    }
    plan->idxStr = sqlite3_mprintf("%s", buf_text(&text));
    plan->needToFreeIdxStr = true;
    plan->estimatedRows = (sqlite3_int64)rows + 1;
    plan->estimatedCost = rows + 1e4;
    return plan->idxStr ? SQLITE_OK : SQLITE_NOMEM;
}

/* Refuses durations such as 2h, which come out negative with -1 as the present. Four digits are a
 * year, not seconds. */
static bool parse_instant(const char *text, int64_t *time_us)
{
    char new_year[] = "YYYY-01-01";
    if (text && strlen(text) == 4 && strspn(text, "0123456789") == 4 && strcmp(text, "1970") >= 0)
        text = memcpy(new_year, text, 4);
    return text && time_parse(text, -1, time_us, NULL) == 0 && *time_us >= 0;
}

/* Narrows a range by a value that lies between `below` and `above`, which are equal where it is
 * whole. */
static void narrow(char how, int64_t below, int64_t above, int64_t *first, int64_t *last)
{
    if (how != '<' && how != '[')
        *first = MAX(*first, how == '>' ? below + 1 : above);
    if (how != '>' && how != ']')
        *last = MIN(*last, how == '<' ? above - 1 : below);
}

static void narrow_by_number(char how, sqlite3_value *value, int64_t *first, int64_t *last)
{
    /* In SQL any text is greater than any number. */
    int type = sqlite3_value_numeric_type(value);
    bool number = type == SQLITE_INTEGER || type == SQLITE_FLOAT;
    double bound = number ? fmax(-0x1p62, fmin(sqlite3_value_double(value), 0x1p62)) : 0x1p62;
    narrow(how, (int64_t)floor(bound), (int64_t)ceil(bound), first, last);
}

int where_read(struct where *where, const char *plan, int count, sqlite3_value **values,
               struct error *error)
{
    where_release(where);
    /* Nested runs have negative keys. The range of keys starts at 0 to leave them out, so that the
     * rows add up. */
    *where = (struct where){INT64_MIN, INT64_MAX, TRACK_NODE, INT64_MAX, 0, INT64_MAX};
    /* `time` shows whole milliseconds, and is compared as it shows. */
    int64_t first_ms = -(INT64_MAX / US_PER_MS), last_ms = INT64_MAX / US_PER_MS - 1, time_us;
    for (int i = 0; i < count; i++, plan += 2) {
        int column = plan[0] - '0';
        if (sqlite3_value_type(values[i]) == SQLITE_NULL) {
            where->from_us = INT64_MAX; /* nothing compares with NULL */
        } else if (column == AT_CPU) {
            narrow_by_number(plan[1], values[i], &where->first_cpu, &where->last_cpu);
        } else if (column == AT_RUN) {
            narrow_by_number(plan[1], values[i], &where->first_run, &where->last_run);
        } else if (column == AT_TIME_US) {
            narrow_by_number(plan[1], values[i], &where->from_us, &where->until_us);
        } else if (column != AT_TIME) {
            replace_string(column == AT_EVENT ? &where->event : &where->job_id,
                           (const char *)sqlite3_value_text(values[i]));
        } else if (parse_instant((const char *)sqlite3_value_text(values[i]), &time_us)) {
            narrow(plan[1], time_us / US_PER_MS, howmany(time_us, US_PER_MS), &first_ms, &last_ms);
        } else {
            return FAIL(error, EINVAL,
                        "\"%.80s\" is not a time such as '2027-01-02T09:00:00Z', "
                        "'2027-01-02 09:00' or datetime('now', '-2 hours')",
                        sqlite3_value_text(values[i]));
        }
    }
    where->from_us = MAX(where->from_us, first_ms * US_PER_MS);
    where->until_us = MIN(where->until_us, last_ms * US_PER_MS + US_PER_MS - 1);
    return 0;
}

static int shard_near(int64_t cpu)
{
    return shard_of((int)MAX(MIN(cpu, TRACK_CPU_LIMIT - 1), 0));
}

struct scan_filter where_blocks(const struct where *where)
{
    return (struct scan_filter){
        .from_us = where->from_us,
        .until_us = where->until_us,
        .first_shard = shard_near(where->first_cpu),
        .last_shard = shard_near(where->last_cpu),
        .job_id = where->job_id,
        .with_cohorts = true,
    };
}

bool where_wants_run(const struct where *where, const struct block *block)
{
    const struct block_series *series = &block->series;
    return series->run >= where->first_run && series->run <= where->last_run &&
           (!where->job_id || streq(where->job_id, series->job_id));
}

bool where_wants_series(const struct where *where, const struct block *block)
{
    const struct block_series *series = &block->series;
    bool placed = track_cohort(series->cpu) < 0
                      ? series->cpu >= where->first_cpu && series->cpu <= where->last_cpu
                      : track_is_member(series->cpu);
    return placed && (!where->event || streq(where->event, block->columns[series->column])) &&
           where_wants_run(where, block);
}

void where_release(struct where *where)
{
    free(TAKE(where->job_id));
    free(TAKE(where->event));
}

static bool is_our_spelling(const char *text, int size)
{
    return size == sizeof(OUR_TIME) - 1 && text[10] == 'T' && text[size - 1] == 'Z';
}

/* Text that is not a time sorts after every time. */
static int64_t instant(const char *text, int size)
{
    char copy[64];
    int64_t time_us;
    snprintf(copy, sizeof(copy), "%.*s", size, text);
    return parse_instant(copy, &time_us) ? time_us : INT64_MAX;
}

int where_compare_times(UNUSED void *unused, int size_a, const void *a, int size_b, const void *b)
{
    if (!is_our_spelling(a, size_a) || !is_our_spelling(b, size_b)) {
        int64_t a_us = instant(a, size_a), b_us = instant(b, size_b);
        if (a_us != INT64_MAX || b_us != INT64_MAX)
            return (a_us > b_us) - (a_us < b_us);
    }
    int order = memcmp(a, b, (size_t)MIN(size_a, size_b));
    return order ? order : size_a - size_b;
}
