"""A run's outcome, ids, limits and waits on cgroup v2, against Slurm's and the kernel's records."""
import pytest

from test_node import AS_ALICE, AWAIT_JOB, runs_of

HOG = "dd if=/dev/zero of=/dev/null bs=200M count=1"


def agreed(guest, run):
    """The run after its Epilog, checked against the job's last line in Slurm's JobCompLoc."""
    guest.run("while [[ $(squeue -h) ]]; do sleep 1; done")
    run = guest.get(f"/v1/jobs/{run['id']}")
    line = guest.run(f"grep '^JobId={run['id']} ' /run/jobs.done").splitlines()[-1]
    record = dict(word.split("=", 1) for word in line.split() if "=" in word)
    for key in "name", "account", "partition", "array_job_id":
        assert (run[key] or "") == record.get(key.title().replace("_", ""), "")
    assert (run["cluster"], run["outcome"]) == ("lab", record["JobState"].lower()), line
    assert f"mem={run['memory_limit_bytes'] >> 20}M" in line
    # Slurm tells the node of time limits from 23.02 on.
    told = guest.release >= 13 and record["TimeLimit"] != "UNLIMITED"
    assert run["time_limit_s"] == (60 * int(record["TimeLimit"]) if told else None)
    return run


def test_an_array_task_that_fails_at_once(guest):
    """One variable is just as long as the BPF program reads at a time."""
    run, = runs_of(guest, f"A={'a' * 317} submit 'exit 3' --array=4 -Jsweep -Achem --mem=90 -t7")
    assert agreed(guest, run)["id"] == guest.get(f"/v1/jobs/{run['id']}_4")["id"]


@pytest.mark.slow
@pytest.mark.parametrize("script, outcome, kills", [
    (f"{HOG}; true", "out_of_memory", 1),
    (f"srun {HOG}; true", "completed", 1),
    ("scancel $SLURM_JOB_ID; sleep 99", "cancelled", 0),
])
def test_the_outcome(guest, script, outcome, kills):
    run, = runs_of(guest, f"submit '{script}' --mem=90")
    run = agreed(guest, run)
    assert (run["outcome"], run["oom_kills"]) == (outcome, kills)


@pytest.mark.slow
@pytest.mark.parametrize("hooks", [True, False])
def test_the_time_limit(guest, hooks):
    if not hooks and guest.release < 13:
        pytest.skip("before Slurm 23.02 only the Epilog can learn of a timeout")
    job = guest.run(f"""
        {'' if hooks else 'mount --bind /bin/true /usr/bin/coretally-hook'}
        job=$({AS_ALICE} sbatch --parsable --mem=90 -t1 --wrap 'sleep 999')
        {AWAIT_JOB}
        while [[ $(squeue -h) ]]; do sleep 1; done
        {'' if hooks else 'umount /usr/bin/coretally-hook'}
        echo $job""").strip()
    assert agreed(guest, guest.get(f"/v1/jobs/{job}"))["outcome"] == "timeout"


@pytest.mark.slow
def test_a_writer_that_the_kernel_throttles_is_blocked(guest):
    """It sleeps for nothing but the disk. The kernel's tracepoint gives each pause of the
    throttling, in milliseconds."""
    paused_ms = int(guest.run("""
        cd /sys/kernel/tracing
        ratio=$(</proc/sys/vm/dirty_ratio) event=events/writeback/balance_dirty_pages
        echo >trace; echo 'comm == "dd" && pause > 0' >$event/filter; echo 1 >$event/enable
        echo 400000 >/proc/sys/vm/dirty_bytes
        slow=/sys/fs/cgroup/slow-disk; mkdir $slow
        echo +io +memory >$slow/../cgroup.subtree_control
        echo "$(</sys/block/vda/dev) wbps=8000000" >$slow/io.max
        (echo $BASHPID >$slow/cgroup.procs; coretally run --id writer -o /dev/null -- \\
            dd if=/dev/zero of=/lab/big bs=64k count=500 status=none)
        echo $ratio >/proc/sys/vm/dirty_ratio; echo 0 >$event/enable; rm /lab/big; rmdir $slow
        echo $(($(grep -o ' pause=[0-9]*' trace | cut -d= -f2 | tr '\\n' +)0))"""))
    run = guest.get("/v1/jobs/writer")
    assert paused_ms > 500 and run["write_bytes"] == pytest.approx(500 << 16, rel=0.01)
    asleep_s = run["runtime_s"] - run["cpu_s"] - run["wait_s"]
    assert run["io_wait_s"] == pytest.approx(asleep_s, abs=0.25 * paused_ms / 1000)
    assert run["findings"][0]["code"] == "io-bound"
