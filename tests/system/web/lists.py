"""Lists and reports: searching, sorting, periods and links."""
import datetime
import re
import time

import pytest

from harness import wait_for
from test_slow_nodes import Cluster
from web.common import job_ids, listed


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
