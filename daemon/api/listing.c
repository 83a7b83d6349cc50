#include "daemon/api/listing.h"

#include <strings.h>

bool listing_is_asked(const struct request *request)
{
    return parameter_text(request, "search") || parameter_text(request, "sort") ||
           request_parameter(request, "reverse") || request_parameter(request, "count");
}

static int parse_sort(const char *text, const char *(*sort_name)(size_t index), size_t *sort,
                      struct error *error)
{
    AUTO_BUF struct buf names = {0};
    for (*sort = 0; sort_name(*sort); ++*sort) {
        if (!text || strcasecmp(text, sort_name(*sort)) == 0)
            return 0;
        buf_printf(&names, "%s%s", *sort ? ", " : "", sort_name(*sort));
    }
    return FAIL(error, EINVAL, "sort must be one of %s; not \"%.80s\"", buf_text(&names), text);
}

int listing_parse(const struct request *request, const char *(*sort_name)(size_t index),
                  size_t limit, struct listing_query *query, struct error *error)
{
    struct ranking *ranking = &query->ranking;
    ranking->limit = limit;
    if (parse_sort(parameter_text(request, "sort"), sort_name, &query->sort, error) < 0 ||
        parameter_flag(request, "reverse", &ranking->reversed, error) < 0 ||
        parameter_flag(request, "count", &ranking->counting, error) < 0)
        return -EINVAL;
    if (!search_words_parse(parameter_text(request, "search"), &query->words))
        return FAIL(error, EINVAL, "search takes at most %d words", SEARCH_WORD_LIMIT);
    const char *after = parameter_text(request, "after");
    if (after && !rank_parse(after, &query->after))
        return FAIL(error, EINVAL, "after must be the \"next\" of the page before");
    ranking->after = after ? &query->after : NULL;
    return 0;
}

void listing_query_release(struct listing_query *query)
{
    search_words_release(&query->words);
    ranking_release(&query->ranking);
}
