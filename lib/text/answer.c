#include "lib/text/answer.h"

double nested_figure(const json_t *answer, const char *outer, const char *inner)
{
    return json_get_figure(json_object_get(answer, outer), inner);
}

const char *text_or(const json_t *answer, const char *key, const char *otherwise)
{
    const char *text = json_get_text(answer, key);
    return text ? text : otherwise;
}

struct shown show_member(const json_t *answer, const char *key)
{
    return show_fixed(json_get_figure(answer, key), 0);
}

double whole_energy(const json_t *domains)
{
    double node = json_get_figure(domains, "node");
    double parts =
        add_measured(json_get_figure(domains, "package"), json_get_figure(domains, "dram"));
    parts = add_measured(parts, json_get_figure(domains, "gpu"));
    return isnan(node) || parts > node ? parts : node;
}

const char *plural(double count)
{
    return count == 1 ? "" : "s";
}

char *describe_losses(const json_t *status)
{
    struct buf text = {0};
    const char *key;
    json_t *count;
    json_object_foreach (json_object_get(status, "losses"), key, count) {
        if (json_number_value(count) > 0 && !streq(key, "owner_disagreements")) {
            buf_puts(&text, text.length ? ", " : "");
            add_words(&text, key);
            buf_printf(&text, ": %.0f", json_number_value(count));
        }
    }
    return buf_take(&text);
}

void add_words(struct buf *out, const char *key)
{
    for (; *key; key++)
        buf_putc(out, *key == '_' ? ' ' : *key);
}
