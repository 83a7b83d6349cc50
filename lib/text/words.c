#include "lib/text/words.h"

#include "lib/text/coverage.h"
#include "lib/text/report.h"
#include "lib/text/report_profile.h"

static void put_text(json_t *object, const char *name, struct buf *text)
{
    if (text->length)
        json_object_set_new(object, name, json_text(text->data));
    buf_clear(text);
}

static json_t *words_for(const json_t *totals)
{
    AUTO_BUF struct buf text = {0};
    json_t *partial = json_object(), *words = json_pack("{so}", "partial", partial), *share;
    const char *key;
    json_object_foreach (json_object_get(totals, "covered"), key, share) {
        if (json_is_number(share) && !streq(key, "nodes"))
            add_lacks(&text, totals, key);
        put_text(partial, key, &text);
    }
    if (json_is_number(json_object_get(totals, "peak_memory_bytes")))
        add_lacks(&text, totals, "peak_memory_bytes");
    put_text(partial, "peak_memory_bytes", &text);
    add_covered_nodes(&text, totals, "");
    put_text(words, "nodes", &text);
    if (json_get_text(totals, "state"))
        add_state(&text, totals);
    put_text(words, "state", &text);
    if (json_object_get(totals, "lost")) {
        add_run_count(&text, totals);
        put_text(words, "runs", &text);
        json_object_set_new(words, "sums", json_text(app_sums_member(totals)));
        json_object_set_new(words, "sums_note", json_text(app_sums_note(totals)));
    }
    return words;
}

static json_t *words_for_comparison(const json_t *comparison)
{
    AUTO_BUF struct buf text = {0};
    json_t *words = json_object();
    add_conclusion(&text, comparison);
    put_text(words, "conclusion", &text);
    add_profile_caveat(&text, comparison);
    put_text(words, "profiles", &text);
    return words;
}

void words_add(json_t *answer)
{
    size_t i;
    const char *name;
    json_t *part;
    json_array_foreach (answer, i, part)
        words_add(part);
    json_object_foreach (answer, name, part)
        words_add(part);
    if (json_is_object(json_object_get(answer, "covered")) ||
        (json_is_integer(json_object_get(answer, "array_task_id")) &&
         json_get_text(answer, "state")))
        json_object_set_new(answer, "words", words_for(answer));
    else if (json_is_array(json_object_get(answer, "figures")))
        json_object_set_new(answer, "words", words_for_comparison(answer));
}
