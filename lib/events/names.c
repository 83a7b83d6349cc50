#include "lib/events/names.h"

#include "lib/util/alloc.h"
#include "lib/util/buf.h"

void texts_add(struct texts *texts, const char *text)
{
    *APPEND(texts->items, texts->count) = xstrdup(text);
}

void texts_release(struct texts *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        free(texts->items[i]);
    free(texts->items);
    *texts = (struct texts){0};
}

int names_split(const char *list, struct texts *names, struct error *error)
{
    static const char separators[] = ", \t\r\n";
    while (*(list += strspn(list, separators))) {
        size_t length = 0;
        bool inside = false;
        for (; list[length] && (inside || !strchr(separators, list[length])); length++)
            inside ^= list[length] == '/';
        if (inside)
            return FAIL(error, EINVAL, "the event \"%.80s\" lacks its closing /", list);
        if (length > NAME_LIMIT)
            return FAIL(error, EINVAL, "the event name \"%.40s...\" is over %d characters long",
                        list, NAME_LIMIT);
        *APPEND(names->items, names->count) = xstrndup(list, length);
        list += length;
    }
    return 0;
}

#define COMPARED_LIMIT 95

/* Edits from one to the other; swapping two neighbours is one. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int rows[3][COMPARED_LIMIT + 1] = {0};
    for (int i = 0; i <= a_length; i++) {
        int *row = rows[i % 3], *above = rows[(i + 2) % 3], *second = rows[(i + 1) % 3];
        for (int j = 0; j <= b_length; j++) {
            if (!i || !j) {
                row[j] = i + j;
                continue;
            }
            char x = name_fold(a[i - 1]), y = name_fold(b[j - 1]);
            row[j] = MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + (x != y));
            if (i > 1 && j > 1 && x == name_fold(b[j - 2]) && y == name_fold(a[i - 2]))
                row[j] = MIN(row[j], second[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void nearest_offer(struct nearest *nearest, const char *name)
{
    int wanted = (int)strnlen(nearest->wanted, COMPARED_LIMIT + 1);
    int length = (int)strnlen(name, COMPARED_LIMIT + 1), most = MAX(2, wanted / 3);
    if (wanted > COMPARED_LIMIT || length > COMPARED_LIMIT)
        return;
    int distance = most + 1;
    if (abs(wanted - length) <= most)
        distance = edit_distance(nearest->wanted, wanted, name, length);
    if (distance > most && wanted >= 4 && strcasestr(name, nearest->wanted))
        distance = most;
    if (distance > most)
        return;
    size_t at = 0;
    for (; at < nearest->count && nearest->best[at].distance <= distance; at++)
        if (name_equal(nearest->best[at].name, name))
            return;
    if (at == ARRAY_LEN(nearest->best))
        return;
    nearest->count = MIN(nearest->count + 1, ARRAY_LEN(nearest->best));
    for (size_t i = nearest->count - 1; i > at; i--)
        nearest->best[i] = nearest->best[i - 1];
    memcpy(nearest->best[at].name, name, length + 1);
    nearest->best[at].distance = distance;
}

void nearest_suggest(const struct nearest *nearest, struct error *error)
{
    if (!error || !nearest->count)
        return;
    AUTO_BUF struct buf names = {0};
    for (size_t i = 0; i < nearest->count; i++) {
        const char *before = !i ? "" : i + 1 < nearest->count ? ", " : " or ";
        buf_printf(&names, "%s%s", before, nearest->best[i].name);
    }
    error_format(error, "%s; did you mean %s?", error->text, buf_text(&names));
}
