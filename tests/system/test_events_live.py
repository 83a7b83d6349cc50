"""Derived events and rotation in a running daemon."""
import os
import subprocess
import sys

import pytest

from harness import BUILD, DAEMON, ROOT, wait_for
from machine import need_exact, write_tree

SITE = """\
CPU,*
EVENT,weighted,DERIVED_INFIX,2*N0+N1,page-faults,context-switches
EVENT,per_switch,DERIVED_POSTFIX,N0|N1|/|,page-faults,context-switches
EVENT,broken,DERIVED_INFIX,N0+,page-faults
"""
PAGES = 20000
TOUCH_PAGES = f"""
import mmap, time
time.sleep(0.05)
memory = mmap.mmap(-1, {PAGES} * mmap.PAGESIZE)
memory.madvise(mmap.MADV_NOHUGEPAGE)
for page in range({PAGES}):
    memory[page * mmap.PAGESIZE] = 1
"""


@pytest.fixture
def site(folder):
    (folder / "site.csv").write_text(SITE)
    return folder / "site.csv"


def test_a_derived_event_is_right_for_a_real_job(start_daemon, site):
    daemon = need_exact(start_daemon("--definitions", site, "--events", "weighted,per_switch"))
    described = daemon.get("/v1/events")
    assert described["events"][0]["available"], described["events"][0]["reason"]
    assert "site.csv:4: broken: " in daemon.log
    assert {"name": "per_switch", "formula": "page-faults / context-switches",
            "kind": "event"} in described["metrics"]

    daemon.client("run", "--", sys.executable, "-c", TOUCH_PAGES)
    run = wait_for(lambda: daemon.get("/v1/jobs?state=finished")["jobs"])[0]
    assert run["attribution"] == "exact", run["reason"]
    counters = run["counters"]
    faults, switches = counters["page-faults"], counters["context-switches"]
    assert PAGES <= faults < 1.25 * PAGES
    assert counters["weighted"] == 2 * faults + switches
    assert counters["per_switch"] == pytest.approx(faults / switches, rel=1e-9)


def test_asking_for_a_broken_definition_names_its_line(folder, site):
    (folder / "empty.conf").touch()
    done = subprocess.run([DAEMON, "--config", folder / "empty.conf", "--check", "--definitions",
                           site, "--events", "broken"], capture_output=True, text=True, timeout=60)
    assert done.returncode != 0 and "site.csv:4: broken: the formula ends" in done.stderr


HOST_CPUS = ["icx", "amd64_fam19h_zen3", "knl"]


@pytest.mark.parametrize("host_cpu", HOST_CPUS)
def test_saved_machines_replay_alike_on_any_host(host_cpu):
    """LIBPFM_FORCE_PMU makes libpfm4 take the host for that CPU."""
    done = subprocess.run([BUILD / "tests/test_event_plan"], cwd=ROOT, capture_output=True,
                          text=True, env={**os.environ, "LIBPFM_FORCE_PMU": host_cpu})
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("cpuinfo, config", [
    ("", None), ("vendor_id : GenuineIntel\ncpu family : 6\nmodel : 143", "0x40c7")])
def test_the_scripted_cpu_is_the_same_on_any_host(start_daemon, folder, cpuinfo, config):
    script = {"any_event": True, "sys": str(write_tree(folder / "sys", {"cpuinfo": cpuinfo}))}
    first, *others = (
        start_daemon("--events", "FP_ARITH_INST_RETIRED:512B_PACKED_DOUBLE,cache,PAPI_BR_MSP",
                     script=script, env={"LIBPFM_FORCE_PMU": host_cpu}).get("/v1/events")["events"]
        for host_cpu in HOST_CPUS)
    assert first[0]["events"][0]["config"] == config
    for other in others:
        assert [each["events"] for each in other] == [each["events"] for each in first]


def scripted_run(daemon, ticks):
    daemon.start_job("1", cpus="0-3", app="a")
    daemon.wait_ticks(ticks)
    return daemon.end_job("1")


def test_thirty_events_on_four_counters(start_daemon):
    rates = {"cycles": 2e9, "instructions": 3e9}
    rates.update({f"r{config:x}": (config + 1) * 1e6 for config in range(100, 128)})
    daemon = start_daemon("--events", ",".join(rates), "--interval", "20ms",
                          script={"counters": 4, "any_event": True})
    run = scripted_run(daemon, 60)
    assert daemon.get("/v1/apps/a/runs?normalized=true")["runs"][0]["papi_tot_cyc"] == 1
    assert daemon.get("/v1/events")["rotating"]
    errors = [abs(run["counters"][name] / (4 * rate * run["runtime_s"]) - 1)
              for name, rate in rates.items()]
    assert max(errors) < 0.02
    assert all(0 < coverage < 0.5 for coverage in run["coverage"].values())
    assert run["coverage"]["cycles"] == run["coverage"]["instructions"]
    assert run["metrics"]["ipc"] == pytest.approx(1.5, rel=1e-3)


def test_a_sum_of_more_events_than_counters(start_daemon, folder):
    (folder / "long.csv").write_text("EVENT,long,DERIVED_ADD,r1,r2,r3,r4,r5,r6\n")
    daemon = start_daemon("--definitions", folder / "long.csv", "--events", "long",
                          "--interval", "20ms", script={"counters": 4, "any_event": True})
    run = scripted_run(daemon, 20)
    assert run["counters"]["long"] == pytest.approx(4 * 27e6 * run["runtime_s"], rel=0.02)
