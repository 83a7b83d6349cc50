/* The JSON event files of intel/perfmon, and the kernel's pmu-events. */
#include <ctype.h>
#include <inttypes.h>

#include "lib/events/definitions.h"
#include "lib/events/text_lines.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define OFFCORE_REGISTER_1 0x1a7
#define KNIGHTS_REFUSED_BIT UINT64_C(0x10)

struct reader {
    struct definitions *definitions;
    const char *file, *core;
    bool knights;   /* Knights Landing or Mill */
    const char *at; /* where the last event's name was found in the text, or NULL */
    int line;
    size_t usable;
};

struct entry {
    json_t *json;
    size_t position; /* in the lists that line up with MSRIndex */
    bool failed;
    struct error cause;
};

static json_t *member(json_t *object, const char *wanted)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        if (name_equal(key, wanted))
            return json_is_null(value) ? NULL : value;
    return NULL;
}

/* NULL also for the placeholders that vendors write for an empty value. */
static const char *member_text(json_t *object, const char *key)
{
    const char *text = json_string_value(member(object, key));
    return text && *text && !name_equal(text, "null") && !name_equal(text, "na") ? text : NULL;
}

/* 0 where it is absent. A list gives its item at the entry's position, or its last. */
static uint64_t number(struct entry *entry, const char *key)
{
    const json_t *value = member(entry->json, key);
    if (json_is_integer(value) && json_integer_value(value) >= 0)
        return (uint64_t)json_integer_value(value);
    const char *whole = member_text(entry->json, key);
    if (!value || (json_is_string(value) && !whole))
        return 0;
    const char *text = whole ? whole : "";
    for (size_t i = 0; i < entry->position && strchr(text, ','); i++)
        text = strchr(text, ',') + 1;
    text += strspn(text, " ");
    char *end;
    errno = 0;
    uint64_t result = strtoull(text, &end, name_after(text, "0x") ? 16 : 10);
    end += strspn(end, " ");
    if (errno || !isdigit((unsigned char)*text) || (*end && *end != ',')) {
        error_format(&entry->cause, "%s must be a number such as \"0x2e\", not \"%.40s\"", key,
                     whole ? whole : "this");
        entry->failed = true;
    }
    return result;
}

static void add_term(struct buf *terms, const char *name, uint64_t value)
{
    if (value)
        buf_printf(terms, ",%s=0x%" PRIx64, name, value);
}

/* Events of fixed counters are listed under made-up codes. For these the kernel wants the
 * architectural code; it takes the others as they are listed. */
static void use_architectural_code(const char *name, uint64_t *event, uint64_t *umask)
{
    static const struct {
        const char *name;
        uint64_t event, umask;
    } fixed[] = {
        {"INST_RETIRED.ANY", 0xc0},          {"CPU_CLK_UNHALTED.THREAD", 0x3c},
        {"CPU_CLK_UNHALTED.CORE", 0x3c},     {"CPU_CLK_UNHALTED.THREAD_ANY", 0x3c},
        {"CPU_CLK_UNHALTED.REF", 0x00, 0x3}, {"CPU_CLK_UNHALTED.REF_TSC", 0x00, 0x3},
    };
    for (size_t i = 0; i < ARRAY_LEN(fixed) && !*event; i++)
        if (name_equal(name, fixed[i].name)) {
            *event = fixed[i].event;
            *umask = fixed[i].umask;
        }
}

/* Linux takes fewer bits in each offcore register than Intel lists. Gives a note, or NULL. */
static char *fit_knights_offcore(uint64_t *umask, uint64_t *value)
{
    static const uint64_t valid[] = {0x799ffbb6e7, 0x399ffbffe7};
    AUTO_BUF struct buf note = {0};
    if (*value & KNIGHTS_REFUSED_BIT)
        buf_printf(&note, "Request bit 4 of Intel's 0x%" PRIx64 " is cleared: Linux refuses it. ",
                   *value);
    *value &= ~KNIGHTS_REFUSED_BIT;
    if (*value & ~valid[*umask == 2]) {
        bool fits = !(*value & ~valid[1]);
        *umask = fits ? 2 : *umask;
        buf_puts(&note, fits ? "Linux takes this request on offcore register 1 alone."
                             : "Linux refuses other bits of it too, so it cannot be counted.");
    }
    return note.length ? xstrdup(text_trim(note.data)) : NULL;
}

static void encode_core(const struct reader *reader, struct entry *entry,
                        struct definition *definition, struct buf *terms)
{
    uint64_t index = number(entry, "MSRIndex");
    entry->position = index == OFFCORE_REGISTER_1;
    uint64_t event = number(entry, "EventCode"), umask = number(entry, "UMask");
    uint64_t extra = number(entry, "MSRValue");
    use_architectural_code(definition->name, &event, &umask);
    /* The kernel's form of the file has lost the list in UMask. */
    if (reader->knights && event == 0xb7) {
        umask = index == OFFCORE_REGISTER_1 ? 2 : umask;
        definition->note = fit_knights_offcore(&umask, &extra);
    }
    buf_printf(terms, "event=0x%" PRIx64, event);
    add_term(terms, "umask", umask | number(entry, "UMaskExt") << 8);
    add_term(terms, "any", number(entry, "AnyThread"));
    add_term(terms, "eq", number(entry, "Equal"));
    add_term(terms, "cmask", number(entry, "CounterMask"));
    add_term(terms, "config1", extra);
}

static void encode_uncore(struct entry *entry, struct buf *terms)
{
    static const char *const fields[][2] = {
        {"CounterMask", "thresh"},    {"PortMask", "ch_mask"},       {"FCMask", "fc_mask"},
        {"RdWrMask", "rdwrmask"},     {"SliceId", "sliceid"},        {"ThreadMask", "threadmask"},
        {"EnAllCores", "enallcores"}, {"EnAllSlices", "enallslices"}};
    const char *counter = member_text(entry->json, "Counter");
    const char *type = member_text(entry->json, "CounterType");
    const char *filter = member_text(entry->json, "Filter");
    bool fixed = counter && name_equal(counter, "FIXED");
    uint64_t event = number(entry, "EventCode") | number(entry, "ExtSel") << 8;
    /* Intel repeats the port and flow masks in the extension. */
    bool extended = !number(entry, "PortMask") && !number(entry, "FCMask");
    buf_printf(terms, "event=0x%" PRIx64, fixed ? 0xff : event);
    add_term(terms, "umask",
             fixed ? 0 : number(entry, "UMask") | (extended ? number(entry, "UMaskExt") << 8 : 0));
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        add_term(terms, fields[i][1], number(entry, fields[i][0]));
    if (filter && strchr(filter, '=') && !strchr(filter, '/'))
        buf_printf(terms, ",%s", filter);
    else if (filter && name_equal(filter, "Filter1") && number(entry, "FILTER_VALUE"))
        add_term(terms, "config1", number(entry, "FILTER_VALUE") << 32);
    else if (filter || (type && name_equal(type, "FREERUN"))) {
        error_format(&entry->cause, "it needs a filter or a free-running counter, which the file "
                                    "does not encode; name it as pmu/field=value/");
        entry->failed = true;
    }
}

static void add_uncore_pmu(struct buf *out, const char *unit)
{
    static const char *const pmus[][2] = {{"L3PMC", "amd_l3"},        {"DFPMC", "amd_df"},
                                          {"UMCPMC", "amd_umc"},      {"CBO", "uncore_cbox"},
                                          {"SBO", "uncore_sbox"},     {"QPI LL", "uncore_qpi"},
                                          {"NCU", "uncore_clock"},    {"UPI LL", "uncore_upi"},
                                          {"iMC_DCLK", "uncore_imc"}, {"MCHBM", "uncore_hbm"}};
    for (size_t i = 0; i < ARRAY_LEN(pmus); i++)
        if (name_equal(unit, pmus[i][0])) {
            buf_puts(out, pmus[i][1]);
            return;
        }
    buf_puts(out, "uncore_");
    for (; *unit; unit++)
        buf_putc(out, isalnum((unsigned char)*unit) ? (char)tolower((unsigned char)*unit) : '_');
}

static void encode(const struct reader *reader, struct entry *entry, struct definition *definition)
{
    const char *unit = member_text(entry->json, "Unit");
    bool core = !unit || streq(unit, "cpu") || text_after(unit, "cpu_");
    AUTO_BUF struct buf terms = {0};
    if (core)
        buf_puts(&terms, unit ? unit : reader->core);
    else
        add_uncore_pmu(&terms, unit);
    buf_putc(&terms, '/');
    if (core)
        encode_core(reader, entry, definition, &terms);
    else
        encode_uncore(entry, &terms);
    add_term(&terms, "edge", number(entry, "EdgeDetect"));
    add_term(&terms, "inv", number(entry, "Invert"));
    buf_putc(&terms, '/');
    if (core && !member(entry->json, "EventCode") && !member(entry->json, "UMask") &&
        !member(entry->json, "Counter"))
        definition->problem = xstrdup("it has neither EventCode nor UMask");
    else if (entry->failed)
        definition->problem = xstrdup(entry->cause.text);
    else
        definition->encoding = buf_take(&terms);
}

/* Jansson keeps no positions, so the line is that of the name's next occurrence in the text. */
static int find_line(struct reader *reader, const char *name)
{
    AUTO_FREE char *quoted = xasprintf("\"%s\"", name);
    const char *found = reader->at ? strstr(reader->at, quoted) : NULL;
    for (; found && reader->at <= found; reader->at++)
        reader->line += *reader->at == '\n';
    if (!found)
        reader->at = NULL;
    return reader->line;
}

static int read_event(struct reader *reader, json_t *json, size_t index, struct error *error)
{
    const char *standard = member_text(json, "ArchStdEvent");
    json_t *base = standard ? name_index_get(reader->definitions->standard, standard) : NULL;
    if (base)
        json_object_update_missing(json, base);
    const char *name = member_text(json, "EventName");
    if (!name && (member(json, "MetricName") || member(json, "MetricExpr")))
        return 0;
    if (!name && !standard) {
        definitions_complain(reader->definitions, reader->file, reader->line,
                             "entry %zu, after this line, has no EventName", index + 1);
        return 0;
    }
    const char *written = name ? name : standard;
    const char *brief = member_text(json, "BriefDescription");
    AUTO_FREE char *trimmed = xstrndup(written, strnlen(written, NAME_LIMIT));
    struct definition definition = {
        xstrdup(text_trim(trimmed)), .file = reader->file,
        .line = find_line(reader, standard ? standard : name),
        .description = xstrdup(brief ? brief : member_text(json, "PublicDescription"))};
    if (standard && !member(json, "EventCode"))
        formula_push_operand(&definition.formula, standard);
    else
        encode(reader, &(struct entry){json}, &definition);
    reader->usable += !definition.problem;
    return definitions_add(reader->definitions, &definition, NULL, error);
}

static bool is_knights(const struct reader *reader, json_t *root)
{
    const char *info = member_text(member(root, "Header"), "Info"), *pmu = reader->definitions->pmu;
    if (info)
        return strcasestr(info, "Xeon Phi");
    return strcasestr(reader->file, "knights") || name_equal(pmu, "knl") || name_equal(pmu, "knm");
}

/* NULL after a failure. The text stays in `lines`. */
static json_t *parse(struct lines *lines, const char *file, const char *data, size_t size,
                     struct error *error)
{
    if (lines_open(lines, file, data, size, error) < 0)
        return NULL;
    json_error_t cause;
    json_t *root = json_loads(text_repair_utf8(lines->rest), 0, &cause);
    if (!root)
        error_format(error, "%s:%d: %s", file, cause.line, cause.text);
    return root;
}

int definitions_read_architecture(struct definitions *definitions, const char *file,
                                  const char *data, size_t size, struct error *error)
{
    AUTO_LINES struct lines lines = {0};
    AUTO_JSON json_t *root = parse(&lines, file, data, size, error);
    size_t index;
    json_t *entry;
    json_array_foreach (root, index, entry) {
        const char *name = member_text(entry, "EventName");
        if (name || (name = member_text(entry, "MetricName")))
            name_index_set(&definitions->standard, name, json_incref(entry));
    }
    return root ? 0 : -EINVAL;
}

int definitions_read_vendor(struct definitions *definitions, const char *file, const char *data,
                            size_t size, const char *core, struct error *error)
{
    AUTO_LINES struct lines lines = {0};
    AUTO_JSON json_t *root = parse(&lines, file, data, size, error);
    if (!root)
        return -EINVAL;
    json_t *events = json_is_array(root) ? root : member(root, "Events"), *event;
    if (!json_is_array(events))
        return FAIL(error, ENODATA, "%s:1: it is neither a list of events nor has \"Events\"",
                    file);

    struct reader reader = {definitions, definitions_add_file(definitions, file), core,
                            .at = lines.rest, .line = 1};
    reader.knights = is_knights(&reader, root);
    size_t index, problems = definitions->problems.count;
    json_array_foreach (events, index, event) {
        int result = read_event(&reader, event, index, error);
        if (result < 0)
            return result;
    }
    if (reader.usable)
        return 0;
    if (definitions->problems.count > problems)
        return FAIL(error, ENODATA, "%s", definitions->problems.items[problems]);
    return FAIL(error, ENODATA, "%s defines no events", file);
}
