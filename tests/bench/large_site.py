#!/usr/bin/python3
"""What a site of 10,000 nodes needs: CPU time for their messages, time for a year's report, and
disk. Prints JSON rows.

The year is made from 6.4 days of runs that the daemon imports, copied in SQL to each later span
with the sums that reports read. The nodes then send to that database at their real rate, each
message over a new TLS connection and with a MUNGE credential."""
import argparse
import contextlib
import ctypes
import json
import os
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import row, running_daemon
from sites import Munge, Site

# The middle width of consumption_sums. Eight make one of the widest, and 56 nearly a year.
SPAN_US, SPANS, FIRST_US = 1 << 39, 56, 394 << 42
CPUS = 128
ROUND_S = 60
# Of a job, and the share of the nodes that are in such jobs.
JOB_SIZES = {1: 0.3, 4: 0.2, 25: 0.2, 250: 0.2, 1000: 0.1}
JOBS_A_DAY = 10


def cpu_s(*processes):
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


def thread_cpu_s(process):
    times = {}
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        with contextlib.suppress(OSError):
            times[task.name] = int((task / "schedstat").read_text().split()[0]) / 1e9
    return times


def past_job(number, count, nodes, draw):
    """Its nodes' lines. One user has a tenth of the jobs, and one job in 50 has four nodes."""
    uid = 1000 + (draw.random() > 0.1) * draw.randrange(2000)
    runtime_s = round(60 * 2880 ** draw.random(), 3)
    hosts = draw.sample(range(nodes), 1 if number % 50 else 4)
    job = {"id": str(number), "uid": uid, "user": f"u{uid}", "account": f"a{uid % 200}",
           "partition": f"p{draw.randrange(8)}", "app": f"app{(uid + draw.randrange(3)) % 500}",
           "start": (FIRST_US + 1000 + number * SPAN_US // count) / 1e6, "runtime_s": runtime_s,
           "exit_code": 0, "nodes": len(hosts), "cpu_count": CPUS, "cpu_s": runtime_s * 100,
           "gpus": 4 if uid % 5 == 0 else None, "energy_j": {"package": runtime_s * 400},
           "counters": {"cycles": int(runtime_s * 25e10), "instructions": int(runtime_s * 4e11)}}
    return "".join(json.dumps({**job, "host": f"n{host}"}) + "\n" for host in hosts)


def times_eight(figures):
    """Multiplies a blob of consumption_encode()."""
    out, at = b"", 0
    while at < len(figures):
        value = 8 * int.from_bytes(figures[at + 1:at + 1 + figures[at]], "big")
        size = (value.bit_length() + 7) // 8
        out += bytes([size]) + value.to_bytes(size, "big")
        at += 1 + figures[at]
    return out


def repeat_first_span(database, jobs):
    """Leaves alone the sums of snapshots, scaling and waste, which reports do not read."""
    with contextlib.closing(sqlite3.connect(database)) as db:
        db.executescript("PRAGMA cache_size = -500000; PRAGMA synchronous = OFF;"
                         "PRAGMA journal_mode = OFF")
        db.create_function("times_eight", 1, times_eight)
        keys, = db.execute("SELECT -min(key) FROM runs").fetchone()
        moved = {"key": "key - :keys", "part_of": "part_of - :keys", "job_id": "job_id + :jobs",
                 "kind": "kind - (kind < 0) * :keys", "changed": "changed + :keys * 1000",
                 "start_us": "start_us + :us", "end_us": "end_us + :us"}
        db.execute("UPDATE consumption_sums SET figures = times_eight(figures) WHERE level = 2")
        for table, step, which in ("run_consumption", 1, "1"), ("node_work", 1, "1"), \
                ("consumption_sums", 1, "level < 2"), ("consumption_sums", 8, "level = 2"), \
                ("runs", 1, "1"):
            db.execute(f"CREATE TEMP TABLE first AS SELECT * FROM {table} WHERE {which}")
            columns = ", ".join(moved.get(column[1], f'"{column[1]}"')
                                for column in db.execute(f"PRAGMA table_info({table})").fetchall())
            for span in range(step, SPANS, step):
                db.execute(f"INSERT INTO {table} SELECT {columns} FROM first",
                           {"keys": span * keys, "jobs": span * jobs, "us": span * SPAN_US})
            db.execute("DROP TABLE first")
            db.commit()
            print(f"copied {table} by {time.process_time():.0f} s of CPU", file=sys.stderr)


def fill_year(site, runs, nodes):
    count, draw = -(-runs // SPANS), random.Random(1)
    for first in range(0, count, 2000):
        site.call("POST", "/v1/import", "".join(
            past_job(number, count, nodes, draw) for number in range(count)[first:][:2000]))
    print(f"imported {count:,} jobs in {cpu_s(site.process):.0f} s of CPU", file=sys.stderr)
    site.stop()
    repeat_first_span(site.database, count)
    with open(site.database) as written:
        os.fsync(written)
    print(f"made the year, {os.path.getsize(site.database) / 1e9:.1f} GB", file=sys.stderr)
    site.start()


def report_rows(site, nodes):
    """Each row is the slowest grouping. Empty parameters make each URL new to the cache."""
    def at(share):
        return int(FIRST_US / 1e6 + share * SPANS * SPAN_US / 1e6)

    def timed(path):
        times = []
        for turn in range(3):
            before, began = cpu_s(site.process), time.perf_counter()
            answer = site.request("GET", path + "&" * turn)
            times.append((time.perf_counter() - began, cpu_s(site.process) - before))
            assert answer.status == 200, answer.text
        return [statistics.median(column) for column in zip(*times)]

    year = f"since={at(-0.003)}&until={at(1.02)}"
    (jobs, hours), = site.sql("SELECT count(*), sum(cpu_count * runtime_s) / 3600 FROM runs "
                              "INDEXED BY runs_listed WHERE part_of IS NULL AND state <> 'running' "
                              f"AND start_us < {at(1.02)}e6")
    total = site.get(f"/v1/report?{year}")["total"]
    assert total["runs"] == jobs and abs(total["core_hours"] / hours - 1) < 1e-9, total
    jobs_by = "account", "partition", "user", "app"
    halves, month = f"since={at(0.495)}&until={at(0.985)}", f"since={at(0.6)}&until={at(0.687)}"
    for name, query, groupings in [
            ("a year's report", year, jobs_by), ("a year's report by node", year, ["node"]),
            ("half a year's beside the half before", halves, jobs_by),
            ("half a year's by node, likewise", halves, ["node"]),
            ("a month's beside the month before", month, jobs_by),
            ("a month's by node, likewise", month, ["node"]),
            ("a year's of the user who has a tenth of them", f"{year}&uid=1000", ["app", "node"])]:
        wall_s, used_s = max(timed(f"/v1/report?by={by}&{query}") for by in groupings)
        yield {**row(f"{name}, {jobs:,} jobs", used_s, "s of CPU time", "under 1 s", used_s < 1),
               "wall_s": round(wall_s, 3)}
    yield row(f"slow nodes among {nodes:,}", timed("/v1/slow-nodes?")[1], "s of CPU time")


def node_run(real, cpus, ended):
    """A real run, as a node with a PMU and RAPL would have it after 100 minutes of an MPI program
    with a rank on each of that many CPUs."""
    draw = random.Random(cpus)

    def noisy(value):
        return float(f"{value * draw.uniform(0.9, 1.1):.5g}")

    def counts(scale):
        return {name: int(scale * 10**digits * draw.uniform(1, 2)) for name, digits in
                zip(real["counters"], (13, 13, 11, 10, 5, 3, 7))}

    def energy(scale):
        return {"package": scale * draw.uniform(18e3, 20e3), "dram": scale * draw.uniform(1e3, 2e3)}

    def shares(total):
        return {"application": noisy(total * 0.7), "mpi": noisy(total * 0.25),
                "kernel": noisy(total * 0.05)}

    columns = {"cpu_s": 60 * cpus, "memory_bytes": 1e9 * cpus, "read_bytes": 1e6,
               "write_bytes": 1e7, "io_wait_s": 0.5, "package_j": 200 * cpus, "dram_j": 20 * cpus,
               "application_s": 42 * cpus, "mpi_s": 15 * cpus, "kernel_s": 3 * cpus}
    run = {**real, "cpus": f"0-{cpus - 1}", "cpu_count": cpus, "counters": counts(cpus),
           "cpu_s": 5900.0 * cpus, "measured_s": None, "energy_j": energy(cpus), "reason": None,
           "start": 1_790_000_000, "end": None, "state": "running", "outcome": None,
           "exit_code": None, "runtime_s": 6000, "per_cpu": None, "thread_times": None,
           "timeline": {"start": 1_790_000_000, "end": 1_790_006_000, "step_s": 64,
                        **{name: [noisy(value) for _ in range(94)]
                           for name, value in columns.items()}},
           "profile": {"samples": 6000 * cpus, "cpu_s": shares(5900 * cpus),
                       "functions": [{"name": f"LAMMPS_NS::PairStyle{i}::compute_forces",
                                      "module": "liblammps.so.0",
                                      "cpu_s": {"application": noisy(500 * cpus / (i + 1))}}
                                     for i in range(200)],
                       "ranks": [{"rank": rank, "samples": 6000, "cpu_s": shares(4800)}
                                 for rank in range(cpus)]}}
    if ended:
        run.update(
            state="finished", outcome="completed", exit_code=0, end=1_790_007_000, runtime_s=7000,
            per_cpu=[{"cpu": cpu, "cpu_s": draw.uniform(5e3, 6e3), "counters": counts(1),
                      "energy_j": energy(1)} for cpu in range(cpus)],
            thread_times=[{"pid": 40000 + cpu, "tid": 40000 + cpu, "name": "lmp", "cpu": cpu,
                           "cpu_s": draw.uniform(5e3, 6e3), "wait_s": draw.random()}
                          for cpu in range(cpus)])
    return run


class Lines:
    """Makes each node's line of one run without encoding its bulk again."""
    OWN = "id", "host", "daemon_id", "nodes", "app", "runtime_s", "cursor"

    def __init__(self, run):
        self.runtime_s = run["runtime_s"]
        self.rest = json.dumps({name: value for name, value in run.items() if name not in self.OWN},
                               separators=",:")[1:]

    def of(self, job, size, node, turn=0):
        own = json.dumps({"id": f"live{job}", "host": f"n{node}", "daemon_id": f"d{node}",
                          "nodes": size, "app": f"app{job % 20}", "serial": job + 1, "cursor": turn,
                          "runtime_s": self.runtime_s + ROUND_S * turn})
        return f"{own[:-1]},{self.rest}\n"


def live_jobs(nodes):
    """(job, its size, node) for each node."""
    placed = []
    for size, share in JOB_SIZES.items():
        for _ in range(round(nodes * share / size)):
            first = len(placed)
            placed += [(first, size, node) for node in range(first, first + size)]
    return placed


def node_path(node):
    return f"/v1/import?after=0&through=0&host=n{node}&daemon_id=d{node}&secret={node:032x}"


def credentials(site, paths):
    """Made beforehand, so that munged's time is that of the site's decoding alone."""
    library, nonce = ctypes.CDLL("libmunge.so.2"), site.nonce()
    library.munge_ctx_create.restype = ctypes.c_void_p
    context, text, socket_option = ctypes.c_void_p(library.munge_ctx_create()), ctypes.c_char_p(), 8
    library.munge_ctx_set(context, socket_option, bytes(site.munge.socket))
    for path in paths:
        payload = f"coretally {nonce} node POST {path}".encode()
        assert library.munge_encode(ctypes.byref(text), context, payload, len(payload)) == 0
        yield f"MUNGE {text.value.decode()}"


def send_paced(site, messages, per_second):
    """Takes (node, line maker). Gives the CPU time of the site and its munged for each, that of the
    site's busiest thread, and the rate that was reached."""
    proofs = list(credentials(site, (node_path(node) for node, _ in messages)))
    threads, before = thread_cpu_s(site.process), cpu_s(site.process, site.munge.process)
    began = time.monotonic()

    def send(index):
        node, line = messages[index]
        time.sleep(max(began + index / per_second - time.monotonic(), 0))
        answer = site.send("POST", node_path(node), proofs[index], line())
        assert answer.status == 200 and answer.json["updated"] == 1, answer.text

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(send, range(len(messages))))
    busiest = max(used - threads.get(name, 0) for name, used in thread_cpu_s(site.process).items())
    used = cpu_s(site.process, site.munge.process) - before
    return used / len(messages), busiest / len(messages), len(messages) / (time.monotonic() - began)


def node_rows(site, real, nodes):
    running, ended = (Lines(node_run(real, CPUS, done)) for done in (False, True))
    placed = live_jobs(nodes)
    for each in placed:
        site.call("POST", node_path(each[2]), running.of(*each))

    def messages(lines, chosen, turn):
        return [(each[2], lambda each=each: lines.of(*each, turn)) for each in chosen]

    rate = len(placed) / ROUND_S
    chosen = random.Random(2).sample(placed, len(placed))
    each_s, thread_s, reached = send_paced(site, messages(running, chosen, 1), rate)
    ending = placed[:100] + [each for each in placed if each[1] == 250][:250]
    end_s, end_thread_s, _ = send_paced(site, messages(ended, ending, 2), rate)
    # A start is one more message, like that of a running job.
    ends = len(placed) * JOBS_A_DAY / 86400
    cpus = (rate + ends) * each_s + ends * end_s
    thread = (rate + ends) * thread_s + ends * end_thread_s
    memory = site.get("/v1/status")["cost"]
    return [row("a running job's message", len(running.of(0, 1, 0)) / 1e3, "kB"),
            row("the site's CPU time for it", each_s * 1e3, "ms"),
            row("those that it took, over a minute", reached, "a second", f"{rate:.0f}, less 2%",
                reached >= 0.98 * rate),
            row("an ended job's message", len(ended.of(0, 1, 0)) / 1e3, "kB"),
            row("the site's CPU time for that", end_s * 1e3, "ms"),
            row(f"the site's load with {len(placed):,} nodes", cpus, "CPUs", "under 2", cpus < 2),
            row("that of its busiest thread", thread, "CPUs", "under 1", thread < 1),
            row("its memory", memory["memory_bytes"] / 2**20, "MiB")]


def disk_rows(real, cpus, size, count):
    lines = Lines(node_run(real, cpus, True))
    with running_daemon() as site:
        def kilobytes():
            (pages, free, page), = site.sql(
                "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size")
            return (pages - free) * page / 1e3

        empty = kilobytes()
        for first in range(0, count, 50):
            site.call("POST", "/v1/import", "".join(
                lines.of(node // size, size, node) for node in range(first, first + 50)))
        whole = kilobytes()
        site.client("prune", "--before", 1_790_010_000)
        name = f"a node's run of {cpus} CPUs, in a job of {size} nodes"
        return [row(f"disk for {name}", (whole - empty) / count, "kB"),
                row(f"disk for {name}, pruned of detail", (kilobytes() - empty) / count, "kB")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5_000_000, help="jobs in the year")
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--rate-only", action="store_true",
                        help="measure only the nodes' messages, on a site without a past")
    args = parser.parse_args()
    with running_daemon() as node:
        node.start_job("1", cpus="0", user="ann", uid=1000)
        node.end_job("1", exit_code=0)
        real = json.loads(node.client("export").stdout)
    shapes = [] if args.rate_only else [(1, 1, 500), (CPUS, 1, 500), (CPUS, 250, 500)]
    rows = [each for shape in shapes for each in disk_rows(real, *shape)]
    with tempfile.TemporaryDirectory(prefix="ct-") as folder, contextlib.ExitStack() as stack:
        munge = Munge(Path(folder) / "munge")
        stack.callback(munge.stop)
        site = Site(Path(folder) / "site", munge, "--node-timeout", "1h").start()
        stack.callback(site.stop)
        if not args.rate_only:
            fill_year(site, args.runs, args.nodes)
        rows += node_rows(site, real, args.nodes)
        if not args.rate_only:
            rows += report_rows(site, args.nodes)
    print(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
