/* The meters, and how their energy is charged. */
#include "cli/selftest/checks.h"
#include "cli/selftest/verdict.h"
#include "collectors/file.h"
#include "lib/text/answer.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define LEAST_RISE 1.05
/* What no server's parts go beyond, for where the machine states no limit. */
#define LEAST_BUSY_CORE_W 0.25
#define MOST_CORE_W 50
#define MOST_UNCORE_W 150
#define MOST_PACKAGE_W 1200
#define LEAST_DRAM_W 0.1
#define MOST_DRAM_W 600
#define MOST_NODE_W 30000

static const char NOT_IDLE[] = "the node was not idle";
static const char DRAIN[] = "Run the self-test outside any job, on a drained node.";

/* One domain's checks. */
struct domain_test {
    json_t *checks;
    const struct trial *trial;
    enum domain domain;
    const char *name;   /* as the daemon's answers have it */
    const char *source; /* that the daemon reads it from */
    char check[48];
};

static const char *name_check(struct domain_test *test, const char *what)
{
    snprintf(test->check, sizeof(test->check), "%s %s", test->name, what);
    return test->check;
}

static void cannot_check(struct domain_test *test, const char *reason, const char *remedy)
{
    checks_add(test->checks, test->check, VERDICT_CANNOT_CHECK, reason, remedy);
}

/* The daemon read the meter somewhere inside each bracket. Cray's counts whole joules. */
static void compare_with_files(struct domain_test *test, double joules, const struct bracket *from,
                               const struct bracket *to)
{
    enum meter_family family = streq(test->source, "cray") ? FILES_CRAY : FILES_POWERCAP;
    enum domain domain = test->domain;
    double inner_j = to->before.joules[family][domain] - from->after.joules[family][domain],
           outer_j = to->after.joules[family][domain] - from->before.joules[family][domain];
    if (streq(test->source, "hwmon") || isnan(inner_j + outer_j)) {
        cannot_check(test, "no energy counter of this meter can be read under sysfs",
                     streq(test->source, "rapl-perf")
                         ? "Run the self-test as root, after 'modprobe intel_rapl_msr'."
                         : NULL);
        return;
    }
    checks_compare(test->checks, test->check,
                   &(struct comparison){"J", joules, 0.99 * inner_j, 1.01 * outer_j},
                   "the files in %s", family == FILES_CRAY ? "cray/pm_counters" : "class/powercap");
}

/* Otherwise its energy is only a share, and a check says so. */
static bool held_node(struct domain_test *test, const struct load *load)
{
    if (!load->run)
        cannot_check(test, load->not_run.text, test->trial->node.other_jobs ? DRAIN : NULL);
    else if (test->trial->node.other_jobs)
        cannot_check(test, "other jobs ran on the node", DRAIN);
    else if (!(nested_figure(load->run, "metered_s", test->name) >
               0.99 * json_get_figure(load->run, "runtime_s")))
        cannot_check(test, text_or(load->run, "reason", "the meter missed some of the load"), NULL);
    else
        return true;
    return false;
}

static double power_of(const struct load *load, enum domain domain)
{
    return nested_figure(load->run, "power_w", domain_names[domain]);
}

static void check_job(struct domain_test *test)
{
    const struct load *load = &test->trial->loads[EVERY_CPU];
    name_check(test, "energy of a job");
    if (held_node(test, load))
        compare_with_files(test, nested_figure(load->run, "energy_j", test->name), &load->start,
                           &load->end);
}

static void check_sum(struct domain_test *test, double metered_j)
{
    const struct trial *trial = test->trial;
    name_check(test, "energy adds up");
    if (trial->node.other_jobs) {
        cannot_check(test, "other jobs ran on the node", DRAIN);
        return;
    }
    double jobs_j = 0, unattributed_j = trial->last.unattributed_j[test->domain] -
                                        trial->first.unattributed_j[test->domain];
    for (int i = IDLE + 1; i < LOAD_COUNT; i++) {
        const struct load *load = &trial->loads[i];
        if (load->started && !load->run) {
            cannot_check(test, load->not_run.text, NULL);
            return;
        }
        jobs_j = add_measured(jobs_j, nested_figure(load->run, "energy_j", test->name));
    }
    checks_compare(
        test->checks, test->check,
        &(struct comparison){"J", jobs_j + unattributed_j, 0.998 * metered_j, 1.002 * metered_j},
        "the meter, against jobs' %s plus %s unattributed", show_unit(jobs_j, "J").text,
        show_unit(unattributed_j, "J").text);
}

static double loaded_share(const struct tested_node *node)
{
    return (double)cpus_count(&node->usable) / cpus_count(&node->topology->online);
}

static bool idle_cpus_spin(const struct tested_node *node)
{
    char text[4096];
    file_read(node->host->proc_fd, text, sizeof(text), "cmdline");
    return strstr(text, "idle=poll");
}

/* Why a sound meter of power might not show the load's rise; or NULL. Grace's follow at once. */
static const char *doubt_of_power(const struct domain_test *test, double rise_w,
                                  double package_rise_w)
{
    if (!streq(test->source, "hwmon"))
        return NULL;
    if (json_get_figure(test->trial->node.status, "interval_s") > 1)
        return "such a meter is read only once an interval";
    if (test->domain == DOMAIN_PACKAGE)
        return NULL;
    if (test->trial->loads[EVERY_CPU].seconds < SLOW_METER_S)
        return "such a meter may average over longer than the load";
    bool moved = fabs(rise_w) > 0.01;
    return moved && isnan(package_rise_w) ? "no meter says how much the packages drew" : NULL;
}

static void check_rise(struct domain_test *test)
{
    const struct tested_node *node = &test->trial->node;
    const struct load *idle = &test->trial->loads[IDLE], *busy = &test->trial->loads[EVERY_CPU];
    name_check(test, "power rises");
    if (!held_node(test, busy) || !held_node(test, idle))
        return;
    double idle_w = power_of(idle, test->domain);
    struct comparison power = {"W", power_of(busy, test->domain), LEAST_RISE * idle_w, INFINITY};
    /* A node's GPUs and fans may draw so much that only the packages' part can be expected. */
    double package_rise_w = power_of(busy, DOMAIN_PACKAGE) - power_of(idle, DOMAIN_PACKAGE);
    if (test->domain == DOMAIN_NODE && package_rise_w > 0)
        power.least = fmin(power.least, idle_w + package_rise_w / 4);
    const char *doubt =
        !node_is_idle(node) || node_was_busy(node, idle->node_others_s, idle->seconds) ? NOT_IDLE
        : loaded_share(node) < 0.5 ? "the self-test may use only a few of the CPUs"
        : idle_cpus_spin(node)     ? "idle CPUs spin, with idle=poll"
                                   : doubt_of_power(test, power.measured - idle_w, package_rise_w);
    if (doubt)
        comparison_doubt(&power, power.least, 0, doubt);
    checks_compare(test->checks, test->check, &power, "%s when idle, then a loop on %d CPU%s",
                   show_unit(idle_w, "W").text, cpus_count(&busy->cpus),
                   plural(cpus_count(&busy->cpus)));
}

/* A loop of additions draws well under the TDP, but a fault of scale is twofold or more. */
static char *bound_package(const struct tested_node *node, struct comparison *power)
{
    const struct meter_files *stated = &node->meter_files;
    double cores = node->topology->n_cores, packages = node->topology->n_packages;
    power->least = loaded_share(node) * fmax(LEAST_BUSY_CORE_W * cores, 0.15 * stated->sustained_w);
    power->most =
        fmin(fmin(MOST_CORE_W * cores + MOST_UNCORE_W * packages, MOST_PACKAGE_W * packages),
             1.3 * stated->peak_w);
    return isnan(stated->peak_w)
               ? xasprintf("%.0f cores, with no stated power limit", cores)
               : xasprintf("a stated power limit of %s", show_unit(stated->peak_w, "W").text);
}

static void check_plausible(struct domain_test *test)
{
    const struct tested_node *node = &test->trial->node;
    const struct load *busy = &test->trial->loads[EVERY_CPU];
    name_check(test, "power is plausible");
    if (!held_node(test, busy))
        return;
    struct comparison power = {"W", power_of(busy, test->domain)};
    AUTO_FREE char *truth = NULL;
    if (test->domain == DOMAIN_PACKAGE) {
        truth = bound_package(node, &power);
    } else if (test->domain == DOMAIN_DRAM) {
        power.least = LEAST_DRAM_W;
        power.most = MOST_DRAM_W * node->topology->n_packages;
        truth = xstrdup("what any memory draws");
    } else {
        /* A meter that averages may still show the idle node. */
        const struct load *parts = streq(test->source, "hwmon") ? &test->trial->loads[IDLE] : busy;
        double parts_w =
            add_measured(power_of(parts, DOMAIN_PACKAGE), power_of(parts, DOMAIN_DRAM));
        power.least = fmax(0.9 * parts_w, 1);
        power.most = MOST_NODE_W;
        truth = xstrdup("a node draws more than its packages and DRAM");
    }
    checks_compare(test->checks, test->check, &power, "%s", truth);
}

static const char *source_of(const struct trial *trial, const char *domain)
{
    size_t i;
    json_t *meter;
    json_array_foreach (json_object_get(trial->latest, "meters"), i, meter)
        if (streq(json_get_text(meter, "domain"), domain))
            return text_or(meter, "source", "");
    return NULL;
}

/* The status has a source "DOMAIN-energy" only while a meter of that domain is not used. With no
 * remedy it works, but is of more or less than that domain. */
static bool add_known_fault(json_t *checks, const struct tested_node *node, const char *domain)
{
    AUTO_FREE char *row = xasprintf("%s-energy", domain), *check = xasprintf("%s meter", domain);
    const json_t *source = node_source(node, row);
    const char *remedy = json_get_text(source, "remedy");
    if (source)
        checks_add(checks, check, remedy ? VERDICT_FAIL : VERDICT_CANNOT_CHECK,
                   text_or(source, "reason", "the daemon does not believe it"), remedy);
    return source;
}

/* A vendor's reason starts with a GPU's number only if there is one, and it lacks figures. */
static void check_gpus(json_t *checks, const struct trial *trial)
{
    static const char *const vendors[] = {"nvml", "amdgpu"};
    add_known_fault(checks, &trial->node, "gpu");
    for (size_t i = 0; i < ARRAY_LEN(vendors); i++) {
        const json_t *source = node_source(&trial->node, vendors[i]);
        const char *reason = text_or(source, "reason", "");
        if (text_after(reason, "GPU "))
            checks_add(checks, vendors[i], VERDICT_FAIL, reason, json_get_text(source, "remedy"));
    }
    if (json_array_size(json_object_get(trial->latest, "gpus")) || source_of(trial, "gpu"))
        checks_add(checks, "GPUs", VERDICT_CANNOT_CHECK, "the self-test has no load for them",
                   "Compare 'coretally run' on a GPU program with the vendor's tool.");
}

static void check_domain(json_t *checks, const struct trial *trial, enum domain domain)
{
    const char *name = domain_names[domain];
    struct domain_test test = {checks, trial, domain, name, source_of(trial, name)};
    double metered_j = trial->last.metered_j[domain] - trial->first.metered_j[domain];
    name_check(&test, "meter");
    if (!trial->node.admin) {
        cannot_check(&test, "only an admin's job gets the meters' own readings",
                     "Run the self-test as root.");
    } else if (!test.source) {
        cannot_check(&test, "the daemon has no such meter",
                     "'coretally doctor' says why for each source.");
    } else if (!(metered_j > 0)) {
        AUTO_FREE char *reason =
            xasprintf("the meter is dead: %s gave no energy during the loads", test.source);
        checks_add(checks, test.check, VERDICT_FAIL, reason, NULL);
    } else {
        compare_with_files(&test, metered_j, &trial->first.files, &trial->last.files);
        check_job(&test);
        check_sum(&test, metered_j);
        /* The loop hardly touches memory. */
        if (domain != DOMAIN_DRAM)
            check_rise(&test);
        check_plausible(&test);
    }
}

void check_energy(json_t *checks, const struct trial *trial)
{
    for (int domain = 0; domain < DOMAIN_GPU; domain++)
        if (!add_known_fault(checks, &trial->node, domain_names[domain]))
            check_domain(checks, trial, domain);
    add_known_fault(checks, &trial->node, "core");
    check_gpus(checks, trial);
}
