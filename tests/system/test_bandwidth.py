"""coretally bandwidth: measuring, StarPU's files and the stored matrix."""
import json
import math
import os
import shutil
import subprocess

import pytest

from harness import BUILD, coretally, needs_root, outside_data

MOCK_CUDA = {"LD_LIBRARY_PATH": str(BUILD / "tests/unit/analysis")}


@pytest.fixture
def bandwidth(folder):
    """Runs the command with no daemon, and no GPUs unless it is told of some."""
    def run(*args, check=True, **env):
        return coretally("bandwidth", *args, "--socket", folder / "none", check=check,
                         env={**os.environ, **MOCK_CUDA, "MOCK_GPUS": "0", **env})
    return run


def figures(path):
    rows = [[float(cell) for cell in line.split()] for line in path.read_text().splitlines()[1:]]
    return {(i, j): value for i, row in enumerate(rows) for j, value in enumerate(row)
            if not math.isnan(value)}


def test_measures_without_a_daemon(bandwidth):
    done = bandwidth("measure", "--size", "4M", "--json")
    matrix = json.loads(done.stdout)
    assert matrix["nodes"][0]["kind"] == "numa" and matrix["nodes"][0]["cpus"] > 0
    assert matrix["bandwidth_mb_s"][0][0] > 1 and matrix["one_thread_mb_s"][0][0] > 1
    assert 0 < matrix["latency_us"][0][0] < 100
    assert "[1/" in done.stderr and "not stored" in done.stderr


def test_nodes_without_cpus(bandwidth):
    machine = "package:2 [numa(memory=1GB)] [numa(memory=1GB)] core:1 pu:2"
    done = bandwidth("measure", "--size", "1M", "--json", HWLOC_SYNTHETIC=machine,
                     HWLOC_THISSYSTEM="0")
    matrix = json.loads(done.stdout)
    assert [node["cpus"] for node in matrix["nodes"]] == [2, 0, 2, 0]
    assert all(cell > 0 for row in matrix["bandwidth_mb_s"] for cell in row)


def test_gpus_through_the_driver(bandwidth):
    done = bandwidth("measure", "--size", "1M", "--json", MOCK_GPUS="3", MOCK_FULL_GPU="2")
    matrix = json.loads(done.stdout)
    assert [node["name"] for node in matrix["nodes"][-3:]] == ["GPU 0", "GPU 1", "GPU 2"]
    speeds = matrix["bandwidth_mb_s"]
    assert speeds[0][-3] <= 50 < speeds[-3][0] <= 400
    assert 0 < speeds[-3][-2] <= 4000 and matrix["latency_us"][-3][-2] > 0
    assert set(speeds[-1]) == {None} and speeds[0][-1] is None
    assert "out of memory" in done.stderr


def test_a_broken_driver_costs_only_the_gpus(bandwidth):
    done = bandwidth("measure", "--size", "1M", MOCK_GPUS="-1")
    assert "driver mismatch" in done.stderr and "NUMA 0" in done.stdout


@pytest.mark.parametrize("args, status, words", [
    (["measure", "--size", "4000G"], 1, "over half"),
    (["measure", "--size", "1k"], 2, "at least 1M"),
    (["show", "--format", "xml"], 2, "starpu"),
    (["show", "missing.bandwidth"], 1, "missing.bandwidth"),
    (["guess"], 2, "measure"),
])
def test_mistakes_are_explained(bandwidth, args, status, words):
    done = bandwidth(*args, check=False)
    assert done.returncode == status and words in done.stderr and not done.stdout


@pytest.mark.parametrize("machine", ["attila", "mirage", "sirocco"])
def test_starpu_files_come_back_with_the_same_values(bandwidth, folder, machine):
    original = outside_data(f"starpu/{machine}.bandwidth")
    bandwidth("show", original, "--format", "starpu", "--output", folder / "copy.bandwidth")
    for kind in ".bandwidth", ".latency":
        assert figures(folder / f"copy{kind}") == figures(original.with_suffix(kind))


def test_the_latency_file_is_read_too(bandwidth, folder):
    (folder / "n.bandwidth").write_text("# to 0\t\tto 1\n0\t6030.996807\n6517.5\t0\n")
    alone = json.loads(bandwidth("show", folder / "n.bandwidth", "--json").stdout)
    assert alone["bandwidth_mb_s"] == [[None, 6030.996807], [6517.5, None]]
    assert alone["latency_us"][0][1] is None
    (folder / "n.latency").write_text("0\t9.75\n10.5\t0\n")
    assert "9.750" in bandwidth("show", folder / "n.bandwidth").stdout


def test_a_starpu_file_is_stored_as_the_nodes_matrix(daemon, folder):
    (folder / "n.bandwidth").write_text("0\t6030.5\n6517.5\t0\n")
    (folder / "n.latency").write_text("0\t9.75\n10.5\t0\n")
    daemon.client("bandwidth", "store", folder / "n.bandwidth")
    stored = daemon.get("/v1/bandwidth")
    assert stored["bandwidth_mb_s"] == [[None, 6030.5], [6517.5, None]]
    assert stored["latency_us"][1][0] == 10.5
    daemon.stop()
    assert daemon.client("bandwidth", "store", folder / "n.bandwidth", check=False).returncode == 1


@pytest.mark.skipif(not shutil.which("starpu_machine_display"), reason="needs starpu-tools")
def test_starpu_accepts_our_files(bandwidth, folder):
    def display():
        env = {**os.environ, "STARPU_HOME": str(folder), "STARPU_HOSTNAME": "n", "STARPU_NCPU": "1",
               "XDG_CACHE_HOME": str(folder)}
        return subprocess.run(["starpu_machine_display"], env=env, capture_output=True, text=True,
                              timeout=60, check=True)
    display()
    ours = folder / ".starpu/sampling/bus/n.bandwidth"
    bandwidth("measure", "--size", "1M", "--output", ours)
    written = ours.read_text(), ours.with_suffix(".latency").read_text()
    shown = display()
    assert f"\t{figures(ours)[0, 0]:.0f}\t" in shown.stdout and "calibrating" not in shown.stderr
    assert (ours.read_text(), ours.with_suffix(".latency").read_text()) == written


def test_refuses_beside_jobs_and_stores_the_result(daemon):
    measure = "bandwidth", "measure", "--size", "1M", "--json"
    env = {**MOCK_CUDA, "MOCK_GPUS": "0"}
    daemon.start_job("1", cpus="0")
    refused = daemon.client(*measure, check=False, env=env)
    assert refused.returncode == 1 and "--force" in refused.stderr
    assert daemon.request("GET", "/v1/bandwidth").status == 404

    forced = json.loads(daemon.client(*measure, "--force", env=env).stdout)
    assert daemon.get("/v1/bandwidth")["bandwidth_mb_s"] == forced["bandwidth_mb_s"]
    daemon.end_job("1")
    measured = json.loads(daemon.client(*measure, env=env).stdout)
    daemon.restart()
    assert json.loads(daemon.client("bandwidth", "show", "--json").stdout) == measured


@needs_root
def test_only_admins_store_a_matrix(daemon):
    matrix = {"nodes": [{}], "bandwidth_mb_s": [[1]]}
    assert daemon.request("PUT", "/v1/bandwidth", matrix, uid=4242).status == 403
    assert daemon.request("PUT", "/v1/bandwidth", {"nodes": [{}]}).status == 400
