#!/usr/bin/python3
"""The hook beside /bin/true, and one job on 256 daemons."""
import contextlib
import json
import os
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
from harness import HOOK, Daemon, coretally  # noqa: E402

NODES = 256
HOOK_TURNS = 300


def row(measure, ours, unit, target=None, met=None, peer=None, peer_name=None):
    return {"measure": measure, "ours": round(ours, 3), "peer": peer and round(peer, 3),
            "peer_name": peer_name, "unit": unit, "target": target, "met": met}


@contextlib.contextmanager
def running_daemon(*flags):
    with tempfile.TemporaryDirectory(prefix="ct-") as folder:
        daemon = Daemon(Path(folder), *flags)
        try:
            yield daemon.start()
        finally:
            daemon.stop()


def process_ms(*command, **env):
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(command[0], command, env), 0)
    assert status == 0, command
    return (time.perf_counter() - start) * 1e3


def hook_rows():
    ours, peer = [], []
    with running_daemon("--interval", "1s") as daemon:
        for turn in range(HOOK_TURNS):
            env = {"CORETALLY_SOCKET": str(daemon.socket), "SLURM_JOB_ID": str(turn),
                   "SLURM_JOB_UID": str(os.getuid()), "SLURM_JOB_NUM_NODES": "1"}
            peer.append(process_ms("/bin/true", **env))
            ours.append(process_ms(HOOK, "start", "--strict", **env))
            process_ms(HOOK, "end", "--strict", **env)
    ours, peer = statistics.median(ours), statistics.median(peer)
    return [row("coretally-hook start, whole process", ours, "ms", "at most 3x", ours <= 3 * peer,
                peer, "/bin/true")]


def timed(*args, **options):
    start = time.perf_counter()
    done = coretally(*args, **options)
    return time.perf_counter() - start, done.stdout


def merge_rows():
    with contextlib.ExitStack() as stack:
        flags = "--interval", "60s", "--events", "page-faults", "--attribution", "cpus"
        daemons = [stack.enter_context(running_daemon(*flags)) for _ in range(NODES)]
        # Live jobs would have each daemon scan all the others' processes.
        for i, daemon in enumerate(daemons):
            daemon.call("POST", "/v1/import", {
                "id": "7", "host": f"n{i}", "start": "2027-01-02T09:00:00Z", "runtime_s": 600,
                "cpus": "0-3", "cpu_s": 2000 + i, "counters": {"cycles": 10**12 + i}})
        cycles = sum(10**12 + i for i in range(NODES))
        names = ",".join(f"127.0.0.1:{daemon.port}" for daemon in daemons)
        times = []
        for _ in range(5):
            seconds, text = timed("job", "7", "--json", "--nodes", names)
            job = json.loads(text)
            assert (job["merged_nodes"], job["counters"]["cycles"]) == (NODES, cycles)
            times.append(seconds)
        hung = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(8)]
        dead = "".join(f"127.0.0.1:{each.getsockname()[1]}," for each in hung)
        late, text = timed("job", "7", "--json", "--timeout", "2s", "--nodes", dead + names,
                           check=False)
        assert len(json.loads(text)["unanswered"]) == len(hung)
    seconds = statistics.median(times)
    return [row(f"job --nodes, {NODES} daemons", seconds, "s", "under 1 s", seconds < 1),
            row("the same with 8 hung nodes and a time-out of 2 s", late, "s", "one time-out",
                late < 3)]


if __name__ == "__main__":
    print(json.dumps(hook_rows() + merge_rows(), indent=1))
