#include "daemon/api/status_view.h"

#include "lib/runs/figures.h"
#include "lib/util/alloc.h"

void status_view_free(struct status_view *view)
{
    free(view->host_name);
    free(view->sources.items);
    free(view->losses);
    free(view);
}

static json_t *sources_to_json(const struct source_statuses *statuses)
{
    json_t *sources = json_array();
    for (size_t i = 0; i < statuses->count; i++) {
        const struct source_status *status = &statuses->items[i];
        json_array_append_new(sources,
                              json_pack("{s:s, s:b, s:o, s:o, s:o}", "name", status->name,
                                        "available", status->available, "reason",
                                        json_text(status->available ? NULL : status->text),
                                        "remedy", json_text(status->remedy), "detail",
                                        json_text(status->available ? status->text : NULL)));
    }
    return sources;
}

static json_t *storage_to_json(const struct writer_status *store)
{
    const struct disk_space *space = &store->space;
    const char *reason = store->failing ? store->reason : space->low ? LOW_SPACE_REASON : NULL;
    json_t *json = json_object();
    json_put(json, "database", json_text(store->path));
    json_put(json, "failing", json_boolean(store->failing));
    json_put(json, "low_space", json_boolean(space->low));
    json_put(json, "reason", json_text(reason));
    json_put(json, "set_aside", json_text(store->set_aside[0] ? store->set_aside : NULL));
    json_put(json, "notice", json_text(store->notice[0] ? store->notice : NULL));
    json_put(json, "database_bytes", json_integer(space->database_bytes));
    json_put(json, "sample_bytes", json_integer(store->sample_bytes));
    json_put(json, "queued_bytes", json_integer(store->queued_bytes));
    json_put(json, "free_bytes", json_known(space->free_bytes));
    json_put(json, "reserve_bytes", json_integer(space->reserve_bytes));
    json_put(json, "oldest_full_resolution", json_time(store->oldest_full_us));
    json_put(json, "oldest_minute", json_time(store->oldest_minute_us));
    return json;
}

static json_t *profilers_to_json(const struct status_view *view)
{
    AUTO_FREE char *freed = cpus_format(&view->freed_cpus),
                   *shared = cpus_format(&view->shared_cpus);
    return json_pack("{s:o, s:o, s:o}", "freed_cpus", json_text(*freed ? freed : NULL), "since",
                     json_time(view->freed_since_us), "shared_cpus",
                     json_text(*shared ? shared : NULL));
}

json_t *status_view_to_json(const struct status_view *view)
{
    json_t *losses = json_object();
    for (size_t i = 0; i < view->n_losses; i++)
        json_object_set_new(losses, view->losses[i].kind,
                            json_integer((json_int_t)view->losses[i].count));
    json_t *cost = json_pack("{s:o, s:o, s:o}", "cpu_s", json_figure(view->cpu_s),
                             "cpu_us_per_sample", json_figure(view->cpu_us_per_sample),
                             "memory_bytes", json_count(view->memory_bytes));
    static const char *const roles[] = {"node", "site", "both"};
    return json_pack(
        "{s:s, s:s, s:o, s:o, s:f, s:I, s:I, s:i, s:i, s:s, s:b, s:o, s:o, s:o, s:o, s:o, s:o}",
        "version", CORETALLY_VERSION, "role", roles[view->role], "host", json_text(view->host_name),
        "started", json_time(view->started_us), "interval_s", view->interval_s, "samples",
        (json_int_t)view->samples, "samples_by_cpus", (json_int_t)view->samples_by_cpus, "cpus",
        view->cpus, "jobs_running", view->jobs_running, "attribution",
        view->exact ? "exact" : "cpus", "paused", view->paused, "paused_until",
        json_time(view->paused_until_us), "profilers", profilers_to_json(view), "sources",
        sources_to_json(&view->sources), "cost", cost, "losses", losses, "storage",
        storage_to_json(&view->storage));
}
