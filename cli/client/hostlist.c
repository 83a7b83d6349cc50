#include "cli/client/hostlist.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "lib/util/alloc.h"
#include "lib/util/json.h"
#include "lib/util/text.h"

#define NAME_LIMIT 261 /* a DNS name and a port */
#define DIGIT_LIMIT 9
#define SEPARATORS ", \t\r\n"

struct expansion {
    struct hostlist *list;
    json_t *seen;
    size_t made; /* repeats included, since they take time too */
    char name[NAME_LIMIT + 1];
    struct error *error;
};

const char *hostlist_port(const char *name)
{
    return strchrnul(*name == '[' ? strchrnul(name, ']') : name, ':');
}

/* Whether the name's host is a bracketed IPv6 address. */
static bool read_ipv6(const char *name, struct in6_addr *address)
{
    size_t length = (size_t)(hostlist_port(name) - name);
    if (length < 2 || name[0] != '[' || name[length - 1] != ']')
        return false;
    AUTO_FREE char *inside = xstrndup(name + 1, length - 2);
    return inet_pton(AF_INET6, inside, address) == 1;
}

bool hostlist_is_loopback(const char *name)
{
    AUTO_FREE char *host = xstrndup(name, (size_t)(hostlist_port(name) - name));
    struct in_addr four;
    struct in6_addr six;
    return strcasecmp(host, "localhost") == 0 ||
           (inet_pton(AF_INET, host, &four) == 1 && ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET) ||
           (read_ipv6(name, &six) && IN6_IS_ADDR_LOOPBACK(&six));
}

/* A name goes into a URL, so it may hold nothing that means something else there. */
static bool is_valid(const char *name)
{
    const char *port = hostlist_port(name);
    int64_t number;
    if (*port && (!isdigit((unsigned char)port[1]) || !text_to_int(port + 1, 1, 65535, &number)))
        return false;
    const char *at = name;
    while (isascii(*at) && (isalnum(*at) || (*at && strchr(".-_", *at))))
        at++;
    struct in6_addr address;
    return (at > name && at == port) || read_ipv6(name, &address);
}

static int add_name(struct expansion *expansion)
{
    const char *name = expansion->name;
    if (!is_valid(name))
        return FAIL(expansion->error, EINVAL, "\"%s\" is not a HOST or HOST:PORT", name);
    if (++expansion->made > HOSTLIST_LIMIT)
        return FAIL(expansion->error, E2BIG, "that is more than %d nodes", HOSTLIST_LIMIT);
    if (!json_object_get(expansion->seen, name)) {
        json_object_set_new(expansion->seen, name, json_true());
        *APPEND(expansion->list->names, expansion->list->count) = xstrdup(name);
    }
    return 0;
}

/* Steps over a number; gives its digits, or 0 if it has none or too many. */
static int read_number(const char **at, long *value)
{
    size_t digits = strspn(*at, "0123456789");
    *value = strtol(*at, NULL, 10);
    *at += digits;
    return digits <= DIGIT_LIMIT ? (int)digits : 0;
}

static int expand(struct expansion *expansion, size_t length, const char *rest);

static int expand_ranges(struct expansion *expansion, size_t length, const char *open)
{
    const char *close = strchr(open, ']');
    if (!close)
        return FAIL(expansion->error, EINVAL, "\"%s\" lacks its ]", open);
    for (const char *at = open; at < close;) {
        at++;
        long first, last;
        int width = read_number(&at, &first);
        last = first;
        if (*at == '-' && (at++, !read_number(&at, &last)))
            width = 0;
        if (!width || last < first || (*at != ',' && at != close))
            return FAIL(expansion->error, EINVAL, "%.*s is not a range such as [001-016,020]",
                        (int)(close + 1 - open), open);
        for (long number = first; number <= last; number++) {
            int added = snprintf(expansion->name + length, sizeof(expansion->name) - length,
                                 "%0*ld", width, number);
            int result = expand(expansion, length + (size_t)added, close + 1);
            if (result < 0)
                return result;
        }
    }
    return 0;
}

/* Adds every name that is the first `length` bytes of expansion->name and then `rest`. */
static int expand(struct expansion *expansion, size_t length, const char *rest)
{
    size_t plain = strcspn(rest, "[");
    if (!length && *rest == '[' && rest[strcspn(rest, ":]")] == ':')
        plain = 1 + strcspn(rest + 1, "[");
    if (length + plain > NAME_LIMIT)
        return FAIL(expansion->error, EINVAL, "a name is over %d characters long", NAME_LIMIT);
    memcpy(expansion->name + length, rest, plain);
    expansion->name[length + plain] = '\0';
    return rest[plain] ? expand_ranges(expansion, length + plain, rest + plain)
                       : add_name(expansion);
}

static size_t pattern_length(const char *text)
{
    size_t length = 0;
    for (bool inside = false; text[length] && (inside || !strchr(SEPARATORS, text[length]));) {
        inside = text[length] == '[' || (inside && text[length] != ']');
        length++;
    }
    return length;
}

int hostlist_expand(const char *text, struct hostlist *list, struct error *error)
{
    AUTO_JSON json_t *seen = json_object();
    struct expansion expansion = {.list = list, .seen = seen, .error = error};
    while (*(text += strspn(text, SEPARATORS))) {
        size_t length = pattern_length(text);
        AUTO_FREE char *pattern = xstrndup(text, length);
        int result = expand(&expansion, 0, pattern);
        if (result < 0)
            return result;
        text += length;
    }
    return list->count ? 0 : FAIL(error, EINVAL, "no node is named");
}

void hostlist_release(struct hostlist *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->names[i]);
    free(list->names);
    *list = (struct hostlist){0};
}
