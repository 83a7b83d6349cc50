/* The whole terminal, for a view that refreshes. It is put back as it was on leaving, on any
 * signal that ends the process, and while the process is stopped. There is one terminal, so the
 * state is this module's own. */
#pragma once

#include "lib/util/base.h"

enum { KEY_TIMEOUT = -1, KEY_REDRAW = -2, KEY_UP = -3, KEY_DOWN = -4, KEY_GONE = -5 };

/* Whether standard output is a terminal that can show one. */
bool terminal_is_possible(void);
void terminal_enter(void);
void terminal_leave(void);

/* 80 by 24 where it is not known. */
void terminal_size(int *columns, int *rows);

/* Shows the lines of `text` from line `first` on, and `footer` in the last row. Long lines are cut.
 * Gives `first`, moved to where the text still fills the screen. */
int terminal_draw(const char *text, int first, const char *footer);

/* A character or one of the above. Counts *timeout_ms down by the time that it waited. */
int terminal_key(int *timeout_ms);
