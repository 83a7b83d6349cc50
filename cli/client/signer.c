#include "cli/client/signer.h"

#include <grp.h>
#include <munge.h>
#include <pwd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/util/alloc.h"
#include "lib/util/text.h"

#define URL_LIMIT 4096

DEFINE_AUTO(munge_ctx_t, munge_ctx_destroy)

struct question {
    struct challenge challenge;
    char munge_socket[sizeof((struct sockaddr_un){0}.sun_path)], url[URL_LIMIT];
};

struct response {
    int result;
    struct error error;
    char credential[2 * URL_LIMIT];
};

static int child = -1; /* the socket to it */

bool challenge_parse(const char *text, struct challenge *challenge)
{
    const char *digits = text_after(text, "MUNGE uid=");
    char *rest = NULL;
    unsigned long uid = digits ? strtoul(digits, &rest, 10) : 0;
    const char *nonce = rest != digits ? text_after(rest, ", nonce=") : NULL;
    /* To MUNGE, the highest uid means that anybody may decode. */
    if (!nonce || uid >= UINT32_MAX || strspn(nonce, "0123456789abcdef") != SITE_NONCE_DIGITS)
        return false;
    *challenge = (struct challenge){(unsigned)uid};
    memcpy(challenge->nonce, nonce, SITE_NONCE_DIGITS);
    return true;
}

static int sign_here(const struct signing *signing, struct buf *credential, struct error *error)
{
    AUTO(munge_ctx_destroy) munge_ctx_t context = munge_ctx_create();
    if (!context ||
        munge_ctx_set(context, MUNGE_OPT_UID_RESTRICTION, (uid_t)signing->challenge.uid) ||
        (signing->munge_socket && munge_ctx_set(context, MUNGE_OPT_SOCKET, signing->munge_socket)))
        abort();
    AUTO_FREE char *payload = xasprintf(SITE_PAYLOAD, signing->challenge.nonce, signing->purpose,
                                        signing->method, signing->url);
    AUTO_FREE char *text = NULL;
    if (munge_encode(&text, context, payload, (int)strlen(payload)) != EMUNGE_SUCCESS)
        return FAIL(error, EPERM,
                    "MUNGE cannot tell the site who this is: %s\nStart munged, or use a token.",
                    munge_ctx_strerror(context));
    buf_puts(credential, text);
    return 0;
}

static void serve(int fd)
{
    struct question question;
    while (recv(fd, &question, sizeof(question), 0) == sizeof(question)) {
        question.challenge.nonce[SITE_NONCE_DIGITS] = question.url[URL_LIMIT - 1] = '\0';
        question.munge_socket[sizeof(question.munge_socket) - 1] = '\0';
        struct signing signing = {*question.munge_socket ? question.munge_socket : NULL,
                                  question.challenge, SITE_PURPOSE_NODE, "POST", question.url};
        AUTO_BUF struct buf credential = {0};
        struct response response = {0};
        response.result = sign_here(&signing, &credential, &response.error);
        snprintf(response.credential, sizeof(response.credential), "%s", buf_text(&credential));
        send(fd, &response, sizeof(response), MSG_NOSIGNAL);
    }
}

int signer_sign(const struct signing *signing, struct buf *credential, struct error *error)
{
    if (child < 0)
        return sign_here(signing, credential, error);
    struct question question = {signing->challenge};
    struct response response;
    snprintf(question.munge_socket, sizeof(question.munge_socket), "%s",
             signing->munge_socket ? signing->munge_socket : "");
    snprintf(question.url, sizeof(question.url), "%s", signing->url);
    if (send(child, &question, sizeof(question), MSG_NOSIGNAL) < 0 ||
        recv(child, &response, sizeof(response), 0) != sizeof(response))
        return FAIL(error, ECHILD, "the process that signs as root has died");
    if (response.result < 0)
        return FAIL(error, -response.result, "%s", response.error.text);
    buf_puts(credential, response.credential);
    return 0;
}

int signer_drop_privilege(const char *user, struct error *error)
{
    const struct passwd *entry = getpwnam(user);
    if (!entry)
        return FAIL(error, ENOENT, "there is no user named \"%s\"", user);
    uid_t uid = entry->pw_uid;
    gid_t gid = entry->pw_gid;
    int ends[2], pid = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 || (pid = fork()) < 0)
        return FAIL(error, errno, "cannot start the process that signs: %s", strerror(errno));
    close(ends[pid == 0]);
    if (pid == 0) {
        serve(ends[0]);
        _exit(0);
    }
    child = ends[1];
    if (initgroups(user, gid) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
        return FAIL(error, errno, "cannot become %s: %s", user, strerror(errno));
    return 0;
}
