#!/usr/bin/env python3
"""How the daemon's cost grows with jobs that share CPUs, and with a job's steps.

Prints JSON rows. Needs root and cgroup v2. Name parts to run only those.
"""
import contextlib
import random
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
from harness import wait_for  # noqa: E402
from machine import LOAD, overwrite, power_pmu, write_tree  # noqa: E402
from overhead import (EIGHT_EVENTS, EVENTS, coretallyd, cpu_us, family, job_cgroup,  # noqa: E402
                      resident_mib, row, run_parts, scratch)

CPUS = 256


def cost(daemon):
    """CPU seconds and bytes written so far, with the helper's."""
    pids = family(daemon.process.pid)
    written = sum(int(re.search(r"wchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[1])
                  for pid in pids)
    return cpu_us(pids) / 1e6, written


def cost_since(daemon, before):
    return [now - then for now, then in zip(cost(daemon), before)]


class Node:
    """A busy scripted machine with meters. Its jobs are known by CPU lists, or by folders that
    stand for cgroups and show a different CPU time for each job and second."""

    def __init__(self, stack, known_by, jobs, shared, cpus=CPUS):
        folder = stack.enter_context(scratch())
        script = {"topology": f"pack:2 core:{cpus // 4} pu:2",
                  "meters": power_pmu(folder, f"0,{cpus // 2}", {"pkg": 300, "ram": 30})}
        width = cpus // jobs
        lists = [f"0-{cpus - 1}" if shared else f"{job * width}-{(job + 1) * width - 1}"
                 for job in range(jobs)]
        self.most_us = width * 1e6
        self.used_us = {}
        (folder / "cgroups").mkdir()
        for job in range(jobs if known_by == "cgroups" else 0):
            cgroup = write_tree(folder / f"cgroups/slurmstepd.scope/job_{job + 1}",
                                {"cpu.stat": "usage_usec 0", "cpuset.cpus": lists[job]})
            self.used_us[cgroup / "cpu.stat"] = 0
        self.daemon = stack.enter_context(coretallyd(
            "--events", EIGHT_EVENTS, "--interval", "1s", "--sysfs", folder, "--cgroup-root",
            folder / "cgroups", script=script))
        for job in range(jobs if known_by == "CPU lists" else 0):
            self.daemon.start_job(str(job + 1), cpus=lists[job])

    def work(self, seconds):
        for path in self.used_us:
            self.used_us[path] += round(random.uniform(0.5, 1) * self.most_us * seconds)
            overwrite(path, f"usage_usec {self.used_us[path]}")


def run_for(seconds, nodes):
    start = time.monotonic()
    for half in range(1, int(2 * seconds) + 1):
        for node in nodes:
            node.work(0.5)
        time.sleep(max(start + half / 2 - time.monotonic(), 0))


def sharing(seconds):
    """All nodes run at once, so that all meet the same machine."""
    kinds = ("CPU lists", "cgroups")
    with contextlib.ExitStack() as stack:
        nodes = {(kind, jobs, shared): Node(stack, kind, jobs, shared) for kind in kinds
                 for jobs, shared in ((64, False), (64, True), (256, True))}
        large = Node(stack, "CPU lists", 100, True, cpus=512)
        run_for(5, nodes.values())
        before = {name: cost(node.daemon) for name, node in nodes.items()}
        run_for(seconds, nodes.values())
        costs = {name: cost_since(node.daemon, before[name]) for name, node in nodes.items()}
        large.daemon.request("GET", "/metrics")
        memory = resident_mib(family(large.daemon.process.pid))
        for (_, _, shared), node in nodes.items():
            run = node.daemon.job("64")
            assert run["attribution"] == ("apportioned" if shared else "cpus"), run
            assert run["cpu_s"] > seconds / 2, run
    for kind in kinds:
        (own_s, own_bytes), (shared_s, shared_bytes) = costs[kind, 64, False], costs[kind, 64, True]
        name, beside = f"64 jobs that share {CPUS} CPUs, known by {kind}", "with their own CPUs"
        yield row(f"{name}: CPU", 100 * shared_s / seconds, "% of a CPU", "at most 2 times",
                  shared_s <= 2 * own_s, 100 * own_s / seconds, beside)
        days = seconds / 86400
        yield row(f"{name}: writes", shared_bytes / 1e9 / days, "GB a day", "at most 2 times",
                  shared_bytes <= 2 * own_bytes, own_bytes / 1e9 / days, beside)
        percent = 100 * costs[kind, 256, True][0] / seconds
        yield row(f"256 jobs that share {CPUS} CPUs, known by {kind}: CPU", percent, "% of a CPU",
                  "at most 3", percent <= 3)
    yield row("Resident memory with 100 jobs that share 512 CPUs", memory, "MiB", "at most 24",
              memory <= 24)


def job_of_steps(count, attribution):
    """On the real machine. Each step is a cgroup in which one process runs."""
    with job_cgroup() as tree, coretallyd("--events", EVENTS, "--interval", "1s", "--attribution",
                                          attribution, "--cgroup-root", tree.root) as daemon:
        job = "slurmstepd.scope/job_1"
        tree.make("slurmstepd.scope")
        daemon.wait_ticks()
        before = cost(daemon)
        with subprocess.Popen([LOAD, f"join={tree.make(f'{job}/step_batch')}", "wait"],
                              stdin=subprocess.PIPE, stdout=subprocess.DEVNULL):
            for step in range(count):
                path = tree.make(f"{job}/step_{step}")
                subprocess.run([LOAD, f"join={path}", "spin=1", "sleep=2"], check=True)
                path.rmdir()
        tree.remove(job)
        wait_for(lambda: daemon.sql("SELECT 1 FROM runs WHERE state = 'finished'"))
        used = cost_since(daemon, before)
        assert len(daemon.job("1")["steps"]) == min(count + 1, 1000)
    return used


def steps(_):
    for attribution, name in (("exact", "with BPF"), ("cpus", "without BPF")):
        # The short job is measured on both sides of the long one, since the machine's speed drifts.
        first, (many_s, many_bytes), last = [job_of_steps(count, attribution)
                                             for count in (100, 1200, 100)]
        few_s, few_bytes = map(statistics.mean, zip(first, last))
        measure = f"A job of 1,200 steps, {name}"
        yield row(f"{measure}: CPU", many_s, "s", "at most 12 times", many_s <= 12 * few_s, few_s,
                  "100 steps")
        yield row(f"{measure}: writes", many_bytes / 1e6, "MB", "at most 12 times",
                  many_bytes <= 12 * few_bytes, few_bytes / 1e6, "100 steps")


if __name__ == "__main__":
    run_parts(__doc__, (sharing, steps), 60,
              "how long jobs share CPUs; whole minutes have all the usual writes")
