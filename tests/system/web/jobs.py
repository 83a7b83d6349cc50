"""A job's view, and its HTML file."""
import os
import re
import shutil

from machine import HAS_PMU
from records import import_records
from site_records import STEP_S, wide_job
from web.common import MARKUP, SITE_END, job_ids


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


def test_an_array_shows_its_tasks(site, page, visit):
    assert "18 completed, 2 out of memory" in visit(site, "jobs/490000")
    assert [row["Task"] for row in page.rows()[:3]] == ["490000_6", "490000_13", "490000_0"]
    task = page.follow("490000_13")
    assert "It ran out of memory" in task and "490000, task 13" in task
    page.go("jobs?search=490000_13")
    assert job_ids(page) == ["490013"]
