/* A number as a spreadsheet or a person writes it: 1,234.5  1.234,5  1 234  1,2E+09  2.20GHz */
#pragma once

#include "lib/util/base.h"

enum cell_type {
    CELL_EMPTY, /* or NA, null and the like */
    CELL_NUMBER,
    CELL_AMBIGUOUS, /* 1,234 or 1.234, whose mark may separate thousands */
    CELL_TEXT,
};

struct cell {
    int type;         /* enum cell_type */
    double value;     /* an ambiguous one's with its mark as the decimal mark */
    char mark;        /* the decimal mark that the text proves, if any; or the ambiguous mark */
    const char *unit; /* what follows the number, inside `text`; "" if nothing */
};

/* `text` has no white space at its ends. */
struct cell cell_parse(const char *text);
