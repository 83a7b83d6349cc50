"""While nothing changes, each CPU takes its own ticks and the daemon sleeps. The figures are as if
it had not. Any cgroup that comes or goes on the machine wakes it, so these tests run alone."""
import contextlib
import ctypes
import fcntl
import os
import re
import signal
import struct
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest
from pytest import approx

from harness import wait_for
from job_events import spool
from machine import cpu_stat_s, load, need_exact, write_tree

pytestmark = pytest.mark.quiet
CPU = max(os.sched_getaffinity(0))


def status(daemon):
    return daemon.get("/v1/status")


def delegate(daemon):
    """Waits until the CPUs have taken another tick."""
    before = status(need_exact(daemon))["samples_by_cpus"]
    wait_for(lambda: status(daemon)["samples_by_cpus"] > before)


def wakeups(daemon):
    text = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", text, re.M)[1])


def points(daemon, job):
    return daemon.get(f"/v1/jobs/{job}/series?step=100ms")["points"]


def seconds(text):
    return datetime.fromisoformat(text[:-1] + "+00:00").timestamp()


@contextlib.contextmanager
def stopped(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    yield
    daemon.process.send_signal(signal.SIGCONT)


@pytest.fixture
def tree(cgroups):
    return cgroups()


def test_a_sleeping_daemon_misses_no_tick_and_no_work(start_daemon, tree):
    daemon = start_daemon("--cgroup-root", tree.root)
    cgroup = tree.make("slurmstepd.scope/job_1")
    with load(f"cpu={CPU}", f"join={cgroup}", "wait", "spin=1000", "sleep=1000", "faults=30000",
              "sleep=500", stdin=subprocess.PIPE):
        delegate(daemon)
        before, began = status(daemon), time.time()
    ended = time.time()
    after = status(daemon)
    ticks = after["samples"] - before["samples"]
    assert ticks + after["losses"]["missed_ticks"] - before["losses"]["missed_ticks"] == approx(
        (ended - began) * 10, abs=2)
    assert after["samples_by_cpus"] - before["samples_by_cpus"] >= 20

    run = daemon.job("1")
    assert run["cpu_s"] == approx(cpu_stat_s(cgroup), rel=0.01)
    series = points(daemon, "1")
    assert sum(point["cpu_s"] for point in series) == approx(run["cpu_s"], rel=0.01)
    assert max(point["cpu_s"] / point["span_s"] for point in series if point["span_s"] > 0.09) < 1.3
    shape = "".join("F" if point["counters"]["page-faults"] > 500 else
                    "B" if point["cpu_s"] > 0.001 else "." for point in series)
    assert re.search(r"B{8,}\.{7,}B?F+B?\.{3}", shape), shape


def test_the_daemon_does_not_wake_for_the_ticks(daemon):
    delegate(daemon)
    first, before = status(daemon)["samples"], wakeups(daemon)
    time.sleep(3)
    woken = wakeups(daemon) - before
    assert woken < (status(daemon)["samples"] - first) / 2


def test_a_repeated_request_gets_each_new_tick(start_daemon):
    daemon = start_daemon("--interval", "250ms")
    delegate(daemon)
    times = set()
    for _ in range(20):
        asked = time.time()
        times.add(seconds(daemon.get("/v1/node")["time"]))
        assert asked - max(times) < 0.4
        time.sleep(0.05)
    assert len(times) >= 4


def test_many_owners_fill_a_cpus_ring_and_nothing_is_lost(start_daemon, tree):
    daemon = start_daemon("--cgroup-root", tree.root)
    jobs = [tree.make(f"slurmstepd.scope/job_{job}") for job in range(10)]
    with contextlib.ExitStack() as stack:
        for cgroup in jobs:
            stack.enter_context(load(f"cpu={CPU}", f"join={cgroup}", "spin=200"))
        delegate(daemon)
    daemon.wait_ticks(2)
    for job, cgroup in enumerate(jobs):
        assert daemon.job(str(job))["cpu_s"] == approx(cpu_stat_s(cgroup), rel=0.01)
    assert status(daemon)["losses"]["owner_overflows"] == 0


def test_ticks_are_not_charged_past_a_change_that_a_stall_hid(start_daemon, tree):
    daemon = start_daemon("--cgroup-root", tree.root)
    first = tree.make("slurmstepd.scope/job_1")
    with load(f"join={first}", "wait", "spin=300", stdin=subprocess.PIPE) as process:
        delegate(daemon)
        with stopped(daemon):
            process.communicate()
            first_s = cpu_stat_s(first)
            first.rmdir()
            ended = time.time()
            second = tree.make("slurmstepd.scope/job_2")
            load(f"join={second}", "spin=500", "sleep=700").wait()
    run = wait_for(lambda: daemon.job("1")["state"] == "finished" and daemon.job("1"))
    assert run["cpu_s"] == approx(first_s, rel=0.01)
    assert seconds(run["end"]) == approx(ended, abs=0.25)
    assert daemon.job("2")["cpu_s"] == approx(cpu_stat_s(second), rel=0.01)


@pytest.mark.parametrize("requests", [0, 6])
def test_ticks_are_not_charged_past_an_end_that_waited_in_the_spool(daemon, requests):
    """With requests under way, the stall may begin once the loop has turned to one of them."""
    daemon.start_job("1", cpus=str(CPU))
    delegate(daemon)
    with contextlib.ExitStack() as stack:
        for job in range(requests):
            stack.enter_context(daemon.connect()).sendall(
                f"GET /v1/jobs/{job} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        stack.enter_context(stopped(daemon))
        time.sleep(0.2)
        spool(daemon, "end", "1", time.time())
        time.sleep(0.5)
        spool(daemon, "start", "2", time.time(), cpus=str(CPU))
    run = wait_for(lambda: daemon.job("1")["state"] == "finished" and daemon.job("1"))
    assert run["measured_s"] <= run["runtime_s"]


def perf_events(daemon):
    return [int(fd.name) for fd in Path(f"/proc/{daemon.process.pid}/fd").iterdir()
            if fd.exists() and os.readlink(fd).endswith("[perf_event]")]


def stop_a_timer(daemon):
    """Gives one a period of an hour, which the events that only count refuse."""
    pidfd_getfd, set_period = 438, 0x40082404
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, process := os.pidfd_open(daemon.process.pid))
        for number in perf_events(daemon):
            fd = ctypes.CDLL(None).syscall(pidfd_getfd, process, number, 0)
            assert fd >= 0
            stack.callback(os.close, fd)
            with contextlib.suppress(OSError):
                return fcntl.ioctl(fd, set_period, struct.pack("Q", 3600 * 10**9))
    pytest.fail("the daemon has no timer")


@pytest.mark.skipif(os.cpu_count() < 2, reason="one CPU watches another")
def test_a_timer_that_stops_is_soon_started_again(daemon):
    delegate(daemon)
    before = status(daemon)["losses"]["missed_ticks"]
    stop_a_timer(daemon)
    time.sleep(0.3)
    delegate(daemon)
    assert status(daemon)["losses"]["missed_ticks"] - before <= 3


def package_leaders():
    leaders = {}
    for file in Path("/sys/devices/system/cpu").glob("cpu*/topology/physical_package_id"):
        leaders.setdefault(file.read_text(), file.parts[-3][3:])
    return list(leaders.values())


def test_the_cpus_read_a_meter_that_is_a_perf_event(start_daemon, sysfs):
    """The kernel's cpu-clock counts nanoseconds, which at this scale is a constant 100 W."""
    write_tree(sysfs / "bus/event_source/devices/power", {
        "type": 1, "cpumask": ",".join(package_leaders()),
        "events/energy-pkg": "event=0x00", "events/energy-pkg.scale": 1e-7})
    watts = 100 * len(package_leaders())
    daemon = start_daemon("--sysfs", sysfs)
    daemon.start_job("1", cpus=Path("/sys/devices/system/cpu/online").read_text().strip())
    delegate(daemon)
    time.sleep(2.2)
    assert status(daemon)["samples_by_cpus"] >= 15
    assert daemon.get("/v1/node")["power_w"]["package"] == approx(watts, rel=0.01)
    run = daemon.end_job("1")
    assert run["energy_j"]["package"] == approx(watts * run["runtime_s"], rel=0.01)


def test_a_meter_in_a_file_is_read_by_the_daemon_at_each_tick(start_daemon, sysfs):
    write_tree(sysfs / "class/powercap/intel-rapl:0", {
        "name": "package-0", "energy_uj": 1000, "max_energy_range_uj": 262143328850})
    daemon = need_exact(start_daemon("--sysfs", sysfs))
    daemon.wait_ticks(5)
    assert status(daemon)["samples_by_cpus"] == 0


def test_a_pause_stops_the_timers_too(daemon):
    delegate(daemon)
    daemon.client("pause")
    daemon.wait_ticks(2)
    assert not perf_events(daemon)
    daemon.client("resume")
    delegate(daemon)
