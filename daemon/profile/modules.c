#include "daemon/profile/modules.h"

#include <search.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define MODULE_LIMIT 2048
/* Modules that samples or reads wait for cannot be forgotten, so no user may hold them all. */
#define USER_HELD_MODULES (MODULE_LIMIT / 4)
#define UNUSED_NS (300 * NS_PER_S)
#define READ_LIMIT_NS (SYMBOL_READ_LIMIT_S * NS_PER_S)
#define ALL_TABLES_LIMIT (4 * (size_t)SYMBOL_TABLE_LIMIT)

/* A user has so many reads at once. One that is slow may be stuck on a file system, and holds up no
 * other; but even SIGKILL does not end all of those, so they have a limit too. */
#define USER_READS 2
#define SLOW_NS (500 * NS_PER_MS)
#define USER_STUCK_READS 16
#define ALL_READS 128
/* A user's reads together may take a tenth of the time, after a burst. */
#define READ_REST 10
#define READ_CREDIT_NS (1200 * NS_PER_S)
/* A file that was gone with its process may be found through the next. */
#define FIRST_RETRY_NS (100 * NS_PER_MS)
#define LAST_RETRY_NS (3600 * NS_PER_S)

#define OWN_USER (-1)

struct module {
    uint64_t key;
    int64_t guest; /* a user other than the process's, for whom it is read; or OWN_USER */
    struct modules *modules;
    struct symbol_request request;
    char *name;
    struct symbol_table table;
    size_t users;
    int64_t used_ns;

    int64_t wanted_ns, started_ns; /* 0 unless it waits for a read, and that has begun */
    int64_t retry_ns, retry_gap_ns;
    sd_event_source *reader;
    int table_fd;
};

struct reading_user {
    uint32_t uid;
    int64_t paid_ns; /* until when their reads so far have used their share of time */
};

struct modules {
    sd_event *event;
    struct helper *helper;
    void (*on_read)(void *context);
    void *context;
    struct module **all;
    size_t count;
    void *by_key; /* a search tree of the same */
    struct reading_user *users;
    size_t n_users;
    size_t queued, reading, in_use;
    struct module_counts counts;
};

static int compare_modules(const void *left, const void *right)
{
    const struct module *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->guest > b->guest) - (a->guest < b->guest);
}

static struct module *find(const struct modules *modules, uint64_t key, int64_t guest)
{
    static struct module wanted;
    wanted.key = key;
    wanted.guest = guest;
    struct module **found = tfind(&wanted, &modules->by_key, compare_modules);
    return found ? *found : NULL;
}

static struct module *add(struct modules *modules, uint64_t key, int64_t guest, const char *name)
{
    struct module *module = *APPEND(modules->all, modules->count) = xcalloc(1, sizeof(*module));
    *module = (struct module){key, guest, modules, .name = xstrdup(name), .table_fd = -1};
    if (!tsearch(module, &modules->by_key, compare_modules))
        abort();
    return module;
}

static void drop_table(struct module *module)
{
    module->modules->counts.bytes -= module->table.size;
    symbol_table_unmap(&module->table);
}

static void end_read(struct module *module)
{
    module->modules->reading -= module->reader != NULL;
    module->reader = sd_event_source_disable_unref(module->reader);
    close_fd(&module->table_fd);
    module->wanted_ns = module->started_ns = 0;
}

static void remove_at(struct modules *modules, size_t index)
{
    AUTO_FREE struct module *module = modules->all[index];
    modules->all[index] = modules->all[--modules->count];
    tdelete(module, &modules->by_key, compare_modules);
    end_read(module);
    drop_table(module);
    free(module->name);
}

static int latest_first(const void *left, const void *right)
{
    const struct module *a = *(struct module *const *)left, *b = *(struct module *const *)right;
    return (a->used_ns < b->used_ns) - (a->used_ns > b->used_ns);
}

static bool is_held(const struct module *module)
{
    return module->users || module->wanted_ns;
}

static bool holds_too_many(const struct modules *modules, uint32_t uid)
{
    size_t own = 0;
    if (modules->in_use + modules->queued + modules->reading < USER_HELD_MODULES)
        return false;
    for (size_t i = 0; i < modules->count; i++)
        own += is_held(modules->all[i]) && modules->all[i]->request.uid == uid;
    return own >= USER_HELD_MODULES;
}

static void forget_older_half(struct modules *modules)
{
    qsort(modules->all, modules->count, sizeof(struct module *), latest_first);
    for (size_t i = modules->count; i-- > 0 && modules->count > MODULE_LIMIT / 2;)
        if (!is_held(modules->all[i]))
            remove_at(modules, i);
}

bool modules_announce(struct modules *modules, const struct leaf_file *file, int64_t now_ns)
{
    size_t length = MIN(file->length, sizeof(file->names));
    struct module *module = find(modules, file->key, OWN_USER);
    bool full = !module && modules->count >= MODULE_LIMIT;
    if (full)
        forget_older_half(modules);
    if (!length || file->names[length - 1] || (!module && modules->count >= MODULE_LIMIT))
        return false;
    if (!module) {
        module = add(modules, file->key, OWN_USER, file->names);
        text_repair_utf8(module->name);
    }
    struct symbol_request *request = &module->request;
    request->gid = file->gid;
    request->parent = (int)file->parent;
    request->version = file->version;
    request->path[length] = '\0';
    for (const char *name = file->names; length; name += strlen(name) + 1) {
        length -= strlen(name) + 1;
        request->path[length] = '/';
        memcpy(request->path + length + 1, name, strlen(name));
    }
    module->used_ns = now_ns;
    return full;
}

static struct reading_user *find_user(struct modules *modules, uint32_t uid, int64_t now_ns)
{
    for (size_t i = modules->n_users; i-- > 0;)
        if (modules->users[i].paid_ns < now_ns)
            modules->users[i] = modules->users[--modules->n_users];
        else if (modules->users[i].uid == uid)
            return &modules->users[i];
    struct reading_user *user = APPEND(modules->users, modules->n_users);
    *user = (struct reading_user){uid, now_ns};
    return user;
}

/* The tables of the user who has just added one go first, if they have over half of the room. */
static void make_room(struct modules *modules, const struct module *added)
{
    for (;;) {
        struct module *oldest = NULL, *own_oldest = NULL;
        size_t own_bytes = added->table.size;
        for (size_t i = 0; i < modules->count; i++) {
            struct module *module = modules->all[i];
            if (!module->table.size || module == added)
                continue;
            if (!oldest || module->used_ns < oldest->used_ns)
                oldest = module;
            if (module->request.uid != added->request.uid)
                continue;
            own_bytes += module->table.size;
            if (!own_oldest || module->used_ns < own_oldest->used_ns)
                own_oldest = module;
        }
        if (own_oldest && own_bytes > ALL_TABLES_LIMIT / 2)
            drop_table(own_oldest);
        else if (oldest && modules->counts.bytes > ALL_TABLES_LIMIT)
            drop_table(oldest);
        else
            return;
    }
}

static void note_failure(struct module *module, int64_t cost_ns, int64_t now_ns)
{
    module->retry_gap_ns = MIN(MAX(4 * module->retry_gap_ns, FIRST_RETRY_NS), LAST_RETRY_NS);
    module->retry_ns = now_ns + module->retry_gap_ns + (cost_ns > SLOW_NS ? 60 * cost_ns : 0);
    module->modules->counts.failed++;
}

static int on_reader_gone(sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
                          void *context)
{
    struct module *module = context;
    struct modules *modules = module->modules;
    uint64_t now_us;
    sd_event_now(sd_event_source_get_event(source), CLOCK_MONOTONIC, &now_us);
    int64_t now_ns = (int64_t)now_us * NS_PER_US;
    int64_t cost_ns = MIN(MAX(now_ns - module->started_ns, 0), READ_LIMIT_NS);
    find_user(modules, module->request.uid, now_ns)->paid_ns += READ_REST * cost_ns;
    if (symbol_table_map(&module->table, module->table_fd)) {
        modules->counts.read++;
        modules->counts.bytes += module->table.size;
        make_room(modules, module);
    } else {
        note_failure(module, cost_ns, now_ns);
    }
    end_read(module);
    modules->on_read(modules->context);
    return 0;
}

static bool start_read(struct module *module)
{
    struct modules *modules = module->modules;
    int pair[2];
    module->table_fd = memfd_create("coretally-symbols", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (module->table_fd < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return false;
    AUTO_CLOSE int ours = pair[0], theirs = pair[1];
    if (send(ours, &module->request, sizeof(module->request), MSG_DONTWAIT) < 0 ||
        helper_read_symbols(modules->helper, (int[]){theirs, module->table_fd}) < 0 ||
        sd_event_add_io(modules->event, &module->reader, ours, 0, on_reader_gone, module) < 0)
        return false;
    sd_event_source_set_io_fd_own(module->reader, true);
    take_fd(&ours);
    modules->reading++;
    return true;
}

/* Returns false if it has to wait. */
static bool try_read(struct module *module, int64_t now_ns)
{
    struct modules *modules = module->modules;
    size_t own = 0, quick = 0;
    for (size_t i = 0; i < modules->count; i++) {
        const struct module *other = modules->all[i];
        bool same = other->reader && other->request.uid == module->request.uid;
        own += same;
        quick += same && now_ns - other->started_ns < SLOW_NS;
    }
    bool refused =
        own >= USER_STUCK_READS || now_ns - module->wanted_ns > READ_LIMIT_NS ||
        find_user(modules, module->request.uid, now_ns)->paid_ns > now_ns + READ_CREDIT_NS;
    if (!refused && (quick >= USER_READS || modules->reading >= ALL_READS))
        return false;
    module->started_ns = now_ns;
    if (refused || !start_read(module)) {
        note_failure(module, 0, now_ns);
        end_read(module);
    }
    return true;
}

void modules_start_reads(struct modules *modules, int64_t now_ns)
{
    int64_t busy_uid = -1;
    for (size_t i = 0; modules->queued && i < modules->count; i++) {
        struct module *module = modules->all[i];
        if (!module->wanted_ns || module->started_ns || module->request.uid == busy_uid)
            continue;
        if (try_read(module, now_ns))
            modules->queued--;
        else
            busy_uid = module->request.uid;
    }
}

struct module *modules_use(struct modules *modules, const struct leaf_sample *sample,
                           const struct leaf_place *place, uint32_t uid, int64_t now_ns)
{
    uint64_t key = place->file_key;
    struct module *announced = find(modules, key, OWN_USER);
    struct module *module = !announced || uid == sample->uid ? announced : find(modules, key, uid);
    if (!module && announced && modules->count < 2 * (size_t)MODULE_LIMIT) {
        module = add(modules, key, uid, announced->name);
        module->request = announced->request;
        module->request.by_path_only = true;
    }
    if (!module || (!is_held(module) && holds_too_many(modules, uid)))
        return NULL;
    modules->in_use += !module->users++;
    module->used_ns = announced->used_ns = now_ns;
    if (module->table.header || module->started_ns || now_ns < module->retry_ns)
        return module;
    /* The latest process is the likeliest to be there still. */
    module->request.uid = uid;
    module->request.pid = (int)sample->pid;
    module->request.start = place->start;
    module->request.end = place->end;
    if (!module->wanted_ns) {
        module->wanted_ns = now_ns;
        modules->queued++;
    }
    return module;
}

void module_release(struct module *module)
{
    if (module)
        module->modules->in_use -= !--module->users;
}

void modules_trim(struct modules *modules, int64_t now_ns)
{
    for (size_t i = 0; modules->counts.bytes && i < modules->count; i++)
        if (now_ns - modules->all[i]->used_ns > UNUSED_NS)
            drop_table(modules->all[i]);
}

bool module_is_ready(const struct module *module, int64_t now_ns)
{
    return !module || !module->wanted_ns || now_ns - module->wanted_ns > READ_LIMIT_NS;
}

const char *module_name(const struct module *module)
{
    return module->guest == OWN_USER || module->table.header ? module->name : NULL;
}

const struct symbol_table *module_table(const struct module *module)
{
    return &module->table;
}

struct module_counts modules_counts(const struct modules *modules)
{
    return modules->counts;
}

struct modules *modules_new(sd_event *event, struct helper *helper, void (*on_read)(void *context),
                            void *context)
{
    struct modules *modules = xcalloc(1, sizeof(*modules));
    *modules = (struct modules){event, helper, on_read, context};
    return modules;
}

void modules_free(struct modules *modules)
{
    while (modules->count)
        remove_at(modules, modules->count - 1);
    free(modules->all);
    free(modules->users);
    free(modules);
}
