#!/usr/bin/env python3
"""The jobs of scripts/run --demo: short real programs, each with a different fault.

demo.py CLIENT runs them all through that client, in the current folder. demo.py NAME runs one.
"""
import hashlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from typing import Callable, Dict, Optional

CPUS = sorted(os.sched_getaffinity(0))[:2]


def compute(seconds: float, cpu: Optional[int] = None) -> None:
    """Both libraries let other threads run meanwhile."""
    if cpu is not None:
        os.sched_setaffinity(0, {cpu})
    data = b"".join(str(number * number).encode() for number in range(20000))
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        zlib.compress(data)
        hashlib.pbkdf2_hmac("sha256", b"demo", b"salt", 5000)


def in_threads(seconds: float, *cpus: int) -> None:
    threads = [threading.Thread(target=compute, args=(seconds, cpu)) for cpu in cpus]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def healthy() -> None:
    in_threads(2, *CPUS)


def one_thread() -> None:
    compute(2, CPUS[0])


def badly_pinned() -> None:
    in_threads(1, CPUS[0], CPUS[0])


def slow_start() -> None:
    compute(2, CPUS[0])
    in_threads(1.5, *CPUS)


def hang() -> None:
    in_threads(1, *CPUS)
    time.sleep(3)


def small_writes() -> None:
    with tempfile.TemporaryFile(dir=".", buffering=0) as file:
        end = time.monotonic() + 2
        while time.monotonic() < end:
            os.pwrite(file.fileno(), bytes(65536), 0)
            os.fsync(file.fileno())


def crash() -> None:
    in_threads(0.3, *CPUS)
    os.kill(os.getpid(), signal.SIGKILL)


JOBS: Dict[str, Callable[[], None]] = {
    job.__name__.replace("_", "-"): job
    for job in (healthy, one_thread, badly_pinned, slow_start, hang, small_writes, crash)}


def record(client: str) -> None:
    for name in JOBS:
        print(f"{name:14}", end="", flush=True)
        done = subprocess.run(
            [client, "run", "--json", "--output", "-", "--id", name, "--name", name, "--app", name,
             "--cpus", ",".join(map(str, CPUS)), "--", sys.executable, __file__, name],
            stdout=subprocess.PIPE, check=False)
        if not done.stdout:
            sys.exit(done.returncode)
        print(json.loads(done.stdout)["verdict"]["summary"])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    JOBS.get(sys.argv[1], lambda: record(sys.argv[1]))()
