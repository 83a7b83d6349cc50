#include "daemon/api/handlers.h"
#include "daemon/api/parameters.h"
#include "lib/model/what_if.h"
#include "lib/runs/json.h"
#include "lib/util/alloc.h"
#include "store/db.h"

#define STORE_TIMEOUT_NS (5 * NS_PER_S)

static char *document_name(const struct request *request)
{
    return xasprintf("model:%s", request->name);
}

bool has_model(const struct request *request, sqlite3 *db)
{
    AUTO_FREE char *name = document_name(request), *text = NULL;
    return db && request->caller.reader && db_get_document(db, name, &text, NULL) >= 0;
}

int handle_put_model(struct request *request, struct error *error)
{
    AUTO_JSON json_t *document = NULL;
    AUTO_MODEL_SET struct model_set *set = NULL;
    int r = request_json(request, &document, error);
    if (r >= 0 && !document)
        return FAIL(error, EINVAL, "the body must be a model, as `coretally model fit` writes it");
    if (r < 0 || (r = model_set_from_json(document, &set, error)) < 0)
        return r;

    AUTO_FREE char *name = document_name(request), *text = json_dumps(document, JSON_EXACT);
    writer_put_document(request->writer, name, text);
    if (!writer_wait(request->writer, writer_flush(request->writer, false), STORE_TIMEOUT_NS))
        reply_status(request, 202);
    return reply_json(request, TAKE(document), NULL);
}

static int add_what_if(const struct request *request, json_t *document, struct error *error)
{
    const char *question[WHAT_IF_KEY_COUNT];
    bool asked = false;
    for (int i = 0; i < WHAT_IF_KEY_COUNT; i++)
        asked |= (question[i] = parameter_text(request, what_if_keys[i])) != NULL;
    if (!asked)
        return 0;
    AUTO_MODEL_SET struct model_set *set = NULL;
    json_t *answer = NULL;
    int r = model_set_from_json(document, &set, error);
    if (r >= 0 && (r = model_what_if(set, question, &answer, error)) >= 0)
        json_object_set_new(document, "what_if", answer);
    return r;
}

int handle_get_model(struct request *request, struct error *error)
{
    sqlite3 *db;
    AUTO_FREE char *name = document_name(request), *text = NULL;
    int r = request_db(request, &db, error);
    if (r < 0)
        return r;
    r = db_get_document(db, name, &text, error);
    if (r == -ENOENT)
        return FAIL(error, ENOENT, "\"%.200s\" has no model; `coretally model fit --app` makes one",
                    request->name);
    if (r < 0)
        return r;
    AUTO_JSON json_t *document = json_loads(text, 0, NULL);
    if (!json_is_object(document))
        return FAIL(error, EIO, "the stored model is damaged; fit it again");
    r = add_what_if(request, document, error);
    return r < 0 ? r : reply_json(request, TAKE(document), "models");
}
