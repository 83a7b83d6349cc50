#include "cli/commands/query.h"

#include <time.h>

#include "cli/output/print.h"
#include "lib/text/answer.h"
#include "lib/util/alloc.h"
#include "lib/util/timefmt.h"

static int print_csv(const struct args *args, const struct query *query, struct error *error)
{
    AUTO_CSV_PAGES struct csv_pages pages = {0};
    int result =
        client_get_csv(args->socket, query->path, query->limit, query->after, &pages, error);
    return result < 0 ? result : csv_pages_print(&pages, stdout, error);
}

int query_judge(const json_t *answer)
{
    /* The warning says that the database is unreadable. That leaves a list incomplete, but not a
     * single run. */
    const char *warning = json_get_text(answer, "warning");
    if (!warning || json_object_get(answer, "id"))
        return 0;
    return complain("this has only the runs in the daemon's memory; %s", warning);
}

int query_run(const struct args *args, const struct query *query)
{
    struct error error;
    if (query->csv && args->json)
        return usage_error("choose one of --csv and --json");
    if (query->csv)
        return print_csv(args, query, &error) < 0 ? complain("%s", error.text) : 0;

    AUTO_JSON json_t *answer = NULL;
    int result = query->rows ? client_get_list(args->socket, query->path, query->rows, query->limit,
                                               query->after, &answer, &error)
                             : client_get(args->socket, query->path, &answer, &error);
    if (result < 0)
        return complain("%s", error.text);
    if (args->json)
        print_json(stdout, answer);
    else
        query->show(answer);
    return query_judge(answer);
}

static void show_count_alone(json_t *answer)
{
    puts(show_member(answer, "total").text);
}

int query_count(const struct args *args, struct buf *path)
{
    url_add_parameter(path, "count", "true");
    url_add_parameter(path, "limit", "1");
    return query_run(args, &(struct query){path->data, show_count_alone});
}

char *query_local_time(const char *text)
{
    /* The text still parses with a "Z" appended only if it is a date without a zone. */
    AUTO_FREE char *as_utc = xasprintf("%sZ", text ? text : "");
    int64_t time_us;
    if (time_parse(as_utc, 0, &time_us, NULL) < 0)
        return xstrdup(text);
    struct tm parts;
    gmtime_r(&(time_t){time_us / US_PER_S}, &parts);
    parts.tm_isdst = -1;
    return xstrdup(time_format(mktime(&parts) * US_PER_S + time_us % US_PER_S).text);
}

void query_add_time(struct buf *path, const char *name, const char *text)
{
    AUTO_FREE char *time = query_local_time(text);
    url_add_parameter(path, name, time);
}

void query_add_flags(struct buf *path, const struct flag *flags, size_t count)
{
    for (const struct flag *flag = flags; flag < flags + count; flag++) {
        if (flag->set)
            url_add_parameter(path, flag->name, *flag->set ? "true" : NULL);
        else if (streq(flag->value, "TIME"))
            query_add_time(path, flag->name, *flag->text);
        else
            url_add_parameter(path, flag->name, *flag->text);
    }
}
