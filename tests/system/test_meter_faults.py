"""Meters that are dead, frozen, impossible, slow or one of an incomplete set."""
import json
import shutil
import time

import pytest
from pytest import approx

from harness import wait_for
from machine import Powercap, overwrite, power_pmu, source, write_tree
from metered import amd_machine, assert_books_balance, cray_counters, hwmon_meters, timed_job

TWO_PACKAGES = {"topology": "pack:2 core:2 pu:1"}
TWO_SOCKETS = {"intel-rapl:0": "package-0", "intel-rapl:0:0": "dram",
               "intel-rapl:1": "package-1", "intel-rapl:1:0": "dram"}


def gives_einval(path):
    """Reading a namespace fails as reading a faulty RAPL zone does."""
    path.unlink()
    path.symlink_to("/proc/self/ns/uts")


def doctor(daemon):
    checks = json.loads(daemon.client("doctor", "--json").stdout)["checks"]
    return {check["name"]: (check["state"], check["detail"]) for check in checks}


def fault(daemon, domain):
    rows = daemon.get("/v1/status")["sources"]
    return next((row["reason"] for row in rows if row["name"] == f"{domain}-energy"), None)


def draw_all(daemon, tree, zones):
    daemon.start_job("j")
    for zone in zones:
        tree.add(zone, 50)
    return daemon.end_job("j")


@pytest.mark.parametrize("value, words", [
    (4294967295000, "impossible reading (4294967 W)"), (65535000000, "impossible"),
    (2**32 - 1, "impossible"), (0, "reads 0"), (-1, "cannot be read"),
    (1000, "impossible reading (0.001 W)"), ("unknown", "cannot be read")])
def test_a_power_that_cannot_be_is_null(start_daemon, sysfs, value, words):
    path, = hwmon_meters(sysfs, {"": 1})
    overwrite(path, value)
    daemon = start_daemon("--sysfs", sysfs, script={})
    run = timed_job(daemon)
    assert run["energy_j"]["node"] is run["energy_total_j"] is run["energy_method"] is None
    assert "node energy is missing: the meter node " in run["reason"] and words in run["reason"]
    node = daemon.get("/v1/node")
    assert node["power_w"]["node"] is None and words in node["meters"][0]["reason"]
    assert not source(daemon, "hwmon")["available"] and words in fault(daemon, "node")


def test_a_power_meter_that_dies_and_comes_back_leaves_a_gap(start_daemon, sysfs):
    path, = hwmon_meters(sysfs, {"": 300})
    daemon = start_daemon("--sysfs", sysfs, script={})
    daemon.start_job("j")
    overwrite(path, 4294967295000)
    wait_for(lambda: fault(daemon, "node"))
    overwrite(path, 300 * 10**6)
    wait_for(lambda: not fault(daemon, "node"))
    daemon.wait_ticks(12)
    daemon.restart()
    run = daemon.end_job("j")
    assert run["power_w"]["node"] == approx(300)
    assert run["metered_s"]["node"] < run["runtime_s"] - 0.9
    assert run["covered"]["node_j"] == approx(run["metered_s"]["node"] / run["runtime_s"])
    assert "% of the run: the meter node gives an impossible reading" in run["reason"]


def test_a_meter_that_works_takes_the_place_of_a_dead_one(start_daemon, sysfs):
    hwmon_meters(sysfs, {"": 0})
    tree = Powercap(sysfs, {"intel-rapl:0": "package-0", "intel-rapl:1": "psys"})
    tree.set("intel-rapl:0", 0)
    daemon = start_daemon("--sysfs", sysfs, script={"meters": power_pmu(sysfs, "0", {"pkg": 9})})
    assert draw_all(daemon, tree, ["intel-rapl:1"])["energy_j"]["node"] == approx(50)
    assert {meter["name"]: meter["source"] for meter in daemon.get("/v1/node")["meters"]} == {
        "package-0": "rapl-perf", "node": "powercap"}


def test_a_whole_set_takes_the_place_of_a_part(start_daemon, sysfs):
    tree = Powercap(sysfs, TWO_SOCKETS)
    daemon = start_daemon("--sysfs", sysfs, script={
        **TWO_PACKAGES, "meters": power_pmu(sysfs, "0", {"pkg": 100})})
    assert draw_all(daemon, tree, TWO_SOCKETS)["energy_j"]["package"] == approx(100)


def test_a_long_average_is_not_charged_to_a_short_job(start_daemon, sysfs):
    hwmon_meters(sysfs, {"": 700}, average_ms=300_000)
    daemon = start_daemon("--sysfs", sysfs, script={})
    run = timed_job(daemon)
    assert run["energy_j"]["node"] is None and "averages over 300 s" in run["reason"]
    assert "an average over 300 s" in doctor(daemon)["hwmon"][1]
    assert_books_balance(daemon, [run], "node")


def test_a_job_gets_an_average_once_it_is_of_that_job(start_daemon, sysfs):
    hwmon_meters(sysfs, {"": 700}, average_ms=2100)
    daemon = start_daemon("--sysfs", sysfs, script={})
    daemon.start_job("j")
    wait_for(lambda: daemon.job("j")["energy_j"]["node"])
    run = daemon.end_job("j")
    assert run["power_w"]["node"] == approx(700)
    assert run["metered_s"]["node"] <= run["runtime_s"] - 2.1
    assert "% of the run: the meter averages over 2.1 s" in run["reason"]
    assert_books_balance(daemon, [run], "node")


@pytest.mark.parametrize("damage, words", [
    (gives_einval, "the meter package-1 cannot be read (Invalid argument)"),
    (lambda path: overwrite(path, 0), "the meter package-1 reads 0"),
    (lambda path: path.unlink(), "there is no meter package-1")])
def test_one_socket_does_not_pass_for_two(start_daemon, sysfs, damage, words):
    tree = Powercap(sysfs, TWO_SOCKETS)
    damage(sysfs / "class/powercap/intel-rapl:1/energy_uj")
    daemon = start_daemon("--sysfs", sysfs, script=TWO_PACKAGES)
    run = draw_all(daemon, tree, set(TWO_SOCKETS) - {"intel-rapl:1"})
    assert run["energy_j"]["package"] is None and run["energy_j"]["dram"] == approx(100)
    assert f"package energy is missing: {words}" in run["reason"]
    assert run["energy_total_j"] is None
    daemon.restart()
    assert daemon.job("j")["energy_total_j"] is None
    assert fault(daemon, "package") == f"powercap: {words}"
    checks = doctor(daemon)
    assert checks["package-energy"] == ("missing", f"powercap: {words}")
    assert "package-1" not in checks["powercap"][1]
    assert 'energy_joules_total{domain="package"}' not in daemon.request("GET", "/metrics").text


@pytest.mark.parametrize("zones, domain, words", [
    ({"intel-rapl:0": "package-0", "intel-rapl:0:0": "dram", "intel-rapl:1": "package-1"},
     "dram", "there is no meter dram-1"),
    ({"intel-rapl:0": "package-0-die-0", "intel-rapl:1": "package-0-die-1",
      "intel-rapl:2": "package-1-die-0"}, "package", "package-1 for one of the dies")])
def test_a_missing_zone_leaves_its_domain_null(start_daemon, sysfs, zones, domain, words):
    tree = Powercap(sysfs, zones)
    daemon = start_daemon("--sysfs", sysfs, script=TWO_PACKAGES)
    run = draw_all(daemon, tree, zones)
    assert run["energy_j"][domain] is None and words in run["reason"]
    assert words in fault(daemon, domain)


@pytest.mark.parametrize("watts, words", [(0, "is frozen"), (2e6, "gives an impossible reading")])
def test_a_counter_that_freezes_or_leaps_and_comes_back(start_daemon, sysfs, watts, words):
    def script(package_w):
        return {"meters": power_pmu(sysfs, "0", {"pkg": package_w, "ram": 10}), "busy": 0}

    daemon = start_daemon("--sysfs", sysfs, script=script(100))
    daemon.start_job("j", cpus="0-1")
    daemon.wait_ticks(14)
    # A job's end splits the energy so far, so the fault starts with a window of its own.
    timed_job(daemon, "other", ticks=0, cpus="2")
    daemon.rescript(script(watts))
    assert f"package-0 {words}" in wait_for(lambda: fault(daemon, "package"))
    during = timed_job(daemon, "during", cpus="2")
    assert during["energy_j"]["package"] is None and words in during["reason"]
    assert daemon.get("/v1/node")["power_w"]["package"] is None
    daemon.rescript(script(100))
    wait_for(lambda: not fault(daemon, "package"))
    daemon.wait_ticks(12)
    run = daemon.end_job("j")
    assert run["power_w"]["package"] == approx(50, rel=0.3)
    assert run["covered"]["package_j"] < 0.95 and run["covered"]["dram_j"] == approx(1)
    assert f"% of the run: the meter package-0 {words}" in run["reason"]
    assert run["idle_power_w"] == approx(100, rel=1e-3)
    assert_books_balance(daemon, [run, daemon.job("other")], "package")


def test_a_counter_that_never_moves_gives_no_zero(start_daemon, sysfs):
    Powercap(sysfs, {"intel-rapl:0": "package-0"})
    daemon = start_daemon("--sysfs", sysfs, script={})
    run = timed_job(daemon)
    assert run["energy_j"]["package"] is None and "energy" in run["reason"]
    assert "package-0 is frozen" in wait_for(lambda: fault(daemon, "package"))


def test_a_socket_that_stops_is_caught_by_the_other_and_reopened(start_daemon, sysfs):
    script = {**TWO_PACKAGES, "meters": power_pmu(sysfs, "0,2", {"pkg": 100})}
    daemon = start_daemon("--sysfs", sysfs, script=script)
    daemon.rescript({**script, "offline": "2-3"})
    daemon.wait_ticks()
    daemon.rescript(script)
    run = timed_job(daemon, ticks=12)
    wait_for(lambda: daemon.get("/v1/node")["power_w"]["package"] == approx(200))
    assert run["power_w"]["package"] in (None, approx(200, rel=0.2))
    assert "the meter package-1 is frozen" in run["reason"]


def test_an_accelerator_without_a_counter_leaves_them_all_null(start_daemon, sysfs):
    with cray_counters(sysfs, energy=900, accel0_energy=200, accel2_energy=200):
        daemon = start_daemon("--sysfs", sysfs, script={})
        run = timed_job(daemon, ticks=5)
    assert run["energy_j"]["gpu"] is None and run["energy_j"]["node"] > 0
    assert "gpu energy is missing: there is no meter gpu-1" in run["reason"]


def test_a_cores_dead_meter_holds_up_no_job(start_daemon, sysfs):
    script, _ = amd_machine(sysfs)
    daemon = start_daemon("--sysfs", sysfs, script=script)
    (sysfs / "msr/1").write_text("")
    start = time.monotonic()
    assert timed_job(daemon)["power_w"]["package"] == approx(100)
    assert time.monotonic() - start < 20
    assert "core-1 cannot be read" in fault(daemon, "core")


def test_slow_reads_of_the_cpus_do_not_show_as_power(start_daemon, sysfs):
    meters = power_pmu(sysfs, "0", {"pkg": 100, "core": 8}, core_cpumask="0-3")
    daemon = start_daemon("--sysfs", sysfs,
                          script={"meters": meters, "busy": 0, "slow_read_ms": 40})
    for _ in range(25):
        daemon.wait_ticks()
        node = daemon.get("/v1/node")
        assert node["power_w"]["package"] == approx(100, rel=1e-4)
        assert [cpu["power_w"] for cpu in node["cpus"]] == approx([8] * 4, rel=1e-4)
    assert timed_job(daemon, cpus="0")["idle_power_w"] == approx(100, rel=1e-4)


def test_crays_steps_do_not_show_as_power(start_daemon, sysfs):
    with cray_counters(sysfs, energy=1000):
        daemon = start_daemon("--sysfs", sysfs, "--interval", "130ms", script={})
        wait_for(lambda: daemon.get("/v1/node")["power_w"]["node"])
        seen = []
        for _ in range(9):
            daemon.wait_ticks()
            seen.append(daemon.get("/v1/node")["power_w"]["node"])
    # Ticks of 130 ms hold one step or two: 769 or 1,538 W. A busy machine may starve the writer.
    assert seen.count(approx(1000)) >= 5, seen


@pytest.mark.slow
def test_a_socket_that_dies_in_the_middle_of_a_run(start_daemon, sysfs):
    tree = Powercap(sysfs, TWO_SOCKETS)
    daemon = start_daemon("--sysfs", sysfs, script=TWO_PACKAGES)
    daemon.start_job("j")
    for zone in TWO_SOCKETS:
        tree.add(zone, 50)
    wait_for(lambda: daemon.job("j")["energy_j"]["package"])
    (sysfs / "class/powercap/intel-rapl:1/energy_uj").write_text("")
    shutil.rmtree(sysfs / "class/powercap/intel-rapl:1")
    tree.add("intel-rapl:0", 900)
    assert "package-1 cannot be read" in wait_for(lambda: fault(daemon, "package"))
    wait_for(lambda: "package-1 cannot be read" in daemon.job("j")["reason"], 40)
    run = daemon.end_job("j")
    assert run["energy_j"]["package"] == approx(100) and run["covered"]["package_j"] < 0.2


@pytest.mark.slow
def test_a_power_that_ignores_the_load_is_frozen(start_daemon, sysfs):
    path, = hwmon_meters(sysfs, {"": 300})
    daemon = start_daemon("--sysfs", sysfs, script={"busy": 0})
    daemon.wait_ticks(25)
    daemon.rescript({"busy": 1})
    assert "node is frozen" in wait_for(lambda: fault(daemon, "node"), 40)
    assert timed_job(daemon)["energy_j"]["node"] is None
    overwrite(path, 500 * 10**6)
    wait_for(lambda: daemon.get("/v1/node")["power_w"]["node"] == approx(500))


def test_a_node_cannot_draw_less_than_its_packages(start_daemon, sysfs):
    daemon = start_daemon("--sysfs", sysfs,
                          script={"meters": power_pmu(sysfs, "0", {"pkg": 300, "psys": 20})})
    assert "less than half" in wait_for(lambda: fault(daemon, "node"))
    run = timed_job(daemon)
    assert run["power_w"]["node"] is None and run["power_w"]["package"] == approx(300)


def test_a_battery_is_no_meter_of_the_node(start_daemon, sysfs):
    battery, _ = hwmon_meters(sysfs, {"battery": 40, "supply": 300})
    write_tree(battery.parent, {"power1_is_battery": 1})
    assert timed_job(start_daemon("--sysfs", sysfs, script={}))["power_w"]["node"] == approx(300)
