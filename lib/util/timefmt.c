#include "lib/util/timefmt.h"

#include <ctype.h>
#include <strings.h>
#include <time.h>

struct unit {
    const char *spellings; /* each between spaces */
    double factor;
};

static const struct unit time_units[] = {
    {" us ", 1e3},
    {" ms msec ", 1e6},
    {"  s sec secs second seconds ", 1e9},
    {" m min mins minute minutes ", 60e9},
    {" h hr hour hours ", 3600e9},
    {" d day days ", 86400e9},
    {" w week weeks ", 604800e9},
    {0},
};

static const struct unit size_units[] = {
    {"  b ", 1},
    {" k kb kib ", 0x1p10},
    {" m mb mib ", 0x1p20},
    {" g gb gib ", 0x1p30},
    {" t tb tib ", 0x1p40},
    {0},
};

static bool parse_quantity(const char *text, const struct unit *units, int64_t *value)
{
    char *end, key[16];
    double number = strtod(text, &end);
    if (end == text || (size_t)(end - text) > strspn(text, "0123456789."))
        return false;
    end += strspn(end, " ");
    if (strchr(end, ' ') || snprintf(key, sizeof(key), " %s ", end) >= (int)sizeof(key))
        return false;
    for (; units->spellings; units++)
        if (strcasestr(units->spellings, key) && number * units->factor < 0x1p62) {
            *value = (int64_t)(number * units->factor + 0.5);
            return true;
        }
    return false;
}

int duration_parse(const char *text, int64_t *duration_ns, struct error *error)
{
    if (!parse_quantity(text, time_units, duration_ns))
        return FAIL(error, EINVAL, "\"%.80s\" is not a duration such as 100ms, 1s or 2h", text);
    return 0;
}

int size_parse(const char *text, int64_t *bytes, struct error *error)
{
    if (!parse_quantity(text, size_units, bytes))
        return FAIL(error, EINVAL, "\"%.80s\" is not a size such as 500MiB or 1GiB", text);
    return 0;
}

struct time_text time_format(int64_t time_us)
{
    struct time_text out;
    struct tm parts;
    time_us = MAX(time_us, 0);
    time_t seconds = time_us / US_PER_S;
    gmtime_r(&seconds, &parts);
    size_t length = strftime(out.text, sizeof(out.text), "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(out.text + length, sizeof(out.text) - length, ".%03dZ",
             (int)(time_us % US_PER_S / 1000));
    return out;
}

static const char *read_clock(const char *at, struct tm *parts, int64_t *fraction_us)
{
    at = strptime(at, "%H:%M", parts);
    if (at && *at == ':')
        at = strptime(at + 1, "%S", parts);
    if (at && *at == '.')
        for (int64_t place = US_PER_S / 10; isdigit((unsigned char)*++at); place /= 10)
            *fraction_us += (*at - '0') * place;
    return at;
}

static const char *read_zone(const char *at, long *offset_s)
{
    if (*at == 'z' || *at == 'Z')
        return at + 1;
    if (!*at || strcasecmp(at, " UTC") == 0)
        return "";
    /* An unescaped + in a URL arrives as a space. */
    char zone[8];
    bool lost_plus = at[0] == ' ' && isdigit((unsigned char)at[1]);
    if (snprintf(zone, sizeof(zone), "%s%s", lost_plus ? "+" : "", at + lost_plus) >= 8)
        return NULL;
    struct tm parts = {0};
    const char *end = strptime(zone, "%z", &parts);
    *offset_s = parts.tm_gmtoff;
    return end && !*end ? "" : NULL;
}

static bool parse_date(const char *text, int64_t *time_us)
{
    struct tm parts = {0};
    int64_t fraction_us = 0;
    long offset_s = 0;
    size_t digits = strspn(text, "0123456789");
    const char *format = digits == 8 ? "%Y%m%d" : text[digits] == '/' ? "%Y/%m/%d" : "%Y-%m-%d";
    const char *at = strptime(text, format, &parts);
    if (at && *at && strchr("Tt ", *at))
        at = read_clock(at + 1, &parts, &fraction_us);
    if (!at || !(at = read_zone(at, &offset_s)) || *at || parts.tm_year < 70)
        return false;
    int day = parts.tm_mday;
    *time_us = (timegm(&parts) - offset_s) * US_PER_S + fraction_us;
    return parts.tm_mday == day;
}

int time_parse(const char *text, int64_t now_us, int64_t *time_us, struct error *error)
{
    int64_t duration_ns;
    if (parse_date(text, time_us))
        return 0;
    /* A small number was meant as a duration or a year, and not as a moment before 1973. */
    bool bare = !text[strspn(text, "0123456789.")];
    if (!parse_quantity(text, time_units, &duration_ns) ||
        (bare && duration_ns > 0 && duration_ns < 100000000 * NS_PER_S))
        return FAIL(error, EINVAL,
                    "\"%.80s\" is not a time such as 2027-01-02T09:00:00Z, 2027-01-02 or 2h (ago)",
                    text);
    *time_us = bare ? (duration_ns + NS_PER_US / 2) / NS_PER_US : now_us - duration_ns / NS_PER_US;
    return 0;
}
