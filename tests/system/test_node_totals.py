"""InfiniBand and network bytes, from sysfs trees in which every right value is known."""
import csv
import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from pytest import approx

from harness import wait_for
from machine import source, write_tree

PORT = "class/infiniband/mlx5_0/ports/1"
ETH = "class/net/eth0"
FILES = {"infiniband": ("counters/port_rcv_data", "counters/port_xmit_data"),
         "net": ("statistics/rx_bytes", "statistics/tx_bytes")}


class Tree:
    def __init__(self, root):
        self.root = root
        self.values = {}

    def set(self, folder, received, sent):
        """Replaces the files whole, so that the daemon never sees half of one."""
        self.values[folder] = received, sent
        for name, value in zip(FILES[folder.split("/")[1]], (received, sent)):
            write_tree(self.root / folder, {f"{name}.new": value})
            (self.root / folder / f"{name}.new").rename(self.root / folder / name)

    def add(self, folder, received, sent):
        self.set(folder, self.values[folder][0] + received, self.values[folder][1] + sent)

    def interface(self, name, index, **files):
        """A file that is None is left out."""
        files = {"ifindex": index, "type": 1, "device/vendor": "0x15b3", **files}
        write_tree(self.root / "class/net" / name,
                   {file: text for file, text in files.items() if text is not None})
        self.set(f"class/net/{name}", 10**12, 10**6)
        return f"class/net/{name}"


@pytest.fixture
def tree(folder):
    tree = Tree(folder / "sys")
    tree.set(PORT, 2**40, 2**33)
    tree.interface("eth0", 2)
    return tree


def values(run):
    return {name: total["value"] for name, total in run["node_totals"].items()}


def await_baseline(daemon, job):
    wait_for(lambda: None not in values(fresh(daemon, job)).values())


def fresh(daemon, job):
    """Looking at the node has its totals read each second."""
    daemon.get("/v1/node")
    return daemon.job(job)


def whole_job(daemon, traffic, job="j"):
    """The traffic is read before the end, so that a busy machine's late read loses none."""
    daemon.start_job(job, cpus="0-3")
    await_baseline(daemon, job)
    traffic()
    await_reads(daemon, job)
    return daemon.end_job(job)


def await_reads(daemon, job):
    """Waits until every total is known to cover a time after now."""
    def covered():
        return [total["covered_s"] for total in fresh(daemon, job)["node_totals"].values()]

    for _ in range(2):
        before = covered()
        wait_for(lambda: all(now > then for now, then in zip(covered(), before)))


def metric(daemon, name):
    lines = daemon.request("GET", "/metrics").text.splitlines()
    return [float(line.split()[-1]) for line in lines if line.startswith(f"coretally_{name}")]


def test_totals_reach_every_output(start_daemon, tree):
    tree.set("class/infiniband/mlx5_1/ports/2", 0, 0)
    daemon = start_daemon("--sysfs", tree.root, script={})
    assert source(daemon, "infiniband")["detail"] == "mlx5_0:1, mlx5_1:2"

    def traffic():
        tree.add(PORT, 1000, 2**32)
        tree.add("class/infiniband/mlx5_1/ports/2", 24, 0)
        tree.add(ETH, 700, 0)

    run = whole_job(daemon, traffic)
    right = {"infiniband_rx_bytes": 4096, "infiniband_tx_bytes": 2**34,
             "network_rx_bytes": 700, "network_tx_bytes": 0}
    assert values(run) == right
    assert run["held_node_s"] == approx(run["runtime_s"])
    assert not set(right) & {*run["counters"], *run["per_cycle"], *run["coverage"]}

    assert values(daemon.get("/v1/node")) == right
    for name, value in right.items():
        assert metric(daemon, f"node_{name}_total") == metric(daemon, f"job_{name}_total")
        assert metric(daemon, f"node_{name}_total") == [value]
    row, = csv.DictReader(daemon.request("GET", "/v1/jobs?format=csv").text.splitlines())
    assert {name: int(row[f"node_totals.{name}.value"]) for name in right} == right
    line, = (line for line in daemon.client("job", "j").stdout.splitlines() if "Sent over" in line)
    assert "16 GiB" in line and "%" in line

    daemon.restart()
    assert daemon.job("j")["node_totals"] == run["node_totals"]
    assert dict(daemon.sql("SELECT event, sum(value) FROM minute_samples WHERE job_id = 'j' "
                           "AND event LIKE '%_bytes' AND event != 'memory_bytes' "
                           "GROUP BY event")) == right

    record = json.loads(daemon.client("export").stdout)
    other = {**record, "host": "other", "daemon_id": "other", "node_totals": {
        name: {"value": 1, "covered_s": record["runtime_s"] / 2}
        for name in right if name.startswith("network")}}
    lines = "".join(json.dumps({**each, "id": "both"}) + "\n" for each in (
        {**record, "host": "one", "daemon_id": "one"}, other))
    daemon.call("POST", "/v1/import", lines)
    merged = daemon.job("both")
    assert values(merged) == {"infiniband_rx_bytes": None, "infiniband_tx_bytes": None,
                              "network_rx_bytes": 701, "network_tx_bytes": 1}
    assert merged["node_totals"]["infiniband_rx_bytes"]["reason"] == "not measured on every node"
    assert merged["node_totals"]["network_rx_bytes"]["coverage"] == approx(
        (run["node_totals"]["network_rx_bytes"]["coverage"] + 0.5) / 2)
    assert values(merged["per_node"][0]) == right


def test_no_byte_is_counted_twice(start_daemon, tree):
    virtual = {"device/vendor": None}
    others = [tree.interface(name, 10 + index, **files) for index, (name, files) in enumerate({
        "lo": virtual, "bond0": {**virtual, "lower_eth0": ""}, "veth1": virtual,
        "ib0": {"type": 32}, "netvsc": {"lower_eth0": ""}}.items())]
    second = tree.interface("eth1", 3)
    tree.set("class/infiniband/i40iw0/ports/1", "N/A (no PMA)", "N/A (no PMA)")
    tree.set("class/infiniband/mlx4_0/ports/2", "", "")
    write_tree(tree.root, {"class/infiniband/mlx4_0/ports/2/state": "1: DOWN",
                           "class/infiniband/rxe0/ports/1/state": "4: ACTIVE"})
    daemon = start_daemon("--sysfs", tree.root, script={})
    run = whole_job(daemon, lambda: [tree.add(each, 5, 7) for each in (PORT, ETH, second, *others)])
    assert values(run) == {"infiniband_rx_bytes": 20, "infiniband_tx_bytes": 28,
                           "network_rx_bytes": 10, "network_tx_bytes": 14}
    assert source(daemon, "network")["detail"] == "eth0, eth1"


def test_totals_are_a_jobs_only_while_it_holds_the_node(start_daemon, tree):
    daemon = start_daemon("--sysfs", tree.root, script={})

    def traffic():
        tree.add(ETH, 100, 0)
        await_reads(daemon, "j")
        daemon.start_job("small", cpus="0")
        daemon.wait_ticks(5)
        tree.add(ETH, 5000, 0)
        wait_for(lambda: values(daemon.get("/v1/node"))["network_rx_bytes"] == 5100)
        small = daemon.end_job("small")
        assert small["held_node_s"] == 0 and set(values(small).values()) == {None}
        assert "did not hold" in small["node_totals"]["network_rx_bytes"]["reason"]
        traffic.shared_s = small["runtime_s"]

    run = whole_job(daemon, traffic)
    total = run["node_totals"]["network_rx_bytes"]
    assert total["value"] == 100
    assert run["held_node_s"] == approx(run["runtime_s"] - traffic.shared_s)
    assert 0 < total["coverage"] <= run["held_node_s"] / run["runtime_s"]
    assert f"node for {100 * run['held_node_s'] / run['runtime_s']:.0f}%" in total["reason"]


@pytest.mark.quiet
def test_a_job_between_two_ticks_gets_its_bytes(start_daemon, tree):
    daemon = start_daemon("--sysfs", tree.root, "--interval", "1h", script={})
    for job, amount in (("first", 11), ("second", 13)):
        tree.add(ETH, 9000, 0)
        daemon.start_job(job)
        time.sleep(0.2)
        tree.add(ETH, amount, 0)
        total = daemon.end_job(job)["node_totals"]["network_rx_bytes"]
        assert total["value"] == amount and total["coverage"] > 0.5


@pytest.mark.parametrize("change, name", [
    (lambda tree: tree.set(PORT, 5, 5), "infiniband_rx_bytes"),
    (lambda tree: tree.interface("eth1", 7), "network_rx_bytes"),
    (lambda tree: tree.interface("eth0", 8), "network_rx_bytes"),
    (lambda tree: shutil.rmtree(tree.root / "class/net/eth2"), "network_rx_bytes"),
], ids=["reset", "comes", "is made again", "goes"])
def test_a_change_of_devices_leaves_a_gap(start_daemon, tree, change, name):
    tree.interface("eth2", 4)
    daemon = start_daemon("--sysfs", tree.root, script={})

    def traffic():
        change(tree)
        await_reads(daemon, "j")
        tree.add(PORT, 25, 0)
        tree.add(ETH, 100, 0)

    run = whole_job(daemon, traffic)
    total = run["node_totals"][name]
    assert total["value"] == 100
    assert total["covered_s"] < run["runtime_s"] - 0.9 and "no reading" in total["reason"]


def test_a_counter_that_has_stopped_gives_nothing(start_daemon, tree):
    tree.set(PORT, 2**32 - 1, 50)
    daemon = start_daemon("--sysfs", tree.root, script={})
    daemon.start_job("j")
    wait_for(lambda: values(fresh(daemon, "j"))["infiniband_tx_bytes"] == 0)
    assert values(daemon.end_job("j"))["infiniband_rx_bytes"] is None
    assert "perfquery" in daemon.client("doctor").stdout


def test_a_read_that_hangs_holds_up_nothing_else(start_daemon, tree):
    daemon = start_daemon("--sysfs", tree.root, script={})
    daemon.start_job("j")
    await_baseline(daemon, "j")
    pipe, file = tree.root / "pipe", tree.root / PORT / FILES["infiniband"][0]
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDWR), "w") as driver:
        pipe.rename(file)
        tree.add(ETH, 64, 0)
        wait_for(lambda: values(fresh(daemon, "j"))["network_rx_bytes"] == 64)
        daemon.wait_ticks(5)
        daemon.end_job("j")
        daemon.config.write_text("events = cycles\n")
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "reloaded" in daemon.log)
        tree.add(PORT, 1000, 0)
        driver.write(f"{tree.values[PORT][0]}\n")
    wait_for(lambda: values(daemon.get("/v1/node"))["infiniband_rx_bytes"] == 0)
    total = daemon.job("j")["node_totals"]["infiniband_rx_bytes"]
    assert total["value"] == 0 and total["coverage"] < 0.9 and total["reason"]


def kernel_bytes(interfaces):
    rows = (line.replace(":", " ").split()
            for line in Path("/proc/net/dev").read_text().splitlines()[2:])
    return sum(int(row[1]) for row in rows if row[0] in interfaces)


def test_the_real_interfaces_agree_with_the_kernel(start_daemon, folder):
    """Bytes since boot: the daemon first sees each counter at 0, and then the kernel's own file."""
    real = {path.name: path for path in Path("/sys/class/net").iterdir()
            if path.is_dir() and "/virtual/" not in str(path.resolve())
            and (path / "type").read_text() != "32\n" and not list(path.glob("lower_*"))}
    if not real:
        pytest.skip("this machine has no physical interface")
    daemon = start_daemon("--sysfs", "/sys")
    assert set(source(daemon, "network")["detail"].split(", ")) == set(real)
    daemon.stop()

    tree = Tree(folder / "sys")
    for name, path in real.items():
        tree.set(tree.interface(name, (path / "ifindex").read_text().strip()), 0, 0)
    daemon.flags = ["--sysfs", str(tree.root)]
    daemon.start()
    wait_for(lambda: values(daemon.get("/v1/node"))["network_rx_bytes"] == 0)
    least = kernel_bytes(real)
    for name, path in real.items():
        (tree.root / "link").symlink_to(path / FILES["net"][0])
        (tree.root / "link").rename(tree.root / "class/net" / name / FILES["net"][0])
    counted = wait_for(lambda: [value for value in [
        values(daemon.get("/v1/node"))["network_rx_bytes"]] if value >= least])[0]
    assert counted <= kernel_bytes(real)
