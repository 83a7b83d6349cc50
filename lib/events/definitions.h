/* The named events of definition files, as they apply to one CPU. A later definition of a name
 * comes before an earlier one, which remains for where the later cannot be counted. */
#pragma once

#include "lib/events/formula.h"
#include "lib/events/names.h"
#include "lib/util/json.h"

#define DEFINITION_LIMIT 50000
#define PROBLEM_LIMIT 200

/* In a formula, the highest CPU frequency in Hz. */
#define MAX_HZ_OPERAND "#"

enum origin { ORIGIN_BUILTIN, ORIGIN_SYSTEM, ORIGIN_USER };

struct definition {
    char *name;
    /* Exactly one of these four is filled. */
    struct formula formula; /* over earlier definitions and native events */
    char *encoding;         /* it is itself a native event: a raw code or pmu/terms/ */
    char *absence;          /* why the CPU cannot count it */
    char *problem;          /* why its line is unusable */

    char *description;
    char *note;
    const char *file;
    int line;
    enum origin origin;
    long previous; /* the index of the one before it of the same name, or -1 */
};

/* Start with {pmu}, which must outlive it. */
struct definitions {
    const char *pmu;
    enum origin origin; /* of what is read next */
    struct definition *items;
    size_t count;
    json_t *latest;    /* folded name: index */
    json_t *elsewhere; /* folded name: [name, PMU], for those of other CPUs */
    json_t *standard;  /* folded name: Arm's architectural event or metric of that name */
    bool has_pmu;      /* whether any file named `pmu` */
    struct texts pmus; /* all that the files named */
    struct texts files;
    struct texts problems; /* "FILE:LINE: cause", of users' files */
};
void definitions_release(struct definitions *definitions);
#define AUTO_DEFINITIONS AUTO_RELEASE(definitions_release)

/* The index of the latest definition of `name` below index `before`, or -1. */
long definitions_find(const struct definitions *definitions, const char *name, size_t before);

/* Another CPU for which it is defined, or NULL. */
const char *definitions_find_elsewhere(const struct definitions *definitions, const char *name);

/* The readers add a file's definitions and note each unusable line. They fail only if the file as
 * a whole is unusable. */
int definitions_read_papi(struct definitions *definitions, const char *file, const char *data,
                          size_t size, struct error *error);

/* Intel's or the kernel's JSON. `core` is the PMU for events that name none, such as "cpu".
 * -ENODATA for good JSON without a usable event, such as a file of metrics. */
int definitions_read_vendor(struct definitions *definitions, const char *file, const char *data,
                            size_t size, const char *core, struct error *error);

/* Keeps the entries of such a file for others to name as their ArchStdEvent. They are no events of
 * this CPU until one does. */
int definitions_read_architecture(struct definitions *definitions, const char *file,
                                  const char *data, size_t size, struct error *error);

/* For the readers: an index by folded name. Setting takes the value. */
json_t *name_index_get(const json_t *index, const char *name);
void name_index_set(json_t **index, const char *name, json_t *value);

/* For the readers. Adding takes what `definition` owns, and notes its problem. It is for the CPU
 * `other` if that is not NULL. */
const char *definitions_add_file(struct definitions *definitions, const char *file);
int definitions_add(struct definitions *definitions, struct definition *definition,
                    const char *other, struct error *error);
void definitions_complain(struct definitions *definitions, const char *file, int line,
                          const char *format, ...) PRINTF(4, 5);
