"""Plays a scheduler: its cgroups, as plain folders, and its hooks' spool."""
import json
import os

from harness import wait_for


def make(root, name):
    (root / name).mkdir(parents=True)


def remove(root, name):
    for folder, _, _ in os.walk(root / name, topdown=False):
        os.rmdir(folder)


def runs(daemon):
    return [(run["id"], run["run"], run["state"])
            for run in reversed(daemon.get("/v1/jobs?limit=1000")["jobs"])]


def expect(daemon, *expected):
    wait_for(lambda: runs(daemon) == list(expected))


def spool(daemon, event, job, time_s, **body):
    name = f"{round(time_s * 1e6)}-1.json"
    record = {"event": event, "id": job, "time_us": round(time_s * 1e6), "body": body}
    folder = daemon.folder / "sock.spool"
    (folder / ".new").write_text(json.dumps(record))
    (folder / ".new").rename(folder / name)
