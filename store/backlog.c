#include "store/backlog.h"

#include "lib/accounting/thread_stats.h"
#include "lib/runs/field.h"
#include "lib/runs/run_attachments.h"
#include "lib/util/alloc.h"
#include "store/quota.h"

static size_t run_bytes(const struct run *run)
{
    size_t values = (run->n_counters + 2) * sizeof(double);
    size_t bytes = sizeof(*run) + run->n_counters * (sizeof(*run->counters) + 32) +
                   run->n_per_cpu * (sizeof(*run->per_cpu) + values) +
                   run->n_steps * (sizeof(*run->steps) + values + 64) +
                   run->n_thread_times * sizeof(*run->thread_times);
    for (const struct run_field *field = run_fields; field->name; field++)
        if (field->type == FIELD_TEXT && RUN_FIELD(run, field, char *))
            bytes += strlen(RUN_FIELD(run, field, char *)) + 24;
    ATTACHMENTS_FOREACH (each)
        if (attachment_get(run, each))
            bytes += each->bytes(attachment_get(run, each));
    return bytes;
}

static void drop_run(struct backlog *backlog, size_t index)
{
    struct run **slot = &backlog->runs.runs[index];
    backlog->bytes -= run_bytes(*slot);
    run_free(*slot);
    memmove(slot, slot + 1, (--backlog->runs.count - index) * sizeof(*slot));
}

/* Replaces the run's thread rows with one total for each CPU. */
static void sum_threads(struct backlog *backlog, struct run *run)
{
    if (run->n_thread_times < 2 || !run->thread_times[run->n_thread_times - 1].pid)
        return;
    backlog->bytes -= run_bytes(run);
    for (size_t i = 0; i < run->n_thread_times; i++) {
        struct run_thread *row = &run->thread_times[i];
        *row = (struct run_thread){0, 0, row->cpu, "(others)", row->cpu_s, row->wait_s};
    }
    thread_stats_merge(run);
    AUTO_FREE struct run_thread *rows = run->thread_times;
    run->thread_times = xmemdup(rows, run->n_thread_times, sizeof(*rows));
    char *limits = xasprintf("%s%sits threads were summed, since the disk did not keep up",
                             run->limits ? run->limits : "", run->limits ? "; " : "");
    free(run->limits);
    run->limits = limits;
    backlog->bytes += run_bytes(run);
}

static size_t trim(struct backlog *backlog)
{
    enum { RUNNING, THREADS, USERS, ANY };
    size_t dropped = 0;
    for (int loss = RUNNING; loss <= ANY; loss++)
        for (size_t i = backlog->runs.count; backlog->bytes > BACKLOG_LIMIT_BYTES && i-- > 0;) {
            struct run *run = backlog->runs.runs[i];
            if (loss == THREADS) {
                sum_threads(backlog, run);
            } else if (loss == ANY ||
                       (loss == USERS ? run->scope != SCOPE_SYSTEM : run->state == RUN_RUNNING)) {
                dropped += loss != RUNNING;
                drop_run(backlog, i);
            }
        }
    return dropped;
}

size_t backlog_put_run(struct backlog *backlog, struct run *run)
{
    struct run_list *list = &backlog->runs;
    size_t index = 0;
    while (index < list->count && list->runs[index]->key != run->key)
        index++;
    if (index == list->count) {
        run_list_add(list, run);
    } else {
        AUTO_RUN struct run *older = list->runs[index];
        backlog->bytes -= run_bytes(older);
        run_take_parts(run, older);
        list->runs[index] = run;
    }
    backlog->bytes += run_bytes(run);
    return trim(backlog);
}

void backlog_put_document(struct backlog *backlog, const char *name, const char *text)
{
    size_t index = 0;
    while (index < backlog->n_documents && !streq(backlog->documents[index].name, name))
        index++;
    if (index == backlog->n_documents)
        APPEND(backlog->documents, backlog->n_documents)->name = xstrdup(name);
    replace_string(&backlog->documents[index].text, text);
}

size_t backlog_restore(struct backlog *backlog, struct backlog *older)
{
    size_t dropped = 0;
    for (size_t i = 0; i < backlog->runs.count; i++)
        dropped += backlog_put_run(older, TAKE(backlog->runs.runs[i]));
    for (size_t i = 0; i < backlog->n_documents; i++)
        backlog_put_document(older, backlog->documents[i].name, backlog->documents[i].text);
    backlog_release(backlog);
    *backlog = *older;
    *older = (struct backlog){0};
    return dropped;
}

static int write_document(sqlite3 *db, const struct document *document, struct error *error)
{
    AUTO_STATEMENT sqlite3_stmt *change =
        db_prepare(db, document->text ? "INSERT OR REPLACE INTO documents VALUES (?1, ?2)"
                                      : "DELETE FROM documents WHERE name = ?1");
    if (!change)
        return db_failure(db, error);
    sqlite3_bind_text(change, 1, document->name, -1, SQLITE_STATIC);
    if (document->text)
        sqlite3_bind_text(change, 2, document->text, -1, SQLITE_STATIC);
    return sqlite3_step(change) == SQLITE_DONE ? 0 : db_failure(db, error);
}

int backlog_write(struct backlog *backlog, sqlite3 *db, struct error *error)
{
    for (size_t i = 0; i < backlog->runs.count; i++) {
        int result = quota_put_run(db, backlog->runs.runs[i], error);
        if (result == -EINVAL)
            drop_run(backlog, i);
        if (result < 0)
            return result;
    }
    for (size_t i = 0; i < backlog->n_documents; i++) {
        int result = write_document(db, &backlog->documents[i], error);
        if (result < 0)
            return result == -EINVAL ? -EIO : result;
    }
    return 0;
}

void backlog_release(struct backlog *backlog)
{
    run_list_release(&backlog->runs);
    for (size_t i = 0; i < backlog->n_documents; i++) {
        free(backlog->documents[i].name);
        free(backlog->documents[i].text);
    }
    free(backlog->documents);
    *backlog = (struct backlog){0};
}
