#include "lib/model/inputs.h"

#include <strings.h>

#include "lib/events/builtin.h"

static bool has_any(const char *name, const char *const *parts)
{
    while (*parts && !strcasestr(name, *parts))
        parts++;
    return *parts != NULL;
}

bool input_names_match(const char *a, const char *b)
{
    const char *const *spellings = builtin_spellings(a);
    return strcasecmp(a, b) == 0 || (spellings && spellings == builtin_spellings(b));
}

bool input_is_work(const struct model_input *input)
{
    static const char *const parts[] = {"instr", "inst_retired", "insn", NULL};
    return input->role == INPUT_COUNTER &&
           (input_names_match(input->name, "instructions") || has_any(input->name, parts));
}

bool input_is_clock(const char *name)
{
    static const char *const parts[] = {
        "cpu-clock", "task-clock",       "ref-cycles",   "bus-cycles",           "ref_cyc", "tsc",
        "aperf",     "reference_cycles", "clk_unhalted", "unhalted_core_cycles", "mperf",   NULL};
    return has_any(name, parts);
}

bool input_is_part_of_cycles(const struct model_input *input)
{
    static const char *const parts[] = {"stall", "_stl", "stl_", "cycles", "cycle_", "_cyc", NULL};
    return input->role == INPUT_COUNTER && has_any(input->name, parts) &&
           !input_is_clock(input->name);
}

bool input_follows_time(const struct model_input *input)
{
    if (input->role != INPUT_COUNTER)
        return input->role == INPUT_CYCLES;
    return input_is_clock(input->name) || input_is_part_of_cycles(input) ||
           input_names_match(input->name, "context-switches") ||
           input_names_match(input->name, "cpu-migrations");
}
