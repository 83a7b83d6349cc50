#include "cli/client/cluster.h"

#include <sys/resource.h>

#include "cli/client/http_request.h"
#include "collectors/config_file.h"
#include "collectors/file.h"
#include "lib/util/alloc.h"

#define TOKEN_LIMIT 4096
#define WINDOW_LIMIT 2048
/* A socket for each address family, and the resolver's pair. */
#define DESCRIPTORS_EACH 4
#define DESCRIPTORS_SPARE 32

struct round {
    const struct hostlist *nodes;
    const char *path;
    const struct cluster_options *options;
    cluster_callback *callback;
    void *context;
    CURLM *multi;
    struct transfer *transfers; /* one for each node */
};

int cluster_read_token(const char *file, char **token, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    const char *variable = getenv("CORETALLY_TOKEN");
    int result = file ? file_load(AT_FDCWD, file, TOKEN_LIMIT, &text, error) : 0;
    if (result < 0)
        return result;
    buf_puts(&text, !file && variable ? variable : "");
    const char *found = config_token_in(text.data);
    if (!found)
        return FAIL(error, EINVAL, "the token in %s is not one word of printable ASCII",
                    file ? file : "CORETALLY_TOKEN");
    if (file && !*found)
        return FAIL(error, EINVAL, "%s holds no token", file);
    *token = *found ? xstrdup(found) : NULL;
    return 0;
}

/* How many requests may be open at once. */
static size_t open_window(void)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_NOFILE, &files);
    rlim_t usable = files.rlim_cur - MIN(files.rlim_cur, DESCRIPTORS_SPARE);
    return MAX(1, MIN(usable / DESCRIPTORS_EACH, WINDOW_LIMIT));
}

static void begin(const struct round *round, size_t node)
{
    const struct cluster_options *options = round->options;
    const char *name = round->nodes->names[node];
    bool clear = !options->cacert && hostlist_is_loopback(name);
    AUTO_FREE char *url = xasprintf("%s://%s%s%s", clear ? "http" : "https", name,
                                    *hostlist_port(name) ? "" : ":" DEFAULT_PORT, round->path);
    struct transfer *transfer = &round->transfers[node];
    transfer_open(transfer, url, options->timeout_ms);
    CURL *curl = transfer->curl;
    curl_easy_setopt(curl, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
    if (options->cacert) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, options->cacert);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (options->token) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, options->token);
    }
    if (curl_multi_add_handle(round->multi, curl) != CURLM_OK)
        abort();
}

static void finish(const struct round *round, CURL *curl, CURLcode code)
{
    char *private;
    curl_easy_getinfo(curl, CURLINFO_PRIVATE, &private);
    struct transfer *transfer = (void *)private;
    struct error error;
    AUTO_JSON json_t *answer = NULL;
    int result = transfer_result(transfer, code, &error);
    if (result == 0)
        result = transfer_parse(&transfer->answer, &answer, &error);
    /* These messages omit the node's name and the time, so that nodes with the same fault can be
     * reported on one line. */
    if (code == CURLE_OPERATION_TIMEDOUT)
        error_format(&error, "no answer within %g s", round->options->timeout_ms / 1e3);
    else if (code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST)
        error_format(&error, code == CURLE_COULDNT_CONNECT ? "cannot connect" : "unknown host");
    round->callback(round->context, (size_t)(transfer - round->transfers), result, answer,
                    result < 0 ? error.text : NULL);
    curl_multi_remove_handle(round->multi, curl);
    transfer_close(transfer);
}

static int check_options(const struct hostlist *nodes, const struct cluster_options *options,
                         struct error *error)
{
    if (options->cacert && access(options->cacert, R_OK) < 0)
        return FAIL(error, errno, "cannot read %s: %s", options->cacert, strerror(errno));
    for (size_t i = 0; !options->token && i < nodes->count; i++)
        if (!hostlist_is_loopback(nodes->names[i]))
            return FAIL(error, EINVAL,
                        "asking %s needs the site's token: give --token-file or set "
                        "CORETALLY_TOKEN",
                        nodes->names[i]);
    return 0;
}

int cluster_get(const struct hostlist *nodes, const char *path,
                const struct cluster_options *options, cluster_callback *callback, void *context,
                struct error *error)
{
    int result = check_options(nodes, options, error);
    if (result < 0)
        return result;
    AUTO_FREE struct transfer *transfers = xcalloc(nodes->count, sizeof(*transfers));
    struct round round = {nodes, path, options, callback, context, curl_multi_init(), transfers};
    size_t window = open_window();
    CURLMcode code = CURLM_OK;
    for (size_t begun = 0, done = 0; done < nodes->count && code == CURLM_OK;) {
        while (begun < nodes->count && begun - done < window)
            begin(&round, begun++);
        int running, queued;
        code = curl_multi_poll(round.multi, NULL, 0, options->timeout_ms, NULL);
        if (code == CURLM_OK)
            code = curl_multi_perform(round.multi, &running);
        for (CURLMsg *message; (message = curl_multi_info_read(round.multi, &queued)); done++)
            finish(&round, message->easy_handle, message->data.result);
    }
    for (size_t i = 0; i < nodes->count; i++)
        transfer_close(&transfers[i]);
    curl_multi_cleanup(round.multi);
    return code == CURLM_OK ? 0 : FAIL(error, EIO, "%s", curl_multi_strerror(code));
}
