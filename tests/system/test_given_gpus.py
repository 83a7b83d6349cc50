"""A GPU that a job was given is the job's, used or not."""
import subprocess

import pytest
from pytest import approx

from gpu_machine import MI210, Amd, Nvidia, gpu_run
from harness import HOOK, needs_root, wait_for

pytestmark = needs_root
IDLE = {"power_w": 50, "utilization": 0, "memory_bytes": 0}


def busy(pid):
    return {"power_w": 200, "utilization": 80, "memory_bytes": 5e9,
            "processes": [{"pid": pid, "memory_bytes": 4e9, "utilization": 80}]}


@pytest.fixture
def start_task(cgroups):
    """Puts a task with those variables in a Slurm job's batch step."""
    tree, tasks = cgroups(), []

    def start(job, **variables):
        tasks.append(subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=4001,
                                      env={"SLURM_JOB_ID": job, **variables}))
        step = tree.make(f"slurmstepd.scope/job_{job}/step_batch")
        (step / "cgroup.procs").write_text(str(tasks[-1].pid))
        return tasks[-1].pid

    tree.make("slurmstepd.scope")
    start.root = tree.root
    yield start
    for task in tasks:
        task.communicate()


def prolog(daemon, job, **variables):
    subprocess.run([HOOK, "start"], check=True, env={
        "CORETALLY_SOCKET": str(daemon.socket), "SLURM_JOB_ID": job, "SLURM_JOB_UID": "4001",
        "SLURM_CLUSTER_NAME": "c", "SLURM_JOB_NUM_NODES": "1", **variables})
    wait_for(lambda: daemon.job(job))


def settled(daemon, job, watts, rel):
    """A read may fall between the steps that set a job up, and the mean outgrows that."""
    wait_for(lambda: gpu_run(daemon, job)["power_w"]["gpu"] == approx(watts, rel=rel), 60)
    return daemon.job(job)


def test_an_idle_gpu_counts_and_its_energy_is_the_jobs(start_daemon, start_task, folder):
    nvidia = Nvidia(folder)
    nvidia.set(IDLE, IDLE, IDLE, IDLE)
    daemon = start_daemon("--cgroup-root", start_task.root, **nvidia.options)
    prolog(daemon, "1", SLURM_JOB_GPUS="1")
    prolog(daemon, "2", SLURM_JOB_GPUS="2,3")
    prolog(daemon, "3")
    wait_for(lambda: daemon.job("1")["gpu_utilization"] == 0)
    assert nvidia.held(daemon) == []

    start_task("1")
    nvidia.set(IDLE, IDLE, busy(start_task("2")), IDLE)
    start_task("3", SLURM_JOB_GPUS="0,1")
    idle, half = settled(daemon, "1", 50, 0.2), settled(daemon, "2", 250, 0.2)
    wait_for(lambda: nvidia.held(daemon) == [1, 2, 3])
    assert (idle["gpus"], idle["gpu_utilization"], idle["gpu_peak_memory_bytes"]) == (1, 0, 0)
    assert half["gpus"] == 2
    wait_for(lambda: max(point["gpu_utilization"] or 0 for point in daemon.get(
        "/v1/jobs/2/series?step=1s")["points"]) == approx(0.4, rel=0.1))
    assert (daemon.job("3")["gpus"], daemon.job("3")["energy_j"]["gpu"]) == (None, None)

    assert daemon.restart().job("1")["gpus"] == 1
    wait_for(lambda: nvidia.held(daemon) == [1, 2, 3])
    daemon.end_job("1")
    wait_for(lambda: 1 not in nvidia.held(daemon))


def test_a_variable_gives_only_a_gpu_that_is_nobody_elses(start_daemon, start_task, folder):
    with Amd(folder / "sys") as amd:
        ids = [amd.add(bus, MI210, power1_average=40 * 10**6 * bus)[0] for bus in (1, 2, 3, 4)]
        daemon = start_daemon("--cgroup-root", start_task.root, "--sysfs", amd.root)
        prolog(daemon, "1", SLURM_JOB_GPUS="0")
        start_task("1")
        start_task("2", SLURM_JOB_GPUS="1")
        amd.run(start_task("3"), ids[2], 2**30)
        wait_for(lambda: [daemon.job(job)["gpus"] for job in "123" if daemon.job(job)] == [1] * 3)
        start_task("4", SLURM_JOB_GPUS="0,1,2,3,9")
        for job in "4123":
            assert settled(daemon, job, 40 * int(job), 0.1)["gpus"] == 1


def test_a_gpu_that_slurm_numbers_otherwise_counts_once(start_daemon, start_task, folder):
    nvidia = Nvidia(folder)
    nvidia.set(IDLE, IDLE)
    daemon = start_daemon("--cgroup-root", start_task.root, **nvidia.options)
    prolog(daemon, "1", SLURM_JOB_GPUS="0")
    nvidia.set(IDLE, busy(start_task("1")))
    wait_for(lambda: daemon.job("1")["gpu_utilization"])
    assert daemon.job("1")["gpus"] == 1


def test_only_an_admin_gives_gpus(daemon):
    assert daemon.start_job("1", gpus="0-2")["gpus"] == 3
    assert daemon.start_job("own", caller=4001, gpus="3")["gpus"] is None
    for gpus in "64", "0,,x", 2:
        answer = daemon.request("POST", "/v1/jobs/2/start", {"gpus": gpus})
        assert answer.status == 400 and "gpus" in answer.text
