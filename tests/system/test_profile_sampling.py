"""Real samples arrive in the right run's profile, whoever takes the ticks."""
import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from harness import wait_for
from machine import Powercap, need_exact, source
from profiled import OTHER, USER, as_user, build, names, profile_of, run, run_command, share

ZONES = {"intel-rapl:0": "package-0"}
FUNCTIONS = ("most", "less", "least")
needs_user_registers = pytest.mark.skipif(
    tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 15),
    reason="needs Linux 5.15")


@pytest.fixture
def shares(folder):
    return build(folder / "shares")


@pytest.fixture
def profiler(start_daemon):
    """With the default interval."""
    return need_exact(start_daemon("--interval", "1s"))


def in_cgroup(cgroup, *command):
    return subprocess.check_output(["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs; exec "$@"', "sh",
                                    *command], text=True)


def assert_known_shares(printed, profile):
    taken = [float(seconds) for seconds in printed.split()]
    assert profile["samples"] >= 1000
    print(taken, profile["samples"], [share(profile, "shares", name) for name in FUNCTIONS])
    assert [share(profile, "shares", name) / share(profile, "shares") for name in FUNCTIONS] == \
        approx([seconds / sum(taken) for seconds in taken], abs=0.03)


def perf_events(daemon):
    count = 0
    for fd in Path(f"/proc/{daemon.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += "perf_event" in os.readlink(fd)
    return count


def test_a_run_of_seconds_has_its_known_shares_when_it_is_reported(profiler, shares):
    printed, report, profile = run(profiler, "j", shares, "split=3.9", uid=USER)
    assert_known_shares(printed, profile)
    assert report["profile_samples"] == profile["samples"]
    assert "the profile covers" not in (report["reason"] or "")
    assert "libdw" not in Path(f"/proc/{profiler.process.pid}/maps").read_text()


def test_the_kernel_and_generated_code_get_no_name(profiler, shares):
    _, _, profile = run(profiler, "j", shares, "kernel=0.2", "jit=0.2", uid=USER)
    assert names(profile, "[kernel]") == names(profile, "[anonymous]") == {None}
    assert profile["categories"]["kernel"] > 0.1 and share(profile, "[anonymous]") > 0.1
    assert not re.search(r"ffff[0-9a-f]{12}", str(profile))


@needs_user_registers
def test_yielding_counts_for_mpi_only_where_mpi_yields(profiler, shares):
    """A real-time task gets its CPU straight back, however busy the machine is."""
    if subprocess.run(["chrt", "-f", "1", "true"]).returncode:
        pytest.skip("needs real-time scheduling")
    _, _, profile = run(profiler, "j", "chrt", "-f", "1", shares, "yield=0.2")
    assert profile["categories"]["mpi"] == approx(0.5, abs=0.15)
    assert {each["name"]: each["category"] for each in profile["functions"]
            if each["module"] == "[kernel]"} == {"sched_yield": "mpi", None: "kernel"}


@needs_user_registers
def test_polling_counts_for_mpi_only_in_a_rank(profiler, shares):
    assert run(profiler, "alone", shares, "poll=0.2")[2]["categories"]["mpi"] < 0.3
    command = run_command(profiler, "j", "env", "PMI_SIZE=2", "PMI_RANK=1", shares, "poll=0.3",
                          "wait")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        wait_for(lambda: "poll" in names(profile_of(profiler, "j"), "[kernel]"), 60)
        process.communicate()
    assert profile_of(profiler, "j")["categories"]["mpi"] > 0.7


@pytest.mark.parametrize("ticks_by", ["cpus", "daemon"])
def test_the_ticks_sample_a_job_and_not_its_neighbour(start_daemon, cgroups, sysfs, folder, shares,
                                                      ticks_by):
    if ticks_by == "daemon":
        Powercap(sysfs, ZONES)
    daemon = need_exact(start_daemon("--interval", "10ms", "--sysfs", sysfs))
    tree, neighbour = cgroups(), build(folder / "neighbour")
    for name in "ab":
        daemon.start_job(name, cgroup=str(tree.make(name)))
    wait_for(lambda: in_cgroup(tree.root / "b", neighbour, "split=0.1") and
             names(profile_of(daemon, "b"), "neighbour"), 60)
    wait_for(lambda: in_cgroup(tree.root / "a", shares, "split=0.2") and
             (daemon.job("a")["profile_samples"] or 0) >= 40, 60)
    daemon.end_job("a")
    profile = profile_of(daemon, "a")
    assert "most" in names(profile, "shares") and not names(profile, "neighbour")
    assert ticks_by == "cpus" or daemon.get("/v1/status")["samples_by_cpus"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("ticks_by, work", [("cpus", "split"), ("cpus", "paced"),
                                            ("daemon", "paced")])
def test_a_thousand_ticks_give_the_known_shares(start_daemon, cgroups, sysfs, shares, ticks_by,
                                                work):
    if ticks_by == "daemon":
        Powercap(sysfs, ZONES)
    daemon = need_exact(start_daemon("--interval", "10ms", "--sysfs", sysfs))
    cgroup = cgroups().make("j")
    daemon.start_job("j", cgroup=str(cgroup))
    printed = in_cgroup(cgroup, shares, f"{work}=11.5")
    ended = daemon.end_job("j")
    assert_known_shares(printed, profile_of(daemon, "j"))
    assert ended["profile_samples"] == approx(100 * ended["cpu_s"], rel=0.1)


def test_a_run_within_a_job_is_sampled_fast_and_the_job_is_not(start_daemon, cgroups, shares):
    """No turns that the scheduler gives on a busy machine keep step with this interval."""
    daemon = need_exact(start_daemon("--interval", "23ms"))
    cgroup = cgroups().make("outer")
    daemon.start_job("outer", cgroup=str(cgroup))
    in_cgroup(cgroup, *run_command(daemon, "inner", shares, "split=0.8"))
    outer, inner = daemon.end_job("outer"), daemon.job("inner")
    assert inner["profile_samples"] == approx(inner["cpu_s"] / 0.00306, rel=0.25)
    assert outer["profile_samples"] < 3 * outer["cpu_s"] / 0.023
    for job in ("inner", "outer"):
        assert "most" in names(profile_of(daemon, job), "shares")


def test_each_launchers_ranks_are_told_apart(profiler, shares):
    launchers = {3: "OMPI_COMM_WORLD_SIZE=9 OMPI_COMM_WORLD_RANK=3 SLURM_STEP_NUM_TASKS=1 "
                    "SLURM_PROCID=0",
                 5: "PMI_SIZE=9 PMI_RANK=5", 7: "SLURM_STEP_NUM_TASKS=9 SLURM_PROCID=7",
                 None: "SLURM_PROCID=0"}
    script = "exec 3<&0; " + "".join(f"{variables} {shares} split=0.075 wait <&3 & "
                                     for variables in launchers.values()) + "wait"

    def ranks():
        profile = profiler.request("GET", "/v1/jobs/j/profile").json or {}
        return {row["rank"] for row in profile.get("ranks") or []}

    with subprocess.Popen(run_command(profiler, "j", "sh", "-c", script), stdin=subprocess.PIPE,
                          stdout=subprocess.DEVNULL):
        wait_for(lambda: ranks() >= launchers.keys(), 60)
    assert ranks() == launchers.keys()


def test_a_job_of_cpus_learns_nothing_of_another_users_program(start_daemon, folder, shares):
    daemon = need_exact(start_daemon("--interval", "10ms"))
    cpu, secret = str(max(os.sched_getaffinity(0))), build(folder / "secret", "-DMOST=plans")
    daemon.start_job("j", cpus=cpu, uid=USER)

    def run_all():
        for uid, program in ((OTHER, secret), (0, secret), (USER, shares)):
            subprocess.run([*as_user(uid), "taskset", "-c", cpu, program, "split=0.15"],
                           check=True, stdout=subprocess.DEVNULL)
        return "most" in names(profile_of(daemon, "j"), "shares")

    wait_for(run_all, 60)
    daemon.end_job("j")
    assert not re.search("secret|plans", str(profile_of(daemon, "j", USER)))


def test_a_user_gets_only_so_many_fast_timers(start_daemon, sysfs):
    """With a meter in a file, the CPUs' timers stay the same once the first job is there."""
    daemon = need_exact(start_daemon("--interval", "1s", "--events", "task-clock",
                                     "--sysfs", Powercap(sysfs, ZONES).root))
    with subprocess.Popen([*as_user(USER), "sh", "-c", "echo; read _"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        daemon.start_job("plain", USER, pid=process.pid)
        before = perf_events(daemon)
        for job in range(12):
            daemon.start_job(str(job), USER, pid=process.pid, sample_fast=True)
        refused = daemon.request("POST", "/v1/jobs/x/start",
                                 {"pid": process.pid, "sample_fast": True}, uid=OTHER)
        assert (perf_events(daemon) - before, refused.status) == (2 * 8, 403)
        for job in range(12):
            daemon.end_job(str(job))
        assert perf_events(daemon) == before


@pytest.mark.parametrize("setting, reason", [("profile = off", "profiles are switched off"),
                                             ("attribution = cpus", "profiles need BPF")])
def test_without_a_profile_the_reason_is_given_until_a_reload(start_daemon, profiler, shares,
                                                              setting, reason):
    daemon = start_daemon(config=setting)
    report = daemon.client("run", "--id", "j", "--", shares, "split=0.05").stderr
    assert daemon.job("j")["profile_samples"] is None and reason in report
    assert (source(daemon, "profile")["available"], source(daemon, "profile")["reason"]) == (
        False, reason)
    assert reason in daemon.client("doctor", check=False).stdout

    daemon.config.write_text("")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: source(daemon, "profile")["available"], 60)
    assert "most" in names(run(daemon, "k", shares, "split=0.075")[2], "shares")


def test_a_report_says_that_its_profile_is_of_a_part(start_daemon, shares):
    daemon = need_exact(start_daemon("--interval", "1s", config=""))
    command = run_command(daemon, "j", shares, "split=0.45", "wait", "split=0.45")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        while process.stdout.readline() not in (b"waiting\n", b""):
            pass
        wait_for(lambda: (daemon.job("j")["profile_samples"] or 0) >= 100, 60)
        daemon.config.write_text("profile = off")
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: not source(daemon, "profile")["available"], 60)
        process.communicate()
    assert "the profile covers only part of the CPU time" in daemon.job("j")["reason"]


def test_a_sites_patterns_choose_the_category(start_daemon, folder, shares):
    (folder / "site.csv").write_text("math, function, le?s\n")
    daemon = need_exact(start_daemon("--profile-categories", folder / "site.csv"))
    _, _, profile = run(daemon, "j", shares, "split=0.15")
    assert {each["name"] for each in profile["functions"]
            if (each["module"], each["category"]) == ("shares", "math")} == {"less"}


@pytest.mark.slow
def test_a_hundred_thousand_processes_leave_the_memory_bounded(start_daemon, cgroups, folder):
    (folder / "forks.c").write_text("""
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            for (int i = 0; i < 20000; i++, wait(0))
                if (!fork()) _exit(0);
        }""")
    subprocess.run(["gcc", "-static", folder / "forks.c", "-o", folder / "forks"], check=True)
    daemon = need_exact(start_daemon("--interval", "10ms",
                                     env={"ASAN_OPTIONS": "quarantine_size_mb=1"}))
    cgroup = cgroups().make("j")
    daemon.start_job("j", cgroup=str(cgroup))
    sizes = []
    for _ in range(5):
        in_cgroup(cgroup, folder / "forks")
        sizes.append(int(Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[1]))
    daemon.end_job("j")
    profile = profile_of(daemon, "j")
    print(sizes, profile["samples"], len(profile["ranks"]))
    assert profile["samples"] > 500 and len(profile["ranks"]) <= 768
    assert sizes[-1] < 1.15 * sizes[1]
