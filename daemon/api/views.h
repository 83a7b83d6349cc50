/* What backend.h shows of the node, built on the event loop's thread. */
#pragma once

#include "daemon/manager.h"

/* Keeps the cost of starting out of the cost of a sample. */
void view_note_startup(struct backend *backend);

json_t *view_status(struct backend *backend);
json_t *view_events(struct backend *backend);
struct node_view *view_node(struct backend *backend);
