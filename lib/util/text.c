#include "lib/util/text.h"

#include <ctype.h>
#include <errno.h>

#include "lib/util/alloc.h"

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_to_int(const char *text, int64_t least, int64_t most, int64_t *value)
{
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (errno || end == text || *end || number < least || number > most)
        return false;
    *value = number;
    return true;
}

bool text_to_double(const char *text, double *value)
{
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end || !isfinite(number))
        return false;
    *value = number;
    return true;
}

/* The length of the character at `text`, or 0 if it is not valid UTF-8. */
static size_t decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    if (*code < 0xc0 || *code >= 0xf8)
        return 0;
    size_t length = *code < 0xe0 ? 2 : *code < 0xf0 ? 3 : 4;
    *code &= 0xffU >> (length + 1);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code < 0xe000;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static size_t valid_prefix(const char *text)
{
    uint32_t code;
    size_t at = 0;
    for (size_t length; text[at] && (length = decode(text + at, &code));)
        at += length;
    return at;
}

bool text_is_utf8(const char *text)
{
    return !text[valid_prefix(text)];
}

char *text_repair_utf8(char *text)
{
    for (char *at = text + valid_prefix(text); *at; at += valid_prefix(at))
        *at = '?';
    return text;
}

static bool steers_terminal(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void text_add_printable(struct buf *out, const char *text)
{
    while (*text) {
        uint32_t code;
        size_t plain = 0;
        for (size_t length; (length = decode(text + plain, &code)) && !steers_terminal(code);)
            plain += length;
        buf_add(out, text, plain);
        text += plain;
        if (*text)
            buf_printf(out, "\\x%02x", (unsigned char)*text++);
    }
}

void text_add_csv(struct buf *out, const char *text)
{
    bool quoted = strpbrk(text, ",;\"\t\r\n");
    if (quoted)
        buf_putc(out, '"');
    if (*text && strchr("=+-@\t\r", *text))
        buf_putc(out, '\'');
    for (; *text; text++) {
        if (*text == '"')
            buf_putc(out, '"');
        buf_putc(out, *text);
    }
    if (quoted)
        buf_putc(out, '"');
}

void text_add_printable_but(struct buf *out, const char *text, const char *kept)
{
    for (size_t length; text[length = strcspn(text, kept)]; text += length + 1) {
        AUTO_FREE char *part = xstrndup(text, length);
        text_add_printable(out, part);
        buf_putc(out, text[length]);
    }
    text_add_printable(out, text);
}

bool word_listed(const char *words, const char *word)
{
    while (words && *(words += strspn(words, " "))) {
        size_t length = strcspn(words, " ");
        if (strncmp(words, word, length) == 0 && !word[length])
            return true;
        words += length;
    }
    return false;
}
