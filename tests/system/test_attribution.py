"""Real programs on the real kernel: who is charged with what."""
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from pytest import approx

from harness import needs_root, wait_for
from machine import LOAD, cpu_stat_s, load, need_exact

pytestmark = needs_root
CPU, *_, LAST_CPU = sorted(os.sched_getaffinity(0)) * 2


def finished(daemon, job):
    return wait_for(lambda: (run := daemon.job(job)) and run["state"] == "finished" and run)


@pytest.mark.quiet
@pytest.mark.parametrize("kind", ["v2", "freezer", "cpuset"])
def test_two_jobs_and_an_outsider_share_one_cpu(cgroups, start_daemon, kind):
    """Among other programs, a kernel that leaves switches unreported misplaces over 1% at times."""
    tree = cgroups(kind)
    daemon = need_exact(start_daemon("--cgroup-root", tree.root))
    faults = {"1": 60000, "2": 25000}
    paths = {job: tree.make(f"slurm/uid_1000/job_{job}/step_0") for job in faults}
    loads = [load(f"cpu={CPU}", f"join={paths[job]}", f"faults={count}", "spin=200")
             for job, count in faults.items()]
    loads.append(load(f"cpu={CPU}", "faults=90000", "spin=200"))
    usages = [os.wait4(process.pid, 0)[2] for process in loads]
    for (job, count), usage in zip(faults.items(), usages):
        truth_s = cpu_stat_s(paths[job]) if kind == "v2" else usage.ru_utime + usage.ru_stime
        tree.remove(f"slurm/uid_1000/job_{job}")
        run = finished(daemon, job)
        assert run["attribution"] == "exact" and run["app"] == "load" and run["uid"] == 1000
        assert run["counters"]["page-faults"] == approx(count, rel=0.01)
        assert run["cpu_s"] == approx(truth_s, rel=0.02, abs=0 if kind == "v2" else 0.02)
        assert run["coverage"]["page-faults"] == 1
        assert run["steps"][0]["counters"]["page-faults"] == approx(count, rel=0.01)


def test_doctor_explains_owner_disagreements(cgroups, start_daemon):
    tree = cgroups()
    daemon = need_exact(start_daemon("--cgroup-root", tree.root))
    path = tree.make("slurmstepd.scope/job_1")

    def disagrees():
        assert load(f"join={path}", "spin=20").wait() == 0
        return daemon.get("/v1/status")["losses"]["owner_disagreements"]

    wait_for(disagrees)
    checks = json.loads(daemon.client("doctor", "--json").stdout)["checks"]
    [check] = [each for each in checks if "owner disagreements" in (each["detail"] or "")]
    assert check["state"] == "ok" and "need no action" in check["detail"]


def test_without_bpf_a_shared_cpu_goes_by_cpu_time(cgroups, start_daemon):
    tree = cgroups()
    daemon = start_daemon("--cgroup-root", tree.root, "--attribution", "cpus")
    paths = {job: tree.make(f"slurmstepd.scope/job_{job}") for job in "12"}
    loads = [load(f"cpu={CPU}", f"join={path}", f"spin={300 * int(job)}")
             for job, path in paths.items()]
    assert [process.wait() for process in loads] == [0, 0]
    daemon.wait_ticks(2)
    for job, path in paths.items():
        truth_s = cpu_stat_s(path)
        path.rmdir()
        run = finished(daemon, job)
        assert run["attribution"] == "apportioned" and "BPF" in run["reason"]
        assert run["cpu_s"] == approx(truth_s, rel=0.02) and run["app"] == "load"


def test_a_running_task_that_is_moved_in_counts_from_then(cgroups, start_daemon):
    path = cgroups().make("job")
    daemon = need_exact(start_daemon("--interval", "10s"))
    daemon.start_job("j", cgroup=str(path))
    with load("spin=900") as process:
        time.sleep(0.2)
        (path / "cgroup.procs").write_text(str(process.pid))
    assert daemon.end_job("j")["cpu_s"] == approx(cpu_stat_s(path), abs=0.04)


def test_a_50_ms_command_is_whole_and_named(daemon):
    need_exact(daemon).client("run", "--id", "j", "--", LOAD, "faults=5000", "spin=50")
    run = daemon.job("j")
    assert run["app"] == "load" and (run["ranks"], run["threads"]) == (1, 1)
    assert 5000 <= run["counters"]["page-faults"] < 6000 and 0.05 <= run["cpu_s"] < 0.3
    assert run["peak_memory_bytes"] > 2**20
    assert daemon.sql("SELECT job_id, app FROM runs") == [("j", "load")]


@pytest.mark.parametrize("method", ["exact", "cpus"])
def test_a_command_is_its_whole_tree_and_nothing_else(start_daemon, method):
    daemon = start_daemon("--attribution", method)
    with load("spin=600"):
        daemon.client("run", "--id", "j", "--", "sh", "-c",
                      f"{LOAD} spin=150 sleep=900 & {LOAD} spin=150 sleep=900; wait")
    run = daemon.job("j")
    assert 0.27 <= run["cpu_s"] < 0.42 and run["app"] == "load"


def test_a_job_inside_a_job_takes_nothing_from_it(cgroups, daemon):
    path = cgroups().make("job")
    need_exact(daemon).start_job("outer", cgroup=str(path), uid=4001)
    with load(f"join={path}", "wait", "faults=20000", stdin=subprocess.PIPE, stdout=subprocess.PIPE,
              preexec_fn=lambda: None) as process:
        process.stdout.readline()
        daemon.start_job("inner", pid=process.pid)
    inner, outer = daemon.end_job("inner"), daemon.end_job("outer")
    assert inner["within"] == "outer" and outer["within"] is None
    assert inner["counters"]["page-faults"] == approx(20000, rel=0.01)
    assert outer["counters"]["page-faults"] == approx(20000, rel=0.01)
    for job in "inner", "outer":
        wait_for(lambda: approx(20000, rel=0.01) == sum(
            point["counters"]["page-faults"] or 0
            for point in daemon.get(f"/v1/jobs/{job}/series")["points"]))


def test_a_job_that_forks_without_end_stays_bounded(daemon):
    need_exact(daemon).client("run", "--id", "j", "--", LOAD, "forks=6000", "spin=100")
    threads = daemon.get("/v1/jobs/j/threads")["threads"]
    assert 100 < len(threads) <= 2049
    assert max(thread["cpu_s"] for thread in threads if thread["pid"]) > 0.1
    assert sum(thread["cpu_s"] for thread in threads) == approx(daemon.job("j")["cpu_s"], rel=0.15)


class PerfStat:
    """perf stat on one CPU, which counts only inside a `with` block."""

    def __init__(self, cpu, path):
        self.path = path
        self.control, self.answers = os.pipe(), os.pipe()
        theirs = self.control[0], self.answers[1]
        self.process = subprocess.Popen(
            ["perf", "stat", "-x,", "-o", path, "-C", str(cpu), "-D", "-1", "--control",
             "fd:%d,%d" % theirs, "-e", "page-faults,context-switches,cpu-clock"], pass_fds=theirs)
        for fd in theirs:
            os.close(fd)
        self.tell(b"ping\n")

    def tell(self, command):
        os.write(self.control[1], command)
        assert os.read(self.answers[0], 16).startswith(b"ack")

    def __enter__(self):
        self.tell(b"enable\n")

    def __exit__(self, *_):
        self.tell(b"disable\n")

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def counts(self):
        rows = [line.split(",") for line in self.path.read_text().splitlines()]
        return {row[2]: float(row[0]) for row in rows if row[0][:1].isdigit()}


@pytest.mark.quiet
@pytest.mark.skipif(CPU == LAST_CPU, reason="needs two CPUs")
def test_two_real_programs_agree_with_perf_stat(start_daemon, folder, request):
    for program in ("hpcc", "stress-ng", "perf"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    daemon = start_daemon("--interval", "1s")
    with open("/usr/share/doc/hpcc/examples/_hpccinf.txt") as example:
        lines = example.read().splitlines()
    lines[5], lines[10], lines[11] = "1500 Ns", "1 Ps", "1 Qs"
    (folder / "hpccinf.txt").write_text("\n".join(lines) + "\n")
    environment = {**os.environ, "OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_btl": "self"}
    programs = {"hpcc": (CPU, ["timeout", "4", "hpcc"]),
                "stress-ng": (LAST_CPU, ["stress-ng", "-q", "--vm", "1", "--switch", "1",
                                         "--vm-madvise", "nohugepage", "-t", "4"])}
    # No perf starts at the job's own instant, and whatever runs in between is counted by one side
    # alone. So one perf counts around the job and one inside it, and the job must lie between.
    around, inside = ({job: PerfStat(cpu, folder / f"{job}.{side}") for job, (cpu, _) in
                       programs.items()} for side in ("around", "inside"))
    perfs = [*around.values(), *inside.values()]
    for perf in perfs:
        request.addfinalizer(perf.stop)
    with contextlib.ExitStack() as stack:
        for job, (cpu, _) in programs.items():
            stack.enter_context(around[job])
            daemon.start_job(job, cpus=str(cpu))
            stack.callback(daemon.end_job, job)
            stack.enter_context(inside[job])
        processes = {job: subprocess.Popen(["taskset", "-c", str(cpu), *command], cwd=folder,
                                           env=environment)
                     for job, (cpu, command) in programs.items()}
        usages = {job: os.wait4(process.pid, 0)[2] for job, process in processes.items()}
    for perf in perfs:
        perf.stop()

    for job, usage in usages.items():
        run, least, most = daemon.job(job), inside[job].counts(), around[job].counts()
        used_s = usage.ru_utime + usage.ru_stime
        print(job, used_s, run["cpu_s"], least, run["counters"], most)
        assert run["app"] == job and daemon.get(f"/v1/apps/{job}")["runs"] == 1
        for event in ("page-faults", "context-switches"):
            assert 0 < least[event] <= run["counters"][event] <= most[event]
        # A whole CPU's clock counts idle time too, so the program's own time is the lower bound.
        assert 0.98 * used_s - 0.02 <= run["cpu_s"] <= 1.02 * most["cpu-clock"] / 1000
    shown = subprocess.check_output(["sqlite3", daemon.database, "SELECT job_id FROM runs"])
    assert sorted(shown.split()) == [b"hpcc", b"stress-ng"]


def test_without_bpf_a_short_job_is_whole_or_null(cgroups, start_daemon):
    tree = cgroups()
    daemon = start_daemon("--cgroup-root", tree.root, "--attribution", "cpus", "--interval", "1h")
    for job in ("patient", "hasty"):
        path = tree.make(f"slurmstepd.scope/job_{job}")
        wait_for(lambda: daemon.job(job))
        assert load(f"join={path}", "spin=50").wait() == 0
        if job == "patient":
            wait_for(lambda: (daemon.job(job)["cpu_s"] or 0) >= 0.05)
        path.rmdir()
        run = finished(daemon, job)
        assert (run["cpu_s"] or 0) >= 0.05 or run["coverage"]["page-faults"] < 1
    assert daemon.job("patient")["coverage"]["page-faults"] > 0.9


def test_an_empty_cgroup_that_was_left_behind_is_no_job(cgroups, start_daemon):
    tree = cgroups()
    path = tree.make("slurmstepd.scope/job_1")
    daemon = need_exact(start_daemon("--cgroup-root", tree.root))
    assert daemon.job("1") is None
    with load(f"join={path}", "wait", "faults=9000", stdin=subprocess.PIPE,
              stdout=subprocess.DEVNULL):
        wait_for(lambda: daemon.job("1"))
    assert daemon.end_job("1")["counters"]["page-faults"] == approx(9000, rel=0.02)


def test_a_job_that_is_noticed_late_is_whole(cgroups, start_daemon):
    tree = cgroups()
    tree.make("slurmstepd.scope")
    daemon = need_exact(start_daemon("--cgroup-root", tree.root))
    daemon.process.send_signal(signal.SIGSTOP)
    path = tree.make("slurmstepd.scope/job_1")
    tree.make("slurmstepd.scope/job_2").rmdir()
    assert load(f"cpu={CPU}", f"join={path}", "spin=200").wait() == 0
    assert load(f"join={tree.make('slurmstepd.scope/job_3')}", "faults=9000").wait() == 0
    daemon.process.send_signal(signal.SIGCONT)
    run = daemon.end_job("1")
    assert run["app"] == "load" and 0.2 <= run["cpu_s"] <= run["runtime_s"] * 1.05
    assert daemon.end_job("3")["counters"]["page-faults"] == approx(9000, rel=0.01)
    missed = daemon.job("2")
    assert (missed["state"], missed["cpu_s"], missed["runtime_s"]) == ("lost", None, None)


def test_a_command_may_exec_from_any_thread(daemon):
    script = ("import os, threading; threading.Thread("
              f"target=lambda: os.execv('{LOAD}', ['load', 'sleep=20', 'spin=300'])).start()")
    need_exact(daemon).client("run", "--id", "j", "--", sys.executable, "-c", script)
    assert daemon.job("j")["cpu_s"] >= 0.3


def test_a_helper_of_another_user_does_not_own_roots_job(cgroups, daemon):
    path = cgroups().make("job")
    need_exact(daemon).start_job("j", cgroup=str(path))
    subprocess.run(["sh", "-c", f"echo 0 > {path}/cgroup.procs; setpriv --reuid 4001 true"],
                   check=True)
    assert load(f"join={path}", "spin=300").wait() == 0
    assert daemon.end_job("j")["uid"] == 0


@pytest.mark.parametrize("attribution", ["exact", "cpus"])
def test_runs_beside_a_job_are_not_left_within_it_when_its_cgroup_comes(cgroups, start_daemon,
                                                                        attribution):
    daemon = start_daemon("--attribution", attribution)
    daemon.start_job("late", uid=4001)
    with load("uid=4001", "exec=/proc/self/exe", *["wait", "spin=20"] * 2, "wait",
              stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdout.readline()
        for job in "ended", "open":
            daemon.start_job(job, caller=4001, pid=process.pid)
            process.stdin.write(b"x")
            process.stdout.readline()
            wait_for(lambda: daemon.job(job)["within"] == "late")
            if job == "ended":
                daemon.end_job(job, caller=4001)
        daemon.start_job("late", cgroup=str(cgroups().make("job")))
        wait_for(lambda: daemon.sql("SELECT count(*), count(within) FROM runs") == [(3, 0)], 5)
        assert [daemon.job(job)["within"] for job in ("ended", "open")] == [None, None]
