/* What the writer's thread does to the database, one transaction at a time. After a failure each
 * function leaves the connection ready for another try. What a function reports as committed is in
 * the file that was at the database's path after the commit. */
#pragma once

#include "store/backlog.h"
#include "store/dbfile.h"
#include "store/quota.h"
#include "store/samples/samples.h"

/* Start with dbfile_init() on `file`, and the rest zero. */
struct disk {
    struct dbfile file;
    struct samples samples;
    struct retention retention; /* its user keeps this up to date */
    struct disk_space space;    /* as of the last transaction */
    bool keeps_cache;           /* between calls: a site has many each second */
    bool usage_loaded;          /* since the last connection, or change to a user's own run */
    /* Its user resets these. */
    bool usage_changed;
    struct quota_usage usage; /* to be taken if it has changed */
    uint64_t refused_runs;    /* that the database would never take */
    uint64_t dropped_samples; /* for want of space */
};

/* Empties the backlog and the ticks as far as it has committed them. `ticks` may be NULL. */
int disk_write(struct disk *disk, struct backlog *backlog, struct ticks *ticks, bool show_minute,
               struct error *error);

/* As writer_call(), or with `frees` as writer_call_freeing(). */
int disk_call(struct disk *disk, writer_work *work, void *context, bool frees, struct error *error);

/* One short step of compaction or retention; 1 if there is more to do. */
int disk_keep_up(struct disk *disk, bool closing, struct error *error);

/* Follows any change of files, connects, and measures the space. */
int disk_connect(struct disk *disk, struct error *error);

/* Waits until what was committed would survive a power cut. */
void disk_sync(struct disk *disk);

/* Reads the whole file, and begins another if it is corrupt. */
int disk_verify(struct disk *disk, struct error *error);

/* Logs a line about the file. */
void disk_say(const struct disk *disk, const char *what, const char *reason);
