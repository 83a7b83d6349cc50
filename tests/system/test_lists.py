"""Searching, sorting and counting jobs and applications, against the same done in Python."""
import json
import random
import re

import pytest

from harness import Daemon, needs_root, quote
from records import import_records, record

START = 1790000000
NAMES = ["Relax_1", "relax_10", "relax_9", "50% done", "wärme", None]


def made_runs():
    draw = random.Random(19)
    runs = []
    for number in range(240):
        uid, cpus = draw.choice([7001] * 60 + [7002] * 60 + [7003]), draw.choice([1, 4, 64, None])
        runtime_s = draw.choice([60, 60, draw.uniform(1, 9000)])
        runs.append(record(
            str(900 + number), draw.choice(["lmp", "gmx", "wrf.exe", None]), runtime_s,
            name=draw.choice(NAMES), uid=uid, user=f"u{uid}", cpu_count=cpus,
            start=START + number // 3, host=f"n{number % 7}", exit_code=number % 9 // 8,
            cpu_s=draw.uniform(0, runtime_s), account=draw.choice(["chem", "bio"]),
            partition=draw.choice(["cpu", "gpu"]), peak_memory_bytes=draw.choice([None, number]),
            energy_j={"package": draw.choice([None, draw.uniform(1, 1e7)])}))
    return runs + [record("wide", "wrf.exe", 90, host=host, start=START, cpu_count=2, cpu_s=9)
                   for host in ("n1", "far")]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("l"), script={}).start()
    import_records(daemon, made_runs())
    daemon.start_job("open", name="relax_open", app="lmp", uid=7001, user="u7001")
    daemon.start_job("just-ended", name="relax_ended", app="gmx", cpus="0", user="root")
    daemon.end_job("just-ended", exit_code=0)
    daemon.runs = daemon.get("/v1/jobs?limit=1000")["jobs"]
    yield daemon
    daemon.stop()


def pages(daemon, path, limit):
    after = ""
    while after is not None:
        page = daemon.get(f"{path}&limit={limit}&after={quote(after)}")
        yield after, page
        after = page["next"]


def ids(daemon, query, limit=1000):
    return [run["id"] for _, page in pages(daemon, f"/v1/jobs?fields=id&{query}", limit)
            for run in page["jobs"]]


def natural(text):
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", text)]


FIGURES = {"runtime": "runtime_s", "cpus": "cpu_count", "core_hours": "core_hours",
           "memory": "peak_memory_bytes", "energy": "energy_total_j", "cpu_use": "cpu_utilization"}


@pytest.mark.parametrize("sort", [*FIGURES, "start", "id", "name", "app", "user"])
def test_every_order_in_pages(site, sort):
    ended = [{**run, **run["metrics"]} for run in site.runs if run["state"] == "finished"]
    member = FIGURES.get(sort, sort)
    known = [run for run in ended if run[member] is not None]
    unknown = [run for run in ended if run[member] is None]
    if sort in FIGURES:
        known.sort(key=lambda run: -run[member])
    elif sort != "start":
        known.sort(key=lambda run: natural(run[member]))
    query = f"state=finished&sort={sort}"
    assert ids(site, query, 61) == [run["id"] for run in known + unknown]
    assert ids(site, f"{query}&reverse", 61) == [run["id"] for run in known[::-1] + unknown[::-1]]


@pytest.mark.parametrize("query, matches", [
    ("search=RELAX", lambda run: "relax" in (run["name"] or "").lower()),
    ("search=+lmp++u7002+", lambda run: run["app"] == "lmp" and run["uid"] == 7002),
    ("search=%25", lambda run: run["name"] == "50% done"),
    ("search=w%C3%A4r", lambda run: run["name"] == "wärme"),
    ("search=113", lambda run: "113" in run["id"]),
    ("search=_o&state=running", lambda run: run["id"] == "open"),
    ("uid=7003", lambda run: run["uid"] == 7003),
    ("user=u7001&app=lmp", lambda run: run["uid"] == 7001 and run["app"] == "lmp"),
    ("no_app", lambda run: run["app"] is None),
    ("account=bio&partition=gpu", lambda run: (run["account"], run["partition"]) == ("bio", "gpu")),
    ("outcome=failed", lambda run: run["outcome"] == "failed"),
    ("host=n1", lambda run: run["host"] == "n1" or run["id"] == "wide"),
    ("host=far", lambda run: run["id"] == "wide"),
    (f"since={START + 10}&until={START + 20}", lambda run: run["id"].isdigit()
     and 930 <= int(run["id"]) < 960),
])
def test_searches_and_filters(site, query, matches):
    wanted = [run["id"] for run in site.runs if matches(run)]
    assert wanted and ids(site, query, 7) == wanted == ids(site, f"{query}&count")
    assert site.get(f"/v1/jobs?{query}&count&limit=1")["total"] == len(wanted)


@pytest.mark.parametrize("path, rows", [("/v1/jobs?count&fields=id&sort=name", 243),
                                        ("/v1/apps?count&fields=app&sort=runs", 4)])
def test_each_page_knows_its_place(site, path, rows):
    limit, before = -(-rows // 5), None
    for number, (after, page) in enumerate(pages(site, path, limit)):
        assert (page["total"], page["offset"], page["previous"]) == (rows, number * limit, before)
        before = after
    assert number >= 3


def test_applications_are_ranked_with_the_unnamed(site):
    until = f"until={START + 40}&since={START + 1}"
    sums = {}
    for run in site.get(f"/v1/jobs?limit=1000&{until}")["jobs"]:
        hours = (run["cpu_count"] or 0) * run["runtime_s"] / 3600
        sums[run["app"]] = sums.get(run["app"], 0) + hours
    apps = site.get(f"/v1/apps?sort=core_hours&{until}")["apps"]
    assert [app["app"] for app in apps] == sorted(sums, key=sums.get, reverse=True)
    assert {app["app"]: app["core_hours"] for app in apps} == pytest.approx(sums)
    assert [app["app"] for app in site.get("/v1/apps")["apps"]] == ["gmx", "lmp", "wrf.exe"]
    assert [app["app"] for app in site.get("/v1/apps?search=M&reverse")["apps"]] == ["lmp", "gmx"]


def test_a_period_of_many_runs_ranks_by_all_of_them(daemon):
    """The first few hundred are read one by one and the rest as sums, here amid equal starts."""
    import_records(daemon, [{"id": str(job), "app": "lmp" if job else "gmx", "runtime_s": job + 1,
                             "start": str(START + job // 7)} for job in range(800)])
    page = daemon.get(f"/v1/apps?sort=runtime&limit=1&until={START + 100}")
    assert page["next"].endswith(f"_{sum(range(2, 701))}_lmp")


def test_the_client_searches_sorts_and_counts(site):
    lines = site.client("jobs", "-s", "relax_1", "--sort", "energy", "-n", 3).stdout.splitlines()
    assert lines[0].split()[:2] == ["JOB", "NAME"] and "kWh" in lines[1]
    assert [line.split()[0] for line in lines[1:]] == ids(site, "search=relax_1&sort=energy")[:3]
    assert site.client("jobs", "--host", "far", "--count").stdout == "1\n"
    assert site.client("jobs", "--search", "absent").stdout == "No runs match.\n"
    apps = site.client("apps").stdout
    first = site.get("/v1/apps?sort=core_hours")["apps"][0]["app"] or "(no"
    assert "(no application)" in apps and apps.splitlines()[1].split()[0] == first
    assert site.client("apps", "--search", "m", "--count").stdout == "2\n"


@pytest.mark.parametrize("query, words", [
    ("jobs?sort=size", "sort must be one of start, id"), ("apps?sort=id", "one of app, "),
    ("jobs?outcome=bad", "one of completed"), ("jobs?search=" + "a+" * 9, "at most 8 words"),
    ("jobs?sort=name&after=1_2_x", "after must be"), ("apps?count&after=lmp", "after must be"),
    ("jobs?app=a&no_app", "choose one"), ("jobs?count=maybe", "true or false")])
def test_a_bad_query_is_explained(site, query, words):
    answer = site.request("GET", f"/v1/{query}")
    assert answer.status == 400 and words in answer.json["error"]


@needs_root
def test_a_user_searches_and_counts_only_their_own(daemon):
    import_records(daemon, made_runs())
    own = [run for run in made_runs() if run["uid"] == 7002]
    assert daemon.get("/v1/jobs?count", uid=7002)["total"] == len(own)
    for query in "jobs?search=u7001", "jobs?host=far", "jobs?uid=7001", "apps?uid=7001":
        assert daemon.get(f"/v1/{query}&count", uid=7002)["total"] == 0
    apps = daemon.get("/v1/apps?sort=runs", uid=7002)["apps"]
    assert sum(app["runs"] for app in apps) == len(own)


@needs_root
def test_a_users_answers_are_the_same_without_the_others_runs(start_daemon):
    runs = made_runs()
    shared, alone = start_daemon(script={}), start_daemon(script={})
    import_records(shared, runs + [record("5", "secret", 60, uid=7001, cpu_count=1)])
    import_records(alone, [run for run in runs if run["uid"] == 7002])
    for path in ["jobs?search=relax&sort=energy&count&limit=9&fields=id,energy_total_j",
                 "jobs?user=u7001&count", "jobs?search=secret&count", "jobs/5",
                 "jobs?no_app&count&fields=id,findings", "apps?search=e&count&sort=runs",
                 "apps/secret", "apps/secret/scaling", "apps/secret/profile", "apps/lmp/scaling",
                 "profile", "report?by=node", "report?by=app", "compare?a=5&b=5"]:
        one, other = (each.request("GET", f"/v1/{path}", uid=7002).json for each in (shared, alone))
        assert one == other, path


@needs_root
def test_a_users_cursors_do_not_count_the_others_runs(start_daemon):
    def pages(daemon, path, rows):
        found, after = [], ""
        while after is not None:
            page = daemon.get(f"{path}&limit=2&after={after}", uid=7002)
            found.append(([row["id"] for row in page[rows]], page["next"], page.get("previous")))
            after = page["next"]
        return found

    # Those of each user start in the same microsecond, five at a time.
    runs = [{"id": str(job), "app": "lmp", "uid": 7001 + job % 2, "runtime_s": 60, "exit_code": 0,
             "start": str(1_790_000_000 + job // 10)} for job in range(20)]
    shared, alone = start_daemon(script={}), start_daemon(script={})
    import_records(shared, runs)
    import_records(alone, runs[1::2])
    for path, rows in [("/v1/jobs?", "jobs"), ("/v1/jobs?sort=runtime&count&reverse", "jobs"),
                       ("/v1/apps/lmp/runs?", "runs")]:
        found = pages(shared, path, rows)
        assert found == pages(alone, path, rows)
        assert sorted(int(job) for page in found for job in page[0]) == [*range(1, 20, 2)]

    shared.start_job("live", uid=7002)
    assert pages(shared, "/v1/jobs?", "jobs")[0][0] == ["live", "11"]


def test_an_application_of_nested_or_lost_runs_has_their_sums(daemon):
    figures = {"cpu_count": 4, "cpu_s": 100, "energy_j": {"package": 3.6e6}}
    import_records(daemon, [
        *(record(f"n{i}", "inner", 1800, within="outer", **figures) for i in range(2)),
        *(record(f"l{i}", "gone", 1800, state="lost", **figures) for i in range(3))])
    table = daemon.client("apps").stdout
    assert re.search(r"inner +2 nested +0 +4 .* 2 kWh", table), table
    assert re.search(r"gone +3 lost +0 +6 .* 3 kWh", table), table
    for app, runs, energy in ("inner", "2 nested", "2 kWh"), ("gone", "3 lost", "3 kWh"):
        text = daemon.client("app", app).stdout
        assert text.startswith(f"Application {app}: {runs}\n") and energy in text


def test_a_column_of_energies_has_one_unit(daemon):
    import_records(daemon, [
        record(f"{app}{threads}", app, 60 / threads, threads=threads, cpu_count=threads, cpu_s=9,
               energy_j={"package": joules})
        for app, threads, joules in [("a", 1, 72000), ("a", 2, 18000), ("b", 1, 90)]])
    for command, wanted in [("jobs", ["0.005 kWh", "0.02 kWh", "<0.0001 kWh"]),
                            ("jobs --app b", ["90 J"]), ("apps", ["0.025 kWh", "<0.0001 kWh"]),
                            ("scaling a", ["0.005 kWh", "0.02 kWh"])]:
        text = daemon.client(*command.split()).stdout
        assert sorted(re.findall(r"\S+ (?:k?J|kWh)\b", text)) == wanted, text
    for command in "waste", "app a", "compare a1 a2":
        text = daemon.client(*command.split()).stdout
        assert " kWh" in text and not re.search(r"\d k?J\b", text), text


def test_core_hours_of_runs_that_were_given_no_cpus(daemon):
    import_records(daemon, [record("1", "free", 3600, cpu_s=9 * 3600),
                            record("2", "half", 3600, cpu_s=3600, cpu_count=2),
                            record("3", "half", 3600, cpu_s=3600)])
    lines = daemon.client("apps").stdout.splitlines()
    assert lines[1].startswith("free") and "2 (50.0% of the time)" in lines[2]


@pytest.mark.parametrize("path", ["/v1/jobs/900", "/v1/topology", "/v1/jobs/absent", "/v1/absent"])
def test_pretty_indents_any_answer(site, path):
    plain, pretty = (site.request("GET", f"{path}?pretty={on}").text for on in ("false", ""))
    assert plain.count("\n") == 1 and pretty.startswith('{\n  "')
    assert json.loads(plain) == json.loads(pretty)


def test_every_built_in_metric_has_a_label(site):
    labels = site.get("/v1/labels")
    assert {metric["name"] for metric in site.get("/v1/events")["metrics"]} <= labels.keys()
    assert labels["papi_tot_cyc"] == labels["cycles"] == {"label": "Cycles", "unit": None}
