#!/usr/bin/env python3
"""What the daemon costs a node, beside perf stat and node_exporter with Prometheus.

Prints JSON rows. Needs root, two CPUs and cgroup v2. Name parts to run only those.
"""
import argparse
import contextlib
import ctypes
import json
import math
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
from harness import BUILD, ROOT, Daemon  # noqa: E402
from machine import LOAD, Cgroups, power_pmu  # noqa: E402
from serving import free_address  # noqa: E402

EVENTS = "cpu-clock,task-clock,context-switches,cpu-migrations,page-faults,minor-faults"
EIGHT_EVENTS = ("cycles,instructions,cache-references,cache-misses,branches,context-switches,"
                "cpu-migrations,page-faults")
# The commit of release 0.1.0.
RELEASE = "6fdc0409ccaa3c7c8e19cbfaa2e1fd1e78fa7dbc"
HOUSEKEEPING, *_, BUSY = sorted(os.sched_getaffinity(0))


def row(measure, ours, unit, target, met, peer=None, peer_name=None):
    return {"measure": measure, "ours": round(ours, 3), "peer": peer and round(peer, 3),
            "peer_name": peer_name, "unit": unit, "target": target, "met": met}


def family(pid):
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid] + [each for child in children.split() for each in family(int(child))]


def cpu_us(pids):
    return sum(int(path.read_text().split()[0]) for pid in pids
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1000


@contextlib.contextmanager
def bpf_timed():
    """The kernel times BPF programs for as long as this descriptor is open."""
    descriptor = ctypes.CDLL("libbpf.so.1").bpf_enable_stats(0)
    assert descriptor >= 0
    try:
        yield
    finally:
        os.close(descriptor)


def timer_bpf_us(pid):
    """The time of the process's BPF programs of type perf_event, which timers run."""
    total = 0
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found = re.search(r"prog_type:\s+7\n.*run_time_ns:\s+(\d+)", path.read_text(), re.S)
            total += int(found[1]) / 1000 if found else 0
    return total


def resident_mib(pids):
    """Each physical page once, however many of the processes map it."""
    size, frames = resource.getpagesize(), set()
    for pid in pids:
        with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pages:
            for start, end in re.findall(r"^(\w+)-(\w+) [rw-]{2}.. (?!.*vsyscall)",
                                         Path(f"/proc/{pid}/maps").read_text(), re.M):
                pages.seek(int(start, 16) // size * 8)
                entries = memoryview(pages.read((int(end, 16) - int(start, 16)) // size * 8))
                frames |= {entry & (2**55 - 1) for entry in entries.cast("Q") if entry >> 63}
    return len(frames) * size / 2**20


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="ct-") as name:
        yield Path(name)


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def coretallyd(*flags, program=None, **options):
    with scratch() as folder:
        daemon = Daemon(folder, *flags, **options)
        daemon.program = program or daemon.program
        daemon.start()
        try:
            yield daemon
        finally:
            daemon.stop()


@contextlib.contextmanager
def job_cgroup():
    tree = Cgroups("v2")
    try:
        yield tree
    finally:
        tree.remove()


@contextlib.contextmanager
def perf_stat(interval_ms):
    with scratch() as folder, running("perf", "stat", "-a", "-A", "-I", interval_ms, "-x,", "-o",
                                      folder / "out.csv", "-e", EVENTS) as process:
        yield process


@contextlib.contextmanager
def prometheus(interval_ms):
    exporter_address = free_address()
    with scratch() as folder:
        (folder / "scrape.yml").write_text(json.dumps({"scrape_configs": [{
            "job_name": "node", "scrape_interval": f"{interval_ms}ms",
            "static_configs": [{"targets": [exporter_address]}]}]}))
        with running("prometheus-node-exporter", "--collector.disable-defaults", "--collector.perf",
                     "--web.disable-exporter-metrics",
                     f"--web.listen-address={exporter_address}") as exporter, \
                running("prometheus", f"--config.file={folder}/scrape.yml",
                        f"--web.listen-address={free_address()}",
                        f"--storage.tsdb.path={folder}/data") as server:
            yield [exporter.pid, server.pid]


def cpu(seconds):
    """All monitors run at once, so that all meet the same machine."""
    build_release()
    for interval_ms, span_s in ((1000, seconds), (100, seconds / 4)):
        with job_cgroup() as tree, prometheus(interval_ms) as scrapers, \
                coretallyd("--events", EVENTS, "--interval", f"{interval_ms}ms", "--cgroup-root",
                           tree.root, "--sysfs", "/sys") as daemon, \
                ours_at(f"{interval_ms}ms", build_release())(tree) as old, \
                running(LOAD, f"cpu={BUSY}", f"join={tree.make('slurmstepd.scope/job_1/step_0')}",
                        "spin=9000000"):
            # Half a period apart, so that neither finds the caches warmed by the other.
            daemon.wait_ticks()
            time.sleep(interval_ms / 2000)
            with perf_stat(interval_ms) as perf, bpf_timed():
                time.sleep(10)
                groups = [family(daemon.process.pid), [perf.pid], scrapers, family(old.process.pid)]

                def used_us():
                    return [*map(cpu_us, groups), timer_bpf_us(daemon.process.pid)]

                before = used_us()
                time.sleep(span_s)
                ours, peer, scraped, release, in_bpf = [
                    (end - start) / (span_s * 1000 / interval_ms)
                    for start, end in zip(before, used_us())]
                ours += in_bpf
            memory = resident_mib(groups[0])
            assert daemon.job("1")["attribution"] == "exact"
        measure = f"CPU per sample at {1000 // interval_ms} Hz"
        yield row(measure, ours, "µs", "at most 1/5", ours <= peer / 5, peer, "perf stat")
        yield row(measure, ours, "µs", None, None, release, "release 0.1.0")
        yield row(f"{measure}, the part in timers' BPF", in_bpf, "µs", None, None)
        yield row(measure, ours, "µs", "at most 1/10", ours <= scraped / 10, scraped,
                  "node_exporter and Prometheus")
        yield row(f"Resident memory at {1000 // interval_ms} Hz", memory, "MiB", "at most 12",
                  memory <= 12)


def profiles(seconds):
    """Two daemons watch one job, half a period apart."""
    with job_cgroup() as tree, contextlib.ExitStack() as stack:
        daemons = []
        for setting in ("on", "off"):
            daemons.append(stack.enter_context(coretallyd(
                "--events", EVENTS, "--interval", "1s", "--cgroup-root", tree.root, "--sysfs",
                "/sys", "--profile", setting)))
            time.sleep(0.3)
        with running(LOAD, f"cpu={BUSY}", f"join={tree.make('slurmstepd.scope/job_1/step_0')}",
                     "spin=9000000"), bpf_timed():
            time.sleep(10)
            pids = [daemon.process.pid for daemon in daemons]

            def used_us():
                return [(cpu_us(family(pid)), timer_bpf_us(pid)) for pid in pids]

            before = used_us()
            time.sleep(seconds)
            on, off = [[(end - start) / seconds for start, end in zip(*pair)]
                       for pair in zip(before, used_us())]
            memory = [resident_mib(family(pid)) for pid in pids]
            assert daemons[0].job("1")["profile_samples"] > 0
    for name, ours, without, unit in (("the daemon's CPU per sample", on[0], off[0], "µs"),
                                      ("BPF per sample", on[1], off[1], "µs"),
                                      ("resident memory", *memory, "MiB")):
        yield row(f"With profiles, {name}", ours, unit, None, None, without, "profile = off")


def in_job(tree, *steps):
    path = tree.make("slurmstepd.scope/job_1/step_0")
    printed = subprocess.check_output([LOAD, f"cpu={BUSY}", f"join={path}", *steps])
    return statistics.median(map(float, printed.split()))


def alternate(rounds, measure, **monitors):
    """Takes `measure` with no monitor and with each, in turn; gives each one's excess by round."""
    excess = {name: [] for name in monitors}
    with job_cgroup() as tree:
        for index in range(rounds):
            results = {}
            order = [("none", lambda _: contextlib.nullcontext()), *monitors.items()]
            for name, monitor in order[::-1] if index % 2 else order:
                with monitor(tree):
                    time.sleep(0.2)
                    results[name] = measure(tree)
            for name in monitors:
                excess[name].append(results[name] - results["none"])
    return excess


def ours_at(interval, program=None):
    return lambda tree: coretallyd("--events", EVENTS, "--interval", interval, "--cgroup-root",
                                   tree.root, program=program)


def build_release():
    source, daemon = BUILD / "release", "daemon/coretallyd"
    if not (source / "build" / daemon).exists():
        source.mkdir(exist_ok=True)
        subprocess.run(["tar", "x"], cwd=source, check=True,
                       input=subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT))
        for command in (["meson", "setup", "build"], ["ninja", "-C", "build", "--quiet", daemon]):
            subprocess.run(command, cwd=source, stdout=sys.stderr, check=True)
    return source / "build" / daemon


def disturbance(seconds):
    """At 100 Hz, so that the monitors stand out from the kernel's own interrupts."""
    os.sched_setaffinity(0, {HOUSEKEEPING})
    excess = alternate(max(int(seconds / 4), 3), lambda tree: in_job(tree, "gaps=30") / 2,
                       ours=ours_at("10ms"), perf=lambda _: perf_stat(10))
    os.sched_setaffinity(0, {HOUSEKEEPING, BUSY})
    ours, peer = statistics.median(excess["ours"]), statistics.median(excess["perf"])
    yield row("Time taken from a spinning application, per sample", ours, "µs", "at most 1/4",
              ours <= peer / 4, peer, "perf stat")


def switches(seconds):
    excess = alternate(max(int(seconds / 6), 3), lambda tree: in_job(tree, "pingpong=100000"),
                       ours=ours_at("1s"), release=ours_at("1s", build_release()))
    added, before = (statistics.median(excess[name]) / 1000 for name in ("ours", "release"))
    yield row("Added cost of a context switch within a job", added, "µs", "no more",
              added <= before, before, "release 0.1.0")


def slowdown(seconds):
    def log_runtime(tree):
        procs = tree.make("slurmstepd.scope/job_1/step_0") / "cgroup.procs"
        start = time.perf_counter()
        subprocess.run(["taskset", "-c", str(BUSY), "stress-ng", "-q", "--matrix", "1",
                        "--matrix-method", "prod", "--matrix-size", "256", "--matrix-ops", "60"],
                       check=True, preexec_fn=lambda: procs.write_text("0"))
        return 100 * math.log(time.perf_counter() - start)

    percents = alternate(max(int(seconds / 4), 5), log_runtime, ours=ours_at("1s"))["ours"]
    mean = statistics.mean(percents)
    margin = 2.05 * statistics.stdev(percents) / len(percents) ** 0.5
    yield row(f"Slowdown of a matrix product (95% interval ±{margin:.2f})", mean, "%",
              "under 0.1, or not detectable", mean < max(0.1, margin))


def large(_):
    for cpus in (128, 256, 512):
        with scratch() as folder:
            script = {"topology": f"pack:2 core:{cpus // 4} pu:2",
                      "meters": power_pmu(folder, f"0,{cpus // 2}", {"pkg": 300, "ram": 30})}
            flags = ["--events", EIGHT_EVENTS, "--sysfs", str(folder)]
            (folder / "script").write_text(json.dumps(script))
            tick_ms = int(subprocess.check_output(
                [BUILD / "tests/bench/bench_tick", "--database", folder / "db", *flags],
                env={"CORETALLY_SCRIPT": str(folder / "script")})) / 1000
            yield row(f"Tick with {cpus} CPUs, 8 events and 100 jobs", tick_ms, "ms",
                      "at most 0.5", tick_ms <= 0.5)
            if cpus < 512:
                continue
            with coretallyd(*flags, "--interval", "1s", script=script) as daemon:
                for job in range(100):
                    daemon.start_job(str(job), cpus=f"{job * 5}-{job * 5 + 4}")
                for _ in range(3):
                    time.sleep(11)
                    daemon.request("GET", "/metrics")
                memory = resident_mib(family(daemon.process.pid))
    yield row("Resident memory with 512 CPUs and 100 jobs", memory, "MiB", "at most 24",
              memory <= 24)


def run_parts(description, functions, seconds, seconds_help):
    """Runs the parts that the command line names, or all, and prints their rows."""
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seconds", type=float, default=seconds, help=seconds_help)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print(json.dumps([each for name in arguments.parts or parts
                      for each in parts[name](arguments.seconds)], indent=1, ensure_ascii=False))


if __name__ == "__main__":
    run_parts(__doc__, (cpu, profiles, disturbance, switches, slowdown, large), 120,
              "about how long each part takes")
