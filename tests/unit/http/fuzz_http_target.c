#include "tests/unit/fuzz.h"

#include <assert.h>

#include "daemon/http/target.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    struct target target;
    struct error error;
    if (target_parse(text, &target, &error) == 0) {
        const char *name;
        if (target_matches(&target, "/v1/jobs/*/series", &name))
            assert(*name && text_is_utf8(name));
        for (size_t i = 0; i < target.n_parameters; i++) {
            assert(text_is_utf8(target.parameters[i].value));
            word_listed(target.parameters[i].value, target.parameters[i].name);
        }
    }
    target_release(&target);
    return 0;
}
