"""A job's storage I/O and its use over time, against planted loads and the kernel's accounts."""
import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from harness import CLIENT, wait_for
from machine import LOAD
from one_job import EVERYWHERE, MIB

# It sleeps for nothing but the disk, so that is all the time that it neither ran nor queued.
SYNCING = """
import os, sys, time
def awake_s():
    return time.thread_time() + int(open("/proc/self/schedstat").read().split()[1]) / 1e9
def wait():
    print("waiting", flush=True)
    sys.stdin.buffer.raw.read(1)
fd = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)
wait()
start, blocked_s = time.monotonic() - awake_s(), 0
while blocked_s < 0.4 and os.lseek(fd, 0, os.SEEK_CUR) < 200e6:
    os.write(fd, bytes(8192))
    os.fsync(fd)
    blocked_s = time.monotonic() - awake_s() - start
print(blocked_s, time.thread_time(), flush=True)
wait()
"""


@pytest.fixture
def disk(folder):
    if subprocess.check_output(["stat", "-fc%T", folder]) == b"tmpfs\n":
        pytest.skip("files in this temporary folder are memory")
    # What runs after the shell has taken its account must be in the page cache already.
    for program in CLIENT, LOAD:
        Path(program).read_bytes()
    return folder


def points(daemon, query=""):
    return daemon.get(f"/v1/jobs/1/series{query}")["points"]


def total(series, member):
    return sum(point[member] or 0 for point in series)


def copy_script(disk):
    """Twenty brief processes write 160 MiB, and twenty read half of that past the cache. The shell
    then keeps its own account, which has theirs."""
    return (f"for i in $(seq 20); do dd if=/dev/zero of={disk}/$i bs=1M count=8 oflag=direct "
            f"status=none; dd if={disk}/$i of=/dev/null bs=1M count=4 iflag=direct status=none; "
            f"done; cat /proc/$PPID/io > {disk}/parent; cat /proc/$$/io > {disk}/io; ")


def account(path, member):
    return int(dict(line.split(": ") for line in path.read_text().splitlines())[member])


def assert_bytes(run, disk, kind):
    """`coretally run` is part of its job, and may have had its own pages to read."""
    for member, planted_mib in ("read_bytes", 80), ("write_bytes", 160):
        assert run[member] >= planted_mib * MIB * 0.99
        shell = account(disk / "io", member)
        launcher = account(disk / "parent", member) if kind == "run" else 0
        assert 0.99 * shell <= run[member] <= 1.01 * shell + launcher


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_bytes_of_brief_processes_agree_with_the_kernel(one_job, disk, kind):
    job = one_job(kind)
    job.start_script(copy_script(disk))
    subprocess.run(["dd", "if=/dev/zero", f"of={disk}/other", "bs=1M", "count=20", "oflag=direct",
                    "status=none"], check=True)
    run = job.finish()
    assert_bytes(run, disk, kind)
    series = points(job.daemon)
    for member in "read_bytes", "write_bytes":
        assert total(series, member) == approx(run[member], rel=0.01)


@pytest.mark.parametrize("kind", ["v2", "run"])
def test_bytes_without_bpf_come_from_the_processes(one_job, disk, kind):
    job = one_job(kind, bpf=False)
    job.start_script(f"{LOAD} sleep=0; {copy_script(disk)} {LOAD} wait")
    job.reach_wait()
    wait_for(lambda: (job.daemon.job("1")["read_bytes"] or 0)
             >= 0.99 * account(disk / "io", "read_bytes"), 60)
    run = job.finish()
    assert_bytes(run, disk, kind)
    assert run["io_wait_s"] is None and "I/O bytes are a lower bound" in run["reason"]


def test_without_bpf_a_commands_last_bytes_count(one_job, disk):
    job = one_job("run", bpf=False)
    job.start_script(copy_script(disk))
    run = job.finish()
    assert_bytes(run, disk, "run")
    assert run["write_bytes"] >= account(disk / "io", "write_bytes")


def test_fsync_counts_as_blocked(one_job, disk):
    job = one_job("run")
    job.start_command(sys.executable, "-Sc", SYNCING, disk / "file")
    job.reach_wait()
    job.daemon.wait_ticks(2)
    before_s = job.daemon.job("1")["io_wait_s"]
    job.go_on()
    blocked_s, cpu_s = map(float, job.processes[-1].stdout.readline().split())
    job.reach_wait()
    job.daemon.wait_ticks(2)
    measured_s = job.daemon.job("1")["io_wait_s"] - before_s
    # The program takes time that a hypervisor stole from it for sleep, and the scheduler
    # counts the last microseconds of each sleep as CPU time.
    assert 0.5 * blocked_s < measured_s < blocked_s + cpu_s
    run = job.finish()
    assert total(points(job.daemon), "io_wait_s") == approx(run["io_wait_s"], rel=0.02)


def test_other_sleep_is_not_blocked(one_job, folder):
    """The parent of a vfork() sleeps in state D, here until its child can open a FIFO."""
    job = one_job("run")
    job.start_command(sys.executable, "-Sc", """
import os, sys, time
os.mkfifo(sys.argv[1])
os.system("/bin/true")
print("waiting", flush=True)
sys.stdin.buffer.raw.read(1)
if not os.fork():
    time.sleep(1.5)
    os._exit(os.open(sys.argv[1], os.O_WRONLY) < 0)
os.posix_spawn("/bin/true", ["true"], {},
               file_actions=[(os.POSIX_SPAWN_OPEN, 0, sys.argv[1], os.O_RDONLY, 0)])
""", folder / "fifo")
    job.reach_wait()
    job.daemon.wait_ticks(2)
    before_s = job.daemon.job("1")["io_wait_s"]
    assert job.finish()["io_wait_s"] - before_s < 0.75


def hold_until_shown(job, mib):
    def shown():
        last = [point["memory_bytes"] or 0 for point in points(job.daemon)[-3:]]
        return last == approx([mib * MIB] * 3, rel=0.05)

    job.reach_wait()
    wait_for(shown, 60)
    job.go_on()


@pytest.mark.parametrize("kind, bpf, step", [
    *((kind, True, "hold") for kind in EVERYWHERE), ("memory", False, "hold"),
    ("run", False, "hold"), ("memory", True, "tmpfs"), ("run", True, "posix")])
def test_memory_over_time_follows_the_load(one_job, kind, bpf, step):
    job = one_job(kind, bpf=bpf)
    job.start(f"{step}=200", "wait", "free", f"{step}=90", "wait")
    hold_until_shown(job, 200)
    hold_until_shown(job, 90)
    run = job.finish()
    highest = max(point["memory_bytes"] or 0 for point in points(job.daemon))
    assert highest == approx(run["peak_memory_bytes"], rel=0.05)


def test_a_brief_peak_is_in_the_series_and_the_present_in_the_metrics(one_job):
    job = one_job("memory")
    job.start("hold=200", "free", "hold=90", "wait")
    job.reach_wait()
    wait_for(lambda: max((point["memory_bytes"] or 0 for point in points(job.daemon)), default=0)
             == approx(200 * MIB, rel=0.05), 60)
    wait_for(lambda: [float(line.split()[-1])
                      for line in job.daemon.request("GET", "/metrics").text.splitlines()
                      if line.startswith("coretally_job_memory_bytes{")]
             == approx([90 * MIB], rel=0.05), 60)
    assert "MEMORY" in job.daemon.client("job", "1", "--series").stdout
    job.finish()


def test_the_time_line_outlasts_a_crash_and_answers_at_a_site(start_daemon):
    node, site = start_daemon(script={}), start_daemon(script={})
    node.start_job("1", cpus="0-1")
    node.wait_ticks(8)
    node.restart().wait_ticks(4)
    node.start_job("1", cpus="0-1", name="stored now")
    node.kill()
    node.start().rescript({"busy": 0})
    node.wait_ticks(8)
    run = node.end_job("1")
    export = wait_for(lambda: node.request("GET", "/v1/export").text)
    assert sum(filter(None, json.loads(export)["timeline"]["gap_s"])) == approx(
        run["runtime_s"] - run["measured_s"], abs=0.02)
    for outcome in "added", "unchanged":
        assert site.request("POST", "/v1/import", export).json[outcome] == 1

    series = points(site)
    assert total(series, "cpu_s") == approx(run["cpu_s"], rel=0.01)
    assert total(series, "span_s") == approx(run["measured_s"], abs=0.02)
    assert series[-1]["cpu_s"] == 0 and series[0]["counters"]["cycles"] is None
    assert all(a["time"] <= b["time"] for a, b in itertools.pairwise(series))
    assert total(points(site, "?step=1s"), "cpu_s") == approx(run["cpu_s"], rel=0.01)
    assert len(points(site, "?step=1h")) <= 2

    site.call("POST", "/v1/prune?before=0s")
    assert points(site) == []
