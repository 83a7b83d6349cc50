#include "lib/accounting/programs.h"
#include "lib/util/alloc.h"
#include "tests/unit/check.h"

/* The arguments stand between bars, and only `most` bytes of them are known. */
static struct program_id identify_part(const char *path, const char *line, size_t most)
{
    size_t size = strlen(line) + 1;
    AUTO_FREE char *arguments = xmemdup(line, MIN(size, most), 1);
    for (size_t i = 0; i < MIN(size, most); i++)
        arguments[i] = arguments[i] == '|' ? '\0' : arguments[i];
    struct program_id program;
    program_identify(
        &(struct command_line){basename(path), path, arguments, MIN(size, most), size > most},
        &program);
    return program;
}

static struct program_id identify(const char *path, const char *line)
{
    return identify_part(path, line, SIZE_MAX);
}

#define PYTHON "/usr/bin/python3.11"
#define LOADER "/lib/ld-linux-x86-64.so.2"

/* Each has a SECRET where a careless reader would look for the script. */
static const struct {
    const char *path, *line, *name;
} commands[] = {
    {"/opt/lmp", "lmp|SECRET", "lmp"},
    {"/usr/bin/ld.gold", "ld|SECRET", "ld.gold"},
    {"/usr/bin/node_exporter", "node_exporter|SECRET.js", "node_exporter"},
    {PYTHON, "python3|/home/a/train.py|SECRET", "train.py"},
    {PYTHON, "/v/bin/python|-uB|-W|SECRET|-Xdev|train.py|-m|SECRET", "train.py"},
    {PYTHON, "python3|-um|pkg.solve|SECRET", "pkg.solve"},
    {PYTHON, "python3|-mpkg|SECRET", "pkg"},
    {PYTHON, "python3|--|run|SECRET", "run"},
    {PYTHON, "python3|-m|mpi4py|-rc|SECRET|x.py", "x.py"},
    {PYTHON, "python3|-m|cProfile|-o|SECRET|-m|pkg", "pkg"},
    {PYTHON, "python3|-Bc|SECRET|SECRET", "python3.11"},
    {PYTHON, "python3|-|SECRET", "python3.11"},
    {PYTHON, "python3|/dev/fd/63|SECRET", "python3.11"},
    {PYTHON, "python3|/var/spool/slurmd/job00007/slurm_script|SECRET", "python3.11"},
    {PYTHON, "ray::SECRET||||SECRET", "python3.11"},
    {"/usr/lib/R/bin/exec/R", "R|--no-echo|--file=a/fit.R|--args|SECRET", "fit.R"},
    {"/usr/lib/R/bin/exec/R", "R|-f|fit.R|--restore", "fit.R"},
    {"/usr/lib/R/bin/exec/R", "R|--no-save|--args|-f|SECRET", "R"},
    {"/usr/lib/R/bin/exec/R", "R|-e|SECRET", "R"},
    {"/j/julia", "julia|-t|4|-O3|--project=SECRET|-J|SECRET|sim.jl|SECRET", "sim.jl"},
    {"/j/julia", "julia|--eval|SECRET|SECRET", "julia"},
    {"/usr/bin/perl", "perl|-w|-Mfeature=say|-I|SECRET|-i.e|count.pl|SECRET", "count.pl"},
    {"/usr/bin/perl", "perl|-lane|SECRET|SECRET", "perl"},
    {"/j/java", "java|-Xmx4g|-Dkey=SECRET|-cp|SECRET|@SECRET|org.x.Main|SECRET", "org.x.Main"},
    {"/j/java", "java|-ea|-jar|/a/tool.jar|SECRET", "tool.jar"},
    {"/j/java", "java|-p|SECRET|-m|mod/org.x.Main", "org.x.Main"},
    {"/usr/bin/ruby3.1", "ruby|-r|SECRET|-Ke|a.rb", "a.rb"},
    {"/usr/bin/node", "node|--unknown|SECRET|a.js", "node"},
    {"/usr/bin/node", "node|--max-old-space-size=9|a.mjs|SECRET", "a.mjs"},
    {"/usr/bin/bash", "bash|-o|SECRET|-ex|./loop.sh|SECRET", "loop.sh"},
    {"/usr/bin/dash", "sh|-ec|SECRET.sh", "dash"},
    {"/usr/bin/bash", "-bash|/var/spool/slurmd/job00007/slurm_script", "bash"},
    {LOADER, "ld.so|--library-path|SECRET|/a/solver|SECRET", "solver"},
    {LOADER, "ld.so|/a/python3|train.py|SECRET", "train.py"},
    {LOADER, "ld.so|--version", "ld-linux-x86-64.so.2"},
    {PYTHON, "python3|caf\xe9.py", "caf?.py"},
};

static void a_program_has_the_name_that_its_user_would_give(UNUSED void **state)
{
    for (size_t i = 0; i < ARRAY_LEN(commands); i++)
        assert_string_equal(identify(commands[i].path, commands[i].line).name, commands[i].name);
    assert_string_equal(identify(PYTHON, "python3|a.py").path, PYTHON);
    assert_string_equal(identify(LOADER, "ld.so|/a/solver").path, "/a/solver");
    assert_string_equal(identify(LOADER, "ld.so|./solver").path, "");
}

static void a_command_line_that_is_cut_anywhere_gives_no_other_argument(UNUSED void **state)
{
    for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
        for (size_t most = 1; most <= strlen(commands[i].line); most++) {
            struct program_id program = identify_part(commands[i].path, commands[i].line, most);
            assert_true(streq(program.name, commands[i].name) ||
                        streq(program.name, basename(commands[i].path)) ||
                        streq(program.name, "python3"));
        }
    }
    assert_true(identify_part("/j/java", "java|-cp|long:class:path|Main", 16).worker);
}

static void add(struct programs *programs, const char *path, const char *line, double cpu_s)
{
    struct program_id program = identify(path, line);
    programs_add(programs, &program, cpu_s);
}

static void workers_count_for_the_script_that_ran_last(UNUSED void **state)
{
    struct programs programs = {0};
    add(&programs, PYTHON, "python3|prepare.py", 10);
    add(&programs, PYTHON, "python3|train.py", 1);
    add(&programs, "/usr/bin/perl", "perl|log.pl", 1);
    add(&programs, PYTHON, "python3|-c|from multiprocessing.spawn import spawn_main", 6);
    add(&programs, PYTHON, "pt_data_worker|||", 6);
    assert_string_equal(programs_top(&programs)->name, "train.py");
    assert_near(programs_top(&programs)->cpu_s, 13, 0);
    add(&programs, PYTHON, "python3|-c|work()", 20);
    assert_string_equal(programs_top(&programs)->name, "python3.11");
}

static void a_wrapper_names_a_job_only_if_nothing_else_ran(UNUSED void **state)
{
    struct programs programs = {0};
    add(&programs, "/usr/bin/orterun", "mpirun", 0.3);
    add(&programs, "/usr/bin/bash", "bash|job.sh", 0.02);
    assert_string_equal(programs_top(&programs)->name, "orterun");
    add(&programs, "/usr/bin/sleep", "sleep", 0.001);
    assert_string_equal(programs_top(&programs)->name, "sleep");
    add(&programs, "/usr/bin/bash", "bash|job.sh", 2);
    assert_string_equal(programs_top(&programs)->name, "job.sh");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_program_has_the_name_that_its_user_would_give),
        cmocka_unit_test(a_command_line_that_is_cut_anywhere_gives_no_other_argument),
        cmocka_unit_test(workers_count_for_the_script_that_ran_last),
        cmocka_unit_test(a_wrapper_names_a_job_only_if_nothing_else_ran),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
