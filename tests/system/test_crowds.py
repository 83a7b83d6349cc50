"""More jobs, cgroups, threads and depth than the BPF program's tables hold, on the real kernel."""
import contextlib
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from pytest import approx

from harness import BUILD, needs_root, wait_for
from machine import LOAD, cpu_stat_s, load, need_exact

pytestmark = needs_root
CROWD = BUILD / "tests/support/crowd"
TWO_CPUS = set(sorted(os.sched_getaffinity(0))[:2])
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


def flags(run):
    return [clause for clause in f"{run['reason']}; {run['limits']}".split("; ")
            if "too many" in clause]


@pytest.mark.parametrize("count", [200, 1000])
def test_many_waking_jobs_on_two_cpus_get_all_their_time(cgroups, start_daemon, count):
    tree = cgroups()
    tree.make("slurmstepd.scope")
    daemon = need_exact(start_daemon("--cgroup-root", tree.root, "--interval", "1s"))
    paths = [tree.make(f"slurmstepd.scope/job_{job}") for job in range(count)]
    wait_for(lambda: daemon.get("/v1/status")["jobs_running"] == count, 120)
    with subprocess.Popen([CROWD, "wakers", str(count), tree.root / "slurmstepd.scope/job_"],
                          preexec_fn=lambda: os.sched_setaffinity(0, TWO_CPUS), **PIPES) as crowd:
        crowd.stdout.readline()
    assert crowd.returncode == 0
    truths_s = {str(job): cpu_stat_s(path) for job, path in enumerate(paths)}
    tree.remove("slurmstepd.scope")
    query = "SELECT job_id, cpu_s, attribution FROM runs WHERE state = 'finished'"
    wait_for(lambda: len(daemon.sql(query)) == count, 120)
    rows = daemon.sql(query)
    print("stored", sum(row[1] for row in rows), "cpu.stat", sum(truths_s.values()))
    assert sum(row[1] for row in rows) == approx(sum(truths_s.values()), rel=0.01)
    assert {row[2] for row in rows} == {"exact"}
    assert daemon.get("/v1/status")["losses"]["owner_overflows"] == 0


@pytest.mark.parametrize("job_depth, attribution", [(1, "exact"), (70, "apportioned")])
def test_work_seventy_cgroups_deep_counts(cgroups, daemon, job_depth, attribution):
    tree = cgroups()
    deepest, job = tree.make("/".join("d" * 70)), tree.make("/".join("d" * job_depth))
    need_exact(daemon).start_job("j", cgroup=str(job))
    daemon.wait_ticks(2)
    assert load(f"join={deepest}", "spin=300").wait() == 0
    run = daemon.end_job("j")
    assert run["cpu_s"] == approx(cpu_stat_s(job), rel=0.02) and run["attribution"] == attribution


def test_runs_nest_to_any_depth(daemon):
    need_exact(daemon)
    with load("wait", "spin=200", **PIPES) as process:
        process.stdout.readline()
        for job in range(9):
            daemon.start_job(str(job), pid=process.pid)
    runs = [daemon.end_job(str(job)) for job in reversed(range(9))]
    assert all(0.2 <= run["cpu_s"] < 0.5 for run in runs)
    assert [run["within"] for run in runs] == ["0"] * 8 + [None]


@contextlib.contextmanager
def users_run(daemon, folder, uid, *command):
    """A shell of that user that starts `command` once it is a job, and then waits for stdin."""
    program = shutil.copy(command[0], folder)
    with subprocess.Popen(["sh", "-c", 'read go; "$@"; :', "sh", program, *command[1:]], user=uid,
                          **PIPES) as shell:
        daemon.start_job(str(uid), caller=uid, pid=shell.pid)
        shell.stdin.write(b"\n")
        shell.stdin.flush()
        assert shell.stdout.readline()
        yield


def test_one_users_sleeping_threads_change_no_other_run(daemon, folder):
    with users_run(need_exact(daemon), folder, 4001, CROWD, "threads", "17000"):
        with users_run(daemon, folder, 4002, LOAD, "spin=200", "wait"):
            run = daemon.end_job("4002", caller=4002)
    assert 0.2 <= run["cpu_s"] < 0.5 and run["app"] == "load" and not flags(run)


def test_clients_that_list_a_crowd_at_once_each_see_all_of_it(daemon, folder):
    def tids(_):
        return [thread["tid"] for thread in daemon.get("/v1/jobs/4001/threads?uid=4001")["threads"]]

    with users_run(need_exact(daemon), folder, 4001, CROWD, "threads", "1500"):
        wait_for(lambda: len(tids(0)) > 1500)
        with ThreadPoolExecutor() as pool:
            daemon.wait_ticks()
            lists = list(pool.map(tids, range(4)))
        running = daemon.get("/v1/jobs/4001?uid=4001")
        run = daemon.end_job("4001", caller=4001)
    assert lists == [tids(0)] * 4 and len(set(lists[0])) == len(lists[0])
    assert running["app"] == run["app"] == "crowd" and running["ranks"] == run["ranks"] == 1
    assert running["affinity_stability"] > 0


def test_a_list_in_many_turns_has_each_job_once_while_they_end(daemon):
    jobs = [str(job) for job in range(100)]
    for job in jobs:
        daemon.start_job(job, cpus="0")
    with ThreadPoolExecutor() as pool:
        ending = pool.submit(lambda: [daemon.end_job(job) for job in jobs[:30]])
        for last in iter(ending.done, None):
            listed = daemon.get("/v1/jobs?limit=200&fields=id,state")["jobs"]
            assert sorted(run["id"] for run in listed) == sorted(jobs)
            if last:
                break
    assert [run["state"] for run in listed] == ["running"] * 70 + ["finished"] * 30


def test_one_users_cgroups_shorten_only_their_own_run(cgroups, daemon):
    tree = cgroups()
    for number in range(9000):
        (tree.root / "many" / str(number)).mkdir(parents=True)
    need_exact(daemon).start_job("many", cgroup=str(tree.root / "many"), uid=4001)
    daemon.start_job("other", cgroup=str(tree.make("other")), uid=4002)
    # A daemon that runs empties the tables long before they fill.
    daemon.process.send_signal(signal.SIGSTOP)
    subprocess.run([CROWD, "hops", "9000", f"{tree.root}/many/", "4001"], check=True)
    assert load(f"join={tree.root / 'other'}", "spin=200").wait() == 0
    daemon.process.send_signal(signal.SIGCONT)
    other, many = daemon.end_job("other"), daemon.end_job("many")
    assert other["cpu_s"] == approx(cpu_stat_s(tree.root / "other"), rel=0.02)
    assert other["app"] == "load" and not flags(other)
    assert "CPU time and counts may be short" in "".join(flags(many))

    daemon.start_job("again", cgroup=str(tree.root / "many"), uid=4001)
    before_s = cpu_stat_s(tree.root / "many")
    assert load(f"join={tree.root / 'many/8999'}", "spin=200").wait() == 0
    again = daemon.end_job("again")
    assert again["cpu_s"] == approx(cpu_stat_s(tree.root / "many") - before_s, rel=0.02)
    assert not flags(again)
