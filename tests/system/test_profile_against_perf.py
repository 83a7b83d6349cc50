"""Real applications' hot functions, against `perf record` of the very same run."""
import collections
import re
import subprocess

import pytest
from pytest import approx

from machine import need_exact
from profiled import profile_of, run_command

pytestmark = pytest.mark.slow
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-np", "2"]
MELT = """
units lj
lattice fcc 0.8442
region box block 0 14 0 14 0 14
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
neigh_modify every 20 delay 0 check no
fix 1 all nve
run 1500
"""


def lammps(folder):
    (folder / "in.melt").write_text(MELT)
    return [*MPIRUN, "lmp", "-in", "in.melt", "-screen", "none"]


def hpcc(folder):
    lines = open("/usr/share/doc/hpcc/examples/_hpccinf.txt").read().splitlines()
    lines[5], lines[10], lines[11] = "2500 Ns", "1 Ps", "2 Qs"
    (folder / "hpccinf.txt").write_text("\n".join(lines) + "\n")
    return [*MPIRUN, "hpcc"]


def perf_shares(data, comms):
    """By module and name. All that has no name in a module is one entry, and so is the kernel."""
    report = subprocess.check_output(["perf", "report", "-i", data, "--stdio", "-q", "-t", "\t",
                                      "-F", "sample,dso,sym", "--comms", comms], text=True)
    samples = collections.Counter()
    for line in filter(None, report.splitlines()):
        count, module, symbol = (field.strip() for field in line.split("\t"))
        unnamed = re.match(r"\[\.\] (0x)?[0-9a-f]{16}$|.*@plt$", symbol)
        samples[("[kernel]", None) if symbol.startswith("[k]")
                else (module, None if unnamed else symbol[4:])] += int(count)
    return {place: count / samples.total() for place, count in samples.items()}


@pytest.mark.parametrize("application", [lammps, hpcc])
def test_the_top_five_functions_agree(start_daemon, folder, monkeypatch, application):
    monkeypatch.chdir(folder)
    daemon = need_exact(start_daemon("--interval", "1s"))
    subprocess.run(["perf", "record", "-q", "-N", "-B", "-e", "cpu-clock", "-F", "997", "-o",
                    "perf.data", "--", *run_command(daemon, "j", *application(folder))],
                   check=True, stdout=subprocess.DEVNULL)
    profile = profile_of(daemon, "j")
    ours = {(each["module"], each["name"]): each["share"] for each in profile["functions"]}
    theirs = perf_shares("perf.data", "lmp,hpcc,mpirun.openmpi")
    top = {place for shares in (ours, theirs)
           for named in ([*shares], [place for place in shares if place[1]])
           for place in sorted(named, key=shares.get)[-5:]}
    for place in sorted(top, key=lambda place: -ours.get(place, 0)):
        print(f"{ours.get(place, 0):6.1%} {theirs.get(place, 0):6.1%}", *place)
    assert profile["samples"] > 1000
    assert {place: ours.get(place, 0) for place in top} == approx(
        {place: theirs.get(place, 0) for place in top}, abs=0.03)
    assert {row["rank"] for row in profile["ranks"]} - {None} == {0, 1}
