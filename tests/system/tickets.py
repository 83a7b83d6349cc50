"""Everyday "my job was slow or died" cases, for any real Slurm: test_tickets.py runs them on cgroup
v1, and tests/lab/test_tickets_v2.py on v2.

The cluster needs a node of 2 CPUs, 4,000 MB and 2 GPUs that never work, and a partition `wide` in
which three more nodes follow it. $LOAD is tests/support/load.c, and $BURN computes for so many
milliseconds.
"""
import dataclasses
import re

FEWER_CPUS = r"Ask for \d+ CPU"
THREADS = "OMP_NUM_THREADS"
MORE_TIME = "Ask for more time"
LESS_MEMORY = "smaller job"
NOT_ABOUT_CPUS = f"{FEWER_CPUS}|{THREADS}"
HOG = "$LOAD hold=400"
WORK = "$BURN 1500"


@dataclasses.dataclass
class Ticket:
    script: str
    options: str = ""
    outcome: str = "completed"
    findings: str = ""  # all of them, in order
    lines: str = ""     # its #SBATCH options
    wrong: str = NOT_ABOUT_CPUS  # advice that it must not get


ONE_CPU = "--nodes=1 --ntasks=1 --cpus-per-task=1"

# These hold however busy the machine is.
DEATHS = {
    "out-of-memory": Ticket(HOG, "--mem=100", "out_of_memory", "out-of-memory", "--mem=200M"),
    "out-of-memory-in-a-step": Ticket(f"srun {HOG}; true", "--mem=100", "completed",
                                      "out-of-memory", "--mem=200M"),
}

# These need idle CPUs.
SLOW_JOBS = {
    "serial": Ticket(WORK, "-c2 --mem=200", findings="idle-cpus", lines=f"{ONE_CPU} --mem=200M",
                     wrong="hardly ran"),
    "sleeper": Ticket("sleep 2", "-c2", findings="idle-cpus"),
    "phases": Ticket("$BURN 2000; $BURN 1500 & $BURN 1500; wait", "-c2",
                     findings="serial-phase"),
    "hang": Ticket(f"{WORK}; sleep 2.5", "-c2 --mem=3500", findings="stalled",
                   wrong=f"{NOT_ABOUT_CPUS}|{LESS_MEMORY}"),
    "disk": Ticket("timeout 2 dd if=/dev/zero of=disk bs=4k count=50000 oflag=direct,dsync; "
                   "rm disk", "-c2", findings="io-bound"),
    "nodes": Ticket(WORK, "-pwide -N4 --mem=200", findings="idle-nodes", lines=ONE_CPU),
    "nodes-in-use": Ticket(f"srun -r1 -N3 true; {WORK}", "-pwide -N4"),
    "memory": Ticket("$LOAD hold=20 sleep=1000 & $BURN 1500; wait", "--mem=3500",
                     findings="unused-memory", lines="--mem=100M"),
    "gpus": Ticket("$BURN 3000", "--gres=gpu:2", findings="idle-gpus", lines="--gres=none"),
    "scancel": Ticket(f"{WORK}; scancel $SLURM_JOB_ID; $BURN 99000", outcome="cancelled"),
    "requeue": Ticket(f"{WORK}; scontrol requeuehold $SLURM_JOB_ID; $BURN 99000", "--requeue",
                      "requeued"),
    "array": Ticket(WORK, "--array=3,4"),
}

# Slurm's shortest limit is a minute, and it looks at limits twice a minute.
TIMEOUTS = {
    "time-limit": Ticket("$BURN 200000", "-t1", "timeout", "time-limit",
                         "--time=00:0[234]:00"),
    "hang-until-the-limit": Ticket(f"{WORK}; sleep 200", "-t1", "timeout", "stalled time-limit",
                                   wrong=f"{NOT_ABOUT_CPUS}|{MORE_TIME}"),
}


def cluster_settings(node):
    """More lines for slurm.conf. `node` is the name of the one that the daemon watches."""
    others = [f"NodeName=other{n} NodeHostname=localhost NodeAddr=127.0.0.1 Port={6830 + n} "
              "CPUs=2 CoresPerSocket=2 RealMemory=4000" for n in (1, 2, 3)]
    return "\n".join(["GresTypes=gpu", *others,
                      f"PartitionName=wide Nodes={node},other[1-3]", ""])


def gres_settings(node):
    return "".join(f"NodeName={node} Name=gpu File=/dev/{name}\n" for name in ("zero", "full"))


def make_idle_gpus(sysfs):
    # This needs a build for this machine, which the lab may be collected without.
    from gpu_machine import MI210, Amd
    gpus = Amd(sysfs)
    for bus in 1, 2:
        gpus.add(bus, MI210, power1_average=40_000_000)


def submission(tickets, load, burn, poll_s=1):
    """A script that submits them, and returns once none is left to run. A requeued job is held
    already while its Epilog is still to come."""
    return "\n".join([
        f"export LOAD={load} BURN={burn}",
        *(f"sbatch -Q -J {name} {ticket.options} --wrap '{ticket.script}'"
          for name, ticket in tickets.items()),
        f"while sleep {poll_s}; squeue -ho '%t %r' | grep -qvi '^PD .*held'; do :; done"])


def corrected(run):
    """A script with the run's lines, which Slurm must accept."""
    return "\n".join(["#!/bin/sh", *run["verdict"]["sbatch"], "true", ""])


def check(name, ticket, runs, records):
    """`runs` are the daemon's, and `records` is the output of `scontrol -o show job`."""
    slurms = [record for record in (dict(re.findall(r"(\S+?)=(\S*)", line))
                                    for line in records.splitlines())
              if record.get("JobName") == name]
    by_id = {run["id"]: run for run in runs if run["name"] == name}
    assert slurms and sorted(by_id) == sorted(record["JobId"] for record in slurms), [
        (run["id"], run["name"]) for run in runs]
    for record in slurms:
        run = by_id[record["JobId"]]
        said = "requeued" if record["Restarts"] != "0" else record["JobState"].lower()
        assert run["outcome"] == said == ticket.outcome, (said, run)
        assert (run["partition"], run["array_job_id"], str(run["array_task_id"])) == (
            record["Partition"], record.get("ArrayJobId"), record.get("ArrayTaskId", "None")), run
        megabytes = int(re.search(r"mem=(\d+)M", record["TRES"])[1])
        assert run["memory_limit_bytes"] * run["nodes"] == megabytes << 20, (record, run)
        assert run["time_limit_s"] in (None, 60 if "-t1" in ticket.options else None)

        # These are true, but come from the machine's other work and from earlier cases.
        excused = ["noisy-neighbour", "migrating-threads", "slower-than-usual"]
        # Where the machine is busy, srun may wait seconds for Slurm's daemons.
        excused += ["stalled"] if name in DEATHS else []
        found = [each for each in run["findings"] if each["code"] not in excused]
        options = " ".join(line.removeprefix("#SBATCH ") for line in run["verdict"]["sbatch"])
        assert " ".join(each["code"] for each in found) == ticket.findings, run
        assert re.fullmatch(ticket.lines, options), run
        advice = " ".join(each["advice"] for each in found)
        assert not re.search(ticket.wrong, advice), advice
    return list(by_id.values())
