#include "lib/accounting/command_line.h"

#include <fnmatch.h>

#include "lib/util/text.h"

/* How an interpreter is called. Options stand between spaces. */
struct syntax {
    const char *valued;   /* those that take a value, which may be the next argument */
    const char *attached; /* letters whose value, if any, is the rest of their argument */
    const char *naming;   /* those whose value is the script or the module */
    const char *ending;   /* those after which no script can follow, as with code given inline */
    bool clusters;        /* -ab is -a -b */
    const char *scripts;  /* a pattern for the operand that is one; NULL for any */
};

enum {
    SYNTAX_PYTHON,
    SYNTAX_R,
    SYNTAX_JULIA,
    SYNTAX_PERL,
    SYNTAX_JAVA,
    SYNTAX_RUBY,
    SYNTAX_NODE,
    SYNTAX_LUA,
    SYNTAX_PHP,
    SYNTAX_TCL,
    SYNTAX_OCTAVE,
    SYNTAX_MONO,
    SYNTAX_LOADER,
    SYNTAX_SHELL,
    SYNTAX_PYTHON_RUNNER,
};

static const struct syntax syntaxes[] = {
    [SYNTAX_PYTHON] = {"-W -X --check-hash-based-pycs", "", "-m", "-c", true},
    [SYNTAX_R] = {"-g -d", "", "-f --file", "-e --args", false, ""},
    [SYNTAX_JULIA] =
        {"-t -p -J -C -L -H --threads --procs --sysimage --cpu-target --load --home --machine-file "
         "--gcthreads --heap-size-hint --bind-to",
         "Og", "-m --module", "-e -E --eval --print --worker", true},
    [SYNTAX_PERL] = {"-I", "MmixFdDCV", "", "-e -E", true},
    [SYNTAX_JAVA] = {"-cp -classpath --class-path -p --module-path --upgrade-module-path "
                     "--add-modules --source "
                     "--add-opens --add-exports --add-reads --limit-modules --patch-module "
                     "--enable-native-access",
                     "", "-jar -m --module", ""},
    [SYNTAX_RUBY] = {"-I -r -C -E --encoding --enable --disable", "FixWK", "", "-e", true},
    [SYNTAX_NODE] = {"-r --require --import --loader -C --conditions --title --env-file", "", "",
                     "-e -p --eval --print", false, "@(*.?([cm])[jt]s|*/*)"},
    [SYNTAX_LUA] = {"-l -j", "O", "", "-e", true},
    [SYNTAX_PHP] = {"-c -d -z --php-ini --define", "", "-f --file", "-r -B -R -E -S --run --",
                    true},
    [SYNTAX_TCL] = {"-encoding", "", "", ""},
    [SYNTAX_OCTAVE] = {"", "", "", "--eval", false, "*.m"},
    [SYNTAX_MONO] = {"", "", "", "", false, "*.@(exe|dll)"},
    [SYNTAX_LOADER] =
        {"--library-path --preload --audit --inhibit-rpath --argv0 --glibc-hwcaps-prepend "
         "--glibc-hwcaps-mask",
         "", "", ""},
    /* Any other name may be a scheduler's copy of a batch script, which differs from job to job. */
    [SYNTAX_SHELL] = {"-o -O --rcfile --init-file", "", "", "-c -s", true, "*.?(ba|k|z|c|tc)sh"},
    /* What follows python -m mpi4py and the like. */
    [SYNTAX_PYTHON_RUNNER] = {"-o -s -rc --outfile --sort", "", "-m", "-c"},
};

#define VERSIONED "?([0-9]*)"
#define PYTHON_RUNNERS "@(mpi4py?(.run|.futures)|cProfile|profile)"
/* How a script's own workers are started. */
#define WORKERS "@(from multiprocessing.*|*loky.backend.*|parallel:::*|--worker*)"
/* What is no name of the user's: a pipe, or a scheduler's copy of the batch script. */
#define NAMELESS "@(/dev/std*|*/fd/*|*/slurm_script|*.SC|*/+([0-9.])?(.shell))"

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* An index of syntaxes[], or -1. */
static int syntax_of(const char *name)
{
    static const struct {
        const char *start, *rest;
        int syntax;
    } interpreters[] = {
#define INTERPRETER(start, rest, syntax) {start, rest, SYNTAX_##syntax},
#include "lib/accounting/interpreters.def"
#undef INTERPRETER
        {"bash", "", SYNTAX_SHELL},       {"dash", "", SYNTAX_SHELL}, {"zsh", "", SYNTAX_SHELL},
        {"ksh", VERSIONED, SYNTAX_SHELL}, {"tcsh", "", SYNTAX_SHELL},
    };
    for (size_t i = 0; i < ARRAY_LEN(interpreters); i++) {
        const char *rest = text_after(name, interpreters[i].start);
        if (rest && matches(interpreters[i].rest, rest))
            return interpreters[i].syntax;
    }
    return -1;
}

bool program_runs_another(const char *name)
{
    return syntax_of(name) >= 0;
}

struct reader {
    const char *at, *end;
    bool ran_out;
};

/* NULL after the last whole one. A process that has set its title has empty ones after it. */
static const char *next_argument(struct reader *reader)
{
    const char *argument = reader->at;
    const char *nul = argument < reader->end ? memchr(argument, 0, reader->end - argument) : NULL;
    reader->ran_out = !nul;
    reader->at = nul ? nul + 1 : reader->end;
    return nul ? argument : NULL;
}

static bool is_among(const char *options, const char *option, size_t length)
{
    for (size_t size; *options; options += size + (options[size] == ' ')) {
        size = strcspn(options, " ");
        if (size == length && memcmp(options, option, length) == 0)
            return true;
    }
    return false;
}

enum option_kind { OPTION_PLAIN, OPTION_VALUED, OPTION_NAMING, OPTION_ENDING };

static enum option_kind kind_of(const struct syntax *syntax, const char *option, size_t length)
{
    return is_among(syntax->valued, option, length)   ? OPTION_VALUED
           : is_among(syntax->naming, option, length) ? OPTION_NAMING
           : is_among(syntax->ending, option, length) ? OPTION_ENDING
                                                      : OPTION_PLAIN;
}

/* Sets `value` where the argument holds it too. */
static enum option_kind read_option(const struct syntax *syntax, const char *argument,
                                    const char **value)
{
    if (!syntax->clusters || argument[1] == '-') {
        size_t length = strcspn(argument, "=");
        *value = argument[length] ? argument + length + 1 : NULL;
        return kind_of(syntax, argument, length);
    }
    for (const char *at = argument + 1; *at && !strchr(syntax->attached, *at); at++) {
        enum option_kind kind = kind_of(syntax, (char[]){'-', *at}, 2);
        *value = at[1] ? at + 1 : NULL;
        if (kind != OPTION_PLAIN)
            return kind;
    }
    return OPTION_PLAIN;
}

/* The script or module, or NULL. */
static const char *find_script(const struct syntax *syntax, struct reader *reader, bool *worker)
{
    for (const char *argument; (argument = next_argument(reader)) && !streq(argument, "-");) {
        const char *value = NULL;
        if (argument[0] == '@' && syntax == &syntaxes[SYNTAX_JAVA])
            continue;
        if (argument[0] != '-')
            return *argument && (!syntax->scripts || matches(syntax->scripts, argument)) ? argument
                                                                                         : NULL;
        enum option_kind kind = read_option(syntax, argument, &value);
        if (kind == OPTION_PLAIN)
            continue;
        value = value ? value : next_argument(reader);
        if (kind == OPTION_VALUED)
            continue;
        *worker = matches(WORKERS, argument) || (value && matches(WORKERS, value));
        if (kind == OPTION_ENDING || *worker || !value)
            return NULL;
        if (syntax != &syntaxes[SYNTAX_PYTHON] || !matches(PYTHON_RUNNERS, value))
            return value;
        syntax = &syntaxes[SYNTAX_PYTHON_RUNNER];
    }
    return NULL;
}

static void name_executable(struct program_id *program, const char *name, const char *path)
{
    *program = (struct program_id){0};
    snprintf(program->name, sizeof(program->name), "%s", name);
    if (*path == '/' && strlen(path) < sizeof(program->path))
        snprintf(program->path, sizeof(program->path), "%s", path);
}

/* `reader` is past argv[0], which is `called`. */
static void name_script(struct program_id *program, int syntax, const char *called,
                        struct reader *reader, bool cut)
{
    const char *script = find_script(&syntaxes[syntax], reader, &program->worker);
    if (script && *basename(script) && !matches(NAMELESS, script)) {
        snprintf(program->name, sizeof(program->name), "%s", basename(script));
        program->language = syntax + 1;
        return;
    }
    bool retitled = !called || (syntax != SYNTAX_SHELL && syntax_of(basename(called)) != syntax);
    program->worker |= retitled || (cut && reader->ran_out);
    program->language = program->worker ? syntax + 1 : 0;
}

void program_identify(const struct command_line *command, struct program_id *program)
{
    name_executable(program, command->name, command->path);
    int syntax = syntax_of(command->name);
    struct reader reader = {command->arguments, command->arguments + command->size};
    const char *called = syntax >= 0 ? next_argument(&reader) : NULL;
    if (syntax == SYNTAX_LOADER) {
        called = find_script(&syntaxes[syntax], &reader, &(bool){false});
        if (called && *basename(called))
            name_executable(program, basename(called), called);
        syntax = called ? syntax_of(program->name) : -1;
    }
    if (syntax >= 0 && syntax != SYNTAX_LOADER)
        name_script(program, syntax, called, &reader, command->cut);
    text_repair_utf8(program->name);
    text_repair_utf8(program->path);
}
