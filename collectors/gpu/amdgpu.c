#include "collectors/gpu/amdgpu.h"

#include <sys/stat.h>

#include "collectors/file.h"
#include "collectors/gpu/amdgpu_metrics.h"
#include "collectors/gpu/kfd.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define CARDS "class/drm"
/* New partitions, or a reload of the driver, change the ids and the folders. */
#define RESCAN_NS (10 * NS_PER_S)

/* PCI device ids. */
enum { MI250X = 0x7408, MI250 = 0x740c, MI210 = 0x740f, MI200_VF = 0x7410, MI300A = 0x74a0 };

struct card {
    char folder[64], hwmon[128]; /* under sysfs */
    char address[24];            /* on the PCI bus */
    char name[96];
    unsigned device_id;
    bool apu;
    double memory_bytes;
    struct gpu_meter meter;
};

struct amdgpu {
    int sysfs;
    bool package_metered;
    struct card *cards; /* in the order of their addresses */
    size_t count;
    struct kfd kfd;
    int64_t scan_ns; /* when the next is due */
};

struct amdgpu *amdgpu_new(int sysfs, bool package_metered)
{
    struct amdgpu *amdgpu = xcalloc(1, sizeof(*amdgpu));
    *amdgpu = (struct amdgpu){sysfs, package_metered};
    return amdgpu;
}

void amdgpu_free(struct amdgpu *amdgpu)
{
    kfd_release(&amdgpu->kfd);
    free(amdgpu->cards);
    free(amdgpu);
}

static bool has_file(int sysfs, const struct card *card, const char *name)
{
    AUTO_FREE char *path = xasprintf("%s/%s", card->folder, name);
    return faccessat(sysfs, path, F_OK, 0) == 0;
}

/* None of these files wakes the GPU. A partition has a card of its own too, which lacks them. */
static bool find_card(int sysfs, const char *name, struct card *card)
{
    char text[1024];
    snprintf(card->folder, sizeof(card->folder), CARDS "/%.32s/device", name);
    if (!text_after(name, "card") || strchr(name, '-') ||
        !(has_file(sysfs, card, "mem_info_vram_used") || has_file(sysfs, card, "gpu_busy_percent")))
        return false;
    file_read(sysfs, text, sizeof(text), "%s/uevent", card->folder);
    const char *slot = strstr(text, "PCI_SLOT_NAME=");
    slot = slot ? strchr(slot, '=') + 1 : name;
    snprintf(card->address, sizeof(card->address), "%.*s", (int)strcspn(slot, "\n"), slot);
    file_read(sysfs, text, sizeof(text), "%s/device", card->folder);
    card->device_id = strtoul(text, NULL, 16);
    card->apu = card->device_id == MI300A;
    if (file_read(sysfs, card->name, sizeof(card->name), "%s/product_name", card->folder) <= 0)
        snprintf(card->name, sizeof(card->name), "AMD GPU %04x", card->device_id);
    card->memory_bytes = file_number(sysfs, "%s/mem_info_vram_total", card->folder);
    AUTO_LISTING struct listing hwmons = {0};
    file_list(sysfs, &hwmons, "%s/hwmon", card->folder);
    snprintf(card->hwmon, sizeof(card->hwmon), "%s/hwmon/%.32s", card->folder,
             hwmons.count ? hwmons.names[0] : "");
    return true;
}

static int compare_addresses(const void *a, const void *b)
{
    return strcmp(((const struct card *)a)->address, ((const struct card *)b)->address);
}

/* Only a card's first partition has its render device, and the others are known by address. */
static int card_of(const struct amdgpu *amdgpu, const struct kfd_node *node)
{
    AUTO_FREE char *path = xasprintf(CARDS "/renderD%u/device", node->render_minor);
    struct stat rendered, folder;
    bool has_device = fstatat(amdgpu->sysfs, path, &rendered, 0) == 0;
    int found = -1;
    for (int i = 0; i < (int)amdgpu->count; i++) {
        const struct card *card = &amdgpu->cards[i];
        if (has_device && fstatat(amdgpu->sysfs, card->folder, &folder, 0) == 0 &&
            folder.st_ino == rendered.st_ino)
            return i;
        if (found < 0 && text_after(card->address, node->device))
            found = i;
    }
    return found;
}

static void scan(struct amdgpu *amdgpu)
{
    AUTO_LISTING struct listing names = {0};
    AUTO_FREE struct card *before = TAKE(amdgpu->cards);
    size_t n_before = amdgpu->count;
    amdgpu->count = 0;
    file_list(amdgpu->sysfs, &names, CARDS);
    for (size_t i = 0; i < names.count; i++) {
        struct card card = {0};
        if (!find_card(amdgpu->sysfs, names.names[i], &card))
            continue;
        for (size_t k = 0; k < n_before; k++)
            if (streq(before[k].address, card.address)) {
                card.meter = before[k].meter;
                card.apu = before[k].apu;
            }
        *APPEND(amdgpu->cards, amdgpu->count) = card;
    }
    if (!amdgpu->count)
        return;
    qsort(amdgpu->cards, amdgpu->count, sizeof(*amdgpu->cards), compare_addresses);
    kfd_load(&amdgpu->kfd, amdgpu->sysfs);
    for (size_t i = 0; i < amdgpu->kfd.count; i++)
        amdgpu->kfd.nodes[i].gpu = card_of(amdgpu, &amdgpu->kfd.nodes[i]);
}

/* Up to Linux 6.12, reading a sensor wakes the GPU and restarts its timer for going to sleep. */
static bool must_leave_alone(int sysfs, const struct card *card, bool wanted_awake)
{
    char text[32];
    file_read(sysfs, text, sizeof(text), "%s/power/runtime_status", card->folder);
    if (text_after(text, "suspend"))
        return true;
    if (wanted_awake || !(file_number(sysfs, "%s/power/runtime_suspended_time", card->folder) > 0))
        return false;
    file_read(sysfs, text, sizeof(text), "%s/power/control", card->folder);
    return streq(text, "auto");
}

static bool has_two_dies(const struct card *card)
{
    return card->device_id == MI250X || card->device_id == MI250;
}

static double read_counter_j(int sysfs, struct card *card)
{
    AUTO_FREE char *path = xasprintf("%s/gpu_metrics", card->folder);
    AUTO_BUF struct buf table = {0};
    bool aldebaran = has_two_dies(card) || card->device_id == MI210 || card->device_id == MI200_VF;
    file_load(sysfs, path, 1 << 16, &table, NULL);
    card->apu |= amdgpu_metrics_of_apu((const uint8_t *)table.data, table.length);
    double joules = amdgpu_metrics_energy_j((const uint8_t *)table.data, table.length, aldebaran);
    return isnan(joules) ? file_number(sysfs, "%s/energy1_input", card->hwmon) / 1e6 : joules;
}

/* A GPU has the average, the instant's power or both, by its model and the kernel's release. */
static double read_power_w(int sysfs, const struct card *card)
{
    double microwatts = file_number(sysfs, "%s/power1_average", card->hwmon);
    if (isnan(microwatts))
        microwatts = file_number(sysfs, "%s/power1_input", card->hwmon);
    return microwatts / 1e6;
}

/* The first die of an MI250 measures the whole card. The dies share that by their use. */
static void split_card(struct gpu_reading *first, struct gpu_reading *second)
{
    double busy = first->utilization + second->utilization;
    second->energy_j = first->energy_j * (busy > 0 ? second->utilization / busy : 0.5);
    first->energy_j -= second->energy_j;
    second->unmetered = first->unmetered;
    if (first->unmetered)
        gpu_add_trouble(second, "the first die of its card gives no power");
}

/* `first_die` is the reading of the die that would measure for this one, or NULL. */
static void read_card(const struct amdgpu *amdgpu, struct card *card, int64_t now_ns,
                      struct gpu_reading *first_die, struct gpu_reading *gpu)
{
    int sysfs = amdgpu->sysfs;
    double percent = file_number(sysfs, "%s/gpu_busy_percent", card->folder);
    gpu_set_usage(gpu, percent, file_number(sysfs, "%s/mem_info_vram_used", card->folder),
                  card->memory_bytes);
    if (isnan(percent))
        gpu_add_trouble(gpu, "its gpu_busy_percent cannot be read");

    double counter_j = read_counter_j(sysfs, card);
    gpu->in_package = card->apu && amdgpu->package_metered;
    if (card->apu)
        gpu_add_trouble(gpu, gpu->in_package ? "it is an APU, whose energy counts as the package's"
                                             : "it is an APU, whose energy includes its CPU's");
    if (gpu->in_package)
        return;
    double power_w = counter_j > 0 ? NAN : read_power_w(sysfs, card);
    if (first_die && !(counter_j > 0) && !(power_w > 0))
        split_card(first_die, gpu);
    else
        gpu_meter_advance(&card->meter, counter_j, power_w, "its power cannot be read", now_ns,
                          gpu);
}

void amdgpu_read(struct amdgpu *amdgpu, uint64_t keep_awake, struct gpu_readings *readings,
                 struct source_status *status)
{
    if (!amdgpu->count || readings->read_ns >= amdgpu->scan_ns) {
        scan(amdgpu);
        amdgpu->scan_ns = readings->read_ns + RESCAN_NS;
    }
    if (!amdgpu->count)
        source_off(status, "On a node with AMD GPUs: modprobe amdgpu.",
                   "there is no amdgpu device in " CARDS " under sysfs");
    if (amdgpu->count > GPU_LIMIT)
        source_off(status, NULL, "there are %zu GPUs, and the limit is %d", amdgpu->count,
                   GPU_LIMIT);
    if (!amdgpu->count || amdgpu->count > GPU_LIMIT)
        return;

    for (unsigned i = 0; i < amdgpu->count; i++)
        gpu_readings_add(readings, amdgpu->cards[i].name, GPU_LIMIT + i);
    struct gpu_reading *gpus = readings->all + readings->count - amdgpu->count, *first_die = NULL;
    if (!kfd_list_processes(&amdgpu->kfd, amdgpu->sysfs, gpus, amdgpu->count))
        amdgpu->scan_ns = 0;
    for (size_t i = 0; i < amdgpu->count; i++) {
        struct card *card = &amdgpu->cards[i];
        gpus[i].unread = must_leave_alone(amdgpu->sysfs, card,
                                          keep_awake >> gpus[i].slot & 1 || gpus[i].n_processes);
        if (gpus[i].unread)
            card->meter = (struct gpu_meter){0};
        else
            read_card(amdgpu, card, readings->read_ns, has_two_dies(card) ? first_die : NULL,
                      &gpus[i]);
        /* The dies of a card follow each other on the bus. */
        bool measures_alone = !first_die || card->meter.counter_j > 0 || card->meter.power_w > 0;
        first_die = has_two_dies(card) && measures_alone ? &gpus[i] : NULL;
    }
}
