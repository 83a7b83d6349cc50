"""Each part of the BPF program on each kernel. The jobs are bare cgroups, so no hook helps."""
import itertools
import json

import pytest
from pytest import approx

from guest import Guest

KERNELS = {11: "5.10.", 12: "6.1.", 13: "6.12."}
SCOPE = "/sys/fs/cgroup/bare/slurmstepd.scope"
MIB = 1 << 20
# Above those that Slurm gives.
first_ids = itertools.count(1000, 100)


def play(guest, script, count=1):
    """Makes jobs, runs the script and ends them. Returns each one's run with its cpu.stat seconds.
    In the script, `jobs` is an array of their cgroups, and `enter CGROUP` moves a subshell."""
    first = next(first_ids)
    last = first + count - 1
    lines = guest.run(f"""
        mkdir -p {SCOPE}; cd {SCOPE}
        for folder in ../.. .. .; do echo +memory >$folder/cgroup.subtree_control; done
        jobs=(job_{{{first}..{last}}})
        mkdir ${{jobs[@]}}; sleep 1.5
        enter() {{ echo 0 >$1/cgroup.procs; }}
        {{ {script}
        }} >/dev/null 2>&1
        for job in ${{jobs[@]}}; do read -r _ used <$job/cpu.stat; echo $used; done
        find job_* -depth -type d -delete; sleep 1.5
        curl -sS --unix-socket /run/coretally/coretally.sock -w '\\n' \
            'http://localhost/v1/jobs/[{first}-{last}]'""").split("\n")
    runs = [json.loads(line) for line in lines[count:] if line.startswith("{")]
    assert [(run["state"], run["attribution"]) for run in runs] == [("finished", "exact")] * count
    return [(run, int(used_us) / 1e6) for run, used_us in zip(runs, lines)]


def test_the_kernel_is_as_its_distribution_ships_it(guest):
    release, bpf = guest.run("uname -r; sysctl -n kernel.unprivileged_bpf_disabled").split()
    assert release.startswith(KERNELS[guest.release]) and bpf == "2"


def test_work_in_a_cgroup_further_in_counts(guest):
    (run, used_s), = play(guest, """
        mkdir -p $jobs/step_0/a/b
        (enter $jobs/step_0/a/b; exec /lab/loop 2000)""")
    assert run["counters"]["instructions"] == approx(2e9, rel=0.01)
    assert run["cpu_s"] == approx(used_s, rel=0.01)
    assert run["app"] == "loop"
    assert [step["cpu_s"] for step in run["steps"]] == [approx(used_s, rel=0.01)]


def test_the_cpus_own_ticks_count_a_jobs_instructions(guest):
    before = guest.get("/v1/status")
    (run, used_s), = play(guest, """
        (enter $jobs; sleep 2; for _ in 1 2 3 4; do /lab/loop 500; sleep 0.5; done)""")
    after = guest.get("/v1/status")
    assert after["samples_by_cpus"] - before["samples_by_cpus"] >= 3
    assert run["counters"]["instructions"] == approx(2e9, rel=0.02)
    assert run["cpu_s"] == approx(used_s, rel=0.01)


def test_more_jobs_share_a_cpu_than_its_bank_holds(guest):
    played = play(guest, """
        for i in ${!jobs[@]}; do (enter ${jobs[i]}; exec /lab/loop $((500 + 20 * i))) & done
        wait""", count=20)
    for i, (run, used_s) in enumerate(played):
        assert run["counters"]["instructions"] == approx((500 + 20 * i) * 1e6, rel=0.01)
        assert run["cpu_s"] == approx(used_s, rel=0.01)
    assert guest.get("/v1/status")["losses"]["owner_overflows"] == 0


def test_a_brief_peak_of_several_processes_gives_their_sum(guest):
    (run, _), = play(guest, "(enter $jobs; exec /lab/load hold=10 team=3 hold=10 meet free part)")
    assert run["peak_memory_bytes"] == approx(40 * MIB, rel=0.05)


@pytest.mark.parametrize("script, outcome, exit_code", [
    ("(enter $jobs; exit 0)", "completed", 0),
    ("(enter $jobs; exit 7) || true", "failed", 7),
    ("(enter $jobs; exec /lab/load signal=6) || true", "failed", 134),
    ("(enter $jobs; exec sh -c 'trap \"exit 0\" TERM; while :; do sleep 0.2; done') & "
     "sleep 1; kill $!; wait", "killed", 0),
    ("echo 8M >$jobs/memory.max; (enter $jobs; exec /lab/load hold=20) || true",
     "out_of_memory", 137),
], ids=["success", "exit", "crash", "terminated", "oom"])
def test_the_outcome_comes_from_the_tasks(guest, script, outcome, exit_code):
    (run, _), = play(guest, script)
    assert (run["outcome"], run["exit_code"]) == (outcome, exit_code)


@pytest.mark.slow
def test_a_user_who_fills_a_table_is_told_and_harms_nobody(guest):
    # A daemon that runs empties the tables long before they fill.
    (many, _), (other, used_s) = play(guest, """
        daemon=$(systemctl show -P MainPID coretally); kill -STOP $daemon
        trap 'kill -CONT $daemon' EXIT; ulimit -u unlimited
        (enter $jobs; exec setpriv --reuid=1000 /lab/crowd threads 9000)
        (enter ${jobs[1]}; exec setpriv --reuid=1001 /lab/loop 1000)
        kill -CONT $daemon; sleep 2""", count=2)
    assert guest.get("/v1/status")["losses"]["thread_overflows"] > 0
    assert "too many" in f"{many['reason']} {many['limits']}"
    assert (other["app"], other["cpu_s"]) == ("loop", approx(used_s, rel=0.01))


@pytest.mark.slow
def test_a_job_in_a_v1_hierarchy_shares_a_cpu():
    """In a guest of its own, since Slurm starts no job once both kinds of cgroup exist."""
    with Guest(release=11) as guest:
        run = json.loads(guest.run("""
            mkdir /run/v1; mount -t cgroup -o freezer none /run/v1; mkdir -p /run/v1/j/a
            systemctl restart coretally
            post() { api "/v1/jobs/j/$1" -H 'Content-Type: application/json' -d "$2"; }
            post start '{"cgroup": "/run/v1/j"}' >/dev/null
            /lab/loop 3000 &
            (echo 0 >/run/v1/j/a/cgroup.procs; exec /lab/loop 2000)
            wait; post end {}"""))
    assert run["attribution"] == "exact"
    assert run["counters"]["instructions"] == approx(2e9, rel=0.01)


def test_a_users_program_is_profiled_under_the_services_sandbox(guest):
    """The program is in /home, which the service cannot see, and only its user may read it."""
    taken, profile = guest.run("""
        install -d -o 1000 -m 700 /home/solo; install -o 1000 -m 700 /lab/shares /home/solo
        setpriv --reuid=1000 --regid=1000 --clear-groups coretally run --id solo -o /dev/null -- \\
            /home/solo/shares split=3.2 kernel=0.45 yield=0.3
        api /v1/jobs/solo/profile""").split("\n", 1)
    profile = json.loads(profile)
    shares = {each["name"]: each["share"] for each in profile["functions"]
              if each["module"] == "shares"}
    taken = [float(seconds) for seconds in taken.split()]
    timed = ("most", "less", "least")
    assert profile["samples"] >= 1000 and profile["categories"]["kernel"] > 0.05
    if guest.release > 11:
        assert profile["categories"]["mpi"] == approx(0.3 / 4.15, abs=0.03)
    assert [shares[name] / sum(map(shares.get, timed)) for name in timed] == approx(
        [seconds / sum(taken) for seconds in taken], abs=0.03)
