"""Events that come late, in floods or under another name still give each job one true run."""
import contextlib
import os
import re
import signal
import subprocess
import time
from datetime import datetime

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


@contextlib.contextmanager
def stall(daemon):
    """Long enough for the daemon to notice that it was held up."""
    daemon.process.send_signal(signal.SIGSTOP)
    time.sleep(0.1)
    yield
    time.sleep(0.8)
    daemon.process.send_signal(signal.SIGCONT)
    daemon.wait_ticks(2)


@needs_root
@pytest.mark.parametrize("before", ["nothing", "a prolog", "a step"])
def test_another_jobs_spooled_hook_costs_a_new_cgroup_nothing(start_daemon, cgroups, before):
    tree = cgroups()
    tree.make("slurmstepd.scope")
    daemon = need_exact(start_daemon("--cgroup-root", tree.root))
    if before == "a prolog":
        daemon.start_job("2", from_scheduler=True)
    if before == "a step":
        tree.make("slurmstepd.scope/job_2/step_0")
        wait_for(lambda: daemon.job("2") and daemon.job("2")["steps"])
        tree.remove("slurmstepd.scope/job_2")
        expect(daemon, ("2", 1, "finished"))
    with stall(daemon):
        began = time.time()
        step = tree.make("slurmstepd.scope/job_2/step_1")
        assert load(f"join={step}", "spin=300").wait() == 0
        spool(daemon, "start", "3", time.time(), from_scheduler=True)
    run = daemon.job("2")
    assert run["cpu_s"] == approx(cpu_stat_s(step), abs=0.03)
    assert run["steps"][-1]["cpu_s"] == approx(cpu_stat_s(step), abs=0.03)
    assert datetime.fromisoformat(run["steps"][-1]["start"]).timestamp() == approx(began, abs=0.5)


@pytest.mark.parametrize("absence", ["stall", "downtime"])
def test_a_job_that_ran_unwatched_is_not_said_to_have_had_no_task(start_daemon, root, absence):
    make(root, "slurmstepd.scope")
    daemon = start_daemon("--cgroup-root", root, script={})
    daemon.start_job("2", from_scheduler=True)
    no_task = wait_for(lambda: daemon.job("2")["reason"] and re.search(
        "[^;]*no task[^;]*", daemon.job("2")["reason"]))[0]
    if absence == "downtime":
        daemon.stop()
    with stall(daemon) if absence == "stall" else contextlib.nullcontext():
        make(root, "slurmstepd.scope/job_2")
        remove(root, "slurmstepd.scope/job_2")
        spool(daemon, "end", "2", time.time(), from_scheduler=True)
    if absence == "downtime":
        daemon.start()
    expect(daemon, ("2", 1, "finished"))
    assert no_task not in daemon.job("2")["reason"]


@pytest.mark.parametrize("epilog", [False, True])
@pytest.mark.parametrize("first_step_ends", ["before", "meanwhile"])
def test_a_step_that_a_stall_hid_is_owned_up_to(watcher, root, first_step_ends, epilog):
    job = "slurmstepd.scope/job_2"
    make(root, f"{job}/step_0")
    wait_for(lambda: watcher.job("2") and watcher.job("2")["steps"])
    if first_step_ends == "before":
        remove(root, job)
        expect(watcher, ("2", 1, "finished"))
    with stall(watcher):
        remove(root, job)
        make(root, f"{job}/step_1")
        remove(root, job)
        if epilog:
            spool(watcher, "end", "2", time.time())
    expect(watcher, ("2", 1, "finished"))
    assert "came and went" in (watcher.job("2")["limits"] or "")


@needs_root
@pytest.mark.parametrize("prolog", ["before", "meanwhile"])
def test_a_cgroup_that_outlives_its_epilog_in_a_stall_is_no_new_run(start_daemon, cgroups, prolog):
    tree = cgroups()
    tree.make("slurmstepd.scope")
    daemon = start_daemon("--cgroup-root", tree.root)
    if prolog == "before":
        daemon.start_job("2", from_scheduler=True)
    with stall(daemon):
        if prolog == "meanwhile":
            spool(daemon, "start", "2", time.time(), from_scheduler=True)
        step = tree.make("slurmstepd.scope/job_2/step_batch")
        assert load(f"join={step}", "spin=50").wait() == 0
        spool(daemon, "end", "2", time.time(), from_scheduler=True)
    assert runs(daemon) == [("2", 1, "finished")]
    assert "no task" not in (daemon.job("2")["reason"] or "")


def test_a_job_ends_when_a_folder_above_it_is_renamed(watcher, root):
    make(root, "slurm/uid_1000/job_2")
    expect(watcher, ("2", 1, "running"))
    (root / "slurm").rename(root / "leftovers")
    expect(watcher, ("2", 1, "finished"))


@needs_root
def test_a_step_that_follows_another_in_a_stall_is_counted_or_shows_as_a_gap(start_daemon, cgroups):
    tree = cgroups()
    tree.make("slurmstepd.scope")
    daemon = need_exact(start_daemon("--cgroup-root", tree.root))
    tree.make("slurmstepd.scope/job_2/step_0")
    wait_for(lambda: daemon.job("2") and daemon.job("2")["steps"])
    with stall(daemon):
        tree.remove("slurmstepd.scope/job_2")
        step = tree.make("slurmstepd.scope/job_2/step_1")
        assert load(f"join={step}", "spin=300").wait() == 0
    assert runs(daemon) == [("2", 1, "running")]
    run = daemon.job("2")
    assert run["cpu_s"] > 0.25 or run["runtime_s"] - run["measured_s"] > 0.3
