#include "daemon/config_check.h"

#include <sys/stat.h>

#include "daemon/http/server.h"
#include "daemon/log.h"
#include "daemon/process.h"
#include "daemon/sampling/sampler.h"

int config_check(const struct config *config, const struct host *host, struct error *error)
{
    AUTO(event_plan_free) struct event_plan *plan = NULL;
    AUTO(categories_free) struct categories *categories = NULL;
    struct identity identity;
    struct stat status;
    if (config->cgroup_root && (stat(config->cgroup_root, &status) < 0 || !S_ISDIR(status.st_mode)))
        return FAIL(error, ENOENT, "cgroup-root: %s is not a folder", config->cgroup_root);
    int result = sampler_plan(config, host, &plan, error);
    for (size_t i = 0; plan && i < plan->warnings.count; i++)
        log_line(plan->warnings.items[i]);
    if (result == 0)
        result = config_load_categories(config, &categories, error);
    if (result == 0)
        result = identity_find(config->user, &identity, error);
    return result < 0 ? result : http_check(&config->http, error);
}
