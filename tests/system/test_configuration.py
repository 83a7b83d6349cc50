"""Flags, the configuration file, reloading and privilege."""
import os
import pwd
import re
import signal
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from harness import DAEMON, ROOT, Daemon, needs_root, wait_for
from machine import BUILD_OPTIONS, source


def refusal(folder, *flags):
    done = subprocess.run([DAEMON, "--database", folder / "new/db", "--socket", folder / "new/sock",
                           "--listen", "none", *flags], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and not (folder / "new").exists()
    return done.stderr


@pytest.mark.parametrize("flags, named", [
    (["--intervall", "1s"], "--intervall"), (["-x"], "-x"), (["stray"], "stray"),
    (["--interval"], "--interval"), (["--interval", "1ms"], "10ms"),
    (["--interval", "soon"], "soon"), (["--events", "cycles,instrucions"], "instrucions"),
    (["--config", "/no/such.conf"], "/no/such.conf"), (["--sysfs", "/no/such"], "/no/such"),
    (["--cgroup-root", "/no/such"], "/no/such"), (["--user", "no-such-user"], "no-such-user"),
    (["--job-pattern", "a/b"], "{id}"), (["--job-pause", "maybe"], "alone|always|never"),
    (["--idle-power", "12,5"], "12,5"), (["--max-size", "big"], "big"),
])
def test_a_wrong_flag_is_named_and_changes_nothing(folder, flags, named):
    assert named in refusal(folder, *flags)


@pytest.mark.parametrize("line, named", [
    ("intervall = 1s", "intervall"), ("interval = fast", "fast"), ("just words", "KEY = VALUE"),
    ("events = cycels", "cycels"), ("interval =", "needs a value"),
])
def test_a_wrong_line_is_named_with_its_place(folder, line, named):
    (folder / "c.conf").write_text(f"# first\n\n{line}\nkeep-full = 1h\n")
    message = refusal(folder, "--config", folder / "c.conf")
    assert f"{folder}/c.conf:3" in message and named in message


def test_utf_16_is_named(folder):
    (folder / "c.conf").write_text("interval = 1s\n", encoding="utf-16")
    assert "UTF-8" in refusal(folder, "--config", folder / "c.conf")


@pytest.mark.parametrize("text", [
    "interval = 250ms\nevents = page-faults,cycles\n",
    "\ufeffinterval = 250ms\r\nevents = page-faults,cycles\r\n",
    "[Coretally]\n  INTERVAL=250 MS  \n\t Events  =  page-faults , cycles",
    "interval: 0.25s ; quick\r\revents = \"page-faults,cycles\"  # two\rKeep_Full = 2 days\r",
    f"# {'long ' * 99}\ninterval = 250ms\nevents = page-faults,{' ' * 300}cycles\n",
])
def test_files_as_people_save_them_read_the_same(start_daemon, text):
    daemon = start_daemon(script={}, config=text)
    assert daemon.get("/v1/status")["interval_s"] == 0.25
    events = daemon.get("/v1/events")["events"]
    assert [each["name"] for each in events] == ["page-faults", "cycles"]


def test_a_flag_overrides_the_file(start_daemon):
    daemon = start_daemon("--interval", "2s", script={}, config="interval = 250ms\n")
    assert daemon.get("/v1/status")["interval_s"] == 2


def test_the_sample_configuration_names_every_key_and_is_valid(folder):
    sample = (ROOT / "config/coretally.conf").read_text()
    usage = subprocess.check_output([DAEMON, "--help"], text=True).split("in that file:")[1]
    keys = set(re.findall(r"^  --(\S+)", usage, re.M))
    assert set(re.findall(r"^#(\S+) =", sample, re.M)) == keys
    assert set(re.findall(r"^\| `(\S+)` \|", (ROOT / "docs/configuration.md").read_text(),
                          re.M)) >= keys
    (folder / "c.conf").write_text(re.sub(r"(?m)^#(\S+ =)", r"\1", sample))
    subprocess.run([DAEMON, "--config", folder / "c.conf", "--check"], check=True)


def reload(daemon, text):
    before = daemon.log.count("configuration")
    daemon.config.write_text(text)
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.log.count("configuration") > before)


def test_a_reload_leaves_no_gap(start_daemon):
    daemon = start_daemon(script={}, config="interval = 100ms\nevents = cycles,page-faults\n")
    daemon.start_job("j", cpus="0")
    daemon.wait_ticks(2)
    reload(daemon, "interval = 50ms\nevents = cycles,page-faults\n")
    assert daemon.get("/v1/status")["interval_s"] == 0.05
    reload(daemon, "interval = 50ms\nevents = instructions,cycles\n")
    daemon.wait_ticks(4)
    run = daemon.end_job("j")
    assert run["coverage"]["cycles"] > 0.99
    assert run["counters"]["cycles"] == approx(2e9 * run["runtime_s"], rel=0.01)
    for event, rate in (("page-faults", 1e5), ("instructions", 3e9)):
        assert 0 < run["coverage"][event] < 1
        assert run["counters"][event] == approx(rate * run["coverage"][event] * run["runtime_s"],
                                                rel=0.01)


@pytest.mark.parametrize("line", ["events = cycels", "intervall = 1s", "admin-group = no-such"])
def test_a_bad_reload_keeps_the_old_configuration(start_daemon, line):
    daemon = start_daemon(script={}, config="interval = 100ms\n")
    reload(daemon, f"interval = 50ms\n{line}\n")
    assert "rejected" in daemon.log and daemon.get("/v1/status")["interval_s"] == 0.1
    daemon.wait_ticks()


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return dict(line.split(":\t", 1) for line in lines if ":\t" in line)


@needs_root
@pytest.mark.parametrize("user", ["root", "nobody"])
def test_only_the_helper_keeps_privilege(start_daemon, user):
    if user != "root" and "libasan" in subprocess.check_output(["ldd", DAEMON], text=True):
        environment = {"ASAN_OPTIONS": "detect_leaks=0"}
    else:
        environment = {}
    daemon = start_daemon("--user", user, env=environment)
    for task in Path(f"/proc/{daemon.process.pid}/task").iterdir():
        status = status_of(task.name)
        assert int(status["Uid"].split()[0]) == pwd.getpwnam(user).pw_uid
        assert {int(status[f"Cap{kind}"], 16) for kind in ("Eff", "Prm", "Amb", "Bnd")} == {0}
    daemon.call("POST", "/v1/pause")
    assert "perf_event" not in subprocess.getoutput(f"ls -l /proc/{daemon.process.pid}/fd")
    daemon.call("POST", "/v1/resume")
    daemon.start_job("j", cpus="0")
    daemon.wait_ticks()
    assert daemon.end_job("j")["counters"]["context-switches"] is not None
    assert daemon.database.stat().st_mode & 0o777 == 0o640
    assert daemon.database.parent.stat().st_mode & 0o777 == 0o750


def test_the_daemon_stops_if_its_helper_dies(daemon):
    pid = daemon.process.pid
    os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGKILL)
    assert daemon.process.wait(30) == 1 and "helper" in daemon.log


@needs_root
def test_without_privilege_it_runs_and_says_how_to_get_the_rest(folder):
    os.chown(folder, 4001, 4001)
    daemon = Daemon(folder, user=4001, group=4001)
    daemon.program = folder / "coretallyd"
    daemon.program.write_bytes(DAEMON.read_bytes())
    daemon.program.chmod(0o755)
    try:
        daemon.start().start_job("j", caller=4001, cpus="0")
        daemon.wait_ticks()
        assert daemon.end_job("j", caller=4001)["cpu_s"] is not None
        assert ("root" if BUILD_OPTIONS["bpf"] else "-Dbpf=true") in source(daemon, "bpf")["remedy"]
    finally:
        daemon.stop()
