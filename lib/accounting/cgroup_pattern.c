#include "lib/accounting/cgroup_pattern.h"

#include <ctype.h>
#include <inttypes.h>

#include "lib/util/text.h"

/* Each wildcard multiplies the ways in which a name can be tried. */
#define WILDCARD_LIMIT 5

#define DIGITS "0123456789"

const char *const builtin_patterns[] = {
    "slurm/uid_{uid}/job_{id}",
    "slurm_*/uid_{uid}/job_{id}",
    "*slurmstepd.scope/job_{id}",
    "*slurmstepd.scope/{sluid}",
    "pbs_jobs.service/jobid/{id}",
    "pbs_jobs.service/jobs/{pbs}",
    "pbspro.service/jobid/{id}",
    "pbspro.service/jobs/{pbs}",
    "pbspro.slice/pbspro-{id}.slice",
    "lsf/*/job.{id}.{n}.{n}",
    "imp-shell-{n}-{id}.service",
    "ocs*-jobs.slice/ocs*.{task}.scope",
    /* A tightly integrated parallel job has a slice, with a scope for each of its tasks. */
    "ocs*-jobs-{task}.slice",
    NULL,
};

enum token {
    TOKEN_LITERAL,
    TOKEN_ANY,
    TOKEN_UID,
    TOKEN_NUMBER,
    TOKEN_ID, /* this and those after it are the job's id */
    TOKEN_SLUID,
    TOKEN_PBS,
    TOKEN_TASK,
};

static enum token read_token(const char **pattern)
{
    static const char *const spellings[] = {NULL,   "*",       "{uid}", "{n}",
                                            "{id}", "{sluid}", "{pbs}", "{task}"};
    for (size_t token = TOKEN_ANY; token < ARRAY_LEN(spellings); token++) {
        const char *rest = text_after(*pattern, spellings[token]);
        if (rest) {
            *pattern = rest;
            return token;
        }
    }
    ++*pattern;
    return TOKEN_LITERAL;
}

int pattern_check(const char *pattern, struct error *error)
{
    int ids = 0, wildcards = 0;
    if (*pattern == '/' || strstr(pattern, "//") ||
        (*pattern && pattern[strlen(pattern) - 1] == '/'))
        return FAIL(error, EINVAL, "\"%s\" has an empty component: write it like a/b/{id}",
                    pattern);
    for (const char *at = pattern; *at;) {
        char first = *at;
        enum token token = read_token(&at);
        if (token == TOKEN_LITERAL && first == '{')
            return FAIL(error, EINVAL, "\"%s\" has a field other than {id}, {uid} and {n}",
                        pattern);
        ids += token >= TOKEN_ID;
        wildcards += token != TOKEN_LITERAL;
        if (wildcards > WILDCARD_LIMIT)
            return FAIL(error, EINVAL, "\"%s\" has too many wildcards", pattern);
    }
    return ids == 1 ? 0 : FAIL(error, EINVAL, "\"%s\" needs exactly one {id}", pattern);
}

/* 123 or 123.4 */
static bool is_number_pair(const char *text, size_t length)
{
    size_t first = strspn(text, DIGITS);
    return first && length <= 40 &&
           (first >= length ? length > 0
                            : text[first] == '.' && length > first + 1 &&
                                  first + 1 + strspn(text + first + 1, DIGITS) >= length);
}

static bool accepts(enum token token, const char *text, size_t length)
{
    if (token == TOKEN_PBS || token == TOKEN_TASK)
        return is_number_pair(text, length);
    if (token == TOKEN_SLUID)
        return length == 14 && text[0] == 's' &&
               strspn(text + 1, "0123456789ABCDEFGHJKMNPQRSTVWXYZ") >= 13;
    if (token == TOKEN_UID || token == TOKEN_NUMBER)
        return length && length <= 10 + 10 * (token == TOKEN_NUMBER) &&
               strspn(text, DIGITS) >= length;
    return token == TOKEN_ANY || (length && length <= JOB_ID_LIMIT);
}

/* Spells the id as the scheduler's hooks do. Grid Engine leaves out the task of a job that is no
 * array. PBS adds 1 to the index of a subjob, and gives other jobs a 1 or nothing. */
static void set_id(struct job_match *match, enum token token, const char *text, size_t length)
{
    snprintf(match->id, sizeof(match->id), "%.*s", (int)length, text);
    char *suffix = strchrnul(match->id, '.');
    size_t room = sizeof(match->id) - (size_t)(suffix - match->id);
    match->lacks_server = token == TOKEN_PBS;
    if (token == TOKEN_TASK && !*suffix) {
        snprintf(suffix, room, ".1");
    } else if (token == TOKEN_PBS && *suffix) {
        int64_t index = strtoll(suffix + 1, NULL, 10) - 1;
        *suffix = '\0';
        if (index > 0)
            snprintf(suffix, room, "[%" PRId64 "]", index);
    }
}

bool pattern_pbs_id(const char *id, char without_server[JOB_ID_LIMIT + 1])
{
    size_t number = strspn(id, DIGITS), length = number;
    if (id[number] == '[') {
        length += 1 + strspn(id + number + 1, DIGITS);
        if (id[length++] != ']')
            return false;
    }
    if (!number || id[length] != '.')
        return false;
    length = text_after(id + number, "[0]") ? number : length;
    snprintf(without_server, JOB_ID_LIMIT + 1, "%.*s", (int)length, id);
    return true;
}

/* Wildcards take as little as they can, and never a slash. */
static bool match_from(const char *pattern, const char *text, struct job_match *match)
{
    enum token token = TOKEN_LITERAL;
    while (*pattern) {
        char literal = *pattern;
        if ((token = read_token(&pattern)) != TOKEN_LITERAL)
            break;
        if (*text++ != literal)
            return false;
    }
    if (token == TOKEN_LITERAL)
        return !*text;
    for (size_t length = 0, most = strcspn(text, "/"); length <= most; length++) {
        if (!accepts(token, text, length) || !match_from(pattern, text + length, match))
            continue;
        if (token >= TOKEN_ID)
            set_id(match, token, text, length);
        if (token == TOKEN_UID)
            match->uid = strtoll(text, NULL, 10);
        return true;
    }
    return false;
}

/* systemd writes what a unit's name cannot hold as \xNN. */
static void unescape(char *id)
{
    char *out = id;
    for (const char *at = id; *at; out++) {
        bool escape = at[0] == '\\' && at[1] == 'x' && isxdigit((unsigned char)at[2]) &&
                      isxdigit((unsigned char)at[3]);
        char byte = escape ? (char)strtol((char[]){at[2], at[3], '\0'}, NULL, 16) : '\0';
        *out = byte ? byte : *at;
        at += byte ? 4 : 1;
    }
    *out = '\0';
}

bool pattern_match(const char *pattern, const char *path, struct job_match *match)
{
    const char *start = path + strlen(path);
    for (const char *slash = pattern; slash; slash = strchr(slash + 1, '/')) {
        if (start == path)
            return false;
        for (start--; start > path && start[-1] != '/';)
            start--;
    }
    match->uid = -1;
    if (!match_from(pattern, start, match))
        return false;
    /* OpenPBS gives this ending to the cgroup of a job that has ended, until it can remove it. */
    const char *dot = strrchr(match->id, '.');
    if (streq(dot, ".orphan"))
        return false;
    unescape(match->id);
    text_repair_utf8(match->id);
    return true;
}

bool pattern_is_scheduler_root(const char *name)
{
    struct job_match unused;
    for (const char *const *pattern = builtin_patterns; *pattern; pattern++) {
        char first[64];
        snprintf(first, sizeof(first), "%.*s", (int)strcspn(*pattern, "/"), *pattern);
        if (match_from(first, name, &unused))
            return true;
    }
    return false;
}
