#include <sys/stat.h>

#include "cli/commands/args.h"
#include "cli/commands/commands.h"
#include "cli/commands/database.h"
#include "cli/output/print.h"
#include "store/backup.h"

int cmd_backup(int argc, char **argv)
{
    const char *database = NULL;
    bool force = false;
    const struct flag flags[] = {
        DATABASE_FLAG(&database),
        {"force", NULL, "replace FILE if it exists", .set = &force},
        {0},
    };
    const struct usage usage = {
        "backup FILE", "Copies the database to FILE, whole and consistent, while the daemon runs.",
        flags, .least = 1, .most = 1};
    struct args args;
    if (!args_parse(argc, argv, &usage, &args))
        return args.status;

    const char *path = args.operands[0];
    if (streq(path, "-"))
        return usage_error("a backup cannot go to standard output; name a file");
    struct error error;
    AUTO(db_close) sqlite3 *db = NULL;
    if (database_open(&args, database, &db, &error) < 0)
        return complain("%s", error.text);
    int result = db_backup(db, path, force, &error);
    if (result < 0)
        return complain("cannot back up to %s: %s%s", path, error.text,
                        result == -EEXIST ? "; add --force to replace it" : "");

    struct stat about;
    if (args.json && stat(path, &about) == 0) {
        AUTO_JSON json_t *answer =
            json_pack("{so sI}", "file", json_text(path), "bytes", (json_int_t)about.st_size);
        print_json(stdout, answer);
    }
    return 0;
}
