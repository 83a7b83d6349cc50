"""Findings, the verdict and its report, on made-up runs. test_tickets.py has real ones."""
import datetime
import json
import re

import pytest

from records import import_records, record

GIB = 1 << 30
START = datetime.datetime(2027, 1, 1, 9, tzinfo=datetime.timezone.utc)
STEP_S = 64


def job(*phases, cpus=8, host="n1", **members):
    """A Slurm job whose phases are (steps, busy CPUs), or have a dict of other rates too."""
    start = datetime.datetime.fromtimestamp(START.timestamp() // STEP_S * STEP_S, START.tzinfo)
    rates = [{"cpu_s": busy, **(more[0] if more else {})}
             for steps, busy, *more in phases for _ in range(steps)]
    columns = {name: [each.get(name, 0) * STEP_S for each in rates]
               for name in set().union(*rates)}
    runtime_s = len(rates) * STEP_S
    end = start + datetime.timedelta(seconds=runtime_s)
    totals = {name: sum(values) for name, values in columns.items() if name != "gpu_busy_s"}
    return {**record("7", "solver", runtime_s), "host": host, "start": start.isoformat(),
            "outcome": "completed", "partition": "p", "cpu_count": cpus, **totals,
            "timeline": {"start": start.isoformat(), "end": end.isoformat(), "step_s": STEP_S,
                         **columns}, **members}


def nodes(*runs):
    return [{**run, "host": f"n{number}", "nodes": len(runs)} for number, run in enumerate(runs)]


SERIAL = {"ranks": 1, "processes": 1, "used_launcher": 0}
MPI = {"ranks": 4, "processes": 4, "used_launcher": 1}
TIMEOUT = {"outcome": "timeout", "exit_code": 143, "time_limit_s": 3840}
KILLED = {"outcome": "out_of_memory", "exit_code": 137, "oom_kills": 1}
BIG = {"memory_limit_bytes": 64 * GIB, "peak_memory_bytes": 2 * GIB}
DISK = {"io_wait_s": 0.8, "write_bytes": 1e8, "read_bytes": 0}
EMPTY = job((60, 0))

# The runs of a job, its findings, and its #SBATCH lines.
CASES = {
    "healthy": (job((60, 7.9), memory_limit_bytes=8 * GIB, peak_memory_bytes=5 * GIB), "", ""),
    "serial": (job((60, 1), **SERIAL), "idle-cpus", "nodes=1 ntasks=1 cpus-per-task=1"),
    "serial, keeping its memory": (
        job((60, 1), memory_limit_bytes=8 * GIB, peak_memory_bytes=5 * GIB, **SERIAL),
        "idle-cpus", "nodes=1 ntasks=1 cpus-per-task=1 mem=8G"),
    "serial, not under Slurm": (job((60, 1), partition=None), "idle-cpus", ""),
    "two forked workers": (job((60, 2), ranks=2, processes=2, used_launcher=0), "idle-cpus",
                           "nodes=1 ntasks=1 cpus-per-task=2"),
    "ranks without threads": (job((60, 4), cpus=16, **MPI), "idle-cpus",
                              "nodes=1 ntasks=4 cpus-per-task=1"),
    "one of its nodes alone": (job((60, 1), nodes=4, **MPI), "idle-cpus", ""),
    "sleeper": (job((60, 0.001), **SERIAL), "idle-cpus", ""),
    "hang": (job((30, 1), (30, 0), **SERIAL, **BIG), "stalled", ""),
    "hang until the limit": (job((30, 8), (30, 0.01), **TIMEOUT), "stalled time-limit", ""),
    "pause": (job((10, 8), (40, 0), (10, 8)), "stalled", ""),
    "hang on every node": (nodes(job((20, 8), (40, 0)), job((30, 8), (30, 0))), "stalled", ""),
    "nodes in turn": (nodes(job((30, 8), (30, 0)), job((30, 0), (30, 8))), "", ""),
    "serial on the first node": (nodes(job((30, 1), (30, 8)), job((30, 0), (30, 8))),
                                 "serial-phase", ""),
    "slow start and end": (job((12, 0.1), (36, 8), (12, 0.1)), "", ""),
    "serial, then parallel": (job((45, 1), (15, 8), **SERIAL), "serial-phase", ""),
    "mostly serial": (job((57, 1), (3, 8), **SERIAL), "serial-phase", ""),
    "serial phase, oversized": (job((30, 1), (30, 4), cpus=32, **SERIAL), "serial-phase idle-cpus",
                                "nodes=1 ntasks=1 cpus-per-task=4"),
    "disk": (job((60, 0.1, DISK), **SERIAL, **BIG), "io-bound", ""),
    "disk, on a crowded node": (job((60, 0.03, {"io_wait_s": 0.08}), wait_s=3200, **SERIAL),
                                "io-bound", ""),
    "fast disk, on a crowded node": (
        job((60, 0.075, DISK | {"io_wait_s": 0.024, "write_bytes": 18e6}), wait_s=3400,
            foreign_cpu_s=30000, **SERIAL), "io-bound noisy-neighbour", ""),
    "network file system": (job((60, 0.1, {"read_bytes": 2e8}), **SERIAL), "io-bound", ""),
    "output beside work": (job((60, 7.5, DISK)), "", ""),
    "time limit": (job((60, 8), **TIMEOUT), "time-limit", "time=02:15:00"),
    "time limit of days": (job((60, 8), **TIMEOUT | {"time_limit_s": 86400}), "time-limit",
                           "time=2-00:00:00"),
    "time limit, asleep": (job((60, 0), **TIMEOUT), "time-limit idle-cpus", ""),
    "too much time": (job((60, 8), time_limit_s=86400), "", "time=02:15:00"),
    "too much memory": (job((60, 8), **BIG), "unused-memory", "mem=3G"),
    "too much memory, but failed": (job((60, 8), **BIG, outcome="failed", exit_code=1), "", ""),
    "the memory of a whole node": (job((60, 8), **BIG, held_node_s=3840), "", ""),
    "one full node": (nodes(job((60, 8), **BIG | {"peak_memory_bytes": 25 * GIB}),
                            job((60, 8), **BIG)), "", ""),
    "out of memory": (job((60, 1), memory_limit_bytes=4 * GIB, peak_memory_bytes=4 * GIB, **KILLED),
                      "out-of-memory", "mem=8G"),
    "out of a step's memory": (job((60, 8), **BIG, oom_kills=2), "out-of-memory", ""),
    "idle nodes": (nodes(job((60, 8), **SERIAL), EMPTY, EMPTY, EMPTY), "idle-nodes",
                   "nodes=1 ntasks=1 cpus-per-task=8"),
    "idle nodes, seen from the first": (job((60, 1), nodes=4, **SERIAL), "idle-nodes idle-cpus",
                                        "nodes=1 ntasks=1 cpus-per-task=1"),
    "ranks on half of the nodes": (nodes(*[job((60, 8), **MPI | {"ranks": 8})] * 2, EMPTY, EMPTY),
                                   "idle-nodes", "nodes=2 ntasks=8 cpus-per-task=2"),
    "unused GPU": (job((60, 8), gpus=1, gpu_utilization=0), "idle-gpus", "gres=none"),
    "one GPU of four": (job((60, 8), gpus=4, idle_gpus=3, gpu_utilization=0.24), "idle-gpus",
                        "gres=gpu:1"),
    "starved GPU": (job((60, 1), gpus=1, idle_gpus=0, gpu_utilization=0.08), "idle-gpus", ""),
    "work on a GPU": (job((10, 1), (50, 0, {"gpu_busy_s": 0.9}), gpus=1, gpu_utilization=0.75),
                      "", ""),
}


def imported(daemon, runs):
    lines = map(json.dumps, runs if isinstance(runs, list) else [runs])
    daemon.call("POST", "/v1/import", "\n".join(lines))
    return daemon.job("7")


def renamed(runs, name):
    return [{**run, "id": name} for run in (runs if isinstance(runs, list) else [runs])]


def test_each_cause_gets_its_findings_and_lines(daemon):
    imported(daemon, [run for name, (runs, *_) in CASES.items() for run in renamed(runs, name)])
    listed = {run["id"]: run for run in daemon.get("/v1/jobs?fields=id,findings,verdict")["jobs"]}
    assert {name: (" ".join(finding["code"] for finding in run["findings"]),
                   " ".join(line.removeprefix("#SBATCH --") for line in run["verdict"]["sbatch"]))
            for name, run in listed.items()} == {name: case[1:] for name, case in CASES.items()}
    for name, run in listed.items():
        assert run["verdict"] == daemon.job(name)["verdict"]
        advice = " ".join(finding["advice"] for finding in run["findings"])
        if "noisy-neighbour" in CASES[name][1]:
            assert not re.search(r"will not help|Ask for \d|OMP_NUM_THREADS", advice), name
        elif re.search("hang|pause|disk|file system|sleep", name):
            assert not re.search("Ask for|OMP_NUM_THREADS", advice), name
        text = daemon.request("GET", f"/v1/jobs/{name.replace(' ', '%20')}?format=text").text
        assert not re.search(r"\bnan\b|\binf\b|\d{3}\.\d s|\(null\)|  - *$", text), text


def test_the_report_opens_with_the_verdict_and_ends_with_the_lines(daemon):
    run = imported(daemon, job((60, 1), name="日本\x1b[2J", account="chem", time_limit_s=7680,
                               read_bytes=GIB, energy_j={"node": 7.2e6}, tags={"a": "日本"},
                               steps=[{"name": "batch", "app": "日本"}], **SERIAL, **BIG))
    assert [(use["resource"], use["used"], use["given"], use["share"])
            for use in run["verdict"]["use"]] == [
        ("cpu", 1, 8, 0.125), ("memory", 2 * GIB, 64 * GIB, 1 / 32), ("time", 3840, 7680, 0.5)]
    text = daemon.client("job", "7").stdout
    assert text.splitlines()[1:6] == [
        "It completed in 1h 04m, but it kept only 1 of its 8 CPUs busy.",
        "",
        "  CPU     [###.................]  12%  1 of 8 CPUs busy on average",
        "  Memory  [#...................]   3%  2 GiB of 64 GiB at its peak",
        "  Time    [##########..........]  50%  1h 04m of 2h 08m"]
    assert text.endswith("\n#SBATCH --cpus-per-task=1\n#SBATCH --mem=3G\n") and "\x1b" not in text
    for fact in "account chem, partition p", "1.07 core-hours", "2 kWh", "read 1 GiB":
        assert fact in text
    for path, command in ("jobs/7", "job 7"), ("apps/solver", "app solver"):
        answer = daemon.request("GET", f"/v1/{path}?format=text")
        assert answer.headers["Content-Type"] == "text/plain; charset=utf-8"
        assert answer.text == daemon.client(*command.split()).stdout
    assert daemon.request("GET", "/v1/jobs?format=text").status == 400
    assert daemon.request("GET", "/v1/jobs/8?format=text").status == 404


def test_the_report_speaks_as_a_person_would(daemon):
    crowded = job((60, 4), foreign_cpu_s=15000, wait_s=15000)
    imported(daemon, [
        *renamed(nodes(*[job((60, 8), cpus=8) | {"cpus": "0-7"}] * 4), "wide"),
        *renamed(crowded, "shared"), *renamed(crowded | {"held_node_s": 3840}, "whole"),
        *renamed(job((120, 0.001), **SERIAL), "asleep")])
    wide, shared, whole, asleep = (" ".join(daemon.client("job", name).stdout.split())
                                   for name in ("wide", "shared", "whole", "asleep"))
    assert "4 nodes, 32 CPUs in all (0-7 on each)" in wide
    assert "--exclusive" in shared and "--exclusive" not in whole and "stray processes" in whole
    assert "2h 08m" in asleep and not re.search(r"\b0\.0 |\d{3}\.\d s", asleep)
    daemon.start_job("1", app="new")
    assert not re.search(r"(from|to) -", daemon.client("app", "new").stdout)


def test_what_was_not_measured_has_no_bar(daemon):
    verdict = imported(daemon, record("7", "solver", 90, cpu_count=4, time_limit_s=0))["verdict"]
    assert [(use["resource"], use["share"]) for use in verdict["use"]] == [("time", None)]
    assert "not measured" in verdict["summary"] and "[" not in daemon.client("job", "7").stdout


def test_waste_has_idle_gpus_and_no_spare_hardware_threads(daemon):
    hour = {"runtime_s": 3600, "cpu_count": 8, "cpu_s": 4 * 3600}
    import_records(daemon, [
        record("1", "cores", **hour, threads_per_core=2, idle_cpus=0),
        record("2", "packed", **hour, threads_per_core=2, idle_cpus=4),
        record("3", "gpu", **hour, gpus=4, gpu_utilization=0.25, energy_j={"gpu": 4e6}),
        record("4", "gpu", **hour, gpus=4)])
    rows = daemon.get("/v1/waste?by=gpu_hours")["apps"]
    keys = "app", "wasted_core_hours", "gpu_hours", "wasted_gpu_hours", "wasted_gpu_energy_j"
    assert [[row[key] for key in keys] for row in rows] == [
        ["gpu", 8, 8, 3, 3e6], ["cores", 0, None, None, None], ["packed", 4, None, None, None]]
    assert rows[0]["covered"]["wasted_gpu_hours"] == pytest.approx(0.5)
    assert "3 (50.0% of the time)" in daemon.client("waste").stdout


def test_an_exit_code_that_stands_for_a_signal_names_it(daemon):
    codes = {3: "3", 128: "128", 138: "138", 139: "139 (SIGSEGV)", 255: "255"}
    import_records(daemon, [record(str(code), "solver", 9, exit_code=code) for code in codes])
    for code, words in codes.items():
        assert f"exit code {words} after" in daemon.job(str(code))["verdict"]["summary"]
