"""Jobs that share the same CPUs are stored once each, and still read as one row for each CPU."""
import json

import pytest
from pytest import approx

from harness import coretally, wait_for
from machine import overwrite, power_pmu, write_tree

CPUS, JOBS = 40, 6


def sql(daemon, query):
    printed = coretally("sql", "--json", "--database", daemon.database, query).stdout
    return [tuple(row.values()) for row in json.loads(printed)]


@pytest.mark.parametrize("known_by", ["list", "cgroup"])
def test_every_view_has_each_jobs_part_of_each_cpu(start_daemon, root, sysfs, known_by):
    script = {"topology": f"pack:1 core:{CPUS} pu:1", "busy": {"0-7": 1, f"8-{CPUS - 1}": 0.25},
              "meters": power_pmu(sysfs, "0", {"pkg": 100})}
    daemon = start_daemon("--cgroup-root", root, "--sysfs", sysfs, "--events", "cycles,branches",
                          script=script)
    jobs = [str(job) for job in range(1, JOBS + 1)]
    for job in jobs:
        if known_by == "list":
            daemon.start_job(job, cpus=f"0-{CPUS - 1}")
        else:
            cgroup = write_tree(root / f"own{job}", {"cpu.stat": "usage_usec 0"})
            daemon.start_job(job, cgroup=str(cgroup))
    for turn in range(1, 4):
        for job in jobs if known_by == "cgroup" else ():
            overwrite(root / f"own{job}/cpu.stat", f"usage_usec {turn * int(job) * 10000}")
        daemon.wait_ticks()
    if known_by == "list":
        node = daemon.get("/v1/node")["cpus"]
        assert all(sorted(cpu["jobs"]) == jobs for cpu in node)
        assert node[0]["counters"]["cycles"] == approx(4 * node[-1]["counters"]["cycles"], rel=1e-3)
    runs = {job: daemon.end_job(job) for job in jobs}
    wait_for(lambda: len(daemon.sql("SELECT 1 FROM runs WHERE package_j > 0 AND end_us")) == JOBS)
    daemon.stop()

    expected = {(job, cpu): value for job, cpu, value in daemon.sql(
        "SELECT job_id, cpu, value FROM run_cpu_counters WHERE event = 'cycles'")}
    assert len(expected) == JOBS * CPUS
    for job, run in runs.items():
        assert run["attribution"] == "apportioned"
        assert sum(expected[job, cpu] for cpu in range(CPUS)) == approx(run["counters"]["cycles"])
        assert expected[job, 0] == approx(4 * expected[job, CPUS - 1], rel=1e-3)
    [(sampled_s,)] = sql(daemon, "SELECT sum(span) FROM (SELECT max(span_s) AS span FROM samples "
                                 "GROUP BY time_us)")
    for table in ("samples", "sample_totals", "minute_samples"):
        rows = sql(daemon, f"SELECT job_id, cpu, sum(value) FROM {table} WHERE event = 'cycles' "
                           "AND job_id NOT NULL AND cpu NOT NULL GROUP BY 1, 2")
        assert {(job, cpu): value for job, cpu, value in rows} == approx(expected, rel=1e-3)
        assert sql(daemon, f"SELECT sum(value) FROM {table} WHERE event = 'cycles' AND cpu = 39 "
                           "AND job_id = '2'") == [(approx(expected["2", 39], rel=1e-3),)]
        assert sql(daemon, f"SELECT min(cpu), max(cpu) FROM {table}") == [(0, CPUS - 1)]
        whole = dict(sql(daemon, f"SELECT cpu, sum(value) FROM {table} WHERE event = 'cycles' "
                                 "AND cpu NOT NULL GROUP BY 1"))
        assert whole[0] == approx(4 * whole[CPUS - 1], rel=1e-3)
        assert sum(whole.values()) == approx(16 * 2e9 * sampled_s, rel=1e-3)
    # Jobs and the rest make up the meter.
    [(split, metered)] = sql(daemon, "SELECT total(value * (event = 'package_uj')), "
                                     "total(value * (event LIKE 'meter:%')) FROM samples")
    assert split == approx(metered, rel=1e-4)
    assert daemon.sql("SELECT max(cpus) FROM run_minutes GROUP BY run") == [(CPUS,)] * JOBS
    assert daemon.sql("SELECT count(DISTINCT job_id) FROM minute_members JOIN minute_rows "
                      "USING (id)") == [(JOBS,)]
