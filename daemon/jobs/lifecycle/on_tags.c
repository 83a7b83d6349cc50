#include "daemon/jobs/lifecycle/on_tags.h"

#include "daemon/jobs/job_cgroups.h"
#include "daemon/jobs/job_tags.h"

static bool may_tag(const struct job *job, const struct caller *caller)
{
    return job && (caller->admin || job->run->uid == caller->uid);
}

static struct job *find_by_process(const struct job_table *table, const struct caller *caller)
{
    struct job *inner = NULL;
    for (size_t i = 0; caller->pid > 0 && i < table->count; i++) {
        struct job *job = table->jobs[i];
        AUTO_PIDS struct pids own = {0};
        if (job_is_open(job) && (!inner || job->run->key > inner->run->key))
            job_pick_pids(job, table->sampler->host->proc_fd,
                          &(struct pids){&(int){(int)caller->pid}, 1}, &own);
        /* No scan may yet have shown whose it is. */
        if (own.count && job_is_located(job))
            job_infer_owner(job, caller->uid, 0);
        bool known = job_is_located(job) || job->run->uid == caller->uid;
        inner = own.count && known && may_tag(job, caller) ? job : inner;
    }
    return inner;
}

struct job *on_tags_find(struct job_set *set, const struct caller *caller, const char *id)
{
    if (!id)
        return find_by_process(&set->table, caller);
    struct job *job = job_table_find(&set->table, SCOPE_SYSTEM, id);
    if (job && !may_tag(job, caller) && find_by_process(&set->table, caller) == job)
        return job;
    job = may_tag(job, caller) ? job : job_table_find(&set->table, caller->uid, id);
    return job ? job : job_table_find_spelled(&set->table, id, caller->admin ? -1 : caller->uid);
}

int on_tags(struct job_set *set, struct job *job, struct lifecycle_event *event)
{
    const struct job_event *fields = &event->hook.fields;
    if (!job && fields->id)
        return FAIL(&event->error, ENOENT, "no job \"%s\" of yours is running", fields->id);
    if (!job)
        return FAIL(&event->error, ENOENT, "this process is in no job of yours");
    int result = job_tags_add(job->run, &job->added_tags, fields->tags, event->hook.caller.admin,
                              &event->error);
    if (result < 0)
        return result;
    event->key = job->run->key;
    job_set_store(set, job);
    return 0;
}
