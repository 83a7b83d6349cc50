"""coretally prune, and what runs take of the disk."""
import json
import random
import subprocess
import threading

import pytest

from harness import wait_for
from machine import need_exact
from records import import_records, record

CUT = "2026-06-01T00:00:00Z"


def detailed(job, month, **members):
    dice = random.Random(job)
    ranks = dice.choice([1, 2, 4])
    return record(job, dice.choice(["lmp", "vasp"]), dice.randrange(100, 200) / ranks, **{
        "start": f"2026-{month:02}-{dice.randrange(1, 4):02}T09:{dice.randrange(60):02}:00Z",
        "uid": dice.choice([1001, 1002]), "ranks": ranks, "cpu_count": 4, "cpu_s": 64,
        "counters": {"cycles": dice.randrange(10 ** 9)}, "steps": [{"name": "0", "cpu_s": 64}],
        "per_cpu": [{"cpu": cpu, "cpu_s": dice.random()} for cpu in range(64)],
        "thread_times": [{"pid": 7, "tid": 7, "name": "a", "cpu": 0, "cpu_s": dice.random()}],
        **members})


def on_nodes(job, start, *runtimes_s):
    return [{**detailed(job, 1, host=f"n{n}", start=start), "runtime_s": runtime_s}
            for n, runtime_s in enumerate(runtimes_s)]


OLD = [detailed(f"old{n}", 1 + n % 5) for n in range(150)] + on_nodes("wide", "2026-02-01", 60, 60)
KEPT = ([detailed(f"new{n}", 6 + n % 5) for n in range(40)] +
        on_nodes("across", "2026-05-31T23:00:00Z", 60, 7200) +
        [detailed("open", 1, state="running")])


@pytest.fixture
def site(start_daemon):
    daemon = start_daemon("--interval", "1h", script={})
    import_records(daemon, OLD + KEPT)
    return daemon


def prune(daemon, *flags, before=CUT):
    return json.loads(daemon.client("prune", "--json", "--before", before, *flags).stdout)


def on_disk(daemon):
    return sum(path.stat().st_size for path in daemon.database.parent.iterdir())


def sums(daemon):
    """The answers that come from stored sums, without the last digits."""
    paths = ["/v1/apps", "/v1/apps?uid=1001", "/v1/apps/lmp?since=2026-03-02", "/v1/waste",
             "/v1/apps/lmp/scaling", "/v1/apps/vasp/scaling?uid=1002"]
    return [json.loads(daemon.request("GET", path).text, parse_float=lambda x: f"{float(x):.6g}")
            for path in paths]


def export(daemon, after=0):
    return list(map(json.loads, daemon.client("export", "--after", after).stdout.splitlines()))


def test_a_dry_run_counts_and_changes_nothing(site):
    before = export(site)
    for flags in [], ["--runs"]:
        answer = prune(site, "--dry-run", *flags)
        assert (answer["runs"], answer["running"]) == (151, 1)
    assert "Would drop the detail of 151 runs" in site.client("prune", "-n", "--before", CUT).stdout
    assert export(site) == before


def test_pruned_detail_is_gone_and_the_run_says_so(site):
    site.restart()
    before, size, cursor = sums(site), on_disk(site), export(site)[-1]["cursor"]
    answer = prune(site)
    assert answer["runs"] == 151 and prune(site)["runs"] == 0
    assert on_disk(site) < size - 0.8 * answer["detail_bytes"] < size - 200_000
    assert sums(site) == before and export(site, cursor) == []
    for view in "run_threads", "run_cpus", "run_steps":
        assert {job for job, in site.sql(f"SELECT job_id FROM {view}")} == \
            {run["id"] for run in KEPT}
    for job in "old0", "wide":
        assert site.job(job)["pruned"] and site.job(job)["cpu_s"] > 0
        for part in "threads", "cpus":
            assert "pruned" in site.get(f"/v1/jobs/{job}/{part}")["reason"]
        for command in "job", "threads":
            assert "pruned" in site.client(command, job).stdout
    assert site.job("across")["pruned"] is None


def test_what_is_left_is_as_if_the_pruned_runs_had_never_been(site, start_daemon):
    fresh = start_daemon("--interval", "1h", script={})
    import_records(fresh, KEPT)
    answer = prune(site, "--runs")
    assert answer["runs"] == 151 and answer["database_bytes"] == pytest.approx(on_disk(site), 0.2)
    assert sums(site) == sums(fresh)
    for query in ("SELECT job_id, host, origin FROM runs ORDER BY 1, 2",
                  "SELECT count(*) FROM run_parts", "SELECT count(*) FROM run_thread_blocks"):
        assert site.sql(query) == fresh.sql(query)
    fresh.stop()
    assert on_disk(site) < 1.5 * on_disk(fresh)


def test_pruning_everything_spares_running_jobs_and_reuses_no_key_or_cursor(site):
    site.start_job("live", cpus="0")
    import_records(site, [detailed("last", 1)])
    (key,), = site.sql("SELECT min(key) FROM runs")
    cursor = export(site)[-1]["cursor"]
    assert prune(site, "--runs", before="2099-01-01")["running"] == 2
    assert sorted(site.sql("SELECT job_id FROM runs")) == [("live",), ("open",)]
    import_records(site, [detailed("later", 1)])
    site.end_job("live")
    assert [run["id"] for run in export(site, cursor)] == ["later", "live"]
    assert site.sql("SELECT key < ? FROM runs WHERE job_id = 'later'", key) == [(1,)]


def test_a_pruned_export_takes_nothing_from_a_site(site, start_daemon):
    other = start_daemon("--interval", "1h", script={})
    other.call("POST", "/v1/import", site.client("export").stdout)
    threads = other.sql("SELECT * FROM run_threads")
    prune(site)
    assert other.call("POST", "/v1/import", site.client("export").stdout)["updated"] == 0
    assert other.sql("SELECT * FROM run_threads") == threads and not other.job("old0")["pruned"]


def test_jobs_are_stored_between_the_steps_of_a_long_prune(start_daemon):
    daemon = start_daemon("--interval", "1h", script={})
    import_records(daemon, [record(str(n), f"app{n % 40}", 1, start=1_700_000_000 + 600 * n)
                            for n in range(4000)])
    pruning = threading.Thread(target=prune, args=(daemon, "--runs"))
    pruning.start()
    left = set()
    while pruning.is_alive():
        daemon.start_job("live", cpus="0")
        left.update(daemon.sql("SELECT count(*) FROM runs WHERE key < 0")[0])
    assert len(left - {0, 4000}) >= 3
    assert daemon.sql("SELECT count(*) FROM run_summaries") == [(0,)]
    assert daemon.sql("SELECT count(*) FROM run_waste") == [(0,)]
    assert daemon.sql("SELECT count(*) FROM app_runs") == [(0,)]


@pytest.mark.parametrize("flags, message", [
    ([], "--before 90d"), (["--before", "3m"], "months or minutes"),
    (["--before", "90"], "not a time"), (["--before", "soon"], "not a time")])
def test_a_doubtful_time_drops_nothing(start_daemon, flags, message):
    daemon = start_daemon(script={})
    import_records(daemon, OLD[:1])
    done = daemon.client("prune", "--runs", *flags, check=False)
    assert done.returncode and message in done.stderr
    assert daemon.call("POST", "/v1/prune?drop=runs")["runs"] == 0 and daemon.job("old0")


def test_a_job_of_2000_processes_takes_a_fifth_of_its_rows_as_text(daemon):
    need_exact(daemon)
    daemon.client("run", "--id", "many", "--", "sh", "-c",
                  "for n in $(seq 2000); do /bin/true; done")
    rows = wait_for(lambda: export(daemon))[0]["thread_times"]
    assert len({row["pid"] for row in rows}) > 1500
    as_text = len(json.dumps([list(row.values()) for row in rows], separators=",:"))
    (stored,), = daemon.sql("SELECT sum(pgsize - unused) FROM dbstat WHERE name LIKE '%thread%'")
    assert stored < as_text / 5
    shown = subprocess.run(["sqlite3", "-readonly", "-json", daemon.database, "SELECT pid, tid,"
                            " name, cpu, cpu_s, wait_s FROM run_threads WHERE job_id = 'many'"],
                           check=True, capture_output=True).stdout
    assert json.loads(shown) == [pytest.approx(row) for row in rows]


def test_a_run_that_has_just_ended_is_pruned_from_memory_too(start_daemon):
    daemon = start_daemon("--interval", "1h", script={})
    daemon.start_job("1", cpus="0")
    daemon.end_job("1")
    wait_for(lambda: prune(daemon, before="0s") and daemon.job("1")["pruned"])
    assert prune(daemon, "--runs", before="0s")["runs"] == 1
    assert daemon.job("1") is None and daemon.get("/v1/apps")["apps"] == []
