/* The daemon's settings: built-in defaults, then the file, then the flags. */
#pragma once

#include "collectors/file.h"
#include "daemon/http/options.h"
#include "lib/profile/categories.h"
#include "store/writer.h"

enum job_pause { JOB_PAUSE_ALONE, JOB_PAUSE_ALWAYS, JOB_PAUSE_NEVER };
enum idle_gpus { IDLE_GPUS_LEAVE, IDLE_GPUS_READ };
enum profiles { PROFILES_ON, PROFILES_OFF };
enum method { METHOD_EXACT, METHOD_CPUS };
enum node_names { NODE_NAMES_TRUST, NODE_NAMES_RESOLVE };
enum action { ACTION_RUN, ACTION_CHECK, ACTION_HELP, ACTION_VERSION };

struct config {
    enum action action;
    char *file; /* the one that was read, or NULL */
    struct http_options http;
    struct retention retention;
    int64_t interval_ns;
    char *events, *definitions, *group_dir, *profile_categories;
    char *events_origin; /* where `events` was set, for messages */
    char *sysfs, *cgroup_root, *cgroup_owners, *user, *reserved_cpus;
    struct listing job_patterns;
    double co2_g_per_kwh; /* NAN for none */
    char *site, *site_certificate;
    int64_t send_interval_ns, node_timeout_ns;
    int node_names;      /* enum node_names */
    double idle_power_w; /* for each package; NAN to learn it */
    int attribution;     /* enum method */
    int profile;         /* enum profiles */
    int job_pause;       /* enum job_pause */
    int idle_gpus;       /* enum idle_gpus */
};

/* A failure names the flag, or the file and line. */
int config_load(int argc, char **argv, struct config **config, struct error *error);
void config_free(struct config *config);
DEFINE_AUTO(struct config *, config_free)

/* Applies the text of a configuration file, which is named `path` in messages. */
struct config *config_new(void);
int config_apply_text(struct config *config, const char *path, const struct buf *text,
                      struct error *error);

/* The shipped categories with the site's, which the caller frees; NULL if profiles are off. */
int config_load_categories(const struct config *config, struct categories **categories,
                           struct error *error);

/* Keeps the running values of the keys that need a restart, and names those that differed. */
void config_keep_fixed(struct config *fresh, const struct config *running, struct buf *names);

void config_print_help(FILE *out);
