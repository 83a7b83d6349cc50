#include "collectors/file.h"

#include <dirent.h>
#include <limits.h>
#include <stdarg.h>

#include "lib/util/alloc.h"

/* Declares `name` and fills it from the variadic arguments that follow `format`. */
#define FORMAT_PATH(name, format)                                                                  \
    char name[PATH_MAX];                                                                           \
    va_list args;                                                                                  \
    va_start(args, format);                                                                        \
    vsnprintf(name, sizeof(name), format, args);                                                   \
    va_end(args)

int file_drain(int fd, size_t limit, struct buf *out)
{
    for (size_t start = out->length; out->length - start <= limit;) {
        char *end = buf_reserve(out, 4096);
        ssize_t length = read(fd, end, out->capacity - out->length - 1);
        if (length < 0 && errno == EINTR)
            continue;
        if (length <= 0)
            return length < 0 ? -errno : 0;
        end[length] = '\0';
        out->length += length;
    }
    return -EFBIG;
}

int file_load(int dir, const char *path, size_t limit, struct buf *out, struct error *error)
{
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 ? -errno : file_drain(fd, limit, out);
    if (result == -EFBIG)
        return FAIL(error, EFBIG, "%s is larger than the limit of %zu bytes", path, limit);
    if (result < 0)
        return FAIL(error, -result, "cannot read %s: %s", path, strerror(-result));
    return 0;
}

int file_reread(int fd, char *text, size_t size)
{
    text[0] = '\0';
    ssize_t length = pread(fd, text, size - 1, 0);
    if (length < 0)
        return -errno;
    /* Copies of sysfs files are padded with NULs to the size that sysfs claims. */
    length = (ssize_t)strnlen(text, length);
    if (length && text[length - 1] == '\n')
        length--;
    text[length] = '\0';
    return (int)length;
}

int file_read(int dir, char *text, size_t size, const char *path, ...)
{
    FORMAT_PATH(name, path);
    text[0] = '\0';
    AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? -errno : file_reread(fd, text, size);
}

double file_number(int dir, const char *path, ...)
{
    FORMAT_PATH(name, path);
    char text[64], *end;
    file_read(dir, text, sizeof(text), "%s", name);
    double number = strtod(text, &end);
    return end == text ? NAN : number;
}

static int compare_versions(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

int file_list(int dir, struct listing *listing, const char *path, ...)
{
    FORMAT_PATH(name, path);
    AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_CLOEXEC | O_DIRECTORY);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        return -errno;
    take_fd(&fd);
    for (const struct dirent *entry; (entry = readdir(stream));)
        if (entry->d_name[0] != '.')
            *APPEND(listing->names, listing->count) = xstrdup(entry->d_name);
    closedir(stream);
    if (listing->count)
        qsort(listing->names, listing->count, sizeof(char *), compare_versions);
    return 0;
}

void listing_release(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->names[i]);
    free(listing->names);
    *listing = (struct listing){0};
}
