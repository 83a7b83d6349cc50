#include "lib/runs/field.h"

#include "lib/util/alloc.h"

#define ROW(kind, member, in, rule)                                                                \
    (#member), FIELD_##kind, UNIT_##in, MERGE_##rule, offsetof(struct run, member)
#define FIELD(kind, member, in, rule, ...) {ROW(kind, member, in, rule), __VA_ARGS__},
#define ONE_DOMAIN(index, key, member, suffix, in, rule, ...)                                      \
    {ROW(FIGURE, member, in, rule) + (index) * sizeof(double), key, .column = key suffix,          \
     .gpu = (index) == DOMAIN_GPU, __VA_ARGS__},
#define DOMAINS(...)                                                                               \
    ONE_DOMAIN(DOMAIN_PACKAGE, "package", __VA_ARGS__)                                             \
    ONE_DOMAIN(DOMAIN_DRAM, "dram", __VA_ARGS__)                                                   \
    ONE_DOMAIN(DOMAIN_NODE, "node", __VA_ARGS__)                                                   \
    ONE_DOMAIN(DOMAIN_GPU, "gpu", __VA_ARGS__)

const struct run_field run_fields[] = {
#include "lib/runs/run_fields.def"
    {0},
};

double field_get(const struct run *run, const struct run_field *field)
{
    if (field->type == FIELD_FIGURE)
        return field->compute ? field->compute(run) : RUN_FIELD(run, field, double);
    if (!field_is_known(run, field))
        return NAN;
    return field->type == FIELD_CHOICE ? RUN_FIELD(run, field, int)
                                       : (double)RUN_FIELD(run, field, int64_t);
}

void field_set(struct run *run, const struct run_field *field, double value)
{
    if (field->type == FIELD_FIGURE)
        RUN_FIELD(run, field, double) = value;
    else if (field->type == FIELD_CHOICE)
        RUN_FIELD(run, field, int) = isnan(value) ? 0 : (int)value;
    else if (isnan(value))
        RUN_FIELD(run, field, int64_t) = field->type == FIELD_TIME ? 0 : -1;
    else
        RUN_FIELD(run, field, int64_t) = llround(value);
}

bool field_is_known(const struct run *run, const struct run_field *field)
{
    switch (field->type) {
    case FIELD_TEXT:
        return RUN_FIELD(run, field, char *);
    case FIELD_INTEGER:
        return RUN_FIELD(run, field, int64_t) != -1;
    case FIELD_TIME:
        return RUN_FIELD(run, field, int64_t) != 0;
    case FIELD_CHOICE:
        return field->choices[RUN_FIELD(run, field, int)];
    default:
        return !isnan(field_get(run, field));
    }
}

void field_copy(struct run *to, const struct run *from, const struct run_field *field)
{
    if (field->type == FIELD_TEXT)
        replace_string(&RUN_FIELD(to, field, char *), RUN_FIELD(from, field, char *));
    else if (field->type == FIELD_INTEGER || field->type == FIELD_TIME)
        RUN_FIELD(to, field, int64_t) = RUN_FIELD(from, field, int64_t);
    else
        field_set(to, field, field_get(from, field));
}
