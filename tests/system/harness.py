"""Runs the real programs and talks to them over real sockets."""
import contextlib
import datetime
import http.client
import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
import tempfile
import time
import urllib.parse
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CORETALLY_BUILD", ROOT / "build")).resolve()
DAEMON = BUILD / "daemon/coretallyd"
SCRIPTED_DAEMON = BUILD / "tests/support/coretallyd-scripted"
CLIENT = BUILD / "cli/coretally"
HOOK = BUILD / "cli/coretally-hook"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def outside_data(name):
    """A public data file that is kept outside the project; skips the test without it."""
    path = ROOT.parent / "shared/data" / name
    if not path.exists():
        pytest.skip(f"the public data set {name} is not beside this checkout")
    return path


@contextlib.contextmanager
def scratch_folder(parent=None):
    """One that other users can enter, with a path short enough for a socket."""
    with tempfile.TemporaryDirectory(prefix="ct-", dir=parent) as name:
        os.chmod(name, 0o755)
        yield Path(name)


def wait_for(probe, timeout=15):
    """Polls until `probe` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def quote(text):
    return urllib.parse.quote(text, safe="")


def coretally(*args, check=True, **options):
    done = subprocess.run([CLIENT, *map(str, args)], capture_output=True, text=True, timeout=120,
                          **options)
    assert not check or done.returncode == 0, done.stderr
    return done


@contextlib.contextmanager
def acting_as(uid):
    """Sockets made inside belong to that user."""
    if uid is None:
        yield
        return
    os.setegid(uid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


class Answer:
    def __init__(self, response):
        self.status = response.status
        self.headers = response.headers
        self.text = response.read().decode()

    @property
    def json(self):
        return json.loads(self.text)


class Daemon:
    """One coretallyd on loopback. With `script`, a dict, it runs on the scripted machine of
    tests/support/scripted.h; `config` is the text of its configuration file."""

    def __init__(self, folder, *flags, script=None, config="", env=None, **popen):
        self.folder = folder
        self.socket = folder / "sock"
        self.database = folder / "data/coretally.db"
        self.config = folder / "coretally.conf"
        self.config.write_text(config)
        self.flags = [str(flag) for flag in flags]
        self.env = {**os.environ, **(env or {})}
        self.popen = popen
        self.program = DAEMON
        self.process = None
        if script is not None:
            self.program = SCRIPTED_DAEMON
            self.env["CORETALLY_SCRIPT"] = str(folder / "script.json")
            self.rescript(script)

    def rescript(self, script):
        (self.folder / "script.new").write_text(json.dumps(script))
        (self.folder / "script.new").rename(self.folder / "script.json")

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def start(self):
        command = [self.program, "--config", self.config, "--database", self.database,
                   "--socket", self.socket]
        # Empty folders keep out the jobs of other tests, and the host's own energy meters.
        (self.folder / "no-cgroups").mkdir(exist_ok=True)
        (self.folder / "no-meters").mkdir(exist_ok=True)
        defaults = {"--listen": "127.0.0.1:0", "--interval": "100ms",
                    "--cgroup-root": self.folder / "no-cgroups",
                    "--sysfs": self.folder / "no-meters"}
        for flag, value in defaults.items():
            key = flag[2:].replace("-", ".")
            if flag not in self.flags and not re.search(rf"(?im)^\W*{key}\s*[=:]",
                                                        self.config.read_text()):
                command += [flag, value]
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(command + self.flags, stderr=log, env=self.env,
                                            **self.popen)
        wait_for(lambda: "ready" in self.log or self.process.poll() is not None, 60)
        assert self.process.poll() is None, self.log
        found = re.search(r"ready.* (https?://\S+:(\d+))", self.log)
        self.url, self.port = (found[1], int(found[2])) if found else (None, None)
        return self

    def stop(self):
        if self.process and self.process.returncode is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            assert self.process.wait(30) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        return self.start()

    def connect(self, tcp=False, uid=None):
        with acting_as(uid):
            peer = socket.socket(socket.AF_INET if tcp else socket.AF_UNIX)
            peer.connect(("127.0.0.1", self.port) if tcp else str(self.socket))
        peer.settimeout(30)
        return peer

    def request(self, method, path, body=None, tcp=False, uid=None, headers=None):
        if isinstance(body, (dict, list)):
            body = json.dumps(body)
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = self.connect(tcp, uid)
            connection.request(method, path, body, headers or {})
            return Answer(connection.getresponse())

    def call(self, method, path, body=None, **options):
        """Sends the request once. After a 202, which a slow disk gives, waits until the change is
        stored and reads it back."""
        answer = self.request(method, path, body, **options)
        if answer.status == 202:
            if method == "POST":
                path = path.rsplit("/", 1)[0]
                wait_for(lambda: self.has_stored(answer.json), 60)
            else:
                wait_for(lambda: self.request("GET", path, **options).json == answer.json, 60)
            answer = self.request("GET", path, **options)
        assert answer.status == 200, answer.text
        return answer.json

    def has_stored(self, run):
        """Whether the database has that run, in its state or a later one."""
        start_us = datetime.datetime.fromisoformat(run["start"][:-1] + "+00:00").timestamp() * 1e6
        # A database that was deleted may not have been made again yet.
        with contextlib.suppress(sqlite3.OperationalError):
            return self.sql("SELECT 1 FROM runs WHERE job_id = ? AND abs(start_us - ?) < 1000 AND "
                            "? IN (state, 'running')", run["id"], start_us, run["state"])

    def get(self, path, **options):
        return self.call("GET", path, **options)

    def start_job(self, job, caller=None, **fields):
        return self.call("POST", f"/v1/jobs/{quote(job)}/start", fields, uid=caller)

    def end_job(self, job, caller=None, **fields):
        return self.call("POST", f"/v1/jobs/{quote(job)}/end", fields, uid=caller)

    def end_job_for_good(self, job, **fields):
        """A brief job's run is stored once more when its owner's name has been looked up."""
        self.end_job(job, **fields)
        wait_for(lambda: self.sql("SELECT 1 FROM runs WHERE job_id = ? AND user IS NOT NULL", job))

    def job(self, job):
        """The latest run of that id, or None."""
        answer = self.request("GET", f"/v1/jobs/{quote(job)}")
        return answer.json if answer.status == 200 else None

    def wait_ticks(self, count=1):
        goal = self.get("/v1/status")["samples"] + count
        wait_for(lambda: self.get("/v1/status")["samples"] >= goal, 60)

    def client(self, *args, **options):
        env = {**os.environ, "CORETALLY_SOCKET": str(self.socket), **options.pop("env", {})}
        return coretally(*args, env=env, **options)

    def sql(self, query, *parameters):
        with contextlib.closing(sqlite3.connect(f"file:{self.database}?mode=ro", uri=True)) as db:
            return db.execute(query, parameters).fetchall()
