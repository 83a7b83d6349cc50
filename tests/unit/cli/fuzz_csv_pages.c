#include "cli/output/csv_pages.h"
#include "tests/unit/fuzz.h"

/* The input is pages with NULs between them. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf text = {0};
    buf_add(&text, data, size);
    AUTO_CSV_PAGES struct csv_pages pages = {0};
    for (size_t at = 0; at < size; at += strlen(text.data + at) + 1)
        if (csv_pages_add(&pages, text.data + at, NULL) < 0)
            return 0;
    free(csv_pages_last(&pages, "cursor"));
    AUTO_FCLOSE FILE *out = fopen("/dev/null", "we");
    if (out)
        csv_pages_print(&pages, out, NULL);
    return 0;
}
