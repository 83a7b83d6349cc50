"""Users' profilers beside the default daemon. The PMU has six counters and one for cycles."""
import json

import pytest
from pytest import approx

from test_node import AS_ALICE, CONFIGURATION, runs_of

WHOLE_PMU = "'{cycles:u,r8:u,r8:u,r8:u,r8:u,r8:u,r8:u}'"
STAT = f"perf stat -x, -o /lab/aside/stat -e {WHOLE_PMU}"
REASON = "a profiler had the hardware counters of its CPUs"
LINGER_S = 0.25
# Prints the state of `profilers` in the status.
LOOK = "api /v1/status | grep -o '\"profilers\": *{[^}]*}'"


@pytest.fixture(autouse=True)
def open_to_users(guest):
    guest.run("sysctl kernel.perf_event_paranoid=2; install -d -m 777 /lab/aside")
    yield
    guest.run("sysctl kernel.perf_event_paranoid=3; rm -r /lab/aside")


@pytest.fixture
def second_cpu(guest):
    """Slurm does not know of it."""
    guest.run("echo 1 >/sys/devices/system/cpu/cpu1/online; sleep 2")
    yield
    guest.run("echo 0 >/sys/devices/system/cpu/cpu1/online; sleep 1")


def job_of(guest, script, beside=""):
    """Alice's job of that script. `beside` runs outside it, once it is submitted."""
    guest.run(f"cat >/lab/aside/job <<'END'\nset -e\n{script}\nEND")
    run, = runs_of(guest, f"submit 'bash /lab/aside/job'\n{beside}")
    assert run["exit_code"] == 0, guest.run(f"cat /lab/slurm-{run['id']}.out")
    return run


def start_bobs_job(guest, name, cpus, command):
    guest.run(f"""
        systemd-run -q -u {name} --uid 1001 -p AllowedCPUs={cpus} {command}
        api /v1/jobs/{name}/start -d '{{"uid": 1001, "cpus": "{cpus}",
                                       "cgroup": "/sys/fs/cgroup/system.slice/{name}.service"}}'""")


def end_job(guest, name):
    return json.loads(guest.run(f"api /v1/jobs/{name}/end -d '{{}}'; systemctl stop {name}"))


def perf_lines(guest):
    """Each event's count, and the percentage of the time that it was running."""
    rows = [line.split(",") for line in guest.run("grep , /lab/aside/stat").splitlines()]
    return [(float(row[0]) if row[0][0] != "<" else None, float(row[4])) for row in rows]


def gap_s(run):
    return (1 - run["coverage"]["instructions"]) * run["runtime_s"]


def looked(guest, name):
    return json.loads("{%s}" % guest.run(f"cat /lab/aside/{name}"))["profilers"]


def test_perf_stat_gets_the_whole_pmu_and_another_job_keeps_its_counts(guest, second_cpu):
    start_bobs_job(guest, "neighbour", 1, "sleep 1000")
    run = job_of(guest, f"""
        sleep 1
        {STAT} sh -c '/lab/loop 500; sleep 1.5'
        sleep 0.5; /lab/loop 500""")
    other = end_job(guest, "neighbour")
    assert perf_lines(guest) == [(approx(5e8, rel=0.05), 100)] * 7
    assert gap_s(run) == approx(2 + LINGER_S, abs=0.3)
    assert REASON in run["reason"]
    assert 5e8 < run["counters"]["instructions"] < 9e8
    assert run["cpu_s"] > 1 and run["measured_s"] == approx(run["runtime_s"], rel=0.01)
    assert run["coverage"]["page-faults"] == approx(1)
    assert other["coverage"]["instructions"] == approx(1, abs=0.001)
    assert REASON not in other["reason"]


@pytest.mark.slow
def test_a_busy_job_on_another_cpu_keeps_its_counts(guest, second_cpu):
    start_bobs_job(guest, "busy", 1, "/lab/loop 1000000")
    job_of(guest, f"{STAT} /lab/loop 2000")
    other = end_job(guest, "busy")
    assert [share for _, share in perf_lines(guest)] == [approx(100, abs=1)] * 7
    assert other["coverage"]["instructions"] == approx(1, abs=0.001)
    assert other["counters"]["instructions"] > 1e9


@pytest.mark.slow
def test_a_pair_counts_where_the_watchdog_and_the_daemon_leave_one_counter(guest):
    """As on Zen: of six counters, one is pinned and the daemon has four."""
    pair = "perf stat -x, -o /lab/aside/stat -e '{r8:u,r8:u}' /lab/loop 1000"
    events = ",".join(f"r{number}00000008" for number in range(1, 5))
    guest.run(f"""cp {CONFIGURATION} /run/saved.conf
        systemd-run -q -u watchdog perf stat -a -e r8:D sleep 1000
        printf 'events = {events}\\njob-pause = never\\n' >{CONFIGURATION}
        systemctl reload coretally; sleep 1""")
    try:
        job_of(guest, pair)
        assert perf_lines(guest) == [(None, 0)] * 2
        guest.run(f"sed -i /job-pause/d {CONFIGURATION}; systemctl reload coretally; sleep 1")
        job_of(guest, pair)
        assert perf_lines(guest) == [(approx(1e9, rel=0.01), approx(100, abs=1))] * 2
    finally:
        guest.run(f"systemctl stop watchdog; cp /run/saved.conf {CONFIGURATION}\n"
                  "systemctl restart coretally")


@pytest.mark.slow
def test_the_counters_come_back_when_a_profiler_is_killed(guest):
    run = job_of(guest, f"""
        {STAT} sleep 100 &
        sleep 1; {LOOK} >/lab/aside/during; coretally doctor >/lab/aside/doctor || true
        kill -KILL $!; sleep 0.5; {LOOK} >/lab/aside/after
        /lab/loop 2000""")
    assert looked(guest, "during")["freed_cpus"] == "0" and looked(guest, "during")["since"]
    assert "a profiler has the hardware counters of CPUs 0" in guest.run("cat /lab/aside/doctor")
    assert looked(guest, "after") == {"freed_cpus": None, "since": None, "shared_cpus": None}
    assert run["counters"]["instructions"] == approx(2e9, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("mode, lost_ms", [("pinned", 0), ("flexible", 10), ("stay", 10)])
def test_a_program_counts_itself(guest, mode, lost_ms):
    run = job_of(guest, f"/lab/selfcount {mode} 7 2000 >/lab/aside/self; sleep 0.5")
    enabled_ns, running_ns = map(int, guest.run("cat /lab/aside/self").split())
    assert enabled_ns > 2e9 and enabled_ns - running_ns <= lost_ms * 1e6
    assert gap_s(run) == approx(2 + LINGER_S, abs=0.2)


@pytest.mark.slow
def test_perf_record_samples_with_the_whole_pmu(guest):
    run = job_of(guest, f"perf record -B -c 10000000 -e {WHOLE_PMU} -o /lab/aside/data "
                        "/lab/loop 1000")
    events = guest.run("perf script -f -i /lab/aside/data -F event").split()
    assert len(events) == approx(7 * 100, rel=0.02)
    assert REASON in run["reason"]


@pytest.mark.slow
def test_what_takes_no_counter_leaves_no_gap(guest):
    run = job_of(guest, "perf stat -e task-clock,page-faults,mem:0x1000:u /lab/loop 1000; "
                        "echo >/dev/null")
    assert run["coverage"]["instructions"] == approx(1)
    assert REASON not in run["reason"]


@pytest.mark.slow
def test_a_writer_of_msrs_has_the_counters_until_it_ends(guest):
    """Arm has no such device, so the null device stands in for it."""
    guest.run("mkdir -p /dev/cpu/0; mknod -m 666 /dev/cpu/0/msr c 1 3")
    run = job_of(guest, """
        (exec 3</dev/cpu/0/msr; sleep 1)
        (exec 3<>/dev/cpu/0/msr; sleep 2)
        sleep 1""")
    guest.run("rm -r /dev/cpu")
    assert gap_s(run) == approx(2 + LINGER_S, abs=0.2)


@pytest.mark.slow
def test_a_shared_cpu_stays_with_the_other_job(guest):
    start_bobs_job(guest, "sharer", 0, "/lab/loop 1000000")
    run = job_of(guest, f"{STAT} sh -c 'sleep 1; api /v1/status >/lab/aside/status'")
    other = end_job(guest, "sharer")
    assert json.loads(guest.run("cat /lab/aside/status"))["profilers"] == {
        "freed_cpus": None, "since": None, "shared_cpus": "0"}
    assert other["coverage"]["instructions"] == run["coverage"]["instructions"] == approx(1)


@pytest.mark.slow
def test_a_profiler_outside_jobs_gets_free_cpus_and_a_job_that_it_attaches_to(guest):
    guest.run(f"sleep 1; {AS_ALICE} {STAT} /lab/loop 1000; rm -f /lab/aside/pid; sleep 1")
    assert perf_lines(guest) == [(approx(1e9, rel=0.01), approx(100, abs=1))] * 7
    run = job_of(guest, "echo $$ >/lab/aside/pid; exec /lab/loop 6000", beside=f"""
        until [[ -s /lab/aside/pid ]]; do sleep 0.5; done
        perf stat -o /dev/null -e {WHOLE_PMU} sleep 1
        {STAT} -p $(</lab/aside/pid) sleep 2""")
    assert [share for _, share in perf_lines(guest)] == [approx(100, abs=1)] * 7
    assert gap_s(run) == approx(2 + LINGER_S, abs=0.3)


@pytest.mark.slow
def test_a_new_daemon_finds_a_running_profiler(guest):
    job_of(guest, f"{STAT} sh -c 'touch /lab/aside/on; /lab/loop 15000'", beside=f"""
        until [[ -e /lab/aside/on ]]; do sleep 0.5; done
        systemctl restart coretally; {LOOK} >/lab/aside/during""")
    assert looked(guest, "during")["freed_cpus"] == "0"
    assert min(share for _, share in perf_lines(guest)) > 85


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["churn", "forks"])
def test_opening_and_closing_in_a_loop_costs_little(guest, mode):
    cost = "api /v1/status | grep -o '\"cpu_s\": *[0-9.]*' | tr -dc 0-9. >>/lab/aside/cost; " \
           "echo >>/lab/aside/cost"
    run = job_of(guest, f"sleep 1; {cost}; /lab/selfcount {mode} 1 3000 >/lab/aside/rounds; {cost}")
    before, after = map(float, guest.run("cat /lab/aside/cost").split())
    rounds = int(guest.run("cat /lab/aside/rounds"))
    print(f"{rounds} rounds cost the daemon {after - before:.3f} s")
    assert rounds > 500 and after - before < 0.02 * 3
    assert gap_s(run) > 2.9
