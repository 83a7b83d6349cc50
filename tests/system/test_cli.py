"""The client's commands, as people use them."""
import fcntl
import json
import os
import pty
import re
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
import termios

import pytest

from harness import CLIENT, coretally, needs_root, wait_for
from machine import CAN_RUN_BPF, sources
from manual import complete

HOSTILE = "x\033]0;title\007\033[2J\u009b\u202e\r"
STEERS = re.compile("[\0-\x09\x0b-\x1f\x7f-\x9f\u202e]")
SPIN = "import time\nwhile time.process_time() < 0.4: pass"


def add_runs(daemon, *runs):
    usual = {"host": "n1", "start": "2027-01-02T09:00:00Z", "runtime_s": 100, "exit_code": 0,
             "uid": 1000}
    daemon.call("POST", "/v1/import", "".join(json.dumps({**usual, **run}) for run in runs))


@pytest.mark.parametrize("args, named", [
    (["jbos"], "jbos"), (["--bogus", "jobs"], "--bogus"), (["jobs", "--bogus"], "--bogus"),
    (["jobs", "--limit"], "--limit needs"), (["jobs", "--limit", "0"], "--limit"),
    (["job"], "job ID"), (["status", "extra"], "extra"), (["run", "--tag", "x", "true"], "--tag"),
    (["job", "1", "--nodes", "n[2-1]"], "[2-1]"), (["job", "1", "--step", "1s"], "--series"),
    (["pause", "--for", "ever"], "--for"), (["jobs", "--csv", "--json"], "--csv"),
    (["job", ""], "empty"),
])
def test_wrong_usage_is_named(folder, args, named):
    done = coretally("--socket", folder / "none", *args, check=False)
    assert done.returncode == 2 and named in done.stderr and not done.stdout


def test_without_a_daemon(folder):
    sock = folder / "none"
    done = coretally("jobs", "--socket", sock, check=False)
    assert done.returncode == 1 and str(sock) in done.stderr and "systemctl" in done.stderr
    done = coretally("doctor", "--json", "--socket", sock, check=False)
    states = {check["name"]: check["state"] for check in json.loads(done.stdout)["checks"]}
    assert done.returncode == 1 and states["daemon"] == "problem" and "PMU" in states
    done = coretally("run", "--socket", sock, "touch", folder / "ran", check=False)
    assert done.returncode == 125 and not (folder / "ran").exists()


def test_a_failed_write_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([CLIENT, "--help"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "No space left" in done.stderr


def test_status_doctor_and_pause(daemon):
    sources(daemon)
    status = json.loads(coretally("--json", "--socket", daemon.socket, "status",
                                  env={"http_proxy": "http://127.0.0.1:1"}).stdout)
    said = " ".join(daemon.client("doctor").stdout.split())
    for source in status["sources"]:
        assert source["name"] in said
        assert source["available"] or " ".join(source["reason"].split()) in said
    assert "free until" in daemon.client("pause", "--for", "10m").stdout
    assert "Paused" in daemon.client("status").stdout
    daemon.client("resume")
    assert "Paused" not in daemon.client("status").stdout


def test_a_report_puts_findings_first_and_says_what_is_missing(daemon):
    add_runs(daemon, {"id": "1", "app": "lmp", "cpus": "0-7", "cpu_s": 123, "reason": "no PMU here",
                      "counters": {"cycles": None, "page-faults": 1_234_000_000},
                      "energy_j": {"package": 4500},
                      "steps": [{"name": "batch", "app": "srun", "cpu_s": 2}]})
    text = daemon.client("job", "1").stdout
    assert text.index("idle-cpus") < text.index("CPU time")
    for part in ("2m 03s", "1.23 G", "4.5 kJ", "45 W", "batch", "no PMU here",
                 "- DRAM energy, Node energy, Cycles"):
        assert part in text
    assert re.search(r"lmp +1 +0\.222 +0\.188 +84\.6%", daemon.client("waste").stdout)
    assert "no job" in daemon.client("job", "2", check=False).stderr


def test_reports_name_figures_in_words(daemon):
    counters = {"PAPI_TOT_CYC": 2e11, "instructions": 3e11, "cache-references": 1e9,
                "cache-misses": 2.5e8, "page-faults": 7, "our_event": 5, "branch-misses": None}
    add_runs(daemon, *({
        "id": job, "app": "lmp", "cpu_s": 80, "counters": counters, "energy_j": {"dram": 900},
        "name": job, "reason": "branch-misses, ours/a=1,b=2/: no such counter; n1: down",
        "steps": [{"name": "batch", "cpu_s": 80, "counters": counters}],
        "per_cpu": [{"cpu": 0, "cpu_s": 80, "counters": counters}]} for job in "12"))
    job, app, cpus = (daemon.client(*args).stdout
                      for args in (["job", "1"], ["app", "lmp"], ["job", "1", "--cpus"]))
    for text in job, app:
        for row in ("Instructions per cycle +1.5", "Clock while busy +2.5 GHz", "Page faults +",
                    "Cache miss rate +25.0%", "DRAM +", "Cycles +", "our_event +"):
            assert re.search(f"(?m)^  {row}", text), text
    assert job.startswith("Job 1 on n1") and "Cycles per cycle" not in app
    assert "  - Branch misses, ours/a=1,b=2/: no such counter\n  - n1: down\n" in job
    assert "INSTRUCTIONS PER CYCLE" in cpus and "2.5 GHz" in cpus
    assert not re.search("(?i)papi|ipc|_ghz|_ratio|_mpki|page-faults", job + app + cpus)


def test_nodes_and_steps_have_their_cpu_time_in_core_hours(daemon):
    add_runs(daemon, *({"id": "1", "host": host, "cpu_s": 360000} for host in ("n1", "n2")),
             {"id": "2", "steps": [{"name": "batch", "cpu_s": 7200}]})
    assert re.search(r"n2 .* 100 core-hours", daemon.client("job", "1").stdout)
    assert re.search(r"batch .* 2 core-hours", daemon.client("job", "2").stdout)


def test_a_comparison_says_when_its_sides_share_runs(daemon):
    add_runs(daemon, *({"id": str(day), "app": "lmp", "start": f"2026-01-0{day}T12:00:00Z",
                        "runtime_s": seconds} for day, seconds in ((1, 100), (4, 100.01), (7, 50))))
    text = daemon.client("compare", "1", "1").stdout
    assert "B took as long as A.\nNote: A and B are the same run\n" in text and "+0" not in text
    text = daemon.client("compare", "1", "4").stdout
    assert "B took as long as A." in text and "Note" not in text and "0.0%" not in text
    for sides, reason in [("a=..&b=..", "A and B are the same runs"),
                          ("a=..2026-01-05&b=2026-01-03..", "some runs are in both A and B"),
                          ("a=..2026-01-03&b=2026-01-03..", None)]:
        assert daemon.get(f"/v1/compare?app=lmp&{sides}")["reason"] == reason


def test_filters_paging_and_scaling(daemon):
    add_runs(daemon, *({"id": str(n), "app": "a/b", "threads": n, "runtime_s": seconds, "start": n}
                       for n, seconds in ((1, 100), (2, 50), (4, 40))), {"id": "9", "app": "c"})
    first = daemon.client("jobs", "--app", "a/b", "--limit", "2")
    rest = daemon.client("jobs", "--app", "a/b", "--after", first.stderr.split()[-1])
    assert re.findall(r"(?m)^\d", first.stdout + rest.stdout) == ["4", "2", "1"]
    assert re.search(r"40 s +2\.50 +62\.5% .* fastest", daemon.client("scaling", "a/b").stdout)
    assert re.search(r"Runtime +1m 03s +32\.1 s +40 s +1m 40s", daemon.client("app", "a/b").stdout)


def test_a_typed_time_is_local_like_those_shown(daemon):
    add_runs(daemon, {"id": "41", "start": "2026-07-01T23:00:00Z"})

    def listed(*flags):
        return daemon.client("jobs", *flags, env={"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}).stdout

    assert "2026-07-02 01:00" in listed("--since", "2026-07-02 01:00")
    assert "41" in listed("--since", "2026-07-02", "--until", "2026-07-02T01:00:00.5")
    assert "41" not in listed("--until", "2026-07-02 01:00") + listed("--since", "2026-07-02Z")


def test_threads_as_trees(daemon):
    times = [(11, 0, 30), (11, 1, 10), (12, 1, 20)]
    host = daemon.get("/v1/status")["host"]
    add_runs(daemon, {"id": "1", "host": host, "cpus": "0-1,999", "thread_times": [
        {"pid": 11, "tid": tid, "cpu": cpu, "cpu_s": seconds, "name": "w"}
        for tid, cpu, seconds in times]})
    assert re.search(r"PID 11 +1m 00s\n.*TID 11 w +40 s.*\n.*Core L#0 - P#0 +30 s +75\.0%\n",
                     daemon.client("threads", "1").stdout)
    by_core = daemon.client("threads", "1", "--by-core").stdout
    assert re.search(r"P#1 +30 s\n.*TID 11 w +10 s +25\.0%\n.*TID 12 w +20 s +100%", by_core)
    assert "P#999 unused" in by_core


def test_threads_show_the_ranks_first(daemon):
    helpers = [(pid, pid, 0.01) for pid in range(10, 30)]
    ranks = [(41, 41, 50), (41, 43, 0.001), (42, 42, 60)]
    add_runs(daemon, {"id": "1", "thread_times": [
        {"pid": pid, "tid": tid, "cpu": 0, "cpu_s": seconds, "name": "w"}
        for pid, tid, seconds in helpers + [(35, 35, 5)] + ranks],
        "profile": {"samples": 200, "cpu_s": {"mpi": 110}, "ranks": [
            {"rank": 1, "pid": 41, "samples": 100, "cpu_s": {"mpi": 50}},
            {"rank": 0, "pid": 42, "samples": 100, "cpu_s": {"mpi": 60}}]}})
    tree = daemon.client("threads", "1").stdout
    assert re.findall(r"(?m)^[|`]- (.*?)  ", tree) == [
        "Rank 0, PID 42", "Rank 1, PID 41", "PID 35", "20 processes that hardly ran (--all)"]
    assert "1 thread that hardly ran" in tree
    assert daemon.client("threads", "1", "--all").stdout.count("TID") == 24


def test_fields_take_the_names_of_csv_columns(daemon):
    add_runs(daemon, {"id": "1", "counters": {"cycles": 4, "instructions": 6, "a.b": 1}})
    columns = "id,counters.a.b,counters.absent,metrics.ipc"
    assert daemon.client("jobs", "--csv", "--fields", columns).stdout.split() == [
        columns, "1,1,,1.5"]
    assert "of its own" in daemon.client("jobs", "--csv", "--fields", "id.x", check=False).stderr


def test_names_cannot_steer_the_terminal(daemon):
    add_runs(daemon, {
        "id": HOSTILE, "app": HOSTILE, "name": HOSTILE, "user": HOSTILE, "host": HOSTILE,
        "reason": HOSTILE, "tags": {HOSTILE: HOSTILE}, "threads": 1, "counters": {HOSTILE: 1},
        "steps": [{"name": HOSTILE, "app": HOSTILE, "counters": {HOSTILE: 1}}],
        "per_cpu": [{"cpu": 0, "counters": {HOSTILE: 1}}],
        "thread_times": [{"pid": 1, "tid": 1, "cpu": 0, "cpu_s": 1, "name": "\033[2J"}]})
    daemon.start_job("2", app=HOSTILE, user=HOSTILE, uid=5)
    for args in (["jobs"], ["job", HOSTILE], ["job", HOSTILE, "--cpus"], ["threads", HOSTILE],
                 ["threads", HOSTILE, "--by-core"], ["apps"], ["app", HOSTILE], ["waste"],
                 ["scaling", HOSTILE], ["top"], ["app", HOSTILE + "?"], [HOSTILE]):
        done = daemon.client(*args, check=False)
        assert "\\x1b" in done.stdout + done.stderr, args
        assert not STEERS.search(done.stdout + done.stderr), args
    assert not STEERS.search(daemon.client("jobs", "--json").stdout)
    with Terminal(daemon.socket, "jobs", "--csv") as terminal:
        assert "\033" not in terminal.read_until("\\x1b")


def test_run_measures_the_command_and_its_orphans(daemon, folder):
    script = f"({sys.executable} -c '{SPIN}' &) | cat; grep Cpus_allowed_list /proc/self/status"
    cpu = max(os.sched_getaffinity(0))
    (folder / "out").write_text("an earlier, longer report" * 1000)
    done = daemon.client("run", "--json", "--output", folder / "out", "--cpus", cpu, "--tag", "n=3",
                         "--threads", "1", "--", "sh", "-c", script + "; exit 3", check=False)
    run = json.loads((folder / "out").read_text())
    assert (done.returncode, done.stdout.split()[-1], done.stderr) == (3, str(cpu), "")
    assert (run["exit_code"], run["tags"], run["cpus"]) == (3, {"n": "3"}, str(cpu))
    assert run["cpu_s"] >= 0.38 and run["app"].startswith("python")
    for view in ("--cpus", "--series"):
        assert "CPU TIME" in daemon.client("job", run["id"], view).stdout
    daemon.client("job", run["id"], "--html", folder / "page")
    pages = (folder / "page").read_text(), daemon.client("job", run["id"], "--html").stdout
    saved, piped = (re.sub(r'"time":"[^"]*"', "", page, count=1) for page in pages)
    assert saved == piped


def test_run_leaves_its_own_memory_out(daemon):
    script = "grep VmHWM /proc/$PPID/status >&2; sleep 0.3"
    done = daemon.client("run", "--json", "--output", "-", "sh", "-c", script)
    assert (json.loads(done.stdout)["peak_memory_bytes"] or 0) < int(done.stderr.split()[1]) * 1024


@needs_root
def test_run_in_a_pid_namespace(daemon):
    if subprocess.run(["unshare", "--pid", "--fork", "true"]).returncode:
        pytest.skip("cannot make a pid namespace")
    subprocess.run(["unshare", "--pid", "--fork", CLIENT, "--socket", daemon.socket, "run", "--id",
                    "j", sys.executable, "-c", SPIN], check=True,
                   env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    assert daemon.job("j")["cpu_s"] >= 0.38 and daemon.job("j")["user"] == "root"


def test_run_exits_as_a_shell_would(daemon, folder):
    for command, status in ((["true"], 0), (["no-such-command"], 127), ([folder], 126),
                            (["sh", "-c", "kill -9 $$"], 137)):
        assert daemon.client("run", *command, check=False).returncode == status
    runs = daemon.get("/v1/jobs")["jobs"]
    assert [run["exit_code"] for run in runs] == [137, 126, 127, 0]
    assert len({run["id"] for run in runs}) == 4
    # Only BPF sees a program that is gone so soon.
    assert runs[-1]["app"] == "true" or not CAN_RUN_BPF


def test_run_refuses_before_it_starts_anything(daemon, folder):
    daemon.start_job("taken")
    for flags, named in ((["--output", folder / "no/file"], "no/file"),
                         (["--id", "taken"], "taken"), (["--cpus", "0,4000"], "CPU 4000")):
        done = daemon.client("run", *flags, "touch", folder / "ran", check=False)
        assert done.returncode == 125 and named in done.stderr
    assert not (folder / "ran").exists() and len(daemon.get("/v1/jobs")["jobs"]) == 1


def start_waiting_job(daemon, script):
    process = subprocess.Popen(
        [CLIENT, "--socket", daemon.socket, "run", "--id", "j", "sh", "-c", script], text=True,
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert process.stdout.readline() == "j\n"
    return process


def test_run_passes_signals_on(daemon):
    with start_waiting_job(daemon, "echo $CORETALLY_JOB_ID; read x") as process:
        process.terminate()
        assert process.wait(30) == 143
    assert (daemon.job("j")["state"], daemon.job("j")["exit_code"]) == ("finished", 143)


def test_run_outlives_a_restart(daemon):
    with start_waiting_job(daemon, "echo j; read x; exit 4") as process:
        daemon.stop()
        process.stdin.close()
        wait_for(lambda: os.listdir(f"{daemon.socket}.spool"))
        daemon.start()
        assert process.wait(30) == 4
    wait_for(lambda: daemon.job("j")["exit_code"] == 4)


class Terminal:
    """The client on a pseudo-terminal. `shell` has job control, and runs it as "$@"."""

    def __init__(self, sock, *args, shell='exec "$@"'):
        self.master, self.slave = pty.openpty()
        self.resize(24, 80)
        self.mode = termios.tcgetattr(self.slave)
        self.unread = b""
        self.process = subprocess.Popen(
            ["env", "--default-signal", "TERM=xterm", "setsid", "--ctty", "bash", "-mc", shell, "-",
             CLIENT, "--socket", sock, *args],
            stdin=self.slave, stdout=self.slave, stderr=self.slave)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def read_until(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], 60)[0], self.unread
            self.unread += os.read(self.master, 65536)
        seen, self.unread = self.unread.split(text.encode(), 1)
        return seen.decode(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)


@pytest.mark.parametrize("leave", ["q", signal.SIGTERM])
def test_top_resizes_and_restores_the_terminal(daemon, leave):
    with Terminal(daemon.socket, "top", "--delay", "1h") as terminal:
        terminal.read_until("\033[24H")
        assert termios.tcgetattr(terminal.slave) != terminal.mode
        terminal.resize(50, 100)
        terminal.read_until("\033[50H")
        if leave == "q":
            terminal.type("j\033[Aq")
        else:
            terminal.process.send_signal(leave)
        terminal.read_until("\033[?25h\033[?1049l")
        assert terminal.process.wait(30) == (0 if leave == "q" else -leave)
        assert termios.tcgetattr(terminal.slave) == terminal.mode


def test_top_as_a_stopped_job_is_resumed_and_killed(daemon):
    shell = """
        "$@"; fg; top=$(jobs -p); kill %1
        while [[ -e /proc/$top/exe ]]; do sleep 0.02; done; echo "it is gone"
    """
    with Terminal(daemon.socket, "top", "--delay", "1h", shell=shell) as terminal:
        for _ in range(2):
            terminal.read_until("q quit")
            terminal.type("\x1a")
            terminal.read_until("\033[?1049l")
        terminal.read_until("it is gone")


def test_run_takes_an_interrupt_while_the_job_is_being_started(folder):
    def answer(peer):
        with peer:
            peer.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n{}")
            while peer.recv(65536):
                pass

    with socket.create_server(str(folder / "sock"), family=socket.AF_UNIX) as server, \
            Terminal(folder / "sock", "run", "sleep", "600") as terminal:
        server.settimeout(60)
        answer(server.accept()[0])
        start = server.accept()[0]
        terminal.type("\x03")
        terminal.read_until("^C")
        answer(start)
        answer(server.accept()[0])
        assert terminal.process.wait(30) == -signal.SIGINT


def test_top_maps_272_cpus(start_daemon):
    daemon = start_daemon(script={"topology": "pack:1 numa:4 core:17 pu:4",
                                  "busy": {"0-3": 1, "68": 1}})

    def drawn():
        """An interval that a stall has cut short may show no CPU as busy."""
        frame = daemon.client("top").stdout
        marks = "".join(line[19:] for line in frame.splitlines() if line[9:13] == "core")
        return len(marks.replace(" ", "")) == 272 and marks.count(".") == 267 and frame

    frame = wait_for(drawn, 60)
    assert max(map(len, frame.splitlines())) <= 80 and len(frame.splitlines()) <= 24


@needs_root
def test_an_ordinary_user(daemon, folder):
    daemon.start_job("theirs", uid=4321)
    program = shutil.copy(CLIENT, folder)

    def as_user(*args):
        return subprocess.run([program, "--socket", daemon.socket, *args], text=True, user=1234,
                              group=1234, extra_groups=[], capture_output=True, cwd="/")

    frame = as_user("run", "--id", "mine", program, "--socket", daemon.socket, "top")
    assert frame.returncode == 0 and "Job mine" in frame.stderr
    assert "mine" in frame.stdout and "theirs" not in frame.stdout
    assert "Only your own jobs" in frame.stdout
    for command in ("pause", "waste"):
        assert "admin" in as_user(command).stderr


def test_completion(daemon, folder):
    add_runs(daemon, {"id": "41", "app": "$(touch ran)"})

    def offers(*words):
        return complete("--socket", daemon.socket, *words, cwd=folder)

    assert offers("threads", "--by") == ["--by-core"]
    assert offers("doctor", "--se") == ["--self-test"]
    assert offers("job", "--run", "1", "") == ["41"]
    assert offers("jobs", "--outcome", "t") == ["timeout"]
    assert offers("model", "what-if", "--sl") == ["--slowdown"]
    assert offers("scaling", "") == ["\\$\\(touch\\ ran\\)"] and not (folder / "ran").exists()
