/* `coretally model`, and its actions that use a fitted model. */
#include "cli/client/client.h"
#include "cli/commands/args.h"
#include "cli/commands/commands.h"
#include "cli/model/actions.h"
#include "cli/model/app.h"
#include "cli/model/predict.h"
#include "cli/model/show.h"
#include "cli/output/print.h"
#include "collectors/file.h"
#include "lib/model/what_if.h"

#define APP_HELP "use the model that the daemon has for this application"

struct loaded {
    json_t *document;
    struct model_set *set;
};

static void loaded_release(struct loaded *loaded)
{
    json_decref(loaded->document);
    model_set_free(loaded->set);
}
#define AUTO_LOADED __attribute__((cleanup(loaded_release)))

bool read_decimal_flag(const char *text, char *mark)
{
    if (streq(text, "point") || streq(text, "."))
        *mark = '.';
    else if (streq(text, "comma") || streq(text, ","))
        *mark = ',';
    else if (text)
        return !usage_error("--decimal takes point or comma, not \"%s\"", text);
    return true;
}

static int read_document(const char *path, json_t **document, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    int result = file_load(AT_FDCWD, path, MODEL_MAX_BYTES, &text, error);
    json_error_t cause;
    if (result == 0 && !(*document = json_loadb(buf_text(&text), text.length, 0, &cause)))
        return FAIL(error, EINVAL, "%s is not a model file: line %d: %s", path, cause.line,
                    cause.text);
    return result;
}

/* From the daemon, or else from the first operand; `others` more operands must follow. */
static int load(const struct args *args, const char *app, int others, struct loaded *loaded)
{
    if (args->n_operands != others + !app)
        return usage_error("give either a model file or --app NAME%s",
                           others ? ", and then a table" : "");
    struct error error;
    AUTO_BUF struct buf path = {0};
    if (app)
        url_add_path(&path, "/v1/apps/", app, "/model");
    if ((app ? client_get(args->socket, path.data, &loaded->document, &error)
             : read_document(args->operands[0], &loaded->document, &error)) < 0)
        return complain("%s", error.text);
    if (model_set_from_json(loaded->document, &loaded->set, &error) < 0)
        return complain("%s: %s", app ? app : args->operands[0], error.text);
    return 0;
}

static int predict_file(const struct loaded *loaded, const char *target, const struct args *args,
                        struct input_table *table)
{
    const struct model_set *set = loaded->set;
    const struct model *model = target ? model_of_target(set, target) : set->models;
    if (!model)
        return complain("there is no model of \"%s\"; `coretally model show` lists them", target);
    predict_want(set, model, table);
    struct error error;
    const char *path = args->operands[args->n_operands - 1];
    if ((json_get_text(loaded->document, "app") ? app_load_file : input_table_load)(table, path,
                                                                                    &error) < 0)
        return complain("%s", error.text);
    AUTO_JSON json_t *answer = predict_table(set, model, table);
    if (args->json)
        print_json(stdout, answer);
    else
        show_predictions(answer, table);
    return EXIT_SUCCESS;
}

static int predict_action(int argc, char **argv)
{
    const char *app = NULL, *target = NULL, *decimal = NULL;
    const struct flag flags[] = {
        {"app", "NAME", APP_HELP, .text = &app},
        {"target", "NAME", "which of several models; the first by default", .text = &target},
        {"decimal", "MARK", DECIMAL_HELP, .text = &decimal},
        {0}};
    const struct usage usage = {"model predict MODEL FILE\nmodel predict --app NAME FILE",
                                "Predicts the target for each row of a table.", flags, 1, 2};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    AUTO_INPUT_TABLE struct input_table table = {0};
    AUTO_LOADED struct loaded loaded = {0};
    int status =
        read_decimal_flag(decimal, &table.decimal) ? load(&args, app, 1, &loaded) : EXIT_USAGE;
    return loaded.set ? predict_file(&loaded, target, &args, &table) : status;
}

/* Repeating a flag is the same as giving its values with commas between them. */
static const char *join_words(struct words *words, struct buf *joined)
{
    for (size_t i = 0; i < words->count; i++)
        buf_printf(joined, "%s%s", i ? "," : "", words->items[i]);
    free(words->items);
    return joined->data;
}

static int what_if_action(int argc, char **argv)
{
    const char *app = NULL, *text[WHAT_IF_KEY_COUNT] = {0};
    struct words changes = {0}, starts = {0};
    const struct flag flags[] = {
        {"app", "NAME", APP_HELP, .text = &app},
        {what_if_keys[WHAT_IF_CHANGE], "COUNTER=PERCENT", "change it, for the same work",
         .words = &changes},
        {what_if_keys[WHAT_IF_FREQUENCY], "GHZ", "run at this frequency",
         .text = &text[WHAT_IF_FREQUENCY]},
        {what_if_keys[WHAT_IF_CORES], "N", "run on this many cores", .text = &text[WHAT_IF_CORES]},
        {what_if_keys[WHAT_IF_SLOWDOWN], "PERCENT", "advise the thriftiest frequency within this",
         .text = &text[WHAT_IF_SLOWDOWN]},
        {what_if_keys[WHAT_IF_FROM], "INPUT=VALUE", "start from this, not from the typical run's",
         .words = &starts},
        {0}};
    const struct usage usage = {"model what-if MODEL [flags]\nmodel what-if --app NAME [flags]",
                                "Says what a change would do to runtime, power and energy.", flags,
                                .most = 1};
    struct args args;
    bool parsed = args_parse(argc, argv, &usage, &args);
    AUTO_BUF struct buf change = {0}, from = {0};
    text[WHAT_IF_CHANGE] = join_words(&changes, &change);
    text[WHAT_IF_FROM] = join_words(&starts, &from);
    AUTO_LOADED struct loaded loaded = {0};
    int status = parsed ? load(&args, app, 0, &loaded) : args.status;
    if (!parsed || status)
        return status;
    struct error error;
    AUTO_JSON json_t *answer = NULL;
    if (model_what_if(loaded.set, text, &answer, &error) < 0)
        return complain("%s", error.text);
    if (args.json)
        print_json(stdout, answer);
    else
        show_what_if(answer);
    return EXIT_SUCCESS;
}

static int show_action(int argc, char **argv)
{
    const char *app = NULL;
    const struct flag flags[] = {{"app", "NAME", APP_HELP, .text = &app}, {0}};
    const struct usage usage = {"model show MODEL\nmodel show --app NAME",
                                "Shows a model's error, ranked counters, terms and trained range.",
                                flags, .most = 1};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    AUTO_LOADED struct loaded loaded = {0};
    int status = load(&args, app, 0, &loaded);
    if (!status && args.json)
        print_json(stdout, loaded.document);
    else if (!status)
        show_models(loaded.document, true);
    return status;
}

int cmd_model(int argc, char **argv)
{
    static const struct {
        const char *command;
        int (*run)(int argc, char **argv);
    } actions[] = {{"model fit", model_fit_action},
                   {"model predict", predict_action},
                   {"model what-if", what_if_action},
                   {"model show", show_action}};
    const struct usage usage = {
        "model fit (FILE | --app NAME) --output MODEL\nmodel predict MODEL FILE\n"
        "model what-if MODEL\nmodel show MODEL",
        "Fits and uses models of runtime and power. Each action has its own --help.", .least = 1,
        .most = ANY_NUMBER, .takes_command = true};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;
    for (size_t i = 0; i < ARRAY_LEN(actions); i++) {
        if (streq(args.operands[0], actions[i].command + strlen("model "))) {
            args_set_command(actions[i].command);
            return actions[i].run(args.n_operands, args.operands);
        }
    }
    return usage_error("\"%s\" is none of fit, predict, what-if and show", args.operands[0]);
}
