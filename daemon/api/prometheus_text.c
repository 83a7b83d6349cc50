#include "daemon/api/prometheus_text.h"

#include <inttypes.h>

#include "lib/runs/run.h"
#include "lib/util/text.h"

static void add_label_value(struct buf *out, const char *value)
{
    AUTO_BUF struct buf printable = {0};
    text_add_printable_but(&printable, value, "\n");
    for (const char *at = buf_text(&printable); *at; at++) {
        if (strchr("\"\\\n", *at))
            buf_putc(out, '\\');
        buf_putc(out, *at == '\n' ? 'n' : *at);
    }
}

void labels_add(struct buf *labels, const char *name, const char *value)
{
    if (!value)
        return;
    buf_printf(labels, ",%s=\"", name);
    add_label_value(labels, value);
    buf_putc(labels, '"');
}

char *labels_new(const char *name, const char *value)
{
    struct buf text = {0};
    labels_add(&text, name, value);
    return buf_take(&text);
}

void family_add_sample(struct family *family, const char *labels, const char *more, double value)
{
    if (!isfinite(value))
        return;
    struct buf *out = family->out;
    if (!family->begun) {
        bool counter = streq(strrchr(family->name, '_'), "_total");
        buf_printf(out, "# HELP coretally_%s %s\n# TYPE coretally_%s %s\n", family->name,
                   family->help, family->name, counter ? "counter" : "gauge");
        family->begun = true;
    }
    buf_puts(out, "coretally_");
    buf_puts(out, family->name);
    if (*labels || *more) {
        size_t comma = out->length;
        buf_puts(out, labels);
        buf_puts(out, more);
        out->data[comma] = '{';
        buf_putc(out, '}');
    }
    if (fabs(value) < 0x1p63 && value == (double)(int64_t)value)
        buf_printf(out, " %" PRId64 "\n", (int64_t)value);
    else
        buf_printf(out, " %.15g\n", value);
}

void family_add_labelled(struct family *family, const char *labels, const char *name,
                         const char *text, double value)
{
    if (!isfinite(value))
        return;
    AUTO_FREE char *more = labels_new(name, text);
    family_add_sample(family, labels, more, value);
}

void family_add_domains(struct family *family, const char *labels, const double *values)
{
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        family_add_labelled(family, labels, "domain", domain_names[domain], values[domain]);
}
