"""The harness hides no failure."""
import contextlib
import sqlite3

import pytest

from machine import CAN_RUN_BPF, need_exact


def test_a_change_is_sent_once_and_then_awaited(start_daemon, monkeypatch):
    daemon = start_daemon(script={})
    daemon.start_job("j", cpus="0")
    sent, request = [], daemon.request

    def request_while_locked(method, *args, **options):
        with contextlib.closing(sqlite3.connect(daemon.database, timeout=30)) as db:
            if method == "POST":
                db.execute("BEGIN IMMEDIATE")
            answer = request(method, *args, **options)
        sent.append((method, answer.status))
        return answer

    monkeypatch.setattr(daemon, "request", request_while_locked)
    run = daemon.end_job("j", exit_code=3)
    assert sent == [("POST", 202), ("GET", 200)] and run["exit_code"] == 3
    assert daemon.sql("SELECT state, exit_code FROM runs") == [("finished", 3)]


@pytest.mark.skipif(not CAN_RUN_BPF, reason="needs root and a kernel with BTF")
def test_a_daemon_without_bpf_fails_where_it_could_have_had_it(start_daemon):
    with pytest.raises(AssertionError, match="BPF"):
        need_exact(start_daemon("--attribution", "cpus"))
