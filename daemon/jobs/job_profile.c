#include "daemon/jobs/job_profile.h"

#include "lib/profile/run_profile.h"
#include "lib/util/alloc.h"

/* Where the path of its executable is not known, the application may have that program's name. */
static const char *program_of(const struct run *run)
{
    return run->executable ? basename(run->executable) : run->app;
}

void job_profile_open(struct job_profile *profile, const struct run *run)
{
    profile->uid = run->uid;
    if (program_of(run) && run->build_id)
        job_profile_note_build(profile, program_of(run), run->build_id, fmax(run->cpu_s, 0));
}

void job_profile_release(struct job_profile *profile)
{
    task_timers_free(profile->timers);
    free(profile->builds);
}

void job_profile_check_owner(struct job_profile *profile, struct run *run)
{
    if (profile->uid < 0 || run->uid <= 0 || run->uid == profile->uid)
        return;
    run_forget_profile(run);
    free(TAKE(run->build_id));
    free(TAKE(profile->builds));
    profile->n_builds = 0;
    profile->uid = -1;
}

static bool has_name(const struct job_build *build, const char *name)
{
    return strncmp(build->name, name, sizeof(build->name) - 1) == 0;
}

void job_profile_note_build(struct job_profile *profile, const char *name, const char *id,
                            double cpu_s)
{
    struct job_build *least = NULL;
    for (size_t i = 0; i < profile->n_builds; i++) {
        struct job_build *build = &profile->builds[i];
        if (has_name(build, name) && streq(build->id, id)) {
            build->cpu_s += cpu_s;
            return;
        }
        least = !least || build->cpu_s < least->cpu_s ? build : least;
    }
    /* A newcomer takes over the time of the one that it replaces, so that it can rise. */
    if (profile->n_builds < JOB_BUILD_LIMIT)
        least = APPEND(profile->builds, profile->n_builds);
    snprintf(least->name, sizeof(least->name), "%s", name);
    snprintf(least->id, sizeof(least->id), "%s", id);
    least->cpu_s += cpu_s;
}

void job_profile_name_build(const struct job_profile *profile, struct run *run)
{
    const struct job_build *best = NULL;
    for (size_t i = 0; program_of(run) && i < profile->n_builds; i++) {
        const struct job_build *build = &profile->builds[i];
        if (has_name(build, program_of(run)) && (!best || build->cpu_s > best->cpu_s))
            best = build;
    }
    replace_string(&run->build_id, best && *best->id ? best->id : NULL);
}
