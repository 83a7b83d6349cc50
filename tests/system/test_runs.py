"""The routes of jobs and applications, on the real daemon."""
import contextlib
import csv
import io
import json
import os
import signal
import statistics
import sys

import pytest

from harness import needs_root, outside_data, quote, wait_for
from records import import_records, record

MACHINE = {"topology": "pack:2 core:2 pu:2"}
DAY = 1798761600


def made(job, start=0, runtime_s=10, **members):
    return {"id": str(job), "host": "n01", "app": "lmp", "start": DAY + start,
            "runtime_s": runtime_s, **members}


def load(daemon, runs):
    return daemon.call("POST", "/v1/import", "".join(json.dumps(run) + "\n" for run in runs))


def export(daemon, query="", **options):
    answer = daemon.request("GET", "/v1/export" + query, **options)
    assert answer.status == 200, answer.text
    return [json.loads(line) for line in answer.text.splitlines()]


def table(daemon, path):
    answer = daemon.request("GET", path + ("&" if "?" in path else "?") + "format=csv")
    assert answer.status == 200, answer.text
    return list(csv.DictReader(io.StringIO(answer.text)))


def ids(daemon, query="", **options):
    return [job["id"] for job in daemon.get("/v1/jobs" + query, **options)["jobs"]]


def without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


def test_a_job_from_start_to_end(start_daemon):
    daemon = start_daemon(script=MACHINE)
    started = daemon.start_job("a/b", app="lmp", user="ann", cpus="1-2", tags={"size": "s"})
    assert (started["run"], started["state"], started["end"]) == (1, "running", None)
    daemon.wait_ticks(3)
    live = daemon.get("/v1/apps/lmp")
    assert (live["runs"], live["running"]) == (1, 1) and live["counters"]["cycles"] > 0

    run = daemon.end_job("a/b", exit_code=0)
    assert run == daemon.job("a/b") == daemon.get("/v1/jobs")["jobs"][0]
    assert (run["tags"], run["steps"], run["usual_runs"]) == ({"size": "s"}, [], 0)
    cycles = run["counters"]["cycles"]
    assert run["metrics"]["ipc"] == pytest.approx(run["counters"]["instructions"] / cycles)
    assert run["energy_j"]["package"] is None and run["reason"]
    app = daemon.get("/v1/apps/lmp")
    assert (app["runs"], app["running"], app["counters"]) == (1, 0, run["counters"])

    path = f"/v1/jobs/{quote('a/b')}"
    cpus = daemon.get(path + "/cpus")["cpus"]
    assert [(cpu["cpu"], cpu["core"]) for cpu in cpus] == [(1, 0), (2, 1)]
    assert sum(cpu["counters"]["cycles"] for cpu in cpus) == pytest.approx(cycles)
    daemon.wait_ticks()
    points = daemon.get(path + "/series?step=100ms")["points"]
    assert len(points) > 1
    assert sum(point["counters"]["cycles"] for point in points) == pytest.approx(cycles, rel=1e-3)
    assert points[1]["rates"]["cycles"] == pytest.approx(cycles / run["runtime_s"], rel=0.02)
    cores = daemon.get(path + "/threads")["cores"]
    assert [cpu["cpu"] for core in cores for cpu in core["cpus"] if cpu["given"]] == [1, 2]
    assert len(table(daemon, path + "/cpus")) == 2
    assert len(table(daemon, path + "/series?step=100ms")) == len(points)
    assert table(daemon, path)[0]["counters.cycles"] == str(cycles)

    assert daemon.start_job("a/b", cpus="0")["run"] == 2
    assert daemon.get(path + "?run=1") == run
    assert daemon.request("GET", path + "?run=3").status == 404
    daemon.restart()
    assert daemon.get(path + "?run=1") == run
    assert daemon.get(path + "/cpus?run=1")["cpus"] == cpus


def test_a_series_is_whole_as_soon_as_the_job_has_ended(start_daemon):
    daemon = start_daemon("--interval", "1s", script=MACHINE)
    for job in "ab":
        daemon.start_job(job, cpus="1")
        run = daemon.end_job(job)
        points = daemon.get(f"/v1/jobs/{job}/series")["points"]
        assert points[-1]["time"] == run["end"]
        assert sum(point["counters"]["cycles"] for point in points) == pytest.approx(
            run["counters"]["cycles"], abs=10)


def test_an_empty_list_has_its_header(daemon):
    for route, first in [("jobs", "id"), ("apps", "app")]:
        header, = daemon.request("GET", f"/v1/{route}?format=csv").text.splitlines()
        assert header.split(",")[0] == first
        assert {"runtime_s", "energy_j.package"} < set(header.split(","))
        assert daemon.get(f"/v1/{route}") == {route: [], "next": None}
    load(daemon, [made("a", state="lost")])
    assert daemon.request("GET", "/v1/apps/lmp/runs?format=csv").text.startswith("id,run,start,")


def test_a_list_of_some_fields(daemon):
    path = "/v1/jobs?fields=energy_j,%20id"
    header = "id,energy_j.package,energy_j.dram,energy_j.node,energy_j.gpu\n"
    assert daemon.request("GET", path + "&format=csv").text == header
    load(daemon, [made("a", energy_j={"dram": 5}, steps=[{"name": "0"}])])
    assert daemon.request("GET", path + "&format=csv").text == header + "a,,5.0,,\n"
    whole = daemon.job("a")
    for name in whole:
        assert daemon.get(f"/v1/jobs?fields={name}")["jobs"] == [{name: whole[name]}]
    assert daemon.client("jobs", "--csv", "--fields", "id,app").stdout == "id,app\na,lmp\n"
    assert 'no member "watts"' in daemon.request("GET", path + ",watts").json["error"]


def test_a_list_of_some_of_the_applications_fields(daemon):
    assert daemon.request("GET", "/v1/apps?fields=runs,app&format=csv").text == "app,runs\n"
    load(daemon, [made(i, start=i, app="ab"[i % 2]) for i in range(6)])
    since = "since=" + daemon.job("2")["start"]
    whole = daemon.get(f"/v1/apps?{since}")["apps"]
    assert [app["spread"]["runtime_s"]["runs"] for app in whole] == [2, 2]
    for name in whole[0]:
        assert daemon.get(f"/v1/apps?{since}&fields={name}&limit=1") == {
            "apps": [{name: whole[0][name]}], "next": "a"}
    assert 'no member "watts"' in daemon.request("GET", "/v1/apps?fields=watts").json["error"]


def test_filters_and_pages_cover_live_and_stored_runs(daemon):
    load(daemon, [made(i, start=i // 2, app="ab"[i % 2], uid=1000 + i % 3, user=f"u{i % 3}",
                       state="lost" if i == 4 else "finished") for i in range(12)])
    daemon.start_job("live", app="a")
    assert ids(daemon, "?state=running") == ["live"]
    assert ids(daemon, "?state=lost") == ["4"]
    assert ids(daemon, "?app=a&user=u0") == ids(daemon, "?app=a&user=1000") == ["6", "0"]
    assert sorted(ids(daemon, f"?since={DAY + 1}&until={DAY + 3}")) == ["2", "3", "4", "5"]
    seen, after = [], ""
    while after is not None:
        page = daemon.get(f"/v1/jobs?limit=3&after={after}")
        seen += [job["id"] for job in page["jobs"]]
        after = page["next"]
    assert seen == ids(daemon) and len(set(seen)) == 13

    first = daemon.get("/v1/apps?limit=1")
    rest = daemon.get(f"/v1/apps?after={first['next']}")
    apps = first["apps"] + rest["apps"]
    assert [(app["app"], app["runs"]) for app in apps] == [("a", 6), ("b", 6)]
    assert rest["next"] is None
    assert daemon.get(f"/v1/apps/b?since={DAY + 4}")["runs"] == 2
    assert daemon.get(f"/v1/apps/b?until={DAY}")["runs"] == 0
    assert daemon.get(f"/v1/apps?until={DAY}")["apps"] == []

    for query in ("state=done", "limit=0", "after=x", "since=soon", "uid=me"):
        answer = daemon.request("GET", "/v1/jobs?" + query)
        assert answer.status == 400 and query.split("=")[0] in answer.json["error"]
    for path in ("", "/runs", "/scaling", "/model"):
        assert daemon.request("GET", "/v1/apps/nothing" + path).status == 404


@needs_root
def test_users_see_their_own_runs_alone(daemon):
    load(daemon, [made("1", uid=1001, user="ann", threads=1, runtime_s=8),
                  made("2", uid=1002, user="bob", threads=2, runtime_s=5),
                  made("3", uid=1002, user="bob", app="secret"),
                  made("1", 100, uid=1002, user="bob", app="secret"),
                  made("mine", uid=1001, scope=1001, app="own"),
                  made("mine", uid=1002, scope=1002, app="secret")])
    daemon.start_job("4", uid=1002, app="lmp")
    ann = {"uid": 1001}
    assert sorted(ids(daemon, **ann)) == ["1", "mine"]
    assert ids(daemon, "?user=bob", **ann) == ids(daemon, "?uid=1002", **ann) == []
    assert {daemon.get(f"/v1/jobs/{job}", **ann)["uid"] for job in ("1", "mine")} == {1001}
    hidden = [f"/v1/jobs/{job}{part}" for job in "24"
              for part in ("", "/cpus", "/series", "/threads")]
    hidden += ["/v1/jobs/1?run=2", "/v1/jobs/mine?uid=1002", "/v1/apps/secret",
               "/v1/apps/secret/runs", "/v1/apps/secret/scaling"]
    for path in hidden:
        assert daemon.request("GET", path, **ann).status == 404, path
        assert daemon.request("GET", path).status == 200, path
    for path in ("/v1/waste", "/v1/apps/lmp/model"):
        assert daemon.request("GET", path, **ann).status == 403

    assert [app["app"] for app in daemon.get("/v1/apps", **ann)["apps"]] == ["lmp", "own"]
    app = daemon.get("/v1/apps/lmp", **ann)
    assert (app["runs"], app["running"], app["runtime_s"]) == (1, 0, 8)
    assert daemon.get("/v1/apps/lmp")["runs"] == 3
    assert len(daemon.get("/v1/apps/lmp/runs", **ann)["runs"]) == 1
    assert len(daemon.get("/v1/apps/lmp/scaling", **ann)["studies"][0]["points"]) == 1
    assert {run["uid"] for run in export(daemon, **ann)} == {1001}
    assert daemon.get("/v1/jobs/mine?uid=1001")["app"] == "own"


def test_the_knights_landing_run_comes_back(daemon):
    cycles = 1366637374155
    load(daemon, [made("knl", runtime_s=7.5199320422e-10 * cycles, nodes=256, ranks=256, threads=64,
                       cpu_s=cycles / 1.301e9,
                       counters={"cycles": cycles, "instructions": 1565319620555,
                                 "PAPI_L1_TCM": 5142426072, "PAPI_TLB_DM": None},
                       power_w={"node": 266.51158, "package": 187.246011, "dram": 13.645908})])
    raw, = daemon.get("/v1/apps/lmp/runs")["runs"]
    assert (raw["papi_tot_cyc"], raw["papi_l1_tcm"]) == (cycles, 5142426072)
    row, = table(daemon, "/v1/apps/lmp/runs?normalized=true")
    assert row["papi_tlb_dm"] == ""
    expected = {"frequency": 1.301, "papi_tot_ins": 1.145380369480124, "nruntime": 7.5199320422e-10,
                "papi_l1_tcm": 5142426072 / cycles, "power_sys": 266.51158, "power_cpu": 187.246011,
                "power_mem": 13.645908, "num_mpi": 256, "num_omppn": 64}
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected, rel=1e-12)
    assert float(row["papi_l1_tcm"]) == pytest.approx(0.0037628314352076, abs=1e-12)


def test_scaling_keeps_problem_sizes_apart(daemon):
    load(daemon, [made(1, threads=1, runtime_s=100), made(2, threads=4, runtime_s=40),
                  made(3, threads=4, runtime_s=1, exit_code=1), made(4, threads=4, state="lost"),
                  made(5, threads=1, tags={"size": "small"})])
    rows = table(daemon, "/v1/apps/lmp/scaling")
    assert [(row["tags.size"], float(row["speedup"])) for row in rows] == [
        ("", 1), ("", 2.5), ("small", 1)]


def test_scaling_of_a_published_study(daemon):
    lines = outside_data("scaling/xeon-sp.csv").read_text().splitlines()[1:]
    load(daemon, [made(i, threads=int(cells[1]), runtime_s=float(cells[3]),
                       energy_j={"node": float(cells[5])})
                  for i, cells in enumerate(line.split(";") for line in lines if line)])
    study, = daemon.get("/v1/apps/lmp/scaling")["studies"]
    eight, = (point for point in study["points"] if point["cpus"] == 8)
    assert (eight["speedup"], eight["efficiency"]) == pytest.approx((4.022, 0.503), abs=1e-3)
    assert (study["fastest"]["cpus"], study["cheapest"]["cpus"]) == (8, 7)


def test_waste_ranks_applications_and_users(daemon):
    hour = {"runtime_s": 3600, "cpus": "0-3"}
    load(daemon, [made(1, app="idle", uid=1, user="ann", cpu_s=3600, **hour),
                  made(2, app="hot", uid=2, user="bob", cpu_s=7200, **hour,
                       energy_j={"package": 100}),
                  made(3, app=None, uid=2, user="bob", cpu_s=9000, **hour),
                  made(4, app="inner", uid=1, within="1", cpu_s=0, **hour),
                  made(5, app="hot", uid=2, user="bob", state="lost", cpu_s=0, **hour)])
    waste = daemon.get("/v1/waste")
    assert [(row["app"], row["wasted_core_hours"]) for row in waste["apps"]] == [
        ("idle", 3), ("hot", 2), (None, 1.5)]
    assert [(row["user"], row["wasted_core_hours"]) for row in waste["users"]] == [
        ("bob", 3.5), ("ann", 3)]
    top, = daemon.get("/v1/waste?by=energy&limit=1")["apps"]
    assert (top["app"], top["wasted_energy_j"]) == ("hot", 50)
    assert len(table(daemon, "/v1/waste")) == 5


def test_export_and_import_lose_nothing(start_daemon):
    node, site = start_daemon(script=MACHINE), start_daemon()
    node.start_job("slow", app="lmp", user="ann", cpus="0-1")
    node.start_job("quick", app="lmp", user="ann", cpus="2", name='"<\n>')
    node.wait_ticks(2)
    node.end_job("quick")
    first = export(node)
    assert [run["id"] for run in first] == ["quick"] and first[0]["per_cpu"]
    node.end_job("slow")
    node.end_job("quick", exit_code=3)
    later = export(node, f"?after={first[0]['cursor']}&limit=5")
    assert [run["id"] for run in later] == ["slow", "quick"]
    assert export(node, f"?after={later[1]['cursor']}") == []

    assert load(site, first + later) == {"runs": 3, "added": 2, "updated": 1, "unchanged": 0}
    copied = export(site)
    assert [without(run, "cursor") for run in copied] == [without(run, "cursor") for run in later]
    assert load(site, later + first)["unchanged"] == load(node, copied + first)["unchanged"] == 3
    assert export(site) == copied
    assert site.job("quick") == node.job("quick")
    assert site.get("/v1/jobs/quick/series")["reason"]
    assert len(table(site, "/v1/export")) == 2


def test_a_real_program_moves_with_its_threads(start_daemon):
    node, site = start_daemon(), start_daemon()
    spin = "import time\nwhile time.process_time() < 0.4: pass"
    node.client("run", "--app", "spin", "--", sys.executable, "-c", spin)
    record, = wait_for(lambda: [run for run in export(node) if run["user"]])
    assert load(site, [record])["added"] == 1
    assert without(export(site)[0], "cursor") == without(record, "cursor")
    path = f"/v1/jobs/{quote(record['id'])}/threads"
    assert site.get(path) == node.get(path)
    busiest = max(site.get(path)["threads"], key=lambda thread: thread["cpu_s"])
    assert sum(cpu["percent"] for cpu in busiest["cpus"]) == pytest.approx(100)


def test_a_bad_line_imports_nothing(daemon):
    text = json.dumps(made(1)) + "\n\n" + json.dumps(made(2, cpu_s="many")) + "\n"
    answer = daemon.request("POST", "/v1/import", text)
    assert answer.status == 400 and "line 3: cpu_s" in answer.json["error"]
    assert ids(daemon) == daemon.get("/v1/apps")["apps"] == []


def test_nodes_of_one_job_are_one_run(daemon):
    count = 16
    for node in range(1, count + 1):
        load(daemon, [made(7, node / 10, 100, host=f"n{node}", ranks=count, cpus="0", cpu_s=node,
                           counters={"cycles": 100 * node, "instructions": 1000},
                           energy_j={"node": 5000, "dram": None if node == 3 else 10},
                           per_cpu=[{"cpu": 0, "cpu_s": node}],
                           thread_times=[{"pid": 9, "tid": 9, "cpu": 0, "cpu_s": node}])])
    job = daemon.job("7")
    assert ids(daemon) == ["7"] and (job["run"], job["nodes"]) == (1, count)
    assert job["metrics"]["ipc"] == pytest.approx(1000 / 850)
    assert job["node_imbalance"] == pytest.approx(count / statistics.mean(range(1, count + 1)))
    assert job["energy_j"]["dram"] is None and "n3" in job["reason"]
    assert [node["cpu_s"] for node in job["per_node"]] == list(range(1, count + 1))
    assert daemon.get("/v1/jobs/7?host=n5")["cpu_s"] == 5
    assert daemon.request("GET", "/v1/jobs/7?host=n99").status == 404
    assert {len(table(daemon, f"/v1/jobs/7/{part}")) for part in ("cpus", "threads")} == {count}
    assert daemon.get("/v1/apps/lmp")["runs"] == 1
    row, = daemon.get("/v1/apps/lmp/runs")["runs"]
    assert (row["papi_tot_cyc"], row["power_sys"]) == pytest.approx((850, 50))
    assert daemon.get("/v1/apps/lmp/scaling")["studies"][0]["points"][0]["energy_j"] == 5000 * count
    assert len(export(daemon)) == count


def test_a_model_is_stored_and_asked(daemon, folder):
    load(daemon, [made(i, i, 10 + i, cpus="0", cpu_s=10 + i, power_w={"package": 20 + i % 7},
                       counters={"cycles": (10 + i) * 2e9, "instructions": (20 + i % 5) * 1e9,
                                 "cache-misses": (1 + i) * 1e7}) for i in range(40)])
    daemon.client("model", "fit", "--app", "lmp", "--output", folder / "model.json")
    document = json.loads((folder / "model.json").read_text())
    assert daemon.request("PUT", "/v1/apps/other/model", {"version": 1}).status == 400
    stored = daemon.call("PUT", "/v1/apps/other/model", document)
    daemon.restart()
    assert daemon.get("/v1/apps/other/model") == stored
    effect = daemon.get("/v1/apps/other/model?change=cache-misses=-20")["what_if"]["runtime_s"]
    assert effect["after"] < effect["before"]
    assert daemon.request("GET", "/v1/apps/other/model?change=nothing=1").status == 400


@contextlib.contextmanager
def stopped(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
    yield
    daemon.process.send_signal(signal.SIGCONT)


def test_live_answers_go_on_without_the_database(start_daemon):
    daemon = start_daemon(script=MACHINE)
    load(daemon, [made("old")])
    daemon.restart()
    # A folder in its place keeps the daemon from beginning a new one.
    with stopped(daemon):
        os.rename(daemon.database, daemon.folder / "elsewhere")
        daemon.database.mkdir()
    daemon.request("POST", "/v1/jobs/live/start", {"app": "lmp", "cpus": "0"})
    jobs = wait_for(lambda: (page := daemon.get("/v1/jobs")).get("warning") and page)
    assert [job["id"] for job in jobs["jobs"]] == ["live"]
    assert daemon.job("live")["state"] == "running"
    assert daemon.get("/v1/apps/lmp")["running"] == 1
    for command in ["jobs"], ["jobs", "--json"], ["app", "lmp"]:
        done = daemon.client(*command, check=False)
        assert done.returncode == 1 and "lmp" in done.stdout and "cannot be read" in done.stderr
    for path in ("/v1/jobs/old", "/v1/jobs?format=csv", "/v1/apps/lmp/runs"):
        assert daemon.request("GET", path).status == 503
    with stopped(daemon):
        daemon.database.rmdir()
        os.rename(daemon.folder / "elsewhere", daemon.database)


def test_a_reason_names_missing_cpu_time(daemon):
    import_records(daemon, [record("without", "a", 1), record("with", "a", 1, cpu_s=1)])
    for run in [daemon.job("without"), daemon.job("with"), *daemon.get("/v1/jobs")["jobs"]]:
        assert ("CPU time" in run["reason"]) == (run["id"] == "without")
