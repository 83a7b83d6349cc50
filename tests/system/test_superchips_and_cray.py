"""Whole machines: Grace, Grace Hopper, Cray with accelerators and reserved cores, and POWER."""
import json
import subprocess

import pytest
from pytest import approx

from harness import BUILD, wait_for
from machine import source, write_tree
from metered import assert_books_balance, cray_counters, hwmon_meters, timed_job

LUMI = {"energy": 2300, "cpu_energy": 100, "memory_energy": 80,
        **{f"accel{n}_energy": 500 for n in range(4)}}
EIGHT_CPUS = {"topology": "pack:1 core:8 pu:1"}


def saved_machine(folder, package_ids):
    """What hwloc reads of a machine with two CPUs in each package."""
    last = 2 * len(package_ids) - 1
    files = {f"sys/devices/system/cpu/{name}": f"0-{last}" for name in ("online", "possible")}
    for cpu in range(last + 1):
        files |= {f"sys/devices/system/cpu/cpu{cpu}/topology/{name}": text for name, text in {
            "physical_package_id": package_ids[cpu // 2], "core_id": cpu,
            "thread_siblings": f"{1 << cpu:x}", "core_siblings": f"{3 << cpu // 2 * 2:x}"}.items()}
    return {"topology": str(write_tree(folder / "saved", {**files, "proc/cpuinfo": ""}))}


@pytest.fixture
def process():
    with subprocess.Popen(["sleep", "120"]) as sleeper:
        yield sleeper
        sleeper.kill()


def nvml(folder, *gpus, **faults):
    """The environment for a mock of NVML with GPUs of (watts, pid or None)."""
    (folder / "gpus.json").write_text(json.dumps([
        {"power_w": watts, "utilization": 90 if pid else 0, "memory_bytes": 1e9, **faults,
         "processes": [{"pid": pid, "memory_bytes": 1e9, "utilization": 90}] if pid else []}
        for watts, pid in gpus]))
    library, = {path.parent for path in BUILD.glob("tests/**/libnvidia-ml.so.1")}
    return {"MOCK_GPUS": str(folder / "gpus.json"), "LD_LIBRARY_PATH": str(library)}


def side_by_side(daemon, process, gpu_cpus, cpu_cpus):
    """The runs of a GPU job and a CPU job, once the driver has read the first for a while."""
    wait_for(lambda: any(gpu["power_w"] for gpu in daemon.get("/v1/node")["gpus"]))
    daemon.start_job("gpu", pid=process.pid, cpus=gpu_cpus)
    daemon.start_job("cpu", cpus=cpu_cpus)
    wait_for(lambda: (daemon.job("gpu")["metered_s"]["gpu"] or 0) > 2)
    cpu_run = daemon.end_job("cpu")
    return daemon.end_job("gpu"), cpu_run


def test_power_has_packages_though_the_kernel_numbers_none(start_daemon, folder):
    daemon = start_daemon(script=saved_machine(folder, [-1, -1, -1]))
    topology = daemon.get("/v1/topology")
    assert topology["packages"] == 3
    assert [cpu["package"] for cpu in topology["cpus"]] == [0, 0, 1, 1, 2, 2]


def grace(*sockets):
    """The sensors of Grace sockets of so many watts, with the rails inside them."""
    return {f"{name} Power Socket {socket}": watts * part for socket, watts in enumerate(sockets)
            for name, part in (("Grace", 1), ("CPU", 0.8), ("SysIO", 0.01))}


def test_a_grace_superchip_is_its_two_sockets(start_daemon, folder, sysfs):
    hwmon_meters(sysfs, grace(200, 200), average_ms=50)
    daemon = start_daemon("--sysfs", sysfs, script=saved_machine(folder, [36, 2364]))
    run = timed_job(daemon)
    assert run["power_w"] == {"package": approx(400), "dram": None, "node": approx(400),
                              "gpu": None}
    assert run["energy_total_j"] == approx(400 * run["runtime_s"])


def test_a_job_on_one_grace_socket_gets_that_socket(start_daemon, folder, sysfs):
    hwmon_meters(sysfs, grace(60, 230))
    daemon = start_daemon("--sysfs", sysfs, script=saved_machine(folder, [2364, 36]))
    run = timed_job(daemon, cpus="2-3")
    assert run["power_w"]["package"] == approx(230) == run["power_w"]["node"]


def test_one_grace_socket_does_not_pass_for_two(start_daemon, folder, sysfs):
    hwmon_meters(sysfs, grace(200))
    run = timed_job(start_daemon("--sysfs", sysfs, script=saved_machine(folder, [36, 2364])))
    assert run["energy_total_j"] is None and "there is no meter package-1" in run["reason"]


def test_a_gpu_does_not_pass_for_the_total(start_daemon, folder, sysfs, process):
    hwmon_meters(sysfs, grace(0))
    daemon = start_daemon("--sysfs", sysfs, script={}, env=nvml(folder, (500, process.pid)))
    daemon.start_job("j", pid=process.pid)
    wait_for(lambda: daemon.job("j")["energy_j"]["gpu"])
    assert "the meter package-0 reads 0" in daemon.end_job("j")["limits"]


def test_grace_sockets_are_not_the_node_beside_a_gpu(start_daemon, folder, sysfs, process):
    hwmon_meters(sysfs, grace(100))
    daemon = start_daemon("--sysfs", sysfs, script={}, env=nvml(folder, (500, process.pid)))
    wait_for(lambda: any(meter["reason"] for meter in daemon.get("/v1/node")["meters"]))
    run = timed_job(daemon)
    assert run["power_w"]["node"] is None and run["power_w"]["package"] == approx(100)


@pytest.mark.parametrize("sockets", [{}, grace(100)], ids=["module alone", "with its socket"])
def test_a_gh200s_gpu_goes_to_the_job_that_uses_it(start_daemon, folder, sysfs, process, sockets):
    hwmon_meters(sysfs, {"Module Power Socket 0": 650, **sockets})
    daemon = start_daemon("--sysfs", sysfs, script={"busy": {"2-3": 1}},
                          env=nvml(folder, (500, process.pid)))
    gpu_run, cpu_run = side_by_side(daemon, process, "0-1", "2-3")
    assert gpu_run["power_w"]["gpu"] == approx(500, rel=0.03)
    assert gpu_run["power_w"]["node"] == approx(650 * 5 / 6 if sockets else 500, rel=0.06)
    assert cpu_run["power_w"]["node"] == approx(650 / 6 if sockets else 150, rel=0.06)
    assert_books_balance(daemon, [gpu_run, cpu_run], "node")


@pytest.mark.parametrize("faults", [{"energy_j": 5000}, {"secret": True}, {}],
                         ids=["frozen", "unlisted", "paused"])
def test_a_gh200s_gpu_goes_to_nobody_while_it_is_not_read(start_daemon, folder, sysfs, process,
                                                          faults):
    hwmon_meters(sysfs, {"Module Power Socket 0": 650, **grace(100)})
    daemon = start_daemon("--sysfs", sysfs, script={"busy": {"2-3": 1}},
                          env=nvml(folder, (500, process.pid), **faults))
    if not faults:
        assert source(daemon, "nvml")["available"]
        daemon.call("POST", "/v1/pause", {})
    wait_for(lambda: any(gpu["reason"] for gpu in daemon.get("/v1/node")["gpus"]))
    whole = timed_job(daemon, "whole")
    daemon.start_job("gpu", pid=process.pid, cpus="0-1")
    runs = [timed_job(daemon, "cpu", cpus="2-3"), daemon.end_job("gpu")]
    for run in runs:
        assert run["energy_j"]["node"] is None and "it includes a GPU whose" in run["reason"]
    assert runs[0]["power_w"]["package"] == approx(100) and whole["power_w"]["node"] == approx(650)
    assert_books_balance(daemon, [whole, *runs], "node")


def test_quad_gh200(start_daemon, folder, sysfs, process):
    modules = {f"Module Power Socket {n}": watts for n, watts in enumerate((600, 300, 150, 150))}
    hwmon_meters(sysfs, {**grace(100, 200, 50, 50), **modules})
    daemon = start_daemon("--sysfs", sysfs, script=saved_machine(folder, [36, 900, 1800, 2700]),
                          env=nvml(folder, (500, process.pid), *[(100, None)] * 3))
    whole = timed_job(daemon, "whole", cpus="0-7")
    assert (whole["power_w"]["node"], whole["power_w"]["package"]) == approx((1200, 400))
    gpu_run, cpu_run = side_by_side(daemon, process, "0-1", "2-3")
    assert cpu_run["power_w"]["package"] == approx(200, rel=0.02)
    assert cpu_run["power_w"]["node"] == approx(200, rel=0.06)
    assert 470 <= gpu_run["power_w"]["node"] <= 620
    assert_books_balance(daemon, [whole, gpu_run, cpu_run], "node")


def test_a_meter_of_the_node_is_not_added_to_the_modules(start_daemon, sysfs):
    hwmon_meters(sysfs, {"Module Power Socket 0": 650, "Total": 800})
    assert timed_job(start_daemon("--sysfs", sysfs, script={}))["power_w"]["node"] == approx(800)


def cpusets(job, **others):
    """A cgroup tree: the job's path and CPUs, and the cpusets of other folders."""
    return job[0], {f"{path}/cpuset.cpus": cpus for path, cpus in [job, *others.values()]}


SCOPE = "system.slice/slurmstepd.scope"
V1_JOB, V2_JOB = ("slurm/uid_0/job_7", "1-7"), (f"{SCOPE}/job_7", "1-7")


def run_in(start_daemon, folder, sysfs, tree, *flags, ticks=5, **fields):
    path, files = tree
    write_tree(folder / "cgroups", files)
    write_tree(sysfs / "class/net/eth0", {"ifindex": 2, "type": 1, "device/vendor": "0x17db",
                                          "statistics/rx_bytes": 1, "statistics/tx_bytes": 1})
    daemon = start_daemon("--sysfs", sysfs, *flags, script=EIGHT_CPUS)
    return daemon, timed_job(daemon, ticks=ticks, cgroup=str(folder / "cgroups" / path), **fields)


def test_a_cray_job_on_all_but_the_reserved_cores_gets_the_node(start_daemon, folder, sysfs):
    with cray_counters(sysfs, **LUMI):
        daemon, run = run_in(start_daemon, folder, sysfs,
                             cpusets(V2_JOB, slurmd=("system.slice/slurmd.service", "0")), ticks=25)
    assert run["power_w"] == approx({"node": 2300, "gpu": 2000, "package": 100, "dram": 80},
                                    rel=0.2)
    assert run["energy_j"]["gpu"] / run["energy_j"]["node"] == approx(2000 / 2300, rel=0.05)
    assert run["energy_method"] == "measured" and run["held_node_s"] == approx(run["runtime_s"])
    assert run["node_totals"]["network_rx_bytes"]["value"] == 0
    assert [cpu["cpu"] for cpu in daemon.get("/v1/jobs/j/cpus")["cpus"]] == list(range(1, 8))
    assert_books_balance(daemon, [run], "node", "gpu", "package")


@pytest.mark.parametrize("tree, flags, holds", [
    (cpusets(V1_JOB, slurmd=("slurm/system", "0"), top=("slurm", "0-7")), [], True),
    (cpusets(V1_JOB, off_spec=("slurm/system", "1-7")), [], True),
    (cpusets(V2_JOB, top=(SCOPE, "1-7")), [], True),
    (cpusets(("pbs_jobs.service/jobid/7", "2-7"), top=("pbs_jobs.service/jobid", "2-7")), [], True),
    (cpusets(V2_JOB), ["--reserved-cpus", "0"], True),
    (cpusets(V2_JOB, top=(SCOPE, "0-7"), slurmd=("system.slice/slurmd.service", "0-7")), [], False),
    (cpusets(V1_JOB, user=("slurm/uid_0", "1-7"), top=("slurm", "0-7")), [], False),
    (cpusets((V1_JOB[0], "2-7"), slurmd=("slurm/system", "0")), [], False),
    (cpusets(("pod/7", "0-2"), top=("pod", "0-2")), [], False),
], ids=["v1", "SlurmdOffSpec", "parent", "pbs", "configured", "none reserved", "user's folder",
        "one CPU is free", "a small corner"])
def test_the_cpus_that_jobs_can_get(start_daemon, folder, sysfs, tree, flags, holds):
    _, run = run_in(start_daemon, folder, sysfs, tree, *flags, ticks=1)
    assert run["held_node_s"] == (approx(run["runtime_s"]) if holds else 0)


@pytest.mark.parametrize("count, holds", [(7, True), (6, False)])
@pytest.mark.parametrize("files, flags", [
    ({"top/7/cpuset.cpus": "", "top/7/cpuset.cpus.effective": "1-7", "top/cpuset.cpus": "1-7"}, []),
    ({"top/7/cpu.stat": "usage_usec 0"}, ["--reserved-cpus", "0"])], ids=["inherited", "none"])
def test_without_a_cpuset_of_its_own_the_count_decides(start_daemon, folder, sysfs, files, flags,
                                                       count, holds):
    _, run = run_in(start_daemon, folder, sysfs, ("top/7", files), *flags, ticks=1, cpu_count=count)
    assert run["held_node_s"] == (approx(run["runtime_s"]) if holds else 0)


def test_crays_accelerators_are_counted_once_beside_their_driver(start_daemon, folder, sysfs,
                                                                 process):
    with cray_counters(sysfs, **LUMI):
        daemon = start_daemon("--sysfs", sysfs, script=EIGHT_CPUS,
                              env=nvml(folder, (490, process.pid), *[(490, None)] * 3))
        assert source(daemon, "nvml")["available"]
        gpu_run, cpu_run = side_by_side(daemon, process, "0-1", "2-3")
        whole = timed_job(daemon, "whole", ticks=15)
    assert gpu_run["power_w"]["gpu"] == approx(500, rel=0.2) and cpu_run["energy_j"]["gpu"] is None
    assert 450 < gpu_run["power_w"]["node"] < 650 and cpu_run["power_w"]["node"] < 100
    assert whole["energy_j"]["gpu"] / whole["energy_j"]["node"] == approx(2000 / 2300, rel=0.1)
    assert_books_balance(daemon, [gpu_run, cpu_run, whole], "node", "gpu")


def test_a_job_that_shares_a_cray_is_told_why_it_has_no_gpu_energy(start_daemon, sysfs):
    with cray_counters(sysfs, **LUMI):
        run = timed_job(start_daemon("--sysfs", sysfs, script=EIGHT_CPUS), ticks=5, cpus="0")
    assert run["energy_j"]["gpu"] is None and "no driver says which jobs" in run["reason"]


@pytest.mark.parametrize("watts", [200, 0])
def test_a_cray_xc_has_one_accelerator_or_none(start_daemon, sysfs, watts):
    write_tree(sysfs, {"cray/pm_counters/accel_energy": "0 J"})
    with cray_counters(sysfs, energy=400, **({"accel_energy": watts} if watts else {})):
        daemon = start_daemon("--sysfs", sysfs, script={})
        run = timed_job(daemon, ticks=10)
    assert (run["energy_j"]["gpu"] or 0) / run["energy_j"]["node"] == approx(watts / 400, rel=0.15)
    assert source(daemon, "cray")["detail"] == ("node, gpu" if watts else "node")
    assert "gpu energy is missing" not in run["reason"]


def test_a_cray_of_four_gh200s_counts_each_part_once(start_daemon, folder, sysfs):
    hwmon_meters(sysfs, {**grace(100, 100, 100, 100),
                         **{f"Module Power Socket {n}": 650 for n in range(4)}})
    parts = {f"{name}{n}_energy": watts for n in range(4)
             for name, watts in (("cpu", 100), ("accel", 500))}
    with cray_counters(sysfs, energy=2800, cpu_energy=400, **parts):
        daemon = start_daemon("--sysfs", sysfs, script=saved_machine(folder, [36, 900, 1800, 2700]))
        run = timed_job(daemon, ticks=10)
    assert {meter["name"]: meter["source"] for meter in daemon.get("/v1/node")["meters"]} == {
        "node": "cray", **{f"gpu-{n}": "cray" for n in range(4)},
        **{f"package-{n}": "hwmon" for n in range(4)}}
    assert run["power_w"]["package"] == approx(400)
    assert run["energy_j"]["gpu"] / run["energy_total_j"] == approx(2000 / 2800, rel=0.15)
