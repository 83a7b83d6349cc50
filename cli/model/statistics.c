#include "cli/model/statistics.h"

#include "lib/util/alloc.h"

/* Values that differ only by the rounding of a division are ties. */
#define SAME 1e-12

static int compare_values(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double quantile(double *values, size_t count, double share)
{
    if (!count)
        return NAN;
    qsort(values, count, sizeof(*values), compare_values);
    return values[MIN((size_t)(share * count), count - 1)];
}

double dot(const double *a, const double *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

void standardize(double *values, size_t count)
{
    double mean = 0;
    for (size_t i = 0; i < count; i++)
        mean += values[i] / count;
    for (size_t i = 0; i < count; i++)
        values[i] -= mean;
    double length = sqrt(dot(values, values, count));
    bool varies = length > SAME * fabs(mean) * count && isfinite(length);
    for (size_t i = 0; i < count; i++)
        values[i] = varies ? values[i] / length : 0;
}

void standardize_ranks(double *values, size_t count)
{
    struct ranked {
        double value;
        size_t at;
    };
    AUTO_FREE struct ranked *sorted = xcalloc(count, sizeof(*sorted));
    for (size_t i = 0; i < count; i++)
        sorted[i] = (struct ranked){values[i], i};
    qsort(sorted, count, sizeof(*sorted), compare_values);
    for (size_t first = 0, end; first < count; first = end) {
        double tie = sorted[first].value + SAME * fabs(sorted[first].value);
        for (end = first + 1; end < count && sorted[end].value <= tie;)
            end++;
        for (size_t i = first; i < end; i++)
            values[sorted[i].at] = (double)(first + end);
    }
    standardize(values, count);
}
