"""A database from the first release gives the same answers for good. Never remake the fixtures.

release_0_1_0.sql has finished, lost, running, nested, user-scope, imported and merged runs, with
steps, threads and samples, a model and a bandwidth matrix. Each line of release_0_1_0.jsonl is a
question and that release's own answer: every GET route that reads the database, and the documented
SQL tables and views. The running run is from an earlier boot, so a daemon finds it lost.
"""
import csv
import io
import json
import re
import subprocess

import pytest
from pytest import approx

from harness import ROOT, Daemon, coretally, wait_for

# Deliberate changes of meaning, each also in CHANGELOG.md: {regular expression: why}. An expression
# must match the whole of "QUESTION: PATH", such as "/v1/jobs/900: per_node.0.cpu_s".
CHANGED = {
    r"/v1/jobs\?.*format=csv: \d+\.findings": "each finding in the cell has a summary",
    r"/v1/waste\?.*: (apps|users\.1\.\w+)": "the one claimed run counts for its owner alone",
    r"/v1/apps/stream/model\?.*: what_if\.warnings": "an old model is said to have no margins",
    r"/v1/apps/stream/scaling: .*\.core_hours": "they count the CPUs given, not the threads",
}


def daemon_on(folder, fixture):
    daemon = Daemon(folder, "--interval", "1h", script={})
    daemon.database.parent.mkdir()
    subprocess.run(["sqlite3", "-bail", daemon.database], check=True,
                   input=(ROOT / "tests/system" / fixture).read_bytes())
    return daemon


def ask(daemon, question):
    """The answer to a GET route or a query, with lines and tables as lists of objects."""
    if not question.startswith("/"):
        return json.loads(coretally("sql", "--json", "--database", daemon.database,
                                    question).stdout)
    answer = daemon.request("GET", question)
    assert answer.status == 200, f"{question}: {answer.text}"
    if "format=csv" in question:
        return list(csv.DictReader(io.StringIO(answer.text)))
    if question.startswith("/v1/export"):
        return [json.loads(line) for line in answer.text.splitlines()]
    return answer.json


def differences(old, new, path=()):
    """(path, old, new) for each member of `old` that is gone or has another value. An object may
    gain members, and a float may differ by rounding."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old:
            yield from differences(old[name], new.get(name, "(absent)"), (*path, name))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new)):
            yield from differences(*pair, (*path, str(index)))
    elif new != (approx(old, rel=1e-9) if isinstance(old, float) else old):
        yield ".".join(path), old, new


@pytest.mark.parametrize("new, paths", [
    ({"a": [1.5, {"b": None, "more": 1}], "more": 2}, []),
    ({"a": [1.6, {"b": 0}]}, ["a.0", "a.1.b"]),
    ({"a": [1.5, {}]}, ["a.1.b"]), ({"a": [1.5]}, ["a"])])
def test_what_counts_as_a_difference(new, paths):
    assert [path for path, _, _ in differences({"a": [1.5, {"b": None}]}, new)] == paths


def test_a_database_of_release_0_1_0_gives_that_releases_answers(folder):
    lines = (ROOT / "tests/system/release_0_1_0.jsonl").read_text().splitlines()
    daemon = daemon_on(folder, "release_0_1_0.sql").start()
    try:
        wait_for(lambda: daemon.sql("SELECT state FROM runs WHERE job_id = '4714'") == [("lost",)])
        found = [(f"{question}: {path}", old, new) for question, answer in map(json.loads, lines)
                 for path, old, new in differences(answer, ask(daemon, question))]
    finally:
        daemon.stop()
    wrong = [f"{where}: was {old!r:.200}, is {new!r:.200}" for where, old, new in found
             if not any(re.fullmatch(pattern, where) for pattern in CHANGED)]
    assert not wrong, "\n".join(wrong)


def test_a_report_has_the_runs_of_release_0_1_0(folder):
    daemon = daemon_on(folder, "release_0_1_0.sql").start()
    try:
        wait_for(lambda: daemon.sql("SELECT state FROM runs WHERE job_id = '4714'") == [("lost",)])
        for by, column, which in ("app", "app", "part_of IS NULL"), \
                ("node", "host", "origin <> 'merged'"):
            sums = daemon.sql(
                f"SELECT {column}, count(*), sum(cpu_count * runtime_s) / 3600, sum(cpu_s) / 3600, "
                f"sum(energy_total_j) / 3.6e6 FROM runs WHERE {which} AND within IS NULL "
                "AND claimed IS NOT 1 GROUP BY 1")
            assert len(sums) > 1
            assert {row["key"]: [row[name] for name in
                                 ("runs", "core_hours", "used_core_hours", "energy_kwh")]
                    for row in daemon.get(f"/v1/report?by={by}")["rows"]} == \
                {key: [each and approx(each) for each in figures] for key, *figures in sums}
    finally:
        daemon.stop()


def test_scaling_of_stored_runs_counts_forked_workers_and_given_cpus(folder):
    daemon = daemon_on(folder, "release_0_1_0.sql")
    subprocess.run(["sqlite3", daemon.database, "UPDATE runs SET ranks = 1, threads = 1, "
                    "busy_threads = threads WHERE app = 'stream'"], check=True)
    daemon.start()
    try:
        points = daemon.get("/v1/apps/stream/scaling")["studies"][0]["points"]
        daemon.call("POST", "/v1/import", json.dumps(daemon.job("s7") | {"outcome": "timeout"}))
        after = daemon.get("/v1/apps/stream/scaling")["studies"][0]["points"]
    finally:
        daemon.stop()
    assert [(point["cpus"], point["runs"]) for point in points] == [(1, 2), (2, 2), (4, 2), (8, 2)]
    assert [point["core_hours"] for point in points] == approx(
        [8 * point["runtime_s"] / 3600 for point in points])
    assert (after[-1]["runs"], after[-1]["given_cpus"]) == (1, approx(8))


def test_a_version_1_database_reads_the_same(folder):
    daemon = daemon_on(folder, "database_v1.sql")

    def rows(query):
        return [tuple(row.values()) for row in ask(daemon, query)]

    daemon.start()
    try:
        run = daemon.job("4711")
        points = daemon.get("/v1/jobs/4711/series")["points"]
        app = daemon.get("/v1/apps/lmp")
        cpus = daemon.get("/v1/jobs/4712/cpus")["cpus"]
    finally:
        daemon.stop()
    assert (run["cpu_s"], run["energy_j"]["package"], run["app"]) == (1.37, 14.0, "lmp")
    assert run["counters"]["cycles"] == approx(2750372740, abs=1)
    assert sum(point["cpu_s"] for point in points) == approx(1.37)
    assert sum(point["span_s"] for point in points) == approx(1.375, abs=0.002)
    assert (app["runs"], app["counters"]["page-faults"]) == (2, 137519 + 38721)
    assert [(cpu["cpu"], cpu["cpu_s"]) for cpu in cpus] == [(1, 0.38)]

    # The last figure ties each value to its time.
    assert rows("SELECT event, count(*), sum(value), sum(value * (time_us % 997)) FROM samples "
                "WHERE time BETWEEN '2027-01-02T08:59:58.991Z' AND '2027-01-02T09:00:01.143Z' "
                "GROUP BY event") == [
        ("branches", 29, 798760136, 356209450788),
        ("cpu_ns", 64, 4300000000, 2070500000000),
        ("cycles", 35, 4636507152, 2359107997672),
        ("instructions", 35, 6954760728, 3538661996508),
        ("meter:package-0_uj", 22, 28000000, 14724000000),
        ("package_uj", 15, 28000000, 14432000000),
        ("page-faults", 64, 431514, 207007584)]
    for table in "sample_totals", "minute_samples":
        assert rows(f"SELECT job_id, sum(value) FROM {table} WHERE job_id NOT NULL AND "
                    "event = 'page-faults' GROUP BY job_id") == [("4711", 137519), ("4712", 38721)]
    assert rows("SELECT branches FROM minutes WHERE job_id = '4712'") == [(201301852,)]
