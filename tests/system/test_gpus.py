"""NVIDIA's and AMD's GPUs in a running daemon."""
import contextlib
import os
import subprocess
import time

import pytest

from gpu_machine import MI210, MI250X, MI300A, MI300X, RADEON, Amd, Nvidia, gpu_run, replace
from harness import needs_root, wait_for
from machine import Powercap, source, write_tree
from metered import cray_counters, timed_job

IDLE = {"power_w": 50, "utilization": 0, "memory_bytes": 0}


@pytest.fixture
def pids():
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE)).pid
               for _ in range(2)]


@pytest.fixture
def nvidia(folder):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    return Nvidia(folder)


@pytest.fixture
def amd(folder):
    with Amd(folder / "sys") as tree:
        yield tree


def busy(pid, **more):
    return {"power_w": 200, "utilization": 80, "memory_bytes": 5e9,
            "processes": [{"pid": pid, "memory_bytes": 4e9, "utilization": 80}], **more}


def start_jobs(daemon, pids, *without_tasks):
    """A job that is alone pays for all GPUs, so one without tasks comes first."""
    for name in "first", *without_tasks:
        daemon.start_job(name)
    for name, pid in zip("ab", pids):
        daemon.start_job(name, pid=pid)
    daemon.end_job("first")


def near(watts):
    """For a counter that the test advances while the machine may be busy."""
    return pytest.approx(watts, rel=0.2)


def node_gpus(daemon):
    return daemon.get("/v1/node")["gpus"]


@needs_root
@pytest.mark.parametrize("attribution", ["exact", "cpus"])
def test_a_run_inside_a_job_gets_its_gpu_too(start_daemon, cgroups, nvidia, attribution):
    tree = cgroups()
    path = tree.make("slurmstepd.scope/job_1")
    with subprocess.Popen(["sh", "-c", "while read -r _; do :; done"], stdin=subprocess.PIPE,
                          user=4001) as task:
        (path / "cgroup.procs").write_text(str(task.pid))
        nvidia.set(busy(task.pid))
        daemon = start_daemon("--cgroup-root", tree.root, "--attribution", attribution,
                              **nvidia.options)
        daemon.start_job("inner", caller=4001, pid=task.pid)
        gpu_run(daemon, "inner")
        assert daemon.get("/v1/node")["power_w"]["gpu"] == near(200)
        inner, outer = daemon.end_job("inner", caller=4001), daemon.end_job("1")
    assert inner["within"] == "1"
    for run in inner, outer:
        assert run["power_w"]["gpu"] == near(200)
        assert (run["gpus"], run["gpu_peak_memory_bytes"]) == (1, 4e9)


def test_two_jobs_share_a_gpu_by_their_use(start_daemon, nvidia, pids):
    nvidia.set(busy(0, processes=[{"pid": pids[0], "memory_bytes": 4e9, "utilization": 60},
                                  {"pid": pids[1], "memory_bytes": 1e9, "utilization": 20}]), IDLE)
    daemon = start_daemon("--idle-gpus", "read", **nvidia.options)
    start_jobs(daemon, pids)
    assert gpu_run(daemon, "b", 4)["power_w"]["gpu"] == near(50)
    run = daemon.job("a")
    assert daemon.get("/v1/node")["power_w"]["gpu"] == near(250)
    assert run["power_w"]["gpu"] == near(150)
    assert (run["gpus"], run["gpu_peak_memory_bytes"]) == (1, 4e9)
    assert run["gpu_utilization"] == pytest.approx(0.6)


def test_a_prolog_can_reset_any_gpu_that_no_job_uses(start_daemon, nvidia, pids):
    nvidia.set(IDLE, IDLE)
    daemon = start_daemon(**nvidia.options)
    start_jobs(daemon, pids)
    idle = wait_for(lambda: node_gpus(daemon))
    assert [(gpu["power_w"], gpu["reason"]) for gpu in idle] == 2 * [
        (None, "it is left alone while it is idle")]
    assert nvidia.held(daemon) == []

    nvidia.set(IDLE, busy(pids[0]))
    assert gpu_run(daemon, "a")["power_w"]["gpu"] == near(200)
    assert nvidia.held(daemon) == [1]
    assert daemon.get("/v1/node")["power_w"]["gpu"] is None

    nvidia.set(busy(pids[1]), IDLE)
    assert gpu_run(daemon, "b")["power_w"]["gpu"] == near(200)
    assert nvidia.held(daemon) == [0]
    assert "GPU" not in daemon.job("b")["reason"]


def test_a_driver_that_opens_all_gpus_or_none_yields_to_a_prolog(start_daemon, nvidia, pids, root):
    nvidia.set(busy(pids[0], together=True), IDLE)
    (root / "slurmstepd.scope/job_1").mkdir(parents=True)
    daemon = start_daemon("--cgroup-root", root, **nvidia.options)
    start_jobs(daemon, pids)
    assert gpu_run(daemon, "a", 1)["power_w"]["gpu"] == near(200)
    assert nvidia.held(daemon) == [0, 1] and node_gpus(daemon)[1]["power_w"] == near(50)
    daemon.start_job("2", from_scheduler=True)
    wait_for(lambda: nvidia.held(daemon) == [])
    (root / "slurmstepd.scope/job_2").mkdir()
    wait_for(lambda: nvidia.held(daemon) == [0, 1])
    nvidia.set(IDLE, IDLE)
    wait_for(lambda: nvidia.held(daemon) == [])
    nvidia.set(busy(pids[0]), IDLE)
    wait_for(lambda: nvidia.held(daemon) == [0] and node_gpus(daemon)[0]["power_w"])


def test_idle_gpus_that_are_read_are_closed_for_a_prolog(start_daemon, nvidia, pids, root):
    nvidia.set(busy(pids[0]), IDLE)
    (root / "slurmstepd.scope/job_1").mkdir(parents=True)
    daemon = start_daemon("--cgroup-root", root, "--idle-gpus", "read", **nvidia.options)
    wait_for(lambda: nvidia.held(daemon) == [0, 1])
    daemon.start_job("2", from_scheduler=True)
    wait_for(lambda: nvidia.held(daemon) == [0])
    (root / "slurmstepd.scope/job_2").mkdir()
    wait_for(lambda: nvidia.held(daemon) == [0, 1])


def test_an_epilog_does_not_wait_for_the_next_read(start_daemon, nvidia, pids):
    nvidia.set(busy(pids[0]))
    daemon = start_daemon("--interval", "10s", **nvidia.options)
    start_jobs(daemon, pids)
    wait_for(lambda: node_gpus(daemon))
    assert nvidia.held(daemon) == [0]
    nvidia.set(IDLE)
    daemon.end_job("a")
    wait_for(lambda: nvidia.held(daemon) == [], 5)


def test_a_job_that_holds_the_node_pays_for_idle_gpus_while_its_steps_run(start_daemon, nvidia,
                                                                          root):
    nvidia.set(IDLE, IDLE)
    daemon = start_daemon("--cgroup-root", root, script={}, **nvidia.options)
    daemon.start_job("7", cpus="0-3")
    job = root / "slurmstepd.scope/job_7"
    (job / "step_extern").mkdir(parents=True)
    daemon.wait_ticks(15)
    assert nvidia.held(daemon) == []
    (job / "step_batch").mkdir()
    assert gpu_run(daemon, "7")["power_w"]["gpu"] == near(100)
    (job / "step_batch").rmdir()
    wait_for(lambda: nvidia.held(daemon) == [])


@pytest.mark.parametrize("in_proc", [True, False])
def test_a_pause_has_let_go_of_the_gpus_when_it_returns(start_daemon, nvidia, pids, in_proc):
    nvidia.set(busy(pids[0]), in_proc=in_proc)
    daemon = start_daemon(**nvidia.options)
    start_jobs(daemon, pids)
    gpu_run(daemon, "a", 1)
    assert nvidia.held(daemon) == [0]
    daemon.call("POST", "/v1/pause", {})
    assert nvidia.held(daemon) == []
    daemon.wait_ticks(25)
    assert nvidia.held(daemon) == [] and node_gpus(daemon)[0]["power_w"] is None
    before = daemon.job("a")["metered_s"]["gpu"]

    daemon.call("POST", "/v1/resume", {})
    run = gpu_run(daemon, "a", before + 1)
    assert run["power_w"]["gpu"] == near(200) and run["gpu_utilization"] == pytest.approx(0.8)
    assert run["metered_s"]["gpu"] < run["runtime_s"] - 2
    assert "GPU 0: it is left alone during a pause" in run["reason"]


def test_a_job_that_asks_for_the_pmu_keeps_its_gpu_figures(start_daemon, nvidia, pids):
    nvidia.set(busy(pids[0]), IDLE)
    daemon = start_daemon("--idle-gpus", "read", **nvidia.options)
    daemon.start_job("a", pid=pids[0], pause=True)
    gpu_run(daemon, "a", 3)
    assert daemon.get("/v1/status")["paused"] and nvidia.held(daemon) == [0]


@pytest.mark.parametrize("in_proc", [True, False])
def test_nvidias_driver_loads_after_the_daemon(start_daemon, nvidia, pids, in_proc):
    daemon = start_daemon(**nvidia.options)
    start_jobs(daemon, pids)
    wait_for(lambda: "Driver Not Loaded" in source(daemon, "nvml")["reason"])
    nvidia.set(busy(pids[0]), in_proc=in_proc)
    assert gpu_run(daemon, "a")["power_w"]["gpu"] == near(200)
    assert source(daemon, "nvml")["detail"] == "1 GPU"


def test_a_refused_list_of_processes_is_a_reason_and_is_asked_for_again(start_daemon, nvidia, pids):
    nvidia.set(busy(pids[0], secret=True))
    daemon = start_daemon(**nvidia.options)
    start_jobs(daemon, pids)
    reason = "GPU 0: it does not list its processes (Insufficient Permissions)"
    wait_for(lambda: reason in daemon.job("a")["reason"])
    assert source(daemon, "nvml")["reason"] == reason
    assert "mig/monitor" in source(daemon, "nvml")["remedy"]
    assert daemon.job("a")["gpus"] is None and daemon.job("a")["energy_j"]["gpu"] is None
    nvidia.set(busy(pids[0]))
    gpu_run(daemon, "a", 1)
    assert source(daemon, "nvml")["available"]
    assert reason in daemon.restart().job("a")["reason"]


def test_one_dead_gpu_of_two_leaves_a_jobs_figures_null(start_daemon, nvidia, pids):
    """The second GPU's counter is frozen, and as in MIG mode it gives no utilization."""
    frozen = busy(pids[0], energy_j=5000)
    del frozen["utilization"]
    nvidia.set(busy(pids[0]), frozen, busy(pids[1]))
    daemon = start_daemon(**nvidia.options)
    daemon.start_job("b", pid=pids[1])
    daemon.start_job("a", pid=pids[0])
    assert gpu_run(daemon, "b", 3)["power_w"]["gpu"] == near(200)
    run = daemon.job("a")
    assert (run["gpus"], run["energy_j"]["gpu"], run["gpu_utilization"]) == (2, None, None)
    assert "GPU 1: its energy counter stands still" in run["reason"]
    assert daemon.get("/v1/node")["power_w"]["gpu"] is None


def start_amd(start_daemon, amd, pids, *flags, **options):
    daemon = start_daemon("--sysfs", amd.root, *flags, **options)
    start_jobs(daemon, pids, "bystander")
    return daemon


def figures(run):
    return run["gpus"], run["power_w"]["gpu"], run["gpu_utilization"], run["gpu_peak_memory_bytes"]


def await_figures(daemon, job, *expected):
    """The thread that advances an energy counter may be behind at any one read."""
    wait_for(lambda: figures(gpu_run(daemon, job, 3)) == expected)


def test_amd_gpus_go_to_the_jobs_that_use_them(start_daemon, amd, pids):
    first, = amd.add(0x83, RADEON, busy=90, power1_average=250_000_000, metrics=(3, 7))
    second, = amd.add(0x0a, MI210, busy=40, power1_average=1, metrics=(3, 120),
                      files={"product_name": "Instinct MI210"})
    amd.add(0xc3, RADEON, power1_input=30_000_000)
    amd.run(pids[0], first, 5 << 30)
    amd.run(pids[1], second, 1 << 30)
    daemon = start_amd(start_daemon, amd, pids)
    await_figures(daemon, "b", 1, near(120), pytest.approx(0.4), 1 << 30)
    assert figures(daemon.job("a")) == pytest.approx((1, 250, 0.9, 5 << 30))
    assert daemon.job("bystander")["energy_j"]["gpu"] is None
    wait_for(lambda: daemon.get("/v1/node")["power_w"]["gpu"] == near(400))
    node = daemon.get("/v1/node")
    assert node["gpus"][0]["name"] == "Instinct MI210"
    assert node["gpus"][2] == {"gpu": 2, "name": "AMD GPU 73bf", "power_w": pytest.approx(30),
                               "utilization": 0, "memory_bytes": 6 << 30, "reason": None}
    assert source(daemon, "amdgpu")["detail"] == "3 GPUs"


def test_the_dies_of_an_mi250x_share_its_cards_energy(start_daemon, amd, pids):
    """LUMI's addresses. The second card's first die is dead."""
    first, = amd.add(0xc1, MI250X, busy=75, metrics=(3, 480))
    second, = amd.add(0xc6, MI250X, busy=25, metrics=(3, 0))
    amd.add(0xc9, MI250X, power1_average=0)
    amd.add(0xce, MI250X, power1_average=0)
    amd.run(pids[0], first, 1 << 30)
    amd.run(pids[1], second, 2 << 30)
    daemon = start_amd(start_daemon, amd, pids)
    await_figures(daemon, "b", 1, near(120), pytest.approx(0.25), 2 << 30)
    await_figures(daemon, "a", 1, near(360), pytest.approx(0.75), 1 << 30)
    assert [gpu["reason"] for gpu in node_gpus(daemon)] == [
        None, None, "its power reads 0", "the first die of its card gives no power"]


def test_partitions_of_an_mi300x_share_it_by_their_compute_units(start_daemon, amd, pids):
    ids = amd.add(0x1b, MI300X, busy=80, partitions=8, metrics=(5, 600), power1_input=1)
    amd.run(pids[0], ids[0], 1 << 30, compute_units=30)
    amd.run(pids[1], ids[5], 0, compute_units=10)
    daemon = start_amd(start_daemon, amd, pids)
    await_figures(daemon, "b", 1, near(150), pytest.approx(0.2), 0)
    await_figures(daemon, "a", 1, near(450), pytest.approx(0.6), 1 << 30)
    assert len(node_gpus(daemon)) == 1


@pytest.mark.parametrize("rapl", [True, False])
def test_an_mi300a_is_not_counted_twice(start_daemon, amd, pids, rapl):
    amd.run(pids[0], *amd.add(0x01, MI300A, busy=50, power1_input=400_000_000), 1 << 30)
    if rapl:
        Powercap(amd.root, {"intel-rapl:0": "package-0"})
    daemon = start_amd(start_daemon, amd, pids)
    wait_for(lambda: daemon.job("a")["gpu_utilization"])
    run = daemon.job("a") if rapl else gpu_run(daemon, "a", 1)
    assert figures(run) == (1, None if rapl else pytest.approx(400), pytest.approx(0.5), 1 << 30)
    assert "GPU 0: it is an APU" in run["reason"]


def test_crays_counter_of_an_mi300a_is_not_added_to_its_package(start_daemon, amd, pids):
    amd.run(pids[0], *amd.add(0x01, MI300A, busy=50, power1_input=400_000_000), 1 << 30)
    with cray_counters(amd.root, energy=500, cpu_energy=400, accel0_energy=400):
        daemon = start_daemon("--sysfs", amd.root)
        wait_for(lambda: any("an APU" in f"{meter['reason']}"
                             for meter in daemon.get("/v1/node")["meters"]))
        run = timed_job(daemon, ticks=10)
    assert run["energy_j"]["gpu"] is None and run["energy_total_j"] == run["energy_j"]["node"] > 0


def test_an_amd_gpu_is_neither_woken_nor_kept_awake(start_daemon, amd, pids):
    """Opening the sensor, which is a FIFO here, would let the test's writer in."""
    sleepy = {"power/control": "auto", "power/runtime_suspended_time": 900}
    amd.add(0x03, RADEON, files={**sleepy, "power/runtime_status": "suspended"})
    amd.add(0x04, RADEON, files=sleepy)
    amd.run(pids[0], *amd.add(0x05, RADEON, busy=10, files=sleepy, power1_average=20_000_000), 4096)
    os.mkfifo(amd.root / "sensor")
    for bus in "03", "04":
        (amd.root / f"devices/0000:{bus}:00.0/gpu_busy_percent").unlink()
        (amd.root / f"devices/0000:{bus}:00.0/gpu_busy_percent").symlink_to(amd.root / "sensor")
    with subprocess.Popen(["tee", amd.root / "sensor"], stdin=subprocess.DEVNULL) as writer:
        try:
            daemon = start_amd(start_daemon, amd, pids)
            assert gpu_run(daemon, "a")["power_w"]["gpu"] == pytest.approx(20)
            assert writer.poll() is None
        finally:
            writer.kill()
    assert source(daemon, "amdgpu")["detail"] == "3 GPUs, 2 left alone while idle or paused"


def test_impossible_amd_readings_are_null_until_they_mend(start_daemon, amd, pids):
    amd.run(pids[0], *amd.add(0x03, RADEON, busy=65535, power1_average=65535_000_000), 4096)
    daemon = start_amd(start_daemon, amd, pids)
    daemon.wait_ticks(25)
    assert figures(daemon.job("a")) == (1, None, None, 4096)
    assert "its utilization is impossible, and its power is impossible" in daemon.job("a")["reason"]
    assert not source(daemon, "amdgpu")["available"]
    replace(amd.root / "devices/0000:03:00.0/hwmon/hwmon3/power1_average", 100_000_000)
    assert gpu_run(daemon, "a", 1)["power_w"]["gpu"] == pytest.approx(100)


def test_a_hidden_topology_is_a_reason_and_new_partitions_are_followed(start_daemon, amd, pids):
    amd.run(pids[0], *amd.add(0x1b, MI300X, busy=50, power1_input=500_000_000), 4096)
    (amd.kfd / "topology/nodes/1").rename(amd.root / "hidden")
    daemon = start_amd(start_daemon, amd, pids)
    wait_for(lambda: "GPU 0: its processes are unknown" in daemon.job("a")["reason"])
    (amd.root / "hidden").rename(amd.kfd / "topology/nodes/1")
    assert gpu_run(daemon, "a", 1)["power_w"]["gpu"] == pytest.approx(500)


def test_a_job_may_use_both_vendors(start_daemon, amd, nvidia, pids):
    nvidia.set(busy(pids[0]))
    amd.run(pids[0], *amd.add(0x03, RADEON, busy=40, power1_average=100_000_000), 1e9)
    daemon = start_amd(start_daemon, amd, pids, **nvidia.options)
    assert figures(gpu_run(daemon, "a")) == (2, near(300), pytest.approx(0.6), 5e9)


def test_drivers_that_load_late_are_picked_up_under_a_running_job(start_daemon, amd, pids):
    daemon = start_amd(start_daemon, amd, pids)
    began = time.monotonic()
    wait_for(lambda: "no amdgpu device" in source(daemon, "amdgpu")["reason"])
    amd.run(pids[0], *amd.add(0x03, RADEON, busy=40, power1_average=100_000_000), 4096)
    write_tree(amd.root / "class/infiniband/mlx5_0/ports/1/counters",
               {"port_rcv_data": 1, "port_xmit_data": 1})
    wait_for(lambda: source(daemon, "infiniband")["available"] and node_gpus(daemon))
    assert time.monotonic() - began < 25 and "opened again" not in daemon.log

    write_tree(amd.root / "class/hwmon/hwmon9",
               {"name": "power_meter", "power1_average": 300_000_000})
    Powercap(amd.root, {"intel-rapl:0": "package-0", "intel-rapl:1": "package-1"})
    wait_for(lambda: {"node", "package-0", "package-1"} ==
             {meter["name"] for meter in daemon.get("/v1/node")["meters"]})
    wait_for(lambda: daemon.get("/v1/node")["power_w"]["node"] == near(300))
    run = gpu_run(daemon, "a", daemon.job("a")["metered_s"]["gpu"] + 1)
    assert run["state"] == "running" and run["power_w"]["gpu"] == pytest.approx(100)
    assert run["measured_s"] == pytest.approx(run["runtime_s"], rel=0.01)
