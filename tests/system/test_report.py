"""/v1/report and `coretally report`, beside sums that are worked out here from the runs."""
import calendar
import collections
import csv
import io
import json
import random
import time

import pytest

from harness import needs_root, wait_for
from records import import_records, record

GROUPINGS = "account", "partition", "user", "app", "node"
FIGURES = "core_hours", "used_core_hours", "gpu_hours", "energy_kwh", "co2_kg"
DAY = 86400
FIRST = calendar.timegm((2025, 1, 1, 0, 0, 0))
INTENSITY = 250


def random_job(number, draw):
    """A list of its nodes' runs."""
    uid = 1000 + draw.randrange(3)
    start = FIRST + draw.randrange(400 * DAY) if draw.random() < 0.7 else \
        FIRST + 200 * DAY + draw.randrange(3 * DAY)
    runtime = int(60 * 200000 ** draw.random()) if draw.random() < 0.97 else 0
    job = {"id": str(number), "uid": uid, "user": f"u{uid}", "claimed": 0,
           "account": draw.choice(["chem", "phys", 'a,"b"', None]),
           "partition": draw.choice(["cpu", "gpu", None]), "app": draw.choice(["x", "y", None]),
           "state": draw.choice(["finished"] * 6 + ["running", "lost"])}
    kind = draw.random()
    if kind < 0.1:
        job.update(scope=uid, claimed=1)
    elif kind < 0.2:
        job["within"] = "outer"
    hosts = draw.sample(range(6), 1 if kind < 0.6 or runtime < 600 else draw.randint(2, 4))
    gpus, metered = draw.choice([None, None, 0, 2]), draw.random() < 0.7
    return [{**job, "host": f"n{host}", "nodes": len(hosts), "cpu_count": draw.randint(1, 64),
             "start": start + place * 7, "runtime_s": runtime - place * 20, "gpus": gpus,
             "cpu_s": draw.uniform(0.1, 1) * runtime + 1 if draw.random() < 0.9 else None,
             "energy_j": {"node": draw.uniform(50, 400) * runtime if metered else None}}
            for place, host in enumerate(hosts)]


def total(values):
    return None if None in values else sum(values)


def whole_job(nodes):
    """As the manual merges them."""
    start = min(node["start"] for node in nodes)
    return {**nodes[0], "start": start, "runtime_s": max(node["runtime_s"] for node in nodes),
            "end": max(node["start"] + node["runtime_s"] for node in nodes),
            "energy_j": {"node": total([node["energy_j"]["node"] for node in nodes])},
            **{name: total([node[name] for node in nodes])
               for name in ("cpu_count", "cpu_s", "gpus")}}


def expected(jobs, by, since, until, uid):
    parts = collections.defaultdict(list)
    for nodes in jobs:
        for run in nodes if by == "node" else [whole_job(nodes)]:
            start, runtime = run["start"], run["runtime_s"]
            end = run.get("end", start + runtime)
            share = (min(end, until) - max(start, since)) / (end - start) if runtime else \
                int(since <= start < until)
            if share <= 0 or "within" in run or (run["uid"] != uid if uid else run["claimed"]):
                continue
            joules = run["energy_j"]["node"]
            amounts = (run["cpu_count"] * runtime, run["cpu_s"],
                       run["gpus"] and run["gpus"] * runtime, joules and joules / 1e3,
                       joules and joules / 1e6 * INTENSITY)
            parts[run["host" if by == "node" else by]].append((share, runtime, amounts))
    rows = {}
    for key, runs in parts.items():
        rows[key] = {"runs": len(runs)}
        whole_s = sum(share * runtime for share, runtime, _ in runs)
        for i, name in enumerate(FIGURES):
            known = [(share, runtime, amounts[i]) for share, runtime, amounts in runs
                     if amounts[i] is not None]
            rows[key][name] = sum(a * c for a, _, c in known) / 3600 if known else None
            rows[key][f"covered {name}"] = \
                None if not known else sum(a * b for a, b, _ in known) / whole_s if whole_s else 1
    return rows


def flat(sums):
    return {"runs": sums["runs"], **{name: sums[name] for name in FIGURES},
            **{f"covered {name}": sums["covered"][name] for name in FIGURES}}


def check(site, jobs, draw):
    periods = [(FIRST - DAY, FIRST + 900 * DAY)]
    for longest in 3600, 3 * DAY, 60 * DAY, 300 * DAY:
        since = draw.choice(jobs)[0]["start"] - draw.randrange(2) * draw.randrange(longest)
        periods.append((since, since + draw.randint(1, longest)))
    for since, until in periods:
        for by in GROUPINGS:
            uid = draw.choice([None, None, 1000, 1001])
            answer = site.get(f"/v1/report?by={by}&since={since}&until={until}&uid={uid or ''}")
            now = expected(jobs, by, since, until, uid)
            before = expected(jobs, by, 2 * since - until, since, uid)
            assert sorted(map(str, now)) == sorted(str(row["key"]) for row in answer["rows"])
            for row in answer["rows"]:
                assert flat(row) == pytest.approx(now[row["key"]], rel=1e-7, abs=1e-9)
                if row["key"] in before:
                    assert flat(row["previous"]) == \
                        pytest.approx(before[row["key"]], rel=1e-7, abs=1e-9)
                else:
                    assert row["previous"]["runs"] == 0
            hours = [row["core_hours"] for row in answer["rows"]]
            assert hours == sorted(hours, reverse=True)
            for sums, rows in (answer["total"], now), (answer["total"]["previous"], before):
                assert (sums["runs"], sums["core_hours"] or 0) == pytest.approx(
                    [sum(row[name] for row in rows.values()) for name in ("runs", "core_hours")])


def send(site, runs):
    site.call("POST", "/v1/import", "\n".join(map(json.dumps, runs)))


@pytest.mark.parametrize("seed", range(2))
def test_a_report_equals_the_sums_over_its_runs(start_daemon, seed):
    site = start_daemon("--carbon-intensity", INTENSITY, script={})
    draw = random.Random(seed)
    jobs = [random_job(number, draw) for number in range(200)]
    runs = [run for nodes in jobs for run in nodes]
    draw.shuffle(runs)
    late = runs[:40]
    send(site, runs[40:])
    check(site, [kept for nodes in jobs if (kept := [run for run in nodes if run not in late])],
          draw)
    send(site, late)
    send(site, runs[:100])
    check(site, jobs, draw)

    # A wrong figure leaves no trace once it is corrected, however large it was.
    changed = draw.sample(jobs, 40)
    send(site, [{**nodes[0], "cpu_s": 1e20} for nodes in changed])
    for nodes in changed:
        for run in nodes:
            run.update(account="moved", runtime_s=run["runtime_s"] * 2, state="finished")
    send(site, [run for nodes in changed for run in nodes])
    check(site, jobs, draw)

    cut = FIRST + 201 * DAY
    site.client("prune", "--before", cut, "--runs")
    jobs = [nodes for nodes in jobs
            if nodes[0]["state"] == "running" or whole_job(nodes)["end"] >= cut]
    check(site, jobs, draw)

    site.client("prune", "--before", FIRST + 2000 * DAY, "--runs")
    for table in "run_consumption", "consumption_sums", "node_work":
        assert site.sql(f"SELECT * FROM {table}") == []


def test_a_node_that_joins_two_stored_jobs_leaves_one(daemon):
    def node(host, start, runtime_s):
        return record("1", "x", runtime_s, host=host, start=FIRST + start, cpu_count=1)

    for run in (node("a", 0, 3600), node("b", 0, 3600), node("c", 7200, 3600),
                node("d", 7200, 3600), node("e", 0, 10800)):
        import_records(daemon, [run])
    jobs, nodes = (daemon.get(f"/v1/report?by={by}")["rows"] for by in ("app", "node"))
    assert [(row["runs"], row["core_hours"]) for row in jobs] == [(1, 15)]
    assert [(row["key"], row["core_hours"]) for row in nodes] == \
        [("e", 3), ("a", 1), ("b", 1), ("c", 1), ("d", 1)]


def test_this_nodes_own_runs_count_once_while_they_run_and_after(start_daemon):
    node = start_daemon(script={})
    node.start_job("1", cpus="0-1", app="x")
    wait_for(lambda: node.job("1")["runtime_s"] > 0.2)
    first = node.job("1")["runtime_s"]
    row, = node.get("/v1/report?by=app")["rows"]
    run = node.end_job("1")
    assert (row["key"], row["runs"]) == ("x", 1)
    assert 2 * first - 1e-6 <= row["core_hours"] * 3600 <= 2 * run["runtime_s"] + 1e-6
    for _ in range(2):
        row, = node.get("/v1/report?by=node")["rows"]
        assert (row["key"], row["runs"], row["co2_kg"]) == (run["host"], 1, None)
        assert row["core_hours"] * 3600 == pytest.approx(2 * run["runtime_s"])
        node.restart()


@needs_root
def test_a_user_gets_their_own_runs_alone(daemon):
    import_records(daemon, [
        record("1", "x", 3600, uid=1000, user="ann", cpu_count=1),
        record("2", "x", 3600, uid=1000, cpu_count=2, start="2026-01-01"),
        record("3", "x", 3600, uid=1000, user="ann", cpu_count=4, scope=1000, claimed=1),
        record("4", "x", 3600, uid=1001, user="bob", cpu_count=8)])

    def rows(query="", **options):
        answer = daemon.get(f"/v1/report?by=user{query}", **options)
        return [(row["key"], row["core_hours"]) for row in answer["rows"]], answer["total"]["runs"]

    assert rows() == ([("bob", 8), ("ann", 3)], 3)
    assert rows("&limit=1") == ([("bob", 8)], 3)
    assert rows(uid=1000) == rows("&uid=1000") == ([("ann", 7)], 3)
    assert rows("&uid=1001", uid=1000) == rows(uid=1002) == ([], 0)


def test_a_total_says_how_much_it_covers(daemon):
    import_records(daemon, [
        record("1", "x", 3600, cpu_count=1, cpu_s=900, measured_s=1800, energy_j={"node": 3.6e6}),
        record("2", "x", 10800, cpu_count=1, cpu_s=900, nodes=2)])
    row, = daemon.get("/v1/report")["rows"]
    assert (row["key"], row["gpu_hours"], row["runs_lacking_nodes"]) == (None, None, 1)
    assert row["covered"] == {"core_hours": 1, "used_core_hours": 0.875, "gpu_hours": None,
                              "energy_kwh": 0.25, "co2_kg": None}
    assert "1 (25.0% of the time, nodes missing in 1 run)" in daemon.client("report").stdout


def test_calendar_periods_are_beside_the_one_before(daemon):
    import_records(daemon, [record("1", "x", 800 * DAY, cpu_count=1, account="=chem",
                                   start="2022-12-01")])
    for query, days in ("month=2024-03", [31, 29]), ("month=2024-1", [31, 31]), \
            ("quarter=2024-Q1", [91, 92]), ("year=2024", [366, 365]):
        sums = daemon.get(f"/v1/report?{query}")["total"]
        assert [sums["core_hours"] / 24, sums["previous"]["core_hours"] / 24] == pytest.approx(days)
    before = time.strftime("%Y-%m-01", time.gmtime())
    this, last = (daemon.get(f"/v1/report?month={which}") for which in ("this", "last"))
    if before == time.strftime("%Y-%m-01", time.gmtime()):
        assert this["since"][:10] == last["until"][:10] == before

    # The client's month is the local one, and this zone's clocks went forward in it.
    zone = {"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}
    row, = csv.DictReader(io.StringIO(
        daemon.client("report", "--month", "2024-03", "--csv", env=zone).stdout))
    assert (row["key"], row["gpu_hours"]) == ("'=chem", "")
    assert [float(row["core_hours"]), float(row["previous.core_hours"])] == \
        pytest.approx([31 * 24 - 1, 29 * 24])
    lines = daemon.client("report", "--month", "2024-03", env=zone).stdout.splitlines()
    assert "from 2024-03-01 00:00 until 2024-04-01 00:00" in lines[0]
    assert lines[3].split()[:4] == ["=chem", "1", "743", "696"]
    assert daemon.client("report", "--year", "2001", "--csv").stdout.startswith("key,runs,core_")


def test_a_wrong_request_names_its_fault(start_daemon):
    daemon = start_daemon(config="carbon-intensity = 100\n")
    for query, words in [
            ("by=qos", "by must be"), ("month=2026-13", "not a month"), ("month=12", "not a month"),
            ("quarter=2026-Q5", "not a quarter"), ("year=20261", "not a year"),
            ("year=2026&month=2026-01", "give one"), ("month=last&since=1d", "give one"),
            ("since=1d&until=2d", "before until"),
            ("since=2d&previous_since=1d", "previous_since")]:
        answer = daemon.request("GET", f"/v1/report?{query}")
        assert answer.status == 400 and words in answer.json["error"], query
    assert daemon.client("report", "--month", "x", check=False).returncode == 2
    assert daemon.get("/v1/report?since=5000w&until=9999-12-31")["rows"] == []
    assert daemon.get("/v1/report")["carbon_intensity_g_per_kwh"] == 100
