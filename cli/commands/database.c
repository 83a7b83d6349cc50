#include "cli/commands/database.h"

#include "cli/client/client.h"

int database_open(const struct args *args, const char *path, sqlite3 **db, struct error *error)
{
    AUTO_JSON json_t *status = NULL;
    int result = path ? 0 : client_get(args->socket, "/v1/status", &status, error);
    if (status)
        path = json_get_text(json_object_get(status, "storage"), "database");
    if (!path && args->socket_named)
        return FAIL(error, ENOENT, "%s\nWith --database FILE, this command needs no daemon.",
                    result < 0 ? error->text : "that daemon does not name its database");

    result = db_open_reader(path ? path : DEFAULT_DATABASE, db, error);
    if (result == -ENOENT || result == -EACCES)
        return FAIL(error, -result, "%s; %s", error->text,
                    result == -ENOENT ? "name it with --database"
                                      : "only root and the daemon's group may");
    return result;
}
