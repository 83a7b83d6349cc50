"""Events that come late, in floods or under another name still give each job one true run."""
import os
import signal
import subprocess
import time

import pytest
from pytest import approx

from harness import HOOK, needs_root, wait_for
from job_events import expect, make, remove, runs, spool
from machine import cpu_stat_s, load, need_exact

SLUID = "sEKNKTV3WPV500"


def stored(daemon, where="1"):
    return daemon.sql(f"SELECT count(*) FROM runs WHERE {where}")[0][0]


def spooled(daemon):
    return list((daemon.folder / "sock.spool").iterdir())


def test_epilogs_reach_400_runs_whose_cgroups_have_gone(watcher, root):
    for job in range(400):
        make(root, f"slurmstepd.scope/job_{job}")
    wait_for(lambda: stored(watcher, "state = 'running'") == 400, 60)
    remove(root, "slurmstepd.scope")
    wait_for(lambda: stored(watcher, "state = 'finished'") == 400, 60)
    for job in range(400):
        assert watcher.end_job(str(job), exit_code=job % 200)["id"] == str(job)
    assert sorted(watcher.sql("SELECT job_id + 0, exit_code FROM runs")) == [
        (job, job % 200) for job in range(400)]


def test_128_spooled_ends_are_kept_across_a_restart(watcher, root):
    for job in range(128):
        make(root, f"slurmstepd.scope/job_{job}")
    wait_for(lambda: stored(watcher) == 128, 60)
    watcher.stop()
    remove(root, "slurmstepd.scope")
    for job in range(128):
        spool(watcher, "end", str(job), time.time(), exit_code=job)
    watcher.start()
    wait_for(lambda: not spooled(watcher), 60)
    assert sorted(watcher.sql("SELECT job_id + 0, exit_code, state FROM runs")) == [
        (job, job, "finished") for job in range(128)]


@pytest.mark.parametrize("pairs", [90, 700])
def test_a_spool_that_is_replayed_twice_gives_each_run_once(start_daemon, pairs):
    daemon = start_daemon(script={})
    began = time.time() - 3000
    # The second round is what a daemon finds if the last was killed before it removed the files.
    for _ in range(2):
        daemon.stop()
        for job in range(pairs):
            spool(daemon, "start", str(job % 300), began + 2 * job)
            spool(daemon, "end", str(job % 300), began + 2 * job + 1, exit_code=job % 7)
        daemon.start().restart()
        wait_for(lambda: not spooled(daemon), 60)
        assert daemon.sql("SELECT exit_code, round(runtime_s, 3) FROM runs ORDER BY start_us") == [
            (job % 7, 1) for job in range(pairs)]


@needs_root
@pytest.mark.parametrize("attribution", ["exact", "cpus"])
def test_a_stalled_daemon_gives_true_times_or_states_the_gap(start_daemon, cgroups, attribution):
    tree = cgroups()
    tree.make("slurmstepd.scope")
    daemon = start_daemon("--cgroup-root", tree.root, "--attribution", attribution)
    if attribution == "exact":
        need_exact(daemon)
    short_began = time.monotonic()
    short = tree.make("slurmstepd.scope/job_1")
    with load(f"join={short}", "wait", "spin=100", stdin=subprocess.PIPE,
              stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        daemon.wait_ticks(2)
        daemon.process.send_signal(signal.SIGSTOP)
    short_s = time.monotonic() - short_began
    short.rmdir()
    time.sleep(0.5)
    long_began = time.monotonic()
    long = tree.make("slurmstepd.scope/job_2")
    with load(f"join={long}", "spin=300", "wait", stdin=subprocess.PIPE,
              stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(2)
        daemon.process.send_signal(signal.SIGCONT)
        daemon.wait_ticks(2)
    used_s = cpu_stat_s(long)
    long.rmdir()
    wait_for(lambda: daemon.job("2")["state"] == "finished")
    long_s = time.monotonic() - long_began

    first, second = daemon.job("1"), daemon.job("2")
    assert second["runtime_s"] == approx(long_s, abs=0.6)
    assert second["cpu_s"] == approx(used_s, abs=0.05)
    assert first["state"] == "finished"
    if attribution == "exact":
        assert first["runtime_s"] == approx(short_s, abs=0.6)
        assert first["measured_s"] == approx(first["runtime_s"], abs=0.02)
    else:
        assert first["measured_s"] < short_s + 0.1 and "held up" in first["reason"]


def test_hooks_that_a_stalled_daemon_reads_late_keep_their_times(start_daemon):
    """Each waits in the socket as well as in the spool."""
    daemon = start_daemon(script={})
    daemon.process.send_signal(signal.SIGSTOP)
    began = time.monotonic()
    for event in ("start", "end"):
        subprocess.run([HOOK, event, "--id", "7", "--socket", daemon.socket], check=True,
                       stderr=subprocess.DEVNULL)
    took_s = time.monotonic() - began
    time.sleep(1.5)
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: not spooled(daemon))
    daemon.wait_ticks(3)
    assert runs(daemon) == [("7", 1, "finished")]
    assert 0.5 < daemon.job("7")["runtime_s"] < took_s


@needs_root
def test_2000_jobs_of_a_millisecond_leave_2000_runs(start_daemon, cgroups):
    tree = cgroups()
    scope = tree.make("slurmstepd.scope")
    daemon = start_daemon("--cgroup-root", tree.root, "--interval", "1s")
    for job in range(2000):
        os.mkdir(f"{scope}/job_{job}")
        time.sleep(0.001)
        os.rmdir(f"{scope}/job_{job}")
    wait_for(lambda: stored(daemon, "state <> 'running'") >= 2000, 90)
    assert daemon.sql("SELECT count(*), count(DISTINCT job_id) FROM runs") == [(2000, 2000)]


@needs_root
def test_steps_under_a_sluid_make_one_run(start_daemon, cgroups):
    tree = cgroups()
    tree.make("slurmstepd.scope")
    daemon = need_exact(start_daemon("--cgroup-root", tree.root))
    daemon.start_job("4711", alias=SLUID, from_scheduler=True)
    used_s = 0
    for step in range(3):
        path = tree.make(f"slurmstepd.scope/{SLUID}/step_{step}")
        wait_for(lambda: len(daemon.job("4711")["steps"]) > step)
        assert load(f"join={path}", "spin=200").wait() == 0
        used_s += cpu_stat_s(path)
        tree.remove(f"slurmstepd.scope/{SLUID}")
        expect(daemon, ("4711", 1, "finished"))
    run = daemon.end_job("4711", exit_code=0)
    assert runs(daemon) == [("4711", 1, "finished")]
    assert run["cpu_s"] == approx(used_s, abs=0.03)


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=needs_root)])
def test_a_cgroup_that_openpbs_renames_has_finished(start_daemon, cgroups, root, real):
    """Only cgroup v1 allows a rename."""
    top = cgroups("freezer").root if real else root
    jobs = top / "pbs_jobs.service/jobid"
    jobs.mkdir(parents=True)
    daemon = start_daemon("--cgroup-root", top, script={})
    (jobs / "12.server").mkdir()
    expect(daemon, ("12.server", 1, "running"))
    (jobs / "12.server").rename(jobs / "12.server.orphan")
    expect(daemon, ("12.server", 1, "finished"))
    daemon.restart()
    (jobs / "12.server.orphan").rmdir()
    daemon.wait_ticks(2)
    assert runs(daemon) == [("12.server", 1, "finished")]
