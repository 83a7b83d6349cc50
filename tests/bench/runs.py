#!/usr/bin/env python3
"""Times the routes of runs on a small and a large database, and prints the rows as JSON.

Both daemons run at once and are asked in turn, so that they meet the same noise. A third database
has many applications and users, and there every route is timed. No timed answer comes from the
server's cache."""
import argparse
import contextlib
import http.client
import json
import os
import random
import resource
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, Dict, Iterator, List, Tuple

ROOT = Path(__file__).resolve().parents[2]
# 407 days, in the spans of 12.7 days for which store/runs/summaries.c keeps its level 6.
SPANS, SPAN_US, FIRST_US = 32, 1 << 40, 98 << 44
FIRST_START, LENGTH_S = FIRST_US / 1e6 + 0.001, SPANS * SPAN_US / 1e6
SMALL, APPS, USERS = 1000, 10, 20
PATTERN = 2 * APPS * USERS
VARIED, MANY_APPS, MANY_USERS = 200000, 5000, 500
BATCH = 5000
BULK = 10000
ROUNDS = 41
Row = Dict[str, object]


class Daemon:
    def __init__(self, program: Path, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        (folder / "empty").mkdir(exist_ok=True)
        (folder / "conf").touch()
        self.socket = folder / "sock"
        self.answer = b""
        self.process = subprocess.Popen(
            [str(program), "--config", str(folder / "conf"), "--database", str(folder / "db"),
             "--socket", str(self.socket), "--listen", "127.0.0.1:0",
             "--cgroup-root", str(folder / "empty")], stderr=subprocess.PIPE, text=True)
        assert self.process.stderr
        if not any("ready" in line for line in self.process.stderr):
            sys.exit("coretallyd did not start")

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()

    def cpu_ms(self) -> float:
        """The CPU time of all its threads, by the clock that clock_getcpuclockid() would give."""
        return time.clock_gettime(~self.process.pid << 3 | 2) * 1000

    def ask(self, method: str, path: str, body: str = "", uid: int = 0) -> float:
        """Makes the request as that user, and gives its time in ms."""
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            os.seteuid(uid)
            try:
                connection.sock.connect(str(self.socket))
            finally:
                os.seteuid(0)
            began = time.perf_counter()
            connection.request(method, path, body or None)
            response = connection.getresponse()
            self.answer = response.read()
            taken = time.perf_counter() - began
        if response.status != 200:
            sys.exit(f"{method} {path}: {self.answer.decode()}")
        return taken * 1000


def run_line(job: int, start: float, host: str, draw: random.Random) -> str:
    # Half of all runs are one application's, and a quarter are one user's of it.
    app = 0 if job % 2 else job // 2 % APPS
    uid = 1000 if job % 4 == 1 else 1000 + job // 20 % USERS
    threads = 1 << job // 7 % 7
    runtime = (1 + draw.random()) * 600 / threads ** 0.8
    cpu_s = runtime * threads * (0.8 + draw.random() / 5)
    lost = job % (10 if job < SMALL else 1000) == 3
    cycles = int(cpu_s * 2.4e9)
    return (f'{{"id":"{job}","host":"{host}","uid":{uid},"user":"u{uid}","app":"app{app}",'
            f'"state":"{"lost" if lost else "finished"}",'
            f'"start":{start:.3f},"runtime_s":{runtime:.3f},"cpus":"0-{threads - 1}",'
            f'"threads":{threads},"cpu_s":{cpu_s:.3f},"counters":{{"cycles":{cycles},'
            f'"instructions":{int(cycles * (1 + draw.random()))},"cache-references":{cycles // 90},'
            f'"cache-misses":{cycles // 700},"context-switches":{job % 999},"cpu-migrations":3,'
            f'"page-faults":{job % 77777}}},'
            f'"energy_j":{{"package":{cpu_s * 4:.1f},"dram":{cpu_s / 2:.1f}}}}}\n')


def varied_run(job: int, draw: random.Random) -> str:
    """A quarter of the runs are one application's, another quarter go by popularity, and the rest
    are spread evenly. Most applications have a few users, and u1000 has a tenth of all runs."""
    kind = draw.random()
    app = (0 if kind < 0.25 else int(MANY_APPS ** draw.random()) if kind < 0.5
           else draw.randrange(MANY_APPS))
    uid = 1000 + (0 if draw.random() < 0.1 else (app * 7 + draw.randrange(4)) % MANY_USERS
                  if app > 20 else draw.randrange(MANY_USERS))
    run = json.loads(run_line(job, FIRST_START + job * LENGTH_S / VARIED, "n01", draw))
    run.update(app=f"app{app}", uid=uid, user=f"u{uid}")
    if run["state"] == "finished" and job % 5:
        run["exit_code"] = int(draw.random() < 0.08)
    if job % 3 == 0:
        run["tags"] = {"size": str(draw.randrange(30))}
    if job % 11 == 0:
        del run["energy_j"]
    if job % 97 == 0:
        run.update(scope=uid, claimed=1)
    return json.dumps(run) + "\n"


def fill_varied(program: Path, folder: Path) -> None:
    draw = random.Random(1)
    with contextlib.closing(Daemon(program, folder)) as daemon:
        for first in range(0, VARIED, BATCH):
            daemon.ask("POST", "/v1/import",
                       "".join(varied_run(job, draw) for job in range(first, first + BATCH)))
        print(f"imported {VARIED:,} runs in {daemon.cpu_ms() / 1000:.1f} s of CPU", file=sys.stderr)


def load(daemon: Daemon, jobs: range, first_start: float, length_s: float) -> None:
    draw = random.Random(jobs.start)
    for first in range(0, len(jobs), BATCH):
        daemon.ask("POST", "/v1/import", "".join(
            run_line(jobs[at], first_start + at * length_s / len(jobs), "n01", draw)
            for at in range(first, min(first + BATCH, len(jobs)))))


def repeat_first_span(database: Path, count: int) -> None:
    """Copies the runs and their summaries to each later span, ten times as fast as an import."""
    with contextlib.closing(sqlite3.connect(database)) as db, db:
        db.executescript("PRAGMA cache_size = -200000; PRAGMA synchronous = OFF;"
                         "PRAGMA journal_mode = OFF")
        moved = {"key": "key - :runs", "job_id": "job_id + :runs", "changed": "changed + :runs",
                 "start_us": "start_us + :us", "end_us": "end_us + :us"}
        columns = ", ".join(moved.get(row[1], row[1])
                            for row in db.execute("PRAGMA table_info(runs)").fetchall())
        for span in range(1, SPANS):
            shift = {"runs": span * count, "us": span * SPAN_US, "count": count,
                     "end": FIRST_US + SPAN_US}
            db.execute(f"INSERT INTO runs SELECT {columns} FROM runs WHERE key >= -1 - :count "
                       "ORDER BY key DESC", shift)
            db.execute("INSERT INTO run_summaries SELECT level, owner, app, start_us + :us, "
                       "snapshot FROM run_summaries WHERE level <= 6 AND start_us < :end", shift)
            db.execute("INSERT INTO run_waste SELECT start_us + :us, key - :runs, app, uid, "
                       "figures FROM run_waste WHERE start_us < :end", shift)
        db.execute("DELETE FROM run_summaries WHERE level > 6")
        db.execute("UPDATE run_configurations SET " + ", ".join(
            f"{row[1]} = {row[1]} * {SPANS}"
            for row in db.execute("PRAGMA table_info(run_configurations)").fetchall()[8:]))


def fill(program: Path, folder: Path, count: int) -> None:
    """Stores at least that many runs, spread over the same time whatever their number."""
    each = -(-count // SPANS)
    with contextlib.closing(Daemon(program, folder)) as daemon:
        if count <= BATCH:
            return load(daemon, range(count), FIRST_START, LENGTH_S)
        load(daemon, range(each), FIRST_START, SPAN_US / 1e6)
        print(f"imported {each:,} runs in {daemon.cpu_ms() / 1000:.1f} s of CPU", file=sys.stderr)
    repeat_first_span(folder / "db", each)
    with contextlib.closing(Daemon(program, folder)) as daemon:
        # A run of every application and user in each quarter has the wider summaries made.
        for quarter in range(4):
            first = each * SPANS + quarter * PATTERN
            load(daemon, range(first, first + PATTERN),
                 FIRST_START + LENGTH_S * (quarter + 0.9) / 4, SPAN_US / 2e6)
        daemon.ask("GET", "/v1/apps")
        counted = sum(app["runs"] + app["lost"] for app in json.loads(daemon.answer)["apps"])
        if counted != each * SPANS + 4 * PATTERN:
            sys.exit(f"the snapshots count {counted} runs")


def queries() -> Dict[str, Callable[[int], str]]:
    """Each takes the round, and gives a path that no other round has."""
    def when(turn: int, share: float) -> int:
        return int(FIRST_START + share * LENGTH_S) + turn * 9973

    def listing(query: str) -> Callable[[int], str]:
        return lambda turn: f"/v1/jobs?until={when(turn, 2)}&{query}"

    return {
        "job list": listing(""),
        "job list by application": listing("app=app0"),
        "job list by user and application": listing("user=u1000&app=app0"),
        "job list by state": listing("state=lost"),
        "job list with no match": listing("state=lost&app=app4&user=u1003"),
        "job list by time": lambda turn: f"/v1/jobs?since={when(0, 0.2)}&until={when(turn, 0.5)}",
        "job": lambda turn: f"/v1/jobs/{turn * 23}",
        "snapshot": lambda turn: "/v1/apps/app0" + "?" + "&" * turn,
        "snapshot of a period":
            lambda turn: f"/v1/apps/app0?since={when(turn, 0.2)}&until={when(turn, 0.7)}",
        "application list": lambda turn: f"/v1/apps?limit={100 + turn}",
        "scaling": lambda turn: "/v1/apps/app0/scaling" + "?" + "&" * turn,
    }


def compare(small: Daemon, large: Daemon, count: int) -> Iterator[Row]:
    for name, path in queries().items():
        before = small.cpu_ms(), large.cpu_ms()
        times = [(small.ask("GET", path(turn)), large.ask("GET", path(turn)))
                 for turn in range(ROUNDS)]
        peer, ours = (statistics.median(column) for column in zip(*times))
        yield {"measure": f"{name}, {count:,} stored runs", "ours": round(ours, 3),
               "peer": round(peer, 3), "peer_name": f"the same with {SMALL:,}", "unit": "ms",
               "target": "at most 3x, and under 10 ms", "met": ours <= 3 * peer and ours < 10,
               "peer_cpu_ms": round((small.cpu_ms() - before[0]) / ROUNDS, 3),
               "cpu_ms": round((large.cpu_ms() - before[1]) / ROUNDS, 3)}


def every_route(uid: int) -> Dict[str, List[str]]:
    """The paths to try for each row: every parameter, with values that match much and little."""
    def at(share: float) -> int:
        return int(FIRST_START + share * LENGTH_S)

    def each(*paths: str, queries: List[str]) -> List[str]:
        return [f"{path}?{query}" for path in paths for query in queries]

    periods = [f"since={at(0.01)}", f"since={at(0.5)}", f"since={at(0.998)}", f"until={at(0.7)}",
               f"since={at(0.3)}&until={at(0.4)}"]
    apps = ["/v1/apps/app0", "/v1/apps/app4000"]
    routes = {
        "node and daemon": each("/metrics", "/v1/status", "/v1/topology", "/v1/events",
                                "/v1/openapi.json", "/", queries=[""]),
        "job list of 50": each("/v1/jobs", queries=[
            "", "format=csv", "app=app0", "app=none", "user=u1000", "user=u1007&app=app0",
            "user=u1000&uid=1007", "uid=1000", "state=lost", "state=running", "state=finished",
            "state=lost&app=app0&user=u1007", f"after={at(0.5)}000000_0", *periods]),
        "job list of 50, searched, sorted or counted": each("/v1/jobs", queries=[
            "count", "search=u1007&count", "search=absent", "search=app+u10&sort=core_hours&count",
            "sort=energy&count", "sort=app&count", "sort=cpu_use&reverse&count", "reverse&count",
            "app=app0&sort=runtime&count", "user=u1007&sort=runtime&count", "host=n01&count",
            "outcome=failed&count", f"sort=energy&count&{periods[4]}"]),
        "application list of 50, ranked": each("/v1/apps", queries=[
            f"limit=50&sort=core_hours&count&{query}" for query in ["", "search=p12", *periods]]),
        "job list of 1,000": each("/v1/jobs", queries=[
            "limit=1000", "limit=1000&format=csv", "limit=1000&fields=id,app,cpu_s"]),
        "application list of 50": each("/v1/apps", queries=[
            f"limit=50&{query}" for query in ["", "uid=1000", "after=app3", *periods]]),
        "application list of 1,000": each("/v1/apps", queries=["", "format=csv", "uid=1000"]),
        "application list of 1,000, for a period": each("/v1/apps", queries=periods),
        "application list of 1,000, as the client's table": each("/v1/apps", queries=[
            f"fields=app,runs,cpu_s,metrics,energy_total_j&{query}" for query in ["", *periods]]),
        "snapshot": each(*apps[:1 if uid else 2], queries=["", "format=csv", *periods]),
        "scaling": each("/v1/apps/app0/scaling", queries=["", "format=csv", f"uid={uid or 1000}"]),
        "run table of 1,000": each("/v1/apps/app0/runs", queries=[
            "", "normalized", "all", "format=csv", "user=u1000", periods[3]]),
        "run table of 5,000": ["/v1/apps/app0/runs?limit=5000"],
        "export of 1,000": each("/v1/export", queries=[
            "limit=1000", "limit=1000&format=csv", f"limit=1000&after={1 << 60}"]),
    }
    if not uid:
        routes["node and daemon"].append("/v1/node?")
        routes["job"] = each(*(f"/v1/jobs/12345{part}" for part in
                               ["", "/cpus", "/threads", "/series"]),
                             queries=["", "run=1&host=n01", "format=csv"])
        routes["waste"] = each("/v1/waste", queries=["", "by=energy", "format=csv", "limit=5000",
                                                     *periods])
    return routes


def time_routes(daemon: Daemon) -> Iterator[Row]:
    """Gives each route's slowest path. Empty parameters make each URL new to the cache."""
    times: Dict[str, List[Tuple[float, str]]] = {}
    for uid in 0, 1000, 1007:
        for name, paths in every_route(uid).items():
            for path in paths:
                taken = statistics.median(daemon.ask("GET", path + "&" * turn, uid=uid)
                                          for turn in range(1, 4))
                times.setdefault(name, []).append((taken, f"{path} as uid {uid}"))
    for event in "start", "end":
        taken = statistics.median(daemon.ask("POST", f"/v1/jobs/new{job}/{event}",
                                             '{"app": "app0"}') for job in range(3))
        times.setdefault("start and end of a job", []).append((taken, event))
    for name, found in times.items():
        taken, path = max(found)
        yield {"measure": f"{name}, {VARIED:,} runs of {MANY_APPS:,} applications",
               "ours": round(taken, 2), "unit": "ms", "target": "100 ms", "met": taken <= 100,
               "slowest": path}


def import_nodes(site: Daemon) -> Row:
    """Ten jobs of 256 nodes each, which arrive node by node."""
    draw = random.Random(2)
    first_job = time.time_ns() // 1000
    before = site.cpu_ms()
    times = [site.ask("POST", "/v1/import", "".join(
        run_line(first_job + job, FIRST_START + LENGTH_S / 2 + job * 4000, f"n{node:03}", draw)
        for job in range(10))) for node in range(256)]
    first, last = statistics.median(times[2:34]), statistics.median(times[-32:])
    return {"measure": "import of one node's 10 runs, the last of 256 nodes",
            "ours": round(last, 3), "peer": round(first, 3), "peer_name": "the first nodes",
            "unit": "ms", "target": "at most 2x", "met": last <= 2 * first,
            "cpu_ms": round((site.cpu_ms() - before) / len(times), 3)}


def bulk(program: Path, client: Path, folder: Path) -> Iterator[Row]:
    """Moves runs from a file to a node, and from its export to a site."""
    draw = random.Random(3)
    (folder / "written").write_text("".join(
        run_line(job, FIRST_START + job * 100, "n01", draw) for job in range(BULK)))

    def command(daemon: Daemon, name: str, *args: str) -> Row:
        def cpu_s() -> float:
            used = resource.getrusage(resource.RUSAGE_CHILDREN)
            return daemon.cpu_ms() / 1000 + used.ru_utime + used.ru_stime
        before = cpu_s()
        subprocess.run([str(client), *args, "--socket", str(daemon.socket)], check=True, cwd=folder,
                       stdout=subprocess.DEVNULL)
        return {"measure": f"{name}, {BULK:,} runs", "ours": round(cpu_s() - before, 3),
                "peer": None, "peer_name": None, "unit": "s of CPU time", "target": None,
                "met": None}

    with contextlib.closing(Daemon(program, folder / "node")) as node, \
            contextlib.closing(Daemon(program, folder / "site")) as site:
        yield command(node, "import of bare totals", "import", "written")
        yield command(node, "export", "export", "--output", "exported")
        yield command(site, "import of that export", "import", "exported")
        for flags in [], ["--csv"], ["--json"]:
            yield command(site, " ".join(["jobs --all", *flags]), "jobs", "--all", *flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path,
                        default=Path(os.environ.get("CORETALLY_BUILD", ROOT / "build")))
    parser.add_argument("--runs", type=int, default=1000000)
    parser.add_argument("--keep", type=Path, help="keep the databases there, and use them again")
    args = parser.parse_args()
    program = args.build / "daemon/coretallyd"

    with contextlib.ExitStack() as stack:
        folder = args.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(exist_ok=True)
        daemons: List[Daemon] = []
        for count in (SMALL, args.runs):
            home = folder / f"{len(daemons)}-{count}"
            if not home.exists():
                fill(program, home, count)
            daemons.append(stack.enter_context(contextlib.closing(Daemon(program, home))))
        rows: List[Row] = [*compare(daemons[0], daemons[1], args.runs), import_nodes(daemons[0])]
        home = folder / "varied"
        if not home.exists():
            fill_varied(program, home)
        # Ordinary users must reach the socket.
        folder.chmod(0o755)
        rows += time_routes(stack.enter_context(contextlib.closing(Daemon(program, home))))
    with tempfile.TemporaryDirectory() as scratch:
        rows += bulk(program, args.build.resolve() / "cli/coretally", Path(scratch))
    print(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
