/* The part of exact.bpf.c that follows memory. It adds up the anonymous pages that each process has
 * gained since it was forked or came to its owner. No page is gained by two processes, so the sum
 * never exceeds what they need together, and it is known at every moment. */
#pragma once

/* Smaller changes are passed over, so that most page faults cost one comparison. */
#define MEMORY_STEP_PAGES 32

/* By the address of its mm_struct. */
struct address_space {
    __u64 owner;
    __s64 least_anon, least_shmem; /* since it came to that owner */
    __s64 counted;                 /* its part of the owner's total */
    __u64 uid;                     /* whose place it takes */
};

/* By owner, or by the key of a job, whose total is that of its owners. */
struct memory_total {
    __s64 pages;
    __u64 job_key;
};

/* For each CPU, the last change that was looked into. */
struct last_change {
    __u64 mm;
    __s64 pages;
} __attribute__((aligned(64)));

MAP(spaces, HASH, __u64, sizeof(struct address_space), 1, 0);
MAP(memory_totals, LRU_HASH, __u64, sizeof(struct memory_total), 1, 0);
MAP(last_changes, ARRAY, __u32, sizeof(struct last_change), 1, 0);

/* The verifier of Linux 5.10 refuses a typed read from an array of atomic_long_t. */
#define RESIDENT_PAGES(mm, member)                                                                 \
    (bpf_core_type_exists(struct mm_rss_stat)                                                      \
         ? BPF_CORE_READ((struct mm_struct___atomic *)(mm), rss_stat.count[member].counter)        \
         : (mm)->rss_stat[member].count)

static __always_inline struct memory_total *find_total(__u64 key)
{
    struct memory_total fresh = {0}, *total = bpf_map_lookup_elem(&memory_totals, &key);
    if (total)
        return total;
    bpf_map_update_elem(&memory_totals, &key, &fresh, BPF_NOEXIST);
    return bpf_map_lookup_elem(&memory_totals, &key);
}

/* Returns the job's new total. */
static __always_inline __s64 add_job_pages(__u64 job_key, __s64 pages)
{
    struct memory_total *total = job_key ? find_total(job_key) : NULL;
    if (!total)
        return 0;
    __sync_fetch_and_add(&total->pages, pages);
    return total->pages;
}

static __always_inline int set_job(__u64 owner, __u64 job_key)
{
    struct memory_total *total = find_total(owner);
    if (!total || total->job_key == job_key)
        return 0;
    __u64 before = total->job_key;
    total->job_key = job_key;
    add_job_pages(before, -total->pages);
    add_job_pages(job_key, total->pages);
    return 0;
}

struct memory_sums {
    __s64 owner_pages, job_pages;
    __u64 job_key;
};

/* Threads on other CPUs may do this at once. Each adds the same to the part as to the totals, so
 * the next change puts both right. */
static __always_inline void count_pages(struct address_space *space, __s64 pages,
                                        struct memory_sums *sums)
{
    struct memory_total *total = find_total(space->owner);
    if (!total)
        return;
    __s64 more = pages - space->counted;
    __sync_fetch_and_add(&space->counted, more);
    __sync_fetch_and_add(&total->pages, more);
    *sums = (struct memory_sums){total->pages, 0, total->job_key};
    sums->job_pages = add_job_pages(sums->job_key, more);
}

static __always_inline void forget_space(const struct here *here, __u64 address,
                                         struct address_space *space)
{
    struct memory_sums sums = {0};
    __u32 uid = space->uid;
    if (space->counted) {
        count_pages(space, 0, &sums);
        note_pages(here, space->owner, sums.owner_pages);
    }
    if (bpf_map_delete_elem(&spaces, &address) == 0)
        free_place(here, POOL_SPACES, uid);
}

/* Shared memory may be mapped by several processes, so only this one's is added. */
static __always_inline void note_peak(const struct here *here, struct task_struct *task,
                                      __u64 owner, const struct memory_sums *sums, __s64 shmem)
{
    struct exact_thread *thread = find_thread(here, task, owner, tid_of(here, task));
    if (!thread)
        return;
    if (sums->owner_pages + shmem > thread->peak_pages)
        thread->peak_pages = sums->owner_pages + shmem;
    if (sums->job_pages + shmem > thread->job_peak_pages || sums->job_key != thread->job_key) {
        thread->job_peak_pages = sums->job_pages + shmem > 0 ? sums->job_pages + shmem : 0;
        thread->job_key = sums->job_key;
    }
}

/* A flush can interrupt this one, so of the CPU's state it changes only the pages. */
SEC("tp_btf/rss_stat")
int on_rss(__u64 *args)
{
    struct mm_struct *mm = (void *)args[0];
    __u64 address = (__u64)mm, member = (__u32)args[1];
    __u32 cpu = bpf_get_smp_processor_id();
    if (member != MM_ANONPAGES && member != MM_SHMEMPAGES)
        return 0;
    struct last_change *last = bpf_map_lookup_elem(&last_changes, &cpu);
    __s64 anon = RESIDENT_PAGES(mm, MM_ANONPAGES), shmem = RESIDENT_PAGES(mm, MM_SHMEMPAGES);
    int ended = !mm->mm_users.counter;
    __s64 pages = ended ? -(1LL << 40) : anon + shmem;
    if (!last || (last->mm == address && pages > last->pages - MEMORY_STEP_PAGES &&
                  pages < last->pages + MEMORY_STEP_PAGES))
        return 0;
    *last = (struct last_change){address, pages};

    struct here here;
    if (!find_here(&here))
        return 0;
    struct task_struct *task = current_task();
    struct address_space *space = bpf_map_lookup_elem(&spaces, &address);
    /* Other tasks change it too: by a fork, by reclaim, or by truncating a file that it maps. */
    int own = !ended && (__u64)READ(&here, task, mm) == address && here.globals->record_threads;
    __u64 owner = 0;
    if (own)
        owner = owner_of(&here, READ(&here, task, cgroups), task_tag(&here, task));
    if (space && (ended || (own && owner != space->owner))) {
        forget_space(&here, address, space);
        space = NULL;
    }
    if (!space) {
        struct address_space fresh = {owner, anon, shmem, 0, uid_of(&here, task)};
        if (own && take_place(POOL_SPACES, fresh.uid) &&
            bpf_map_update_elem(&spaces, &address, &fresh, BPF_NOEXIST) != 0)
            free_place(&here, POOL_SPACES, fresh.uid);
        return 0;
    }
    if (anon < space->least_anon)
        space->least_anon = anon;
    if (shmem < space->least_shmem)
        space->least_shmem = shmem;
    struct memory_sums sums = {0};
    count_pages(space, anon - space->least_anon, &sums);
    if (!own)
        return 0;
    note_peak(&here, task, owner, &sums, shmem - space->least_shmem);
    note_pages(&here, owner, sums.owner_pages);
    return 0;
}
