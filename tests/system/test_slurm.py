"""What a real Slurm does to jobs, and the runs that must come of it."""
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import CLIENT, needs_root, wait_for
from slurm_cluster import NOBODY, Gate, finished, hpcc_input

pytestmark = needs_root
BURN = "perl -e '1 while (times)[0] + (times)[1] < {}'".format


def test_a_batch_job(slurm):
    job = slurm.submit(f"{BURN(0.5)}; exit 7", "-J", "it's a \"test\"", "--comment", "a'b\nc")
    run, = finished(slurm, job)
    assert [run[key] for key in ("uid", "user", "name", "app", "exit_code", "attribution")] == [
        NOBODY, "nobody", "it's a \"test\"", "perl", 7, "exact"]
    assert run["cpus"] in ("0", "1") and run["outcome"] == "failed"
    assert 0.45 < run["cpu_s"] < 1


def test_an_array(slurm):
    slurm.submit(f"echo $SLURM_JOB_ID >array.$SLURM_ARRAY_TASK_ID; {BURN(0.2)}; "
                 "exit $SLURM_ARRAY_TASK_ID", "--array=1-4")
    slurm.drain_queue()
    for task in range(1, 5):
        run, = finished(slurm, (slurm.folder / f"work/array.{task}").read_text().strip())
        assert run["exit_code"] == task
        assert 0.18 < run["cpu_s"] < 0.6


@pytest.mark.parametrize("early", [False, True])
def test_a_requeued_job_is_two_runs(slurm, early):
    """Brought back early, it gets no second Prolog."""
    gate = Gate(slurm)
    job = slurm.submit(f'[ -z "$SLURM_RESTART_COUNT" ] || exec {BURN(0.6)}; '
                       f"{BURN(0.2)}; {gate.script}", "--requeue")
    gate.reached()
    slurm.run("scontrol", "requeue", job)
    wait_for(lambda: slurm.run("squeue", "-hj", job, "-o", "%t") == "PD", 60)
    if early:
        slurm.run("scontrol", "update", f"JobId={job}", "StartTime=now")
    first, second = finished(slurm, job, 2)
    assert first["end"] <= second["start"]
    assert (first["outcome"], second["outcome"]) == ("requeued", "completed")
    assert 0.18 < first["cpu_s"] < 0.55 < second["cpu_s"] < 1


@pytest.mark.parametrize("trap, exit_code, outcome", [("", 143, "cancelled"),
                                                      ("trap 'exit 0' TERM; ", 0, "killed")])
def test_scancel_is_no_success(slurm, trap, exit_code, outcome):
    """The node cannot tell the second from a job that completes on the SIGTERM of --signal."""
    gate = Gate(slurm)
    job = slurm.submit(f"{trap}{BURN(0.2)}; ({gate.script}) & wait")
    gate.reached()
    slurm.run("scancel", job)
    run, = finished(slurm, job)
    assert run["cpu_s"] > 0.18 and run["outcome"] == outcome
    assert run["exit_code"] == exit_code


def test_a_script_that_gets_over_a_failed_step_has_completed(slurm):
    run, = finished(slurm, slurm.submit("srun false; sleep 30 & true"))
    assert (run["outcome"], run["exit_code"]) == ("completed", 0)


def test_an_end_that_the_daemon_did_not_see_is_a_success_only_if_slurm_sent_no_signal(slurm):
    slurm.daemon.stop()
    done = slurm.submit("true")
    gate = Gate(slurm)
    cancelled = slurm.submit(gate.script)
    gate.reached()
    slurm.run("scancel", cancelled)
    slurm.drain_queue()
    slurm.daemon.start()
    assert [finished(slurm, job)[0]["outcome"] for job in (done, cancelled)] == ["completed", None]


def test_programs_in_a_row_are_one_rank(slurm):
    run, = finished(slurm, slurm.submit("; ".join([BURN(0.2)] * 3), "-n1"))
    assert [run[key] for key in ("ranks", "threads", "processes")] == [1, 1, 1]


def test_a_task_with_two_workers_has_size_two(slurm):
    job = slurm.run("srun", "-Q", "-n1", "-c2", "sh", "-c",
                    f"{BURN(0.4)} & {BURN(0.4)}; wait; echo $SLURM_JOB_ID")
    run, = finished(slurm, job)
    assert (run["ranks"], run["threads"], run["outcome"]) == (1, 2, "completed")


def test_a_run_around_srun_says_that_it_lacks_the_tasks(slurm):
    client = shutil.copy(CLIENT, slurm.folder / "bin")
    job = slurm.submit(f"{client} run --socket {slurm.daemon.socket} --id inner -- "
                       f"srun {BURN(0.3)} 2>report")
    assert finished(slurm, job)[0]["cpu_s"] > 0.28
    inner = slurm.daemon.job("inner")
    assert "srun" in inner["limits"] and (inner["ranks"], inner["app"]) == (None, None)
    assert "srun starts" in " ".join((slurm.folder / "work/report").read_text().split())


def test_a_suspended_job_is_not_charged_for_the_next(slurm):
    gate = Gate(slurm)
    sleeper = slurm.submit(gate.script, "-c2")
    gate.reached()
    slurm.run("scontrol", "suspend", sleeper)
    worker = slurm.submit(BURN(1), "-c2")
    wait_for(lambda: [run["state"] for run in slurm.runs(worker)] == ["finished"], 60)
    assert slurm.daemon.job(sleeper)["state"] == "running"
    slurm.run("scontrol", "resume", sleeper)
    gate.open()
    assert finished(slurm, sleeper)[0]["cpu_s"] < 0.5
    assert finished(slurm, worker)[0]["cpu_s"] > 0.95


def test_salloc_makes_a_run_only_with_a_step(slurm):
    job = slurm.run("salloc", "-Q", "printenv", "SLURM_JOB_ID")
    assert finished(slurm, job, 0) == []
    job = slurm.run("salloc", "-Q", "sh", "-c", f"srun {BURN(0.2)}; echo $SLURM_JOB_ID")
    assert finished(slurm, job)[0]["cpu_s"] > 0.18


def test_steps_have_their_own_totals(slurm):
    job = slurm.submit(f"srun -n1 --exact {BURN(0.3)} & srun -n1 --exact {BURN(0.9)}; wait", "-n2")
    run, = finished(slurm, job)
    steps = {step["name"]: step["cpu_s"] for step in slurm.daemon.job(job)["steps"]}
    assert sorted([steps["0"], steps["1"]]) == pytest.approx([0.35, 0.95], abs=0.12)
    assert sum(steps.values()) == pytest.approx(run["cpu_s"], rel=0.05)


@pytest.mark.parametrize("count", [10, pytest.param(200, marks=pytest.mark.slow)])
def test_short_jobs_in_a_row(slurm, count):
    jobs = [slurm.run("srun", "-Q", "sh", "-c", "echo $SLURM_JOB_ID") for _ in range(count)]
    for job in jobs:
        run, = finished(slurm, job)
        assert (run["exit_code"], run["outcome"], run["uid"]) == (0, "completed", NOBODY)
        assert run["cpu_s"] > 0
        assert run["app"] == Path("/bin/sh").resolve().name
        assert run["counters"]["page-faults"] > 50


@pytest.mark.parametrize("launcher", ["srun --mpi=pmix", "mpirun"])
def test_hpcc_is_named_and_its_ranks_counted(slurm, launcher):
    (slurm.folder / "work/hpccinf.txt").write_text(hpcc_input(500))
    run, = finished(slurm, slurm.submit(f"{launcher} hpcc", "-n2"))
    assert [run[key] for key in ("exit_code", "app", "ranks", "threads", "cpus")] == [
        0, "hpcc", 2, 1, "0-1"]


def test_a_job_asks_for_the_pmu_in_its_comment(slurm):
    run, = finished(slurm, slurm.submit("true", "--comment", "mine, coretally=off"))
    assert "paused" in run["reason"]


def test_a_job_while_the_daemon_is_stopped(slurm):
    slurm.daemon.stop()
    job = slurm.submit("exit 3")
    slurm.drain_queue()
    slurm.daemon.start()
    run, = finished(slurm, job)
    assert (run["exit_code"], run["uid"], run["cpu_s"]) == (3, NOBODY, None)


def test_a_job_while_the_daemon_hangs(slurm):
    slurm.daemon.process.send_signal(signal.SIGSTOP)
    job = slurm.submit("exit 3")
    slurm.drain_queue()
    slurm.daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: (slurm.daemon.job(job) or {}).get("exit_code") == 3)
    finished(slurm, job)


def test_jobs_that_start_and_end_during_a_restart(slurm):
    ending, starting = Gate(slurm), Gate(slurm)
    first = slurm.submit(f"{BURN(0.3)}; {ending.script}; exit 4")
    ending.reached()
    slurm.daemon.stop()
    second = slurm.submit(f"{starting.script}; {BURN(0.3)}; exit 5")
    starting.reached()
    ending.open()
    wait_for(lambda: slurm.run("squeue", "-ho", "%i") == second, 60)
    slurm.daemon.start()
    starting.open()
    for job, exit_code in (first, 4), (second, 5):
        run, = finished(slurm, job)
        assert (run["exit_code"], run["app"]) == (exit_code, "perl")
        assert run["cpu_s"] > 0.28


def test_a_job_while_the_disk_is_full(slurm):
    def beside_daemon(script):
        subprocess.run(["nsenter", "-t", str(slurm.holder.pid), "--mount", "sh", "-c", script, "-",
                        slurm.daemon.database.parent], check=True)

    slurm.daemon.stop()
    beside_daemon('mount -t tmpfs -o size=8M,mode=750 small "$1"')
    slurm.daemon.start()
    beside_daemon('! head -c 9M /dev/zero >"$1/filler"')
    job = slurm.submit("exit 3")
    slurm.drain_queue()
    assert slurm.node_state() == "idle"
    beside_daemon('rm "$1/filler"')
    slurm.daemon.restart()
    assert finished(slurm, job)[0]["exit_code"] == 3
