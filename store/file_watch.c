/* The layouts are those of sqlite.org/fileformat.html and sqlite.org/walformat.html. */
#include "store/file_watch.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "lib/util/alloc.h"

const char *const file_suffixes[FILE_COUNT] = {"", "-wal", "-shm"};

/* The start of the -shm file. */
struct log_index {
    uint32_t version, unused, changes;
    uint16_t flags, page_size;
    uint32_t frames, pages, frame_checksum[2], salt[2], checksum[2];
    uint32_t copy[12];
    uint32_t checkpointed, read_marks[5], locks[2], attempted;
};

bool header_has_log(const uint8_t header[DATABASE_HEADER_BYTES])
{
    return header[18] == 2;
}

int64_t header_file_bytes(const uint8_t header[DATABASE_HEADER_BYTES])
{
    uint32_t pages;
    memcpy(&pages, header + 28, sizeof(pages));
    return (int64_t)be32toh(pages) * (header[16] << 8 | header[17] << 16);
}

void file_watch_init(struct file_watch *watch)
{
    *watch = (struct file_watch){inotify_init1(IN_NONBLOCK | IN_CLOEXEC), PTHREAD_MUTEX_INITIALIZER,
                                 .fds = {-1, -1, -1}};
}

void file_watch_release(struct file_watch *watch)
{
    file_watch_stop(watch);
    close_fd(&watch->events);
}

static int64_t size_of(int fd)
{
    struct stat about;
    return fstat(fd, &about) == 0 ? about.st_size : 0;
}

int64_t file_watch_bytes(const struct file_watch *watch)
{
    return size_of(watch->fds[FILE_DATABASE]) + size_of(watch->fds[FILE_LOG]) +
           size_of(watch->fds[FILE_INDEX]);
}

static bool read_index(const struct file_watch *watch, struct log_index *index)
{
    *index = (struct log_index){0};
    return watch->fds[FILE_INDEX] < 0 ||
           pread(watch->fds[FILE_INDEX], index, sizeof(*index), 0) == sizeof(*index);
}

static bool read_state(const struct file_watch *watch, const struct log_index *index,
                       struct file_state *state)
{
    *state = (struct file_state){
        {index->salt[0], index->salt[1], index->checkpointed, index->attempted},
        .size = size_of(watch->fds[FILE_DATABASE]),
    };
    return pread(watch->fds[FILE_DATABASE], state->header, sizeof(state->header), 0) >= 0;
}

void file_watch_start(struct file_watch *watch, int fd, const char *path, const char *real_path)
{
    pthread_mutex_lock(&watch->mutex);
    for (int i = 0; i < FILE_COUNT; i++) {
        if (!watch->names[i])
            watch->names[i] = xasprintf("%s%s", i ? real_path : path, file_suffixes[i]);
        if (watch->fds[i] < 0)
            watch->fds[i] = i ? open(watch->names[i], O_RDONLY | O_CLOEXEC) : fd;
    }
    struct log_index index;
    read_index(watch, &index);
    read_state(watch, &index, &watch->seen);
    pthread_mutex_unlock(&watch->mutex);

    AUTO_FREE char *copy = xstrdup(real_path);
    inotify_add_watch(watch->events, dirname(copy), IN_MOVE | IN_CLOSE_WRITE | IN_DELETE);
}

void file_watch_stop(struct file_watch *watch)
{
    pthread_mutex_lock(&watch->mutex);
    watch->fds[FILE_DATABASE] = -1;
    for (int i = 0; i < FILE_COUNT; i++) {
        close_fd(&watch->fds[i]);
        free(TAKE(watch->names[i]));
    }
    watch->overwritten = false;
    pthread_mutex_unlock(&watch->mutex);
}

void file_watch_drain_events(struct file_watch *watch)
{
    char events[4096];
    while (read(watch->events, events, sizeof(events)) > 0)
        continue;
}

static enum file_change check_name(const struct file_watch *watch, int which)
{
    struct stat held, named;
    if (fstat(watch->fds[which], &held) < 0)
        return FILES_SAME;
    if (stat(watch->names[which], &named) < 0)
        return errno == ENOENT || errno == ENOTDIR ? FILES_GONE : FILES_SAME;
    return held.st_ino == named.st_ino && held.st_dev == named.st_dev ? FILES_SAME : FILES_REPLACED;
}

bool file_watch_is_named(const struct file_watch *watch, int which)
{
    return watch->fds[which] >= 0 && check_name(watch, which) == FILES_SAME;
}

/* The log is of no use to a file that was overwritten, so a false alarm would lose commits. Any
 * connection may run a checkpoint meanwhile, and that must never be taken for a copy. */
static bool was_overwritten(struct file_watch *watch)
{
    struct log_index index, again;
    struct file_state now;
    if (watch->fds[FILE_INDEX] < 0 || !read_index(watch, &index) ||
        !read_state(watch, &index, &now))
        return false;
    if (header_has_log(watch->seen.header) && !header_has_log(now.header))
        return true;
    int64_t log_bytes = size_of(watch->fds[FILE_LOG]);
    if (!read_index(watch, &again) ||
        memcmp(&index, &again, offsetof(struct log_index, copy)) != 0 ||
        index.checkpointed != again.checkpointed || index.attempted != again.attempted)
        return false;

    if (watch->fds[FILE_LOG] >= 0 && index.checkpointed < index.frames &&
        log_bytes < (int64_t)index.frames * index.page_size)
        return true;
    if (index.attempted != index.checkpointed ||
        memcmp(now.checkpoint, watch->seen.checkpoint, sizeof(now.checkpoint)) != 0)
        watch->seen = now;
    return now.size != watch->seen.size ||
           memcmp(now.header, watch->seen.header, sizeof(now.header)) != 0;
}

static enum file_change check(struct file_watch *watch)
{
    if (watch->fds[FILE_DATABASE] < 0)
        return FILES_SAME;
    if (watch->overwritten)
        return FILES_OVERWRITTEN;
    enum file_change change = check_name(watch, FILE_DATABASE);
    if (change != FILES_SAME)
        return change;
    if ((watch->overwritten = was_overwritten(watch)))
        return FILES_OVERWRITTEN;
    if (check_name(watch, FILE_LOG) != FILES_SAME)
        return FILES_LOG_GONE;
    struct log_index index;
    bool index_gone = check_name(watch, FILE_INDEX) != FILES_SAME || !read_index(watch, &index);
    return index_gone ? FILES_INDEX_GONE : FILES_SAME;
}

enum file_change file_watch_check(struct file_watch *watch)
{
    pthread_mutex_lock(&watch->mutex);
    enum file_change change = check(watch);
    pthread_mutex_unlock(&watch->mutex);
    return change;
}
