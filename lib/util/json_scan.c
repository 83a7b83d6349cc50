#include "lib/util/json_scan.h"

struct json_extent json_scan(const char *text, size_t size)
{
    struct json_extent extent = {size, .values = 1};
    size_t depth = 0;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '"') {
            for (i++; i < size && text[i] != '"'; i++)
                i += text[i] == '\\';
        } else if (text[i] == ',') {
            extent.values++;
        } else if (text[i] == '{' || text[i] == '[') {
            depth++;
            extent.depth = MAX(extent.depth, depth);
            extent.containers++;
            extent.values++;
        } else if ((text[i] == '}' || text[i] == ']') && depth && --depth == 0) {
            extent.size = i + 1;
            break;
        }
    }
    return extent;
}
