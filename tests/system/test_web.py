"""The web page and a job's HTML report, in headless Chromium."""
import contextlib
import datetime
import http.server
import json
import os
import random
import re
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from pathlib import Path

import pytest

from browser import DESK, PHONE, Page, chromium
from harness import Daemon, needs_root, outside_data, quote, wait_for
from machine import HAS_PMU
from records import import_records, numa_matrix, record
from site_records import STEP_S, array_tasks, site_runs, wide_job
from test_slow_nodes import Cluster

webdriver = pytest.importorskip("selenium.webdriver")
pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs chromium-driver")

MARKUP = "</script><img src=x onerror=alert(1)>&amp;#?%\"'"
SITE_END = 1798761600  # 2027-01-01T00:00:00Z


@pytest.fixture(scope="module")
def browser():
    with chromium(webdriver) as driver:
        yield driver


@pytest.fixture
def page(browser, start_daemon):
    """Leaves the page before the daemons stop."""
    page = Page(browser)
    page.reset()
    yield page
    browser.get("about:blank")


@pytest.fixture
def visit(page):
    return lambda daemon, view="", **options: page.open(f"{daemon.url}/#/{view}", **options)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """No test changes it."""
    daemon = Daemon(tmp_path_factory.mktemp("w"), "--interval", "60s", script={}).start()
    import_records(daemon, [
        *site_runs(109, SITE_END), *wide_job("481777", SITE_END - 9000),
        *wide_job("481778", SITE_END - 19000, steps=48, pair=0.4),
        *array_tasks(490000, SITE_END - 400000, 20)])
    daemon.call("PUT", "/v1/bandwidth", {**numa_matrix(2, 2), "host": "n001"})
    yield daemon
    daemon.stop()


def job_ids(page):
    return page.js("[...document.querySelectorAll('td:first-child a')]"
                   ".map(link => link.hash.match(/jobs.(.*)[?]/)[1])")


def listed(daemon, query):
    return [run["id"] for run in daemon.get(f"/v1/jobs?fields=id&{query}")["jobs"]]


def scaling_study(app):
    noise = random.Random(6)
    runs = []
    for number, threads in enumerate([1, 2, 4, 8, 16, 32, 64] * 4):
        misses = noise.uniform(1e9, 4e9)
        runtime_s = 600 / threads + 12 + threads / 3 + misses / 1e9
        cycles = 2e9 * runtime_s * threads
        runs.append(record(
            f"{4600 + number}", app, runtime_s, ranks=1, threads=threads, cpu_count=threads,
            cpu_s=runtime_s * threads * 0.97, tags={"size": "large"},
            counters={"cycles": cycles, "instructions": 1.8e12, "cache-misses": misses},
            energy_j={"package": runtime_s * (70 + 3.5 * threads)}))
    return runs


def test_real_data_with_markup_in_every_name(daemon, page, visit, folder):
    shell = folder / "<img src=x>"
    shutil.copy("/bin/sh", shell)
    daemon.client("run", "--id", MARKUP, "--app", MARKUP, "--name", MARKUP, "--tag", f"k={MARKUP}",
                  "--threads", 1, "--", shell, "-c", "for i in $(seq 200000); do :; done")
    daemon.start_job(f"2{MARKUP}", user=MARKUP, cpus="0")
    daemon.wait_ticks(2)

    assert f"2{MARKUP}" in visit(daemon)
    assert page.count(".cpu") == daemon.get("/v1/status")["cpus"]
    page.picture("real-node")
    page.follow("Jobs")
    job = page.follow(MARKUP)
    assert f"Job {MARKUP}" in job and f"k={MARKUP}" in job and page.count("canvas") > 0
    assert os.geteuid() != 0 or "<img src=x> (" in job and "Core L#" in job
    if not HAS_PMU:
        assert f"not measured ({daemon.get('/v1/events')['events'][0]['reason']}; see" in job
    assert job.index("CPUs busy") < job.index("Context switches per second")
    page.picture("real-job")
    assert "None is stored" in page.follow(MARKUP)
    page.picture("real-app")
    assert MARKUP in page.follow("Applications")

    daemon.client("job", MARKUP, "--html", folder / "report.html")
    daemon.stop()
    report = page.open((folder / "report.html").as_uri())
    assert f"Job {MARKUP}" in report and f"k={MARKUP}" in report and page.count("canvas") > 0
    assert page.count(":not(.tabs) > a") == 0
    assert page.js("performance.getEntriesByType('resource').length") == 0


def rapl(folder):
    """A /sys with the perf PMU of RAPL, whose events are 0x2 and 0x3 of type 30."""
    files = {"type": "30", "cpumask": "0", "events/energy-pkg": "event=0x02",
             "events/energy-ram": "event=0x03", "events/energy-pkg.scale": "1e-6",
             "events/energy-ram.scale": "1e-6"}
    for name, text in files.items():
        path = folder / "sys/bus/event_source/devices/power" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return folder / "sys"


def knights_landing():
    """The recording where it is at hand, and otherwise a machine of the same shape."""
    try:
        return str(outside_data("topologies/knl-snc4-flat-hwloc1.xml"))
    except pytest.skip.Exception:
        return "pack:1 numa:4 core:17 pu:4"


# The lowest contrast of text on its cell, over the whole ramp, as WCAG defines it.
CONTRAST = """Math.min(...Array.from({length: 21}, (_, step) => {
  const style = getComputedStyle(heat(document.querySelector(".cpu"), step / 20));
  const [a, b] = [style.color, style.backgroundColor].map((colour) => {
    const pen = Object.assign(el("canvas").getContext("2d"), {fillStyle: colour});
    pen.fillRect(0, 0, 1, 1);
    const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data].map((part) => part / 255)
      .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  });
  return Math.max(a / b, b / a);
}))"""


def test_272_cpus(start_daemon, page, visit, folder):
    jobs = {"4711": ("lmp", "0-33,68-101,136-169,204-237"), "4712": ("gmx", "36-51,104-119"),
            "4713": ("python3", "52-63")}
    busy = {"0-33,68-101": 0.99, "136-169,204-237": 0.8, "36-51,104-119": 0.6, "52": 1}
    script = {"topology": knights_landing(), "busy": busy, "offline": "270-271",
              "meters": {"30:0x2": 187e6, "30:0x3": 13.6e6}, "rates": {"cpu-migrations": 0}}
    daemon = start_daemon("--sysfs", rapl(folder), "--interval", "250ms", script=script)
    for job, (app, cpus) in jobs.items():
        daemon.start_job(job, app=app, cpus=cpus, uid=4242, user="u4242")
    wait_for(lambda: daemon.job("4713")["findings"], 60)

    visit(daemon, "node")
    page.wait_text("187 W")
    assert (page.count(".cpu"), page.count(".core"), page.count(".cpu.offline")) == (272, 68, 2)
    assert page.js("document.querySelector('.map').offsetHeight") < 400
    page.picture("node")
    pointer = page.mouse("mouseMoved", "[aria-label^='CPU 36:']")
    tip = wait_for(lambda: page.js("!tip.hidden && [tip.innerText, tip.offsetLeft, tip.offsetTop]"))
    assert "Job 4712 · gmx" in tip[0] and abs(tip[1] - pointer["x"]) + tip[2] - pointer["y"] < 50
    assert page.js("new Set([...document.querySelectorAll('.cpu')]"
                   ".map(cpu => getComputedStyle(cpu).borderBottomColor)).size") == 4
    for scheme in "dark", "light":
        page.set_scheme(scheme)
        assert page.js(CONTRAST) >= 4.5

    page.choose("Job", "4713")
    assert page.count(".cpu:not(.dim)") in (1, 12)
    page.choose("Show", "event:cycles")
    page.open(page.driver.current_url)
    assert page.js("document.getElementById('Show').value") == "event:cycles"
    daemon.rescript({**script, "busy": 0})
    page.wait_text("Busy\n0%")
    job = page.follow("4713")
    assert job.index("It has been running") < job.index("Over time")
    assert page.count(".cpu") == 12
    page.picture("job")


def test_jobs_are_searched_sorted_and_paged(site, page, visit):
    assert "1 to 50 of 131 jobs" in visit(site) and job_ids(page) == listed(site, "")
    page.js("scrollTo(0, 900)")
    assert "51 to 100 of 131" in page.follow("Older") and page.js("scrollY") == 0
    page.driver.back()
    page.wait_text("1 to 50 of 131")
    assert "1 to 50 of 131" in page.settle() and page.js("scrollY") == 900
    page.follow("Older")
    assert "101 to 131" in page.follow("Older") and "51 to 100" in page.follow("Newer")

    page.follow("Core-hours")
    assert job_ids(page) == listed(site, "sort=core_hours")
    page.follow("Core-hours")
    assert job_ids(page) == listed(site, "sort=core_hours&reverse")
    page.fill("app", "lmp ")
    page.redraw_unasked()
    page.submit("search", "MELT ")
    assert "melt-512k" in page.settle() and job_ids(page) == ["481778", "481777"]
    assert page.js("here().query.app") == "lmp"
    assert "No job matches" in page.choose("State", "timeout")
    page.follow("Clear the search and filters")
    page.submit("host", "n002")
    page.settle()
    assert "481777" in job_ids(page) and job_ids(page) == listed(site, "host=n002")


def test_a_link_shows_the_same_rows_in_any_zone_and_later(site, page, visit):
    page.set_zone("Europe/Berlin")
    visit(site, "jobs")
    page.fill("until", "2026-12-31")
    page.submit("since", "2026-12-30 9:00")
    page.settle()
    wanted = listed(site, "since=2026-12-30T08:00:00Z&until=2026-12-30T23:00:00Z")
    assert job_ids(page) == wanted and len(wanted) == 15
    page.set_zone("America/Chicago")
    page.open(page.driver.current_url)
    assert job_ids(page) == wanted
    assert page.js("document.getElementsByName('since')[0].value") == "2026-12-30 02:00"

    before = time.time()
    page.go("jobs?since=2h")
    assert before - 7201 <= page.js("Date.parse(here().query.since)") / 1000 <= time.time() - 7200
    page.go("apps")
    page.follow("Link to these rows")
    assert before <= page.js("Date.parse(here().query.until)") / 1000 <= time.time()


def test_a_link_to_a_report_keeps_the_period_before(site, page, visit):
    page.set_zone("Europe/Berlin")
    visit(site, "report")
    page.choose("Period", "Last month")
    query = page.js("here().query")
    days = [datetime.datetime.fromisoformat(query[name][:-1]) + datetime.timedelta(hours=2)
            for name in ("previous_since", "since")]
    assert [day.day for day in days] == [1, 1] and (days[1].month - days[0].month) % 12 == 1
    page.submit("until", "now")
    page.settle()
    assert page.js("here().query").keys() == {"since", "until"}

    page.set_zone("America/Chicago")
    assert "against the period from 2026-12-27 18:00" in page.go(
        "report?since=2026-12-31T00:00:00Z&until=2027-01-01T00:00:00Z"
        "&previous_since=2026-12-28T00:00:00Z")


def test_a_view_that_was_left_does_not_come_back(site, page, visit):
    visit(site, "status")
    page.driver.execute_async_script("""
        history.replaceState(null, "", "#/report");
        const left = render();
        history.replaceState(null, "", "#/apps");
        Promise.all([left, render()]).then(arguments[0])""")
    assert "Waste" in page.settle() and page.js("location.hash") == "#/apps"


def test_a_part_that_fails_is_not_called_unmeasured(site, page, visit):
    visit(site, "status")
    page.js("window.fetch = ((real) => (url, options) => /series|profile|scaling|waste/.test(url)"
            " ? Promise.reject() : real(url, options))(fetch)")
    for view, parts in [("jobs/481777", ["Where its time went", "Its time line"]),
                        ("apps/lmp", ["Where its time went", "Scaling"]),
                        ("apps", ["Waste", "Where all their time went"])]:
        assert re.findall("(.*): this could not be loaded", page.go(view)) == parts


def test_a_jobs_gpus_over_time(daemon, page, visit):
    runs = wide_job("1", SITE_END - 9000)
    for run, busy in zip(runs, [1, 3]):
        run.update(gpus=4, gpu_utilization=busy / 8)
        run["timeline"]["gpu_busy_s"] = [0] * 30 + [busy * STEP_S] * 30
    import_records(daemon, runs)
    assert "GPU use" in visit(daemon, "jobs/1")
    points = page.js("Chart.getChart(document.querySelector('[aria-label=\"GPU use\"]'))"
                     ".data.datasets[0].data")
    assert {(point["x"] > 30 * STEP_S, point["y"]) for point in points[1:]} == \
        {(False, 0), (True, 0.5)}


def test_the_page_and_the_client_show_the_same_cells(site, page, visit):
    visit(site)
    for view, columns in [("jobs", ["Runtime", "Core-hours", "CPU use", "Energy", "State"]),
                          ("apps", ["Runs", "Core-hours", "Used", "CPU use", "Energy"])]:
        page.go(view)
        lines = site.client(view, env={"TZ": "UTC"}).stdout.splitlines()[1:]
        for row, line in zip(page.rows(), lines, strict=True):
            cells = re.split(" {2,}", line)
            assert next(iter(row.values())).split("\n")[0] == cells[0]
            assert {" ".join(row[name].replace(",", "").split()) for name in columns} <= set(cells)
    assert "(no application)" in page.settle() and "kWh" in page.rows()[0]["Energy"]
    page.follow("(no application)")
    assert job_ids(page) == listed(site, "no_app")
    page.go("apps?sort=runs&until=2026-12-28T00:00:00Z")
    page.submit("search", "p")
    page.settle()
    apps = site.get("/v1/apps?sort=runs&until=2026-12-28T00:00:00Z&search=p")["apps"]
    assert [(row["Application"], row["Runs"]) for row in page.rows()] == \
        [(app["app"], str(app["runs"])) for app in apps]


def test_a_job_leads_with_its_verdict(site, page, visit, folder):
    text, run = visit(site, "jobs/481777"), site.job("481777")
    verdict = run["verdict"]
    assert verdict["sbatch"] and run["findings"]
    order = [verdict["summary"], *(use["text"] for use in verdict["use"]),
             run["findings"][0]["advice"], *verdict["sbatch"], "Core-hours", "1.59 kWh",
             "Where its time went", "46% MPI", "PairLJCut", "Rank 63", "Shares over time",
             "Over time\nCPUs busy", "In use", "Written", "Power", "Roofline", "Account\nchem",
             "Context switches"]
    assert sorted(order, key=text.index) == order
    assert "232 GFLOP/s, at 2 operations for each byte" in text
    assert "Memory: 242 GB/s" in text and "That traffic is 48% of" in text
    assert not re.search("_share|_ghz|ipc|fp-operations", text)
    page.picture("site-job")
    functions = site.get("/v1/jobs/481777/profile")["functions"]
    assert [row["Share"] for row in page.rows()] == [f"{row['share']:.1%}" for row in functions]
    assert page.count(".ranks > div") == 64

    site.client("job", "481777", "--html", folder / "report.html")
    report = page.open((folder / "report.html").as_uri())
    assert report.split("started")[1].split() == re.sub(
        "Compare with another|Download for speedscope|Choose a node.*", "",
        text.split("started")[1]).split()
    assert page.follow("Libraries") and page.rows()[0]["Library"] == "liblammps.so.0"


def test_profiles_of_applications_and_a_comparison(site, page, visit):
    assert "Where all their time went" in visit(site, "apps")
    app = page.follow("lmp")
    assert "PairLJCut" in app and re.search(r"Only in part: [\d.]+% of the CPU time", app)
    page.go("jobs/481777")
    assert "Give the ids of two jobs" in page.follow("Compare with another")
    page.submit("b", "481778")
    text = page.settle()
    said = re.search(r"(?s)B took.*?chance\.", site.client("compare", 481777, 481778).stdout)[0]
    assert " ".join(said.split()) in text and "LAMMPS_NS::PairLJCut::compute" in text
    assert page.rows()[0] == {"Of a run": "Runtime", "A": "2h 08m", "B": "1h 42m", "Change": "-20%"}
    page.set_zone("Europe/Berlin")
    assert "B took" in page.go("compare?app=lmp&a=..2026-12-30&b=2026-12-30..")
    assert page.js("here().query.b") == "2026-12-29T23:00:00Z.."
    assert "There is no job" in page.go("compare?a=481777&b=absent", refused=True)


def test_an_array_shows_its_tasks(site, page, visit):
    assert "18 completed, 2 out of memory" in visit(site, "jobs/490000")
    assert [row["Task"] for row in page.rows()[:3]] == ["490000_6", "490000_13", "490000_0"]
    task = page.follow("490000_13")
    assert "It ran out of memory" in task and "490000, task 13" in task
    page.go("jobs?search=490000_13")
    assert job_ids(page) == ["490013"]


def test_the_report_and_its_csv(site, page, visit, folder):
    period = "since=2026-12-30T00:00:00Z&until=2027-01-01T00:00:00Z"
    assert "Slow nodes" in visit(site, f"report?{period}")
    page.choose("By", "user")
    rows = site.get(f"/v1/report?{period}&by=user")["rows"]
    assert [(row["User"], float(row["Core-hours"])) for row in page.rows()] == \
        [(row["key"], pytest.approx(row["core_hours"], rel=0.005)) for row in rows]
    page.devtools("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(folder)})
    page.js("document.querySelector('button.quiet').click()")
    wanted = site.request("GET", f"/v1/report?{period}&by=user&format=csv").text
    saved = folder / "coretally-by-user.csv"
    wait_for(lambda: saved.exists() and saved.read_bytes().decode() == wanted, 60)
    page.follow(rows[0]["key"])
    assert job_ids(page) == listed(site, f"{period}&user={rows[0]['key']}")
    assert "No job ran in this period" in page.go("report?until=2020-01-01T00:00:00Z")


def test_a_site_opens_on_its_jobs_and_names_a_slow_node(start_daemon, page, visit):
    site = start_daemon("--role", "site")
    assert "No job yet" in visit(site) and "Node" not in page.js("nav.innerText")
    cluster = Cluster(1)
    cluster.change("n02", ghz=0.8)
    job = cluster.add_job(cluster.hosts[:8])
    cluster.send(site)
    [slow] = site.get("/v1/slow-nodes")["nodes"]
    assert slow["message"] in page.go("report?since=2020-01-01")
    page.picture("slow-node")
    page.follow("n02")
    assert job_ids(page) == [job]


def test_every_view_fits_a_phone(site, page, visit):
    page.resize(PHONE)
    visit(site)
    for view in "jobs", "jobs/481777", "apps", "apps/lmp", "node", "status", "bandwidth", \
            "jobs/490000", "report?since=2026-12-30", "compare?a=481777&b=481778":
        page.go(view)
        assert page.js("[...document.querySelectorAll('.scroll')]"
                       ".every(box => box.scrollWidth <= box.clientWidth)"), view


def test_scaling_model_and_matrix(daemon, page, visit, folder):
    runs = scaling_study("lmp")
    for run in runs:
        run["counters"]["PAPI_TOT_CYC"] = run["counters"].pop("cycles")
        run["counters"]["LONGEST_LAT_CACHE.MISS"] = run["counters"].pop("cache-misses")
    import_records(daemon, runs)
    daemon.client("model", "fit", "--app", "lmp", "--output", folder / "model.json")
    daemon.call("PUT", "/v1/bandwidth", numa_matrix(8, 4))

    app = visit(daemon, "apps/lmp")
    assert "32 threads fastest" in app and "papi" not in app.lower() and page.count("canvas") == 3
    page.submit("change", "cache-misses=-20")
    answer = page.settle()
    assert "A typical run" in answer and "Energy of the run" in answer
    page.picture("app")
    assert "Speed-up" not in page.choose("The problem", "weak")
    assert "Waste by user" in page.follow("Applications")
    assert "30,300" in page.follow("Bandwidth") and page.count(".matrix td") == 3 * 64
    page.picture("bandwidth")

    def model(target, kind, **shares):
        return {"target": target, "kind": kind,
                "terms": [{"coefficient": 1, "input": "PAPI_TOT_CYC"}],
                "ranking": [{"counter": name, "share_percent": share}
                            for name, share in shares.items()]}
    daemon.call("PUT", "/v1/apps/lmp/model", {
        "version": 1, "models": [model("runtime_s", "runtime", PAPI_TOT_CYC=100)],
        "inputs": [{"name": "PAPI_TOT_CYC", "role": "cycles", "least": 1, "most": 9, "typical": 5}],
        "cycles": {**model("PAPI_TOT_CYC", "other", PAPI_TOT_INS=70, PAPI_L3_TCM=30),
                   "terms": [{"coefficient": 1}]}})
    app = page.go("apps/lmp")
    assert re.search(r"Runtime\s+Instructions 70%\s*Last-level cache misses 30%", app), app
    assert "Predict\n" not in app and "Record runs at other sizes" in app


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


def test_an_empty_daemon_names_the_next_step(start_daemon, page, visit):
    daemon = start_daemon(script={})
    daemon.wait_ticks()
    assert "no working energy meter; see the remedy" in visit(daemon)
    assert "modprobe" in page.follow("the remedy")
    for view, step in [("jobs", "coretally run"), ("apps", "coretally run"),
                       ("bandwidth", "coretally bandwidth measure")]:
        assert step in page.go(view)
        page.picture(f"empty-{view}")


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


@contextlib.contextmanager
def tunnel(daemon, uid):
    """A port that leads to the daemon as that user, as through ssh -L."""
    relay = Path(__file__).parent / "programs/relay.py"
    with subprocess.Popen(["/usr/bin/python3", relay, str(daemon.port), str(uid)], text=True,
                          stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


@needs_root
def test_an_ordinary_user_sees_their_own_jobs(daemon, page):
    daemon.start_job("mine", uid=4242, app="lmp", cpus="0")
    daemon.start_job("theirs", uid=4243, app="lmp")
    with tunnel(daemon, 4242) as url:
        jobs = page.open(url)
        assert "mine" in jobs and "theirs" not in jobs and "1 job" in jobs
        assert "only admins and readers" in page.follow("Node") and page.count(".cpu") == 0
        page.picture("user")
        page.follow("mine")
        app = page.follow("lmp")
        assert "theirs" not in app and "coretally model fit --app lmp --output" in app
        assert "Waste" not in page.follow("Applications")
        assert "No job matches" in page.go("jobs?user=4243")
        page.driver.get("about:blank")


def test_the_page_works_under_a_prefix(site, page):
    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            answer = site.request("GET", self.path.removeprefix("/apps/tally"), tcp=True)
            self.send_response(answer.status if self.path.startswith("/apps/tally/") else 404)
            self.send_header("Content-Type", answer.headers["Content-Type"])
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(answer.text.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        try:
            page.open(f"http://127.0.0.1:{proxy.server_port}/apps/tally/")
            assert "Roofline" in page.follow("481777")
            assert page.js("[...document.links].every(a => a.pathname === '/apps/tally/')")
        finally:
            page.driver.get("about:blank")
            proxy.shutdown()


def test_the_token_is_asked_for(start_daemon, page, visit, folder):
    (folder / "token").write_text("t" * 32)
    (folder / "token").chmod(0o600)
    visit(start_daemon("--token-file", folder / "token"), "status")
    page.js("(sessionStorage.token = 'stale', location.hash = '#/node')")
    wait_for(lambda: page.count("input[name=token]"), 60)
    page.submit("token", "t" * 32)
    wait_for(lambda: page.count(".cpu"), 60)


def test_odd_ids_and_wrong_addresses(daemon, page, visit):
    odd = [".", "..", "50%", "a+b&c", "x" * 250]
    import_records(daemon, [record(name, name, 1, name=name) for name in odd])
    page.resize(PHONE)
    visit(daemon, "jobs")
    for name in odd:
        assert f"Job {name} " in page.go(f"jobs/{name}")
        assert "Runs\n1" in page.follow(name)
    page.resize(DESK)
    for view, words in [("jobs/absent", "Search for “absent”"), ("constructor", "no such page"),
                        (f"jobs?since={quote(MARKUP)}", "is not a time"),
                        ("apps?sort=size", "Sort must be one of")]:
        assert words in page.go(view, refused=True)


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
