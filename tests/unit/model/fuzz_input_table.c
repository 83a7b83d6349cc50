/* Reads a table, and fits a small one. */
#include "cli/model/fit.h"
#include "tests/unit/fuzz.h"

#define MOST_ROWS 12

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf text = {0};
    buf_add(&text, data, size);
    AUTO_SHEET struct sheet sheet = {0};
    sheet_want(&sheet, "y", USE_TARGET)->kind = (int)(size % (KIND_OTHER + 1));
    sheet_want(&sheet, "c", INPUT_CYCLES);
    sheet_want(&sheet, "a", INPUT_COUNTER)->optional = true;
    sheet_want(&sheet, "f", INPUT_FREQUENCY)->optional = true;
    sheet_want(&sheet, "g", USE_GROUP)->optional = true;
    struct error error;
    const struct fit_options options = {.selects = true};
    AUTO_JSON json_t *document = NULL;
    AUTO_MODEL_SET struct model_set *set = NULL;
    if (sheet_parse(&sheet, &text, &error) == 0 && sheet.n_rows <= MOST_ROWS &&
        fit_sheet(&sheet, &options, &document, &error) == 0 &&
        model_set_from_json(document, &set, &error) < 0)
        abort();
    return 0;
}
