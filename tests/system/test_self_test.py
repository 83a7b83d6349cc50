"""coretally doctor --self-test, on scripted machines that are right and wrong, and on this one."""
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from gpu_machine import MI300A
from harness import BUILD, CLIENT, Daemon, coretally, needs_root, scratch_folder, wait_for
from machine import HAS_PMU, Powercap, need_exact, overwrite, power_pmu, write_tree
from test_superchips_and_cray import nvml

SCRIPTED_CLIENT = BUILD / "tests/support/coretally-scripted"
# The loads are real processes, so the scripted machine has CPUs of this one.
CPUS = sorted(os.sched_getaffinity(0))[:2]
ZONES = {"intel-rapl:0": "package-0", "intel-rapl:0:0": "dram", "intel-rapl:1": "psys"}
# By the power PMU's event: its zone, watts when idle, and more watts for each busy CPU.
METERS = {"pkg": ("intel-rapl:0", 30, 40 / len(CPUS)), "ram": ("intel-rapl:0:0", 8, 0),
          "psys": ("intel-rapl:1", 70, 50 / len(CPUS))}
# Small enough for the files to wrap during a test.
RANGE_UJ = 1_000_000_000
MIB = 1 << 20
USER = 4321
INTEL = "vendor_id : GenuineIntel\ncpu family : 6\nmodel : 143"
ZEN = "vendor_id : AuthenticAMD\ncpu family : 25\nmodel : 1"
CRAY = {f"cray/pm_counters/{name}": {"idle_w": idle_w, "busy_w": busy_w / len(CPUS), "unit_j": 1,
                                     "range": 2 ** 53}
        for name, idle_w, busy_w in [("energy", 2000, 200), ("cpu_energy", 50, 100),
                                     ("memory_energy", 30, 0), ("accel0_energy", 50, 100)]}
APU = {"class/drm/card0/device/device": hex(MI300A), "class/drm/card0/device/gpu_busy_percent": 0,
       "class/kfd/kfd/proc/none": ""}
DEAD_GPU = {**APU, "class/drm/card0/device/device": "0x73bf",
            "class/drm/card0/device/hwmon/hwmon5/power1_average": 0}
SLOW_METER = {f"class/hwmon/hwmon0/device/{name}": value for name, value in {
    "name": "power_meter", "power1_average": 300_000_000,
    "power1_average_interval": 300_000}.items()}
GRACE = {f"class/hwmon/hwmon{number}/device/{name}": value
         for number, (label, watts) in enumerate([("Grace", 100), ("CPU", 60)])
         for name, value in {"name": "power_meter", "power1_oem_info": f"{label} Power Socket 0",
                             "power1_average": watts * 10**6}.items()}
IN_A_CONTAINER = ("unshare", "--pid", "--kill-child", "--mount-proc") if os.geteuid() == 0 else ()

COUNTS = {"instructions", "instructions, every CPU", "instructions, shared CPU", "cycles",
          "cache misses, streaming", "cache misses, resident"}
TIMES = {"CPU time", "CPU time, shared CPU"}
ENERGY = {f"{domain} {check}" for domain in ("package", "dram", "node")
          for check in ("meter", "energy of a job", "energy adds up", "power rises",
                        "power is plausible")} - {"dram power rises"}


class Machine:
    """A scripted machine that counts what the loads do, with a self-test running on it. `scales`
    makes events or meters count that many times the truth, and `files` the meters' files."""

    def __init__(self, folder, scales={}, files={}, script={}, flags=(), before=None, uid=None,
                 form=("--json",), rapl=True, tree={}, cpu=INTEL, launcher=(), gpu=False,
                 range_uj=RANGE_UJ):
        folder.mkdir()
        sysfs = folder / "sys"
        write_tree(sysfs, {"cpuinfo": cpu, **tree})
        # Without `rapl`, the daemon does not find these.
        rapl_root = sysfs if rapl else folder / "unused"
        Powercap(rapl_root, ZONES)
        write_tree(rapl_root / "class/powercap", {
            "intel-rapl:0/constraint_0_max_power_uw": 95_000_000,
            "intel-rapl:0/constraint_0_power_limit_uw": 95_000_000,
            "intel-rapl:0/constraint_1_power_limit_uw": 114_000_000,
            **{f"{zone}/max_energy_range_uj": range_uj for zone in ZONES}})
        counted = {"instructions": "instructions", "cycles": "instructions",
                   "cache-misses": "misses"}
        script = {
            "topology": f"pack:1 l3:1(size={4 * MIB}) l2:{len(CPUS)}(size={MIB // 4}) "
                        f"l1d:1(size=32768) core:1 pu:1(indexes={','.join(map(str, CPUS))})",
            "busy": 0, "rates": {"page-faults": None}, "cache_bytes": 4 * MIB, "meters": {},
            "energy_files": {}, "sys": str(sysfs), **script,
            "per_work": {event: {kind: scales.get(event, 1)} for event, kind in counted.items()}
            | script.get("per_work", {})}
        per_watt = power_pmu(rapl_root, CPUS[0], dict.fromkeys(METERS, 1))
        for (code, units), (name, (zone, idle_w, busy_w)) in zip(per_watt.items(), METERS.items()):
            units *= scales.get(name, 1)
            script["meters"][code] = idle_w * units
            script["per_work"].setdefault(code, {"wall_ns": busy_w * units / 1e9})
            script["energy_files"][f"class/powercap/{zone}/energy_uj"] = {
                "idle_w": idle_w * files.get(name, 1), "busy_w": busy_w * files.get(name, 1),
                "range": range_uj, "unit_j": 1e-6}
        (folder / "script.json.work").touch()
        (folder / "script.json.work").chmod(0o666)
        self.daemon = Daemon(folder, "--sysfs", sysfs, "--interval", "1h", *flags, script=script,
                             env=nvml(folder, (500, os.getpid())) if gpu else {})
        self.daemon.start()
        if before:
            before(self.daemon)
        program = shutil.copy(SCRIPTED_CLIENT, folder) if uid else SCRIPTED_CLIENT
        self.process = subprocess.Popen(
            [*launcher, program, "doctor", "--self-test", "--sysfs", sysfs, *form, "--socket",
             self.daemon.socket], env=self.daemon.env, stdout=subprocess.PIPE, text=True, user=uid)
        self.output = None

    def close(self):
        self.process.kill()
        self.process.wait()
        self.daemon.stop()

    def finish(self):
        if self.output is None:
            self.output = self.process.communicate(timeout=120)[0]
        return self.output

    def check(self, name):
        return next(each for each in json.loads(self.finish())["checks"] if each["name"] == name)

    def results(self, wanted):
        """The names of the checks with that result. Without BPF, a busy host may keep the daemon
        from seeing the peak of memory, so that is listed only if it fails."""
        answer = json.loads(self.finish())
        failed = any(check["result"] == "FAIL" for check in answer["checks"])
        assert (self.process.returncode, answer["passed"]) == (int(failed), not failed)
        print(self.output)
        names = {check["name"] for check in answer["checks"] if check["result"] == wanted}
        return names if wanted == "FAIL" else names - {"peak memory"}


MACHINES = {
    "healthy": {},
    "text": {"form": (), "scales": {"instructions": 10}, "flags": ("--interval", "1s")},
    "wrong counters": {"scales": {"instructions": 0.1, "cycles": 8, "cache-misses": 0.1}},
    "wrong meters": {"scales": {"pkg": 0.5, "ram": 4}},
    "wrong firmware": {"scales": {"pkg": 4, "psys": 1.5}, "files": {"pkg": 4, "psys": 1.5}},
    "dead meters": {"scales": {"pkg": 0}, "files": {"pkg": 0},
                    "script": {"per_work": {"20:0x5": {}}}},
    "one deaf CPU": {"rapl": False, "script": {
        "multiplex": 0.5, "cache_bytes": MIB // 4,
        "per_work": {"instructions": {"instructions": 1, "cpus": str(CPUS[-1])}}}},
    "busy": {"script": {"busy": 0.5}, "before": lambda daemon: daemon.start_job("7", cpus=CPUS[0])},
    "cray": {"rapl": False, "cpu": ZEN, "tree": {**dict.fromkeys(CRAY, 1), **APU},
             "launcher": IN_A_CONTAINER,
             "script": {"energy_files": dict(CRAY), "cache_bytes": MIB // 4}},
    "grace": {"rapl": False, "tree": GRACE, "gpu": True},
    "frozen grace": {"rapl": False, "tree": {**GRACE, **DEAD_GPU}, "flags": ("--interval", "1s")},
    "paused": {"tree": SLOW_METER,
               "before": lambda daemon: daemon.call("POST", "/v1/pause")},
    **({"user": {"uid": USER}} if os.geteuid() == 0 else {}),
}


@pytest.fixture(scope="module")
def machines():
    """They run side by side, since each takes 16 s and little CPU time."""
    with scratch_folder() as folder:
        started = {}
        try:
            for name, options in MACHINES.items():
                started[name] = Machine(folder / str(len(started)), **options)
            yield started
        finally:
            for machine in started.values():
                machine.close()


def test_a_healthy_machine_passes(machines):
    machine = machines["healthy"]
    assert machine.results("pass") == COUNTS | TIMES | ENERGY
    assert machine.results("cannot check") == {"page faults"}
    assert machine.results("FAIL") == set()
    assert machine.check("package power rises")["measured"] == pytest.approx(70, rel=0.25)
    head = json.loads(machine.output)["machine"]
    assert os.uname().release in head["kernel"] and "L3 4 MiB" in head["cpu"]
    assert "rapl-perf" in head["sources"] and "cache-misses" in head["events"]
    assert head["node"].startswith("idle")


def test_a_cray_whose_misses_are_those_of_l2_passes_from_a_container(machines):
    machine = machines["cray"]
    assert machine.results("pass") == COUNTS | TIMES | ENERGY
    assert "cray/pm_counters" in machine.check("node meter")["truth"]
    assert machine.check("cache misses, resident")["truth"].endswith(" 64 KiB")
    assert machine.results("FAIL") == set() and "an APU" in machine.check("gpu meter")["reason"]


def test_meters_of_power_and_a_gpu_fail_nothing(machines):
    machine = machines["grace"]
    assert machine.results("FAIL") == set()
    assert {"package energy adds up", "package power is plausible"} <= machine.results("pass")
    assert {"package meter", "package power rises", "node meter",
            "GPUs"} <= machine.results("cannot check")


def test_a_frozen_sensor_and_a_dead_gpu_fail(machines):
    machine = machines["frozen grace"]
    assert machine.results("FAIL") == {"package power rises", "amdgpu"}
    assert machine.check("amdgpu")["reason"] == "GPU 0: its power reads 0"


@pytest.mark.slow
@pytest.mark.parametrize("busy_w, failed", [(400, set()), (300, {"node power rises"})])
def test_an_acpi_meter_may_lag_but_must_follow_the_load(folder, busy_w, failed):
    tree = {**SLOW_METER, "class/hwmon/hwmon0/device/power1_average_interval": 1000}
    machine = Machine(folder / "m", tree=tree, flags=("--interval", "1s"), range_uj=10**12)
    try:
        wait_for(lambda: any(job["runtime_s"] > 6
                             for job in machine.daemon.get("/v1/jobs")["jobs"]), 60)
        overwrite(folder / "m/sys/class/hwmon/hwmon0/device/power1_average", busy_w * 10**6)
        assert machine.results("FAIL") == failed
        assert failed or "node power rises" in machine.results("pass")
    finally:
        machine.close()


def test_its_runs_are_in_nobody_elses_sums(machines):
    machines["healthy"].finish()
    daemon = machines["healthy"].daemon
    runs = daemon.get("/v1/jobs")["jobs"]
    assert [(run["app"], run["outcome"]) for run in runs] == [
        ("coretally-self-test", "completed")] * 8
    assert daemon.get("/v1/waste") == {"apps": [], "users": []}
    assert daemon.get("/v1/apps")["apps"] == []


def test_counters_with_a_wrong_scale_fail(machines):
    machine = machines["wrong counters"]
    assert machine.results("FAIL") == COUNTS - {"cache misses, resident"}
    assert machine.check("instructions")["reason"] == "the daemon's figure is too low"


def test_a_deaf_cpu_and_misses_of_the_wrong_cache_fail_but_multiplexing_does_not(machines):
    machine = machines["one deaf CPU"]
    deaf = {"instructions, every CPU"} if len(CPUS) > 1 else set()
    assert machine.results("FAIL") == deaf | {"cache misses, resident"}
    assert {"instructions", "cycles"} <= machine.results("pass")
    assert {"package meter", "dram meter", "node meter"} <= machine.results("cannot check")
    assert f"CPU {CPUS[0]}," in machine.check("instructions, every CPU")["truth"]


def test_meters_with_a_wrong_scale_fail(machines):
    assert machines["wrong meters"].results("FAIL") == {
        "package meter", "package energy of a job", "dram meter", "dram energy of a job"}


def test_a_wrong_scale_in_the_files_too_fails_by_the_power_limit(machines):
    # The daemon soon gives up a meter of the node that reads far less than the packages.
    assert machines["wrong firmware"].results("FAIL") - {"node meter"} == {
        "package power is plausible", "node power is plausible"}


def test_a_dead_meter_and_one_that_ignores_the_load_fail(machines):
    machine = machines["dead meters"]
    assert machine.results("FAIL") == {
        "package meter", "node meter", "node energy of a job", "node power rises"}
    assert "the meter package-0 " in machine.check("package meter")["reason"]


def test_a_busy_node_is_named_and_fails_nothing(machines):
    machine = machines["busy"]
    assert machine.results("FAIL") == set()
    assert {"package meter", "CPU time"} <= machine.results("pass")
    assert {"instructions, every CPU", "package power rises",
            "package energy adds up"} <= machine.results("cannot check")
    head = json.loads(machine.output)["machine"]["node"]
    assert head.startswith("NOT IDLE") and "1 other job" in head


def test_a_pause_and_a_slow_meter_leave_their_figures_unchecked(machines):
    machine = machines["paused"]
    assert machine.results("pass") == TIMES | {
        name for name in ENERGY if not name.startswith("node") or name.endswith("adds up")}
    assert machine.results("FAIL") == set()
    assert "averages over 300 s" in machine.check("node power rises")["reason"]
    assert "coretally resume" in machine.check("instructions")["remedy"]


@needs_root
def test_an_ordinary_user_checks_all_but_energy(machines):
    machine = machines["user"]
    assert machine.results("pass") == COUNTS | TIMES
    assert machine.results("FAIL") == set()
    assert "root" in machine.check("package meter")["remedy"]


def test_the_text_can_go_into_a_bug_report(machines):
    machine = machines["text"]
    lines = [" ".join(line.split()) for line in machine.finish().splitlines()]
    assert machine.process.returncode == 1
    assert lines[0].startswith("version coretally ") and os.uname().release in lines[1]
    for start in ("FAIL instructions ", "pass package energy adds up ", "cannot check page faults"):
        assert any(line.startswith(start) for line in lines), machine.output
    assert "bug report" in lines[-1]


def loads_of(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["interrupt", "kill"])
def test_no_load_or_job_is_left_behind(daemon, number):
    with subprocess.Popen([CLIENT, "doctor", "--self-test", "--socket", daemon.socket],
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as test:
        job, = wait_for(lambda: daemon.get("/v1/jobs")["jobs"])
        load, = wait_for(lambda: loads_of(test))
        test.send_signal(number)
        assert test.wait(30) == -number

    def gone():
        try:
            return ") Z " in Path(f"/proc/{load}/stat").read_text()
        except OSError:
            return True

    wait_for(gone)
    wait_for(lambda: not daemon.get("/v1/status")["jobs_running"], 30)
    assert number == signal.SIGKILL or daemon.job(job["id"])["outcome"] == "killed"


def test_what_keeps_it_from_running_is_named(daemon, folder):
    done = coretally("doctor", "--self-test", "--socket", folder / "none", check=False)
    assert done.returncode == 1 and "cannot reach coretallyd" in done.stderr
    done = daemon.client("doctor", "--self-test", "--sysfs", folder / "none", check=False)
    assert done.returncode == 1 and f"cannot open {folder}/none" in done.stderr
    assert daemon.client("doctor", "--sysfs", "/sys", check=False).returncode == 2


@pytest.mark.slow
@pytest.mark.parametrize("attribution", ["exact", "cpus"])
def test_this_machine_passes(start_daemon, attribution):
    daemon = start_daemon("--interval", "1s", "--attribution", attribution)
    if attribution == "exact":
        need_exact(daemon)
    started = time.monotonic()
    done = daemon.client("doctor", "--self-test", "--json", check=False)
    assert done.returncode == 0 and time.monotonic() - started < 60, done.stdout + done.stderr
    checks = json.loads(done.stdout)["checks"]
    passed = {each["name"] for each in checks if each["result"] == "pass"}
    assert passed >= TIMES
    if attribution == "exact":
        assert passed >= {"page faults", "peak memory"} | (COUNTS if HAS_PMU else set())
