#include "collectors/events/native.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdarg.h>

#include "lib/events/generic.h"
#include "lib/events/meaning.h"
#include "lib/util/alloc.h"

static void drop_codes(struct native_event *native)
{
    for (size_t i = 0; i < native->n_codes; i++)
        free(native->codes[i].cpus);
    free(TAKE(native->codes));
    native->n_codes = 0;
}

void native_release(struct native_event *native)
{
    drop_codes(native);
    free(native->name);
    free(native->reason);
    *native = (struct native_event){0};
}

void encoding_release(struct encoding *encoding)
{
    native_release(&encoding->event);
    free(TAKE(encoding->description));
}

int encoding_absent(struct encoding *encoding, const char *format, ...)
{
    struct error reason;
    va_list args;
    va_start(args, format);
    vsnprintf(reason.text, sizeof(reason.text), format, args);
    va_end(args);
    drop_codes(&encoding->event);
    replace_string(&encoding->event.reason, reason.text);
    encoding->scale = 1;
    return 0;
}

bool encoding_modify(struct encoding *encoding, const char *modifiers)
{
    if (!*modifiers || modifiers[strspn(modifiers, "ukh")])
        return false;
    for (size_t i = 0; i < encoding->event.n_codes; i++) {
        struct event_code *code = &encoding->event.codes[i];
        code->exclude_user = !strchr(modifiers, 'u');
        code->exclude_kernel = !strchr(modifiers, 'k');
        code->exclude_hv = !strchr(modifiers, 'h');
    }
    return true;
}

static bool code_same(const struct event_code *a, const struct event_code *b)
{
    return a->type == b->type && a->config == b->config && a->config1 == b->config1 &&
           a->config2 == b->config2 && a->exclude_user == b->exclude_user &&
           a->exclude_kernel == b->exclude_kernel && a->exclude_hv == b->exclude_hv;
}

bool native_same(const struct native_event *a, const struct native_event *b)
{
    if (a->kind != b->kind || a->n_codes != b->n_codes)
        return false;
    for (size_t i = 0; i < a->n_codes; i++)
        if (!code_same(&a->codes[i], &b->codes[i]))
            return false;
    return a->n_codes || name_equal(a->name, b->name);
}

json_t *native_to_json(const struct native_event *native)
{
    if (!native->n_codes)
        return json_pack("{so sn sn sn so}", "name", json_text(native->name), "type", "config",
                         "config1", "reason", json_text(native->reason));
    const struct event_code *code = native->codes;
    json_t *json =
        json_pack("{so sI so so}", "name", json_text(native->name), "type", (json_int_t)code->type,
                  "config", json_sprintf("0x%" PRIx64, code->config), "config1",
                  json_sprintf("0x%" PRIx64, code->config1));
    if (code->config2)
        json_object_set_new(json, "config2", json_sprintf("0x%" PRIx64, code->config2));
    if (code->exclude_user != code->exclude_kernel)
        json_object_set_new(json, "mode", json_string(code->exclude_user ? "kernel" : "user"));
    return json;
}

int encode_generic(const struct machine *machine, const char *name, struct encoding *encoding)
{
    struct generic_event generic;
    if (!generic_find(name, &generic))
        return -ENOENT;
    struct native_event *event = &encoding->event;
    event->kind = generic.type == PERF_TYPE_SOFTWARE ? NATIVE_SOFTWARE : NATIVE_HARDWARE;
    bool hybrid = event->kind == NATIVE_HARDWARE && machine->cores.count > 1;
    for (size_t i = 0; i < (hybrid ? machine->cores.count : 1); i++) {
        struct event_code *code = APPEND(event->codes, event->n_codes);
        *code = (struct event_code){generic.type, generic.config};
        if (!hybrid)
            break;
        const char *pmu = machine->cores.items[i];
        double type = file_number(machine->sys_fd, PMU_FOLDER "/%s/type", pmu);
        uint32_t pmu_type = type >= 0 && type <= UINT32_MAX ? (uint32_t)type : PERF_TYPE_RAW;
        code->cpus = machine_pmu_cpus(machine, pmu, "cpus");
        if (generic.type == PERF_TYPE_RAW)
            code->type = pmu_type;
        else
            code->config |= (uint64_t)pmu_type << 32;
    }
    const char *backing = meaning_of_generic(machine->family, generic.type, generic.config);
    encoding->description = backing ? xasprintf("%s; on this CPU, %s", generic.description, backing)
                                    : xstrdup(generic.description);
    encoding->scale = 1;
    return 0;
}

int encode_tracepoint(const struct machine *machine, const char *name, struct encoding *encoding)
{
    const char *colon = strchr(name, ':');
    if (!colon || strpbrk(name, "/."))
        return -ENOENT;
    double id = file_number(machine->sys_fd, "kernel/tracing/events/%.*s/%s/id",
                            (int)(colon - name), name, colon + 1);
    if (!(id >= 0 && id <= UINT32_MAX))
        return -ENOENT;
    encoding->event.kind = NATIVE_SOFTWARE;
    *APPEND(encoding->event.codes, encoding->event.n_codes) =
        (struct event_code){PERF_TYPE_TRACEPOINT, (uint64_t)id};
    encoding->description = xstrdup("A kernel tracepoint");
    encoding->scale = 1;
    return 0;
}
