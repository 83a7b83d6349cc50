/* The web page's files. They hold no figures, so they need no access rules. */
#include "daemon/api/handlers.h"
#include "daemon/web/web.h"

static const struct embedded *find_file(const char *name)
{
    for (const struct embedded *file = web_files; file->name; file++)
        if (streq(file->name, name))
            return file;
    return NULL;
}

static bool page_has(const char *name)
{
    return find_file(name);
}

static const char *content_type(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return streq(suffix, ".html")  ? "text/html; charset=utf-8"
           : streq(suffix, ".js")  ? "text/javascript; charset=utf-8"
           : streq(suffix, ".css") ? "text/css; charset=utf-8"
           : streq(suffix, ".svg") ? "image/svg+xml"
                                   : "application/octet-stream";
}

static int get_file(struct request *request, UNUSED struct error *error)
{
    const struct embedded *file = find_file(request->name ? request->name : "index.html");
    struct buf body = {0};
    buf_add(&body, file->data, file->size);
    return reply_text(request, content_type(file->name), &body);
}

const struct route page_routes[] = {
    {"GET", "/", get_file, ACCESS_PUBLIC},
    {"GET", "/*", get_file, ACCESS_PUBLIC, .has_name = page_has},
    {0},
};
