/* Figures for people. Each gives "-" for NAN. Use as printf("%s", show_count(x).text). */
#pragma once

#include "lib/util/base.h"

struct shown {
    char text[48];
};

struct shown show_count(double value);                  /* 987, 12.3 k, 1.23 G */
struct shown show_unit(double value, const char *unit); /* 4.5 kJ, 18.7 W, 250 mW */
struct shown show_hours(double hours);                  /* <0.01, 0.25, 12.3, 3840 */
struct shown show_bytes(double bytes);                  /* 1.5 GiB */
struct shown show_duration(double seconds);             /* 50 ms, 1.25 s, 2m 03s, 3h 05m, 2d 04h */
struct shown show_percent(double share);                /* 99.6% for 0.996 */
struct shown show_fixed(double value, int decimals);    /* 1.50 */
struct shown show_number(double value);                 /* 1.5, 0.00376, 12.3 M: three digits */

/* Small amounts come as a time and in joules: 12.5 s or 3,840 core-hours; 4.5 kJ or 41.2 kWh. */
struct shown show_core_time(double seconds);
struct shown show_energy(double joules);

/* Energies that are compared, as in a column, all take the unit of the greatest. */
struct shown show_energy_among(double joules, double most_j);

/* A mean number of CPUs or GPUs: under 0.1, 1, 2.5, 128. */
struct shown show_mean_count(double count);

/* An RFC 3339 time in the local zone, as 2027-01-02 09:00:00; "-" for NULL. */
struct shown show_time(const char *time);
