"""How real jobs ended, with no hooks, against what wait() says."""
import os
import signal
import subprocess
import time

import pytest
from pytest import approx

from harness import CLIENT, HOOK, needs_root, wait_for
from machine import LOAD, need_exact

pytestmark = needs_root


class Scheduler:
    """Starts scripts in cgroups of their own, as a scheduler without hooks would."""

    def __init__(self, daemon, tree):
        self.daemon, self.tree = daemon, tree

    def start(self, job, script, **options):
        path = self.tree.make(f"slurmstepd.scope/job_{job}")
        wait_for(lambda: self.daemon.job(job))
        return subprocess.Popen(["sh", "-c", f"echo $$ >{path}/cgroup.procs; {script}"],
                                env={**os.environ, "CGROUP": str(path)}, **options)

    def finish(self, job):
        def removed():
            try:
                self.tree.remove(f"slurmstepd.scope/job_{job}")
            except OSError:
                return False
            return True

        wait_for(removed)
        wait_for(lambda: self.daemon.job(job)["state"] == "finished")
        return self.daemon.job(job)

    def run(self, job, script):
        status = self.start(job, script).wait()
        return self.finish(job), 128 - status if status < 0 else status


@pytest.fixture
def scheduler(start_daemon, cgroups):
    tree = cgroups()
    return Scheduler(need_exact(start_daemon("--cgroup-root", tree.root)), tree)


def test_the_outcome_is_that_of_the_process_that_was_started(scheduler):
    for job, (script, outcome) in enumerate([
        ("true", "completed"),
        ("exit 7", "failed"),
        ("ulimit -c 0; kill -SEGV $$", "failed"),
        ("kill -KILL $$", "failed"),
        ("false; sh -c 'kill -KILL $$'; true", "completed"),
        # An orphan that fails, and a process in a cgroup further in.
        ("(sleep 0.05; exit 9) & exit 0", "completed"),
        ("mkdir $CGROUP/in; sh -c 'echo $$ >$CGROUP/in/cgroup.procs; exit 9'; true", "completed"),
        ("exec /usr/bin/python3 -c 'import os, threading, time; "
         "threading.Thread(target=os._exit, args=[5]).start(); time.sleep(9)'", "failed"),
    ]):
        run, exit_code = scheduler.run(str(job), script)
        assert (run["outcome"], run["exit_code"]) == (outcome, exit_code), script


@pytest.mark.parametrize("script, number, exit_code", [
    ("echo; read -r _", signal.SIGTERM, 143),
    ("echo; read -r _", signal.SIGKILL, 137),
    ("trap 'exit 0' TERM; echo; read -r _", signal.SIGTERM, 0),
])
def test_a_job_that_is_ended_from_outside_is_killed(scheduler, script, number, exit_code):
    with scheduler.start("1", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        process.wait()
    run = scheduler.finish("1")
    assert (run["outcome"], run["exit_code"]) == ("killed", exit_code)


@pytest.mark.parametrize("left_s, outcome", [(0, "timeout"), (3600, "killed"), (-3600, "killed")])
def test_a_signal_at_the_time_limit_is_a_timeout(scheduler, left_s, outcome):
    """Slurm gives these variables from 23.02 on."""
    end = int(time.time()) + left_s
    with scheduler.start("1", f"exec env SLURM_JOB_ID=1 SLURM_JOB_START_TIME={end - 7200} "
                         f"SLURM_JOB_END_TIME={end} cat", stdin=subprocess.PIPE) as process:
        assert wait_for(lambda: scheduler.daemon.job("1")["time_limit_s"]) == 7200
        process.terminate()
        process.wait()
    assert scheduler.finish("1")["outcome"] == outcome


def test_a_cause_from_the_log_says_why_a_job_was_ended_and_never_whether(scheduler):
    """Any user can get a line into slurmd's log. A step that waits is sent SIGTERM from outside."""
    daemon = scheduler.daemon
    for job, (step, script, slurms_code, no_step_failed, outcome) in enumerate([
        (":", "exit 0", 0, False, "completed"),              # scancel of the step
        (":", "exit 3", 3, False, "failed"),
        ("trap 'exit 0' TERM", "exit 0", 0, True, "completed"),  # --signal=TERM
        # Slurm knows nothing of these failures, so it had ended the job before them.
        (":", "exit 0", 0, True, "timeout"),
        (":", "exit 3", 0, False, "timeout"),
        ("exec sh -c 'echo; exit 1'", "exit 3", 0, False, "timeout"),
    ], 1):
        tasks = []
        for name, text in ("0", f"{step}; echo; read -r _"), ("batch", f"echo; read _; {script}"):
            path = scheduler.tree.make(f"slurmstepd.scope/job_{job}/step_{name}")
            wait_for(lambda: len((daemon.job(str(job)) or {}).get("steps", [])) > len(tasks))
            tasks.append(subprocess.Popen(["sh", "-c", f"echo $$ >{path}/cgroup.procs; {text}"],
                                          stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            tasks[-1].stdout.readline()
        if "exit 1" not in step:
            tasks[0].terminate()
        tasks[0].wait()
        for task in tasks:
            task.communicate()
        run = daemon.end_job(str(job), exit_code=slurms_code, from_scheduler=True,
                             kill_cause="timeout", no_step_failed=no_step_failed)
        assert run["outcome"] == outcome, job


def test_without_bpf_only_the_clock_bears_out_a_cause_from_the_log(start_daemon):
    daemon = start_daemon(script={})
    for job, limit_s, cause, outcome in [("1", None, "timeout", None), ("2", 3600, "timeout", None),
                                         ("3", 1, "cancelled", None),
                                         ("4", 1, "timeout", "timeout")]:
        daemon.start_job(job, time_limit_s=limit_s)
        assert daemon.end_job(job, exit_code=0, from_scheduler=True,
                              kill_cause=cause)["outcome"] == outcome


def test_a_failure_is_remembered_across_a_restart(scheduler):
    assert scheduler.start("1", "exit 4").wait() == 4
    scheduler.daemon.restart()
    run, _ = scheduler.run("1", "true")
    assert (run["outcome"], run["exit_code"]) == ("failed", 4)


def test_crashes_stay_out_of_scaling(scheduler):
    runtimes = [scheduler.run(f"1{job}", f"exec {LOAD} spin=100 sleep=400")[0]["runtime_s"]
                for job in range(3)]
    for job in range(3):
        assert scheduler.run(f"2{job}", f"exec {LOAD} spin=30 join=/no/such")[0]["app"] == "load"
    point, = scheduler.daemon.get("/v1/apps/load/scaling")["studies"][0]["points"]
    assert (point["runs"], point["runtime_s"]) == (3, approx(sum(runtimes) / 3))


def limit_memory(path):
    for limit in ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes"):
        if (path / limit).exists():
            (path / limit).write_text(str(32 << 20))
    (path / "memory.swappiness").write_text("0")
    return path


def run_out_of_memory(path, then):
    subprocess.run(["sh", "-c", f"echo $$ >{path}/cgroup.procs; "
                    f"perl -e '$x = q(a) x shift' 200000000; {then}"], stderr=subprocess.DEVNULL)


@pytest.mark.parametrize("attribution", ["exact", "cpus"])
def test_the_oom_killer_is_noticed(start_daemon, cgroups, attribution):
    tree = cgroups("memory")
    daemon = start_daemon("--cgroup-root", tree.root, "--attribution", attribution)
    path = limit_memory(tree.make("slurm/uid_0/job_1"))
    wait_for(lambda: daemon.job("1"))
    run_out_of_memory(path, "true")
    assert daemon.end_job("1", exit_code=0)["outcome"] == "out_of_memory"


@pytest.mark.parametrize("found, ending", [(True, ("out_of_memory", 1, 7)),
                                           (False, (None, 0, None))])
def test_ends_from_before_the_daemon_heard_of_a_new_cgroup_count(start_daemon, cgroups, found,
                                                                 ending):
    """A folder that gets its name late stands for a busy daemon. Another job's end makes it take
    the kernel's records meanwhile. A job that is given an old cgroup gets none of them."""
    tree = cgroups("memory")
    path = limit_memory(tree.make("slurm/uid_0/unnamed/step_batch"))
    daemon = need_exact(start_daemon("--cgroup-root", tree.root))
    daemon.start_job("other")
    run_out_of_memory(path, "exit 7")
    daemon.end_job("other")
    if found:
        path.parent.rename(tree.root / "slurm/uid_0/job_1")
        wait_for(lambda: daemon.job("1"))
    else:
        daemon.start_job("1", cgroup=str(path.parent))
    run = daemon.end_job("1")
    assert (run["outcome"], run["oom_kills"], run["exit_code"]) == ending


def test_slurms_zero_alone_proves_nothing(start_daemon):
    daemon = start_daemon(script={})
    for job, code, restarts, outcome in [("1", "0:0", 0, None), ("2", "3:0", 0, "failed"),
                                         ("3", "0:0", 1, "requeued")]:
        env = {"SLURM_JOB_ID": job, "SLURM_JOB_RESTART_COUNT": "0",
               "CORETALLY_SOCKET": str(daemon.socket)}
        subprocess.run([HOOK, "start"], env=env, check=True)
        env |= {"SLURM_JOB_EXIT_CODE2": code, "SLURM_JOB_RESTART_COUNT": str(restarts)}
        subprocess.run([HOOK, "end"], env=env, check=True)
        wait_for(lambda: (daemon.job(job) or {}).get("state") == "finished")
        assert daemon.job(job)["outcome"] == outcome
    daemon.start_job("4")
    assert daemon.end_job("4", exit_code=0)["outcome"] == "completed"


@pytest.mark.parametrize("script, outcome", [("echo; read -r _", "killed"),
                                             ("kill $PPID; echo; read -r _", "completed")])
def test_a_command_that_is_told_to_stop_is_no_success(daemon, script, outcome):
    """As a program does that writes a checkpoint at the scheduler's time limit."""
    with subprocess.Popen([CLIENT, "run", "--socket", daemon.socket, "--id", "1", "--", "sh", "-c",
                           f"trap 'exit 0' TERM; {script}"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        if outcome == "killed":
            run.terminate()
        assert run.wait() == 0
    assert (daemon.job("1")["outcome"], daemon.job("1")["exit_code"]) == (outcome, 0)


@pytest.mark.parametrize("script, outcome", [("exit 0", ("completed", 0)),
                                             ("exit 3", ("failed", 3))])
def test_a_batch_script_speaks_for_its_steps_on_other_nodes(start_daemon, cgroups, script, outcome):
    trees = {step: cgroups() for step in ("step_0", "step_batch", "step_1")}
    nodes = [Scheduler(need_exact(start_daemon("--cgroup-root", tree.root)), tree)
             for tree in trees.values()]
    tasks = []
    for node, step, end in zip(nodes, trees, ["exit 9", script, "exit 0"]):
        path = node.tree.make(f"slurmstepd.scope/job_1/{step}")
        wait_for(lambda: (node.daemon.job("1") or {}).get("steps"))
        tasks.append(subprocess.Popen(
            ["sh", "-c", f"echo $$ >{path}/cgroup.procs; echo; read -r _; {end}"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        tasks[-1].stdout.readline()
    tasks[2].kill()
    for task in tasks:
        task.communicate()
    assert [node.finish("1")["outcome"] for node in nodes] == ["failed", outcome[0], "killed"]
    site = start_daemon()
    for node in nodes:
        site.client("import", "-", input=node.daemon.client("export").stdout)
    job = site.job("1")
    assert (job["merged_nodes"], job["outcome"], job["exit_code"]) == (3, *outcome)
