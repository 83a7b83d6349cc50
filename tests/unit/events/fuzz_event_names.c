#include "collectors/events/native.h"
#include "lib/util/alloc.h"
#include "tests/unit/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *list = xstrndup((const char *)data, size);
    struct machine machine;
    machine_name(&machine, "skx");
    AUTO_TEXTS struct texts names = {0};
    names_split(list, &names, NULL);
    struct nearest nearest = {list};
    for (size_t i = 0; i < names.count; i++) {
        AUTO_ENCODING struct encoding encoding = {0};
        if (encode_sysfs(&machine, names.items[i], &encoding, NULL) == -ENOENT)
            encode_generic(&machine, names.items[i], &encoding);
        nearest_offer(&nearest, names.items[i]);
    }
    return 0;
}
