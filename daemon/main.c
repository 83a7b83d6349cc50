#include "collectors/topology.h"
#include "daemon/config_check.h"
#include "daemon/log.h"
#include "daemon/manager.h"
#include "daemon/process.h"

enum { EXIT_USAGE = 2 };

int main(int argc, char **argv)
{
    AUTO(config_free) struct config *config = NULL;
    struct host *host = NULL;
    struct error error;
    if (config_load(argc, argv, &config, &error) < 0) {
        log_line(error.text);
        return EXIT_USAGE;
    }
    if (config->action == ACTION_HELP)
        config_print_help(stdout);
    if (config->action == ACTION_VERSION)
        puts("coretallyd " CORETALLY_VERSION);
    if (config->action > ACTION_CHECK)
        return EXIT_SUCCESS;

    topology_prepare();
    int result = host_create(config->sysfs, &host, &error);
    if (result == 0)
        result = config_check(config, host, &error);
    if (result < 0 || config->action == ACTION_CHECK) {
        if (result < 0)
            log_line(error.text);
        else
            printf("%s: no faults\n", config->file ? config->file : "the default configuration");
        if (host)
            host->destroy(host);
        return result < 0 ? EXIT_USAGE : EXIT_SUCCESS;
    }

    process_prepare();
    if (manager_run(TAKE(config), host, argc, argv, &error) < 0) {
        log_line(error.text);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
