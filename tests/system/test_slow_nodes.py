"""A site compares runs with all of its own, and nodes with each other."""
import csv
import io
import json
import random

import pytest

from harness import needs_root
from records import import_records, record

FIRST = 1_760_000_000
CPUS = 32


class Cluster:
    """Makes runs with ordinary noise: nodes differ by a few percent for good, and runs by more."""

    def __init__(self, seed, nodes=24):
        self.draw = random.Random(seed)
        self.hosts = [f"n{i:02}" for i in range(nodes)]
        self.nodes = {host: {"ghz": self.draw.gauss(2.6, 0.04), "ipc": self.draw.gauss(1.5, 0.02),
                             "watts": self.draw.gauss(300, 9), "model": "Xeon 6430"}
                      for host in self.hosts}
        self.runs, self.jobs = [], 0

    def change(self, host, **factors):
        for name, factor in factors.items():
            self.nodes[host][name] *= factor

    def add_job(self, hosts, work=None, spins=False, counted=True, **members):
        """`work` has the factor by which a node has more to do."""
        self.jobs += 1
        busy = {}
        for host in hosts:
            node = self.nodes[host]
            instructions = 4e13 * (work or {}).get(host, 1) * self.draw.gauss(1, 0.005)
            ghz = node["ghz"] * self.draw.gauss(1, 0.01)
            busy[host] = instructions, ghz, \
                instructions / (ghz * 1e9 * node["ipc"]) * self.draw.gauss(1, 0.025)
        runtime_s = max(cpu_s for _, _, cpu_s in busy.values()) / CPUS
        for host, (instructions, ghz, cpu_s) in busy.items():
            if spins:
                instructions += (runtime_s * CPUS - cpu_s) * ghz * 1e9 * 3
                cpu_s = runtime_s * CPUS
            watts = self.nodes[host]["watts"] * (0.3 + 0.7 * cpu_s / runtime_s / CPUS)
            self.runs.append(record(
                str(self.jobs), "lmp", runtime_s, host=host, start=FIRST + 1000 * self.jobs,
                nodes=len(hosts), cpu_count=CPUS, cpu_s=cpu_s, cpu_model=self.nodes[host]["model"],
                counters={"cycles": cpu_s * ghz * 1e9, "instructions": instructions}
                if counted else {}, power_w={"package": watts}, **members))
        return str(self.jobs)

    def add_rounds(self, count, **options):
        for _ in range(count):
            for host in self.draw.sample(self.hosts, len(self.hosts)):
                self.add_job([host], **options)

    def send(self, site):
        """Node by node, as after an outage."""
        import_records(site, sorted(self.runs, key=lambda run: run["host"]))
        self.runs = []


def named(site):
    """The evidence of each job that has the finding, and the listed nodes."""
    jobs = site.get("/v1/jobs?limit=1000&fields=id,findings")["jobs"]
    return ({job["id"]: finding["evidence"] for job in jobs for finding in job["findings"]
             if finding["code"] == "slow-node"},
            [node["host"] for node in site.get("/v1/slow-nodes")["nodes"]])


@pytest.mark.parametrize("model_known", [True, False])
def test_no_node_is_named_on_a_healthy_cluster(daemon, model_known):
    cluster = Cluster(model_known)
    draw, hosts = cluster.draw, cluster.hosts
    for host in hosts:
        if host in hosts[-6:]:
            cluster.change(host, ghz=0.8, ipc=0.8, watts=1.3)
            cluster.nodes[host]["model"] = "Xeon E5"
        if not model_known:
            cluster.nodes[host]["model"] = None
    cluster.add_rounds(3)
    cluster.add_rounds(3, counted=False, tags={"counted": "no"})
    for spins in False, True:
        for _ in range(6):
            some = draw.sample(hosts[1:-6], draw.randint(2, 8))
            cluster.add_job(hosts, spins=spins)
            cluster.add_job(some + hosts[:1], {hosts[0]: draw.uniform(1.02, 1.8)}, spins)
            cluster.add_job(some, {host: draw.uniform(0.5, 1.5) for host in some}, spins)
            # Only its model can tell one older node from a sick one.
            cluster.add_job(some + draw.sample(hosts[-6:], 1 if model_known else 2), spins=spins)
    cluster.send(daemon)
    assert named(daemon) == ({}, [])
    assert "No node stands out" in daemon.client("slow-nodes").stdout


def test_one_job_names_its_slow_node(daemon):
    cluster, planted = Cluster(1), {}
    for host, size, spins, symptom, fault in [
            ("n01", 3, True, "clock", {"ghz": 0.75}), ("n02", 8, False, "clock", {"ghz": 0.8}),
            ("n03", 4, False, "time", {"ipc": 0.7}),
            ("n04", 17, False, "package_power", {"watts": 1.4})]:
        cluster.change(host, **fault)
        planted[cluster.add_job([host, *cluster.hosts[1 - size:]], spins=spins)] = host, symptom
    cluster.send(daemon)
    findings, listed = named(daemon)
    assert {job: (found["host"], found["symptom"]) for job, found in findings.items()} == planted
    assert findings["1"]["frequency_ghz"] / findings["1"]["peer_frequency_ghz"] == \
        pytest.approx(0.75, abs=0.05)
    assert listed == ["n01", "n02", "n03", "n04"]
    assert "n01 ran at" in daemon.client("job", "1").stdout
    assert "n03 took" in daemon.client("slow-nodes").stdout
    assert "imbalance" not in [finding["code"] for finding in daemon.job("3")["findings"]]
    assert [(row["host"], row["id"]) for row in csv.DictReader(io.StringIO(
        daemon.client("slow-nodes", "--csv").stdout))] == [(f"n0{i}", str(i)) for i in range(1, 5)]
    assert [job["id"] for job in daemon.get("/v1/jobs?host=n02")["jobs"]] == ["2"]

    cluster.change("n01", ghz=1 / 0.75)
    for _ in range(3):
        cluster.add_job(["n01", *cluster.hosts[-4:]])
    cluster.send(daemon)
    assert named(daemon) == (findings, listed[1:])


@pytest.mark.parametrize("counted", [True, False])
def test_many_jobs_name_a_slow_node_and_one_slow_run_does_not(daemon, counted):
    cluster = Cluster(2, nodes=12)
    cluster.change("n00", ipc=0.7)
    cluster.add_rounds(2, counted=counted)
    cluster.change("n05", ipc=0.5)
    cluster.add_job(["n05"], counted=counted)
    cluster.change("n05", ipc=2)
    slow = [run["id"] for run in cluster.runs if run["host"] == "n00"]
    cluster.send(daemon)
    assert named(daemon) == ({}, [])

    cluster.add_rounds(2, counted=counted)
    slow += [run["id"] for run in cluster.runs if run["host"] == "n00"]
    cluster.send(daemon)
    findings, listed = named(daemon)
    assert {job: found["host"] for job, found in findings.items()} == dict.fromkeys(slow, "n00")
    assert listed == ["n00"]


def test_runs_with_no_more_than_times_and_energy_name_a_node(daemon):
    def run(job, host, runtime_s, watts):
        return {"id": job, "app": "x", "host": f"n{host}", "start": FIRST + 9000 * int(job[0]),
                "runtime_s": runtime_s, "cpu_s": 4 * runtime_s, "energy_total_j": watts * runtime_s}

    import_records(daemon, [run("0", host, 1000, 450 if host == 0 else 300) for host in range(4)] +
                   [run(f"{turn}.{host}", host, 1400 if host == 7 else 1000, 300)
                    for turn in (1, 2, 3) for host in range(4, 8)])
    findings, listed = named(daemon)
    assert {job: found["symptom"] for job, found in findings.items()} == {
        "0": "node_power", "1.7": "time", "2.7": "time", "3.7": "time"}
    assert listed == ["n0", "n7"]


def test_what_else_explains_a_slow_run_is_not_laid_on_its_node(daemon):
    cluster = Cluster(3)
    cluster.change("n00", ghz=0.78)
    for members in ({"coverage": {"cycles": 0.7, "instructions": 0.7}}, {"held_node_s": 0},
                    {"throttled_s": 100}, {"claimed": 1}, {"attribution": "apportioned"}):
        cluster.add_job(cluster.hosts[:4], spins=True, **members)
    cluster.send(daemon)
    assert named(daemon) == ({}, [])


def test_asking_the_nodes_themselves_names_it_too(start_daemon):
    cluster = Cluster(4, nodes=3)
    cluster.change("n02", ghz=0.7)
    cluster.add_job(cluster.hosts)
    nodes = [start_daemon(script={}) for _ in cluster.runs]
    for node, run in zip(nodes, cluster.runs):
        import_records(node, [run])
    names = [f"127.0.0.1:{node.port}" for node in nodes]
    job = json.loads(nodes[0].client("job", "1", "--json", "--nodes", ",".join(names)).stdout)
    assert [finding["evidence"]["host"] for finding in job["findings"]
            if finding["code"] == "slow-node"] == [names[2]]


@needs_root
def test_the_list_is_not_for_ordinary_users(daemon):
    assert daemon.request("GET", "/v1/slow-nodes", uid=1000).status == 403


def test_what_is_usual_is_the_sites_whatever_a_node_sent(daemon):
    def run(job, runtime_s, **members):
        return record(job, "lmp", runtime_s, host=f"n{job}", start=FIRST + int(job), **members)

    runs = [run("1", 99, usual_runs=0), run("2", 100, usual_runs=0), run("3", 101, usual_runs=0),
            run("4", 100, usual_runs=9, usual_runtime_s=10, usual_runtime_stddev_s=1),
            run("5", 150, usual_runs=9, usual_runtime_s=150, usual_runtime_stddev_s=1)]
    import_records(daemon, runs)
    assert daemon.call("POST", "/v1/import", runs)["unchanged"] == len(runs)
    assert [(job["usual_runs"], job["usual_runtime_s"], [each["code"] for each in job["findings"]])
            for job in map(daemon.job, "45")] == [(3, 100, []), (4, 100, ["slower-than-usual"])]
