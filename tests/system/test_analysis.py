"""Thread placement, findings and scaling, on real OpenMP programs where this machine can.

What a busy host or a hypervisor takes from a program changes its findings, and rightly so. So the
program measures itself, and the daemon is judged by that.
"""
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from harness import needs_root, outside_data, wait_for
from machine import load, need_exact
from records import import_records, numa_matrix, record

SIBLINGS = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
CPUS = sorted({Path(SIBLINGS.format(cpu)).read_text(): cpu
               for cpu in sorted(os.sched_getaffinity(0), reverse=True)}.values())[:2]
needs_two_cores = pytest.mark.skipif(len(CPUS) < 2, reason="needs two cores")
JOIN = 'echo $$ >"$0/cgroup.procs" && exec "$@"'


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not Path("/proc/self/schedstat").exists():
        pytest.skip("this kernel does not tell how long threads wait")
    path = tmp_path_factory.mktemp("programs") / "omp_work"
    subprocess.run(["gcc", "-O1", "-fopenmp", Path(__file__).parent / "programs/omp_work.c", "-o",
                    path], check=True)
    return path


class Work:
    """A run of omp_work as a job, with a thread on each of `places` or else one unpinned thread:
    the daemon's record of it, beside what it measured of itself."""

    def __init__(self, daemon, program, job, *args, cpus=CPUS, places=()):
        env = {"OMP_NUM_THREADS": str(len(places) or 1), "OMP_WAIT_POLICY": "passive"}
        if places:
            env.update(OMP_PROC_BIND="close", OMP_PLACES=",".join(f"{{{n}}}" for n in places))
        start = time.monotonic()
        done = daemon.client("run", "--id", job, "--cpus", ",".join(map(str, cpus)), "--threads",
                             env["OMP_NUM_THREADS"], "--", program, *args, env=env)
        self.longest_s = time.monotonic() - start
        self.truth = sorted(map(json.loads, done.stdout.splitlines()), key=lambda own: own["tid"])
        self.run = daemon.job(job)
        seen = {each["tid"]: each for each in daemon.get(f"/v1/jobs/{job}/threads")["threads"]}
        self.threads = [seen[own["tid"]] for own in self.truth]

        assert max(own["wall_s"] for own in self.truth) <= self.run["runtime_s"] <= self.longest_s
        for thread, own in zip(self.threads, self.truth):
            assert thread["cpu_s"] == pytest.approx(own["cpu_s"], rel=0.05, abs=0.03)

    def runnable_threads(self):
        """The least and the most that their mean number can have been, by the test's own clocks."""
        runnable_s = sum(own["cpu_s"] + own["wait_s"] for own in self.truth)
        return runnable_s / self.longest_s, runnable_s / max(own["wall_s"] for own in self.truth)

    def assert_findings(self, expected):
        """Those and no others, but for what its threads' lost time accounts for."""
        lost_s = self.longest_s - max(own["wall_s"] for own in self.truth)
        lost_s += sum(own["wall_s"] - own["cpu_s"] for own in self.truth)
        excused = {"noisy-neighbour", "idle-cpus"} if lost_s > 0.1 * self.longest_s else set()
        assert set(expected) <= set(codes(self.run)) <= set(expected) | excused


@pytest.fixture
def work(daemon, program):
    need_exact(daemon)
    return lambda *args, **options: Work(daemon, program, *args, **options)


def codes(run):
    return [finding["code"] for finding in run["findings"]]


def shares(thread):
    return {(cpu["cpu"], cpu["core"]): cpu["percent"] for cpu in thread["cpus"]}


def places_of(daemon, cpus):
    cores = {cpu["cpu"]: cpu["core"] for cpu in daemon.get("/v1/topology")["cpus"]}
    return [(cpu, cores[cpu]) for cpu in cpus]


def start_up_percent(own):
    return 100 * own["before_s"] / own["cpu_s"]


@pytest.mark.quiet
@needs_two_cores
def test_pinned_threads_and_their_speedup(daemon, work):
    one, two = (work(f"t{threads}", 240, places=CPUS[:threads]) for threads in (1, 2))
    for each in one, two:
        for place, thread, own in zip(places_of(daemon, CPUS), each.threads, each.truth):
            assert shares(thread)[place] > 99.5 - start_up_percent(own)
    one.assert_findings(["idle-cpus"])
    two.assert_findings([])
    study, = daemon.get("/v1/apps/omp_work/scaling")["studies"]
    speedup = one.run["runtime_s"] / two.run["runtime_s"]
    assert [point["speedup"] for point in study["points"]] == pytest.approx([1, speedup])
    assert study["fastest"]["threads"] == (2 if speedup > 1 else 1)


@needs_two_cores
def test_a_thread_that_moves_halfway(daemon, work):
    moved = work("moves", 100, "move")
    assert shares(moved.threads[0]) == pytest.approx(
        dict.fromkeys(places_of(daemon, CPUS), 50), abs=3 + start_up_percent(moved.truth[0]))


@pytest.mark.quiet
@needs_two_cores
def test_stacked_threads(work):
    work("stacked", 60, places=CPUS[:1] * 2).assert_findings(["stacked-threads"])


@contextlib.contextmanager
def neighbours(cpus):
    """A busy process on each of those CPUs."""
    with contextlib.ExitStack() as stack:
        for cpu in cpus:
            process = stack.enter_context(load(f"cpu={cpu}", "spin=60000"))
            stack.callback(process.kill)
            wait_for(lambda: os.sched_getaffinity(process.pid) == {cpu})
        yield


def two_threads(daemon, *command):
    """The findings on a job of two CPUs and two threads."""
    daemon.client("run", "--id", "j", "--cpus", ",".join(map(str, CPUS)), "--", *command,
                  env={"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"})
    return codes(daemon.job("j"))


@needs_two_cores
@pytest.mark.parametrize("attribution", ["exact", "cpus"])
def test_free_threads_on_cpus_that_others_fill(start_daemon, program, attribution):
    daemon = start_daemon("--attribution", attribution)
    with neighbours(CPUS):
        found = two_threads(daemon, "taskset", "-c", ",".join(map(str, CPUS)), "nice", "-n", 9,
                            program, 26)
    assert "noisy-neighbour" in found and not {"stacked-threads", "idle-cpus"} & set(found)


@needs_two_cores
def test_pinned_threads_on_a_busy_node_without_bpf(start_daemon, program):
    daemon = start_daemon("--attribution", "cpus")
    with neighbours(CPUS[1:]):
        assert two_threads(daemon, "taskset", "-c", CPUS[0], program, 80) == ["stacked-threads"]


@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")
def test_threads_pinned_to_one_of_two_siblings(start_daemon, program):
    """The threads are real; that CPUs 0 and 1 share a core is scripted."""
    daemon = start_daemon(script={"topology": "core:1 pu:2", "busy": {"0": 1}})
    daemon.client("run", "--id", "j", "--cpus", "0,1", "--", "taskset", "-c", 0, program, 80,
                  env={"OMP_NUM_THREADS": "2"})
    assert "stacked-threads" in codes(daemon.job("j"))


@needs_two_cores
@pytest.mark.parametrize("allotment", [{}, {"cpu_count": 1}, {"cpus": str(CPUS[0])}, "slurm"])
def test_a_cgroup_that_pins_its_threads_to_one_cpu(daemon, program, cgroups, allotment):
    """That is a fault unless one CPU is all that it was given."""
    def judged(run):
        return ("stacked-threads" in codes(run)) == (not allotment)

    path = cgroups().make("job")
    slurm = {"SLURM_CPUS_ON_NODE": "1"} if allotment == "slurm" else {}
    need_exact(daemon).start_job("j", cgroup=str(path), **({} if slurm else allotment))
    with subprocess.Popen(["taskset", "-c", str(CPUS[0]), "sh", "-c", JOIN, path, program, "9000"],
                          env={**os.environ, "OMP_NUM_THREADS": "2", **slurm}) as task:
        try:
            wait_for(lambda: (run := daemon.job("j"))["cpus"] and run["busy_threads"] == 2
                     and run["cpu_s"] > 0.6 and judged(run), 60)
        finally:
            task.kill()
    assert judged(daemon.end_job("j"))


@needs_two_cores
def test_a_command_that_pins_its_threads_to_one_cpu(daemon, program):
    need_exact(daemon).client("run", "--id", "j", "--", "taskset", "-c", CPUS[0], program, 60,
                              env={"OMP_NUM_THREADS": "2"})
    assert "stacked-threads" in codes(daemon.job("j"))


@pytest.mark.quiet
@needs_two_cores
def test_imbalance(work):
    skewed = work("skewed", 240, "skew", places=CPUS)
    times = [own["cpu_s"] for own in skewed.truth]
    assert skewed.run["imbalance"] == pytest.approx(max(times) / statistics.mean(times), rel=0.05)
    least, most = skewed.runnable_threads()
    if least < 1.15 or most > 1.5:
        pytest.skip("the host slowed one thread so much that the other did not hold the run up")
    skewed.assert_findings(["imbalance"])


@pytest.mark.quiet
@needs_two_cores
def test_migrating_threads(work):
    work("hops", 120, "hop").assert_findings(["idle-cpus", "migrating-threads"])


def cpu_time_s(process):
    return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9


@pytest.mark.quiet
def test_a_noisy_neighbour_makes_a_run_slower_than_usual(work):
    usual = [work(f"usual{number}", 10, cpus=CPUS[:1]).run["runtime_s"] for number in range(3)]
    with load(f"cpu={CPUS[0]}", "spin=60000") as neighbour:
        try:
            wait_for(lambda: os.sched_getaffinity(neighbour.pid) == {CPUS[0]})
            start, before_s = time.monotonic(), cpu_time_s(neighbour)
            disturbed = work("disturbed", 100, cpus=CPUS[:1])
            taken_s, watched_s = cpu_time_s(neighbour) - before_s, time.monotonic() - start
        finally:
            neighbour.kill()
    run, own = disturbed.run, disturbed.truth[0]
    least_s = taken_s - (watched_s - run["runtime_s"])
    assert 0.9 * least_s < run["foreign_cpu_s"] < 1.1 * (run["runtime_s"] - own["cpu_s"])
    assert run["wait_s"] > 0.9 * own["wait_s"]
    mean_s = statistics.mean(usual)
    slower = run["runtime_s"] - mean_s > max(0.5, 0.2 * mean_s, 3 * statistics.stdev(usual))
    assert ("slower-than-usual" in codes(run)) == slower
    if min(taken_s - (watched_s - own["wall_s"]), own["wait_s"]) > 0.25 * watched_s:
        assert "noisy-neighbour" in codes(run)


def test_a_thread_has_one_name_on_every_cpu(daemon):
    import_records(daemon, [record("j", "lmp", 9, thread_times=[
        {"pid": 7, "tid": 7, "name": "sh", "cpu": 0, "cpu_s": 0.001},
        {"pid": 7, "tid": 7, "name": "lmp", "cpu": 1, "cpu_s": 8}])])
    answer = daemon.get("/v1/jobs/j/threads")
    by_core = [thread for core in answer["cores"] for cpu in core["cpus"]
               for thread in cpu["threads"]]
    assert [thread["name"] for thread in answer["threads"] + by_core] == ["lmp"] * 3


@needs_root
def test_binding_to_part_of_an_allocation_does_not_shrink_it(start_daemon, cgroups):
    path = cgroups().make("job")
    daemon = start_daemon(script={"topology": "core:64 pu:1", "busy": {"0": 1}})
    daemon.start_job("j", cgroup=str(path), cpu_count=8)
    load(f"cpu={CPUS[0]}", f"join={path}", "spin=100", "sleep=1200").wait()
    run = daemon.end_job("j")
    assert (run["cpus"], run["cpu_count"]) == (str(CPUS[0]), 8)
    assert "idle-cpus" in codes(run)


@pytest.fixture
def limited_cgroup():
    """A new cgroup that may use a tenth of a CPU."""
    root = Path("/sys/fs/cgroup")
    old = (root / "cpu/cpu.cfs_quota_us").exists()
    try:
        path = Path(tempfile.mkdtemp(prefix="ct-quota-", dir=root / "cpu" if old else root))
    except OSError as error:
        pytest.skip(f"cannot make a cgroup: {error}")
    try:
        quota = path / ("cpu.cfs_quota_us" if old else "cpu.max")
        if not quota.exists():
            pytest.skip("the CPU controller is not enabled")
        quota.write_text("10000")
        yield path
    finally:
        path.rmdir()


@needs_root
def test_throttled(daemon, program, limited_cgroup):
    start = time.monotonic()
    daemon.start_job("quota", cgroup=str(limited_cgroup))
    subprocess.run(["sh", "-c", JOIN, limited_cgroup, program, "15"],
                   env={**os.environ, "OMP_NUM_THREADS": "1"}, check=True)
    run = daemon.end_job("quota")
    watched_s = time.monotonic() - start
    stat = dict(map(str.split, (limited_cgroup / "cpu.stat").read_text().splitlines()))
    held_s = int(stat.get("throttled_time", 0)) / 1e9 + int(stat.get("throttled_usec", 0)) / 1e6
    assert run["throttled_s"] == pytest.approx(held_s, abs=0.11)
    if held_s < 0.11 + 0.05 * watched_s:
        pytest.skip("the host gave the job less than its quota")
    assert "throttled" in codes(run)


def test_memory_bound(start_daemon):
    rates = {"bound": {"instructions": 6e8, "cache-misses": 2e7}, "healthy": {}}
    daemons = {name: start_daemon(script={"rates": rates[name]}) for name in rates}
    for daemon in daemons.values():
        daemon.start_job("1", cpus="0-3")
    wait_for(lambda: daemons["healthy"].job("1")["runtime_s"] > 2.1)
    assert "memory-bound" in codes(daemons["bound"].end_job("1"))
    assert "memory-bound" not in codes(daemons["healthy"].end_job("1"))


@pytest.mark.skipif(Path("/sys/devices/system/node/node1").exists(), reason="needs one NUMA node")
def test_remote_memory_is_costed_from_the_stored_matrix(start_daemon):
    """The memory is real, and so on node 0; the CPUs are scripted, and on node 1."""
    daemon = start_daemon(script={"topology": "pack:2 numa:1 core:2 pu:1"})
    daemon.call("PUT", "/v1/bandwidth", numa_matrix(2, 2))
    hold = "data = b'x' * (80 << 20)\nprint(flush=True)\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", hold], stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            start = time.monotonic()
            daemon.start_job("far", pid=holder.pid, cpus="2-3")
            before_s = cpu_time_s(holder)
            wait_for(lambda: daemon.job("far")["remote_memory_share"], 60)
            used_s = cpu_time_s(holder) - before_s
            run = daemon.end_job("far")
            watched_s = time.monotonic() - start
        finally:
            holder.kill()
    assert run["remote_memory_share"] == 1
    if used_s < 0.12 * watched_s:
        pytest.skip("the host hardly let the job run")
    finding, = [finding for finding in run["findings"] if finding["code"] == "remote-memory"]
    assert finding["evidence"]["memory_slowdown"] == pytest.approx(3)


@pytest.mark.parametrize("machine", ["pack:2 core:32 pu:2", "knl-snc4-flat-hwloc1.xml"])
def test_views_of_1_to_64_threads(start_daemon, machine):
    topology = str(outside_data(f"topologies/{machine}")) if ".xml" in machine else machine
    daemon = start_daemon(script={"topology": topology})
    places = daemon.get("/v1/topology")["cpus"]
    first_cpus = {place["core"]: place["cpu"] for place in reversed(places)}
    sizes = [1, 2, 4, 8, 16, 32, 64]
    import_records(daemon, [
        record(f"t{size}", "study", 640 / size, threads=size, cpu_s=640, thread_times=[
            {"pid": 100, "tid": 100 + core, "name": "study", "cpu": first_cpus[core],
             "cpu_s": 640 / size} for core in range(size)]) for size in sizes])
    for size in sizes:
        threads, cores = map(daemon.get(f"/v1/jobs/t{size}/threads").get, ("threads", "cores"))
        assert list(map(shares, threads)) == [{(first_cpus[core], core): 100}
                                              for core in range(size)]
        assert sum(len(core["cpus"]) for core in cores) == len(places)
        assert [(core["core"], thread["tid"]) for core in cores for cpu in core["cpus"]
                for thread in cpu["threads"]] == [(core, 100 + core) for core in range(size)]
    assert f"Core L#63 - P#{first_cpus[63]}" in daemon.client("threads", "t64").stdout
    study, = daemon.get("/v1/apps/study/scaling")["studies"]
    assert [point["speedup"] for point in study["points"]] == pytest.approx(sizes)


def test_a_published_scaling_study(daemon):
    rows = [line.split(";") for line in outside_data("scaling/xeon-sp.csv").read_text().split()[1:]]
    import_records(daemon, [record(f"sp{row[1]}", "sp", float(row[3]), ranks=int(row[0]),
                                   threads=int(row[1]), energy_j={"node": float(row[5])})
                            for row in rows])
    study, = json.loads(daemon.client("scaling", "sp", "--json").stdout)["studies"]
    assert (study["fastest"]["cpus"], study["cheapest"]["cpus"]) == (8, 7)
    assert study["fastest"]["speedup"] == pytest.approx(4.022, abs=5e-4)
    assert study["fastest"]["efficiency"] == pytest.approx(0.503, abs=5e-4)


def study_of(daemon, app):
    study, = daemon.get(f"/v1/apps/{app}/scaling")["studies"]
    return study


def test_core_hours_are_those_that_were_given(daemon):
    import_records(daemon, [
        record(f"t{threads}", "omp", runtime_s, ranks=1, threads=threads, cpu_count=16)
        for threads, runtime_s in [(1, 3600), (4, 1200), (16, 562.5)]] + [
        record("fitted", "omp", 1200, ranks=1, threads=4, cpu_count=4),
        record("part", "omp", 450, ranks=2, threads=16, cpu_count=16, nodes=2)])
    points = study_of(daemon, "omp")["points"]
    assert [point["core_hours"] for point in points] == pytest.approx([16, 10 / 3, 2.5, 4])
    assert [point["given_cpus"] for point in points] == [16, 10, 16, None]
    assert "4 (by size)" in daemon.client("scaling", "omp").stdout


@pytest.mark.parametrize("ranks, threads", [(1, 2), (2, 1), (1, 1)])
def test_two_busy_workers_have_size_2(daemon, ranks, threads):
    """Release 0.1.0 recorded one rank of one thread where the rank forked its workers."""
    import_records(daemon, [
        record("steps", "pool", 100, ranks=1, threads=1, cpu_count=2, cpu_s=99, busy_threads=3),
        record("two", "pool", 50, ranks=ranks, threads=threads, cpu_count=2, cpu_s=99,
               busy_threads=2)])
    assert [(point["cpus"], point["efficiency"])
            for point in study_of(daemon, "pool")["points"]] == [(1, 1), (2, 1)]


def test_sizes_that_do_not_compare_get_no_advice(daemon):
    sizes = [1, 2, 4, 8, 16]
    import_records(daemon, [
        record(f"w{size}", "weak", 100 + size, ranks=size, cpu_s=size * (100 + size),
               energy_j={"package": 5000 * size}) for size in sizes] + [
        record(f"s{size}", "strong", 100 / size, ranks=size,
               energy_j={"package": 5000 - size} if size < 4 else {}) for size in sizes] + [
        record("unmetered", "strong", 100, ranks=1)] + [
        record(f"m{size}", "mixed", 100 / size, ranks=size,
               energy_j={"node": 9000} if size < 8 else {"package": 4000}) for size in sizes])
    weak, strong, mixed = (study_of(daemon, app) for app in ("weak", "strong", "mixed"))
    assert (weak["problem"], weak["fastest"], weak["cheapest"]) == ("grows", None, None)
    assert (strong["fastest"]["cpus"], strong["cheapest"]) == (16, None)
    assert [point["energy_runs"] for point in strong["points"]] == [1, 1, 0, 0, 0]
    assert (mixed["energy_domains"], mixed["cheapest"]) == (["node"], None)
    assert [point["energy_j"] for point in mixed["points"]] == [9000] * 3 + [None] * 2
    text = daemon.client("scaling", "weak").stdout
    assert "No advice on size" in text and "fastest" not in text and "least energy" not in text
    text = daemon.client("scaling", "strong").stdout
    assert "only 2 of its 5 sizes" in text and "(1 of the runs)" in text
    assert "node" in daemon.client("scaling", "mixed", "--csv").stdout.splitlines()[1]
