"""The cases of tickets.py, and healthy runs of real programs, under Slurm on cgroup v1."""
import contextlib
import shutil

import pytest

import tickets
from harness import ROOT, needs_root, scratch_folder, wait_for
from machine import LOAD, need_exact
from slurm_cluster import Cluster, hpcc_input, own_cgroups, write_script

pytestmark = needs_root


class TicketCluster(Cluster):
    def __init__(self, folder):
        tickets.make_idle_gpus(folder / "sys")
        super().__init__(folder, "--sysfs", folder / "sys", node="Gres=gpu:2", memory=True)
        (self.cpu, parent), = own_cgroups({"cpu"}).items()
        self.cgroups[self.cpu] = parent / folder.name
        self.env["PATH"] += f":{folder}/bin"
        self.configuration += tickets.cluster_settings("node")

    def configure(self):
        super().configure()
        (self.folder / "gres.conf").write_text(tickets.gres_settings("node"))
        hook = self.folder / "bin/coretally-hook"
        write_script(hook, f'[ "$SLURMD_NODENAME" = node ] || exit\n{hook.read_text()}')
        shutil.copy(LOAD, self.folder / "bin")
        write_script(self.folder / "bin/burn", 'exec load "spin=$1"')

    @contextlib.contextmanager
    def ahead_of_others(self):
        """Other work on this machine would change what the jobs show. The daemon comes along, or
        jobs that fill both CPUs would come and go before it got one."""
        cgroup = self.cgroups[self.cpu]
        (cgroup / "cgroup.procs").write_text(str(self.daemon.process.pid))
        (cgroup / "cpu.shares").write_text("262144")
        try:
            yield
        finally:
            (cgroup / "cpu.shares").write_text("1024")
            (cgroup.parent / "cgroup.procs").write_text(str(self.daemon.process.pid))

    def answers(self, cases):
        """Runs the cases, and gives the daemon's runs and Slurm's records."""
        need_exact(self.daemon)
        self.run("sh", "-ec", tickets.submission(cases, "load", "burn"))
        wait_for(lambda: not self.daemon.get("/v1/jobs?state=running")["jobs"])
        return self.daemon.get("/v1/jobs")["jobs"], self.run("scontrol", "-o", "show", "job")

    def check(self, name, cases, answers):
        for run in tickets.check(name, cases[name], *answers):
            (self.folder / "work/again").write_text(tickets.corrected(run))
            self.run("sbatch", "--test-only", "again")


@pytest.fixture(scope="module")
def slurm():
    # /tmp may be in memory, and one case needs a disk.
    with scratch_folder("/var/tmp") as folder, TicketCluster(folder) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def slow_jobs(slurm):
    with slurm.ahead_of_others():
        return slurm.answers(tickets.SLOW_JOBS)


def test_jobs_that_run_out_of_memory(slurm):
    answers = slurm.answers(tickets.DEATHS)
    for name in tickets.DEATHS:
        slurm.check(name, tickets.DEATHS, answers)


@pytest.mark.quiet
@pytest.mark.parametrize("name", tickets.SLOW_JOBS)
def test_a_slow_job(slurm, slow_jobs, name):
    slurm.check(name, tickets.SLOW_JOBS, slow_jobs)


@pytest.mark.slow
def test_jobs_that_run_out_of_time(slurm):
    answers = slurm.answers(tickets.TIMEOUTS)
    for name in tickets.TIMEOUTS:
        slurm.check(name, tickets.TIMEOUTS, answers)


NUMPY = "import numpy as n; a = n.random.rand(900, 900); [n.linalg.svd(a) for _ in range(4)]"
HEALTHY = {
    "lmp": ("sed \"s/^run.*/run 9000/\" /usr/share/lammps/examples/melt/in.melt >in; "
            "srun --mpi=pmix lmp -in in", "-n2"),
    "hpcc": ("mpirun hpcc", "-n2"),
    "cc1": ("ls lib/runs/*.c lib/analysis/*.c lib/accounting/*.c lib/text/*.c lib/util/*.c | "
            "xargs -P2 -n1 gcc -O2 -D_GNU_SOURCE -I. -c", "-c2"),
    "gzip": ("seq 12000000 >numbers; gzip -9 numbers", ""),
    "svd.py": ("/usr/bin/python3 svd.py", ""),
}


@pytest.mark.slow
@pytest.mark.parametrize("app", HEALTHY)
def test_a_healthy_program_gets_no_finding(slurm, app):
    work = slurm.folder / "work"
    shutil.copytree(ROOT / "lib", work / "lib", dirs_exist_ok=True)
    (work / "svd.py").write_text(NUMPY)
    (work / "hpccinf.txt").write_text(hpcc_input(3000))
    script, options = HEALTHY[app]
    with slurm.ahead_of_others():
        runs, _ = slurm.answers({app: tickets.Ticket(script, f"--mem=800 {options}")})
    run, = [run for run in runs if run["name"] == app]
    print(slurm.daemon.client("job", run["id"]).stdout)
    assert run["outcome"] == "completed" and run["runtime_s"] > 2
    assert (run["findings"], run["verdict"]["sbatch"]) == ([], [])
