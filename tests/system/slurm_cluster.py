"""A real one-node Slurm in namespaces and cgroups of its own, with coretallyd and the hooks."""
import fcntl
import os
import shlex
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import DAEMON, HOOK, ROOT, Daemon, wait_for

CGROUPS = Path("/sys/fs/cgroup")
NOBODY = 65534
# A daemon sees the tasks of every Slurm on this kernel, and may go by a task's job id. So the
# clusters of test processes that run side by side have different ids.
FIRST_JOB = 1000 * (os.getpid() % 60000 + 1)
HPCC_SAMPLE = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
CONFIGURATION = """
ClusterName=test
FirstJobId={first_job}
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.sock,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n.spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup,task/affinity
SelectType=select/cons_tres
SelectTypeParameters={resources}
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
MessageTimeout=60
MailProg=/bin/true
MpiDefault=none
Prolog={root}/config/hooks/slurm-prolog
Epilog={root}/config/hooks/slurm-epilog
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2 CoresPerSocket=2 {node}
PartitionName=p Nodes=node Default=YES
"""
SECOND_NODE = """
NodeName=two NodeHostname={host} NodeAddr=127.0.0.1 Port=6820 CPUs=2 CoresPerSocket=2 {node}
PartitionName=q Nodes=two
"""


def own_cgroups(wanted=frozenset({"cpuset", "freezer", "memory", "cpuacct", "unified"})):
    """This process's folder in each hierarchy that Slurm or the daemon uses."""
    found = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        name = controllers or "unified"
        if wanted & set(name.split(",")):
            found[name] = CGROUPS / name / path.lstrip("/")
    return {name: path for name, path in found.items() if path.is_dir()}


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def make_cgroups(cgroups):
    for name, cgroup in cgroups.items():
        cgroup.mkdir()
        for file in ("cpuset.cpus", "cpuset.mems") if name == "cpuset" else ():
            (cgroup / file).write_text((cgroup.parent / file).read_text())


def join_cgroups(cgroups):
    for cgroup in cgroups.values():
        (cgroup / "cgroup.procs").write_text("0")


def remove_cgroup(top):
    try:
        for folder, _, _ in os.walk(top, topdown=False):
            os.rmdir(folder)
    except OSError:
        return False
    return True


class Servers:
    """In a `with`, it runs from start() to stop(), which also follows a start that fails."""

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()


class Cluster(Servers):
    """Use in `with`. `flags` go to the daemon, which finds the cgroups by itself. `node`
    has more settings of the node. With `memory`, Slurm shares out and limits 4,000 MB. With
    `second_node`, the partition q has another node on the same CPUs."""

    def __init__(self, folder, *flags, node="", memory=False, second_node=False):
        parents = own_cgroups()
        if not {"cpuset", "freezer"} <= parents.keys():
            pytest.skip("needs cgroup v1; the lab runs Slurm on cgroup v2")
        self.folder = folder
        self.node = node + " RealMemory=4000" * memory
        self.memory = memory
        self.configuration = CONFIGURATION + SECOND_NODE * second_node
        self.cgroups = {name: path / folder.name for name, path in parents.items()}
        self.env = {"PATH": "/usr/sbin:/usr/bin", "SLURM_CONF": str(folder / "slurm.conf"),
                    "HOME": str(folder / "work")}
        for name in ("bin", "daemon", "work"):
            (folder / name).mkdir()
        (folder / "work").chmod(0o1777)
        self.daemon_cgroups = {name: path / f"{folder.name}-daemon"
                               for name, path in own_cgroups({"cpu"}).items()}
        self.daemon = Daemon(folder / "daemon", "--cgroup-root", CGROUPS, *flags,
                             preexec_fn=lambda: join_cgroups(self.daemon_cgroups))
        self.daemon.program = folder / "coretallyd"
        self.holder = None

    def configure(self):
        (self.folder / "slurm.conf").write_text(self.configuration.format(
            host=socket.gethostname().split(".")[0], folder=self.folder, root=ROOT,
            node=self.node, first_job=FIRST_JOB,
            resources="CR_Core_Memory\nDefMemPerCPU=300" if self.memory else "CR_Core"))
        (self.folder / "cgroup.conf").write_text(
            "CgroupPlugin=cgroup/v1\nConstrainCores=yes\n"
            + "ConstrainRAMSpace=yes\nConstrainSwapSpace=yes\n" * self.memory)
        (self.folder / "munge.key").write_bytes(os.urandom(128))
        (self.folder / "munge.key").chmod(0o600)
        write_script(self.folder / "bin/coretally-hook",
                     f'CORETALLY_SOCKET={self.daemon.socket} exec {shlex.quote(str(HOOK))} "$@"')
        make_cgroups(self.cgroups)
        # Each of Slurm's servers has a session, and with autogroups a share of the CPUs, of its
        # own. A daemon that shared one with all the tests could miss a brief job's cgroup.
        make_cgroups(self.daemon_cgroups)
        for cgroup in self.daemon_cgroups.values():
            (cgroup / "cpu.shares").write_text("16384")

    def start(self):
        self.configure()
        self.holder = subprocess.Popen(
            ["unshare", "--mount", "--net", "--cgroup", Path(__file__).with_suffix(".sh"),
             self.folder, *self.cgroups],
            stdin=subprocess.PIPE, cwd=self.folder, env=self.env,
            preexec_fn=lambda: join_cgroups(self.cgroups))
        wait_for((self.folder / "mounted").exists, 60)
        write_script(self.daemon.program, f"exec nsenter -t {self.holder.pid} --mount --cgroup "
                     f'{shlex.quote(str(DAEMON))} "$@"')
        self.daemon.start()
        wait_for((self.folder / "node.pid").exists, 60)
        wait_for(lambda: self.node_state() == "idle", 60)

    def stop(self):
        if self.holder:
            self.holder.communicate(timeout=60)
        for cgroup in self.cgroups.values():
            wait_for(lambda: remove_cgroup(cgroup), 60)
        try:
            self.daemon.stop()
        finally:
            for cgroup in self.daemon_cgroups.values():
                wait_for(lambda: remove_cgroup(cgroup), 60)

    def run(self, *command, check=True):
        """Runs one of Slurm's commands as an ordinary user would, but scontrol as root."""
        user = [] if command[0] == "scontrol" else [f"--setuid={NOBODY}", f"--setgid={NOBODY}"]
        done = subprocess.run(
            ["nsenter", "-t", str(self.holder.pid), "--net", *user, *map(str, command)],
            stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120,
            cwd=self.folder / "work", env=self.env)
        assert not check or done.returncode == 0, done.stderr
        return done.stdout.strip()

    def submit(self, script, *options):
        return self.run("sbatch", "--parsable", *options, "--wrap", script)

    def node_state(self):
        return " ".join(set(self.run("sinfo", "-ho", "%t").split()))

    def drain_queue(self, timeout=90):
        try:
            wait_for(lambda: not self.run("squeue", "-h"), timeout)
        except AssertionError:
            print(self.run("squeue"), self.run("sinfo"),
                  *(log.read_text()[-3000:] for log in self.folder.glob("slurm*.log")), sep="\n")
            raise

    def runs(self, job):
        """Every run of that id, oldest first."""
        listed = self.daemon.get("/v1/jobs?limit=1000")["jobs"]
        return [run for run in reversed(listed) if run["id"] == job]


def finished(slurm, job, count=1):
    """The job's runs, once Slurm is done with it."""
    slurm.drain_queue()
    wait_for(lambda: [run["state"] for run in slurm.runs(job)].count("finished") >= count)
    runs = slurm.runs(job)
    assert [run["state"] for run in runs] == ["finished"] * count
    return runs


class Gate:
    """Holds a job at a known point."""

    def __init__(self, slurm):
        self.path = Path(tempfile.mkdtemp(dir=slurm.folder / "work"))
        self.path.chmod(0o777)
        self.lock = open(self.path / "lock", "w")
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        self.script = f"touch {self.path}/reached; flock -s {self.path}/lock true"

    def reached(self):
        wait_for((self.path / "reached").exists, 60)

    def open(self):
        self.lock.close()


def hpcc_input(order):
    """A grid of 1 by 2 processes, on a matrix of that order."""
    lines = HPCC_SAMPLE.read_text().splitlines()
    lines[5], lines[10], lines[11] = str(order), "1", "2"
    return "\n".join(lines) + "\n"
