#include "lib/runs/run_attachments.h"

#include "lib/profile/profile_format.h"
#include "lib/profile/run_profile.h"
#include "lib/runs/timeline_format.h"

/* Calling a function through a pointer of another type is undefined, so each kind gets wrappers
 * around its KIND_copy(), KIND_free() and so on. */
#define DEFINE_WRAPPERS(kind)                                                                      \
    static void *copy_##kind(const void *object)                                                   \
    {                                                                                              \
        return kind##_copy(object);                                                                \
    }                                                                                              \
    static void free_##kind(void *object)                                                          \
    {                                                                                              \
        kind##_free(object);                                                                       \
    }                                                                                              \
    static size_t bytes_of_##kind(const void *object)                                              \
    {                                                                                              \
        return kind##_bytes(object);                                                               \
    }                                                                                              \
    static json_t *json_of_##kind(const void *object)                                              \
    {                                                                                              \
        return kind##_to_json(object);                                                             \
    }                                                                                              \
    static void *parse_##kind(const json_t *json, struct error *error)                             \
    {                                                                                              \
        return kind##_from_json(json, error);                                                      \
    }                                                                                              \
    static void pack_##kind(const void *object, struct buf *out)                                   \
    {                                                                                              \
        kind##_pack(object, out);                                                                  \
    }                                                                                              \
    static void *unpack_##kind(const void *data, size_t size, struct error *error)                 \
    {                                                                                              \
        return kind##_unpack(data, size, error);                                                   \
    }

/* `kind` is also its member of struct run. */
#define ATTACHMENT(kind, flag, merge)                                                              \
    (#kind), flag, offsetof(struct run, kind), copy_##kind, free_##kind, bytes_of_##kind, merge,   \
        json_of_##kind, parse_##kind, pack_##kind, unpack_##kind

DEFINE_WRAPPERS(timeline)
DEFINE_WRAPPERS(profile)

static void *merge_timelines(const void *a, const void *b)
{
    return timeline_merge(a, b);
}

static void *merge_profiles(const struct run *a, const struct run *b)
{
    return run_merge_profiles(a, b);
}

const struct attachment attachment_table[] = {
    {ATTACHMENT(timeline, RUN_TIMELINE, merge_timelines)},
    {ATTACHMENT(profile, RUN_PROFILE, NULL), merge_profiles},
    {0},
};

/* The pointers are of different types, so they are copied as bytes. */
void *attachment_get(const struct run *run, const struct attachment *attachment)
{
    void *object;
    memcpy(&object, (const char *)run + attachment->offset, sizeof(object));
    return object;
}

void attachment_set(struct run *run, const struct attachment *attachment, void *object)
{
    memcpy((char *)run + attachment->offset, &object, sizeof(object));
}
