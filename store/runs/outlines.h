/* Reads a few members of many runs, for searching, sorting and counting them. */
#pragma once

#include "store/runs/find.h"

/* Gets a run that has only its key, its start and the members asked for, and lasts for this call.
 * Gives false where no run that started earlier is of use. */
typedef bool outline_visitor(const struct run *outline, void *context);

/* Visits the runs that match the filter, but for its `after` and `without_claims`. `members` names
 * rows of run_fields.def, between spaces. Those in the index runs_listed are quick. */
int outlines_visit(sqlite3 *db, const struct run_filter *filter, const char *members,
                   outline_visitor *visitor, void *context, struct error *error);
