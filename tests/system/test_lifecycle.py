"""Runs as hooks and cgroups start and end them, across restarts and crashes."""
import contextlib
import http.client
import os
import pwd
import random
import signal
import sqlite3
import subprocess
import threading
import time

import pytest
from pytest import approx

from harness import needs_root, wait_for
from job_events import expect, make, remove, runs, spool
from machine import load, need_exact, write_tree


@pytest.mark.parametrize("path, job", [
    ("cpuset/slurm/uid_1000/job_41/step_0", "41"),
    ("freezer/slurm_n01/uid_1000/job_42", "42"),
    ("system.slice/slurmstepd.scope/job_43/step_batch/user/task_0", "43"),
    ("system.slice/n01_slurmstepd.scope/job_44", "44"),
    ("system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0", "sEKNKTV3WPV500"),
    ("pbs_jobs.service/jobid/123[4].server", "123[4].server"),
    ("lsf/cluster1/job.1009[2].12345.1700000000", "1009[2]"),
    ("user.slice/app.slice/imp-shell-0-f2Tk9nXw.service", "f2Tk9nXw"),
    ("cpuset/pbspro.service/jobid/123.server.example", "123.server.example"),
    (r"pbspro.slice/pbspro-123\x5b4\x5d.server.slice", "123[4].server"),
    ("pbs_jobs.service/jobs/123/1", "123"),
    ("pbs_jobs.service/jobs/123.1/1", "123"),
    ("pbspro.service/jobs/123.5", "123[4]"),
    ("ocs8012-jobs.slice/ocs8012.77.3.scope", "77.3"),
    ("ocs8012-jobs.slice/ocs8012.21.scope", "21.1"),
    ("ocs.slice/ocs-jobs.slice/ocs.24.scope", "24.1"),
    ("ocs8012-jobs.slice/ocs8012-jobs-22.slice/ocs8012.22.master.scope", "22.1"),
    ("ocs8012-jobs-22.7.slice/ocs8012.22.7.1.n02.scope", "22.7"),
])
def test_each_schedulers_cgroups_are_found(watcher, root, path, job):
    make(root, "system.slice/slurmstepd.scope/system")
    make(root, path)
    expect(watcher, (job, 1, "running"))
    remove(root, path.split("/")[0])
    expect(watcher, (job, 1, "finished"))


def test_a_site_adds_patterns(start_daemon, root):
    make(root, "system.slice/docker-4f2a.scope")
    daemon = start_daemon("--cgroup-root", root, script={}, config=(
        "job-pattern = docker-{id}.scope\njob-pattern = batch.slice/{id}.service\n"))
    make(root, "batch.slice/nightly.service")
    make(root, "system.slice/ssh.service")
    expect(daemon, ("4f2a", 1, "running"), ("nightly", 1, "running"))


@needs_root
def test_a_look_alike_in_a_users_own_tree_is_no_job(watcher, root):
    make(root, "user@4001.service/slurm/uid_0")
    os.chown(root / "user@4001.service", 4001, 4001)
    make(root, "user@4001.service/slurm/uid_0/job_666")
    make(root, "slurm/uid_0/job_1")
    expect(watcher, ("1", 1, "running"))


@pytest.mark.parametrize("order", ["SCRE", "CSRE", "SCER", "CSER", "CRE", "SCR"])
def test_hooks_and_cgroups_make_one_run_in_any_order(watcher, root, order):
    actions = {"S": lambda: watcher.start_job("7", name="relax"),
               "C": lambda: make(root, "slurm/uid_1000/job_7/step_0"),
               "R": lambda: remove(root, "slurm/uid_1000/job_7"),
               "E": lambda: watcher.end_job("7", exit_code=3)}
    for letter in order:
        actions[letter]()
        watcher.wait_ticks()
    expect(watcher, ("7", 1, "finished"))
    run = watcher.job("7")
    assert run["uid"] == 1000 and run["name"] == ("relax" if "S" in order else None)
    assert run["exit_code"] == (3 if "E" in order else None)


@pytest.mark.parametrize("hook_first", [True, False])
def test_a_sluid_is_mapped_to_the_job_id(watcher, root, hook_first):
    actions = [lambda: watcher.start_job("9", alias="sEKNKTV3WPV500"),
               lambda: make(root, "slurmstepd.scope/sEKNKTV3WPV500")]
    for action in actions if hook_first else actions[::-1]:
        action()
        watcher.wait_ticks()
    remove(root, "slurmstepd.scope")
    expect(watcher, ("9", 1, "finished"))


def test_only_the_cgroup_counts_once_it_appears(watcher, root):
    watcher.start_job("7")
    watcher.wait_ticks(3)
    assert watcher.job("7")["counters"]["cycles"] > 1e9
    staging = write_tree(root.parent / "job_7", {"cpuset.cpus.effective": "3"})
    make(root, "slurmstepd.scope")
    watcher.start_job("7", cgroup=str(staging))
    before_s = watcher.job("7")["runtime_s"]
    watcher.wait_ticks(2)
    run = watcher.end_job("7")
    assert run["cpus"] == "3" and run["attribution"] == "cpus"
    assert run["counters"]["cycles"] == approx(2e9 * (run["runtime_s"] - before_s), rel=0.5)
    assert run["coverage"]["cycles"] == 1


def test_a_prolog_does_not_hold_the_node_where_cgroups_will_come(watcher, root):
    make(root, "slurmstepd.scope")
    watcher.start_job("7", from_scheduler=True)
    watcher.wait_ticks(2)
    run = watcher.end_job("7")
    assert run["counters"]["cycles"] is None and "no task" in run["reason"]


def test_a_requeue_is_a_new_run_and_a_further_step_is_not(watcher, root):
    for step, expected in (("0", 1), ("1", 1), ("0", 2)):
        make(root, f"slurm/uid_1000/job_7/step_{step}")
        wait_for(lambda: runs(watcher)[-1:] == [("7", expected, "running")])
        remove(root, "slurm/uid_1000/job_7")
        wait_for(lambda: runs(watcher)[-1:] == [("7", expected, "finished")])
    assert [step["name"] for step in watcher.get("/v1/jobs/7?run=1")["steps"]] == ["0", "1"]


def test_an_end_alone_makes_no_run(daemon):
    assert daemon.request("POST", "/v1/jobs/7/end").status == 404
    assert runs(daemon) == []


@pytest.mark.parametrize("body, named", [
    ({"cpu": "0"}, '"cpu"'), ({"cpus": "3-1"}, "3-1"), ({"cpus": "4"}, "CPU 4"),
    ({"uid": "me"}, '"uid"'), ({"ranks": 0}, '"ranks"'), ({"app": "x" * 256}, '"app"'),
    ({"tags": ["a"]}, '"tags"'), ({"cgroup": "/no/such"}, "/no/such"), ({"pid": 2**30}, "process"),
    ({"exit_code": 0}, "exit_code"),
])
def test_a_malformed_start_is_named_and_changes_nothing(start_daemon, body, named):
    daemon = start_daemon(script={})
    daemon.start_job("7", name="before", cpus="0")
    for job in ("7", "8"):
        answer = daemon.request("POST", f"/v1/jobs/{job}/start", {"name": "after", **body})
        assert answer.status == 400 and named in answer.json["error"]
    assert runs(daemon) == [("7", 1, "running")] and daemon.job("7")["name"] == "before"


@needs_root
def test_a_user_can_claim_nothing_that_is_not_theirs(start_daemon, cgroups, folder):
    daemon = start_daemon()
    theirs = cgroups().make("theirs")
    look_alike = write_tree(folder / "mine", {"cgroup.procs": 1})
    os.chown(look_alike, 4001, 4001)
    daemon.start_job("7", uid=4002)
    for body in ({"uid": 4002}, {"user": "root"}, {"cpus": "0"}, {"pid": os.getpid()},
                 {"cgroup": str(theirs)}, {"cgroup": str(look_alike)}, {"cgroup": "/no/such"},
                 {"pause": True}, {"alias": "7"}):
        assert daemon.request("POST", "/v1/jobs/x/start", body, uid=4001).status == 403, body
    assert daemon.request("POST", "/v1/jobs/7/end", uid=4001).status == 404
    assert daemon.request("POST", "/v1/jobs/7/end", uid=4002).status == 404

    daemon.start_job("7", caller=4001)
    own = daemon.end_job("7", caller=4001)
    assert own["uid"] == 4001 and set(own["counters"].values()) == {None}
    assert daemon.job("7")["state"] == "running"


@needs_root
def test_a_user_has_a_limit_of_open_jobs(start_daemon):
    daemon = start_daemon(script={})
    for index in range(64):
        daemon.start_job(str(index), caller=4001)
    assert daemon.request("POST", "/v1/jobs/more/start", uid=4001).status == 429
    daemon.start_job("more", caller=4002)
    assert daemon.end_job("0")["uid"] == 4001


def test_all_survives_a_restart_and_a_running_job_carries_on(start_daemon):
    daemon = start_daemon(script={})
    daemon.start_job("done", cpus="0", app="a", tags={"size": 3})
    daemon.start_job("on", cpus="1-2")
    daemon.wait_ticks(2)
    daemon.end_job("done", exit_code=1)
    wait_for(lambda: daemon.job("done")["user"])
    before = [daemon.get(path) for path in ("/v1/jobs/done", "/v1/jobs/done/cpus", "/v1/apps/a")]
    daemon.stop()
    time.sleep(0.3)
    daemon.start().wait_ticks(2)
    assert [daemon.get(path) for path in ("/v1/jobs/done", "/v1/jobs/done/cpus",
                                          "/v1/apps/a")] == before
    run = daemon.end_job("on")
    counted_s = run["coverage"]["cycles"] * run["runtime_s"]
    assert run["run"] == 1 and 0.3 <= run["runtime_s"] - counted_s and counted_s > 0.3
    assert run["counters"]["cycles"] == approx(4e9 * counted_s, rel=1e-4)


@needs_root
def test_a_real_job_carries_on_after_a_crash(start_daemon, cgroups):
    tree = cgroups()
    daemon = need_exact(start_daemon("--cgroup-root", tree.root))
    path = tree.make("slurmstepd.scope/job_5/step_0")
    with load("wait", "faults=9000", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        daemon.start_job("command", pid=process.pid)
        daemon.kill()
        daemon.start()
        assert load(f"join={path}", "faults=7000").wait() == 0
    assert daemon.end_job("command")["counters"]["page-faults"] == approx(9000, rel=0.02)
    run = daemon.end_job("5")
    assert run["run"] == 1 and run["coverage"]["page-faults"] < 1
    assert run["steps"][0]["counters"]["page-faults"] == approx(7000, rel=0.02)
    assert len(runs(daemon.restart())) == 2


def test_a_job_that_ended_unseen_is_lost_until_its_end_comes(watcher, root):
    make(root, "slurm/uid_1/job_7")
    expect(watcher, ("7", 1, "running"))
    watcher.stop()
    remove(root, "slurm")
    assert runs(watcher.start()) == [("7", 1, "lost")] and watcher.job("7")["end"] is None
    assert watcher.end_job("7", exit_code=0)["state"] == "finished"


def test_a_job_from_before_a_reboot_is_lost(start_daemon):
    daemon = start_daemon(script={})
    daemon.start_job("7", cpus="0")
    daemon.stop()
    with sqlite3.connect(daemon.database) as db:
        db.execute("UPDATE runs SET resume = json_set(resume, '$.boot', 'another')")
    db.close()
    assert runs(daemon.start()) == [("7", 1, "lost")]


def test_spooled_events_keep_their_times_and_count_once(start_daemon):
    daemon = start_daemon(script={})
    daemon.stop()
    now = time.time()
    for _ in range(2):
        spool(daemon, "start", "7", now - 60, uid=1000)
        spool(daemon, "end", "7", now - 50, exit_code=2)
        spool(daemon, "start", "7", now - 40, cpus="0")
        (daemon.folder / "sock.spool/1-broken.json").write_text("{")
        assert runs(daemon.start()) == [("7", 1, "finished"), ("7", 2, "running")]
        daemon.stop()
    first = daemon.start().get("/v1/jobs/7?run=1")
    assert first["runtime_s"] == approx(10, abs=0.01) and first["exit_code"] == 2
    assert first["counters"]["cycles"] is None and "did not watch" in first["reason"]
    spool(daemon, "end", "7", time.time())
    expect(daemon, ("7", 1, "finished"), ("7", 2, "finished"))


def test_a_command_whose_process_has_gone_is_lost(start_daemon):
    daemon = start_daemon(script={})
    with load("wait", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        daemon.start_job("7", pid=process.pid)
    assert runs(daemon.restart()) == [("7", 1, "lost")]


def churn(daemon, name, acknowledged):
    try:
        for index in range(10**6):
            for event in ("start", "end"):
                if daemon.request("POST", f"/v1/jobs/{name}-{index}/{event}").status == 200:
                    acknowledged[f"{name}-{index}"] = event
    except (OSError, ValueError, http.client.HTTPException):
        pass


def test_kills_lose_no_acknowledged_event(start_daemon):
    """CORETALLY_KILLS=200 makes it the long run."""
    daemon = start_daemon("--interval", "10ms", script={})
    chance = random.Random(1)
    acknowledged = {}
    for kill in range(int(os.environ.get("CORETALLY_KILLS", 20))):
        clients = [threading.Thread(target=churn, args=(daemon, f"{kill}{name}", acknowledged))
                   for name in "ab"]
        for client in clients:
            client.start()
        time.sleep(chance.uniform(0.01, 0.2))
        daemon.kill()
        for client in clients:
            client.join()
        daemon.start()
    assert daemon.sql("PRAGMA integrity_check") == [("ok",)]
    stored = dict(daemon.sql("SELECT job_id, state FROM runs"))
    assert len(acknowledged) > 20
    for job, event in acknowledged.items():
        assert stored[job] == "finished" if event == "end" else job in stored


def test_a_crash_loses_at_most_ten_seconds_of_samples(start_daemon):
    daemon = start_daemon("--interval", "1s", script={})
    daemon.start_job("j", cpus="0")
    daemon.wait_ticks(11)
    ran_s = daemon.job("j")["runtime_s"]
    daemon.kill()
    kept = daemon.start().job("j")["counters"]["cycles"]
    assert kept >= 2e9 * (ran_s - 10)
    daemon.stop()
    query = "SELECT sum(value) FROM minute_samples WHERE job_id = 'j' AND event = 'cycles'"
    assert daemon.sql(query)[0][0] >= kept * 0.9999


def test_a_repeated_start_keeps_what_was_measured(start_daemon):
    daemon = start_daemon(script={})
    daemon.start_job("7", user="nobody")
    daemon.wait_ticks(2)
    before = daemon.start_job("7", cpus="0")
    run = daemon.end_job("7")
    assert run["counters"]["cycles"] == approx(
        2e9 * (4 * before["runtime_s"] + run["runtime_s"] - before["runtime_s"]), rel=1e-4)
    assert run["uid"] == pwd.getpwnam("nobody").pw_uid


def test_an_id_that_comes_back_for_another_user_is_another_run(watcher, root):
    for uid in (1000, 2000):
        make(root, f"slurm/uid_{uid}/job_7/step_{uid}")
        wait_for(lambda: (run := watcher.job("7")) and run["uid"] == uid)
        remove(root, f"slurm/uid_{uid}/job_7")
    expect(watcher, ("7", 1, "finished"), ("7", 2, "finished"))


def test_a_late_end_is_not_charged_with_what_came_after_it(start_daemon):
    daemon = start_daemon(script={})
    daemon.start_job("7", cpus="0")
    daemon.wait_ticks(2)
    daemon.process.send_signal(signal.SIGSTOP)
    spool(daemon, "end", "7", time.time())
    time.sleep(0.5)
    daemon.process.send_signal(signal.SIGCONT)
    expect(daemon, ("7", 1, "finished"))
    run = daemon.job("7")
    assert run["counters"]["cycles"] == approx(2e9 * run["runtime_s"] * run["coverage"]["cycles"],
                                               rel=0.05)


@needs_root
def test_a_users_flood_of_ends_is_refused(start_daemon):
    daemon = start_daemon(script={})
    daemon.start_job("7", caller=4001)
    with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = daemon.connect(uid=4001)

        def refused():
            connection.request("POST", "/v1/jobs/8/end")
            with connection.getresponse() as answer:
                return answer.read() and answer.status == 429

        assert any(refused() for _ in range(20000))
    assert daemon.end_job("7", caller=4001)["state"] == "finished"
