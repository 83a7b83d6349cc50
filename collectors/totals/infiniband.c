/* Bytes through the ports of InfiniBand, Omni-Path and RoCE adapters. */
#include "collectors/file.h"
#include "collectors/totals/device_totals.h"
#include "lib/util/alloc.h"

#define ADAPTERS "class/infiniband"

static void find_ports(struct device_scan *scan, int sysfs)
{
    AUTO_LISTING struct listing adapters = {0};
    file_list(sysfs, &adapters, ADAPTERS);
    for (size_t i = 0; i < adapters.count; i++) {
        AUTO_LISTING struct listing ports = {0};
        file_list(sysfs, &ports, ADAPTERS "/%s/ports", adapters.names[i]);
        for (size_t k = 0; k < ports.count; k++) {
            AUTO_FREE char *name = xasprintf("%s:%s", adapters.names[i], ports.names[k]);
            AUTO_FREE char *folder =
                xasprintf(ADAPTERS "/%s/ports/%s", adapters.names[i], ports.names[k]);
            device_totals_add(scan, name, name, folder);
        }
    }
}

/* The file has such as "4: ACTIVE" or "1: DOWN". */
static bool port_is_active(int sysfs, const char *folder)
{
    enum { PORT_ACTIVE = 4 };
    return !(file_number(sysfs, "%s/state", folder) < PORT_ACTIVE);
}

static const char *const totals[] = {"infiniband_rx_bytes", "infiniband_tx_bytes", NULL};
static const char *const files[] = {"counters/port_rcv_data", "counters/port_xmit_data"};

static void open_infiniband(struct source *source)
{
    static const struct device_kind ports = {
        find_ports,
        files,
        .scale = 4,
        /* An adapter without the extended counters has 32 bits, which do not wrap. */
        .sticks_at = UINT32_MAX,
        .stuck_remedy = "This adapter counts only 16 GiB. Reset it before each job: perfquery -R.",
        .is_active = port_is_active,
        .none = "no port in " ADAPTERS " under sysfs has counters",
    };
    device_totals_open(source, &ports);
}

const struct source_driver infiniband_source =
    DEVICE_TOTALS_DRIVER("infiniband", open_infiniband, totals);
