/* The executables and libraries in which samples fell, each with its table of functions. A table is
 * read once, by a process of its own that has one user's rights, and serves that user alone. For
 * the event loop's thread, which never waits for one. */
#pragma once

#include <systemd/sd-event.h>

#include "collectors/profile/symbol_table.h"
#include "daemon/helper.h"

struct modules;
struct module;

/* `on_read` is called whenever a table has come, or has failed to. */
struct modules *modules_new(sd_event *event, struct helper *helper, void (*on_read)(void *context),
                            void *context);
void modules_free(struct modules *modules);

/* Notes what the BPF program says of a file. Returns true if others were forgotten to make room;
 * the program must then announce files again. */
bool modules_announce(struct modules *modules, const struct leaf_file *file, int64_t now_ns);

/* The module of a place in the sample's process, as `uid` may read it. A place without a mapping is
 * the executable. NULL if the file was not announced, or that user holds too many. It stays until
 * module_release(). */
struct module *modules_use(struct modules *modules, const struct leaf_sample *sample,
                           const struct leaf_place *place, uint32_t uid, int64_t now_ns);
void module_release(struct module *module);

/* Starts the reads whose turn has come. Call it now and then while any module is not ready. */
void modules_start_reads(struct modules *modules, int64_t now_ns);

/* Frees the tables that have long had no use. */
void modules_trim(struct modules *modules, int64_t now_ns);

/* False while its table is still worth waiting for; true for NULL. */
bool module_is_ready(const struct module *module, int64_t now_ns);

/* The file's base name; NULL if the user may not know it. */
const char *module_name(const struct module *module);

/* Empty if it could not be read. */
const struct symbol_table *module_table(const struct module *module);

struct module_counts {
    uint64_t read, failed;
    size_t bytes; /* of the tables that are kept */
};
struct module_counts modules_counts(const struct modules *modules);
