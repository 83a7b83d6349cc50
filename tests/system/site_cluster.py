"""Five hosts in namespaces of their own, on a network that leads nowhere else: a management host,
three compute nodes and a login node, each with its munged, under a real Slurm."""
import os
import re
import subprocess
import textwrap
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Daemon, wait_for
from machine import write_tree
from sites import write_secret
from slurm_cluster import (FIRST_JOB, Servers, join_cgroups, make_cgroups, own_cgroups,
                           remove_cgroup)

NAMES = "login", "mgmt", "n1", "n2", "n3"
ADDRESSES = {name: f"192.0.2.{number}" for number, name in enumerate(NAMES, 1)}
USERS = {"ada": 62001, "bo": 62002}
SLURM = """
ClusterName=test
FirstJobId={first_job}
SlurmctldHost=login
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n/spool
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n/slurmd.log
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
MessageTimeout=60
MailProg=/bin/true
MpiDefault=none
Prolog={root}/config/hooks/slurm-prolog
Epilog={root}/config/hooks/slurm-epilog
NodeName=n[1-3] CPUs=2 CoresPerSocket=2
PartitionName=p Nodes=n[1-3] Default=YES
"""


def manual_steps():
    """The commands of each numbered step in the manual."""
    section = (ROOT / "docs/cluster.md").read_text().split("## Setting up")[1].split("\n## ")[0]
    return [textwrap.dedent(step) for step in re.findall(r"(?s)```sh\n(.*?) *```", section)]


class Host(Daemon):
    """Its programs have their usual paths and settings, but for the database's folder."""

    def __init__(self, top, name):
        (top / name).mkdir()
        super().__init__(top / name)
        self.name = name
        self.cgroups = {kind: path / f"{top.name}-{name}" for kind, path in own_cgroups().items()}
        self.env = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin",
                    **{key: text for key, text in os.environ.items() if "SAN_OPTIONS" in key}}
        self.holder = self.sender = None

    def boot(self):
        top = self.folder.parent
        # As on real clusters, each host has given the daemon's user a uid of its own.
        users = {"root": 0, "coretally": 62100 + NAMES.index(self.name), **USERS}
        write_tree(self.folder / "etc", {
            "passwd": "".join(f"{name}:x:{uid}:{uid}::/:/bin/sh\n" for name, uid in users.items()),
            "group": "".join(f"{name}:x:{uid}:\n" for name, uid in users.items()),
            "hosts": "".join(f"{address} {name}\n" for name, address in ADDRESSES.items()),
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
            "slurm/slurm.conf": SLURM.format(folder=top, root=ROOT, first_job=FIRST_JOB),
            "slurm/cgroup.conf": "CgroupPlugin=cgroup/v1\nConstrainCores=yes\n",
            "coretally/coretally.conf": (ROOT / "config/coretally.conf").read_text()})
        make_cgroups(self.cgroups)
        self.holder = subprocess.Popen(
            ["unshare", "--mount", "--net", "--uts", "--cgroup", ROOT / "tests/system/site_host.sh",
             top, self.name, *self.cgroups], stdin=subprocess.PIPE, text=True, cwd=top,
            env={**self.env, "BUILD": BUILD}, preexec_fn=lambda: join_cgroups(self.cgroups))
        wait_for((self.folder / "mounted").exists, 60)
        self.root = Path(f"/proc/{self.holder.pid}/root")
        self.socket = self.root / "run/coretally/coretally.sock"

    def serve(self, servers):
        print(servers, file=self.holder.stdin, flush=True)
        wait_for((self.folder / "serving").exists, 60)

    def inside(self, *command):
        return ["nsenter", "-t", str(self.holder.pid), "--mount", "--net", "--uts", "--cgroup",
                *map(str, command)]

    def shell(self, script, user=None, check=True):
        become = [f"--setuid={USERS[user]}", f"--setgid={USERS[user]}"] if user else []
        done = subprocess.run(
            self.inside(*become, "bash", "-ec", f"cd {self.folder.parent}/work\n{script}"),
            stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120, env=self.env)
        assert not check or done.returncode == 0, done.stderr
        return done

    def follow(self, step, mgmt):
        """The caller does what systemd would."""
        self.shell(f'systemctl() {{ :; }}; scp() {{ cp "{mgmt.root}${{1#mgmt:}}" "$2"; }}\n{step}')

    def start(self):
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(
                self.inside("coretallyd", "--user", "coretally", "--database", self.database,
                            *self.flags), stderr=log, env=self.env)
        wait_for(lambda: "ready" in self.log or self.process.poll() is not None, 60)
        assert self.process.poll() is None, self.log
        return self

    def start_sender(self):
        """As the two shipped units would."""
        units = ROOT / "systemd"
        awaited = re.search("PathExists=/(.*)", (units / "coretally-send.path").read_text())[1]
        command = re.search("ExecStart=@CLIENT@ (.*)",
                            (units / "coretally-send.service.in").read_text())[1]
        wait_for((self.root / awaited).exists, 60)
        with open(self.folder / "send.log", "a") as log:
            self.sender = subprocess.Popen(self.inside("coretally", *command.split()), stderr=log,
                                           env=self.env)

    def kill(self):
        for process in filter(None, (self.sender, self.process)):
            process.kill()
            process.wait()

    def shut_down(self):
        self.kill()
        if self.holder:
            self.holder.communicate(timeout=60)
        for cgroup in self.cgroups.values():
            wait_for(lambda: remove_cgroup(cgroup), 60)


class SiteCluster(Servers):
    """Use in `with`. `flags` go to the compute nodes' daemons."""

    def __init__(self, folder, *flags):
        if not {"cpuset", "freezer"} <= own_cgroups().keys():
            pytest.skip("needs cgroup v1")
        (folder / "work").mkdir()
        (folder / "work").chmod(0o1777)
        write_secret(folder / "munge.key", os.urandom(64).hex())
        self.hosts = [Host(folder, name) for name in NAMES]
        self.login, self.mgmt, *self.nodes = self.hosts
        for node in self.nodes:
            node.flags = list(flags)

    def wire(self):
        """The login node has the switch, with a port named after each other host."""
        self.login.shell("ip link add eth0 type bridge; ip link set eth0 address 02:00:00:00:00:01")
        for host in self.hosts[1:]:
            self.login.shell(f"ip link add {host.name} master eth0 up type veth "
                             f"peer name eth0 netns {host.holder.pid}")
        for host in self.hosts:
            host.shell(f"ip address add {ADDRESSES[host.name]}/24 dev eth0; "
                       "ip link set eth0 up; ip link set lo up")

    def start(self):
        for host in self.hosts:
            host.boot()
        self.wire()
        for host, servers in zip(self.hosts, ["slurmctld -c", "true"] + ["slurmd"] * 3):
            host.serve(servers)

        on_site, on_nodes, on_login = manual_steps()
        self.mgmt.follow(on_site, self.mgmt)
        self.mgmt.start()
        for node in self.nodes:
            node.follow(on_nodes, self.mgmt)
            node.start().start_sender()
        self.login.follow(on_login, self.mgmt)
        wait_for(lambda: self.login.shell("sinfo -ho '%D %t'").stdout == "3 idle\n", 60)

    def stop(self):
        for host in reversed(self.hosts):
            host.shut_down()
