#include "daemon/api/prometheus_text.h"

#include "lib/runs/run.h"
#include "lib/util/alloc.h"
#include "lib/util/decimal.h"
#include "lib/util/text.h"

#define ESCAPED "\"\\\n"

static void add_texts(struct buf *out, const char *const *texts)
{
    for (; *texts; texts++)
        buf_puts(out, *texts);
}
#define ADD_TEXTS(out, ...) add_texts(out, (const char *const[]){__VA_ARGS__, NULL})

static void add_label_value(struct buf *out, const char *value)
{
    size_t start = out->length;
    text_add_printable_but(out, value, "\n");
    if (!strpbrk(out->data + start, ESCAPED))
        return;
    AUTO_FREE char *printable = xstrdup(out->data + start);
    out->length = start;
    for (const char *at = printable; *at; at++) {
        if (strchr(ESCAPED, *at))
            buf_putc(out, '\\');
        buf_putc(out, *at == '\n' ? 'n' : *at);
    }
}

void labels_add(struct buf *labels, const char *name, const char *value)
{
    if (!value)
        return;
    buf_putc(labels, ',');
    ADD_TEXTS(labels, name, "=\"");
    add_label_value(labels, value);
    buf_putc(labels, '"');
}

char *labels_new(const char *name, const char *value)
{
    struct buf text = {0};
    labels_add(&text, name, value);
    return buf_take(&text);
}

/* As "%.15g", but with every digit of a whole number. */
static void add_value(struct buf *out, double value)
{
    if (fabs(value) < 0x1p63 && value == (double)(int64_t)value)
        decimal_add_integer(out, (int64_t)value);
    else if (!decimal_add_real(out, value, false))
        buf_printf(out, "%.15g", value);
    else if (streq(out->data + out->length - 2, ".0"))
        out->length -= 2;
}

static void add_sample(struct family *family, const char *labels, const char *more,
                       const char *name, const char *text, double value)
{
    if (!isfinite(value))
        return;
    struct buf *out = family->out;
    if (!family->begun) {
        bool counter = streq(strrchr(family->name, '_'), "_total");
        ADD_TEXTS(out, "# HELP coretally_", family->name, " ", family->help, "\n# TYPE coretally_",
                  family->name, counter ? " counter\n" : " gauge\n");
        family->begun = true;
    }
    ADD_TEXTS(out, "coretally_", family->name);
    size_t comma = out->length;
    ADD_TEXTS(out, labels, more);
    labels_add(out, name, text);
    if (out->length > comma) {
        out->data[comma] = '{';
        buf_putc(out, '}');
    }
    buf_putc(out, ' ');
    add_value(out, value);
    buf_putc(out, '\n');
}

void family_add_sample(struct family *family, const char *labels, const char *more, double value)
{
    add_sample(family, labels, more, NULL, NULL, value);
}

void family_add_labelled(struct family *family, const char *labels, const char *name,
                         const char *text, double value)
{
    add_sample(family, labels, "", name, text, value);
}

void family_add_domains(struct family *family, const char *labels, const double *values)
{
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        family_add_labelled(family, labels, "domain", domain_names[domain], values[domain]);
}
