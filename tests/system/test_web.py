"""The web page and a job's HTML report, in headless Chromium."""
import contextlib
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import needs_root, outside_data, quote, wait_for
from machine import HAS_PMU
from records import import_records, numa_matrix, record

webdriver = pytest.importorskip("selenium.webdriver")
pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs chromium-driver")

MARKUP = "</script><img src=x onerror=alert(1)>&amp;#?%\"'"


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url):
        self.driver.get("about:blank")
        self.driver.get(url)
        return self.settle()

    def settle(self):
        """Waits for the view of the present address, checks it, and gives its text."""
        wait_for(lambda: self.js("document.querySelector('main')?.dataset.shown === location.hash"),
                 60)
        assert not [line for line in self.driver.get_log("browser") if line["level"] == "SEVERE"]
        assert self.count("img") == 0
        text = self.js("document.body.innerText")
        assert not re.search(r"undefined|NaN|null|\[object|Nothing to show", text), text
        return text

    def js(self, expression, *args):
        return self.driver.execute_script(f"return {expression}", *args)

    def count(self, selector):
        return self.js("document.querySelectorAll(arguments[0]).length", selector)

    def follow(self, text):
        self.js("[...document.links].find(a => a.textContent === arguments[0]).click()", text)
        return self.settle()

    def choose(self, menu, value):
        self.js("Object.assign(document.getElementById(arguments[0]), {value: arguments[1]})"
                ".dispatchEvent(new Event('change'))", menu, value)
        return self.settle()

    def submit(self, field, value):
        self.js("Object.assign(document.getElementsByName(arguments[0])[0], {value: arguments[1]})"
                ".form.requestSubmit()", field, value)

    def picture(self, name):
        """Keeps a picture of the whole view in the folder that CORETALLY_PICTURES names."""
        if folder := os.environ.get("CORETALLY_PICTURES"):
            self.driver.set_window_size(1280, self.js("document.body.offsetHeight") + 150)
            for scheme in "dark", "light":
                self.js("delete document.querySelector('main').dataset.shown")
                self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
                    "features": [{"name": "prefers-color-scheme", "value": scheme}]})
                self.settle()
                self.driver.save_screenshot(f"{folder}/{name}-{scheme}.png")


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update", "no-proxy-server",
                 "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "window-size=1280,900",
                 *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
    with webdriver.Chrome(service=service, options=options) as driver:
        yield driver


@pytest.fixture
def page(browser):
    browser.get_log("browser")
    return Page(browser)


@pytest.fixture
def visit(page, start_daemon):
    """Leaves the page before the daemons stop, since it would go on asking them."""
    yield lambda daemon, view="": page.open(f"{daemon.url}/#/{view}")
    page.driver.get("about:blank")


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
        assert f"not measured ({daemon.get('/v1/events')['events'][0]['reason']})" in job
    page.picture("real-job")
    assert "None is stored" in page.follow(MARKUP)
    page.picture("real-app")
    assert MARKUP in page.follow("Applications")
    assert "not measured (an admin can" in page.follow("Bandwidth")
    assert "context-switches" in page.follow("Status")
    page.picture("status")

    daemon.client("job", MARKUP, "--html", folder / "report.html")
    daemon.stop()
    report = page.open((folder / "report.html").as_uri())
    assert report.split("Findings")[1] == job.split("Findings")[1] and page.count("a") == 0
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


def test_272_cpus(start_daemon, page, visit, folder):
    jobs = {"4711": ("lmp", "0-33,68-101,136-169,204-237"), "4712": ("gmx", "36-51,104-119"),
            "4713": ("python3", "52-63")}
    busy = {"0-33,68-101": 0.99, "136-169,204-237": 0.8, "36-51,104-119": 0.6, "52": 1}
    daemon = start_daemon("--sysfs", rapl(folder), "--interval", "250ms", script={
        "topology": knights_landing(), "busy": busy,
        "meters": {"30:0x2": 187e6, "30:0x3": 13.6e6}, "rates": {"cpu-migrations": 0}})
    for job, (app, cpus) in jobs.items():
        daemon.start_job(job, app=app, cpus=cpus, uid=4242, user="u4242")
    wait_for(lambda: daemon.job("4713")["findings"], 60)

    wait_for(lambda: "187 W" in visit(daemon, "node"), 60)
    assert page.count(".cpu") == 272 and page.count(".core") == 68
    assert page.js("document.querySelector('.map').offsetHeight") < 400
    assert page.js("document.documentElement.scrollWidth <= innerWidth")
    page.picture("node")
    page.choose("Job", "4713")
    assert page.count(".cpu:not(.dim)") in (1, 12)
    page.choose("Show", "event:cycles")
    page.open(page.driver.current_url)
    assert page.js("document.getElementById('Show').value") == "event:cycles"

    daemon.rescript({"busy": 0})
    wait_for(lambda: page.count(".cpu.high") == 0, 60)
    job = page.follow("4713")
    assert job.index("idle-cpus") < job.index("Over time") and page.count(".cpu") == 12
    page.picture("job")


def test_scaling_model_and_matrix(daemon, page, visit, folder):
    import_records(daemon, scaling_study("lmp") + [
        record("wide", "wrf", 90, host=f"n{node}", cpus="0-3", cpu_s=100 + 50 * node)
        for node in range(3)])
    daemon.client("model", "fit", "--app", "lmp", "--output", folder / "model.json")
    daemon.call("PUT", "/v1/bandwidth", numa_matrix(8, 4))

    app = visit(daemon, "apps/lmp")
    assert "32 threads fastest" in app and page.count("canvas") == 3
    page.submit("cores", "16")
    assert "Then" in page.settle()
    page.picture("app")
    assert "Speed-up" not in page.choose("The problem", "weak")
    assert "Waste by user" in page.follow("Applications")
    page.picture("apps")
    page.follow("Jobs")
    page.picture("jobs")
    page.submit("app", "wrf")
    assert "lmp" not in page.settle()
    assert "3 nodes" in page.follow("wide")
    page.picture("nodes")
    assert "not in that node's record" in page.follow("n2")
    assert "30,300" in page.follow("Bandwidth") and page.count(".matrix td") == 3 * 64
    page.picture("bandwidth")


def test_filters_take_local_time_and_a_refresh_spares_a_click(daemon, page, visit):
    import_records(daemon, [record("41", "lmp", 1, start="2026-07-01T23:00:00Z")])
    page.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Europe/Berlin"})
    assert "No job matches" in visit(daemon, "jobs?since=2026-07-02 01:01")
    page.js("Object.assign(document.getElementsByName('since')[0], {value: '2026-07-02'}).focus()")
    assert "2026-07-02 01:00" in page.choose("State", "finished")
    page.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": ""})

    box = page.js("document.querySelector('td a').getBoundingClientRect().toJSON()")
    click = {"x": box["x"] + 5, "y": box["y"] + 5, "button": "left", "clickCount": 1}
    page.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": "mousePressed", **click})
    page.js("render({unasked: true})")
    page.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": "mouseReleased", **click})
    wait_for(lambda: "Job 41" in page.settle())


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
        assert "mine" in jobs and "theirs" not in jobs
        assert "only admins and readers" in page.follow("Node") and page.count(".cpu") == 0
        page.picture("user")
        page.follow("mine")
        assert "theirs" not in page.follow("lmp")
        assert "Waste" not in page.follow("Applications")
        page.driver.get("about:blank")


def test_the_token_is_asked_for(start_daemon, page, visit, folder):
    (folder / "token").write_text("t" * 32)
    (folder / "token").chmod(0o600)
    visit(start_daemon("--token-file", folder / "token"), "status")
    page.js("(sessionStorage.token = 'stale', location.hash = '#/node')")
    wait_for(lambda: page.count("input[name=token]"), 60)
    page.submit("token", "t" * 32)
    wait_for(lambda: page.count(".cpu"), 60)


def test_a_wrong_address_is_explained(daemon, page):
    for view, words in [("jobs/absent", "no job"), ("constructor", "no such page"),
                        (f"jobs?since={quote(MARKUP)}", "since")]:
        page.driver.get(f"{daemon.url}/#/{view}")
        wait_for(lambda: words in page.js("document.body.innerText"), 60)
        assert page.count("img") == 0
    page.driver.get("about:blank")


def test_a_part_is_marked_as_one(daemon, visit):
    parts = {"package": 1e6, "dram": 2e5}
    import_records(daemon, [
        *(record(str(i), "mixed", 10, energy_j={**parts, "node": None if i else 1.5e6}, threads=1,
                 exit_code=None) for i in range(10)),
        *(record("wide", "gap", 16, host=f"n{i}", nodes=4, cpu_s=6, measured_s=6, outcome="timeout",
                 energy_j={"package": 100}, limits="steps were dropped") for i in range(3))])
    text = visit(daemon, "apps/mixed")
    assert "12.3 MJ" in text and "123 kW" in text and "Outcome unknown" in text
    text = visit(daemon, "jobs/wide")
    assert "Only in part: 37.5% of the time, 3 of 4 nodes, over a limit" in text
    assert "timeout" in text and "Some totals are short: steps were dropped" in text
    assert "300 J (3 of 4 nodes, over a limit)" in visit(daemon, "jobs")
    assert "18 s (37.5% of the time, nodes missing in 1 run" in visit(daemon, "apps")
