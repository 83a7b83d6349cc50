#include "collectors/source.h"

#include <stdarg.h>

#include "lib/util/alloc.h"

const char remedy_privilege[] = "Start coretallyd as root, or through its systemd service.";

static void PRINTF(2, 0) describe(struct source_status *status, const char *format, va_list args)
{
    vsnprintf(status->text, sizeof(status->text), format, args);
}

void source_on(struct source_status *status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    describe(status, format, args);
    va_end(args);
    status->available = true;
    status->remedy = NULL;
}

void source_off(struct source_status *status, const char *remedy, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    describe(status, format, args);
    va_end(args);
    status->available = false;
    status->remedy = remedy;
}

void source_statuses_add(struct source_statuses *statuses, const struct source_status *status)
{
    *APPEND(statuses->items, statuses->count) = *status;
}

void source_add_column(struct source *source, enum source_column_kind kind, const char *name)
{
    *APPEND(source->columns, source->n_columns) = (struct source_column){kind, xstrdup(name)};
}

void source_remove_column(struct source *source, const char *name)
{
    size_t kept = 0;
    for (size_t i = 0; i < source->n_columns; i++)
        if (streq(source->columns[i].name, name))
            free(source->columns[i].name);
        else
            source->columns[kept++] = source->columns[i];
    source->n_columns = kept;
}
