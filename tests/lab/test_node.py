"""The installed service on a real PMU driver, under systemd and Slurm with cgroup v2."""
import json

import pytest

BILLION = 10 ** 9
CONFIGURATION = "/etc/coretally/coretally.conf"
AS_ALICE = "setpriv --reuid=1000 --regid=1000 --clear-groups"
SUBMIT = 'submit() { %s sbatch --parsable --oversubscribe "${@:2}" --wrap "$1"; }' % AS_ALICE
# Starting a program costs the emulator more than seconds of the loop do, so this polls without.
AWAIT_JOB = """
    [[ -p /run/never ]] || mkfifo /run/never
    until [[ -s /run/jobs.done && $(</run/jobs.done) == *"JobId=$job "* ]]; do
        ((SECONDS < 300))
        read -rt 0.5 <>/run/never || true
    done"""


def runs_of(guest, script):
    """The finished runs of the jobs whose ids the script prints."""
    ids = guest.run(f"{SUBMIT}\nids=$({script})\nfor job in $ids; do {AWAIT_JOB}; done\n"
                    "sleep 1; echo $ids").split()
    runs = [guest.get(f"/v1/jobs/{job}") for job in ids]
    assert {run["state"] for run in runs} == {"finished"}
    return runs


def instructions(billions, tolerance=0.01):
    return pytest.approx(billions * BILLION, rel=tolerance)


@pytest.fixture
def configure(guest):
    guest.run(f"cp {CONFIGURATION} /run/saved.conf")
    yield lambda text: guest.run(f"echo '{text}' >{CONFIGURATION}; systemctl restart coretally")
    guest.run(f"cp /run/saved.conf {CONFIGURATION}; systemctl restart coretally")


def test_only_the_helper_holds_capabilities(guest):
    assert guest.run("sysctl -n kernel.perf_event_paranoid").strip() == "3"
    status = guest.run("cat /proc/$(systemctl show -P MainPID coretally)/status")
    fields = dict(line.split(":\t") for line in status.splitlines() if ":\t" in line)
    assert [int(fields[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Amb")] == [0] * 4
    assert "0" not in fields["Uid"].split()
    assert guest.run("stat -c '%U %a' /var/lib/coretally{,/coretally.db}").split() == [
        "coretally", "750", "coretally", "640"]


def test_the_service_may_open_the_gpus_of_a_driver_that_loads_later(guest):
    """The guest has no such driver, so an open that the cgroup allows finds no device."""
    said = guest.run("""
        for major in 195 226 194; do mknod /dev/late$major c $major 0; done
        (echo $BASHPID >/sys/fs/cgroup/system.slice/coretally.service/cgroup.procs
         for major in 195 226 194; do true <>/dev/late$major || true; done) 2>&1
        rm /dev/late*""")
    assert ["not permitted" in line for line in said.splitlines()] == [False, False, True]


def test_a_job_reads_its_true_instruction_count(guest):
    run, = runs_of(guest, "submit '/lab/loop 20000' -J relax")
    assert run["counters"]["instructions"] == instructions(20)
    assert run["cpu_s"] == pytest.approx(20, rel=0.02)
    assert run["metrics"]["ipc"] == pytest.approx(1, rel=0.02)
    assert run["coverage"]["instructions"] == pytest.approx(1)
    assert run["counters"]["cache-misses"] is None
    assert [run[key] for key in ("attribution", "user", "name", "app", "exit_code", "cpus")] == [
        "exact", "alice", "relax", "loop", 0, "0"]


def test_tcp_callers_see_their_own_runs(guest):
    run, = runs_of(guest, "submit true")
    ask = f"curl -so /dev/null -w '%{{http_code}} ' http://127.0.0.1:7311/v1/jobs/{run['id']}"
    as_bob = AS_ALICE.replace("1000", "1001")
    assert guest.run(f"{ask}; {AS_ALICE} {ask}; {as_bob} {ask}").split() == ["200", "200", "404"]


def test_two_jobs_and_an_outsider_share_a_cpu(guest):
    first, second = runs_of(guest, """
        systemd-run -q /lab/loop 30000
        submit '/lab/loop 20000'
        submit 'srun /lab/loop 30000'""")
    assert second["start"] < first["end"]
    assert first["runtime_s"] > 40
    assert first["counters"]["instructions"] == instructions(20)
    assert second["counters"]["instructions"] == instructions(30)


def test_an_ordinary_user_measures_a_command(guest):
    guest.run(f"{AS_ALICE} coretally run --json --output /lab/run.json -- /lab/loop 5000")
    assert json.loads(guest.run("cat /lab/run.json"))["counters"]["instructions"] == instructions(5)


def test_the_self_test_passes_for_what_the_emulator_has(guest):
    script = "SECONDS=0; coretally doctor --self-test --json; echo $SECONDS"
    *answer, took = guest.run(script).split()
    checks = json.loads(" ".join(answer))["checks"]
    assert {check["name"] for check in checks if check["result"] != "pass"} == {
        "cache misses, streaming", "cache misses, resident", "package meter", "dram meter",
        "node meter"}
    assert {check["result"] for check in checks} == {"pass", "cannot check"}
    assert len(checks) == 13 and int(took) < 60


def test_a_pause_frees_the_pmu_and_leaves_a_gap(guest):
    run, = runs_of(guest, """
        submit '/lab/loop 20000'
        sleep 5; coretally pause --for 8s >/dev/null
        perf stat -a -x, -o /lab/perf -e '{cycles,r8,r8,r8,r8,r8,r8}' sleep 1""")
    shares = [float(line.split(",")[4]) for line in guest.run("grep , /lab/perf").splitlines()]
    assert shares == [100] * 7
    assert run["coverage"]["instructions"] == pytest.approx(1 - 8 / run["runtime_s"], abs=0.05)
    assert run["cpu_s"] == pytest.approx(20, rel=0.02)
    assert guest.get("/v1/node")["cpus"][0]["counters"]["instructions"] > 0


def test_a_job_survives_a_restart_a_crash_and_a_reload(guest):
    run, = runs_of(guest, """
        submit '/lab/loop 30000'
        sleep 5; systemctl restart coretally
        sleep 5; systemctl reload coretally
        systemctl kill -s KILL coretally""")
    assert guest.run(f"""sqlite3 -readonly /var/lib/coretally/coretally.db \
        "select count(*) from runs where job_id = '{run['id']}'" """).strip() == "1"
    assert run["exit_code"] == 0
    assert run["runtime_s"] > 30
    assert 0.3 < run["coverage"]["instructions"] < 1


def test_the_watchdog_replaces_a_hung_daemon(guest):
    """The hooks meanwhile leave the whole job in the spool."""
    watchdog = "/run/systemd/system/coretally.service.d"
    run, = runs_of(guest, f"""
        mkdir {watchdog}
        printf '[Service]\\nWatchdogSec=5\\nRestartSec=0\\n' >{watchdog}/short.conf
        systemctl daemon-reload; systemctl restart coretally
        kill -STOP $(systemctl show -P MainPID coretally)
        submit 'exit 3'
        until [[ $(systemctl show -P NRestarts coretally) == 1 ]]; do sleep 2; done""")
    assert (run["exit_code"], run["user"]) == (3, "alice")
    assert guest.run("sinfo -ho %t").strip() == "idle"
    guest.run(f"rm -r {watchdog}; systemctl daemon-reload; systemctl restart coretally")


def test_papi_presets_and_native_names(guest, configure):
    configure("events = PAPI_TOT_INS,PAPI_TOT_CYC,INST_RETIRED,r8")
    run, = runs_of(guest, "submit '/lab/loop 15000'")
    for event in ("PAPI_TOT_INS", "INST_RETIRED", "r8"):
        assert run["counters"][event] == instructions(15)


def test_counts_are_scaled_when_another_tool_shares_the_pmu(guest):
    run, = runs_of(guest, """
        systemd-run -q -u rival perf stat -a -e '{r8,r8,r8,r8,r8,r8}' sleep 100
        submit '/lab/loop 15000'""")
    guest.run("systemctl stop rival")
    assert 0.3 < run["coverage"]["instructions"] < 0.7
    assert run["counters"]["instructions"] == instructions(15, 0.03)


def test_more_events_than_counters(guest, configure):
    # The PMU ignores these high bits, so all nine count instructions.
    events = [f"r{number}00000008" for number in range(1, 10)]
    configure("events = " + ",".join(events))
    run, = runs_of(guest, "submit '/lab/loop 15000'")
    for event in events:
        assert 0.2 < run["coverage"][event] < 0.9
        assert run["counters"][event] == instructions(15, 0.03)


def test_cpu_hotplug(guest):
    def counting():
        return [cpu["cpu"] for cpu in guest.get("/v1/node")["cpus"]
                if cpu["counters"].get("instructions") is not None]

    switch = "echo {} >/sys/devices/system/cpu/cpu1/online; sleep {};".format
    guest.run("sleep 2")
    assert counting() == [0]
    guest.run(switch(1, 4))
    assert counting() == [0, 1]
    guest.run(switch(0, 3))
    assert counting() == [0]
    # The second time, it is away for less than one interval.
    guest.run(switch(1, 3) + switch(0, 0) + switch(1, 4))
    assert counting() == [0, 1]
    guest.run("taskset -c 1 coretally run --json --output /lab/cpu1.json -- /lab/loop 5000")
    counted = json.loads(guest.run("cat /lab/cpu1.json"))["counters"]["instructions"]
    guest.run(switch(0, 0))
    assert counted == instructions(5, 0.25)
