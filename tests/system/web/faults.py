"""Data that is missing, partial, stale or failing."""
import contextlib
import json
import re
import signal
import sqlite3

from harness import wait_for
from records import import_records, record


def test_an_empty_daemon_names_the_next_step(start_daemon, page, visit):
    daemon = start_daemon(script={})
    daemon.wait_ticks()
    assert "no working energy meter; see the remedy" in visit(daemon)
    assert "modprobe" in page.follow("the remedy")
    for view, step in [("jobs", "coretally run"), ("apps", "coretally run"),
                       ("bandwidth", "coretally bandwidth measure")]:
        assert step in page.go(view)
        page.picture(f"empty-{view}")


def test_a_site_gives_each_runs_own_reason(daemon, page, visit):
    import_records(daemon, [
        record("bare", "a", 9, cpu_s=9), record("told", "a", 9, reason="its meter was dead"),
        *(record("twins", "b", 90, host="localhost", daemon_id=name, cpu_s=used)
          for name, used in [("aaaa", 11), ("bbbb", 22)]),
        record("in", "inner", 3600, within="bare", cpu_count=4, energy_j={"package": 3.6e6}),
        record("cut", "gone", 7200, state="lost", cpu_count=4)])
    assert "Energy" in visit(daemon, "jobs/told").split("not measured (its meter was dead)")[0]
    for view in "jobs/bare", "apps/a", "jobs", "apps":
        assert not re.search("remedy|this (node|machine)|sysfs", page.go(view))
    page.go("jobs/twins")
    assert "CPU time\n22 s" in page.follow("localhost (bbbb)")
    assert "Runs\n1 nested\nCore-hours\n4\nEnergy\n1 kWh" in page.go("apps/inner")
    assert "Runs\n1 lost\nCore-hours\n8" in page.go("apps/gone")


def test_a_part_is_marked_as_one(daemon, page, visit):
    parts = {"package": 1e6, "dram": 2e5}
    import_records(daemon, [
        *(record(str(i), "mixed", 10, energy_j={**parts, "node": None if i else 1.5e6}, threads=1,
                 exit_code=None) for i in range(10)),
        *(record("wide", "gap", 16, host=f"n{i}", nodes=4, cpu_s=6, measured_s=6, outcome="timeout",
                 energy_j={"package": 100}, limits="steps were dropped") for i in range(3))])
    text = visit(daemon, "apps/mixed")
    assert "3.42 kWh" in text and "123 kW" in text and "Outcome unknown" in text
    text = page.go("jobs/wide")
    assert "Only in part: 37.5% of the time, 3 of 4 nodes, over a limit" in text
    assert "timeout" in text and "Some totals are short: steps were dropped" in text
    assert "<0.0001 kWh\n(3 of 4 nodes, over a limit)" in page.go("jobs")
    assert "300 J\n(3 of 4 nodes, over a limit)" in page.go("jobs?app=gap")
    assert "(37.5% of the time, nodes missing in 1 run" in page.go("apps")


def test_a_part_that_fails_is_not_called_unmeasured(site, page, visit):
    visit(site, "status")
    page.js("window.fetch = ((real) => (url, options) => /series|profile|scaling|waste/.test(url)"
            " ? Promise.reject() : real(url, options))(fetch)")
    for view, parts in [("jobs/481777", ["Where its time went", "Its time line"]),
                        ("apps/lmp", ["Where its time went", "Scaling"]),
                        ("apps", ["Waste", "Where all their time went"])]:
        assert re.findall("(.*): this could not be loaded", page.go(view)) == parts


def test_faults_are_shown_as_doctor_says_them(start_daemon, page, visit):
    daemon = start_daemon(script={})
    daemon.stop()
    daemon.database.write_bytes(b"damage" * 5000)
    daemon.start().client("pause")

    def faults():
        checks = json.loads(daemon.client("doctor", "--json", check=False).stdout)["checks"]
        return [check for check in checks
                if check["state"] == "problem" or check["name"] == "pause"]
    visit(daemon, "status")
    assert len(faults()) == 2
    for view in "jobs", "status", "apps":
        text = page.go(view)
        assert all(check["detail"][1:] in text and check["remedy"] in text for check in faults())
    page.picture("faults")


def test_an_unreadable_database_is_no_empty_node(start_daemon, page, visit):
    daemon = start_daemon(script={})
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.database)) as db:
        db.executescript("DROP INDEX runs_listed; DROP INDEX runs_by_start")
    text = visit(daemon.start(), "jobs")
    assert "Stored runs cannot be read now" in text and "No job yet" not in text
    assert "stored runs cannot be read now" in daemon.client("doctor", check=False).stdout
    page.picture("unreadable")


def test_a_view_that_is_not_fresh_says_so(start_daemon, page, visit):
    daemon = start_daemon(script={})
    daemon.start_job("41", cpus="0")
    daemon.wait_ticks()
    assert re.search(r"sample of \d\d:\d\d:\d\d", visit(daemon, "node"))
    page.js("getSelection().selectAllChildren(document.querySelector('h1'))")
    page.wait_text("Held at")
    daemon.process.send_signal(signal.SIGSTOP)
    page.js("getSelection().removeAllRanges()")
    assert "The figures shown are from" in page.wait_text("not answering")
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: page.count(".stale") == 0, 60)

    page.go("jobs")
    page.mouse("mousePressed", "td a")
    page.redraw_unasked()
    page.mouse("mouseReleased", "td a")
    page.wait_text("Job 41")
    daemon.stop()
    page.redraw_unasked()
    assert "Job 41" in page.wait_text("The daemon is not answering.")
