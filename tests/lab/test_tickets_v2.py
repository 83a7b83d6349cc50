"""The cases of tests/system/tickets.py, under Slurm on cgroup v2."""
import base64
import dataclasses
import subprocess
import sys

import pytest

from debian_tree import ROOT
from guest import Guest
from test_node import AS_ALICE, CONFIGURATION

sys.path.append(str(ROOT / "tests/system"))
import tickets  # noqa: E402

pytestmark = pytest.mark.slow
# The guest has only 2 GB, and Slurm would lower a larger limit to that.
CASES = {name: dataclasses.replace(ticket, options=ticket.options.replace("3500", "1500"))
         for name, ticket in (tickets.DEATHS | tickets.SLOW_JOBS | tickets.TIMEOUTS).items()}
# The other nodes' slurmds run on this one, without hooks or cgroups.
SET_UP = r"""
    cd /etc/slurm
    systemctl stop slurmd slurmctld
    rm -r /var/spool/slurmctld/*
    sed -i -e 's/RealMemory=[0-9]*/RealMemory=4000 Gres=gpu:2/' -e 's/ OverSubscribe=.*//' \
        -e 's/^PartitionName=p Nodes=ALL/PartitionName=p Nodes=lab/' slurm.conf
    printf '%s\n' SlurmdParameters=config_overrides '{settings}' >>slurm.conf
    echo '{gres}' >gres.conf
    echo ConstrainSwapSpace=yes >>cgroup.conf
    base64 -d <<<'{sysfs}' | busybox tar -xC /run
    echo 'sysfs = /run/sys' >{configuration}
    systemctl restart coretally slurmctld slurmd
    for node in other1 other2 other3; do
        mkdir /run/$node
        conf=/run/$node/slurm.conf
        grep -Ev '^(Prolog|Epilog|TaskPlugin|ProctrackType|SlurmdLogFile)=' slurm.conf >$conf
        printf '%s\n' ProctrackType=proctrack/linuxproc SlurmdSpoolDir=/run/$node \
            SlurmdPidFile=/run/$node/pid >>$conf
        systemd-run -q -E SLURM_CONF=$conf slurmd -D -N $node
    done
    until [[ $(sinfo -ho %t | sort -u) == idle ]]; do ((SECONDS < 120)); sleep 1; done
    mkdir -m 777 /var/work"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpus")
    tickets.make_idle_gpus(folder / "sys")
    # The links in it are absolute.
    archive = subprocess.check_output(
        ["tar", "-cC", folder, f"--transform=s,^{folder},/run,", "sys"])
    with Guest(cpus=2, files=[ROOT / "tests/support/load.c"]) as guest:
        guest.run(SET_UP.format(
            settings=tickets.cluster_settings("lab"), gres=tickets.gres_settings("lab"),
            sysfs=base64.b64encode(archive).decode(), configuration=CONFIGURATION))
        yield guest


def as_alice(guest, script):
    return guest.run(f"cd /var/work; {AS_ALICE} sh -e <<'END'\n{script}\nEND")


@pytest.mark.parametrize("name", CASES)
def test_a_ticket(node, name):
    """One at a time, since the guest's CPUs take turns in the emulator. Each squeue takes a good
    part of a second from the job there."""
    script = tickets.submission({name: CASES[name]}, "/lab/load", "/lab/loop", poll_s=7)
    as_alice(node, script + "; sleep 1")
    runs = node.get("/v1/jobs")["jobs"]
    for run in tickets.check(name, CASES[name], runs, node.run("scontrol -o show job")):
        as_alice(node, f"sbatch --test-only <<'SCRIPT'\n{tickets.corrected(run)}SCRIPT")
