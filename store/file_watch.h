/* Notices what is done to an open database's files from outside SQLite: rm, mv and cp. SQLite does
 * not notice. It goes on committing to a deleted file, and pairs a new file with the old log. */
#pragma once

#include <pthread.h>

#include "lib/util/base.h"

enum file_change {
    FILES_SAME,
    FILES_INDEX_GONE,  /* the -shm file */
    FILES_LOG_GONE,    /* the -wal file */
    FILES_GONE,        /* the database was deleted, or moved away */
    FILES_REPLACED,    /* another file has its name */
    FILES_OVERWRITTEN, /* it has other contents, or its log was cut short */
};

enum { FILE_DATABASE, FILE_LOG, FILE_INDEX, FILE_COUNT };
extern const char *const file_suffixes[FILE_COUNT];

#define DATABASE_HEADER_BYTES 100

/* What changes in the database's own file at a checkpoint, and at no other time. */
struct file_state {
    uint32_t checkpoint[4];
    uint8_t header[DATABASE_HEADER_BYTES];
    int64_t size;
};

struct file_watch {
    int events; /* inotify: readable when file_watch_check() is worth a call */
    pthread_mutex_t mutex;
    char *names[FILE_COUNT];
    int fds[FILE_COUNT];
    struct file_state seen;
    bool overwritten;
};

void file_watch_init(struct file_watch *watch);
void file_watch_release(struct file_watch *watch);

/* Watches the database that `fd`, which stays the caller's, has open under `path`. `real_path` is
 * the same without links. May be repeated, for a log that was not there yet. */
void file_watch_start(struct file_watch *watch, int fd, const char *path, const char *real_path);

/* Closing a descriptor drops the process's POSIX locks on that file, so close every connection
 * first. */
void file_watch_stop(struct file_watch *watch);

/* For any thread. FILES_SAME while nothing is watched. */
enum file_change file_watch_check(struct file_watch *watch);

void file_watch_drain_events(struct file_watch *watch);

/* Whether that one of the files is still under its name. */
bool file_watch_is_named(const struct file_watch *watch, int which);

/* The size of the three files together. */
int64_t file_watch_bytes(const struct file_watch *watch);

/* From a database's header: whether it uses a -wal file, and the size that it should have. */
bool header_has_log(const uint8_t header[DATABASE_HEADER_BYTES]);
int64_t header_file_bytes(const uint8_t header[DATABASE_HEADER_BYTES]);
