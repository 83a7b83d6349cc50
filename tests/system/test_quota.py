"""The quota of disk for ordinary users' own runs."""
import contextlib
import datetime
import re
import signal
import sqlite3
import time

from harness import needs_root, wait_for

pytestmark = needs_root

USER, OTHER = 1001, 1062
QUOTA = 1 << 19
TAGS = {f"tag{n}": "x" * 200 for n in range(30)}


def post(daemon, uid, job, event, **fields):
    """Waits out the limit on the rate of events, which answers 429 too."""
    def answer():
        reply = daemon.request("POST", f"/v1/jobs/{job}/{event}", fields, uid=uid)
        return "in a few seconds" not in reply.text and reply
    return wait_for(answer, 60)


def used_bytes(daemon):
    return daemon.sql("SELECT sum(pgsize) FROM dbstat WHERE name LIKE '%run\\_%' ESCAPE '\\' "
                      "AND name NOT LIKE '%minutes%' OR name LIKE 'runs%'")[0][0]


def use_up(daemon, uid):
    """Each run has large tags and an application of its own. Gives the refusal."""
    for job in range(100):
        answer = post(daemon, uid, job, "start", tags=TAGS, app=f"{uid}-{job}")
        if answer.status == 429:
            return answer.json["error"]
        assert post(daemon, uid, job, "end", exit_code=0).status in (200, 202)
    raise AssertionError("no start was refused")


def test_the_quota_bounds_what_a_user_adds_to_the_file(start_daemon):
    daemon = start_daemon("--interval", "1h", script={}, config="user-quota = 512KiB")
    assert post(daemon, USER, "open", "start").status in (200, 202)
    before = used_bytes(daemon)
    refusal = use_up(daemon, USER)
    assert 0.95 * QUOTA < used_bytes(daemon) - before < 1.25 * QUOTA
    assert "0.5 MiB a day" in refusal and "user-quota" in refusal
    frees = datetime.datetime.fromisoformat(re.search(r"frees up at (\S+)Z", refusal)[1] + "+00:00")
    assert 86400 - 600 < frees.timestamp() - time.time() <= 86400

    # Nor can a run that has ended be made larger.
    assert post(daemon, USER, "0", "end", tags=TAGS | {"more": "x"}).status == 429
    assert post(daemon, USER, "open", "end", exit_code=3).json["exit_code"] == 3
    assert post(daemon, OTHER, "mine", "start").status in (200, 202)
    daemon.start_job("4711", uid=USER)

    daemon.restart()
    assert "user-quota" in post(daemon, USER, "again", "start").json["error"]
    daemon.config.write_text("user-quota = none")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: post(daemon, USER, "again", "start").status != 429)


def test_the_quota_is_20_mib_and_frees_up_after_a_day(start_daemon):
    daemon = start_daemon("--interval", "1h", script={})
    daemon.stop()
    now_us = int(time.time() * 1e6)
    with contextlib.closing(sqlite3.connect(daemon.database)) as db, db:
        db.executemany("INSERT INTO user_usage VALUES (?, ?, ?)", [
            (1001, now_us - 86000 * 10 ** 6, 20 << 20), (1002, now_us - 86401 * 10 ** 6, 20 << 20),
            (1003, now_us, (20 << 20) - 1)])
    daemon.start()
    assert [post(daemon, uid, "1", "start", tags=TAGS).status // 100
            for uid in (1001, 1002, 1003)] == [4, 2, 2]
    assert "20 MiB a day" in post(daemon, 1001, "1", "start").json["error"]
    wait_for(lambda: daemon.sql("SELECT bytes < 1e5 FROM user_usage WHERE uid = 1002") == [(1,)])


def test_storing_a_run_again_costs_nothing(start_daemon):
    daemon = start_daemon("--interval", "1h", script={}, config="user-quota = 60KiB")
    for _ in range(20):
        assert post(daemon, USER, "1", "start", tags=TAGS).status in (200, 202)
    assert post(daemon, USER, "2", "start").status in (200, 202)
