"""coretally sql and backup, and the extension in stock sqlite3."""
import csv
import io
import json
import shutil
import subprocess

import pytest

from harness import BUILD, CLIENT, coretally, needs_root, wait_for

EXTENSION = BUILD / "store/samples/coretally.so"


def sqlite3(database, *commands):
    return subprocess.run(["sqlite3", "-readonly", database, *commands], check=True, text=True,
                          capture_output=True).stdout.strip()


def sql(daemon, *args, **options):
    return coretally("sql", "--database", daemon.database, *args, **options)


@pytest.fixture
def node(start_daemon):
    """A scripted daemon that has stored job 4711."""
    daemon = start_daemon(script={})
    daemon.start_job("4711", cpus="1-2")
    daemon.wait_ticks(3)
    daemon.end_job("4711")
    daemon.wait_ticks()
    daemon.get("/v1/jobs/4711/series")
    return daemon


def test_every_way_in_gives_the_runs_total(node):
    cycles = pytest.approx(node.job("4711")["counters"]["cycles"], abs=20)
    query = "SELECT sum(value) AS n FROM {} WHERE job_id = '4711' AND event = 'cycles'"
    for table in "samples", "sample_totals":
        assert json.loads(sql(node, "--json", query.format(table)).stdout) == [{"n": cycles}]
        assert int(sqlite3(node.database, f".load {EXTENSION}", query.format(table))) == cycles
    wait_for(lambda: int(sqlite3(node.database, query.format("minute_samples")) or 0) == cycles)
    assert sqlite3(node.database, "SELECT DISTINCT cpu FROM minutes WHERE job_id = 4711") == "1\n2"
    assert sql(node, "--csv", "SELECT * FROM samples WHERE job_id = 4711 AND time > "
               "datetime('now', '-1 hour')").stdout.startswith("time,cpu,job_id,event,value\n20")


@pytest.mark.parametrize("table", ["samples", "minute_samples"])
def test_times_compare_as_instants_in_any_spelling(node, table):
    def any_rows(condition):
        query = f"SELECT count(*) > 0 FROM {table} WHERE time {condition}"
        return coretally("sql", "--csv", "--database", node.database, query).stdout.split()[-1]

    first = f"(SELECT min(time) FROM {table})"
    wait_for(lambda: any_rows("NOT NULL") == "1")
    assert any_rows(f"< datetime({first}, '+2 seconds')") == "1"
    assert any_rows(f"< datetime({first}, '-2 seconds')") == "0"
    assert (any_rows("< '2999'"), any_rows("> '2999'")) == ("1", "0")


def test_text_stays_text(daemon):
    query = """SELECT '=1+1' AS "a,b", char(27) || '[2J' || char(10) AS x, NULL AS x, -5 AS n,
               x'00ff' AS blob, CAST(x'ff' AS TEXT) AS bad"""
    assert json.loads(sql(daemon, "--json", query).stdout) == [
        {"a,b": "=1+1", "x": "\x1b[2J\n", "x:2": None, "n": -5, "blob": "00FF", "bad": "?"}]
    rows = list(csv.reader(io.StringIO(sql(daemon, "--csv", "-", input=query,
                                           errors="replace").stdout)))
    assert [row[:5] for row in rows] == [["a,b", "x", "x", "n", "blob"],
                                         ["'=1+1", "\\x1b[2J\n", "", "-5", "00FF"]]
    table = sql(daemon, query).stdout
    assert "\x1b" not in table and len(table.splitlines()) == 2
    assert json.loads(sql(daemon, "--json", "SELECT * FROM runs; -- none").stdout) == []


def test_sql_changes_nothing_and_names_each_fault(daemon, folder):
    for query, message in [("DELETE FROM runs", "read-only"),
                           ("PRAGMA user_version = 7", "read-only"),
                           (f"VACUUM INTO '{folder}/out'", "read-only"),
                           (f"ATTACH '{folder}/out' AS out", "attached"),
                           ("SELECT 1; SELECT 2", "one statement"),
                           ("SELECT nope FROM runs", "nope"),
                           (".tables", "lists the tables"),
                           ("SELECT * FROM samples WHERE time > 'noon'", "noon"),
                           (" ", "empty")]:
        done = sql(daemon, query, check=False)
        assert (done.returncode, done.stdout) == (1, "") and message in done.stderr, query
    assert "--database" in coretally("sql", "--database", folder / "out", "SELECT 1",
                                     check=False).stderr
    assert not (folder / "out").exists()


@needs_root
def test_the_group_can_read_with_or_without_the_daemon_and_others_cannot(node, folder):
    client = shutil.copy(CLIENT, folder)
    for path in node.database.parent, *node.database.parent.iterdir():
        shutil.chown(path, group=4242)

    def read(group):
        return subprocess.run([client, "sql", "--database", node.database,
                               "SELECT job_id FROM runs"], user=4243, group=group, extra_groups=[],
                              capture_output=True, text=True)
    for _ in range(2):
        assert "4711" in read(4242).stdout
        assert "Permission denied" in read(4243).stderr
        node.stop()


def test_a_backup_is_whole_and_can_be_restored(node, folder):
    copy = folder / "copy.db"
    backup = ["backup", "--database", node.database]
    assert json.loads(coretally(*backup, "--json", copy).stdout)["bytes"] == copy.stat().st_size
    assert "--force" in coretally(*backup, copy, check=False).stderr
    assert "itself" in coretally(*backup, "--force", node.database, check=False).stderr
    coretally(*backup, "--force", copy)
    assert sqlite3(copy, "PRAGMA integrity_check") == "ok"
    assert [path.name for path in folder.glob("copy*")] == ["copy.db"]

    series = node.get("/v1/jobs/4711/series")
    node.end_job(node.start_job("later")["id"])
    node.stop()
    shutil.rmtree(node.database.parent)
    node.database.parent.mkdir()
    copy.rename(node.database)
    node.start()
    assert node.get("/v1/jobs/4711/series") == series and node.job("later") is None
    assert sqlite3(node.database, "PRAGMA journal_mode") == "wal"


def test_sql_and_backup_use_the_database_of_the_daemon_that_is_named(node, folder):
    query = ["sql", "--csv", "SELECT job_id FROM runs"]
    assert node.client(*query).stdout == "job_id\n4711\n"
    coretally("--socket", node.socket, "backup", folder / "copy.db")
    assert sqlite3(folder / "copy.db", "SELECT job_id FROM runs") == "4711"
    node.stop()
    done = node.client(*query, check=False)
    assert done.returncode == 1 and str(node.socket) in done.stderr and "--database" in done.stderr
