/* The syntax of coretally.conf, which the daemon and the client both read, and of token files. */
#pragma once

#include "lib/util/buf.h"
#include "lib/util/error.h"

#define CONFIG_FILE_LIMIT (1 << 20)

/* `key` is in lower case, with - for _, and `spelling` as it was written. `origin` is "FILE:LINE:
 * ", for messages. */
struct setting {
    const char *key, *spelling, *value, *origin;
};
typedef int setting_handler(void *context, const struct setting *setting, struct error *error);

/* Passes on each setting, until one fails. The text is named `path` in messages. */
int config_file_parse(const char *path, const struct buf *text, setting_handler *handler,
                      void *context, struct error *error);

/* The one word that a token's file or variable holds; "" if it is blank, and NULL if it is anything
 * but printable ASCII. Points into `text`, which it changes. */
const char *config_token_in(char *text);

/* The file against which the site's certificate is checked: the one that is `named`, or else any
 * site.pem beside the configuration `file`. NULL for the system's authorities. The caller frees it.
 */
char *config_site_certificate(const char *named, const char *file);
