/* What live.h shows of the node, built on the event loop's thread. */
#pragma once

#include "daemon/manager.h"

/* Keeps the cost of starting out of the cost of a sample. */
void view_note_startup(struct live *live);

json_t *view_status(struct live *live);
json_t *view_events(struct live *live);
struct node_view *view_node(struct live *live);
