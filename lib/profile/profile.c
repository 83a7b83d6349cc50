#include "lib/profile/profile.h"

#include "lib/util/alloc.h"

#define FULL_ROWS (PROFILE_ROWS + PROFILE_ROWS / 2)

#define BUSY 0.05       /* of the time so far, for a process */
#define STRAY_WORK 0.01 /* of a lull's samples, by launchers and monitors */

double profile_total(const double cpu_s[CATEGORY_COUNT])
{
    double total_s = 0;
    for (int category = 0; category < CATEGORY_COUNT; category++)
        total_s += cpu_s[category];
    return total_s;
}

enum category profile_main_category(const double cpu_s[CATEGORY_COUNT])
{
    int most = 0;
    for (int category = 1; category < CATEGORY_COUNT; category++)
        if (cpu_s[category] > cpu_s[most])
            most = category;
    return most;
}

/* The further end of Wilson's interval, which stays honest near 0 and 1. */
double profile_margin(double share, double independent)
{
    const double z = 1.96, z2 = z * z, n = independent, p = fmin(fmax(share, 0), 1);
    double centre = (n * p + z2 / 2) / (n + z2);
    return fabs(centre - p) + z * sqrt(n * p * (1 - p) + z2 / 4) / (n + z2);
}

static int compare_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) : !b - !a;
}

static int by_subject(const void *first, const void *second)
{
    const struct profile_row *a = first, *b = second;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    int order = compare_text(a->name, b->name);
    return order ? order : compare_text(a->place, b->place);
}

static double weight(const struct profile_row *row)
{
    return profile_total(row->cpu_s) + row->credit_s;
}

static int heaviest_first(const void *a, const void *b)
{
    double x = weight(a), y = weight(b);
    return x != y ? (x < y) - (x > y) : by_subject(a, b);
}

static int longest_first(const void *first, const void *second)
{
    const struct profile_row *const *a = first, *const *b = second;
    double x = profile_total((*a)->cpu_s), y = profile_total((*b)->cpu_s);
    return x != y ? (x < y) - (x > y) : by_subject(*a, *b);
}

static void truncate_table(struct profile_table *table, size_t count)
{
    while (table->count > count) {
        struct profile_row *row = &table->rows[--table->count];
        free(row->name);
        free(row->place);
    }
}

/* As in the Space-Saving algorithm, a new row gets credit for what it may have lost. Without that,
 * a function that turns hot late in a long run would be folded away again and again. */
static void fold(struct profile_table *table)
{
    qsort(table->rows, table->count, sizeof(*table->rows), heaviest_first);
    table->floor_s = fmax(table->floor_s, weight(&table->rows[PROFILE_ROWS]));
    truncate_table(table, PROFILE_ROWS);
    qsort(table->rows, table->count, sizeof(*table->rows), by_subject);
}

/* The index of the row, or where it belongs. */
static size_t locate(const struct profile_table *table, const struct profile_row *like, bool *found)
{
    size_t low = 0, high = table->count;
    *found = false;
    while (low < high) {
        size_t middle = (low + high) / 2;
        int order = by_subject(&table->rows[middle], like);
        if (!order) {
            *found = true;
            return middle;
        }
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct profile_row *profile_table_find(const struct profile_table *table,
                                             const struct profile_row *like)
{
    bool found;
    size_t at = locate(table, like, &found);
    return found ? &table->rows[at] : NULL;
}

static struct profile_row *add_row(struct profile_table *table, const struct profile_row *row)
{
    bool found;
    size_t at = locate(table, row, &found);
    if (!found && table->count == FULL_ROWS) {
        fold(table);
        at = locate(table, row, &found);
    }
    if (!found) {
        (void)APPEND(table->rows, table->count);
        memmove(&table->rows[at + 1], &table->rows[at], (table->count - 1 - at) * sizeof(*row));
        table->rows[at] = (struct profile_row){xstrdup(row->name), xstrdup(row->place), row->rank,
                                               row->id, .credit_s = table->floor_s};
    }
    struct profile_row *sum = &table->rows[at];
    sum->pid = row->pid ? row->pid : sum->pid;
    sum->samples += row->samples;
    for (int category = 0; category < CATEGORY_COUNT; category++)
        sum->cpu_s[category] += row->cpu_s[category];
    return sum;
}

void profile_table_add(struct profile_table *table, const struct profile_row *row)
{
    add_row(table, row);
}

const struct profile_row **profile_table_sorted(const struct profile_table *table)
{
    const struct profile_row **rows = xcalloc(table->count, sizeof(struct profile_row *));
    for (size_t i = 0; i < table->count; i++)
        rows[i] = &table->rows[i];
    qsort((void *)rows, table->count, sizeof(struct profile_row *), longest_first);
    return rows;
}

struct profile *profile_new(void)
{
    return xcalloc(1, sizeof(struct profile));
}

struct profile *profile_copy(const struct profile *profile)
{
    if (!profile)
        return NULL;
    struct profile *copy = xmemdup(profile, 1, sizeof(*profile));
    for (struct profile_table *table = copy->tables; table < copy->tables + PROFILE_TABLES;
         table++) {
        table->rows = copy_array(table->rows, table->count, sizeof(*table->rows));
        for (size_t i = 0; i < table->count; i++) {
            table->rows[i].name = xstrdup(table->rows[i].name);
            table->rows[i].place = xstrdup(table->rows[i].place);
        }
    }
    return copy;
}

void profile_free(struct profile *profile)
{
    for (int i = 0; profile && i < PROFILE_TABLES; i++) {
        truncate_table(&profile->tables[i], 0);
        free(profile->tables[i].rows);
    }
    free(profile);
}

size_t profile_bytes(const struct profile *profile)
{
    enum { USUAL_NAMES = 64 };
    size_t bytes = sizeof(*profile);
    for (int i = 0; i < PROFILE_TABLES; i++)
        bytes += profile->tables[i].count * (sizeof(struct profile_row) + USUAL_NAMES);
    return bytes;
}

/* The name itself, or its beginning in `room`. Cutting keeps UTF-8 whole. */
static char *shorten(const char *name, char room[PROFILE_NAME_LIMIT + 1])
{
    if (!name || strnlen(name, PROFILE_NAME_LIMIT + 1) <= PROFILE_NAME_LIMIT)
        return name && *name ? (char *)name : NULL;
    int length = PROFILE_NAME_LIMIT - 3;
    while (length && (name[length] & 0xc0) == 0x80)
        length--;
    snprintf(room, PROFILE_NAME_LIMIT + 1, "%.*s...", length, name);
    return room;
}

/* A spinning rank also yields, polls and reads the clock, so only these show that it gets on. */
static bool is_work(const struct profile_sample *sample)
{
    return sample->category == CATEGORY_MATH || sample->category == CATEGORY_INTERPRETER ||
           (sample->category == CATEGORY_APPLICATION && sample->module);
}

double profile_lull_in_mpi_s(const struct profile_lull *lull)
{
    /* Much of a rank's spinning may count as the kernel's or the C library's. */
    bool in_mpi = lull->samples >= PROFILE_LULL_SAMPLES && lull->in_mpi >= 0.2 * lull->samples;
    return in_mpi ? fmax(lull->until_s - lull->since_s, 0) : 0;
}

static void follow_lull(struct profile *profile, const struct profile_sample *sample, double count,
                        bool busy)
{
    struct profile_lull *lull = &profile->lull;
    if (sample->time_s < lull->since_s)
        return;
    lull->samples += count;
    if (sample->category == CATEGORY_MPI) {
        lull->in_mpi += count;
        /* The launcher is in MPI's libraries too, when it clears up after the ranks. */
        if (busy || sample->rank >= 0)
            lull->until_s = fmax(lull->until_s, sample->time_s);
    } else if (is_work(sample)) {
        lull->at_work += count;
        if (!busy && lull->at_work <= STRAY_WORK * lull->samples)
            return;
        if (profile_lull_in_mpi_s(lull) > 0)
            profile->ended_lull = *lull;
        *lull = (struct profile_lull){sample->time_s, sample->time_s};
    }
}

void profile_add_sample(struct profile *profile, const struct profile_sample *sample)
{
    if (!(sample->cpu_s > 0))
        return;
    struct profile_row amounts = {.samples = MAX(sample->count, 1)}, row;
    amounts.cpu_s[sample->category] = sample->cpu_s;
    char name[PROFILE_NAME_LIMIT + 1], module[PROFILE_NAME_LIMIT + 1];

    row = amounts;
    row.place = shorten(sample->module, module);
    add_row(&profile->tables[PROFILE_LIBRARIES], &row);
    row.name = shorten(sample->function, name);
    add_row(&profile->tables[PROFILE_FUNCTIONS], &row);
    row = amounts;
    row.id = sample->tid;
    add_row(&profile->tables[PROFILE_THREADS], &row);
    row.rank = MAX(sample->rank, -1);
    row.id = sample->rank < 0 ? sample->pid : 0;
    row.pid = sample->rank < 0 ? 0 : sample->pid;
    double process_s = profile_total(add_row(&profile->tables[PROFILE_RANKS], &row)->cpu_s);

    double time_s = fmax(sample->time_s, 0);
    if (!profile->samples)
        profile->first_s = profile->lull.since_s = time_s;
    profile->first_s = fmin(profile->first_s, time_s);
    profile->last_s = fmax(profile->last_s, time_s);
    profile->samples += amounts.samples;
    profile->cpu_s[sample->category] += sample->cpu_s;
    double span_s = profile->last_s - profile->first_s;
    profile->independent =
        fmin(profile->samples, 1 + span_s * profile->samples / profile_total(profile->cpu_s));
    follow_lull(profile, sample, amounts.samples, process_s >= BUSY * span_s);
}

static void add_amounts(struct profile *sum, const struct profile *part)
{
    sum->samples += part->samples;
    for (int category = 0; category < CATEGORY_COUNT; category++)
        sum->cpu_s[category] += part->cpu_s[category];
    for (int table = PROFILE_FUNCTIONS; table <= PROFILE_LIBRARIES; table++)
        for (size_t i = 0; i < part->tables[table].count; i++)
            add_row(&sum->tables[table], &part->tables[table].rows[i]);
}

void profile_add_node(struct profile *sum, const struct profile *node, const char *host)
{
    add_amounts(sum, node);
    sum->independent = fmax(sum->independent, node->independent);
    for (size_t i = 0; i < node->tables[PROFILE_RANKS].count; i++) {
        struct profile_row row = node->tables[PROFILE_RANKS].rows[i];
        char room[PROFILE_NAME_LIMIT + 1];
        if (!row.place)
            row.place = shorten(host, room);
        /* Ranks that spin all have the same CPU time. Those that work most are the ones to keep. */
        add_row(&sum->tables[PROFILE_RANKS], &row)->credit_s =
            profile_total(row.cpu_s) - profile_waiting(row.cpu_s);
    }
}

/* The variance of a share's CPU time, but for the factor that depends on the share. */
static double spread(const struct profile *profile)
{
    return profile->independent > 0 ? pow(profile_total(profile->cpu_s), 2) / profile->independent
                                    : 0;
}

void profile_add_run(struct profile *sum, const struct profile *run)
{
    double both = spread(sum) + spread(run);
    add_amounts(sum, run);
    sum->independent = both > 0 ? pow(profile_total(sum->cpu_s), 2) / both : 0;
}
