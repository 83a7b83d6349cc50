#include "daemon/config.h"

#include <getopt.h>
#include <strings.h>

#include "collectors/config_file.h"
#include "collectors/events/plan.h"
#include "lib/accounting/cgroup_pattern.h"
#include "lib/util/alloc.h"
#include "lib/util/cpus.h"
#include "lib/util/site_protocol.h"
#include "lib/util/text.h"
#include "lib/util/timefmt.h"

#define DEFAULT_CONFIG "/etc/coretally/coretally.conf"

enum kind {
    TEXT,
    REQUIRED_TEXT,
    DURATION,
    INTERVAL,
    SIZE,
    SIZE_OR_WORD,
    WATTS,
    GRAMS,
    CHOICE,
    PATTERN
};

#define AT(member) offsetof(struct config, member)

static const struct key {
    const char *name, *argument;
    enum kind kind;
    size_t offset;
    const char *fallback, *help;
    bool fixed; /* needs a restart */
} keys[] = {
    {"database", "FILE", REQUIRED_TEXT, AT(http.database), DEFAULT_DATABASE, "the database", true},
    {"listen", "HOST:PORT", REQUIRED_TEXT, AT(http.listen), "127.0.0.1:" DEFAULT_PORT,
     "the TCP address, or none", true},
    {"socket", "PATH", REQUIRED_TEXT, AT(http.socket), DEFAULT_SOCKET, "the Unix socket", true},
    {"user", "NAME", TEXT, AT(user), NULL, "whom to become, when started as root", true},
    {"interval", "DURATION", INTERVAL, AT(interval_ns), "1s", "between samples; at least 10ms"},
    {"events", "LIST", REQUIRED_TEXT, AT(events), DEFAULT_EVENTS, "events, presets or groups"},
    {"definitions", "FILES", TEXT, AT(definitions), NULL, "PAPI or vendor event files"},
    {"group-dir", "DIR", TEXT, AT(group_dir), "/etc/coretally/groups", "the site's event groups"},
    {"sysfs", "DIR", REQUIRED_TEXT, AT(sysfs), "/sys", "where to look for energy meters", true},
    {"idle-power", "WATTS", WATTS, AT(idle_power_w), "auto", "of each package"},
    {"carbon-intensity", "GRAMS|none", GRAMS, AT(co2_g_per_kwh), "none", "of CO2 for each kWh"},
    {"reserved-cpus", "LIST", TEXT, AT(reserved_cpus), NULL, "those that no job is given", true},
    {"attribution", "exact|cpus", CHOICE, AT(attribution), "exact", "cpus does without BPF"},
    {"profile", "on|off", CHOICE, AT(profile), "on", "of each job, by function"},
    {"profile-categories", "FILE", TEXT, AT(profile_categories), NULL, "the site's own patterns"},
    {"cgroup-root", "DIR", TEXT, AT(cgroup_root), NULL, "where to look for jobs' cgroups"},
    {"cgroup-owners", "USERS", TEXT, AT(cgroup_owners), "flux", "who else may own their parents"},
    {"job-pattern", "PATTERN", PATTERN, AT(job_patterns), NULL, "more cgroups that are jobs"},
    {"job-pause", "alone|always|never", CHOICE, AT(job_pause), "alone",
     "when a job may have the PMU"},
    {"idle-gpus", "leave|read", CHOICE, AT(idle_gpus), "leave", "whether to keep them open"},
    {"keep-full", "DURATION", DURATION, AT(retention.full_ns), "24h", "full-resolution samples"},
    {"keep-minutes", "DURATION", DURATION, AT(retention.minutes_ns), "14d", "one-minute samples"},
    {"max-size", "SIZE", SIZE, AT(retention.max_bytes), "1GiB", "of all samples"},
    {"keep-free", "SIZE|auto", SIZE_OR_WORD, AT(retention.reserve_bytes), "auto",
     "of the disk, for the scheduler's runs"},
    {"user-quota", "SIZE|none", SIZE_OR_WORD, AT(retention.user_quota_bytes), "20MiB",
     "a day, for each user's own runs"},
    {"admin-users", "USERS", TEXT, AT(http.admin_users), NULL, "may see and change everything"},
    {"admin-group", "GROUP", TEXT, AT(http.admin_group), NULL, "likewise"},
    {"reader-users", "USERS", TEXT, AT(http.reader_users), NULL, "may see everything"},
    {"token-file", "FILE", TEXT, AT(http.token_file), NULL, "a reader's bearer token"},
    {"tls-certificate", "FILE", TEXT, AT(http.tls_certificate), NULL, "for TCP, as PEM", true},
    {"tls-key", "FILE", TEXT, AT(http.tls_key), NULL, "its private key", true},
    {"allowed-hosts", "NAMES", TEXT, AT(http.allowed_hosts), NULL, "more names for this host"},
    {"proxy-users", "USERS", TEXT, AT(http.proxy_users), NULL, "a proxy here that names the user"},
    {"proxy-token-file", "FILE", TEXT, AT(http.proxy_token_file), NULL, "likewise, on any host"},
    {"site", "URL", TEXT, AT(site), NULL, "where runs are sent: https://HOST:" DEFAULT_PORT},
    {"site-certificate", "FILE", TEXT, AT(site_certificate), NULL,
     "the site's, or its authority's"},
    {"send-interval", "DURATION", DURATION, AT(send_interval_ns), "1m", "for running runs"},
    {"role", "node|site|both", CHOICE, AT(http.role), "node", "a site takes nodes' runs", true},
    {"node-users", "USERS", TEXT, AT(http.node_users), NULL, "beside root, may send with MUNGE"},
    {"node-token-file", "FILE", TEXT, AT(http.node_token_file), NULL, "for nodes without MUNGE"},
    {"node-names", "trust|resolve", CHOICE, AT(node_names), "trust", "resolve checks the address",
     true},
    {"node-timeout", "DURATION", DURATION, AT(node_timeout_ns), "10m",
     "until a silent run is lost"},
    {"munge-socket", "PATH", TEXT, AT(http.munge_socket), NULL, "if not munged's usual one"},
};

#define EACH_KEY(key) for (const struct key *key = keys; key < keys + ARRAY_LEN(keys); key++)
#define SLOT(config, key) ((void *)((char *)(config) + (key)->offset))

static int set_choice(const char *choices, const char *value, int *slot, struct error *error)
{
    const char *at = choices;
    for (int index = 0; *at; index++) {
        size_t length = strcspn(at, "|");
        if (strlen(value) == length && strncasecmp(at, value, length) == 0) {
            *slot = index;
            return 0;
        }
        at += length + (at[length] == '|');
    }
    return FAIL(error, EINVAL, "\"%s\" is not one of %s", value, choices);
}

static int set_watts(const char *value, double *slot, struct error *error)
{
    char *end;
    double watts = strtod(value, &end);
    bool number = end != value && watts >= 0 && watts < 1e5;
    end += strspn(end, " ");
    if (strcasecmp(value, "auto") != 0 && !(number && (!*end || strcasecmp(end, "w") == 0)))
        return FAIL(error, EINVAL, "\"%s\" is neither auto nor a power such as 42.5", value);
    *slot = number ? watts : NAN;
    return 0;
}

static int set_grams(const char *value, double *slot, struct error *error)
{
    if (strcasecmp(value, "none") == 0)
        *slot = NAN;
    else if (!text_to_double(value, slot) || *slot < 0 || *slot > 1e4)
        return FAIL(error, EINVAL, "\"%s\" is neither none nor grams for each kWh, such as 250",
                    value);
    return 0;
}

static int set_value(struct config *config, const struct key *key, const char *value,
                     struct error *error)
{
    void *slot = SLOT(config, key);
    struct listing *list = slot;
    if (!*value && key->kind != TEXT)
        return FAIL(error, EINVAL, "it needs a value: %s", key->argument);
    switch (key->kind) {
    case TEXT:
    case REQUIRED_TEXT:
        replace_string(slot, *value ? value : NULL);
        if (key->offset == AT(site) && *value)
            return site_check_url(value, error);
        return key->offset == AT(reserved_cpus) ? cpus_parse(value, &(struct cpus){0}, error) : 0;
    case DURATION:
        if (duration_parse(value, slot, error) < 0)
            return -EINVAL;
        if ((key->offset == AT(send_interval_ns) || key->offset == AT(node_timeout_ns)) &&
            *(int64_t *)slot < NS_PER_S)
            return FAIL(error, EINVAL, "%s is less than 1s", value);
        return 0;
    case INTERVAL:
        if (duration_parse(value, slot, error) < 0)
            return -EINVAL;
        if (config->interval_ns < 10 * NS_PER_MS || config->interval_ns > 3600 * NS_PER_S)
            return FAIL(error, EINVAL, "%s is outside the range of 10ms to 1h", value);
        return 0;
    case SIZE:
        return size_parse(value, slot, error);
    case SIZE_OR_WORD:
        *(int64_t *)slot = -1;
        return strcasecmp(value, strchr(key->argument, '|') + 1) ? size_parse(value, slot, error)
                                                                 : 0;
    case WATTS:
        return set_watts(value, slot, error);
    case GRAMS:
        return set_grams(value, slot, error);
    case CHOICE:
        return set_choice(key->argument, value, slot, error);
    case PATTERN:
        *APPEND(list->names, list->count) = xstrdup(value);
        return pattern_check(value, error);
    }
    abort();
}

/* `origin` is such as "--" or "FILE:LINE: ". */
static int set_key(struct config *config, const struct key *key, const char *value,
                   const char *origin, struct error *error)
{
    if (key->offset == AT(events))
        replace_string(&config->events_origin, origin);
    if (set_value(config, key, value, error) < 0)
        return FAIL(error, EINVAL, "%s%s: %s", origin, key->name, error->text);
    return 0;
}

struct config *config_new(void)
{
    struct config *config = xcalloc(1, sizeof(*config));
    struct error unused;
    EACH_KEY (key)
        if (key->fallback)
            set_key(config, key, key->fallback, "", &unused);
    return config;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    EACH_KEY (key)
        if (key->kind == TEXT || key->kind == REQUIRED_TEXT)
            free(*(char **)SLOT(config, key));
    listing_release(&config->job_patterns);
    free(config->events_origin);
    free(config->file);
    free(config);
}

static int apply_setting(void *config, const struct setting *setting, struct error *error)
{
    EACH_KEY (key)
        if (streq(key->name, setting->key))
            return set_key(config, key, setting->value, setting->origin, error);
    return FAIL(error, EINVAL, "%sunknown key \"%s\"; coretallyd --help lists them",
                setting->origin, setting->spelling);
}

int config_apply_text(struct config *config, const char *path, const struct buf *text,
                      struct error *error)
{
    return config_file_parse(path, text, apply_setting, config, error);
}

static int apply_file(struct config *config, const char *path, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    int result = file_load(AT_FDCWD, path ? path : DEFAULT_CONFIG, CONFIG_FILE_LIMIT, &text, error);
    if (result < 0)
        return result == -ENOENT && !path ? 0 : result;
    config->file = xstrdup(path ? path : DEFAULT_CONFIG);
    return config_apply_text(config, config->file, &text, error);
}

enum { FLAG_CONFIG = 256, FLAG_ACTION, FLAG_KEY = FLAG_ACTION + ACTION_VERSION + 1 };

/* The first pass finds the file, and the second overrides it. */
static int read_flags(struct config *config, int argc, char **argv, const char **file,
                      struct error *error)
{
    struct option options[ARRAY_LEN(keys) + 5] = {
        {"config", required_argument, NULL, FLAG_CONFIG},
        {"check", no_argument, NULL, FLAG_ACTION + ACTION_CHECK},
        {"help", no_argument, NULL, FLAG_ACTION + ACTION_HELP},
        {"version", no_argument, NULL, FLAG_ACTION + ACTION_VERSION},
    };
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        options[4 + i] = (struct option){keys[i].name, required_argument, NULL, FLAG_KEY + (int)i};
    optind = opterr = 0;
    for (int flag, at = 1; (flag = getopt_long(argc, argv, "+:h", options, NULL)) != -1;
         at = optind) {
        if (flag == ':')
            return FAIL(error, EINVAL, "%s needs a value", argv[at]);
        if (flag == '?')
            return FAIL(error, EINVAL, "unknown flag %s; coretallyd --help lists them", argv[at]);
        if (flag == FLAG_CONFIG && file)
            *file = optarg;
        if (flag == 'h' || (flag > FLAG_ACTION && flag < FLAG_KEY))
            config->action = flag == 'h' ? ACTION_HELP : flag - FLAG_ACTION;
        if (flag >= FLAG_KEY && !file &&
            set_key(config, &keys[flag - FLAG_KEY], optarg, "--", error) < 0)
            return -EINVAL;
    }
    if (optind < argc)
        return FAIL(error, EINVAL, "unexpected argument \"%s\"", argv[optind]);
    return 0;
}

int config_load(int argc, char **argv, struct config **loaded, struct error *error)
{
    AUTO(config_free) struct config *config = config_new();
    const char *file = NULL;
    int result = read_flags(config, argc, argv, &file, error);
    if (result == 0 && config->action <= ACTION_CHECK)
        result = apply_file(config, file, error);
    if (result == 0)
        result = read_flags(config, argc, argv, NULL, error);
    /* It measures nothing, so it needs neither BPF nor the watch for profilers. */
    if (config->http.role == HOST_SITE) {
        config->attribution = METHOD_CPUS;
        config->job_pause = JOB_PAUSE_NEVER;
    }
    if (result == 0)
        *loaded = TAKE(config);
    return result;
}

int config_load_categories(const struct config *config, struct categories **loaded,
                           struct error *error)
{
    const char *path = config->profile_categories;
    AUTO(categories_free)
    struct categories *categories = config->profile == PROFILES_ON ? categories_new() : NULL;
    AUTO_BUF struct buf text = {0};
    if (categories && path &&
        (file_load(AT_FDCWD, path, CONFIG_FILE_LIMIT, &text, error) < 0 ||
         categories_extend(categories, path, buf_text(&text), text.length, error) < 0))
        return FAIL(error, EINVAL, "profile-categories: %s", error->text);
    *loaded = TAKE(categories);
    return 0;
}

void config_keep_fixed(struct config *fresh, const struct config *running, struct buf *names)
{
    EACH_KEY (key) {
        void *slot = SLOT(fresh, key), *kept = SLOT(running, key);
        bool choice = key->kind == CHOICE;
        if (!key->fixed ||
            (choice ? *(int *)slot == *(int *)kept : streq(*(char **)slot, *(char **)kept)))
            continue;
        buf_printf(names, "%s%s", names->length ? ", " : "", key->name);
        if (choice)
            *(int *)slot = *(int *)kept;
        else
            replace_string(slot, *(char **)kept);
    }
}

void config_print_help(FILE *out)
{
    fputs(
        "Usage: coretallyd [FLAG]...\n"
        "Samples counters and energy for each CPU, charges them to jobs, and serves the result.\n\n"
        "  --config FILE                    settings (" DEFAULT_CONFIG ")\n"
        "  --check                          check the settings and exit\n"
        "  --help, --version\n\n"
        "Each of these overrides the key of the same name in that file:\n",
        out);
    EACH_KEY (key) {
        int width = fprintf(out, "  --%s %s", key->name, key->argument);
        fprintf(out, "%*s%s", MAX(35 - width, 1), "", key->help);
        fprintf(out, key->fallback && key->offset != AT(events) ? " (%s)\n" : "\n", key->fallback);
    }
}
