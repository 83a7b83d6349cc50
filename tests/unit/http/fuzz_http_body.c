/* A body, and then the CSV writer on whatever shape it had. */
#include "tests/unit/fuzz.h"

#include "daemon/http/body.h"
#include "daemon/http/csv.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf text = {0};
    buf_add(&text, data, size);
    AUTO_JSON json_t *object = NULL;
    struct error error;
    if (body_parse(text.data, size, &object, &error) == 0)
        table_add_csv(&text, json_object_get(object, "rows"), &error);
    return 0;
}
