#include "lib/runs/search.h"

#include "lib/runs/field.h"
#include "lib/util/alloc.h"

bool search_words_parse(const char *text, struct search_words *words)
{
    *words = (struct search_words){xstrdup(text)};
    for (char *rest = words->storage, *word; (word = strsep(&rest, " \t\r\n"));) {
        if (!*word)
            continue;
        if (words->count == SEARCH_WORD_LIMIT)
            return false;
        words->items[words->count++] = word;
    }
    return true;
}

void search_words_release(struct search_words *words)
{
    free(words->storage);
}

bool search_words_match(const struct search_words *words, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < words->count; i++) {
        size_t k = 0;
        while (k < count && !(texts[k] && strcasestr(texts[k], words->items[i])))
            k++;
        if (k == count)
            return false;
    }
    return true;
}

bool search_words_match_run(const struct search_words *words, const struct run *run)
{
    if (!words->count)
        return true;
    AUTO_FREE char *task =
        run->array_job_id && run->array_task_id >= 0
            ? xasprintf("%s_%lld", run->array_job_id, (long long)run->array_task_id)
            : NULL;
    const char *const texts[] = {run->id, run->name, run->app, run->user, task};
    return search_words_match(words, texts, ARRAY_LEN(texts));
}

double run_core_hours(const struct run *run)
{
    return run->cpu_count > 0 ? (double)run->cpu_count * run->runtime_s / 3600 : NAN;
}

static double cpu_use(const struct run *run)
{
    double given_s = (double)run->cpu_count * covered_time(run->measured_s, run->runtime_s);
    return run->cpu_count > 0 ? ratio(run->cpu_s, given_s) : NAN;
}

const struct run_sort run_sorts[] = {
    {"start", ""},
    {"id", "id"},
    {"name", "name"},
    {"app", "app"},
    {"user", "user"},
    {"runtime", "runtime_s"},
    {"cpus", "cpu_count"},
    {"core_hours", "cpu_count runtime_s", run_core_hours},
    {"cpu_use", "cpu_count runtime_s cpu_s measured_s", cpu_use},
    {"memory", "peak_memory_bytes"},
    {"energy", "energy_total_j"},
    {0},
};

struct run_ranker run_ranker(const struct run_sort *sort)
{
    const struct run_field *field = run_fields;
    while (field->name && !streq(field->name, sort->members))
        field++;
    return (struct run_ranker){sort, field->name ? field : NULL};
}

struct rank run_rank(struct run_ranker ranker, const struct run *run)
{
    struct rank rank = {.start_us = run->start_us, .key = run->key};
    if (ranker.sort->figure) {
        rank.number = ranker.sort->figure(run);
    } else if (ranker.field && ranker.field->type == FIELD_TEXT) {
        rank.text = RUN_FIELD(run, ranker.field, char *);
        rank.number = rank.text ? 0 : NAN;
    } else if (ranker.field) {
        rank.number = field_get(run, ranker.field);
    }
    return rank;
}
