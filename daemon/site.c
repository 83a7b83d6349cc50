#include "daemon/site.h"

#include "lib/util/alloc.h"
#include "lib/util/site_protocol.h"

void site_configure(const struct config *config, const struct config *old, struct writer *writer)
{
    /* A sender must also be woken to learn that it has no site any more. */
    AUTO_FREE char *path = xasprintf("%s" SITE_WAKEUP_SUFFIX, config->http.socket);
    if (config->site || (old && old->site))
        writer_set_wakeup_file(writer, path);
    if (!config->site)
        writer_set_wakeup_file(writer, NULL);
    writer_set_node_timeout(writer, config->http.role == HOST_NODE ? 0 : config->node_timeout_ns);
}

static int no_counter(UNUSED struct host *host, UNUSED const struct perf_request *request,
                      UNUSED int leader)
{
    return -ENOENT;
}

static int no_meter(UNUSED struct host *host, UNUSED const char *path)
{
    return -ENOENT;
}

static int no_msr(UNUSED struct host *host, UNUSED int cpu)
{
    return -ENOENT;
}

void site_withhold_sources(struct host *host)
{
    host->perf_open = no_counter;
    host->meter_open = no_meter;
    host->msr_open = no_msr;
}
