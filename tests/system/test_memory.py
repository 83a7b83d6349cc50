"""A run's peak memory against planted sizes, in each way that a job's tasks can be known."""
import json
import subprocess
from pathlib import Path

import pytest

from harness import wait_for
from machine import LOAD, load, need_exact, write_tree
from one_job import EVERYWHERE, MIB, peak_mib

LOWER_BOUND = "peak memory is a lower bound"


def assert_peak(run, planted_mib):
    assert planted_mib - 4 <= peak_mib(run) <= planted_mib + 8, run["reason"]


@pytest.mark.parametrize("kind, bpf", [("memory", True), ("memory", False), ("v2", False),
                                       ("run", True), ("run", False)])
def test_forked_processes_count_shared_pages_once(one_job, kind, bpf):
    job = one_job(kind, bpf=bpf)
    if kind == "memory":
        (job.cgroup / "memory.limit_in_bytes").write_text(str(400 * MIB))
    job.start("hold=200", "team=8", "hold=2", "read", "meet", "wait", "sleep=200", "part")
    job.hold_until_seen(216)
    assert_peak(job.finish(), 216)


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_file_cache_does_not_count(one_job, folder, kind):
    if subprocess.check_output(["stat", "-fc%T", folder]) == b"tmpfs\n":
        pytest.skip("files in this temporary folder are memory")
    job = one_job(kind)
    job.start_script(f"dd if=/dev/zero of={folder}/big bs=1M count=300 status=none; "
                     f"{LOAD} map={folder}/big sleep=100 free; rm {folder}/big")
    assert 0.5 < peak_mib(job.finish()) < 8


@pytest.mark.parametrize("kind, bpf", [("memory", True), ("v2", False), ("run", True)])
def test_each_kind_of_memory_counts_once(one_job, kind, bpf):
    job = one_job(kind, bpf=bpf)
    job.start("posix=30", "sysv=30", "thp=20", "team=3", "read", "meet", "wait", "part")
    job.hold_until_seen(80)
    assert_peak(job.finish(), 80)


@pytest.mark.parametrize("kind", ["memory", "run"])
def test_pages_that_forks_write_to_count_for_each(one_job, kind):
    job = one_job(kind)
    job.start("hold=20", "team=4", "write", "meet", "wait", "part")
    job.hold_until_seen(80)
    assert_peak(job.finish(), 80)


@pytest.mark.parametrize("kind", ["memory", "run"])
def test_hugetlb_pages_count_once(one_job, kind):
    pool = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages")
    if not pool.exists() or int(pool.read_text()) < 16:
        pytest.skip("this machine has set no huge pages aside")
    job = one_job(kind)
    job.start("hugetlb=32", "team=3", "read", "meet", "wait", "part")
    job.hold_until_seen(32)
    assert_peak(job.finish(), 32)


def test_a_tmpfs_file_counts_in_a_memory_cgroup(one_job):
    job = one_job("memory")
    job.start("tmpfs=60", "hold=20", "wait")
    job.hold_until_seen(80)
    assert_peak(job.finish(), 80)


def test_a_tmpfs_file_that_cannot_be_seen_is_owned_up_to(one_job):
    job = one_job("run")
    job.start("tmpfs=100", "wait")
    job.reach_wait()
    wait_for(lambda: LOWER_BOUND in job.daemon.job("1")["reason"], 60)
    run = job.finish()
    assert LOWER_BOUND in run["reason"] and run["limits"] is None
    assert "(a lower bound)" in job.daemon.client("job", "1").stdout


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_peaks_one_after_another_give_the_highest(one_job, kind):
    job = one_job(kind)
    job.start_script(f"{LOAD} hold=40; {LOAD} hold=70; {LOAD} hold=50 free hold=30")
    run = job.finish()
    assert_peak(run, 70)
    assert kind != "memory" or LOWER_BOUND not in run["reason"]


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_a_brief_late_peak_of_many_processes_gives_their_sum(one_job, kind):
    job = one_job(kind)
    job.start("hold=10", "sleep=1000", "team=6", "hold=15", "meet", "free", "part", "sleep=100")
    assert_peak(job.finish(), 100)


def test_a_brief_peak_adds_to_what_other_steps_hold(one_job):
    job = one_job("v2")
    job.start("hold=50", "wait", step="step_0")
    job.reach_wait()
    job.start("wait", "hold=40", "free", step="step_1")
    job.reach_wait()
    job.daemon.wait_ticks(2)
    assert_peak(job.finish(), 90)


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_without_bpf_a_peak_is_right_or_called_a_lower_bound(one_job, kind):
    job = one_job(kind, bpf=False)
    job.start("sleep=500", "thp=60", "free", "sleep=300")
    run = job.finish()
    assert peak_mib(run) < 68 and (peak_mib(run) > 56 or LOWER_BOUND in run["reason"])


def test_without_bpf_a_peak_that_no_scan_saw_has_its_reason(one_job):
    """A scan of a cgroup without tasks finds nothing, as if there had been none."""
    run = one_job("v2", bpf=False).finish()
    assert run["peak_memory_bytes"] is None and LOWER_BOUND in run["reason"]


@pytest.mark.parametrize("kind, bpf", [("memory", True), ("v2", True), ("v2", False)])
def test_a_large_launcher_does_not_count(one_job, kind, bpf):
    job = one_job(kind, bpf=bpf)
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
def test_a_process_that_moves_in_brings_nothing_that_counts(one_job, kind):
    job = one_job(kind)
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
def test_the_peak_and_what_is_held_outlast_a_restart(one_job, kind):
    job = one_job(kind)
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


def test_a_job_with_no_task_has_no_peak(one_job):
    assert one_job("v2").finish()["peak_memory_bytes"] is None
