"""Imports that would take much memory, and names that would steer a terminal."""
import contextlib
import csv
import io
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

from harness import CLIENT
from records import import_records, record

MIB = 1 << 20
RUN = '{"id": "1", "start": "2027-01-01T09:00:00Z", "%s": '


def peak_bytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


BLOATED = {
    "text": (lambda: RUN % "name" + '"' + "x" * 45 * MIB + '"}', "over 16 MiB"),
    "objects": (lambda: RUN % "steps" + "[" + "{}," * 15 * MIB + "{}]}", "over 16 MiB"),
    "fewer-objects": (lambda: RUN % "steps" + "[" + "{}," * 5 * MIB + "{}]}", "objects and arrays"),
    "numbers": (lambda: RUN % "steps" + "[" + "0," * 7 * MIB + "0]}", "values"),
    "list": (lambda: "[" + "{}," * 5 * MIB + "{}]", "run 1 of the array"),
    "nesting": (lambda: RUN % "tags" + "[" * MIB + "]" * MIB + "}", "levels deep"),
}


@pytest.mark.parametrize("kind", BLOATED)
def test_a_bloated_import_is_refused_in_little_memory(daemon, folder, kind):
    make, message = BLOATED[kind]
    text = make()
    (folder / "bloated").write_text(text)
    assert message in daemon.client("import", folder / "bloated", check=False).stderr

    before = peak_bytes(daemon.process.pid)
    answer = daemon.request("POST", "/v1/import", text)
    assert answer.status == 400 and message in answer.json["error"]
    # The body itself is held whole, and a sanitizer keeps each size that its buffer had.
    assert peak_bytes(daemon.process.pid) - before < 4 * len(text) + 16 * MIB


def test_the_largest_run_and_a_long_array_are_still_imported(daemon, folder):
    threads = [{"pid": 1 + n // 32, "tid": 1 + n // 32, "name": "a", "cpu": n % 32, "cpu_s": 1,
                "wait_s": 0} for n in range(65536)]
    runs = [record("1", "a", 1, thread_times=threads), record("2", "a", 1)]
    (folder / "runs").write_text(json.dumps(runs))
    assert "2 added" in daemon.client("import", folder / "runs").stdout


def on_terminal(daemon, *args):
    ours, theirs = pty.openpty()
    with subprocess.Popen([CLIENT, "--socket", daemon.socket, *args], stdin=subprocess.DEVNULL,
                          stdout=theirs, stderr=theirs):
        os.close(theirs)
        output = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 65536):
                output += chunk
    os.close(ours)
    return output.decode()


def test_no_command_lets_a_name_steer_the_terminal(start_daemon):
    daemon = start_daemon(script={})
    evil = "E\x1b]0;\x07\x9b\x7f\x08\r\u202e"
    import_records(daemon, [record(
        evil, evil, 100 / ranks, ranks=ranks, name=evil, user=evil, host=evil, reason=evil, cpu_s=1,
        start=f"2027-01-01T0{ranks}:00:00Z", cpu_count=8, tags={evil: evil}, within=evil + "2",
        counters={evil: 5}, steps=[{"name": evil, "app": evil, "cpu_s": 1}],
        per_cpu=[{"cpu": 0, "cpu_s": 1}],
        thread_times=[{"pid": 1, "tid": 1, "name": evil, "cpu": 0, "cpu_s": 1}])
        for ranks in (1, 2)])
    daemon.start_job("live", cpus="0", name=evil, app=evil)
    query = f'SELECT *, 1 AS "{evil}" FROM runs'
    tables = [["jobs"], ["apps"], ["export"], ["sql", query], ["job", evil], ["threads", evil],
              ["scaling", evil], ["app", evil]]
    commands = [command + form for command in tables for form in ([], ["--json"], ["--csv"])]
    commands += [["job", evil, "--html", "-"], ["waste"], ["top", "--once"],
                 ["job", evil + "?"], ["sql", f'SELECT `{evil}`'], ["export", "-o", "/dev/stdout"],
                 ["run", "--app", evil, "--name", evil, "--tag", f"a={evil}", "--", "true"]]
    for command in commands:
        shown = on_terminal(daemon, *command).replace("\r\n", "\n")
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", shown), (command, shown)
        assert re.search(r"(?i)E\\(x|u00)1b", shown) or "unknown flag" in shown, (command, shown)

    piped = subprocess.run([CLIENT, "--socket", daemon.socket, "sql", "--csv", query], check=True,
                           capture_output=True).stdout.decode()
    assert not re.search("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202e]", piped)
    name, = {row["name"] for row in csv.DictReader(io.StringIO(piped, newline=""))}
    assert name.startswith("E\\x1b]0;") and "\r" in name
