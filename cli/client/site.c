#include "cli/client/site.h"

#include "cli/client/cluster.h"
#include "cli/client/hostlist.h"
#include "collectors/config_file.h"
#include "collectors/file.h"
#include "config/paths.h"
#include "lib/util/alloc.h"

#define CONNECT_TIMEOUT_S 10L
/* A link may be slow, so a request is given up only once nothing has moved for longer than the site
 * lets it take. */
#define USER_SILENCE_S 65L
#define NODE_SILENCE_S 25L
#define TIMEOUT_MS (15L * 60 * 1000)

void site_release(struct site *site)
{
    free(site->url);
    free(site->certificate);
    free(site->token);
    free(site->munge_socket);
    transfer_close(&site->transfer);
    *site = (struct site){0};
}

/* The other keys are the daemon's to judge. */
static int take_setting(void *context, const struct setting *setting, struct error *error)
{
    struct site *site = context;
    char **slot = streq(setting->key, "site")               ? &site->url
                  : streq(setting->key, "site-certificate") ? &site->certificate
                  : streq(setting->key, "munge-socket")     ? &site->munge_socket
                                                            : NULL;
    if (slot)
        replace_string(slot, *setting->value ? setting->value : NULL);
    if (streq(setting->key, "site") && *setting->value && site_check_url(setting->value, error) < 0)
        return FAIL(error, EINVAL, "%ssite: %s", setting->origin, error->text);
    return 0;
}

int site_load(struct site *site, struct error *error)
{
    const char *named = getenv("CORETALLY_CONFIG");
    const char *path = named && *named ? named : INSTALLED_CONFIG;
    AUTO_BUF struct buf text = {0};
    int result = file_load(AT_FDCWD, path, CONFIG_FILE_LIMIT, &text, error);
    if (result < 0)
        return path == named ? result : 0;
    if ((result = config_file_parse(path, &text, take_setting, site, error)) < 0 || !site->url)
        return result;
    AUTO_FREE char *certificate = site->certificate;
    site->certificate = config_site_certificate(certificate, path);
    return cluster_read_token(NULL, &site->token, error);
}

static char *make_url(const struct site *site, const char *path)
{
    const char *name = site->url + strlen("https://");
    AUTO_FREE char *host = xstrndup(name, strcspn(name, "/"));
    return xasprintf("https://%s%s%s", host, *hostlist_port(host) ? "" : ":" DEFAULT_PORT, path);
}

static int explain_silence(const struct site *site, CURLcode code, int result, struct error *error)
{
    bool untrusted = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    return FAIL(error, -result, "cannot reach the site %s: %s%s", site->url, error->text,
                untrusted ? "\nIts certificate must name that host, and be in site.pem beside "
                            "coretally.conf, in site-certificate, or from a system authority."
                          : "");
}

static int attempt(struct site *site, const char *method, const char *path, const char *body,
                   struct error *error)
{
    AUTO_BUF struct buf authorization = {0};
    buf_printf(&authorization, "Authorization: %s %s", site->token ? "Bearer" : "MUNGE",
               site->token ? site->token : "");
    bool proven = site->token || *site->challenge.nonce;
    struct signing signing = {site->munge_socket, site->challenge,
                              site->as_node ? SITE_PURPOSE_NODE : SITE_PURPOSE_USER, method, path};
    site->transfer.status = 0;
    int result = proven && !site->token ? signer_sign(&signing, &authorization, error) : 0;
    if (result < 0)
        return result;

    AUTO_FREE char *url = make_url(site, path);
    transfer_reopen(&site->transfer, url, TIMEOUT_MS);
    CURL *curl = site->transfer.curl;
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, site->as_node ? NODE_SILENCE_S : USER_SILENCE_S);
    /* The site has no room for a connection from each node. */
    curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, (long)(site->as_node && proven));
    if (site->certificate) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, site->certificate);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    CURLcode code = transfer_perform(&site->transfer, authorization.data, method, body);
    result = transfer_result(&site->transfer, code, error);
    return result == -ECONNREFUSED || result == -ETIMEDOUT
               ? explain_silence(site, code, result, error)
               : result;
}

/* The first request asks for the site's challenge, which is new after each of its restarts. */
int site_exchange(struct site *site, const char *method, const char *path, const char *body,
                  struct error *error)
{
    int result = attempt(site, method, path, body, error);
    struct challenge fresh;
    if (site->token || site->transfer.status != 401 ||
        !challenge_parse(buf_text(&site->transfer.challenge), &fresh) ||
        streq(fresh.nonce, site->challenge.nonce))
        return result;
    site->challenge = fresh;
    return attempt(site, method, path, body, error);
}
