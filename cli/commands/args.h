/* Flags, help and error messages, the same for every subcommand:
 *
 *     const char *output = NULL;
 *     const struct flag flags[] = {{"output", "FILE", "write it here", .text = &output}, {0}};
 *     const struct usage usage = {"thing NAME", "Shows a thing.", flags, .least = 1, .most = 1};
 *     struct args args;
 *     if (!args_parse(argc, argv, &usage, &args))
 *         return args.status;
 *     if (do_it(args.operands[0], &error) < 0)
 *         return complain("%s", error.text);
 */
#pragma once

#include "lib/util/error.h"

enum { EXIT_USAGE = 2 };
#define ANY_NUMBER INT32_MAX

/* The values of a repeated flag. They point into argv; the caller frees `items`. */
struct words {
    const char **items;
    size_t count;
};

static inline void words_release(struct words *words)
{
    free(words->items);
}

/* Exactly one of `text`, `set` and `words` is given. */
struct flag {
    const char *name;  /* without the dashes */
    const char *value; /* what the help calls its value; NULL for a switch */
    const char *help;
    const char **text;
    bool *set;
    struct words *words;
    char letter;         /* a short form, if any */
    const char *implied; /* the value where the flag is given without one; NULL if it needs one */
};

struct usage {
    const char *synopsis;     /* what follows "coretally"; one form on each line */
    const char *about;        /* for --help */
    const struct flag *flags; /* ends with a NULL name; may be NULL */
    int least, most;          /* operands */
    bool takes_command;       /* flags end at the first operand */
};

struct args {
    const char *socket; /* --socket, CORETALLY_SOCKET the default, or the site's URL */
    bool socket_named;  /* not the default for want of another */
    bool json;
    char **operands; /* ends with NULL */
    int n_operands;
    int status; /* to exit with, where args_parse() gave false */
};

/* Also takes --socket, --site, --json and --help, and knows those that came before the subcommand.
 * Flags and operands may be mixed. False once it has shown the help or a usage error. */
bool args_parse(int argc, char **argv, const struct usage *usage, struct args *args);

/* Say "coretally: ..." on standard error, made safe for a terminal (line breaks are kept).
 * complain() gives EXIT_FAILURE; usage_error() points to --help and gives EXIT_USAGE. */
int complain(const char *format, ...) PRINTF(1, 2);
int usage_error(const char *format, ...) PRINTF(1, 2);

/* Reads a flag's value as an integer, unless `text` is NULL. False after a usage error. */
bool args_integer(const char *flag, const char *text, int64_t least, int64_t most, int64_t *value);

/* Names the subcommand in usage errors. */
void args_set_command(const char *name);
