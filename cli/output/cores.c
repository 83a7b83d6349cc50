#include "cli/output/cores.h"

#include "lib/text/answer.h"
#include "lib/text/text_table.h"
#include "lib/util/alloc.h"
#include "lib/util/topology.h"

#define BAR_WIDTH 10
#define LABEL_WIDTH 19 /* of "NUMA 10  core 100  " */

static double load_of(const json_t *cpu)
{
    return nested_figure(cpu, "metrics", "cpu_utilization");
}

void cores_print_table(FILE *out, json_t *cpus)
{
    AUTO_TABLE struct table table = {0};
    table_columns(&table, ">CPU\t>CORE\t>NUMA\t>BUSY\t\t>IPC\t>GHZ\t>POWER\tJOBS");
    size_t i, j;
    json_t *cpu, *job;
    json_array_foreach (cpus, i, cpu) {
        double load = load_of(cpu);
        int filled = load > 0 ? (int)(MIN(load, 1) * BAR_WIDTH + 0.5) : 0;
        table_cell(&table, show_member(cpu, "cpu").text);
        table_cell(&table, show_member(cpu, "core").text);
        table_cell(&table, show_member(cpu, "numa").text);
        table_cell(&table, show_percent(load).text);
        table_cellf(&table, "[%-*.*s]", BAR_WIDTH, filled, "##########");
        table_cell(&table, show_fixed(nested_figure(cpu, "metrics", "ipc"), 2).text);
        table_cell(&table, show_fixed(nested_figure(cpu, "metrics", "frequency_ghz"), 2).text);
        table_cell(&table, show_unit(json_get_figure(cpu, "power_w"), "W").text);
        AUTO_BUF struct buf jobs = {0};
        json_array_foreach (json_object_get(cpu, "jobs"), j, job)
            if (json_is_string(job))
                buf_printf(&jobs, "%s%s", j ? ", " : "", json_string_value(job));
        table_cell(&table, buf_text(&jobs));
    }
    table_print(&table, out);
}

struct cell {
    struct cpu_place place;
    double load;
};

static int compare_cells(const void *left, const void *right)
{
    const struct cpu_place *a = left, *b = right;
    return a->numa != b->numa   ? a->numa - b->numa
           : a->core != b->core ? a->core - b->core
                                : a->cpu - b->cpu;
}

static void print_cell(FILE *out, double load, bool colour)
{
    /* From dark blue to yellow, getting lighter all the way, so it reads without the hues too. */
    static const int shades[] = {236, 17, 18, 25, 31, 37, 36, 71, 113, 149, 226};
    if (!(load >= 0)) {
        fputc('?', out);
        return;
    }
    int tenths = (int)(MIN(load, 1) * 10 + 0.5);
    char mark = ".123456789#"[tenths];
    if (colour)
        fprintf(out, "\033[38;5;%d;48;5;%dm%c\033[m", tenths < 5 ? 252 : 16, shades[tenths], mark);
    else
        fputc(mark, out);
}

static int core_size(const struct cell *cell, const struct cell *end)
{
    int size = 1;
    while (cell + size < end && cell[size].place.core == cell->place.core)
        size++;
    return size;
}

static int place_number(const json_t *cpu, const char *key)
{
    return (int)json_integer_value(json_object_get(cpu, key));
}

void cores_print_map(FILE *out, json_t *cpus, int columns, bool colour)
{
    size_t count = json_array_size(cpus), i;
    AUTO_FREE struct cell *cells = xcalloc(count, sizeof(*cells));
    json_t *cpu;
    json_array_foreach (cpus, i, cpu)
        cells[i] = (struct cell){{.cpu = place_number(cpu, "cpu"),
                                  .core = place_number(cpu, "core"),
                                  .numa = place_number(cpu, "numa")},
                                 load_of(cpu)};
    qsort(cells, count, sizeof(*cells), compare_cells);

    fputs("One mark for each CPU, by core:  . idle   1-9 tenths busy   # fully busy", out);
    int column = 0;
    for (const struct cell *cell = cells, *end = cells + count; cell < end;) {
        int size = core_size(cell, end);
        bool new_node = cell == cells || cell->place.numa != cell[-1].place.numa;
        if (new_node || column + 1 + size > columns) {
            AUTO_FREE char *node = xasprintf("NUMA %d", cell->place.numa);
            fprintf(out, "\n%-7s  core %3d  ", new_node ? node : "", cell->place.core);
            column = LABEL_WIDTH;
        } else if (size > 1 || cell->place.core % 8 == 0) {
            fputc(' ', out);
            column++;
        }
        for (; size > 0; size--, column++)
            print_cell(out, cell++->load, colour);
    }
    fputc('\n', out);
}
