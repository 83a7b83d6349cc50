/* Reads a table, and fits a small one. */
#include "cli/model/fit.h"
#include "tests/unit/fuzz.h"

#define MOST_ROWS 12

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf text = {0};
    buf_add(&text, data, size);
    AUTO_INPUT_TABLE struct input_table table = {0};
    input_table_want(&table, "y", USE_TARGET)->kind = (int)(size % (KIND_OTHER + 1));
    input_table_want(&table, "c", INPUT_CYCLES);
    input_table_want(&table, "a", INPUT_COUNTER)->optional = true;
    input_table_want(&table, "f", INPUT_FREQUENCY)->optional = true;
    input_table_want(&table, "g", USE_GROUP)->optional = true;
    struct error error;
    const struct fit_options options = {.selects = true};
    AUTO_JSON json_t *document = NULL;
    AUTO_MODEL_SET struct model_set *set = NULL;
    if (input_table_parse(&table, &text, &error) == 0 && table.n_rows <= MOST_ROWS &&
        fit_table(&table, &options, &document, &error) == 0 &&
        model_set_from_json(document, &set, &error) < 0)
        abort();
    return 0;
}
