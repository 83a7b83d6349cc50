#include "daemon/config.h"

#include <getopt.h>
#include <ini.h>
#include <strings.h>

#include "collectors/events/plan.h"
#include "lib/accounting/cgroup_pattern.h"
#include "lib/util/alloc.h"
#include "lib/util/cpus.h"
#include "lib/util/text.h"
#include "lib/util/timefmt.h"

#define DEFAULT_CONFIG "/etc/coretally/coretally.conf"
#define CONFIG_LIMIT (1 << 20)

enum kind { TEXT, REQUIRED_TEXT, DURATION, INTERVAL, SIZE, SIZE_OR_WORD, WATTS, CHOICE, PATTERN };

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
    {"reserved-cpus", "LIST", TEXT, AT(reserved_cpus), NULL, "those that no job is given", true},
    {"attribution", "exact|cpus", CHOICE, AT(attribution), "exact", "cpus does without BPF"},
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
        return key->offset == AT(reserved_cpus) ? cpus_parse(value, &(struct cpus){0}, error) : 0;
    case DURATION:
        return duration_parse(value, slot, error);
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

struct reader {
    struct config *config;
    const char *path, *next;
    struct buf line;
    int number, failed_at;
    struct error *error;
};

/* inih would cut long lines, and take an indented one for part of the line above. So it gets
 * each line without its indent, and the value is taken from the whole line. */
static char *next_line(char *out, int size, void *context)
{
    struct reader *reader = context;
    if (!*reader->next || reader->failed_at)
        return NULL;
    const char *start = reader->next + strspn(reader->next, " \t");
    size_t length = strcspn(start, "\r\n");
    reader->next = start + length + (start[length] == '\r');
    reader->next += *reader->next == '\n';
    reader->number++;
    buf_clear(&reader->line);
    buf_add(&reader->line, start, length);
    snprintf(out, size, "%.*s\n", size - 3, reader->line.data);
    return out;
}

static char *value_of(char *line)
{
    char *value = text_trim(line + strcspn(line, "=:") + 1);
    char *quote = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    char *comment = quote ? quote : value;
    while (*comment &&
           !(strchr("#;", *comment) && (comment == value || strchr(" \t", comment[-1]))))
        comment++;
    *comment = '\0';
    value = text_trim(value);
    if (!quote || quote[1])
        return value;
    *quote = '\0';
    return value + 1;
}

static int on_setting(void *context, UNUSED const char *section, const char *name,
                      UNUSED const char *cut_value)
{
    struct reader *reader = context;
    AUTO_FREE char *origin = xasprintf("%s:%d: ", reader->path, reader->number);
    AUTO_FREE char *spelling = xstrdup(name);
    for (char *at = spelling; (at = strchr(at, '_'));)
        *at = '-';
    int result = FAIL(reader->error, EINVAL, "%sunknown key \"%s\"; coretallyd --help lists them",
                      origin, name);
    EACH_KEY (key)
        if (strcasecmp(key->name, spelling) == 0)
            result =
                set_key(reader->config, key, value_of(reader->line.data), origin, reader->error);
    if (result < 0)
        reader->failed_at = reader->number;
    return result == 0;
}

int config_apply_text(struct config *config, const char *path, const struct buf *text,
                      struct error *error)
{
    const char *start = buf_text(text), *after_mark = text_after(start, "\xef\xbb\xbf");
    if (strlen(start) != text->length)
        return FAIL(error, EINVAL, "%s is not plain text (UTF-16?); save it as UTF-8", path);
    struct reader reader = {config, path, after_mark ? after_mark : start, .error = error};
    int line = ini_parse_stream(next_line, &reader, on_setting, &reader);
    buf_release(&reader.line);
    if (line && line != reader.failed_at)
        return FAIL(error, EINVAL, "%s:%d: expected KEY = VALUE, or a comment after #", path, line);
    return line ? -EINVAL : 0;
}

static int apply_file(struct config *config, const char *path, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    int result = file_load(AT_FDCWD, path ? path : DEFAULT_CONFIG, CONFIG_LIMIT, &text, error);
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
    if (result == 0)
        *loaded = TAKE(config);
    return result;
}

void config_keep_fixed(struct config *fresh, const struct config *running, struct buf *names)
{
    EACH_KEY (key) {
        if (!key->fixed || streq(*(char **)SLOT(fresh, key), *(char **)SLOT(running, key)))
            continue;
        buf_printf(names, "%s%s", names->length ? ", " : "", key->name);
        replace_string(SLOT(fresh, key), *(char **)SLOT(running, key));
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
