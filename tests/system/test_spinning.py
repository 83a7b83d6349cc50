"""Real MPI and OpenMP programs that wait, judged by their own accounts."""
import os
import re
import shutil
import subprocess

import pytest

from harness import ROOT, needs_root

pytestmark = [pytest.mark.slow, pytest.mark.quiet, needs_root,
              pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")]

OPEN_MPI = ["mpirun.openmpi", "--allow-run-as-root", "--use-hwthread-cpus", "--bind-to", "hwthread",
            "-n", 2]
LAUNCHERS = {"openmpi": OPEN_MPI,
             "openmpi-yielding": [*OPEN_MPI, "--mca", "mpi_yield_when_idle", 1],
             "openmpi-tcp": [*OPEN_MPI, "--mca", "pml", "ob1", "--mca", "btl", "tcp,self", "--mca",
                             "btl_tcp_if_include", "lo"],
             "mpich": ["mpirun.mpich", "-bind-to", "hwthread", "-n", 2]}
RUNTIMES = [*LAUNCHERS, "openmp"]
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
run {steps}
"""


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def measure(daemon, *command, **options):
    """Gives what it printed, its findings about waiting, and its shares by category."""
    done = daemon.client("run", "--id", 1, "--", *command, **options)
    findings = {each["code"]: each for each in daemon.job("1")["findings"]
                if each["code"] in WAITING}
    print(done.stderr, daemon.client("profile", 1).stdout)
    return done.stdout, findings, daemon.get("/v1/jobs/1/profile")["categories"]


def waits(daemon, folder, runtime, mode):
    compiler = ["gcc", "-fopenmp"] if runtime == "openmp" else ["mpicc." + runtime.split("-")[0]]
    need(compiler[0])
    subprocess.run([*compiler, "-O1", ROOT / "tests/system/programs/waits.c", "-o",
                    folder / "waits"], check=True)
    env = {"OMP_NUM_THREADS": "2", "OMP_PROC_BIND": "true", "OMP_WAIT_POLICY": "active"}
    return measure(daemon, *LAUNCHERS.get(runtime, []), folder / "waits", mode, env=env,
                   check=mode != "deadlock")


def check_share(sampled, own, within=0.05):
    print(f"sampled {sampled:.3f}, by itself {own:.3f}")
    assert sampled == pytest.approx(own, abs=within)


def own_share(printed):
    waited, used = zip(*(map(float, line.split()) for line in printed.splitlines()))
    return sum(waited) / sum(used)


def lammps(daemon, folder, end):
    need("lmp", "mpirun.openmpi")
    (folder / "in.lj").write_text(LAMMPS_INPUT.format(end=end, steps=24000 // end))
    printed, findings, shares = measure(daemon, *LAUNCHERS["openmpi"], "lmp", "-log", "none", "-in",
                                        folder / "in.lj", env={"OMP_NUM_THREADS": "1"})
    own = float(re.search(r"(?m)^Comm .*\| *([\d.]+)$", printed)[1]) / 100
    assert daemon.sql("SELECT length(data) FROM run_attachments WHERE part = 'profile'")[0][0] < 1e4
    return findings, shares["mpi"], own


def test_lammps_with_its_atoms_on_one_rank(daemon, folder):
    findings, sampled, own = lammps(daemon, folder, 16)
    assert findings["mpi-wait"]["evidence"]["awaited_ranks"] == "0"
    assert daemon.job("1")["imbalance"] == pytest.approx(2, abs=0.25)
    check_share(sampled, own)


def test_balanced_lammps(daemon, folder):
    findings, sampled, own = lammps(daemon, folder, 40)
    assert not findings
    check_share(sampled, own)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_uneven_work(daemon, folder, runtime):
    printed, findings, shares = waits(daemon, folder, runtime, "uneven")
    # Over TCP, the barrier also sends, reads and runs an event library, and those are not `mpi`.
    check_share(shares["threading" if runtime == "openmp" else "mpi"], own_share(printed),
                0.12 if runtime == "openmpi-tcp" else 0.05)
    if runtime == "openmp":
        assert findings.keys() - {"imbalance"} == {"thread-wait"}
    else:
        assert findings["mpi-wait"]["evidence"]["awaited_ranks"] == "0"
    assert daemon.job("1")["imbalance"] == pytest.approx(2 / 1.1, abs=0.2)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_balanced_work(daemon, folder, runtime):
    assert not waits(daemon, folder, runtime, "even")[1]


@pytest.mark.parametrize("runtime", LAUNCHERS)
def test_a_deadlock(daemon, folder, runtime):
    findings = waits(daemon, folder, runtime, "deadlock")[1]
    assert findings.keys() == {"stalled"}
    assert findings["stalled"]["evidence"]["mpi_stall_s"] == pytest.approx(3, abs=0.5)
