"""A real Slurm that keeps a core for the system, on a node with Cray's meters."""
import os

import pytest
from pytest import approx

from harness import needs_root, wait_for
from metered import cray_counters
from slurm_cluster import Cluster


@needs_root
@pytest.mark.skipif(os.cpu_count() != 2, reason="this Slurm must know of all the CPUs, and has two")
@pytest.mark.parametrize("node", [
    "CoreSpecCount=1", pytest.param("CpuSpecList=0", marks=pytest.mark.slow)])
def test_a_job_on_the_other_core_holds_the_node(folder, sysfs, node):
    with cray_counters(sysfs, energy=2300, accel0_energy=2000), \
            Cluster(folder, "--sysfs", sysfs, node=node) as slurm:
        job = slurm.submit("sleep 3")
        slurm.drain_queue()
        run, = wait_for(lambda: [run for run in slurm.runs(job) if run["state"] == "finished"])
    assert run["cpu_count"] == 1 and run["held_node_s"] > 2.5
    assert run["energy_j"]["gpu"] / run["energy_j"]["node"] == approx(2000 / 2300, rel=0.15)
    assert run["energy_j"]["gpu"] > 2000 * 1.5
