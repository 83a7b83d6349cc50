#include "lib/events/formula.h"
#include "lib/util/alloc.h"
#include "tests/unit/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    for (int infix = 0; infix < 2; infix++) {
        AUTO_FORMULA struct formula formula = {0};
        if ((infix ? formula_parse_infix : formula_parse_postfix)(text, &formula, NULL) < 0)
            continue;
        double weights[FORMULA_OPERAND_LIMIT] = {0};
        formula_weights(&formula, weights);
        if (isinf(formula_eval(&formula, weights)))
            abort();
        free(formula_format(&formula));
    }
    return 0;
}
