"""Every spelling of a job's id, an array's own, and the jobs of two clusters."""
import json
import random
import statistics

import pytest

from harness import needs_root, quote
from records import import_records, record

ADA, EVE = 1001, 1002
BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"


def task(job, array, index, runtime_s=1, **members):
    return record(job, "a", runtime_s, array_job_id=array, array_task_id=index, **members)


def found(daemon, name, query="", **options):
    answer = daemon.request("GET", f"/v1/jobs/{quote(name)}{query}", **options)
    return answer.json["id"] if answer.status == 200 else answer.status


def test_each_spelling_finds_its_job_on_every_route(daemon):
    """The Flux id is the example of its RFC 19."""
    import_records(daemon, [
        task("104", "100", 4), task("9.2", "9", 2), task("7[4].pbs", "7", 4),
        record("201", "a", 1, het_job_id="200", het_job_offset=1),
        *(record(job, "a", 1) for job in ["123.pbs.example", "1234.pbs", "55", "8.1", "6[1].old",
                                          "fuZZybuNNy"])])
    for job, names in {
        "104": ["100_4", "100_04", "100"], "201": ["200+1"], "9.2": ["9", "9_2"], "8.1": ["8"],
        "123.pbs.example": ["123", "123.pbs"], "55": ["55.pbs"], "6[1].old": ["6[1]"],
        "7[4].pbs": ["7[4]", "7[]", "7[].pbs", "7"],
        "fuZZybuNNy": ["ƒuZZybuNNy", "6731191091817518", "0x17e9fb8df16c2e",
                       "0017.e9fb.8df1.6c2e"],
        404: ["100_5", "100_", "100_-1", "100_4x", "200+0", "12", "123.pb", "55.1", "7[5]", "7[",
              "7[4].far", "ƒ", "1" * 300, "100_" + "9" * 30],
    }.items():
        for name in names:
            for route in "", "/cpus", "/series", "/threads":
                assert found(daemon, name, route) == job, (name, route)
    assert daemon.get("/v1/jobs/200+1")["id"] == "201"
    for command in "job", "threads":
        assert json.loads(daemon.client(command, "200+1", "--json").stdout)["id"] == "201"


def test_any_flux_id_is_found_by_its_number(daemon):
    rng = random.Random(19)
    numbers = [2**24, 2**64 - 1, *(rng.getrandbits(rng.randint(40, 64)) for _ in range(20))]
    ids = ["f" + "".join(BASE58[number // 58**place % 58] for place in range(11)[::-1]).lstrip("1")
           for number in numbers]
    import_records(daemon, [record(job, "a", 1) for job in ids])
    for job, number in zip(ids, numbers):
        assert found(daemon, str(number)) == found(daemon, hex(number)) == job


@needs_root
def test_running_tasks_are_found_and_ended(daemon):
    daemon.start_job("101", array_job_id="100", array_task_id=0)
    daemon.start_job("102", array_job_id="100", array_task_id=1)
    daemon.start_job("5[2].pbs")
    assert daemon.job("100")["array"]["outcomes"] == {"running": 2}
    assert daemon.job("100")["array"]["runtime_s"] is None
    assert daemon.request("POST", "/v1/jobs/100/end").status == 404
    assert daemon.request("POST", "/v1/jobs/100_0/tags", {"tags": {"a": "b"}},
                          uid=EVE).status == 404
    daemon.client("tag", "--job", "100_0", "a=b")
    assert daemon.job("101")["tags"] == {"a": "b"}
    assert daemon.end_job("100_1", outcome="timeout")["id"] == "102"
    assert daemon.end_job("5[2]", exit_code=0)["array_task_id"] == 2
    daemon.start_job("102", array_job_id="100", array_task_id=1)
    assert daemon.job("100_1")["run"] == 2
    assert daemon.get("/v1/jobs/100_1?run=1")["outcome"] == "timeout"


def test_an_arrays_id_gives_its_tasks_and_their_spread(daemon):
    rng = random.Random(4)
    tasks = [task(str(101 + index), "100", 3 * index, rng.randint(10, 999),
                  peak_memory_bytes=rng.randint(1, 9**9), outcome="completed")
             for index in range(2010)]
    tasks[-1]["id"] = "100"
    tasks[7] |= {"outcome": "out_of_memory", "runtime_s": 4000}
    import_records(daemon, [*tasks, {**tasks[0], "start": "2026-01-01T00:00:00Z",
                                     "outcome": "requeued"}])
    job = daemon.job("100")
    array = job["array"]
    assert (job["id"], array["task_count"]) == ("100", 2010)
    assert array["outcomes"] == {"completed": 2009, "out_of_memory": 1}
    for member in "runtime_s", "peak_memory_bytes":
        values = [each[member] for each in tasks]
        assert array[member] == {"tasks": 2010, "min": min(values), "max": max(values),
                                 "median": pytest.approx(statistics.median(values), abs=0.5)}
    rest = daemon.get(f"/v1/jobs/100?from_task={array['next_task']}")["array"]
    assert [each["id"] for each in array["tasks"] + rest["tasks"]] == [each["id"] for each in tasks]
    assert rest["next_task"] is None
    assert "array" not in daemon.job("100_6027") and "array" not in daemon.job("101")
    text = daemon.client("job", "100").stdout
    assert "Array 100 has 2010 tasks here: 2009 completed, 1 out of memory." in text
    assert any(line.split()[:2] == ["21", "108"] for line in text.splitlines())


@needs_root
def test_nobody_answers_to_another_users_array(daemon):
    later = {"start": "2027-01-02T00:00:00Z"}
    import_records(daemon, [task("104", "100", 4, uid=ADA), task("105", "100", 4, uid=ADA, **later),
                            task("101", "100", 4, uid=EVE, **later),
                            task("102", "100", 5, uid=EVE, **later)])
    assert (found(daemon, "100_4", uid=ADA), found(daemon, "100_5", uid=ADA)) == ("104", 404)
    assert (found(daemon, "100_4"), found(daemon, "100_4", f"?uid={ADA}")) == (400, "104")
    import_records(daemon, [task("100", "100", 9, uid=ADA)])
    daemon.start_job("100_4", caller=EVE, array_job_id="100", array_task_id=4)
    assert (found(daemon, "100_4"), found(daemon, "100_5")) == ("104", 404)
    assert [each["id"] for each in daemon.job("100")["array"]["tasks"]] == ["104", "100"]
    assert [each["id"] for each in daemon.get("/v1/jobs/100", uid=EVE)["array"]["tasks"]] == [
        "101", "102"]


@needs_root
def test_a_users_word_on_an_account_is_a_claim(daemon):
    assert daemon.start_job("1", caller=EVE, account="chem")["claimed"] == 1
    assert daemon.start_job("2", caller=EVE, name="x", time_limit_s=60)["claimed"] == 0


def test_two_clusters_jobs_stay_apart(daemon):
    import_records(daemon, [
        *(task("7", "7", 1, cluster=cluster, host=host, cpu_s=cpu_s) for cluster, host, cpu_s in
          [("north", "n1", 1), ("south", "n1", 10), ("north", "n2", 2), ("south", "n3", 20)]),
        task("7", "7", 1, host="n4", cpu_s=0), task("8", "7", 2, cluster="south")])
    assert len(daemon.get("/v1/jobs")["jobs"]) == 3
    for cluster, cpu_s, tasks in ("north", 3, 1), ("south", 30, 2):
        job = daemon.get(f"/v1/jobs/7?cluster={cluster}")
        assert (job["cpu_s"], job["array"]["task_count"]) == (cpu_s, tasks)
        shown = daemon.client("job", "7_1", "--cluster", cluster, "--json").stdout
        assert json.loads(shown)["cpu_s"] == cpu_s
    either = daemon.job("7")
    assert {either["cluster"], *either["other_clusters"]} == {"north", "south"}
    assert "--cluster" in daemon.client("job", "7").stdout
    assert found(daemon, "7_2", "?cluster=north") == found(daemon, "7", "?cluster=east") == 404


@pytest.mark.parametrize("body, complaint", [
    ({"array_job_id": "1"}, "go together"), ({"het_job_offset": 0}, "go together"),
    ({"account": 5}, "must be a string"), ({"cluster": "x" * 256}, "255 bytes"),
    ({"time_limit_s": "1h"}, "must be a number"), ({"memory_limit_bytes": -1}, "must be a number"),
    ({"deadline": "soon"}, "must be a time"), ({"outcome": "completed"}, "must be timeout"),
    ({"outcome": "timeout"}, "belongs to a job's end"),
])
def test_a_wrong_fact_is_refused(daemon, body, complaint):
    answer = daemon.request("POST", "/v1/jobs/1/start", body)
    assert answer.status == 400 and complaint in answer.json["error"]
