/* The hook shares this file, so it calls nothing in libm, which would slow each start. */
#include "lib/text/figures.h"

#include <stdarg.h>
#include <time.h>

#include "lib/util/timefmt.h"

static const struct shown missing = {"-"};

PRINTF(1, 2) static struct shown show(const char *format, ...)
{
    struct shown shown;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(shown.text, sizeof(shown.text), format, arguments);
    va_end(arguments);
    return shown;
}

/* From here on, three digits would round up to a fourth. */
#define NEXT_PREFIX 999.5

static struct shown show_scaled(double value, double base, const char *infix, const char *unit)
{
    const char *prefixes = base == 1024 ? " KMGTPE" : " kMGTPE";
    size_t power = 0;
    for (; fabs(value) >= NEXT_PREFIX && prefixes[power + 1]; power++)
        value /= base;
    if (!power)
        return show("%.3g%s%s", value, *unit ? " " : "", unit);
    return show("%.3g %c%s%s", value, prefixes[power], infix, unit);
}

struct shown show_unit(double value, const char *unit)
{
    if (!isfinite(value))
        return missing;
    if (*unit && value != 0 && fabs(value) * 1000 < NEXT_PREFIX)
        return show("%.3g m%s", value * 1000, unit);
    return show_scaled(value, 1000, "", unit);
}

struct shown show_count(double value)
{
    return fabs(value) < NEXT_PREFIX ? show_fixed(value, 0) : show_number(value);
}

struct shown show_number(double value)
{
    return show_unit(value, "");
}

struct shown show_hours(double hours)
{
    if (hours > 0 && hours < 0.01)
        return show("<0.01");
    return hours < NEXT_PREFIX ? show_number(hours) : show_fixed(hours, 0);
}

struct shown show_bytes(double bytes)
{
    return isfinite(bytes) ? show_scaled(bytes, 1024, "i", "B") : missing;
}

struct shown show_duration(double seconds)
{
    if (!isfinite(seconds))
        return missing;
    if (seconds < 59.95)
        return show_unit(seconds, "s");
    long long whole = (long long)(MIN(seconds, 1e15) + 0.5);
    long long minutes = (whole + 30) / 60, hours = (whole + 1800) / 3600;
    if (whole < 3600)
        return show("%lldm %02llds", whole / 60, whole % 60);
    if (minutes < 24 * 60)
        return show("%lldh %02lldm", minutes / 60, minutes % 60);
    return show("%lldd %02lldh", hours / 24, hours % 24);
}

/* Three digits at least, and commas between thousands. */
static struct shown show_grouped(double value, const char *unit)
{
    if (fabs(value) < NEXT_PREFIX || fabs(value) >= 1e15)
        return show("%.3g %s", value, unit);
    struct shown digits = show("%.0f", value), grouped = {0};
    size_t length = strlen(digits.text), at = 0;
    for (size_t i = 0; i < length; i++) {
        if (i && digits.text[i - 1] != '-' && (length - i) % 3 == 0)
            grouped.text[at++] = ',';
        grouped.text[at++] = digits.text[i];
    }
    return show("%s %s", grouped.text, unit);
}

struct shown show_core_time(double seconds)
{
    if (!isfinite(seconds) || seconds < 3600)
        return show_duration(seconds);
    return show_grouped(seconds / 3600, seconds < 1.005 * 3600 ? "core-hour" : "core-hours");
}

struct shown show_energy_among(double joules, double most_j)
{
    const double kwh_j = 3.6e6;
    if (!isfinite(joules) || !(most_j >= kwh_j / 100))
        return show_unit(joules, "J");
    if (joules > 0 && joules < kwh_j / 1e4)
        return show("<0.0001 kWh");
    return show_grouped(joules / kwh_j, "kWh");
}

struct shown show_energy(double joules)
{
    return show_energy_among(joules, joules);
}

struct shown show_mean_count(double count)
{
    if (count > 0 && count < 0.095)
        return show("under 0.1");
    struct shown shown = show_fixed(count, count < 99.95);
    char *tenths = strchr(shown.text, '.');
    if (tenths && tenths[1] == '0')
        *tenths = '\0';
    return shown;
}

struct shown show_percent(double share)
{
    if (!isfinite(share))
        return missing;
    return show("%.*f%%", share == 0 || share >= 0.9995 ? 0 : 1, share * 100);
}

struct shown show_fixed(double value, int decimals)
{
    return isfinite(value) ? show("%.*f", decimals, value) : missing;
}

struct shown show_time(const char *time)
{
    int64_t time_us;
    if (!time || time_parse(time, 0, &time_us, NULL) < 0)
        return missing;
    time_t seconds = time_us / US_PER_S;
    struct tm local;
    struct shown shown;
    if (!localtime_r(&seconds, &local) ||
        !strftime(shown.text, sizeof(shown.text), "%F %T", &local))
        return missing;
    return shown;
}
