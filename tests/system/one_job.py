"""One job on a real daemon, in each way that its tasks can be known."""
import os
import subprocess

from harness import CLIENT, wait_for
from machine import LOAD, need_exact

MIB = 2**20
# A memory cgroup of v1, a cgroup without that controller, and no cgroup.
EVERYWHERE = ["memory", "v2", "run"]


def peak_mib(run):
    return (run["peak_memory_bytes"] or 0) / MIB


class Node:
    """A daemon, and job 1 on it: in a cgroup of that hierarchy, or under `coretally run`."""

    def __init__(self, start_daemon, cgroups, kind, bpf=True):
        self.tree = None if kind == "run" else cgroups(kind)
        self.daemon = start_daemon(*(["--cgroup-root", self.tree.root] if self.tree else []),
                                   config="" if bpf else "attribution = cpus\n")
        if bpf:
            need_exact(self.daemon)
        self.cgroup = self.tree and self.tree.make("slurm/uid_0/job_1")
        self.processes = []
        if self.tree:
            wait_for(lambda: self.daemon.job("1"))

    def start(self, *steps, step=None):
        cgroup = self.tree.make(f"slurm/uid_0/job_1/{step}") if step else self.cgroup
        self.start_command(LOAD, *([f"join={cgroup}"] if cgroup else []), *steps)

    def start_command(self, *command):
        if not self.tree:
            command = [CLIENT, "run", "--id", "1", "-o", "/dev/null", "--", *command]
        self.processes.append(subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            env={**os.environ, "CORETALLY_SOCKET": str(self.daemon.socket)}))

    def start_script(self, script):
        join = f"echo $$ > {self.cgroup}/cgroup.procs; " if self.tree else ""
        self.start_command("sh", "-ec", join + script)

    def reach_wait(self):
        assert self.processes[-1].stdout.readline() == b"waiting\n"

    def go_on(self):
        self.processes[-1].stdin.write(b"x")
        self.processes[-1].stdin.flush()

    def hold_until_seen(self, mib):
        self.reach_wait()
        wait_for(lambda: peak_mib(self.daemon.job("1")) >= mib - 4, 60)

    def finish(self):
        while self.processes:
            process = self.processes.pop()
            process.communicate(timeout=120)
            assert process.returncode == 0
        if self.tree:
            self.tree.remove("slurm/uid_0/job_1")
        return wait_for(lambda: (run := self.daemon.job("1"))["state"] == "finished" and run)
