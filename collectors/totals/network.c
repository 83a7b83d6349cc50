/* Bytes through the node's physical network interfaces. */
#include <net/if_arp.h>

#include "collectors/file.h"
#include "collectors/totals/device_totals.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define INTERFACES "class/net"

/* Loopback, bonds, bridges, VLANs and veths have no device. One that has a device and lies over
 * another, as Hyper-V's does over its virtual function, repeats that one's bytes. IPoIB's are in
 * its InfiniBand port's. */
static bool is_physical(int sysfs, const char *folder)
{
    AUTO_FREE char *device = xasprintf("%s/device", folder);
    if (faccessat(sysfs, device, F_OK, AT_SYMLINK_NOFOLLOW) < 0 ||
        file_number(sysfs, "%s/type", folder) == ARPHRD_INFINIBAND)
        return false;
    AUTO_LISTING struct listing entries = {0};
    file_list(sysfs, &entries, "%s", folder);
    for (size_t i = 0; i < entries.count; i++)
        if (text_after(entries.names[i], "lower_"))
            return false;
    return true;
}

static void find_interfaces(struct device_scan *scan, int sysfs)
{
    AUTO_LISTING struct listing interfaces = {0};
    file_list(sysfs, &interfaces, INTERFACES);
    for (size_t i = 0; i < interfaces.count; i++) {
        const char *name = interfaces.names[i];
        AUTO_FREE char *folder = xasprintf(INTERFACES "/%s", name);
        if (!is_physical(sysfs, folder))
            continue;
        /* The index outlasts a new name, and changes when the interface is made again. */
        char index[16];
        bool indexed = file_read(sysfs, index, sizeof(index), "%s/ifindex", folder) > 0;
        device_totals_add(scan, indexed ? index : name, name, folder);
    }
}

static const char *const totals[] = {"network_rx_bytes", "network_tx_bytes", NULL};
static const char *const files[] = {"statistics/rx_bytes", "statistics/tx_bytes"};

static void open_network(struct source *source)
{
    static const struct device_kind interfaces = {
        find_interfaces, files, .scale = 1,
        .none = "there is no physical interface in " INTERFACES " under sysfs"};
    device_totals_open(source, &interfaces);
}

const struct source_driver network_source = DEVICE_TOTALS_DRIVER("network", open_network, totals);
