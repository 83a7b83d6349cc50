"""Random mixes of real jobs. Each run is compared with cpu.stat, wait4, the memory that was planted
and the test's own clock.

A mix has three phases, and in most the daemon is stopped or killed for the second. Each job lives
through some of the phases, and the jobs of a phase work side by side."""
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from pytest import approx

from harness import CLIENT, HOOK, needs_root, wait_for
from machine import CAN_RUN_BPF, LOAD, cpu_stat_s, need_exact

pytestmark = needs_root
MIB = 2**20
USERS = [0, 4001, 4002]
OUTAGE = 1
HAS_V1_MEMORY = Path("/sys/fs/cgroup/memory/memory.usage_in_bytes").exists()
# What a job has beside its planted memory: its programs' data, and a sanitized `coretally run`.
SLACK_MIB = 6
CLIENT_MIB = 64


def seeds():
    """CORETALLY_SEEDS is how many to play, or FIRST-LAST."""
    first, _, last = os.environ.get("CORETALLY_SEEDS", "4").rpartition("-")
    return range(int(first or 1), int(last) + 1)


@pytest.fixture(scope="module")
def programs():
    """Copies that every user may run, wherever the build is."""
    with tempfile.TemporaryDirectory(prefix="ct-") as folder:
        os.chmod(folder, 0o755)
        yield [shutil.copy(program, folder) for program in (CLIENT, LOAD)]


class Work:
    """What one task does in one phase: `steps` for the load program, and their known peak."""

    def __init__(self, rng):
        mib, self.processes = rng.randint(1, 30), rng.choice([1, 1, 2, 3, 5])
        spin, team = f"spin={rng.randint(5, 60) // self.processes}", f"team={self.processes}"
        kind = rng.choice(["hold", "thp", "posix", "sysv", "separate"])
        if kind == "separate":
            self.peak_mib = mib // 2 * self.processes
            self.steps = [team, *[f"hold={mib // 2}"] * (mib > 1), spin, "meet", "part", "free"]
        else:
            self.peak_mib = mib
            self.steps = [f"{kind}={mib}", team, "read", spin, "part", "free"]
        if rng.random() < 0.2:
            self.steps.append(f"forks={rng.randint(1, 30)}")


class Task:
    """One process that the test starts, and what wait4 says of it."""

    def __init__(self, rng, phases, step, ending):
        self.work = {phase: Work(rng) for phase in phases if rng.random() < 0.8}
        self.step = step
        self.steps = []
        for phase in phases:
            self.steps += self.work[phase].steps if phase in self.work else []
            self.steps += ["usage", ending if phase == phases[-1] else "wait"]
        self.process = self.exit_code = self.own_s = self.waited_s = self.step_s = None

    def start(self, command, env):
        self.process = subprocess.Popen([*command, *self.steps], stdin=subprocess.PIPE, env=env,
                                        stdout=subprocess.PIPE, bufsize=0, cwd="/")

    def finish_phase(self, is_last):
        self.own_s = float(self.process.stdout.readline())
        if not is_last:
            assert self.process.stdout.readline() == b"waiting\n"
            return
        _, status, usage = os.wait4(self.process.pid, 0)
        self.process.returncode = code = os.waitstatus_to_exitcode(status)
        self.exit_code = code if code >= 0 else 128 - code
        self.waited_s = usage.ru_utime + usage.ru_stime


class Job:
    """Its `kind` is how the daemon learns of it: by finding a scheduler's cgroup, from a hook that
    names a cgroup, or from `coretally run`. Its first task may run inside further runs."""

    def __init__(self, rng, number, has_outage):
        self.id, self.uid = str(number), rng.choice(USERS)
        self.kind = rng.choice(["found", "found", "named", "run", "run"])
        self.hooks = self.kind == "named" or self.kind == "found" and rng.random() < 0.5
        self.epilog_first = self.kind == "named" or rng.random() < 0.5
        self.inner_ids = [f"{number}-inner{depth}" for depth in range(rng.choice([0, 0, 0, 1, 2]))]
        # `coretally run` needs the daemon at both ends, and a cgroup needs it at some time.
        spans = [(0, 0), (0, 2), (0, 2), (2, 2)]
        if not has_outage or not (self.inner_ids or self.kind == "run"):
            spans += [(0, 1)] + [(1, 2)] * (self.kind == "found")
        first, last = rng.choice(spans)
        self.phases = range(first, last + 1)
        ending = rng.choice(["exit=0"] * 4 + [f"exit={rng.randint(1, 120)}"] * 2 + [
            f"signal={signal.SIGSEGV:d}", f"signal={signal.SIGABRT:d}"])
        steps = [None]
        if self.kind == "found" and rng.random() < 0.5:
            steps = [str(step) for step in range(rng.randint(1, 3))]
        self.tasks = [Task(rng, self.phases, step, "exit=0" if index else ending)
                      for index, step in enumerate(steps)]
        self.places = []  # (tree, name), with cgroup v2 first
        self.cgroup_s = self.before_start = self.after_start = None
        self.before_end = self.after_end = None

    @property
    def ids(self):
        return [self.id, *self.inner_ids]

    def __repr__(self):
        return (f"{self.kind} job {self.id} of uid {self.uid}, hooks {self.hooks}, "
                f"phases {list(self.phases)}, inner runs {self.inner_ids}: "
                + "; ".join(f"step {task.step}: {' '.join(task.steps)}" for task in self.tasks))


class Mix:
    def __init__(self, seed, start_daemon, cgroups, programs):
        rng = random.Random(seed)
        self.bpf = rng.random() < 0.8 and CAN_RUN_BPF
        self.outage = rng.choice([None, "stop", "kill"])
        self.jobs = [Job(rng, 100 + index, self.outage) for index in range(rng.randint(2, 6))]
        self.client, self.load = programs
        # A job that is found in v1's memory hierarchy is in v2 as well, for its cpu.stat.
        self.hierarchy = "memory" if rng.random() < 0.4 and HAS_V1_MEMORY else "v2"
        tree, self.unwatched = cgroups(self.hierarchy), cgroups()
        self.trees = [tree] if self.hierarchy == "v2" else [self.unwatched, tree]
        tree.make("slurm")
        self.daemon = start_daemon("--interval", rng.choice(["50ms", "200ms", "1s"]),
                                   "--attribution", "exact" if self.bpf else "cpus",
                                   "--cgroup-root", tree.root)
        if self.bpf:
            need_exact(self.daemon)
        self.env = {**os.environ, "CORETALLY_SOCKET": str(self.daemon.socket)}
        self.down, self.down_s = False, 0

    def hook(self, job, kind, **fields):
        if not self.down:
            self.daemon.call("POST", f"/v1/jobs/{job.id}/{kind}", fields)
            return
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in fields.items()]
        subprocess.run([HOOK, kind, "--id", job.id, *flags], env=self.env, check=True,
                       stderr=subprocess.DEVNULL)

    def start(self, job):
        job.before_start = time.monotonic()
        if job.kind == "named":
            job.places = [(self.unwatched, job.id)]
            self.hook(job, "start", uid=job.uid, cgroup=str(self.unwatched.make(job.id)))
        elif job.kind == "found":
            job.places = [(tree, f"slurm/uid_{job.uid}/job_{job.id}") for tree in self.trees]
            if job.hooks:
                self.hook(job, "start", uid=job.uid)
        runs = job.ids if job.kind == "run" else job.inner_ids
        # /proc has no trace of a task that came and went between two samples, so beside others that
        # live on it would leave no gap. Such tasks wait until they have been seen.
        pause = ["wait"] * (self.lacks_cpu_stat(job) and len(job.tasks) > 1 and not self.down)
        for task in job.tasks:
            step = f"/step_{task.step}" if task.step else ""
            command = [self.load, *(f"join={tree.make(name + step)}" for tree, name in job.places),
                       f"uid={job.uid}"]
            programs = [word for run in runs if task is job.tasks[0]
                        for word in (self.client, "run", "--id", run, "-o", "/dev/null", "--")]
            first, *rest = [*programs, self.load]
            task.start([*command, *pause, f"exec={first}", *rest], self.env)
        if pause:
            assert all(task.process.stdout.readline() == b"waiting\n" for task in job.tasks)
            wait_for(lambda: self.daemon.job(job.id), 60)
            self.daemon.wait_ticks()
            for task in job.tasks:
                task.process.stdin.write(b"x")

    def end(self, job):
        job.before_end = time.monotonic()
        if job.places:
            tree, name = job.places[0]
            job.cgroup_s = cpu_stat_s(tree.root / name)
            for task in job.tasks:
                task.step_s = task.step and cpu_stat_s(tree.root / name / f"step_{task.step}")
        if job.hooks and job.epilog_first:
            self.hook(job, "end", exit_code=job.tasks[0].exit_code)
        for tree, name in job.places:
            tree.remove(name)
        if job.hooks and not job.epilog_first:
            self.hook(job, "end", exit_code=job.tasks[0].exit_code)

    def is_lost(self, job):
        return bool(self.outage) and job.phases[-1] == OUTAGE and not job.hooks

    def lacks_cpu_stat(self, job):
        """Whether the daemon has only the job's processes to read its CPU time from."""
        return not self.bpf and job.kind == "found" and self.hierarchy == "memory"

    def await_stored(self, job, state):
        def is_stored(run):
            return run and run["state"] == state and self.daemon.has_stored(run)

        for each in job.ids:
            wait_for(lambda: is_stored(self.daemon.job(each)), 60)
        return time.monotonic()

    def play_phase(self, phase):
        present = [job for job in self.jobs if phase in job.phases]
        for job in present:
            if phase == job.phases[0]:
                self.start(job)
            else:
                for task in job.tasks:
                    task.process.stdin.write(b"x")
        for job in present:
            is_last = phase == job.phases[-1]
            for task in job.tasks:
                task.finish_phase(is_last)
            if not self.down and not job.after_start and (job.places or not is_last):
                wait_for(lambda: self.daemon.job(job.id), 60)
                job.after_start = time.monotonic()
            if is_last:
                self.end(job)
        for job in present if not self.down else []:
            if phase == job.phases[-1]:
                job.after_end = self.await_stored(job, "finished")
            else:
                self.await_stored(job, "running")

    def play(self):
        self.play_phase(0)
        if self.outage:
            getattr(self.daemon, self.outage)()
        self.down, since = bool(self.outage), time.monotonic()
        self.play_phase(OUTAGE)
        if self.outage:
            self.down, self.down_s = False, time.monotonic() - since
            self.daemon.start()
            for job in self.jobs:
                if job.phases[-1] == OUTAGE:
                    state = "lost" if self.is_lost(job) else "finished"
                    job.after_end = self.await_stored(job, state)
                elif OUTAGE in job.phases:
                    self.await_stored(job, "running")
        self.play_phase(2)

    def clean_up(self):
        for task in (task for job in self.jobs for task in job.tasks if task.process):
            task.process.stdin.close()
            task.process.wait(120)
            task.process.stdout.close()

    def watched(self, job):
        """The phases of the job whose work must be in its run. A killed daemon may lose what it
        has not yet stored."""
        if not self.outage or OUTAGE not in job.phases:
            return set(job.phases)
        return set(job.phases) - ({OUTAGE} if self.outage == "stop" else {0, OUTAGE})


def check_time(mix, job, run, outermost):
    assert run["measured_s"] <= run["runtime_s"] + 1e-3
    assert run["runtime_s"] <= job.after_end - job.before_start + 0.02
    if mix.is_lost(job):
        return
    if outermost and job.places and job.after_start:
        assert run["runtime_s"] >= job.before_end - job.after_start - 0.02
    if mix.outage and len(job.phases) == 3:
        assert run["measured_s"] <= run["runtime_s"] - mix.down_s + 0.02
    elif mix.bpf and mix.watched(job) == set(job.phases):
        assert run["measured_s"] == approx(run["runtime_s"], abs=0.02)


def check_cpu(mix, job, run, outermost):
    if outermost and job.places:
        least_s = most_s = job.cgroup_s
    else:
        # `coretally run` itself works before its run starts and after it ends.
        least_s, most_s = job.tasks[0].own_s, job.tasks[0].waited_s
    if outermost and mix.lacks_cpu_stat(job) and run["cpu_s"]:
        assert "brief ones that it did not wait for" in run["limits"]
    # Without BPF, the time of a process's ended children is known in steps of 10 ms.
    error_s = 0.01 * most_s + (0.005 if mix.bpf else 0.05)
    cpu_s = run["cpu_s"] or 0
    assert cpu_s <= most_s + error_s
    if mix.is_lost(job) or cpu_s >= least_s - error_s:
        return
    # A short total needs an outage or a lack of BPF as its cause, and a gap to hold the rest.
    watched = mix.watched(job)
    assert not mix.bpf or watched != set(job.phases)
    gap_s = run["runtime_s"] - run["measured_s"]
    assert least_s - cpu_s <= gap_s * os.cpu_count() + error_s
    assert run["cpu_s"] is None or run["covered"]["cpu_s"] < 1
    if mix.bpf and mix.outage == "stop" and job.phases[0] != OUTAGE:
        assert any(OUTAGE in task.work for task in job.tasks)


def check_steps(mix, job, run):
    steps = {step["name"]: step for step in run["steps"]}
    planted = {task.step: task.step_s for task in job.tasks if task.step}
    assert steps.keys() <= planted.keys()
    if mix.bpf and mix.watched(job) == set(job.phases):
        assert {name: step["cpu_s"] for name, step in steps.items()} == approx(
            planted, rel=0.01, abs=0.005)


def check_size(mix, job, run, tasks, clients):
    def most(name, phases):
        return [max([getattr(task.work[phase], name) for phase in task.work.keys() & phases],
                    default=0) for task in tasks]

    # The tasks' peaks may or may not have come at one time.
    peak_mib = (run["peak_memory_bytes"] or 0) / MIB
    assert peak_mib <= sum(most("peak_mib", job.phases)) + SLACK_MIB + CLIENT_MIB * clients
    if peak_mib < max(most("peak_mib", mix.watched(job))) - SLACK_MIB:
        assert not mix.bpf
        assert (not peak_mib or "peak memory is a lower bound" in run["reason"]
                or mix.watched(job) != set(job.phases))
    if run["processes"]:
        assert run["processes"] <= sum(max(count, 1) for count in most("processes", job.phases)) + (
            clients + 1)


def check_outcome(mix, job, run, outermost):
    code = job.tasks[0].exit_code
    assert run["state"] == ("lost" if mix.is_lost(job) else "finished")
    told = job.hooks or job.kind == "run" or not outermost
    expected = (code, "failed" if code else "completed")
    if mix.is_lost(job) or not (told or mix.bpf):
        expected = (None, None)
    assert (run["exit_code"], run["outcome"]) == expected


def check_users(mix):
    owners = {each: job.uid for job in mix.jobs for each in job.ids}
    for uid in USERS:
        seen = [(run["id"], run["uid"]) for run in mix.daemon.get("/v1/jobs", uid=uid)["jobs"]]
        assert sorted(seen) == sorted(pair for pair in owners.items() if uid in (0, pair[1]))
        for each, owner in owners.items():
            status = mix.daemon.request("GET", f"/v1/jobs/{each}", uid=uid).status
            assert status == (200 if uid in (0, owner) else 404)


@pytest.mark.parametrize("seed", seeds())
def test_a_random_mix_agrees_with_the_kernel(cgroups, start_daemon, programs, seed):
    mix = Mix(seed, start_daemon, cgroups, programs)
    # pytest shows what is printed with a failure.
    print(f"BPF {mix.bpf}, outage {mix.outage}, hierarchy {mix.hierarchy}", *mix.jobs, sep="\n")
    try:
        mix.play()
    finally:
        mix.clean_up()
    check_users(mix)
    for job in mix.jobs:
        for depth, run in enumerate(map(mix.daemon.job, job.ids)):
            print([run[name] for name in ("id", "within", "runtime_s", "measured_s", "cpu_s",
                                          "reason")])
            outermost = depth == 0
            assert run["within"] is None if outermost else run["within"] in job.ids[:depth]
            check_outcome(mix, job, run, outermost)
            check_time(mix, job, run, outermost)
            check_cpu(mix, job, run, outermost)
            check_size(mix, job, run, job.tasks if outermost else job.tasks[:1],
                       len(job.inner_ids) - depth)
            if outermost:
                check_steps(mix, job, run)
