#include "lib/accounting/programs.h"

/* A shell that has used less has only started other programs. */
#define WORKING_SHELL_S 0.1

static struct program *find_slot(struct programs *programs, const struct program_id *program)
{
    struct program *least = programs->slots, *end = least + ARRAY_LEN(programs->slots);
    for (struct program *each = programs->slots; program->worker && each < end; each++)
        if (each->latest_of == program->language)
            return each;
    for (struct program *each = programs->slots; each < end; each++) {
        if (streq(each->name, program->name))
            return each;
        if (least->name[0] && (!each->name[0] || each->cpu_s < least->cpu_s))
            least = each;
    }
    /* The newcomer inherits the time that it displaces, so that many short runs can add up. */
    memcpy(least->name, program->name, sizeof(least->name));
    least->latest_of = 0;
    if (least == programs_top(programs))
        programs->top = 0;
    return least;
}

bool programs_have(const struct programs *programs, const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(programs->slots); i++)
        if (streq(programs->slots[i].name, name))
            return true;
    return false;
}

static void note_latest(struct programs *programs, struct program *slot, int language)
{
    for (size_t i = 0; i < ARRAY_LEN(programs->slots); i++)
        if (programs->slots[i].latest_of == language)
            programs->slots[i].latest_of = 0;
    slot->latest_of = language;
}

static bool is_listed(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (streq(name, names[i]))
            return true;
    return false;
}

bool program_launches_elsewhere(const char *name)
{
    static const char *const names[] = {"srun",      "aprun",   "jsrun", "pbsdsh",
                                        "pbs_tmrsh", "blaunch", "qrsh"};
    return is_listed(name, names, ARRAY_LEN(names));
}

bool program_starts_ranks(const char *name)
{
    static const char *const names[] = {"orterun", "prterun", "prte",  "ssh",     "rsh",
                                        "mrsh",    "pdsh",    "clush", "charmrun"};
    return program_launches_elsewhere(name) || is_listed(name, names, ARRAY_LEN(names)) ||
           !strncmp(name, "mpirun", 6) || !strncmp(name, "mpiexec", 7);
}

/* Debian adds -wlm to the name. */
bool program_is_scheduler(const char *name)
{
    return streq(name, "slurmstepd") || streq(name, "slurmstepd-wlm");
}

bool program_is_launcher(const char *name)
{
    static const char *const names[] = {"coretally", "coretally-hook", "coretallyd"};
    return is_listed(name, names, ARRAY_LEN(names)) || program_is_scheduler(name) ||
           program_launches_elsewhere(name);
}

static bool only_starts_others(const struct program *program)
{
    static const char *const wrappers[] = {"mpirun",
                                           "mpiexec",
                                           "orterun",
                                           "orted",
                                           "prterun",
                                           "prte",
                                           "prted",
                                           "mpiexec.hydra",
                                           "hydra_pmi_proxy",
                                           "hydra_bstrap_proxy",
                                           "apptainer",
                                           "singularity",
                                           "starter",
                                           "starter-suid",
                                           "squashfuse",
                                           "squashfuse_ll",
                                           "fuse-overlayfs",
                                           "podman",
                                           "conmon",
                                           "crun",
                                           "runc",
                                           "ch-run",
                                           "bwrap",
                                           "unshare",
                                           "env",
                                           "time",
                                           "timeout",
                                           "nice",
                                           "nohup",
                                           "stdbuf",
                                           "taskset",
                                           "numactl",
                                           "setpriv",
                                           "xargs"};
    static const char *const shells[] = {"bash", "dash", "zsh", "tcsh"};
    const char *suffix = strrchr(program->name, '.');
    bool shell = is_listed(program->name, shells, ARRAY_LEN(shells)) || streq(suffix, ".sh");
    return shell ? program->cpu_s < WORKING_SHELL_S
                 : is_listed(program->name, wrappers, ARRAY_LEN(wrappers));
}

static const struct program *find_top(const struct programs *programs)
{
    const struct program *tops[2] = {0}; /* of those that work, and of the rest */
    for (size_t i = 0; i < ARRAY_LEN(programs->slots); i++) {
        const struct program *each = &programs->slots[i];
        if (!each->name[0] || (tops[0] && each->cpu_s <= tops[0]->cpu_s) ||
            program_is_launcher(each->name))
            continue;
        const struct program **top = &tops[only_starts_others(each)];
        if (!*top || each->cpu_s > (*top)->cpu_s)
            *top = each;
    }
    return tops[0] ? tops[0] : tops[1];
}

enum program_rank programs_add(struct programs *programs, const struct program_id *program,
                               double cpu_s)
{
    struct program *slot = find_slot(programs, program);
    slot->cpu_s += cpu_s;
    if (!program->worker && slot->latest_of != program->language)
        note_latest(programs, slot, program->language);
    bool was_top = slot == programs_top(programs);
    /* The time is negative where it corrects an earlier one. */
    const struct program *top = was_top && cpu_s >= 0 ? slot : find_top(programs);
    programs->top = top ? (size_t)(top - programs->slots) + 1 : 0;
    return slot != top ? PROGRAM_NOT_TOP : was_top ? PROGRAM_STILL_TOP : PROGRAM_NEW_TOP;
}

const struct program *programs_top(const struct programs *programs)
{
    return programs->top ? &programs->slots[programs->top - 1] : NULL;
}
