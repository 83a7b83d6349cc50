#include "cli/selftest/verdict.h"

#include "lib/util/alloc.h"

const char *const verdict_names[] = {"pass", "cannot check", "FAIL"};

void comparison_doubt(struct comparison *comparison, double below, double above, const char *cause)
{
    bool helps = comparison->measured < comparison->least ? below > 0 : above > 0;
    comparison->doubt_below += below;
    comparison->doubt_above += above;
    if (helps && !comparison->doubt)
        comparison->doubt = cause;
}

enum verdict comparison_verdict(const struct comparison *c)
{
    if (c->measured >= c->least && c->measured <= c->most)
        return VERDICT_PASS;
    return c->measured >= c->least - c->doubt_below && c->measured <= c->most + c->doubt_above
               ? VERDICT_CANNOT_CHECK
               : VERDICT_FAIL;
}

static double off_centre(const struct comparison *c)
{
    return fabs(2 * c->measured - c->least - c->most) / (c->most - c->least);
}

bool comparison_is_worse(const struct comparison *a, const struct comparison *b)
{
    enum verdict first = comparison_verdict(a), second = comparison_verdict(b);
    return first != second ? first > second : off_centre(a) > off_centre(b);
}

static void add(json_t *checks, const char *name, enum verdict verdict, const struct comparison *c,
                const char *truth, const char *reason, const char *remedy)
{
    json_array_append_new(checks,
                          json_pack("{so ss so so so so so so so}", "name", json_text(name),
                                    "result", verdict_names[verdict], "expected_least",
                                    json_figure(c->least), "expected_most", json_figure(c->most),
                                    "measured", json_figure(c->measured), "unit",
                                    json_text(c->unit), "truth", json_text(truth), "reason",
                                    json_text(reason), "remedy", json_text(remedy)));
}

void checks_compare(json_t *checks, const char *name, const struct comparison *comparison,
                    const char *truth, ...)
{
    va_list args;
    va_start(args, truth);
    AUTO_FREE char *source = xvasprintf(truth, args);
    va_end(args);
    enum verdict verdict = comparison_verdict(comparison);
    AUTO_FREE char *miss = xasprintf("the daemon's figure is %s%s%s",
                                     isnan(comparison->measured)                ? "missing"
                                     : comparison->measured < comparison->least ? "too low"
                                                                                : "too high",
                                     verdict == VERDICT_FAIL ? "" : ", but ",
                                     verdict == VERDICT_CANNOT_CHECK ? comparison->doubt : "");
    add(checks, name, verdict, comparison, source, verdict == VERDICT_PASS ? NULL : miss, NULL);
}

void checks_add(json_t *checks, const char *name, enum verdict verdict, const char *reason,
                const char *remedy)
{
    add(checks, name, verdict, &(struct comparison){NULL, NAN, NAN, NAN}, NULL, reason, remedy);
}

size_t checks_count(const json_t *checks, enum verdict verdict)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(checks); i++)
        count += streq(json_get_text(json_array_get(checks, i), "result"), verdict_names[verdict]);
    return count;
}
