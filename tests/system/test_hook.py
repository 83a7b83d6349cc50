"""coretally-hook: what it reads from schedulers, and that nothing makes it fail or linger."""
import contextlib
import json
import os
import resource
import shutil
import signal
import socket
import stat
import subprocess
import threading
import time

import pytest

from harness import HOOK, needs_root, wait_for

SLURM = {"SLURM_JOB_ID": "41", "SLURM_JOB_UID": "1234", "SLURM_JOB_USER": "ada"}
OWNER = {"uid": 1234, "user": "ada"}
SIGNED = {"SLURM_CLUSTER_NAME": "c", "SLURM_JOB_NUM_NODES": "1", "SLURM_JOB_PARTITION": "p"}
IDENTITY = {"cluster": "c", "nodes": 1, "partition": "p", "account": "", "het_job_id": "",
            "gpus": ""}


def hook(sock, *args, env=None, **options):
    """Runs it as Slurm does, with no PATH."""
    keep = {name: value for name, value in os.environ.items() if "SAN_OPTIONS" in name}
    options.setdefault("stderr", subprocess.PIPE)
    return subprocess.run([HOOK, *map(str, args)], text=True, timeout=20,
                          env={**keep, "CORETALLY_SOCKET": str(sock), **(env or {})}, **options)


@pytest.fixture
def sock(folder):
    """The socket of a daemon that is not running, with its spool."""
    (folder / "sock.spool").mkdir()
    return folder / "sock"


def spooled(sock):
    return [json.loads(path.read_text())
            for path in sorted(sock.with_name("sock.spool").iterdir())]


@contextlib.contextmanager
def listening(sock, reply=None):
    """A server that gives one reply, or with none never accepts."""
    def answer():
        with contextlib.suppress(OSError), server.accept()[0] as peer:
            peer.recv(65536)
            peer.sendall(reply)

    with socket.create_server(str(sock), family=socket.AF_UNIX, backlog=0) as server:
        server.settimeout(60)
        if reply is not None:
            threading.Thread(target=answer, daemon=True).start()
        yield server
    sock.unlink()


@pytest.mark.parametrize("kind, env, job, body", [
    ("start", {**SLURM, "SLURM_JOB_NUM_NODES": "2", "SLURM_JOB_NTASKS": "8",
               "SLURM_JOB_SLUID": "sEKNKTV3WPV500"},
     "41", {**OWNER, "nodes": 2, "alias": "sEKNKTV3WPV500"}),
    ("start", {**SLURM, "SLURM_JOB_CPUS_PER_NODE": "72(x2)"}, "41", {**OWNER, "cpu_count": 72}),
    ("start", {**SLURM, "SLURM_JOB_CPUS_PER_NODE": "72(x2),36"}, "41", OWNER),
    ("start", {**SLURM, "SLURM_JOB_COMMENT": "it's \"x\"\ncoretally=off, please"},
     "41", {**OWNER, "pause": True}),
    ("start", {**SLURM, "SLURM_JOB_COMMENT": "nocoretally=off coretally=offline"}, "41", OWNER),
    ("start", {"SLURM_JOB_ID": "41", "SLURM_JOB_UID": "-3", "SLURM_JOB_CPUS_PER_NODE": "many",
               "SLURM_JOB_NUM_NODES": "0", "SLURM_JOB_NAME": b"caf\xe9"}, "41", {"name": "caf?"}),
    ("end", {**SLURM, "SLURM_JOB_EXIT_CODE": "1792"}, "41", {**OWNER, "exit_code": 7}),
    ("end", {**SLURM, "SLURM_JOB_EXIT_CODE": "9"}, "41", {**OWNER, "exit_code": 137}),
    ("end", {**SLURM, "SLURM_JOB_EXIT_CODE2": "0:15"}, "41", {**OWNER, "exit_code": 143}),
    ("end", {**SLURM, "SLURM_JOB_EXIT_CODE2": "x", "SLURM_JOB_EXIT_CODE": "4294967294"},
     "41", OWNER),
    ("start", {"PBS_JOBID": "123[4].server", "PBS_JOBNAME": "a"}, "123[4].server", {"name": "a"}),
    ("start", {"LSB_JOBID": "5", "LSB_JOBINDEX": "0"}, "5", {}),
    ("end", {"LSB_JOBID": "5", "LSB_JOBINDEX": "3", "LSB_JOBEXIT_STAT": "256"},
     "5[3]", {"exit_code": 1}),
    ("start", {"FLUX_JOB_ID": "ƒ2Nq7", "FLUX_JOB_USERID": "7"}, "f2Nq7", {"uid": 7}),
    ("start", {"JOB_ID": "9", "SGE_TASK_ID": "undefined"}, "9.1", {}),
    ("start", {"JOB_ID": "9", "SGE_TASK_ID": "12", "JOB_NAME": "b"}, "9.12",
     {"name": "b", "array_job_id": "9", "array_task_id": 12}),
    ("start", {**SLURM, **SIGNED, "SLURM_JOB_START_TIME": "1800000000",
               "SLURM_JOB_END_TIME": "1800005400"}, "41",
     {**OWNER, **IDENTITY, "time_limit_s": 5400, "deadline": "2027-01-15T09:30:00.000Z"}),
    ("start", {**SLURM, **SIGNED, "SLURM_JOB_START_TIME": "1800000000", "SLURM_HET_JOB_ID": "39",
               "SLURM_JOB_END_TIME": "1831536000", "SLURM_JOB_ACCOUNT": "chem"}, "41",
     {**OWNER, **IDENTITY, "account": "chem", "het_job_id": "39", "het_job_offset": 2}),
    ("end", {**SLURM, "SLURM_JOB_EXIT_CODE": "253", "SLURM_JOB_EXIT_CODE2": "0:125",
             "SLURM_JOB_START_TIME": "1800000000", "SLURM_JOB_END_TIME": "1800000009"},
     "41", {**OWNER, "outcome": "out_of_memory", "oom_kills": 1}),
])
def test_reads_the_environment(sock, kind, env, job, body):
    assert hook(sock, kind, env=env).returncode == 0
    [event] = spooled(sock)
    assert event["body"].pop("from_scheduler", False) == (kind == "start" or "SLURM_JOB_ID" in env)
    assert (event["event"], event["id"], event["body"]) == (kind, job, body)


def log_line(step, reason, age_s=0, job=41):
    """As slurmstepd writes it."""
    what = f"JOB {job}" if step == "batch" else f"STEP {job}.{step}"
    at = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(time.time() - age_s))
    return f"[{at}.304] [{job}.{step}] error: *** {what} ON n1 CANCELLED AT {at} {reason}***\n"


@pytest.mark.parametrize("lines, status, steps_status, cause", [
    ([("batch", "DUE TO TIME LIMIT ")], 0, 256, "timeout"),
    ([("0", "DUE TO TIME LIMIT "), ("batch", "")], 0, 0, "cancelled"),
    ([("batch", "DUE TO JOB REQUEUE ")], 0, 0, "requeued"),
    ([("batch", "DUE TO PREEMPTION ")], 0, 0, "killed"),
    ([("batch", "", 600)], 0, 0, "cancelled"),
    ([("batch", "", 2000)], 0, 0, None),
    ([("batch", "")], 15, 0, None),
    ([("batch", "", 0, 410), ("batch", "", 0, 141)], 0, 0, None),
    ([("batch", "DUE TO JOB REQUEUE "), ("batch", "DUE TO TIME LIMIT ")], 0, 0, "timeout"),
    # A forged line, before or after the true one, gives no cause of its own.
    ([("batch", "DUE TO TIME LIMIT ", -2000)], 0, 0, None),
    ([("batch", "DUE TO TIME LIMIT "), ("batch", "")], 0, 0, "killed"),
    ([("batch", ""), ("batch", "DUE TO JOB REQUEUE ")], 0, 0, "cancelled"),
    ([("batch", ""), ("batch", "", 2000)], 0, 0, "cancelled"),
    ([("batch", ""), "[x] Launching batch job 41 for UID 1\n", ("batch", "DUE TO TIME LIMIT ")],
     0, 0, "killed"),
    ([("0", "DUE TO TIME LIMIT ")], 0, 0, "timeout"),
    ([("0", "DUE TO TIME LIMIT ")], 0, 15, None),
    ([("0", "DUE TO TIME LIMIT "), "[x] [41.batch] done with job\n"], 0, 0, None),
])
def test_slurmds_log_tells_why_a_job_was_ended(sock, folder, lines, status, steps_status, cause):
    (folder / "slurm.conf").write_text("killwait=1000 #SlurmdLogFile=/no\nInclude logs.conf\n")
    (folder / "logs.conf").write_text(f"Include logs.conf\nSlurmdLogFile={folder}/%n.log\n")
    (folder / "n1.log").write_text("\0\0" + "".join(
        line if isinstance(line, str) else log_line(*line) for line in lines))
    hook(sock, "end", env={**SLURM, "SLURM_CONF": str(folder / "slurm.conf"),
                           "SLURMD_NODENAME": "n1", "SLURM_JOB_EXIT_CODE": str(status),
                           "SLURM_JOB_DERIVED_EC": str(steps_status)})
    body = spooled(sock)[0]["body"]
    assert (body.get("kill_cause"), "no_step_failed" in body) == (cause, steps_status == 0)


@pytest.mark.parametrize("text, seconds", [("90m", 5400), ("36:00:05", 129605), ("2:30", 150),
                                           ("1-12:00:00", 129600), ("0", None), ("1:x", None),
                                           ("1:2:3:4", None), ("1-2-3:0:0", None), ("::", None)])
def test_time_limits(sock, text, seconds):
    done = hook(sock, "start", "--time-limit", text, "--memory-limit", "2G", env=SLURM)
    if seconds:
        assert spooled(sock)[0]["body"].items() >= {("time_limit_s", seconds),
                                                    ("memory_limit_bytes", 2 << 30)}
    else:
        assert "--time-limit takes a time" in done.stderr


def test_flags_win_and_another_jobs_environment_is_ignored(sock):
    hook(sock, "start", "--user", "bob", "--tag", "n=1=2", "--ranks", "", env=SLURM)
    hook(sock, "start", "--id", "other", env=SLURM)
    first, second = spooled(sock)
    assert first["body"] == {"uid": 1234, "user": "bob", "tags": {"n": "1=2"},
                             "from_scheduler": True}
    assert (second["id"], second["body"]) == ("other", {})


@pytest.mark.parametrize("args, named", [
    (["start", "--bogus"], "--bogus"), (["begin"], "begin"), ([], "start or end"),
    (["start", "x"], '"x"'), (["start", "--cpus", "3-1"], "--cpus"),
    (["start", "--ranks", "two"], "--ranks"), (["start", "-x"], "-x"),
])
def test_wrong_usage_is_named_and_changes_nothing(sock, args, named):
    done = hook(sock, *args, env=SLURM)
    assert done.returncode == 0 and named in done.stderr
    assert hook(sock, *args, "--strict", env=SLURM).returncode == 2
    assert spooled(sock) == []


def test_strict_fails_without_a_daemon(sock):
    done = hook(sock, "start", "--strict", env=SLURM)
    assert done.returncode == 1 and "waits in the spool" in done.stderr


def test_a_hung_daemon_and_then_a_full_backlog(sock):
    with listening(sock):
        for kind in ("start", "end"):
            done = hook(sock, kind, env=SLURM)
            assert done.returncode == 0 and "timed out" in done.stderr
    assert [event["event"] for event in spooled(sock)] == ["start", "end"]


def test_a_hook_that_gets_no_cpu_for_its_whole_second_keeps_the_event(sock):
    with listening(sock) as server, \
            subprocess.Popen([HOOK, "end", "--socket", sock], env=SLURM) as process, \
            server.accept()[0]:
        process.send_signal(signal.SIGSTOP)
        time.sleep(1)
        process.send_signal(signal.SIGCONT)
        assert process.wait(30) == 0
    assert len(spooled(sock)) == 1


@pytest.mark.quiet
@pytest.mark.parametrize("reply, kept", [
    (b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}", False),
    (b"HTTP/1.1 404 Not Found\r\ncontent-length: 2\r\n\r\n{}", False),
    (b"HTTP/1.1 202 Accepted\r\nContent-Length: 2\r\n\r\n{}", True),
    (b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n", True),
    (b"HTTP/1.1 200 OK\r\nContent-Length: 20\r\n\r\n{", True),
    (b"\0\xffContent-Length: 0\r\n\r\n", True),
    (b"", True),
])
def test_spools_what_is_not_safely_answered(sock, reply, kept):
    with listening(sock, reply):
        done = hook(sock, "end", env=SLURM)
    assert done.returncode == 0 and "timed out" not in done.stderr
    assert len(spooled(sock)) == kept


def test_no_room_to_spool(sock):
    done = hook(sock, "start", env=SLURM,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)))
    assert done.returncode == 0 and "cannot write" in done.stderr
    assert spooled(sock) == []


def test_a_standard_error_that_nobody_reads(sock):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while os.write(writer, b"x" * 4096):
            pass
    os.set_blocking(writer, True)
    assert hook(sock, "start", env=SLURM, stderr=writer).returncode == 0
    os.close(reader)
    assert hook(sock, "end", env=SLURM, stderr=writer).returncode == 0
    os.close(writer)
    assert len(spooled(sock)) == 2


def test_a_spool_that_is_a_link_is_not_followed(folder):
    (folder / "elsewhere").mkdir()
    (folder / "sock.spool").symlink_to(folder / "elsewhere")
    assert "cannot open" in hook(folder / "sock", "start", env=SLURM).stderr
    assert not list((folder / "elsewhere").iterdir())


def test_starts_and_ends_a_run(daemon):
    job = "12[3].a/b é"
    hook(daemon.socket, "start", "--id", job, "--app", "lmp", "--cpus", "0", "--name", "é" * 5000)
    hook(daemon.socket, "end", "--id", job, "--exit-code", "3")
    run = wait_for(lambda: (daemon.job(job) or {}).get("exit_code") and daemon.job(job))
    assert (run["state"], run["app"], run["cpus"], run["exit_code"]) == ("finished", "lmp", "0", 3)
    assert set(run["name"]) == {"é"}


def test_a_job_during_a_stop_is_kept(daemon):
    daemon.stop()
    hook(daemon.socket, "start", env=SLURM)
    hook(daemon.socket, "end", env={**SLURM, "SLURM_JOB_EXIT_CODE2": "7:0"})
    daemon.start()
    wait_for(lambda: (daemon.job("41") or {}).get("exit_code") == 7)


def test_a_job_during_a_hang_is_one_run(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    hook(daemon.socket, "start", "--id", "41")
    hook(daemon.socket, "end", "--id", "41", "--exit-code", "7")
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: (daemon.job("41") or {}).get("exit_code"))
    daemon.wait_ticks(3)
    assert [(run["state"], run["exit_code"]) for run in daemon.get("/v1/jobs")["jobs"]] == [
        ("finished", 7)]


@pytest.mark.quiet
@needs_root
def test_a_user_keeps_the_event_without_what_only_admins_may_say(daemon, folder):
    subprocess.run(
        [shutil.copy(HOOK, folder), "start", "--socket", daemon.socket], user=4321, group=4321,
        extra_groups=[], env={**SLURM, "SLURM_JOB_SLUID": "s1"}, check=True)
    assert wait_for(lambda: daemon.job("41"))["uid"] == 4321


def end_with_report(daemon, job, reports):
    daemon.start_job(job, uid=1234, app="lmp\033[2J")
    return hook(daemon.socket, "end", "--id", job, "--report-dir", reports)


@pytest.mark.quiet
@needs_root
def test_leaves_a_report_for_the_owner_alone(daemon, folder):
    reports = folder / "reports"
    reports.mkdir(0o755)
    (folder / "victim").write_text("intact")
    path = reports / f"job-..%2F1.{daemon.get('/v1/status')['host']}.txt"
    path.symlink_to(folder / "victim")
    end_with_report(daemon, "../1", reports)
    assert list(reports.iterdir()) == [path] and (folder / "victim").read_text() == "intact"
    assert (path.lstat().st_uid, path.lstat().st_mode) == (1234, stat.S_IFREG | 0o400)
    assert "Job ../1" in path.read_text() and "lmp\\x1b[2J" in path.read_text()


@pytest.mark.quiet
@needs_root
def test_leaves_no_report_where_a_user_has_a_say(daemon, folder):
    for name in ("open", "home", "home/inner", "real"):
        (folder / name).mkdir(0o755)
    (folder / "open").chmod(0o1777)
    os.chown(folder / "home", 1234, 1234)
    (folder / "link").symlink_to(folder / "real")
    for name in ("open", "home", "home/inner", "link"):
        assert "no report" in end_with_report(daemon, name, folder / name).stderr
        assert daemon.job(name)["state"] == "finished"
    assert not list(folder.rglob("job-*"))
