"""Energy from sysfs trees and the scripted power PMUs, where every right value is known."""
import subprocess
import tarfile

import pytest
from pytest import approx

from harness import needs_root, outside_data, wait_for
from machine import PACKAGE_RANGE_UJ, Powercap, overwrite, power_pmu, source, write_tree
from metered import amd_machine

TWO_PACKAGES = "pack:2 core:2 pu:1"


def metered_job(daemon, draw, job="j", **fields):
    daemon.start_job(job, **fields)
    draw()
    return daemon.end_job(job)


def meter_names(daemon):
    return sorted(meter["name"] for meter in daemon.get("/v1/node")["meters"])


def test_packages_add_up_and_other_domains_stay_apart(start_daemon, sysfs):
    tree = Powercap(sysfs, {
        "intel-rapl:0": "package-0", "intel-rapl:0:0": "core", "intel-rapl:0:1": "dram",
        "intel-rapl:0:2": "uncore", "intel-rapl:1": "package-1", "intel-rapl:2": "psys",
        "intel-rapl-mmio:0": "package-0", "intel-rapl:1:0": "dram"})
    daemon = start_daemon("--sysfs", sysfs, script={"topology": TWO_PACKAGES})
    run = metered_job(daemon, lambda: [tree.add(zone, joules) for zone, joules in zip(
        tree.values, (100, 60, 4, 5, 40, 300, 100, 3))])
    assert run["energy_j"] == {"package": approx(140), "dram": approx(7), "node": approx(300),
                               "gpu": None}
    assert run["energy_method"] == "measured"
    assert run["power_w"]["package"] == approx(140 / run["runtime_s"])


def test_a_wrap_is_counted_and_a_reset_is_not(start_daemon, sysfs):
    tree = Powercap(sysfs, {"intel-rapl:0": "package-0"})
    tree.set("intel-rapl:0", PACKAGE_RANGE_UJ - 30_000_000)
    daemon = start_daemon("--sysfs", sysfs, "--interval", "1h", script={})
    assert metered_job(daemon, lambda: tree.add("intel-rapl:0", 80))["energy_j"]["package"] == 80
    run = metered_job(daemon, lambda: tree.set("intel-rapl:0", 5))
    assert run["energy_j"]["package"] is None and "energy" in run["reason"]


def test_a_zone_belongs_to_the_package_that_it_names(start_daemon, sysfs):
    tree = Powercap(sysfs, {"intel-rapl:0": "package-1", "intel-rapl:1": "package-0"})
    daemon = start_daemon("--sysfs", sysfs, script={"topology": TWO_PACKAGES})
    run = metered_job(daemon, lambda: (tree.add("intel-rapl:0", 10), tree.add("intel-rapl:1", 99)),
                      cpus="2-3")
    assert run["energy_j"]["package"] == approx(10) and run["energy_method"] == "apportioned"


@pytest.mark.parametrize("mirrored, joules", [(True, 50), (False, 100)])
def test_dies_add_up_unless_they_mirror_one_counter(start_daemon, sysfs, mirrored, joules):
    tree = Powercap(sysfs, {"intel-rapl:0": "package-0-die-0", "intel-rapl:1": "package-0-die-1"})
    if mirrored:
        tree.set("intel-rapl:1", tree.values["intel-rapl:0"])
    daemon = start_daemon("--sysfs", sysfs, script={})
    run = metered_job(daemon, lambda: [tree.add(zone, 50) for zone in tree.values])
    assert run["energy_j"]["package"] == approx(joules)


def test_a_meter_that_is_stuck_at_zero_measures_nothing(start_daemon, sysfs):
    Powercap(sysfs, {"intel-rapl:0": "package-0"}).set("intel-rapl:0", 0)
    daemon = start_daemon("--sysfs", sysfs, script={})
    assert metered_job(daemon, daemon.wait_ticks)["energy_j"]["package"] is None


def test_the_power_pmu_comes_first_and_has_its_own_scales(start_daemon, sysfs):
    Powercap(sysfs, {"intel-rapl:0": "package-0"})
    meters = power_pmu(sysfs, "0,2", {"pkg": 100, "ram": 10, "psys": 400})
    daemon = start_daemon("--sysfs", sysfs, script={"topology": TWO_PACKAGES, "meters": meters})
    run = metered_job(daemon, lambda: daemon.wait_ticks(2))
    assert run["power_w"] == {"package": approx(200), "dram": approx(20), "node": approx(400),
                              "gpu": None}
    assert not source(daemon, "powercap")["available"]


def test_a_power_pmu_without_events_falls_back_to_powercap(start_daemon, sysfs):
    tree = Powercap(sysfs, {"intel-rapl:0": "package-0"})
    power_pmu(sysfs, "0", {})
    daemon = start_daemon("--sysfs", sysfs, script={})
    assert "no events" in source(daemon, "rapl-perf")["reason"]
    assert metered_job(daemon, lambda: tree.add("intel-rapl:0", 5))["energy_j"]["package"] == 5


def test_idle_goes_by_cpus_and_the_rest_by_work(start_daemon, sysfs):
    meters = power_pmu(sysfs, "0", {"pkg": 100, "ram": 14, "psys": 228})
    daemon = start_daemon("--sysfs", sysfs, "--idle-power", "40", script={
        "meters": meters, "busy": {"0": 1, "1": 0, "2": 0.5, "3": 0.5}})
    daemon.start_job("a", cpus="0-1")
    small = metered_job(daemon, lambda: daemon.wait_ticks(12), "b", cpus="2")
    large = daemon.end_job("a")
    assert large["power_w"]["package"] == approx(40 / 2 + 60 / 2, rel=1e-4)
    assert small["power_w"]["package"] == approx(40 / 4 + 60 / 4, rel=1e-4)
    assert small["power_w"]["dram"] == approx(14 / 4, rel=1e-3)
    assert small["power_w"]["node"] == approx(228 / 4, rel=1e-3)
    assert small["idle_power_w"] == 40

    rows = daemon.get("/v1/node")["cpus"]
    assert [row["power_w"] for row in rows] == approx([40, 10, 25, 25], rel=1e-4)
    assert {row["power_method"] for row in rows} == {"apportioned"}

    daemon.stop()
    totals = dict(daemon.sql("SELECT event, sum(value) FROM minute_samples GROUP BY event"))
    for domain, meter in (("package", "package-0"), ("dram", "dram-0"), ("node", "node")):
        assert totals[f"{domain}_uj"] == approx(totals[f"meter:{meter}_uj"], rel=1e-5)
    stored = daemon.sql("SELECT sum(value) FROM minute_samples WHERE job_id = 'b' "
                        "AND event = 'package_uj'")
    assert stored[0][0] == approx(small["energy_j"]["package"] * 1e6, rel=1e-5)


def test_without_cycles_work_is_cpu_time(start_daemon, sysfs):
    daemon = start_daemon("--sysfs", sysfs, script={
        "meters": power_pmu(sysfs, "0", {"pkg": 90}), "busy": {"0-2": 1},
        "rates": {"cycles": None}})
    run = metered_job(daemon, lambda: daemon.wait_ticks(3), cpus="0,3")
    assert run["power_w"]["package"] == approx(30, rel=0.02)


def test_idle_power_is_learnt_and_kept(start_daemon, sysfs):
    daemon = start_daemon("--sysfs", sysfs,
                          script={"meters": power_pmu(sysfs, "0", {"pkg": 100})})
    assert metered_job(daemon, lambda: daemon.wait_ticks(12), cpus="0")["idle_power_w"] == 0
    daemon.rescript({"meters": power_pmu(sysfs, "0", {"pkg": 30}), "busy": 0})
    daemon.wait_ticks(25)
    daemon.stop()
    daemon.rescript({"meters": power_pmu(sysfs, "0", {"pkg": 100})})
    assert metered_job(daemon.start(), daemon.wait_ticks, cpus="0")["idle_power_w"] == approx(30)


def test_a_cores_own_meter_is_read_once_and_shared_by_its_threads(start_daemon, sysfs):
    meters = power_pmu(sysfs, "0", {"pkg": 100, "core": 8}, core_cpumask="0-3")
    daemon = start_daemon("--sysfs", sysfs, script={
        "topology": "pack:1 core:2 pu:2", "meters": meters, "busy": {"0": 0.75, "1-3": 0.25}})
    run = metered_job(daemon, lambda: daemon.wait_ticks(2))
    rows = daemon.get("/v1/node")["cpus"]
    assert [row["power_w"] for row in rows] == approx([6, 2, 4, 4], rel=1e-4)
    assert {row["power_method"] for row in rows} == {"measured"}
    assert run["power_w"]["package"] == approx(100)


def test_amd_has_one_counter_for_a_package_and_a_register_for_each_core(start_daemon, sysfs):
    script, set_register = amd_machine(sysfs)
    daemon = start_daemon("--sysfs", sysfs, script=script)
    set_register(1, 0x00020010)
    assert metered_job(daemon, lambda: daemon.wait_ticks(2))["power_w"]["package"] == approx(100)
    daemon.stop()
    query = "SELECT sum(value) FROM minute_samples WHERE event = 'meter:core-1_uj'"
    assert daemon.sql(query) == [(3_000_000,)]


def test_cray_counters(start_daemon, sysfs):
    joules = {"energy": 900, "cpu_energy": 300, "memory_energy": 50, "accel0_energy": 100,
              "accel1_energy": 150}
    line = "{} J 1734094386309238 us".format
    root = write_tree(sysfs / "cray/pm_counters", {name: line(1360621494) for name in joules})
    Powercap(sysfs, {"intel-rapl:0": "psys"})
    daemon = start_daemon("--sysfs", sysfs, script={})
    run = metered_job(daemon, lambda: [overwrite(root / name, line(1360621494 + amount))
                                       for name, amount in joules.items()])
    assert run["energy_j"] == approx({"package": 300, "dram": 50, "node": 900, "gpu": 250})


@pytest.mark.parametrize("files, watts", [
    ({"hwmon0/name": "amdgpu", "hwmon0/power1_average": 90e6,
      "hwmon1/name": "power_meter", "hwmon1/device/power1_average": 250e6}, 250),
    ({"hwmon0/name": "occ", "hwmon0/power1_label": "Chip 0", "hwmon0/power1_input": 80e6,
      "hwmon0/power2_label": "System", "hwmon0/power2_input": 610e6}, 610),
    ({f"hwmon{n}/{file}": value for n, (label, power) in enumerate(
        [("Grace Power Socket 0", 1e8), ("Module Power Socket 0", 3e8),
         ("Module Power Socket 1", 2e8)])
      for file, value in (("name", "power_meter"), ("device/power1_oem_info", label),
                          ("device/power1_average", power))}, 500),
    ({"hwmon0/name": "amdgpu", "hwmon0/power1_average": 90e6}, None),
])
def test_hwmon_power_is_integrated(start_daemon, sysfs, files, watts):
    write_tree(sysfs / "class/hwmon", {name: int(value) if isinstance(value, float) else value
                                       for name, value in files.items()})
    daemon = start_daemon("--sysfs", sysfs, script={})
    run = metered_job(daemon, lambda: daemon.wait_ticks(2))
    assert run["energy_j"]["node"] == (watts and approx(watts * run["runtime_s"]))


def test_hwmon_power_is_read_again(start_daemon, sysfs):
    root = write_tree(sysfs / "class/hwmon/hwmon0",
                      {"name": "power_meter", "power1_average": 10**8})
    daemon = start_daemon("--sysfs", sysfs, script={})
    overwrite(root / "power1_average", 3 * 10**8)
    wait_for(lambda: daemon.get("/v1/node")["power_w"]["node"] == approx(300))


@needs_root
def test_a_users_job_never_gets_energy_finer_than_a_second(start_daemon, sysfs):
    tree = Powercap(sysfs, {"intel-rapl:0": "package-0"})
    daemon = start_daemon("--sysfs", sysfs, "--interval", "10ms", script={"busy": {"0": 1}})
    with subprocess.Popen(["sh", "-c", "while :; do :; done"], user=4001) as process:
        try:
            daemon.start_job("sets-the-beat", cpus="3")
            daemon.start_job("mine", caller=4001, pid=process.pid)
            tree.add("intel-rapl:0", 1000)
            start = daemon.get("/v1/status")["samples"]
            daemon.wait_ticks(20)
            run = daemon.end_job("mine", caller=4001)
        finally:
            process.kill()
    status = daemon.get("/v1/status")
    assert status["samples"] + status["losses"]["missed_ticks"] - start >= 50
    assert run["energy_method"] == "apportioned"
    assert run["energy_j"]["package"] <= 1000 * max(run["runtime_s"], 0.02) * 1.1


@pytest.mark.parametrize("name, expected", [
    ("bigsystem.tgz", ["package-0", "package-1"]),
    ("Thinkpad_L480_bat_busy.tgz", ["dram-0", "node", "package-0"]),
])
def test_recorded_powercap_trees_load(start_daemon, folder, name, expected):
    with tarfile.open(outside_data(f"powercap/{name}")) as archive:
        archive.extractall(folder / "saved")
    subprocess.run(["chmod", "-R", "a+rX", folder / "saved"], check=True)
    root = next((folder / "saved").glob("**/class/powercap")).parents[1]
    assert meter_names(start_daemon("--sysfs", root, script={"topology": TWO_PACKAGES})) == expected


def test_a_meter_that_fails_for_a_while_loses_nothing(start_daemon, sysfs):
    tree = Powercap(sysfs, {"intel-rapl:0": "package-0"})
    path = sysfs / "class/powercap/intel-rapl:0/energy_uj"
    daemon = start_daemon("--sysfs", sysfs, script={})
    daemon.start_job("j")
    path.write_text("")
    daemon.wait_ticks(15)
    assert daemon.get("/v1/node")["power_w"]["package"] is None
    assert daemon.job("j")["energy_j"]["package"] is None
    write_tree(sysfs, {"new": tree.values["intel-rapl:0"] + 400_000_000})
    (sysfs / "new").rename(path)
    run = daemon.end_job("j")
    assert run["energy_j"]["package"] == approx(400)
    assert run["metered_s"]["package"] == approx(run["runtime_s"])
