#include "collectors/arrivals.h"

#include "collectors/file.h"
#include "lib/util/alloc.h"

#define LOOK_GAP_NS (2 * NS_PER_S)

struct arrivals {
    int sysfs;
    const struct arrival_watch *watches;
    int events_fd; /* has the number of the kernel's last device event */
    char events[24];
    int64_t due_ns;
    bool settling;
    size_t count;
    struct folder {
        struct listing known;
        size_t new_names; /* at the last look */
        bool arrived;
    } folders[];
};

/* Where the kernel has announced no device, one short read saves listing every folder. */
static bool may_have_changed(struct arrivals *arrivals)
{
    char events[sizeof(arrivals->events)];
    bool same = file_reread(arrivals->events_fd, events, sizeof(events)) > 0 &&
                streq(events, arrivals->events);
    memcpy(arrivals->events, events, sizeof(events));
    return !same;
}

struct arrivals *arrivals_new(int sysfs, const struct arrival_watch *watches, size_t count)
{
    struct arrivals *arrivals = xcalloc(1, sizeof(*arrivals) + count * sizeof(struct folder));
    *arrivals = (struct arrivals){sysfs, watches,
                                  openat(sysfs, "kernel/uevent_seqnum", O_RDONLY | O_CLOEXEC),
                                  .count = count};
    for (size_t row = 0; row < count; row++)
        if (watches[row].folder)
            file_list(sysfs, &arrivals->folders[row].known, "%s", watches[row].folder);
    return arrivals;
}

void arrivals_free(struct arrivals *arrivals)
{
    for (size_t row = 0; row < arrivals->count; row++)
        listing_release(&arrivals->folders[row].known);
    close_fd(&arrivals->events_fd);
    free(arrivals);
}

static size_t count_new(const struct listing *now, const struct listing *known)
{
    size_t count = 0, at = 0;
    for (size_t i = 0; i < now->count; i++) {
        while (at < known->count && strverscmp(known->names[at], now->names[i]) < 0)
            at++;
        count += at == known->count || !streq(known->names[at], now->names[i]);
    }
    return count;
}

/* A driver adds its devices one by one, and the first socket's meter must not pass for all. */
static void look_at(struct folder *folder, int sysfs, const char *path)
{
    struct listing now = {0};
    file_list(sysfs, &now, "%s", path);
    size_t new_names = count_new(&now, &folder->known);
    if (new_names && new_names == folder->new_names) {
        listing_release(&folder->known);
        *folder = (struct folder){now, .arrived = true};
    } else {
        listing_release(&now);
        folder->new_names = new_names;
    }
}

bool arrivals_look(struct arrivals *arrivals, int64_t now_ns)
{
    if (now_ns < arrivals->due_ns)
        return false;
    arrivals->due_ns = now_ns + LOOK_GAP_NS - LOOK_GAP_NS / 20;
    if (!may_have_changed(arrivals) && !arrivals->settling)
        return false;
    bool any = arrivals->settling = false;
    for (size_t row = 0; row < arrivals->count; row++) {
        struct folder *folder = &arrivals->folders[row];
        if (arrivals->watches[row].folder)
            look_at(folder, arrivals->sysfs, arrivals->watches[row].folder);
        arrivals->settling |= folder->new_names > 0;
        any |= folder->arrived;
    }
    return any;
}

enum arrival arrivals_take(struct arrivals *arrivals, size_t row)
{
    bool arrived = arrivals->folders[row].arrived;
    arrivals->folders[row].arrived = false;
    return arrived ? arrivals->watches[row].arrival : ARRIVAL_NONE;
}

bool arrivals_has_devices(const struct arrivals *arrivals, size_t row)
{
    return arrivals->folders[row].known.count > 0;
}
