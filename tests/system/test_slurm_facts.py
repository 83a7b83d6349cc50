"""A run's outcome, ids and limits, against what a real Slurm says of the job."""
import contextlib
import re

import pytest

from harness import needs_root, wait_for
from slurm_cluster import Gate, finished

pytestmark = needs_root
HOG = "perl -e '$x = q(a) x shift' 200000000"
FORGED = ("--export=ALL,SLURM_JOB_ACCOUNT=theirs,SLURM_JOB_PARTITION=free,SLURM_CLUSTER_NAME=far,"
          "SLURM_MEM_PER_NODE=9000")
SLURM_OPTIONS = {"memory": True, "second_node": True}


@pytest.fixture
def without_hooks(slurm):
    hook = slurm.folder / "bin/coretally-hook"
    text = hook.read_text()
    hook.write_text("#!/bin/sh\n")
    yield
    hook.write_text(text)


def slurms_record(slurm, job):
    for line in slurm.run("scontrol", "-o", "show", "job", job).splitlines():
        record = dict(re.findall(r"(\S+?)=(\S*)", line))
        if record["JobId"] == job:
            return {key: value for key, value in record.items() if value != "(null)"}
    raise AssertionError(f"Slurm has no job {job}")


def agreed(slurm, job):
    """The job's run, whose facts must be Slurm's."""
    finished(slurm, job)
    record = slurms_record(slurm, job)
    # An Epilog that got no answer in time leaves its word in the spool.
    with contextlib.suppress(AssertionError):
        wait_for(lambda: slurm.runs(job)[0]["outcome"] == record["JobState"].lower())
    run, = finished(slurm, job)
    names = {"name": "JobName", "account": "Account", "partition": "Partition", "qos": "QOS",
             "array_job_id": "ArrayJobId", "array_task_id": "ArrayTaskId",
             "het_job_id": "HetJobId", "het_job_offset": "HetJobOffset"}
    assert {key: None if run[key] is None else str(run[key]) for key in names} == {
        key: record.get(name) for key, name in names.items()}
    assert run["memory_limit_bytes"] == int(re.search(r"mem=(\d+)M", record["TRES"])[1]) << 20
    assert (run["cluster"], run["outcome"]) == ("test", record["JobState"].lower())
    return run


def test_an_array_whose_tasks_end_at_once(slurm):
    array = slurm.submit("exit $((SLURM_ARRAY_TASK_ID % 2))", "--array=0,4,7", "-Achem", "-Jsweep")
    slurm.drain_queue()
    for job in range(int(array), int(array) + 3):
        run = agreed(slurm, str(job))
        assert slurm.daemon.job(f"{array}_{run['array_task_id']}")["id"] == str(job)
    assert slurm.daemon.job(array)["array"]["outcomes"] == {"completed": 2, "failed": 1}


@pytest.mark.parametrize("hooks", [True, False])
def test_the_components_of_a_heterogeneous_job(slurm, request, hooks):
    if not hooks:
        request.getfixturevalue("without_hooks")
    (slurm.folder / "work/het.sh").write_text("#!/bin/sh\nsrun --het-group=1 true\n")
    first = slurm.run("sbatch", "--parsable", "-Jone", "--mem=60", ":", "-pq", "-Jtwo", "--mem=70",
                      "het.sh")
    slurm.drain_queue()
    for offset in 0, 1:
        job = wait_for(lambda: slurm.daemon.job(f"{first}+{offset}"))["id"]
        assert agreed(slurm, job)["het_job_offset"] == offset


def test_variables_do_not_override_slurm(slurm):
    """The job waits until its cgroup has been read: one that is gone at once tells no limit."""
    seen = (f"curl -s --unix-socket {slurm.daemon.socket} localhost/v1/jobs/$SLURM_JOB_ID | "
            f"grep -q 'memory_limit_bytes.:{50 << 20}'")
    job = slurm.run("srun", "-Q", "-Jmine", "--mem=50", FORGED + ",SLURM_HET_JOB_ID=1", "sh", "-c",
                    f"echo $SLURM_JOB_ID; for _ in $(seq 100); do {seen} && break; sleep 0.1; done")
    assert agreed(slurm, job)["account"] is None


def test_without_hooks_the_script_speaks_and_not_what_it_runs(slurm, without_hooks):
    gate = Gate(slurm)
    job = slurm.submit("exec env SLURM_JOB_NAME=x SLURM_JOB_ACCOUNT=x SLURM_JOB_QOS=x "
                       f"SLURM_ARRAY_JOB_ID=1 SLURM_ARRAY_TASK_ID=1 srun sh -c '{gate.script}'",
                       "-Achem", "-Jmine", "--mem=50", FORGED + ",TOKEN=hunter2" + "2" * 5000)
    gate.reached()
    slurm.daemon.wait_ticks(2)
    slurm.daemon.restart()
    gate.open()
    assert agreed(slurm, job)["account"] == "chem"
    for file in slurm.daemon.database.parent.iterdir():
        assert b"hunter2" not in file.read_bytes()


@pytest.mark.parametrize("hooks", [True, False])
@pytest.mark.parametrize("script, outcome, kills", [
    ("true", "completed", 0),
    (f"{HOG}; {HOG}; true", "out_of_memory", 2),
    (f"srun {HOG}; true", "completed", 1),
], ids=["none", "script", "step"])
def test_kills_for_want_of_memory(slurm, request, hooks, script, outcome, kills):
    if not hooks:
        request.getfixturevalue("without_hooks")
    run = agreed(slurm, slurm.submit(script, "--mem=40"))
    assert (run["outcome"], run["oom_kills"]) == (outcome, kills)


def test_a_script_that_fails_with_its_step_is_out_of_memory(slurm):
    """Slurm says that of the step, and FAILED of the job."""
    run, = finished(slurm, slurm.submit(f"srun {HOG}", "--mem=40"))
    assert (run["outcome"], run["oom_kills"], run["exit_code"]) == ("out_of_memory", 1, 1)


def test_scancel_of_a_job_without_a_script(slurm):
    job = slurm.run("srun", "-Q", "sh", "-c", "echo $SLURM_JOB_ID; scancel $SLURM_JOB_ID; sleep 99",
                    check=False)
    assert agreed(slurm, job)["outcome"] == "cancelled"


def test_scancel_after_a_kill_for_want_of_memory(slurm):
    gate = Gate(slurm)
    job = slurm.submit(f"srun {HOG}; srun sh -c '{gate.script}'", "--mem=40")
    gate.reached()
    slurm.run("scancel", job)
    run = agreed(slurm, job)
    assert (run["outcome"], run["oom_kills"]) == ("cancelled", 1)


def test_a_cancelled_step_does_not_cancel_its_job(slurm):
    job = slurm.submit("srun sh -c 'scancel $SLURM_JOB_ID.0; sleep 99'; true")
    assert agreed(slurm, job)["outcome"] == "completed"


@pytest.mark.slow
def test_the_time_limit(slurm):
    """Slurm looks at time limits twice a minute."""
    gates = Gate(slurm), Gate(slurm)
    jobs = [slurm.submit(trap + f"({gate.script}) & wait", "-t1")
            for gate, trap in zip(gates, ["", "trap 'exit 0' TERM; "])]
    for job, gate in zip(jobs, gates):
        gate.reached()
        slurm.run("scontrol", "update", f"JobId={job}", "EndTime=now+1")
    wait_for(lambda: not slurm.run("squeue", "-h"), 90)
    assert [agreed(slurm, job)["outcome"] for job in jobs] == ["timeout"] * 2
