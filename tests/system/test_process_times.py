"""CPU time without BPF, where no cgroup keeps it and it is read from a job's processes."""
import subprocess

import pytest
from pytest import approx

from harness import needs_root
from machine import LOAD

pytestmark = needs_root
UNWAITED = "brief ones that it did not wait for"


@pytest.fixture
def daemon(start_daemon):
    return start_daemon("--attribution", "cpus", "--interval", "1h")


def sample(daemon):
    """A second start of an open job takes a sample, and changes nothing."""
    return daemon.start_job("j")


def gap_s(run):
    return run["runtime_s"] - run["measured_s"]


def start(*command):
    """Runs it up to its first `wait`."""
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    assert process.stdout.readline() == b"waiting\n"
    return process


def go_on(process):
    process.stdin.write(b"x")
    assert process.stdout.readline() == b"waiting\n"


def test_a_task_that_ends_unwaited_for_leaves_a_gap(cgroups, daemon):
    path = cgroups("freezer").make("job")
    daemon.start_job("j", cgroup=str(path))
    with start(LOAD, f"join={path}", "wait", "spin=100", "wait", "spin=60") as brief, \
            start(LOAD, f"join={path}", "wait", "spin=45", "wait") as long:
        before = sample(daemon)
        go_on(brief)
        whole = sample(daemon)
        assert 0.1 <= whole["cpu_s"] - (before["cpu_s"] or 0) < 0.115
        assert gap_s(whole) == approx(gap_s(before), abs=1e-6) and UNWAITED in whole["limits"]
        brief.communicate()
        short = sample(daemon)
        assert short["cpu_s"] + gap_s(short) >= whole["cpu_s"] + gap_s(whole) + 0.06
        go_on(long)
        assert 0.045 <= sample(daemon)["cpu_s"] - short["cpu_s"] < 0.06


def test_a_task_that_is_moved_in_brings_no_time_along(cgroups, daemon):
    path = cgroups("freezer").make("job")
    with start(LOAD, f"join={path}", "wait"), \
            start(LOAD, "spin=200", "wait", "spin=50", "wait") as entrant:
        daemon.start_job("j", cgroup=str(path))
        (path / "cgroup.procs").write_text(str(entrant.pid))
        sample(daemon)
        go_on(entrant)
        assert 0.05 <= sample(daemon)["cpu_s"] < 0.07


def test_a_cpuacct_cgroup_needs_no_word_about_processes(cgroups, daemon):
    paths = [cgroups(kind).make("job") for kind in ("freezer", "cpuacct")]
    with start(LOAD, *(f"join={path}" for path in paths), "wait"):
        for path in paths:
            daemon.start_job("j", cgroup=str(path))
        assert daemon.end_job("j")["limits"] is None


def test_children_count_once_whether_or_not_they_were_seen(daemon):
    with start(LOAD, "wait", "team=3", "spin=50", "meet", "wait", "part", "wait", "team=2",
               "spin=50", "part", "wait") as process:
        daemon.start_job("j", pid=process.pid)
        # The members of a team take no part in a wait, and stay until all have come to `part`.
        for least_s in 0.15, 0.15, 0.23:
            go_on(process)
            run = sample(daemon)
            assert least_s <= run["cpu_s"] < least_s + 0.07
    assert run["measured_s"] == approx(run["runtime_s"]) and run["limits"] is None


def test_an_orphan_stays_in_its_job(daemon):
    script = f"exec 3<&0; {LOAD} wait spin=50 wait <&3 & wait"
    with start("sh", "-c", script) as shell:
        daemon.start_job("j", pid=shell.pid)
        shell.kill()
        shell.wait()
        sample(daemon)
        go_on(shell)
        assert 0.05 <= sample(daemon)["cpu_s"] < 0.07


def test_a_job_that_waits_for_no_child_says_so(daemon):
    with start("env", "--ignore-signal=CHLD", LOAD, "wait", "team=2", "spin=50", "meet", "wait",
               "part", "wait") as process:
        daemon.start_job("j", pid=process.pid)
        for _ in range(2):
            go_on(process)
            sample(daemon)
        run = daemon.end_job("j")
    assert UNWAITED in run["limits"] and run["cpu_s"] >= 0.1 and gap_s(run) > 1e-5


def test_an_inner_run_is_within_its_job_though_it_uses_no_time(cgroups, daemon):
    path = cgroups().make("job")
    daemon.start_job("outer", cgroup=str(path))
    with start(LOAD, f"join={path}", "uid=4001", "exec=/proc/self/exe", "wait") as process:
        daemon.start_job("inner", caller=4001, pid=process.pid)
        assert daemon.end_job("inner", caller=4001)["within"] == "outer"


def test_an_inner_run_names_its_job_once_that_is_known_to_be_its_owners(cgroups, daemon):
    path = cgroups().make("job")
    daemon.start_job("outer", cgroup=str(path), uid=0)
    with start(LOAD, f"join={path}", "uid=4001", "exec=/proc/self/exe", "wait") as process:
        daemon.start_job("inner", caller=4001, pid=process.pid)
        daemon.start_job("outer")
        assert daemon.job("inner")["within"] == "(another user's job)"
        daemon.start_job("outer", uid=4001)
        assert daemon.end_job("inner", caller=4001)["within"] == "outer"
