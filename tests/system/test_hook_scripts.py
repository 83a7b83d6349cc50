"""The scripts of config/hooks, called as each scheduler's manual says that it calls them."""
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import HOOK, ROOT, needs_root, wait_for
from job_events import expect, make, remove
from slurm_cluster import write_script

PBS_ARGUMENTS = ["12[3].server", "nobody", "nogroup"]
# The scheduler, the environment, the arguments at the start and the end, and the run.
CASES = [
    ("slurm", {"SLURM_JOB_ID": "5", "SLURM_JOB_UID": "65534", "SLURM_JOB_EXIT_CODE": "1792"},
     [], [], {"id": "5", "uid": 65534, "exit_code": 7}),
    ("openpbs", {}, PBS_ARGUMENTS, [*PBS_ARGUMENTS, "my job", "9", "", "", "workq", "null", "271"],
     {"id": "12[3].server", "user": "nobody", "name": "my job", "exit_code": 143}),
    ("openpbs", {}, PBS_ARGUMENTS, [*PBS_ARGUMENTS, "job", "9", "", "", "workq", "null", "-3"],
     {"id": "12[3].server", "exit_code": None, "account": None}),
    ("openpbs", {}, PBS_ARGUMENTS,
     [*PBS_ARGUMENTS, "job", "9", "ncpus=1,walltime=01:30:00,x=y", "", "workq", "chem", "-29"],
     {"outcome": "timeout", "time_limit_s": 5400, "partition": "workq", "account": "chem",
      "array_job_id": "12", "array_task_id": 3}),
    pytest.param("lsf", {"LSB_JOBID": "8", "LSB_QUEUE": "short", "LSB_PROJECT_NAME": "chem",
                         "LSB_JOBEXIT_STAT": "33280",
                         "LSB_JOBEXIT_INFO": "SIGNAL -14 SIG_TERM_USER"},
                 [], [], {"outcome": "cancelled", "partition": "short", "account": "chem",
                          "array_job_id": None}, marks=needs_root),
    ("gridengine", {"JOB_ID": "9", "SGE_TASK_ID": "1", "QUEUE": "all.q", "SGE_ACCOUNT": "chem",
                    "SGE_CLUSTER_NAME": "p6444"}, [], [],
     {"array_job_id": "9", "array_task_id": 1, "partition": "all.q", "account": "chem",
      "cluster": "p6444"}),
    pytest.param("lsf", {"LSB_JOBID": "8", "LSB_JOBINDEX": "2", "LSB_JOBNAME": "a b",
                         "LSB_JOBEXIT_STAT": "512", "SLURM_JOB_ID": "1",
                         "LSB_MCPU_HOSTS": "a 4 b 4 a 1 c 8 "},
                 [], [], {"id": "8[2]", "name": "a b", "exit_code": 2, "nodes": 3},
                 marks=needs_root),
    ("flux", {"FLUX_JOB_ID": "ƒ2Ab", "FLUX_JOB_USERID": "65534", "FLUX_JOB_RANKS": "0-3,5"},
     [], [], {"id": "f2Ab", "uid": 65534, "nodes": 5}),
    ("gridengine", {"JOB_ID": "9", "SGE_TASK_ID": "undefined", "SLURM_JOB_ID": "1",
                    "NHOSTS": "2"},
     ["nobody"], ["nobody"], {"id": "9.1", "user": "nobody", "nodes": 2}),
]


def call(folder, name, arguments, env):
    """Runs the script as if installed with `folder` as its bindir."""
    text = (ROOT / "config/hooks" / name).read_text().replace("/usr/local/bin", str(folder))
    subprocess.run(["/bin/sh", "-c", text, name, *arguments], env=env, check=True, timeout=30)


def install(folder, daemon):
    write_script(folder / "coretally-hook",
                 f'exec {shlex.quote(str(HOOK))} "$@" --socket {daemon.socket}')
    for script in (ROOT / "config/hooks").glob("openpbs-*"):
        copy = folder / script.name
        copy.write_text(script.read_text().replace("/usr/local/bin", str(folder))
                        .replace("/usr/local/libexec/coretally", str(folder)))
        copy.chmod(0o755)


def call_pbs_hook(folder, event, job_id="12.server", first_node=True, status=None):
    """Gives what the hook logged."""
    (folder / "pbs.py").write_text(f"""
from types import SimpleNamespace as Thing
EXECJOB_BEGIN, EXECJOB_EPILOGUE, EXECJOB_END, LOG_WARNING = range(4)
logmsg = print
def event():
    return Thing(type={event}, job=Thing(
        id={job_id!r}, euser="nobody", egroup="nogroup", Job_Name="a 'b' $c", Exit_status={status},
        Account_Name=None, queue="workq", Resource_List={{"walltime": "00:10:00"}},
        exec_host="n1/0*4+n2/0*4+n1/1*4", in_ms_mom=lambda: {first_node}))
""")
    return subprocess.run([sys.executable, "-B", folder / "openpbs-hook.py"], check=True,
                          capture_output=True, text=True, timeout=30).stdout


@pytest.mark.parametrize("scheduler, env, at_start, at_end, expected", CASES)
def test_a_job(daemon, folder, scheduler, env, at_start, at_end, expected):
    install(folder, daemon)
    call(folder, f"{scheduler}-prolog", at_start, env)
    call(folder, f"{scheduler}-epilog", at_end, env)
    run = wait_for(lambda: daemon.get("/v1/jobs?state=finished")["jobs"])[0]
    assert {key: run[key] for key in expected} == expected


@pytest.mark.parametrize("fault", ["exit 1", "kill -KILL $$", "exec sleep 60"])
def test_no_script_fails_or_hangs_with_a_broken_program(folder, fault):
    write_script(folder / "coretally-hook", fault)
    names = [script.name for script in (ROOT / "config/hooks").glob("*log")]
    assert len(names) == 10
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: call(folder, name, [], {}), names))


@pytest.mark.parametrize("order", ["SCER", "CSER", "CSRE"])
@pytest.mark.parametrize("job_id, cgroup", [("12.server", "pbspro.service/jobid/12.server"),
                                            ("12.server", "pbs_jobs.service/jobs/12"),
                                            ("12.server", "pbs_jobs.service/jobs/12.1"),
                                            ("12[3].server", "pbs_jobs.service/jobs/12.4")])
def test_the_pbs_hook_and_the_cgroup_make_one_run(watcher, root, folder, order, job_id, cgroup):
    install(folder, watcher)
    actions = {"S": lambda: call_pbs_hook(folder, "EXECJOB_BEGIN", job_id),
               "C": lambda: make(root, cgroup),
               "E": lambda: call_pbs_hook(folder, "EXECJOB_EPILOGUE", job_id, status=3),
               "R": lambda: remove(root, cgroup)}
    for letter in order:
        actions[letter]()
        watcher.wait_ticks()
    call_pbs_hook(folder, "EXECJOB_END", job_id)
    wait_for(lambda: watcher.job(job_id)["exit_code"] == 3)
    expect(watcher, (job_id, 1, "finished"))
    run = watcher.job(job_id)
    assert (run["nodes"], run["name"], run["outcome"]) == (2, "a 'b' $c", "failed")
    assert (run["account"], run["partition"], run["time_limit_s"]) == (None, "workq", 600)


def test_a_pbs_jobs_other_nodes_give_no_exit_code(daemon, folder):
    install(folder, daemon)
    call_pbs_hook(folder, "EXECJOB_BEGIN", first_node=False)
    call_pbs_hook(folder, "EXECJOB_EPILOGUE", first_node=False, status=0)
    expect(daemon, ("12.server", 1, "finished"))
    assert daemon.job("12.server")["exit_code"] is None


def test_the_pbs_hook_rejects_no_job_where_the_scripts_are_missing(daemon, folder):
    install(folder, daemon)
    (folder / "openpbs-prolog").unlink()
    assert "openpbs-prolog" in call_pbs_hook(folder, "EXECJOB_BEGIN")


def test_two_pbs_servers_jobs_of_one_number_stay_apart(watcher, root):
    make(root, "pbs_jobs.service/jobs/5.1")
    expect(watcher, ("5", 1, "running"))
    for job in "12.north", "12.south":
        watcher.start_job(job)
    watcher.end_job("12.north")
    assert watcher.request("POST", "/v1/jobs/12.east/end", {"exit_code": 9}).status == 404
    expect(watcher, ("5", 1, "running"), ("12.north", 1, "finished"), ("12.south", 1, "running"))
    assert watcher.job("12.north")["exit_code"] is None


def test_a_pbs_prologue_counts_the_hosts_of_the_node_file(daemon, folder):
    install(folder, daemon)
    for name in "aux", "mom_priv":
        (folder / name).mkdir()
    (folder / "aux/12.server").write_text("n1\nn1\nn2\nn3\nn2\n")
    (folder / "openpbs-prolog").rename(folder / "mom_priv/prologue")
    subprocess.run([folder / "mom_priv/prologue", "12.server", "nobody", "nogroup"], check=True)
    assert wait_for(lambda: daemon.job("12.server"))["nodes"] == 3


def test_a_grid_engine_job_of_many_scopes_is_one_run_with_its_hooks(watcher, root, folder):
    install(folder, watcher)
    env, job = {"JOB_ID": "22", "SGE_TASK_ID": "undefined"}, "ocs-jobs.slice/ocs-jobs-22.slice"
    call(folder, "gridengine-prolog", [], env)
    for scope in "ocs.22.master.scope", "ocs.22-1.n01.scope", "ocs.22-2.n01.scope":
        make(root, f"{job}/{scope}")
        watcher.wait_ticks()
        remove(root, f"{job}/{scope}")
    expect(watcher, ("22.1", 1, "running"))
    call(folder, "gridengine-epilog", [], env)
    remove(root, job)
    expect(watcher, ("22.1", 1, "finished"))
