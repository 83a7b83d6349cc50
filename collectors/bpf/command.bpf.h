/* The part of exact.bpf.c that notes a process's executable and, for an interpreter, its arguments.
 * /proc would be too late for a brief process. All of it reads the current task. */
#pragma once

#include "collectors/bpf/names.bpf.h"
#include "collectors/bpf/path.bpf.h"

MAP(commands, HASH, __u64, sizeof(struct exact_command_line), 1, 0);
MAP(blank_command, ARRAY, __u32, sizeof(struct exact_command_line), 1, 0);

__noinline __u64 hash_path(__u64 hash)
{
    struct path_walk walk = start_walk(BPF_CORE_READ(current_task(), mm, exe_file));
    for (int i = 0; i < PATH_STEPS; i++) {
        struct dentry *dentry = walk.dentry;
        hash = mix(hash, BPF_CORE_READ(dentry, d_name.hash_len));
        if (walk_up(&walk) >= STEP_ROOT)
            break;
    }
    return hash;
}

__noinline int add_component(__u64 key, __u64 dentry)
{
    struct exact_command_line *line = bpf_map_lookup_elem(&commands, &key);
    if (!line)
        return 0;
    __u64 at = line->path_size;
    barrier_var(at);
    if (at >= EXACT_PATH_BYTES)
        return 0;
    /* What passes the end lands in `arguments`, which are read later. */
    long size = bpf_probe_read_kernel_str(line->path + at, 256,
                                          BPF_CORE_READ((struct dentry *)dentry, d_name.name));
    line->path_size += size;
    return size > 0;
}

static __noinline enum step copy_step(struct path_walk *walk, __u64 key)
{
    __u64 dentry = (__u64)walk->dentry;
    enum step step = walk_up(walk);
    return step == STEP_NAME && !add_component(key, dentry) ? STEP_LOST : step;
}

/* Returns whether the path is whole. */
__noinline int copy_path(__u64 key)
{
    struct path_walk walk = start_walk(BPF_CORE_READ(current_task(), mm, exe_file));
    enum step step = STEP_NAME;
    for (int i = 0; i < PATH_STEPS && step < STEP_ROOT; i++)
        step = copy_step(&walk, key);
    return step == STEP_ROOT;
}

__noinline int may_be_interpreter(__u64 name)
{
#define INTERPRETER(start, ...)                                                                    \
    if (NAME_BEGINS(name, start))                                                                  \
        return 1;
#include "lib/accounting/interpreters.def"
    return 0;
}

/* `name` has the first 8 bytes of the executable's. Returns the key of the command, or 0. */
__noinline __u64 note_command(__u64 name, __u32 uid)
{
    struct task_struct *task = current_task();
    __u64 start = BPF_CORE_READ(task, mm, arg_start), end = BPF_CORE_READ(task, mm, arg_end);
    int interpreter = end > start && may_be_interpreter(name);
    __u32 zero = 0;
    __u64 key = hash_path(mix(name, uid));
    if (interpreter)
        key = mix(mix(mix(key, BPF_CORE_READ(task, tgid)), BPF_CORE_READ(task, self_exec_id)),
                  BPF_CORE_READ(task, group_leader, start_time));
    if (bpf_map_lookup_elem(&commands, &key))
        return key;
    struct exact_command_line *line = bpf_map_lookup_elem(&blank_command, &zero);
    if (!line || !take_place(POOL_COMMANDS, uid))
        return 0;
    /* Another CPU may have come first. */
    if (bpf_map_update_elem(&commands, &key, line, BPF_NOEXIST) != 0 ||
        !(line = bpf_map_lookup_elem(&commands, &key)))
        return key;
    if (!copy_path(key) || line->path_size > EXACT_PATH_BYTES)
        line->path_size = 0;
    if (!interpreter)
        return key;
    __u64 size = end - start;
    line->cut = size > sizeof(line->arguments);
    barrier_var(size);
    if (size > sizeof(line->arguments))
        size = sizeof(line->arguments);
    if (bpf_probe_read_user(line->arguments, size, (void *)start) == 0)
        line->size = size;
    return key;
}
