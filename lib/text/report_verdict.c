#include <ctype.h>

#include "lib/text/answer.h"
#include "lib/text/lines.h"
#include "lib/text/report_parts.h"
#include "lib/util/alloc.h"

#define BAR_WIDTH 20

static void add_bar(struct table *table, double share)
{
    char bar[BAR_WIDTH + 1] = {0};
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = share * BAR_WIDTH >= i + 0.5 ? '#' : '.';
    table_cellf(table, "[%s]", bar);
    table_cellf(table, "%.0f%%", 100 * share);
}

void print_verdict(FILE *out, const json_t *verdict)
{
    if (!json_get_text(verdict, "summary"))
        return;
    print_wrapped(out, "", json_get_text(verdict, "summary"));
    AUTO_TABLE struct table table = {.indent = "  "};
    table_columns(&table, "\t\t>\t");
    size_t i;
    json_t *use;
    json_array_foreach (json_object_get(verdict, "use"), i, use) {
        /* Without a request there is nothing to draw it against, and the facts below have it. */
        if (isnan(json_get_figure(use, "share")))
            continue;
        AUTO_FREE char *label = xstrdup(text_or(use, "resource", "-"));
        size_t capitals = streq(label, "cpu") || streq(label, "gpu") ? strlen(label) : 1;
        for (size_t k = 0; k < capitals; k++)
            label[k] = (char)toupper((unsigned char)label[k]);
        table_cell(&table, label);
        add_bar(&table, json_get_figure(use, "share"));
        table_cell(&table, json_get_text(use, "text"));
    }
    print_section(out, &table);
}

void print_sbatch(FILE *out, const json_t *lines)
{
    if (!json_array_size(lines))
        return;
    fputs("\nFor the next run, put these in place of the script's lines for the same things:\n\n",
          out);
    size_t i;
    json_t *line;
    json_array_foreach (lines, i, line)
        print_line(out, "%s", json_is_string(line) ? json_string_value(line) : "");
}

void print_findings(FILE *out, json_t *findings)
{
    size_t i;
    json_t *finding;
    json_array_foreach (findings, i, finding) {
        fputc('\n', out);
        AUTO_FREE char *text =
            xasprintf("%s: %s", text_or(finding, "code", "-"), text_or(finding, "message", ""));
        print_wrapped(out, "! ", text);
        print_wrapped(out, "  Try: ", text_or(finding, "advice", "-"));
    }
}
