"""Real MPI and OpenMP programs that wait, judged by their own accounts."""
import os
import re
import shutil
import subprocess

import pytest

from harness import ROOT, needs_root

pytestmark = [pytest.mark.slow, pytest.mark.quiet, needs_root,
              pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")]

LAUNCHERS = {"openmpi": ["mpirun.openmpi", "--allow-run-as-root", "--use-hwthread-cpus",
                         "--bind-to", "hwthread", "-n", 2],
             "mpich": ["mpirun.mpich", "-bind-to", "hwthread", "-n", 2]}
WAITING = {"mpi-wait", "thread-wait", "imbalance", "stalled"}

# The box is cut in two along x. Walls keep the atoms in the part that they were made in.
LAMMPS_INPUT = """
units lj
boundary f p p
processors 2 1 1
lattice fcc 0.84
region box block -1 41 0 10 0 10
create_box 1 box
region filled block 0 {end} INF INF INF INF
create_atoms 1 region filled
mass 1 1
velocity all create 1.2 4711
pair_style lj/cut 2.5
pair_coeff * * 1 1
neigh_modify every 20 delay 0 check no
fix move all nve
fix walls all wall/reflect xlo -0.5 xhi {end}.5
run 600
"""


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def build(folder, *compiler):
    need(compiler[0])
    subprocess.run([*compiler, "-O1", ROOT / "tests/system/programs/waits.c", "-o",
                    folder / "waits"], check=True)
    return folder / "waits"


def measure(daemon, job, *command, **options):
    """Gives what it printed, its findings about waiting, and its shares by category."""
    done = daemon.client("run", "--id", job, "--", *command, **options)
    findings = {each["code"]: each for each in daemon.job(job)["findings"]
                if each["code"] in WAITING}
    print(done.stderr, daemon.client("profile", job).stdout)
    return done.stdout, findings, daemon.get(f"/v1/jobs/{job}/profile")["categories"]


def own_share(printed):
    waited, used = zip(*(map(float, line.split()) for line in printed.splitlines()))
    return sum(waited) / sum(used)


@pytest.mark.parametrize("end", [16, 40], ids=["uneven", "even"])
def test_lammps(daemon, folder, end):
    need("lmp", "mpirun.openmpi")
    (folder / "in.lj").write_text(LAMMPS_INPUT.format(end=end))
    printed, findings, shares = measure(daemon, "1", *LAUNCHERS["openmpi"], "lmp", "-log", "none",
                                        "-in", folder / "in.lj", env={"OMP_NUM_THREADS": "1"})
    own = float(re.search(r"(?m)^Comm .*\| *([\d.]+)$", printed)[1]) / 100
    print(f"MPI {shares['mpi']:.3f}, by LAMMPS {own:.3f}")
    assert shares["mpi"] == pytest.approx(own, abs=0.05)
    assert findings.keys() == ({"mpi-wait", "imbalance"} if end == 16 else set())
    assert end == 40 or findings["mpi-wait"]["evidence"]["awaited_ranks"] == "0"
    assert daemon.sql("SELECT length(data) FROM run_attachments WHERE part = 'profile'")[0][0] < 1e4


@pytest.mark.parametrize("library", LAUNCHERS)
def test_ranks(daemon, folder, library):
    command = *LAUNCHERS[library], build(folder, f"mpicc.{library}")
    printed, findings, shares = measure(daemon, "uneven", *command, "uneven")
    print(f"MPI {shares['mpi']:.3f}, by itself {own_share(printed):.3f}")
    assert shares["mpi"] == pytest.approx(own_share(printed), abs=0.05)
    assert findings.keys() == {"mpi-wait", "imbalance"}
    assert findings["mpi-wait"]["evidence"]["awaited_ranks"] == "0"
    assert not measure(daemon, "even", *command, "even")[1]

    findings = measure(daemon, "deadlock", *command, "deadlock", check=False)[1]
    assert findings.keys() == {"stalled"}
    assert findings["stalled"]["evidence"]["mpi_stall_s"] == pytest.approx(3, abs=0.5)


def test_threads(daemon, folder):
    program = build(folder, "gcc", "-fopenmp")
    env = {"OMP_NUM_THREADS": "2", "OMP_PROC_BIND": "true", "OMP_WAIT_POLICY": "active"}
    printed, findings, shares = measure(daemon, "uneven", program, "uneven", env=env)
    print(f"threading {shares['threading']:.3f}, by itself {own_share(printed):.3f}")
    assert shares["threading"] == pytest.approx(own_share(printed), abs=0.05)
    assert findings.keys() == {"thread-wait", "imbalance"}
    assert daemon.job("uneven")["imbalance"] == pytest.approx(2 / 1.1, abs=0.1)
    assert not measure(daemon, "even", program, "even", env=env)[1]
