"""Which runs count in which answers, and that a part is never shown as the whole."""
import contextlib
import csv
import io
import json
import sqlite3
import statistics

import pytest
from pytest import approx

from harness import ROOT, Daemon, needs_root
from records import import_records, record
from test_format import differences

MACHINE = {"topology": "pack:1 core:2 pu:1"}
OLD = ROOT / "tests/system/release_0_1_0_faults.sql"
ANN, BOB = 61001, 61002


def made(job, runtime_s=10, app="lmp", **members):
    return record(str(job), app, runtime_s, **{"uid": ANN, **members})


def rows(daemon, path):
    return list(csv.DictReader(io.StringIO(daemon.request("GET", path).text)))


def points(daemon, app="lmp", **options):
    studies = daemon.get(f"/v1/apps/{app}/scaling", **options)["studies"]
    return {point["cpus"]: point for study in studies for point in study["points"]}


def line_with(text, start):
    line, = (line for line in text.splitlines() if line.strip().startswith(start))
    return line


@pytest.mark.parametrize("outcome", ["timeout", "cancelled", "requeued", "killed", "out_of_memory"])
def test_an_exit_code_of_0_is_not_enough(daemon, outcome):
    import_records(daemon, [made(1, 3, threads=1), made(2, 60, threads=1, outcome=outcome),
                            made(3, 5, threads=1)])
    assert (points(daemon)[1]["runs"], points(daemon)[1]["runtime_s"]) == (2, 4)
    assert (daemon.job("3")["usual_runs"], daemon.job("3")["usual_runtime_s"]) == (1, 3)
    table = daemon.get("/v1/apps/lmp/runs")
    assert ({row["id"] for row in table["runs"]}, table["failed_left_out"]) == ({"1", "3"}, 1)
    assert len(daemon.get("/v1/apps/lmp/runs?all=true")["runs"]) == 3

    words = outcome.replace("_", " ")
    assert words in daemon.client("job", "2").stdout.splitlines()[0]
    assert words in line_with(daemon.client("jobs").stdout, "2 ")
    assert {row["id"]: row["outcome"] for row in rows(daemon, "/v1/jobs?format=csv")} == {
        "1": "completed", "2": outcome, "3": "completed"}


def test_unknown_outcomes_stand_in_only_for_want_of_a_success(daemon):
    import_records(daemon, [
        *(made(f"crash{i}", 0.068, threads=1, exit_code=None) for i in range(3)),
        *(made(f"good{i}", 1, threads=1) for i in range(3)),
        *(made(f"wide{i}", 0.5, threads=2, exit_code=None) for i in range(2))])
    assert [(point["runs"], point["unknown_outcomes"], point["runtime_s"])
            for point in points(daemon).values()] == [(3, 0, 1), (2, 2, 0.5)]
    for part in "scaling", "runs":
        answer = daemon.get(f"/v1/apps/lmp/{part}")
        assert (answer["unknown_outcomes"], answer["unknown_outcomes_left_out"]) == (2, 3)
    assert [(run["usual_runs"], run["usual_unknown_outcomes"], run["usual_runtime_s"])
            for run in map(daemon.job, ["good2", "wide1"])] == [(2, 0, 1), (1, 1, 0.5)]
    assert "known to have succeeded: 2" in daemon.client("scaling", "lmp").stdout
    assert "outcome unknown" in daemon.client("job", "wide0").stdout


def test_pages_of_the_run_table_are_full(daemon):
    import_records(daemon, [made(i, exit_code=int(i % 4 > 0)) for i in range(21)])
    pages = [daemon.get("/v1/apps/lmp/runs?limit=2")]
    while pages[-1]["next"]:
        pages.append(daemon.get(f"/v1/apps/lmp/runs?limit=2&after={pages[-1]['next']}"))
    assert [[row["id"] for row in page["runs"]] for page in pages] == [
        ["0", "4"], ["8", "12"], ["16", "20"]]
    assert sum(page["failed_left_out"] for page in pages) == 15


def test_close_runtimes_keep_their_spread(daemon):
    runtimes = [86400 + i / 1000 for i in range(9)]
    import_records(daemon, [made(i, each, threads=1, cpu_count=1 + i % 2)
                            for i, each in enumerate(runtimes)])
    expected = approx(statistics.stdev(runtimes), rel=1e-6)
    assert points(daemon)[1]["runtime_stddev_s"] == expected
    assert daemon.get("/v1/apps/lmp")["spread"]["runtime_s"]["stddev"] == expected


def test_energy_is_the_sum_of_each_runs_widest(daemon):
    parts = {"package": 1e6, "dram": 2e5}
    import_records(daemon, [made(i, energy_j=parts) for i in range(9)]
                   + [made(9, energy_j={**parts, "node": 1.5e6})])
    app = daemon.get("/v1/apps/lmp")
    assert (app["energy_total_j"], app["power_total_w"]) == (12.3e6, 123e3)
    assert (app["covered"]["energy_total_j"], app["covered"]["node_j"]) == (1, 0.1)
    assert "3.42 kWh" in daemon.client("apps").stdout
    text = daemon.client("app", "lmp").stdout
    assert "Energy   3.42 kWh\n" in text and "0.417 kWh (10.0% of the time)" in text

    import_records(daemon, [made("wide", app="wide", host=f"n{i}",
                                 energy_j=parts if i else {"node": 1.5e6}) for i in range(10)])
    assert daemon.job("wide")["energy_total_j"] == 12.3e6
    assert daemon.get("/v1/apps/wide")["energy_total_j"] == 12.3e6
    assert "3.42 kWh" in line_with(daemon.client("jobs").stdout, "wide")
    assert daemon.sql("SELECT energy_total_j FROM runs WHERE origin = 'merged'") == [(12.3e6,)]


def test_totals_say_how_much_time_they_cover(daemon):
    import_records(daemon, [made("gap", 16, "gap", cpu_s=6, measured_s=6, energy_j={"package": 60},
                                 metered_s={"package": 6})])
    for totals in daemon.job("gap"), daemon.get("/v1/apps/gap"):
        assert (totals["covered"]["cpu_s"], totals["covered"]["energy_total_j"]) == (0.375, 0.375)
        assert totals["covered"]["dram_j"] is None
    assert rows(daemon, "/v1/jobs?format=csv")[0]["covered.cpu_s"] == "0.375"
    for command in ["job", "gap"], ["app", "gap"]:
        text = daemon.client(*command).stdout
        assert "6 s (37.5% of the time)" in text and "60 J (37.5% of the time)" in text
    assert "60 J (37.5% of the time)" in daemon.client("jobs").stdout
    assert daemon.client("apps").stdout.count("(37.5% of the time)") == 2

    import_records(daemon, [made(i, cpu_count=2, cpu_s=10, energy_j={} if i else {"package": 80})
                            for i in range(10)])
    assert daemon.get("/v1/apps/lmp")["covered"]["energy_total_j"] == 0.1
    assert "80 J (10.0% of the time)" in line_with(daemon.client("apps").stdout, "lmp")
    assert "40 J (10.0% of the time)" in line_with(daemon.client("waste").stdout, "lmp")


def test_missing_nodes_and_limits_are_said_beside_the_totals(daemon):
    import_records(daemon, [made(7, host=f"n{i}", nodes=4, cpu_s=5, energy_j={"node": 100})
                            for i in range(3)])
    job = daemon.job("7")
    assert job["covered"]["nodes"] == 0.75 and "3 of 4 nodes" in job["reason"]
    text = daemon.client("job", "7").stdout
    assert text.startswith("Job 7 on 3 of 4 nodes") and "15 s (3 of 4 nodes)" in text
    assert "300 J (3 of 4 nodes)" in daemon.client("jobs").stdout
    assert "300 J (nodes missing in 1 run)" in daemon.client("apps").stdout

    limit = "steps past the first 1000 were dropped"
    import_records(daemon, [made(7, host="n3", nodes=4, cpu_s=5, limits=limit)])
    text = daemon.client("job", "7").stdout
    assert text.startswith("Job 7 on 4 nodes") and "20 s (over a limit)" in text and limit in text
    app = daemon.get("/v1/apps/lmp")
    assert (app["runs_lacking_nodes"], app["runs_over_limits"]) == (0, 1)


def test_a_node_that_got_no_step_adds_nothing(start_daemon, folder):
    (folder / "cgroups").mkdir()
    node = start_daemon("--cgroup-root", folder / "cgroups", script=MACHINE)
    (folder / "cgroups/slurmstepd.scope").mkdir()
    node.wait_ticks(2)
    node.start_job("7", uid=ANN, from_scheduler=True)
    node.wait_ticks(2)
    start = node.end_job("7")["start"]
    import_records(node, [made(7, host="busy", start=start, cpu_s=9, counters={"cycles": 5e9},
                               energy_j={"package": 70}, peak_memory_bytes=4096)])
    job, = (job for job in node.get("/v1/jobs")["jobs"] if job["id"] == "7")
    assert (job["merged_nodes"], job["cpu_s"], job["counters"]["cycles"]) == (2, 9, 5e9)
    assert (job["energy_total_j"], job["peak_memory_bytes"]) == (70, 4096)


def admins_view(daemon):
    paths = ["apps", "apps?since=2020-01-01", "apps/lmp", "apps/lmp/scaling", "apps/lmp/runs",
             "waste"]
    return {path: daemon.get(f"/v1/{path}") for path in paths}


@needs_root
def test_claims_change_their_owners_view_alone(start_daemon):
    daemon = start_daemon(script=MACHINE)
    import_records(daemon, [made(1, 20, threads=1, cpu_s=20, cpu_count=1, uid=BOB),
                            made(2, 10, threads=2, cpu_s=20, cpu_count=2, uid=BOB),
                            made(3, 10, "idle", cpu_s=5, cpu_count=2)])
    before = admins_view(daemon)
    own = {"uid": BOB, "scope": BOB, "claimed": 1}
    import_records(daemon, [made("big", 2, cpu_count=4096, cpu_s=0.01, **own),
                            made("new", 2, "invented", cpu_s=1, **own),
                            made("fast", 1, threads=2, cpu_count=2, cpu_s=2, **own)])
    for i in range(13):
        daemon.start_job(f"empty{i}", caller=BOB, app="lmp", threads=2)
        if i:
            daemon.end_job(f"empty{i}", caller=BOB, exit_code=0)
    assert admins_view(daemon) == before
    assert before["apps/lmp/scaling"]["studies"][0]["points"][1]["speedup"] == 2

    assert points(daemon, uid=BOB)[4096]["runtime_s"] == 2
    assert daemon.get("/v1/apps/lmp", uid=BOB)["runs"] == 17
    assert daemon.get(f"/v1/apps/invented?uid={BOB}")["runs"] == 1
    import_records(daemon, [made(4, 10, threads=2, cpu_s=20, cpu_count=2, uid=BOB)])
    assert (daemon.job("4")["usual_runs"], daemon.job("4")["usual_runtime_s"]) == (1, 10)


@needs_root
@pytest.mark.parametrize("uid, within_scope, claimed, for_owner, for_admin", [
    (BOB, BOB, 0, True, True),
    (BOB, None, None, True, True),
    (ANN, ANN, 0, True, True),
    (ANN, None, 1, False, True),
    (ANN, None, 0, False, False),
], ids=["another user's id", "from 0.1.0", "her own id", "claimed", "measured"])
def test_only_its_own_inner_runs_replace_a_job(daemon, uid, within_scope, claimed, for_owner,
                                               for_admin):
    import_records(daemon, [
        made("inner", 1, threads=1, cpu_s=1, within="4711", within_scope=within_scope, uid=uid,
             scope=uid, claimed=claimed),
        made(4711, 100, threads=8)])
    assert (8 in points(daemon, uid=ANN), 8 in points(daemon)) == (for_owner, for_admin)


@pytest.fixture
def old_daemon(folder):
    daemon = Daemon(folder, script=MACHINE)
    daemon.database.parent.mkdir()
    with contextlib.closing(sqlite3.connect(daemon.database)) as db:
        for name in "schema/001_runs.sql", "schema/002_samples.sql", OLD:
            db.executescript((ROOT / name).read_text())
        db.executescript("PRAGMA application_id = 0x43546c79; PRAGMA user_version = 2")
    yield daemon
    daemon.stop()


def test_an_old_database_needs_no_daemon(old_daemon, folder):
    written = old_daemon.database.read_bytes()
    old_daemon.client("backup", "--database", old_daemon.database, folder / "copy.db")
    done = old_daemon.client("sql", "--csv", "--database", folder / "copy.db",
                             "SELECT count(*) FROM runs WHERE app = 'lmp'")
    assert done.stdout.split()[-1] == "12"
    assert old_daemon.database.read_bytes() == written


def test_an_old_database_gives_its_answers_without_its_faults(old_daemon):
    """0.1.0 gave the stored answers before uid 1002 sent three empty runs of lmp."""
    daemon = old_daemon.start()
    for path, old in json.loads(OLD.with_suffix(".json").read_text()).items():
        # Scaling now charges the CPUs given, and names no cheapest size while one is unmetered.
        assert not [found for found in differences(old, daemon.get(path))
                    if not (path.endswith("/scaling")
                            and found[0].endswith((".core_hours", ".cheapest")))], path
    assert daemon.get("/v1/apps/lmp?uid=1002")["runs"] == 4
    assert [row["core_hours"] for row in daemon.get("/v1/waste")["users"] if row["uid"] == 1002] \
        == [approx(24 / 3600)]
    assert [daemon.job(job)["outcome"] for job in "178"] == ["completed", "failed", None]
    assert [point["unknown_outcomes"] for point in points(daemon).values()] == [0, 0, 2]
    assert (daemon.job("claim0")["claimed"], daemon.job("inner")["within_scope"]) == (1, 1002)
    assert points(daemon, "vasp")[2]["runtime_s"] == 50
    assert daemon.job("m")["energy_total_j"] == 270
    assert daemon.get("/v1/apps/mixed")["energy_total_j"] == 270
    assert daemon.get("/v1/apps/short")["runs_lacking_nodes"] == 1

    # A migrated run can be taken out of the sums again.
    daemon.call("POST", "/v1/import", json.dumps(
        {**daemon.job("2"), "outcome": "timeout"}))
    point = points(daemon)[1]
    assert (point["runs"], point["runtime_s"]) == (2, 19.75)
    assert point["runtime_stddev_s"] == approx(statistics.stdev([20, 19.5]))


def test_a_model_says_how_many_outcomes_are_unknown(daemon):
    import_records(daemon, [
        made(i, 10 + i, exit_code=0 if i % 2 else None, threads=1 + i % 2, cpu_s=10 + i,
             counters={"cycles": (10 + i) * 2e9, "instructions": (20 + i % 5) * 1e9,
                       "cache-misses": (1 + i) * 1e7}) for i in range(40)])
    assert "no like run succeeded: 20" in daemon.client("model", "fit", "--app", "lmp").stdout
