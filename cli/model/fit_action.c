#include <strings.h>
#include <sys/stat.h>
#include <time.h>

#include "cli/client/client.h"
#include "cli/commands/args.h"
#include "cli/model/actions.h"
#include "cli/model/app.h"
#include "cli/model/fit.h"
#include "cli/model/forms.h"
#include "cli/model/quantity.h"
#include "cli/model/records.h"
#include "cli/model/show.h"
#include "cli/output/print.h"

struct request {
    const char *app, *since, *output, *form, *kind, *group, *decimal;
    const char *roles[INPUT_ROLE_COUNT];
    struct words targets, counters;
    bool keeps_all;
};

static void request_release(struct request *request)
{
    free(request->targets.items);
    free(request->counters.items);
}

static const struct column *find_column(const struct input_table *table, const char *name)
{
    for (size_t i = 0; i < table->n_columns; i++)
        if (strcasecmp(table->columns[i].name, name) == 0)
            return &table->columns[i];
    return NULL;
}

/* A name that holds a comma comes in double quotes. */
static void want_counters(struct input_table *table, const char *list)
{
    AUTO_RECORDS struct records names = {.next = list, .separator = ','};
    while (records_next(&names, NULL) > 0) {
        for (size_t i = 0; i < names.n_filled; i++) {
            const char *name = names.fields[i];
            const struct column *earlier = find_column(table, name);
            if (earlier && earlier->use == INPUT_COUNTER)
                add_note(&table->notes, "%s is a duplicate: it was listed twice", name);
            else if (earlier && earlier->use != INPUT_CYCLES)
                add_note(&table->notes, "%s has another use, so it is not also a counter", name);
            else if (!earlier && *name)
                input_table_want(table, name, INPUT_COUNTER);
        }
    }
}

static int want_targets(const struct request *request, struct input_table *table)
{
    int stated = request->kind ? model_find_name(model_kind_names, request->kind) : -1;
    if (request->kind && stated < 0)
        return usage_error("--kind takes runtime, power, energy or other, not \"%s\"",
                           request->kind);
    if (!request->targets.count || request->targets.count > MODEL_MAX_TARGETS)
        return usage_error("a fit to a file needs --target COLUMN, at most %d times",
                           MODEL_MAX_TARGETS);
    for (size_t i = 0; i < request->targets.count; i++) {
        const char *name = request->targets.items[i];
        const struct column *input = find_column(table, name);
        if (input && input->use != INPUT_DURATION)
            return usage_error("\"%s\" is a target, so it can have no other use", name);
        int kind = input ? KIND_RUNTIME : stated >= 0 ? stated : quantity_kind(name);
        input_table_want(table, name, USE_TARGET)->kind = kind;
    }
    return 0;
}

static int want_columns(const struct request *request, struct input_table *table)
{
    for (int role = INPUT_CYCLES; role < INPUT_ROLE_COUNT; role++) {
        if (request->roles[role] && find_column(table, request->roles[role]))
            return usage_error("\"%s\" is given to two flags", request->roles[role]);
        if (request->roles[role])
            input_table_want(table, request->roles[role], role);
    }
    int status = want_targets(request, table);
    if (status)
        return status;
    for (size_t i = 0; i < request->counters.count; i++)
        want_counters(table, request->counters.items[i]);
    if (table->n_columns == request->targets.count)
        return usage_error("a fit to a file needs inputs: --cycles COLUMN --counters COLUMN,...");
    if (table->n_columns - request->targets.count > MODEL_MAX_INPUTS)
        return usage_error("a model takes at most %d columns", MODEL_MAX_INPUTS);
    if (request->group)
        input_table_want(table, request->group, USE_GROUP);
    return read_decimal_flag(request->decimal, &table->decimal) ? 0 : EXIT_USAGE;
}

static bool same_file(const char *a, const char *b)
{
    struct stat one, other;
    return a && b && stat(a, &one) == 0 && stat(b, &other) == 0 && S_ISREG(one.st_mode) &&
           one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

static int check_request(const struct request *request, const char *path)
{
    if (!request->app == !path)
        return usage_error("fit takes either a file or --app NAME");
    bool names_columns = request->targets.count || request->counters.count || request->group ||
                         request->kind || request->decimal;
    for (int role = 0; role < INPUT_ROLE_COUNT; role++)
        names_columns |= request->roles[role] != NULL;
    if (request->app && names_columns)
        return usage_error(
            "--app chooses its own columns; the flags that name them are for a file");
    if (path && request->since)
        return usage_error("--since goes with --app");
    if (same_file(path, request->output))
        return usage_error("--output would overwrite the table");
    const struct form *form = forms;
    while (form->name && !streq(form->name, request->form))
        form++;
    if (!form->name && !streq(request->form, "auto"))
        return usage_error("--form takes %s, not \"%s\"", FORM_NAMES, request->form);
    return 0;
}

static int save(const char *path, const json_t *document, struct error *error)
{
    FILE *out = fopen(path, "we");
    if (!out)
        return FAIL(error, errno, "cannot write %s: %s", path, strerror(errno));
    print_json(out, document);
    return print_close(out, path, error);
}

/* Anyone may fit their own runs, but only an admin's model is served. */
static int store(const struct request *request, const struct args *args, const json_t *document,
                 struct error *error)
{
    AUTO_BUF struct buf path = {0};
    url_add_path(&path, "/v1/apps/", request->app, "/model");
    int result = client_send(args->socket, "PUT", path.data, document, NULL, error);
    if (result == -EPERM)
        print_line(stderr, "The daemon stores only admins' models%s",
                   request->output ? "." : "; keep this one with --output FILE.");
    else if (result == 0 && !args->json)
        print_line(stdout, "Stored in the daemon, at %s", path.data);
    return result == -EPERM ? 0 : result;
}

static int fit(const struct request *request, const struct args *args, struct input_table *table)
{
    struct error error;
    const struct fit_options options = {.form = streq(request->form, "auto") ? NULL : request->form,
                                        .selects = !request->keeps_all,
                                        .skips_targets = request->app,
                                        .app = request->app};
    if ((request->app ? app_load(args->socket, request->app, request->since, table, &error)
                      : input_table_load(table, args->operands[0], &error)) < 0)
        return complain("%s", error.text);
    AUTO_JSON json_t *document = NULL;
    if (fit_table(table, &options, &document, &error) < 0) {
        show_notes(stderr, table->notes, "Note: ");
        return complain("%s", error.text);
    }
    json_object_set_new(document, "fitted", json_time(time(NULL) * US_PER_S));
    if (request->output && save(request->output, document, &error) < 0)
        return complain("%s", error.text);
    if (args->json)
        print_json(stdout, document);
    else
        show_models(document, false);
    if (request->app && store(request, args, document, &error) < 0)
        return complain("the model was not stored: %s", error.text);
    return EXIT_SUCCESS;
}

int model_fit_action(int argc, char **argv)
{
    __attribute__((cleanup(request_release))) struct request request = {.form = "auto"};
    const char **roles = request.roles;
    const struct flag flags[] = {
        {"app", "NAME", "fit this application's recorded runs", .text = &request.app},
        {"since", "TIME", "only its runs since then", .text = &request.since},
        {"output", "MODEL", "write the model to this file", .text = &request.output, .letter = 'o'},
        {"target", "COL", "what to predict; repeatable", .words = &request.targets},
        {"cycles", "COL", "the cycle count", .text = &roles[INPUT_CYCLES]},
        {"counters", "COL,...", "the other counts", .words = &request.counters},
        {"frequency", "COL", "the frequency, in any one unit", .text = &roles[INPUT_FREQUENCY]},
        {"duration", "COL", "the time that each row covers", .text = &roles[INPUT_DURATION]},
        {"cores", "COL", "the number of cores in use", .text = &roles[INPUT_CORES]},
        {"group", "COL", "hold out whole groups, such as workloads", .text = &request.group},
        {"form", "FORM", FORM_NAMES, .text = &request.form},
        {"kind", "KIND", "runtime, power or energy, if the target's name does not say",
         .text = &request.kind},
        {"no-selection", NULL, "keep every counter", .set = &request.keeps_all},
        {"decimal", "MARK", DECIMAL_HELP, .text = &request.decimal},
        {0}};
    const struct usage usage = {
        "model fit FILE --target COL --cycles COL --counters COL,... --output MODEL\n"
        "model fit --app NAME [--output MODEL]",
        "Fits models of runtime and power to a CSV or TSV table, or to an application's runs.",
        flags, .most = 1};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    AUTO_INPUT_TABLE struct input_table table = {0};
    int status = check_request(&request, args.operands[0]);
    if (!status && !request.app)
        status = want_columns(&request, &table);
    return status ? status : fit(&request, &args, &table);
}
