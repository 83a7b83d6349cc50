"""Counting on the scripted PMU, where every right value is known."""
import resource
import signal
import tarfile
import time

import pytest
from pytest import approx

from harness import outside_data, wait_for
from machine import power_pmu, source, write_tree

RATES = {"cycles": 2e9, "instructions": 3e9, "cache-references": 1e7, "cache-misses": 1e6,
         "context-switches": 1e4, "cpu-migrations": 1e3, "page-faults": 1e5}


def run_job(daemon, job="j", ticks=3, **fields):
    daemon.start_job(job, **fields)
    daemon.wait_ticks(ticks)
    return daemon.end_job(job)


def assert_rates(run, cpus, rel=1e-4):
    for event, rate in RATES.items():
        assert run["counters"][event] == approx(rate * cpus * run["runtime_s"], rel=rel,
                                                abs=max(cpus, 4) + 1)


def test_jobs_on_their_own_cpus_get_all_of_them(start_daemon):
    daemon = start_daemon(script={"busy": {"0-1": 1, "2": 0.5, "3": 1}})
    daemon.start_job("a", cpus="0-1")
    half = run_job(daemon, "b", cpus="2")
    both = daemon.end_job("a")
    assert_rates(both, 2)
    assert_rates(half, 0.5)
    assert both["attribution"] == "cpus" and set(both["coverage"].values()) == {1}
    assert both["metrics"]["ipc"] == approx(1.5)
    assert both["cpu_s"] == approx(2 * both["runtime_s"], abs=0.021)
    rows = daemon.get("/v1/jobs/a/cpus")["cpus"]
    assert [row["cpu"] for row in rows] == [0, 1]
    assert rows[1]["counters"]["cycles"] == approx(2e9 * both["runtime_s"], rel=1e-6)


def test_a_job_between_two_ticks_is_whole(start_daemon):
    daemon = start_daemon("--interval", "1h", script={})
    daemon.start_job("short", cpus="1")
    run = daemon.end_job("short")
    assert run["counters"]["instructions"] == approx(3e9 * run["runtime_s"], rel=1e-5)
    assert run["coverage"]["instructions"] == 1


def test_a_job_without_cpus_has_the_node_only_while_alone(start_daemon):
    daemon = start_daemon(script={})
    assert_rates(run_job(daemon, "alone"), 4)
    daemon.start_job("first", cpus="0")
    second = run_job(daemon, "second")
    assert set(second["counters"].values()) == {None} and second["cpu_s"] is None
    assert "no cgroup" in second["reason"]


def test_overlapping_cpu_lists_are_not_counted_twice(start_daemon):
    daemon = start_daemon(script={})
    daemon.start_job("a", cpus="0-1")
    run = run_job(daemon, "b", cpus="1-2")
    assert run["attribution"] == "apportioned"
    assert_rates(run, 1.5)


def test_a_missing_event_is_null_with_a_reason(start_daemon):
    daemon = start_daemon(script={"rates": {"cycles": None, "cache-misses": None}})
    run = run_job(daemon, cpus="0")
    assert run["counters"]["cycles"] is None and run["coverage"]["cycles"] == 0
    assert run["metrics"]["ipc"] is None and "cycles, cache-misses" in run["reason"]
    assert run["counters"]["instructions"] == approx(3e9 * run["runtime_s"], rel=1e-5)


def test_without_privilege_there_is_cpu_time_and_a_remedy(start_daemon):
    daemon = start_daemon(script={"denied": True})
    run = run_job(daemon, cpus="0")
    assert set(run["counters"].values()) == {None}
    assert run["cpu_s"] == approx(run["runtime_s"], abs=0.011)
    assert "root" in source(daemon, "perf-hardware")["remedy"]


def test_multiplexing_is_scaled_interval_by_interval(start_daemon):
    daemon = start_daemon(script={"multiplex": 0.25})
    run = run_job(daemon, cpus="0")
    assert run["counters"]["cycles"] == approx(2e9 * run["runtime_s"], rel=1e-5)
    assert run["coverage"]["cycles"] == approx(0.25, rel=1e-4)

    # Scaling by the times since the start would make this total fall.
    daemon.start_job("k", cpus="0")
    daemon.wait_ticks(2)
    before = daemon.job("k")["counters"]["cycles"]
    daemon.rescript({"multiplex": 1, "busy": 0})
    daemon.wait_ticks(3)
    assert daemon.job("k")["counters"]["cycles"] >= before


def test_a_group_that_would_never_run_is_split(start_daemon):
    daemon = start_daemon("--interval", "20ms", script={"counters": 4, "reserved": 1, "busy": 0.37})
    assert daemon.get("/v1/events")["rotating"]
    run = run_job(daemon, ticks=40, cpus="0-3")
    assert_rates(run, 4 * 0.37, rel=0.002)
    assert run["coverage"]["cache-misses"] == approx(0.5, abs=0.2)
    assert run["coverage"]["page-faults"] == 1


def test_a_counter_that_is_taken_later_is_worked_around(start_daemon):
    daemon = start_daemon("--interval", "20ms", script={"counters": 4})
    daemon.rescript({"counters": 4, "reserved": 1})
    wait_for(lambda: daemon.get("/v1/events")["rotating"])
    assert run_job(daemon, ticks=6, cpus="0")["counters"]["cycles"] > 0


def test_a_pmu_that_is_never_free_gives_null_not_zero(start_daemon):
    daemon = start_daemon(script={"multiplex": 0})
    run = run_job(daemon, cpus="0")
    assert run["counters"]["cycles"] is None and run["coverage"]["cycles"] == 0


def counting_cpus(daemon):
    return [cpu["cpu"] for cpu in daemon.get("/v1/node")["cpus"] if cpu["counters"]["cycles"]]


def test_cpus_may_be_offline_and_come_back(start_daemon):
    daemon = start_daemon(script={"offline": "0,2"})
    wait_for(lambda: counting_cpus(daemon) == [1, 3])
    daemon.rescript({"offline": "3"})
    wait_for(lambda: counting_cpus(daemon) == [0, 1, 2])
    daemon.rescript({})
    wait_for(lambda: counting_cpus(daemon) == [0, 1, 2, 3])
    assert_rates(run_job(daemon, cpus="0-3"), 4)


@pytest.mark.parametrize("cpus", ["1", "1-2"])
def test_an_offline_cpu_is_a_gap(start_daemon, folder, cpus):
    script = {"meters": power_pmu(folder / "sys", "0", {"pkg": 100})}
    daemon = start_daemon("--sysfs", folder / "sys", script=script)
    daemon.start_job("j", cpus=cpus)
    for offline in ("", "1", ""):
        daemon.rescript({**script, "offline": offline})
        daemon.wait_ticks(7)
    run = daemon.end_job("j")
    # The scripted CPUs are always busy, so CPU time is the time that they were online.
    assert run["coverage"]["cycles"] == approx(run["cpu_s"] / run["cpu_count"] / run["runtime_s"],
                                               abs=0.03)
    assert run["coverage"]["cycles"] < 0.95 and "offline" in f"{run['reason']}{run['limits']}"
    covered_s = run["runtime_s"] * (run["coverage"]["cycles"] if cpus == "1" else 1)
    assert run["measured_s"] == approx(covered_s) == run["metered_s"]["package"]


def test_a_cpu_that_blinks_between_ticks_is_reopened(start_daemon):
    daemon = start_daemon("--interval", "500ms", script={})
    daemon.wait_ticks()
    for script in ({"offline": "1"}, {}):
        daemon.rescript(script)
        daemon.start_job("makes-it-look")
    daemon.end_job("makes-it-look")
    daemon.wait_ticks(2)
    assert_rates(run_job(daemon, ticks=1, cpus="1"), 1)


def test_hybrid_cores_each_use_their_own_pmu(start_daemon, folder):
    write_tree(folder / "sys/bus/event_source/devices", {
        "cpu_core/type": 4, "cpu_core/cpus": "0-1", "cpu_atom/type": 10, "cpu_atom/cpus": "2-3"})
    daemon = start_daemon(script={"sys": str(folder / "sys"), "pmus": {"4": "0-1", "10": "2-3"}})
    assert_rates(run_job(daemon, cpus="0-3"), 4)


def limit_files(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_224_cpus_need_more_than_1024_descriptors(start_daemon):
    daemon = start_daemon(script={"topology": "pack:2 core:56 pu:2"},
                          preexec_fn=limit_files(1024, 4096))
    assert_rates(run_job(daemon, cpus="0-223"), 224)


def test_a_hard_limit_on_descriptors_is_named(start_daemon):
    daemon = start_daemon(script={"topology": "pack:2 core:56 pu:2"},
                          preexec_fn=limit_files(1024, 1024))
    run = run_job(daemon, cpus="223")
    assert run["counters"]["cycles"] is None and "open files" in run["reason"]


@pytest.mark.parametrize("step_s", [-86400, 86400])
def test_a_clock_step_changes_no_figure(start_daemon, step_s):
    daemon = start_daemon(script={})
    daemon.start_job("j", cpus="0")
    daemon.wait_ticks(2)
    daemon.rescript({"wall_offset_s": step_s})
    daemon.wait_ticks(3)
    run = daemon.end_job("j")
    assert run["runtime_s"] < 60 and run["end"] >= run["start"]
    assert_rates(run, 1)
    assert run_job(daemon, ticks=1, cpus="0")["run"] == 2
    daemon.stop()
    query = "SELECT sum(value) FROM minute_samples WHERE job_id = 'j' AND event = 'cycles'"
    assert daemon.sql(query)[0][0] > run["counters"]["cycles"]


def test_late_ticks_are_counted_and_lose_nothing(start_daemon):
    daemon = start_daemon("--interval", "20ms", script={})
    daemon.start_job("j", cpus="0")
    daemon.process.send_signal(signal.SIGSTOP)
    time.sleep(0.4)
    daemon.process.send_signal(signal.SIGCONT)
    daemon.wait_ticks()
    assert daemon.get("/v1/status")["losses"]["missed_ticks"] >= 10
    assert_rates(daemon.end_job("j"), 1)


def test_a_pause_leaves_a_gap_and_ends_by_itself(start_daemon):
    daemon = start_daemon(script={})
    daemon.start_job("j", cpus="0")
    daemon.call("POST", "/v1/pause", {"for": "600ms"})
    assert daemon.get("/v1/status")["paused"]
    wait_for(lambda: not daemon.get("/v1/status")["paused"])
    daemon.wait_ticks(2)
    run = daemon.end_job("j")
    counted_s = run["coverage"]["cycles"] * run["runtime_s"]
    assert run["runtime_s"] - counted_s >= 0.599 and "paused" in run["reason"]
    assert run["counters"]["cycles"] == approx(2e9 * counted_s, rel=0.05)


@pytest.mark.parametrize("policy, alone, shared", [
    ("alone", True, False), ("always", True, True), ("never", False, False)])
def test_a_job_blinds_others_only_if_the_admin_allows(start_daemon, policy, alone, shared):
    daemon = start_daemon("--job-pause", policy, script={})
    daemon.start_job("profiler", uid=1000, cpus="0", pause=True)
    daemon.start_job("own", uid=1000, cpus="1")
    assert daemon.get("/v1/status")["paused"] == alone
    daemon.start_job("other", uid=1001, cpus="2")
    assert daemon.get("/v1/status")["paused"] == shared
    daemon.end_job("profiler")
    assert not daemon.get("/v1/status")["paused"]


@pytest.mark.parametrize("name, cpus, cores, packages, numa", [
    ("knl-snc4-flat-hwloc1.xml", 272, 68, 1, 4),
    ("coral-lassen.xml", 160, 40, 2, 2),
    ("eas-tioga.xml", 128, 64, 1, 4),
    ("cascade-lake-ap-snl-hwloc1.xml", 192, 96, 4, 4),
    ("20em64t-hybrid-1p6c2t+2ca4co1t.tar.bz2", 20, 14, 1, 1),
    ("offline-cpu0-node0.tar.bz2", 17, 17, 2, 2),
])
def test_recorded_machines_load(start_daemon, folder, name, cpus, cores, packages, numa):
    path = outside_data(f"topologies/{name}")
    if name.endswith(".bz2"):
        with tarfile.open(path) as archive:
            archive.extractall(folder / "saved")
        path = next((folder / "saved").iterdir())
    daemon = start_daemon(script={"topology": str(path)})
    daemon.wait_ticks()
    rows = daemon.get("/v1/node")["cpus"]
    found = [len({row[key] for row in rows}) for key in ("cpu", "core", "package", "numa")]
    assert found == [cpus, cores, packages, numa]
    assert all(row["counters"]["cycles"] > 0 for row in rows)
