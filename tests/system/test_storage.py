"""The database under faults, with the real daemon."""
import contextlib
import os
import sqlite3
import stat
import subprocess

import pytest

from harness import BUILD, DAEMON, Daemon, coretally, needs_root, wait_for
from records import import_records, record

LARGE_NODE = {"topology": "pack:2 core:128 pu:1"}


def storage(daemon):
    return daemon.get("/v1/status")["storage"]


def record_job(daemon, job):
    daemon.start_job(job, cpus="0")
    daemon.end_job(job)


def try_job(daemon, job):
    """The statuses of a job's start and end."""
    return [daemon.request("POST", f"/v1/jobs/{job}/{event}", {"cpus": "0"} if event == "start"
                           else {}).status for event in ("start", "end")]


def stored_jobs(daemon):
    return [row[0] for row in daemon.sql("SELECT job_id FROM runs WHERE state = 'finished'")]


def refusal(folder, database, env=None):
    (folder / "empty.conf").write_text("")
    done = subprocess.run([DAEMON, "--config", folder / "empty.conf", "--database", database,
                           "--socket", folder / "other-sock", "--listen", "127.0.0.1:0",
                           "--cgroup-root", folder], env=env, capture_output=True, text=True,
                          timeout=60)
    assert done.returncode == 1 and str(database) in done.stderr, done.stderr
    return done.stderr


def faulty_disk(folder):
    return {**os.environ, "LD_PRELOAD": str(BUILD / "tests/unit/samples/faulty_disk.so"),
            "DISK_FAULTS": str(folder),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}


@contextlib.contextmanager
def flag_file(path):
    path.touch()
    try:
        yield
    finally:
        path.unlink()


@contextlib.contextmanager
def write_lock(path):
    with contextlib.closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield


@contextlib.contextmanager
def filled(folder):
    with open(folder / "filler", "wb", buffering=0) as filler, contextlib.suppress(OSError):
        for _ in range(1024):
            filler.write(bytes(1 << 16))
    yield
    (folder / "filler").unlink()


@pytest.fixture
def small_disk(folder):
    """A daemon, not yet started, whose database is on a tmpfs of its own."""
    daemon = Daemon(folder, "--interval", "10ms", script=LARGE_NODE)
    daemon.database.parent.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "none",
                       daemon.database.parent]).returncode:
        pytest.skip("cannot mount a tmpfs")
    try:
        yield daemon
        daemon.stop()
    finally:
        if daemon.process:
            daemon.kill()
        subprocess.run(["umount", "--lazy", daemon.database.parent], check=True)


def ride_out(daemon, fault, reason):
    record_job(daemon, "before")
    with fault:
        wait_for(lambda: reason in (storage(daemon)["reason"] or ""), 60)
        assert try_job(daemon, "during") == [202, 202]
        assert daemon.job("during")["state"] == "finished"
        wait_for(lambda: daemon.get("/v1/status")["losses"]["dropped_samples"], 60)
        assert storage(daemon)["queued_bytes"] < 3 << 20
        daemon.wait_ticks(2)
    wait_for(lambda: stored_jobs(daemon) == ["before", "during"])
    wait_for(lambda: not storage(daemon)["failing"])
    record_job(daemon, "after")
    assert daemon.get("/v1/status")["losses"]["dropped_runs"] == 0
    daemon.stop()
    assert daemon.sql("PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("fault", ["stalled", "read-only"])
def test_a_faulty_disk_is_ridden_out(start_daemon, folder, fault):
    daemon = start_daemon("--interval", "10ms", script=LARGE_NODE, env=faulty_disk(folder))
    ride_out(daemon, flag_file(folder / fault), fault)


def test_a_held_lock_is_ridden_out(start_daemon):
    daemon = start_daemon("--interval", "10ms", script=LARGE_NODE)
    ride_out(daemon, write_lock(daemon.database), "locked")
    assert daemon.log.count("cannot write") == daemon.log.count("writing has resumed") == 1


@needs_root
def test_a_full_disk_is_ridden_out(small_disk):
    ride_out(small_disk.start(), filled(small_disk.database.parent), "full")


@needs_root
def test_a_disk_that_is_nearly_full_is_left_to_the_schedulers_runs(small_disk):
    daemon = small_disk.start()
    folder = daemon.database.parent

    def free_bytes():
        return os.statvfs(folder).f_bavail * os.statvfs(folder).f_frsize
    (folder / "filler").write_bytes(bytes(free_bytes() - (4 << 20)))
    wait_for(lambda: storage(daemon)["low_space"], 60)
    assert not storage(daemon)["failing"] and "nearly full" in storage(daemon)["reason"]
    doctor = daemon.client("doctor", check=False)
    assert doctor.returncode == 1 and "nearly full" in doctor.stdout
    assert "nearly full" in daemon.request("POST", "/v1/import", "").json["error"]
    assert "nearly full" in daemon.request("POST", "/v1/jobs/own/start", uid=1001).json["error"]
    samples = daemon.sql("SELECT max(id) FROM (SELECT id FROM blocks UNION SELECT id FROM staged)")
    for job in range(20):
        record_job(daemon, str(job))
    wait_for(lambda: daemon.get("/v1/status")["losses"]["dropped_samples"])
    assert len(stored_jobs(daemon)) == 20 and free_bytes() > 512 << 10
    assert daemon.sql("SELECT count(*) FROM staged WHERE id > ?", *samples[0]) == [(0,)]

    (folder / "filler").unlink()
    wait_for(lambda: not storage(daemon)["low_space"])
    daemon.start_job("own", caller=1001)
    wait_for(lambda: daemon.sql("SELECT id FROM staged WHERE id > ?", *samples[0]), 30)


@needs_root
def test_pruning_makes_room_on_a_disk_that_counts_as_full(small_disk):
    daemon = small_disk.start()
    folder = daemon.database.parent
    cpus = [{"cpu": cpu, "cpu_s": cpu / 7} for cpu in range(256)]
    import_records(daemon, [record(str(job), "a", 1, per_cpu=cpus, start="2026-01-01")
                            for job in range(400)])
    daemon.stop()
    disk = os.statvfs(folder)
    (folder / "filler").write_bytes(bytes(disk.f_bavail * disk.f_frsize - (400 << 10)))
    daemon.start()
    wait_for(lambda: storage(daemon)["failing"])
    assert "400 runs" in daemon.client("prune", "--before", "2026-02-01").stdout
    wait_for(lambda: not storage(daemon)["failing"])
    record_job(daemon, "after")


@contextlib.contextmanager
def mounted_read_only(folder):
    subprocess.run(["mount", "-o", "remount,ro", folder], check=True)
    yield
    subprocess.run(["mount", "-o", "remount,rw", folder], check=True)


@needs_root
@pytest.mark.parametrize("fault", [filled, mounted_read_only,
                                   lambda folder: write_lock(folder / "coretally.db")],
                         ids=["full", "read-only", "locked"])
def test_it_starts_on_a_database_that_it_can_only_read(small_disk, fault):
    daemon = small_disk.start()
    record_job(daemon, "before")
    daemon.stop()
    with fault(daemon.database.parent):
        daemon.start()
        assert [run["id"] for run in daemon.get("/v1/jobs")["jobs"]] == ["before"]
        assert try_job(daemon, "during") == [202, 202]
    wait_for(lambda: stored_jobs(daemon) == ["before", "during"])


@pytest.mark.parametrize("place", ["header", "page", "end"])
def test_a_corrupt_database_is_set_aside(daemon, place):
    try_job(daemon, "old")
    daemon.stop()
    damaged = bytearray(daemon.database.read_bytes())
    if place == "end":
        del damaged[len(damaged) // 2:]
    else:
        start = 0 if place == "header" else 8192
        damaged[start:start + 4096] = b"x" * 4096
    asides = set()
    for _ in range(2):
        daemon.database.write_bytes(damaged)
        daemon.start()
        asides.add(storage(daemon)["set_aside"])
        assert "set aside" in daemon.log
        record_job(daemon, "new")
        assert stored_jobs(daemon) == ["new"]
        daemon.stop()
    assert [(daemon.folder / name).read_bytes() == damaged for name in asides] == [True, True]


def test_corruption_that_a_reader_finds_is_set_aside(daemon):
    try_job(daemon, "old")
    daemon.restart()
    identity, secret = daemon.job("old")["daemon_id"], daemon.get("/v1/sender")["secret"]
    page, = daemon.sql("SELECT rootpage FROM sqlite_master WHERE name = 'block_jobs_by_job'")[0]
    with open(daemon.database, "r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"x" * 4096)
    # Another's commit makes the daemon forget the pages that it has.
    with contextlib.closing(sqlite3.connect(daemon.database, timeout=30)) as db, db:
        db.execute("INSERT INTO documents VALUES ('note', '')")
    assert "corrupt" in daemon.request("GET", "/v1/jobs/old/series").text
    wait_for(lambda: storage(daemon)["set_aside"])
    record_job(daemon, "new")
    assert [run["id"] for run in daemon.get("/v1/jobs")["jobs"]] == ["new"]
    assert identity and daemon.job("new")["daemon_id"] == identity
    assert len(secret) == 32 and daemon.get("/v1/sender")["secret"] == secret


@pytest.mark.parametrize("change, message", [
    ("PRAGMA user_version = 999", "newer version"),
    ("PRAGMA application_id = 0", "another program"),
])
def test_a_database_that_is_not_ours_to_write_is_refused_untouched(daemon, folder, change, message):
    daemon.stop()
    subprocess.run(["sqlite3", daemon.database, change], check=True)
    before = daemon.database.read_bytes(), os.listdir(daemon.database.parent)
    assert message in refusal(folder, daemon.database)
    assert (daemon.database.read_bytes(), os.listdir(daemon.database.parent)) == before
    assert message in coretally("sql", "--database", daemon.database, "SELECT 1",
                                check=False).stderr


def test_some_other_file_is_left_alone(folder):
    (folder / "notes.txt").write_text("not a database\n" * 100)
    assert "not a database" in refusal(folder, folder / "notes.txt")
    assert (folder / "notes.txt").read_text() == "not a database\n" * 100


def test_a_second_daemon_is_refused_under_any_name(daemon, folder):
    (folder / "alias.db").symlink_to(daemon.database)
    for path in daemon.database, folder / "alias.db":
        assert "another coretallyd" in refusal(folder, path)
    record_job(daemon, "1")


def test_nfs_is_named(folder):
    with flag_file(folder / "nfs"):
        assert "NFS" in refusal(folder, folder / "new.db", faulty_disk(folder))
    assert not (folder / "new.db").exists()


@pytest.mark.parametrize("umask", [0, 0o077])
def test_modes(start_daemon, folder, umask):
    daemon = start_daemon(umask=umask)
    coretally("backup", "--database", daemon.database, daemon.database.parent / "copy", umask=umask)

    def modes():
        return {path.name: stat.S_IMODE(path.stat().st_mode)
                for path in [daemon.database.parent, *daemon.database.parent.iterdir()]}
    private = dict.fromkeys(["coretally.db", "coretally.db-wal", "coretally.db-shm", "copy"], 0o640)
    assert modes() == {"data": 0o750, **private}
    daemon.stop()
    daemon.database.parent.chmod(0o755)
    daemon.database.chmod(0o644)
    daemon.start()
    assert modes() == {"data": 0o755, **private}


def test_the_open_minute_is_recovered_after_a_kill(start_daemon):
    daemon = start_daemon(script={})
    daemon.start_job("1", cpus="0")
    daemon.wait_ticks(3)
    assert daemon.get("/v1/jobs/1/series")["points"]
    daemon.kill()
    total = int(coretally("sql", "--csv", "--database", daemon.database, "SELECT sum(value) FROM "
                          "samples WHERE job_id = '1' AND event = 'cycles'").stdout.split()[1])
    daemon.flags += ["--interval", "30s"]
    daemon.start()
    wait_for(lambda: daemon.sql("SELECT sum(value) FROM minute_samples WHERE job_id = '1' AND "
                                "event = 'cycles'") == [(total,)])


def test_the_size_cap_holds_and_runs_stay(start_daemon):
    daemon = start_daemon("--interval", "10ms", "--max-size", "1MiB", script=LARGE_NODE)
    try_job(daemon, "1")
    first = wait_for(lambda: storage(daemon)["oldest_full_resolution"])
    run = daemon.job("1")
    wait_for(lambda: (storage(daemon)["oldest_full_resolution"] or first) > run["end"], 120)
    assert daemon.job("1")["counters"] == run["counters"]
    series = daemon.get("/v1/jobs/1/series")
    assert series["step_s"] == 60
    cpu_s = sum(point["cpu_s"] or 0 for point in series["points"])
    assert cpu_s == pytest.approx(run["cpu_s"], abs=1e-6)
    daemon.stop()
    assert daemon.sql("SELECT sum(pgsize) <= 1048576 FROM dbstat WHERE name LIKE '%minute%' OR "
                      "name LIKE 'block%' OR name = 'staged'") == [(1,)]


def test_a_series_says_when_its_samples_cover_only_part_of_the_run(start_daemon):
    daemon = start_daemon("--keep-free", "1000T", script={})
    daemon.start_job("1", cpus="0")
    daemon.wait_ticks(20)
    daemon.get("/v1/jobs/1/series")
    daemon.flags = []
    daemon.restart().wait_ticks(3)
    run = daemon.end_job("1")
    series = daemon.get("/v1/jobs/1/series")
    counted = [point for point in series["points"] if point["counters"]["cycles"] is not None]
    assert 0 < sum(point["span_s"] for point in counted) < run["runtime_s"] - 1
    assert sum(point["cpu_s"] or 0 for point in series["points"]) > 1
    assert "the samples cover" in series["reason"]
    assert "the samples cover" in daemon.client("job", "1", "--series").stdout
