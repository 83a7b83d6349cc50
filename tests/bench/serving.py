#!/usr/bin/env python3
"""Requests per second of /metrics and of a snapshot, from the cache and not, beside node_exporter's
/metrics; and how long requests can delay a tick.

Prints JSON rows. Needs wrk and prometheus-node-exporter, and root for the peer's perf collector.
"""
import argparse
import contextlib
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path(os.environ.get("CORETALLY_BUILD", Path(__file__).resolve().parents[2] / "build"))
CACHED_TARGET, UNCACHED_TARGET = 10, 2
CROWDS, THREADS = 2, 5000
Row = dict[str, object]

# The cache goes by the URL's text and holds 16. Empty parameters make 100 that mean the same.
NEW_URLS = """
local requests, turn = {}, 0
function init()
  for i = 1, 100 do requests[i] = wrk.format(nil, wrk.path .. "?" .. string.rep("&", i)) end
end
function request()
  turn = turn % 100 + 1
  return requests[turn]
end
"""

# Each thread works for a moment in every second, once a line has come.
CROWD = f"""
import sys, threading, time
def work():
    while True:
        time.sleep(1)
sys.stdin.readline()
threading.stack_size(1 << 16)
for _ in range({THREADS}):
    threading.Thread(target=work, daemon=True).start()
print(flush=True)
sys.stdin.read()
"""


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@contextlib.contextmanager
def serving(address: str, *command: str, **variables: str) -> Iterator[None]:
    with subprocess.Popen(command, stderr=subprocess.DEVNULL,
                          env={**os.environ, **variables}) as process:
        try:
            for _ in range(300):
                with contextlib.suppress(OSError):
                    urllib.request.urlopen(f"http://{address}/metrics", timeout=10).close()
                    break
                time.sleep(0.1)
            else:
                raise SystemExit(f"{command[0]} did not start")
            yield
        finally:
            process.terminate()


def daemon(address: str, folder: str) -> list[str]:
    os.mkdir(f"{folder}/cgroups")
    return [str(BUILD / "daemon/coretallyd"), "--config", os.devnull, "--listen", address,
            "--socket", f"{folder}/sock", "--database", f"{folder}/data/db",
            "--cgroup-root", f"{folder}/cgroups"]


def post(folder: str, path: str, body: object) -> None:
    subprocess.run(["curl", "-sf", "--unix-socket", f"{folder}/sock", "-d", json.dumps(body),
                    f"http://localhost{path}"], check=True, stdout=subprocess.DEVNULL)


def add_jobs(folder: str) -> None:
    """Twenty finished runs of one application, and one that goes on."""
    for job in range(21):
        post(folder, f"/v1/jobs/{job}/start", {"app": "solver", "cpus": "0"})
        if job < 20:
            post(folder, f"/v1/jobs/{job}/end", {})


def rate(seconds: int, *arguments: str) -> float:
    report = subprocess.run(["wrk", "-t1", "-c4", f"-d{seconds}s", *arguments], check=True,
                            capture_output=True, text=True).stdout
    found = re.search(r"Requests/sec:\s*([\d.]+)", report)
    if not found or "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(f"requests to {arguments[-1]} failed:\n{report}")
    return float(found[1])


def request_rates(seconds: int, rounds: int) -> Iterator[Row]:
    ours, peer = free_address(), free_address()
    with tempfile.TemporaryDirectory() as folder, serving(ours, *daemon(ours, folder)), \
            serving(peer, "prometheus-node-exporter", "--collector.disable-defaults",
                    "--collector.perf", "--web.disable-exporter-metrics",
                    f"--web.listen-address={peer}"):
        add_jobs(folder)
        Path(folder, "new_urls.lua").write_text(NEW_URLS)
        loads = {("peer", 0): [f"http://{peer}/metrics"]}
        for name, path in [("/metrics with 21 jobs", "/metrics"),
                           ("an application snapshot", "/v1/apps/solver")]:
            loads[f"{name}, cached", CACHED_TARGET] = [f"http://{ours}{path}"]
            loads[f"{name}, uncached", UNCACHED_TARGET] = [
                "-s", f"{folder}/new_urls.lua", f"http://{ours}{path}"]
        found = [{key: rate(seconds, *load) for key, load in loads.items()} for _ in range(rounds)]

    rates = {key: round(statistics.median(each[key] for each in found)) for key in loads}
    theirs = rates.pop(("peer", 0))
    for (name, target), value in rates.items():
        yield {"measure": f"Requests per second, {name}", "ours": value, "peer": theirs,
               "peer_name": "node_exporter's /metrics", "unit": "requests/s",
               "target": f"at least {target}x", "met": value >= target * theirs}


def tick_delay(seconds: int) -> Row:
    """The longest that the event loop works for other threads before it looks at its timer again.
    That is CPU time, and so leaves out any wait for a CPU."""
    address = free_address()

    def get(path: str) -> bytes:
        with urllib.request.urlopen(f"http://{address}{path}", timeout=60) as answer:
            return bytes(answer.read())

    def client(path: str) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            get(path)
            time.sleep(0.1)

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        turns = Path(folder, "turns")
        turns.touch()
        stack.enter_context(serving(address, *daemon(address, folder), LOOP_TURNS=str(turns),
                                    LD_PRELOAD=str(BUILD / "tests/bench/libloop_turns.so")))
        for job in range(CROWDS):
            crowd = stack.enter_context(subprocess.Popen(
                [sys.executable, "-c", CROWD], stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            assert crowd.stdin and crowd.stdout
            post(folder, f"/v1/jobs/{job}/start", {"pid": crowd.pid})
            os.write(crowd.stdin.fileno(), b"\n")
            crowd.stdout.readline()
        turns.write_text("")
        with ThreadPoolExecutor() as pool:
            list(pool.map(client, ["/v1/jobs", "/metrics", "/v1/jobs/0", "/v1/jobs/1/threads"]))
        longest_ms = max(map(int, turns.read_text().split())) / 1e6
        if len(json.loads(get("/v1/jobs/0/threads"))["threads"]) < 1000:
            raise SystemExit("the daemon did not see the job's threads")
    return {"measure": f"A tick's delay while 4 clients list {CROWDS} jobs of {THREADS:,} threads",
            "ours": round(longest_ms, 3), "unit": "ms", "target": "under 1 ms",
            "met": longest_ms < 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=3, help="of each load")
    parser.add_argument("--rounds", type=int, default=3, help="the median is shown")
    args = parser.parse_args()
    rows = [*request_rates(args.seconds, args.rounds), tick_delay(args.seconds * args.rounds)]
    print(json.dumps(rows, indent=2))


if __name__ == "__main__":
    main()
