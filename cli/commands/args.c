#include "cli/commands/args.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>

#include "cli/client/client.h"
#include "lib/util/alloc.h"
#include "lib/util/text.h"

/* getopt_long() reports a flag as its index plus this, clear of every letter. */
enum { FIRST_FLAG = 256 };

/* Global, because these flags may come before or after the subcommand. */
static const char *socket_flag;
static bool site_flag, json_flag, help_flag;
static const char *command;

/* These work on this host, or change something, which a site allows only on its own socket. */
static const char *const local_commands[] = {"run",       "tag",    "top",    "doctor", "events",
                                             "bandwidth", "pause",  "resume", "import", "send",
                                             "sql",       "backup", "prune"};

static const struct flag common_flags[] = {
    {"socket", "PATH", "the daemon's socket (default: $CORETALLY_SOCKET, or the usual one)",
     .text = &socket_flag},
    {"site", NULL, "ask the site, even where this host has a daemon", .set = &site_flag},
    {"json", NULL, "print JSON", .set = &json_flag},
    {"help", NULL, "show this help", .set = &help_flag, .letter = 'h'},
};

void args_set_command(const char *name)
{
    command = name;
}

PRINTF(1, 0) static void say(const char *format, va_list arguments)
{
    AUTO_FREE char *text = xvasprintf(format, arguments);
    AUTO_BUF struct buf safe = {0};
    for (char *rest = text; rest;) {
        text_add_printable(&safe, strsep(&rest, "\n"));
        buf_puts(&safe, rest ? "\n  " : "\n");
    }
    fflush(stdout);
    fprintf(stderr, "coretally: %s", buf_text(&safe));
}

int complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

int usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try 'coretally %s%s--help'.\n", command ? command : "", command ? " " : "");
    return EXIT_USAGE;
}

bool args_integer(const char *flag, const char *text, int64_t least, int64_t most, int64_t *value)
{
    if (!text || text_to_int(text, least, most, value))
        return true;
    usage_error("--%s takes a whole number from %" PRId64 " to %" PRId64 ", not \"%s\"", flag,
                least, most, text);
    return false;
}

static void print_help(const struct usage *usage, const struct flag *flags, size_t count)
{
    AUTO_FREE char *forms = xstrdup(usage->synopsis);
    for (char *rest = forms; rest;) {
        const char *lead = rest == forms ? "Usage:" : "      ";
        printf("%s coretally %s\n", lead, strsep(&rest, "\n"));
    }
    printf("\n%s\n\nFlags:\n", usage->about);
    size_t width = 0;
    for (size_t i = 0; i < count; i++)
        width = MAX(width, strlen(flags[i].name) + (flags[i].value ? strlen(flags[i].value) : 0));
    for (const struct flag *flag = flags; flag < flags + count; flag++) {
        char letter[] = {'-', flag->letter, ',', '\0'};
        printf("  %3s --%s %-*s  %s\n", flag->letter ? letter : "", flag->name,
               (int)(width - strlen(flag->name)), flag->value ? flag->value : "", flag->help);
    }
}

static const struct flag *find_flag(const struct flag *flags, size_t count, int code)
{
    for (size_t i = 0; code && i < count; i++)
        if (code == FIRST_FLAG + (int)i || code == flags[i].letter)
            return &flags[i];
    return NULL;
}

static int refuse_flag(const struct flag *known, const char *word)
{
    if (known)
        return usage_error("--%s %s", known->name,
                           known->value ? "needs a value" : "takes no value");
    return optopt ? usage_error("unknown flag -%c", optopt) : usage_error("unknown flag %s", word);
}

static int read_flags(int argc, char **argv, const struct flag *flags, size_t count, bool in_order)
{
    AUTO_FREE struct option *options = xcalloc(count + 1, sizeof(*options));
    AUTO_BUF struct buf letters = {0};
    buf_puts(&letters, in_order ? "+:" : ":");
    for (size_t i = 0; i < count; i++) {
        int takes = flags[i].implied ? optional_argument
                    : flags[i].value ? required_argument
                                     : no_argument;
        options[i] = (struct option){flags[i].name, takes, NULL, FIRST_FLAG + (int)i};
        if (flags[i].letter)
            buf_printf(&letters, "%c%s", flags[i].letter, flags[i].value ? ":" : "");
    }
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, letters.data, options, NULL)) != -1;) {
        const struct flag *flag = find_flag(flags, count, code);
        if (!flag)
            return refuse_flag(find_flag(flags, count, optopt), argv[optind - 1]);
        /* getopt_long() finds an optional value only after an equals sign. */
        if (flag->implied && !optarg && optind < argc &&
            (argv[optind][0] != '-' || !argv[optind][1]))
            optarg = argv[optind++];
        if (flag->text)
            *flag->text = optarg ? optarg : flag->implied;
        else if (flag->words)
            *APPEND(flag->words->items, flag->words->count) = optarg;
        else
            *flag->set = true;
    }
    return 0;
}

static int choose_daemon(struct args *args)
{
    bool local = false;
    for (size_t i = 0; i < ARRAY_LEN(local_commands); i++)
        local |= streq(local_commands[i], command);
    if (site_flag && local)
        return usage_error("%s works on this host alone; leave out --site", command);
    if (site_flag && socket_flag)
        return usage_error("choose one of --site and --socket");
    struct error error;
    if (local || (args->socket_named && !site_flag) ||
        client_choose_site(&args->socket, site_flag, &error) == 0)
        return 0;
    return complain("%s", error.text);
}

bool args_parse(int argc, char **argv, const struct usage *usage, struct args *args)
{
    AUTO_FREE struct flag *flags = NULL;
    size_t count = 0;
    for (const struct flag *flag = usage->flags; flag && flag->name; flag++)
        *APPEND(flags, count) = *flag;
    for (size_t i = 0; i < ARRAY_LEN(common_flags); i++)
        *APPEND(flags, count) = common_flags[i];

    *args = (struct args){.status = read_flags(argc, argv, flags, count, usage->takes_command)};
    if (args->status)
        return false;
    args->operands = argv + optind;
    args->n_operands = argc - optind;
    args->json = json_flag;
    args->socket = socket_flag ? socket_flag : getenv("CORETALLY_SOCKET");
    args->socket_named = args->socket && *args->socket;
    if (!args->socket_named)
        args->socket = DEFAULT_SOCKET;

    /* In `coretally --help jobs`, the help is the subcommand's. */
    if (help_flag && (command || !args->n_operands)) {
        print_help(usage, flags, count);
        return false;
    }
    if (args->n_operands < usage->least)
        args->status = usage_error("too few arguments; usage: coretally %.*s",
                                   (int)strcspn(usage->synopsis, "\n"), usage->synopsis);
    else if (args->n_operands > usage->most)
        args->status = usage_error("unexpected argument \"%s\"", args->operands[usage->most]);
    else if (usage->least && !*args->operands[0]) /* as from an unset shell variable */
        args->status = usage_error("the first argument is empty");
    else if (command)
        args->status = choose_daemon(args);
    return !args->status;
}
