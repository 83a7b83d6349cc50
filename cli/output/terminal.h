/* The whole terminal, for a view that refreshes. It is put back as it was on leaving, on any
 * signal that ends the process, and while the process is stopped. There is one terminal, so the
 * state is this module's own. */
#pragma once

#include "lib/util/base.h"

enum { KEY_TIMEOUT = -1, KEY_REDRAW = -2, KEY_UP = -3, KEY_DOWN = -4, KEY_GONE = -5 };

/* Whether standard output is a terminal that can show one. */
bool screen_is_possible(void);
void screen_enter(void);
void screen_leave(void);

/* 80 by 24 where it is not known. */
void screen_size(int *columns, int *rows);

/* Shows the lines of `text` from line `first` on, and `footer` in the last row. Long lines are cut.
 * Gives `first`, moved to where the text still fills the screen. */
int screen_draw(const char *text, int first, const char *footer);

/* A character or one of the above. Counts *timeout_ms down by the time that it waited. */
int screen_key(int *timeout_ms);
