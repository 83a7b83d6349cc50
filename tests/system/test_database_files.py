"""rm, mv and cp on the database's files, under a running daemon."""
import contextlib
import shutil
import sqlite3
import subprocess
import threading
import time

import pytest

from harness import coretally, wait_for


def record_jobs(daemon, *jobs):
    """Each start and end is answered with 200, and so is promised to be on disk."""
    for job in jobs:
        daemon.start_job(job, cpus="0")
        daemon.end_job(job)


def jobs_in(path, state="finished"):
    with contextlib.closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return {row[0] for row in db.execute("SELECT job_id FROM runs WHERE state = ?", [state])}


def remove(daemon, *suffixes):
    """Once the first is gone, the daemon may get to the others first."""
    for suffix in suffixes:
        path = daemon.database.with_name(daemon.database.name + suffix)
        path.unlink(missing_ok=suffix != suffixes[0])


@pytest.fixture
def node(start_daemon):
    """A daemon that has stored the job "old", and has an idle reader."""
    daemon = start_daemon(script={})
    record_jobs(daemon, "old")
    return daemon


@pytest.fixture
def backup(node):
    """A backup that has "old", of a database that has "since" too."""
    path = node.folder / "backup.db"
    coretally("backup", "--database", node.database, path)
    record_jobs(node, "since")
    # An ended run is written again when its node totals or its user's name come in. After a restart
    # no such write is left that could go to the restored file.
    node.restart()
    node.start_job("running", cpus="1")
    node.get("/v1/jobs")
    return path


@pytest.mark.parametrize("end", ["stop", "kill"])
@pytest.mark.parametrize("gone, kept", [
    ([""], set()), (["", "-wal", "-shm"], set()), (None, set()),
    (["-wal"], {"old"}), (["-shm"], {"old"}), (["-wal", "-shm"], {"old"}),
], ids=["database", "all", "folder", "wal", "shm", "wal-and-shm"])
def test_what_is_acknowledged_after_a_deletion_is_kept(node, gone, kept, end):
    if gone:
        remove(node, *gone)
    else:
        shutil.rmtree(node.database.parent)
    jobs = {str(number) for number in range(20 if gone == [""] else 2)}
    record_jobs(node, *jobs)
    assert "deleted" in node.get("/v1/status")["storage"]["notice"]
    getattr(node, end)()
    assert jobs_in(node.database) >= jobs | kept


def test_a_deleted_log_is_saved_without_waiting_for_a_write(node):
    remove(node, "-wal")
    wait_for(lambda: "nothing is lost" in node.log)
    node.kill()
    assert jobs_in(node.database) == {"old"}


def test_a_file_that_is_moved_away_is_whole(node):
    node.database.rename(node.folder / "moved.db")
    record_jobs(node, "new")
    assert jobs_in(node.folder / "moved.db") == {"old"}
    node.stop()
    assert "new" in jobs_in(node.database)


@contextlib.contextmanager
def queries_going_on(daemon):
    done = threading.Event()

    def ask():
        while not done.is_set():
            daemon.request("GET", f"/v1/jobs?since={time.time() - 3600}")
    threads = [threading.Thread(target=ask) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


def test_a_backup_that_is_moved_in_is_used_and_the_old_file_is_kept(node, backup):
    with queries_going_on(node):
        backup.rename(node.database)
        record_jobs(node, "new")
    storage = node.get("/v1/status")["storage"]
    aside, = node.database.parent.glob("*.replaced-*")
    assert str(aside) in storage["notice"] and str(aside) in node.client("doctor", "--json").stdout
    assert storage["set_aside"] is None
    node.stop()
    assert jobs_in(node.database) == {"old", "new"}
    assert jobs_in(aside) == {"old", "since"}
    assert jobs_in(aside, "running") == {"running"}


def test_a_backup_that_is_moved_in_is_safe_from_other_programs_at_once(node, backup):
    backup.rename(node.database)
    wait_for(lambda: "replaced" in node.log)
    assert jobs_in(node.database) == {"old"}


@pytest.mark.parametrize("maker", ["coretally", "sqlite3"])
def test_a_backup_that_is_copied_over_is_used(node, backup, maker):
    if maker == "sqlite3":
        subprocess.run(["sqlite3", backup, "PRAGMA journal_mode = WAL"], check=True)
    shutil.copyfile(backup, node.database)
    record_jobs(node, "new")
    storage = node.get("/v1/status")["storage"]
    assert "overwritten" in storage["notice"] and storage["set_aside"] is None
    node.stop()
    assert jobs_in(node.database) == {"old", "new"}


def test_a_copy_in_progress_is_waited_for(node, backup):
    data = backup.read_bytes()
    with open(node.database, "wb", buffering=0) as file:
        file.write(data[:8192])
        assert node.request("POST", "/v1/jobs/new/start", {"cpus": "0"}).status == 202
        file.write(data[8192:])
    node.request("POST", "/v1/jobs/new/end")
    node.stop()
    assert jobs_in(node.database) == {"old", "new"}


def test_a_backup_is_not_paired_with_the_log_that_a_crash_left(node, backup):
    node.kill()
    backup.rename(node.database)
    node.start()
    node.stop()
    assert jobs_in(node.database) == {"old"}


def test_other_programs_checkpoints_are_no_change_of_files(node):
    done = threading.Event()

    def checkpoint():
        with contextlib.closing(sqlite3.connect(node.database, timeout=30)) as db:
            while not done.wait(0.001):
                db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                node.database.touch()
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            db.execute("VACUUM")
    thread = threading.Thread(target=checkpoint)
    thread.start()
    try:
        record_jobs(node, *map(str, range(30)))
    finally:
        done.set()
        thread.join()
    record_jobs(node, "last")
    assert node.get("/v1/status")["storage"]["notice"] is None
    assert len(jobs_in(node.database)) == 32


def test_database_bytes_is_the_size_on_disk(start_daemon):
    daemon = start_daemon("--interval", "1h", script={})
    record_jobs(daemon, *map(str, range(10)))
    wait_for(lambda: daemon.get("/v1/status")["storage"]["database_bytes"] ==
             sum(path.stat().st_size for path in daemon.database.parent.iterdir()))
