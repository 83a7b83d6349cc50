"""A run's peak memory against planted sizes, in each way that a job's tasks can be known."""
import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import CLIENT, wait_for
from machine import LOAD, load, need_exact, write_tree

MIB = 2**20
LOWER_BOUND = "peak memory is a lower bound"
# A memory cgroup of v1, a cgroup without that controller, and no cgroup.
EVERYWHERE = ["memory", "v2", "run"]


def peak_mib(run):
    return (run["peak_memory_bytes"] or 0) / MIB


def assert_peak(run, planted_mib):
    assert planted_mib - 4 <= peak_mib(run) <= planted_mib + 8, run["reason"]


class Node:
    """A daemon, and job 1 on it: in a cgroup of that hierarchy, or under `coretally run`."""

    def __init__(self, start_daemon, cgroups, kind, bpf=True):
        self.tree = None if kind == "run" else cgroups(kind)
        self.daemon = start_daemon(*(["--cgroup-root", self.tree.root] if self.tree else []),
                                   config="" if bpf else "attribution = cpus\n")
        if bpf:
            need_exact(self.daemon)
        self.cgroup = self.tree and self.tree.make("slurm/uid_0/job_1")
        self.processes = []
        if self.tree:
            wait_for(lambda: self.daemon.job("1"))

    def start(self, *steps, step=None):
        cgroup = self.tree.make(f"slurm/uid_0/job_1/{step}") if step else self.cgroup
        self.start_command(LOAD, *([f"join={cgroup}"] if cgroup else []), *steps)

    def start_command(self, *command):
        if not self.tree:
            command = [CLIENT, "run", "--id", "1", "-o", "/dev/null", "--", *command]
        self.processes.append(subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            env={**os.environ, "CORETALLY_SOCKET": str(self.daemon.socket)}))

    def start_script(self, script):
        join = f"echo $$ > {self.cgroup}/cgroup.procs; " if self.tree else ""
        self.start_command("sh", "-ec", join + script)

    def reach_wait(self):
        assert self.processes[-1].stdout.readline() == b"waiting\n"

    def go_on(self):
        self.processes[-1].stdin.write(b"x")
        self.processes[-1].stdin.flush()

    def hold_until_seen(self, mib):
        self.reach_wait()
        wait_for(lambda: peak_mib(self.daemon.job("1")) >= mib - 4, 60)

    def finish(self):
        while self.processes:
            process = self.processes.pop()
            process.communicate(timeout=120)
            assert process.returncode == 0
        if self.tree:
            self.tree.remove("slurm/uid_0/job_1")
        return wait_for(lambda: (run := self.daemon.job("1"))["state"] == "finished" and run)


@pytest.fixture
def node(start_daemon, cgroups):
    made = []

    def make(kind, **options):
        made.append(Node(start_daemon, cgroups, kind, **options))
        return made[-1]

    yield make
    for each in made:
        for process in each.processes:
            process.communicate(timeout=120)


@pytest.mark.parametrize("kind, bpf", [("memory", True), ("memory", False), ("v2", False),
                                       ("run", True), ("run", False)])
def test_forked_processes_count_shared_pages_once(node, kind, bpf):
    job = node(kind, bpf=bpf)
    if kind == "memory":
        (job.cgroup / "memory.limit_in_bytes").write_text(str(400 * MIB))
    job.start("hold=200", "team=8", "hold=2", "read", "meet", "wait", "sleep=200", "part")
    job.hold_until_seen(216)
    assert_peak(job.finish(), 216)


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_file_cache_does_not_count(node, folder, kind):
    if subprocess.check_output(["stat", "-fc%T", folder]) == b"tmpfs\n":
        pytest.skip("files in this temporary folder are memory")
    job = node(kind)
    job.start_script(f"dd if=/dev/zero of={folder}/big bs=1M count=300 status=none; "
                     f"{LOAD} map={folder}/big sleep=100 free; rm {folder}/big")
    assert 0.5 < peak_mib(job.finish()) < 8


@pytest.mark.parametrize("kind, bpf", [("memory", True), ("v2", False), ("run", True)])
def test_each_kind_of_memory_counts_once(node, kind, bpf):
    job = node(kind, bpf=bpf)
    job.start("posix=30", "sysv=30", "thp=20", "team=3", "read", "meet", "wait", "part")
    job.hold_until_seen(80)
    assert_peak(job.finish(), 80)


@pytest.mark.parametrize("kind", ["memory", "run"])
def test_pages_that_forks_write_to_count_for_each(node, kind):
    job = node(kind)
    job.start("hold=20", "team=4", "write", "meet", "wait", "part")
    job.hold_until_seen(80)
    assert_peak(job.finish(), 80)


@pytest.mark.parametrize("kind", ["memory", "run"])
def test_hugetlb_pages_count_once(node, kind):
    pool = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages")
    if not pool.exists() or int(pool.read_text()) < 16:
        pytest.skip("this machine has set no huge pages aside")
    job = node(kind)
    job.start("hugetlb=32", "team=3", "read", "meet", "wait", "part")
    job.hold_until_seen(32)
    assert_peak(job.finish(), 32)


def test_a_tmpfs_file_counts_in_a_memory_cgroup(node):
    job = node("memory")
    job.start("tmpfs=60", "hold=20", "wait")
    job.hold_until_seen(80)
    assert_peak(job.finish(), 80)


def test_a_tmpfs_file_that_cannot_be_seen_is_owned_up_to(node):
    job = node("run")
    job.start("tmpfs=100", "wait")
    job.reach_wait()
    wait_for(lambda: LOWER_BOUND in job.daemon.job("1")["reason"], 60)
    run = job.finish()
    assert LOWER_BOUND in run["reason"] and run["limits"] is None
    assert "(a lower bound)" in job.daemon.client("job", "1").stdout


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_peaks_one_after_another_give_the_highest(node, kind):
    job = node(kind)
    job.start_script(f"{LOAD} hold=40; {LOAD} hold=70; {LOAD} hold=50 free hold=30")
    run = job.finish()
    assert_peak(run, 70)
    assert kind != "memory" or LOWER_BOUND not in run["reason"]


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_a_brief_late_peak_of_many_processes_gives_their_sum(node, kind):
    job = node(kind)
    job.start("hold=10", "sleep=1000", "team=6", "hold=15", "meet", "free", "part", "sleep=100")
    assert_peak(job.finish(), 100)


def test_a_brief_peak_adds_to_what_other_steps_hold(node):
    job = node("v2")
    job.start("hold=50", "wait", step="step_0")
    job.reach_wait()
    job.start("wait", "hold=40", "free", step="step_1")
    job.reach_wait()
    job.daemon.wait_ticks(2)
    assert_peak(job.finish(), 90)


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_without_bpf_a_peak_is_right_or_called_a_lower_bound(node, kind):
    job = node(kind, bpf=False)
    job.start("sleep=500", "thp=60", "free", "sleep=300")
    run = job.finish()
    assert peak_mib(run) < 68 and (peak_mib(run) > 56 or LOWER_BOUND in run["reason"])


@pytest.mark.parametrize("kind, bpf", [("memory", True), ("v2", True), ("v2", False)])
def test_a_large_launcher_does_not_count(node, kind, bpf):
    job = node(kind, bpf=bpf)
    # The fork stays in the job for a while, with its launcher's pages, before it runs the program.
    launcher = f"""
import os, time
large = b"x" * {150 * MIB}
if os.fork() == 0:
    with open("{job.cgroup}/cgroup.procs", "w") as procs:
        procs.write("0")
    time.sleep(0.3)
    os.execv("{LOAD}", ["load", "hold=20", "wait"])
os.wait()"""
    job.start_command("/usr/bin/python3", "-c", launcher)
    job.hold_until_seen(20)
    assert_peak(job.finish(), 20)


@pytest.mark.parametrize("kind", ["memory", "v2"])
def test_a_process_that_moves_in_brings_nothing_that_counts(node, kind):
    job = node(kind)
    job.start_command(LOAD, "hold=100", "sleep=800", f"join={job.cgroup}", "hold=20", "sleep=500")
    assert_peak(job.finish(), 20)


def test_the_files_of_cgroup_v2_are_understood(daemon, folder):
    def plant(anon, shmem, cache, peak):
        lines = {"anon": anon, "file": shmem + cache, "anon_thp": 2, "shmem": shmem, "shmem_thp": 2,
                 "inactive_anon": shmem, "active_anon": anon, "inactive_file": cache,
                 "active_file": 0, "unevictable": 0}
        write_tree(folder / "cgroup", {
            "memory.stat": "\n".join(f"{name} {mib * MIB}" for name, mib in lines.items()),
            "memory.current": (anon + shmem + cache) * MIB, "memory.peak": peak * MIB})

    plant(0, 0, 0, 0)
    daemon.start_job("1", cgroup=str(folder / "cgroup"))
    plant(100, 20, 300, 420)
    assert peak_mib(daemon.end_job("1")) == 120


@pytest.mark.parametrize("bpf", [True, False])
@pytest.mark.parametrize("kind", ["memory", "v2", "pid"])
def test_what_it_had_before_a_hook_made_it_a_job_does_not_count(start_daemon, cgroups, kind, bpf):
    cgroup = None if kind == "pid" else cgroups(kind).make("old")
    daemon = start_daemon(config="" if bpf else "attribution = cpus\n")
    if bpf:
        need_exact(daemon)
    daemon.start_job("other", cpus="0")
    with load(*([f"join={cgroup}"] if cgroup else []), "hold=120", "free", "hold=50", "wait",
              "hold=25", "wait", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        daemon.start_job("1", **{"cgroup": str(cgroup)} if cgroup else {"pid": process.pid})
        process.stdin.write(b"x")
        process.stdin.flush()
        wait_for(lambda: peak_mib(daemon.job("1")) > 21, 60)
        assert_peak(daemon.end_job("1"), 25)


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_the_peak_and_what_is_held_outlast_a_restart(node, kind):
    job = node(kind)
    job.start("hold=50", "free", "hold=30", "wait", "hold=40", "wait")
    job.reach_wait()
    job.daemon.restart()
    assert_peak(job.daemon.job("1"), 50)
    job.go_on()
    job.hold_until_seen(70)
    assert_peak(job.finish(), 70)


def test_a_short_run_has_its_own_peak(daemon):
    done = need_exact(daemon).client("run", "--json", "-o", "-", LOAD, "thp=40")
    assert_peak(json.loads(done.stdout), 40)


def test_a_job_with_no_task_has_no_peak(node):
    assert node("v2").finish()["peak_memory_bytes"] is None
