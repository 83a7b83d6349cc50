#include "lib/util/ranking.h"

#include <errno.h>

#include "lib/util/alloc.h"

struct order {
    bool reversed;
    bool backwards; /* from the end of the list */
};

static int compare_forwards(const struct rank *a, const struct rank *b, bool reversed)
{
    if (!isnan(a->number) != !isnan(b->number))
        return isnan(a->number) ? 1 : -1;
    int order = (a->number < b->number) - (a->number > b->number);
    if (!order)
        order = strverscmp(a->text ? a->text : "", b->text ? b->text : "");
    if (!order)
        order = (a->start_us < b->start_us) - (a->start_us > b->start_us);
    if (!order)
        order = (a->key < b->key) - (a->key > b->key);
    return reversed ? -order : order;
}

static int compare(const void *a, const void *b, void *context)
{
    const struct order *order = context;
    return order->backwards ? compare_forwards(b, a, order->reversed)
                            : compare_forwards(a, b, order->reversed);
}

static void cut(struct ranks *ranks, size_t kept)
{
    while (ranks->count > kept)
        free((char *)ranks->items[--ranks->count].text);
}

static void keep_first(struct ranks *ranks, size_t kept, struct order order)
{
    if (ranks->count)
        qsort_r(ranks->items, ranks->count, sizeof(*ranks->items), compare, &order);
    cut(ranks, kept);
    ranks->bounded = ranks->count == kept;
}

static bool offer(struct ranks *ranks, struct rank row, size_t kept, struct order order)
{
    if (ranks->bounded && compare(&row, &ranks->items[kept - 1], &order) > 0)
        return false;
    if (!ranks->items)
        ranks->items = xcalloc(2 * kept, sizeof(*ranks->items));
    row.text = xstrdup(row.text);
    ranks->items[ranks->count++] = row;
    if (ranks->count == 2 * kept)
        keep_first(ranks, kept, order);
    return true;
}

/* One row more than a page is kept on each side: it shows that there is a next page, or is the
 * cursor of the previous one. */
bool ranking_add(struct ranking *ranking, struct rank row)
{
    bool reversed = ranking->reversed;
    ranking->total++;
    if (!ranking->after || compare_forwards(&row, ranking->after, reversed) > 0)
        return offer(&ranking->page, row, ranking->limit + 1, (struct order){reversed});
    ranking->offset++;
    if (ranking->counting)
        offer(&ranking->before, row, ranking->limit + 1, (struct order){reversed, true});
    return true;
}

json_t *rank_cursor(const struct rank *row)
{
    AUTO_FREE char *text = xasprintf("%lld_%lld", (long long)row->start_us, (long long)row->key);
    if (row->number == 0 && !row->text)
        return json_text(text);
    AUTO_FREE char *whole = xasprintf("%s_%.17g_%s", text, row->number, row->text ? row->text : "");
    return json_text(whole);
}

bool rank_parse(const char *cursor, struct rank *rank)
{
    char *end;
    errno = 0;
    *rank = (struct rank){.start_us = strtoll(cursor, &end, 10)};
    if (end == cursor || *end != '_')
        return false;
    rank->key = strtoll(cursor = end + 1, &end, 10);
    if (end == cursor || errno)
        return false;
    if (*end != '_')
        return !*end;
    rank->number = strtod(cursor = end + 1, &end);
    if (end == cursor || *end != '_')
        return false;
    rank->text = end + 1;
    return true;
}

json_t *ranking_finish(struct ranking *ranking)
{
    size_t limit = ranking->limit;
    struct ranks *page = &ranking->page, *before = &ranking->before;
    keep_first(page, limit + 1, (struct order){ranking->reversed});
    json_t *paging = json_pack("{so}", "next",
                               page->bounded ? rank_cursor(&page->items[limit - 1]) : json_null());
    cut(page, limit);
    if (!ranking->counting)
        return paging;

    keep_first(before, limit + 1, (struct order){ranking->reversed, true});
    json_t *previous = before->bounded ? rank_cursor(&before->items[limit])
                       : before->count ? json_string("")
                                       : json_null();
    json_object_update_new(paging, json_pack("{so sI sI}", "previous", previous, "offset",
                                             (json_int_t)ranking->offset, "total",
                                             (json_int_t)ranking->total));
    return paging;
}

void ranking_release(struct ranking *ranking)
{
    cut(&ranking->page, 0);
    cut(&ranking->before, 0);
    free(ranking->page.items);
    free(ranking->before.items);
}
