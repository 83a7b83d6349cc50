"""Planted profiles: merging, export, sums over runs, pruning, and comparisons."""
import collections
import json
import random

import pytest

from harness import coretally, needs_root
from records import import_records, record

ALICE, BOB = 61001, 61002
EPOCH = 1700000000


def profiled(job, app, seconds, start=0, ranks=(), **members):
    """`seconds` has the CPU time of each function; those whose names begin with MPI are MPI's."""
    def category(name):
        return "mpi" if name.startswith("MPI") else "application"
    totals = collections.Counter()
    for name, cpu_s in seconds.items():
        totals[category(name)] += cpu_s
    cpu_s = sum(seconds.values())
    profile = {"samples": 10000, "cpu_s": totals, "libraries": [{"module": app, "cpu_s": totals}],
               "functions": [{"name": name, "module": app, "cpu_s": {category(name): each}}
                             for name, each in seconds.items()],
               "ranks": [{"rank": rank, "samples": 10000, "cpu_s": totals} for rank in ranks]}
    return record(job, app, cpu_s, start=EPOCH + start, cpu_s=cpu_s, profile=profile, **members)


def seconds_of(profile):
    seconds = collections.Counter()
    for row in profile["functions"]:
        seconds[row["name"]] += row["cpu_s"]
    return dict(seconds)


def test_nodes_merge_and_travel(start_daemon, folder):
    daemon = start_daemon()
    import_records(daemon, [
        profiled("7", "solver", {"force": 98, "MPI_Wait": 2}, host="n1", ranks=[0], nodes=3),
        profiled("7", "solver", {"force": 10, "MPI_Wait": 90}, host="n2", ranks=[1], nodes=3),
        record("7", "sh", 100, start=EPOCH, host="n3", cpu_s=0.01, nodes=3),
        record("8", "plain", 5)])
    profile = daemon.get("/v1/jobs/7/profile")
    assert seconds_of(profile) == {"force": 108, "MPI_Wait": 92}
    assert (profile["samples"], profile["categories"]["mpi"]) == (20000, 0.46)
    assert [(row["rank"], row["host"]) for row in profile["ranks"]] == [(0, "n1"), (1, "n2")]
    assert daemon.get("/v1/jobs/7/profile?host=n2")["categories"]["mpi"] == 0.9
    wait, = (each for each in daemon.job("7")["findings"] if each["code"] == "mpi-wait")
    assert wait["evidence"]["awaited_ranks"] == "0"
    assert "54% application, 46% MPI. Most work was in force" in daemon.client("job", 7).stdout
    assert "54.0%" in daemon.client("profile", 7).stdout
    assert seconds_of(daemon.get("/v1/apps/solver/profile")) == seconds_of(profile)

    none = daemon.get("/v1/jobs/8/profile")
    assert (none["samples"], none["categories"]["mpi"], none["functions"]) == (0, None, [])
    assert "Nothing to show" in daemon.client("profile", 8).stdout

    flame = json.loads(daemon.client("profile", 7, "--speedscope").stdout)
    names = [frame["name"] for frame in flame["shared"]["frames"]]
    stacks, weights = (flame["profiles"][0][key] for key in ("samples", "weights"))
    assert [[names[at] for at in stack] for stack in stacks] == \
        [["application", "solver", "force"], ["mpi", "solver", "MPI_Wait"]]
    assert weights == [108, 92]

    lines = daemon.request("GET", "/v1/export").text
    assert daemon.call("POST", "/v1/import", lines)["unchanged"] == 4
    daemon.stop()
    daemon.database.rename(folder / "first.db")
    daemon.start().call("POST", "/v1/import", lines)
    assert daemon.restart().get("/v1/jobs/7/profile") == profile


def test_nodes_merge_without_a_site(start_daemon):
    nodes = []
    for rank, seconds in enumerate([{"force": 98, "MPI_Wait": 2}, {"force": 10, "MPI_Wait": 90}]):
        daemon = start_daemon()
        import_records(daemon, [profiled("7", "solver", seconds, ranks=[rank], nodes=3)])
        nodes.append(f"127.0.0.1:{daemon.port}")
    command = "profile", 7, "--nodes", ",".join(nodes)
    profile = json.loads(coretally(*command, "--json").stdout)
    assert seconds_of(profile) == {"force": 108, "MPI_Wait": 92}
    assert [(row["rank"], row["host"]) for row in profile["ranks"]] == list(enumerate(nodes))
    assert "on 2 of 3 nodes" in coretally(*command).stdout


@pytest.mark.parametrize("change, cause", [
    ({"samples": -1}, "samples must be a number"),
    ({"cpu_s": {"gpu": 1}}, 'no category "gpu"'),
    ({"functions": [{"name": "x" * 201, "cpu_s": 1}]}, "item 1 of functions: name is longer"),
    ({"functions": [{"name": "x", "cpu_s": 9}]}, "more CPU time than its cpu_s"),
    ({"ranks": [{}] * 2000}, "ranks must be an array of at most 1024")])
def test_a_bad_profile_is_refused(daemon, change, cause):
    line = profiled("1", "solver", {"main": 5})
    line["profile"].update(change)
    answer = daemon.request("POST", "/v1/import", json.dumps(line))
    assert answer.status == 400 and cause in answer.json["error"]


@needs_root
def test_sums_are_those_of_the_runs_that_count(daemon):
    chance, runs = random.Random(5), {}

    def plant(job):
        runs[job] = profiled(
            job, chance.choice("ab"), {f"f{chance.randrange(30)}": chance.randint(1, 99)},
            start=int(job) ** 2, end=None, uid=chance.choice([ALICE, BOB]),
            claimed=int(chance.random() < 0.1), within="outer" if chance.random() < 0.1 else None)
        return runs[job]

    def check():
        for app, uid in ("a", None), ("b", ALICE), (None, None), (None, BOB):
            for since, until in (0, 10 ** 6), sorted(chance.sample(range(90000), 2)):
                counted = [run for run in runs.values()
                           if since <= run["start"] - EPOCH < until
                           and (run["app"] == app if app else not run["within"])
                           and (run["uid"] == uid if uid else not run["claimed"])]
                wanted = sum((collections.Counter(
                    {run["profile"]["functions"][0]["name"]: run["cpu_s"]}) for run in counted),
                    collections.Counter())
                path = f"/v1/apps/{app}/profile" if app else "/v1/profile"
                got = daemon.get(f"{path}?since={EPOCH + since}&until={EPOCH + until}", uid=uid)
                assert (got["runs"], seconds_of(got)) == (len(counted), wanted)

    jobs = [str(job) for job in chance.sample(range(300), 300)]
    for first in range(0, 300, 100):
        import_records(daemon, [plant(job) for job in jobs[first:first + 100]])
    assert daemon.sql("SELECT count(*) FROM profile_sums")[0][0] >= 8
    check()
    assert daemon.get("/v1/profile")["coverage"] == 1

    changed = "\n".join(json.dumps(plant(job)) for job in jobs[:20])
    assert daemon.call("POST", "/v1/import", changed)["updated"] == 20
    check()

    for before, flags in (10000, ["--runs"]), (40000, []):
        daemon.client("prune", "--before", EPOCH + before, *flags)
        runs = {job: run for job, run in runs.items()
                if run["start"] + run["runtime_s"] >= EPOCH + before}
        check()
    assert 0.3 < daemon.get("/v1/profile")["coverage"] < 0.7
    assert daemon.get("/v1/jobs/150/profile")["reason"] == "its profile was pruned"


def test_a_comparison_tells_a_change_from_chance(daemon):
    chance = random.Random(1)
    import_records(daemon, [
        profiled(f"{version}-{i}", "solver",
                 {"force": force + chance.gauss(0, 2), "output": 50 + chance.gauss(0, 2), **extra},
                 start=1000 * (10 * version + i), tags={"version": str(version)},
                 counters={"cycles": 1e9 * force, "instructions": 1e11},
                 energy_j={"package": 100 * force})
        for version, force, extra in [(1, 100, {"old": 20}), (2, 160, {}), (3, 160, {})]
        for i in range(6)] + [profiled("crash", "solver", {"force": 1}, exit_code=1, start=20500,
                                       tags={"version": "2"}), profiled("x", "lone", {"f": 9})])

    def rows(query, member):
        return {row["name"]: row for row in daemon.get(f"/v1/compare?{query}")[member]}

    tags = "app=solver&a=version=1&b=version=2"
    periods = f"app=solver&a=..{EPOCH + 20000}&b={EPOCH + 20000}..{EPOCH + 30000}"
    for query in tags, periods, "a=1-0&b=2-0":
        figures, functions = rows(query, "figures"), rows(query, "functions")
        assert figures["runtime_s"]["difference"] == pytest.approx(40, abs=9)
        assert figures["energy_total_j"]["change"] == pytest.approx(0.6)
        assert figures["metrics.ipc"]["b"] == pytest.approx(0.625)
        assert figures["runtime_s"]["exceeds_spread"]
        assert figures["counters.instructions"]["exceeds_spread"] is False
        assert [(name, row["exceeds_spread"]) for name, row in functions.items()] == \
            [("force", True), ("old", True), ("output", False)]
    assert daemon.get(f"/v1/compare?{tags}")["b"]["runs"] == 6
    for query in "app=solver&a=version=2&b=version=3", "a=2-0&b=2-1":
        assert rows(query, "figures")["runtime_s"]["exceeds_spread"] is False
    assert rows("a=x&b=x", "figures")["runtime_s"]["exceeds_spread"] is None
    assert "did not succeed" in daemon.get("/v1/compare?a=2-0&b=crash")["reason"]

    text = daemon.client("compare", "--app", "solver", "version=1", "version=2").stdout
    assert "more time than A. That exceeds the spread" in text
    assert "  Runtime\n" in text and "  Application\n" in text and "runtime_s" not in text
    for query, status, cause in [("a=x", 400, "give a and b"), ("a=x&b=y", 404, 'no job "y"'),
                                 ("app=solver&a=1&b=2", 400, "a must be a tag"),
                                 ("app=solver&a=v=1&b=v=2", 404, 'no successful run for "v=1"'),
                                 ("app=none&a=..&b=..", 404, 'no application "none"')]:
        answer = daemon.request("GET", f"/v1/compare?{query}")
        assert answer.status == status and cause in answer.json["error"]
