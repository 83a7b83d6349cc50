/* Writes samples in Prometheus' text format. A value that is not finite is left out. */
#pragma once

#include "lib/util/buf.h"

/* A metric's HELP and TYPE are written before its first sample, so an empty one leaves no trace. */
struct family {
    struct buf *out;
    const char *name; /* after "coretally_"; one that ends in _total is a counter */
    const char *help;
    bool begun;
};

/* Appends ,name="value"; nothing for NULL. A list of labels keeps its leading comma. */
void labels_add(struct buf *labels, const char *name, const char *value);

/* A list of that one label, which the caller frees. */
char *labels_new(const char *name, const char *value);

/* With both lists of labels; either may be "". */
void family_add_sample(struct family *family, const char *labels, const char *more, double value);

/* With one more label, `name`, whose value is `text`. */
void family_add_labelled(struct family *family, const char *labels, const char *name,
                         const char *text, double value);

/* A sample for each energy domain. */
void family_add_domains(struct family *family, const char *labels, const double *values);
